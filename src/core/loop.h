/* The one strided loop. It broadcasts, gathers, casts and spreads work over threads, so that the
 * function it calls sees only short runs of adjacent elements. It allocates nothing that it needs,
 * and cannot fail. */
#ifndef KEEL_CORE_LOOP_H
#define KEEL_CORE_LOOP_H

#include "core/layout.h"

#define LOOP_MAX_INPUTS 3

/* `out` may be one of the inputs. */
typedef void (*loop_function)(void *out, const void *const *in, size_t count,
                              const void *constants);

typedef struct loop {
    loop_function function;
    const void *constants;
    int cost; /* per element, in additions, roughly */
    int inputs;
    keel_dtype in_dtypes[LOOP_MAX_INPUTS]; /* what the function reads and writes: compute types */
    keel_dtype out_dtype;
} loop;

/* Each input broadcasts to `out`, and either is `out` or does not overlap it. `out` may be empty,
 * and does not overlap itself. */
void loop_run(keel_context *cx, const loop *self, const keel_layout *out,
              const keel_layout *const *in);

/* Copies with broadcasting, on the same terms, between dtypes that pass cast_check. */
void loop_copy(keel_context *cx, const keel_layout *to, const keel_layout *from);

/* Sets every element to the one at `value`, which has the layout's dtype. */
void loop_fill(keel_context *cx, const keel_layout *to, const void *value);

#endif
