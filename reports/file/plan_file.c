#include "reports/file/plan_file.h"

#include "reports/file/layout.h"

#include <math.h>

/* No fit gives a number beyond these, and a simulation's arithmetic stays exact within them. */
#define MAX_MODEL_NUMBER 1e11
#define MAX_MODEL_TOKENS 1e9
#define MAX_SEQUENCE_POWER 2
#define MIN_MODEL_NUMBER 1e-9

static const char *ending_at(int value)
{
    static const char *const names[PLAN_ENDING_COUNT + 1] = {
        [PLAN_BRACKETED] = "bracketed",
        [PLAN_NO_LOAD_MEETS_SLO] = "no_load_meets_slo",
        [PLAN_HARNESS_GAVE_OUT] = "harness_gave_out",
        [PLAN_REACHED_LIMIT] = "reached_limit",
        [PLAN_INTERRUPTED] = "interrupted",
        [PLAN_TARGET_FAILED] = "target_failed",
        [PLAN_UNMEASURED] = "unmeasured",
        [PLAN_PREDICTED] = "predicted",
    };
    return names[value];
}

static const struct member ending_members[] = {
    {"ending", offsetof(struct plan_result, ending), MEMBER_NAME, ending_at},
    {NULL},
};

static const struct member plan_members[] = {
    {"attainment", offsetof(struct plan_result, attainment), MEMBER_NUMBER},
    {"trace_requests_per_s", offsetof(struct plan_result, trace_requests_per_s), MEMBER_NUMBER},
    {"mean_input_tokens", offsetof(struct plan_result, mean_input_tokens), MEMBER_NUMBER},
    {"mean_output_tokens", offsetof(struct plan_result, mean_output_tokens), MEMBER_NUMBER},
    {NULL},
};

static const struct member capacity_members[] = {
    {"requests_per_s", offsetof(struct plan_result, requests_per_s), MEMBER_NUMBER},
    {"failing_requests_per_s", offsetof(struct plan_result, failing_requests_per_s), MEMBER_NUMBER},
    {"concurrency", offsetof(struct plan_result, concurrency), MEMBER_NUMBER},
    {"output_tokens_per_s", offsetof(struct plan_result, output_tokens_per_s), MEMBER_NUMBER},
    {"input_tokens_per_s", offsetof(struct plan_result, input_tokens_per_s), MEMBER_NUMBER},
    {"limited_by", offsetof(struct plan_result, limited_by), MEMBER_OPTIONAL_TEXT},
    {"speed", offsetof(struct plan_result, speed), MEMBER_NUMBER},
    {"predicted_requests_per_s", offsetof(struct plan_result, predicted_requests_per_s),
     MEMBER_NUMBER},
    {"by_trials", offsetof(struct plan_result, by_trials), MEMBER_FLAG},
    {NULL},
};

static const struct member demand_members[] = {
    {"requests_per_s", offsetof(struct plan_result, demand_per_s), MEMBER_NUMBER},
    {"headroom", offsetof(struct plan_result, headroom), MEMBER_NUMBER},
    {"replicas", offsetof(struct plan_result, replicas), MEMBER_NUMBER},
    {"gpus_per_replica", offsetof(struct plan_result, gpus_per_replica), MEMBER_NUMBER},
    {"gpus", offsetof(struct plan_result, gpus), MEMBER_NUMBER},
    {"routing", offsetof(struct plan_result, routing), MEMBER_OPTIONAL_TEXT},
    {"replicas_given", offsetof(struct plan_result, replicas_given), MEMBER_FLAG},
    {NULL},
};

static const struct member cost_members[] = {
    {"gpu_hour_price", offsetof(struct plan_result, gpu_hour_price), MEMBER_NUMBER},
    {"per_million_output_tokens", offsetof(struct plan_result, cost_per_million_output_tokens),
     MEMBER_NUMBER},
    {"per_million_tokens", offsetof(struct plan_result, cost_per_million_tokens), MEMBER_NUMBER},
    {NULL},
};

static const struct member point_members[] = {
    {"met", offsetof(struct plan_point, met), MEMBER_FLAG},
    {"confirmation", offsetof(struct plan_point, confirmation), MEMBER_FLAG},
    {"limited_by", offsetof(struct plan_point, limited_by), MEMBER_OPTIONAL_TEXT},
    {"probe", offsetof(struct plan_point, probe), MEMBER_FLAG},
    {"agreed", offsetof(struct plan_point, agreed), MEMBER_FLAG},
    {"needed_attainment", offsetof(struct plan_point, needed_attainment), MEMBER_NUMBER},
    {"trace_from_s", offsetof(struct plan_point, trace_from_s), MEMBER_NUMBER},
    {NULL},
};

