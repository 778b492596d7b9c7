/* Result files that a script has changed or made. */
#include "lib/base/random.h"
#include "reports/file/result_file.h"
#include "tests/reports/made_up.h"
#include "tests/support/program.h"

#include <string.h>

#define RELEASED WEIR_SOURCE_DIR "/tests/reports/released/"

enum shape {
    SINGLE,
    REPEATED,
    SWEPT,
    SHAPE_COUNT,
};

static const char minimal_bench[] =
    "{\"format\": 1, \"kind\": \"bench\", \"valid\": true, \"invalid_reasons\": [], \"target\": {},"
    " \"settings\": {\"concurrency\": 8}, \"duration_s\": 10,"
    " \"requests\": {\"sent\": 50, \"ok\": 50, \"failed\": 0, \"outcomes\": {\"ok\": 50}},"
    " \"tokens\": {\"input\": 5000, \"output\": 550, \"source\": \"usage\"},"
    " \"throughput\": {\"requests_per_s\": 5, \"output_tokens_per_s\": 55},"
    " \"latency_ms\": {\"ttft\": {\"p50\": 100}, \"tpot\": {\"p50\": 10}, \"itl\": {\"p50\": 10}}}";

/* About 55 output tokens/s, with a ttft of 100 ms. */
static const char *saved(enum shape shape)
{
    struct result *result = made_up_bench(50, 100, 10);
    if (shape == REPEATED) {
        add_run(result, 50, 101, 10);
        add_run(result, 50, 99, 10);
    } else if (shape == SWEPT) {
        add_run(result, 10, 300, 10)->load.concurrency = 8;
    }
    return save_result(result, "base.json");
}

/* A copy in which the member at a dotted path is `value`, or is gone if that is NULL. */
static const char *edited(const char *file, const char *path, const char *value)
{
    cJSON *root = must_read_json(file);
    const char *dot = strrchr(path, '.');
    char *parent_path = text_copy_bytes(path, dot != NULL ? (size_t)(dot - path) : 0);
    cJSON *parent = dot != NULL ? (cJSON *)json_at(root, parent_path) : root;
    const char *key = dot != NULL ? dot + 1 : path;
    if (value != NULL) {
        json_set(parent, key, must_parse(value));
    } else {
        cJSON_DeleteItemFromObjectCaseSensitive(parent, key);
    }
    struct buffer text = {0};
    json_write(&text, root);
    const char *copy = scratch_file("new.json", text.data);
    buffer_free(&text);
    free(parent_path);
    cJSON_Delete(root);
    return copy;
}

static void assert_says(struct program program, enum status status, const char *words)
{
    assert_status(&program, status);
    assert_contains(status == STATUS_USAGE ? program.err : program.out, words);
    program_free(&program);
}

/* The upgrade step for a script that edits figures. */
static const char *figures_alone(const char *file)
{
    char *text = must_read(edited(edited(file, "runs", NULL), "loads", NULL));
    const char *copy = scratch_file("alone.json", text);
    free(text);
    return copy;
}

struct edit {
    const char *path;
    const char *value;
    enum status status;
    const char *words;
};

static void assert_edits(const char *base, const struct edit *edits, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        assert_says(
            program_run("weir compare %s %s", base, edited(base, edits[i].path, edits[i].value)),
            edits[i].status, edits[i].words);
    }
}

