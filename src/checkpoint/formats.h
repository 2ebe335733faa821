/* The one interface between the formats and the rest. A format's reader turns bytes into contents,
 * and reads no elements. Its writer is in writer.h. */
#ifndef KEEL_CHECKPOINT_FORMATS_H
#define KEEL_CHECKPOINT_FORMATS_H

#include "checkpoint/stored.h"

/* Where safetensors keeps its metadata, and the key in it that is only bookkeeping. */
#define METADATA_KEY "__metadata__"
#define FORMAT_TAG "format"

typedef struct contents {
    const char *format;
    node *root;
    node *name;     /* of the root, where it is one tensor or one record; or NULL */
    node *metadata; /* a dict of strings, or NULL */
    node *members;  /* of an archive, whether a tensor uses them or not; or NULL */
    bool in_memory; /* made of a value, not read from files */
} contents;

/* Any file or folder. */
KEEL_MUST_USE keel_status path_read(reader *r, const char *path, contents *found);

/* Any file. `index` is whether it may be an index of shards. */
KEEL_MUST_USE keel_status file_read(reader *r, input_file *file, bool index, contents *found);

KEEL_MUST_USE keel_status folder_read(reader *r, input_file *folder, contents *found);
KEEL_MUST_USE keel_status shards_read(reader *r, const char *path, const node *weight_map,
                                      contents *found);

KEEL_MUST_USE keel_status stream_read(reader *r, extent *file, contents *found);
KEEL_MUST_USE keel_status paddle_pickle_read(reader *r, extent *file, contents *found);
KEEL_MUST_USE keel_status safetensors_read(reader *r, extent *file, contents *found);
KEEL_MUST_USE keel_status npy_read(reader *r, extent *file, contents *found);
KEEL_MUST_USE keel_status archive_read(reader *r, extent *file, contents *found);

/* An archive's members are a dict from names to storage nodes, in the order of its directory. */
KEEL_MUST_USE keel_status npz_read(reader *r, const node *members, contents *found);
KEEL_MUST_USE keel_status torch_read(reader *r, node *members, const node *pickle_name,
                                     contents *found);

#endif
