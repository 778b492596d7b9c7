/* A pass needs its evidence, and only work that was done counts. */
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "tests/bench/benching.h"
#include "tests/support/chunks.h"

#include <stdatomic.h>
#include <string.h>

#define RELEASED WEIR_SOURCE_DIR "/tests/reports/released/"

static void answer_soundly(const struct exchange *exchange)
{
    exchange_answer(exchange, NULL);
}

static void answer_in_a_lump(const struct exchange *exchange)
{
    struct buffer events = {0};
    for (int i = 0; i < exchange_cap(exchange); i++) {
        buffer_append_text(&events, TEXT(" word"));
    }
    clock_sleep_until(clock_now_ns() + NS_PER_MS * 5 * exchange_cap(exchange));
    exchange_send(exchange, STREAM_HEAD "%s", events.data);
    exchange_finish(exchange, "length", exchange_words(exchange), exchange_cap(exchange));
    buffer_free(&events);
}

static void answer_without_text(const struct exchange *exchange)
{
    exchange_send(exchange, STREAM_HEAD);
    exchange_finish(exchange, "length", exchange_words(exchange), exchange_cap(exchange));
}

TEST(an_slo_that_cannot_be_measured_is_not_met)
{
    static const struct {
        server_script script;
        const char *options;
    } cases[] = {
        {answer_soundly, "--no-stream --output-tokens 8 --slo tpot:1s"},
        {answer_soundly, "--no-stream --output-tokens 8 --slo itl:1s"},
        {answer_soundly, "--output-tokens 1 --slo ttft:10s,tpot:1s"},
        {answer_in_a_lump, "--output-tokens 20 --slo tpot:1s"},
        {answer_in_a_lump, "--output-tokens 20 --slo itl:1s"},
        {answer_without_text, "--slo ttft:10s"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct benching run =
            benching_against(cases[i].script, "weir bench --requests 4", cases[i].options);
        assert_status(&run.program, STATUS_NO_VERDICT);
        assert_near(result_number(&run, "requests.attainment"), 0, 0);
        assert_int_equal(result_number(&run, "requests.undecided"), 4);
        assert_contains(run.program.out, "could be measured for no request");
        benching_free(&run);

        run = benching_against(cases[i].script, "weir plan", cases[i].options);
        assert_status(&run.program, STATUS_NO_VERDICT);
        assert_string_equal(json_get_text(run.result, "ending"), "unmeasured");
        assert_true(cJSON_IsNull(json_at(run.result, "capacity.requests_per_s")));
        benching_free(&run);
    }
}

TEST(a_lump_passes_no_gate_on_its_pace)
{
    struct benching run =
        benching_against(answer_in_a_lump, "weir bench",
                         "--requests 4 --output-tokens 20 --require 'tpot.p50<1s,itl.p99<1s'");
    assert_status(&run.program, STATUS_NO_VERDICT);
    assert_true(cJSON_IsNull(json_at(run.result, "latency_ms.tpot")));
    assert_true(cJSON_IsNull(json_at(run.result, "latency_ms.itl")));
    benching_free(&run);
}

TEST(a_server_that_sends_no_text_does_not_pass)
{
    struct benching run =
        benching_against(answer_without_text, "weir bench", "--requests 4 --html /dev/null");
    assert_status(&run.program, STATUS_NO_VERDICT);
    assert_contains(run.program.out, "4 of 4 answers had no text");
    assert_int_equal(result_number(&run, "tokens.output"), 0);
    assert_true(cJSON_IsNull(json_at(run.result, "latency_ms.ttft")));
    benching_free(&run);
}

static void inflate_the_input(const struct exchange *exchange)
{
    exchange_send(exchange, STREAM_HEAD TEXT("a"));
    exchange_finish(exchange, "stop", 100 * exchange_words(exchange), 1);
}

static void claim_the_whole_cap(const struct exchange *exchange)
{
    exchange_send(exchange, STREAM_HEAD TEXT("a"));
    exchange_finish(exchange, "length", exchange_words(exchange), exchange_cap(exchange));
}

TEST(tokens_that_only_usage_shows_pass_no_gate)
{
    const server_script scripts[] = {inflate_the_input, claim_the_whole_cap};
    const char *const rules[] = {"--require 'tokens.input>9000'", "--require 'tokens.output>900'"};
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        struct benching run = benching_against(scripts[i], "weir bench", rules[i]);
        assert_status(&run.program, STATUS_NO_VERDICT);
        assert_contains(run.program.out, "is inconclusive");
        benching_free(&run);
    }
}

