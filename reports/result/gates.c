#include "reports/result/gates.h"

#include "reports/result/requirement.h"

#include <math.h>

enum {
    MAX_NAMED_URLS = 3
};

static void append_failed_urls(struct buffer *summary, const struct bench_run *run)
{
    struct text_list urls = {0};
    for (size_t i = 0; i < run->failures.count; i++) {
        const char *url = run->failures.items[i].url;
        if (url != NULL && !text_list_has(&urls, url)) {
            text_list_add(&urls, "%s", url);
        }
    }
    if (urls.count > MAX_NAMED_URLS) {
        buffer_printf(summary, ", at %zu URLs", urls.count);
    } else if (urls.count > 0) {
        buffer_append_text(summary, ", at ");
        text_list_join(summary, &urls, " and ");
    }
    text_list_free(&urls);
}

static enum verdict judge_requests(const struct measured_run *measured, double max_error_rate,
                                   struct buffer *summary)
{
    const struct bench_figures *figures = &measured->figures;
    int64_t finished = figures->ok + figures->failed;
    int64_t proven = figures->failed - figures->client_faults;
    if (finished == 0) {
        buffer_append_text(summary, "no request ran to its end");
        return VERDICT_INCONCLUSIVE;
    }
    if (figures->key_refused) {
        buffer_append_text(summary, "every request got HTTP 401 or 403");
        return VERDICT_INCONCLUSIVE;
    }
    buffer_printf(summary, "%s of %s request%s failed", units_count(figures->failed).text,
                  units_count(finished).text, text_plural((size_t)finished));
    const char *separator = ": ";
    for (int i = 0; i < OUTCOME_COUNT; i++) {
        if (outcome_is_failure(i) && figures->outcomes[i] > 0) {
            buffer_printf(summary, "%s%s %s", separator, units_count(figures->outcomes[i]).text,
                          outcome_name(i));
            separator = ", ";
        }
    }
    append_failed_urls(summary, measured->run);
    if (max_error_rate > 0) {
        buffer_printf(summary, " (%s, with %s allowed)",
                      metric_text(UNIT_SHARE, figures->error_rate).text,
                      metric_text(UNIT_SHARE, max_error_rate).text);
    }
    /* No allowance lets a dead server pass. */
    if ((double)proven / (double)finished > max_error_rate || proven == finished) {
        return VERDICT_FAIL;
    }
    if (figures->client_faults > 0) {
        buffer_printf(summary, ", %s of them through the harness's fault",
                      units_count(figures->client_faults).text);
        return VERDICT_INCONCLUSIVE;
    }
    return VERDICT_PASS;
}

static int severity(enum verdict verdict)
{
    return (verdict == VERDICT_FAIL) * 2 + (verdict == VERDICT_INCONCLUSIVE);
}

/* "at 16 streams, run 2 of 5: ", with only the parts that tell runs apart. */
static void append_place(struct buffer *out, const struct assessment *assessment,
                         const struct load_group *group, size_t index)
{
    if (assessment->loads.count > 1) {
        buffer_printf(out, "at %s%s", offered_load_text(&group->load).text,
                      group->count > 1 ? ", " : ": ");
    }
    if (group->count > 1) {
        buffer_printf(out, "run %zu of %zu: ", index + 1, group->count);
    }
}

/* Every run must pass a gate. Without a requirement, the gate is the error rate. */
static void judge_gate(struct assessment *assessment, const char *id,
                       const struct requirement *requirement)
{
    double max_error_rate = assessment->result->bench.gate.max_error_rate;
    bool lacks_slo = requirement != NULL && !slo_is_set(&assessment->result->bench.gate.slo) &&
                     (requirement->metric.field.traits & METRIC_UNDER_SLO) != 0;
    const char *passed = requirement != NULL  ? "met in each"
                         : max_error_rate > 0 ? "few enough failed in each"
                                              : "none failed in any";
    struct check_entry *entry = check_result_add(&assessment->gates, id, VERDICT_PASS,
                                                 "%s of %zu runs", passed, assessment->runs.count);
    for (size_t load = 0; load < assessment->loads.count; load++) {
        const struct load_group *group = &assessment->loads.items[load];
        for (size_t i = 0; i < group->count; i++) {
            struct buffer summary = {0};
            append_place(&summary, assessment, group, i);
            enum verdict verdict =
                requirement != NULL
                    ? requirement_judge(requirement, &group->runs[i],
                                        &assessment->result->bench.gate.slo, &summary)
                    : judge_requests(&group->runs[i], max_error_rate, &summary);
            if (lacks_slo) {
                buffer_append_text(&summary, ", with no --slo to meet");
            }
            if (verdict != VERDICT_PASS && assessment->runs.count > 1) {
                text_list_add(&entry->evidence.observed, "%s", buffer_text(&summary));
            }
            if (severity(verdict) > severity(entry->verdict) || assessment->runs.count == 1) {
                entry->verdict = verdict;
                free(entry->summary);
                entry->summary = buffer_take(&summary);
            }
            buffer_free(&summary);
        }
    }
    if (entry->evidence.observed.count == 1) {
        text_list_free(&entry->evidence.observed);
    }
}

