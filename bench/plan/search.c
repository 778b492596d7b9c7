#include "bench/plan/search.h"

#include <math.h>

/* The search stops when its bounds are within this ratio: less than any fleet's headroom, and about
 * what a full trial's backlog can tell apart. */
#define PRECISION 1.05
/* Coarse trials are cheap, so they double. Full ones follow a guess that is seldom far off, so they
 * move by about the square root of that. */
#define COARSE_GROWTH 2.0
#define GROWTH 1.5
#define DESCENT 0.7
/* The first full trial aims to fail, and so to measure the ceiling. */
#define FIRST_OVERSHOOT 1.15
/* The share of the measured throughput that is taken for the ceiling, and the share of that which
 * is tried first: just within PRECISION, so that one pass ends the search. */
#define CEILING_SHARE 0.99
#define NEAR_CEILING 0.96
/* A trial this far above the true throughput would have shown its backlog. */
#define PLAIN_OVERLOAD 1.15
/* Under random arrivals misses come in rare bunches, which a trial may be spared by luck. So where
 * misses bind, the rate that is confirmed is this share of the best that passed. The confirmation
 * is longer then, as it is when a latency came near its limit, and steps down if it fails. */
#define LUCK_DISCOUNT 0.92
#define NEAR_LIMIT 0.5 /* of the slack: a queue twice the longest seen would miss */
#define RETREAT 0.95   /* one step of PRECISION */
/* Requests that overlap less than this are as good as alone. */
#define LIGHTEST_LOAD 0.1

enum {
    SHORT_RETREATS = 3 /* after these they lengthen, since the load may not be the cause */
};

static bool is_full(const struct trial *trial)
{
    return trial->kind != TRIAL_COARSE;
}

static const struct trial *lowest_failure(const struct search *search)
{
    const struct trial *lowest = NULL;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *trial = &search->trials.items[i];
        if (is_full(trial) && trial_failed(trial) &&
            (lowest == NULL || trial->rate_per_s <= lowest->rate_per_s)) {
            lowest = trial;
        }
    }
    return lowest;
}

double search_missed_rate(const struct search *search)
{
    double lowest_per_s = NAN;
    double highest_per_s = NAN;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *trial = &search->trials.items[i];
        if (is_full(trial) && trial_failed(trial) && trial->state != TRIAL_UNPROVEN &&
            trial->state != TRIAL_HARNESS_LIMITED) {
            bool is_clear =
                trial->state == TRIAL_MISSED_CLEARLY || trial->state == TRIAL_BACKLOGGED;
            lowest_per_s = is_clear ? fmin(lowest_per_s, trial->rate_per_s) : lowest_per_s;
            highest_per_s = fmax(highest_per_s, trial->rate_per_s);
        }
    }
    return isnan(lowest_per_s) ? highest_per_s : lowest_per_s;
}

static const struct trial *best_pass(const struct search *search, double below_per_s)
{
    const struct trial *highest = NULL;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *trial = &search->trials.items[i];
        if (is_full(trial) && trial->state == TRIAL_PASSED && trial->rate_per_s < below_per_s &&
            (highest == NULL || trial->kind == TRIAL_CONFIRMATION ||
             trial->rate_per_s >= highest->rate_per_s)) {
            highest = trial;
        }
    }
    return highest;
}

static double queueing_bound(const struct search *search)
{
    double bound_per_s = 0;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *trial = &search->trials.items[i];
        if (is_full(trial) && trial_saturated(trial)) {
            double service_s = fmax(trial->service_s.mean, search->alone_s);
            double variance = fmax(sample_variance(&trial->service_s), 0) / (service_s * service_s);
            bound_per_s =
                fmax(bound_per_s, queueing_highest_rate(&search->queueing, trial->served_per_s,
                                                        service_s, variance));
        }
    }
    return bound_per_s > 0 ? bound_per_s * CEILING_SHARE : INFINITY;
}

/* The rate that the capacity is known to be below. */
static double upper_bound(const struct search *search)
{
    const struct trial *failing = lowest_failure(search);
    if (failing == NULL) {
        return INFINITY;
    }
    const struct trial *passing = best_pass(search, failing->rate_per_s);
    double ceiling = 0;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *trial = &search->trials.items[i];
        if (is_full(trial) && trial_failed(trial)) {
            ceiling = fmax(ceiling, trial->served_per_s * CEILING_SHARE);
        }
    }
    /* Some targets get less done when overloaded. That is no ceiling. */
    bool collapsed =
        ceiling == 0 || (passing != NULL && passing->rate_per_s > ceiling * PLAIN_OVERLOAD);
    return fmin(failing->rate_per_s, collapsed ? INFINITY : fmin(ceiling, queueing_bound(search)));
}

