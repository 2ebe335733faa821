/* Matrix products: floats on OpenBLAS, integers on a plain loop. */
#include "core/vector.h"
#include "ops/op.h"

#include <cblas.h>
#include <limits.h>

/* An operand's last two axes, after any transposition, and the batch of axes before them. */
typedef struct matrix {
    const keel_layout *layout;
    int batch_rank;
    int64_t rows, columns;
    int64_t row_stride, column_stride;
} matrix;

/* A vector is a row on the left and a column on the right, whatever the flag says. */
static matrix matrix_of(const keel_frame *f, const keel_layout *layout, int side) {
    int rank = layout->rank;
    bool transposed = rank == 1 ? side == 1 : f->args[2 + side].integer;
    int64_t extents[] = {1, 1};
    int64_t strides[] = {0, 0};
    for (int back = 1; back <= 2 && back <= rank; back++) {
        extents[2 - back] = layout->shape[rank - back];
        strides[2 - back] = layout->strides[rank - back];
    }
    return (matrix){layout,
                    rank > 1 ? rank - 2 : 0,
                    extents[transposed],
                    extents[!transposed],
                    strides[transposed],
                    strides[!transposed]};
}

static keel_status matmul_infer(keel_frame *f) {
    const keel_layout *x = f->in[0];
    const keel_layout *y = f->in[1];
    if (x->rank < 1 || y->rank < 1 || matrix_of(f, x, 0).columns != matrix_of(f, y, 1).rows) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "cannot multiply shapes %s%s and %s%s",
                         SHAPE_TEXT(x), f->args[2].integer ? " transposed" : "", SHAPE_TEXT(y),
                         f->args[3].integer ? " transposed" : "");
    }
    matrix operands[] = {matrix_of(f, x, 0), matrix_of(f, y, 1)};
    for (int side = 0; side < 2; side++) {
        if (operands[side].batch_rank > 0) {
            keel_layout batch = *f->in[side];
            batch.rank = operands[side].batch_rank;
            TRY(layout_broadcast(f->cx, &f->out, &batch));
        }
    }
    if (x->rank > 1) {
        f->out.shape[f->out.rank++] = operands[0].rows;
    }
    if (y->rank > 1) {
        f->out.shape[f->out.rank++] = operands[1].columns;
    }
    if (operands[0].rows > INT_MAX || operands[0].columns > INT_MAX ||
        operands[1].columns > INT_MAX) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "shapes %s and %s have an extent above %d",
                         SHAPE_TEXT(x), SHAPE_TEXT(y), INT_MAX);
    }
    return KEEL_OK;
}

/* The leading dimension of a matrix stored by rows, or 0 if BLAS cannot take it so. */
static int leading_dimension(int64_t rows, int64_t columns, int64_t row_stride,
                             int64_t column_stride) {
    int64_t leading = rows == 1 ? columns : row_stride;
    bool fits = (columns == 1 || column_stride == 1) && leading >= columns && leading <= INT_MAX;
    return fits ? (int)leading : 0;
}

typedef struct blas_matrix {
    enum CBLAS_TRANSPOSE order;
    int leading; /* 0 if neither order will do */
} blas_matrix;

static blas_matrix for_blas(const matrix *m) {
    int by_rows = leading_dimension(m->rows, m->columns, m->row_stride, m->column_stride);
    return by_rows != 0
               ? (blas_matrix){CblasNoTrans, by_rows}
               : (blas_matrix){CblasTrans, leading_dimension(m->columns, m->rows, m->column_stride,
                                                             m->row_stride)};
}

/* The operand in the work dtype and a layout that BLAS accepts. */
static keel_status prepare(keel_frame *f, int side, matrix *m) {
    *m = matrix_of(f, f->in[side], side);
    if (m->layout->dtype == f->work && for_blas(m).leading != 0) {
        return KEEL_OK;
    }
    tensor *copy = tensor_copy(f->cx, tensor_argument(f, (size_t)side), f->work);
    TRY(keel_check(tensor_handle(f->cx, copy)));
    *m = matrix_of(f, &copy->layout, side);
    return KEEL_OK;
}

/* gemm is slow on a single row or column, so those go to gemv and dot. */
#define FLOAT_PRODUCT(name, type, gemm, gemv, dot)                                                 \
    static void name(void *out, const matrix *a, const void *x, const matrix *b, const void *y) {  \
        blas_matrix left = for_blas(a);                                                            \
        blas_matrix right = for_blas(b);                                                           \
        int m = (int)a->rows;                                                                      \
        int k = (int)a->columns;                                                                   \
        int n = (int)b->columns;                                                                   \
        int x_step = k > 1 ? (int)a->column_stride : 1;                                            \
        int y_step = k > 1 ? (int)b->row_stride : 1;                                               \
        if (m > 1 && n > 1) {                                                                      \
            gemm(CblasRowMajor, left.order, right.order, m, n, k, 1, x, left.leading, y,           \
                 right.leading, 0, out, n);                                                        \
            return;                                                                                \
        }                                                                                          \
        memset(out, 0, (size_t)m *(size_t)n * sizeof(type));                                       \
        if (m > 1) {                                                                               \
            gemv(left.order == CblasNoTrans ? CblasRowMajor : CblasColMajor, CblasNoTrans, m, k,   \
                 1, x, left.leading, y, y_step, 1, out, 1);                                        \
        } else if (n > 1) {                                                                        \
            gemv(right.order == CblasNoTrans ? CblasRowMajor : CblasColMajor, CblasTrans, k, n, 1, \
                 y, right.leading, x, x_step, 1, out, 1);                                          \
        } else {                                                                                   \
            *(type *)out = (type)dot(k, x, x_step, y, y_step);                                     \
        }                                                                                          \
    }

