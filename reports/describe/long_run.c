#include "reports/describe/long_run.h"

#include "lib/base/clock.h"
#include "lib/measure/outages.h"
#include "reports/describe/bench_parts.h"
#include "reports/result/server_figure.h"

#include <math.h>

#define SECONDS(value) metric_text(UNIT_SECONDS, (value)).text

enum {
    MAX_OUTAGE_ROWS = 20,
    MAX_BRIEF_PART_ROWS = 24, /* a terminal's height */
};

static void append_run(struct buffer *out, const struct assessment *assessment,
                       const struct measured_run *measured)
{
    if (assessment->runs.count > 1) {
        buffer_printf(out, " in run %td", measured->run - assessment->result->bench.runs.items + 1);
    }
}

static void add_outage_sentence(struct document *document, const struct assessment *assessment,
                                const struct measured_run *measured)
{
    const struct bench_figures *figures = &measured->figures;
    struct buffer text = {0};
    buffer_printf(&text, "%s outage%s", units_count(figures->outages).text,
                  text_plural((size_t)figures->outages));
    append_run(&text, assessment, measured);
    buffer_printf(&text, " lost %s request%s", units_count(figures->requests_lost).text,
                  text_plural((size_t)figures->requests_lost));
    if (isinf(figures->outage_s)) {
        buffer_append_text(&text, ", and the target did not come back");
    } else {
        buffer_printf(&text, "; %s lasted %s, and the target ",
                      figures->outages > 1 ? "the longest" : "it", SECONDS(figures->outage_s));
        if (isinf(figures->recovery_s)) {
            buffer_append_text(&text, "stayed slower than before");
        } else {
            buffer_printf(&text, "took %s to recover", SECONDS(figures->recovery_s));
        }
    }
    text_list_add(&document->verdict, "%s.", text.data);
    buffer_free(&text);
}

static void add_drift_sentence(struct document *document, const struct assessment *assessment,
                               const struct measured_run *measured)
{
    const struct bench_figures *figures = &measured->figures;
    enum latency latency = figures->tpot_drift.grew_slower ? LATENCY_TPOT : LATENCY_TTFT;
    const struct drift *drift =
        latency == LATENCY_TPOT ? &figures->tpot_drift : &figures->ttft_drift;
    if (!drift->grew_slower || figures->harness_lagged) {
        return;
    }
    struct buffer where = {0};
    append_run(&where, assessment, measured);
    bool may_queue = latency == LATENCY_TTFT && measured->run->load.rate_per_s > 0;
    text_list_add(&document->verdict,
                  "The target grew slower%s: its median %s went from %s in the first quarter to %s "
                  "in the last%s.",
                  buffer_text(&where), latency_name(latency),
                  metric_text(UNIT_MS, drift->early_ms).text,
                  metric_text(UNIT_MS, drift->late_ms).text,
                  may_queue ? ", as it does when requests come faster than they are served" : "");
    buffer_free(&where);
}

void long_run_add_verdict(struct document *document, const struct assessment *assessment)
{
    for (size_t i = 0; i < assessment->runs.count; i++) {
        if (assessment->runs.items[i].figures.outages > 0) {
            add_outage_sentence(document, assessment, &assessment->runs.items[i]);
        }
        add_drift_sentence(document, assessment, &assessment->runs.items[i]);
    }
}

static void add_span(struct block *table, const struct outage *outage, int64_t until_ns)
{
    table_add_cell(table, until_ns == OUTAGE_NEVER ? TONE_BAD : TONE_PLAIN, "%s",
                   until_ns == OUTAGE_NEVER ? "never" : SECONDS(outage_seconds(outage, until_ns)));
}

