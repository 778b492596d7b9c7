/* Several results of one kind in one report. Each has a letter, which tables and charts go by. */
#include "reports/describe/bench_parts.h"
#include "reports/describe/charts.h"
#include "reports/describe/describe.h"
#include "reports/result/result_set.h"

#include <stdio.h>

enum {
    ALPHABET_SIZE = 26,
    MAX_CHECK_COLUMNS = 8,
};

struct result_columns {
    struct document *document;
    struct assessment *const *assessments;
    const char *const *names;
    size_t count;
};

static struct units_text letter(size_t index)
{
    struct units_text out = {{(char)('A' + index % ALPHABET_SIZE)}};
    if (index >= ALPHABET_SIZE) {
        snprintf(out.text + 1, sizeof out.text - 1, "%zu", index / ALPHABET_SIZE + 1);
    }
    return out;
}

static void add_verdicts(const struct result_columns *results)
{
    struct document *document = results->document;
    size_t counts[STATUS_NO_VERDICT + 1] = {0};
    for (size_t i = 0; i < results->count; i++) {
        struct document *own = describe_result(results->assessments[i], false);
        enum verdict verdict = own->status == STATUS_PASSED   ? VERDICT_PASS
                               : own->status == STATUS_FAILED ? VERDICT_FAIL
                                                              : VERDICT_INCONCLUSIVE;
        char *id = text_format("%s: %s", letter(i).text, results->names[i]);
        struct check_entry *entry = check_result_add(&document->own_checks, id, verdict, "%s (%s)",
                                                     own->verdict.items[0], own->subject);
        entry->duration_ns = own->duration_ns;
        counts[own->status]++;
        free(id);
        document_destroy(own);
    }
    document->status = counts[STATUS_FAILED] > 0       ? STATUS_FAILED
                       : counts[STATUS_NO_VERDICT] > 0 ? STATUS_NO_VERDICT
                                                       : STATUS_PASSED;
    if (document->status == STATUS_PASSED) {
        text_list_add(&document->verdict, "Each of the %zu results passed.", results->count);
    } else {
        text_list_add(&document->verdict,
                      "Of %zu results, %zu passed, %zu failed and %zu had no verdict.",
                      results->count, counts[STATUS_PASSED], counts[STATUS_FAILED],
                      counts[STATUS_NO_VERDICT]);
    }
    document_add(document, BLOCK_CHECKS);
    for (size_t i = 0; i < results->count; i++) {
        if (result_has_bare_figures(results->assessments[i]->result)) {
            document_add_note(document, TONE_WARN, "%s " BARE_FIGURES_NOTE ".", results->names[i]);
        }
    }
}

/* A table of results `first` up to `end`, with a row for each check that any of them ran. */
static void add_check_table(const struct result_columns *results, size_t first, size_t end)
{
    struct block *table = document_add(results->document, BLOCK_TABLE);
    struct text_list ids = {0};
    table_add_column(table, "Check", false);
    for (size_t i = first; i < end; i++) {
        const struct check_result *checks = results->assessments[i]->checks;
        table_add_column(table, letter(i).text, false);
        for (size_t j = 0; j < checks->checks.count; j++) {
            texts_merge(&ids, &(struct text_list){&checks->checks.items[j].id, 1});
        }
    }
    for (size_t row = 0; row < ids.count; row++) {
        table_add_cell(table, TONE_PLAIN, "%s", ids.items[row]);
        for (size_t i = first; i < end; i++) {
            const struct check_entry *check =
                check_result_find(results->assessments[i]->checks, ids.items[row]);
            table_add_cell(table, check != NULL ? tone_of_verdict(check->verdict) : TONE_MUTED,
                           "%s", check != NULL ? check_entry_verdict_name(check) : "-");
        }
    }
    text_list_free(&ids);
}

static void add_plan_table(const struct result_columns *results)
{
    static const char *const columns[] = {"req/s", "streams", "output tokens/s", "GPUs",
                                          "cost per million out"};
    struct block *table = document_add(results->document, BLOCK_TABLE);
    table_add_column(table, "Capacity", false);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        table_add_column(table, columns[i], true);
    }
    table_add_column(table, "Limited by", false);
    for (size_t i = 0; i < results->count; i++) {
        const struct plan_result *plan = &results->assessments[i]->result->plan;
        const double values[] = {plan->requests_per_s, plan->concurrency, plan->output_tokens_per_s,
                                 plan->gpus, plan->cost_per_million_output_tokens};
        table_add_cell(table, TONE_PLAIN, "%s", letter(i).text);
        for (size_t j = 0; j < COUNT_OF(values); j++) {
            bool is_count = text_equal(columns[j], "GPUs");
            table_add_cell(table, TONE_PLAIN, "%s",
                           metric_text(is_count ? UNIT_COUNT : UNIT_NUMBER, values[j]).text);
        }
        table_add_cell(table, TONE_PLAIN, "%s", plan->limited_by != NULL ? plan->limited_by : "-");
    }
}

static double useful_rate(const struct bench_figures *figures, bool with_slo)
{
    if (with_slo) {
        return figures->goodput_per_s;
    }
    return figures->token_source != TOKENS_FROM_EVENTS ? figures->output_tokens_per_s : 0;
}

static void add_part_rows(struct block *table, const struct assessment *assessment, size_t load)
{
    for (int by = 0; by < GROUPING_COUNT; by++) {
        const struct load_parts *parts = assessment_parts(assessment, load, by);
        for (size_t i = 0; parts->count > 1 && i < parts->count; i++) {
            char *name = text_format("- %s", parts->items[i].name);
            load_table_add_row(table, name, &parts->items[i].figures);
            free(name);
        }
    }
}

