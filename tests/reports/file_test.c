#include "lib/base/file.h"
#include "tests/reports/made_up.h"
#include "tests/support/program.h"

#include <glob.h>
#include <string.h>

/* That folder and these samples were written by the first release, and must never be changed or
 * made again. */
#define RELEASED WEIR_SOURCE_DIR "/tests/reports/released/"
static const char *const samples[] = {"check.json", "bench.json", "sweep.json", "plan.json",
                                      "compare.json"};

/* Whether all that `old` holds is in `new` too. Wording may change between releases. */
static void assert_holds(const cJSON *new, const cJSON *old)
{
    if (cJSON_IsNumber(old)) {
        assert_true(cJSON_IsNumber(new));
        assert_near(new->valuedouble, old->valuedouble,
                    1e-9 * MAX(old->valuedouble, -old->valuedouble));
        return;
    }
    if (old->child == NULL) {
        assert_true(cJSON_Compare(new, old, true));
    }
    int index = 0;
    for (const cJSON *member = old->child; member != NULL; member = member->next, index++) {
        if (!text_equal(member->string, "summary") && !text_equal(member->string, "records")) {
            assert_holds(member->string != NULL
                             ? cJSON_GetObjectItemCaseSensitive(new, member->string)
                             : cJSON_GetArrayItem(new, index),
                         member);
        }
    }
}

static void assert_opens_whole(const char *path)
{
    cJSON *old = must_read_json(path);
    struct program program =
        program_run("weir report %s --json - --html %s --junit %s --markdown %s", path,
                    scratch_path("html"), scratch_path("xml"), scratch_path("md"));
    assert_status(&program, json_at(old, "exit_code")->valueint);
    cJSON *new = must_parse(program.out);
    assert_holds(new, old);
    cJSON_Delete(new);
    cJSON_Delete(old);
    program_free(&program);
}

TEST(format_1_opens_with_the_figures_that_it_was_saved_with)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        assert_opens_whole(sample_path(samples[i]));
    }
    glob_t released;
    assert_int_equal(glob(RELEASED "*.json", 0, NULL, &released), 0);
    for (size_t i = 0; i < released.gl_pathc; i++) {
        if (!text_starts_with(released.gl_pathv[i], RELEASED "shard.")) {
            assert_opens_whole(released.gl_pathv[i]);
        }
    }
    globfree(&released);
}

TEST(released_shards_still_merge)
{
    struct program program = program_run("weir report " RELEASED "shard.?.json --json -");
    assert_status(&program, STATUS_PASSED);
    cJSON *merged = must_parse(program.out);
    assert_near(json_at(merged, "tokens.output")->valuedouble, 8 * 8, 0);
    assert_near(json_at(merged, "latency_ms.tpot.count")->valuedouble, 8, 0);
    cJSON_Delete(merged);
    program_free(&program);
}

TEST(results_of_each_kind_stand_side_by_side)
{
    const char *shown[] = {"Check", "A, ", "A, ", "Capacity", "Check"};
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        const char *path = sample_path(samples[i]);
        struct program program =
            program_run("weir report %s %s --html %s", path, path, scratch_path("html"));
        assert_contains(program.out, "2 results of");
        assert_contains(program.out, shown[i]);
        char *page = must_read(scratch_path("html"));
        assert_contains(page, shown[i]);
        free(page);
        program_free(&program);
    }
}

static void assert_fails(struct program program, const char *message)
{
    assert_status(&program, STATUS_USAGE);
    assert_contains(program.err, message);
    program_free(&program);
}

static void assert_unreadable(const char *text, const char *message)
{
    assert_fails(program_run("weir report %s", scratch_file("bad.json", text)), message);
}

/* Changes the character that is `distance` past `mark`. */
static void assert_damage_found(const char *mark, size_t distance, char replacement,
                                const char *message)
{
    char *text = must_read(sample_path("bench.json"));
    char *at = strstr(text, mark);
    assert_non_null(at);
    at += strlen(mark) + distance;
    assert_true(*at != replacement);
    *at = replacement;
    assert_unreadable(text, message);
    free(text);
}

TEST(a_damaged_foreign_or_newer_file_gets_a_clear_error)
{
    assert_unreadable("", "bad.json: not JSON: it is empty");
    assert_unreadable("{\"completed\": 10}", "bad.json: not a Weir result");
    assert_unreadable("[1]", "not a Weir result");
    assert_unreadable("{\"format\": 2, \"kind\": \"bench\"}", "use a newer Weir");
    assert_unreadable("{\"format\": 1, \"kind\": \"soup\"}",
                      "damaged result: \"kind\" is missing or wrong");
    assert_damage_found("\"end_ns\": \"", 40, '+', "column \"end_ns\" is missing or corrupt");
    assert_damage_found("\"duration_ns\": ", 0, '-', "runs[0]: data: \"duration_ns\"");
    assert_damage_found("\"runs\"", 4000, '\0', "not JSON");
    assert_fails(program_run("weir report %s", scratch_path("absent.json")), "No such file");
    assert_fails(program_run("mkdir %1$s && weir report %1$s", scratch_path("empty")),
                 "holds no .json file");
    assert_fails(program_run("weir report " WEIR_SOURCE_DIR "/tests/reports/samples"),
                 "give results of one kind");
    assert_fails(program_run("weir report"), "name a file");
    assert_fails(program_run("weir compare one"), "name two results");
}

