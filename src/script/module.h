/* The modules that a script can name. */
#ifndef KEEL_SCRIPT_MODULE_H
#define KEEL_SCRIPT_MODULE_H

#include "script/syntax.h"

typedef struct module {
    const char *path;
    const char *name;            /* the last part of the path */
    const struct module *parent; /* or NULL */
    uint32_t place;              /* of its ops, or 0 */
} module;

extern const module *const module_paddle, *const module_functional, *const module_numpy;

/* A submodule, or with a NULL parent a top-level one. NULL if there is none. */
const module *module_child(const module *parent, keel_value name);

/* The module that a dotted name stands for, or NULL. */
const module *module_of_path(const script *self, const node *path);

#endif
