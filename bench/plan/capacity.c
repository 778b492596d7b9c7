#include "bench/plan/capacity.h"

#include <math.h>

#define PRECISION 1.01
#define FIRST_STRIDE 1.1
/* A load this far below the guess hardly overlaps its requests. */
#define LIGHTEST_SHARE 1e-4
/* The growth of latency that shows a load above the throughput. A trace's latency may also rise
 * because its end is busier than its start. */
#define STEADY_GROWTH 0.003
#define TRACE_GROWTH 0.02

/* Requests that queue together miss together, so one replay may miss a goal that holds in the long
 * run. Random traffic is cut into replays, each long enough to be allowed 20 misses, and 19 in 20
 * must meet the goal. */
enum {
    REPLAYS = 40,
    FAILED_REPLAYS = 2,
    MISSES_IN_A_REPLAY = 20,
    MIN_REPLAY_REQUESTS = 1000,
    MAX_SAMPLE_REQUESTS = 1000000,
    /* A shorter trace is repeated, so that a backlog that it leaves behind counts. */
    MIN_TRACE_REQUESTS = 10000,
};

static size_t replay_size(const struct plan_goal *goal)
{
    return (size_t)fmax(round(MISSES_IN_A_REPLAY / (1 - goal->attainment)), MIN_REPLAY_REQUESTS);
}

size_t capacity_sample_size(const struct plan_goal *goal, bool is_trace)
{
    return is_trace ? MIN_TRACE_REQUESTS : MIN(REPLAYS * replay_size(goal), MAX_SAMPLE_REQUESTS);
}

static bool replays_hold(struct timings timings, const struct plan_goal *goal)
{
    size_t size = MAX(replay_size(goal), timings.count / REPLAYS);
    size_t failures = 0;
    for (size_t from = 0; from + size <= timings.count; from += size) {
        struct tally tally =
            timings_tally((struct timings){&timings.items[from], size}, &goal->slo);
        failures += tally.misses > (1 - goal->attainment) * tally.judged;
    }
    return failures <= FAILED_REPLAYS;
}

const char *capacity_limit(const struct question *question, double rate_per_s, struct fleet fleet)
{
    const struct plan_goal *goal = question->goal;
    struct server_model slowed = model_slowed(question->model, question->model->margin);
    struct timings timings = simulation_run(&slowed, question->traffic, rate_per_s, fleet);
    struct tally tally = timings_tally(timings, &goal->slo);
    bool is_trace = question->traffic->pass_count > 0;
    bool meets = tally.misses <= (1 - goal->attainment) * tally.judged &&
                 (is_trace || replays_hold(timings, goal));
    free(timings.items);
    if (tally.growth > (is_trace ? TRACE_GROWTH : STEADY_GROWTH)) {
        return LIMITED_BY_BACKLOG;
    }
    return meets ? NULL : tally.commonest_miss;
}

struct capacity capacity_find(const struct question *question, struct fleet fleet,
                              double guess_per_s, double most_per_s)
{
    struct capacity found = {0};
    double failing_per_s = INFINITY;
    double rate_per_s = fmin(guess_per_s, most_per_s);
    double lightest_per_s = rate_per_s * LIGHTEST_SHARE;
    double stride = FIRST_STRIDE;
    while (found.rate_per_s < most_per_s && failing_per_s > found.rate_per_s * PRECISION &&
           failing_per_s > lightest_per_s) {
        const char *limit = capacity_limit(question, rate_per_s, fleet);
        *(limit == NULL ? &found.rate_per_s : &failing_per_s) = rate_per_s;
        found.limited_by = limit != NULL ? limit : found.limited_by;
        if (isinf(failing_per_s)) {
            rate_per_s = fmin(rate_per_s * stride, most_per_s);
        } else if (found.rate_per_s == 0) {
            rate_per_s = fmax(rate_per_s / stride, lightest_per_s);
        } else {
            rate_per_s = sqrt(found.rate_per_s * failing_per_s);
        }
        stride *= stride;
    }
    return found;
}

struct forecast capacity_forecast(const struct question *question, double rate_per_s,
                                  struct fleet fleet)
{
    struct timings timings = simulation_run(question->model, question->traffic, rate_per_s, fleet);
    struct forecast forecast = timings_forecast(timings, question->goal, rate_per_s);
    free(timings.items);
    return forecast;
}
