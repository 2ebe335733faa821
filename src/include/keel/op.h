/* The op table: describing, finding, calling and registering ops.
 *
 * A call is bound to the op's parameters and checked before any rule of the op runs. Every rule
 * runs inside a scope, so it releases nothing. A failed call changes nothing. */
#ifndef KEEL_OP_H
#define KEEL_OP_H

#include <keel/tensor.h>

#define KEEL_MAX_PARAMS 10

/* What a parameter accepts, and after the arrow what a rule finds in `args`. Where a number is
 * wanted, a tensor of one element will do. */
typedef enum keel_param_type {
    KEEL_PARAM_TENSOR,   /* a tensor whose dtype is in the parameter's `dtypes` */
    KEEL_PARAM_OPERAND,  /* a tensor; an op's operands are promoted to one dtype */
    KEEL_PARAM_TENSORS,  /* a list, tuple or array of one or more tensors of one dtype -> LIST.
                            It comes first, and is then the op's only tensor parameter. */
    KEEL_PARAM_ARRAY,    /* a tensor array, or a list of tensors -> ARRAY, a new one for a list */
    KEEL_PARAM_BOOL,     /* a bool or an integer -> BOOL */
    KEEL_PARAM_INT,      /* -> INT */
    KEEL_PARAM_FLOAT,    /* any number -> FLOAT */
    KEEL_PARAM_NUMBER,   /* -> BOOL, INT or FLOAT, as given */
    KEEL_PARAM_DTYPE,    /* a dtype or its name, in the parameter's `dtypes` -> DTYPE */
    KEEL_PARAM_AXIS,     /* an axis of the first tensor -> INT in [0, rank); 0 if that is 0-d */
    KEEL_PARAM_NEW_AXIS, /* a place for one more axis -> INT in [0, rank] */
    KEEL_PARAM_AXES,     /* one or more distinct axes -> INTS in [0, rank), in the order given */
    KEEL_PARAM_INTS,     /* an integer, a list or tuple of them, or a 1-d tensor -> INTS */
    KEEL_PARAM_SHAPE,    /* the same, with at most KEEL_MAX_RANK entries */
    KEEL_PARAM_CHOICE,   /* one of the parameter's `choices` -> STRING */
    KEEL_PARAM_PATH,     /* a string without NUL -> STRING, followed by a NUL */
    KEEL_PARAM_INDEX,    /* what stands between square brackets, as given */
    KEEL_PARAM_DATA,     /* a number, a tensor or nested lists of them, as given */
    KEEL_PARAM_ANY,      /* any value, as given */
    KEEL_PARAM_FIXED,    /* an option of Paddle's that Keel lacks: only the default is accepted */
} keel_param_type;

enum keel_param_flags {
    KEEL_SAVED = 1 << 0,     /* the gradient rule reads this tensor */
    KEEL_CONSTANT = 1 << 1,  /* no gradient flows to this tensor */
    KEEL_PACKED = 1 << 2,    /* rules get it contiguous; an operand, in the frame's `work` dtype */
    KEEL_OR_NUMBER = 1 << 3, /* an operand that may be a number, which rules see as 0-d */
    KEEL_OR_NONE = 1 << 4,   /* None is accepted, as it is wherever it is the default */
    KEEL_SPREAD = 1 << 5,    /* INTS that may come as separate arguments: x.reshape(2, 3) */
};

typedef struct keel_param {
    const char *name;
    keel_param_type type;
    uint32_t flags;
    uint32_t dtypes;     /* for TENSOR and DTYPE; zero allows all */
    const char *choices; /* as "mean|sum|none"; any other type then takes these strings too */
    bool optional;
    keel_value fallback; /* the default, if optional: None, a number or a string */
} keel_param;

/* .params = KEEL_PARAMS({"x", KEEL_PARAM_OPERAND}, {"axis", KEEL_PARAM_AXIS, KEEL_DEFAULT_INT(-1)})
 */
#define KEEL_PARAMS(...)                                                                           \
    (const keel_param[]) { __VA_ARGS__, {0} }
