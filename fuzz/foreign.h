/* Other libraries' data, drawn from an input, and read without Keel's help. */
#ifndef KEEL_FUZZ_FOREIGN_H
#define KEEL_FUZZ_FOREIGN_H

#include "support.h"

/* Row-major elements in this machine's byte order, with every bool 0 or 1. */
typedef struct dense {
    keel_dtype dtype;
    int rank;
    int64_t shape[KEEL_MAX_RANK];
    int64_t count;
    uint8_t *bytes; /* for free() */
} dense;

dense dense_copy(const dense *self);

/* A finding unless `layout` shows the same. */
void dense_expect(const dense *self, const keel_layout *layout);

typedef enum foreign_form { FOREIGN_BUFFER, FOREIGN_LEGACY, FOREIGN_VERSIONED } foreign_form;

/* An array on an allocation that ends where its elements do, and that its deleter frees. It must
 * not move once it is made. */
typedef struct foreign {
    foreign_form form;
    keel_buffer buffer; /* the truth, whatever the form and the damage */
    int64_t shape[KEEL_MAX_RANK];
    int64_t strides[KEEL_MAX_RANK];
    bool row_major; /* Keel is given no strides */
    int damaged;    /* if not 0, the way in which Keel is given a description that it must refuse */
    uint8_t *memory;
    int releases;
    uintptr_t released_at; /* the address of the deleter's frame */
    keel_dl_legacy legacy;
    keel_dl_versioned versioned;
} foreign;

void foreign_make(foreign *self, fuzz_input *input);
dense foreign_elements(const foreign *self);
bool foreign_can_share(const foreign *self);
keel_tensor foreign_import(foreign *self, keel_context *cx, keel_copying copying);
void foreign_release(void *self);

/* What a consumer makes of a DLPack tensor, by the specification. */
keel_layout foreign_read_dlpack(const keel_dl_tensor *view);

/* Gives to_tensor nested lists of numbers, which may be ragged, and checks what it does. */
void foreign_try_nested_list(keel_context *cx, fuzz_input *input);

#endif
