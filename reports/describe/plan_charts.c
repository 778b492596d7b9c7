#include "reports/describe/plan_charts.h"

#include "reports/describe/charts.h"

#include <math.h>

#define SECONDS_PER_MINUTE 60.0
#define SECONDS_PER_HOUR 3600.0
#define MOST_IN_MINUTES_S (3 * SECONDS_PER_HOUR)

struct forecast plan_measured(const struct measured_run *measured, double attainment)
{
    double rate_per_s = measured->run->load.rate_per_s;
    struct forecast figures = {rate_per_s > 0 ? rate_per_s : measured->figures.requests_per_s,
                               measured->figures.attainment, measured->figures.mean_concurrency};
    for (int i = 0; i < LATENCY_COUNT; i++) {
        char *name = text_format("%s.p50", latency_name(i));
        struct metric metric = metric_named(name);
        free(name);
        for (int j = 0; j < PERCENTILE_COUNT; j++) {
            metric.share = plan_percentile_share(j, attainment);
            figures.latency_ms[i][j] =
                metric.share >= 0 && metric.share <= 1 ? metric_value(&metric, measured) : NAN;
        }
    }
    return figures;
}

static void plot(struct chart_series *series, const struct forecast *figures, enum latency latency)
{
    chart_add_point(series, figures->requests_per_s,
                    latency == LATENCY_COUNT ? figures->attainment * 100
                                             : figures->latency_ms[latency][PERCENTILE_OF_GOAL]);
}

/* Plots a latency, or for LATENCY_COUNT the attainment, against the load. */
static void plot_loads(struct chart *chart, const struct assessment *assessment,
                       enum latency latency)
{
    const struct plan_result *plan = &assessment->result->plan;
    /* The model has each request's longest gap, and a run all gaps. */
    if (plan->curve.count > 0 && (latency != LATENCY_ITL || plan->points.count == 0)) {
        struct chart_series *line =
            chart_add_series(chart, "predicted, whole workload", MARK_LINE, INK_FIRST);
        for (size_t i = 0; i < plan->curve.count; i++) {
            plot(line, &plan->curve.items[i], latency);
        }
    }
    if (plan->points.count > 0) {
        struct chart_series *met = chart_add_series(chart, "trial met", MARK_DOTS, INK_GOOD);
        struct chart_series *missed = chart_add_series(chart, "missed", MARK_DOTS, INK_BAD);
        for (size_t i = 0; i < plan->points.count; i++) {
            struct forecast measured = plan_measured(&assessment->runs.items[i], plan->attainment);
            /* A probe may be many times the capacity, and would crowd the rest into a corner. */
            if (!plan->points.items[i].probe || plan->curve.count == 0) {
                plot(plan->points.items[i].met ? met : missed, &measured, latency);
            }
        }
    }
    if (plan->requests_per_s > 0) {
        chart_add_rule(chart, true, plan->requests_per_s, INK_GOOD, "capacity %s",
                       units_number(plan->requests_per_s).text);
    }
}

static void add_periods(struct document *document, const struct plan_result *plan)
{
    bool in_hours = plan->periods.items[plan->periods.count - 1].to_s > MOST_IN_MINUTES_S;
    double unit_s = in_hours ? SECONDS_PER_HOUR : SECONDS_PER_MINUTE;
    document_add_heading(document, "Through the trace, at the demand");
    for (int of_replicas = 1; of_replicas >= 0; of_replicas--) {
        struct chart *chart =
            document_add_chart(document, of_replicas ? "Replicas needed, predicted" : "Load");
        chart->x =
            (struct chart_axis){in_hours ? "hours into the trace" : "minutes into the trace"};
        chart->y = of_replicas ? (struct chart_axis){"replicas", AXIS_WHOLE}
                               : (struct chart_axis){"requests/s"};
        struct chart_series *bars =
            chart_add_series(chart, NULL, MARK_BARS, of_replicas ? INK_FIRST : INK_SECOND);
        for (size_t i = 0; i < plan->periods.count; i++) {
            const struct plan_period *period = &plan->periods.items[i];
            chart_add_range(bars, period->from_s / unit_s, period->to_s / unit_s,
                            of_replicas ? period->replicas : period->requests_per_s);
        }
        if (of_replicas) {
            chart_add_rule(chart, false, plan->replicas, INK_GOOD, "%s %.0f",
                           plan->replicas_given ? "given" : "whole trace", plan->replicas);
        }
    }
}

void plan_charts_add(struct document *document, const struct assessment *assessment)
{
    const struct plan_result *plan = &assessment->result->plan;
    if (plan->periods.count > 0) {
        add_periods(document, plan);
    }
    if (plan->points.count + plan->curve.count == 0) {
        return;
    }
    document_add_heading(document, "The SLO against load");
    struct chart *chart = document_add_chart(document, "Requests within the SLO");
    chart->x = (struct chart_axis){"offered requests/s"};
    chart->y = (struct chart_axis){"attainment", AXIS_PERCENT, .reach = 100};
    chart_add_rule(chart, false, plan->attainment * 100, INK_BAD, "goal %s",
                   metric_text(UNIT_SHARE, plan->attainment).text);
    plot_loads(chart, assessment, LATENCY_COUNT);
    for (int i = 0; i < LATENCY_COUNT; i++) {
        if (i == LATENCY_TTFT || i == LATENCY_TPOT || i == LATENCY_E2E ||
            plan->slo.limit_ns[i] > 0) {
            chart = charts_add_tradeoff(document, i, "offered requests/s", &plan->slo);
            char *title = text_format("%s, p%g", chart->title, plan->attainment * 100);
            free(chart->title);
            chart->title = title;
            plot_loads(chart, assessment, i);
        }
    }
    if (plan->points.count > 0) {
        const struct plan_point *point = plan_result_capacity_point(plan);
        size_t shown =
            point != NULL ? (size_t)(point - plan->points.items) : plan->points.count - 1;
        char *which = text_format(": the trial at %s",
                                  offered_load_text(&plan->points.items[shown].run.load).text);
        charts_add_run(document, &assessment->runs.items[shown], &plan->slo, which);
        free(which);
    }
}
