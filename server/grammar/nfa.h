/* Nondeterministic automata, in which patterns and ranges of numbers are first written. One is
 * built from its end: each function takes the node that comes next, and returns the new node. */
#ifndef WEIR_GRAMMAR_NFA_H
#define WEIR_GRAMMAR_NFA_H

#include "server/grammar/automaton.h"

enum nfa_kind {
    NFA_NOTHING, /* also the number of the node of this kind */
    NFA_MATCH,   /* likewise; whatever follows in the text */
    NFA_RANGES,
    NFA_EITHER,
    NFA_AT_START,
    NFA_AT_END,
};

struct nfa_node {
    enum nfa_kind kind;
    int32_t next;
    int32_t other;
    int32_t first_range;
    int32_t range_count;
};

struct nfa {
    struct compilation *compilation;
    ARRAY_OF(struct nfa_node) nodes;
    ARRAY_OF(struct range) ranges;
};

struct nfa nfa_create(struct compilation *compilation);
int32_t nfa_add(struct nfa *nfa, struct nfa_node node);
int32_t nfa_range(struct nfa *nfa, int32_t first, int32_t last, int32_t next);
int32_t nfa_either(struct nfa *nfa, int32_t one, int32_t other);

/* Any number of characters from the range. */
int32_t nfa_range_loop(struct nfa *nfa, int32_t first, int32_t last, int32_t next);

/* Builds `automaton` by the subset construction, and frees `nfa`. */
void nfa_finish(struct nfa *nfa, int32_t start, struct automaton *automaton);

/* A regular expression, which is searched for and so need not cover the text. */
void pattern_compile(const char *pattern, size_t length, struct automaton *automaton,
                     struct compilation *compilation);

/* The JSON numbers from `least` to `most`, which may be infinite. */
void number_compile(double least, double most, bool whole, struct automaton *automaton,
                    struct compilation *compilation);

/* Keeps of an automaton's integers the multiples of `step`. */
void number_keep_multiples(struct automaton *automaton, int32_t step,
                           struct compilation *compilation);

#endif
