#include "reports/result/metric.h"

#include "lib/base/clock.h"
#include "reports/result/server_figure.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define TAIL_FACTOR 10.0 /* a p99 is held against the p99.9 of lag */

#define AT(member) offsetof(struct bench_figures, member)
#define RATE (METRIC_HIGHER_IS_BETTER | METRIC_TIMED)
#define TOKEN_RATE (RATE | METRIC_IN_TOKENS)
#define TOKEN_COUNT (METRIC_HIGHER_IS_BETTER | METRIC_IN_TOKENS)

const struct figure_field figure_fields[] = {
    {"", "duration_s", AT(duration_s), UNIT_SECONDS, METRIC_TIMED},
    {"load", "sent_per_s", AT(sent_per_s), UNIT_NUMBER, RATE},
    {"load", "mean_concurrency", AT(mean_concurrency), UNIT_NUMBER, METRIC_TIMED},
    {"requests", "sent", AT(sent), UNIT_COUNT, METRIC_HIGHER_IS_BETTER},
    {"requests", "ok", AT(ok), UNIT_COUNT, METRIC_HIGHER_IS_BETTER},
    {"requests", "failed", AT(failed), UNIT_COUNT, 0},
    {"requests", "good", AT(good), UNIT_COUNT, RATE | METRIC_UNDER_SLO},
    {"requests", "buffered", AT(buffered), UNIT_COUNT, METRIC_TIMED},
    {"requests", "empty", AT(empty), UNIT_COUNT, 0},
    {"requests", "repetitive", AT(repetitive), UNIT_COUNT, 0},
    {"requests", "repetition_rate", AT(repetition_rate), UNIT_SHARE, 0},
    {"requests", "undecided", AT(undecided), UNIT_COUNT, METRIC_UNDER_SLO},
    {"requests", "error_rate", AT(error_rate), UNIT_SHARE, 0},
    {"requests", "attainment", AT(attainment), UNIT_SHARE, RATE | METRIC_UNDER_SLO},
    {"tokens", "input", AT(input_tokens), UNIT_COUNT, TOKEN_COUNT},
    {"tokens", "output", AT(output_tokens), UNIT_COUNT, TOKEN_COUNT},
    {"tokens", "cached", AT(cached_tokens), UNIT_COUNT, TOKEN_COUNT},
    {"tokens", "cache_hit_rate", AT(cache_hit_rate), UNIT_SHARE, METRIC_HIGHER_IS_BETTER},
    {"tokens", "reasoning", AT(reasoning_tokens), UNIT_COUNT, METRIC_IN_TOKENS},
    {"tokens", "answer", AT(answer_tokens), UNIT_COUNT, TOKEN_COUNT},
    {"tokens", "requested_input", AT(requested_input_tokens), UNIT_COUNT, 0},
    {"tokens", "requested_output", AT(requested_output_tokens), UNIT_COUNT, 0},
    {"throughput", "requests_per_s", AT(requests_per_s), UNIT_NUMBER, RATE},
    {"throughput", "input_tokens_per_s", AT(input_tokens_per_s), UNIT_NUMBER, TOKEN_RATE},
    {"throughput", "output_tokens_per_s", AT(output_tokens_per_s), UNIT_NUMBER, TOKEN_RATE},
    {"throughput", "goodput_per_s", AT(goodput_per_s), UNIT_NUMBER, RATE | METRIC_UNDER_SLO},
    {"throughput", "steady_requests_per_s", AT(steady_requests_per_s), UNIT_NUMBER, RATE},
    {"throughput", "steady_output_tokens_per_s", AT(steady_output_tokens_per_s), UNIT_NUMBER,
     TOKEN_RATE},
    {"drift", "ttft_ratio", AT(ttft_drift.ratio), UNIT_NUMBER, METRIC_TIMED},
    {"drift", "tpot_ratio", AT(tpot_drift.ratio), UNIT_NUMBER, METRIC_TIMED},
    {"availability", "outages", AT(outages), UNIT_COUNT, 0},
    {"availability", "requests_lost", AT(requests_lost), UNIT_COUNT, 0},
    {"availability", "outage_s", AT(outage_s), UNIT_SECONDS, 0},
    {"availability", "recovery_s", AT(recovery_s), UNIT_SECONDS, 0},
    {"client", "cpu_s", AT(cpu_s), UNIT_SECONDS, 0},
    {NULL},
};

