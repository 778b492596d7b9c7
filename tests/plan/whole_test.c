/* Whole plans in virtual time, of targets that do things which the model knows nothing of. The
 * linker takes this file's run_load for the real one. */
#include "bench/load/run.h"
#include "bench/plan/plan.h"
#include "lib/base/clock.h"
#include "tests/plan/made_up.h"

#include <math.h>

#define STEP_JITTER 0.1
#define RUN_DRIFT 0.01

enum {
    TILE_ROWS = 4, /* a step costs as much for one sequence as for this many */
    BATCH_TOKENS = 2048,
    REPLAYS = 20,
    REPLAY_REQUESTS = 2000,
};

/* As a server on a processor: a queue in front of fixed slots, and a slow prefill. */
struct slow_target {
    size_t slots;
    double step_s;
    double tile_s;
    double prefill_token_s;
    double front_s;       /* on average, before a request joins the queue */
    double answer_tokens; /* on average, unless the cap comes first; 0 always reaches the cap */
};

static struct slow_target target;
static struct random chance;
static double elapsed_s;

struct job {
    struct request_record *record;
    double ready_s;
    int32_t prompt_left;
    int32_t answer_tokens;
};

static struct job begin_job(const struct load *load, int64_t item, double now_s,
                            struct request_record *record)
{
    struct item_outline outline = {0};
    workload_outline(load->workload, item, &outline);
    struct request_outline asked = outline.turns.items[0];
    free(outline.turns.items);
    free(outline.starts.items);
    *record = (struct request_record){.start_ns = clock_from_seconds(now_s),
                                      .sent_ns = clock_from_seconds(now_s),
                                      .input_tokens = asked.input_tokens,
                                      .requested_output_tokens = asked.output_tokens,
                                      .outcome = OUTCOME_OK,
                                      .flags = REQUEST_STREAMED};
    double own_end = 2 + target.answer_tokens * random_gamma(&chance, 2) / 2;
    return (struct job){
        record, now_s + target.front_s * random_gamma(&chance, 4) / 4, asked.input_tokens,
        (int32_t)fmin(asked.output_tokens, target.answer_tokens > 0 ? own_end : INFINITY)};
}

static double work_on(struct job *running, size_t count)
{
    double decoding = 0;
    int32_t prefilled = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t tokens = MIN(running[i].prompt_left, BATCH_TOKENS - prefilled);
        decoding += running[i].prompt_left == 0;
        running[i].prompt_left -= tokens;
        prefilled += tokens;
    }
    return (target.step_s + target.tile_s * ceil(decoding / TILE_ROWS) +
            target.prefill_token_s * prefilled) *
           exp(STEP_JITTER * random_normal(&chance));
}

/* Gives how many go on. */
static size_t give_tokens(struct job *running, size_t count, double now_s)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct request_record *record = running[i].record;
        if (running[i].prompt_left == 0) {
            record->last_token_ns = record->end_ns = clock_from_seconds(now_s);
            record->first_token_ns =
                record->output_tokens == 0 ? record->end_ns : record->first_token_ns;
            record->paced_ns = record->last_token_ns - record->first_token_ns;
            record->paced_tokens = record->output_tokens++;
        }
        if (record->output_tokens < running[i].answer_tokens) {
            running[kept++] = running[i];
        }
    }
    return kept;
}

/* Gives the time at which the last has ended. */
static double serve(struct job *jobs, size_t count, double slowness)
{
    double now_s = 0;
    size_t running = 0; /* these move to the front of `jobs` */
    for (size_t next = 0; next < count || running > 0;) {
        now_s = running == 0 ? fmax(now_s, jobs[next].ready_s) : now_s;
        while (next < count && running < target.slots && jobs[next].ready_s <= now_s) {
            jobs[running++] = jobs[next++];
        }
        now_s += work_on(jobs, running) * slowness;
        running = give_tokens(jobs, running, now_s);
    }
    return now_s;
}

enum halt run_load(struct load *load, struct bench_run *run)
{
    bool is_open = load_is_open(load);
    size_t count = (size_t)(is_open ? load->script_count : load->requests);
    *run = (struct bench_run){.load.rate_per_s = load->rate_per_s};
    while (run->records.count < count) {
        *ARRAY_ADD(&run->records) = (struct request_record){0};
    }
    struct job *jobs = MEMORY_NEW(struct job, count);
    double slowness = exp(RUN_DRIFT * random_normal(&chance));
    double now_s = 0;
    for (size_t i = 0; i < count; i++) {
        struct scripted_item item = load->script != NULL
                                        ? load->script[(int64_t)i + load->warmup.requests]
                                        : (struct scripted_item){(int64_t)i};
        jobs[i] = begin_job(load, item.item, is_open ? clock_to_seconds(item.at_ns) : now_s,
                            &run->records.items[i]);
        now_s = is_open ? 0 : serve(&jobs[i], 1, slowness);
    }
    now_s = is_open ? serve(jobs, count, slowness) : now_s;
    run->duration_ns = clock_from_seconds(now_s);
    elapsed_s += now_s;
    free(jobs);
    return HALT_NONE;
}

