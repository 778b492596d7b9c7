/* The tokens of a BPE model and the merges between them. Filled by one thread, and then
 * read by any number. Both tables are flat, since a load makes several hundred thousand entries. */
#ifndef WEIR_TOKENIZER_VOCABULARY_H
#define WEIR_TOKENIZER_VOCABULARY_H

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#include <stdint.h>

enum {
    NO_TOKEN = -1,
    BYTE_VALUES = 256,
};

struct piece {
    uint32_t offset; /* in `bytes` */
    uint32_t length;
    bool special;
    /* Whether merging this piece's bytes is known to give the token itself. It is learnt while
     * encoding, and lets a common word skip its merges from then on. */
    _Atomic bool merges_to_itself;
};

struct merge {
    int32_t left;
    int32_t right;
    int32_t result;
    uint32_t rank; /* from 1, and the lowest merges first; 0 marks an empty slot */
};

struct vocabulary {
    struct buffer bytes;
    struct piece *pieces; /* by id */
    int32_t size;
    int32_t byte_tokens[BYTE_VALUES]; /* NO_TOKEN for a byte that the model lacks */
    int32_t *index;                   /* open addressing, by the hash of a piece */
    size_t index_mask;
    struct merge *merges; /* open addressing, by the hash of a pair */
    size_t merge_mask;
    uint32_t merge_count;
    /* A word starts as characters and not as bytes, as in SentencePiece. `byte_tokens` then spell
     * only a character that is no token, and never merge. */
    bool by_characters;
    bool ignore_merges; /* a word that is a token is taken whole, whatever the merges would give */
};

void vocabulary_init(struct vocabulary *vocabulary, int32_t size, size_t max_merges);
void vocabulary_free(struct vocabulary *vocabulary);

/* Gives a token its bytes. Only vocabulary_add also lets text be encoded to it. */
void vocabulary_name(struct vocabulary *vocabulary, int32_t token, const char *bytes,
                     size_t length);
void vocabulary_add(struct vocabulary *vocabulary, int32_t token, const char *bytes, size_t length);
int32_t vocabulary_find(const struct vocabulary *vocabulary, const char *bytes, size_t length);

/* Merges are added in order of rank. */
void vocabulary_add_merge(struct vocabulary *vocabulary, int32_t left, int32_t right,
                          int32_t result);

/* In place of any others. These may share ranks. */
void vocabulary_set_merges(struct vocabulary *vocabulary, const struct merge *merges, size_t count);

/* Sets them from a score for each token: the pair whose result scores highest merges first. */
bool vocabulary_derive_merges(struct vocabulary *vocabulary, const double *scores,
                              struct error *error);

/* Its rank is 0 when the two do not merge. */
const struct merge *vocabulary_find_merge(const struct vocabulary *vocabulary, int32_t left,
                                          int32_t right);

#endif
