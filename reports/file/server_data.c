#include "reports/file/server_data.h"

#include "lib/base/clock.h"
#include "reports/file/members.h"
#include "reports/result/server_figure.h"

#include <math.h>

enum {
    /* Each is looked up among the others. This is twice what the most pages can give. */
    MAX_SERIES = 16384
};

static const struct member series_members[] = {
    {"page", offsetof(struct server_series, page), MEMBER_OPTIONAL_TEXT},
    {"name", offsetof(struct server_series, name), MEMBER_TEXT},
    {"is_counter", offsetof(struct server_series, is_counter), MEMBER_FLAG},
    {NULL},
};

static const struct member page_members[] = {
    {"balanced_pages", offsetof(struct server_metrics, balanced_pages), MEMBER_TEXTS},
    {"unread_pages", offsetof(struct server_metrics, unread_pages), MEMBER_TEXTS},
    {NULL},
};

/* The three gauges over all pages, which is all that the first release kept. */
static void write_gauges(cJSON *data, const struct server_metrics *metrics)
{
    cJSON *list = cJSON_AddArrayToObject(data, "gauges");
    for (size_t moment = 0; metrics->series.count > 0 && moment < metrics->at_ns.count; moment++) {
        cJSON *sample = cJSON_CreateObject();
        cJSON_AddNumberToObject(sample, "at_s", clock_to_seconds(metrics->at_ns.items[moment]));
        for (int i = 0; i < PAGE_PREEMPTIONS; i++) {
            cJSON_AddNumberToObject(sample, page_value_name(i),
                                    server_metrics_gauge_at(metrics, page_value_name(i), moment));
        }
        cJSON_AddItemToArray(list, sample);
    }
}

void server_data_write(cJSON *data, const struct server_metrics *metrics)
{
    write_gauges(data, metrics);
    cJSON *server = members_write(members_section(data, SERVER_SECTION), page_members, metrics);
    cJSON *list = cJSON_AddArrayToObject(server, "series");
    for (size_t i = 0; i < metrics->series.count; i++) {
        const struct server_series *series = &metrics->series.items[i];
        cJSON *object = members_write(NULL, series_members, series);
        json_set(object, "values",
                 cJSON_CreateDoubleArray(series->values.items, (int)series->values.count));
        cJSON_AddItemToArray(list, object);
    }
}

/* Null is NAN. */
static bool read_value(const cJSON *item, double *value)
{
    *value = cJSON_GetNumberValue(item);
    return item == NULL || cJSON_IsNull(item) || isfinite(*value);
}

static bool read_gauges(const cJSON *data, bool with_values, struct server_metrics *metrics,
                        struct error *error)
{
    const cJSON *list = members_get_list(data, "gauges", error);
    const cJSON *sample = NULL;
    cJSON_ArrayForEach (sample, list) {
        double at_s = json_get_number(sample, "at_s", NAN);
        if (!(fabs(at_s) <= clock_to_seconds(MEMBER_LIMIT))) {
            return members_refuse(error, "gauges");
        }
        server_metrics_add_moment(metrics, llround(at_s * NS_PER_S));
        for (int i = 0; with_values && i < PAGE_PREEMPTIONS; i++) {
            struct server_series *series =
                server_metrics_series(metrics, NULL, page_value_name(i), false);
            if (!read_value(json_get(sample, page_value_name(i)),
                            &series->values.items[series->values.count - 1])) {
                return members_refuse(error, "gauges");
            }
        }
    }
    return list != NULL;
}

static bool read_series(const cJSON *server, struct server_metrics *metrics, struct error *error)
{
    if (cJSON_GetArraySize(json_get(server, "series")) > MAX_SERIES) {
        return error_set(error, "it has more series than the limit of %d", MAX_SERIES);
    }
    if (!MEMBERS_READ_LIST(server, "series", series_members, &metrics->series, error)) {
        return false;
    }
    struct server_series *series = metrics->series.items;
    const cJSON *object = NULL;
    cJSON_ArrayForEach (object, json_get(server, "series")) {
        bool read = true;
        const cJSON *value = NULL;
        cJSON_ArrayForEach (value, json_get(object, "values")) {
            read &= read_value(value, ARRAY_ADD(&series->values));
        }
        if (!read || series->values.count != metrics->at_ns.count) {
            return members_refuse(error, "values");
        }
        series++;
    }
    return true;
}

bool server_data_read(const cJSON *data, struct server_metrics *metrics, struct error *error)
{
    const cJSON *server = json_get(data, SERVER_SECTION);
    return read_gauges(data, server == NULL, metrics, error) &&
           (server == NULL ||
            (members_read(server, page_members, metrics, error) &&
             read_series(server, metrics, error)) ||
            error_wrap(error, SERVER_SECTION));
}

cJSON *server_data_write_figures(const struct server_metrics *metrics)
{
    cJSON *object = cJSON_CreateObject();
    struct server_figure_list figures = server_figures_of(metrics);
    for (size_t i = 0; i < figures.count; i++) {
        const struct server_figure *figure = &figures.items[i];
        double value = server_figure_value(figure, metrics, NAN);
        if (figure->kind == SERVER_GAUGE) {
            cJSON *gauge = members_section(object, figure->name);
            cJSON_AddNumberToObject(gauge, "mean", value);
            cJSON_AddNumberToObject(gauge, "max", server_figure_value(figure, metrics, 1));
        } else {
            cJSON_AddNumberToObject(object, figure->name, value);
        }
    }
    free(figures.items);
    return object;
}
