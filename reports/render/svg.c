/* Charts as inline SVG. Places are percentages, so a chart takes any width while its text keeps its
 * size; lines, which have no percentages, go in an inner picture that stretches. */
#include "reports/render/render.h"
#include "reports/render/scale.h"

#include <math.h>

#define THINNEST_PERCENT 0.25

enum {
    PLOT_HEIGHT = 190,
    LOW_PLOT_HEIGHT = 100,
    LABEL_HEIGHT = 12,
    LABEL_WIDTH_PERCENT = 18, /* of a chart that is half a page wide */
    TALLEST_ROWS = 480,
    ROW_HEIGHT = 12,
    NAMED_ROW_HEIGHT = 44,
};

struct plot {
    struct buffer *out;
    struct scale x;
    struct scale y;
    double height;
    double span_height;
};

static double clamp(double percent)
{
    return fmin(fmax(percent, 0), 100);
}

static double across(const struct plot *plot, double x)
{
    return clamp(scale_percent(&plot->x, x));
}

static double down(const struct plot *plot, double y)
{
    return 100 - clamp(scale_percent(&plot->y, y));
}

static void put_line(const struct plot *plot, const struct chart_series *series)
{
    const struct chart_point *points = series->points.items;
    struct buffer path = {0};
    for (size_t i = 0; i < series->points.count; i++) {
        buffer_printf(&path, "%.2f,%.2f ", across(plot, points[i].x), down(plot, points[i].y));
    }
    buffer_append_text(plot->out, "<svg viewBox='0 0 100 100' preserveAspectRatio='none'>");
    if (series->mark == MARK_AREA) {
        buffer_printf(plot->out, "<polygon points='%.2f,100 %s%.2f,100'/>",
                      across(plot, points[0].x), path.data,
                      across(plot, points[series->points.count - 1].x));
    }
    buffer_printf(plot->out, "<polyline points='%s'/></svg>", path.data);
    buffer_free(&path);
}

static void put_point(const struct plot *plot, enum mark mark, const struct chart_point *point)
{
    double left = across(plot, point->x);
    double width = across(plot, point->x_end) - left;
    double top = down(plot, point->y);
    if (mark == MARK_BARS && point->y > 0) {
        /* However rare a value, its bar can be seen. */
        top = fmin(top, 100 - 200 / plot->height);
        buffer_printf(plot->out, "<rect x='%.2f%%' y='%.2f%%' width='%.2f%%' height='%.2f%%'/>",
                      left, top, fmax(width * 0.88, THINNEST_PERCENT), 100 - top);
    } else if (mark == MARK_SPANS) {
        buffer_printf(plot->out, "<rect x='%.2f%%' y='%.2f' width='%.2f%%' height='%.2f'/>", left,
                      top / 100 * plot->height - plot->span_height / 2,
                      fmax(width, THINNEST_PERCENT), plot->span_height);
    } else if (mark == MARK_DOTS || mark == MARK_DOTTED_LINE) {
        buffer_printf(plot->out, "<circle cx='%.2f%%' cy='%.2f%%' r='%.1f'/>", left, top,
                      fmin(fmax(plot->span_height, plot->height > LOW_PLOT_HEIGHT ? 3.5 : 2.5), 5));
    }
}

/* Above its point, or below where that place is taken; left out where both are. */
static void put_labels(const struct plot *plot, const struct chart_series *series)
{
    struct chart_point *placed = MEMORY_NEW(struct chart_point, series->labels.count + 1);
    size_t count = 0;
    for (size_t i = 0; i < series->labels.count; i++) {
        const struct chart_point *point = &series->points.items[i];
        double left = across(plot, point->x);
        for (int side = -1; side <= 1; side += 2) {
            double top = down(plot, point->y) / 100 * plot->height + side * LABEL_HEIGHT + 4;
            size_t other = 0;
            while (other < count && (fabs(placed[other].x - left) > LABEL_WIDTH_PERCENT ||
                                     fabs(placed[other].y - top) > LABEL_HEIGHT)) {
                other++;
            }
            if (other == count) {
                placed[count++] = (struct chart_point){left, top};
                const char *anchor = left > 100 - LABEL_WIDTH_PERCENT / 2.0 ? "end"
                                     : left < LABEL_WIDTH_PERCENT / 2.0     ? "start"
                                                                            : "middle";
                buffer_printf(plot->out,
                              "<text class='label' x='%.2f%%' y='%.1f' text-anchor='%s'>", left,
                              top, anchor);
                render_escaped(plot->out, series->labels.items[i]);
                buffer_append_text(plot->out, "</text>");
                break;
            }
        }
    }
    free(placed);
}

static void put_series(const struct plot *plot, const struct chart_series *series)
{
    buffer_printf(plot->out, "<g class='ink%d'>", series->ink);
    if (series->mark == MARK_LINE || series->mark == MARK_AREA ||
        series->mark == MARK_DOTTED_LINE) {
        put_line(plot, series);
    }
    for (size_t i = 0; i < series->points.count; i++) {
        put_point(plot, series->mark, &series->points.items[i]);
    }
    put_labels(plot, series);
    buffer_append_text(plot->out, "</g>\n");
}

static void put_grid_line(const struct plot *plot, bool is_vertical, double at)
{
    if (is_vertical) {
        buffer_printf(plot->out, "<line x1='%.2f%%' x2='%.2f%%' y2='100%%'/>", across(plot, at),
                      across(plot, at));
    } else {
        buffer_printf(plot->out, "<line y1='%.2f%%' y2='%.2f%%' x2='100%%'/>", down(plot, at),
                      down(plot, at));
    }
}

