#include "lib/base/random.h"
#include "reports/result/assessment.h"
#include "reports/result/result_set.h"
#include "tests/reports/made_up.h"
#include "tests/support/program.h"

#define ORIGIN_NS (INT64_C(1800000000) * NS_PER_S)

static struct result *made_up_shard(int index, int count)
{
    struct result *result = made_up_bench(10, 100, 10);
    result->bench.shard_index = index;
    result->bench.shard_count = count;
    result->bench.run_id = text_copy("first");
    result->bench.runs.items->origin_wall_ns = ORIGIN_NS;
    return result;
}

/* Each shard's clock starts 7 ms after the one before, and they are given in reverse. */
TEST(merged_figures_are_those_of_one_process)
{
    enum {
        SHARDS = 3,
        OFFSET_MS = 7,
    };
    struct random random = random_stream(3, "shards");
    struct bench_run whole = {0};
    struct result_set set = {0};
    for (int index = SHARDS - 1; index >= 0; index--) {
        struct result *shard = made_up_shard(index, SHARDS);
        struct bench_run *run = shard->bench.runs.items;
        bench_run_free(run);
        *run = (struct bench_run){{0, 10}, ORIGIN_NS + MS(index * OFFSET_MS)};
        for (int i = 0; i < 100; i++) {
            double ttft_ms = random_gamma(&random, 1) * 100 * (index + 1);
            double tpot_ms = 5 + random_unit(&random) * index;
            add_request(run, i * 100, ttft_ms, tpot_ms);
            add_request(&whole, i * 100 + index * OFFSET_MS, ttft_ms, tpot_ms);
        }
        add_failure(run, OUTCOME_HANG, "no token for 3 s");
        char *name = text_format("%d.json", index);
        assert_true(result_set_read(&set, save_result(shard, name), &(struct error){0}));
        free(name);
    }
    assert_true(result_set_merge_shards(&set, &(struct error){0}));
    assert_int_equal(set.results.count, 1);
    const struct bench_run *merged = set.results.items->result->bench.runs.items;
    bench_run_sort_records(&whole);
    struct bench_figures actual = bench_run_figures(merged, &(struct slo){0});
    struct bench_figures expected = bench_run_figures(&whole, &(struct slo){0});
    assert_memory_equal(&actual.latency[LATENCY_TTFT], &expected.latency[LATENCY_TTFT],
                        sizeof(struct distribution));
    assert_memory_equal(&actual.latency[LATENCY_E2E], &expected.latency[LATENCY_E2E],
                        sizeof(struct distribution));
    assert_near(actual.latency[LATENCY_ITL].p90, expected.latency[LATENCY_ITL].p90, 0);
    assert_near(actual.output_tokens_per_s, expected.output_tokens_per_s, 0);
    assert_near(token_series_between(&merged->arrivals, 0, MS(60000)), 300 * 11, 1e-6);
    assert_near(merged->load.rate_per_s, 30, 0);
    assert_int_equal(merged->failures.count, 1);
    assert_int_equal(merged->failures.items->count, SHARDS);
    bench_run_free(&whole);
    result_set_free(&set);
}

static void assert_refused(struct result *first, struct result *second, const char *message)
{
    struct program program = program_run("weir report %s %s", save_result(first, "a.json"),
                                         second != NULL ? save_result(second, "b.json") : "");
    assert_status(&program, STATUS_USAGE);
    assert_contains(program.err, message);
    assert_string_equal(program.out, "");
    program_free(&program);
}

TEST(a_missing_or_doubled_shard_is_refused)
{
    assert_refused(made_up_shard(1, 2), NULL, "shard 0/2 is missing");
    assert_refused(made_up_shard(0, 3), made_up_shard(2, 3), "shard 1/3 is missing");
    assert_refused(made_up_shard(0, 2), made_up_shard(0, 2), "shard 0/2 is given twice");
}

TEST(a_foreign_shard_is_refused)
{
    assert_refused(made_up_bench(1, 1, 1), made_up_shard(0, 2), "is a whole run");
    assert_refused(made_up_shard(0, 2), made_up_shard(1, 3), "one of 3 shards, not of 2");
    struct result *other = made_up_shard(1, 2);
    other->bench.run_id[0] = 'w';
    assert_refused(made_up_shard(0, 2), other, "its run id differs");
    other = made_up_shard(1, 2);
    json_set(other->settings, "workload", must_parse("{\"input_tokens\": 7}"));
    assert_refused(made_up_shard(0, 2), other, "the workloads differ");
    other = made_up_shard(1, 2);
    other->bench.gate.max_error_rate = 0.5;
    assert_refused(made_up_shard(0, 2), other, "--max-error-rate differs");
    other = made_up_shard(1, 2);
    other->bench.runs.items->origin_wall_ns += 60 * NS_PER_S;
    assert_refused(made_up_shard(0, 2), other, "which had ended by then");
}

TEST(one_interrupted_shard_leaves_the_run_without_a_verdict)
{
    struct result *other = made_up_shard(1, 2);
    text_list_add(&other->bench.runs.items->invalid_reasons, "interrupted");
    struct program program =
        program_run("weir report %s %s --json -", save_result(made_up_shard(0, 2), "a.json"),
                    save_result(other, "b.json"));
    assert_status(&program, STATUS_NO_VERDICT);
    cJSON *root = must_parse(program.out);
    assert_true(cJSON_IsFalse(json_at(root, "valid")));
    assert_near(json_at(root, "requests.ok")->valuedouble, 20, 0);
    assert_near(json_at(root, "shard.count")->valuedouble, 1, 0);
    cJSON_Delete(root);
    program_free(&program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merged_figures_are_those_of_one_process),
        cmocka_unit_test(a_missing_or_doubled_shard_is_refused),
        cmocka_unit_test(a_foreign_shard_is_refused),
        cmocka_unit_test(one_interrupted_shard_leaves_the_run_without_a_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
