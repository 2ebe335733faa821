/* Reading checkpoints of any format without running them, and writing them in another.
 *
 *     keel_value file = keel_checkpoint_open(cx, "model.pdparams");
 *     keel_tensor first = keel_checkpoint_read(cx, file, 0);
 *     keel_release(cx, file);
 *
 * To load or save a whole value, the ops `load` and `save` are enough. */
#ifndef KEEL_CHECKPOINT_H
#define KEEL_CHECKPOINT_H

#include <keel/io.h>
#include <keel/tensor.h>

/* Opens a file, or a model's folder, and checks all of it but the tensors' elements. The format is
 * recognised from the content. The files stay open until the handle is released. */
KEEL_API KEEL_MUST_USE keel_value keel_checkpoint_open(keel_context *cx, const char *path);

typedef struct keel_checkpoint_info {
    const char *format;
    size_t tensors;
    bool lone; /* it is one tensor or one record, whose name is not a key */
} keel_checkpoint_info;

KEEL_API KEEL_MUST_USE keel_status keel_checkpoint_describe(keel_context *cx, keel_value checkpoint,
                                                            keel_checkpoint_info *info);

#define KEEL_MAX_LOD_LEVELS 16

/* One tensor of a checkpoint. Its pointers live as long as the checkpoint does. */
typedef struct keel_entry {
    const char *name; /* keys and list positions joined with "."; it may hold NUL */
    size_t name_size;
    keel_dtype dtype;
    int rank;
    const int64_t *shape;
    int64_t count;
    size_t lod_depth;
    struct {
        const int64_t *offsets;
        size_t count;
    } lod[KEEL_MAX_LOD_LEVELS];
} keel_entry;

KEEL_API KEEL_MUST_USE keel_status keel_checkpoint_entry(keel_context *cx, keel_value checkpoint,
                                                         size_t index, keel_entry *entry);

/* Reads one tensor into a storage of its own. It need not be contiguous. */
KEEL_API KEEL_MUST_USE keel_tensor keel_checkpoint_read(keel_context *cx, keel_value checkpoint,
                                                        size_t index);

/* Reads everything, nested as it was saved. Tensors that shared a storage share one again. */
KEEL_API KEEL_MUST_USE keel_value keel_checkpoint_load(keel_context *cx, keel_value checkpoint);

/* A dict of all that is not a tensor, such as an epoch, named as tensors are. Metadata is in it
 * too, as "__metadata__.KEY". */
KEEL_API KEEL_MUST_USE keel_value keel_checkpoint_values(keel_context *cx, keel_value checkpoint);

/* Reads and checks every element, in little memory. */
KEEL_API KEEL_MUST_USE keel_status keel_checkpoint_verify(keel_context *cx, keel_value checkpoint);

/* The formats that can be written. */
typedef enum keel_format {
    KEEL_FORMAT_UNKNOWN,
    KEEL_FORMAT_PICKLE, /* paddle.save's */
    KEEL_FORMAT_STREAM, /* Paddle's tensor records: one, or several in the order of their names */
    KEEL_FORMAT_SAFETENSORS,
    KEEL_FORMAT_NPY,
    KEEL_FORMAT_NPZ,
} keel_format;

/* The format that a file of this name usually has. */
KEEL_API keel_format keel_format_of_path(const char *path);

/* These words are in the message of a save that only `lossy` would allow. */
#define KEEL_NO_PLACE "has no place for"

typedef struct keel_save_options {
    keel_format format;
    bool overwrite;
    bool lossy; /* drops what the format has no place for, instead of refusing */
    bool cast;  /* converts every floating-point tensor to `dtype` */
    keel_dtype dtype;
    int protocol; /* of a pickle: 2, 3 or 4; zero is 4 */

    /* Either may be NULL, and neither may use the context. `notice` hears of each thing that is
     * dropped and of each tensor that a cast made overflow. `progress` hears how many bytes of
     * elements have been read, and stops the save by returning false. */
    void (*notice)(void *user, const char *message);
    bool (*progress)(void *user, uint64_t done, uint64_t total);
    void *user;
} keel_save_options;

/* Writes the checkpoint to `path`, which may be the file that it came from, a chunk at a time.
 * If this fails, whatever was at `path` is as it was. */
KEEL_API KEEL_MUST_USE keel_status keel_checkpoint_save(keel_context *cx, keel_value checkpoint,
                                                        const char *path,
                                                        const keel_save_options *options);

#endif