TEST(a_figure_that_the_data_do_not_give_is_refused_by_name)
{
    const struct edit edits[] = {
        {"throughput.output_tokens_per_s", "44", STATUS_USAGE,
         "\"throughput.output_tokens_per_s\" is 44, but its runs give 55"},
        {"requests.failed", "9", STATUS_USAGE, "\"requests.failed\" is 9, but its runs give 0"},
        {"requests.outcomes.hang", "9", STATUS_USAGE, "\"requests.outcomes\" is {"},
        {"latency_ms.ttft.p50", "\"slow\"", STATUS_USAGE, "\"latency_ms.ttft.p50\" is \"slow\""},
        {"tokens.source", "\"events\"", STATUS_USAGE, "\"tokens.source\""},
        {"load.concurrency", "3", STATUS_USAGE, "\"load.concurrency\" is 3"},
        {"loads", "[]", STATUS_USAGE, "\"loads\" lists 0"},
        {"loads.0.latency_ms.ttft.p50", "90", STATUS_USAGE, "\"loads[0].latency_ms.ttft.p50\""},
        {"runs.0.duration_s", "1", STATUS_USAGE, "\"runs[0].duration_s\" is 1, but its data give"},
        {"runs.0.data.duration_ns", "1", STATUS_USAGE, "\"runs[0]."},
        {"slo.ttft_s", "0.01", STATUS_USAGE, "requests.good\" is 50, but its data give 0"},
        {"throughput", NULL, STATUS_PASSED, "55.0"},
        {"latency_ms.tpot", "null", STATUS_PASSED, "tpot.p50"},
        {"valid", "false", STATUS_NO_VERDICT, "its file says so"},
        {"runs.0.valid", "false", STATUS_NO_VERDICT, "its file says so"},
        {"invalid_reasons", "[\"too warm\"]", STATUS_NO_VERDICT, "too warm"},
    };
    for (int shape = 0; shape < SHAPE_COUNT; shape++) {
        assert_edits(saved(shape), edits, COUNT_OF(edits));
    }
}

TEST(failures_cannot_be_edited_away)
{
    const char *failed = RELEASED "bench-failed.json";
    const char *none = "{\"sent\": 8, \"ok\": 8, \"failed\": 0, \"outcomes\": {\"ok\": 8}}";
    assert_says(program_run("weir report %s", edited(failed, "requests", none)), STATUS_USAGE,
                "\"requests.ok\" is 8, but its runs give 4");
    assert_says(
        program_run("weir report %s", edited(edited(failed, "checks", "[]"), "exit_code", "0")),
        STATUS_FAILED, "4 of 8 requests failed");
    const char *alone = figures_alone(failed);
    assert_says(program_run("weir report %s", alone), STATUS_FAILED, "4 truncated");
    assert_says(program_run("weir report %s", edited(alone, "requests.failed", "0")), STATUS_USAGE,
                "\"requests.failed\" is 0, but its other counts give 4");
    assert_says(program_run("weir report %s", edited(alone, "requests", none)), STATUS_USAGE,
                "\"failures\" counts 4, but 0 requests failed");
    assert_says(
        program_run("weir report %s", edited(alone, "requests", "{\"sent\": 8, \"ok\": 4}")),
        STATUS_FAILED, "4 of 8 requests failed");
}

TEST(a_plan_rests_on_its_points)
{
    const char *const edits[][3] = {
        {"capacity.requests_per_s", "400", "\"capacity.requests_per_s\" rests on no point"},
        {"capacity.requests_per_s", "null", "\"ending\" rests on no point"},
        {"capacity.output_tokens_per_s", "9", "\"capacity.output_tokens_per_s\" is 9"},
        {"demand.replicas", "1", "\"demand.replicas\" is 1, but its points give 8"},
        {"cost.per_million_tokens", "1", "\"cost.per_million_tokens\" is 1"},
        {"points.1.met", "true", "\"points[1].met\" is true, but its data give an attainment of"},
        {"points.1.requests.good", "1", "\"points[1].requests.good\" is 1"},
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        assert_says(program_run("weir report %s",
                                edited(sample_path("plan.json"), edits[i][0], edits[i][1])),
                    STATUS_USAGE, edits[i][2]);
    }
}

static bool opens(const cJSON *root, struct error *error)
{
    struct result *result = result_from_json(root, error);
    result_destroy(result);
    return result != NULL;
}

