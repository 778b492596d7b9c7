/* The share of a target's tokens that were the reference's first choice. All zero is no answer. */
#ifndef WEIR_CONFORMANCE_JUDGES_AGREEMENT_H
#define WEIR_CONFORMANCE_JUDGES_AGREEMENT_H

#include "conformance/judges/score.h"

struct agreement {
    int32_t answers;
    int32_t tokens;
    int32_t agreeing;
    /* Sums over the answers, for how much they differ from each other. */
    double tokens_squared;
    double agreeing_squared;
    double products;
};

void agreement_add(struct agreement *agreement, const struct score *score);

/* With its 99% interval. Answers that differ more than their tokens would by chance widen it. */
struct share {
    double value;
    double low;
    double high;
};

struct share agreement_share(const struct agreement *agreement);

/* Whether it is below `other` by more than chance, and by enough to matter. */
bool agreement_is_worse(const struct agreement *agreement, const struct agreement *other);

#endif
