/* The table that turns handles into objects. */
#ifndef KEEL_CORE_HANDLE_H
#define KEEL_CORE_HANDLE_H

#include "core/context.h"

/* A handle, in the innermost scope, that takes over one reference to `self`. On failure the
 * reference is released and the handle carries the status; so it does if `self` is NULL. */
KEEL_MUST_USE uint64_t handle_adopt(keel_context *cx, void *self);

/* The object behind a live handle, borrowed. `class` is the one required, or NULL for any. A
 * failed handle's status is passed on with its message intact. */
KEEL_MUST_USE void *handle_object(keel_context *cx, uint64_t handle, const object_class *class);

/* Hands a live handle over to a container: no scope releases it, and keel_release refuses to. */
void handle_hold(keel_context *cx, uint64_t handle);
void handle_release_held(keel_context *cx, uint64_t handle);

KEEL_MUST_USE keel_status handles_start(keel_context *cx);
void handles_stop(keel_context *cx);

#endif
