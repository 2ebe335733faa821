/* Paddle's tensor stream: records back to back, with no names and no count.
 *
 * A dense record is a tensor node. A SelectedRows is a dict of "rows", "height" and "value". */
#ifndef KEEL_CHECKPOINT_STREAM_H
#define KEEL_CHECKPOINT_STREAM_H

#include "checkpoint/formats.h"

/* The one record of a file, or a list of all its records. Neither looks for a program. */
KEEL_MUST_USE keel_status stream_read_one(reader *r, input_file *file, node **record);
KEEL_MUST_USE keel_status stream_read_all(reader *r, input_file *file, node **records);

bool is_selected_rows(const node *self);

#endif