#define KEEL_DEFAULT_NONE .optional = true
#define KEEL_DEFAULT_BOOL(x) .optional = true, .fallback = {KEEL_KIND_BOOL, .integer = (x)}
#define KEEL_DEFAULT_INT(x) .optional = true, .fallback = {KEEL_KIND_INT, .integer = (x)}
#define KEEL_DEFAULT_FLOAT(x) .optional = true, .fallback = {KEEL_KIND_FLOAT, .real = (x)}
#define KEEL_DEFAULT_STRING(x)                                                                     \
    .optional = true, .fallback = {KEEL_KIND_STRING, sizeof(x) - 1, .text = (x)}

/* Where an op is found in a script or in Python. */
enum keel_place {
    KEEL_AT_TOP = 1 << 0,          /* paddle.NAME */
    KEEL_AT_TENSOR = 1 << 1,       /* paddle.tensor.NAME */
    KEEL_AT_FUNCTIONAL = 1 << 2,   /* paddle.nn.functional.NAME */
    KEEL_AT_OPS = 1 << 3,          /* paddle.ops.NAME: no eager spelling in Paddle */
    KEEL_AT_DLPACK = 1 << 4,       /* paddle.utils.dlpack.NAME */
    KEEL_AS_METHOD = 1 << 5,       /* x.NAME(...), where x is the first argument */
    KEEL_AS_PROPERTY = 1 << 6,     /* x.NAME */
    KEEL_AS_SETTER = 1 << 7,       /* x.NAME = the second argument */
    KEEL_AS_ARRAY_METHOD = 1 << 8, /* array.NAME(...) */
    KEEL_EVERYWHERE = KEEL_AT_TOP | KEEL_AT_TENSOR | KEEL_AS_METHOD,
};

enum keel_op_flags {
    /* How operands are promoted. */
    KEEL_SAME_DTYPE = 1 << 0,    /* tensor operands must agree */
    KEEL_INTS_TO_FLOAT = 1 << 1, /* integers and bools compute as float32 */
    KEEL_WIDENS = 1 << 2,        /* `work` is float32 for halves, int32 for bools and small ints;
 a number beside a half operand stays a float32 */

    /* What the kernel does. Either lets an in-place form write straight into its target, so `out`
     * may have any strides, and the kernel must not fail once it has written. */
    KEEL_ELEMENTWISE = 1 << 3, /* `out` may be in[0] itself */
    KEEL_UPDATES = 1 << 4,     /* `out` starts with the elements of in[0], which is not read */

    KEEL_SAVES_OUTPUT = 1 << 5, /* the gradient rule reads the result */
    KEEL_KEEPS_LOD = 1 << 6,    /* the result has an input's LoD if it has the same rows */
    KEEL_RESHAPES = 1 << 7, /* the in-place form changes its target's layout, not its elements */

    /* What the harnesses need to know. */
    KEEL_RANDOM = 1 << 8,   /* equal arguments do not give equal elements */
    KEEL_MUTATES = 1 << 9,  /* changes an argument, a gradient, a file or the context */
    KEEL_INEXACT = 1 << 10, /* computed by BLAS: the last bits may depend on the layout */
};

/* The result when an input has no elements but the output has some. */
typedef enum keel_empty {
    KEEL_EMPTY_REFUSED,
    KEEL_EMPTY_ZERO,
    KEEL_EMPTY_ONE,
    KEEL_EMPTY_NAN,
    KEEL_EMPTY_KERNEL, /* the kernel handles it */
} keel_empty;

typedef struct keel_op keel_op;

/* One call, bound and checked. */
typedef struct keel_frame {
    keel_context *cx;
    const keel_op *op;
    keel_value args[KEEL_MAX_PARAMS]; /* by parameter, defaults filled in */
    const keel_layout **in; /* by parameter, NULL where no tensor; for TENSORS, by list position */
    size_t in_count;
    keel_dtype dtype; /* of the operands, promoted; without operands, of the first tensor */
    keel_dtype work;  /* what the kernel computes in: `dtype`, unless the op widens */
    keel_layout out;
    int64_t offset;    /* of a view's first element from its input's, in elements */
    keel_value result; /* of a composite */
} keel_frame;

/* What a gradient rule is given. */
typedef struct keel_gradient {
    keel_context *cx;
    const keel_op *op;
    keel_tensor grad;       /* of the result; float32 if that is a kernel's and of a half type */
    const keel_value *args; /* as bound, with None for tensors */
    /* This input's gradient so far, or an empty handle. A rule that touches few elements may add
     * to it in place and return it. */
    keel_tensor total;
    /* These start as zero and last while one call's inputs are visited, in rising order. */
    keel_tensor shared;
    int64_t scratch[2];
    const struct keel_node *node;
} keel_gradient;