static const struct member period_members[] = {
    {"from_s", offsetof(struct plan_period, from_s), MEMBER_NUMBER},
    {"to_s", offsetof(struct plan_period, to_s), MEMBER_NUMBER},
    {"requests_per_s", offsetof(struct plan_period, requests_per_s), MEMBER_NUMBER},
    {"replicas", offsetof(struct plan_period, replicas), MEMBER_NUMBER},
    {NULL},
};

static const struct member forecast_members[] = {
    {"requests_per_s", offsetof(struct forecast, requests_per_s), MEMBER_NUMBER},
    {"attainment", offsetof(struct forecast, attainment), MEMBER_NUMBER},
    {"concurrency", offsetof(struct forecast, concurrency), MEMBER_NUMBER},
    {NULL},
};

static const struct member model_members[] = {
    {"step_s", offsetof(struct server_model, cost_s[COST_STEP]), MEMBER_NUMBER},
    {"sequence_s", offsetof(struct server_model, cost_s[COST_SEQUENCE]), MEMBER_NUMBER},
    {"context_token_s", offsetof(struct server_model, cost_s[COST_CONTEXT_TOKEN]), MEMBER_NUMBER},
    {"prompt_s", offsetof(struct server_model, cost_s[COST_PROMPT]), MEMBER_NUMBER},
    {"prefill_token_s", offsetof(struct server_model, cost_s[COST_PREFILL_TOKEN]), MEMBER_NUMBER},
    {"prefill_pair_s", offsetof(struct server_model, cost_s[COST_PREFILL_PAIR]), MEMBER_NUMBER},
    {"delay_s", offsetof(struct server_model, cost_s[COST_DELAY]), MEMBER_NUMBER},
    {"delay_token_s", offsetof(struct server_model, cost_s[COST_DELAY_TOKEN]), MEMBER_NUMBER},
    {"transit_s", offsetof(struct server_model, cost_s[COST_TRANSIT]), MEMBER_NUMBER},
    {"sequence_power", offsetof(struct server_model, sequence_power), MEMBER_NUMBER},
    {"step_wait_share", offsetof(struct server_model, step_wait_share), MEMBER_NUMBER},
    {"slots", offsetof(struct server_model, slots), MEMBER_NUMBER},
    {"kv_tokens", offsetof(struct server_model, kv_tokens), MEMBER_NUMBER},
    {"step_tokens", offsetof(struct server_model, step_tokens), MEMBER_NUMBER},
    {"max_open", offsetof(struct server_model, max_open), MEMBER_NUMBER},
    {"cache_tokens", offsetof(struct server_model, cache_tokens), MEMBER_NUMBER},
    {"always_cached_tokens", offsetof(struct server_model, always_cached_tokens), MEMBER_NUMBER},
    {"input_scale", offsetof(struct server_model, input_scale), MEMBER_NUMBER},
    {"most_running", offsetof(struct server_model, most_running), MEMBER_NUMBER},
    {"error", offsetof(struct server_model, error), MEMBER_NUMBER},
    {"margin", offsetof(struct server_model, margin), MEMBER_NUMBER},
    {"correction", offsetof(struct server_model, correction), MEMBER_NUMBER},
    {NULL},
};

static const char *const percentile_keys[PERCENTILE_COUNT] = {"p50", "p95", "at_attainment"};

static cJSON *write_forecast(const struct forecast *forecast)
{
    if (!(forecast->requests_per_s > 0)) {
        return cJSON_CreateNull();
    }
    cJSON *object = members_write(NULL, forecast_members, forecast);
    for (int i = 0; i < LATENCY_COUNT; i++) {
        cJSON *latency = members_section(members_section(object, "latency_ms"), latency_name(i));
        for (int j = 0; j < PERCENTILE_COUNT; j++) {
            cJSON_AddNumberToObject(latency, percentile_keys[j], forecast->latency_ms[i][j]);
        }
    }
    return object;
}

static bool read_forecast(const cJSON *object, struct forecast *forecast, struct error *error)
{
    for (int i = 0; i < LATENCY_COUNT; i++) {
        const cJSON *latency = json_get(json_get(object, "latency_ms"), latency_name(i));
        for (int j = 0; j < PERCENTILE_COUNT; j++) {
            forecast->latency_ms[i][j] = json_get_number(latency, percentile_keys[j], NAN);
        }
    }
    return members_read(object, forecast_members, forecast, error);
}

