#include "reports/result/plan_result.h"

#include <math.h>

#define SECONDS_PER_HOUR 3600.0
#define MILLION 1e6

double plan_percentile_share(enum plan_percentile percentile, double attainment)
{
    return percentile == PERCENTILE_50 ? 0.5 : percentile == PERCENTILE_95 ? 0.95 : attainment;
}

struct plan_result plan_result_empty(void)
{
    return (struct plan_result){
        .requests_per_s = NAN,
        .failing_requests_per_s = NAN,
        .speed = NAN,
        .concurrency = NAN,
        .output_tokens_per_s = NAN,
        .input_tokens_per_s = NAN,
        .trace_requests_per_s = NAN,
        .mean_input_tokens = NAN,
        .mean_output_tokens = NAN,
        .predicted_requests_per_s = NAN,
        .demand_per_s = NAN,
        .replicas = NAN,
        .gpu_hour_price = NAN,
    };
}

void plan_result_free(struct plan_result *plan)
{
    for (size_t i = 0; i < plan->points.count; i++) {
        bench_run_free(&plan->points.items[i].run);
        free(plan->points.items[i].limited_by);
    }
    free(plan->points.items);
    free(plan->limited_by);
    free(plan->curve.items);
    free(plan->routing);
    free(plan->periods.items);
}

const struct plan_point *plan_result_capacity_point(const struct plan_result *plan)
{
    const struct offered_load capacity = {.rate_per_s = plan->requests_per_s};
    const struct plan_point *found = NULL;
    for (size_t i = 0; i < plan->points.count; i++) {
        const struct plan_point *point = &plan->points.items[i];
        found = point->met && offered_load_equal(&point->run.load, &capacity) ? point : found;
    }
    return found;
}

void plan_result_derive(struct plan_result *plan)
{
    const struct plan_point *point = plan_result_capacity_point(plan);
    /* A stretch need not be like the whole, so the model's figures stand where there are any. */
    if (point != NULL && !(plan->mean_output_tokens > 0)) {
        struct bench_figures figures = bench_run_figures(&point->run, &plan->slo);
        double share_per_s = plan->requests_per_s / (double)figures.sent;
        plan->concurrency = figures.mean_concurrency;
        plan->output_tokens_per_s = share_per_s * (double)figures.output_tokens;
        plan->input_tokens_per_s = figures.token_source != TOKENS_FROM_EVENTS
                                       ? share_per_s * (double)figures.input_tokens
                                       : NAN;
    }
    if (plan->mean_output_tokens > 0) {
        plan->output_tokens_per_s = plan->requests_per_s * plan->mean_output_tokens;
        plan->input_tokens_per_s =
            plan->mean_input_tokens > 0 ? plan->requests_per_s * plan->mean_input_tokens : NAN;
    }
    plan->speed = plan->requests_per_s / plan->trace_requests_per_s;
    if (plan->routing == NULL) {
        plan->replicas = ceil(plan->demand_per_s / (plan->requests_per_s * (1 - plan->headroom)));
    }
    plan->gpus = plan->replicas * plan->gpus_per_replica;
    double price_per_s = plan->gpu_hour_price * plan->gpus_per_replica / SECONDS_PER_HOUR;
    plan->cost_per_million_output_tokens =
        plan->output_tokens_per_s > 0 ? price_per_s * MILLION / plan->output_tokens_per_s : NAN;
    plan->cost_per_million_tokens =
        price_per_s * MILLION / (plan->output_tokens_per_s + plan->input_tokens_per_s);
}
