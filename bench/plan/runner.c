#include "bench/plan/runner.h"

#include "bench/load/run.h"
#include "lib/base/clock.h"
#include "lib/base/process.h"
#include "reports/result/assessment.h"

#include <math.h>

enum {
    TRIES_WHEN_LAGGING = 2, /* one stall of this machine should not decide the answer */
    LENGTH_PROBES = 6,
    LENGTH_PROBE_ANSWER_TOKENS = 8,
    LENGTH_PROBE_RANGE = 8, /* the longest prompt over the shortest */
};

void runner_free(struct runner *runner)
{
    free(runner->sent_rows.items);
}

static bool targets_recover(const struct load *load)
{
    /* A target that is still at work on requests that were given up gets twice the usual time. */
    struct liveness_settings settings = load_liveness_settings(load);
    settings.timeout_ns *= 2;
    settings.rate_limit_patience_ns = settings.timeout_ns;
    settings.busy_patience_ns = settings.timeout_ns;
    settings.error_patience_ns = settings.timeout_ns;
    return liveness_run(load->targets, &settings) == LIVENESS_ALIVE;
}

/* Keeps the run as evidence. */
static bool end_plan(struct runner *runner, struct bench_run *run, enum plan_ending ending,
                     const char *limit)
{
    runner->result->plan.ending = ending;
    *ARRAY_ADD(&runner->result->plan.points) = (struct plan_point){
        *run, .limited_by = text_copy(limit), .needed_attainment = NAN, .trace_from_s = NAN};
    return false;
}

/* Over a run that shows nothing about the target. */
static bool end_without_verdict(struct runner *runner, struct bench_run *run, const char *limit)
{
    struct result *result = runner->result;
    struct measured_run measured = {run, bench_run_figures(run, &runner->goal->slo)};
    measured.figures.harness_lagged = false;
    measured_run_list_invalid(&measured, &result->invalid_reasons);
    for (int i = 0; i < LATENCY_COUNT; i++) {
        if (runner->goal->slo.limit_ns[i] > 0 && measured.figures.unmeasured[i] > 0) {
            text_list_add(&result->invalid_reasons,
                          "the SLO limits %s, which could not be measured for %s of %s requests",
                          latency_name(i), units_count(measured.figures.unmeasured[i]).text,
                          units_count(measured.figures.ok).text);
        }
    }
    bool is_ours = text_equal(limit, LIMITED_BY_HARNESS);
    return end_plan(runner, run, is_ours ? PLAN_HARNESS_GAVE_OUT : PLAN_UNMEASURED, limit);
}

/* Sets `spoilt` to what the run was limited by if it shows nothing about the target, else NULL. */
static bool run_and_drain(struct runner *runner, struct load load, struct bench_run *run,
                          const char **spoilt)
{
    enum halt halt = run_load(&load, run);
    runner->load.salt = load.salt;
    runner->load.suspect = load.suspect;
    runner->load.additions_cleared = load.additions_cleared;
    /* Every request has ended, but the target may still be at work on those that were given up. */
    bool gave_up =
        halt == HALT_WEDGED || halt == HALT_DEAD || bench_run_count(run, OUTCOME_HANG, 0) > 0;
    bool usable = !gave_up || targets_recover(&load);
    if (process_interrupted()) {
        runner->result->plan.ending = PLAN_INTERRUPTED;
        bench_run_free(run);
        return false;
    }
    /* A run that went to its end may be invalid all the same, as when its answers had no text. */
    bool is_invalid =
        run->invalid_reasons.count > 0 && (halt == HALT_NONE || halt == HALT_TOLD_TO_WAIT);
    *spoilt = is_invalid || bench_run_figures(run, &runner->goal->slo).key_refused
                  ? LIMITED_BY_UNMEASURED
                  : NULL;
    *spoilt = halt == HALT_CLIENT_FAULT ? LIMITED_BY_HARNESS : *spoilt;
    return usable || end_plan(runner, run, PLAN_TARGET_FAILED, LIMITED_BY_ERRORS);
}

static void note_rows(struct runner *runner, const struct load *load)
{
    int64_t rows = workload_is_trace(load->workload) ? 0 : workload_size(load->workload);
    while (runner->sent_rows.count < (size_t)rows) {
        *ARRAY_ADD(&runner->sent_rows) = false;
    }
    for (int64_t i = 0; rows > 0 && i < load->script_count; i++) {
        bool *sent = &runner->sent_rows.items[load->script[i].item % rows];
        runner->repeated_rows |= *sent;
        *sent = true;
    }
}

