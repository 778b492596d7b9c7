/* Tells an answer that has collapsed into repetition, from the end of its text alone. */
#ifndef WEIR_BENCH_REPETITION_H
#define WEIR_BENCH_REPETITION_H

#include <stdbool.h>
#include <stddef.h>

enum {
    REPETITION_TAIL_BYTES = 2048 /* four rounds of a paragraph */
};

/* Empty when `length` is 0. */
struct text_tail {
    size_t length; /* of all the text */
    char ring[REPETITION_TAIL_BYTES];
};

void text_tail_append(struct text_tail *tail, const char *text, size_t length);

/* Whether it ends with one piece of text several times over. */
bool text_tail_repeats(const struct text_tail *tail);

#endif
