/* The report of `bench`: one run, the repeats of one load, or a sweep. */
#include "reports/describe/bench_parts.h"
#include "reports/describe/charts.h"
#include "reports/describe/describe.h"
#include "reports/describe/long_run.h"
#include "reports/result/gates.h"

#include <ctype.h>
#include <stdio.h>

static void add_gate_sentences(struct document *document, const struct assessment *assessment,
                               enum verdict verdict)
{
    for (size_t i = 0; i < assessment->gates.checks.count; i++) {
        const struct check_entry *gate = &assessment->gates.checks.items[i];
        if (gate->verdict != verdict || text_equal(gate->id, GATE_VALIDITY)) {
            continue;
        }
        if (text_equal(gate->id, GATE_REQUESTS) || text_equal(gate->id, GATE_SLO)) {
            text_list_add(&document->verdict, "%c%s.", toupper((unsigned char)gate->summary[0]),
                          gate->summary + 1);
        } else {
            text_list_add(&document->verdict, "The requirement %s %s (%s).", gate->id,
                          verdict == VERDICT_FAIL ? "was missed" : "is inconclusive",
                          gate->summary);
        }
    }
}

static void add_performance_sentence(struct document *document, const struct assessment *assessment)
{
    const struct load_group *best = assessment_best_load(assessment);
    const struct bench_figures *figures = &best->figures;
    bool has_slo = slo_is_set(&assessment->result->bench.gate.slo);
    struct buffer sentence = {0};
    bool is_sweep = assessment->loads.count > 1;
    if (is_sweep) {
        text_list_add(&document->verdict, "Of %zu loads, %s gave the highest %s.",
                      assessment->loads.count, offered_load_text(&best->load).text,
                      has_slo ? "goodput" : "throughput");
    }
    buffer_printf(&sentence, "%s target served %s requests/s", is_sweep ? "There the" : "The",
                  metric_text(UNIT_NUMBER, figures->requests_per_s).text);
    if (figures->output_tokens > 0) {
        buffer_printf(&sentence, " and %s output %s/s",
                      metric_text(UNIT_NUMBER, figures->output_tokens_per_s).text,
                      describe_token_word(figures));
    }
    if (figures->latency[LATENCY_TTFT].count > 0) {
        bool streamed = figures->latency[LATENCY_TPOT].count > 0;
        buffer_printf(&sentence, ", with a median %s of %s",
                      streamed ? "time to first token" : "latency",
                      metric_text(UNIT_MS, figures->latency[LATENCY_TTFT].p50).text);
    }
    if (has_slo) {
        buffer_printf(&sentence, "; %s met the SLO",
                      metric_text(UNIT_SHARE, figures->attainment).text);
    }
    text_list_add(&document->verdict, "%s.", sentence.data);
    buffer_free(&sentence);
}

static void add_verdict(struct document *document, const struct assessment *assessment)
{
    const struct bench_result *bench = &assessment->result->bench;
    add_gate_sentences(document, assessment, VERDICT_FAIL);
    describe_invalid(document, assessment);
    for (size_t i = 0; i < assessment->loads.count; i++) {
        if (assessment->loads.items[i].figures.harness_lagged) {
            text_list_add(
                &document->verdict,
                "Give Weir idle cores and more --threads, or split the load with --shard.");
            break;
        }
    }
    add_gate_sentences(document, assessment, VERDICT_INCONCLUSIVE);
    const struct load_group *best = assessment_best_load(assessment);
    if (best != NULL && best->figures.ok > 0) {
        add_performance_sentence(document, assessment);
    }
    long_run_add_verdict(document, assessment);
    if (bench->shard_count > 1) {
        text_list_add(&document->verdict,
                      "This is only shard %d/%d; weir report merges the shards of a run.",
                      bench->shard_index, bench->shard_count);
    }
}

/* Of the best load, except that failures are those of every run. */
static void add_tiles(struct document *document, const struct assessment *assessment)
{
    const struct bench_figures *figures = &assessment_best_load(assessment)->figures;
    char remark[2 * sizeof(struct units_text)];
    if (figures->output_tokens > 0) {
        snprintf(remark, sizeof remark, "%s requests/s",
                 metric_text(UNIT_NUMBER, figures->requests_per_s).text);
        document_add_tile(
            document, figures->token_source == TOKENS_FROM_EVENTS ? "events/s" : "output tokens/s",
            metric_text(UNIT_NUMBER, figures->output_tokens_per_s).text, remark, TONE_PLAIN);
    } else {
        document_add_tile(document, "requests/s",
                          metric_text(UNIT_NUMBER, figures->requests_per_s).text, "", TONE_PLAIN);
    }
    static const char *const labels[LATENCY_COUNT] = {[LATENCY_TTFT] = "median to first token",
                                                      [LATENCY_TPOT] = "median per token",
                                                      [LATENCY_E2E] = "median end to end",
                                                      [LATENCY_TTFA] = "median to the answer"};
    for (int i = 0; i < LATENCY_COUNT; i++) {
        const struct distribution *latency = &figures->latency[i];
        if (labels[i] != NULL && bench_figures_show(figures, i)) {
            snprintf(remark, sizeof remark, "p99 %s", metric_text(UNIT_MS, latency->p99).text);
            document_add_tile(document, labels[i], metric_text(UNIT_MS, latency->p50).text, remark,
                              TONE_PLAIN);
        }
    }
    if (slo_is_set(&assessment->result->bench.gate.slo)) {
        snprintf(remark, sizeof remark, "goodput %s/s",
                 metric_text(UNIT_NUMBER, figures->goodput_per_s).text);
        document_add_tile(document, "met the SLO",
                          metric_text(UNIT_SHARE, figures->attainment).text, remark, TONE_PLAIN);
    }
    struct bench_figures all = figures_combine(assessment->runs.items, assessment->runs.count);
    snprintf(remark, sizeof remark, "of %s%s", units_count(all.sent).text,
             assessment->loads.count > 1 ? " at all loads" : "");
    document_add_tile(document, "requests failed", units_count(all.failed).text, remark,
                      all.failed > 0 ? TONE_BAD : TONE_GOOD);
}

