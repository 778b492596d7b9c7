#include "lib/tokenizer/vocabulary.h"

#include <string.h>
#include <xxhash.h>

/* A power of two that `count` entries fill at most half of. */
static size_t table_size(size_t count)
{
    size_t size = 1;
    while (size <= 2 * count) {
        size *= 2;
    }
    return size;
}

void vocabulary_init(struct vocabulary *vocabulary, int32_t size, size_t max_merges)
{
    size_t index_size = table_size((size_t)size);
    size_t merges_size = table_size(max_merges);
    *vocabulary = (struct vocabulary){
        .pieces = MEMORY_NEW(struct piece, (size_t)size),
        .size = size,
        .index = memory_resize(NULL, index_size, sizeof(int32_t)),
        .index_mask = index_size - 1,
        .merges = MEMORY_NEW(struct merge, merges_size),
        .merge_mask = merges_size - 1,
    };
    memset(vocabulary->index, NO_TOKEN, index_size * sizeof(int32_t));
    memset(vocabulary->byte_tokens, NO_TOKEN, sizeof vocabulary->byte_tokens);
}

void vocabulary_free(struct vocabulary *vocabulary)
{
    buffer_free(&vocabulary->bytes);
    free(vocabulary->pieces);
    free(vocabulary->index);
    free(vocabulary->merges);
}

/* The slot that holds those bytes, or else the empty one where they belong. */
static int32_t *index_slot(const struct vocabulary *vocabulary, const char *bytes, size_t length)
{
    for (size_t at = XXH3_64bits(bytes, length);; at++) {
        int32_t *slot = &vocabulary->index[at & vocabulary->index_mask];
        if (*slot == NO_TOKEN) {
            return slot;
        }
        const struct piece *piece = &vocabulary->pieces[*slot];
        if (piece->length == length &&
            memcmp(buffer_text(&vocabulary->bytes) + piece->offset, bytes, length) == 0) {
            return slot;
        }
    }
}

void vocabulary_name(struct vocabulary *vocabulary, int32_t token, const char *bytes, size_t length)
{
    vocabulary->pieces[token].offset = (uint32_t)vocabulary->bytes.length;
    vocabulary->pieces[token].length = (uint32_t)length;
    buffer_append(&vocabulary->bytes, bytes, length);
}

void vocabulary_add(struct vocabulary *vocabulary, int32_t token, const char *bytes, size_t length)
{
    vocabulary_name(vocabulary, token, bytes, length);
    *index_slot(vocabulary, bytes, length) = token;
    if (length == 1 && !vocabulary->by_characters) {
        vocabulary->byte_tokens[(unsigned char)bytes[0]] = token;
    }
}

int32_t vocabulary_find(const struct vocabulary *vocabulary, const char *bytes, size_t length)
{
    return *index_slot(vocabulary, bytes, length);
}

static struct merge *merge_slot(const struct vocabulary *vocabulary, int32_t left, int32_t right)
{
    const uint64_t golden_ratio = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t pair = (uint64_t)left << 24 | (uint64_t)right;
    for (size_t at = pair * golden_ratio >> 38;; at++) {
        struct merge *slot = &vocabulary->merges[at & vocabulary->merge_mask];
        if (slot->rank == 0 || (slot->left == left && slot->right == right)) {
            return slot;
        }
    }
}

void vocabulary_add_merge(struct vocabulary *vocabulary, int32_t left, int32_t right,
                          int32_t result)
{
    *merge_slot(vocabulary, left, right) =
        (struct merge){left, right, result, ++vocabulary->merge_count};
}

void vocabulary_set_merges(struct vocabulary *vocabulary, const struct merge *merges, size_t count)
{
    free(vocabulary->merges);
    vocabulary->merges = MEMORY_NEW(struct merge, table_size(count));
    vocabulary->merge_mask = table_size(count) - 1;
    vocabulary->merge_count = (uint32_t)count;
    for (size_t i = 0; i < count; i++) {
        *merge_slot(vocabulary, merges[i].left, merges[i].right) = merges[i];
    }
}

const struct merge *vocabulary_find_merge(const struct vocabulary *vocabulary, int32_t left,
                                          int32_t right)
{
    return merge_slot(vocabulary, left, right);
}
