#ifndef KEEL_SCRIPT_H
#define KEEL_SCRIPT_H

#include <keel/tensor.h>

#endif
