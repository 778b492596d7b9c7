#include "reports/describe/chart.h"

#include "reports/result/formatted.h"

#include <math.h>

struct chart_series *chart_add_series(struct chart *chart, const char *name, enum mark mark,
                                      enum ink ink)
{
    struct chart_series *series = MEMORY_NEW(struct chart_series, 1);
    *series = (struct chart_series){text_copy(name), mark, ink};
    *ARRAY_ADD(&chart->series) = series;
    return series;
}

void chart_add_range(struct chart_series *series, double x, double x_end, double y)
{
    if (isfinite(x) && isfinite(x_end) && isfinite(y)) {
        *ARRAY_ADD(&series->points) = (struct chart_point){x, y, x_end};
    }
}

void chart_add_point(struct chart_series *series, double x, double y)
{
    chart_add_range(series, x, x, y);
}

void chart_add_labelled_point(struct chart_series *series, double x, double y, const char *label)
{
    chart_add_point(series, x, y);
    if (series->labels.count < series->points.count) {
        text_list_add(&series->labels, "%s", label);
    }
}

void chart_add_rule(struct chart *chart, bool is_vertical, double at, enum ink ink,
                    const char *label_format, ...)
{
    if (isfinite(at)) {
        char *label = FORMATTED(label_format);
        *ARRAY_ADD(&chart->rules) = (struct chart_rule){is_vertical, at, ink, label};
    }
}

bool chart_is_empty(const struct chart *chart)
{
    for (size_t i = 0; i < chart->series.count; i++) {
        if (chart->series.items[i]->points.count > 0) {
            return false;
        }
    }
    return true;
}

void chart_free(struct chart *chart)
{
    for (size_t i = 0; i < chart->series.count; i++) {
        free(chart->series.items[i]->name);
        free(chart->series.items[i]->points.items);
        text_list_free(&chart->series.items[i]->labels);
        free(chart->series.items[i]);
    }
    for (size_t i = 0; i < chart->rules.count; i++) {
        free(chart->rules.items[i].label);
    }
    free(chart->series.items);
    free(chart->rules.items);
    text_list_free(&chart->x.names);
    text_list_free(&chart->y.names);
    free(chart->title);
    free(chart->caption);
}
