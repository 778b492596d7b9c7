/* weir plan: the highest load that meets an SLO, and what a demand needs. */
#include "bench/plan/plan.h"
#include "cli/commands.h"
#include "cli/load_options.h"
#include "cli/output_options.h"
#include "lib/base/clock.h"

#include <math.h>

#define MIN_ATTAINMENT 0.5
#define MAX_ATTAINMENT 0.99999
#define MAX_CANCEL_SHARE 0.9
#define MIN_NUMBER 1e-3
#define MAX_NUMBER 1e9

static const struct command_help help = {
    .name = "plan",
    .arguments = "URL",
    .example = "weir plan localhost:8000 --slo ttft:500ms,tpot:50ms --demand 100",
    .summary = "Finds the highest request rate that meets an SLO, and what a demand needs. It "
               "overloads the target on purpose.",
};

static const struct plan_settings defaults = {
    .goal.attainment = 0.99,
    .max_rate_per_s = 10000,
    .time_limit_ns = 3600 * NS_PER_S,
    .headroom = 0.2,
    .gpus_per_replica = 1,
    .demand_per_s = NAN,
    .gpu_hour_price = NAN,
};

struct plan_options {
    struct load_options load;
    struct plan_settings settings;
    struct output_paths paths;
};

static void add_options(struct options *options, struct plan_options *chosen)
{
    struct plan_settings *settings = &chosen->settings;
    options_heading(options, "Goal");
    options_custom(options, "slo", "LIMITS", load_options_parse_slo, &settings->goal.slo,
                   "Limits on ttft, tpot, itl or e2e that each request should meet");
    options_fraction(options, "attainment", &settings->goal.attainment,
                     "The share of requests that must meet them");
    options_heading(options, "Fleet");
    options_number(options, "demand", "R", MIN_NUMBER, MAX_NUMBER, &settings->demand_per_s,
                   "Requests a second to find replicas and GPUs for");
    options_fraction(options, "headroom", &settings->headroom,
                     "The share of a replica's capacity to leave unused");
    options_number(options, "gpus-per-replica", "N", MIN_NUMBER, MAX_NUMBER,
                   &settings->gpus_per_replica, "GPUs behind the URL");
    options_number(options, "gpu-hour-price", "X", 0, MAX_NUMBER, &settings->gpu_hour_price,
                   "For the cost of a million tokens");
    options_heading(options, "Search");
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
    if (settings->headroom >= 1) {
        return error_set(error, "--headroom must be below 100%%");
    }
    if (chosen->load.load.cancel_share > MAX_CANCEL_SHARE) {
        return error_set(error, "--cancel above 90%% leaves too few requests to judge");
    }
    return true;
}

static enum status run(const struct options *options, struct plan_options *chosen)
{
    struct error error;
    if (!check(chosen, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    enum status status = load_options_prepare(options, &chosen->load, 1, &chosen->paths);
    if (status != STATUS_PASSED) {
        return status;
    }
    struct result *result = load_options_connect(&chosen->load, RESULT_PLAN, &status);
    if (result != NULL) {
        plan_run(&chosen->settings, &chosen->load.load, result);
        result->duration_ns = clock_now_ns() - chosen->load.connected_ns;
        status = output_deliver(&chosen->paths, result);
        result_destroy(result);
    }
    return status;
}

enum status command_plan(int argc, char **argv)
{
    struct plan_options chosen = {.settings = defaults};
    struct options *options = options_create(&help);
    add_options(options, &chosen);
    enum status status = STATUS_PASSED;
    if (options_parse(options, argc, argv, &status)) {
        status = run(options, &chosen);
    }
    load_options_free(&chosen.load);
    options_destroy(options);
    return status;
}
