#include "lib/client/reply/schema.h"
#include "lib/client/target/target.h"
#include "tests/support/chunks.h"
#include "tests/support/testing.h"

#include <glob.h>
#include <string.h>

#define QUOTE "\\\""
#define CALL(arguments)                                                                          \
    DELTA("\"tool_calls\":[{\"index\":0,\"function\":{\"name\":\"f\",\"arguments\":\"" arguments \
          "\"}}]")
#define MORE(arguments) \
    DELTA("\"tool_calls\":[{\"index\":0,\"function\":{\"arguments\":\"" arguments "\"}}]")
#define USAGE(members) CHUNK("\"choices\":[],\"usage\":{" members "}")
#define OBJECT "\"response_format\":{\"type\":\"json_object\"}"
#define SCHEMA                                                                    \
    "\"response_format\":{\"type\":\"json_schema\",\"json_schema\":{\"schema\":{" \
    "\"type\":\"object\",\"required\":[\"a\"],\"properties\":{\"a\":{\"type\":\"integer\"}}}}}"

static void assert_shortfall(const char *members, int32_t least_input, const char *stream,
                             const char *expected)
{
    char *text = text_format("{%s}", members);
    cJSON *body = must_parse(text);
    struct encoded_request encoded = {0};
    assert_true(
        request_encode(&(struct request){&chat_dialect, true, .max_tokens = 50, .members = body},
                       &(struct target){0}, &encoded, &(struct error){0}));
    encoded.expect.demands.min_input_tokens = least_input;
    struct reply *reply = reply_create(&encoded.expect, NULL, NULL);
    reply_feed(reply, stream, strlen(stream), 1);
    reply_end(reply, true, 2);
    const char *shortfall = reply_facts(reply)->shortfall;
    if (shortfall == NULL && reply_account(reply, 0, -1).doubt == DOUBT_WORK_UNDONE) {
        shortfall = "in doubt";
    }
    if (expected == NULL ? shortfall != NULL : shortfall == NULL || !strstr(shortfall, expected)) {
        fail_msg("%s, for %s and:\n%s", shortfall != NULL ? shortfall : "fulfilled", members,
                 stream);
    }
    reply_destroy(reply);
    encoded_request_free(&encoded);
    cJSON_Delete(body);
    free(text);
}

