#include "reports/compare/metrics.h"

#include "lib/base/clock.h"
#include "reports/compare/change.h"

#include <math.h>

#define MIN_VALUE 1e-6        /* stands for 0, which has no logarithm */
#define SHARE_ALLOWANCE 0.001 /* on top of the tolerance, which allows nothing on a rate of 0 */
/* The floor of a gap between tokens adds up to that of a whole request over a short answer. */
#define GAPS_IN_THE_FLOOR 50.0

static double direction(const struct metric *metric)
{
    return (metric->field.traits & METRIC_HIGHER_IS_BETTER) != 0 ? -1 : 1;
}

/* Shares are compared as they are, and all else by logarithms. Higher is worse in both. */
static double to_scale(const struct metric *metric, double value)
{
    return direction(metric) *
           (metric->field.unit == UNIT_SHARE ? value : log(fmax(value, MIN_VALUE)));
}

static double value_from_scale(const struct metric *metric, const struct sample *sample)
{
    double value = direction(metric) * sample->mean;
    value = metric->field.unit == UNIT_SHARE ? value : exp(value);
    return sample->count == 0 ? NAN : value < 2 * MIN_VALUE ? 0 : value;
}

static double change_from_scale(const struct metric *metric, double change)
{
    change = direction(metric) * change + 0.0; /* which turns -0 into 0 */
    return metric->field.unit == UNIT_SHARE ? change : expm1(change);
}

/* NAN if the run lacks it. */
static double scaled_value(const struct metric *metric, const struct measured_run *run,
                           bool less_lag)
{
    double value = metric_value(metric, run);
    return isnan(value) ? NAN
                        : to_scale(metric, value - (less_lag ? metric_lag_ms(metric, run) : 0));
}

static struct sample sample_of(const struct metric *metric, const struct load_group *group,
                               bool less_lag)
{
    struct sample sample = {0};
    for (size_t i = 0; i < group->count; i++) {
        double value = scaled_value(metric, &group->runs[i], less_lag);
        if (!isnan(value)) {
            sample_add(&sample, value);
        }
    }
    return sample;
}

/* `less_lag` takes the harness's lag off the new side. */
static struct change judge(const struct metric_pair *pair, double allowed, bool less_lag)
{
    const struct metric *metric = &pair->metric;
    if (!pair->is_paired) {
        struct sample base = sample_of(metric, pair->base, false);
        struct sample new = sample_of(metric, pair->new, less_lag);
        return change_judge(&base, &new, allowed, pair->family_size);
    }
    double *differences = MEMORY_NEW(double, pair->base->count + 1);
    size_t count = 0;
    for (size_t i = 0; i < MIN(pair->base->count, pair->new->count); i++) {
        differences[count] = scaled_value(metric, &pair->new->runs[i], less_lag) -
                             scaled_value(metric, &pair->base->runs[i], false);
        count += !isnan(differences[count]);
    }
    bool is_sparse = metric->field.unit == UNIT_SHARE || metric->field.unit == UNIT_COUNT;
    struct change change = change_judge_pairs(
        differences, count, is_sparse ? CENTER_MEAN : CENTER_MEDIAN, allowed, pair->family_size);
    free(differences);
    return change;
}

/* On the scale of to_scale. */
static double allowed_change(const struct metric_pair *pair, double base_value)
{
    const struct metric *metric = &pair->metric;
    if (metric->field.unit == UNIT_SHARE) {
        return pair->tolerance * fmax(base_value, 0) + SHARE_ALLOWANCE;
    }
    bool is_gap = metric->latency == LATENCY_TPOT || metric->latency == LATENCY_ITL;
    double floor_ms = clock_to_ms(pair->floor_ns) / (is_gap ? GAPS_IN_THE_FLOOR : 1);
    double share = metric->field.unit == UNIT_MS && base_value > 0 ? floor_ms / base_value : 0;
    return fabs(log1p(direction(metric) * fmax(pair->tolerance, share)));
}

static bool has_unusable_run(const struct load_group *group)
{
    bool unusable = false;
    for (size_t i = 0; i < group->count; i++) {
        unusable |= measured_run_is_unusable(&group->runs[i]);
    }
    return unusable;
}

