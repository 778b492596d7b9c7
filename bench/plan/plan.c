#include "bench/plan/plan.h"

#include "bench/plan/fit.h"
#include "bench/plan/runner.h"
#include "bench/plan/search.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"

#include <math.h>

#define MIN_LIFETIME_S 1e-3 /* the first rate is its inverse, which must stay sendable */
#define PROBE_STRIDE 2.0
#define LIGHTEST_LOAD 0.1 /* requests that overlap less than this are as good as alone */

enum {
    LONE_REQUESTS = 6,
    MIN_LONGEST_PROMPT = 256, /* shorter ones differ by too little to time */
    /* A trial with a few errors is made four times as long, and then once more. A load that is
     * still unproven lies on the boundary. */
    EXTENSION = 2,
    MAX_EXTENSIONS = 4,
};

struct planner {
    const struct plan_settings *settings;
    struct plan_result *plan;
    struct runner runner;
    struct traffic sample; /* for probes; and for all else, unless there is a trace */
    struct traffic trace;
    struct question question;
    struct observations observations;
    struct server_model model;
    struct capacity capacity;
    struct search search;
    double lifetime_s; /* of a lone conversation */
};

static struct plan_result begin_result(const struct plan_settings *settings)
{
    struct plan_result plan = plan_result_empty();
    plan.slo = settings->goal.slo;
    plan.attainment = settings->goal.attainment;
    plan.gpus_per_replica = settings->gpus_per_replica;
    plan.gpu_hour_price = settings->gpu_hour_price;
    return plan;
}

static struct traffic whole_trace(const struct plan_settings *settings, const struct load *load)
{
    return settings->keeps_times ? traffic_replay(load, 0, workload_size(load->workload),
                                                  capacity_sample_size(&settings->goal, true))
                                 : (struct traffic){0};
}

static bool probe_alone(struct planner *planner, size_t *sent)
{
    /* The first conversation only warms the target up. */
    const struct traffic *sample = &planner->sample;
    size_t first_count = traffic_stretch(sample, 0, 1).count;
    struct traffic stretch = traffic_stretch(sample, 0, first_count + LONE_REQUESTS);
    struct bench_run run;
    if (!runner_send_alone(&planner->runner, &stretch, LONE_REQUESTS, &run)) {
        return false;
    }
    *sent = stretch.count;
    double conversations = 0;
    for (size_t i = 0; i < sample->count; i++) {
        conversations += !sample->requests[i].follows;
    }
    struct bench_figures figures = bench_run_figures(&run, &planner->plan->slo);
    double alone_s = fmax(figures.latency[LATENCY_E2E].mean * NS_PER_MS / NS_PER_S, MIN_LIFETIME_S);
    double turns = (double)sample->count / conversations;
    planner->lifetime_s = turns * alone_s + (turns - 1) * sample->think_s;
    planner->search.lightest_per_s = LIGHTEST_LOAD / alone_s;
    console_line("alone, a request takes %s", units_duration(clock_from_seconds(alone_s)).text);
    stretch = traffic_stretch(sample, first_count, LONE_REQUESTS);
    stretch.count = MIN(stretch.count, LONE_REQUESTS);
    observations_add(&planner->observations, &run, &stretch, 1 / alone_s);
    bench_run_free(&run);

    int32_t context = planner->runner.load.targets->max_context;
    int64_t longest = MAX(2 * figures.input_tokens / MAX(figures.ok, 1), MIN_LONGEST_PROMPT);
    longest = MIN(longest, context > 1 ? context / 2 : INT32_MAX);
    if (!runner_send_lengths(&planner->runner, (int32_t)longest, &run)) {
        return false;
    }
    observations_add(&planner->observations, &run, NULL, 0);
    bench_run_free(&run);
    return true;
}

