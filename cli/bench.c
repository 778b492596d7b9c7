/* weir bench: one load run, a sweep, or repeats. */
#include "bench/load/exporter.h"
#include "bench/load/series.h"
#include "cli/commands.h"
#include "cli/load_options.h"
#include "cli/output_options.h"
#include "cli/shard_options.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/units.h"
#include "lib/client/target/target_redact.h"
#include "reports/file/records_file.h"
#include "reports/result/requirement.h"
#include "reports/result/server_figure.h"

#include <errno.h>
#include <string.h>

#define MIN_PACE 1e-3
#define MAX_PACE 1e7
#define MAX_REQUESTS INT64_C(1000000000)

enum {
    MAX_CONCURRENCY = 1000000,
    MAX_REPEATS = 1000,
    MAX_URLS = 256,
};

static const struct command_help help = {
    .name = "bench",
    .arguments = "URL...",
    .example = "weir bench localhost:8000 --concurrency 16 --requests 64",
    .summary = "Measures throughput and latency under load, and validates every stream.",
};

struct bench_options {
    struct load_options load;
    struct series series;
    struct shard_options shard;
    struct gate gate;
    struct output_paths paths;
    const char *prometheus;
};

static bool parse_levels(const char *text, bool whole, struct levels *levels, struct error *error)
{
    struct text_list parts = {0};
    text_list_split(&parts, text, ',');
    bool parsed = parts.count > 0 || error_set(error, "give a number, or a list such as 1,8,64");
    levels->count = 0;
    for (size_t i = 0; parsed && i < parts.count; i++) {
        int64_t integer = 0;
        double number = 0;
        parsed = whole ? units_parse_integer(parts.items[i], 1, MAX_CONCURRENCY, &integer, error)
                       : units_parse_number(parts.items[i], MIN_PACE, MAX_PACE, &number, error);
        *ARRAY_ADD(levels) = whole ? (double)integer : number;
    }
    text_list_free(&parts);
    return parsed;
}

static bool parse_counts(const char *text, void *levels, struct error *error)
{
    return parse_levels(text, true, levels, error);
}

static bool parse_paces(const char *text, void *levels, struct error *error)
{
    return parse_levels(text, false, levels, error);
}

static bool parse_warmup(const char *text, void *value, struct error *error)
{
    struct warmup *warmup = value;
    *warmup = (struct warmup){0};
    return text[strspn(text, "0123456789")] == '\0'
               ? units_parse_integer(text, 0, MAX_REQUESTS, &warmup->requests, error)
               : units_parse_duration(text, &warmup->duration_ns, error);
}

static bool parse_requirements(const char *text, void *value, struct error *error)
{
    struct text_list *requirements = value;
    size_t known = requirements->count;
    text_list_split(requirements, text, ',');
    bool parsed = requirements->count > known || requirement_check(text, error);
    for (size_t i = known; parsed && i < requirements->count; i++) {
        parsed = requirement_check(requirements->items[i], error);
    }
    return parsed;
}

static void add_load_options(struct options *options, struct bench_options *chosen)
{
    struct load *load = &chosen->load.load;
    struct series *series = &chosen->series;
    options_heading(options, "Load (a list, such as 1,8,64, makes a sweep)");
    options_custom_once(options, "concurrency", "N", parse_counts, &series->concurrency,
                        "Streams kept open (default 8); with --rate or --speed, a cap");
    options_custom_once(options, "rate", "R", parse_paces, &series->rate_per_s,
                        "Requests a second, sent whether or not earlier ones have ended");
    options_custom_once(options, "speed", "X", parse_paces, &series->speed,
                        "Replay a trace this many times as fast (default: as recorded)");
    options_int64(options, "requests", 1, MAX_REQUESTS, &load->requests,
                  "Stop after this many (default: a few seconds' worth, or a dataset)");
    options_custom_once(options, "duration", "T", target_options_parse_timeout, &load->duration_ns,
                        "Stop sending after this long; open streams finish");
    options_custom_once(options, "warmup", "N|T", parse_warmup, &load->warmup,
                        "First send this many, or for this long, unmeasured");
    options_duration(options, "ramp", &load->ramp_ns, "Raise the load evenly over this time");
    options_fraction(options, "ramp-from", &load->ramp_from,
                     "The share of the load at which the ramp starts");
    options_int32(options, "repeat", 1, MAX_REPEATS, &series->repeats,
                  "Run each load this many times, for confidence intervals");
    options_custom_once(options, "ride-through", "T", target_options_parse_timeout,
                        &load->ride_through_ns,
                        "Keep sending through an outage this long, and report it");
    load_options_add_pacing(options, &chosen->load);
}

static void add_options(struct options *options, struct bench_options *chosen)
{
    add_load_options(options, chosen);
    load_options_add_workload(options, &chosen->load);
    options_flag(options, "dry-run", &chosen->load.dry_run,
                 "Send nothing; print each request as a line of JSON");
    options_heading(options, "Passing");
    options_custom(options, "slo", "LIMITS", load_options_parse_slo, &chosen->gate.slo,
                   "What a request must meet to count as goodput: ttft:500ms,tpot:50ms");
    options_custom(options, "require", "RULE", parse_requirements, &chosen->gate.requirements,
                   "Fail unless this holds, such as 'ttft.p99<800ms'; may be repeated");
    options_fraction(options, "max-error-rate", &chosen->gate.max_error_rate,
                     "The share of requests that may fail");
    load_options_add_target(options, &chosen->load);
    shard_options_add(options, &chosen->shard);
    output_options_add(options, &chosen->paths);
    output_options_add_vllm(options, &chosen->paths);
    options_text(options, "records", "FILE", &chosen->paths.records,
                 "A line of JSON per request, as it ends; weir report reads it after a crash");
    options_text(options, "prometheus", "[HOST:]PORT", &chosen->prometheus,
                 "Serve the run's figures at /metrics while it lasts");
}

