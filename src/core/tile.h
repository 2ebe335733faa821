/* Copying a rectangle of elements between two sets of strides. */
#ifndef KEEL_CORE_TILE_H
#define KEEL_CORE_TILE_H

#include "core/base.h"

typedef struct tile {
    char *data;
    int64_t row_stride, column_stride; /* in elements */
} tile;

/* `size` is that of a dtype. The tiles are the same elements, or share none. */
void tile_copy(keel_isa isa, tile to, tile from, int64_t rows, int64_t columns, size_t size);

#endif