static void add_bench_table(const struct result_columns *results)
{
    bool with_slo = true;
    size_t fastest = 0;
    double best_rate = 0;
    for (size_t i = 0; i < results->count; i++) {
        with_slo &= slo_is_set(&results->assessments[i]->result->bench.gate.slo);
    }
    struct block *table = load_table_add(results->document, "Result", with_slo);
    for (size_t i = 0; i < results->count; i++) {
        const struct assessment *assessment = results->assessments[i];
        for (size_t load = 0; load < assessment->loads.count; load++) {
            const struct load_group *group = &assessment->loads.items[load];
            char *name =
                text_format("%s, %s", letter(i).text, offered_load_text(&group->load).text);
            load_table_add_row(table, name, &group->figures);
            free(name);
            add_part_rows(table, assessment, load);
        }
        const struct load_group *best = assessment_best_load(assessment);
        if (best != NULL && assessment->invalid_reasons.count == 0 &&
            useful_rate(&best->figures, with_slo) > best_rate) {
            best_rate = useful_rate(&best->figures, with_slo);
            fastest = i;
        }
    }
    if (best_rate > 0) {
        text_list_add(&results->document->verdict,
                      with_slo ? "The highest goodput, %s requests/s within the SLO, is that of %s."
                               : "The highest throughput, %s output tokens/s, is that of %s.",
                      units_number(best_rate).text, results->names[fastest]);
    }
}

static void warn_of_workloads(const struct result_columns *results)
{
    const cJSON *first = results->assessments[0]->result->settings;
    for (size_t i = 1; i < results->count; i++) {
        struct error error;
        if (!settings_share_workload(first, "A", results->assessments[i]->result->settings,
                                     letter(i).text, &error)) {
            document_add_note(results->document, TONE_WARN, "These are not like for like; %s.",
                              error.message);
            return;
        }
    }
}

/* Its letter and its file, as add_verdicts put them. */
static const char *legend_name(const struct result_columns *results, size_t index)
{
    return results->document->own_checks.checks.items[index].id;
}

static void add_latency_curves(const struct result_columns *results)
{
    document_add_heading(results->document, "Latency of ok requests, at each result's best load");
    for (int latency = 0; latency < LATENCY_COUNT; latency++) {
        struct chart *chart = charts_add_cumulative(results->document, latency);
        for (size_t i = 0; i < MIN(results->count, INK_PLAIN_COUNT); i++) {
            const struct load_group *best = assessment_best_load(results->assessments[i]);
            if (best != NULL && bench_figures_show(&best->figures, latency)) {
                chart_add_cumulative_curve(chart, legend_name(results, i), i, best->runs->run,
                                           latency);
            }
        }
    }
}

static void add_tradeoffs(const struct result_columns *results)
{
    const struct result *first = results->assessments[0]->result;
    bool of_plans = first->kind == RESULT_PLAN;
    document_add_heading(results->document, "Latency against throughput");
    for (int latency = 0; latency < LATENCY_COUNT; latency++) {
        struct chart *chart =
            charts_add_tradeoff(results->document, latency, "requests/s",
                                of_plans ? &first->plan.slo : &first->bench.gate.slo);
        chart->y.label = "p99";
        for (size_t i = 0; i < MIN(results->count, INK_PLAIN_COUNT); i++) {
            const struct assessment *assessment = results->assessments[i];
            struct chart_series *series = chart_add_series(
                chart, legend_name(results, i), of_plans ? MARK_DOTS : MARK_DOTTED_LINE, i);
            for (size_t j = 0; j < (of_plans ? assessment->runs.count : assessment->loads.count);
                 j++) {
                const struct bench_figures *figures = of_plans
                                                          ? &assessment->runs.items[j].figures
                                                          : &assessment->loads.items[j].figures;
                if (bench_figures_show(figures, latency)) {
                    chart_add_point(series, figures->requests_per_s, figures->latency[latency].p99);
                }
            }
        }
    }
}

static void add_loads(const struct result_columns *results, enum result_kind kind)
{
    (kind == RESULT_PLAN ? add_plan_table : add_bench_table)(results);
    warn_of_workloads(results);
    if (!results->document->is_page) {
        return;
    }
    if (results->count > INK_PLAIN_COUNT) {
        document_add_note(results->document, TONE_MUTED, "The charts show the first %d results.",
                          INK_PLAIN_COUNT);
    }
    add_tradeoffs(results);
    if (kind == RESULT_BENCH) {
        add_latency_curves(results);
    }
}

struct document *describe_side_by_side(struct assessment *const *assessments,
                                       const char *const *names, size_t count, bool as_page)
{
    enum result_kind kind = assessments[0]->result->kind;
    struct document *document = MEMORY_NEW(struct document, 1);
    *document = (struct document){
        .is_page = as_page,
        .title = text_copy("weir report"),
        .subject = text_format("%zu results of %s, side by side", count, result_kind_name(kind)),
        .checks = &document->own_checks,
    };
    struct result_columns results = {document, assessments, names, count};
    add_verdicts(&results);
    if (kind == RESULT_BENCH || kind == RESULT_PLAN) {
        add_loads(&results, kind);
        return document;
    }
    for (size_t first = 0; first < count; first += MAX_CHECK_COLUMNS) {
        add_check_table(&results, first, MIN(first + MAX_CHECK_COLUMNS, count));
    }
    return document;
}
