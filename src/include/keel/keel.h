/* Keel: tensors, gradients and checkpoints with PaddlePaddle's semantics.
 * value.h explains ownership and errors; ops.h shows how to call an op. */
#ifndef KEEL_KEEL_H
#define KEEL_KEEL_H

#include <keel/checkpoint.h>
#include <keel/context.h>
#include <keel/convert.h>
#include <keel/dtype.h>
#include <keel/op.h>
#include <keel/ops.h>
#include <keel/script.h>
#include <keel/tensor.h>
#include <keel/value.h>

#endif
