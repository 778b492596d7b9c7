#include "reports/describe/bench_parts.h"

#include "lib/base/clock.h"
#include "reports/describe/charts.h"
#include "reports/describe/describe.h"
#include "reports/describe/long_run.h"

#include <math.h>

#define USUAL_ATTAINMENT 0.99 /* less than this stands out */

#define NUMBER(value) metric_text(UNIT_NUMBER, (value)).text
#define SHARE(value) metric_text(UNIT_SHARE, (value)).text
#define MS(value) metric_text(UNIT_MS, (value)).text

static void add_fact(struct document *document, const char *label, struct buffer *text)
{
    document_add_fact(document, label, "%s", buffer_text(text));
    buffer_free(text);
}

static void add_load(struct document *document, const struct load_group *group)
{
    const struct bench_figures *figures = &group->figures;
    if (!isnan(figures->mean_concurrency)) {
        document_add_fact(document, "Load",
                          "asked: %s; achieved: %s req/s sent, %s streams open on average",
                          offered_load_text(&group->load).text, NUMBER(figures->sent_per_s),
                          NUMBER(figures->mean_concurrency));
    }
    struct buffer text = {0};
    buffer_printf(&text, "%s in %s", units_count(figures->sent).text,
                  metric_text(UNIT_SECONDS, figures->duration_s).text);
    if (group->count > 1) {
        buffer_printf(&text, " over %zu runs", group->count);
    }
    buffer_printf(&text, ": %s ok", units_count(figures->ok).text);
    for (int i = OUTCOME_OK + 1; i < OUTCOME_COUNT; i++) {
        if (figures->outcomes[i] > 0) {
            buffer_printf(&text, ", %s %s", units_count(figures->outcomes[i]).text,
                          outcome_name(i));
        }
    }
    if (figures->buffered > 0) {
        buffer_printf(&text, "; %s of the ok ones buffered", units_count(figures->buffered).text);
    }
    if (figures->empty > 0) {
        buffer_printf(&text, "; %s of the ok ones had no text", units_count(figures->empty).text);
    }
    if (figures->repetitive > 0) {
        buffer_printf(&text, "; %s of the ok ones collapsed into repetition",
                      units_count(figures->repetitive).text);
    }
    add_fact(document, "Requests", &text);
}

static void append_length(struct buffer *text, const char *what, int64_t tokens, int64_t requested,
                          int64_t requests)
{
    buffer_printf(text, "%s%s %s", text->length > 0 ? ", " : "",
                  NUMBER((double)tokens / (double)requests), what);
    if (requested > 0) {
        buffer_printf(text, " (%s asked)", NUMBER((double)requested / (double)requests));
    }
}

static void add_lengths(struct document *document, const struct bench_figures *figures)
{
    struct buffer text = {0};
    if (figures->token_source == TOKENS_FROM_EVENTS) {
        append_length(&text, "events", figures->output_tokens, 0, figures->ok);
        buffer_append_text(&text,
                           " a request; with no usage and no --tokenizer, tokens are unknown");
    } else {
        append_length(&text, "in", figures->input_tokens, figures->requested_input_tokens,
                      figures->ok);
        append_length(&text, "out", figures->output_tokens, figures->requested_output_tokens,
                      figures->ok);
        if (figures->reasoning_tokens > 0) {
            append_length(&text, "of them reasoning", figures->reasoning_tokens, 0, figures->ok);
        }
        if (figures->cached_tokens > 0) {
            append_length(&text, "cached", figures->cached_tokens, 0, figures->ok);
        }
        buffer_printf(&text, " a request, by %s",
                      figures->token_source == TOKENS_FROM_USAGE ? "the server's usage"
                                                                 : "the tokenizer");
        if (figures->cached_tokens > 0) {
            buffer_printf(&text, "; cache hit rate %s", SHARE(figures->cache_hit_rate));
        }
    }
    add_fact(document, "Tokens", &text);
}

static void add_rates(struct document *document, const char *label,
                      const struct bench_figures *figures, double requests, double output,
                      double input)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s req/s", NUMBER(requests));
    if (output > 0) {
        buffer_printf(&text, ", %s output %s/s", NUMBER(output), describe_token_word(figures));
    }
    if (input > 0) {
        buffer_printf(&text, ", %s input tokens/s", NUMBER(input));
    }
    add_fact(document, label, &text);
}

static void add_goodput(struct document *document, const struct bench_figures *figures,
                        const struct slo *slo)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s req/s; %s met the SLO (", NUMBER(figures->goodput_per_s),
                  SHARE(figures->attainment));
    slo_append(&text, slo);
    buffer_append_char(&text, ')');
    for (int i = 0; i < LATENCY_COUNT; i++) {
        if (figures->slo_misses[i] > 0) {
            buffer_printf(&text, "; %s missed %s", units_count(figures->slo_misses[i]).text,
                          latency_name(i));
        }
        if (slo->limit_ns[i] > 0 && figures->unmeasured[i] > 0) {
            buffer_printf(&text, "; %s could not be measured for %s", latency_name(i),
                          units_count(figures->unmeasured[i]).text);
        }
    }
    add_fact(document, "Goodput", &text);
}

