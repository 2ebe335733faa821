/* What safetensors has no place for, as JSON for its metadata: nesting, values that are not
 * tensors, and LoD.
 *
 * None, bools, integers, finite floats, strings and dicts with string keys stand for themselves.
 * All else is an array that starts with its kind: ["list", ...], ["tuple", ...],
 * ["dict", key, value, ...], ["bytes", hex...], ["float", bits], ["int", digits], ["tensor", LoD
 * levels...]. A tensor's name is its place in the tree, so a structure cannot rename one. */
#ifndef KEEL_CHECKPOINT_STRUCTURE_H
#define KEEL_CHECKPOINT_STRUCTURE_H

#include "checkpoint/stored.h"

#include <yajl/yajl_gen.h>

#define STRUCTURE_KEY "keel.structure"

void structure_write(yajl_gen json, const node *root);

/* Arranges a dict of tensors as `text` says. `*root` is NULL if the two do not match, as they would
 * not after another program has added or removed a tensor. */
KEEL_MUST_USE keel_status structure_read(reader *r, const node *text, const node *tensors,
                                         node **root);

static inline void json_text(yajl_gen json, const char *text, size_t size) {
    yajl_gen_string(json, (const unsigned char *)text, size);
}
static inline void json_word(yajl_gen json, const char *word) {
    json_text(json, word, strlen(word));
}
void json_ints(yajl_gen json, const int64_t *ints, size_t count);

#endif
