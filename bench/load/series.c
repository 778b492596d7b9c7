#include "bench/load/series.h"

#include "bench/load/dry_run.h"
#include "bench/load/run.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/units.h"

#include <math.h>

enum {
    /* Light enough for a laptop, and long enough to show a steady state. */
    DEFAULT_CONCURRENCY = 8,
    DEFAULT_WAVES = 4,
    DEFAULT_OPEN_S = 10,
    MIN_DEFAULT_REQUESTS = 8,
};

void series_free(struct series *series)
{
    free(series->concurrency.items);
    free(series->rate_per_s.items);
    free(series->speed.items);
}

static size_t series_load_count(const struct series *series)
{
    return MAX(MAX(series->concurrency.count, series->rate_per_s.count),
               MAX(series->speed.count, 1));
}

static double level(const struct levels *levels, size_t index)
{
    return levels->count == 0 ? 0 : levels->items[MIN(index, levels->count - 1)];
}

static int64_t count_requests(const struct workload *workload, int64_t items)
{
    int64_t requests = 0;
    for (int64_t item = 0; item < items; item++) {
        requests += workload_turns(workload, item);
    }
    return requests;
}

/* A dataset is sent once through. A synthetic run is kept short. */
static int64_t default_requests(const struct load *load)
{
    int64_t rows = workload_size(load->workload);
    if (rows > 0) {
        int64_t requests = count_requests(load->workload, rows);
        return requests > load->warmup.requests ? requests - load->warmup.requests : requests;
    }
    int64_t turns = workload_turns(load->workload, 0);
    int64_t requests = load_is_open(load) ? (int64_t)ceil(load->rate_per_s * DEFAULT_OPEN_S)
                                          : load->concurrency * DEFAULT_WAVES;
    int64_t a_conversation_each = load_is_open(load) ? 1 : load->concurrency;
    return roundup(MAX(MAX(requests, MIN_DEFAULT_REQUESTS), a_conversation_each * turns), turns);
}

/* Load `index` of the sweep, with a default for whatever was left open. */
static struct load series_load(const struct series *series, const struct load *base, size_t index)
{
    struct load load = *base;
    load.concurrency = (int64_t)level(&series->concurrency, index);
    load.rate_per_s = level(&series->rate_per_s, index);
    load.speed = level(&series->speed, index);
    if (load.concurrency == 0 && !load_is_open(&load)) {
        bool replays = workload_is_trace(load.workload);
        load.speed = replays ? 1 : 0;
        load.concurrency = replays ? 0 : MAX(DEFAULT_CONCURRENCY, load.shard.count);
    }
    if (load.requests == 0 && load.duration_ns == 0) {
        if (load.ramp_ns > load.warmup.duration_ns && load.speed == 0) {
            load.duration_ns = load.ramp_ns - load.warmup.duration_ns;
        } else {
            load.requests = default_requests(&load);
        }
    }
    return load;
}

bool series_check(const struct series *series, const struct load *base, struct error *error)
{
    int sweeps = (series->concurrency.count > 1) + (series->rate_per_s.count > 1) +
                 (series->speed.count > 1);
    struct load first = series_load(series, base, 0);
    if (sweeps > 1) {
        return error_set(error, "give a list to only one of --concurrency, --rate and --speed");
    }
    if (first.speed > 0 && first.rate_per_s > 0) {
        return error_set(error, "give --speed to keep a trace's times or --rate to replace them");
    }
    const char *problem = workload_time_problem(base->workload);
    if (problem != NULL &&
        (first.speed > 0 || series->concurrency.count + series->rate_per_s.count == 0)) {
        return error_set(error,
                         "%s. To send the rows without their times, give --rate or --concurrency",
                         problem);
    }
    if (first.speed > 0 && !workload_is_trace(base->workload)) {
        return error_set(error, "--speed needs a --dataset that is a trace; else use --rate");
    }
    if (base->shard.count > 1 && (sweeps > 0 || series->repeats > 1)) {
        return error_set(error, "shards share one start, so they cannot sweep or --repeat; launch "
                                "them once for each run, or give --shard off");
    }
    if ((first.concurrency > 0 && first.concurrency < base->shard.count) ||
        (first.requests > 0 && first.requests < base->shard.count)) {
        return error_set(error,
                         "--concurrency and --requests are those of all %d shards together, "
                         "so they must be at least that",
                         base->shard.count);
    }
    return true;
}

