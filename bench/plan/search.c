#include "bench/plan/search.h"

#include <math.h>

/* The first trials aim above the model's capacity, until one misses. That shows the fit how the SLO
 * is missed, and gives the answer a measured upper bound. */
#define OVERSHOOT 1.2
/* A pass this near to the model's capacity confirms it. Each new fit moves that a little. */
#define CONFIRMS_BELOW 1.04
#define USABLE_MARGIN 0.5 /* of the model's, by a pass above its capacity */
#define RETREAT 0.95      /* from a failure that the model says should have held */
/* Bisection stops here, which is about what one trial can tell apart. */
#define PRECISION 1.1
#define FIRST_STRIDE 1.15
#define BLIND_STRIDE 2.0 /* with no prediction, the answer may be anywhere */

enum {
    /* A model that has not settled by then is not going to. */
    MAX_LED_TRIALS = 6,
    MAX_OVERSHOOTS = 3,
    /* With no model to vouch for it, one pass may be luck. */
    PASSES_WITHOUT_MODEL = 2,
};

static size_t count_trials(const struct search *search)
{
    size_t count = 0;
    for (size_t i = 0; i < search->trials.count; i++) {
        count += !search->trials.items[i].is_probe;
    }
    return count;
}

void search_add(struct search *search, struct search_trial trial, double predicted_per_s,
                enum agreement agreement)
{
    *ARRAY_ADD(&search->trials) = trial;
    search->predicted_per_s = predicted_per_s;
    search->agreement = agreement;
    search->outdid_model |= agreement == TARGET_IS_BETTER && trial.limited_by == NULL &&
                            trial.rate_per_s > predicted_per_s * CONFIRMS_BELOW;
}

/* Some requests may be too long to meet the SLO even alone. Ever lighter trials would take hours to
 * show that, so one that misses just as the model says is enough. */
static bool confirms_no_load(const struct search *search)
{
    if (search->predicted_per_s > 0 || search->agreement != TARGET_AGREES ||
        count_trials(search) == 0) {
        return false;
    }
    bool all_missed = true;
    for (size_t i = 0; i < search->trials.count; i++) {
        all_missed &= search->trials.items[i].limited_by != NULL;
    }
    const char *limit = search->trials.items[search->trials.count - 1].limited_by;
    return all_missed && text_equal(limit, search->predicted_limit);
}

bool search_is_by_trials(const struct search *search)
{
    if (confirms_no_load(search)) {
        return false;
    }
    return search->outdid_model || search->agreement != TARGET_AGREES ||
           search->predicted_per_s == 0 || count_trials(search) > MAX_LED_TRIALS;
}

const struct search_trial *search_failure(const struct search *search)
{
    const struct search_trial *lowest = NULL;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct search_trial *trial = &search->trials.items[i];
        if (trial->limited_by != NULL &&
            (lowest == NULL || trial->rate_per_s <= lowest->rate_per_s)) {
            lowest = trial;
        }
    }
    return lowest;
}

/* A short trial may pass above the throughput, or be spared a rare queue. So the model's capacity
 * stays a bound until the target has done better than the model. */
static double ceiling_per_s(const struct search *search)
{
    bool is_bound = search->predicted_per_s > 0 && !search->outdid_model;
    return is_bound ? search->predicted_per_s : search->max_rate_per_s;
}

double search_answer(const struct search *search)
{
    const struct search_trial *failure = search_failure(search);
    double top_per_s = ceiling_per_s(search) * (1 + search->margin * USABLE_MARGIN);
    double best_per_s = NAN;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct search_trial *trial = &search->trials.items[i];
        if (trial->limited_by == NULL && trial->rate_per_s <= top_per_s &&
            (failure == NULL || trial->rate_per_s < failure->rate_per_s)) {
            best_per_s = fmax(best_per_s, trial->rate_per_s);
        }
    }
    return best_per_s;
}

size_t search_passes(const struct search *search, double rate_per_s)
{
    size_t passes = 0;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct search_trial *trial = &search->trials.items[i];
        passes += trial->limited_by == NULL && trial->rate_per_s >= rate_per_s;
    }
    return passes;
}

/* It grows with each trial in a row that went the same way. */
static double stride(const struct search *search)
{
    const struct search_trial *trials = search->trials.items;
    size_t count = search->trials.count;
    size_t alike = 1;
    while (alike < count_trials(search) && (trials[count - 1 - alike].limited_by == NULL) ==
                                               (trials[count - 1].limited_by == NULL)) {
        alike++;
    }
    return fmin(pow(FIRST_STRIDE, exp2((double)alike - 1)), BLIND_STRIDE);
}

static bool bisect(const struct search *search, double failing_per_s, double *rate_per_s)
{
    double answer_per_s = search_answer(search);
    if (isnan(answer_per_s)) {
        double lower_per_s = fmin(
            failing_per_s / fmax(stride(search), search->predicted_per_s > 0 ? 1 : BLIND_STRIDE),
            search->max_rate_per_s);
        /* A model that is not borne out is still the best guess of how far to go. */
        bool guides = search->predicted_per_s > 0 && search->predicted_per_s < lower_per_s;
        *rate_per_s = fmax(guides ? search->predicted_per_s : lower_per_s,
                           fmin(search->lightest_per_s, search->max_rate_per_s));
        return *rate_per_s < failing_per_s;
    }
    if (answer_per_s * PRECISION >= failing_per_s ||
        answer_per_s * CONFIRMS_BELOW >= ceiling_per_s(search)) {
        *rate_per_s = answer_per_s;
        return search_passes(search, answer_per_s) < PASSES_WITHOUT_MODEL;
    }
    *rate_per_s = fmin(fmin(answer_per_s * stride(search), sqrt(answer_per_s * failing_per_s)),
                       ceiling_per_s(search));
    return true;
}

/* 0 once a trial has missed. */
static double overshoot(const struct search *search)
{
    double highest_per_s = search->predicted_per_s;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct search_trial *trial = &search->trials.items[i];
        if (!trial->is_probe && trial->limited_by != NULL) {
            return 0;
        }
        highest_per_s = trial->is_probe ? highest_per_s : fmax(highest_per_s, trial->rate_per_s);
    }
    bool goes_on = search->predicted_per_s > 0 && count_trials(search) < MAX_OVERSHOOTS;
    return goes_on ? highest_per_s * OVERSHOOT : 0;
}

bool search_next(const struct search *search, double *rate_per_s)
{
    const struct search_trial *failure = search_failure(search);
    double failing_per_s = failure != NULL ? failure->rate_per_s : INFINITY;
    *rate_per_s = overshoot(search);
    if (*rate_per_s > 0 && *rate_per_s * PRECISION < fmin(failing_per_s, search->max_rate_per_s)) {
        return true;
    }
    if (search_is_by_trials(search)) {
        return bisect(search, failing_per_s, rate_per_s);
    }
    *rate_per_s = fmin(search->predicted_per_s, failing_per_s * RETREAT);
    return *rate_per_s > 0 && !(search_answer(search) * CONFIRMS_BELOW >= *rate_per_s);
}
