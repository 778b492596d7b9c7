/* Logs, folders, agents, mixes and images, as a dry run shows them. */
#include "bench/workload/spread.h"
#include "lib/base/base64.h"
#include "lib/base/status.h"
#include "lib/measure/statistics.h"
#include "tests/support/program.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <jpeglib.h>

#define DRY_RUN "weir bench 127.0.0.1:0 --dry-run "
#define ASK(text) "\"messages\":[{\"role\":\"user\",\"content\":\"" text "\"}]"

/* An array of the requests. */
static cJSON *requests_of(const char *dataset, const char *options)
{
    struct program run = program_run(DRY_RUN "%s %s %s", dataset != NULL ? "--dataset" : "",
                                     dataset != NULL ? dataset : "", options);
    assert_status(&run, STATUS_PASSED);
    struct text_list lines = {0};
    text_list_split(&lines, run.out, '\n');
    cJSON *requests = cJSON_CreateArray();
    for (size_t i = 0; i < lines.count; i++) {
        cJSON_AddItemToArray(requests, must_parse(lines.items[i]));
    }
    text_list_free(&lines);
    program_free(&run);
    return requests;
}

static const char *text_at(const cJSON *root, const char *path)
{
    assert_true(cJSON_IsString(json_at(root, path)));
    return json_at(root, path)->valuestring;
}

static double number_at(const cJSON *root, const char *path)
{
    return cJSON_GetNumberValue(json_at(root, path));
}

TEST(a_log_is_replayed_at_its_times_with_its_models_however_it_was_written)
{
    static const char *const logs[][2] = {
        {"ms.jsonl", "{\"timestamp\":\"1500\",\"model\":\"b\"," ASK(
                         "two") "}\n"
                                "{\"timestamp\":0,\"model\":\"a\"," ASK("one") "}\n"},
        {"iso.jsonl",
         "{\"time\":\"2025-03-01T23:59:59.5Z\",\"status\":200,\"model\":\"a\"," ASK(
             "one") "}\r\n"
                    "{\"time\":\"2025-03-02T01:00:01+01:00\",\"model\":\"b\"," ASK("two") "}"},
        {"epoch.json",
         "[{\"timestamp\":1740000000.25,\"request\":{\"model\":\"a\"," ASK(
             "one") "}},"
                    "{\"timestamp\":1740000001750,\"request\":{\"model\":\"b\"," ASK("two") "}}]"},
        {"nginx.log", "{\"path\":\"/health\",\"request_body\":\"\"}\n"
                      "{\"ts\":\"1740000000.000\",\"path\":\"/v1/chat/completions?x=1\","
                      "\"request_body\":\"{\\\"model\\\":\\\"a\\\",\\\"messages\\\":[{\\\"role\\\":"
                      "\\\"user\\\",\\\"content\\\":\\\"one\\\"}]}\"}\n"
                      "{\"ts\":1740000001500000000,\"model\":\"b\",\"body\":{" ASK("two") "}}"},
        {"litellm.jsonl",
         "{\"call_type\":\"acompletion\",\"startTime\":1740000000,\"api_key\":\"k\",\"spend\":0.1,"
         "\"model\":\"a\"," ASK("one") "}\n{\"startTime\":1740000001.5,\"messages\":{},"
                                       "\"proxy_server_request\":{\"model\":\"b\"," ASK(
                                           "two") "}}"},
        {"table.csv", "Timestamp;Model;Prompt\n10;a;one\n11,5;b;two\n"},
    };
    cJSON *expected = NULL;
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        cJSON *requests = requests_of(scratch_file(logs[i][0], logs[i][1]), "");
        assert_near(number_at(requests, "1.at_s"), 1.5, 1e-6);
        assert_string_equal(text_at(requests, "0.body.model"), "a");
        assert_string_equal(text_at(requests, "1.body.model"), "b");
        assert_null(json_get(json_at(requests, "0.body"), "max_tokens"));
        expected = expected != NULL ? expected : cJSON_Duplicate(requests, true);
        assert_true(cJSON_Compare(json_at(requests, "0.body"), json_at(expected, "0.body"), true));
        cJSON_Delete(requests);
    }
    cJSON_Delete(expected);
}