/* Why a verdict that the numbers support cannot stand, or NULL. */
static const char *reason_to_doubt(const struct metric_pair *pair, const struct sample *base,
                                   enum verdict verdict, double allowed)
{
    const struct metric *metric = &pair->metric;
    if ((metric->field.traits & METRIC_IN_TOKENS) != 0 && pair->new->figures.ok > 0 &&
        (pair->base->figures.token_source == TOKENS_FROM_EVENTS) !=
            (pair->new->figures.token_source == TOKENS_FROM_EVENTS)) {
        return "one side counts tokens, and the other events";
    }
    if (verdict == VERDICT_PASS && base->count == (double)pair->base->count &&
        sample_of(metric, pair->new, false).count < (double)pair->new->count) {
        return "a new run lacks this figure";
    }
    bool is_latency = metric->latency != LATENCY_COUNT;
    const struct bench_figures *figures = &pair->new->figures;
    /* Failed requests are the target's doing even in an invalid run, unless they were ours. */
    bool can_prove = is_latency ? !has_unusable_run(pair->new)
                                : metric->field.traits == 0 && figures->client_faults == 0 &&
                                      !figures->key_refused;
    bool is_valid = !has_unusable_run(pair->new) && !figures->harness_lagged;
    if (!is_valid && (verdict != VERDICT_FAIL || !can_prove)) {
        return "a new run is invalid";
    }
    if (verdict == VERDICT_FAIL && is_latency &&
        judge(pair, allowed, true).verdict != VERDICT_FAIL) {
        return "the harness's own lag could explain it";
    }
    return NULL;
}

static void append_finding(struct buffer *summary, const struct metric *metric,
                           const struct comparison *row)
{
    buffer_printf(summary, "from %s to %s, %s",
                  metric_text(metric->field.unit, row->base_value).text,
                  metric_text(metric->field.unit, row->new_value).text,
                  comparison_change_text(row, row->change).text);
    if (!isnan(row->change_low)) {
        buffer_printf(summary, " (%s to %s)", comparison_change_text(row, row->change_low).text,
                      comparison_change_text(row, row->change_high).text);
    }
    buffer_printf(summary, ", with %s allowed",
                  comparison_change_text(row, row->allowed_change).text);
}

void metric_compare(const struct metric_pair *pair, struct comparison *row, struct buffer *summary)
{
    const struct metric *metric = &pair->metric;
    struct sample base = sample_of(metric, pair->base, false);
    struct sample new = sample_of(metric, pair->new, false);
    row->is_difference = metric->field.unit == UNIT_SHARE;
    row->base_runs = (int64_t)base.count;
    row->new_runs = (int64_t) new.count;
    row->base_value = value_from_scale(metric, &base);
    row->new_value = value_from_scale(metric, &new);
    row->change = row->change_low = row->change_high = NAN;
    double allowed = allowed_change(pair, row->base_value);
    row->allowed_change = copysign(change_from_scale(metric, allowed), direction(metric));
    if (base.count == 0 || new.count == 0) {
        row->verdict = VERDICT_INCONCLUSIVE;
        buffer_printf(summary, "the %s runs have no such figure", base.count == 0 ? "base" : "new");
        return;
    }
    struct change change = judge(pair, allowed, false);
    double ends[] = {change_from_scale(metric, change.low), change_from_scale(metric, change.high)};
    row->change = change_from_scale(metric, change.estimate);
    row->change_low = fmin(ends[0], ends[1]);
    row->change_high = fmax(ends[0], ends[1]);
    append_finding(summary, metric, row);
    const char *reason = reason_to_doubt(pair, &base, change.verdict, allowed);
    row->verdict = reason != NULL ? VERDICT_INCONCLUSIVE : change.verdict;
    if (reason != NULL) {
        buffer_printf(summary, "; but %s", reason);
    } else if (change.verdict == VERDICT_INCONCLUSIVE) {
        buffer_append_text(summary, "; more runs would narrow the interval");
    }
}
