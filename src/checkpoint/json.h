/* JSON, as trees. */
#ifndef KEEL_CHECKPOINT_JSON_H
#define KEEL_CHECKPOINT_JSON_H

#include "checkpoint/cursor.h"

typedef struct json_source {
    const uint8_t *text;
    size_t size;
    uint64_t offset; /* of the text in its file */

    /* If set, takes each member of the outermost object, which is then forgotten: the arena is
     * released after every one, so a long header costs little memory. */
    keel_status (*visit)(void *visitor, const node *key, const node *value, uint64_t offset);
    void *visitor;
} json_source;

/* Objects become dicts, whose keys may repeat. An integer past 64 bits becomes a float. */
KEEL_MUST_USE keel_status json_parse(reader *r, const json_source *source, arena *memory,
                                     node **root);

/* Parses a whole file, which may start with a byte order mark. */
KEEL_MUST_USE keel_status json_read(reader *r, extent *file, arena *memory, node **root);

#endif
