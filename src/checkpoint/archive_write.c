/* The records are those of PKWARE's APPNOTE. Every size and offset is in its zip64 form, so a large
 * archive takes the same path as a small one. libzip would hold several hundred bytes for each
 * member, and pulls data where a checkpoint pushes it. */
#include "checkpoint/archive.h"

#include "checkpoint/text.h"

#include <libdeflate.h>

enum { VERSION_ZIP64 = 45, FLAG_UTF8 = 1 << 11, FIRST_DAY = 0x21, ZIP64_FIELD = 1, CRC_AT = 14 };

typedef struct archive_member {
    const node *name;
    uint64_t offset;
    uint64_t size;
    uint32_t crc;
} archive_member;

static keel_status take_data(sink *data, const void *bytes, size_t size) {
    archive_writer *self = (archive_writer *)data;
    archive_member *member = &self->members[self->count];
    member->crc = libdeflate_crc32(member->crc, bytes, size);
    output_write(self->out, bytes, size);
    return self->out->status;
}

keel_status archive_start(archive_writer *self, writer *w, const char *extension) {
    *self = (archive_writer){{take_data}, w->out, extension};
    self->members = arena_allocate(w->scratch, w->tensors->count / 2, sizeof *self->members);
    return self->members != NULL ? KEEL_OK : KEEL_ERROR_MEMORY;
}

/* The header before a member's data, or its entry in the directory. */
static void write_header(const archive_writer *self, const archive_member *member, bool central) {
    output *out = self->out;
    size_t extra = central ? 24 : 16;
    output_text(out, central ? "PK\1\2" : "PK\3\4");
    output_number(out, central ? 2 : 0, VERSION_ZIP64); /* of the writer */
    output_number(out, 2, VERSION_ZIP64);
    output_number(out, 2, FLAG_UTF8);
    output_number(out, 4, 0); /* stored, at midnight */
    output_number(out, 2, FIRST_DAY);
    output_number(out, 4, member->crc);
    output_number(out, 8, UINT64_MAX); /* both sizes are in the extra field */
    output_number(out, 2, member->name->count + strlen(self->extension));
    output_number(out, 2, 4 + extra);
    if (central) {
        output_number(out, 6, 0); /* no comment, the first disk, binary */
        output_number(out, 4, 0); /* no attributes */
        output_number(out, 4, UINT32_MAX);
    }
    output_write(out, member->name->text, member->name->count);
    output_text(out, self->extension);
    output_number(out, 2, ZIP64_FIELD);
    output_number(out, 2, extra);
    output_number(out, 8, member->size);
    output_number(out, 8, member->size);
    output_number(out, central ? 8 : 0, member->offset);
}

keel_status archive_begin_member(archive_writer *self, const node *name, uint64_t size) {
    bool fits = name->count + strlen(self->extension) <= UINT16_MAX;
    for (size_t i = 0; i < name->count; i++) {
        fits = fits && (uint8_t)name->text[i] >= ' ';
    }
    if (!fits) {
        return keel_fail(self->out->cx, KEEL_ERROR_VALUE,
                         "the name '%.*s' has control characters or is too long for a zip archive",
                         NAME_ARGUMENTS(name));
    }
    /* Another program may unpack the archive. */
    if (path_climbs(name->text)) {
        return keel_fail(self->out->cx, KEEL_ERROR_VALUE,
                         "in a zip archive, the name '%.*s' would be a path out of its folder",
                         NAME_ARGUMENTS(name));
    }
    self->members[self->count] = (archive_member){name, self->out->position, size};
    write_header(self, &self->members[self->count], false);
    return KEEL_OK;
}

void archive_end_member(archive_writer *self) {
    const archive_member *member = &self->members[self->count++];
    output_patch(self->out, member->offset + CRC_AT, 4, member->crc);
}

static uint64_t capped(uint64_t number, uint64_t most) { return number < most ? number : most; }

void archive_finish(archive_writer *self) {
    output *out = self->out;
    uint64_t start = out->position;
    for (size_t i = 0; i < self->count; i++) {
        write_header(self, &self->members[i], true);
    }
    uint64_t end = out->position;
    if (self->count > 0) { /* NumPy knows an empty archive by the short record alone */
        output_text(out, "PK\6\6");
        output_number(out, 8, 44); /* the rest of this record */
        output_number(out, 2, VERSION_ZIP64);
        output_number(out, 2, VERSION_ZIP64);
        output_number(out, 8, 0); /* the first disk */
        output_number(out, 8, self->count);
        output_number(out, 8, self->count);
        output_number(out, 8, end - start);
        output_number(out, 8, start);
        output_text(out, "PK\6\7");
        output_number(out, 4, 0);
        output_number(out, 8, end);
        output_number(out, 4, 1); /* one disk */
    }
    output_text(out, "PK\5\6");
    output_number(out, 4, 0);
    output_number(out, 2, capped(self->count, UINT16_MAX));
    output_number(out, 2, capped(self->count, UINT16_MAX));
    output_number(out, 4, capped(end - start, UINT32_MAX));
    output_number(out, 4, capped(start, UINT32_MAX));
    output_number(out, 2, 0); /* no comment */
}
