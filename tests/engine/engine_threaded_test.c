#include "lib/base/clock.h"
#include "tests/engine/mock_device.h"
#include "tests/engine/waiting.h"
#include "tests/support/testing.h"

enum {
    CLIENTS = 32,
    REQUESTS = 6000,
};

static const struct mock_settings tight = {
    .pages = 12, .max_step_tokens = 24, .max_running = 8, .steps_in_flight = STEPS_IN_FLIGHT};

static struct engine *start(struct mock_settings first, struct mock_settings second,
                            struct mock_totals totals[2])
{
    struct executor *executors[] = {mock_device_create(&first, &totals[0]),
                                    mock_device_create(&second, &totals[1])};
    struct error error;
    struct engine *engine =
        engine_create(executors, COUNT_OF(executors),
                      &(struct engine_settings){.max_context = MOCK_MAX_CONTEXT,
                                                .prefix_cache = true,
                                                .max_drafted = first.max_drafted},
                      &error);
    assert_non_null(engine);
    return engine;
}

static struct generation *submit_long(struct engine *engine)
{
    struct generation_request request = {.prompt = (int32_t[]){1, 2, 3},
                                         .prompt_length = 3,
                                         .max_tokens = INT32_MAX,
                                         .sampling.repetition_penalty = 1.0F};
    return engine_submit(engine, &request, ignore_progress, NULL);
}

struct client {
    struct crowd *crowd;
    struct mock_job job;
    struct generation *generation;
};

struct crowd {
    struct engine *engine;
    struct random random;
    struct client clients[CLIENTS];
    int submitted;
    int open;
    int finished;
};

static void check_so_far(const struct mock_job *job, const struct generation_progress *progress)
{
    const struct sampling *sampling = &job->request.sampling;
    int32_t entries = sampling->logprobs ? 1 + sampling->top_logprobs : 0;
    assert_true(progress->token_count <= job->answer_length);
    for (int32_t index = 0; index < progress->token_count; index++) {
        assert_int_equal(progress->tokens[index], job->answer[index]);
        for (int32_t rank = 0; rank < entries; rank++) {
            assert_true(progress->logprobs[index * entries + rank].logprob ==
                        mock_logprob(job->answer[index], rank));
        }
    }
    bool scored = job->request.scores && progress->token_count > 0;
    for (int32_t index = 0; scored && index < job->request.prompt_length - 1; index++) {
        int32_t top = job->request.scored_top;
        assert_int_equal(progress->ranks[index], job->ranks[index]);
        assert_true(progress->scores[index * (1 + top) + top].logprob ==
                    mock_logprob(job->prompt[index + 1], top));
    }
    if (progress->state > GENERATION_RUNNING) {
        assert_int_equal(progress->state, job->ending);
        assert_int_equal(progress->token_count, job->answer_length);
        assert_true(!job->request.embed || *progress->embedding == job->embedding);
    }
}

static void hear(void *context);

static void replace(struct client *client)
{
    struct crowd *crowd = client->crowd;
    if (client->generation != NULL) {
        generation_release(client->generation);
        client->generation = NULL;
        crowd->open--;
    }
    if (crowd->submitted < REQUESTS) {
        mock_job_invent(&client->job, NULL, engine_max_context(crowd->engine), &crowd->random);
        client->generation = engine_submit(crowd->engine, &client->job.request, hear, client);
        crowd->submitted++;
        crowd->open++;
    }
}

static void hear(void *context)
{
    struct client *client = context;
    struct crowd *crowd = client->crowd;
    assert_non_null(client->generation);
    check_so_far(&client->job, generation_progress(client->generation));
    if (has_ended(client->generation)) {
        crowd->finished++;
        replace(client);
    }
    if (random_unit(&crowd->random) < 0.05) {
        replace(&crowd->clients[random_between(&crowd->random, 0, CLIENTS - 1)]);
    }
}

TEST(listeners_submit_and_release_while_two_replicas_run)
{
    struct mock_totals totals[2] = {0};
    struct mock_settings synchronous = tight;
    synchronous.steps_in_flight = 1;
    synchronous.pages = 7;
    struct crowd *crowd = MEMORY_NEW(struct crowd, 1);
    struct mock_settings guessing = tight;
    guessing.max_drafted = 5;
    crowd->engine = start(guessing, synchronous, totals);
    crowd->random = random_stream(1, "crowd");
    assert_int_equal(engine_max_context(crowd->engine), 7 * KV_PAGE_TOKENS);
    for (size_t index = 0; index < CLIENTS; index++) {
        crowd->clients[index].crowd = crowd;
        replace(&crowd->clients[index]);
    }
    while (crowd->open > 0) {
        dispatch_once(crowd->engine);
        struct engine_gauges gauges = engine_gauges(crowd->engine);
        assert_true(gauges.running <= gauges.slots && gauges.waiting >= 0);
        assert_true(gauges.pages_held + gauges.pages_cached <= gauges.pages_total);
    }
    struct engine_gauges gauges = engine_gauges(crowd->engine);
    while (gauges.running + gauges.waiting > 0) {
        clock_sleep_until(clock_now_ns() + NS_PER_MS);
        gauges = engine_gauges(crowd->engine);
    }
    assert_int_equal(gauges.pages_held, 0);
    assert_int_equal(gauges.stalled_ns, 0);
    assert_true(gauges.preemptions > 0 && gauges.cache_hit_tokens > 0);
    assert_true(crowd->finished > REQUESTS / 10);
    engine_destroy(crowd->engine);
    assert_true(totals[0].carried_spans > 0);
    assert_true(totals[1].spans > 0 && totals[1].carried_spans == 0);
    free(crowd);
}

