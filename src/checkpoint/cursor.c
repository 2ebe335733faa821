#include "checkpoint/cursor.h"

#include <libdeflate.h>
#include <limits.h>
#define ZLIB_CONST
#include <zlib.h>

keel_status extent_new(reader *r, extent value, extent **made) {
    *made = arena_allocate(&r->memory, 1, sizeof **made);
    if (*made == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    **made = value;
    return KEEL_OK;
}

keel_status extent_of_file(reader *r, input_file *file, extent **whole) {
    if (file->info.kind != KEEL_FILE_REGULAR) {
        return reader_refuse(r, NO_OFFSET, "this is a folder, where a file should be");
    }
    uint64_t size = file->info.size;
    return extent_new(r, (extent){file, .stored_size = size, .size = size}, whole);
}

static void *inflater_allocate(void *memory, unsigned count, unsigned size) {
    return arena_allocate(memory, count, size);
}

static void inflater_release(void *memory, void *address) {
    (void)memory;
    (void)address;
}

static keel_status start_inflater(reader *r) {
    if (r->inflater != NULL) {
        inflateReset(r->inflater);
        return KEEL_OK;
    }
    z_stream *inflater = arena_allocate(&r->memory, 1, sizeof *inflater);
    if (inflater == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    *inflater =
        (z_stream){.zalloc = inflater_allocate, .zfree = inflater_release, .opaque = &r->memory};
    if (inflateInit2(inflater, -MAX_WBITS) != Z_OK) {
        return KEEL_ERROR_MEMORY;
    }
    r->inflater = inflater;
    return KEEL_OK;
}

keel_status cursor_start(cursor *c, reader *r, extent *bytes, bool prove) {
    bool makes_claims = bytes->has_crc || bytes->coding != CODING_PLAIN;
    *c = (cursor){r, bytes, .proving = prove && makes_claims && !bytes->proven};
    r->path = bytes->file->path;
    return bytes->coding == CODING_DEFLATE ? start_inflater(r) : KEEL_OK;
}

uint64_t cursor_offset(const cursor *c) {
    uint64_t stored = c->bytes->coding == CODING_PLAIN ? c->position : c->consumed;
    return c->bytes->offset + (c->bytes->memory != NULL ? 0 : stored);
}

keel_status cursor_require(cursor *c, uint64_t size) {
    if (size > cursor_left(c)) {
        return cursor_refuse(c,
                             "the file is truncated or damaged: %" PRIu64
                             " bytes are needed, but %" PRIu64 " left",
                             size, cursor_left(c));
    }
    return KEEL_OK;
}

/* Some of the stored bytes that are not consumed yet. */
static keel_status peek_stored(cursor *c, const uint8_t **bytes, size_t *available) {
    uint64_t left = c->bytes->stored_size - c->consumed;
    *bytes = c->bytes->memory != NULL ? c->bytes->memory + c->consumed : NULL;
    *available = left;
    if (left > 0 && c->bytes->memory == NULL) {
        TRY(reader_peek(c->reader, c->bytes->file, c->bytes->offset + c->consumed, 1, bytes,
                        available));
        *available = *available < left ? *available : left;
    }
    return KEEL_OK;
}

/* Inflates until `size` bytes are out or the stream ends. */
static keel_status inflate_some(cursor *c, uint8_t *to, size_t size, size_t *done) {
    z_stream *z = c->reader->inflater;
    int result = Z_OK;
    for (*done = 0; *done < size && result == Z_OK;) {
        size_t available = 0;
        TRY(peek_stored(c, &z->next_in, &available));
        z->avail_in = (uInt)available;
        z->next_out = to + *done;
        z->avail_out = size - *done < UINT_MAX ? (uInt)(size - *done) : UINT_MAX;
        result = inflate(z, Z_NO_FLUSH);
        c->consumed += available - z->avail_in;
        *done = (size_t)(z->next_out - to);
    }
    if (result == Z_MEM_ERROR) {
        return KEEL_ERROR_MEMORY;
    }
    if (result != Z_OK && result != Z_STREAM_END) {
        return cursor_refuse(c, "the compressed data is damaged: %s",
                             z->msg != NULL ? z->msg : "it ends early");
    }
    return KEEL_OK;
}

/* The character that ends with `byte`. Only 0xc2 and 0xc3 lead to one below 256. */
static inline uint8_t latin1_byte(uint8_t before, uint8_t byte, uint8_t *invalid) {
    bool continues = (byte & 0xc0) == 0x80;
    *invalid |= (continues != (before >= 0xc0)) | ((byte >= 0xc0) & ((byte & 0xfe) != 0xc2));
    return before == 0xc3 ? byte | 0x40 : byte;
}

/* Without branches, since which bytes of a float are 0x80 or more cannot be predicted. */
static keel_status decode_latin1(cursor *c, uint8_t *to, size_t size, size_t *done) {
    uint8_t before = 0;
    uint8_t invalid = 0;
    size_t out = 0;
    while (out < size && c->consumed < c->bytes->stored_size) {
        const uint8_t *from = NULL;
        size_t count = 0;
        TRY(peek_stored(c, &from, &count));
        uint8_t decoded[512];
        count = (size_t)min_i64(min_i64((int64_t)count, sizeof decoded), (int64_t)(size - out));
        decoded[0] = latin1_byte(before, from[0], &invalid);
        for (size_t i = 1; i < count; i++) {
            decoded[i] = latin1_byte(from[i - 1], from[i], &invalid);
        }
        for (size_t i = 0; i < count; i++) {
            to[out] = decoded[i];
            out += from[i] < 0xc0;
        }
        before = from[count - 1];
        c->consumed += count;
    }
    *done = out;
    if (invalid != 0 || before >= 0xc0) {
        return cursor_refuse(c, "pickled bytes hold a character that is not a byte");
    }
    return KEEL_OK;
}

static keel_status decode(cursor *c, uint8_t *to, size_t size, size_t *done) {
    return c->bytes->coding == CODING_DEFLATE ? inflate_some(c, to, size, done)
                                              : decode_latin1(c, to, size, done);
}

keel_status cursor_read(cursor *c, void *to, size_t size) {
    TRY(cursor_require(c, size));
    const extent *bytes = c->bytes;
    uint32_t *crc = c->proving && bytes->has_crc ? &c->crc : NULL;
    if (size == 0) {
        return KEEL_OK;
    }
    if (bytes->coding != CODING_PLAIN) {
        size_t done = 0;
        TRY(decode(c, to, size, &done));
        if (done < size) {
            return cursor_refuse(c, "the data is shorter than its declared %" PRIu64 " bytes",
                                 bytes->size);
        }
        if (crc != NULL) {
            *crc = libdeflate_crc32(*crc, to, size);
        }
    } else if (bytes->memory != NULL) {
        memcpy(to, bytes->memory + c->position, size);
    } else {
        TRY(reader_read(c->reader, bytes->file, bytes->offset + c->position, to, size, crc));
    }
    c->position += size;
    return KEEL_OK;
}

keel_status cursor_skip(cursor *c, uint64_t size) {
    TRY(cursor_require(c, size));
    if (c->bytes->coding == CODING_PLAIN && !c->proving) {
        c->position += size;
        return KEEL_OK;
    }
    uint8_t unwanted[16 * 1024];
    for (uint64_t end = c->position + size; c->position < end;) {
        uint64_t left = end - c->position;
        TRY(cursor_read(c, unwanted, left < sizeof unwanted ? left : sizeof unwanted));
    }
    return KEEL_OK;
}

keel_status cursor_finish(cursor *c) {
    if (!c->proving) {
        return KEEL_OK;
    }
    TRY(cursor_skip(c, cursor_left(c)));
    uint8_t surplus = 0;
    size_t done = 0;
    if (c->bytes->coding != CODING_PLAIN) {
        TRY(decode(c, &surplus, 1, &done));
    }
    if (done > 0) {
        return cursor_refuse(c, "the data is longer than its declared %" PRIu64 " bytes",
                             c->bytes->size);
    }
    if (c->bytes->has_crc && c->crc != c->bytes->crc) {
        return reader_refuse(c->reader, c->bytes->offset,
                             "the data is damaged: its checksum is %08" PRIx32 ", not %08" PRIx32,
                             c->crc, c->bytes->crc);
    }
    c->bytes->proven = true;
    return KEEL_OK;
}

keel_status cursor_copy(cursor *c, arena *memory, uint64_t size, uint8_t **data) {
    TRY(cursor_require(c, size));
    if (size > MAX_HEADER_SIZE) {
        return cursor_refuse(c, "a header of %" PRIu64 " bytes is past the limit of %d", size,
                             MAX_HEADER_SIZE);
    }
    *data = arena_allocate(memory, size, 1);
    return *data != NULL ? cursor_read(c, *data, size) : KEEL_ERROR_MEMORY;
}

keel_status cursor_number(cursor *c, size_t size, uint64_t *number) {
    /* Parsers live here, so the usual case goes straight to the window. */
    const reader *r = c->reader;
    uint64_t at = c->bytes->offset + c->position - r->window_offset;
    if (r->window_file == c->bytes->file && at < r->window_size && r->window_size - at >= 8 &&
        size <= cursor_left(c) && c->bytes->coding == CODING_PLAIN && c->bytes->memory == NULL &&
        !c->proving) {
        memcpy(number, r->window + at, 8);
        *number &= size < 8 ? (UINT64_C(1) << 8 * size) - 1 : UINT64_MAX;
        c->position += size;
        return KEEL_OK;
    }
    *number = 0;
    return cursor_read(c, number, size);
}

keel_status extent_prove(reader *r, extent *bytes) {
    cursor c;
    TRY(cursor_start(&c, r, bytes, true));
    return cursor_finish(&c);
}

keel_status extent_read(reader *r, extent *bytes, arena *memory, uint8_t **data) {
    cursor c;
    TRY(cursor_start(&c, r, bytes, true));
    TRY(cursor_copy(&c, memory, bytes->size, data));
    return cursor_finish(&c);
}
