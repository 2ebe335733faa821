/* A second opinion on a file that Keel has accepted, from the formats' specifications. Without it,
 * a reader that lets a bad file through would look just like one that is right. */
#ifndef KEEL_FUZZ_CHECKPOINT_RULES_H
#define KEEL_FUZZ_CHECKPOINT_RULES_H

#include <stddef.h>
#include <stdint.h>

/* `format` is what Keel took the file for. */
void expect_lawful_file(const char *format, const uint8_t *data, size_t size);

#endif
