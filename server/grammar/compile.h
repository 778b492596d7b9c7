/* Builds the graph for a whole answer: its reasoning, its free text and its choices. */
#ifndef WEIR_GRAMMAR_COMPILE_H
#define WEIR_GRAMMAR_COMPILE_H

#include "server/grammar/grammar.h"
#include "server/grammar/graph.h"

/* `has_byte` says whether the model has a token for each byte. The caller frees `graph`, also
 * after a failure. */
bool graph_compile(struct graph *graph, const struct grammar_source *source, const bool *has_byte,
                   struct error *error);

#endif
