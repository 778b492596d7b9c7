#include "lib/measure/server_metrics.h"

#include "lib/measure/statistics.h"

#include <math.h>

static void free_series(struct server_series *series)
{
    free(series->page);
    free(series->name);
    free(series->values.items);
}

void server_metrics_free(struct server_metrics *metrics)
{
    for (size_t i = 0; i < metrics->series.count; i++) {
        free_series(&metrics->series.items[i]);
    }
    free(metrics->series.items);
    free(metrics->at_ns.items);
    text_list_free(&metrics->balanced_pages);
    text_list_free(&metrics->unread_pages);
    *metrics = (struct server_metrics){0};
}

struct server_series *server_metrics_series(struct server_metrics *metrics, const char *page,
                                            const char *name, bool is_counter)
{
    for (size_t i = 0; i < metrics->series.count; i++) {
        struct server_series *series = &metrics->series.items[i];
        if (text_equal(series->name, name) && text_equal(series->page, page)) {
            return series;
        }
    }
    struct server_series *series = ARRAY_ADD(&metrics->series);
    *series = (struct server_series){text_copy(page), text_copy(name), is_counter};
    while (series->values.count < metrics->at_ns.count) {
        *ARRAY_ADD(&series->values) = NAN;
    }
    return series;
}

void server_metrics_add_moment(struct server_metrics *metrics, int64_t at_ns)
{
    *ARRAY_ADD(&metrics->at_ns) = at_ns;
    for (size_t i = 0; i < metrics->series.count; i++) {
        *ARRAY_ADD(&metrics->series.items[i].values) = NAN;
    }
}

void server_metrics_thin_out(struct server_metrics *metrics)
{
    size_t count = metrics->at_ns.count = howmany(metrics->at_ns.count, 2);
    for (size_t moment = 0; moment < count; moment++) {
        metrics->at_ns.items[moment] = metrics->at_ns.items[2 * moment];
    }
    for (size_t i = 0; i < metrics->series.count; i++) {
        struct server_series *series = &metrics->series.items[i];
        series->values.count = count;
        for (size_t moment = 0; moment < count; moment++) {
            series->values.items[moment] = series->values.items[2 * moment];
        }
    }
}

void server_metrics_mark_balanced(struct server_metrics *metrics, const char *page)
{
    size_t kept = 0;
    for (size_t i = 0; i < metrics->series.count; i++) {
        if (text_equal(metrics->series.items[i].page, page)) {
            free_series(&metrics->series.items[i]);
        } else {
            metrics->series.items[kept++] = metrics->series.items[i];
        }
    }
    metrics->series.count = kept;
    text_list_add(&metrics->balanced_pages, "%s", page);
}

const struct server_series *server_metrics_find(const struct server_metrics *metrics,
                                                const char *name)
{
    for (size_t i = 0; i < metrics->series.count; i++) {
        if (text_equal(metrics->series.items[i].name, name)) {
            return &metrics->series.items[i];
        }
    }
    return NULL;
}

/* NAN stands for nothing yet. */
static double add_known(double sum, double value)
{
    return isnan(sum) || isnan(value) ? fmax(sum, value) : sum + value;
}

double server_metrics_gauge_at(const struct server_metrics *metrics, const char *name,
                               size_t moment)
{
    bool is_share = text_equal(name, page_value_name(PAGE_KV_USAGE));
    double whole = NAN;
    for (size_t i = 0; i < metrics->series.count; i++) {
        if (text_equal(metrics->series.items[i].name, name)) {
            double value = metrics->series.items[i].values.items[moment];
            whole = is_share ? fmax(whole, value) : add_known(whole, value);
        }
    }
    return whole;
}

double server_metrics_gauge(const struct server_metrics *metrics, const char *name, double share)
{
    double *values = MEMORY_NEW(double, metrics->at_ns.count + 1);
    struct sample sample = {0};
    size_t count = 0;
    for (size_t moment = 0; moment < metrics->at_ns.count; moment++) {
        double value = server_metrics_gauge_at(metrics, name, moment);
        if (!isnan(value)) {
            values[count++] = value;
            sample_add(&sample, value);
        }
    }
    statistics_sort(values, count);
    double statistic =
        isnan(share) && count > 0 ? sample.mean : statistics_percentile(values, count, 0, share);
    free(values);
    return statistic;
}

double server_metrics_rise(const struct server_metrics *metrics, const char *name)
{
    double whole = NAN;
    for (size_t i = 0; i < metrics->series.count; i++) {
        const struct server_series *series = &metrics->series.items[i];
        if (!text_equal(series->name, name)) {
            continue;
        }
        double rise = NAN;
        for (size_t moment = 0; moment < series->values.count; moment++) {
            rise = fmax(rise, series->values.items[moment]);
        }
        whole = add_known(whole, rise);
    }
    return whole;
}

double server_metrics_ratio(const struct server_metrics *metrics, enum page_value part,
                            enum page_value whole)
{
    double divisor = server_metrics_rise(metrics, page_value_name(whole));
    return divisor > 0 ? server_metrics_rise(metrics, page_value_name(part)) / divisor : NAN;
}
