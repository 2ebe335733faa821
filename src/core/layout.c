#include "core/layout.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

keel_status layout_check_rank(keel_context *cx, int rank) {
    if (rank < 0 || rank > KEEL_MAX_RANK) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "rank %d is outside 0 to %d", rank, KEEL_MAX_RANK);
    }
    return KEEL_OK;
}

keel_status layout_measure(keel_context *cx, keel_layout *layout) {
    int64_t bytes = (int64_t)keel_dtype_size(layout->dtype);
    if (bytes == 0) {
        return keel_fail(cx, KEEL_ERROR_TYPE, "%d is not a dtype", (int)layout->dtype);
    }
    TRY(layout_check_rank(cx, layout->rank));
    int64_t count = 1;
    for (int axis = 0; axis < layout->rank; axis++) {
        int64_t extent = layout->shape[axis];
        if (extent < 0 || !checked_multiply(bytes, max_i64(extent, 1), &bytes)) {
            return keel_fail(cx, KEEL_ERROR_VALUE, "shape %s %s", SHAPE_TEXT(layout),
                             extent < 0 ? "has a negative extent" : "is too large");
        }
        count *= extent;
    }
    layout->count = count;
    return KEEL_OK;
}

keel_status layout_init(keel_context *cx, keel_layout *layout, keel_dtype dtype, int rank,
                        const int64_t *shape) {
    TRY(layout_check_rank(cx, rank));
    if (shape == NULL && rank > 0) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "the shape is NULL");
    }
    layout->data = NULL;
    layout->dtype = dtype;
    layout->rank = rank;
    layout->contiguous = true;
    for (int axis = 0; axis < rank; axis++) {
        layout->shape[axis] = shape[axis];
    }
    TRY(layout_measure(cx, layout));
    int64_t stride = 1;
    for (int axis = rank; axis-- > 0;) {
        layout->strides[axis] = stride;
        stride *= max_i64(layout->shape[axis], 1);
    }
    return KEEL_OK;
}

void layout_refresh(keel_layout *layout) {
    int64_t count = 1;
    bool contiguous = true;
    for (int axis = layout->rank; axis-- > 0;) {
        contiguous = contiguous && (layout->shape[axis] == 1 || layout->strides[axis] == count);
        count *= layout->shape[axis];
    }
    layout->count = count;
    layout->contiguous = contiguous || count == 0;
}

bool layout_reach(const keel_layout *layout, int64_t *lowest, int64_t *highest) {
    *lowest = 0;
    *highest = 0;
    for (int axis = 0; axis < layout->rank; axis++) {
        int64_t *end = layout->strides[axis] < 0 ? lowest : highest;
        int64_t span = 0;
        if (!checked_multiply(layout->shape[axis] - 1, layout->strides[axis], &span) ||
            !checked_add(*end, span, end)) {
            return false;
        }
    }
    return true;
}

bool layout_same_shape(const keel_layout *a, const keel_layout *b) {
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++) {
        same = a->shape[axis] == b->shape[axis];
    }
    return same;
}

bool layout_same_elements(const keel_layout *a, const keel_layout *b) {
    return a->data == b->data && a->dtype == b->dtype && layout_same_shape(a, b) &&
           memcmp(a->strides, b->strides, (size_t)a->rank * sizeof(int64_t)) == 0;
}

keel_status layout_check_fits(keel_context *cx, const keel_layout *result,
                              const keel_layout *target) {
    if (result->dtype != target->dtype) {
        return keel_fail(cx, KEEL_ERROR_TYPE, "a %s result cannot be written into %s",
                         keel_dtype_name(result->dtype), keel_dtype_name(target->dtype));
    }
    if (!layout_same_shape(result, target)) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "a result of shape %s cannot be written into %s",
                         SHAPE_TEXT(result), SHAPE_TEXT(target));
    }
    return KEEL_OK;
}

/* The addresses [*begin, *end) that a tensor's layout spans. */
static void address_range(const keel_layout *layout, uintptr_t *begin, uintptr_t *end) {
    int64_t lowest = 0;
    int64_t highest = 0;
    bool fits = layout_reach(layout, &lowest, &highest);
    assert(fits);
    (void)fits;
    size_t size = keel_dtype_size(layout->dtype);
    *begin = (uintptr_t)layout->data - (size_t)-lowest * size;
    *end = (uintptr_t)layout->data + (size_t)(highest + 1) * size;
}

bool layouts_overlap(const keel_layout *a, const keel_layout *b) {
    if (a->count == 0 || b->count == 0) {
        return false;
    }
    uintptr_t begin[2];
    uintptr_t end[2];
    address_range(a, &begin[0], &end[0]);
    address_range(b, &begin[1], &end[1]);
    return begin[0] < end[1] && begin[1] < end[0];
}

/* Elements are distinct if each axis steps past all that the finer axes span. */
bool layout_overlaps_itself(const keel_layout *layout) {
    for (int axis = 0; !layout->contiguous && axis < layout->rank; axis++) {
        int64_t step = llabs(layout->strides[axis]);
        int64_t finer = 0;
        for (int other = 0; other < layout->rank; other++) {
            if (other != axis && llabs(layout->strides[other]) <= step) {
                finer += (layout->shape[other] - 1) * llabs(layout->strides[other]);
            }
        }
        if (layout->shape[axis] > 1 && step <= finer) {
            return true;
        }
    }
    return false;
}

keel_status layout_broadcast(keel_context *cx, keel_layout *out, const keel_layout *in) {
    int rank = out->rank > in->rank ? out->rank : in->rank;
    int64_t shape[KEEL_MAX_RANK];
    for (int back = 1; back <= rank; back++) {
        int64_t a = back <= out->rank ? out->shape[out->rank - back] : 1;
        int64_t b = back <= in->rank ? in->shape[in->rank - back] : 1;
        if (a != b && a != 1 && b != 1) {
            return keel_fail(cx, KEEL_ERROR_VALUE, "shapes %s and %s do not broadcast",
                             SHAPE_TEXT(out), SHAPE_TEXT(in));
        }
        shape[rank - back] = a == 1 ? b : a;
    }
    out->rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        out->shape[axis] = shape[axis];
    }
    return KEEL_OK;
}

keel_status axis_normalise(keel_context *cx, int64_t *axis, int rank) {
    int64_t axes = rank > 0 ? rank : 1;
    if (*axis < -axes || *axis >= axes) {
        return keel_fail(cx, KEEL_ERROR_VALUE,
                         "axis %" PRId64 " is outside %" PRId64 " to %" PRId64, *axis, -axes,
                         axes - 1);
    }
    *axis += *axis < 0 ? axes : 0;
    return KEEL_OK;
}

axis_split layout_split(const keel_layout *layout, int64_t axis) {
    axis_split split = {1, 1, 1};
    for (int other = 0; other < layout->rank; other++) {
        int64_t *part = other < axis ? &split.outer : &split.inner;
        *(other == axis ? &split.extent : part) *= layout->shape[other];
    }
    return split;
}

const char *ints_text(char text[INTS_TEXT_SIZE], const int64_t *ints, size_t count) {
    const size_t room = INTS_TEXT_SIZE - sizeof ", -9223372036854775808, ...]";
    size_t used = 1;
    size_t shown = 0;
    text[0] = '[';
    for (; shown < count && used <= room; shown++) {
        used += (size_t)snprintf(text + used, INTS_TEXT_SIZE - used, "%s%" PRId64,
                                 shown > 0 ? ", " : "", ints[shown]);
    }
    (void)snprintf(text + used, INTS_TEXT_SIZE - used, "%s]", shown < count ? ", ..." : "");
    return text;
}
