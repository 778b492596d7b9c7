/* The table of blame, on judgements that are made up. */
#include "conformance/judges/blame.h"
#include "lib/base/random.h"
#include "tests/support/testing.h"

static struct judgement all[RULE_COUNT];

static int clear_all(void **state UNUSED)
{
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        judgement_clear(&all[rule]);
        all[rule] = (struct judgement){rule};
    }
    return 0;
}

static void report(enum rule_id rule, enum verdict verdict, enum symptom symptom)
{
    verdict_give(&all[rule], verdict, symptom, NULL, "made up");
}

static void assert_ruling(enum rule_id rule, enum verdict verdict, enum rule_id blamed)
{
    struct ruling ruling = blame_settle(all, rule);
    assert_int_equal(ruling.verdict, verdict);
    assert_int_equal(ruling.blamed, blamed);
}

TEST(the_lightest_stimulus_takes_the_blame)
{
    report(RULE_OVERLOAD_BURST, VERDICT_FAIL, SYMPTOM_HANG);
    assert_ruling(RULE_OVERLOAD_BURST, VERDICT_FAIL, RULE_COUNT);
    report(RULE_HANG_CONCURRENT, VERDICT_FAIL, SYMPTOM_HANG);
    assert_ruling(RULE_OVERLOAD_BURST, VERDICT_INCONCLUSIVE, RULE_HANG_CONCURRENT);
    report(RULE_HANG_STREAMED, VERDICT_FAIL, SYMPTOM_HANG);
    assert_ruling(RULE_OVERLOAD_BURST, VERDICT_INCONCLUSIVE, RULE_HANG_STREAMED);
    assert_ruling(RULE_HANG_CONCURRENT, VERDICT_INCONCLUSIVE, RULE_HANG_STREAMED);
    assert_ruling(RULE_HANG_STREAMED, VERDICT_FAIL, RULE_COUNT);
}

TEST(one_cause_does_not_hide_another)
{
    report(RULE_STREAM_ENDING, VERDICT_FAIL, SYMPTOM_OWN);
    report(RULE_OVERLOAD_BURST, VERDICT_FAIL, SYMPTOM_TRUNCATED);
    report(RULE_OVERLOAD_BURST, VERDICT_FAIL, SYMPTOM_FAILED);
    assert_ruling(RULE_OVERLOAD_BURST, VERDICT_FAIL, RULE_COUNT);
    assert_ptr_equal(blame_settle(all, RULE_OVERLOAD_BURST).report,
                     &all[RULE_OVERLOAD_BURST].reports[SYMPTOM_FAILED]);
}

TEST(a_warning_explains_no_failure)
{
    report(RULE_STREAM_ENDING, VERDICT_WARN, SYMPTOM_OWN);
    report(RULE_HANG_CONCURRENT, VERDICT_FAIL, SYMPTOM_TRUNCATED);
    assert_ruling(RULE_HANG_CONCURRENT, VERDICT_FAIL, RULE_COUNT);
}

TEST(a_drop_explains_only_what_followed_one)
{
    report(RULE_DISCONNECT_DECODE, VERDICT_FAIL, SYMPTOM_TRUNCATED);
    report(RULE_OVERLOAD_BURST, VERDICT_FAIL, SYMPTOM_TRUNCATED);
    report(RULE_DISCONNECT_QUEUED, VERDICT_FAIL, SYMPTOM_TRUNCATED);
    all[RULE_DISCONNECT_QUEUED].reports[SYMPTOM_TRUNCATED].after_drop = true;
    assert_ruling(RULE_OVERLOAD_BURST, VERDICT_FAIL, RULE_COUNT);
    assert_ruling(RULE_DISCONNECT_QUEUED, VERDICT_INCONCLUSIVE, RULE_DISCONNECT_DECODE);
}

TEST(a_skip_stays_a_skip_and_names_its_cause)
{
    report(RULE_HANG_CONCURRENT, VERDICT_FAIL, SYMPTOM_FAILED);
    report(RULE_ORDER_UNDER_LOAD, VERDICT_SKIP, SYMPTOM_FAILED);
    assert_ruling(RULE_ORDER_UNDER_LOAD, VERDICT_SKIP, RULE_HANG_CONCURRENT);
}

/* What a check would report if it were run. */
struct finding_of_check {
    enum verdict verdict;
    enum symptom symptom;
    bool after_drop;
    bool under_pressure;
};

/* As the runner does, less the stimuli. */
static void run_check(const struct finding_of_check *truth, enum rule_id rule, bool *can_run)
{
    can_run[rule] = false;
    if (truth[rule].verdict != VERDICT_PASS) {
        report(rule, truth[rule].verdict, truth[rule].symptom);
        all[rule].reports[truth[rule].symptom].after_drop = truth[rule].after_drop;
        all[rule].reports[truth[rule].symptom].under_pressure = truth[rule].under_pressure;
    }
    for (enum rule_id control = blame_next_control(all, rule, can_run); control != RULE_COUNT;
         control = blame_next_control(all, rule, can_run)) {
        run_check(truth, control, can_run);
    }
}

/* Runs that rule, and `percent` of the others. */
static struct ruling settle_among(const struct finding_of_check *truth, enum rule_id rule,
                                  struct random *random, int percent)
{
    bool can_run[RULE_COUNT];
    clear_all(NULL);
    for (enum rule_id other = 0; other < RULE_COUNT; other++) {
        can_run[other] = true;
    }
    for (enum rule_id other = 0; other < RULE_COUNT; other++) {
        if ((other == rule || random_between(random, 1, 100) <= percent) && can_run[other]) {
            run_check(truth, other, can_run);
        }
    }
    return blame_settle(all, rule);
}

TEST(no_choice_of_checks_changes_a_verdict_and_the_blamed_check_objects)
{
    struct random random = random_stream(13, "blame");
    int deferred = 0;
    for (int world = 0; world < 2000; world++) {
        struct finding_of_check truth[RULE_COUNT];
        for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
            truth[rule] = (struct finding_of_check){
                (enum verdict)random_between(&random, VERDICT_PASS, VERDICT_FAIL),
                (enum symptom)random_between(&random, 0, SYMPTOM_COUNT - 1),
                random_between(&random, 0, 1) == 0, random_between(&random, 0, 1) == 0};
        }
        enum rule_id rule = (enum rule_id)random_between(&random, 0, RULE_COUNT - 1);
        enum verdict alone = settle_among(truth, rule, &random, 0).verdict;
        assert_int_equal(settle_among(truth, rule, &random, 30).verdict, alone);
        struct ruling ruling = settle_among(truth, rule, &random, 100);
        assert_int_equal(ruling.verdict, alone);
        if (ruling.blamed != RULE_COUNT) {
            deferred++;
            assert_true(verdict_gravity(blame_settle(all, ruling.blamed).verdict) >=
                        verdict_gravity(truth[rule].verdict));
        }
    }
    assert_true(deferred > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_lightest_stimulus_takes_the_blame, clear_all),
        cmocka_unit_test_setup(one_cause_does_not_hide_another, clear_all),
        cmocka_unit_test_setup(a_warning_explains_no_failure, clear_all),
        cmocka_unit_test_setup(a_drop_explains_only_what_followed_one, clear_all),
        cmocka_unit_test_setup(a_skip_stays_a_skip_and_names_its_cause, clear_all),
        cmocka_unit_test(no_choice_of_checks_changes_a_verdict_and_the_blamed_check_objects),
    };
    return cmocka_run_group_tests(tests, NULL, clear_all);
}
