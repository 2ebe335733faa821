/* The bytes behind tensors. A storage keeps its address and size for life. */
#ifndef KEEL_CORE_STORAGE_H
#define KEEL_CORE_STORAGE_H

#include "core/context.h"

/* Bytes that another library holds too. A share has its own atomic count, so it may be released
 * on any thread and after its context is gone. */
typedef struct share share;

typedef struct storage {
    object header;
    char *data; /* NULL if size is 0 */
    size_t size;
    uint64_t version; /* counts writes */
    uint64_t epoch;   /* counts those made while gradients were being recorded */
    bool read_only;
    bool foreign; /* the bytes are not charged to the budget */
    share *share; /* owns the bytes, once they are exported or if they are foreign */
    struct storage *next_shared, **shared_link; /* if so, its place in the context's list */
} storage;

/* The bytes are not cleared. */
KEEL_MUST_USE storage *storage_new(keel_context *cx, size_t size);

/* To be called after every write to bytes that a tensor already shows. */
void storage_written(const keel_context *cx, storage *bytes);

/* Wraps another library's bytes. */
KEEL_MUST_USE storage *storage_wrap(keel_context *cx, void *data, size_t size, bool read_only);

/* Has `release(owner)` called exactly once, when the last user of wrapped bytes has gone. It must
 * not call into the context. */
void storage_set_owner(storage *bytes, void (*release)(void *owner), void *owner);

/* A new reference to the storage's bytes, for an export. */
KEEL_MUST_USE share *storage_share(keel_context *cx, storage *bytes);
void share_release(share *shared);

/* Whether `cx` made this share. If so, storage_from_share gives a new reference to the one storage
 * on its bytes, with their version. The share's own count is left to the caller. */
bool share_is_from(const share *shared, const keel_context *cx);
KEEL_MUST_USE storage *storage_from_share(keel_context *cx, share *shared);

#endif
