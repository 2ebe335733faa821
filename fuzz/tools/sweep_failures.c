/* In every op call of the given scripts, fails allocation N and I/O call N, for every N, once and
 * persistently. Each failure must give a clean error, change nothing and leak nothing.
 *
 *     sweep_failures FILE_OR_DIRECTORY... */
#include "oracles/oracles.h"
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    sweep_script((const char *)data, size);
    return 0;
}
