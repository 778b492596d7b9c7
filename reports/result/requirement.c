#include "reports/result/requirement.h"

#include "lib/base/clock.h"
#include "lib/measure/breakdown.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static bool parse_limit(const char *text, const struct figure_field *field, double *limit,
                        struct error *error)
{
    if (field->unit == UNIT_SHARE) {
        return units_parse_fraction(text, limit, error);
    }
    if (field->unit != UNIT_MS && field->unit != UNIT_SECONDS) {
        return units_parse_number(text, 0, DBL_MAX, limit, error);
    }
    int64_t limit_ns = 0;
    bool parsed = units_parse_duration(text, &limit_ns, error);
    *limit = field->unit == UNIT_MS ? clock_to_ms(limit_ns) : clock_to_seconds(limit_ns);
    return parsed;
}

/* The name of a model or a URL may have dots, so it ends where a metric's starts. */
static bool parse_subject(const char *name, struct requirement *requirement, struct error *error)
{
    size_t length = strcspn(name, ".");
    enum grouping *by = &requirement->grouping;
    *by = 0;
    while (*by < GROUPING_COUNT &&
           (length != strlen(grouping_name(*by)) || !text_starts_with(name, grouping_name(*by)))) {
        ++*by;
    }
    if (*by == GROUPING_COUNT) {
        return metric_parse(name, &requirement->metric, error);
    }
    const char *part = name + length + (name[length] == '.');
    for (const char *dot = strchr(part, '.'); dot != NULL; dot = strchr(dot + 1, '.')) {
        if (metric_parse(dot + 1, &requirement->metric, error)) {
            snprintf(requirement->part, sizeof requirement->part, "%.*s", (int)(dot - part), part);
            return true;
        }
    }
    return error_set(error, "'%s' does not end with a metric, as in %s.NAME.ttft.p99", name,
                     grouping_name(*by));
}

bool requirement_parse(const char *text, struct requirement *requirement, struct error *error)
{
    const char *sign = strpbrk(text, "<>");
    if (sign == NULL) {
        return error_set(error,
                         "'%s' has no <, <=, > or >=: write it like 'ttft.p99<800ms', in quotes so "
                         "that the shell leaves it whole",
                         text);
    }
    requirement->is_ceiling = sign[0] == '<';
    requirement->allows_equal = sign[1] == '=';
    const char *limit = sign + 1 + requirement->allows_equal;
    text += strspn(text, " ");
    size_t length = (size_t)(sign - text);
    while (length > 0 && text[length - 1] == ' ') {
        length--;
    }
    char *name = text_copy_bytes(text, length);
    bool parsed = parse_subject(name, requirement, error) &&
                  parse_limit(limit + strspn(limit, " "), &requirement->metric.field,
                              &requirement->limit, error);
    free(name);
    return parsed;
}

bool requirement_check(const char *text, struct error *error)
{
    struct requirement requirement;
    return requirement_parse(text, &requirement, error);
}

static bool is_met(const struct requirement *requirement, double value)
{
    if (value == requirement->limit) {
        return requirement->allows_equal;
    }
    return (value < requirement->limit) == requirement->is_ceiling;
}

static void append_doubt(struct buffer *summary, const struct metric *metric,
                         const struct bench_figures *figures)
{
    if (metric->latency == LATENCY_ITL && figures->buffered > 0) {
        buffer_printf(summary, ", but %s of the streams were buffered, with gaps of up to %s",
                      units_count(figures->buffered).text,
                      metric_text(UNIT_MS, figures->latency[LATENCY_ITL].max).text);
    } else if (metric->latency != LATENCY_COUNT) {
        buffer_printf(summary, ", but %s of the requests had no %s that could be measured",
                      units_count(figures->unmeasured[metric->latency]).text,
                      latency_name(metric->latency));
    } else if ((metric->field.traits & METRIC_UNDER_SLO) != 0) {
        buffer_printf(
            summary,
            ", but %s of the requests were in doubt, or could not be measured against the SLO",
            units_count(figures->undecided).text);
    } else {
        buffer_append_text(summary,
                           ", but only with tokens that usage counts and the text does not show");
    }
}