TEST(work_goes_to_the_least_loaded_replica)
{
    struct mock_totals totals[2] = {0};
    struct engine *engine = start(tight, tight, totals);
    /* Until the next dispatch the first counts as open, so the rest take turns on the second. */
    struct generation *first = submit_long(engine);
    for (int round = 0; round < 3; round++) {
        generation_release(submit_long(engine));
    }
    struct generation *last = submit_long(engine);
    int32_t length = await_end(engine, first)->token_count;
    assert_int_equal(await_end(engine, last)->state, GENERATION_AT_LENGTH);
    assert_int_equal(length, MOCK_MAX_CONTEXT - 3);
    generation_release(first);
    generation_release(last);
    engine_destroy(engine);
    assert_int_equal(totals[0].spans, length);
    assert_true(totals[1].spans >= length);
}

TEST(gauges_count_a_generation_at_once_and_show_a_stall)
{
    struct mock_totals totals[2] = {0};
    struct mock_settings slow = tight;
    slow.step_ns = 100 * NS_PER_MS;
    slow.max_running = 1;
    struct engine *engine = start(slow, slow, totals);
    struct generation *generations[5];
    for (size_t index = 0; index < COUNT_OF(generations); index++) {
        generations[index] = submit_long(engine);
        struct engine_gauges gauges = engine_gauges(engine);
        assert_int_equal(gauges.waiting + gauges.running, index + 1);
    }
    struct engine_gauges gauges = engine_gauges(engine);
    while (gauges.running < 2 || gauges.stalled_ns < slow.step_ns / 4) {
        clock_sleep_until(clock_now_ns() + NS_PER_MS);
        gauges = engine_gauges(engine);
        assert_true(gauges.steps < MOCK_MAX_CONTEXT);
    }
    assert_int_equal(gauges.waiting, 3);
    assert_int_equal(gauges.slots, 2);
    for (size_t index = 0; index < COUNT_OF(generations); index++) {
        generation_release(generations[index]);
    }
    engine_destroy(engine);
}

static void check_failure(struct mock_settings failing, const char *message)
{
    struct mock_totals totals[2] = {0};
    struct mock_settings slow = tight;
    slow.step_ns = 50 * NS_PER_MS;
    struct engine *engine = start(failing, slow, totals);
    struct generation *generations[20];
    for (size_t index = 0; index < COUNT_OF(generations); index++) {
        generations[index] = submit_long(engine);
    }
    for (size_t index = 0; index < COUNT_OF(generations); index++) {
        assert_int_equal(await_end(engine, generations[index])->state, GENERATION_FAILED);
        generation_release(generations[index]);
    }
    assert_string_equal(engine_failure(engine), message);
    struct generation *later = submit_long(engine);
    assert_int_equal(await_end(engine, later)->state, GENERATION_FAILED);
    generation_release(later);
    engine_destroy(engine);
}

TEST(a_failed_executor_ends_every_generation)
{
    struct mock_settings failing = tight;
    failing.failing_launch = 5;
    check_failure(failing, "the launch failed");
    failing.failing_launch = 0;
    failing.failing_collect = 5;
    check_failure(failing, "the collect failed");
}

TEST(an_empty_pool_is_refused)
{
    struct mock_totals totals = {0};
    struct mock_settings empty = tight;
    empty.pages = 0;
    struct executor *executor = mock_device_create(&empty, &totals);
    struct error error;
    assert_null(engine_create(&executor, 1, &(struct engine_settings){.max_context = 64}, &error));
    assert_contains(error.message, "--kv-tokens");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(listeners_submit_and_release_while_two_replicas_run),
        cmocka_unit_test(work_goes_to_the_least_loaded_replica),
        cmocka_unit_test(gauges_count_a_generation_at_once_and_show_a_stall),
        cmocka_unit_test(a_failed_executor_ends_every_generation),
        cmocka_unit_test(an_empty_pool_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