static void show(const char *kind, double rate_per_s, const struct bench_run *run,
                 struct trial_verdict verdict)
{
    const char *word = verdict.too_close ? "too close to call" : "held";
    console_line("%s at %s requests/s, %s requests: %s%s", kind, units_number(rate_per_s).text,
                 units_count((int64_t)run->records.count).text,
                 verdict.limited_by != NULL ? "limited by " : "",
                 verdict.limited_by != NULL ? verdict.limited_by : word);
}

static void refit(struct planner *planner)
{
    bool is_first = planner->model.most_running == 0;
    planner->model = fit_model(&planner->observations, is_first ? NULL : &planner->model);
    double guess_per_s = fmax(planner->capacity.rate_per_s, planner->search.lightest_per_s);
    planner->capacity =
        capacity_find(&planner->question, ONE_REPLICA, guess_per_s, planner->search.max_rate_per_s);
    /* Where the margin alone breaks a limit, no load would hold. The trials must then judge it. */
    if (planner->capacity.rate_per_s == 0) {
        planner->model.margin = 0;
        planner->capacity = capacity_find(&planner->question, ONE_REPLICA, guess_per_s,
                                          planner->search.max_rate_per_s);
    }
    console_line("the model, with a median error of %.1f%%, predicts %s requests/s",
                 planner->model.error * 100, units_number(planner->capacity.rate_per_s).text);
}

static void keep_overload(struct planner *planner, struct bench_run *run, double rate_per_s,
                          const char *limit)
{
    run->load.rate_per_s = rate_per_s;
    *ARRAY_ADD(&planner->search.trials) = (struct search_trial){rate_per_s, limit, true};
    *ARRAY_ADD(&planner->plan->points) =
        (struct plan_point){*run, .probe = true, .limited_by = text_copy(limit),
                            .needed_attainment = NAN, .trace_from_s = NAN};
}

/* Doubles the load until the target is plainly overloaded, so that the fit sees its limits. A miss
 * that the fit cannot explain may have been a stall, so it must happen twice. */
static bool probe_under_load(struct planner *planner, size_t sent)
{
    struct search *search = &planner->search;
    double rate_per_s =
        fmin(PROBE_STRIDE * search->lightest_per_s / LIGHTEST_LOAD, search->max_rate_per_s);
    for (bool is_repeat = false;;) {
        struct trial_design design = trial_design_probe(
            &planner->sample, sent, &planner->settings->goal, rate_per_s, planner->lifetime_s);
        sent += design.stretch.count;
        struct bench_run run;
        struct trial_verdict verdict;
        if (!runner_send_trial(&planner->runner, &design, &run, &verdict)) {
            return false;
        }
        const char *limit = verdict.limited_by;
        show("probe", rate_per_s, &run, (struct trial_verdict){limit});
        observations_add(&planner->observations, &run, &design.stretch, design.rate_per_s);
        bool is_last = limit == NULL && rate_per_s >= search->max_rate_per_s;
        if (limit != NULL || is_last) {
            planner->capacity.rate_per_s = rate_per_s / PROBE_STRIDE;
            refit(planner);
            search->predicted_per_s = planner->capacity.rate_per_s;
        }
        if (limit != NULL && (is_repeat || search->predicted_per_s < rate_per_s)) {
            keep_overload(planner, &run, rate_per_s, limit);
            return true;
        }
        bench_run_free(&run);
        if (is_last) {
            return true;
        }
        is_repeat = limit != NULL;
        rate_per_s = fmin(rate_per_s * (is_repeat ? 1 : PROBE_STRIDE), search->max_rate_per_s);
    }
}

static struct plan_point begin_point(const struct planner *planner,
                                     const struct trial_design *design)
{
    struct question question = planner->question;
    question.traffic = &design->stretch;
    double trace_rate_per_s = planner->trace.trace_rate_per_s;
    return (struct plan_point){
        .needed_attainment = design->needed_attainment,
        .trace_from_s =
            trace_rate_per_s > 0 ? design->stretch.requests->at / trace_rate_per_s : NAN,
        .predicted = capacity_forecast(&question, design->rate_per_s, ONE_REPLICA),
    };
}

