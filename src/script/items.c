/* Length, indexing and iteration. */
#include "script/run.h"

#include <inttypes.h>

/* The positions start, start + step, ..., `count` in all. */
typedef struct span {
    int64_t start, step, count;
} span;

/* A byte that is not UTF-8, which only a file can bring, counts as one character. */
static size_t character_size(keel_value string, size_t at) {
    uint32_t code = 0;
    size_t size = utf8_decode(string.text + at, string.count - at, &code);
    return size > 0 ? size : 1;
}

keel_status length_of(run *r, datum d, int64_t *result) {
    *result = 0;
    if (has_ops(d)) {
        TRY(call_method(r, "__len__", &d, 1, &d));
        *result = d.value.integer;
    } else if (d.role == ROLE_CONTAINER) {
        *result = (int64_t)d.container->count / (kind_of(d) == KEEL_KIND_DICT ? 2 : 1);
    } else if (kind_of(d) == KEEL_KIND_BYTES) {
        *result = (int64_t)d.value.count;
    } else if (kind_of(d) == KEEL_KIND_STRING) {
        for (size_t at = 0; at < d.value.count; at += character_size(d.value, at)) {
            ++*result;
        }
    } else {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "%s has no length", datum_name(d));
    }
    return KEEL_OK;
}

/* An integer, or an integer tensor of one element. */
static keel_status index_number(run *r, datum d, int64_t *result) {
    if (kind_of(d) == KEEL_KIND_TENSOR) {
        TRY(call_method(r, "__index__", &d, 1, &d));
    }
    *result = d.value.integer;
    return is_integer(d) ? KEEL_OK
                         : keel_fail(r->cx, KEEL_ERROR_TYPE, "an index must be an int, not %s",
                                     datum_name(d));
}

static keel_status slice_bound(run *r, datum bound, int64_t length, bool backward,
                               int64_t *result) {
    if (kind_of(bound) != KEEL_KIND_NONE) {
        TRY(index_number(r, bound, result));
        *result = *result < 0 ? max_i64(*result + length, backward ? -1 : 0)
                              : min_i64(*result, length - backward);
    }
    return KEEL_OK;
}

static keel_status slice_span(run *r, const datum bounds[3], int64_t length, span *result) {
    int64_t step = 1;
    TRY(kind_of(bounds[2]) == KEEL_KIND_NONE ? KEEL_OK : index_number(r, bounds[2], &step));
    if (step == 0) {
        return keel_fail(r->cx, KEEL_ERROR_VALUE, "a slice's step cannot be zero");
    }
    step = max_i64(step, -INT64_MAX);
    int64_t start = step < 0 ? length - 1 : 0;
    int64_t stop = step < 0 ? -1 : length;
    TRY(slice_bound(r, bounds[0], length, step < 0, &start));
    TRY(slice_bound(r, bounds[1], length, step < 0, &stop));
    int64_t distance = max_i64(0, step < 0 ? start - stop : stop - start);
    *result = (span){start, step, divide_up(distance, step < 0 ? -step : step)};
    return KEEL_OK;
}

/* Of a string, a list or a tuple. */
static keel_status find_span(run *r, datum owner, datum index, span *result) {
    int64_t length = 0;
    TRY(length_of(r, owner, &length));
    if (kind_of(index) == KEEL_KIND_SLICE) {
        return slice_span(r, index.container->items, length, result);
    }
    int64_t position = 0;
    TRY(index_number(r, index, &position));
    *result = (span){position < 0 ? position + length : position, 1, 1};
    if (position < -length || position >= length) {
        return keel_fail(r->cx, KEEL_ERROR_INDEX,
                         "index %" PRId64 " is outside %s of length %" PRId64, position,
                         datum_name(owner), length);
    }
    return KEEL_OK;
}

static keel_status substring(run *r, keel_value string, span s, datum *result) {
    size_t *starts = keel_scratch(r->cx, string.count, sizeof(size_t));
    if (starts == NULL) {
        return KEEL_ERROR_MEMORY;
    }
    for (size_t at = 0, i = 0; at < string.count; at += character_size(string, at)) {
        starts[i++] = at;
    }
    text out = {r->cx};
    for (int64_t i = 0; i < s.count; i++) {
        size_t at = starts[s.start + i * s.step];
        text_put(&out, string.text + at, character_size(string, at));
    }
    return datum_import(r, text_finish(&out), result);
}

static keel_status find_entry(run *r, datum dict, datum key, size_t *position) {
    TRY(dict_find(r, dict.container, key, position));
    if (*position != 0) {
        return KEEL_OK;
    }
    keel_value missing;
    TRY(datum_export(r, key, &missing));
    missing = keel_repr(r->cx, missing);
    TRY(keel_check(missing));
    return RAISE(r, "KeyError", KEEL_ERROR_INDEX, "%s", missing.text);
}