TEST(a_file_opens_after_an_editor_or_a_later_release_touched_it)
{
    struct program program = program_run("(printf '\\357\\273\\277{\"later\": [1],'; tail -c +2 "
                                         "%1$s | sed 's/$/\\r/') > %2$s && weir report %2$s",
                                         save_result(made_up_bench(3, 100, 10), "good.json"),
                                         scratch_path("edited.json"));
    assert_status(&program, STATUS_PASSED);
    program_free(&program);
}

TEST(output_paths_are_checked_before_the_run)
{
    const char *good = save_result(made_up_bench(3, 100, 10), "good.json");
    assert_fails(
        program_run("weir bench --demo --duration 1h --html %s", scratch_path("no/r.html")),
        "its folder does not exist");
    assert_fails(
        program_run("cd %s && weir report %s --html r --junit ./r", scratch_path(""), good),
        "--html and --junit would both write to r");
    assert_fails(program_run("weir report %s --html - --json -", good),
                 "would both write to /dev/stdout");
    assert_fails(program_run("weir report %1$s --html %1$s", good), "would overwrite the input");
    assert_fails(program_run("weir compare %1$s %1$s --json %1$s", good),
                 "would overwrite the input");
    assert_fails(program_run("weir report %1$s %1$s --json -", good), "--json holds one result");
    assert_fails(program_run("weir report %s --vllm-json -", sample_path("check.json")),
                 "needs a result of bench");
}

TEST(a_full_disk_loses_no_result)
{
    const char *good = save_result(made_up_bench(3, 100, 10), "good.json");
    struct program program =
        program_run("mkdir %1$s && TMPDIR=%1$s weir report %2$s --json /dev/full",
                    scratch_path("rescue"), good);
    assert_contains(program.out, "Passed");
    assert_fails(program, "the result was saved as");
    program = program_run("weir report %s", scratch_path("rescue"));
    assert_status(&program, STATUS_PASSED);
    program_free(&program);

    const char *older = scratch_file("older.html", "older");
    assert_fails(program_run("trap '' XFSZ; ulimit -f 4; weir report %s --html %s", good, older),
                 "cannot write");
    assert_false(file_exists(older)); /* neither half written, nor left from before */
}

TEST(no_key_reaches_any_format)
{
    struct test_server server = test_server_start("--api-key sk-secret-key --ttft 0 --itl 0");
    struct program program = program_run("cd %s && weir bench '%s/v1?key=secret-query' --api-key "
                                         "sk-secret-key --header 'X-Team: secret-header' "
                                         "--requests 2 --output-tokens 2 --json k.1 --html k.2 "
                                         "--junit k.3 --markdown k.4 --vllm-json k.5; cat k.[1-5]",
                                         scratch_path(""), server.url);
    assert_status(&program, 0);
    assert_contains(program.out, "\"ok\": 2");
    assert_lacks(program.out, "secret");
    assert_lacks(program.err, "secret");
    program_free(&program);
    test_server_stop(&server);
}

TEST(vllms_keys_hold_our_figures)
{
    struct result *result = made_up_bench(10, 100, 10);
    add_request(result->bench.runs.items, 50, 100, 10);
    add_failure(result->bench.runs.items, OUTCOME_HANG, "no token");
    struct program program =
        program_run("weir report %s --vllm-json -", save_result(result, "good.json"));
    cJSON *root = must_parse(program.out);
    const struct {
        const char *key;
        double value;
    } expected[] = {
        {"num_prompts", 12},
        {"completed", 11},
        {"failed", 1},
        {"duration", 2},
        {"total_input_tokens", 1100},
        {"total_output_tokens", 121},
        {"request_throughput", 5.5},
        {"output_throughput", 60.5},
        {"total_token_throughput", 610.5},
        {"median_ttft_ms", 100},
        {"mean_tpot_ms", 10},
        {"p99_itl_ms", 10},
        {"std_ttft_ms", 0},
        {"p99_e2el_ms", 200},
        {"max_concurrency", 1},
        {"max_concurrent_requests", 2},
        {"max_output_tokens_per_s", 66},
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_near(json_at(root, expected[i].key)->valuedouble, expected[i].value, 1e-9);
    }
    assert_string_equal(json_get_text(root, "request_rate"), "inf");
    cJSON_Delete(root);
    program_free(&program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(format_1_opens_with_the_figures_that_it_was_saved_with),
        cmocka_unit_test(released_shards_still_merge),
        cmocka_unit_test(results_of_each_kind_stand_side_by_side),
        cmocka_unit_test(a_damaged_foreign_or_newer_file_gets_a_clear_error),
        cmocka_unit_test(a_file_opens_after_an_editor_or_a_later_release_touched_it),
        cmocka_unit_test(output_paths_are_checked_before_the_run),
        cmocka_unit_test(a_full_disk_loses_no_result),
        cmocka_unit_test(no_key_reaches_any_format),
        cmocka_unit_test(vllms_keys_hold_our_figures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
