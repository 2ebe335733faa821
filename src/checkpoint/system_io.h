/* The operating system's files, whole or below one folder. */
#ifndef KEEL_CHECKPOINT_SYSTEM_IO_H
#define KEEL_CHECKPOINT_SYSTEM_IO_H

#include "core/context.h"

#include <keel/io.h>

/* The context's files; never NULL. */
const keel_io *io_of(const keel_context *cx);

/* Records the failure of an I/O call as "cannot ACTION 'PATH': reason". */
KEEL_MUST_USE keel_status io_fail(keel_context *cx, int error, const char *action,
                                  const char *path);

#endif