/* Raises each number under `item` in turn, and returns how many there were. */
static size_t assert_each_number_is_held(const cJSON *root, cJSON *item, struct random *random)
{
    size_t count = 0;
    for (cJSON *part = item->child; part != NULL; part = part->next) {
        count += assert_each_number_is_held(root, part, random);
    }
    if (!cJSON_IsNumber(item)) {
        return count;
    }
    double value = item->valuedouble;
    struct error error;
    item->valuedouble += 0.01 + value * 0.001 + random_unit(random);
    assert_false(opens(root, &error));
    assert_contains(error.message, item->string);
    item->valuedouble = value;
    return 1;
}

TEST(no_figure_at_any_level_can_be_changed)
{
    static const char *const sections[] = {"load",       "duration_s", "requests", "tokens",
                                           "throughput", "latency_ms", "client"};
    struct random random = random_stream(1, "edits");
    cJSON *root = must_read_json(RELEASED "sweep-repeats.json");
    size_t count = assert_each_number_is_held(root, (cJSON *)json_at(root, "loads"), &random);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        count += assert_each_number_is_held(root, (cJSON *)json_at(root, sections[i]), &random);
        count += assert_each_number_is_held(
            root, (cJSON *)json_at(json_at(root, "runs.2"), sections[i]), &random);
    }
    assert_true(count > 300);
    assert_true(opens(root, &(struct error){0}));
    cJSON_Delete(root);
}

static void assert_bare_edits_count(const char *base)
{
    const struct edit edits[] = {
        {"throughput.output_tokens_per_s", "44", STATUS_FAILED, "to 44.0, -20.0%"},
        {"latency_ms.ttft.p50", "150", STATUS_FAILED, "from 100 ms to 150 ms"},
        {"latency_ms.ttft.p50", "90", STATUS_PASSED, "without their measurements"},
        {"latency_ms.tpot", "null", STATUS_NO_VERDICT, "no such figure"},
        {"requests", "{\"ok\": 41, \"failed\": 9}", STATUS_FAILED, "regression in error_rate"},
        {"requests.outcomes.hang", "9", STATUS_USAGE, "but its other counts give"},
        {"valid", "false", STATUS_NO_VERDICT, "its file says so"},
        {"latency_ms.ttft.p50", "\"slow\"", STATUS_USAGE,
         "\"latency_ms.ttft.p50\" is not a number"},
        {"duration_s", "-1", STATUS_USAGE, "\"duration_s\" is not a number"},
    };
    assert_edits(base, edits, COUNT_OF(edits));
}

TEST(figures_without_their_runs_are_judged_as_stated)
{
    for (int shape = 0; shape < SHAPE_COUNT; shape++) {
        assert_bare_edits_count(figures_alone(saved(shape)));
    }
    assert_says(program_run("weir report %s", edited(RELEASED "sweep-repeats.json", "runs", NULL)),
                STATUS_PASSED, "Of 2 loads, 4 streams gave the highest");
}

TEST(bare_figures_outlive_saving_and_bear_on_gates)
{
    const char *slow = edited(figures_alone(saved(SINGLE)), "latency_ms.ttft.p50", "150");
    assert_says(program_run("weir report %1$s --json %2$s > /dev/null && weir report %2$s", slow,
                            scratch_path("again.json")),
                STATUS_PASSED, "token of 150 ms");
    assert_says(program_run("weir report %s", edited(slow, "requirements", "[\"ttft.p50<120ms\"]")),
                STATUS_FAILED, "measured 150 ms");
    assert_says(program_run("weir report %s", edited(slow, "requirements", "[\"ttft.p60<120ms\"]")),
                STATUS_NO_VERDICT, "no such figure");
}

TEST(an_unmeasured_slo_does_not_pass_by_losing_its_data)
{
    struct result *result = made_up_bench(1, 100, 10);
    result->bench.gate.slo.limit_ns[LATENCY_TPOT] = MS(1);
    result->bench.runs.items->records.items->unmeasured = LATENCY_BIT(LATENCY_TPOT);
    assert_says(program_run("weir report %s", figures_alone(save_result(result, "plain.json"))),
                STATUS_NO_VERDICT, "could be measured for no request");
}