static void add_outage_table(struct document *document, const struct assessment *assessment,
                             const struct measured_run *measured)
{
    const struct text_list *urls = &measured->run->names[BY_URL];
    struct outages outages = outages_find(measured->run);
    struct buffer title = {0};
    buffer_append_text(&title, "Outage");
    append_run(&title, assessment, measured);
    struct block *table = document_add(document, BLOCK_TABLE);
    table_add_column(table, title.data, false);
    table_add_column(table, "back after", true);
    table_add_column(table, "recovered after", true);
    table_add_column(table, "requests lost", true);
    for (size_t i = 0; i < MIN(outages.count, MAX_OUTAGE_ROWS); i++) {
        const struct outage *outage = &outages.items[i];
        table_add_cell(table, TONE_PLAIN, "%s%sat %s",
                       urls->count > 1 ? urls->items[outage->url] : "", urls->count > 1 ? ", " : "",
                       units_duration(outage->from_ns).text);
        add_span(table, outage, outage->back_ns);
        add_span(table, outage, outage->recovered_ns);
        table_add_cell(table, TONE_BAD, "%s", units_count(outage->requests_lost).text);
    }
    if (outages.count > MAX_OUTAGE_ROWS) {
        document_add_note(document, TONE_MUTED, "--json lists %zu more outages.",
                          outages.count - MAX_OUTAGE_ROWS);
    }
    buffer_free(&title);
    free(outages.items);
}

void long_run_add_outages(struct document *document, const struct assessment *assessment)
{
    for (size_t i = 0; i < assessment->runs.count; i++) {
        const struct measured_run *measured = &assessment->runs.items[i];
        if (measured->figures.outages > 0 && measured->run->bare_figures == NULL) {
            add_outage_table(document, assessment, measured);
        }
    }
}

void long_run_add_server_facts(struct document *document, const char *label,
                               const struct load_group *group)
{
    const struct bench_run *run = group->runs->run;
    struct server_figure_list figures = server_figures_of(&run->server);
    struct buffer gauges = {0};
    struct buffer totals = {0};
    for (size_t i = 0; i < figures.count; i++) {
        const struct server_figure *figure = &figures.items[i];
        struct buffer *text = figure->kind == SERVER_GAUGE ? &gauges : &totals;
        buffer_printf(
            text, "%s%s %s", text->length > 0 ? ", " : "", figure->name,
            metric_text(figure->unit, server_figure_value(figure, &run->server, NAN)).text);
        if (figure->kind == SERVER_GAUGE) {
            buffer_printf(
                text, " (max %s)",
                metric_text(figure->unit, server_figure_value(figure, &run->server, 1)).text);
        }
    }
    if (figures.count > 0) {
        document_add_fact(document, label, "%s%s%s%s", group->count > 1 ? "in the first run: " : "",
                          buffer_text(&gauges), gauges.length > 0 && totals.length > 0 ? "; " : "",
                          buffer_text(&totals));
    }
    buffer_free(&gauges);
    buffer_free(&totals);
    free(figures.items);
}

static void add_part_table(struct document *document, const struct assessment *assessment,
                           size_t load, enum grouping grouping)
{
    const struct load_parts *parts = assessment_parts(assessment, load, grouping);
    char *title = text_format("%s%s%s", grouping == BY_MODEL ? "Model" : "URL",
                              assessment->loads.count > 1 ? ", at " : "",
                              assessment->loads.count > 1
                                  ? offered_load_text(&assessment->loads.items[load].load).text
                                  : "");
    struct block *table =
        load_table_add(document, title, slo_is_set(&assessment->result->bench.gate.slo));
    size_t shown = document->is_page ? parts->count : MIN(parts->count, MAX_BRIEF_PART_ROWS);
    for (size_t i = 0; i < shown; i++) {
        load_table_add_row(table, parts->items[i].name, &parts->items[i].figures);
    }
    if (shown < parts->count) {
        document_add_note(document, TONE_MUTED, "--html and --json list %zu more.",
                          parts->count - shown);
    }
    free(title);
}

void long_run_add_parts(struct document *document, const struct assessment *assessment)
{
    for (int by = 0; by < GROUPING_COUNT; by++) {
        for (size_t load = 0; load < assessment->loads.count; load++) {
            if (assessment_parts(assessment, load, by)->count > 1) {
                add_part_table(document, assessment, load, by);
            }
        }
    }
}