/* Whether the latest fit explains the trial. How long each answer turned out is chance, so a
 * difference stands only if it remains when the model is given just what was served. */
static enum agreement explains(const struct planner *planner, const struct trial_design *design,
                               const struct bench_run *run)
{
    struct question question = planner->question;
    question.traffic = &design->stretch;
    enum agreement agreement = trial_agreement(&question, design->rate_per_s, run);
    if (agreement == TARGET_AGREES || bench_run_figures(run, &planner->plan->slo).failed > 0) {
        return agreement;
    }
    question.traffic = &planner->observations.items[planner->observations.count - 1].served;
    return trial_agreement(&question, 1, run);
}

static bool try_rate(struct planner *planner, double rate_per_s)
{
    const struct plan_goal *goal = &planner->settings->goal;
    struct trial_verdict verdict = {.too_close = true};
    struct trial_design design = {0};
    struct plan_point *point = NULL;
    for (int extensions = 0; verdict.too_close; extensions += EXTENSION) {
        design = trial_design(&planner->question, rate_per_s, planner->lifetime_s,
                              search_passes(&planner->search, rate_per_s), extensions);
        struct plan_point made = begin_point(planner, &design);
        if (!runner_send_trial(&planner->runner, &design, &made.run, &verdict)) {
            return false;
        }
        if (verdict.too_close && extensions == MAX_EXTENSIONS) {
            verdict = (struct trial_verdict){LIMITED_BY_ERRORS};
        }
        show("trial", rate_per_s, &made.run, verdict);
        made.met = verdict.limited_by == NULL && !verdict.too_close;
        made.limited_by = text_copy(verdict.limited_by);
        made.agreed = trial_agreement(&(struct question){&planner->model, &design.stretch, goal},
                                      rate_per_s, &made.run) == TARGET_AGREES;
        point = ARRAY_ADD(&planner->plan->points);
        *point = made;
    }
    observations_add(&planner->observations, &point->run, &design.stretch, rate_per_s);
    refit(planner);
    planner->search.margin = planner->model.margin;
    planner->search.predicted_limit = planner->capacity.limited_by;
    search_add(&planner->search, (struct search_trial){rate_per_s, verdict.limited_by},
               planner->capacity.rate_per_s, explains(planner, &design, &point->run));
    return true;
}

/* The ending of a search that was not cut short. */
static enum plan_ending ending_of(const struct search *search)
{
    const struct search_trial *failure = search_failure(search);
    if (failure == NULL) {
        return PLAN_REACHED_LIMIT;
    }
    bool has_answer = !isnan(search_answer(search));
    /* Lag in an overload is no matter when the model finds the target's own limit below it. */
    bool is_found = !search_is_by_trials(search) && search->predicted_per_s < failure->rate_per_s;
    if (text_equal(failure->limited_by, LIMITED_BY_HARNESS) && !is_found) {
        return PLAN_HARNESS_GAVE_OUT;
    }
    return has_answer ? PLAN_BRACKETED : PLAN_NO_LOAD_MEETS_SLO;
}

