#include "tests/plan/made_up.h"

#include "lib/base/clock.h"

#include <math.h>

struct traffic made_up_traffic(uint64_t seed, size_t count, struct lengths lengths)
{
    struct random random = random_stream(seed, "traffic");
    struct traffic traffic = {MEMORY_NEW(struct planned_request, count), count, .streams = true};
    double at = 0;
    for (size_t i = 0; i < count; i++) {
        struct planned_request *request = &traffic.requests[i];
        *request = (struct planned_request){(int64_t)i, at};
        request->input_tokens =
            (int32_t)random_between(&random, lengths.least_input, lengths.most_input);
        request->output_tokens =
            (int32_t)random_between(&random, lengths.least_output, lengths.most_output);
        at += random_gamma(&random, 1);
    }
    return traffic;
}

struct server_model slotted_model(double slots, double first_s, double step_s)
{
    return (struct server_model){
        .cost_s = {[COST_STEP] = step_s, [COST_DELAY] = first_s - step_s},
        .sequence_power = 1,
        .step_wait_share = 1,
        .slots = slots,
        .input_scale = 1,
        .correction = 1,
    };
}

struct server_model random_model(struct random *random)
{
    double step_s = 0.004 + 0.02 * random_unit(random);
    struct server_model model = slotted_model(0, step_s + 0.02 * random_unit(random), step_s);
    model.cost_s[COST_SEQUENCE] = step_s * 0.05 * random_unit(random);
    model.cost_s[COST_CONTEXT_TOKEN] = step_s * 2e-5 * random_unit(random);
    model.cost_s[COST_PREFILL_TOKEN] = step_s * 0.005 * random_unit(random);
    model.cost_s[COST_PREFILL_PAIR] = step_s * 1e-6 * random_unit(random);
    model.cost_s[COST_TRANSIT] = 0.005 * random_unit(random);
    if (random_unit(random) < 0.6) {
        model.slots = (double)random_between(random, 2, 24);
    } else {
        model.kv_tokens = (double)random_between(random, 4000, 12000);
    }
    model.step_tokens = random_unit(random) < 0.5 ? 512 : 0;
    return model;
}

struct bench_run made_up_run(const struct server_model *model, const struct traffic *traffic,
                             double rate_per_s, double noise, struct random *random)
{
    struct timings timings = simulation_run(model, traffic, rate_per_s, ONE_REPLICA);
    struct bench_run run = {.load.rate_per_s = rate_per_s};
    for (size_t i = 0; i < timings.count; i++) {
        const struct timing *timing = &timings.items[i];
        /* Noise is in what the client sees, so it does not grow with the wait for a slot. */
        double step_s = model->cost_s[COST_STEP];
        double first_s = timing->latency_s[LATENCY_TTFT] + step_s * noise * random_normal(random);
        double last_s = timing->latency_s[LATENCY_E2E] + step_s * noise * random_normal(random);
        int64_t start_ns = clock_from_seconds(timing->start_s);
        int64_t last_ns = start_ns + (timing->failed ? 0 : clock_from_seconds(last_s));
        *ARRAY_ADD(&run.records) = (struct request_record){
            .start_ns = start_ns,
            .sent_ns = start_ns,
            .first_token_ns = timing->failed ? -1 : start_ns + clock_from_seconds(first_s),
            .last_token_ns = timing->failed ? -1 : last_ns,
            .end_ns = last_ns,
            .paced_ns = timing->failed ? 0 : clock_from_seconds(last_s - first_s),
            .paced_tokens = MAX(timing->output_tokens - 1, 0),
            .input_tokens = timing->input_tokens,
            .output_tokens = timing->output_tokens,
            .cached_tokens = timing->cached_tokens,
            .requested_output_tokens = traffic->requests[i].output_tokens,
            .outcome = timing->failed ? OUTCOME_REJECTED : OUTCOME_OK,
            .flags = REQUEST_STREAMED,
        };
        run.duration_ns = MAX(run.duration_ns, last_ns);
    }
    free(timings.items);
    return run;
}

struct plan_goal goal_of(const char *slo, double attainment)
{
    struct plan_goal goal = {.attainment = attainment};
    assert_true(slo_parse(slo, &goal.slo, &(struct error){0}));
    return goal;
}
