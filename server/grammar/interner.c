#include "server/grammar/interner.h"

#include <string.h>
#include <xxhash.h>

enum {
    FIRST_SLOT_COUNT = 32
};

const void *interner_key(const struct interner *interner, size_t number, size_t *length)
{
    *length = interner->keys.items[number].length;
    return buffer_text(&interner->bytes) + interner->keys.items[number].offset;
}

static uint32_t *find_slot(const struct interner *interner, const void *key, size_t length,
                           uint32_t hash)
{
    for (size_t at = hash;; at++) {
        uint32_t *slot = &interner->slots[at & (interner->slot_count - 1)];
        if (*slot == 0) {
            return slot;
        }
        const struct interned *known = &interner->keys.items[*slot - 1];
        if (known->hash == hash && known->length == length &&
            (length == 0 || memcmp(interner->bytes.data + known->offset, key, length) == 0)) {
            return slot;
        }
    }
}

static void grow(struct interner *interner)
{
    free(interner->slots);
    interner->slot_count = MAX(FIRST_SLOT_COUNT, 4 * interner->slot_count);
    interner->slots = MEMORY_NEW(uint32_t, interner->slot_count);
    for (uint32_t i = 0; i < interner->keys.count; i++) {
        size_t length = 0;
        const void *key = interner_key(interner, i, &length);
        *find_slot(interner, key, length, interner->keys.items[i].hash) = i + 1;
    }
}

/* The seed is an address, which a client cannot know, so it cannot choose keys that collide. */
static uint32_t hash_key(const void *key, size_t length)
{
    return (uint32_t)XXH3_64bits_withSeed(key, length, (uintptr_t)hash_key);
}

uint32_t interner_add(struct interner *interner, const void *key, size_t length)
{
    if (2 * interner->keys.count >= interner->slot_count) {
        grow(interner);
    }
    uint32_t hash = hash_key(key, length);
    uint32_t *slot = find_slot(interner, key, length, hash);
    if (*slot == 0) {
        *ARRAY_ADD(&interner->keys) =
            (struct interned){interner->bytes.length, (uint32_t)length, hash};
        if (length > 0) {
            memcpy(buffer_extend(&interner->bytes, roundup(length, sizeof(void *))), key, length);
        }
        *slot = (uint32_t)interner->keys.count;
    }
    return *slot - 1;
}

int64_t interner_find(const struct interner *interner, const void *key, size_t length)
{
    return interner->slots == NULL
               ? -1
               : (int64_t)*find_slot(interner, key, length, hash_key(key, length)) - 1;
}

void interner_free(struct interner *interner)
{
    buffer_free(&interner->bytes);
    free(interner->keys.items);
    free(interner->slots);
    *interner = (struct interner){0};
}
