#include "reports/describe/charts.h"

#include "lib/base/clock.h"

#include <math.h>

#define LOG_SPREAD 12.0    /* values further apart than this factor get bins of rising width */
#define NARROWEST_SPAN 0.1 /* of the median, so that near-equal values look near equal */
#define MIN_MS 0.01

enum {
    DISTRIBUTION_BINS = 40,
    CURVE_POINTS = 200,
};

const char *latency_title(enum latency latency)
{
    static const char *const titles[LATENCY_COUNT] = {
        [LATENCY_TTFT] = "Time to first token", [LATENCY_TPOT] = "Time per output token",
        [LATENCY_ITL] = "Gaps between tokens",  [LATENCY_E2E] = "End-to-end time",
        [LATENCY_TTFA] = "Time to the answer",
    };
    return titles[latency];
}

void chart_add_slo(struct chart *chart, bool is_vertical, const struct slo *slo,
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
    double values_ms[CURVE_POINTS + 1];
    for (int i = 0; i <= CURVE_POINTS; i++) {
        values_ms[i] = (double)i / CURVE_POINTS;
    }
    bench_run_percentiles_ms(run, latency, 0, values_ms, COUNT_OF(values_ms));
    for (int i = 0; i <= CURVE_POINTS; i++) {
        double share = (double)i / CURVE_POINTS;
        chart_add_point(curve,
                        latency == LATENCY_ITL
                            ? histogram_percentile_ns(&run->itl, share) / NS_PER_MS
                            : values_ms[i],
                        share * 100);
    }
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
        double value_ms = request_latency_ms(LARGE_AT(&run->records, i), latency);
        if (LARGE_AT(&run->records, i)->outcome == OUTCOME_OK && !isnan(value_ms)) {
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

void charts_add_run(struct document *document, const struct measured_run *measured,
                    const struct slo *slo, const char *which)
{
    if (measured->run->records.count == 0) {
        return;
    }
    document_add_heading(document, "Over time%s", which);
    charts_add_course(document, measured, slo);
    charts_add_waterfall(document, measured);
    if (measured->figures.ok > 0) {
        document_add_heading(document, "Latency of ok requests%s", which);
    }
    for (int i = 0; i < LATENCY_COUNT; i++) {
        if (bench_figures_show(&measured->figures, i)) {
            add_distribution(document, measured, slo, i);
        }
    }
}
