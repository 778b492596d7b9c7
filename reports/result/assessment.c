#include "reports/result/assessment.h"

#include "reports/result/gates.h"

void measured_run_list_invalid(const struct measured_run *measured, struct text_list *reasons)
{
    const struct bench_figures *figures = &measured->figures;
    for (size_t i = 0; i < measured->run->invalid_reasons.count; i++) {
        text_list_add(reasons, "%s", measured->run->invalid_reasons.items[i]);
    }
    if (figures->client_faults > 0 && measured->run->invalid_reasons.count == 0) {
        text_list_add(reasons, "the harness ran out of file descriptors, ports or memory");
    }
    if (figures->key_refused) {
        text_list_add(reasons, "the target refused the key; set --api-key or WEIR_API_KEY");
    }
    if (figures->harness_lagged) {
        text_list_add(reasons,
                      "the harness was the bottleneck: its p99 lag was %s in sending and %s in "
                      "reading%s",
                      metric_text(UNIT_MS, figures->send_lag.p99).text,
                      metric_text(UNIT_MS, figures->read_lag.p99).text,
                      figures->good < figures->ok ? ", which may be why requests missed the SLO"
                                                  : "");
    }
}

static void measure(struct assessment *assessment, const struct bench_run *run,
                    const struct slo *slo)
{
    *ARRAY_ADD(&assessment->runs) = (struct measured_run){run, bench_run_figures(run, slo)};
}

static void measure_parts(struct assessment *assessment)
{
    size_t count = assessment->loads.count * GROUPING_COUNT;
    assessment->parts = MEMORY_NEW(struct load_parts, count + 1);
    for (size_t i = 0; i < count; i++) {
        assessment->parts[i] =
            load_parts_measure(&assessment->loads.items[i / GROUPING_COUNT], i % GROUPING_COUNT,
                               &assessment->result->bench.gate.slo);
    }
}

const struct load_parts *assessment_parts(const struct assessment *assessment, size_t load,
                                          enum grouping grouping)
{
    return &assessment->parts[load * GROUPING_COUNT + grouping];
}

static enum status status_of(const struct assessment *assessment)
{
    const struct check_result *checks = assessment->checks;
    size_t warnings = check_result_count(checks, VERDICT_WARN);
    if (check_result_count(checks, VERDICT_FAIL) > 0 || (checks->strict && warnings > 0)) {
        return STATUS_FAILED;
    }
    /* Any server leaves a few of the conformance checks inconclusive. A gate may not be. */
    bool inconclusive = assessment->result->kind != RESULT_CHECK &&
                        check_result_count(checks, VERDICT_INCONCLUSIVE) > 0;
    bool decided =
        check_result_count(checks, VERDICT_PASS) + warnings + check_result_count_known(checks) > 0;
    return decided && !inconclusive && assessment->invalid_reasons.count == 0 ? STATUS_PASSED
                                                                              : STATUS_NO_VERDICT;
}

struct assessment *assessment_create(const struct result *result)
{
    struct assessment *assessment = MEMORY_NEW(struct assessment, 1);
    assessment->result = result;
    assessment->checks = &result->check;
    for (size_t i = 0; i < result->invalid_reasons.count; i++) {
        text_list_add(&assessment->invalid_reasons, "%s", result->invalid_reasons.items[i]);
    }
    if (result->kind == RESULT_BENCH) {
        for (size_t i = 0; i < result->bench.runs.count; i++) {
            measure(assessment, &result->bench.runs.items[i], &result->bench.gate.slo);
        }
        assessment->loads = load_groups_form(&assessment->runs);
        measure_parts(assessment);
        gates_judge_bench(assessment);
        assessment->checks = &assessment->gates;
    } else if (result->kind == RESULT_PLAN) {
        for (size_t i = 0; i < result->plan.points.count; i++) {
            measure(assessment, &result->plan.points.items[i].run, &result->plan.slo);
        }
        gates_judge_plan(assessment);
        assessment->checks = &assessment->gates;
    }
    assessment->status = status_of(assessment);
    return assessment;
}

void assessment_destroy(struct assessment *assessment)
{
    check_result_free(&assessment->gates);
    text_list_free(&assessment->invalid_reasons);
    for (size_t i = 0; i < assessment->loads.count * GROUPING_COUNT; i++) {
        free(assessment->parts[i].items);
    }
    free(assessment->parts);
    free(assessment->runs.items);
    free(assessment->loads.items);
    free(assessment);
}

const struct load_group *assessment_best_load(const struct assessment *assessment)
{
    const struct load_group *best = assessment->loads.items;
    for (size_t i = 1; i < assessment->loads.count; i++) {
        const struct load_group *group = &assessment->loads.items[i];
        best = group->figures.goodput_per_s > best->figures.goodput_per_s ? group : best;
    }
    return best;
}

enum status result_status(const struct result *result)
{
    struct assessment *assessment = assessment_create(result);
    enum status status = assessment->status;
    assessment_destroy(assessment);
    return status;
}
