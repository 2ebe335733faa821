#include "script/module.h"

enum { PADDLE, NUMPY, NN, FUNCTIONAL, TENSOR, OPS, UTILS, DLPACK, MODULE_COUNT };

static const module modules[MODULE_COUNT] = {
    [PADDLE] = {"paddle", "paddle", NULL, KEEL_AT_TOP},
    [NUMPY] = {"numpy", "numpy"},
    [NN] = {"paddle.nn", "nn", &modules[PADDLE]},
    [FUNCTIONAL] = {"paddle.nn.functional", "functional", &modules[NN], KEEL_AT_FUNCTIONAL},
    [TENSOR] = {"paddle.tensor", "tensor", &modules[PADDLE], KEEL_AT_TENSOR},
    [OPS] = {"paddle.ops", "ops", &modules[PADDLE], KEEL_AT_OPS},
    [UTILS] = {"paddle.utils", "utils", &modules[PADDLE]},
    [DLPACK] = {"paddle.utils.dlpack", "dlpack", &modules[UTILS], KEEL_AT_DLPACK},
};

const module *const module_paddle = &modules[PADDLE];
const module *const module_functional = &modules[FUNCTIONAL];
const module *const module_numpy = &modules[NUMPY];

const module *module_child(const module *parent, keel_value name) {
    for (const module *m = modules; m < modules + MODULE_COUNT; m++) {
        if (m->parent == parent && keel_is(name, m->name)) {
            return m;
        }
    }
    return parent == NULL && keel_is(name, "keel") ? module_paddle : NULL;
}

const module *module_of_path(const script *self, const node *path) {
    if (path->kind == NODE_NAME) {
        return module_child(NULL, path->value);
    }
    const module *parent = module_of_path(self, first_child(self, path));
    return parent != NULL ? module_child(parent, path->value) : NULL;
}

const char *keel_place_module(uint32_t place) {
    for (const module *m = modules; m < modules + MODULE_COUNT; m++) {
        if (place != 0 && m->place == place) {
            return m->path;
        }
    }
    return NULL;
}