const struct figure_field distribution_fields[DISTRIBUTION_COUNT] = {
    [LATENCY_TTFT] = {"latency_ms", "ttft", AT(latency[LATENCY_TTFT]), UNIT_MS, METRIC_TIMED},
    [LATENCY_TPOT] = {"latency_ms", "tpot", AT(latency[LATENCY_TPOT]), UNIT_MS,
                      METRIC_TIMED | METRIC_IN_TOKENS},
    [LATENCY_ITL] = {"latency_ms", "itl", AT(latency[LATENCY_ITL]), UNIT_MS, METRIC_TIMED},
    [LATENCY_E2E] = {"latency_ms", "e2e", AT(latency[LATENCY_E2E]), UNIT_MS, METRIC_TIMED},
    [LATENCY_TTFA] = {"latency_ms", "ttfa", AT(latency[LATENCY_TTFA]), UNIT_MS, METRIC_TIMED},
    [LATENCY_COUNT] = {"client", "send_lag_ms", AT(send_lag), UNIT_MS, METRIC_TIMED},
    [LATENCY_COUNT + 1] = {"client", "read_lag_ms", AT(read_lag), UNIT_MS, METRIC_TIMED},
};

struct figure_field outcome_field(enum outcome outcome)
{
    size_t offset = AT(outcomes) + outcome * sizeof(int64_t);
    return (struct figure_field){"requests", outcome_name(outcome), offset, UNIT_COUNT};
}

bool measured_run_is_unusable(const struct measured_run *measured)
{
    return measured->run->invalid_reasons.count > 0 || measured->figures.client_faults > 0 ||
           measured->figures.key_refused;
}

double figure_field_value(const struct figure_field *field, const struct bench_figures *figures)
{
    const void *at = (const char *)figures + field->offset;
    return field->unit == UNIT_COUNT ? (double)*(const int64_t *)at : *(const double *)at;
}

/* What follows "word." at the start of `name`, or `otherwise`. */
static const char *after_word(const char *name, const char *word, const char *otherwise)
{
    return text_starts_with(name, word) && name[strlen(word)] == '.' ? name + strlen(word) + 1
                                                                     : otherwise;
}

static bool parse_statistic(const char *name, double *share, struct error *error)
{
    static const struct {
        const char *name;
        double share;
    } named[] = {{"mean", NAN}, {"min", 0}, {"median", 0.5}, {"max", 1}};
    for (size_t i = 0; i < COUNT_OF(named); i++) {
        if (text_equal(name, named[i].name)) {
            *share = named[i].share;
            return true;
        }
    }
    if (name[0] != 'p' || !units_parse_number(name + 1, 0, 100, share, error)) {
        return error_set(error, "it needs .mean, .min, .max or a percentile, as in ttft.p99");
    }
    *share /= 100;
    return true;
}

static bool refuse_name(const char *name, struct error *error)
{
    const char *names[COUNT_OF(figure_fields) - 1 + LATENCY_COUNT] = {
        "ttft.p99", "tpot.p99", "itl.p99", "e2e.p99", "ttfa.p99"};
    for (size_t i = 0; figure_fields[i].key != NULL; i++) {
        names[LATENCY_COUNT + i] = figure_fields[i].key;
    }
    const char *nearest = text_nearest(name, names, COUNT_OF(names));
    if (nearest != NULL) {
        return error_set(error, "there is no metric '%s'; did you mean '%s'?", name, nearest);
    }
    return error_set(
        error,
        "there is no metric '%s'; use ttft, ttfa, tpot, itl or e2e with .mean, .max or a "
        "percentile such as .p99, or a figure of the result file such as "
        "output_tokens_per_s, requests_per_s, goodput_per_s, attainment or error_rate",
        name);
}

