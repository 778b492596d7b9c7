#include "reports/result/plan_result.h"

#include <math.h>

#define SECONDS_PER_HOUR 3600.0
#define MILLION 1e6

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
    if (point != NULL) {
        struct bench_figures figures = bench_run_figures(&point->run, &plan->slo);
        double share_per_s = plan->requests_per_s / (double)figures.sent;
        plan->concurrency = figures.mean_concurrency;
        plan->output_tokens_per_s = share_per_s * (double)figures.output_tokens;
        plan->input_tokens_per_s = figures.token_source != TOKENS_FROM_EVENTS
                                       ? share_per_s * (double)figures.input_tokens
                                       : NAN;
    }
    plan->replicas = ceil(plan->demand_per_s / (plan->requests_per_s * (1 - plan->headroom)));
    plan->gpus = plan->replicas * plan->gpus_per_replica;
    double price_per_s = plan->gpu_hour_price * plan->gpus_per_replica / SECONDS_PER_HOUR;
    plan->cost_per_million_output_tokens =
        plan->output_tokens_per_s > 0 ? price_per_s * MILLION / plan->output_tokens_per_s : NAN;
    plan->cost_per_million_tokens =
        price_per_s * MILLION / (plan->output_tokens_per_s + plan->input_tokens_per_s);
}
