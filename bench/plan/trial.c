#include "bench/plan/trial.h"

#include "lib/base/clock.h"

#include <math.h>

#define DOUBT 0.05 /* the usual 95% confidence */
/* A trial starts on an empty target, so it must last many times as long as that takes to fill. */
#define TRIAL_LIFETIMES 10.0
#define MIN_TRIAL_S 4.0
#define MIN_TRACE_TRIAL_S 15.0 /* its bursts are longer than those of chance */
#define TRIAL_GROWTH 0.05      /* less is lost in a trial's noise */
/* Of the stretches of random traffic that should meet the SLO, the one sent is harder than this
 * share. The very hardest meets it only just, so that any noise would fail it. */
#define HARDER_THAN 0.8
#define HARDER_THAN_OF_ALL 0.7 /* where many would miss */
#define RARE_LAG 0.99

#define PROBE_LIFETIMES 3.0
#define MIN_PROBE_S 0.25
#define PROBE_GROWTH 0.25
/* The two or three of a probe's requests that one hiccup delays must not end the doubling. */
#define PROBE_MISS_MARGIN 0.25

/* Near capacity a small change of speed makes a large one of latency. So a measurement agrees when
 * it is within 10% of what the model gives for a target that is up to 4% quicker or slower. */
#define AGREEING_SPEED 0.04
#define AGREEING_SHARE 0.1
#define AGREEING_WAIT_MS 5.0 /* or within what a busy machine adds to any request */

enum {
    MIN_TRIAL_REQUESTS = 100,
    MIN_PROBE_REQUESTS = 16,
    STRETCH_OVERLAP = 4, /* a trace's stretches start a quarter of their length apart */
};

/* The Clopper-Pearson bound: at just that attainment, how likely would so few misses be? */
bool attainment_is_shown(double attainment, int64_t requests, int64_t misses)
{
    double log_term = (double)requests * log(attainment);
    double likelihood = exp(log_term);
    for (int64_t i = 0; i < misses && likelihood <= DOUBT; i++) {
        log_term += log((double)(requests - i) / (double)(i + 1) * (1 - attainment) / attainment);
        likelihood += exp(log_term);
    }
    return likelihood <= DOUBT;
}

static size_t trial_size(const struct question *question, double rate_per_s, double lifetime_s)
{
    const struct traffic *traffic = question->traffic;
    double judged = 0;
    for (size_t i = 0; i < traffic->count; i++) {
        judged += !traffic->requests[i].unjudged;
    }
    /* Cancelled requests fall by chance, so twice as many are allowed for. */
    double judged_share = pow(fmax(judged, 1) / (double)traffic->count, 2);
    double to_show = ceil(log(DOUBT) / log(question->goal->attainment)) / judged_share;
    double for_time = fmax(MIN_TRIAL_S * rate_per_s,
                           fmin(MIN_TRACE_TRIAL_S * rate_per_s, (double)traffic->pass_count));
    return (size_t)ceil(fmax(fmax(to_show, MIN_TRIAL_REQUESTS),
                             fmax(for_time, TRIAL_LIFETIMES * lifetime_s * rate_per_s)));
}

struct candidate {
    struct traffic stretch;
    struct tally tally;
    bool meets;
};

static int easiest_first(const void *left, const void *right)
{
    const struct candidate *first = left;
    const struct candidate *second = right;
    const double keys[][2] = {{!first->meets, !second->meets},
                              {first->tally.misses, second->tally.misses},
                              {first->tally.strain, second->tally.strain}};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (keys[i][0] != keys[i][1]) {
            return keys[i][0] < keys[i][1] ? -1 : 1;
        }
    }
    return first->stretch.requests < second->stretch.requests ? -1 : 1;
}

static struct tally tally_slowed(const struct question *question, const struct traffic *traffic,
                                 double rate_per_s)
{
    struct server_model slowed = model_slowed(question->model, question->model->margin);
    struct timings timings = simulation_run(&slowed, traffic, rate_per_s, ONE_REPLICA);
    struct tally tally = timings_tally(timings, &question->goal->slo);
    free(timings.items);
    return tally;
}

