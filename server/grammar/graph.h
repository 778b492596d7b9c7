/* A compiled grammar: a network of nodes that read bytes, in which each JSON value is a call. It is
 * built from its end, so that a node's successors mostly come before it. */
#ifndef WEIR_GRAMMAR_GRAPH_H
#define WEIR_GRAMMAR_GRAPH_H

#include "server/grammar/automaton.h"

enum {
    /* Values within values. Python's jsonschema runs out of stack not far beyond. */
    NESTING_LIMIT = 64
};

enum node_kind {
    NODE_NOTHING, /* these three are also the numbers of their only nodes */
    NODE_RETURN,
    NODE_END,
    NODE_EITHER, /* `next` or `other` */
    NODE_CALL,   /* the value at `other` */
    NODE_REPEAT, /* `next`, which leads back here, from `least` to `most` times; then `other` */
    NODE_LITERAL,
    NODE_SPACE,
    NODE_STRING, /* from `least` to `most` characters, and the closing quote */
    NODE_NUMBER,
    NODE_ANY_TEXT, /* to the end of the answer */
    /* Once the whole of a tag has been read, every other reading of the text is dropped. */
    NODE_TAG_HERE,
    NODE_TAG_AFTER_SPACE,
    NODE_TAG_ANYWHERE,
};

struct node {
    enum node_kind kind;
    int32_t next;
    int32_t other;
    int32_t automaton;
    int32_t least;
    int32_t most;
    /* In `bytes`: a literal or a tag. For a string, by a count below `least` and then by state,
     * whether it can still end at a right length. */
    int32_t offset;
    int32_t length;
    int32_t nesting; /* the least that it takes to return from here; UNBOUNDED if nothing can */
};

struct graph {
    ARRAY_OF(struct node) nodes;
    ARRAY_OF(struct automaton) automata;
    struct buffer bytes;
    int32_t start;
};

struct graph_builder {
    struct graph *graph;
    struct compilation *compilation;
    const bool *has_byte; /* whether the model has a token for each */
};

/* These return the new node. */
int32_t graph_add(struct graph_builder *builder, struct node node);
int32_t graph_either(struct graph_builder *builder, int32_t one, int32_t other);
int32_t graph_space(struct graph_builder *builder, int32_t next);
int32_t graph_literal(struct graph_builder *builder, const char *text, int32_t next);
int32_t graph_text(struct graph_builder *builder, enum node_kind kind, const char *text,
                   int32_t next);
int32_t graph_string(struct graph_builder *builder, int32_t automaton, struct range length,
                     int32_t next);

/* Finds every node's `nesting`. */
void graph_settle(struct graph_builder *builder);

/* Whether a string or a number that has `count` characters and is in `state` can still end. */
bool graph_can_finish(const struct graph *graph, const struct node *node, int32_t state,
                      int32_t count);

size_t graph_size(const struct graph *graph);
void graph_free(struct graph *graph);

#endif
