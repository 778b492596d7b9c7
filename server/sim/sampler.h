/* Samples and scores by the rules of kernels/step.h, from a few candidates rather than a whole
 * vocabulary. */
#ifndef WEIR_SIM_SAMPLER_H
#define WEIR_SIM_SAMPLER_H

#include "server/sim/generator.h"

/* Room to work in. All zero is empty, and the owner frees `items`. */
struct candidates {
    struct candidate *items;
    size_t count;
    size_t capacity;
};

/* Every token that is not `proposed` is equally unlikely, and can win only through the rules. */
void sample_candidates(struct candidates *candidates,
                       const struct candidate proposed[CANDIDATE_COUNT], const struct head_row *row,
                       int32_t vocabulary_size, struct span_result *result);

#endif
