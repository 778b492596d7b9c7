#include "cli/saved_plan.h"

#include "cli/load_settings.h"
#include "lib/base/clock.h"
#include "reports/file/result_file.h"

#include <inttypes.h>
#include <math.h>

/* The members of a result's "workload" that an option restores. */
static const struct {
    const char *key;
    const char *option;
    const char *unit;
    bool goes_with_any_dataset;
} workload_options[] = {
    {"input_tokens", "input-tokens", ""},
    {"output_tokens", "output-tokens", ""},
    {"prefix_tokens", "prefix-tokens", ""},
    {"prefix_count", "prefix-count", ""},
    {"turns", "turns", ""},
    {"tool_turns", "tool-turns", ""},
    {"tool_result_tokens", "tool-result-tokens", ""},
    {"images", "images", ""},
    {"prompt_field", "prompt-field", ""},
    {"arrival", "arrival", ""},
    {"burstiness", "burstiness", ""},
    {"think_time_s", "think-time", "s", true},
    {"cancel", "cancel", "", true},
};

struct result *saved_plan_read(const char *path, struct error *error)
{
    struct result *saved = result_file_read(path, error);
    if (saved == NULL || (saved->kind == RESULT_PLAN && saved->plan.has_model)) {
        return saved;
    }
    error_format(error, "%s %s", path,
                 saved->kind != RESULT_PLAN
                     ? "is not a plan; give a file that weir plan --json wrote"
                     : "has no model of its target, because that plan found no limit or was made "
                       "before plans had one; run weir plan on the server again");
    result_destroy(saved);
    return NULL;
}

static void add_number(const struct options *given, const char *option, double value,
                       const char *unit, struct text_list *arguments)
{
    if (!options_given(given, option) && !isnan(value)) {
        text_list_add(arguments, "--%s=%.15g%s", option, value, unit);
    }
}

static bool add_workload(const cJSON *workload, const struct options *given,
                         struct text_list *arguments, struct error *error)
{
    bool had_dataset = json_get(workload, "dataset") != NULL;
    bool has_dataset = options_given(given, "dataset");
    if (had_dataset && !has_dataset && !options_given(given, "input-tokens")) {
        return error_set(error, "that plan was for a dataset, which it does not hold; give it or "
                                "another with --dataset, or give --input-tokens");
    }
    bool sets_arrivals = options_given(given, "arrival") || options_given(given, "burstiness");
    for (size_t i = 0; i < COUNT_OF(workload_options); i++) {
        const char *option = workload_options[i].option;
        const cJSON *value = json_get(workload, workload_options[i].key);
        bool is_of_arrivals = text_equal(option, "arrival") || text_equal(option, "burstiness");
        bool fits = (had_dataset == has_dataset || workload_options[i].goes_with_any_dataset) &&
                    !(is_of_arrivals && (sets_arrivals || has_dataset));
        if (fits && cJSON_IsString(value) && !options_given(given, option)) {
            text_list_add(arguments, "--%s=%s", option, value->valuestring);
        } else if (fits) {
            add_number(given, option, cJSON_GetNumberValue(value), workload_options[i].unit,
                       arguments);
        }
    }
    if (!json_get_bool(workload, "stream", true) && !options_given(given, "no-stream")) {
        text_list_add(arguments, "--no-stream");
    }
    return true;
}

bool saved_plan_add_options(const struct result *saved, const struct options *given,
                            struct text_list *arguments, struct error *error)
{
    const struct plan_result *plan = &saved->plan;
    for (int i = 0; i < LATENCY_COUNT && !options_given(given, "slo"); i++) {
        if (plan->slo.limit_ns[i] > 0) {
            text_list_add(arguments, "--slo=%s:%.9fs", latency_name(i),
                          clock_to_seconds(plan->slo.limit_ns[i]));
        }
    }
    add_number(given, "attainment", plan->attainment, "", arguments);
    add_number(given, "headroom", plan->headroom, "", arguments);
    add_number(given, "gpus-per-replica", plan->gpus_per_replica, "", arguments);
    add_number(given, "gpu-hour-price", plan->gpu_hour_price, "", arguments);
    if (!options_given(given, "seed")) {
        text_list_add(arguments, "--seed=%" PRId64, json_get_integer(saved->settings, "seed", 0));
    }
    return add_workload(json_get(saved->settings, "workload"), given, arguments, error);
}

struct result *saved_plan_begin(const struct result *saved, struct load_options *chosen,
                                struct error *error)
{
    int64_t context = json_get_integer(saved->settings, "max_context", 0);
    struct target target = {.dialect = dialects[0],
                            .max_context = (int32_t)MAX(MIN(context, INT32_MAX), 0)};
    struct result *result = result_create(RESULT_PLAN, NULL);
    result->target =
        (struct result_target){text_copy(saved->target.url), text_copy(saved->target.api),
                               text_copy(saved->target.model), text_copy(saved->target.server)};
    if (!workload_fit(chosen->workload, &target, &result->notes, error)) {
        result_destroy(result);
        return NULL;
    }
    chosen->load.targets = &target;
    load_settings_describe(chosen, result->settings);
    chosen->load.targets = NULL;
    json_set(result->settings, "max_context", json_create_integer(target.max_context));
    return result;
}
