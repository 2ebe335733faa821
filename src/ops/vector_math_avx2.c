/* Compiled with -mavx2 -mfma. */
#ifdef __x86_64__
#define TABLE math_avx2
#define VECTOR_BYTES 32
#define FLOAT_PREFIX "_ZGVdN8"
#define DOUBLE_PREFIX "_ZGVdN4"
#include "ops/vector_math.inc"
#endif
