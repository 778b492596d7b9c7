/* Drives the scheduler against the mock device, and holds every token against the oracle. */
#include "server/engine/scheduler.h"
#include "tests/engine/mock_device.h"
#include "tests/support/testing.h"

#include <string.h>

enum {
    MAX_CLIENTS = 24,
    WORLDS = 250,
    STEPS_IN_A_WORLD = 4000,
    LONGEST_LEAD_TURNS = 5,
};

struct client {
    struct mock_job job;
    struct sequence *sequence; /* NULL when there is no request */
    int64_t number;            /* in order of arrival */
    int64_t last_event_turn;
    int32_t scored;
    int32_t received;
    int32_t cached_tokens;
    bool admitted;
    bool ended;
};

struct world {
    struct executor *device;
    struct mock_totals totals;
    struct scheduler *scheduler;
    int32_t max_context;
    struct client clients[MAX_CLIENTS];
    int64_t turn; /* is also the time */
    int64_t lead_turns;
    int64_t arrivals;
    int64_t last_admitted;
    int64_t finished;
    int64_t scores;
    int64_t ruled_guesses; /* that were right, under a grammar */
    int64_t constrained;   /* of those that finished */
};

static void hear(void *context, const struct scheduler_event *event)
{
    struct world *world = context;
    struct client *client = event->sequence->owner;
    const struct mock_job *job = &client->job;
    assert_ptr_equal(client->sequence, event->sequence);
    assert_false(client->ended);
    assert_int_equal(client->admitted, event->result != NULL);
    client->last_event_turn = world->turn;
    if (event->result == NULL) {
        assert_true(client->number > world->last_admitted);
        assert_true(event->cached_tokens < job->request.prompt_length);
        world->last_admitted = client->number;
        client->admitted = true;
        client->cached_tokens = event->cached_tokens;
        return;
    }
    assert_true(world->turn >= event->sequence->times.start_ns);
    if (event->is_score) {
        assert_int_equal(event->result->rank, job->ranks[client->scored++]);
        assert_int_equal(event->result->sampled.token, job->prompt[client->scored]);
        world->scores++;
        return;
    }
    assert_int_equal(client->scored, job->request.scores ? job->request.prompt_length - 1 : 0);
    if (job->request.embed) {
        assert_true(*event->result->embedding == job->embedding);
    } else {
        assert_int_equal(event->result->sampled.token, job->answer[client->received++]);
    }
    world->ruled_guesses += job->request.grammar != NULL && event->sequence->drafted > 0;
    client->ended = client->received == job->answer_length;
    world->finished += client->ended;
    world->constrained += client->ended && job->request.grammar != NULL;
    assert_int_equal(event->state, client->ended ? job->ending : GENERATION_RUNNING);
}

static bool may_start(void *context, struct sequence *sequence)
{
    const struct world *world = context;
    if (sequence->times.start_ns == 0) {
        sequence->times.start_ns = world->turn + world->lead_turns;
    }
    return world->turn >= sequence->times.start_ns;
}

static struct world *world_create(struct mock_settings device, bool prefix_cache,
                                  int64_t lead_turns)
{
    struct world *world = MEMORY_NEW(struct world, 1);
    world->lead_turns = lead_turns;
    world->device = mock_device_create(&device, &world->totals);
    world->max_context = MIN(MOCK_MAX_CONTEXT, device.pages * KV_PAGE_TOKENS);
    world->scheduler = scheduler_create(&(struct scheduler_settings){
        .pages = device.pages,
        .cache_allowance = device.cache_allowance,
        .max_step_tokens = device.max_step_tokens,
        .max_running = device.max_running,
        .extra_results = device.extra_results,
        .cheap_rows = MOCK_CHEAP_ROWS,
        .max_drafted = device.max_drafted,
        .may_start = lead_turns > 0 ? may_start : NULL,
        .prefix_cache = prefix_cache,
        .listener = hear,
        .context = world,
    });
    return world;
}

static void submit(struct world *world, struct client *client)
{
    client->sequence =
        sequence_create(&client->job.request, world->max_context, world->turn, client);
    client->number = ++world->arrivals;
    client->last_event_turn = world->turn;
    client->scored = 0;
    client->received = 0;
    client->admitted = false;
    client->ended = false;
    scheduler_add(world->scheduler, client->sequence);
}

static void leave(struct world *world, struct client *client)
{
    if (client->sequence != NULL) {
        scheduler_release(world->scheduler, client->sequence);
        client->sequence = NULL;
    }
}