keel_status get_item(run *r, datum owner, datum index, datum *result) {
    if (has_ops(owner)) {
        return call_method(r, "__getitem__", (datum[]){owner, index}, 2, result);
    }
    if (kind_of(owner) == KEEL_KIND_DICT) {
        size_t position = 0;
        TRY(find_entry(r, owner, index, &position));
        return datum_copy(r->cx, owner.container->items[position], result);
    }
    if (!is_sequence(owner) && kind_of(owner) != KEEL_KIND_STRING) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "%s cannot be indexed", datum_name(owner));
    }
    span s = {0};
    TRY(find_span(r, owner, index, &s));
    if (kind_of(owner) == KEEL_KIND_STRING) {
        return substring(r, owner.value, s, result);
    }
    if (kind_of(index) != KEEL_KIND_SLICE) {
        return datum_copy(r->cx, owner.container->items[s.start], result);
    }
    TRY(container_new(r->cx, kind_of(owner), 0, result));
    return container_extend(r->cx, result->container, owner.container, s.start, s.step,
                            (size_t)s.count);
}

/* Replaces a list's items in `s` by those of `with`, or with NULL removes them. */
static keel_status splice(run *r, container *list, span s, const container *with) {
    datum made;
    TRY(container_new(r->cx, KEEL_KIND_LIST, list->count, &made));
    for (int64_t i = 0; i <= (int64_t)list->count; i++) {
        if (with != NULL && s.step == 1 && i == s.start) {
            TRY(container_extend(r->cx, made.container, with, 0, 1, with->count));
        }
        int64_t nth = (i - s.start) / s.step;
        bool chosen = (i - s.start) % s.step == 0 && nth >= 0 && nth < s.count;
        if (!chosen && i < (int64_t)list->count) {
            TRY(container_append(r->cx, made.container, list->items[i]));
        } else if (chosen && with != NULL && s.step != 1) {
            TRY(container_append(r->cx, made.container, with->items[nth]));
        }
    }
    return container_replace(r->cx, list, made.container);
}

keel_status set_item(run *r, datum owner, datum index, datum d) {
    if (has_ops(owner)) {
        return call_method(r, "__setitem__", (datum[]){owner, index, d}, 3, &d);
    }
    if (kind_of(owner) == KEEL_KIND_DICT) {
        return dict_put(r, owner.container, index, d);
    }
    if (kind_of(owner) != KEEL_KIND_LIST) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "an item of %s cannot be assigned",
                         datum_name(owner));
    }
    span s = {0};
    TRY(find_span(r, owner, index, &s));
    if (kind_of(index) != KEEL_KIND_SLICE) {
        return container_put(r->cx, owner.container, (size_t)s.start, d);
    }
    datum with;
    TRY(collect(r, d, KEEL_KIND_LIST, &with));
    if (s.step != 1 && with.container->count != (size_t)s.count) {
        return keel_fail(r->cx, KEEL_ERROR_VALUE, "%zu items do not fit a slice of %" PRId64,
                         with.container->count, s.count);
    }
    return splice(r, owner.container, s, with.container);
}

keel_status delete_item(run *r, datum owner, datum index) {
    if (kind_of(owner) == KEEL_KIND_DICT) {
        size_t position = 0;
        TRY(find_entry(r, owner, index, &position));
        container_remove(r->cx, owner.container, position - 1, 2);
        lookup_remove(&owner.container->keys, position / 2);
        return KEEL_OK;
    }
    if (kind_of(owner) != KEEL_KIND_LIST) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "an item of %s cannot be deleted",
                         datum_name(owner));
    }
    span s = {0};
    TRY(find_span(r, owner, index, &s));
    if (s.step != 1) {
        return splice(r, owner.container, s, NULL);
    }
    container_remove(r->cx, owner.container, (size_t)s.start, (size_t)s.count);
    return KEEL_OK;
}

keel_status collect(run *r, datum d, keel_kind kind, datum *result) {
    int64_t length = 0;
    if (kind_of(d) == KEEL_KIND_BYTES || (kind_of(d) < KEEL_KIND_STRING) ||
        kind_of(d) == KEEL_KIND_OBJECT) {
        return keel_fail(r->cx, KEEL_ERROR_TYPE, "%s cannot be iterated over", datum_name(d));
    }
    TRY(length_of(r, d, &length));
    TRY(container_new(r->cx, kind, (size_t)length, result));
    if (d.role == ROLE_CONTAINER) {
        return container_extend(r->cx, result->container, d.container, 0,
                                kind_of(d) == KEEL_KIND_DICT ? 2 : 1, (size_t)length);
    }
    size_t at = 0;
    for (int64_t i = 0; i < length; i++) {
        datum item;
        if (kind_of(d) == KEEL_KIND_STRING) {
            keel_value character = keel_text(d.value.text + at, character_size(d.value, at));
            at += character.count;
            TRY(datum_import(r, keel_retain(r->cx, character), &item));
        } else {
            TRY(get_item(r, d, plain(keel_int(i)), &item));
        }
        TRY(container_append(r->cx, result->container, item));
    }
    return KEEL_OK;
}
