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

/* For qsort. Of equals, the lowest token is first. */
int candidates_likeliest_first(const void *left, const void *right);

struct generator;

/* Also tells `cells` which token ends an answer. */
struct generator *generator_create(const struct model_card *card, struct cells *cells);
void generator_destroy(struct generator *generator);

/* The row whose next token is wanted, and the answer that this would be part of. */
struct place {
    const struct span *span; /* for its pages */
    int32_t position;
    int32_t answer_start; /* 0 for none */
    bool has_ended;       /* that answer has had its end token */
    bool calls_tools;     /* its prompt may offer some */
};

/* A row that samples continues its sequence's own answer. */
struct place generator_place_of_sample(const struct generator *generator, const struct span *span,
                                       int32_t position);

/* A prompt does not say where an earlier answer in it began, so that is told from the text. `place`
 * starts as all zero but for its span, and is moved forward to the row at `position`, which
 * `given` follows. */
void generator_find_place(struct generator *generator, struct place *place, int32_t position,
                          int32_t given);

/* Different tokens that might follow, the likeliest first. The logits lie between -20 and 50, so
 * that a logit_bias of 100 forces a token and one of -100 bans it. Under a `mask`, which may be
 * NULL, they lead towards the end of the value. */
void generator_propose(struct generator *generator, const struct place *place, const uint32_t *mask,
                       struct candidate candidates[CANDIDATE_COUNT]);

#endif
