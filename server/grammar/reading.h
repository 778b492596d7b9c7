/* One way to read the text so far: a place in a graph. No reading is ever made that cannot be
 * brought to the end of an answer, which is why masks have no dead ends. */
#ifndef WEIR_GRAMMAR_READING_H
#define WEIR_GRAMMAR_READING_H

#include "server/grammar/graph.h"

/* It has no padding, since sets of readings are compared as bytes. */
struct reading {
    int32_t node;
    uint32_t callers;  /* the set of readings that go on when this value ends; 0 outside any */
    int32_t at;        /* the bytes of a literal or of space so far, or the state of an automaton */
    int32_t count;     /* of characters or of repeats */
    uint32_t partial;  /* the bits of an unfinished character */
    uint16_t spelling; /* how far that character has come; 0 between characters */
    uint16_t nesting;
};

enum reading_step {
    STEP_REFUSED,
    STEP_TAKEN,
    STEP_ENDED_TAG,
};

/* Reads a byte, and moves to the next node if it completes this one. */
enum reading_step reading_step(const struct graph *graph, struct reading *reading, uint8_t byte);

/* The bytes that reading_step might take, or NULL for any. */
const char *reading_candidates(const struct graph *graph, const struct reading *reading,
                               size_t *count);

/* One more, but counts that make no difference any more are all alike. */
int32_t reading_next_count(const struct node *node, int32_t count);

#endif
