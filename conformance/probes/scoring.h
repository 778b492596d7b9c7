/* Has the server of --reference score an answer, through vLLM's API: /tokenize, /detokenize, and
 * `prompt_logprobs` on a list of token ids. */
#ifndef WEIR_CONFORMANCE_PROBES_SCORING_H
#define WEIR_CONFORMANCE_PROBES_SCORING_H

#include "conformance/probes/probe.h"

/* A greedy request for `ask.prompt` that also asks for the ids of its tokens, where the target
 * takes that. The first call learns whether it does, so no request may be open then. */
const struct record *scoring_ask(struct batch *batch, struct ask ask);

/* Gives an ended record its `score`, unless its answer cannot be put back into tokens. A reference
 * that fails stops the run, with no verdict. */
void scoring_score(const struct record *record);

/* Keeps the agreement of lone, short prompts, for other conditions to be held against. */
void scoring_keep_alone(struct check_context *check, enum purpose purpose);

#endif