static cJSON *write_model(const struct server_model *model)
{
    cJSON *object = members_write(NULL, model_members, model);
    json_set(object, "answer_tokens",
             cJSON_CreateDoubleArray(model->answer_tokens, ANSWER_QUANTILES));
    return object;
}

static bool read_model(const cJSON *object, struct server_model *model, struct error *error)
{
    for (const struct member *member = model_members; member->key != NULL; member++) {
        double value = json_get_number(object, member->key, NAN);
        bool is_positive =
            text_equal(member->key, "step_s") || text_equal(member->key, "correction");
        if (!(value >= (is_positive ? MIN_MODEL_NUMBER : 0) && value <= MAX_MODEL_NUMBER)) {
            return members_refuse(error, member->key);
        }
    }
    for (int i = 0; i < ANSWER_QUANTILES; i++) {
        model->answer_tokens[i] =
            cJSON_GetNumberValue(cJSON_GetArrayItem(json_get(object, "answer_tokens"), i));
        if (!(model->answer_tokens[i] >= 0 && model->answer_tokens[i] <= MAX_MODEL_TOKENS)) {
            return members_refuse(error, "answer_tokens");
        }
    }
    return members_read(object, model_members, model, error) &&
           (model->sequence_power <= MAX_SEQUENCE_POWER ||
            members_refuse(error, "sequence_power")) &&
           (model->step_wait_share <= 1 || members_refuse(error, "step_wait_share"));
}

void plan_file_write_answer(cJSON *root, const struct plan_result *plan)
{
    members_write(members_section(root, "capacity"), capacity_members, plan);
    members_write(members_section(root, "demand"), demand_members, plan);
    members_write(members_section(root, "cost"), cost_members, plan);
}

void plan_file_write(cJSON *root, const struct plan_result *plan)
{
    members_write(root, ending_members, plan);
    members_write(root, plan_members, plan);
    members_write(members_section(root, "slo"), slo_members, &plan->slo);
    plan_file_write_answer(root, plan);
    cJSON *demand = members_section(root, "demand");
    json_set(demand, "predicted", write_forecast(&plan->at_demand));
    json_set(demand, "periods", MEMBERS_WRITE_LIST(period_members, &plan->periods));
    json_set(root, "model", plan->has_model ? write_model(&plan->model) : cJSON_CreateNull());
    cJSON *curve = cJSON_AddArrayToObject(root, "curve");
    for (size_t i = 0; i < plan->curve.count; i++) {
        cJSON_AddItemToArray(curve, write_forecast(&plan->curve.items[i]));
    }
    cJSON *points = cJSON_AddArrayToObject(root, "points");
    for (size_t i = 0; i < plan->points.count; i++) {
        cJSON *point = members_write(NULL, point_members, &plan->points.items[i]);
        json_set(point, "predicted", write_forecast(&plan->points.items[i].predicted));
        cJSON_AddItemToArray(points, point);
    }
}

/* A file may have none of this. */
static bool read_predictions(const cJSON *root, struct plan_result *plan, struct error *error)
{
    const cJSON *demand = json_get(root, "demand");
    plan->has_model = json_get(root, "model") != NULL;
    bool read = (!plan->has_model || read_model(json_get(root, "model"), &plan->model, error) ||
                 error_wrap(error, "model")) &&
                read_forecast(json_get(demand, "predicted"), &plan->at_demand, error) &&
                (json_get(demand, "periods") == NULL ||
                 MEMBERS_READ_LIST(demand, "periods", period_members, &plan->periods, error));
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_get(root, "curve")) {
        read = read && read_forecast(item, ARRAY_ADD(&plan->curve), error);
    }
    size_t index = 0;
    cJSON_ArrayForEach (item, json_get(root, "points")) {
        read = read && read_forecast(json_get(item, "predicted"),
                                     &plan->points.items[index++].predicted, error);
    }
    return read;
}

bool plan_file_read(const cJSON *root, struct plan_result *plan, struct error *error)
{
    if (!members_read(root, plan_members, plan, error) ||
        !members_read(json_get(root, "slo"), slo_members, &plan->slo, error) ||
        !members_read(json_get(root, "capacity"), capacity_members, plan, error) ||
        !members_read(json_get(root, "demand"), demand_members, plan, error) ||
        !members_read(json_get(root, "cost"), cost_members, plan, error) ||
        !MEMBERS_READ_LIST(root, "points", point_members, &plan->points, error) ||
        !read_predictions(root, plan, error)) {
        return false;
    }
    /* A capacity by itself says how the search ended. */
    plan->ending = PLAN_BRACKETED;
    return (plan->requests_per_s > 0 && json_get(root, "ending") == NULL) ||
           members_read(root, ending_members, plan, error);
}
