/* Runs text through an answer and writes down the deltas, checking each against its contract. */
#ifndef WEIR_TESTS_TRANSCRIPT_H
#define WEIR_TESTS_TRANSCRIPT_H

#include "server/answer/answer.h"

/* Joins the deltas, with [R] before reasoning, [T] before text that follows anything else, and [N]
 * and [A] before a call's name and arguments. */
struct transcript {
    struct buffer text;
    enum delta_kind kind;
    int32_t calls;
};

void transcript_add(void *transcript, const struct delta *delta);

/* The synthetic tokenizer, made once. */
const struct tokenizer *transcript_tokenizer(void);

/* Feeds `bytes` one at a time, or else, when they are UTF-8, as the tokenizer groups them. A stop
 * string that matched follows [S]. The caller frees the result. */
struct buffer transcribe(struct answer_settings settings, const char *bytes, size_t length,
                         bool byte_by_byte);

#endif