/* The innermost loop runs the way that `b` lies in memory. */
#define INTEGER_PRODUCT(isa, name, type)                                                           \
    TARGET_##isa static void name##_##isa(void *out, const matrix *a, const void *x,               \
                                          const matrix *b, const void *y) {                        \
        const matrix left = *a;                                                                    \
        const matrix right = *b;                                                                   \
        bool by_rows = right.columns > 1 && right.column_stride == 1;                              \
        for (int64_t i = 0; i < left.rows; i++) {                                                  \
            const type *factors = (const type *)x + i * left.row_stride;                           \
            type *restrict row = (type *)out + i * right.columns;                                  \
            memset(row, 0, (size_t)right.columns * sizeof(type));                                  \
            for (int64_t k = 0; by_rows && k < left.columns; k++) {                                \
                for (int64_t j = 0; j < right.columns; j++) {                                      \
                    row[j] += factors[k * left.column_stride] *                                    \
                              ((const type *)y)[k * right.row_stride + j];                         \
                }                                                                                  \
            }                                                                                      \
            for (int64_t j = 0; !by_rows && j < right.columns; j++) {                              \
                const type *column = (const type *)y + j * right.column_stride;                    \
                type total = 0;                                                                    \
                for (int64_t k = 0; k < left.columns; k++) {                                       \
                    total += factors[k * left.column_stride] * column[k * right.row_stride];       \
                }                                                                                  \
                row[j] = total;                                                                    \
            }                                                                                      \
        }                                                                                          \
    }

FLOAT_PRODUCT(product_f32, float, cblas_sgemm, cblas_sgemv, cblas_dsdot)
FLOAT_PRODUCT(product_f64, double, cblas_dgemm, cblas_dgemv, cblas_ddot)
FOR_EACH_ISA_WITH(INTEGER_PRODUCT, product_i32, uint32_t)
FOR_EACH_ISA_WITH(INTEGER_PRODUCT, product_i64, uint64_t)

/* Where the operand's matrix for the output's `number`th one starts. */
static const char *batch_start(const keel_frame *f, const matrix *m, int batch_rank,
                               int64_t number) {
    int64_t offset = 0;
    for (int back = 1; back <= m->batch_rank; back++) {
        int64_t extent = f->out.shape[batch_rank - back];
        int axis = m->batch_rank - back;
        offset += m->layout->shape[axis] > 1 ? number % extent * m->layout->strides[axis] : 0;
        number /= extent;
    }
    return (const char *)m->layout->data + offset * (int64_t)keel_dtype_size(f->work);
}

typedef void (*product)(void *out, const matrix *a, const void *x, const matrix *b, const void *y);

static product product_for(const keel_frame *f) {
    static const product of_integers[][ISA_COUNT] = {BY_ISA(product_i32), BY_ISA(product_i64)};
    if (keel_dtype_in(f->work, KEEL_FLOATS)) {
        return f->work == KEEL_FLOAT32 ? product_f32 : product_f64;
    }
    return of_integers[f->work == KEEL_INT64][f->cx->isa];
}

static keel_status matmul_kernel(keel_frame *f) {
    matrix a;
    matrix b;
    TRY(prepare(f, 0, &a));
    TRY(prepare(f, 1, &b));
    /* A contiguous batch times one matrix is one taller product. */
    int64_t all_rows = a.layout->count / a.columns;
    if (a.batch_rank > 0 && b.batch_rank == 0 && a.layout->contiguous && !f->args[2].integer &&
        all_rows <= INT_MAX) {
        a = (matrix){a.layout, 0, all_rows, a.columns, a.columns, 1};
    }
    int batch_rank = a.batch_rank > b.batch_rank ? a.batch_rank : b.batch_rank;
    int64_t each = a.rows * b.columns;
    for (int64_t number = 0; number * each < f->out.count; number++) {
        product_for(f)((char *)f->out.data + (size_t)(number * each) * keel_dtype_size(f->work), &a,
                       batch_start(f, &a, batch_rank, number), &b,
                       batch_start(f, &b, batch_rank, number));
    }
    return KEEL_OK;
}