static void cut_long_prompts(const struct exchange *exchange)
{
    exchange_send(exchange, STREAM_HEAD TEXT("a"));
    exchange_finish(exchange, "stop", MIN(exchange_words(exchange), 512), 1);
}

/* It caches blocks of 512 words, and finds them in any prompt after the first that has one. */
static void leave_out_cached_tokens(const struct exchange *exchange)
{
    static atomic_bool has_block;
    int words = exchange_words(exchange);
    bool is_hit = words >= 512 && atomic_exchange(&has_block, true);
    exchange_send(exchange, STREAM_HEAD TEXT("a"));
    exchange_finish(exchange, "stop", is_hit ? words % 512 + 1 : words, 1);
}

static void count_nothing(const struct exchange *exchange)
{
    exchange_send(exchange, STREAM_HEAD TEXT("a"));
    exchange_finish(exchange, "stop", 9, 1);
}

TEST(a_prompt_that_the_server_cut_is_a_failure)
{
    struct buffer rows = {0};
    for (int i = 0; i < 700; i++) {
        buffer_append_text(&rows, "some ");
    }
    buffer_append_text(&rows, "\na short one\n");
    char *dataset = text_format("--dataset %s", scratch_file("rows.txt", rows.data));
    const struct {
        server_script script;
        const char *options;
        int cut;
    } cases[] = {
        {cut_long_prompts, "--input-tokens 600", 4},
        {cut_long_prompts, dataset, 2},
        {cut_long_prompts, "--input-tokens 400 --turns 2 --concurrency 2", 2},
        {cut_long_prompts, "--input-tokens 512", 0},
        {cut_long_prompts, "--input-tokens 600 --extra-body '{\"truncate_prompt_tokens\":512}'", 0},
        {leave_out_cached_tokens, "--input-tokens 600 --prefix-tokens 300", 0},
        {leave_out_cached_tokens, dataset, 0},
        {count_nothing, "--input-tokens 600", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct benching run =
            benching_against(cases[i].script, "weir bench --requests 4", cases[i].options);
        assert_int_equal(result_number(&run, "requests.ok"), 4 - cases[i].cut);
        if (cases[i].cut > 0) {
            assert_status(&run.program, STATUS_FAILED);
            assert_int_equal(result_number(&run, "requests.outcomes.unfulfilled"), cases[i].cut);
            assert_contains(run.program.out, "cut the prompt");
        }
        benching_free(&run);
    }
    free(dataset);
    buffer_free(&rows);
}

TEST(prose_in_answer_to_a_schema_is_a_failure)
{
    struct benching run = benching_against(answer_soundly, "weir bench --requests 4 " SHORT_ANSWERS,
                                           "--extra-body "
                                           "'{\"response_format\":{\"type\":\"json_schema\",\"json_"
                                           "schema\":{\"schema\":{\"type\":\"object\"}}}}'");
    assert_status(&run.program, STATUS_FAILED);
    assert_int_equal(result_number(&run, "requests.outcomes.unfulfilled"), 4);
    benching_free(&run);
}

TEST(compare_sees_all_that_shapes_a_workload)
{
    static const struct {
        const char *base;
        const char *new;
        const char *difference;
    } cases[] = {
        {"", "--extra-body '{\"n\":2}'", "extra_body"},
        {"--extra-body '{\"n\":3}'", "--extra-body '{\"n\":2}'", "extra_body"},
        {"--extra-body '{\"stop\":[\"a\",\"b\"]}'", "--extra-body '{\"stop\":[\"a\",\"c\"]}'",
         "extra_body"},
        {"", "--api completions", "APIs differ"},
        {"--extra-body '{\"n\":2,\"top_p\":0.5,\"api_key\":\"first-secret\"}'",
         "--extra-body '{\"api_key\":\"second-secret\", \"top_p\":0.50, \"n\":2.0}'", NULL},
    };
    struct test_server server = test_server_start(QUICK_SERVER);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program run = program_run(
            "cd %1$s; run='weir bench %2$s --requests 2 " SHORT_ANSWERS "'; $run %3$s --json base; "
            "$run %4$s --json new; cat base new; weir compare base new",
            scratch_path(""), server.url, cases[i].base, cases[i].new);
        assert_int_equal(run.status == STATUS_USAGE, cases[i].difference != NULL);
        assert_contains(run.err, cases[i].difference != NULL ? cases[i].difference : "");
        assert_lacks(run.out, "-secret");
        program_free(&run);
    }
    static const char *const released[][2] = {{"bench.json", "chat"},
                                              {"bench-completions.json", "completions"}};
    for (size_t i = 0; i < COUNT_OF(released); i++) {
        struct program run = program_run(
            "cd %s; weir bench %s --requests 8 " SHORT_ANSWERS " --api %s --json new >/dev/null; "
            "weir compare " RELEASED "%s new",
            scratch_path(""), server.url, released[i][1], released[i][0]);
        assert_contains(run.out, "tpot.p50");
        program_free(&run);
    }
    test_server_stop(&server);
}

