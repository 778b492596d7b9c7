/* The simulator's timing, on a made-up clock. */
#include "server/sim/timetable.h"
#include "tests/support/testing.h"

enum {
    TTFT = 50,
    ITL = 10,
    LEAD = TTFT - ITL,
};

static const struct sim_settings paced = {.ttft_ns = TTFT, .itl_ns = ITL};

/* Returns when it was due. */
static int64_t take_step(struct timetable *timetable, bool decodes, int64_t now_ns, int64_t late_ns)
{
    struct span span = {.position = decodes ? 8 : 0, .length = decodes ? 1 : 8, .prompt_length = 8};
    timetable_begin_step(timetable, &(struct step){&span, 1, span.length}, now_ns);
    timetable_end_step(timetable, timetable->due_ns + late_ns);
    return timetable->due_ns;
}

TEST(a_lone_request_gets_its_first_token_after_the_ttft)
{
    struct timetable timetable = timetable_create(&paced);
    struct start_times times = {.arrived_ns = 1000};
    assert_int_equal(timetable_idle_until_ns(&timetable, 900), INT64_MAX);
    assert_false(timetable_may_start(&timetable, &times, 1003));
    assert_int_equal(timetable_idle_until_ns(&timetable, 1004), 1000 + LEAD);
    assert_true(timetable_may_start(&timetable, &times, 1000 + LEAD));
    assert_int_equal(take_step(&timetable, false, 1000 + LEAD, 0), 1000 + TTFT);
    assert_int_equal(timetable_idle_until_ns(&timetable, 2000), INT64_MAX);
}

TEST(lead_time_counts_from_the_slot_only_for_a_request_that_queued)
{
    struct timetable timetable = timetable_create(&paced);
    struct start_times queued = {.arrived_ns = 990};
    struct start_times prompt = {.arrived_ns = 1004};
    int64_t ended_ns = take_step(&timetable, false, 1000, 3);
    assert_false(timetable_may_start(&timetable, &queued, ended_ns + 3));
    assert_false(timetable_may_start(&timetable, &prompt, ended_ns + 3));
    assert_int_equal(queued.start_ns, ended_ns + LEAD);
    assert_int_equal(prompt.start_ns, 1004 + LEAD);
    assert_int_equal(timetable_idle_until_ns(&timetable, ended_ns + 4), prompt.start_ns);
}

TEST(delays_do_not_add_up_and_at_most_one_step_is_made_up)
{
    struct timetable timetable = timetable_create(&paced);
    int64_t first_ns = take_step(&timetable, false, 1000, 0);
    for (int64_t step = 1; step <= 20; step++) {
        int64_t now_ns = timetable.due_ns + (step - 1) % ITL;
        assert_int_equal(take_step(&timetable, true, now_ns, step % ITL), first_ns + step * ITL);
    }
    int64_t late_ns = take_step(&timetable, true, timetable.due_ns, 5 * ITL) + 5 * ITL;
    assert_int_equal(take_step(&timetable, true, late_ns, 0), late_ns);
    assert_int_equal(take_step(&timetable, true, late_ns, 0), late_ns + ITL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_request_gets_its_first_token_after_the_ttft),
        cmocka_unit_test(lead_time_counts_from_the_slot_only_for_a_request_that_queued),
        cmocka_unit_test(delays_do_not_add_up_and_at_most_one_step_is_made_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
