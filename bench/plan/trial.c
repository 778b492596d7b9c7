#include "bench/plan/trial.h"

#include "lib/base/clock.h"

#include <math.h>

#define DOUBT 0.05 /* the usual 95% confidence */
/* A coarse trial fails when this much more of its requests miss than the goal allows. Of its 16
 * requests, the two or three that one hiccup delays must not end the doubling. */
#define COARSE_MISS_MARGIN 0.2
/* The first and last tenth of the ends belong to filling and draining. */
#define EDGE_SHARE 0.1
#define STANDARD_ERRORS 2.0 /* about the same confidence */
/* One fills the target, and in the second the requests that met it empty leave. */
#define WARMUP_LIFETIMES 2.0

enum {
    MIN_FIT_POINTS = 4, /* a line takes two, and its standard error needs two more */
    /* Each allows four times the misses. A rate that is still unproven lies on the boundary. */
    MAX_EXTENSIONS = 2,
    /* Requests that queue together miss together, so this many are taken for one sample. */
    BUNCH = 4,
};

/* Latency rises by the share of the load that is above the throughput. So each kind's
 * backlog_growth is the overload that it catches, and is smaller where a longer trial has less
 * noise. */
static const struct {
    int64_t misses; /* that it is long enough to survive; -1 if it need show nothing */
    int64_t min_requests;
    double lifetimes; /* its least length, in requests end to end */
    double min_s;
    double backlog_growth; /* the rise in latency, in seconds a second, that fails it */
} kinds[] = {
    [TRIAL_COARSE] = {-1, 16, 4, 0.25, 0.2},
    [TRIAL_FULL] = {0, 100, 10, 1, 0.06},
    [TRIAL_CONFIRMATION] = {2, 200, 20, 2, 0.03},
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

static int64_t bunch(const struct trial *trial)
{
    return trial->bunched ? BUNCH : 1;
}

struct trial_size trial_size(const struct trial *trial, const struct plan_goal *goal,
                             double alone_s)
{
    double length_s = fmax(kinds[trial->kind].lifetimes * alone_s, kinds[trial->kind].min_s);
    int64_t requests =
        MAX((int64_t)ceil(length_s * trial->rate_per_s), kinds[trial->kind].min_requests);
    requests <<= trial->extensions;
    int64_t misses = kinds[trial->kind].misses * (INT64_C(1) << (2 * trial->extensions));
    while (misses >= 0 && !attainment_is_shown(goal->attainment, requests, misses)) {
        requests++;
    }
    return (struct trial_size){(int64_t)ceil(WARMUP_LIFETIMES * alone_s * trial->rate_per_s),
                               requests * bunch(trial)};
}

/* A straight line through points, by least squares. */
struct fit {
    struct sample x;
    struct sample y;
    double products;
};

static void fit_add(struct fit *fit, double x, double y)
{
    double x_distance = x - fit->x.mean;
    sample_add(&fit->x, x);
    sample_add(&fit->y, y);
    fit->products += x_distance * (y - fit->y.mean);
}

/* Less `errors` standard errors. 0 when there are too few points to tell. */
static double fit_slope(const struct fit *fit, double errors)
{
    if (fit->x.count < MIN_FIT_POINTS || fit->x.squares == 0) {
        return 0;
    }
    double slope = fit->products / fit->x.squares;
    double unexplained = fdim(fit->y.squares, slope * fit->products) / (fit->x.count - 2);
    return slope - errors * sqrt(unexplained / fit->x.squares);
}

static double backlog_growth(const struct bench_run *run)
{
    struct fit fit = {0};
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = &run->records.items[i];
        if (record->outcome == OUTCOME_OK) {
            fit_add(&fit, clock_to_seconds(record->start_ns),
                    clock_to_seconds(record->end_ns - record->start_ns));
        }
    }
    return fit_slope(&fit, STANDARD_ERRORS);
}

static double served_rate(const struct bench_run *run)
{
    double *ends_s = MEMORY_NEW(double, run->records.count + 1);
    size_t count = 0;
    for (size_t i = 0; i < run->records.count; i++) {
        if (!outcome_is_failure(run->records.items[i].outcome)) {
            ends_s[count++] = clock_to_seconds(run->records.items[i].end_ns);
        }
    }
    statistics_sort(ends_s, count);
    size_t edge = (size_t)((double)count * EDGE_SHARE);
    struct fit fit = {0};
    for (size_t i = edge; i < count - edge; i++) {
        fit_add(&fit, ends_s[i], (double)i);
    }
    free(ends_s);
    return fit_slope(&fit, 0);
}

