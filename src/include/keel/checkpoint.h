#ifndef KEEL_CHECKPOINT_H
#define KEEL_CHECKPOINT_H

#include <keel/tensor.h>

#include <keel/io.h>

#endif
