/* Finds the entries of an array by hash: a binary tree that branches on one more bit of the hash
 * at each level. It needs no rehashing, and only equal hashes can make it deeper than 64. */
#ifndef KEEL_SCRIPT_LOOKUP_H
#define KEEL_SCRIPT_LOOKUP_H

#include "core/context.h"

#define LOOKUP_NONE SIZE_MAX

/* Starts as all zeros. */
typedef struct lookup {
    struct branch *branches; /* one per entry */
    size_t count;
    size_t capacity;
} lookup;

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);

/* The first entry from `from` on that has this hash, or LOOKUP_NONE. */
size_t lookup_find(const lookup *self, uint64_t hash, size_t from);

/* Makes room for `count` entries in all. */
KEEL_MUST_USE keel_status lookup_reserve(keel_context *cx, lookup *self, size_t count);

/* Adds the entry numbered `count`. */
KEEL_MUST_USE keel_status lookup_add(keel_context *cx, lookup *self, uint64_t hash);

/* Removes an entry and renumbers those after it. */
void lookup_remove(lookup *self, size_t entry);

void lookup_release(keel_context *cx, lookup *self);

#endif