static void list_invalid_runs(struct assessment *assessment, const struct load_group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        struct text_list reasons = {0};
        struct buffer place = {0};
        measured_run_list_invalid(&group->runs[i], &reasons);
        append_place(&place, assessment, group, i);
        for (size_t j = 0; j < reasons.count; j++) {
            if (!text_list_has(&assessment->result->invalid_reasons, reasons.items[j])) {
                text_list_add(&assessment->invalid_reasons, "%s%s", buffer_text(&place),
                              reasons.items[j]);
            }
        }
        buffer_free(&place);
        text_list_free(&reasons);
    }
}

static void judge_validity(struct assessment *assessment)
{
    const struct text_list *reasons = &assessment->invalid_reasons;
    if (reasons->count == 0) {
        double lag_ms = 0;
        for (size_t i = 0; i < assessment->runs.count; i++) {
            const struct bench_figures *figures = &assessment->runs.items[i].figures;
            if (figures->tails_lagged) {
                lag_ms = fmax(lag_ms, fmax(figures->send_lag.p99, figures->read_lag.p99));
            }
        }
        check_result_add(&assessment->gates, GATE_VALIDITY, VERDICT_PASS,
                         lag_ms > 0
                             ? "the harness kept up, but for rare delays that may add %s to a p99"
                             : "the harness kept up, so the figures are the target's",
                         metric_text(UNIT_MS, lag_ms).text);
        return;
    }
    struct check_entry *entry = check_result_add(&assessment->gates, GATE_VALIDITY,
                                                 VERDICT_INCONCLUSIVE, "%s", reasons->items[0]);
    for (size_t i = 1; i < reasons->count; i++) {
        text_list_add(&entry->evidence.observed, "%s", reasons->items[i]);
    }
}

/* Missing the SLO fails nothing by itself, but a limit that no request was held to must not pass.
 */
static void judge_slo_evidence(struct assessment *assessment)
{
    for (size_t i = 0; i < assessment->runs.count; i++) {
        enum latency latency = bench_figures_unmeasured_limit(&assessment->runs.items[i].figures,
                                                              &assessment->result->bench.gate.slo);
        if (latency != LATENCY_COUNT) {
            check_result_add(&assessment->gates, GATE_SLO, VERDICT_INCONCLUSIVE,
                             "the SLO limits %s, which could be measured for no request",
                             latency_name(latency));
            return;
        }
    }
}

void gates_judge_bench(struct assessment *assessment)
{
    const struct text_list *requirements = &assessment->result->bench.gate.requirements;
    for (size_t i = 0; i < assessment->loads.count; i++) {
        list_invalid_runs(assessment, &assessment->loads.items[i]);
    }
    if (assessment->runs.count == 0 && assessment->invalid_reasons.count == 0) {
        text_list_add(&assessment->invalid_reasons, "nothing was measured");
    }
    judge_validity(assessment);
    if (assessment->runs.count == 0) {
        return;
    }
    judge_gate(assessment, GATE_REQUESTS, NULL);
    judge_slo_evidence(assessment);
    for (size_t i = 0; i < requirements->count; i++) {
        struct requirement requirement;
        struct error error;
        if (requirement_parse(requirements->items[i], &requirement, &error)) {
            judge_gate(assessment, requirements->items[i], &requirement);
        } else {
            check_result_add(&assessment->gates, requirements->items[i], VERDICT_INCONCLUSIVE, "%s",
                             error.message);
        }
    }
}

void gates_judge_plan(struct assessment *assessment)
{
    static const struct {
        enum verdict verdict;
        const char *summary;
    } endings[PLAN_ENDING_COUNT] = {
        [PLAN_BRACKETED] = {VERDICT_PASS, "one load met the SLO, and a higher one missed it"},
        [PLAN_NO_LOAD_MEETS_SLO] = {VERDICT_FAIL, "no load met the SLO"},
        [PLAN_HARNESS_GAVE_OUT] = {VERDICT_INCONCLUSIVE, "the harness gave out before the target"},
        [PLAN_REACHED_LIMIT] = {VERDICT_WARN, "the search reached its limit of rate or time"},
        [PLAN_INTERRUPTED] = {VERDICT_INCONCLUSIVE, "interrupted"},
        [PLAN_TARGET_FAILED] = {VERDICT_FAIL, "the target died or wedged, and did not recover"},
        [PLAN_UNMEASURED] = {VERDICT_INCONCLUSIVE, "requests could not be held to the SLO"},
        [PLAN_PREDICTED] = {VERDICT_PASS, "a saved model predicts a capacity"},
    };
    const struct plan_result *plan = &assessment->result->plan;
    enum verdict verdict = endings[plan->ending].verdict;
    if (verdict == VERDICT_WARN && !(plan->requests_per_s > 0)) {
        verdict = VERDICT_INCONCLUSIVE;
    }
    check_result_add(&assessment->gates, "capacity", verdict, "%s", endings[plan->ending].summary);
    if (verdict == VERDICT_INCONCLUSIVE && assessment->invalid_reasons.count == 0) {
        text_list_add(&assessment->invalid_reasons, "%s", endings[plan->ending].summary);
    }
}
