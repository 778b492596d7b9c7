/* A run's course. The charts are as wide as the page and share one time axis, so that what happened
 * at one moment is read straight down. */
#include "lib/base/clock.h"
#include "lib/measure/outages.h"
#include "lib/measure/time_series.h"
#include "reports/describe/charts.h"
#include "reports/result/server_figure.h"

#include <math.h>

enum {
    MAX_SERVER_POINTS = 400,
    MAX_MARKED_OUTAGES = 4,
    MAX_MISSED_SAMPLES = 2, /* after more, as in an outage, a line is broken */
};

struct course {
    struct document *document;
    const struct bench_run *run;
    const struct bench_figures *figures;
    struct time_series time;
    struct outages outages;
};

static struct chart *add_chart(const struct course *course, const char *title, struct chart_axis y)
{
    struct chart *chart = document_add_chart(course->document, "%s", title);
    chart->is_wide = true;
    chart->is_low = true;
    chart->x = (struct chart_axis){"time", AXIS_MS, .reach = clock_to_ms(course->run->duration_ns)};
    chart->y = y;
    for (size_t i = 0; i < MIN(course->outages.count, MAX_MARKED_OUTAGES); i++) {
        int64_t from_ns = course->outages.items[i].from_ns;
        chart_add_rule(chart, true, clock_to_ms(from_ns), INK_BAD, "outage at %s",
                       units_duration(from_ns).text);
    }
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

static void add_ends(const struct course *course)
{
    const struct time_series *time = &course->time;
    struct chart *chart =
        add_chart(course, "Requests, by when they ended", (struct chart_axis){"requests/s"});
    /* The failures are drawn over the totals, which stacks them. */
    double all[TIME_SERIES_MAX_BINS];
    double failed[TIME_SERIES_MAX_BINS];
    for (size_t i = 0; i < time->count; i++) {
        double width_s =
            clock_to_seconds(time_series_bin_end_ns(time, i) - (int64_t)i * time->bin_ns);
        all[i] = (time->ok[i] + time->failed[i]) / width_s;
        failed[i] = time->failed[i] / width_s;
    }
    add_bins(chart_add_series(chart, "ok", MARK_BARS, INK_FIRST), time, all);
    if (course->figures->failed > 0) {
        add_bins(chart_add_series(chart, "failed", MARK_BARS, INK_BAD), time, failed);
    }
}

static void add_output(const struct course *course)
{
    const struct bench_figures *figures = course->figures;
    const char *unit = figures->token_source == TOKENS_FROM_EVENTS ? "events/s" : "tokens/s";
    struct chart *chart = add_chart(course, "Output", (struct chart_axis){unit});
    add_bins(chart_add_series(chart, NULL, MARK_AREA, INK_FIRST), &course->time,
             course->time.output_tokens_per_s);
    chart_add_rule(chart, false, figures->steady_output_tokens_per_s, INK_MUTED, "steady %s",
                   metric_text(UNIT_NUMBER, figures->steady_output_tokens_per_s).text);
}

static void add_latency(const struct course *course, enum latency latency, const struct slo *slo)
{
    char *title = text_format("%s, by when requests started", latency_title(latency));
    struct chart *chart = add_chart(
        course, title, (struct chart_axis){latency_name(latency), AXIS_MS, .may_be_log = true});
    double values_ms[TIME_SERIES_MAX_BINS];
    time_series_latency_ms(&course->time, course->run, latency, 0.99, values_ms);
    add_bins(chart_add_series(chart, "p99", MARK_DOTS, INK_SECOND), &course->time, values_ms);
    time_series_latency_ms(&course->time, course->run, latency, 0.50, values_ms);
    add_bins(chart_add_series(chart, "p50", MARK_DOTS, INK_FIRST), &course->time, values_ms);
    /* A distant limit would press the points flat. */
    if (clock_to_ms(slo->limit_ns[latency]) < 2 * course->figures->latency[latency].max) {
        chart_add_slo(chart, false, slo, latency);
    }
    free(title);
}

/* Each point is the highest of the samples that it stands for, so that no peak is lost. */
static void add_gauge(struct chart *chart, struct chart_series *series,
                      const struct server_metrics *server, const char *name)
{
    const int64_t *at_ns = server->at_ns.items;
    size_t count = server->at_ns.count;
    size_t stride = howmany(count, MAX_SERVER_POINTS);
    double scale = chart->y.unit == AXIS_PERCENT ? 100 : 1;
    double usual_gap_ms =
        count > 1 ? clock_to_ms(at_ns[count - 1] - at_ns[0]) / (double)(count - 1) : 0;
    double highest = NAN;
    double last_ms = NAN;
    for (size_t i = 0; i < count; i++) {
        highest = fmax(highest, server_metrics_gauge_at(server, name, i));
        double at_ms = clock_to_ms(at_ns[i]);
        if (i % stride != 0 || isnan(highest) || at_ms < 0 || at_ms > chart->x.reach) {
            continue;
        }
        if (at_ms - last_ms > usual_gap_ms * (double)(stride + MAX_MISSED_SAMPLES)) {
            series = chart_add_series(chart, NULL, series->mark, series->ink);
        }
        chart_add_point(series, at_ms, highest * scale);
        highest = NAN;
        last_ms = at_ms;
    }
}

static void add_streams(const struct course *course)
{
    struct chart *chart =
        add_chart(course, "Open streams", (struct chart_axis){"streams", AXIS_WHOLE});
    add_bins(chart_add_series(chart, "open", MARK_AREA, INK_FIRST), &course->time,
             course->time.open_streams);
    add_gauge(chart, chart_add_series(chart, "running in the server", MARK_LINE, INK_THIRD),
              &course->run->server, page_value_name(PAGE_RUNNING));
    add_gauge(chart, chart_add_series(chart, "queued in the server", MARK_LINE, INK_SECOND),
              &course->run->server, page_value_name(PAGE_WAITING));
}

/* With a line for each page, unless there are more than can be told apart. */
static void add_server_chart(const struct course *course, const char *name, const char *title,
                             struct chart_axis y)
{
    const struct server_metrics *server = &course->run->server;
    struct chart *chart = add_chart(course, title, y);
    size_t pages = 0;
    for (size_t i = 0; i < server->series.count; i++) {
        pages += text_equal(server->series.items[i].name, name);
    }
    if (pages == 1 || pages > INK_PLAIN_COUNT) {
        add_gauge(chart, chart_add_series(chart, NULL, MARK_AREA, INK_THIRD), server, name);
        return;
    }
    enum ink ink = INK_FIRST;
    for (size_t i = 0; i < server->series.count; i++) {
        struct server_series *series = &server->series.items[i];
        if (text_equal(series->name, name)) {
            add_gauge(chart, chart_add_series(chart, series->page, MARK_LINE, ink++),
                      &(struct server_metrics){.at_ns = server->at_ns, .series = {series, 1}},
                      name);
        }
    }
}

static void add_server_charts(const struct course *course)
{
    const struct server_metrics *server = &course->run->server;
    add_server_chart(course, page_value_name(PAGE_KV_USAGE), "The server's KV cache",
                     (struct chart_axis){"in use", AXIS_PERCENT});
    if (server_metrics_rise(server, page_value_name(PAGE_PREEMPTIONS)) > 0) {
        add_server_chart(course, page_value_name(PAGE_PREEMPTIONS), "The server's preemptions",
                         (struct chart_axis){"so far", AXIS_WHOLE});
    }
    struct server_figure_list figures = server_figures_of(server);
    for (size_t i = 0; i < figures.count; i++) {
        const struct server_figure *figure = &figures.items[i];
        if (!server_figure_is_weirs(figure->name)) {
            add_server_chart(course, figure->name, figure->name,
                             (struct chart_axis){figure->kind == SERVER_RISE ? "so far" : "value"});
        }
    }
    free(figures.items);
}

void charts_add_course(struct document *document, const struct measured_run *measured,
                       const struct slo *slo)
{
    struct course course = {document, measured->run, &measured->figures,
                            .outages = outages_find(measured->run)};
    time_series_fill(&course.time, course.run);
    add_ends(&course);
    if (course.figures->output_tokens > 0) {
        add_output(&course);
    }
    static const enum latency shown[] = {LATENCY_TTFT, LATENCY_TTFA, LATENCY_TPOT};
    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        if (bench_figures_show(course.figures, shown[i])) {
            add_latency(&course, shown[i], slo);
        }
    }
    add_streams(&course);
    add_server_charts(&course);
    free(course.outages.items);
}
