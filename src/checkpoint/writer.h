/* What a format's writer is given. All that the format cannot hold has been refused or dropped. */
#ifndef KEEL_CHECKPOINT_WRITER_H
#define KEEL_CHECKPOINT_WRITER_H

#include "checkpoint/output.h"
#include "checkpoint/stored.h"

#include <keel/checkpoint.h>

typedef struct writer {
    reader *reader;
    output *out;
    arena *scratch; /* lasts as long as the save */
    const keel_save_options *options;
    const node *root;
    const node *tensors;  /* a dict by name: in the order of the tree, or of the records */
    const node *metadata; /* or NULL */
    bool plain;           /* the root is a dict of tensors without LoD, by strings */
    uint64_t done, total;
} writer;

/* The dtype that a tensor is written in, and its size then. */
keel_dtype writer_dtype(const writer *w, const stored *x);
uint64_t writer_size(const writer *w, const stored *x);

/* Writes the elements of the tensor whose name is at `position` in `tensors`: to the output, or
 * through `filter` if there is one. */
KEEL_MUST_USE keel_status writer_elements(writer *w, size_t position, sink *filter);

KEEL_MUST_USE keel_status paddle_pickle_write(writer *w);
KEEL_MUST_USE keel_status stream_write(writer *w);
KEEL_MUST_USE keel_status safetensors_write(writer *w);
KEEL_MUST_USE keel_status npy_write(writer *w);
KEEL_MUST_USE keel_status npz_write(writer *w);

#endif
