#include "reports/result/server_figure.h"

#include <math.h>
#include <string.h>

const struct server_figure server_figures[] = {
    {"running", SERVER_GAUGE, UNIT_NUMBER},
    {"waiting", SERVER_GAUGE, UNIT_NUMBER},
    {"kv_usage", SERVER_GAUGE, UNIT_SHARE},
    {"preemptions", SERVER_RISE, UNIT_COUNT},
    {"input_tokens", SERVER_RISE, UNIT_COUNT, .traits = METRIC_HIGHER_IS_BETTER},
    {"output_tokens", SERVER_RISE, UNIT_COUNT, .traits = METRIC_HIGHER_IS_BETTER},
    {"cache_hit_rate", SERVER_RATIO, UNIT_SHARE, PAGE_CACHE_HITS, PAGE_CACHE_QUERIES,
     METRIC_HIGHER_IS_BETTER},
    {"mean_queue_time", SERVER_RATIO, UNIT_SECONDS, PAGE_QUEUE_SECONDS, PAGE_QUEUE_COUNT},
    {"mean_ttft", SERVER_RATIO, UNIT_SECONDS, PAGE_TTFT_SECONDS, PAGE_TTFT_COUNT},
    {NULL},
};

static const struct server_figure *find(const char *name)
{
    const struct server_figure *figure = server_figures;
    while (figure->name != NULL && !text_equal(name, figure->name)) {
        figure++;
    }
    return figure->name != NULL ? figure : NULL;
}

struct server_figure server_figure_named(const char *name, bool is_gauge)
{
    const struct server_figure *known = find(name);
    return known != NULL
               ? *known
               : (struct server_figure){name, is_gauge ? SERVER_GAUGE : SERVER_RISE, UNIT_NUMBER};
}

bool server_figure_is_weirs(const char *name)
{
    return find(name) != NULL;
}

/* Prometheus's convention is a namespace, a name and a unit. */
bool server_figure_is_own_name(const char *name)
{
    return find(name) == NULL &&
           (strchr(name, ':') != NULL || strchr(name, '_') != strrchr(name, '_'));
}

double server_figure_value(const struct server_figure *figure, const struct server_metrics *metrics,
                           double share)
{
    if (figure->kind == SERVER_RATIO) {
        return server_metrics_ratio(metrics, figure->part, figure->whole);
    }
    const struct server_series *series = server_metrics_find(metrics, figure->name);
    if (series == NULL || series->is_counter != (figure->kind == SERVER_RISE)) {
        return NAN;
    }
    return series->is_counter ? server_metrics_rise(metrics, figure->name)
                              : server_metrics_gauge(metrics, figure->name, share);
}

static void add_if_known(struct server_figure_list *list, struct server_figure figure,
                         const struct server_metrics *metrics)
{
    if (!isnan(server_figure_value(&figure, metrics, NAN))) {
        *ARRAY_ADD(list) = figure;
    }
}

struct server_figure_list server_figures_of(const struct server_metrics *metrics)
{
    struct server_figure_list list = {0};
    for (const struct server_figure *figure = server_figures; figure->name != NULL; figure++) {
        add_if_known(&list, *figure, metrics);
    }
    for (size_t i = 0; i < metrics->series.count; i++) {
        const struct server_series *series = &metrics->series.items[i];
        bool is_weirs = false;
        for (int value = 0; value < PAGE_VALUE_COUNT; value++) {
            is_weirs |= text_equal(series->name, page_value_name(value));
        }
        if (!is_weirs && series == server_metrics_find(metrics, series->name)) {
            add_if_known(&list, server_figure_named(series->name, !series->is_counter), metrics);
        }
    }
    return list;
}