static enum verdict judge(const struct requirement *requirement,
                          const struct measured_run *measured, struct buffer *summary)
{
    const struct metric *metric = &requirement->metric;
    const struct bench_figures *figures = &measured->figures;
    double value = requirement->is_ceiling ? metric_value_with_failures(metric, measured)
                                           : metric_value(metric, measured);
    if (isnan(value)) {
        const struct server_metrics *server = &measured->run->server;
        bool lacks_page = metric->server_name[0] != '\0' &&
                          server->balanced_pages.count + server->unread_pages.count > 0;
        buffer_append_text(summary, lacks_page ? "not every server's metrics could be read"
                                               : "this run has no such figure");
        return VERDICT_INCONCLUSIVE;
    }
    if (isinf(value) && metric->latency == LATENCY_COUNT) {
        buffer_append_text(summary, "the run ended before that did");
    } else if (isinf(value)) {
        buffer_printf(summary, "%s of the requests failed, and they rank as infinitely slow",
                      metric_text(UNIT_SHARE, figures->error_rate).text);
    } else {
        buffer_printf(summary, "measured %s", metric_text(metric->field.unit, value).text);
        if (metric->latency != LATENCY_COUNT && requirement->is_ceiling && figures->failed > 0) {
            buffer_append_text(summary, " with failed requests ranked last");
        }
    }
    bool has_latency_floor = metric->latency != LATENCY_COUNT && !requirement->is_ceiling;
    bool met = is_met(requirement, value);
    double other =
        met ? metric_value_at_worst(metric, measured) : metric_value_at_best(metric, measured);
    if (!has_latency_floor && !isnan(other) && is_met(requirement, other) != met) {
        append_doubt(summary, metric, figures);
        return VERDICT_INCONCLUSIVE;
    }
    if (met) {
        return VERDICT_PASS;
    }
    if (measured_run_is_unusable(measured)) {
        buffer_append_text(summary, ", but the run is invalid");
        return VERDICT_INCONCLUSIVE;
    }
    double lag_ms = metric_lag_ms(metric, measured);
    if (is_met(requirement, value - lag_ms)) {
        buffer_printf(summary, ", but the harness's own lag of up to %s could explain it",
                      metric_text(UNIT_MS, lag_ms).text);
        return VERDICT_INCONCLUSIVE;
    }
    /* Lag can be taken out of a latency, but not out of a rate. */
    if (figures->harness_lagged && metric->latency == LATENCY_COUNT &&
        (metric->field.traits & METRIC_TIMED) != 0) {
        buffer_append_text(summary, ", but the harness was the bottleneck");
        return VERDICT_INCONCLUSIVE;
    }
    return VERDICT_FAIL;
}

enum verdict requirement_judge(const struct requirement *requirement,
                               const struct measured_run *measured, const struct slo *slo,
                               struct buffer *summary)
{
    if (requirement->grouping == GROUPING_COUNT) {
        return judge(requirement, measured, summary);
    }
    const struct text_list *names = &measured->run->names[requirement->grouping];
    for (size_t i = 0; i < names->count; i++) {
        if (text_equal(names->items[i], requirement->part)) {
            struct breakdown breakdown = breakdown_create(measured->run, requirement->grouping);
            struct measured_run part = {&breakdown.parts[i],
                                        bench_run_figures(&breakdown.parts[i], slo)};
            enum verdict verdict = judge(requirement, &part, summary);
            breakdown_free(&breakdown);
            return verdict;
        }
    }
    buffer_printf(summary, "this run has no %s, but ", requirement->part);
    text_list_join(summary, names, ", ");
    return VERDICT_INCONCLUSIVE;
}
