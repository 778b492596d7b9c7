#include "reports/file/run_data.h"

#include "reports/file/server_data.h"

#include <math.h>

#define MAX_EVENTS (MEMBER_LIMIT / 1000) /* so that the counts of many shards can be added */

static const char *outcome_at(int value)
{
    return value < OUTCOME_COUNT ? outcome_name(value) : NULL;
}

const struct member offered_load_members[] = {
    {"concurrency", offsetof(struct offered_load, concurrency), MEMBER_COUNT},
    {"rate_per_s", offsetof(struct offered_load, rate_per_s), MEMBER_NUMBER},
    {NULL},
};

const struct member failure_group_members[] = {
    {"outcome", offsetof(struct failure_group, outcome), MEMBER_NAME, outcome_at},
    {"count", offsetof(struct failure_group, count), MEMBER_COUNT},
    {"example", offsetof(struct failure_group, example), MEMBER_TEXT},
    {"url", offsetof(struct failure_group, url), MEMBER_OPTIONAL_TEXT},
    {NULL},
};

static const struct member run_members[] = {
    {"duration_ns", offsetof(struct bench_run, duration_ns), MEMBER_COUNT},
    {"steady_from_ns", offsetof(struct bench_run, steady_from_ns), MEMBER_TIME},
    {"steady_to_ns", offsetof(struct bench_run, steady_to_ns), MEMBER_TIME},
    {"cpu_ns", offsetof(struct bench_run, cpu_ns), MEMBER_COUNT},
    {"invalid_reasons", offsetof(struct bench_run, invalid_reasons), MEMBER_TEXTS},
    {"notes", offsetof(struct bench_run, notes), MEMBER_TEXTS},
    {"models", offsetof(struct bench_run, names[BY_MODEL]), MEMBER_TEXTS},
    {"urls", offsetof(struct bench_run, names[BY_URL]), MEMBER_TEXTS},
    {"token_bin_ns", offsetof(struct bench_run, arrivals.bin_ns), MEMBER_COUNT},
    {NULL},
};

static const struct member histogram_members[] = {
    {"min_ns", offsetof(struct histogram, min_ns), MEMBER_COUNT},
    {"max_ns", offsetof(struct histogram, max_ns), MEMBER_COUNT},
    {"sum_ns", offsetof(struct histogram, sum_ns), MEMBER_NUMBER},
    {"sum_of_squares", offsetof(struct histogram, sum_of_squares), MEMBER_NUMBER},
    {NULL},
};

/* Buckets are kept by value, so that their layout is no part of the format. */
static cJSON *write_histogram(const struct histogram *histogram)
{
    cJSON *object = members_write(NULL, histogram_members, histogram);
    cJSON *values = cJSON_AddArrayToObject(object, "values_ns");
    cJSON *counts = cJSON_AddArrayToObject(object, "counts");
    for (size_t i = 0; histogram->count > 0 && i < HISTOGRAM_BUCKETS; i++) {
        if (histogram->buckets[i] > 0) {
            cJSON_AddItemToArray(values, json_create_integer(histogram_bucket_ns(i)));
            cJSON_AddItemToArray(counts, json_create_integer(histogram->buckets[i]));
        }
    }
    return object;
}

static bool read_histogram(const cJSON *object, const char *key, struct histogram *histogram,
                           struct error *error)
{
    const cJSON *values = members_get_list(object, "values_ns", error);
    const cJSON *counts = members_get_list(object, "counts", error);
    if (values == NULL || counts == NULL) {
        return error_wrap(error, "%s", key);
    }
    const cJSON *value = values->child;
    const cJSON *count = counts->child;
    for (; value != NULL || count != NULL; value = value->next, count = count->next) {
        int64_t value_ns = 0;
        int64_t times = 0;
        if (value == NULL || count == NULL || !json_integer(value, &value_ns) ||
            !json_integer(count, &times) || times < 1 || times > MAX_EVENTS - histogram->count) {
            return members_refuse(error, key);
        }
        histogram_add_many(histogram, value_ns, times);
    }
    return members_read(object, histogram_members, histogram, error) ||
           error_wrap(error, "%s", key);
}

