/* What needs no server: mistakes on the command line, and dry runs. */
#include "lib/base/status.h"
#include "tests/bench/benching.h"

/* Never contacted. */
#define URL "127.0.0.1:0"

TEST(mistakes_are_refused_with_a_remedy)
{
    static const char *const cases[][2] = {
        {"bench", "or --demo"},
        {"bench " URL " --concurrency 0", "--concurrency"},
        {"bench " URL " --duration 10", "unit"},
        {"bench " URL " --rate 1,2 --concurrency 3,4", "only one of"},
        {"bench " URL " --rate 1 --arrival bursty", "poisson, constant, gamma"},
        {"bench " URL " --prefix-count 2", "--prefix-count needs --prefix-tokens"},
        {"bench " URL " --silence-timeout 0s", "longer than 0"},
        {"bench " URL " --arrival constant", "--arrival needs --rate"},
        {"bench " URL " --rate 1 --arrival constant --burstiness 2", "--arrival gamma"},
        {"bench " URL " --speed 2", "needs a --dataset"},
        {"bench " URL " --require 'ttf.p99<1s'", "--require"},
        {"bench " URL " --records /no/such/folder/records", "/no/such/folder"},
        {"bench " URL " --records same --json same", "its own file"},
        {"bench " URL " --dataset a --dataset b", "--dataset is given twice"},
        {"bench " URL " --concurrency 1 --concurrency 2", "--concurrency is given twice"},
        {"bench " URL " --extra-body '{\"n\":2}' --extra-body {}", "--extra-body is given twice"},
        {"bench " URL " --slo ttft:1s --slo ttft:2s", "ttft is limited twice"},
        {"check " URL " --model a --model b", "--model is given twice"},
        {"plan " URL " --slo ttft:1s --model a=1 --model a=2", "a is given twice"},
        {"bench " URL " --model a=0", "must be above 0"},
        {"bench " URL " --input-tokens normal:100", "has no deviation"},
        {"bench " URL " --think-time lognormal:0s:1s", "must be above 0"},
        {"bench " URL " --images 1:512", "has no height"},
        {"bench " URL " --images 1 --api completions", "cannot carry --images"},
        {"bench " URL " --tool-turns 1 --api triton", "cannot carry --tool-turns"},
        {"bench " URL " --prompt-field question", "needs --dataset"},
        {"bench " URL " --session-header 'X-Id: 1'", "only the header's name"},
        {"bench " URL " --require 'server.wating.max<1'", "waiting.max"},
        {"bench " URL " --require 'server.waiting<1'", "with .mean"},
        {"bench " URL " --require 'by_model.a<1'", "does not end with a metric"},
        {"bench " URL " --metrics-url " URL " --metrics-url " URL "/metrics", "is given twice"},
        {"bench " URL " --prometheus localhost", "write a port"},
        {"check " URL " --json a --json b", "--json is given twice"},
        {"serve --list-faults --port 1 --port 2", "--port is given twice"},
        {"serve --list-faults --gpus 0 --gpus 1", "--gpus is given twice"},
        {"bench " URL "/v1/completions --api chat", "but --api is chat"},
        {"bench " URL "/v1/completions " URL, "two APIs"},
        {"bench " URL " --shard 2/2", "numbered from 0"},
        {"bench " URL " --shard 0/2 --repeat 2", "once for each run"},
        {"bench " URL " --shard 0/4 --concurrency 2", "all 4 shards together"},
        {"bench " URL " --start-at soon", "seconds since 1970"},
        {"plan " URL, "--slo ttft:500ms"},
        {"plan " URL " --slo ttft:1s --attainment 100%", "finite"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program program = program_run("cd %s; weir %s", scratch_path(""), cases[i][0]);
        assert_status(&program, STATUS_USAGE);
        assert_contains(program.err, cases[i][1]);
        program_free(&program);
    }
}

static cJSON *dry_run(const char *options)
{
    struct program program = program_run("weir bench " URL " --dry-run %s", options);
    assert_status(&program, STATUS_PASSED);
    cJSON *lines = parse_lines(program.out);
    program_free(&program);
    return lines;
}

TEST(a_seed_fixes_times_and_lengths_but_not_text)
{
    const char *options = "--rate 5 --requests 20 --input-tokens 30:300 --output-tokens 1:99";
    cJSON *first = dry_run(options);
    cJSON *second = dry_run(options);
    assert_int_equal(cJSON_GetArraySize(first), 20);
    for (cJSON *left = first->child, *right = second->child; left != NULL && right != NULL;
         left = left->next, right = right->next) {
        assert_false(cJSON_Compare(left, right, true));
        cJSON_DeleteItemFromObject(left, "body");
        cJSON_DeleteItemFromObject(right, "body");
    }
    assert_true(cJSON_Compare(first, second, true));
    cJSON_Delete(first);
    cJSON_Delete(second);
}

TEST(a_dry_run_always_ends)
{
    cJSON *lines = dry_run("--concurrency 2 --duration 1h --warmup 1m");
    assert_int_equal(cJSON_GetArraySize(lines), 8);
    cJSON_Delete(lines);

    struct program program = program_run("set -o pipefail; weir bench " URL
                                         " --dry-run --requests 1000000000 | head -n 1");
    assert_status(&program, STATUS_PASSED);
    program_free(&program);
}

TEST(a_dataset_is_sent_once_through_by_default)
{
    char *options = text_format(
        "--dataset %s",
        scratch_file("rows.jsonl", "{\"turns\": [\"a\", \"b\"]}\n{\"turns\": [\"c\"]}\n"));
    cJSON *lines = dry_run(options);
    assert_int_equal(cJSON_GetArraySize(lines), 3);
    assert_string_equal(json_at(lines, "1.body.messages.2.content")->valuestring, "b");
    cJSON_Delete(lines);
    free(options);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_are_refused_with_a_remedy),
        cmocka_unit_test(a_seed_fixes_times_and_lengths_but_not_text),
        cmocka_unit_test(a_dry_run_always_ends),
        cmocka_unit_test(a_dataset_is_sent_once_through_by_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