/* As an engine thread does. */
static void take_turn(struct world *world)
{
    struct executor *device = world->device;
    struct error error;
    world->turn++;
    const struct step *step = scheduler_plan(world->scheduler);
    if (step != NULL) {
        assert_true(device->launch(device, step, &error));
    }
    int32_t in_flight = scheduler_counts(world->scheduler).steps_in_flight;
    if (in_flight == device->steps_in_flight || (in_flight > 0 && step == NULL)) {
        struct span_result results[MOCK_MAX_RESULTS];
        assert_true(device->collect(device, results, &error));
        scheduler_complete(world->scheduler, results);
        step = scheduler_amend(world->scheduler);
        assert_true(step == NULL || device->amend(device, step, &error));
    }
}

static void run_until_idle(struct world *world)
{
    struct scheduler_counts counts;
    do {
        take_turn(world);
        counts = scheduler_counts(world->scheduler);
    } while (counts.waiting + counts.running + counts.leaving > 0);
    assert_int_equal(counts.pages.held, 0);
    assert_int_equal(counts.steps_in_flight, 0);
}

static void world_destroy(struct world *world)
{
    for (size_t index = 0; index < MAX_CLIENTS; index++) {
        leave(world, &world->clients[index]);
    }
    run_until_idle(world);
    scheduler_destroy(world->scheduler);
    world->device->destroy(world->device);
    free(world);
}

/* The pool's count of held pages is checked against the pages that the sequences list. */
static void check_pages(const struct world *world)
{
    uint64_t listed = 0;
    int32_t leaving = 0;
    for (size_t index = 0; index < MAX_CLIENTS; index++) {
        const struct sequence *sequence = world->clients[index].sequence;
        for (size_t page = 0; sequence != NULL && page < sequence->pages.count; page++) {
            listed |= UINT64_C(1) << sequence->pages.items[page];
        }
        leaving += sequence != NULL && sequence->place == PLACE_LEAVING;
    }
    struct scheduler_counts counts = scheduler_counts(world->scheduler);
    assert_int_equal(counts.pages.free + counts.pages.cached + counts.pages.held,
                     world->device->pages);
    assert_true(counts.running <= world->device->max_step_spans);
    if (counts.leaving == leaving) {
        assert_int_equal(counts.pages.held, __builtin_popcountll(listed));
    } else {
        assert_true(counts.steps_in_flight > 0);
        assert_true(counts.pages.held >= __builtin_popcountll(listed));
    }
}

/* The oldest request gets an event within the time that recomputing all of it takes. Each request
 * becomes the oldest after the finitely many before it, so each finishes in bounded time. */
static void check_progress(const struct world *world, int64_t *oldest_number, int64_t *since_turn)
{
    const struct client *oldest = NULL;
    for (const struct client *client = world->clients; client < world->clients + MAX_CLIENTS;
         client++) {
        if (client->sequence != NULL && !client->ended &&
            (oldest == NULL || client->number < oldest->number)) {
            oldest = client;
        }
    }
    if (oldest == NULL) {
        return;
    }
    if (oldest->number != *oldest_number) {
        *oldest_number = oldest->number;
        *since_turn = world->turn;
    }
    int64_t chunks = howmany(world->max_context, world->device->max_step_tokens);
    assert_in_range(world->turn - MAX(*since_turn, oldest->last_event_turn), 0,
                    STEPS_IN_FLIGHT * (chunks + 2) + LONGEST_LEAD_TURNS);
}

static void stir(struct world *world, size_t client_count, double cancel_chance,
                 struct random *random)
{
    for (size_t index = 0; index < client_count; index++) {
        struct client *client = &world->clients[index];
        double luck = random_unit(random);
        if (client->sequence != NULL && luck < (client->ended ? 0.5 : cancel_chance)) {
            leave(world, client);
        } else if (client->sequence == NULL && luck < 0.5) {
            const struct client *other = &world->clients[(index + 1) % MAX_CLIENTS];
            mock_job_invent(&client->job, &other->job, world->max_context, random);
            submit(world, client);
        }
    }
}

