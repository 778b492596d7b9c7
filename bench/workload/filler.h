/* Text of a given length in tokens. Its words are so common that each is one token, with its
 * leading space, in every tokenizer tried; so lengths are exact even without the tokenizer. */
#ifndef WEIR_WORKLOAD_FILLER_H
#define WEIR_WORKLOAD_FILLER_H

#include "lib/tokenizer/tokenizer.h"

/* Starts every prompt. A template may trim a leading space, and a bare word may be several tokens;
 * one letter is always one. */
#define FILLER_START "A"

/* Of one size, so that it is copied in one move. */
struct filler_word {
    char text[15];
    uint8_t length;
};

struct filler {
    ARRAY_OF(struct filler_word) words;
    double tokens_per_word; /* 1 unless a target showed otherwise */
};

/* With a tokenizer, keeps only the words that it agrees are one token. */
void filler_init(struct filler *filler, const struct tokenizer *tokenizer);
void filler_free(struct filler *filler);

/* The same seed gives the same words, and a shorter text is the start of a longer one. Returns
 * how many words it has. */
int64_t filler_append(const struct filler *filler, struct buffer *out, uint64_t seed,
                      int64_t tokens);

/* Every word once, in an order that depends on the seed. */
void filler_append_all(const struct filler *filler, struct buffer *out, uint64_t seed);

#endif