/* An op has `infer` and `kernel`, or `view`, or `compose`. */
struct keel_op {
    char name[32];
    const char *doc; /* one line */
    uint32_t places;
    uint32_t flags;
    uint32_t dtypes;          /* allowed for the frame's `dtype`; zero allows all */
    const keel_param *params; /* ends with an entry that has no name */
    keel_empty empty;

    /* The op's result is written into its first argument, which is returned. */
    bool in_place;

    /* Checks everything, values such as indices included, and sets the rank and shape of `out`.
     * Its dtype starts as the frame's `dtype`. */
    keel_status (*infer)(keel_frame *f);

    /* Writes every element of `out`, which is not empty and, flags aside, contiguous. If the op
     * widens and `infer` left the dtype alone, `out` has the `work` dtype and is narrowed
     * afterwards. */
    keel_status (*kernel)(keel_frame *f);

    /* Changes the rank, shape and strides of `out`, which start as those of in[0], and `offset`.
     * The view is then checked against its storage. Or gives in[0] itself, with keel_return. */
    keel_status (*view)(keel_frame *f);

    /* Calls other ops, and ends with keel_return unless the result is None. A side effect comes
     * after all that can fail. */
    keel_status (*compose)(keel_frame *f);

    /* For a kernel or a view: the gradient of in[input], written with other ops. The engine sums
     * over broadcast axes and casts. Without a rule, the result has no gradient. */
    keel_tensor (*grad)(keel_gradient *g, size_t input);

    /* Set in the copy that keel_op_register makes, which no other context may call. */
    const keel_context *owner;
};

/* The parameter that in[input] belongs to. */
static inline const keel_param *keel_input_param(const keel_op *op, size_t input) {
    return &op->params[op->params[0].type == KEEL_PARAM_TENSORS ? 0 : input];
}

/* Sets a composite's result and returns its status. Text or items must be retained first. */
#define keel_return(f, x) keel_return_value(f, KEEL_VALUE(x))
static inline KEEL_MUST_USE keel_status keel_return_value(keel_frame *f, keel_value value) {
    f->result = value;
    return keel_value_check(value);
}

/* A KEEL_SAVED input, or the result of a KEEL_SAVES_OUTPUT op. Fails if it was overwritten since.
 * An operand or the result comes back in the dtype of `grad`, and a number as a 0-d tensor. */
KEEL_API KEEL_MUST_USE keel_tensor keel_saved(const keel_gradient *g, size_t input);
KEEL_API KEEL_MUST_USE keel_tensor keel_saved_output(const keel_gradient *g);

/* The shape that an input had, as INTS; None if there was no such tensor. */
KEEL_API keel_value keel_input_shape(const keel_gradient *g, size_t input);

/* Memory, not cleared, that lasts as long as the innermost scope. NULL means KEEL_ERROR_MEMORY;
 * an empty request succeeds. */
KEEL_API KEEL_MUST_USE void *keel_scratch(keel_context *cx, size_t count, size_t size);

/* Calls an op, built in or registered. `names` is NULL, or gives each argument's keyword, with NULL
 * for the positional ones, which come first. Every op accepts the keyword `name`, which has no
 * effect in Paddle's eager mode either. */
KEEL_API KEEL_MUST_USE keel_value keel_call(keel_context *cx, const keel_op *op,
                                            const keel_value *args, size_t count,
                                            const char *const *names);

/* The table: the built-in ops, then the context's own. NULL past the end. */
KEEL_API size_t keel_op_count(const keel_context *cx);
KEEL_API const keel_op *keel_op_at(const keel_context *cx, size_t index);

/* The op of that name in any of `places`, or NULL. */
KEEL_API const keel_op *keel_op_find(const keel_context *cx, uint32_t places, const char *name,
                                     size_t length);

/* Adds a copy of `op`, its text and parameters included, which lives as long as the context.
 * `registered` may be NULL. */
KEEL_API KEEL_MUST_USE keel_status keel_op_register(keel_context *cx, const keel_op *op,
                                                    const keel_op **registered);

#endif