/* The gradient is worked out on matrices, so a vector gets its missing axis for the while. */
static keel_tensor matmul_grad(keel_gradient *g, size_t input) {
    size_t ranks[] = {keel_input_shape(g, 0).count, keel_input_shape(g, 1).count};
    bool transposed[] = {g->args[2].integer && ranks[0] > 1, g->args[3].integer && ranks[1] > 1};
    size_t partner = 1 - input;
    keel_tensor other = keel_saved(g, partner);
    keel_tensor grad = ranks[1] == 1 ? OP(g, unsqueeze, g->grad, -1) : g->grad;
    grad = ranks[0] == 1 ? OP(g, unsqueeze, grad, -2) : grad;
    other = ranks[partner] == 1 ? OP(g, unsqueeze, other, (int64_t)partner) : other;
    if (input == 1 && ranks[1] <= 2 && ranks[0] > 2 && !transposed[0]) {
        /* One tall product instead of a batch of them and their sum. */
        other = OP(g, flatten, other, 0, -2);
        grad = OP(g, flatten, grad, 0, -2);
    }
    bool turn_other = transposed[partner] == transposed[input];
    keel_tensor result = (input == 0) != transposed[input]
                             ? OP(g, matmul, grad, other, transposed[input], turn_other)
                             : OP(g, matmul, other, grad, turn_other, transposed[input]);
    return input == 1 && ranks[1] == 1 ? OP(g, squeeze, result, -1) : result;
}

#define PRODUCT_FLAGS (KEEL_SAME_DTYPE | KEEL_INEXACT)

DEFINE_OP(matmul, .doc = "The matrix product, with leading axes broadcast.",
          .places = KEEL_EVERYWHERE, .flags = PRODUCT_FLAGS | KEEL_WIDENS, .dtypes = KEEL_NUMBERS,
          .empty = KEEL_EMPTY_ZERO,
          .params = KEEL_PARAMS(X_PARAM(KEEL_SAVED), Y_PARAM(KEEL_SAVED),
                                {"transpose_x", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)},
                                {"transpose_y", KEEL_PARAM_BOOL, KEEL_DEFAULT_BOOL(false)}),
          .infer = matmul_infer, .kernel = matmul_kernel, .grad = matmul_grad);

static keel_status refuse_shapes(const keel_frame *f, const char *wanted) {
    return keel_fail(f->cx, KEEL_ERROR_VALUE, "needs %s, not shapes %s and %s", wanted,
                     SHAPE_TEXT(f->in[0]), SHAPE_TEXT(f->in[1]));
}

static keel_status bmm_compose(keel_frame *f) {
    if (f->in[0]->rank != 3 || f->in[1]->rank != 3 || f->in[0]->shape[0] != f->in[1]->shape[0]) {
        return refuse_shapes(f, "two batches of equally many matrices");
    }
    return keel_return(f, OP(f, matmul, f->args[0], f->args[1]));
}

DEFINE_OP(bmm, .doc = "The products of two batches of matrices.", .places = KEEL_EVERYWHERE,
          .flags = PRODUCT_FLAGS, .dtypes = KEEL_NUMBERS,
          .params = KEEL_PARAMS(X_PARAM(0), Y_PARAM(0)), .compose = bmm_compose);

static keel_status dot_compose(keel_frame *f) {
    if (f->in[0]->rank < 1 || f->in[0]->rank > 2 || !layout_same_shape(f->in[0], f->in[1])) {
        return refuse_shapes(f, "two vectors or two matrices of one shape");
    }
    if (f->in[0]->rank == 1) {
        return keel_return(f, OP(f, matmul, f->args[0], f->args[1]));
    }
    keel_tensor each =
        OP(f, matmul, OP(f, unsqueeze, f->args[0], 1), OP(f, unsqueeze, f->args[1], 2));
    return keel_return(f, OP(f, flatten, each));
}

DEFINE_OP(dot, .doc = "The inner product of two vectors, or of each pair of rows.",
          .places = KEEL_EVERYWHERE, .flags = PRODUCT_FLAGS, .dtypes = KEEL_NUMBERS,
          .params = KEEL_PARAMS(X_PARAM(0), Y_PARAM(0)), .compose = dot_compose);

static keel_status linear_compose(keel_frame *f) {
    keel_tensor y = OP(f, matmul, f->args[0], f->args[1]);
    return keel_return(f,
                       is_none(f->args[2]) ? y : OP(f, add, tensor_give_up(f->cx, y), f->args[2]));
}

DEFINE_OP(linear, .doc = "x @ weight + bias.", .places = KEEL_AT_FUNCTIONAL, .flags = PRODUCT_FLAGS,
          .dtypes = KEEL_NUMBERS,
          .params = KEEL_PARAMS(X_PARAM(0), {"weight", KEEL_PARAM_OPERAND},
                                {"bias", KEEL_PARAM_OPERAND, KEEL_DEFAULT_NONE}),
          .compose = linear_compose);
