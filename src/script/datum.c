#include "script/run.h"

#include <math.h>

const char *datum_name(datum d) {
    if (d.role >= ROLE_MODULE) {
        return d.role == ROLE_MODULE ? "a module" : "a function";
    }
    return d.role == ROLE_NUMPY && has_ops(d) ? "a NumPy array"
                                              : value_kind_name(keel_blank(kind_of(d), 0));
}

/* Text with no handle is the script's own, which outlives every datum. */
keel_status datum_copy(keel_context *cx, datum d, datum *result) {
    *result = d;
    if (d.value.handle != 0) {
        result->value.handle =
            handle_adopt(cx, object_retain(handle_object(cx, d.value.handle, NULL)));
    }
    return keel_check(result->value);
}

void datum_clear(keel_context *cx, datum *place) {
    if (place->value.handle != 0) {
        handle_release_held(cx, place->value.handle);
    }
    *place = (datum){ROLE_UNBOUND};
}

keel_status datum_store(keel_context *cx, datum *place, datum d) {
    TRY(datum_copy(cx, d, &d));
    if (d.value.handle != 0) {
        handle_hold(cx, d.value.handle);
    }
    datum_clear(cx, place);
    *place = d;
    return KEEL_OK;
}

static void clear_container(keel_context *cx, object *header) {
    container *self = (container *)header;
    container_remove(cx, self, 0, self->count);
    memory_release(cx, self->items, self->capacity * sizeof(datum));
    lookup_release(cx, &self->keys);
}

static const object_class container_class = {"a list", TALLY_OTHERS, clear_container};

static keel_status reserve(keel_context *cx, container *self, size_t count) {
    if (count > KEEL_MAX_ENTRIES) {
        return keel_fail(cx, KEEL_ERROR_MEMORY, "a list is limited to %lld items",
                         (long long)KEEL_MAX_ENTRIES);
    }
    return count <= self->capacity
               ? KEEL_OK
               : memory_reserve(cx, (void *)&self->items, &self->capacity, count, sizeof(datum));
}

keel_status container_new(keel_context *cx, keel_kind kind, size_t capacity, datum *result) {
    container *self = object_new(cx, &container_class, sizeof(container));
    if (self != NULL) {
        *self = (container){self->header, kind};
    }
    *result = (datum){ROLE_CONTAINER, object_value(cx, self), .container = self};
    return self == NULL || keel_check(result->value) != KEEL_OK ? cx->status
                                                                : reserve(cx, self, capacity);
}

/* Makes `d` fit to be at `level`, inside `holder`. A level only rises, so each container is walked
 * at most KEEL_MAX_DEPTH times in its life. */
static keel_status deepen(keel_context *cx, datum d, int level, const container *holder) {
    if (d.role != ROLE_CONTAINER || d.container->level >= level) {
        return KEEL_OK;
    }
    if (d.container == holder) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "%s cannot contain itself", datum_name(d));
    }
    if (level >= KEEL_MAX_DEPTH) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "lists are nested more than %d deep",
                         KEEL_MAX_DEPTH);
    }
    for (size_t i = 0; i < d.container->count; i++) {
        TRY(deepen(cx, d.container->items[i], level + 1, holder));
    }
    d.container->level = level;
    return KEEL_OK;
}

keel_status container_put(keel_context *cx, container *self, size_t index, datum d) {
    TRY(deepen(cx, d, self->level + 1, self));
    if (index < self->count) {
        return datum_store(cx, &self->items[index], d);
    }
    TRY(reserve(cx, self, index + 1));
    self->items[index] = (datum){ROLE_UNBOUND};
    TRY(datum_store(cx, &self->items[index], d));
    self->count++;
    return KEEL_OK;
}

keel_status container_extend(keel_context *cx, container *self, const container *from,
                             int64_t start, int64_t step, size_t count) {
    size_t before = self->count;
    keel_status status = reserve(cx, self, before + count);
    for (size_t i = 0; i < count && status == KEEL_OK; i++) {
        status = container_append(cx, self, from->items[start + (int64_t)i * step]);
    }
    if (status != KEEL_OK) {
        container_remove(cx, self, before, self->count - before);
    }
    return status;
}

keel_status container_replace(keel_context *cx, container *self, container *other) {
    for (size_t i = 0; i < other->count; i++) {
        TRY(deepen(cx, other->items[i], self->level + 1, self));
    }
    container old = *self;
    self->items = other->items;
    self->count = other->count;
    self->capacity = other->capacity;
    other->items = old.items;
    other->count = old.count;
    other->capacity = old.capacity;
    return KEEL_OK;
}

void container_remove(keel_context *cx, container *self, size_t index, size_t count) {
    for (size_t i = index; i < index + count; i++) {
        datum_clear(cx, &self->items[i]);
    }
    self->count -= count;
    if (self->count > index) {
        memmove(self->items + index, self->items + index + count,
                (self->count - index) * sizeof(datum));
    }
}

/* Keys that are equal have one hash: 1, 1.0 and True do. Keys that differ must seldom share one, or
 * lookups would be slow, so NaN is refused: it differs from itself. */