TEST(a_log_gives_lengths_and_conversations_and_yields_to_options)
{
    const char *log = scratch_file(
        "log.jsonl",
        "{\"at_s\":0,\"session_id\":7,\"model\":\"a\",\"usage\":{\"completion_tokens\":9}," ASK(
            "1") "}\n"
                 "{\"at_s\":2,\"session_id\":8,\"response\":{\"usage\":{\"output_tokens\":\"5\"}}"
                 "," ASK("2") "}\n"
                              "{\"at_s\":4,\"session_id\":7," ASK("3") "}\n");
    cJSON *requests = requests_of(log, "--speed 2 --model own --session-header X-Id");
    assert_near(number_at(requests, "2.at_s"), 2, 1e-9);
    assert_near(number_at(requests, "0.body.max_tokens"), 9, 0);
    assert_near(number_at(requests, "1.body.max_tokens"), 5, 0);
    assert_string_equal(text_at(requests, "0.body.model"), "own");
    assert_string_equal(text_at(requests, "0.header"), text_at(requests, "2.header"));
    assert_string_not_equal(text_at(requests, "0.header"), text_at(requests, "1.header"));
    cJSON_Delete(requests);
}

TEST(what_was_sent_in_any_api_is_sent_again_as_it_was)
{
    static const char *const apis[] = {"chat --tool-turns 1 --images 1:32x32",
                                       "completions",
                                       "responses --tool-turns 1",
                                       "messages --tool-turns 1",
                                       "embeddings",
                                       "triton"};
    for (size_t i = 0; i < COUNT_OF(apis); i++) {
        const char *log = scratch_path("sent.jsonl");
        struct program first =
            program_run(DRY_RUN "--rate 5 --requests 4 --model m --api %s | tee %s", apis[i], log);
        cJSON *again = requests_of(log, "");
        struct text_list lines = {0};
        text_list_split(&lines, first.out, '\n');
        assert_true(lines.count == 4 && cJSON_GetArraySize(again) == 4);
        for (int line = 0; line < 4; line++) {
            cJSON *sent = must_parse(lines.items[line]);
            const cJSON *resent = cJSON_GetArrayItem(again, line);
            if (!cJSON_Compare(json_at(sent, "body"), json_at(resent, "body"), true)) {
                fail_msg("--api %s, line %d: %s", apis[i], line, lines.items[line]);
            }
            assert_near(number_at(resent, "at_s"), number_at(sent, "at_s"), 1e-6);
            cJSON_Delete(sent);
        }
        text_list_free(&lines);
        cJSON_Delete(again);
        program_free(&first);
    }
}

TEST(a_row_in_another_apis_own_words_goes_to_that_api)
{
    cJSON *requests = requests_of(
        scratch_file("own.jsonl",
                     "{\"timestamp\":0,\"model\":\"a\",\"max_tokens\":7,\"system\":[{"
                     "\"type\":\"text\",\"text\":\"Be brief.\"}]," ASK(
                         "hi") "}\n"
                               "{\"timestamp\":1,\"model\":\"b\",\"instructions\":\"Be brief.\","
                               "\"input\":\"hi\",\"request_id\":\"r\"}\n"),
        "");
    assert_string_equal(text_at(requests, "0.body.system.0.text"), "Be brief.");
    assert_null(json_get(json_at(requests, "0.body"), "stream_options"));
    assert_true(cJSON_IsFalse(json_at(requests, "1.body.store")));
    assert_null(json_get(json_at(requests, "1.body"), "request_id"));
    cJSON_Delete(requests);
}

