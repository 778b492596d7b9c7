/* What the simulated model would say next. It is a function of a sequence's KV cells alone. */
#ifndef WEIR_SIM_GENERATOR_H
#define WEIR_SIM_GENERATOR_H

#include "server/model/card.h"
#include "server/sim/cells.h"

enum {
    CANDIDATE_COUNT = MAX_TOP_LOGPROBS
};

struct candidate {
    int32_t token;
    float logit;
};

struct generator;

/* Also tells `cells` which token ends an answer. */
struct generator *generator_create(const struct model_card *card, struct cells *cells);
void generator_destroy(struct generator *generator);

/* Different tokens that might follow the span, the likeliest first. The logits lie between -20 and
 * 50, so that a logit_bias of 100 forces a token and one of -100 bans it. */
void generator_propose(struct generator *generator, const struct span *span,
                       struct candidate candidates[CANDIDATE_COUNT]);

#endif