static void add_sweep_charts(struct document *document, const struct assessment *assessment)
{
    const struct slo *slo = &assessment->result->bench.gate.slo;
    const struct load_group *best = assessment_best_load(assessment);
    bool in_tokens =
        best->figures.output_tokens > 0 && best->figures.token_source != TOKENS_FROM_EVENTS;
    document_add_heading(document, "Latency against throughput");
    for (int latency = 0; latency < LATENCY_COUNT; latency++) {
        struct chart *chart = charts_add_tradeoff(
            document, latency, in_tokens ? "output tokens/s" : "requests/s", slo);
        struct chart_series *median = chart_add_series(chart, "p50", MARK_DOTTED_LINE, INK_FIRST);
        struct chart_series *tail = chart_add_series(chart, "p99", MARK_DOTTED_LINE, INK_SECOND);
        for (size_t i = 0; i < assessment->loads.count; i++) {
            const struct load_group *group = &assessment->loads.items[i];
            const struct bench_figures *figures = &group->figures;
            double rate = in_tokens ? figures->output_tokens_per_s : figures->requests_per_s;
            if (!bench_figures_show(figures, latency)) {
                continue;
            }
            chart_add_point(median, rate, figures->latency[latency].p50);
            chart_add_labelled_point(tail, rate, figures->latency[latency].p99,
                                     offered_load_text(&group->load).text);
            if (group == best) {
                chart_add_rule(chart, true, rate, INK_GOOD, "best: %s",
                               offered_load_text(&best->load).text);
            }
        }
    }
}

/* The run with the most failures, or else the first at the best load. */
static const struct measured_run *run_to_show(const struct assessment *assessment)
{
    const struct measured_run *shown = assessment_best_load(assessment)->runs;
    for (size_t i = 0; i < assessment->runs.count; i++) {
        if (assessment->runs.items[i].figures.failed > shown->figures.failed) {
            shown = &assessment->runs.items[i];
        }
    }
    return shown;
}

static void add_charts(struct document *document, const struct assessment *assessment)
{
    const struct bench_result *bench = &assessment->result->bench;
    const struct measured_run *shown = run_to_show(assessment);
    struct buffer which = {0};
    if (assessment->runs.count > 1) {
        buffer_printf(&which, ": run %td of %zu, at %s", shown->run - bench->runs.items + 1,
                      bench->runs.count, offered_load_text(&shown->run->load).text);
    }
    if (assessment->loads.count > 1) {
        add_sweep_charts(document, assessment);
    }
    charts_add_run(document, shown, &bench->gate.slo, buffer_text(&which));
    buffer_free(&which);
}

static void add_figures(struct document *document, const struct assessment *assessment)
{
    const struct slo *slo = &assessment->result->bench.gate.slo;
    const struct load_group *group = assessment->loads.items;
    if (assessment->loads.count > 1) {
        struct block *table = load_table_add(document, "Load", slo_is_set(slo));
        for (size_t i = 0; i < assessment->loads.count; i++) {
            load_table_add_row(table, offered_load_text(&group[i].load).text, &group[i].figures);
        }
        for (size_t i = 0; i < assessment->loads.count; i++) {
            char *label = text_format("Server, %s", offered_load_text(&group[i].load).text);
            long_run_add_server_facts(document, label, &group[i]);
            free(label);
        }
    } else {
        bench_parts_add_facts(document, group, slo);
        bench_parts_add_latencies(document, group, slo);
    }
    if (assessment->runs.count > assessment->loads.count) {
        bench_parts_add_intervals(document, assessment);
    }
    long_run_add_parts(document, assessment);
}

void describe_bench(struct document *document, const struct assessment *assessment)
{
    add_verdict(document, assessment);
    if (assessment->runs.count == 0) {
        describe_notes(document, assessment);
        return;
    }
    if (!document->is_page) {
        add_figures(document, assessment);
        describe_failures(document, assessment);
        long_run_add_outages(document, assessment);
        describe_notes(document, assessment);
        document_add(document, BLOCK_CHECKS);
        return;
    }
    describe_failures(document, assessment);
    long_run_add_outages(document, assessment);
    describe_notes(document, assessment);
    document_add_heading(document, "Figures");
    add_tiles(document, assessment);
    add_figures(document, assessment);
    add_charts(document, assessment);
    document_add_heading(document, "Gates");
    document_add(document, BLOCK_CHECKS);
}