TEST(a_folder_is_its_files_in_order_and_a_prompt_may_have_any_name)
{
    assert_int_equal(mkdir(scratch_path("set"), 0700), 0);
    assert_int_equal(mkdir(scratch_path("set/data"), 0700), 0);
    scratch_file("set/README.md", "# A dataset\n");
    scratch_file("set/dataset_info.json", "{\"features\":{}}");
    scratch_file("set/data/part-10.csv-export.csv", "id,Question,prompt\n1,third,unused\n");
    scratch_file("set/data/part-2.jsonl", "{\"question\":\"first\",\"context\":\"private\"}\n"
                                          "{\"question\":[\"second\"],\"top_p\":0.5}\n");
    cJSON *requests = requests_of(scratch_path("set"), "--prompt-field question");
    assert_int_equal(cJSON_GetArraySize(requests), 3);
    assert_string_equal(text_at(requests, "0.body.messages.0.content"), "first");
    assert_null(json_get(json_at(requests, "0.body"), "context"));
    assert_near(number_at(requests, "1.body.top_p"), 0.5, 0);
    assert_string_equal(text_at(requests, "2.body.messages.0.content"), "third");
    cJSON_Delete(requests);

    scratch_file("set/data/part-3.jsonl", "{\"question\":\"fine\"}\n{\"query\":\"other\"}\n");
    struct program run =
        program_run(DRY_RUN "--dataset %s --prompt-field question", scratch_path("set"));
    assert_status(&run, STATUS_USAGE);
    assert_contains(run.err, "part-3.jsonl, line 2: the row has no text or messages in `question`; "
                             "it has `query`");
    program_free(&run);
    run = program_run(DRY_RUN "--dataset %s --records %s", scratch_path("set"),
                      scratch_path("set/data/part-2.jsonl"));
    assert_contains(run.err, "would overwrite the input");
    program_free(&run);

    requests = requests_of(scratch_file("deep.jsonl", "{\"a\":{\"b\":[\"no\",\"deep\"]}}"),
                           "--prompt-field a.b.1");
    assert_string_equal(text_at(requests, "0.body.messages.0.content"), "deep");
    cJSON_Delete(requests);
}

TEST(times_that_cannot_be_kept_stop_only_a_replay)
{
    static const char *const cases[][2] = {
        {"{\"timestamp\":0," ASK("a") "}\n{" ASK("b") "}", "line 2: the row has no time"},
        {"{\"timestamp\":\"01/02/2025 10:00:00\"," ASK("a") "}", "the day or the month"},
        {"{\"timestamp\":0.25," ASK("a") "}\n{\"timestamp\":1.5," ASK("b") "}", "`timestamp_s`"},
        {"timestamp,prompt\n45730.4166,a\n45730.4167,b", "count of days"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *log =
            scratch_file(cases[i][0][0] == '{' ? "bad.jsonl" : "bad.csv", cases[i][0]);
        struct program run = program_run(DRY_RUN "--dataset %s", log);
        assert_status(&run, STATUS_USAGE);
        assert_contains(run.err, cases[i][1]);
        program_free(&run);
        cJSON_Delete(requests_of(log, "--concurrency 1"));
    }
}

TEST(an_agent_answers_each_call_over_a_context_that_only_grows)
{
    cJSON *requests = requests_of(NULL, "--concurrency 1 --turns 2 --tool-turns 2 --requests 6 "
                                        "--tool-result-tokens 20 --think-time 1s:3s");
    static const char *const last_roles[] = {"user", "tool", "tool", "user", "tool", "tool"};
    for (int i = 1; i < 6; i++) {
        const cJSON *request = cJSON_GetArrayItem(requests, i);
        const cJSON *messages = json_at(request, "body.messages");
        const cJSON *message = messages->child;
        const cJSON *earlier = NULL;
        cJSON_ArrayForEach (earlier, json_at(request->prev, "body.messages")) {
            assert_true(cJSON_Compare(earlier, message, true));
            message = message->next;
        }
        assert_int_equal(cJSON_GetArraySize(messages), 1 + 2 * i);
        assert_string_equal(text_at(message->next, "role"), last_roles[i]);
        if (i != 3) {
            assert_string_equal(text_at(message, "tool_calls.0.id"),
                                text_at(message->next, "tool_call_id"));
        }
        assert_int_equal(cJSON_GetArraySize(json_at(request, "body.tools")), 3);
        double think_s = number_at(request, "at_s") - number_at(request->prev, "at_s");
        assert_true(think_s > 1 && think_s < 3 && think_s != 2);
    }
    cJSON_Delete(requests);
}

TEST(a_mix_has_its_shares_even_in_a_short_run)
{
    cJSON *requests =
        requests_of(NULL, "--requests 100 --input-tokens 2 --model base=7 --model a=b=2 "
                          "--model lora");
    double base = 0;
    double named = 0;
    const cJSON *request = NULL;
    cJSON_ArrayForEach (request, requests) {
        base += text_equal(text_at(request, "body.model"), "base");
        named += text_equal(text_at(request, "body.model"), "a=b");
    }
    assert_near(base, 70, 3);
    assert_near(named, 20, 3);
    cJSON_Delete(requests);
}

TEST(lengths_have_the_mean_and_the_deviation_that_were_asked_for)
{
    static const char *const shapes[] = {"normal:1000:200", "lognormal:1000:200",
                                         "lognormal:1000:1000"};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct spread spread;
        assert_true(spread_parse_tokens(shapes[i], &spread, &(struct error){0}));
        struct sample sample = {0};
        double below_mean = 0;
        for (int64_t item = 0; item < 50000; item++) {
            int64_t length = spread_draw(&spread, i, "input", item, 0);
            assert_in_range(length, spread.min, spread.max);
            sample_add(&sample, (double)length);
            below_mean += length < 1000;
        }
        double deviation = (double)spread.deviation;
        assert_near(sample.mean, 1000, deviation / 50);
        assert_near(sqrt(sample_variance(&sample)), deviation, deviation / 20);
        /* Half of the logarithm's deviation above its middle. */
        static const double shares[] = {0.5, 0.539, 0.661};
        assert_near(below_mean / sample.count, shares[i], 0.01);
    }
}

