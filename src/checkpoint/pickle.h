/* Pickles as data. The machine in pickle.c runs the opcodes and calls nothing: a name in a pickle
 * only selects one of the builders in builders.c, and any other name is refused. */
#ifndef KEEL_CHECKPOINT_PICKLE_H
#define KEEL_CHECKPOINT_PICKLE_H

#include "checkpoint/stored.h"

/* As in Python's pickletools. */
enum pickle_opcode {
    PICKLE_MARK = '(',
    PICKLE_EMPTY_TUPLE = ')',
    PICKLE_STOP = '.',
    PICKLE_POP = '0',
    PICKLE_POP_MARK = '1',
    PICKLE_DUP = '2',
    PICKLE_BINBYTES = 'B',
    PICKLE_SHORT_BINBYTES = 'C',
    PICKLE_BINFLOAT = 'G',
    PICKLE_INT = 'I',
    PICKLE_BININT = 'J',
    PICKLE_BININT1 = 'K',
    PICKLE_LONG = 'L',
    PICKLE_BININT2 = 'M',
    PICKLE_NONE = 'N',
    PICKLE_BINPERSID = 'Q',
    PICKLE_REDUCE = 'R',
    PICKLE_BINSTRING = 'T',
    PICKLE_SHORT_BINSTRING = 'U',
    PICKLE_BINUNICODE = 'X',
    PICKLE_EMPTY_LIST = ']',
    PICKLE_APPEND = 'a',
    PICKLE_BUILD = 'b',
    PICKLE_GLOBAL = 'c',
    PICKLE_APPENDS = 'e',
    PICKLE_BINGET = 'h',
    PICKLE_INST = 'i',
    PICKLE_LONG_BINGET = 'j',
    PICKLE_BINPUT = 'q',
    PICKLE_LONG_BINPUT = 'r',
    PICKLE_SETITEM = 's',
    PICKLE_TUPLE = 't',
    PICKLE_SETITEMS = 'u',
    PICKLE_EMPTY_DICT = '}',
    PICKLE_PROTO = 0x80,
    PICKLE_NEWOBJ = 0x81,
    PICKLE_TUPLE1 = 0x85,
    PICKLE_TUPLE2 = 0x86,
    PICKLE_TUPLE3 = 0x87,
    PICKLE_NEWTRUE = 0x88,
    PICKLE_NEWFALSE = 0x89,
    PICKLE_LONG1 = 0x8a,
    PICKLE_SHORT_BINUNICODE = 0x8c,
    PICKLE_BINUNICODE8 = 0x8d,
    PICKLE_BINBYTES8 = 0x8e,
    PICKLE_EMPTY_SET = 0x8f,
    PICKLE_ADDITEMS = 0x90,
    PICKLE_FROZENSET = 0x91,
    PICKLE_STACK_GLOBAL = 0x93,
    PICKLE_MEMOIZE = 0x94,
    PICKLE_FRAME = 0x95,
    PICKLE_BYTEARRAY8 = 0x96,
};

/* Keys that Paddle adds to a state dict. */
#define PADDLE_NAME_TABLE "StructuredToParameterName@@"
#define PADDLE_SPLIT_TABLE "UnpackBigParamInfor@@"

/* Text or bytes that stay where they are until they turn out not to be a tensor's elements. The
 * node's detail is the kind that they will have; Python 2's strings are both kinds. */
typedef struct span {
    extent *bytes;
    uint64_t start;
    uint64_t size;
    bool python2;
} span;

/* The size of Latin-1 bytes that have not been counted. */
#define UNKNOWN_SIZE UINT64_MAX

/* What the machine and the builders share. */
typedef struct unpickler {
    reader *reader;
    input_file *file;
    uint64_t offset; /* of the opcode that is running */

    /* The latest of the tensors that Paddle stored with a name. */
    const node *named_tensor;
    node *tensor_name;

    /* For PyTorch: its storages, as a sorted dict by key, and their byte order. */
    const node *storages;
    bool big_endian;
} unpickler;

/* Reads the one pickle that fills `bytes`, which are plain. The tree may still hold spans and the
 * like, so pickle_finish must follow. */
KEEL_MUST_USE keel_status pickle_run(unpickler *u, extent *bytes, node **root);

/* Leaves only the ordinary kinds in a tree. */
KEEL_MUST_USE keel_status pickle_finish(unpickler *u, node *root);

/* Reads a span, in place. Any other node is left alone. */
KEEL_MUST_USE keel_status pickle_resolve(unpickler *u, node *self);

#define pickle_refuse(u, ...) reader_refuse((u)->reader, (u)->offset, __VA_ARGS__)

/* For GLOBAL, REDUCE, BUILD and BINPERSID. */
KEEL_MUST_USE keel_status builder_find(unpickler *u, const node *module, const node *name,
                                       node **builder);
KEEL_MUST_USE keel_status builder_call(unpickler *u, const node *builder, const node *arguments,
                                       node **made);
KEEL_MUST_USE keel_status builder_set_state(unpickler *u, node *self, const node *state);
KEEL_MUST_USE keel_status torch_find_storage(unpickler *u, const node *id, node **member);

/* Whether the node is a builder of tensors, and the name of any builder. */
bool builder_makes_tensors(const node *self);
const char *builder_name(const node *self);

/* PyTorch's builders. They leave `*made` alone if the arguments are not as PyTorch writes them. */
KEEL_MUST_USE keel_status torch_build_tensor(unpickler *u, const node *arguments, node **made);
KEEL_MUST_USE keel_status torch_build_typed_tensor(unpickler *u, const node *arguments,
                                                   node **made);

/* Finds one of PyTorch's dtypes or classes of storage. */
KEEL_MUST_USE bool torch_find_type(const node *module, const node *name, node *type);

#endif