/* Of replays with other arrivals and lengths. */
static int count_holding(struct load load, const struct plan_goal *goal, double rate_per_s)
{
    int held = 0;
    load.rate_per_s = rate_per_s;
    for (int i = 0; i < REPLAYS; i++) {
        load.seed = random_next(&chance);
        struct traffic traffic = traffic_sample(&load, REPLAY_REQUESTS);
        struct scripted_item *script = traffic_script(&traffic, rate_per_s, &load.script_count);
        load.script = script;
        struct bench_run run;
        run_load(&load, &run);
        held += bench_run_figures(&run, &goal->slo).attainment >= goal->attainment;
        bench_run_free(&run);
        free(script);
        traffic_free(&traffic);
    }
    return held;
}

struct planned {
    struct workload *workload;
    struct load load;
    struct plan_goal goal;
    struct result *result;
};

static struct planned make_plan(struct slow_target chosen, struct lengths lengths, const char *slo,
                                uint64_t seed)
{
    static const struct target nowhere;
    target = chosen;
    chance = random_stream(seed, "t");
    elapsed_s = 0;
    struct workload_settings shape = {.input_tokens = {lengths.least_input, lengths.most_input},
                                      .output_tokens = {lengths.least_output, lengths.most_output},
                                      .stream = true,
                                      .seed = seed};
    struct workload *workload = workload_create(&shape, &(struct error){0});
    struct planned planned = {
        workload,
        {workload, &nowhere, 1, .arrival = arrival_process_default(), .stream = true, .seed = seed},
        goal_of(slo, 0.99),
        result_create(RESULT_PLAN, NULL)};
    struct plan_settings settings = {planned.goal, .max_rate_per_s = 1e4,
                                     .time_limit_ns = 3600 * NS_PER_S, .demand = {NAN, NAN}};
    plan_run(&settings, &planned.load, planned.result);
    return planned;
}

static void planned_free(struct planned planned)
{
    result_destroy(planned.result);
    workload_destroy(planned.workload);
}

/* It holds 19 times in 20, and is at least 85% of the highest load that does. Most plans give over
 * 90%, but one plan and twenty replays cannot show that. */
static void assert_true_capacity(const struct planned *planned)
{
    const struct plan_result *plan = &planned->result->plan;
    assert_int_equal(plan->ending, PLAN_BRACKETED);
    assert_near(plan->model.slots, (double)target.slots, 0);
    assert_in_range(count_holding(planned->load, &planned->goal, plan->requests_per_s), 19, 20);
    assert_in_range(count_holding(planned->load, &planned->goal, plan->requests_per_s / 0.85), 0,
                    18);
}

TEST(ten_requests_a_second_are_confirmed_within_three_minutes)
{
    struct planned planned =
        make_plan((struct slow_target){32, 0.005, 0.001, 3e-4, 0.002},
                  (struct lengths){128, 128, 64, 64}, "ttft:500ms,tpot:50ms", 2);
    assert_true(elapsed_s < 180);
    assert_true_capacity(&planned);
    planned_free(planned);
}

TEST(answers_that_happen_to_be_short_do_not_raise_the_capacity)
{
    struct planned planned = make_plan((struct slow_target){1, 0.005, 0.003, 6e-4, 0.03, 30},
                                       (struct lengths){32, 256, 64, 64}, "ttft:3s", 3);
    assert_false(planned.result->plan.by_trials);
    assert_true_capacity(&planned);
    planned_free(planned);
}

TEST(an_slo_that_a_lone_request_misses_is_found_out_at_once)
{
    struct planned planned = make_plan((struct slow_target){4, 0.005, 0.003, 6e-4},
                                       (struct lengths){500, 500, 8, 8}, "ttft:100ms", 1);
    const struct plan_result *plan = &planned.result->plan;
    assert_int_equal(result_status(planned.result), STATUS_FAILED);
    assert_int_equal(plan->ending, PLAN_NO_LOAD_MEETS_SLO);
    assert_int_equal(plan->points.count, 1);
    assert_true(isnan(plan->requests_per_s));
    planned_free(planned);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_requests_a_second_are_confirmed_within_three_minutes),
        cmocka_unit_test(answers_that_happen_to_be_short_do_not_raise_the_capacity),
        cmocka_unit_test(an_slo_that_a_lone_request_misses_is_found_out_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
