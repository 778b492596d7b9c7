/* weir plan: the highest load that meets an SLO, and what a demand needs. */
#include "bench/plan/plan.h"
#include "cli/commands.h"
#include "cli/load_options.h"
#include "cli/output_options.h"
#include "cli/saved_plan.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"

#include <math.h>

#define MIN_ATTAINMENT 0.5
#define MAX_ATTAINMENT 0.99999
#define MAX_CANCEL_SHARE 0.9
#define MIN_NUMBER 1e-3
#define MAX_NUMBER 1e9

enum {
    MAX_REPLICAS = 1000000
};

static const struct command_help help = {
    .name = "plan",
    .arguments = "URL",
    .example = "weir plan localhost:8000 --slo ttft:500ms,tpot:50ms --demand 100",
    .summary = "Finds the highest load that meets an SLO, and the replicas that a demand needs. It "
               "fits a model to the target, simulates the workload, and confirms the answer. It "
               "overloads the target on purpose.",
};

static const struct plan_settings defaults = {
    .goal.attainment = 0.99,
    .max_rate_per_s = 10000,
    .time_limit_ns = 3600 * NS_PER_S,
    .demand = {.requests_per_s = NAN, .speed = NAN, .headroom = 0.2},
    .gpus_per_replica = 1,
    .gpu_hour_price = NAN,
};

struct plan_options {
    struct load_options load;
    struct plan_settings settings;
    struct output_paths paths;
    const char *from;
};

static bool parse_routing(const char *text, void *value, struct error *error)
{
    for (int i = 0; i < ROUTING_COUNT; i++) {
        if (text_equal(text, routing_name(i))) {
            *(enum routing *)value = i;
            return true;
        }
    }
    return error_set(error, "there is no routing '%s'; use round-robin, least-busy or prefix",
                     text);
}

static void add_options(struct options *options, struct plan_options *chosen)
{
    struct plan_settings *settings = &chosen->settings;
    options_heading(options, "Goal");
    options_custom(options, "slo", "LIMITS", load_options_parse_slo, &settings->goal.slo,
                   "Limits on ttft, tpot, itl or e2e that each request should meet");
    options_fraction(options, "attainment", &settings->goal.attainment,
                     "The share of requests that must meet them");
    options_heading(options, "Fleet");
    options_number(options, "demand", "R", MIN_NUMBER, MAX_NUMBER, &settings->demand.requests_per_s,
                   "Requests a second to find replicas and GPUs for");
    options_number(options, "speed", "X", MIN_NUMBER, MAX_NUMBER, &settings->demand.speed,
                   "The demand is a trace this many times as fast (default: as recorded)");
    options_custom_once(options, "routing", "KIND", parse_routing, &settings->demand.routing,
                        "Across replicas: round-robin, least-busy or prefix (default round-robin)");
    options_int32(options, "replicas", 1, MAX_REPLICAS, &settings->demand.replicas,
                  "Predict how this many serve the demand, rather than how many it needs");
    options_fraction(options, "headroom", &settings->demand.headroom,
                     "The share of a replica's capacity to leave unused");
    options_number(options, "gpus-per-replica", "N", MIN_NUMBER, MAX_NUMBER,
                   &settings->gpus_per_replica, "GPUs behind the URL");
    options_number(options, "gpu-hour-price", "X", 0, MAX_NUMBER, &settings->gpu_hour_price,
                   "For the cost of a million tokens");
    options_heading(options, "Search");
    options_text(options, "from", "PLAN.json", &chosen->from,
                 "Predict from a saved plan's model, in place of a URL");
    options_number(options, "max-rate", "R", MIN_NUMBER, MAX_NUMBER, &settings->max_rate_per_s,
                   "Never send more requests a second than this");
    options_duration(options, "time-limit", &settings->time_limit_ns,
                     "Start no trial that would end after this long");
    load_options_add_pacing(options, &chosen->load);
    load_options_add_workload(options, &chosen->load);
    load_options_add_target(options, &chosen->load);
    output_options_add(options, &chosen->paths);
}

static bool check(const struct plan_options *chosen, struct error *error)
{
    const struct plan_settings *settings = &chosen->settings;
    if (!slo_is_set(&settings->goal.slo)) {
        return error_set(error, "give the limits to plan for, such as --slo ttft:500ms,tpot:50ms");
    }
    if (settings->goal.attainment < MIN_ATTAINMENT || settings->goal.attainment > MAX_ATTAINMENT) {
        return error_set(error, "--attainment must be from 50%% to 99.999%%; no trial of finite "
                                "length can show 100%%");
    }
    if (settings->demand.headroom >= 1) {
        return error_set(error, "--headroom must be below 100%%");
    }
    if (!isnan(settings->demand.requests_per_s) && !isnan(settings->demand.speed)) {
        return error_set(error, "give the demand as --demand or as --speed, not both");
    }
    if (chosen->load.load.cancel_share > MAX_CANCEL_SHARE) {
        return error_set(error, "--cancel above 90%% leaves too few requests to judge");
    }
    return true;
}

