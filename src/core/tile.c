#include "core/tile.h"

#include "core/vector.h"

#include <string.h>

/* Turns a square of 4 by 4 elements on its side. The steps between its rows are in bytes. */
#define TRANSPOSER(name, type)                                                                     \
    ALWAYS_INLINE void name(char *to, int64_t to_step, const char *from, int64_t from_step) {      \
        typedef type quad __attribute__((vector_size(4 * sizeof(type))));                          \
        quad in[4];                                                                                \
        for (int i = 0; i < 4; i++) {                                                              \
            memcpy(&in[i], from + i * from_step, sizeof(quad));                                    \
        }                                                                                          \
        quad even01 = __builtin_shufflevector(in[0], in[1], 0, 4, 2, 6);                           \
        quad even23 = __builtin_shufflevector(in[2], in[3], 0, 4, 2, 6);                           \
        quad odd01 = __builtin_shufflevector(in[0], in[1], 1, 5, 3, 7);                            \
        quad odd23 = __builtin_shufflevector(in[2], in[3], 1, 5, 3, 7);                            \
        quad out[4] = {                                                                            \
            __builtin_shufflevector(even01, even23, 0, 1, 4, 5),                                   \
            __builtin_shufflevector(odd01, odd23, 0, 1, 4, 5),                                     \
            __builtin_shufflevector(even01, even23, 2, 3, 6, 7),                                   \
            __builtin_shufflevector(odd01, odd23, 2, 3, 6, 7),                                     \
        };                                                                                         \
        for (int i = 0; i < 4; i++) {                                                              \
            memcpy(to + i * to_step, &out[i], sizeof(quad));                                       \
        }                                                                                          \
    }
TRANSPOSER(transpose_4, uint32_t)
TRANSPOSER(transpose_8, uint64_t)

/* `size` is a constant in every caller, which makes each small memmove one load and one store. */
ALWAYS_INLINE void copy_row(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                            int64_t count, int64_t size) {
    if (to_stride == 1 && from_stride == 1 && count >= 8) {
        memmove(to, from, (size_t)(count * size));
    } else if (to_stride == 1 && from_stride == 0) {
        char value[16];
        memcpy(value, from, (size_t)size);
        for (int64_t i = 0; i < count; i++) {
            memcpy(to + i * size, value, (size_t)size);
        }
    } else if (to_stride == 1 && from_stride == -1) {
        for (int64_t i = 0; i < count; i++) {
            memcpy(to + i * size, from - i * size, (size_t)size);
        }
    } else if (to_stride == 1 && from_stride == 2) {
        for (int64_t i = 0; i < count; i++) {
            memcpy(to + i * size, from + 2 * i * size, (size_t)size);
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            memmove(to + i * to_stride * size, from + i * from_stride * size, (size_t)size);
        }
    }
}

ALWAYS_INLINE void copy_rows(tile to, tile from, int64_t rows, int64_t columns, int64_t size) {
    bool transposing = (size == 4 || size == 8) && to.column_stride == 1 && from.row_stride == 1 &&
                       from.column_stride != 0;
    int64_t quad_rows = transposing ? rows - rows % 4 : 0;
    int64_t quad_columns = columns - columns % 4;
    for (int64_t row = 0; row < quad_rows; row += 4) {
        for (int64_t column = 0; column < quad_columns; column += 4) {
            char *target = to.data + (row * to.row_stride + column) * size;
            const char *source = from.data + (row + column * from.column_stride) * size;
            if (size == 4) {
                transpose_4(target, to.row_stride * size, source, from.column_stride * size);
            } else {
                transpose_8(target, to.row_stride * size, source, from.column_stride * size);
            }
        }
    }
    for (int64_t row = 0; row < rows; row++) {
        int64_t first = row < quad_rows ? quad_columns : 0;
        if (first < columns) {
            copy_row(to.data + (row * to.row_stride + first * to.column_stride) * size,
                     to.column_stride,
                     from.data + (row * from.row_stride + first * from.column_stride) * size,
                     from.column_stride, columns - first, size);
        }
    }
}

#define COPIER(isa, name, size)                                                                    \
    TARGET_##isa static void name##_##isa(tile to, tile from, int64_t rows, int64_t columns) {     \
        copy_rows(to, from, rows, columns, size);                                                  \
    }
FOR_EACH_ISA_WITH(COPIER, copy_1, 1)
FOR_EACH_ISA_WITH(COPIER, copy_2, 2)
FOR_EACH_ISA_WITH(COPIER, copy_4, 4)
FOR_EACH_ISA_WITH(COPIER, copy_8, 8)
FOR_EACH_ISA_WITH(COPIER, copy_16, 16)

static tile turned(tile t) { return (tile){t.data, t.column_stride, t.row_stride}; }

void tile_copy(keel_isa isa, tile to, tile from, int64_t rows, int64_t columns, size_t size) {
    static void (*const copiers[][ISA_COUNT])(tile, tile, int64_t, int64_t) = {
        BY_ISA(copy_1), BY_ISA(copy_2), BY_ISA(copy_4), BY_ISA(copy_8), BY_ISA(copy_16),
    };
    if (columns < 4 && rows > columns) {
        /* A row that short costs more to start than to copy. */
        copiers[__builtin_ctzll(size)][isa](turned(to), turned(from), columns, rows);
    } else {
        copiers[__builtin_ctzll(size)][isa](to, from, rows, columns);
    }
}
