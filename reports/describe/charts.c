#include "reports/describe/charts.h"

#include "lib/base/clock.h"
#include "lib/measure/time_series.h"

#include <math.h>

#define LOG_SPREAD 12.0    /* values further apart than this factor get bins of rising width */
#define NARROWEST_SPAN 0.1 /* of the median, so that near-equal values look near equal */
#define MIN_MS 0.01

enum {
    DISTRIBUTION_BINS = 40,
    CURVE_POINTS = 200,
    MAX_GAUGE_POINTS = 400,
};

const char *latency_title(enum latency latency)
{
    static const char *const titles[LATENCY_COUNT] = {
        [LATENCY_TTFT] = "Time to first token",
        [LATENCY_TPOT] = "Time per output token",
        [LATENCY_ITL] = "Gaps between tokens",
        [LATENCY_E2E] = "End-to-end time",
    };
    return titles[latency];
}

static void chart_add_slo(struct chart *chart, bool is_vertical, const struct slo *slo,
                          enum latency latency)
{
    if (slo->limit_ns[latency] > 0) {
        chart_add_rule(chart, is_vertical, clock_to_ms(slo->limit_ns[latency]), INK_BAD, "SLO %s",
                       units_duration(slo->limit_ns[latency]).text);
    }
}

struct chart *charts_add_tradeoff(struct document *document, enum latency latency,
                                  const char *throughput_label, const struct slo *slo)
{
    struct chart *chart = document_add_chart(document, "%s", latency_title(latency));
    chart->x = (struct chart_axis){throughput_label};
    chart->y = (struct chart_axis){latency_name(latency), AXIS_MS, .may_be_log = true};
    chart_add_slo(chart, false, slo, latency);
    return chart;
}

struct chart *charts_add_cumulative(struct document *document, enum latency latency)
{
    struct chart *chart = document_add_chart(document, "%s", latency_title(latency));
    chart->x = (struct chart_axis){latency_name(latency), AXIS_MS, .may_be_log = true};
    chart->y = (struct chart_axis){"share within it", AXIS_PERCENT};
    return chart;
}

void chart_add_cumulative_curve(struct chart *chart, const char *name, enum ink ink,
                                const struct bench_run *run, enum latency latency)
{
    struct chart_series *curve = chart_add_series(chart, name, MARK_LINE, ink);
    size_t count = 0;
    double *values = bench_run_latencies_ms(run, latency, &count);
    for (int i = 0; i <= CURVE_POINTS; i++) {
        double share = (double)i / CURVE_POINTS;
        double value_ms = latency == LATENCY_ITL
                              ? histogram_percentile_ns(&run->itl, share) / NS_PER_MS
                              : statistics_percentile(values, count, 0, share);
        chart_add_point(curve, value_ms, share * 100);
    }
    free(values);
}

struct bins {
    bool is_log;
    double low;
    double width;
    double counts[DISTRIBUTION_BINS];
};

static struct bins bins_for(const struct distribution *distribution)
{
    double low = fmax(distribution->min, fmax(distribution->p50 / 1000, MIN_MS));
    if (distribution->max > low * LOG_SPREAD) {
        return (struct bins){true, log(low), log(distribution->max / low) / DISTRIBUTION_BINS};
    }
    double span = distribution->max - distribution->min;
    double shown = fmax(fmax(span, distribution->p50 * NARROWEST_SPAN), MIN_MS);
    low = fmax(distribution->min - (shown - span) / 2, 0);
    return (struct bins){false, low, shown / DISTRIBUTION_BINS};
}

static void bins_add(struct bins *bins, double value_ms, double count)
{
    double place = ((bins->is_log ? log(value_ms) : value_ms) - bins->low) / bins->width;
    bins->counts[(int)fmin(fmax(place, 0), DISTRIBUTION_BINS - 1)] += count;
}

static double bin_edge_ms(const struct bins *bins, int bin)
{
    double edge = bins->low + bins->width * bin;
    return bins->is_log ? exp(edge) : edge;
}

static void add_distribution(struct document *document, const struct measured_run *measured,
                             const struct slo *slo, enum latency latency)
{
    const struct bench_run *run = measured->run;
    const struct distribution *distribution = &measured->figures.latency[latency];
    struct bins bins = bins_for(distribution);
    bool pooled = latency == LATENCY_ITL;
    for (size_t i = 0; pooled && i < HISTOGRAM_BUCKETS; i++) {
        bins_add(&bins, clock_to_ms(histogram_bucket_ns(i)), (double)run->itl.buckets[i]);
    }
    for (size_t i = 0; !pooled && i < run->records.count; i++) {
        double value_ms = request_latency_ms(&run->records.items[i], latency);
        if (run->records.items[i].outcome == OUTCOME_OK && !isnan(value_ms)) {
            bins_add(&bins, value_ms, 1);
        }
    }
    struct chart *chart = document_add_chart(document, "%s", latency_title(latency));
    chart->x = (struct chart_axis){latency_name(latency), AXIS_MS, bins.is_log, .fits_data = true};
    chart->y = (struct chart_axis){pooled ? "gaps" : "requests", AXIS_WHOLE};
    struct chart_series *bars = chart_add_series(chart, NULL, MARK_BARS, INK_FIRST);
    for (int i = 0; i < DISTRIBUTION_BINS; i++) {
        chart_add_range(bars, bin_edge_ms(&bins, i), bin_edge_ms(&bins, i + 1), bins.counts[i]);
    }
    chart_add_rule(chart, true, distribution->p50, INK_MUTED, "p50 %s",
                   metric_text(UNIT_MS, distribution->p50).text);
    chart_add_rule(chart, true, distribution->p99, INK_SECOND, "p99 %s",
                   metric_text(UNIT_MS, distribution->p99).text);
    /* A distant limit would squeeze the bars into a corner. */
    if (clock_to_ms(slo->limit_ns[latency]) < 2 * distribution->max) {
        chart_add_slo(chart, true, slo, latency);
    }
}

