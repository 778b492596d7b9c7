/* The processor time that a fitted model takes to replay a million requests. */
#include "bench/plan/simulation.h"
#include "lib/base/clock.h"

#include <stdio.h>

#define RATE_PER_REPLICA 20.0

enum {
    REQUESTS = 1000000,
    PREFIXES = 1000,
    PREFIX_TOKENS = 512,
};

/* Roughly an 8B model on one large GPU. */
static const struct server_model model = {
    .cost_s = {[COST_STEP] = 6e-3,
               [COST_SEQUENCE] = 1e-5,
               [COST_CONTEXT_TOKEN] = 4e-8,
               [COST_PREFILL_TOKEN] = 2e-5,
               [COST_TRANSIT] = 3e-3},
    .sequence_power = 1,
    .step_wait_share = 1,
    .slots = 256,
    .kv_tokens = 400000,
    .step_tokens = 2048,
    .cache_tokens = 400000,
    .input_scale = 1,
};

static struct traffic chat_traffic(void)
{
    struct traffic traffic = {MEMORY_NEW(struct planned_request, REQUESTS), REQUESTS,
                              MEMORY_NEW(struct shared_start, REQUESTS), .streams = true};
    struct random random = random_stream(1, "traffic");
    double at = 0;
    for (uint32_t i = 0; i < REQUESTS; i++) {
        traffic.requests[i] = (struct planned_request){
            .item = i,
            .at = at,
            .input_tokens = PREFIX_TOKENS + (int32_t)(600 * random_gamma(&random, 1)),
            .output_tokens = 1 + (int32_t)(200 * random_gamma(&random, 1)),
            .first_start = i,
            .start_count = 1,
        };
        traffic.starts[i] = (struct shared_start){random_next(&random) % PREFIXES, PREFIX_TOKENS};
        at += random_gamma(&random, 1);
    }
    return traffic;
}

int main(void)
{
    static const struct fleet fleets[] = {
        {1}, {8, ROUTING_LEAST_BUSY}, {64, ROUTING_ROUND_ROBIN}, {64, ROUTING_PREFIX}};
    struct traffic traffic = chat_traffic();
    for (size_t i = 0; i < COUNT_OF(fleets); i++) {
        double rate_per_s = RATE_PER_REPLICA * (double)fleets[i].replicas;
        int64_t began_ns = clock_cpu_ns();
        struct timings timings = simulation_run(&model, &traffic, rate_per_s, fleets[i]);
        double taken_s = clock_to_seconds(clock_cpu_ns() - began_ns);
        struct forecast forecast =
            timings_forecast(timings, &(struct plan_goal){.attainment = 0.99}, rate_per_s);
        printf("%2zu replicas, %-11s  %.2f s  (%.0f streams open)\n", fleets[i].replicas,
               routing_name(fleets[i].routing), taken_s, forecast.concurrency);
        free(timings.items);
    }
    traffic_free(&traffic);
    return 0;
}
