#include "cli/compare_live.h"

#include "bench/compare/live.h"
#include "cli/load_settings.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "reports/output.h"

#include <math.h>

#define DEFAULT_TIME_LIMIT_NS (600 * NS_PER_S)
#define MIN_PACE 1e-3
#define MAX_PACE 1e7

enum {
    MAX_COUNT = 1000000,
    DEFAULT_CONCURRENCY = 8,
    /* Short rounds keep the two sides close in time, and give the test many pairs. */
    DEFAULT_WAVES = 3,
    DEFAULT_OPEN_S = 3,
    MIN_DEFAULT_REQUESTS = 8,
};

void live_options_add(struct options *options, struct live_options *chosen)
{
    struct load *load = &chosen->load.load;
    chosen->time_limit_ns = DEFAULT_TIME_LIMIT_NS;
    options_heading(options, "Measuring two servers (all from here to the results need --live)");
    options_flag(options, "live", &chosen->live,
                 "BASE and NEW are URLs: measure them in turns until there is a verdict");
    options_duration(options, "time-limit", &chosen->time_limit_ns,
                     "Start no round that would end after this long");
    options_int64(options, "concurrency", 1, MAX_COUNT, &load->concurrency,
                  "Streams kept open (default 8); with --rate or --speed, a cap");
    options_number(options, "rate", "R", MIN_PACE, MAX_PACE, &load->rate_per_s,
                   "Requests a second, sent whether or not earlier ones have ended");
    options_number(options, "speed", "X", MIN_PACE, MAX_PACE, &load->speed,
                   "In each round, replay the start of a trace this many times as fast");
    options_int64(options, "requests", 1, MAX_COUNT, &load->requests,
                  "For each side in a round (default: three for each stream, or 3 s worth)");
    options_custom_once(options, "duration", "T", target_options_parse_timeout, &load->duration_ns,
                        "Or send for this long to each side in a round");
    options_int64(options, "warmup", 0, MAX_COUNT, &load->warmup.requests,
                  "Unmeasured requests that start each side's turn");
    options_custom(options, "slo", "LIMITS", load_options_parse_slo, &chosen->slo,
                   "For comparing goodput_per_s or attainment");
    load_options_add_pacing(options, &chosen->load);
    load_options_add_workload(options, &chosen->load);
    load_options_add_target(options, &chosen->load);
}

static bool settle_load(struct load *load, struct error *error)
{
    if (load->target_count != 2) {
        return error_set(error, "--live needs two servers, BASE and NEW, as URLs or with --launch");
    }
    if (load->speed > 0 && (load->rate_per_s > 0 || !workload_is_trace(load->workload))) {
        return error_set(error, "--speed needs a --dataset that is a trace, and no --rate");
    }
    if (!load_is_open(load) && load->concurrency == 0) {
        load->concurrency = DEFAULT_CONCURRENCY;
    }
    if (load->requests == 0 && load->duration_ns == 0) {
        int64_t turns = workload_turns(load->workload, 0);
        int64_t requests = load_is_open(load) ? (int64_t)ceil(load_mean_rate(load) * DEFAULT_OPEN_S)
                                              : load->concurrency * MAX(DEFAULT_WAVES, turns);
        load->requests = roundup(MAX(requests, MIN_DEFAULT_REQUESTS), turns);
    }
    return true;
}

static void describe_rounds(const struct live_options *chosen, cJSON *settings)
{
    const struct load *load = &chosen->load.load;
    load_settings_describe(&chosen->load, settings);
    cJSON *workload = cJSON_GetObjectItemCaseSensitive(settings, "workload");
    const struct {
        const char *key;
        double value;
    } extents[] = {{"concurrency", (double)load->concurrency},
                   {"rate_per_s", load->rate_per_s},
                   {"speed", load->speed},
                   {"requests", (double)load->requests},
                   {"duration_s", clock_to_seconds(load->duration_ns)},
                   {"warmup_requests", (double)load->warmup.requests}};
    for (size_t i = 0; i < COUNT_OF(extents); i++) {
        if (extents[i].value > 0) {
            json_set(workload, extents[i].key, cJSON_CreateNumber(extents[i].value));
        }
    }
}

enum status live_options_run(const struct options *options, struct live_options *chosen,
                             struct compare_request *request, struct output_paths *paths)
{
    enum status status = load_options_prepare(options, &chosen->load, 2, paths);
    struct load *load = &chosen->load.load;
    struct error error;
    if (status == STATUS_PASSED && !settle_load(load, &error)) {
        output_cancel(paths);
        return options_refuse(options, "%s", error.message);
    }
    struct result *base =
        status == STATUS_PASSED ? load_options_connect(&chosen->load, RESULT_BENCH, &status) : NULL;
    if (base == NULL) {
        return status;
    }
    struct result *new = result_create(RESULT_BENCH, &load->targets[1]);
    load_settings_describe(&chosen->load, new->settings);
    texts_merge(&new->notes, &base->notes);
    base->bench.gate.slo = new->bench.gate.slo = chosen->slo;
    request->base.name = base->target.url;
    request->new.name = new->target.url;
    result_set_add(&request->base.set, request->base.name, base);
    result_set_add(&request->new.set, request->new.name, new);
    struct result *result = live_compare(load, request, chosen->time_limit_ns, &error);
    if (result == NULL) {
        console_error("%s", error.message);
        return STATUS_USAGE;
    }
    describe_rounds(chosen, result->settings);
    target_options_note_endings(&chosen->load.target, result);
    status = output_deliver(paths, result);
    result_destroy(result);
    return status;
}