static struct chart *add_time_chart(struct document *document, const struct bench_run *run,
                                    const char *title, struct chart_axis y)
{
    struct chart *chart = document_add_chart(document, "%s", title);
    chart->x = (struct chart_axis){"time", AXIS_MS, .reach = clock_to_ms(run->duration_ns)};
    chart->y = y;
    return chart;
}

static void add_bins(struct chart_series *series, const struct time_series *time,
                     const double *values)
{
    for (size_t i = 0; i < time->count; i++) {
        double from_ms = clock_to_ms(time->bin_ns) * (double)i;
        double to_ms = clock_to_ms(time_series_bin_end_ns(time, i));
        if (series->mark == MARK_BARS) {
            chart_add_range(series, from_ms, to_ms, values[i]);
        } else {
            chart_add_point(series, (from_ms + to_ms) / 2, values[i]);
        }
    }
}

static void add_gauges(struct document *document, const struct bench_run *run,
                       struct chart *streams)
{
    struct chart_series *waiting =
        chart_add_series(streams, "queued in the server", MARK_LINE, INK_SECOND);
    struct chart *cache = add_time_chart(document, run, "The server's KV cache",
                                         (struct chart_axis){"in use", AXIS_PERCENT});
    struct chart_series *usage = chart_add_series(cache, NULL, MARK_AREA, INK_THIRD);
    for (size_t i = 0; i < run->gauges.count; i += howmany(run->gauges.count, MAX_GAUGE_POINTS)) {
        const struct gauge_sample *sample = &run->gauges.items[i];
        if (sample->at_ns >= 0 && sample->at_ns <= run->duration_ns) {
            chart_add_point(waiting, clock_to_ms(sample->at_ns), sample->gauges.waiting);
            chart_add_point(usage, clock_to_ms(sample->at_ns), sample->gauges.kv_usage * 100);
        }
    }
}

static void add_time_charts(struct document *document, const struct measured_run *measured)
{
    const struct bench_run *run = measured->run;
    const struct bench_figures *figures = &measured->figures;
    struct time_series time;
    time_series_fill(&time, run);
    if (figures->output_tokens > 0) {
        const char *unit = figures->token_source == TOKENS_FROM_EVENTS ? "events/s" : "tokens/s";
        struct chart *rate = add_time_chart(document, run, "Output", (struct chart_axis){unit});
        add_bins(chart_add_series(rate, NULL, MARK_AREA, INK_FIRST), &time,
                 time.output_tokens_per_s);
        chart_add_rule(rate, false, figures->steady_output_tokens_per_s, INK_MUTED, "steady %s",
                       metric_text(UNIT_NUMBER, figures->steady_output_tokens_per_s).text);
    }
    struct chart *streams =
        add_time_chart(document, run, "Open streams", (struct chart_axis){"streams", AXIS_WHOLE});
    add_bins(chart_add_series(streams, "open", MARK_AREA, INK_FIRST), &time, time.open_streams);

    struct chart *ends = add_time_chart(document, run, "Requests, by when they ended",
                                        (struct chart_axis){"requests", AXIS_WHOLE});
    /* The failures are drawn over the totals, which stacks them. */
    for (size_t i = 0; i < time.count; i++) {
        time.ok[i] += time.failed[i];
    }
    add_bins(chart_add_series(ends, "ok", MARK_BARS, INK_FIRST), &time, time.ok);
    if (figures->failed > 0) {
        add_bins(chart_add_series(ends, "failed", MARK_BARS, INK_BAD), &time, time.failed);
    }
    add_gauges(document, run, streams);
}

void charts_add_run(struct document *document, const struct measured_run *measured,
                    const struct slo *slo, const char *which)
{
    if (measured->run->records.count == 0) {
        return;
    }
    document_add_heading(document, "Over time%s", which);
    if (which[0] != '\0') {
        charts_add_waterfall(document, measured);
    }
    add_time_charts(document, measured);
    if (measured->figures.ok > 0) {
        document_add_heading(document, "Latency of ok requests%s", which);
    }
    for (int i = 0; i < LATENCY_COUNT; i++) {
        if (measured->figures.latency[i].count > 0) {
            add_distribution(document, measured, slo, i);
        }
    }
}