static void describe_levels(cJSON *workload, const char *key, const struct levels *levels,
                            double value)
{
    if (levels->count > 1) {
        json_set(workload, key, cJSON_CreateDoubleArray(levels->items, (int)levels->count));
    } else if (value > 0) {
        json_set(workload, key, cJSON_CreateNumber(value));
    }
}

static void describe(const struct series *series, const struct load *base, cJSON *settings)
{
    cJSON *workload = cJSON_GetObjectItemCaseSensitive(settings, "workload");
    struct load first = series_load(series, base, 0);
    describe_levels(workload, "concurrency", &series->concurrency, (double)first.concurrency);
    describe_levels(workload, "rate_per_s", &series->rate_per_s, first.rate_per_s);
    describe_levels(workload, "speed", &series->speed, first.speed);
    const struct {
        const char *key;
        double value;
    } extents[] = {
        {"requests", (double)(series_load_count(series) > 1 ? base->requests : first.requests)},
        {"duration_s", clock_to_seconds(first.duration_ns)},
        {"warmup_requests", (double)first.warmup.requests},
        {"warmup_s", clock_to_seconds(first.warmup.duration_ns)},
        {"ramp_s", clock_to_seconds(first.ramp_ns)},
        {"ramp_from", first.ramp_from},
    };
    for (size_t i = 0; i < COUNT_OF(extents); i++) {
        describe_levels(workload, extents[i].key, &(struct levels){0}, extents[i].value);
    }
    if (first.rate_per_s == 0) {
        cJSON_DeleteItemFromObjectCaseSensitive(workload, "arrival");
    }
}

static void announce(const struct load *load, size_t number, size_t count)
{
    struct buffer line = {0};
    if (count > 1) {
        buffer_printf(&line, "run %zu of %zu: ", number, count);
    }
    if (load->shard.count > 1) {
        buffer_printf(&line, "shard %d/%d of: ", load->shard.index, load->shard.count);
    }
    char *description = load_describe(load);
    buffer_append_text(&line, description);
    free(description);
    if (load->requests > 0) {
        buffer_printf(&line, ", %s request%s", units_count(load->requests).text,
                      text_plural((size_t)load->requests));
    }
    if (load->duration_ns > 0) {
        buffer_printf(&line, ", for %s", units_duration(load->duration_ns).text);
    } else if (load_mean_rate(load) > 0) {
        buffer_printf(&line, " in about %.0f s",
                      ceil((double)load->requests / load_mean_rate(load)));
    }
    console_line("%s", line.data);
    buffer_free(&line);
}

void series_run(const struct series *series, const struct load *base, struct result *result)
{
    describe(series, base, result->settings);
    size_t loads = series_load_count(series);
    size_t runs = loads * (size_t)series->repeats;
    struct load load = *base;
    enum halt halt = HALT_NONE;
    /* Each round visits every load, so that a drift in the server falls on all of them alike. */
    for (size_t i = 0; i < runs && halt == HALT_NONE; i++) {
        struct load next = series_load(series, base, i % loads);
        next.salt = load.salt;
        next.suspect = load.suspect;
        next.additions_cleared = load.additions_cleared;
        next.first_item = load.first_item;
        load = next;
        announce(&load, i + 1, runs);
        struct bench_run *run = ARRAY_ADD(&result->bench.runs);
        *run = (struct bench_run){0};
        halt = run_load(&load, run);
    }
    if (result->bench.runs.count < runs) {
        text_list_add(&result->notes, "Only %zu of %zu runs were made.", result->bench.runs.count,
                      runs);
    }
}

bool series_dry_run(const struct series *series, const struct load *base, FILE *out)
{
    bool written = true;
    for (size_t i = 0; written && i < series_load_count(series); i++) {
        struct load load = series_load(series, base, i);
        if (!load_is_open(&load) && (load.requests == 0 || load.warmup.duration_ns > 0)) {
            load.warmup.duration_ns = 0;
            load.requests = load.requests > 0 ? load.requests : default_requests(&load);
            console_line(
                "How much a closed loop sends in a given time depends on the server; these "
                "are its first requests.");
        }
        written = dry_run_print(&load, out);
    }
    return written;
}
