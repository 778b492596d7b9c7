/* The report of `plan`. */
#include "reports/describe/charts.h"
#include "reports/describe/describe.h"

static const char *limit_in_words(const char *limited_by)
{
    static const char *const words[][2] = {
        {"ttft", "the time to first token (ttft)"},
        {"tpot", "the time per output token (tpot)"},
        {"itl", "the longest gap between tokens (itl)"},
        {"e2e", "the end-to-end time (e2e)"},
        {"errors", "failed requests"},
        {"backlog", "throughput: requests arrive faster than they finish"},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (text_equal(limited_by, words[i][0])) {
            return words[i][1];
        }
    }
    return limited_by;
}

static void add_capacity(struct text_list *sentences, const struct plan_result *plan)
{
    struct buffer slo = {0};
    buffer_append_text(&slo, "the SLO");
    if (slo_is_set(&plan->slo)) {
        buffer_append_text(&slo, " (");
        slo_append(&slo, &plan->slo);
        buffer_printf(&slo, " for %s of requests)", metric_text(UNIT_SHARE, plan->attainment).text);
    }
    if (plan->ending == PLAN_NO_LOAD_MEETS_SLO) {
        text_list_add(sentences, "No load meets %s, however light.", slo.data);
    } else if (plan->requests_per_s > 0) {
        text_list_add(sentences,
                      "The target carries %s%s requests/s, about %s concurrent streams, within %s.",
                      plan->ending == PLAN_BRACKETED ? "" : "at least ",
                      units_number(plan->requests_per_s).text,
                      metric_text(UNIT_NUMBER, plan->concurrency).text, slo.data);
    } else {
        text_list_add(sentences, "No load was shown to meet %s.", slo.data);
    }
    buffer_free(&slo);
    if (plan->requests_per_s > 0 && plan->failing_requests_per_s > 0) {
        text_list_add(
            sentences,
            "It missed the SLO at %s requests/s, so the true capacity lies between the two.",
            units_number(plan->failing_requests_per_s).text);
    }
    if (plan->limited_by != NULL && !text_equal(plan->limited_by, "harness") &&
        plan->ending != PLAN_HARNESS_GAVE_OUT) {
        text_list_add(sentences, "The limit that binds is %s.", limit_in_words(plan->limited_by));
    }
}

static void add_needs(struct text_list *sentences, const struct plan_result *plan)
{
    if (plan->replicas > 0) {
        struct buffer gpus = {0};
        if (plan->gpus > 0) {
            buffer_printf(&gpus, " (%.0f GPU%s)", plan->gpus, plan->gpus == 1 ? "" : "s");
        }
        text_list_add(sentences,
                      "A demand of %s requests/s needs %.0f replica%s%s, with %s headroom.",
                      metric_text(UNIT_NUMBER, plan->demand_per_s).text, plan->replicas,
                      plan->replicas == 1 ? "" : "s", buffer_text(&gpus),
                      metric_text(UNIT_SHARE, plan->headroom).text);
        buffer_free(&gpus);
    }
    if (plan->cost_per_million_tokens > 0 || plan->cost_per_million_output_tokens > 0) {
        text_list_add(sentences,
                      "At capacity and %.2f per GPU hour, the cost is %s per million output "
                      "tokens, or %s per million counting input too.",
                      plan->gpu_hour_price,
                      metric_text(UNIT_NUMBER, plan->cost_per_million_output_tokens).text,
                      metric_text(UNIT_NUMBER, plan->cost_per_million_tokens).text);
    }
}

static void add_verdict(struct document *document, const struct assessment *assessment)
{
    static const char *const openings[PLAN_ENDING_COUNT] = {
        [PLAN_HARNESS_GAVE_OUT] =
            "The harness gave out before the target; give it more idle cores.",
        [PLAN_REACHED_LIMIT] = "The search reached its limit of rate or time before it was done.",
        [PLAN_INTERRUPTED] = "The search was interrupted.",
        [PLAN_TARGET_FAILED] = "The target died or wedged under load, and did not recover.",
    };
    const struct plan_result *plan = &assessment->result->plan;
    if (openings[plan->ending] != NULL && assessment->result->invalid_reasons.count == 0) {
        text_list_add(&document->verdict, "%s", openings[plan->ending]);
    } else {
        describe_invalid(document, assessment);
    }
    add_capacity(&document->verdict, plan);
    add_needs(&document->verdict, plan);
}

static void add_tiles(struct document *document, const struct plan_result *plan)
{
    const struct {
        const char *label;
        enum metric_unit unit;
        double value;
        const char *remark;
    } tiles[] = {
        {"requests/s", UNIT_NUMBER, plan->requests_per_s, "confirmed"},
        {"concurrent streams", UNIT_NUMBER, plan->concurrency, "on average"},
        {"output tokens/s", UNIT_NUMBER, plan->output_tokens_per_s, "at capacity"},
        {"replicas", UNIT_COUNT, plan->replicas, "for the demand"},
        {"GPUs", UNIT_COUNT, plan->gpus, "for the demand"},
        {"cost per million", UNIT_NUMBER, plan->cost_per_million_output_tokens, "output tokens"},
    };
    for (size_t i = 0; i < COUNT_OF(tiles); i++) {
        if (tiles[i].value > 0) {
            document_add_tile(document, tiles[i].label,
                              metric_text(tiles[i].unit, tiles[i].value).text, tiles[i].remark,
                              TONE_PLAIN);
        }
    }
}

