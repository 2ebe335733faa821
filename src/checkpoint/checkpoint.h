/* A checkpoint as an object: opened from files, or made of a value in order to save it. */
#ifndef KEEL_CHECKPOINT_CHECKPOINT_H
#define KEEL_CHECKPOINT_CHECKPOINT_H

#include "checkpoint/formats.h"

#include <keel/checkpoint.h>

typedef struct checkpoint {
    object header;
    reader reader;
    contents contents;
    node *tensors; /* a dict by name, in the order of the tree; names may repeat */
} checkpoint;

/* Fills in the contents of a new checkpoint. */
typedef keel_status (*checkpoint_source)(reader *r, const void *argument, contents *found);

/* Makes a checkpoint, checks its tree against the limits and lists its tensors. */
KEEL_MUST_USE keel_value checkpoint_make(keel_context *cx, checkpoint_source source,
                                         const void *argument);

/* A source whose argument is a validated keel_value. */
KEEL_MUST_USE keel_status contents_of_value(reader *r, const void *value, contents *found);

KEEL_MUST_USE checkpoint *checkpoint_of(keel_context *cx, keel_value handle);

/* Calls `visit` with the name and node of all that is not a tensor: each leaf, and each list that
 * holds neither a tensor nor a dict, whole. */
typedef keel_status (*value_visitor)(void *visitor, node *name, node *value);
KEEL_MUST_USE keel_status checkpoint_visit_values(checkpoint *self, arena *names,
                                                  value_visitor visit, void *visitor);

#endif