void bench_parts_add_facts(struct document *document, const struct load_group *group,
                           const struct slo *slo)
{
    const struct bench_figures *figures = &group->figures;
    add_load(document, group);
    if (figures->ok > 0) {
        add_lengths(document, figures);
    }
    add_rates(document, "Throughput", figures, figures->requests_per_s,
              figures->output_tokens_per_s, figures->input_tokens_per_s);
    if (!isnan(figures->steady_requests_per_s)) {
        add_rates(document, "Steady", figures, figures->steady_requests_per_s,
                  figures->steady_output_tokens_per_s, NAN);
    }
    if (slo_is_set(slo)) {
        add_goodput(document, figures, slo);
    }
    long_run_add_server_facts(document, "Server", group);
    document_add_fact(document, "Harness", "%s of CPU; p99 lag %s in sending, %s in reading",
                      metric_text(UNIT_SECONDS, figures->cpu_s).text, MS(figures->send_lag.p99),
                      MS(figures->read_lag.p99));
}

void bench_parts_add_latencies(struct document *document, const struct load_group *group,
                               const struct slo *slo)
{
    static const char *const columns[] = {"mean", "p50", "p90", "p95", "p99", "max", "count"};
    const struct bench_figures *figures = &group->figures;
    if (figures->ok == figures->empty) {
        return;
    }
    struct block *table = document_add(document, BLOCK_TABLE);
    table_add_column(table, "Latency", false);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        table_add_column(table, columns[i], true);
    }
    for (int i = 0; i < LATENCY_COUNT; i++) {
        const struct distribution *latency = &figures->latency[i];
        const double values[] = {latency->mean, latency->p50, latency->p90,
                                 latency->p95,  latency->p99, latency->max};
        if (!bench_figures_show(figures, i)) {
            continue;
        }
        if (document->is_page) {
            table_add_cell(table, TONE_PLAIN, "%s (%s)", latency_title(i), latency_name(i));
        } else {
            table_add_cell(table, TONE_PLAIN, "%s", latency_name(i));
        }
        for (size_t j = 0; j < COUNT_OF(values); j++) {
            bool beyond = slo->limit_ns[i] > 0 && values[j] > clock_to_ms(slo->limit_ns[i]);
            table_add_cell(table, beyond ? TONE_WARN : TONE_PLAIN, "%s", MS(values[j]));
        }
        table_add_cell(table, TONE_MUTED, "%s",
                       group->runs->run->bare_figures != NULL ? "-"
                                                              : units_count(latency->count).text);
    }
}

void bench_parts_add_intervals(struct document *document, const struct assessment *assessment)
{
    static const struct {
        const char *column;
        const char *metric;
    } columns[] = {
        {"req/s", "requests_per_s"}, {"output/s", "output_tokens_per_s"},
        {"ttft p50", "ttft.p50"},    {"ttft p99", "ttft.p99"},
        {"tpot p50", "tpot.p50"},
    };
    struct block *table = document_add(document, BLOCK_TABLE);
    table_add_column(table, "Repeats", false);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        table_add_column(table, columns[i].column, true);
    }
    for (size_t load = 0; load < assessment->loads.count; load++) {
        const struct load_group *group = &assessment->loads.items[load];
        table_add_cell(table, TONE_PLAIN, "%zu × %s", group->count,
                       offered_load_text(&group->load).text);
        for (size_t i = 0; i < COUNT_OF(columns); i++) {
            struct metric metric = metric_named(columns[i].metric);
            struct sample sample = load_group_sample(group, &metric);
            double margin = sample_margin(&sample) / sample.mean;
            struct units_text mean =
                metric_text(metric.field.unit, sample.count > 0 ? sample.mean : NAN);
            if (isfinite(margin)) {
                table_add_cell(table, TONE_PLAIN, "%s ±%.1f%%", mean.text, margin * 100);
            } else {
                table_add_cell(table, TONE_PLAIN, "%s", mean.text);
            }
        }
    }
    document_add_note(document, TONE_MUTED,
                      "Rates and percentiles are means over the repeats; ± is their 95%% "
                      "confidence interval.");
}

static const char *const load_columns[] = {"req/s",    "output/s", "ttft p50", "ttft p99",
                                           "tpot p50", "e2e p50",  "failed",   "in SLO"};

struct block *load_table_add(struct document *document, const char *first_column, bool with_slo)
{
    struct block *table = document_add(document, BLOCK_TABLE);
    table_add_column(table, first_column, false);
    for (size_t i = 0; i < COUNT_OF(load_columns) - !with_slo; i++) {
        table_add_column(table, load_columns[i], true);
    }
    return table;
}

void load_table_add_row(struct block *table, const char *name, const struct bench_figures *figures)
{
    const struct distribution *latency = figures->latency;
    table_add_cell(table, TONE_PLAIN, "%s", name);
    table_add_cell(table, TONE_PLAIN, "%s", NUMBER(figures->requests_per_s));
    table_add_cell(table, TONE_PLAIN, "%s %s", NUMBER(figures->output_tokens_per_s),
                   figures->token_source == TOKENS_FROM_EVENTS ? "ev" : "tok");
    table_add_cell(table, TONE_PLAIN, "%s", MS(latency[LATENCY_TTFT].p50));
    table_add_cell(table, TONE_PLAIN, "%s", MS(latency[LATENCY_TTFT].p99));
    table_add_cell(table, TONE_PLAIN, "%s", MS(latency[LATENCY_TPOT].p50));
    table_add_cell(table, TONE_PLAIN, "%s", MS(latency[LATENCY_E2E].p50));
    table_add_cell(table, figures->failed > 0 ? TONE_BAD : TONE_PLAIN, "%s",
                   units_count(figures->failed).text);
    if (table->columns > COUNT_OF(load_columns)) {
        table_add_cell(table, figures->attainment < USUAL_ATTAINMENT ? TONE_WARN : TONE_PLAIN, "%s",
                       SHARE(figures->attainment));
    }
}
