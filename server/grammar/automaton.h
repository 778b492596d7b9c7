/* Deterministic automata over Unicode characters, for the content of strings and for numbers. */
#ifndef WEIR_GRAMMAR_AUTOMATON_H
#define WEIR_GRAMMAR_AUTOMATON_H

#include "server/grammar/compilation.h"
#include "server/grammar/interner.h"

enum {
    FIRST_SURROGATE = 0xD800,
    FIRST_LOW_SURROGATE = 0xDC00,
    LAST_SURROGATE = 0xDFFF,
    LAST_CHARACTER = 0x10FFFF,
    UNBOUNDED = INT32_MAX / 2, /* two of these can be added */
};

struct range {
    int32_t first;
    int32_t last;
};

struct edge {
    struct range range; /* never holds a surrogate */
    int32_t target;
};

struct automaton_state {
    int32_t first_edge; /* they are sorted, and do not overlap */
    int32_t edge_count;
    int32_t distance; /* the fewest characters to a match: 0 at one, or UNBOUNDED */
    /* Every plain text of up to `all_plain` characters can still lead to a match, and none of more
     * than `any_plain`. */
    int32_t all_plain;
    int32_t any_plain;
};

/* It starts in state 0. All zero is a new one. */
struct automaton {
    ARRAY_OF(struct automaton_state) states;
    ARRAY_OF(struct edge) edges;
    int32_t farthest; /* the greatest distance that is not UNBOUNDED */
};

/* Plain characters need no escape in a string, and a pattern's `.` matches them. */
bool automaton_is_plain(int32_t character);

/* An automaton is built one state at a time: first the state, and then its edges in order. */
void automaton_add_state(struct automaton *automaton, bool matches);
void automaton_add_edge(struct automaton *automaton, struct range range, int32_t target);
void automaton_finish(struct automaton *automaton, struct compilation *compilation);

/* Builds the one that matches every text but the keys of `texts`, which are UTF-8. */
void automaton_build_except(struct automaton *automaton, const struct interner *texts,
                            struct compilation *compilation);

/* Keeps of the texts that `automaton` matches those that `other` matches too, or with `opposite`
 * those that it does not. */
void automaton_narrow(struct automaton *automaton, const struct automaton *other, bool opposite,
                      struct compilation *compilation);

/* The first edge of `state` that reaches as far as `character`; and the end of its edges. */
const struct edge *automaton_seek(const struct automaton *automaton, int32_t state,
                                  int32_t character, const struct edge **end);

/* The number of characters in `text` if it matches, or else -1. */
int64_t automaton_match(const struct automaton *automaton, const char *text, size_t length);

void automaton_free(struct automaton *automaton);

#endif