TEST(tool_arguments_must_be_json_unless_they_were_cut)
{
    static const char *const cases[][2] = {
        {CALL("{" QUOTE "a") MORE(QUOTE ":1}") FINISH("tool_calls"), NULL},
        {CALL("") FINISH("tool_calls"), NULL},
        {CALL("{" QUOTE "a") FINISH("length"), NULL},
        {CALL("{" QUOTE "a") FINISH("tool_calls") USAGE("\"completion_tokens\":50"), NULL},
        {CALL("{" QUOTE "a") FINISH("tool_calls") USAGE("\"completion_tokens\":9"), "not JSON"},
        {CALL("{}") MORE("{}") FINISH("stop"), "not JSON"},
        {CALL("city is Paris") FINISH("length"), "not JSON"},
        {CALL("{a:1}") FINISH("function_call"), "not JSON"},
        {MORE("{}") FINISH("tool_calls"), "has no name"},
        {TEXT("No need.") FINISH("stop"), NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_shortfall("\"tools\":[]", 0, cases[i][0], cases[i][1]);
    }
    const char *required = "\"tools\":[],\"tool_choice\":\"required\"";
    assert_shortfall(required, 0, TEXT("No need.") END, "none came");
    assert_shortfall(required, 0, TEXT("No need.") FINISH("eos"), "none came");
    assert_shortfall("\"tools\":[],\"tool_choice\":\"required\",\"stop\":\"!\"", 0,
                     TEXT("No need.") END, "in doubt");
    assert_shortfall(required, 0, TEXT("Let me") FINISH("length"), NULL);
}

TEST(an_answer_to_a_schema_must_have_its_shape_unless_it_was_cut)
{
    static const char *const cases[][3] = {
        {SCHEMA, DELTA("\"reasoning\":\"Hm.\"") TEXT("\\n{" QUOTE "a" QUOTE) TEXT(":1}") END, NULL},
        {SCHEMA, TEXT(" {" QUOTE "a") FINISH("length"), NULL},
        {SCHEMA, TEXT("{") FINISH("content_filter"), NULL},
        {SCHEMA, FINISH("length"), NULL},
        {SCHEMA ",\"stop\":[\":\"]", TEXT("{" QUOTE "a" QUOTE) END, "in doubt"},
        {SCHEMA ",\"stop\":[\":\"]",
         TEXT("{") CHOICE("\"finish_reason\":\"stop\",\"stop_reason\":\":\""), NULL},
        {SCHEMA ",\"stop\":[\"!\"]", TEXT("{" QUOTE "a" QUOTE ":1}") END, NULL},
        {SCHEMA ",\"stop\":[\":\"]", TEXT("Prose") END, "is not JSON"},
        {SCHEMA, TEXT("{") FINISH("end_turn"), "is not JSON"},
        {SCHEMA, TEXT("{") FINISH("STOP"), "is not JSON"},
        {SCHEMA, TEXT("{") FINISH("recitation"), "in doubt"},
        {SCHEMA, TEXT("{") FINISH("max_tokens") USAGE("\"completion_tokens\":50"), NULL},
        {SCHEMA, DELTA("\"refusal\":\"No.\"") END, NULL},
        {SCHEMA, CALL("{}") FINISH("tool_calls"), NULL},
        {SCHEMA, TEXT("Sure, here it is") END, "is not JSON"},
        {SCHEMA, TEXT("the answer goes on and") FINISH("length"), "is not JSON"},
        {SCHEMA, TEXT("{" QUOTE "a") END, "is not JSON"},
        {SCHEMA, TEXT("{}") END, "lacks a member"},
        {SCHEMA, TEXT("{" QUOTE "a" QUOTE ":1.5}") END, "another type"},
        {OBJECT, TEXT("{}") END, NULL},
        {OBJECT, TEXT("```json") END, "is not JSON"},
        {"\"guided_json\":{\"type\":\"string\"}", TEXT(QUOTE "abc") FINISH("length"), NULL},
        {"\"response_format\":{\"type\":\"text\"}", TEXT("Prose.") END, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_shortfall(cases[i][0], 0, cases[i][1], cases[i][2]);
    }
}

TEST(a_prompt_was_cut_only_if_even_the_cache_cannot_explain_its_count)
{
    static const char *const cases[][2] = {
        {END, NULL},
        {FINISH("stop") USAGE("\"prompt_tokens\":1000"), NULL},
        {FINISH("stop") USAGE("\"prompt_tokens\":0,\"completion_tokens\":1"), NULL},
        {FINISH("stop")
             USAGE("\"prompt_tokens\":9,\"prompt_tokens_details\":{\"cached_tokens\":992}"),
         NULL},
        {FINISH("stop") USAGE("\"prompt_tokens\":512"), "cut the prompt"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_shortfall("\"n\":1", 1000, cases[i][0], cases[i][1]);
    }
}

TEST(no_valid_value_of_the_json_schema_test_suite_is_refused)
{
    char *pattern = text_format("%s/*.json", test_data_path("json-schema"));
    glob_t paths;
    assert_int_equal(glob(pattern, 0, NULL, &paths), 0);
    int refused = 0;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        cJSON *groups = must_read_json(paths.gl_pathv[i]);
        for (const cJSON *group = groups->child; group != NULL; group = group->next) {
            const cJSON *test = NULL;
            cJSON_ArrayForEach (test, json_get(group, "tests")) {
                const char *breach = schema_find_breach(
                    json_get(group, "schema"), cJSON_GetObjectItemCaseSensitive(test, "data"));
                refused += breach != NULL;
                if (breach != NULL && json_get_bool(test, "valid", false)) {
                    fail_msg("%s: %s", json_get_text(group, "description"), breach);
                }
            }
        }
        cJSON_Delete(groups);
    }
    assert_true(refused > 100);
    globfree(&paths);
    free(pattern);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tool_arguments_must_be_json_unless_they_were_cut),
        cmocka_unit_test(an_answer_to_a_schema_must_have_its_shape_unless_it_was_cut),
        cmocka_unit_test(a_prompt_was_cut_only_if_even_the_cache_cannot_explain_its_count),
        cmocka_unit_test(no_valid_value_of_the_json_schema_test_suite_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