static struct sample service_times(const struct bench_run *run)
{
    struct sample times = {0};
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = &run->records.items[i];
        if (record->outcome == OUTCOME_OK && record->first_token_ns >= 0) {
            sample_add(&times, clock_to_seconds(record->end_ns - record->first_token_ns));
        }
    }
    return times;
}

static double slack_used(const struct slo *slo, const struct bench_figures *figures)
{
    double most = 0;
    for (int i = 0; i < LATENCY_COUNT; i++) {
        const struct distribution *latency = &figures->latency[i];
        if (slo->limit_ns[i] > 0) {
            most = fmax(most, (latency->p99 - latency->min) /
                                  (clock_to_ms(slo->limit_ns[i]) - latency->min));
        }
    }
    return most;
}

const char *trial_commonest_miss(const struct bench_figures *figures)
{
    const char *name = LIMITED_BY_ERRORS;
    int64_t most = figures->failed;
    for (int i = 0; i < LATENCY_COUNT; i++) {
        if (figures->slo_misses[i] > most) {
            name = latency_name(i);
            most = figures->slo_misses[i];
        }
    }
    return most == 0 && figures->undecided > 0 ? LIMITED_BY_UNMEASURED : name;
}

const char *trial_limit(const struct trial *trial)
{
    switch (trial->state) {
    case TRIAL_BACKLOGGED:
        return LIMITED_BY_BACKLOG;
    case TRIAL_HARNESS_LIMITED:
        return LIMITED_BY_HARNESS;
    case TRIAL_UNMEASURED:
        return LIMITED_BY_UNMEASURED;
    default:
        return trial_failed(trial) ? trial->commonest_miss : NULL;
    }
}

bool trial_saturated(const struct trial *trial)
{
    return trial->backlog_growth > kinds[TRIAL_FULL].backlog_growth;
}

/* Bunches of misses are taken to fall as a Poisson process, whose variance is its mean. */
static enum trial_state judge_misses(const struct plan_goal *goal, int64_t judged, int64_t misses)
{
    double allowed = (1 - goal->attainment) * (double)judged / BUNCH;
    return (double)misses / BUNCH > allowed + STANDARD_ERRORS * sqrt(allowed) + 1
               ? TRIAL_MISSED_CLEARLY
               : TRIAL_MISSED;
}

static enum trial_state find_state(const struct trial *trial, const struct plan_goal *goal,
                                   const struct bench_figures *figures)
{
    bool is_coarse = trial->kind == TRIAL_COARSE;
    int64_t judged = figures->ok + figures->failed;
    int64_t misses = judged - figures->good;
    if (figures->client_faults > 0 || (figures->harness_lagged && !is_coarse)) {
        return TRIAL_HARNESS_LIMITED;
    }
    double needed = goal->attainment * (is_coarse ? 1 - COARSE_MISS_MARGIN : 1);
    if (!(figures->attainment >= needed)) {
        /* A load is not too high because its requests could not be measured. */
        bool may_have_met = figures->undecided > 0 &&
                            (double)(figures->good + figures->undecided) >= needed * (double)judged;
        return may_have_met ? TRIAL_UNMEASURED : judge_misses(goal, judged, misses);
    }
    if (trial->backlog_growth > kinds[trial->kind].backlog_growth) {
        return TRIAL_BACKLOGGED;
    }
    if (trial->kind != TRIAL_CONFIRMATION ||
        attainment_is_shown(goal->attainment, judged / bunch(trial),
                            howmany(misses, bunch(trial)))) {
        return TRIAL_PASSED;
    }
    /* A slightly lower rate is the quicker cure for bunches of slow requests, but none for errors.
     */
    bool extends = !trial->bunched || text_equal(trial->commonest_miss, LIMITED_BY_ERRORS);
    return extends && trial->extensions < MAX_EXTENSIONS ? TRIAL_TO_BE_EXTENDED : TRIAL_UNPROVEN;
}

void trial_judge(struct trial *trial, const struct plan_goal *goal, const struct bench_run *run)
{
    struct bench_figures figures = bench_run_figures(run, &goal->slo);
    trial->commonest_miss = trial_commonest_miss(&figures);
    trial->served_per_s = served_rate(run);
    trial->backlog_growth = backlog_growth(run);
    trial->service_s = service_times(run);
    trial->slack_used = slack_used(&goal->slo, &figures);
    trial->state = find_state(trial, goal, &figures);
    if (trial_failed(trial) && text_equal(trial_limit(trial), LIMITED_BY_UNMEASURED)) {
        trial->state = TRIAL_UNMEASURED;
    }
}
