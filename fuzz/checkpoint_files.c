#include "checkpoint_files.h"

#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#define OPENING "\n==> "
#define CLOSING " <==\n"
enum { MARKER_SIZE = 5, MOST_SECTIONS = 40, LONGEST_NAME = 200 };

typedef struct section {
    char name[LONGEST_NAME + 1];
    const uint8_t *data;
    size_t size;
} section;

static size_t split(const uint8_t *data, size_t size, section sections[MOST_SECTIONS]) {
    const uint8_t *end = data + size;
    const uint8_t *at = memmem(data, size, OPENING, MARKER_SIZE);
    size_t count = 0;
    for (; at != NULL && count < MOST_SECTIONS; count++) {
        const uint8_t *name = at + MARKER_SIZE;
        const uint8_t *closing = memmem(name, (size_t)(end - name), CLOSING, MARKER_SIZE);
        if (closing == NULL) {
            break;
        }
        section *s = &sections[count];
        size_t length = closing - name < LONGEST_NAME ? (size_t)(closing - name) : LONGEST_NAME;
        memcpy(s->name, name, length);
        s->name[length] = 0;
        s->data = closing + MARKER_SIZE;
        at = memmem(s->data, (size_t)(end - s->data), OPENING, MARKER_SIZE);
        s->size = (size_t)((at != NULL ? at : end) - s->data);
    }
    return count;
}

static void put(FILE *to, const void *data, size_t size) {
    FUZZ_EXPECT(size == 0 || fwrite(data, size, 1, to) == 1, "the harness is out of memory");
}

static void put_number(FILE *to, size_t size, uint64_t number) { put(to, &number, size); }

static uint8_t *deflated(const section *s, size_t *size) {
    z_stream z = {.next_in = s->data, .avail_in = (uInt)s->size};
    FUZZ_EXPECT(deflateInit2(&z, 1, Z_DEFLATED, -9, 1, Z_DEFAULT_STRATEGY) == Z_OK,
                "the harness is out of memory");
    z.avail_out = (uInt)deflateBound(&z, s->size);
    uint8_t *packed = fuzz_allocate(z.avail_out, 1);
    z.next_out = packed;
    deflate(&z, Z_FINISH);
    *size = z.total_out;
    deflateEnd(&z);
    return packed;
}

/* The fields that a member's two headers share, from the version to the extra field's length. */
static void put_fields(FILE *to, const section *s, bool compress, size_t stored_size) {
    put_number(to, 4, 20);
    put_number(to, 2, compress ? Z_DEFLATED : 0);
    put_number(to, 4, 0);
    put_number(to, 4, crc32(0, s->data, (uInt)s->size));
    put_number(to, 4, stored_size);
    put_number(to, 4, s->size);
    put_number(to, 4, strlen(s->name));
}

static void put_archive(FILE *to, const section *sections, size_t count, bool compress) {
    long offsets[MOST_SECTIONS];
    size_t sizes[MOST_SECTIONS];
    for (size_t i = 0; i < count; i++) {
        offsets[i] = ftell(to);
        sizes[i] = sections[i].size;
        uint8_t *packed = compress ? deflated(&sections[i], &sizes[i]) : NULL;
        put(to, "PK\3\4", 4);
        put_fields(to, &sections[i], compress, sizes[i]);
        put(to, sections[i].name, strlen(sections[i].name));
        put(to, compress ? packed : sections[i].data, sizes[i]);
        free(packed);
    }
    long directory = ftell(to);
    for (size_t i = 0; i < count; i++) {
        put(to, "PK\1\2\24\0", 6);
        put_fields(to, &sections[i], compress, sizes[i]);
        put(to, (uint8_t[10]){0}, 10);
        put_number(to, 4, (uint64_t)offsets[i]);
        put(to, sections[i].name, strlen(sections[i].name));
    }
    long end = ftell(to);
    put(to, "PK\5\6\0\0\0\0", 8);
    put_number(to, 4, count << 16 | count);
    put_number(to, 4, (uint64_t)(end - directory));
    put_number(to, 6, (uint64_t)directory);
}

static bool starts_with(const uint8_t *data, size_t size, const char *word) {
    return size >= strlen(word) && memcmp(data, word, strlen(word)) == 0;
}

static void put_file(FILE *to, const uint8_t *data, size_t size, const section *sections,
                     size_t count) {
    bool is_npy = starts_with(data, size, "NPY");
    if (starts_with(data, size, "ZIP") || starts_with(data, size, "DEFLATE")) {
        put_archive(to, sections, count, data[0] == 'D');
    } else if (count == 2 && (is_npy || starts_with(data, size, "SAFETENSORS"))) {
        put(to, "\x93NUMPY\1\0", is_npy ? 8 : 0);
        put_number(to, is_npy ? 2 : 8, sections[0].size);
        put(to, sections[0].data, sections[0].size);
        put(to, sections[1].data, sections[1].size);
    } else {
        put(to, data, size);
    }
}

const char *checkpoint_files_put(memory_files *files, const uint8_t *data, size_t size) {
    section sections[MOST_SECTIONS];
    size_t count = size > 0 ? split(data, size, sections) : 0;
    if (starts_with(data, size, "FOLDER")) {
        for (size_t i = 0; i < count; i++) {
            char path[LONGEST_NAME + 8];
            (void)snprintf(path, sizeof path, "model/%.*s", LONGEST_NAME, sections[i].name);
            (void)memory_files_put(files, path, sections[i].data, sections[i].size);
        }
        return "model";
    }
    char *bytes = NULL;
    size_t length = 0;
    FILE *file = open_memstream(&bytes, &length);
    FUZZ_EXPECT(file != NULL, "the harness is out of memory");
    put_file(file, data, size, sections, count);
    FUZZ_EXPECT(fclose(file) == 0 && memory_files_put(files, "input", bytes, length),
                "the harness is out of memory");
    free(bytes);
    return "input";
}
