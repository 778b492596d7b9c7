#include "bench/plan/plan.h"

#include "bench/load/run.h"
#include "bench/plan/search.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/process.h"
#include "lib/base/units.h"
#include "reports/result/assessment.h"

#include <math.h>

#define MIN_REQUEST_S 1e-3 /* the first rate is its inverse, which must stay sendable */

enum {
    LONE_REQUESTS = 6, /* only for a first rate, and to see that any request can meet the SLO */
    /* One stall of this machine should not decide the answer. */
    TRIES_WHEN_LAGGING = 2,
};

struct planner {
    const struct plan_settings *settings;
    struct result *result;
    struct load load;
    struct search search;
    int64_t deadline_ns;
    enum halt halt; /* of the last run */
};

static bool is_too_close(const struct trial *trial)
{
    return trial->state == TRIAL_TO_BE_EXTENDED || trial->state == TRIAL_UNPROVEN;
}

static void add_point(struct plan_result *plan, struct bench_run *run, const struct trial *trial)
{
    *ARRAY_ADD(&plan->points) = (struct plan_point){
        .run = *run,
        .met = trial->state == TRIAL_PASSED,
        .confirmation = trial->kind == TRIAL_CONFIRMATION,
        .limited_by = is_too_close(trial) ? NULL : text_copy(trial_limit(trial)),
    };
}

/* For a run that was no trial. */
static void add_failed_run(struct plan_result *plan, struct bench_run *run, const char *limit)
{
    *ARRAY_ADD(&plan->points) = (struct plan_point){.run = *run, .limited_by = text_copy(limit)};
}

static bool targets_recover(const struct load *load)
{
    /* A target that is still at work on requests that were given up gets twice the usual time. */
    struct liveness_settings settings = load_liveness_settings(load);
    settings.timeout_ns *= 2;
    settings.rate_limit_patience_ns = settings.timeout_ns;
    settings.busy_patience_ns = settings.timeout_ns;
    settings.error_patience_ns = settings.timeout_ns;
    bool answering = true;
    for (size_t i = 0; answering && i < load->target_count; i++) {
        answering = liveness_run(&load->targets[i], &settings) == LIVENESS_ALIVE;
    }
    return answering;
}

/* Runs the load, and lets the target drain. False, with the ending set, when the plan is over. */
static bool run_and_drain(struct planner *planner, struct bench_run *run)
{
    enum halt halt = run_load(&planner->load, run);
    planner->load.seed++;
    /* Every request has ended, but the target may still be at work on those that were given up. */
    bool gave_up = halt == HALT_WEDGED || halt == HALT_DEAD;
    for (size_t i = 0; i < run->failures.count; i++) {
        gave_up |= run->failures.items[i].outcome == OUTCOME_HANG;
    }
    bool usable = !gave_up || targets_recover(&planner->load);
    if (process_interrupted()) {
        planner->result->plan.ending = PLAN_INTERRUPTED;
        return false;
    }
    if (!usable) {
        planner->result->plan.ending = PLAN_TARGET_FAILED;
    }
    planner->halt = halt;
    return usable;
}

/* Ends the plan over a run that shows nothing about the target, and keeps that as evidence. */
static void end_early(struct planner *planner, struct bench_run *run, enum plan_ending ending)
{
    struct result *result = planner->result;
    struct measured_run measured = {run, bench_run_figures(run, &result->plan.slo)};
    measured.figures.harness_lagged = false;
    measured_run_list_invalid(&measured, &result->invalid_reasons);
    for (int i = 0; i < LATENCY_COUNT; i++) {
        if (result->plan.slo.limit_ns[i] > 0 && measured.figures.unmeasured[i] > 0) {
            text_list_add(&result->invalid_reasons,
                          "the SLO limits %s, which could not be measured for %s of %s requests",
                          latency_name(i), units_count(measured.figures.unmeasured[i]).text,
                          units_count(measured.figures.ok).text);
        }
    }
    const char *limit = ending == PLAN_UNMEASURED ? LIMITED_BY_UNMEASURED : LIMITED_BY_HARNESS;
    result->plan.ending = ending;
    add_failed_run(&result->plan, run, limit);
}

/* Whether a run that went to its end is invalid all the same, as when its answers had no text. */
static bool shows_nothing(const struct planner *planner, const struct bench_run *run)
{
    bool spoilt = run->invalid_reasons.count > 0 &&
                  (planner->halt == HALT_NONE || planner->halt == HALT_TOLD_TO_WAIT);
    return spoilt || bench_run_figures(run, &planner->result->plan.slo).key_refused;
}

