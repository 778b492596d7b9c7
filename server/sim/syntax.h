/* What the simulated model says under a grammar. It knows only the mask, and finds its way to the
 * end of a value by favouring the bytes that close one. */
#ifndef WEIR_SIM_SYNTAX_H
#define WEIR_SIM_SYNTAX_H

#include "server/sim/generator.h"

/* Revises the candidates that it would have had without the mask. */
void syntax_propose(const uint32_t *mask, uint64_t seed, int32_t end_token, int32_t call_token,
                    struct candidate candidates[CANDIDATE_COUNT]);

#endif