TEST(a_cut_prompt_is_seen_in_any_script)
{
    /* Without spaces, this server counts all of a prompt as one token. */
    static const struct {
        const char *word;
        int count;
        int cut;
    } cases[] = {{"привет ", 700, 1}, {"مرحبا ", 700, 1},  {"안녕하세요 ", 700, 1},
                 {"नमस्ते ", 700, 1},   {"«да» ", 700, 1},   {"こんにちは", 700, 1},
                 {"สวัสดี", 700, 1},    {"привет ", 500, 0}, {"— ", 700, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer row = {0};
        for (int j = 0; j < cases[i].count; j++) {
            buffer_append_text(&row, cases[i].word);
        }
        char *dataset = text_format("--dataset %s", scratch_file("row.txt", row.data));
        struct benching run =
            benching_against(cut_long_prompts, "weir bench --requests 1", dataset);
        assert_int_equal(result_number(&run, "requests.failed"), cases[i].cut);
        benching_free(&run);
        free(dataset);
        buffer_free(&row);
    }
}

static void answer_with(const struct exchange *exchange, int events, int tokens)
{
    exchange_send(exchange, STREAM_HEAD);
    for (int i = 0; i < events; i++) {
        exchange_send(exchange, TEXT(" word"));
    }
    exchange_finish(exchange, "length", exchange_words(exchange), tokens);
}

static void lose_one_answer(const struct exchange *exchange)
{
    int cap = exchange_cap(exchange);
    answer_with(exchange, exchange->number == 5 ? 0 : cap, cap);
}

static void end_one_answer_early(const struct exchange *exchange)
{
    int tokens = exchange->number == 5 ? 30 : exchange_cap(exchange);
    answer_with(exchange, tokens, tokens);
}

static void end_after_one_token(const struct exchange *exchange)
{
    answer_with(exchange, 1, 1);
}

static void keep_to_its_own_cap(const struct exchange *exchange)
{
    int tokens = MIN(exchange_cap(exchange), 30);
    answer_with(exchange, tokens, tokens);
}

static void keep_to_its_context(const struct exchange *exchange)
{
    int tokens = MIN(exchange_cap(exchange), 300 - exchange_words(exchange));
    answer_with(exchange, tokens, tokens);
}

TEST(answers_in_doubt_give_no_verdict)
{
    static const struct {
        server_script script;
        const char *options;
        int good;
        const char *reason;
    } cases[] = {
        {lose_one_answer, "", 9, "1 of 10 answers had no text"},
        {lose_one_answer, "--max-error-rate 10%", 9},
        {end_one_answer_early, "", 9, "1 of 10 answers said that a limit had cut them"},
        {end_after_one_token, "", 0, "10 of 10 answers said"},
        {keep_to_its_own_cap, "", 10},
        {keep_to_its_context, "--input-tokens 220:295", 10},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct benching run = benching_against(
            cases[i].script, "weir bench --requests 10 --output-tokens 60", cases[i].options);
        assert_int_equal(result_number(&run, "requests.ok"), 10);
        assert_int_equal(result_number(&run, "requests.undecided"), 10 - cases[i].good);
        if (cases[i].reason != NULL) {
            assert_status(&run.program, STATUS_NO_VERDICT);
            assert_contains(run.program.out, cases[i].reason);
        } else {
            assert_no_failure(&run);
        }
        benching_free(&run);
    }
    struct benching plan = benching_against(end_after_one_token, "weir plan", "--slo ttft:10s");
    assert_string_equal(json_get_text(plan.result, "ending"), "unmeasured");
    benching_free(&plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_slo_that_cannot_be_measured_is_not_met),
        cmocka_unit_test(a_lump_passes_no_gate_on_its_pace),
        cmocka_unit_test(a_server_that_sends_no_text_does_not_pass),
        cmocka_unit_test(tokens_that_only_usage_shows_pass_no_gate),
        cmocka_unit_test(a_prompt_that_the_server_cut_is_a_failure),
        cmocka_unit_test(prose_in_answer_to_a_schema_is_a_failure),
        cmocka_unit_test(compare_sees_all_that_shapes_a_workload),
        cmocka_unit_test(a_cut_prompt_is_seen_in_any_script),
        cmocka_unit_test(answers_in_doubt_give_no_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
