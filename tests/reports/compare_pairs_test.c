/* The test that `compare --live` asks after every round, and the floors of both kinds. */
#include "lib/base/random.h"
#include "reports/compare/change.h"
#include "tests/reports/made_up.h"
#include "tests/support/program.h"

#include <math.h>
#include <stdio.h>

enum {
    SEQUENCES = 500,
    MAX_ROUNDS = 100,
    METRICS = 3,
};

struct scenario {
    const char *name;
    double slowdown;
    double tolerance;
    double noise;       /* of a difference */
    double stall_share; /* of rounds, in which one side or the other is 30% slower */
    enum center center;
};

/* Stops as a live comparison does: when one metric fails, or all pass. */
static enum verdict run_sequence(const struct scenario *scenario, struct random *random)
{
    double differences[METRICS][MAX_ROUNDS];
    for (int round = 0; round < MAX_ROUNDS; round++) {
        double stall = random_unit(random) < scenario->stall_share
                           ? copysign(log(1.3), random_normal(random))
                           : 0;
        int passes = 0;
        for (int i = 0; i < METRICS; i++) {
            /* The first metric alone is slower, which is the hardest case to fail. */
            double change = i == 0 || scenario->tolerance == 0 ? log1p(scenario->slowdown) : 0;
            differences[i][round] = change + stall + scenario->noise * random_normal(random);
            enum verdict verdict =
                change_judge_pairs(differences[i], (size_t)round + 1, scenario->center,
                                   log1p(scenario->tolerance), METRICS)
                    .verdict;
            if (verdict == VERDICT_FAIL) {
                return VERDICT_FAIL;
            }
            passes += verdict == VERDICT_PASS;
        }
        if (passes == METRICS) {
            return VERDICT_PASS;
        }
    }
    return VERDICT_INCONCLUSIVE;
}

struct shares {
    double failed;
    double passed;
};

static struct shares shares_of(struct scenario scenario)
{
    struct random random = random_stream(1, scenario.name);
    int counts[VERDICT_COUNT] = {0};
    for (int i = 0; i < SEQUENCES; i++) {
        counts[run_sequence(&scenario, &random)]++;
    }
    printf("%-36s of %d: %4d regression, %4d pass, %4d no verdict\n", scenario.name, SEQUENCES,
           counts[VERDICT_FAIL], counts[VERDICT_PASS], counts[VERDICT_INCONCLUSIVE]);
    return (struct shares){(double)counts[VERDICT_FAIL] / SEQUENCES,
                           (double)counts[VERDICT_PASS] / SEQUENCES};
}

TEST(looking_after_every_round_keeps_the_error_rates)
{
    assert_true(shares_of((struct scenario){"identical, no tolerance", 0, 0, 0.05}).failed <= 0.02);
    struct shares edge = shares_of((struct scenario){"at the tolerance", 0.05, 0.05, 0.05});
    assert_true(edge.failed <= 0.02 && edge.passed <= 0.05);
    edge = shares_of((struct scenario){"the same, by the mean", 0.05, 0.05, 0.05, 0, CENTER_MEAN});
    assert_true(edge.failed <= 0.02 && edge.passed <= 0.05);
}

TEST(a_noisy_machine_still_gives_the_right_verdict)
{
    struct shares same = shares_of((struct scenario){"identical, with stalls", 0, 0.05, 0.05, 0.1});
    assert_true(same.passed >= 0.95 && same.failed <= 0.02);
    struct shares slow =
        shares_of((struct scenario){"10% slower, with stalls", 0.1, 0.05, 0.05, 0.1});
    assert_true(slow.failed >= 0.95);
}

TEST(a_few_pairs_decide_nothing_however_alike)
{
    double differences[] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
    for (size_t pairs = 0; pairs <= COUNT_OF(differences); pairs++) {
        assert_int_equal(
            change_judge_pairs(differences, pairs, CENTER_MEDIAN, 0.05, METRICS).verdict,
            pairs < 9 ? VERDICT_INCONCLUSIVE : VERDICT_FAIL);
    }
}

TEST(errors_in_a_few_rounds_are_not_lost_in_a_median)
{
    double rates[120] = {0};
    for (size_t i = 0; i < COUNT_OF(rates); i += 4) {
        rates[i] = 0.04;
    }
    assert_int_equal(change_judge_pairs(rates, 12, CENTER_MEAN, 0.001, METRICS).verdict,
                     VERDICT_INCONCLUSIVE);
    assert_int_equal(change_judge_pairs(rates, 120, CENTER_MEAN, 0.001, METRICS).verdict,
                     VERDICT_FAIL);
}

static void assert_gate(double ttft_ms, double tpot_ms, const char *options, int status)
{
    struct program program =
        program_run("weir compare %s %s --metrics ttft.p50,tpot.p50 %s",
                    save_result(made_up_bench(50, 20, 1), "base.json"),
                    save_result(made_up_bench(50, ttft_ms, tpot_ms), "new.json"), options);
    assert_status(&program, status);
    program_free(&program);
}

TEST(a_change_too_small_to_matter_passes)
{
    assert_gate(24.5, 1.09, "", STATUS_PASSED);
    assert_gate(25.5, 1, "", STATUS_FAILED);
    assert_gate(20, 1.11, "", STATUS_FAILED);
    assert_gate(24.5, 1, "--floor 0", STATUS_FAILED);
    assert_gate(20, 1, "--concurrency 4", STATUS_USAGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(looking_after_every_round_keeps_the_error_rates),
        cmocka_unit_test(a_noisy_machine_still_gives_the_right_verdict),
        cmocka_unit_test(a_few_pairs_decide_nothing_however_alike),
        cmocka_unit_test(errors_in_a_few_rounds_are_not_lost_in_a_median),
        cmocka_unit_test(a_change_too_small_to_matter_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