/* A trace meets its goal as a whole, so its hardest stretch may miss as often as is predicted for
 * it, provided that the whole can afford that. A limit on waiting leaves a burst free to queue. */
static void allow_for_trace(const struct question *question, const struct tally *own,
                            struct trial_design *design)
{
    const struct plan_goal *goal = question->goal;
    struct tally whole = tally_slowed(question, question->traffic, design->rate_per_s);
    double affordable = fmin((1 - goal->attainment) * whole.judged / fmax(whole.misses, 1), 1);
    if (design->stretch.count < question->traffic->pass_count) {
        design->needed_attainment =
            fmin(goal->attainment, 1 - own->misses * affordable / fmax(own->judged, 1));
    }
    bool limits_waiting = goal->slo.limit_ns[LATENCY_TTFT] + goal->slo.limit_ns[LATENCY_E2E] > 0;
    if (whole.growth <= TRIAL_GROWTH) {
        design->allowed_growth = limits_waiting ? INFINITY : TRIAL_GROWTH + fmax(own->growth, 0);
    }
}

struct trial_design trial_design(const struct question *question, double rate_per_s,
                                 double lifetime_s, size_t repeat, int extensions)
{
    const struct traffic *traffic = question->traffic;
    bool is_trace = traffic->pass_count > 0;
    size_t size = trial_size(question, rate_per_s, lifetime_s) << extensions;
    size_t stride = MAX(is_trace ? size / STRETCH_OVERLAP : size, 1);
    size_t span = is_trace ? traffic->pass_count : traffic->count;
    size_t count = span > size ? (span - size) / stride + 1 + is_trace : 1;
    struct candidate *candidates = MEMORY_NEW(struct candidate, count);
    size_t meeting = 0;
    for (size_t i = 0; i < count; i++) {
        struct candidate *candidate = &candidates[i];
        candidate->stretch =
            traffic_stretch(traffic, MIN(i * stride, span - MIN(size, span)), size);
        struct tally tally = tally_slowed(question, &candidate->stretch, rate_per_s);
        candidate->tally = tally;
        candidate->meets =
            is_trace || (tally.growth <= TRIAL_GROWTH &&
                         tally.misses <= (1 - question->goal->attainment) * tally.judged);
        meeting += candidate->meets;
    }
    qsort(candidates, count, sizeof *candidates, easiest_first);
    size_t rank = (size_t)fmax(HARDER_THAN * (double)meeting, HARDER_THAN_OF_ALL * (double)count);
    const struct candidate *chosen = &candidates[is_trace ? count - 1 : rank - MIN(repeat, rank)];
    struct trial_design design = {rate_per_s, chosen->stretch, question->goal->attainment,
                                  TRIAL_GROWTH, question->model->max_open > 0};
    if (is_trace) {
        allow_for_trace(question, &chosen->tally, &design);
    }
    free(candidates);
    return design;
}

struct trial_design trial_design_probe(const struct traffic *traffic, size_t from,
                                       const struct plan_goal *goal, double rate_per_s,
                                       double lifetime_s)
{
    double length_s = fmax(PROBE_LIFETIMES * lifetime_s, MIN_PROBE_S);
    struct traffic stretch =
        traffic_stretch(traffic, from, (size_t)fmax(length_s * rate_per_s, MIN_PROBE_REQUESTS));
    /* Few random gaps are far from their mean, and would test another rate than was meant. */
    double gaps = stretch.requests[stretch.count - 1].at - stretch.requests->at;
    double scale = gaps > 0 ? gaps / (double)(stretch.count - 1) : 1;
    return (struct trial_design){rate_per_s * scale, stretch,
                                 goal->attainment * (1 - PROBE_MISS_MARGIN), PROBE_GROWTH};
}

static const char *find_limit(const struct trial_design *design, struct timings timings,
                              const struct slo *slo, double growth_by_lag)
{
    struct tally tally = timings_tally(timings, slo);
    if (!(1 - tally.misses / tally.judged >= design->needed_attainment)) {
        return tally.commonest_miss;
    }
    return tally.growth - growth_by_lag > design->allowed_growth ? LIMITED_BY_BACKLOG : NULL;
}