TEST(every_image_is_a_new_jpeg_of_the_size_asked_for)
{
    cJSON *requests = requests_of(NULL, "--requests 4 --concurrency 1 --turns 2 --images 2:72x40");
    struct text_list seen = {0};
    const cJSON *request = NULL;
    cJSON_ArrayForEach (request, requests) {
        const cJSON *parts = json_at(json_at(request, "body.messages")->child->prev, "content");
        for (const cJSON *part = parts->child->next; part != NULL; part = part->next) {
            const char *base64 = strchr(text_at(part, "image_url.url"), ',') + 1;
            assert_false(text_list_has(&seen, base64));
            text_list_add(&seen, "%s", base64);
            struct buffer bytes = {0};
            assert_true(base64_decode(&bytes, base64, strlen(base64)));
            struct jpeg_error_mgr errors;
            struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
            jpeg_create_decompress(&jpeg);
            jpeg_mem_src(&jpeg, (const unsigned char *)bytes.data, bytes.length);
            jpeg_read_header(&jpeg, TRUE);
            assert_true(jpeg.image_width == 72 && jpeg.image_height == 40);
            jpeg_start_decompress(&jpeg);
            while (jpeg.output_scanline < jpeg.output_height) {
                jpeg_read_scanlines(&jpeg, &(JSAMPROW){(JSAMPLE[72 * 3]){0}}, 1);
            }
            jpeg_finish_decompress(&jpeg);
            assert_int_equal(errors.num_warnings, 0);
            jpeg_destroy_decompress(&jpeg);
            buffer_free(&bytes);
        }
    }
    assert_int_equal(seen.count, 8);
    text_list_free(&seen);
    cJSON_Delete(requests);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_log_is_replayed_at_its_times_with_its_models_however_it_was_written),
        cmocka_unit_test(a_log_gives_lengths_and_conversations_and_yields_to_options),
        cmocka_unit_test(what_was_sent_in_any_api_is_sent_again_as_it_was),
        cmocka_unit_test(a_row_in_another_apis_own_words_goes_to_that_api),
        cmocka_unit_test(a_folder_is_its_files_in_order_and_a_prompt_may_have_any_name),
        cmocka_unit_test(times_that_cannot_be_kept_stop_only_a_replay),
        cmocka_unit_test(an_agent_answers_each_call_over_a_context_that_only_grows),
        cmocka_unit_test(a_mix_has_its_shares_even_in_a_short_run),
        cmocka_unit_test(lengths_have_the_mean_and_the_deviation_that_were_asked_for),
        cmocka_unit_test(every_image_is_a_new_jpeg_of_the_size_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
