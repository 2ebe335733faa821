/* libzip reads the directory. The members' data is then read as any other extent is: straight into
 * tensors, on several threads, and within the context's budget. */
#include "checkpoint/formats.h"
#include "checkpoint/text.h"

#include <zip.h>

enum { BEST_DEFLATE_RATIO = 1032 };

/* What libzip reads from. */
typedef struct source {
    cursor at;
    uint64_t last_read; /* where */
    uint64_t total_read;
    keel_status status;
    zip_error_t error;
} source;

static keel_status read_for_libzip(source *s, void *data, uint64_t size) {
    /* libzip tries every end record that it sees, and each may claim the whole file as its
     * directory. A real archive is not read twice over. */
    s->total_read += size;
    if (s->total_read > 4 * s->at.bytes->size) {
        return cursor_refuse(&s->at, "the zip archive's records overlap");
    }
    s->last_read = s->at.position;
    return cursor_read(&s->at, data, size);
}

static zip_int64_t serve(void *user, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    source *s = user;
    zip_int64_t position = 0;
    switch (command) {
    case ZIP_SOURCE_READ:
        size = size < cursor_left(&s->at) ? size : cursor_left(&s->at);
        s->status = s->status == KEEL_OK ? read_for_libzip(s, data, size) : s->status;
        zip_error_set(&s->error, ZIP_ER_READ, 0);
        return s->status == KEEL_OK ? (zip_int64_t)size : -1;
    case ZIP_SOURCE_SEEK:
        position = zip_source_seek_compute_offset(s->at.position, s->at.bytes->size, data, size,
                                                  &s->error);
        s->at.position = position >= 0 ? (uint64_t)position : s->at.position;
        return position >= 0 ? 0 : -1;
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)s->at.position;
    case ZIP_SOURCE_STAT:
        ((zip_stat_t *)data)->valid = ZIP_STAT_SIZE;
        ((zip_stat_t *)data)->size = s->at.bytes->size;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&s->error, data, size);
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    default: /* opening, closing and freeing */
        return 0;
    }
}

static keel_status refuse(source *s, zip_error_t *error) {
    TRY(s->status);
    if (zip_error_code_zip(error) == ZIP_ER_NOZIP) {
        return reader_refuse(s->at.reader, s->at.bytes->size,
                             "the zip archive is truncated or damaged: it has no directory at its "
                             "end");
    }
    return cursor_refuse(&s->at, "the zip archive is damaged: %s", zip_error_strerror(error));
}

/* libzip does not tell where a member's data starts, but shows it by asking for the first byte. */
static keel_status find_data(source *s, zip_t *zip, zip_uint64_t index, uint64_t *offset) {
    zip_file_t *member = zip_fopen_index(zip, index, ZIP_FL_COMPRESSED);
    if (member == NULL) {
        return refuse(s, zip_get_error(zip));
    }
    uint8_t byte = 0;
    keel_status status =
        zip_fread(member, &byte, 1) == 1 ? KEEL_OK : refuse(s, zip_file_get_error(member));
    *offset = s->last_read;
    zip_fclose(member);
    return status;
}

static keel_status describe_member(source *s, zip_t *zip, const zip_stat_t *member, extent *bytes) {
    reader *r = s->at.reader;
    bool deflated = member->comp_method == ZIP_CM_DEFLATE;
    if (member->encryption_method != ZIP_EM_NONE ||
        (!deflated && member->comp_method != ZIP_CM_STORE)) {
        return reader_refuse(r, NO_OFFSET,
                             "'%.120s' is encrypted, or compressed by other means than deflate",
                             member->name);
    }
    *bytes = (extent){
        .file = s->at.bytes->file,
        .stored_size = member->comp_size,
        .size = member->size,
        .crc = member->crc,
        .coding = deflated ? CODING_DEFLATE : CODING_PLAIN,
        .has_crc = true,
    };
    TRY(bytes->stored_size > 0 ? find_data(s, zip, member->index, &bytes->offset) : KEEL_OK);
    if (bytes->stored_size > s->at.bytes->size - bytes->offset ||
        (deflated ? bytes->size / BEST_DEFLATE_RATIO > bytes->stored_size
                  : bytes->size != bytes->stored_size)) {
        return reader_refuse(r, bytes->offset,
                             "'%.120s' claims %" PRIu64 " bytes, which the archive cannot hold",
                             member->name, bytes->size);
    }
    return KEEL_OK;
}

static keel_status list_members(source *s, zip_t *zip, node **members) {
    reader *r = s->at.reader;
    size_t count = (size_t)zip_get_num_entries(zip, 0);
    uint64_t unclaimed = s->at.bytes->size;
    TRY(node_items(&r->memory, NODE_DICT, NULL, 2 * count, members));
    (*members)->count = 0;
    for (size_t i = 0; i < count; i++) {
        zip_stat_t member;
        if (zip_stat_index(zip, i, ZIP_FL_ENC_RAW, &member) != 0) {
            return refuse(s, zip_get_error(zip));
        }
        if (text_ends_with(member.name, "/")) {
            continue;
        }
        if (!text_is_utf8(member.name, strlen(member.name))) {
            return reader_refuse(r, NO_OFFSET, "a name in the zip archive is not UTF-8");
        }
        extent described;
        extent *bytes = NULL;
        TRY(describe_member(s, zip, &member, &described));
        if (!checked_subtract(unclaimed, described.stored_size, &unclaimed)) {
            return reader_refuse(r, described.offset, "the zip archive's members overlap");
        }
        node **pair = (*members)->items + (*members)->count;
        TRY(extent_new(r, described, &bytes));
        TRY(node_text(&r->memory, NODE_STRING, member.name, strlen(member.name), &pair[0]));
        TRY(node_new(&r->memory, (node){NODE_STORAGE, .storage = bytes}, &pair[1]));
        (*members)->count += 2;
    }
    return s->status;
}

static keel_status read_directory(reader *r, extent *file, node **members) {
    source s = {0};
    TRY(cursor_start(&s.at, r, file, false));
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *served = zip_source_function_create(serve, &s, &error);
    zip_t *zip = served != NULL ? zip_open_from_source(served, ZIP_RDONLY, &error) : NULL;
    keel_status status = zip != NULL ? list_members(&s, zip, members) : refuse(&s, &error);
    if (zip != NULL) {
        zip_discard(zip);
    } else {
        zip_source_free(served);
    }
    zip_error_fini(&error);
    return status;
}

keel_status archive_read(reader *r, extent *file, contents *found) {
    node *members = NULL;
    TRY(read_directory(r, file, &members));
    *found = (contents){.members = members};
    for (size_t i = 0; i < members->count; i += 2) {
        const char *slash = strchr(members->items[i]->text, '/');
        if (slash != NULL && strcmp(slash, "/data.pkl") == 0) {
            return torch_read(r, members, members->items[i], found);
        }
    }
    return npz_read(r, members, found);
}