static void add_trials(struct document *document, const struct assessment *assessment)
{
    static const char *const columns[] = {"requests", "streams", "ttft p99", "tpot p99",
                                          "e2e p99",  "failed",  "in SLO"};
    static const enum latency shown[] = {LATENCY_TTFT, LATENCY_TPOT, LATENCY_E2E};
    struct block *table = document_add(document, BLOCK_TABLE);
    table_add_column(table, "Trial", false);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        table_add_column(table, columns[i], true);
    }
    table_add_column(table, "Result", false);
    for (size_t i = 0; i < assessment->runs.count; i++) {
        const struct plan_point *point = &assessment->result->plan.points.items[i];
        const struct bench_figures *figures = &assessment->runs.items[i].figures;
        table_add_cell(table, TONE_PLAIN, "%s", offered_load_text(&point->run.load).text);
        table_add_cell(table, TONE_PLAIN, "%s", units_count(figures->sent).text);
        table_add_cell(table, TONE_PLAIN, "%s",
                       metric_text(UNIT_NUMBER, figures->mean_concurrency).text);
        for (size_t j = 0; j < COUNT_OF(shown); j++) {
            table_add_cell(table, TONE_PLAIN, "%s",
                           metric_text(UNIT_MS, figures->latency[shown[j]].p99).text);
        }
        table_add_cell(table, figures->failed > 0 ? TONE_BAD : TONE_PLAIN, "%s",
                       units_count(figures->failed).text);
        table_add_cell(table, TONE_PLAIN, "%s", metric_text(UNIT_SHARE, figures->attainment).text);
        if (point->met) {
            table_add_cell(table, TONE_GOOD, point->confirmation ? "confirmed" : "met");
        } else if (text_equal(point->limited_by, "unmeasured")) {
            table_add_cell(table, TONE_MUTED, "not measured");
        } else if (point->limited_by != NULL) {
            table_add_cell(table, TONE_BAD, "missed: %s", point->limited_by);
        } else {
            table_add_cell(table, TONE_MUTED, "too close to call");
        }
    }
}

static int lightest_first(const void *left, const void *right)
{
    double first = ((const struct chart_point *)left)->x;
    double second = ((const struct chart_point *)right)->x;
    return (first > second) - (first < second);
}

/* Plots a latency's p99, or for LATENCY_COUNT the attainment, against the load of each trial. */
static void plot_trials(struct chart *chart, const struct assessment *assessment,
                        enum latency latency)
{
    const struct plan_result *plan = &assessment->result->plan;
    struct chart_series *line = chart_add_series(chart, NULL, MARK_LINE, INK_FAINT);
    struct chart_series *met = chart_add_series(chart, "met the SLO", MARK_DOTS, INK_GOOD);
    struct chart_series *missed = chart_add_series(chart, "missed it", MARK_DOTS, INK_BAD);
    for (size_t i = 0; i < plan->points.count; i++) {
        const struct bench_figures *figures = &assessment->runs.items[i].figures;
        double rate = plan->points.items[i].run.load.rate_per_s;
        double value =
            latency == LATENCY_COUNT ? figures->attainment * 100 : figures->latency[latency].p99;
        rate = rate > 0 ? rate : figures->requests_per_s;
        chart_add_point(line, rate, value);
        chart_add_point(plan->points.items[i].met ? met : missed, rate, value);
    }
    if (line->points.count > 0) {
        qsort(line->points.items, line->points.count, sizeof *line->points.items, lightest_first);
    }
    if (plan->requests_per_s > 0) {
        chart_add_rule(chart, true, plan->requests_per_s, INK_GOOD, "capacity %s",
                       units_number(plan->requests_per_s).text);
    }
}

static void add_charts(struct document *document, const struct assessment *assessment)
{
    const struct plan_result *plan = &assessment->result->plan;
    document_add_heading(document, "The SLO against load");
    struct chart *chart = document_add_chart(document, "Requests within the SLO");
    chart->x = (struct chart_axis){"offered requests/s"};
    chart->y = (struct chart_axis){"attainment", AXIS_PERCENT, .reach = 100};
    chart_add_rule(chart, false, plan->attainment * 100, INK_BAD, "goal %s",
                   metric_text(UNIT_SHARE, plan->attainment).text);
    plot_trials(chart, assessment, LATENCY_COUNT);
    for (int i = 0; i < LATENCY_COUNT; i++) {
        if (i != LATENCY_ITL || plan->slo.limit_ns[i] > 0) {
            chart = charts_add_tradeoff(document, i, "offered requests/s", &plan->slo);
            chart->y.label = "p99";
            plot_trials(chart, assessment, i);
        }
    }
    size_t shown = plan->points.count - 1;
    for (size_t i = 0; i < plan->points.count; i++) {
        shown = plan->points.items[i].met ? i : shown;
    }
    char *which = text_format(": the trial at %s",
                              offered_load_text(&plan->points.items[shown].run.load).text);
    charts_add_run(document, &assessment->runs.items[shown], &plan->slo, which);
    free(which);
}

void describe_plan(struct document *document, const struct assessment *assessment)
{
    add_verdict(document, assessment);
    add_tiles(document, &assessment->result->plan);
    if (assessment->runs.count > 0) {
        add_trials(document, assessment);
    }
    describe_failures(document, assessment);
    describe_notes(document, assessment);
    if (document->is_page && assessment->runs.count > 0) {
        add_charts(document, assessment);
    }
}
