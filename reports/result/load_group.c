#include "reports/result/load_group.h"

#include <math.h>
#include <string.h>

static void combine_distributions(struct distribution *mean, const struct distribution *next,
                                  size_t *combined)
{
    if (next->count == 0) {
        return;
    }
    if (++*combined == 1) {
        *mean = *next;
        return;
    }
    double weight = 1.0 / (double)*combined;
    mean->count += next->count;
    mean->mean += (next->mean - mean->mean) * weight;
    mean->deviation += (next->deviation - mean->deviation) * weight;
    mean->p50 += (next->p50 - mean->p50) * weight;
    mean->p90 += (next->p90 - mean->p90) * weight;
    mean->p95 += (next->p95 - mean->p95) * weight;
    mean->p99 += (next->p99 - mean->p99) * weight;
    mean->min = fmin(mean->min, next->min);
    mean->max = fmax(mean->max, next->max);
}

static void combine_field(struct bench_figures *combined, const struct figure_field *field,
                          const struct measured_run *runs, size_t count)
{
    double sum = 0;
    double present = 0;
    for (size_t i = 0; i < count; i++) {
        double value = figure_field_value(field, &runs[i].figures);
        /* A share is of all the requests, however many each run had. */
        const struct bench_figures *figures = &runs[i].figures;
        double weight = field->unit == UNIT_SHARE ? (double)(figures->ok + figures->failed) : 1;
        sum += isnan(value) ? 0 : value * weight;
        present += isnan(value) ? 0 : weight;
    }
    void *at = (char *)combined + field->offset;
    if (field->unit == UNIT_COUNT) {
        *(int64_t *)at = (int64_t)sum;
    } else if (field->unit == UNIT_SECONDS) {
        *(double *)at = sum;
    } else {
        *(double *)at = present > 0 ? sum / present : NAN;
    }
}

struct bench_figures figures_combine(const struct measured_run *runs, size_t count)
{
    struct bench_figures combined = bench_run_figures(&(struct bench_run){0}, &(struct slo){0});
    for (const struct figure_field *field = figure_fields; field->key != NULL; field++) {
        combine_field(&combined, field, runs, count);
    }
    size_t latencies[LATENCY_COUNT] = {0};
    size_t send_lags = 0;
    size_t read_lags = 0;
    for (size_t i = 0; i < count; i++) {
        const struct bench_figures *next = &runs[i].figures;
        for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
            combined.outcomes[outcome] += next->outcomes[outcome];
        }
        for (int kind = 0; kind < LATENCY_COUNT; kind++) {
            combined.unmeasured[kind] += next->unmeasured[kind];
            combined.slo_misses[kind] += next->slo_misses[kind];
            combine_distributions(&combined.latency[kind], &next->latency[kind], &latencies[kind]);
        }
        combine_distributions(&combined.send_lag, &next->send_lag, &send_lags);
        combine_distributions(&combined.read_lag, &next->read_lag, &read_lags);
        combined.unconfirmed_input_tokens += next->unconfirmed_input_tokens;
        combined.unconfirmed_output_tokens += next->unconfirmed_output_tokens;
        combined.client_faults += next->client_faults;
        combined.key_refused |= next->key_refused;
        combined.token_source = MAX(combined.token_source, next->token_source);
        combined.harness_lagged |= next->harness_lagged;
    }
    return combined;
}

struct sample load_group_sample(const struct load_group *group, const struct metric *metric)
{
    struct sample sample = {0};
    for (size_t i = 0; i < group->count; i++) {
        double value = metric_value(metric, &group->runs[i]);
        if (!isnan(value)) {
            sample_add(&sample, value);
        }
    }
    return sample;
}

struct load_groups load_groups_form(struct measured_runs *runs)
{
    struct load_groups groups = {0};
    struct measured_run *items = runs->items;
    for (size_t first = 0, end = 0; first < runs->count; first = end) {
        end = first + 1;
        for (size_t i = end; i < runs->count; i++) {
            if (offered_load_equal(&items[first].run->load, &items[i].run->load)) {
                struct measured_run repeat = items[i];
                memmove(&items[end + 1], &items[end], (i - end) * sizeof *items);
                items[end++] = repeat;
            }
        }
        *ARRAY_ADD(&groups) =
            (struct load_group){items[first].run->load, &items[first], end - first,
                                figures_combine(&items[first], end - first)};
    }
    return groups;
}
