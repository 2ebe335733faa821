#ifndef KEEL_CONVERT_H
#define KEEL_CONVERT_H

#include <keel/tensor.h>

#endif
