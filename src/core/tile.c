#include "core/tile.h"

#include "core/vector.h"

#include <string.h>

/* The lanes that interleave two vectors of `side` lanes, from lane `i` of each on. */
#define ZIP_2(i, side) i, (i) + (side)
#define ZIP_4(i, side) ZIP_2(i, side), ZIP_2((i) + 1, side)
#define ZIP_8(i, side) ZIP_4(i, side), ZIP_4((i) + 2, side)
#define ZIP_16(i, side) ZIP_8(i, side), ZIP_8((i) + 4, side)

/* Turns a square on its side. Interleaving its upper rows with its lower ones rotates the bits of
 * each element's position by one, so doing that log2(side) times swaps row and column. */
#define TRANSPOSER(name, type, side)                                                               \
    ALWAYS_INLINE void name(char *to, int64_t to_step, const char *from, int64_t from_step) {      \
        typedef type vector __attribute__((vector_size((side) * sizeof(type))));                   \
        vector rows[side];                                                                         \
        UNROLLED for (int i = 0; i < (side); i++) {                                                \
            memcpy(&rows[i], from + i * from_step, sizeof(vector));                                \
        }                                                                                          \
        UNROLLED for (int round = 1; round < (side); round *= 2) {                                 \
            vector mixed[side];                                                                    \
            UNROLLED for (int i = 0; i < (side); i += 2) {                                         \
                vector a = rows[i / 2];                                                            \
                vector b = rows[(i + (side)) / 2];                                                 \
                mixed[i] = __builtin_shufflevector(a, b, ZIP_##side(0, side));                     \
                mixed[i + 1] = __builtin_shufflevector(a, b, ZIP_##side((side) / 2, side));        \
            }                                                                                      \
            UNROLLED for (int i = 0; i < (side); i++) { rows[i] = mixed[i]; }                      \
        }                                                                                          \
        UNROLLED for (int i = 0; i < (side); i++) {                                                \
            memcpy(to + i * to_step, &rows[i], sizeof(vector));                                    \
        }                                                                                          \
    }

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
    for (int64_t row = 0; row < rows; row++) {
        copy_row(to.data + row * to.row_stride * size, to.column_stride,
                 from.data + row * from.row_stride * size, from.column_stride, columns, size);
    }
}

/* Defines NAME_ISA for elements of `type`. A rectangle is transposed in squares, of which the last
 * in each direction overlaps its neighbour. */
#define COPIER(isa, name, type, side)                                                              \
    TRANSPOSER(name##_square_##isa, type, side)                                                    \
    TARGET_##isa static void name##_##isa(tile to, tile from, int64_t rows, int64_t columns) {     \
        const int64_t size = sizeof(type);                                                         \
        if (to.column_stride != 1 || from.row_stride != 1 || from.column_stride == 0 ||            \
            min_i64(rows, columns) < (side)) {                                                     \
            copy_rows(to, from, rows, columns, size);                                              \
            return;                                                                                \
        }                                                                                          \
        for (int64_t j = 0; j < columns; j += (side)) {                                            \
            for (int64_t i = 0; i < rows; i += (side)) {                                           \
                int64_t row = min_i64(i, rows - (side));                                           \
                int64_t column = min_i64(j, columns - (side));                                     \
                name##_square_##isa(to.data + (row * to.row_stride + column) * size,               \
                                    to.row_stride * size,                                          \
                                    from.data + (row + column * from.column_stride) * size,        \
                                    from.column_stride * size);                                    \
            }                                                                                      \
        }                                                                                          \
    }

/* Squares are as wide as a register, and no taller than there are registers. */
#define COPIERS(isa, side_4, side_8)                                                               \
    COPIER(isa, copy_1, uint8_t, 16)                                                               \
    COPIER(isa, copy_2, uint16_t, 8)                                                               \
    COPIER(isa, copy_4, uint32_t, side_4)                                                          \
    COPIER(isa, copy_8, uint64_t, side_8)
#define COPIERS_baseline COPIERS(baseline, 4, 2)
#define COPIERS_avx2 COPIERS(avx2, 8, 4)
#define COPIERS_avx512 COPIERS(avx512, 16, 8)
#define DEFINE_COPIERS(isa) COPIERS_##isa
FOR_EACH_ISA(DEFINE_COPIERS)

static tile turned(tile t) { return (tile){t.data, t.column_stride, t.row_stride}; }

void tile_copy(keel_isa isa, tile to, tile from, int64_t rows, int64_t columns, size_t size) {
    static void (*const copiers[][ISA_COUNT])(tile, tile, int64_t, int64_t) = {
        BY_ISA(copy_1),
        BY_ISA(copy_2),
        BY_ISA(copy_4),
        BY_ISA(copy_8),
    };
    if (size == 16) {
        copy_rows(to, from, rows, columns, 16);
    } else if (columns < 4 && rows > columns) {
        /* A row that short costs more to start than to copy. */
        copiers[__builtin_ctzll(size)][isa](turned(to), turned(from), columns, rows);
    } else {
        copiers[__builtin_ctzll(size)][isa](to, from, rows, columns);
    }
}