/* Keeps the run that the target did not survive, as evidence. An interrupted one shows nothing. */
static void keep_last_run(struct plan_result *plan, struct bench_run *run)
{
    if (plan->ending == PLAN_TARGET_FAILED) {
        add_failed_run(plan, run, LIMITED_BY_ERRORS);
    } else {
        bench_run_free(run);
    }
}

/* How long the quickest request could have queued without missing a limit. */
static double patience_s(const struct slo *slo, const struct bench_figures *alone)
{
    static const enum latency lengthened[] = {LATENCY_TTFT, LATENCY_E2E};
    double least_ms = INFINITY;
    for (size_t i = 0; i < COUNT_OF(lengthened); i++) {
        int64_t limit_ns = slo->limit_ns[lengthened[i]];
        if (limit_ns > 0) {
            least_ms = fmin(least_ms, clock_to_ms(limit_ns) - alone->latency[lengthened[i]].min);
        }
    }
    return least_ms * NS_PER_MS / NS_PER_S;
}

/* Times a few requests one at a time. If all of those miss the SLO, so will any load. */
static bool try_alone(struct planner *planner)
{
    struct plan_result *plan = &planner->result->plan;
    struct load *load = &planner->load;
    double cancel_share = load->cancel_share;
    load->cancel_share = 0;
    load->concurrency = 1;
    load->warmup.requests = 1;
    load->requests = LONE_REQUESTS;
    struct bench_run run;
    if (!run_and_drain(planner, &run)) {
        keep_last_run(plan, &run);
        return false;
    }
    struct bench_figures figures = bench_run_figures(&run, &plan->slo);
    if (planner->halt == HALT_CLIENT_FAULT) {
        end_early(planner, &run, PLAN_HARNESS_GAVE_OUT);
        return false;
    }
    if (shows_nothing(planner, &run) || (figures.good == 0 && figures.undecided > 0)) {
        end_early(planner, &run, PLAN_UNMEASURED);
        return false;
    }
    if (figures.good == 0) {
        bool our_fault = figures.harness_lagged;
        const char *limit = our_fault ? LIMITED_BY_HARNESS : trial_commonest_miss(&figures);
        plan->ending = our_fault ? PLAN_HARNESS_GAVE_OUT : PLAN_NO_LOAD_MEETS_SLO;
        plan->limited_by = text_copy(limit);
        add_failed_run(plan, &run, limit);
        return false;
    }
    double alone_ms = figures.latency[LATENCY_E2E].mean;
    planner->search.alone_s = fmax(alone_ms * NS_PER_MS / NS_PER_S, MIN_REQUEST_S);
    planner->search.queueing.patience_s = patience_s(&plan->slo, &figures);
    console_line("alone, a request takes %s",
                 units_duration(clock_from_seconds(planner->search.alone_s)).text);
    bench_run_free(&run);
    load->cancel_share = cancel_share;
    load->concurrency = 0;
    load->exact_rate = true;
    return true;
}

static void show_trial(const struct trial *trial, const struct bench_run *run)
{
    static const char *const names[] = {
        [TRIAL_COARSE] = "coarse trial",
        [TRIAL_FULL] = "trial",
        [TRIAL_CONFIRMATION] = "confirmation",
    };
    const char *limit = is_too_close(trial) ? NULL : trial_limit(trial);
    const char *word = is_too_close(trial) ? "too close to call" : "held";
    console_line("%s at %s requests/s, %s requests: %s%s", names[trial->kind],
                 units_number(trial->rate_per_s).text,
                 units_count((int64_t)run->records.count).text, limit != NULL ? "limited by " : "",
                 limit != NULL ? limit : word);
}

static bool size_load(struct planner *planner, struct trial *trial)
{
    struct load *load = &planner->load;
    /* A conversation's later turns trail its start, so it takes that much longer to settle. */
    double turns = workload_turns(load->workload, load->first_item);
    double life_s =
        turns * planner->search.alone_s + (turns - 1) * clock_to_seconds(load->think_ns);
    struct trial_size size = trial_size(trial, &planner->settings->goal, life_s);
    load->rate_per_s = trial->rate_per_s;
    load->warmup.requests = size.warmup_requests;
    /* Cancelled requests are not judged; twice as many are allowed for, as they fall by chance. */
    double judged_share = (1 - load->cancel_share) * (1 - load->cancel_share);
    load->requests = (int64_t)ceil((double)size.requests / judged_share);
    double length_s = (double)(load->warmup.requests + load->requests) / load->rate_per_s;
    if (length_s <= clock_to_seconds(planner->deadline_ns - clock_now_ns())) {
        return true;
    }
    if (trial->bunched) {
        trial->bunched = false;
        text_list_add(
            &planner->result->notes,
            "A confirmation was shortened to fit --time-limit, so luck had more say in it.");
        return size_load(planner, trial);
    }
    planner->result->plan.ending = PLAN_REACHED_LIMIT;
    text_list_add(&planner->result->notes,
                  "The search stopped because its next trial, of %.0f s, would pass --time-limit. "
                  "Raise that, or lower --attainment for shorter trials.",
                  length_s);
    return false;
}