/* `name` is what follows "server.". */
static bool parse_server_metric(const char *name, struct metric *metric, struct error *error)
{
    int length = (int)strcspn(name, ".");
    snprintf(metric->server_name, sizeof metric->server_name, "%.*s", length, name);
    if (!server_figure_is_weirs(metric->server_name) &&
        !server_figure_is_own_name(metric->server_name)) {
        struct buffer names = {0};
        for (const struct server_figure *figure = server_figures; figure->name != NULL; figure++) {
            buffer_printf(&names, "%s%s, ", figure->name,
                          figure->kind == SERVER_GAUGE ? ".max" : "");
        }
        error_format(error,
                     "there is no metric 'server.%s'; after 'server.' write %sor a name from "
                     "the server's own page",
                     name, names.data);
        buffer_free(&names);
        return false;
    }
    metric->is_gauge = name[length] == '.';
    struct server_figure figure = server_figure_named(metric->server_name, metric->is_gauge);
    metric->field = (struct figure_field){SERVER_SECTION, "", 0, figure.unit, figure.traits};
    if (metric->is_gauge != (figure.kind == SERVER_GAUGE)) {
        return error_set(error, "write server.%s%s", figure.name,
                         metric->is_gauge ? ", which is one number for the run"
                                          : " with .mean, .min, .max or a percentile");
    }
    return !metric->is_gauge || parse_statistic(name + length + 1, &metric->share, error);
}

bool metric_parse(const char *name, struct metric *metric, struct error *error)
{
    *metric = (struct metric){.latency = LATENCY_COUNT};
    const char *of_server = after_word(name, SERVER_SECTION, NULL);
    if (of_server != NULL) {
        return parse_server_metric(of_server, metric, error);
    }
    for (const struct figure_field *field = figure_fields; field->key != NULL; field++) {
        if (text_equal(after_word(name, field->section, name), field->key)) {
            metric->field = *field;
            return true;
        }
    }
    enum outcome outcome = OUTCOME_OK;
    if (outcome_parse(after_word(after_word(name, "requests", name), "outcomes", name), &outcome)) {
        metric->field = outcome_field(outcome);
        return true;
    }
    for (int i = 0; i < DISTRIBUTION_COUNT; i++) {
        const struct figure_field *field = &distribution_fields[i];
        const char *key = after_word(name, field->section, name);
        const char *statistic =
            text_equal(key, field->key) ? "" : after_word(key, field->key, NULL);
        if (statistic != NULL) {
            *metric = (struct metric){*field, true, MIN(i, LATENCY_COUNT)};
            return parse_statistic(statistic, &metric->share, error) ||
                   error_wrap(error, "'%s'", name);
        }
    }
    return refuse_name(name, error);
}

struct metric metric_named(const char *name)
{
    struct metric metric;
    if (!metric_parse(name, &metric, &(struct error){0})) {
        abort();
    }
    return metric;
}

static const struct histogram *histogram_of(const struct metric *metric,
                                            const struct bench_run *run)
{
    if (metric->latency == LATENCY_COUNT) {
        return metric->field.offset == AT(send_lag) ? &run->send_lag : &run->read_lag;
    }
    return metric->latency == LATENCY_ITL ? &run->itl : NULL;
}

/* A figure over only some of the pages could pass where the whole would not. */
static double server_value(const struct metric *metric, const struct server_metrics *server)
{
    struct server_figure figure = server_figure_named(metric->server_name, metric->is_gauge);
    return server->balanced_pages.count + server->unread_pages.count > 0
               ? NAN
               : server_figure_value(&figure, server, metric->share);
}

static double value_ranking(const struct metric *metric, const struct measured_run *measured,
                            int64_t failed)
{
    const struct bench_figures *figures = &measured->figures;
    if (metric->server_name[0] != '\0') {
        return server_value(metric, &measured->run->server);
    }
    if (!metric->is_statistic) {
        return figure_field_value(&metric->field, figures);
    }
    const struct distribution *known = (const void *)((const char *)figures + metric->field.offset);
    if (known->count == 0) {
        return failed > 0 && figures->ok == 0 ? INFINITY : NAN;
    }
    if (isnan(metric->share)) {
        return failed > 0 ? INFINITY : known->mean;
    }
    const double shares[] = {0, 0.50, 0.90, 0.95, 0.99, 1};
    const double at_hand[] = {known->min, known->p50, known->p90,
                              known->p95, known->p99, known->max};
    for (size_t i = 0; failed == 0 && i < COUNT_OF(shares); i++) {
        if (metric->share == shares[i]) {
            return at_hand[i];
        }
    }
    /* A failed request stands for as many gaps as an ok one has. */
    double share = metric->share * (failed > 0 ? 1 + (double)failed / (double)figures->ok : 1);
    if (measured->run->bare_figures != NULL) {
        return share <= 1 ? NAN : INFINITY;
    }
    const struct histogram *histogram = histogram_of(metric, measured->run);
    if (histogram != NULL) {
        return share <= 1 ? histogram_percentile_ns(histogram, share) / NS_PER_MS : INFINITY;
    }
    double value = metric->share;
    bench_run_percentiles_ms(measured->run, metric->latency, (size_t)failed, &value, 1);
    return value;
}