struct bracket search_bracket(const struct search *search)
{
    return (struct bracket){best_pass(search, upper_bound(search)), lowest_failure(search)};
}

static bool choose(const struct search *search, enum trial_kind kind, double rate_per_s,
                   struct trial *next)
{
    *next = (struct trial){kind, fmin(rate_per_s, search->max_rate_per_s)};
    return true;
}

static bool confirm(const struct search *search, double rate_per_s, bool bunched,
                    struct trial *next)
{
    choose(search, TRIAL_CONFIRMATION, rate_per_s, next);
    next->bunched = bunched;
    return true;
}

static bool choose_coarse(const struct search *search, struct trial *next)
{
    if (search->trials.count == 0) {
        return choose(search, TRIAL_COARSE, COARSE_GROWTH / search->alone_s, next);
    }
    const struct trial *last = &search->trials.items[search->trials.count - 1];
    if (!trial_failed(last)) {
        bool at_limit = last->rate_per_s >= search->max_rate_per_s;
        return choose(search, at_limit ? TRIAL_FULL : TRIAL_COARSE,
                      last->rate_per_s * COARSE_GROWTH, next);
    }
    double guess = fmax(last->served_per_s * FIRST_OVERSHOOT, last->rate_per_s / COARSE_GROWTH);
    return choose(search, TRIAL_FULL, fmin(guess, last->rate_per_s), next);
}

static int count_failures(const struct search *search, enum trial_kind least_kind)
{
    int failures = 0;
    for (size_t i = 0; i < search->trials.count; i++) {
        failures +=
            search->trials.items[i].kind >= least_kind && trial_failed(&search->trials.items[i]);
    }
    return failures;
}

static enum plan_ending ending_of(struct bracket bracket)
{
    if (bracket.failing == NULL) {
        return PLAN_REACHED_LIMIT;
    }
    if (bracket.failing->state == TRIAL_HARNESS_LIMITED) {
        return PLAN_HARNESS_GAVE_OUT;
    }
    return bracket.passing != NULL ? PLAN_BRACKETED : PLAN_NO_LOAD_MEETS_SLO;
}

bool search_next(const struct search *search, struct trial *next, enum plan_ending *ending)
{
    size_t count = search->trials.count;
    if (count == 0 || !is_full(&search->trials.items[count - 1])) {
        return choose_coarse(search, next);
    }
    const struct trial *last = &search->trials.items[count - 1];
    if (last->state == TRIAL_TO_BE_EXTENDED) {
        *next = (struct trial){last->kind, last->rate_per_s, last->extensions + 1, last->bunched};
        return true;
    }
    struct bracket bracket = search_bracket(search);
    double top = upper_bound(search);
    double bottom = bracket.passing != NULL ? bracket.passing->rate_per_s : 0;
    *ending = ending_of(bracket);
    if (bracket.passing != NULL && bracket.passing->kind == TRIAL_CONFIRMATION) {
        return false;
    }
    double lightest_per_s = LIGHTEST_LOAD / search->alone_s;
    if (last->bunched && last->rate_per_s > lightest_per_s) {
        int steps = MAX(count_failures(search, TRIAL_CONFIRMATION) - SHORT_RETREATS, 1);
        return confirm(search, last->rate_per_s * pow(RETREAT, steps), true, next);
    }
    bool under_ceiling = bracket.failing != NULL && top * PRECISION < bracket.failing->rate_per_s;
    if (bracket.passing != NULL &&
        (bottom * PRECISION >= top || bottom >= search->max_rate_per_s)) {
        bool knows_throughput = under_ceiling && isfinite(queueing_bound(search));
        bool bound_by_misses = bracket.failing != NULL && !knows_throughput &&
                               bracket.failing->state != TRIAL_BACKLOGGED;
        bool is_random = search->queueing.gap_variance > 0;
        return confirm(search, bottom * (is_random && bound_by_misses ? LUCK_DISCOUNT : 1),
                       is_random && (bound_by_misses || bracket.passing->slack_used > NEAR_LIMIT),
                       next);
    }
    if (bracket.failing == NULL) {
        return choose(search, TRIAL_FULL, bottom * GROWTH, next);
    }
    /* Where the lowest failure was one of throughput, the answer is often just under that. */
    if (under_ceiling) {
        return choose(search, TRIAL_FULL, top * NEAR_CEILING, next);
    }
    if (bracket.passing != NULL) {
        return choose(search, TRIAL_FULL, sqrt(bottom * top), next);
    }
    double lower_per_s = top * pow(DESCENT, fmax(count_failures(search, TRIAL_FULL) - 1, 1));
    return bracket.failing->rate_per_s > lightest_per_s &&
           choose(search, TRIAL_FULL, fmax(lower_per_s, fmin(lightest_per_s, top * DESCENT)), next);
}