TEST(a_million_steps_of_arrivals_cancels_and_preemptions)
{
    struct scheduler_counts sum = {0};
    struct mock_totals totals = {0};
    int64_t finished = 0;
    int64_t scores = 0;
    int64_t ruled_guesses = 0;
    int64_t constrained = 0;
    for (uint64_t seed = 0; seed < WORLDS; seed++) {
        struct random random = random_stream(seed, "world");
        struct mock_settings device = {.steps_in_flight = 1 + (int32_t)(seed % 2)};
        device.pages = (int32_t)random_between(&random, 1, 20);
        device.max_step_tokens = (int32_t)random_between(&random, 1, seed % 3 == 0 ? 8 : 150);
        device.cache_allowance = seed % 11 == 0 ? 2 : 0;
        device.max_running = (int32_t)random_between(&random, 1, MOCK_MAX_SPANS);
        device.extra_results = seed % 4 == 0 ? 0 : (int32_t)(seed % MOCK_MAX_EXTRA_RESULTS);
        device.max_drafted = seed % 6 < 4 ? (int32_t)random_between(&random, 1, MAX_DRAFTED) : 0;
        struct world *world =
            world_create(device, seed % 7 != 0, seed % 5 == 0 ? LONGEST_LEAD_TURNS : 0);
        size_t client_count = (size_t)random_between(&random, 2, MAX_CLIENTS);
        double cancel_chance = (double[]){0, 0.002, 0.02}[random_between(&random, 0, 2)];
        int64_t oldest = 0;
        int64_t since_turn = 0;
        while (scheduler_counts(world->scheduler).steps < STEPS_IN_A_WORLD) {
            stir(world, client_count, cancel_chance, &random);
            take_turn(world);
            check_pages(world);
            check_progress(world, &oldest, &since_turn);
        }
        struct scheduler_counts counts = scheduler_counts(world->scheduler);
        sum.drafted_tokens += counts.drafted_tokens;
        sum.accepted_tokens += counts.accepted_tokens;
        ruled_guesses += world->ruled_guesses;
        sum.preemptions += counts.preemptions;
        sum.cache_hit_tokens += counts.cache_hit_tokens;
        totals.carried_spans += world->totals.carried_spans;
        totals.mixed_steps += world->totals.mixed_steps;
        totals.amended_spans += world->totals.amended_spans;
        finished += world->finished;
        scores += world->scores;
        constrained += world->constrained;
        world_destroy(world);
    }
    /* The run must have been through all that it claims to test. */
    assert_true(finished > 30000);
    assert_true(sum.preemptions > 5000);
    assert_true(sum.cache_hit_tokens > 100000);
    assert_true(totals.carried_spans > 100000);
    assert_true(totals.amended_spans > 20000);
    assert_true(constrained > 3000);
    assert_true(sum.accepted_tokens > 100000);
    assert_true(sum.drafted_tokens - sum.accepted_tokens > 100000);
    assert_true(ruled_guesses > 1000);
    assert_true(scores > 100000);
    assert_true(totals.mixed_steps > 20000);
}

static const struct mock_settings roomy = {
    .pages = 60, .max_step_tokens = 16, .max_running = 4, .steps_in_flight = STEPS_IN_FLIGHT};

/* The prompt is `prompt_length` times `filling`, unless the caller has written one. */
static struct client *ask(struct world *world, size_t index, int32_t filling, int32_t prompt_length,
                          int32_t max_tokens)
{
    struct client *client = &world->clients[index];
    struct mock_job *job = &client->job;
    for (int32_t at = 0; filling >= 0 && at < prompt_length; at++) {
        job->prompt[at] = filling;
    }
    job->request = (struct generation_request){.prompt = job->prompt,
                                               .prompt_length = prompt_length,
                                               .max_tokens = max_tokens,
                                               .sampling.repetition_penalty = 1.0F};
    mock_job_solve(job, world->max_context);
    submit(world, client);
    return client;
}

TEST(a_long_prefill_shares_its_steps_with_decoding)
{
    struct world *world = world_create(roomy, true, 0);
    const struct client *talker = ask(world, 0, 1, 4, 100);
    take_turn(world);
    const struct client *reader = ask(world, 1, 2, 120, 1);
    int32_t turns = 0;
    while (!reader->ended) {
        take_turn(world);
        assert_int_equal(talker->received, ++turns);
    }
    assert_int_equal(turns, 120 / (roomy.max_step_tokens - 1) + 1);
    world_destroy(world);
}

TEST(a_penalty_keeps_two_steps_in_flight)
{
    struct world *world = world_create(roomy, true, 0);
    ask(world, 0, 1, 4, 100);
    struct client *penalised = ask(world, 1, 2, 4, 100);
    leave(world, penalised);
    penalised->job.request.frequency_penalty = 0.25F;
    mock_job_solve(&penalised->job, world->max_context);
    submit(world, penalised);
    run_until_idle(world);
    assert_int_equal(scheduler_counts(world->scheduler).steps, 100);
    assert_int_equal(world->totals.overlapped_steps, 99);
    world_destroy(world);
}

/* With an even seed the mock's answer mostly repeats, and with an odd one it is random. */
static struct scheduler_counts guess(uint64_t seed, size_t clients)
{
    struct mock_settings guessing = {
        200, 0, 64, MOCK_MAX_SPANS, STEPS_IN_FLIGHT, .extra_results = 20, .max_drafted = 7};
    struct world *world = world_create(guessing, false, 0);
    for (size_t index = 0; index < clients; index++) {
        struct client *client = ask(world, index, (int32_t)index, 4, 120);
        leave(world, client);
        client->job.request.sampling.seed = seed;
        mock_job_solve(&client->job, world->max_context);
        submit(world, client);
    }
    run_until_idle(world);
    struct scheduler_counts counts = scheduler_counts(world->scheduler);
    world_destroy(world);
    return counts;
}

