/* weir plan --from, on a saved model of 8 slots that a request of 21 tokens holds for 100 ms. */
#include "lib/base/status.h"
#include "tests/support/program.h"

#include <math.h>

static const char *saved_plan(const char *step_s)
{
    char *text = text_format(
        "{\"format\": 1, \"kind\": \"plan\", \"attainment\": 0.9, \"slo\": {\"ttft_s\": 0.5},"
        "\"settings\": {\"max_context\": 4096,"
        "  \"workload\": {\"input_tokens\": \"64\", \"output_tokens\": \"21\"}},"
        "\"capacity\": {\"requests_per_s\": 75, \"predicted_requests_per_s\": 75},"
        "\"demand\": {\"headroom\": 0.2, \"gpus_per_replica\": 2}, \"points\": [],"
        "\"model\": {\"step_s\": %s, \"sequence_s\": 0, \"context_token_s\": 0, \"prompt_s\": 0,"
        "  \"prefill_token_s\": 0, \"prefill_pair_s\": 0, \"delay_s\": 0.016, \"delay_token_s\": 0,"
        "  \"transit_s\": 0, \"sequence_power\": 1, \"step_wait_share\": 1, \"slots\": 8,"
        "  \"kv_tokens\": 0, \"step_tokens\": 0, \"max_open\": 0, \"cache_tokens\": 0,"
        "  \"always_cached_tokens\": 0, \"input_scale\": 1, \"most_running\": 8, \"error\": 0,"
        "  \"margin\": 0.02, \"correction\": 1,"
        "  \"answer_tokens\": [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]}}",
        step_s);
    const char *path = scratch_file("saved.json", text);
    free(text);
    return path;
}

/* The answer must also open again, and be drawn. */
static cJSON *ask(const char *options, const char *said)
{
    struct program program =
        program_run("cd %s; weir plan --from %s %s --json answer.json >/dev/null && "
                    "weir report answer.json --html answer.html --markdown -",
                    scratch_path(""), saved_plan("0.004"), options);
    assert_status(&program, STATUS_PASSED);
    assert_contains(program.out, "Predicted from a saved model");
    assert_contains(program.out, said);
    program_free(&program);
    return must_read_json(scratch_path("answer.json"));
}

static double number_at(const cJSON *answer, const char *path)
{
    return cJSON_GetNumberValue(json_at(answer, path));
}

TEST(what_is_not_given_comes_from_the_saved_plan)
{
    cJSON *answer = ask("--demand 500", "needs 8 replicas");
    assert_string_equal(json_get_text(answer, "ending"), "predicted");
    assert_near(number_at(answer, "capacity.requests_per_s"), 74, 4);
    assert_near(number_at(answer, "demand.gpus"), 16, 0);
    assert_near(number_at(answer, "demand.predicted.latency_ms.tpot.p50"), 4, 1e-6);
    cJSON_Delete(answer);

    answer = ask("--output-tokens 46 --demand 500 --replicas 10", "are predicted to meet the SLO");
    assert_near(number_at(answer, "capacity.requests_per_s"), 36, 3);
    assert_true(number_at(answer, "demand.predicted.attainment") < 0.05);
    cJSON_Delete(answer);
}

/* 3,000 rows at 10 a second, of which `burst` in the middle come four times as fast. The first
 * `long_rows` have answers that take twice as long. */
static const char *trace(int burst, int long_rows)
{
    struct buffer text = {0};
    int at_ms = 0;
    for (int i = 0; i < 3000; i++) {
        buffer_printf(&text, "{\"timestamp\": %d, \"input_length\": 64, \"output_length\": %d}\n",
                      at_ms, (long_rows > 0 ? i < long_rows : i >= 3000 + long_rows) ? 46 : 21);
        at_ms += i >= 1500 && i < 1500 + burst ? 25 : 100;
    }
    const char *path = scratch_file("trace.jsonl", text.data);
    buffer_free(&text);
    return path;
}

TEST(a_trace_is_planned_at_its_own_times)
{
    trace(1000, 0);
    cJSON *answer = ask("--dataset trace.jsonl --speed 6", "periods of the trace need from 1 to 4");
    assert_near(number_at(answer, "capacity.speed"), 2.05, 0.1); /* 80 a second, over 40 */
    assert_near(number_at(answer, "demand.replicas"), 4, 0);
    cJSON_Delete(answer);
    char *page = must_read(scratch_path("answer.html"));
    assert_contains(page, "Replicas needed");
    assert_contains(page, "p90");
    free(page);
}

TEST(the_order_of_a_datasets_rows_does_not_matter)
{
    for (int long_rows = -1500; long_rows <= 1500; long_rows += 3000) {
        trace(0, long_rows);
        cJSON *answer = ask("--dataset trace.jsonl --arrival constant", "requests/s");
        assert_near(number_at(answer, "capacity.requests_per_s"), 8 / 0.15 / 1.02, 1.5);
        assert_true(cJSON_IsNull(json_at(answer, "capacity.speed")));
        cJSON_Delete(answer);
    }
}

TEST(what_cannot_be_answered_is_refused_with_its_cause)
{
    static const struct {
        const char *step_s;
        const char *options;
        int status;
        const char *message;
    } cases[] = {
        {"0", "", STATUS_USAGE, "step_s"},
        {"null", "", STATUS_USAGE, "step_s"},
        {"0.004", "localhost:1", STATUS_USAGE, "needs no server"},
        {"0.004", "--speed 2", STATUS_USAGE, "--speed needs a --dataset"},
        {"0.004", "--speed 2 --demand 3", STATUS_USAGE, "not both"},
        {"0.004", "--replicas 2", STATUS_USAGE, "need a --demand"},
        {"0.004", "--demand 2 --routing random", STATUS_USAGE, "least-busy"},
        {"0.004", "--json saved.json", STATUS_USAGE, "saved.json"},
        {"0.004", "--slo tpot:1ms", STATUS_FAILED, "no load meets the SLO"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program program = program_run("cd %s; weir plan --from %s %s 2>&1", scratch_path(""),
                                             saved_plan(cases[i].step_s), cases[i].options);
        assert_status(&program, cases[i].status);
        assert_contains(program.out, cases[i].message);
        program_free(&program);
    }
    struct program program =
        program_run("weir plan --from %s/tests/reports/released/plan.json", WEIR_SOURCE_DIR);
    assert_status(&program, STATUS_USAGE);
    assert_contains(program.err, "has no model");
    program_free(&program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_not_given_comes_from_the_saved_plan),
        cmocka_unit_test(a_trace_is_planned_at_its_own_times),
        cmocka_unit_test(the_order_of_a_datasets_rows_does_not_matter),
        cmocka_unit_test(what_cannot_be_answered_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