static keel_status hash_key(keel_context *cx, keel_value key, uint64_t *hash) {
    bool real = key.kind == KEEL_KIND_FLOAT;
    bool bytes = key.kind == KEEL_KIND_STRING || key.kind == KEEL_KIND_BYTES;
    if (real ? isnan(key.real) : key.kind > KEEL_KIND_BYTES && key.kind != KEEL_KIND_TUPLE) {
        return keel_fail(cx, KEEL_ERROR_TYPE, "%s cannot be a dict's key",
                         real ? "nan" : value_kind_name(key));
    }
    if (real && fits_int(key.real) && trunc(key.real) == key.real) {
        key = keel_int((int64_t)key.real);
    }
    int64_t head[] = {key.kind == KEEL_KIND_BOOL ? KEEL_KIND_INT : key.kind,
                      value_is_number(key)          ? key.integer
                      : key.kind == KEEL_KIND_DTYPE ? (int64_t)key.dtype
                                                    : (int64_t)key.count};
    *hash = hash_bytes(*hash, head, sizeof head);
    *hash = bytes ? hash_bytes(*hash, key.text, key.count) : *hash;
    for (size_t i = 0; key.kind == KEEL_KIND_TUPLE && i < key.count; i++) {
        TRY(hash_key(cx, key.items[i], hash));
    }
    return KEEL_OK;
}

static keel_status find_key(run *r, const container *self, datum key, uint64_t *hash,
                            size_t *position) {
    keel_value wanted;
    *hash = 0;
    *position = 0;
    TRY(datum_export(r, key, &wanted));
    TRY(hash_key(r->cx, wanted, hash));
    for (size_t entry = lookup_find(&self->keys, *hash, 0); entry != LOOKUP_NONE;
         entry = lookup_find(&self->keys, *hash, entry + 1)) {
        keel_value candidate;
        bool equal = false;
        TRY(datum_export(r, self->items[2 * entry], &candidate));
        TRY(values_equal(r, candidate, wanted, &equal));
        if (equal) {
            *position = 2 * entry + 1;
            break;
        }
    }
    return KEEL_OK;
}

keel_status dict_find(run *r, const container *self, datum key, size_t *position) {
    uint64_t hash = 0;
    return find_key(r, self, key, &hash, position);
}

keel_status dict_put(run *r, container *self, datum key, datum d) {
    uint64_t hash = 0;
    size_t position = 0;
    TRY(find_key(r, self, key, &hash, &position));
    if (position != 0) {
        return container_put(r->cx, self, position, d);
    }
    size_t before = self->count;
    keel_status status = container_append(r->cx, self, key);
    status = status == KEEL_OK ? container_append(r->cx, self, d) : status;
    status = status == KEEL_OK ? lookup_add(r->cx, &self->keys, hash) : status;
    if (status != KEEL_OK) {
        container_remove(r->cx, self, before, self->count - before);
    }
    return status;
}

keel_status datum_import(run *r, keel_value value, datum *result) {
    TRY(keel_check(value));
    if (!value_has_items(value)) {
        *result = plain(value);
        if (value.kind == KEEL_KIND_TENSOR || value.kind == KEEL_KIND_DTYPE) {
            result->value.count = 0; /* not NUMPY_MARK */
        }
        return KEEL_OK;
    }
    TRY(container_new(r->cx, value.kind, value.count, result));
    datum previous = {ROLE_UNBOUND};
    for (size_t i = 0; i < value.count; i++) {
        datum item;
        TRY(datum_import(r, value.items[i], &item));
        if (value.kind != KEEL_KIND_DICT) {
            TRY(container_append(r->cx, result->container, item));
        } else if (i % 2 == 1) {
            TRY(dict_put(r, result->container, previous, item));
        }
        previous = item;
    }
    return KEEL_OK;
}

/* `*weight` grows by the work that walking the result takes, in values. */
static keel_status export_weighed(run *r, datum d, keel_value *result, size_t *weight) {
    if (d.role >= ROLE_MODULE) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "%s cannot be used as a value", datum_name(d));
    }
    if (d.role != ROLE_CONTAINER) {
        *result = d.value;
        result->count = d.role == ROLE_NUMPY ? NUMPY_MARK : result->count;
        *weight += 1 + result->count / sizeof(keel_value);
        return KEEL_OK;
    }
    container *c = d.container;
    if (c->export_number != r->exports) {
        keel_value *items = keel_scratch(r->cx, c->count, sizeof(keel_value));
        if (items == NULL) {
            return KEEL_ERROR_MEMORY;
        }
        c->weight = 1;
        for (size_t i = 0; i < c->count; i++) {
            TRY(export_weighed(r, c->items[i], &items[i], &c->weight));
        }
        c->exported = items;
        c->export_number = r->exports;
    }
    *result = keel_items(c->kind, c->exported, c->count);
    *weight += c->weight;
    if (*weight > KEEL_MAX_ENTRIES || *weight > keel_memory_budget(r->cx) / sizeof(keel_value)) {
        return keel_fail(r->cx, KEEL_ERROR_MEMORY, "%s unfolds to too many entries", datum_name(d));
    }
    return KEEL_OK;
}

keel_status datum_export(run *r, datum d, keel_value *result) {
    size_t weight = 0;
    r->exports++;
    return export_weighed(r, d, result, &weight);
}
