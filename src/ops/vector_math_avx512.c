/* Compiled with -mavx512f. */
#ifdef __x86_64__
#define TABLE math_avx512
#define VECTOR_BYTES 64
#define FLOAT_PREFIX "_ZGVeN16"
#define DOUBLE_PREFIX "_ZGVeN8"
#include "ops/vector_math.inc"
#endif