double metric_value(const struct metric *metric, const struct measured_run *measured)
{
    return value_ranking(metric, measured, 0);
}

double metric_value_with_failures(const struct metric *metric, const struct measured_run *measured)
{
    int64_t failed = measured->figures.failed - measured->figures.client_faults;
    return value_ranking(metric, measured, metric->latency == LATENCY_COUNT ? 0 : failed);
}

double metric_value_at_worst(const struct metric *metric, const struct measured_run *measured)
{
    const struct bench_figures *figures = &measured->figures;
    if (metric->latency != LATENCY_COUNT) {
        int64_t failed = figures->failed - figures->client_faults;
        double value =
            value_ranking(metric, measured, failed + figures->unmeasured[metric->latency]);
        /* The events of a buffered block have gaps of nothing, which hide the waits between blocks.
         */
        bool has_blocks =
            metric->latency == LATENCY_ITL && figures->buffered > figures->unmeasured[LATENCY_ITL];
        return has_blocks ? fmax(value, figures->latency[LATENCY_ITL].max) : value;
    }
    double value = metric_value(metric, measured);
    bool is_input = strstr(metric->field.key, "input") != NULL;
    int64_t tokens = is_input ? figures->input_tokens : figures->output_tokens;
    int64_t unconfirmed =
        is_input ? figures->unconfirmed_input_tokens : figures->unconfirmed_output_tokens;
    bool in_doubt = (metric->field.traits & METRIC_IN_TOKENS) != 0 && unconfirmed > 0 && tokens > 0;
    return in_doubt ? value * (double)(tokens - unconfirmed) / (double)tokens : value;
}

double metric_value_at_best(const struct metric *metric, const struct measured_run *measured)
{
    struct measured_run best = *measured;
    struct bench_figures *figures = &best.figures;
    if (figures->undecided > 0) {
        figures->good += figures->undecided;
        figures->attainment = (double)figures->good / (double)(figures->ok + figures->failed);
        figures->goodput_per_s = (double)figures->good / figures->duration_s;
    }
    return metric_value_with_failures(metric, &best);
}

double metric_lag_ms(const struct metric *metric, const struct measured_run *measured)
{
    if (metric->latency == LATENCY_COUNT) {
        return 0;
    }
    /* When the harness fell behind, any request may have met the worst of its lag. Even if not, one
     * delay strikes every open stream, so more of a tail met lag than its share of time tells. */
    double share = metric->share > 0.5 ? 1 - (1 - metric->share) / TAIL_FACTOR : 0.5;
    return bench_run_lag_ms(measured->run, metric->latency,
                            measured->figures.harness_lagged ? 1 : share);
}

struct units_text metric_text(enum metric_unit unit, double value)
{
    if (isnan(value) || fabs(value) > 1e12) {
        return isnan(value) ? (struct units_text){"-"} : (struct units_text){"infinite"};
    }
    switch (unit) {
    case UNIT_MS:
        return units_duration(llround(value * NS_PER_MS));
    case UNIT_SECONDS:
        return metric_text(UNIT_MS, value * 1000);
    case UNIT_SHARE: {
        /* Enough digits that a share just short of 1 is never shown as 100%. */
        int digits = value > 0.999 && value < 1 ? (int)ceil(-log10(1 - value)) + 1 : 3;
        struct units_text out;
        snprintf(out.text, sizeof out.text, "%.*g%%", digits + (value >= 10) * 3, value * 100);
        return out;
    }
    case UNIT_COUNT:
        return units_count(llround(value));
    default:
        return units_number(value);
    }
}
