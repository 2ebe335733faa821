#include "script/lookup.h"

typedef struct branch {
    uint64_t hash;
    size_t children[2]; /* later entries, or 0 */
} branch;

/* FNV-1a. */
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size) {
    uint64_t hash = seed ^ UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    }
    return hash;
}

size_t lookup_find(const lookup *self, uint64_t hash, size_t from) {
    size_t at = 0;
    for (uint64_t bits = hash; at < self->count; bits >>= 1) {
        if (self->branches[at].hash == hash && at >= from) {
            return at;
        }
        at = self->branches[at].children[bits & 1];
        if (at == 0) {
            break;
        }
    }
    return LOOKUP_NONE;
}

static void attach(lookup *self, size_t entry, uint64_t hash) {
    self->branches[entry] = (branch){hash};
    size_t *link = &self->branches[0].children[hash & 1];
    while (*link != 0) {
        hash >>= 1;
        link = &self->branches[*link].children[hash & 1];
    }
    *link = entry;
}

keel_status lookup_reserve(keel_context *cx, lookup *self, size_t count) {
    return memory_reserve(cx, (void *)&self->branches, &self->capacity, count, sizeof(branch));
}

keel_status lookup_add(keel_context *cx, lookup *self, uint64_t hash) {
    TRY(lookup_reserve(cx, self, self->count + 1));
    attach(self, self->count++, hash);
    return KEEL_OK;
}

void lookup_remove(lookup *self, size_t entry) {
    self->count--;
    for (size_t i = 0; i < self->count; i++) {
        attach(self, i, self->branches[i < entry ? i : i + 1].hash);
    }
}

void lookup_release(keel_context *cx, lookup *self) {
    memory_release(cx, self->branches, self->capacity * sizeof(branch));
}
