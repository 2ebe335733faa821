/* The context's threads. */
#ifndef KEEL_CORE_PARALLEL_H
#define KEEL_CORE_PARALLEL_H

#include "core/context.h"

#define PARALLEL_MAX_THREADS 64

/* Does the items in [begin, end). It must not use the context, and its results must not depend on
 * how the range is cut. */
typedef void (*parallel_function)(const void *job, int64_t begin, int64_t end);

/* Does `count` items of about `cost` additions each, on several threads if that pays and they can
 * be had, and otherwise on this one. */
void parallel_for(keel_context *cx, int64_t count, int64_t cost, parallel_function function,
                  const void *job);

/* Joins the threads. The next large job starts new ones. */
void parallel_stop(keel_context *cx);

#endif