TEST(guesses_are_made_only_where_they_pay)
{
    struct scheduler_counts repeating = guess(2, 1);
    assert_true(repeating.steps < 80);
    assert_int_equal(repeating.steps + repeating.accepted_tokens, 120);
    assert_true(guess(1, 1).drafted_tokens < 12);
    assert_true(guess(2, MOCK_MAX_SPANS).drafted_tokens <
                MOCK_MAX_SPANS * repeating.drafted_tokens);
}

TEST(the_cache_holds_whole_prompt_pages_and_no_generated_ones)
{
    struct world *world = world_create(roomy, true, 0);
    const struct client *first = ask(world, 0, 1, 40, 50);
    run_until_idle(world);
    assert_int_equal(scheduler_counts(world->scheduler).pages.cached, 2);

    int32_t *prompt = world->clients[1].job.prompt;
    memcpy(prompt, first->job.prompt, 40 * sizeof *prompt);
    memcpy(prompt + 40, first->job.answer, 50 * sizeof *prompt);
    const struct client *follow_up = ask(world, 1, -1, 90, 5);
    const struct client *all_cached = ask(world, 2, 1, 32, 5);
    run_until_idle(world);
    assert_int_equal(follow_up->cached_tokens, 32);
    assert_int_equal(all_cached->cached_tokens, 16);
    world_destroy(world);
}

TEST(pages_are_reused_from_the_lowest)
{
    struct world *world = world_create(roomy, false, 0);
    for (size_t index = 0; index < MAX_CLIENTS; index++) {
        ask(world, index, (int32_t)index, 20, 20);
        run_until_idle(world);
    }
    assert_int_equal(world->totals.highest_page, 2);
    world_destroy(world);
}

TEST(a_cache_past_its_allowance_touches_no_new_pages)
{
    struct mock_settings frugal = roomy;
    frugal.cache_allowance = 4;
    struct world *world = world_create(frugal, true, 0);
    for (size_t index = 0; index < MAX_CLIENTS; index++) {
        const struct client *client = ask(world, index, (int32_t)index / 2, 40, 2);
        run_until_idle(world);
        assert_int_equal(client->cached_tokens, index % 2 == 0 ? 0 : 32);
    }
    assert_in_range(world->totals.highest_page, 4, 6);
    world_destroy(world);
}

TEST(the_newest_is_preempted_and_all_finish)
{
    struct mock_settings tight = roomy;
    tight.pages = 6;
    struct world *world = world_create(tight, false, 0);
    const struct client *oldest = ask(world, 0, 1, 8, 80);
    const struct client *newest = ask(world, 1, 2, 8, 80);
    while (scheduler_counts(world->scheduler).preemptions == 0) {
        take_turn(world);
    }
    assert_int_equal(oldest->sequence->place, PLACE_RUNNING);
    assert_int_equal(newest->sequence->place, PLACE_WAITING);
    run_until_idle(world);
    assert_true(oldest->ended && newest->ended);
    assert_int_equal(scheduler_counts(world->scheduler).preemptions, 1);
    world_destroy(world);
}

TEST(a_cancelled_sequence_keeps_its_pages_only_while_a_step_holds_it)
{
    struct world *world = world_create(roomy, false, 0);
    struct client *client = ask(world, 0, 1, 100, 20);
    take_turn(world);
    leave(world, client);
    assert_int_equal(scheduler_counts(world->scheduler).pages.held, 7);
    take_turn(world);
    assert_int_equal(scheduler_counts(world->scheduler).pages.held, 0);
    assert_int_equal(world->totals.spans, 1);
    world_destroy(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_prefill_shares_its_steps_with_decoding),
        cmocka_unit_test(a_penalty_keeps_two_steps_in_flight),
        cmocka_unit_test(guesses_are_made_only_where_they_pay),
        cmocka_unit_test(the_cache_holds_whole_prompt_pages_and_no_generated_ones),
        cmocka_unit_test(pages_are_reused_from_the_lowest),
        cmocka_unit_test(a_cache_past_its_allowance_touches_no_new_pages),
        cmocka_unit_test(the_newest_is_preempted_and_all_finish),
        cmocka_unit_test(a_cancelled_sequence_keeps_its_pages_only_while_a_step_holds_it),
        cmocka_unit_test(a_million_steps_of_arrivals_cancels_and_preemptions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
