#include "core/storage.h"

#include "core/handle.h"

#include <keel/op.h>

#include <stdatomic.h>

struct share {
    atomic_size_t references;
    keel_allocator allocator;
    uint64_t serial; /* of the context that made it */
    char *data;
    size_t size;
    bool read_only;
    bool foreign;
    void (*release)(void *owner);
    void *owner;
    storage *storage; /* not owned, or NULL; only the context that made the share looks at it */
};

static void storage_clear(keel_context *cx, object *self) {
    storage *bytes = (storage *)self;
    if (bytes->share == NULL) {
        memory_release(cx, bytes->data, bytes->size);
        return;
    }
    cx->bytes -= bytes->foreign ? 0 : bytes->size;
    bytes->share->storage = NULL;
    *bytes->shared_link = bytes->next_shared;
    if (bytes->next_shared != NULL) {
        bytes->next_shared->shared_link = bytes->shared_link;
    }
    share_release(bytes->share);
}

static const object_class storage_class = {"a storage", TALLY_STORAGES, storage_clear};

storage *storage_new(keel_context *cx, size_t size) {
    storage *bytes = object_new(cx, &storage_class, sizeof *bytes);
    if (bytes == NULL) {
        return NULL;
    }
    *bytes = (storage){.header = bytes->header, .size = size};
    if (size > 0) {
        bytes->data = memory_allocate(cx, size);
        if (bytes->data == NULL) {
            object_release(cx, bytes);
            return NULL;
        }
    }
    return bytes;
}

static void attach_share(keel_context *cx, storage *bytes, share *shared) {
    bytes->share = shared;
    shared->storage = bytes;
    bytes->next_shared = cx->shared;
    bytes->shared_link = &cx->shared;
    if (cx->shared != NULL) {
        cx->shared->shared_link = &bytes->next_shared;
    }
    cx->shared = bytes;
}

static void count_write(const keel_context *cx, storage *bytes) {
    bytes->version++;
    bytes->epoch += cx->recording;
}

void storage_written(const keel_context *cx, storage *bytes) {
    count_write(cx, bytes);
    /* Shared bytes may have been imported again, as another storage. */
    uintptr_t begin = (uintptr_t)bytes->data;
    for (storage *other = bytes->share != NULL ? cx->shared : NULL; other != NULL;
         other = other->next_shared) {
        uintptr_t start = (uintptr_t)other->data;
        if (other != bytes && start < begin + bytes->size && begin < start + other->size) {
            count_write(cx, other);
        }
    }
}

/* A share with one reference, on no bytes yet. It may outlive the budget, so it is charged only
 * while it is being allocated. */
static share *share_new(keel_context *cx) {
    share *shared = memory_allocate(cx, sizeof *shared);
    if (shared != NULL) {
        cx->bytes -= sizeof *shared;
        *shared = (share){.references = 1, .allocator = cx->allocator, .serial = cx->serial};
    }
    return shared;
}

void share_release(share *shared) {
    if (atomic_fetch_sub(&shared->references, 1) > 1) {
        return;
    }
    keel_allocator allocator = shared->allocator;
    if (shared->release != NULL) {
        shared->release(shared->owner);
    } else if (!shared->foreign && shared->data != NULL) {
        allocator.release(allocator.user, shared->data, shared->size);
    }
    allocator.release(allocator.user, shared, sizeof *shared);
}

share *storage_share(keel_context *cx, storage *bytes) {
    if (bytes->share == NULL) {
        share *shared = share_new(cx);
        if (shared == NULL) {
            return NULL;
        }
        shared->data = bytes->data;
        shared->size = bytes->size;
        shared->read_only = bytes->read_only;
        attach_share(cx, bytes, shared);
    }
    atomic_fetch_add(&bytes->share->references, 1);
    return bytes->share;
}

bool share_is_from(const share *shared, const keel_context *cx) {
    return shared->serial == cx->serial;
}

storage *storage_from_share(keel_context *cx, share *shared) {
    if (shared->storage != NULL) {
        return object_retain(shared->storage);
    }
    storage *bytes = storage_new(cx, 0);
    if (bytes != NULL) {
        bytes->data = shared->data;
        bytes->size = shared->size;
        bytes->read_only = shared->read_only;
        bytes->foreign = true;
        attach_share(cx, bytes, shared);
        atomic_fetch_add(&shared->references, 1);
    }
    return bytes;
}

storage *storage_wrap(keel_context *cx, void *data, size_t size, bool read_only) {
    share *shared = share_new(cx);
    if (shared == NULL) {
        return NULL;
    }
    shared->data = size > 0 ? data : NULL;
    shared->size = size;
    shared->read_only = read_only;
    shared->foreign = true;
    storage *bytes = storage_from_share(cx, shared);
    share_release(shared);
    return bytes;
}

void storage_set_owner(storage *bytes, void (*release)(void *owner), void *owner) {
    bytes->share->release = release;
    bytes->share->owner = owner;
}

void *keel_scratch(keel_context *cx, size_t count, size_t size) {
    size_t total = 0;
    if (!checked_multiply(count, size, &total)) {
        total = SIZE_MAX;
    }
    storage *bytes = storage_new(cx, total > 0 ? total : 1);
    return keel_check((keel_tensor){handle_adopt(cx, bytes)}) == KEEL_OK ? bytes->data : NULL;
}
