/* Builds the program for a whole answer: its reasoning, its free text and its choices. */
#ifndef WEIR_GRAMMAR_COMPILE_H
#define WEIR_GRAMMAR_COMPILE_H

#include "server/grammar/grammar.h"
#include "server/grammar/program.h"

/* `has_byte` says whether the model has a token for each byte. The caller frees `program`, also
 * after a failure. */
bool program_compile(struct program *program, const struct grammar_source *source,
                     const bool *has_byte, struct error *error);

#endif
