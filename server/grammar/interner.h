/* Numbers distinct byte strings from 0, in order of first sight. All zero is an empty one. */
#ifndef WEIR_GRAMMAR_INTERNER_H
#define WEIR_GRAMMAR_INTERNER_H

#include "lib/base/buffer.h"

#include <stdint.h>

struct interned {
    size_t offset;
    uint32_t length;
    uint32_t hash;
};

struct interner {
    struct buffer bytes;
    ARRAY_OF(struct interned) keys;
    uint32_t *slots; /* open addressing: one more than a key's number, or 0 */
    size_t slot_count;
};

/* A new key gets the number that `keys.count` had. `key` must not lie in the interner. */
uint32_t interner_add(struct interner *interner, const void *key, size_t length);

/* -1 for a key that is not there. */
int64_t interner_find(const struct interner *interner, const void *key, size_t length);

/* Aligned for pointers, and valid until the next key is added. */
const void *interner_key(const struct interner *interner, size_t number, size_t *length);

void interner_free(struct interner *interner);

#endif
