/* The tokens of a model, arranged for masks. */
#ifndef WEIR_GRAMMAR_VOCABULARY_H
#define WEIR_GRAMMAR_VOCABULARY_H

#include "server/grammar/grammar.h"

enum {
    /* A longer token is never allowed. The longest of Qwen's and Llama's have 128 bytes. */
    TOKEN_LENGTH_LIMIT = 255,
    MASK_WORD_BITS = 32,
};

/* A trie in depth-first order, so that a walk is one pass with jumps. */
struct trie_node {
    uint32_t token; /* if none ends here, one that does below */
    uint32_t after; /* the first node that is not below this one */
    uint8_t byte;
    uint8_t depth; /* the bytes before this one */
    bool ends_token;
};

struct trie {
    ARRAY_OF(struct trie_node) nodes;
    int32_t longest;
};

/* Nearly all tokens are plain: whole characters that a string can hold as they are. So where a
 * string takes any of them, a mask is a ready one, and a walk over the few other tokens. */
enum trie_kind {
    TRIE_ALL,
    TRIE_IN_STRING, /* those that are not plain, and that might still come within a string */
    TRIE_KINDS,
};

struct grammar_vocabulary {
    int32_t size;
    size_t mask_words;
    struct buffer bytes;
    uint32_t *offsets; /* by token, and one more; a token that is never allowed has no bytes */
    bool has_byte[UINT8_MAX + 1];
    struct trie tries[TRIE_KINDS];
    int32_t longest_plain; /* in characters */
    uint32_t *plain_masks; /* for each length from 0 to that, the tokens that are no longer */
};

#endif