static const char *const itl_keys[GROUPING_COUNT] = {
    [BY_MODEL] = "itl_of_models", [BY_URL] = "itl_of_urls"};

static void write_itl_by(cJSON *data, const struct bench_run *run, enum grouping by)
{
    cJSON *list = run->names[by].count > 1 ? cJSON_AddArrayToObject(data, itl_keys[by]) : NULL;
    for (size_t i = 0; list != NULL && i < run->itl_by[by].count; i++) {
        cJSON_AddItemToArray(list, write_histogram(&run->itl_by[by].items[i]));
    }
}

static bool read_itl_by(const cJSON *data, struct bench_run *run, enum grouping by,
                        struct error *error)
{
    const cJSON *object = NULL;
    cJSON_ArrayForEach (object, json_get(data, itl_keys[by])) {
        size_t place = run->itl_by[by].count;
        if (place == run->names[by].count) {
            return members_refuse(error, itl_keys[by]);
        }
        if (!read_histogram(object, itl_keys[by], bench_run_itl_by(run, by, place), error)) {
            return false;
        }
    }
    return true;
}

cJSON *run_data_write(const struct bench_run *run)
{
    cJSON *data = members_write(NULL, offered_load_members, &run->load);
    json_set(data, "origin_wall_ns", json_create_integer(run->origin_wall_ns));
    members_write(data, run_members, run);
    cJSON *tokens = cJSON_AddArrayToObject(data, "token_bins");
    for (size_t i = 0; i < run->arrivals.tokens.count; i++) {
        cJSON_AddItemToArray(tokens, cJSON_CreateNumber(run->arrivals.tokens.items[i]));
    }
    json_set(data, "failures", MEMBERS_WRITE_LIST(failure_group_members, &run->failures));
    server_data_write(data, &run->server);
    json_set(data, "itl", write_histogram(&run->itl));
    write_itl_by(data, run, BY_MODEL);
    write_itl_by(data, run, BY_URL);
    json_set(data, "send_lag", write_histogram(&run->send_lag));
    json_set(data, "read_lag", write_histogram(&run->read_lag));
    return data;
}

static bool read_token_bins(const cJSON *data, struct token_series *series, struct error *error)
{
    const cJSON *bins = members_get_list(data, "token_bins", error);
    const cJSON *bin = NULL;
    cJSON_ArrayForEach (bin, bins) {
        if (!isfinite(cJSON_GetNumberValue(bin)) || series->bin_ns == 0 ||
            (int64_t)series->tokens.count > MEMBER_LIMIT / series->bin_ns) {
            return members_refuse(error, "token_bins");
        }
        *ARRAY_ADD(&series->tokens) = bin->valuedouble;
    }
    return bins != NULL;
}

bool offered_load_read(const cJSON *object, struct offered_load *load, struct error *error)
{
    return members_read(object, offered_load_members, load, error) &&
           (load->rate_per_s >= 0 || members_refuse(error, "rate_per_s"));
}

bool run_data_read(const cJSON *data, struct bench_run *run, struct error *error)
{
    run->origin_wall_ns = MAX(json_get_integer(data, "origin_wall_ns", 0), 0);
    return offered_load_read(data, &run->load, error) &&
           members_read(data, run_members, run, error) &&
           (MAX(run->names[BY_MODEL].count, run->names[BY_URL].count) <= INT16_MAX ||
            error_set(error, "it has more models or URLs than the limit of %d", INT16_MAX)) &&
           read_token_bins(data, &run->arrivals, error) &&
           MEMBERS_READ_LIST(data, "failures", failure_group_members, &run->failures, error) &&
           server_data_read(data, &run->server, error) &&
           read_histogram(json_get(data, "itl"), "itl", &run->itl, error) &&
           read_itl_by(data, run, BY_MODEL, error) && read_itl_by(data, run, BY_URL, error) &&
           read_histogram(json_get(data, "send_lag"), "send_lag", &run->send_lag, error) &&
           read_histogram(json_get(data, "read_lag"), "read_lag", &run->read_lag, error);
}