static void conclude(struct planner *planner, bool finished)
{
    struct plan_result *plan = planner->plan;
    const struct search *search = &planner->search;
    const struct search_trial *failure = search_failure(search);
    plan->ending = finished ? ending_of(search) : plan->ending;
    plan->requests_per_s = search_answer(search);
    plan->by_trials = planner->model.most_running > 0 && search_is_by_trials(search);
    if (failure != NULL) {
        bool model_knows = !plan->by_trials && planner->capacity.limited_by != NULL;
        bool is_ours = text_equal(failure->limited_by, LIMITED_BY_HARNESS);
        plan->failing_requests_per_s = is_ours ? NAN : failure->rate_per_s;
        plan->limited_by =
            text_copy(model_knows ? planner->capacity.limited_by : failure->limited_by);
    }
    for (size_t i = 0; finished && i < plan->points.count; i++) {
        struct plan_point *point = &plan->points.items[i];
        point->confirmation = point->met && point->run.load.rate_per_s == plan->requests_per_s;
    }
    if (!finished && plan->requests_per_s > 0) {
        text_list_add(&planner->runner.result->notes,
                      "The best rate passed one trial, but the search ended before it was "
                      "confirmed.");
    }
    if (planner->runner.repeated_rows) {
        text_list_add(&planner->runner.result->notes,
                      "Some rows of the dataset were sent more than once. They may have hit the "
                      "server's prefix cache, which flatters it.");
    }
    /* A model of a target that was never overloaded knows none of its limits. */
    plan->has_model = failure != NULL && planner->capacity.limited_by != NULL &&
                      planner->capacity.rate_per_s > 0 &&
                      (plan->ending == PLAN_BRACKETED || plan->ending == PLAN_REACHED_LIMIT);
    if (plan->has_model) {
        plan->model = planner->model;
        plan->predicted_requests_per_s = planner->capacity.rate_per_s;
        if (plan->ending == PLAN_BRACKETED) {
            plan->model.correction = plan->requests_per_s / planner->capacity.rate_per_s;
        }
    }
}

void plan_run(const struct plan_settings *settings, const struct load *base, struct result *result)
{
    result->plan = begin_result(settings);
    struct planner planner = {
        .settings = settings,
        .plan = &result->plan,
        .runner = {*base, &settings->goal, result, clock_now_ns() + settings->time_limit_ns},
        .sample = traffic_sample(base, capacity_sample_size(&settings->goal, false)),
        .trace = whole_trace(settings, base),
        .search = {.max_rate_per_s = settings->max_rate_per_s},
    };
    planner.runner.load.max_error_rate = 1 - settings->goal.attainment;
    planner.question = (struct question){
        &planner.model, settings->keeps_times ? &planner.trace : &planner.sample, &settings->goal};
    size_t sent = 0;
    bool going = probe_alone(&planner, &sent) && probe_under_load(&planner, sent);
    double rate_per_s = 0;
    while (going && search_next(&planner.search, &rate_per_s)) {
        going = try_rate(&planner, rate_per_s);
    }
    conclude(&planner, going);
    sizing_fill(&result->plan, base, planner.question.traffic, &settings->demand);
    free(planner.search.trials.items);
    observations_free(&planner.observations);
    runner_free(&planner.runner);
    traffic_free(&planner.sample);
    traffic_free(&planner.trace);
}

void plan_predict(const struct plan_settings *settings, const struct load *base,
                  const struct plan_result *saved, struct result *result)
{
    struct plan_result *plan = &result->plan;
    *plan = begin_result(settings);
    plan->has_model = true;
    plan->model = saved->model;
    plan->by_trials = saved->by_trials;
    struct traffic traffic =
        settings->keeps_times ? whole_trace(settings, base)
                              : traffic_sample(base, capacity_sample_size(&settings->goal, false));
    struct capacity capacity =
        capacity_find(&(struct question){&plan->model, &traffic, &settings->goal}, ONE_REPLICA,
                      fmax(saved->predicted_requests_per_s, 1), settings->max_rate_per_s);
    bool holds = capacity.rate_per_s > 0;
    plan->ending = holds ? PLAN_PREDICTED : PLAN_NO_LOAD_MEETS_SLO;
    plan->predicted_requests_per_s = holds ? capacity.rate_per_s : NAN;
    plan->requests_per_s = plan->predicted_requests_per_s * plan->model.correction;
    plan->limited_by = text_copy(capacity.limited_by);
    sizing_fill(plan, base, &traffic, &settings->demand);
    traffic_free(&traffic);
}
