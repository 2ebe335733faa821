/* The DLPack ops. A capsule is an export held by a handle, until one import takes it over. */
#include "core/handle.h"
#include "ops/op.h"

#include <keel/convert.h>

typedef struct capsule {
    object header;
    keel_dlpack managed; /* empty once consumed */
} capsule;

static void capsule_clear(keel_context *cx, object *self) {
    (void)cx;
    keel_delete_dlpack(((capsule *)self)->managed);
}

static const object_class capsule_class = {"a DLPack capsule", TALLY_OTHERS, capsule_clear};

static keel_value capsule_new(keel_context *cx, keel_tensor x, bool legacy) {
    keel_dlpack managed;
    keel_status status = keel_export_dlpack(cx, x, legacy, &managed);
    if (status != KEEL_OK) {
        return keel_failed(status);
    }
    capsule *self = object_new(cx, &capsule_class, sizeof(capsule));
    if (self == NULL) {
        keel_delete_dlpack(managed);
    } else {
        self->managed = managed;
    }
    keel_value result = {KEEL_KIND_OBJECT, .handle = handle_adopt(cx, self)};
    status = keel_check(result);
    return status == KEEL_OK ? result : keel_failed(status);
}

static keel_status to_dlpack_compose(keel_frame *f) {
    return keel_return(f, capsule_new(f->cx, f->args[0].tensor, true));
}

DEFINE_OP(to_dlpack, .doc = "A DLPack capsule that shares the elements and can be imported once.",
          .places = KEEL_AT_TOP | KEEL_AT_DLPACK, .params = KEEL_PARAMS({"x", KEEL_PARAM_TENSOR}),
          .compose = to_dlpack_compose);

static keel_status from_dlpack_compose(keel_frame *f) {
    keel_value source = f->args[0];
    if (source.kind == KEEL_KIND_TENSOR) {
        keel_value stopped = CALL(f, stop_gradient, source);
        TRY(keel_check(stopped));
        if (!stopped.integer) {
            return keel_fail(f->cx, KEEL_ERROR_RUNTIME,
                             "the tensor needs a gradient, which DLPack would lose: detach it");
        }
        source = capsule_new(f->cx, source.tensor, false);
        TRY(keel_check(source));
    }
    if (source.kind != KEEL_KIND_OBJECT) {
        return keel_fail(f->cx, KEEL_ERROR_TYPE, "dlpack must be a capsule or a tensor, not %s",
                         value_kind_name(source));
    }
    capsule *self = handle_object(f->cx, source.handle, &capsule_class);
    if (self == NULL) {
        return f->cx->status;
    }
    if (self->managed.versioned == NULL && self->managed.legacy == NULL) {
        return keel_fail(f->cx, KEEL_ERROR_VALUE, "the capsule has been consumed");
    }
    keel_copying copying = KEEL_COPY_IF_NEEDED;
    if (!is_none(f->args[2])) {
        copying = f->args[2].integer ? KEEL_COPY_ALWAYS : KEEL_COPY_NEVER;
    }
    TRY(keel_return(f, keel_import_dlpack(f->cx, self->managed, copying, NULL)));
    self->managed = (keel_dlpack){0};
    return KEEL_OK;
}

DEFINE_OP(from_dlpack, .doc = "A tensor on the memory of a DLPack capsule, or of an array.",
          .places = KEEL_AT_TOP | KEEL_AT_DLPACK, .flags = KEEL_MUTATES,
          .params = KEEL_PARAMS({"dlpack", KEEL_PARAM_ANY},
                                {"device", KEEL_PARAM_CHOICE, .choices = "cpu", KEEL_DEFAULT_NONE},
                                {"copy", KEEL_PARAM_BOOL, KEEL_DEFAULT_NONE}),
          .compose = from_dlpack_compose);
