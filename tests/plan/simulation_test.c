/* The simulation against a twin that takes one step at a time, and against queueing theory. */
#include "tests/plan/made_up.h"

#include <math.h>

struct plain_request {
    double due_s; /* 0 until it has a slot */
    double computed;
    double made;
    double first_s;
    double last_s;
    double longest_gap_s;
};

struct plain {
    const struct server_model *model;
    const struct traffic *traffic;
    double rate_per_s;
    struct plain_request *requests;
    size_t admitted;
    double running;
    double kv_tokens;
};

static double kv_of(const struct planned_request *request)
{
    return request->input_tokens + request->output_tokens;
}

/* Room was last made at `since_s`. */
static void admit(struct plain *plain, double since_s, double until_s)
{
    const struct server_model *model = plain->model;
    for (; plain->admitted < plain->traffic->count; plain->admitted++) {
        const struct planned_request *request = &plain->traffic->requests[plain->admitted];
        since_s = fmax(since_s, request->at / plain->rate_per_s);
        bool is_full =
            (model->slots > 0 && plain->running >= model->slots) ||
            (model->kv_tokens > 0 && plain->kv_tokens + kv_of(request) > model->kv_tokens);
        if (since_s > until_s || (is_full && plain->running > 0)) {
            return;
        }
        plain->requests[plain->admitted].due_s = since_s + model->cost_s[COST_DELAY];
        plain->running++;
        plain->kv_tokens += kv_of(request);
    }
}

/* Its length; 0 if there was nothing to do. */
static double take_step(struct plain *plain, double now_s)
{
    const double *cost_s = plain->model->cost_s;
    double budget = plain->model->step_tokens > 0 ? plain->model->step_tokens : INFINITY;
    double length_s = cost_s[COST_STEP];
    bool works = false;
    for (size_t i = 0; i < plain->admitted; i++) {
        const struct planned_request *asked = &plain->traffic->requests[i];
        struct plain_request *request = &plain->requests[i];
        if (request->made > 0 && request->made < asked->output_tokens) {
            length_s += cost_s[COST_SEQUENCE] +
                        cost_s[COST_CONTEXT_TOKEN] * (asked->input_tokens + request->made);
            works = true;
        } else if (request->made == 0 && request->due_s <= now_s && budget > 0) {
            double tokens = fmin(budget, asked->input_tokens - request->computed);
            length_s += cost_s[COST_PREFILL_TOKEN] * tokens +
                        cost_s[COST_PREFILL_PAIR] * tokens * (request->computed + tokens / 2);
            request->computed += tokens;
            budget -= tokens;
            works = true;
        }
    }
    return works ? length_s : 0;
}

static void give_tokens(struct plain *plain, double now_s)
{
    for (size_t i = 0; i < plain->admitted; i++) {
        const struct planned_request *asked = &plain->traffic->requests[i];
        struct plain_request *request = &plain->requests[i];
        if (request->computed == asked->input_tokens && request->made < asked->output_tokens) {
            request->first_s = request->made == 0 ? now_s : request->first_s;
            request->longest_gap_s =
                request->made == 0 ? 0 : fmax(request->longest_gap_s, now_s - request->last_s);
            request->last_s = now_s;
            if (++request->made == asked->output_tokens) {
                plain->running--;
                plain->kv_tokens -= kv_of(asked);
            }
        }
    }
}

static double next_due_s(const struct plain *plain)
{
    for (size_t i = 0; i < plain->admitted; i++) {
        if (plain->requests[i].made == 0) {
            return plain->requests[i].due_s;
        }
    }
    return plain->traffic->requests[plain->admitted].at / plain->rate_per_s;
}

static void run_plainly(struct plain *plain)
{
    double now_s = 0;
    admit(plain, 0, 0);
    while (plain->admitted < plain->traffic->count || plain->running > 0) {
        double length_s = take_step(plain, now_s);
        double end_s = length_s > 0 ? now_s + length_s : next_due_s(plain);
        admit(plain, now_s, end_s);
        if (length_s > 0) {
            give_tokens(plain, end_s);
            admit(plain, end_s, end_s);
        }
        now_s = end_s;
    }
}

TEST(taking_many_steps_at_once_changes_nothing)
{
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct random random = random_stream(seed, "twin");
        struct server_model model = random_model(&random);
        struct traffic traffic = made_up_traffic(seed, 80, (struct lengths){1, 1500, 1, 40});
        double rate_per_s = exp(5 * random_unit(&random));
        struct plain plain = {&model, &traffic, rate_per_s,
                              MEMORY_NEW(struct plain_request, traffic.count)};
        run_plainly(&plain);
        struct timings timings = simulation_run(&model, &traffic, rate_per_s, ONE_REPLICA);
        for (size_t i = 0; i < traffic.count; i++) {
            const double *latency_s = timings.items[i].latency_s;
            double offset_s = timings.items[i].start_s - model.cost_s[COST_TRANSIT];
            assert_near(offset_s + latency_s[LATENCY_TTFT], plain.requests[i].first_s, 1e-7);
            assert_near(offset_s + latency_s[LATENCY_E2E], plain.requests[i].last_s, 1e-7);
            assert_near(fmax(latency_s[LATENCY_ITL], 0), plain.requests[i].longest_gap_s, 1e-7);
        }
        free(timings.items);
        free(plain.requests);
        traffic_free(&traffic);
    }
}