static bool try_rate(struct planner *planner, struct trial trial)
{
    struct plan_result *plan = &planner->result->plan;
    struct bench_run run = {0};
    int tries = 0;
    bool is_ours = false;
    do {
        bench_run_free(&run);
        if (!size_load(planner, &trial)) {
            return false;
        }
        if (!run_and_drain(planner, &run)) {
            keep_last_run(plan, &run);
            return false;
        }
        trial_judge(&trial, &planner->settings->goal, &run);
        if (planner->halt == HALT_CLIENT_FAULT || shows_nothing(planner, &run)) {
            trial.state =
                planner->halt == HALT_CLIENT_FAULT ? TRIAL_HARNESS_LIMITED : TRIAL_UNMEASURED;
        }
        show_trial(&trial, &run);
        is_ours = trial.state == TRIAL_HARNESS_LIMITED || trial.state == TRIAL_UNMEASURED;
    } while (is_ours && ++tries < TRIES_WHEN_LAGGING);
    /* A coarse trial may only have overshot. Else a lower rate would find this machine's limit. */
    if (planner->halt == HALT_CLIENT_FAULT && trial.kind != TRIAL_COARSE) {
        end_early(planner, &run, PLAN_HARNESS_GAVE_OUT);
        return false;
    }
    if (trial.state == TRIAL_UNMEASURED) {
        end_early(planner, &run, PLAN_UNMEASURED);
        return false;
    }
    *ARRAY_ADD(&planner->search.trials) = trial;
    if (trial.kind == TRIAL_COARSE) {
        bench_run_free(&run);
    } else {
        add_point(plan, &run, &trial);
    }
    return true;
}

static void conclude(const struct planner *planner)
{
    struct plan_result *plan = &planner->result->plan;
    struct bracket bracket = search_bracket(&planner->search);
    if (bracket.failing != NULL) {
        plan->failing_requests_per_s = search_missed_rate(&planner->search);
        plan->limited_by = text_copy(trial_limit(bracket.failing));
    }
    if (bracket.passing == NULL) {
        return;
    }
    plan->requests_per_s = bracket.passing->rate_per_s;
    if (bracket.passing->kind != TRIAL_CONFIRMATION) {
        text_list_add(&planner->result->notes, "The best rate passed one trial, but the search "
                                               "ended before a longer one could confirm it.");
    }
}

static double gap_variance(const struct load *load)
{
    return load->arrival->uses_burstiness ? 1 / load->burstiness : load->arrival->is_random;
}

void plan_run(const struct plan_settings *settings, const struct load *base, struct result *result)
{
    struct plan_result *plan = &result->plan;
    *plan = (struct plan_result){
        .slo = settings->goal.slo,
        .attainment = settings->goal.attainment,
        .requests_per_s = NAN,
        .failing_requests_per_s = NAN,
        .concurrency = NAN,
        .output_tokens_per_s = NAN,
        .input_tokens_per_s = NAN,
        .demand_per_s = settings->demand_per_s,
        .headroom = settings->headroom,
        .gpus_per_replica = settings->gpus_per_replica,
        .gpu_hour_price = settings->gpu_hour_price,
    };
    struct planner planner = {
        .settings = settings,
        .result = result,
        .load = *base,
        .search.max_rate_per_s = settings->max_rate_per_s,
        .search.queueing = {gap_variance(base), .miss_share = 1 - settings->goal.attainment},
        .deadline_ns = clock_now_ns() + settings->time_limit_ns,
    };
    planner.load.max_error_rate = 1 - settings->goal.attainment;
    bool searching = try_alone(&planner);
    struct trial next;
    while (searching && search_next(&planner.search, &next, &plan->ending)) {
        searching = try_rate(&planner, next);
    }
    conclude(&planner);
    plan_result_derive(plan);
    free(planner.search.trials.items);
}