/* Lag can only make a run look worse, so it casts doubt on a miss alone. */
static bool lag_explains_miss(const struct trial_design *design, struct timings timings,
                              const struct slo *slo, const struct bench_run *run)
{
    struct slo lenient = *slo;
    for (int i = 0; i < LATENCY_COUNT; i++) {
        double lag_ns = bench_run_lag_ms(run, i, RARE_LAG) * NS_PER_MS;
        lenient.limit_ns[i] += slo->limit_ns[i] > 0 ? (int64_t)lag_ns : 0;
    }
    double lag_ns = bench_run_lag_ms(run, LATENCY_E2E, RARE_LAG) * NS_PER_MS;
    return find_limit(design, timings, &lenient, lag_ns / (double)MAX(run->duration_ns, 1)) == NULL;
}

struct trial_verdict trial_judge(const struct trial_design *design, const struct plan_goal *goal,
                                 const struct bench_run *run)
{
    struct bench_figures figures = bench_run_figures(run, &goal->slo);
    struct timings timings = timings_of_run(run);
    const char *limit = find_limit(design, timings, &goal->slo, 0);
    if (figures.client_faults > 0 || (limit != NULL && figures.harness_lagged &&
                                      lag_explains_miss(design, timings, &goal->slo, run))) {
        limit = LIMITED_BY_HARNESS;
    } else if (limit == NULL && !(figures.attainment >= design->needed_attainment)) {
        /* A load is not too high because its requests could not be measured. */
        limit = figures.undecided > 0 ? LIMITED_BY_UNMEASURED
                                      : timings_tally(timings, &goal->slo).commonest_miss;
    }
    free(timings.items);
    /* Only the count can show that errors which the model knows nothing of are rare enough. */
    int64_t errors =
        figures.failed - (design->foresees_rejections ? figures.outcomes[OUTCOME_REJECTED] : 0);
    bool is_shown =
        attainment_is_shown(design->needed_attainment, figures.ok + figures.failed, errors);
    return (struct trial_verdict){limit, limit == NULL && errors > 0 && !is_shown};
}

enum agreement trial_agreement(const struct question *question, double rate_per_s,
                               const struct bench_run *run)
{
    const struct plan_goal *goal = question->goal;
    struct forecast ends[2];
    for (int i = 0; i < 2; i++) {
        struct server_model other =
            model_slowed(question->model, i == 0 ? -AGREEING_SPEED : AGREEING_SPEED);
        ends[i] = capacity_forecast(&(struct question){&other, question->traffic, goal}, rate_per_s,
                                    ONE_REPLICA);
    }
    struct timings timings = timings_of_run(run);
    struct forecast real = timings_forecast(timings, goal, rate_per_s);
    free(timings.items);
    bool is_worse = real.attainment < fmin(ends[0].attainment, ends[1].attainment) - AGREEING_SHARE;
    bool is_better =
        real.attainment > fmax(ends[0].attainment, ends[1].attainment) + AGREEING_SHARE;
    bool has_better_tail = false;
    for (int latency = 0; latency < LATENCY_COUNT; latency++) {
        double slack_ms = latency == LATENCY_TPOT ? 0 : AGREEING_WAIT_MS;
        for (int at = PERCENTILE_50; goal->slo.limit_ns[latency] > 0 && at <= PERCENTILE_95; at++) {
            double real_ms = real.latency_ms[latency][at];
            double quick_ms = ends[0].latency_ms[latency][at];
            double slow_ms = ends[1].latency_ms[latency][at];
            is_worse |= real_ms > fmax(quick_ms, slow_ms) * (1 + AGREEING_SHARE) + slack_ms;
            bool is_lower = real_ms < fmin(quick_ms, slow_ms) * (1 - AGREEING_SHARE) - slack_ms;
            *(at == PERCENTILE_50 ? &is_better : &has_better_tail) |= is_lower;
        }
    }
    if (is_better && !is_worse) {
        return TARGET_IS_BETTER;
    }
    return is_worse || has_better_tail ? TARGET_DIFFERS : TARGET_AGREES;
}