/* An option that would do nothing is more likely a slip than meant. */
static bool check_partners(const struct options *options, struct error *error)
{
    static const struct {
        const char *name;
        const char *partner;
    } needs[] = {{"arrival", "rate"},
                 {"burstiness", "rate"},
                 {"ramp-from", "ramp"},
                 {"prefix-count", "prefix-tokens"}};
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        if (options_given(options, needs[i].name) && !options_given(options, needs[i].partner)) {
            return error_set(error, "--%s needs --%s", needs[i].name, needs[i].partner);
        }
    }
    return true;
}

static bool settle_paths(struct bench_options *chosen, struct error *error)
{
    struct output_paths *paths = &chosen->paths;
    const char **all[] = {&paths->json,     &paths->html,      &paths->junit,
                          &paths->markdown, &paths->vllm_json, &chosen->paths.records};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        *all[i] = shard_options_path(&chosen->shard, *all[i]);
    }
    return !output_is_standard(paths->records) ||
           error_set(error, "--records needs a file, because the result goes to stdout");
}

static enum status dry_run(struct bench_options *chosen)
{
    for (size_t i = 0; i < chosen->load.target.targets.count; i++) {
        struct target *target = &chosen->load.target.targets.items[i];
        cJSON *shown = target_shown_extra_body(target);
        cJSON_Delete(target->extra_body);
        target->extra_body = shown;
        target->model = target->model != NULL ? target->model : text_copy("MODEL");
    }
    /* A reader that stops early, as head does, has what it wanted. */
    if (series_dry_run(&chosen->series, &chosen->load.load, stdout) || errno == EPIPE) {
        return STATUS_PASSED;
    }
    console_error("cannot write to stdout: %s", strerror(errno));
    return STATUS_USAGE;
}

static void want_required_metrics(struct bench_options *chosen)
{
    for (size_t i = 0; i < chosen->gate.requirements.count; i++) {
        struct requirement requirement;
        if (requirement_parse(chosen->gate.requirements.items[i], &requirement,
                              &(struct error){0}) &&
            server_figure_is_own_name(requirement.metric.server_name)) {
            load_options_want_metric(&chosen->load, requirement.metric.server_name);
        }
    }
}

static enum status measure(struct bench_options *chosen)
{
    enum status status = STATUS_PASSED;
    struct result *result = load_options_connect(&chosen->load, RESULT_BENCH, &status);
    if (result == NULL) {
        return status;
    }
    want_required_metrics(chosen);
    chosen->load.load.max_error_rate = chosen->gate.max_error_rate;
    result->bench.gate = chosen->gate;
    chosen->gate = (struct gate){0};
    struct error error;
    if (!shard_options_join(&chosen->shard, chosen->load.load.seed, &result->bench, &error)) {
        console_error("%s", error.message);
        result_destroy(result);
        return STATUS_NO_VERDICT;
    }
    struct load *load = &chosen->load.load;
    if (chosen->paths.records != NULL) {
        load->records = records_file_open(chosen->paths.records, result);
    }
    series_run(&chosen->series, load, result);
    result->duration_ns = clock_now_ns() - chosen->load.connected_ns;
    bool recorded = load->records == NULL || records_file_close(load->records, &error);
    target_options_note_endings(&chosen->load.target, result);
    status = output_deliver(&chosen->paths, result);
    if (!recorded) {
        console_error("%s", error.message);
        status = status == STATUS_FAILED ? status : STATUS_USAGE;
    }
    result_destroy(result);
    return status;
}

static enum status run(const struct options *options, struct bench_options *chosen)
{
    struct error error;
    if (!check_partners(options, &error) || !shard_options_resolve(&chosen->shard, &error) ||
        !settle_paths(chosen, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    enum status status = load_options_prepare(options, &chosen->load, MAX_URLS, &chosen->paths);
    if (status != STATUS_PASSED) {
        return status;
    }
    shard_options_apply(&chosen->shard, &chosen->load.load);
    if (!series_check(&chosen->series, &chosen->load.load, &error)) {
        output_cancel(&chosen->paths);
        return options_refuse(options, "%s", error.message);
    }
    if (chosen->load.dry_run) {
        return dry_run(chosen);
    }
    if (chosen->prometheus != NULL &&
        (chosen->load.load.exporter = exporter_start(chosen->prometheus, &error)) == NULL) {
        output_cancel(&chosen->paths);
        return options_refuse(options, "--prometheus: %s", error.message);
    }
    status = measure(chosen);
    exporter_stop(chosen->load.load.exporter);
    return status;
}

enum status command_bench(int argc, char **argv)
{
    struct bench_options chosen = {.series.repeats = 1};
    struct options *options = options_create(&help);
    add_options(options, &chosen);
    enum status status = STATUS_PASSED;
    if (options_parse(options, argc, argv, &status)) {
        status = run(options, &chosen);
    }
    text_list_free(&chosen.gate.requirements);
    shard_options_free(&chosen.shard);
    series_free(&chosen.series);
    load_options_free(&chosen.load);
    options_destroy(options);
    return status;
}