TEST(one_slot_waits_as_pollaczek_and_khinchine_say)
{
    struct server_model model = slotted_model(1, 0.01, 0.01);
    struct traffic traffic = made_up_traffic(1, 100000, (struct lengths){10, 10, 10, 10});
    struct timings timings = simulation_run(&model, &traffic, 7, ONE_REPLICA);
    struct plan_goal goal = goal_of("ttft:1s", 0.99);
    double wait_s = 0.7 * 0.1 / (2 * (1 - 0.7));
    assert_near(timings_forecast(timings, &goal, 7).concurrency, 7 * (0.1 + wait_s), 0.05);
    free(timings.items);
    traffic_free(&traffic);
}

static struct traffic with_prefixes(size_t prefixes)
{
    struct traffic traffic = made_up_traffic(2, 4000, (struct lengths){1100, 1100, 10, 10});
    traffic.starts = MEMORY_NEW(struct shared_start, traffic.count);
    for (size_t i = 0; i < traffic.count; i++) {
        traffic.starts[i] = (struct shared_start){random_hash(3, i) % prefixes, 1000};
        traffic.requests[i].first_start = (uint32_t)i;
        traffic.requests[i].start_count = 1;
    }
    return traffic;
}

static double hit_share(const struct server_model *model, const struct traffic *traffic,
                        struct fleet fleet)
{
    struct timings timings = simulation_run(model, traffic, 400, fleet);
    double hits = 0;
    for (size_t i = 0; i < timings.count; i++) {
        hits += timings.items[i].cached_tokens == 1000;
    }
    free(timings.items);
    return hits / (double)traffic->count;
}

TEST(routing_by_prefix_keeps_what_spreading_loses)
{
    struct server_model model = slotted_model(0, 0.02, 0.01);
    struct traffic traffic = with_prefixes(64);
    assert_near(hit_share(&model, &traffic, ONE_REPLICA), 0, 0);
    model.cache_tokens = 1e9;
    assert_near(hit_share(&model, &traffic, ONE_REPLICA), 1 - 64.0 / 4000, 0.005);
    model.cache_tokens = 16000;
    double spread = hit_share(&model, &traffic, (struct fleet){8, ROUTING_ROUND_ROBIN});
    double routed = hit_share(&model, &traffic, (struct fleet){8, ROUTING_PREFIX});
    assert_true(spread < 0.35 && routed > 0.8);
    traffic_free(&traffic);
}

TEST(a_later_turn_waits_for_the_answer_and_the_thinking)
{
    struct server_model model = slotted_model(0, 0.1, 0.1);
    struct traffic traffic = made_up_traffic(1, 2, (struct lengths){10, 10, 5, 5});
    traffic.requests[1].follows = true;
    traffic.think_s = 2;
    struct timings timings = simulation_run(&model, &traffic, 1000, ONE_REPLICA);
    assert_near(timings.items[1].start_s, 2.5, 1e-9);
    free(timings.items);
    traffic_free(&traffic);
}

static double capacity_of(const struct server_model *model, const struct traffic *traffic,
                          const char *slo, struct fleet fleet, const char *limit)
{
    struct plan_goal goal = goal_of(slo, 0.95);
    struct capacity capacity =
        capacity_find(&(struct question){model, traffic, &goal}, fleet, 50, 1e4);
    assert_true(text_equal(capacity.limited_by, limit));
    return capacity.rate_per_s;
}

TEST(a_capacity_stays_below_the_throughput_whatever_the_slo)
{
    struct server_model model = slotted_model(8, 0.02, 0.004);
    struct traffic traffic = made_up_traffic(1, 20000, (struct lengths){10, 10, 21, 21});
    assert_near(capacity_of(&model, &traffic, "tpot:5ms", ONE_REPLICA, "backlog"), 79.5, 1.5);
    assert_near(capacity_of(&model, &traffic, "ttft:1h", ONE_REPLICA, "backlog"), 79.5, 1.5);
    assert_near(capacity_of(&model, &traffic, "ttft:19ms", ONE_REPLICA, "ttft"), 0, 0);
    model.max_open = 8;
    assert_true(capacity_of(&model, &traffic, "ttft:1h", ONE_REPLICA, "errors") < 50);
    traffic_free(&traffic);
}

TEST(a_router_that_looks_at_the_load_gets_more_from_a_fleet)
{
    struct server_model model = slotted_model(2, 0.02, 0.004);
    struct traffic traffic = made_up_traffic(1, 10000, (struct lengths){10, 10, 1, 60});
    double one = capacity_of(&model, &traffic, "ttft:60ms", ONE_REPLICA, "ttft");
    double in_turn = capacity_of(&model, &traffic, "ttft:60ms", (struct fleet){4}, "ttft");
    double by_load =
        capacity_of(&model, &traffic, "ttft:60ms", (struct fleet){4, ROUTING_LEAST_BUSY}, "ttft");
    assert_true(4 * one < in_turn && in_turn < by_load && by_load < 8 / 0.138);
    traffic_free(&traffic);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(taking_many_steps_at_once_changes_nothing),
        cmocka_unit_test(one_slot_waits_as_pollaczek_and_khinchine_say),
        cmocka_unit_test(routing_by_prefix_keeps_what_spreading_loses),
        cmocka_unit_test(a_later_turn_waits_for_the_answer_and_the_thinking),
        cmocka_unit_test(a_capacity_stays_below_the_throughput_whatever_the_slo),
        cmocka_unit_test(a_router_that_looks_at_the_load_gets_more_from_a_fleet),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