static bool send_stretch(struct runner *runner, struct load load, const struct traffic *stretch,
                         struct bench_run *run, const char **spoilt)
{
    struct scripted_item *script =
        traffic_script(stretch, load.rate_per_s > 0 ? load.rate_per_s : 1, &load.script_count);
    load.script = script;
    note_rows(runner, &load);
    bool goes_on = run_and_drain(runner, load, run, spoilt);
    free(script);
    return goes_on;
}

static struct load lone_load(const struct runner *runner)
{
    struct load load = runner->load;
    load.cancel_share = 0;
    load.think = (struct spread){0};
    load.think_ns = 0;
    load.concurrency = 1;
    return load;
}

bool runner_send_alone(struct runner *runner, const struct traffic *stretch, int64_t requests,
                       struct bench_run *run)
{
    struct load load = lone_load(runner);
    load.warmup.requests = 1;
    load.requests = requests;
    const char *spoilt = NULL;
    if (!send_stretch(runner, load, stretch, run, &spoilt)) {
        return false;
    }
    struct bench_figures figures = bench_run_figures(run, &runner->goal->slo);
    if (spoilt != NULL || (figures.good == 0 && figures.undecided > 0)) {
        return end_without_verdict(runner, run, spoilt != NULL ? spoilt : LIMITED_BY_UNMEASURED);
    }
    if (figures.good > 0) {
        return true;
    }
    struct timings timings = timings_of_run(run);
    const char *limit = timings_tally(timings, &runner->goal->slo).commonest_miss;
    free(timings.items);
    limit = figures.harness_lagged ? LIMITED_BY_HARNESS : limit;
    runner->result->plan.limited_by = text_copy(limit);
    return end_plan(runner, run,
                    figures.harness_lagged ? PLAN_HARNESS_GAVE_OUT : PLAN_NO_LOAD_MEETS_SLO, limit);
}

bool runner_send_lengths(struct runner *runner, int32_t longest_tokens, struct bench_run *run)
{
    struct load load = lone_load(runner);
    struct workload_settings settings = {
        .input_tokens = {longest_tokens / LENGTH_PROBE_RANGE + 1, longest_tokens},
        .output_tokens = {LENGTH_PROBE_ANSWER_TOKENS, LENGTH_PROBE_ANSWER_TOKENS},
        .stream = load.stream,
        .tokenizer = load.tokenizer,
    };
    struct workload *workload = workload_create(&settings, &(struct error){0});
    *run = (struct bench_run){0};
    if (workload == NULL) {
        return true;
    }
    load.workload = workload;
    load.requests = LENGTH_PROBES;
    bool goes_on = run_and_drain(runner, load, run, &(const char *){NULL});
    workload_destroy(workload);
    return goes_on;
}

static bool fits_time_limit(struct runner *runner, const struct trial_design *design)
{
    const struct traffic *stretch = &design->stretch;
    double length_s =
        (stretch->requests[stretch->count - 1].at - stretch->requests->at) / design->rate_per_s;
    if (length_s <= clock_to_seconds(runner->deadline_ns - clock_now_ns())) {
        return true;
    }
    runner->result->plan.ending = PLAN_REACHED_LIMIT;
    text_list_add(&runner->result->notes,
                  "The search stopped because its next trial, of %.0f s, would pass --time-limit. "
                  "Raise that, or lower --attainment for shorter trials.",
                  length_s);
    return false;
}

bool runner_send_trial(struct runner *runner, const struct trial_design *design,
                       struct bench_run *run, struct trial_verdict *verdict)
{
    struct load load = runner->load;
    load.rate_per_s = design->rate_per_s;
    *run = (struct bench_run){0};
    const char *spoilt = NULL;
    bool is_ours = true;
    for (int tries = 0; is_ours && tries < TRIES_WHEN_LAGGING; tries++) {
        bench_run_free(run);
        load.salt = runner->load.salt;
        if (!fits_time_limit(runner, design) ||
            !send_stretch(runner, load, &design->stretch, run, &spoilt)) {
            return false;
        }
        *verdict = spoilt != NULL ? (struct trial_verdict){spoilt}
                                  : trial_judge(design, runner->goal, run);
        is_ours = text_equal(verdict->limited_by, LIMITED_BY_HARNESS) ||
                  text_equal(verdict->limited_by, LIMITED_BY_UNMEASURED);
    }
    /* Lag may pass at a lower load. With a lack of descriptors, that would only find their limit.
     */
    return (spoilt == NULL && !text_equal(verdict->limited_by, LIMITED_BY_UNMEASURED)) ||
           end_without_verdict(runner, run, verdict->limited_by);
}