static void put_grid(const struct plot *plot, size_t named_rows)
{
    buffer_append_text(plot->out, "<g class='grid'>");
    for (size_t i = 0; i < named_rows; i++) {
        put_grid_line(plot, false, (double)i);
    }
    for (size_t i = 0; i < plot->x.tick_count; i++) {
        put_grid_line(plot, true, plot->x.ticks[i]);
        buffer_printf(
            plot->out, "<text x='%.2f%%' y='100%%' dy='16' text-anchor='middle'>%s</text>",
            across(plot, plot->x.ticks[i]), scale_tick_text(&plot->x, plot->x.ticks[i]).text);
    }
    for (size_t i = 0; i < plot->y.tick_count; i++) {
        put_grid_line(plot, false, plot->y.ticks[i]);
        buffer_printf(plot->out, "<text x='-7' y='%.2f%%' dy='4' text-anchor='end'>%s</text>",
                      down(plot, plot->y.ticks[i]),
                      scale_tick_text(&plot->y, plot->y.ticks[i]).text);
    }
    buffer_append_text(plot->out, "</g>\n");
}

static void put_rules(const struct plot *plot, const struct chart *chart)
{
    for (size_t i = 0; i < chart->rules.count; i++) {
        buffer_printf(plot->out, "<g class='rule ink%d'>", chart->rules.items[i].ink);
        put_grid_line(plot, chart->rules.items[i].is_vertical, chart->rules.items[i].at);
        buffer_append_text(plot->out, "</g>\n");
    }
}

/* A name stands above its row, where a narrow screen has room for it. */
static void put_row_names(const struct plot *plot, const struct text_list *names)
{
    for (size_t i = 0; i < names->count; i++) {
        buffer_printf(plot->out, "<text class='label' x='4' y='%.2f%%' dy='-10'>",
                      down(plot, (double)i));
        render_escaped(plot->out, names->items[i]);
        buffer_append_text(plot->out, "</text>");
    }
}

/* Rules are named here, where no label can cover the data. */
static void put_legend(struct buffer *out, const struct chart *chart)
{
    buffer_append_text(out, "<ul class='legend'>");
    for (size_t i = 0; i < chart->series.count; i++) {
        const struct chart_series *series = chart->series.items[i];
        if (series->name != NULL && series->points.count > 0) {
            buffer_printf(out, "<li><i class='ink%d%s'></i>", series->ink,
                          series->mark == MARK_DOTS ? " dot" : "");
            render_escaped(out, series->name);
        }
    }
    for (size_t i = 0; i < chart->rules.count; i++) {
        buffer_printf(out, "<li><i class='ink%d dash'></i>", chart->rules.items[i].ink);
        render_escaped(out, chart->rules.items[i].label);
    }
    buffer_append_text(out, "</ul>\n");
}

static void put_axis_label(struct buffer *out, const char *class, const struct chart_axis *axis,
                           const struct scale *scale)
{
    if (axis->label != NULL) {
        buffer_printf(out, "<div class='%s'>%s", class, axis->label);
        if (scale->unit != NULL) {
            buffer_printf(out, " (%s%s)", scale->unit, scale->is_log ? ", log scale" : "");
        }
        buffer_append_text(out, "</div>\n");
    }
}

static struct plot plot_for(struct buffer *out, const struct chart *chart)
{
    struct plot plot = {out, scale_for(chart, &chart->x), scale_for(chart, &chart->y),
                        chart->is_low ? LOW_PLOT_HEIGHT : PLOT_HEIGHT};
    double rows = plot.y.low - plot.y.high;
    if (chart->y.names.count > 0) {
        plot.height = round(rows * NAMED_ROW_HEIGHT);
        plot.span_height = 5;
    } else if (chart->y.unit == AXIS_ROWS) {
        plot.height = fmin(rows * ROW_HEIGHT, TALLEST_ROWS);
        plot.span_height = plot.height / rows * 0.75;
    }
    return plot;
}

void render_chart(struct buffer *out, const struct chart *chart)
{
    struct plot plot = plot_for(out, chart);
    buffer_printf(out, "<figure class='%s%s'><h3>", chart->is_wide ? "wide" : "half",
                  chart->y.unit == AXIS_ROWS ? " rows" : "");
    render_escaped(out, chart->title);
    buffer_append_text(out, "</h3><div class='key'>");
    put_axis_label(out, "y", &chart->y, &plot.y);
    put_legend(out, chart);
    buffer_printf(
        out, "</div><div class='plot'><svg width='100%%' height='%.0f' role='img' aria-label='",
        plot.height);
    render_escaped(out, chart->title);
    buffer_append_text(out, "'>\n");
    put_grid(&plot, chart->y.names.count);
    for (size_t i = 0; i < chart->series.count; i++) {
        if (chart->series.items[i]->points.count > 0) {
            put_series(&plot, chart->series.items[i]);
        }
    }
    put_rules(&plot, chart);
    put_row_names(&plot, &chart->y.names);
    buffer_append_text(out, "</svg></div>\n");
    put_axis_label(out, "x", &chart->x, &plot.x);
    if (chart->caption != NULL) {
        buffer_append_text(out, "<figcaption>");
        render_escaped(out, chart->caption);
        buffer_append_text(out, "</figcaption>");
    }
    buffer_append_text(out, "</figure>\n");
}