/* What shows only once the dataset has been read. */
static bool settle_demand(const struct options *options, struct plan_options *chosen,
                          struct error *error)
{
    struct plan_settings *settings = &chosen->settings;
    settings->keeps_times = traffic_has_times(chosen->load.workload) &&
                            !options_given(options, "arrival") &&
                            !options_given(options, "burstiness");
    if (!settings->keeps_times && !isnan(settings->demand.speed)) {
        return error_set(error, "--speed needs a --dataset that is a trace, and no --arrival; else "
                                "use --demand");
    }
    return settings->keeps_times || !isnan(settings->demand.requests_per_s) ||
           !(options_given(options, "replicas") || options_given(options, "routing")) ||
           error_set(error, "--replicas and --routing need a --demand, or a trace");
}

static struct result *begin(struct plan_options *chosen, const struct result *saved,
                            enum status *status)
{
    if (saved == NULL) {
        struct result *result = load_options_connect(&chosen->load, RESULT_PLAN, status);
        if (result != NULL) {
            json_set(result->settings, "max_context",
                     json_create_integer(chosen->load.load.targets->max_context));
        }
        return result;
    }
    struct error error;
    chosen->load.connected_ns = clock_now_ns();
    struct result *result = saved_plan_begin(saved, &chosen->load, &error);
    if (result == NULL) {
        console_error("%s", error.message);
        *status = STATUS_USAGE;
    }
    return result;
}

static enum status run(const struct options *options, struct plan_options *chosen,
                       const struct result *saved)
{
    struct error error;
    if (!check(chosen, &error) || !output_check(&chosen->paths, &chosen->from, 1, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    enum status status =
        load_options_prepare(options, &chosen->load, saved == NULL, &chosen->paths);
    if (status != STATUS_PASSED) {
        return status;
    }
    if (!settle_demand(options, chosen, &error)) {
        output_cancel(&chosen->paths);
        return options_refuse(options, "%s", error.message);
    }
    struct result *result = begin(chosen, saved, &status);
    if (result == NULL) {
        return status;
    }
    /* Leaving out long rows may have left too few to have times. */
    chosen->settings.keeps_times &= traffic_has_times(chosen->load.workload);
    if (chosen->settings.keeps_times) {
        json_set(cJSON_GetObjectItemCaseSensitive(result->settings, "workload"), "arrival",
                 cJSON_CreateString("trace"));
    }
    if (saved != NULL) {
        plan_predict(&chosen->settings, &chosen->load.load, &saved->plan, result);
    } else {
        plan_run(&chosen->settings, &chosen->load.load, result);
    }
    target_options_note_endings(&chosen->load.target, result);
    result->duration_ns = clock_now_ns() - chosen->load.connected_ns;
    status = output_deliver(&chosen->paths, result);
    result_destroy(result);
    return status;
}

static enum status parse_and_run(int argc, char **argv, const struct result *saved);

/* Parses the command again, with what it leaves open taken from the saved plan. */
static enum status run_from(const struct options *options, const char *path, int argc, char **argv)
{
    if (options_arguments(options)->count > 0 || options_given(options, "demo") ||
        options_given(options, "launch")) {
        return options_refuse(options, "--from needs no server; leave out one or the other");
    }
    struct error error;
    struct text_list arguments = {0};
    text_list_add(&arguments, "%s", argv[0]);
    struct result *saved = saved_plan_read(path, &error);
    enum status status = STATUS_USAGE;
    if (saved != NULL && saved_plan_add_options(saved, options, &arguments, &error)) {
        for (int i = 1; i < argc; i++) {
            text_list_add(&arguments, "%s", argv[i]);
        }
        *ARRAY_ADD(&arguments) = NULL;
        status = parse_and_run((int)arguments.count - 1, arguments.items, saved);
    } else {
        console_error("%s", error.message);
    }
    text_list_free(&arguments);
    result_destroy(saved);
    return status;
}

static enum status parse_and_run(int argc, char **argv, const struct result *saved)
{
    struct plan_options chosen = {.settings = defaults};
    struct options *options = options_create(&help);
    add_options(options, &chosen);
    enum status status = STATUS_PASSED;
    if (options_parse(options, argc, argv, &status)) {
        status = chosen.from != NULL && saved == NULL ? run_from(options, chosen.from, argc, argv)
                                                      : run(options, &chosen, saved);
    }
    load_options_free(&chosen.load);
    options_destroy(options);
    return status;
}

enum status command_plan(int argc, char **argv)
{
    return parse_and_run(argc, argv, NULL);
}
