#include "conformance/judges/agreement.h"

#include <math.h>

/* The normal limit of a 99% interval. A check looks at it after every few answers, so one of 95%
 * would miss far more often than once in twenty. */
#define NORMAL_LIMIT 2.576
/* Sound 16-bit servers differ by about a point between kinds of prompt, as near ties are more
 * common in some. */
#define LEAST_NOTABLE_DROP 0.02

void agreement_add(struct agreement *agreement, const struct score *score)
{
    int32_t tokens = 0;
    int32_t agreeing = 0;
    for (size_t index = 0; index < score->tokens.count; index++) {
        const struct scored_token *token = &score->tokens.items[index];
        tokens += !token->is_resplit;
        agreeing += !token->is_resplit && token->first_choice == NULL;
    }
    agreement->answers += tokens > 0;
    agreement->tokens += tokens;
    agreement->agreeing += agreeing;
    agreement->tokens_squared += (double)tokens * tokens;
    agreement->agreeing_squared += (double)agreeing * agreeing;
    agreement->products += (double)tokens * agreeing;
}

/* How many independent tokens the answers are worth, by the variance of a ratio of sums. */
static double effective_tokens(const struct agreement *agreement, double share)
{
    double independent = agreement->tokens * share * (1 - share);
    if (agreement->answers < 2 || independent == 0) {
        return agreement->tokens;
    }
    double residuals = agreement->agreeing_squared - 2 * share * agreement->products +
                       share * share * agreement->tokens_squared;
    double observed = residuals * agreement->answers / (agreement->answers - 1);
    return agreement->tokens / fmax(observed / independent, 1);
}

/* Wilson's interval. */
struct share agreement_share(const struct agreement *agreement)
{
    if (agreement->tokens == 0) {
        return (struct share){NAN, 0, 1};
    }
    double share = (double)agreement->agreeing / agreement->tokens;
    double weight = NORMAL_LIMIT * NORMAL_LIMIT / effective_tokens(agreement, share);
    double center = (share + weight / 2) / (1 + weight);
    double margin = sqrt(weight * share * (1 - share) + weight * weight / 4) / (1 + weight);
    return (struct share){share, fmax(center - margin, 0), fmin(center + margin, 1)};
}

/* Newcombe's interval of a difference. */
bool agreement_is_worse(const struct agreement *agreement, const struct agreement *other)
{
    struct share lower = agreement_share(agreement);
    struct share higher = agreement_share(other);
    double margin = hypot(lower.high - lower.value, higher.value - higher.low);
    return higher.value - lower.value - margin > LEAST_NOTABLE_DROP;
}
