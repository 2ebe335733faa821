/* Tells a file's format from its first bytes, and says what a file is if it is no checkpoint. */
#include "checkpoint/formats.h"
#include "checkpoint/json.h"
#include "checkpoint/pickle.h"
#include "checkpoint/text.h"

#include <strings.h>

/* A file's first bytes, followed by zeros. */
typedef struct head {
    char bytes[PEEK_SIZE + 16];
    size_t size;
} head;

#define BYTES(literal) literal, sizeof(literal) - 1

#define UNPACK "; unpack it and open the checkpoint inside"
#define OLD_PICKLE "a pickle of protocol 0 or 1; if you trust it, save it again with protocol 4"

static const struct {
    const char *start;
    size_t size;
    const char *description;
} strangers[] = {
    {BYTES("version https://git-lfs"),
     "a Git LFS pointer, not the file itself; run `git lfs pull`"},
    {BYTES("/annex/objects/"), "a git-annex pointer, not the file itself; run `git annex get`"},
    {BYTES("<"), "an HTML page, probably from a download that failed; download the file again"},
    {BYTES("GGUF"), "a GGUF file, which Keel does not read"},
    {BYTES("\x89HDF"), "an HDF5 file, which Keel does not read"},
    {BYTES("\x1f\x8b"), "compressed with gzip" UNPACK},
    {BYTES("BZh"), "compressed with bzip2" UNPACK},
    {BYTES("\3757zXZ"), "compressed with xz" UNPACK},
    {BYTES("\x28\xb5\x2f\xfd"), "compressed with zstd" UNPACK},
    {BYTES("(d"), OLD_PICKLE},
    {BYTES("(l"), OLD_PICKLE},
};

static const char *describe_stranger(const head *h, const char *text, const char *path) {
    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        if (strncasecmp(text, strangers[i].start, strangers[i].size) == 0) {
            return strangers[i].description;
        }
    }
    if (text_ends_with(path, ".pdmodel") || strcmp(path_name(path), "__model__") == 0) {
        return "a Paddle program, which has no weights; open the .pdiparams file or the folder";
    }
    if (text_ends_with(path, ".onnx")) {
        return "an ONNX model, which Keel does not read";
    }
    if (h->size > 261 && memcmp(h->bytes + 257, "ustar", 5) == 0) {
        return "a tar archive" UNPACK;
    }
    return h->size < 9 ? "too short to be a checkpoint: it is empty or truncated"
                       : "not a checkpoint: neither Paddle's, safetensors, NumPy's nor PyTorch's";
}

static bool starts_with(const head *h, const char *start, size_t size) {
    return h->size >= size && memcmp(h->bytes, start, size) == 0;
}

/* The size of the header may look like any other format's magic, so this comes first. */
static bool is_safetensors(const head *h) {
    uint64_t size = 0;
    memcpy(&size, h->bytes, sizeof size);
    return size > 0 && size <= UINT32_MAX && h->bytes[8] != 0 &&
           strchr("{ \t\r\n", h->bytes[8]) != NULL;
}

/* A pickle that starts with a name is of an old protocol, but the name is worth reporting. */
static bool is_pickle(const head *h) {
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
    const char *module_end = h->bytes + 1 + strspn(h->bytes + 1, letters);
    return (uint8_t)h->bytes[0] == PICKLE_PROTO || starts_with(h, BYTES("}q")) ||
           starts_with(h, BYTES("]q")) ||
           (h->bytes[0] == PICKLE_GLOBAL && *module_end == '\n' &&
            module_end[1 + strspn(module_end + 1, letters)] == '\n');
}

static bool is_old_pytorch(const head *h) {
    return memmem(h->bytes, 32, BYTES("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19")) != NULL;
}

static keel_status read_json(reader *r, extent *file, bool index, contents *found) {
    node *root = NULL;
    TRY(json_read(r, file, &r->memory, &root));
    const node *weight_map = node_get(root, "weight_map");
    if (weight_map != NULL && index) {
        return shards_read(r, file->file->path, weight_map, found);
    }
    return reader_refuse(
        r, NO_OFFSET, "this is %s",
        node_get(root, "base_code") != NULL
            ? "a Paddle program, which has no weights; open the .pdiparams file"
            : "JSON, such as a configuration or a server's error, not a checkpoint");
}

keel_status file_read(reader *r, input_file *file, bool index, contents *found) {
    extent *bytes = NULL;
    cursor c;
    head h = {.size = (size_t)min_i64((int64_t)file->info.size, sizeof h.bytes - 2)};
    TRY(extent_of_file(r, file, &bytes));
    TRY(cursor_start(&c, r, bytes, false));
    TRY(cursor_read(&c, h.bytes, h.size));
    if (is_safetensors(&h)) {
        return safetensors_read(r, bytes, found);
    }
    if (starts_with(&h, BYTES("\0\0\0\0"))) {
        return stream_read(r, bytes, found);
    }
    if (starts_with(&h, BYTES("PK\3\4")) || starts_with(&h, BYTES("PK\5\6"))) {
        return archive_read(r, bytes, found);
    }
    if (starts_with(&h, BYTES("\x93NUMPY"))) {
        return npy_read(r, bytes, found);
    }
    if (is_pickle(&h)) {
        return !is_old_pytorch(&h)
                   ? paddle_pickle_read(r, bytes, found)
                   : reader_refuse(r, NO_OFFSET,
                                   "this is PyTorch's legacy format, from before its zip archive; "
                                   "load it with torch.load(weights_only=True) and save it again");
    }
    const char *text = h.bytes + (starts_with(&h, BYTES("\xef\xbb\xbf")) ? 3 : 0);
    text += strspn(text, " \t\r\n");
    if (text[0] == '{' && strlen(h.bytes) == h.size) {
        return read_json(r, bytes, index, found);
    }
    return reader_refuse(r, NO_OFFSET, "this is %s", describe_stranger(&h, text, file->path));
}

keel_status path_read(reader *r, const char *path, contents *found) {
    input_file *file = NULL;
    TRY(reader_open(r, path, false, &file));
    return file->info.kind == KEEL_FILE_FOLDER ? folder_read(r, file, found)
                                               : file_read(r, file, true, found);
}