TEST(an_invalid_file_proves_no_slowdown)
{
    const char *base = figures_alone(saved(SINGLE));
    const char *slow = edited(base, "throughput.output_tokens_per_s", "1");
    assert_says(program_run("weir compare %s %s", base, edited(slow, "valid", "false")),
                STATUS_NO_VERDICT, "not valid");
}

TEST(a_shard_without_data_is_not_merged)
{
    const char *shards[2];
    for (int i = 0; i < 2; i++) {
        struct result *result = made_up_bench(5, 100, 10);
        result->bench.shard_index = i;
        result->bench.shard_count = 2;
        shards[i] = save_result(result, i == 0 ? "0.json" : "1.json");
    }
    assert_says(program_run("weir report %s %s", shards[0], figures_alone(shards[1])), STATUS_USAGE,
                "shards are merged from those");
}

TEST(a_file_of_bare_figures_is_enough)
{
    const char *base = scratch_file("minimal.json", minimal_bench);
    assert_bare_edits_count(base);
    assert_says(program_run("weir compare %s %s", base, edited(base, "settings.concurrency", "9")),
                STATUS_USAGE, "the workloads differ");
    assert_says(program_run("weir report %s", edited(base, "requests", NULL)), STATUS_USAGE,
                "\"requests.ok\" is missing");
    assert_says(program_run("weir report %s --html -", base), STATUS_PASSED,
                "55.0 output tokens/s");
    assert_says(program_run("weir report %s %s", base, edited(base, "duration_s", NULL)),
                STATUS_PASSED, "Each of the 2 results passed");
    const char *check = "{\"format\": 1, \"kind\": \"check\", \"checks\": [{\"id\": \"hang/one\", "
                        "\"verdict\": \"fail\", \"summary\": \"it hung\", \"evidence\": {}}]}";
    assert_says(program_run("weir report %s", scratch_file("check.json", check)), STATUS_FAILED,
                "it hung");
    const char *plan = "{\"format\": 1, \"kind\": \"plan\", \"capacity\": {\"requests_per_s\": "
                       "41.5}, \"points\": [{}]}";
    assert_says(program_run("weir report %s --html -", scratch_file("plan.json", plan)),
                STATUS_PASSED, "carries 41.5 requests/s");
}

TEST(the_error_rate_of_a_sweep_is_of_all_its_requests)
{
    struct result *result = made_up_bench(96, 100, 10);
    struct bench_run *run = add_run(result, 2, 100, 10);
    run->load.concurrency = 8;
    add_failure(run, OUTCOME_HANG, "no token");
    add_failure(run, OUTCOME_HANG, "no token");
    cJSON *root = must_read_json(save_result(result, "sweep.json"));
    assert_near(json_at(root, "requests.error_rate")->valuedouble, 0.02, 1e-12);
    cJSON_Delete(root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_figure_that_the_data_do_not_give_is_refused_by_name),
        cmocka_unit_test(failures_cannot_be_edited_away),
        cmocka_unit_test(a_plan_rests_on_its_points),
        cmocka_unit_test(no_figure_at_any_level_can_be_changed),
        cmocka_unit_test(figures_without_their_runs_are_judged_as_stated),
        cmocka_unit_test(bare_figures_outlive_saving_and_bear_on_gates),
        cmocka_unit_test(an_unmeasured_slo_does_not_pass_by_losing_its_data),
        cmocka_unit_test(an_invalid_file_proves_no_slowdown),
        cmocka_unit_test(a_shard_without_data_is_not_merged),
        cmocka_unit_test(a_file_of_bare_figures_is_enough),
        cmocka_unit_test(the_error_rate_of_a_sweep_is_of_all_its_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
