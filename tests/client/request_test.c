/* One request in each API's words. JSON is written with ' for ". */
#include "lib/base/random.h"
#include "lib/client/target/target.h"
#include "tests/support/testing.h"

#define SCHEMA "{\"type\":\"object\"}"

static cJSON *parse_quoted(const char *text)
{
    char *json = text_copy(text);
    for (char *at = json; *at != '\0'; at++) {
        *at = (char)(*at == '\'' ? '"' : *at);
    }
    cJSON *tree = must_parse(json);
    free(json);
    return tree;
}

static void assert_body(const struct request *request, const struct target *target,
                        const char *expected)
{
    struct encoded_request encoded = {0};
    assert_true(request_encode(request, target, &encoded, &(struct error){0}));
    cJSON *body = must_parse(encoded.body.data);
    cJSON *wanted = parse_quoted(expected);
    if (!cJSON_Compare(body, wanted, true)) {
        fail_msg("the body is %s", encoded.body.data);
    }
    cJSON_Delete(wanted);
    cJSON_Delete(body);
    encoded_request_free(&encoded);
}

static const struct request_part parts[] = {{"See"}, {.image_url = "data:image/png;base64,AA=="}};
static const struct request_call calls[] = {{"c", "f", "{\"a\":1}"}, {"d", "f", "{}"}};
static const struct request_message conversation[] = {
    {ROLE_SYSTEM, "Be brief"},
    {ROLE_USER, .parts = parts, .part_count = 2},
    {ROLE_ASSISTANT, .calls = calls, .call_count = 2},
    {ROLE_TOOL, "1", .call_id = "c"},
    {ROLE_TOOL, "2", .call_id = "d"},
};
static const struct request_tool tool = {"f", "Does", SCHEMA};
static const char *const words[] = {"a", "b"};

TEST(a_rich_request_is_written_in_each_api)
{
    struct request request = {
        .stream = true,
        .messages = conversation,
        .message_count = COUNT_OF(conversation),
        .max_tokens = 20,
        .has_temperature = true,
        .tools = &tool,
        .tool_count = 1,
        .tool_choice = TOOL_CHOICE_NAMED,
        .chosen_tool = "f",
        .format = ANSWER_JSON_SCHEMA,
        .schema = SCHEMA,
    };
    assert_body(&request, &(struct target){.dialect = &chat_dialect},
                "{'model':'','stream':true,'stream_options':{'include_usage':true},'max_tokens':20,"
                "'temperature':0,'messages':[{'role':'system','content':'Be brief'},"
                "{'role':'user','content':[{'type':'text','text':'See'},"
                "{'type':'image_url','image_url':{'url':'data:image/png;base64,AA=='}}]},"
                "{'role':'assistant','tool_calls':["
                "{'type':'function','id':'c','function':{'name':'f','arguments':'{\\'a\\':1}'}},"
                "{'type':'function','id':'d','function':{'name':'f','arguments':'{}'}}]},"
                "{'role':'tool','tool_call_id':'c','content':'1'},"
                "{'role':'tool','tool_call_id':'d','content':'2'}],"
                "'tools':[{'type':'function','function':"
                "{'name':'f','description':'Does','parameters':{'type':'object'}}}],"
                "'tool_choice':{'type':'function','function':{'name':'f'}},"
                "'response_format':{'type':'json_schema','json_schema':"
                "{'name':'answer','schema':{'type':'object'},'strict':false}}}");
    assert_body(
        &request, &(struct target){.dialect = &responses_dialect},
        "{'model':'','stream':true,'store':false,'max_output_tokens':20,'temperature':0,"
        "'input':[{'type':'message','role':'system','content':'Be brief'},"
        "{'type':'message','role':'user','content':[{'type':'input_text','text':'See'},"
        "{'type':'input_image','image_url':'data:image/png;base64,AA==','detail':'auto'}]},"
        "{'type':'function_call','call_id':'c','name':'f','arguments':'{\\'a\\':1}'},"
        "{'type':'function_call','call_id':'d','name':'f','arguments':'{}'},"
        "{'type':'function_call_output','call_id':'c','output':'1'},"
        "{'type':'function_call_output','call_id':'d','output':'2'}],"
        "'tools':[{'type':'function','name':'f','description':'Does',"
        "'parameters':{'type':'object'},'strict':false}],"
        "'tool_choice':{'type':'function','name':'f'},'text':{'format':"
        "{'type':'json_schema','name':'answer','schema':{'type':'object'},'strict':false}}}");
    assert_body(
        &request, &(struct target){.dialect = &messages_dialect},
        "{'model':'','stream':true,'max_tokens':20,'temperature':0,'system':'Be brief',"
        "'messages':[{'role':'user','content':[{'type':'text','text':'See'},{'type':'image',"
        "'source':{'type':'base64','media_type':'image/png','data':'AA=='}}]},"
        "{'role':'assistant','content':["
        "{'type':'tool_use','id':'c','name':'f','input':{'a':1}},"
        "{'type':'tool_use','id':'d','name':'f','input':{}}]},"
        "{'role':'user','content':[{'type':'tool_result','tool_use_id':'c','content':'1'},"
        "{'type':'tool_result','tool_use_id':'d','content':'2'}]}],"
        "'tools':[{'name':'f','description':'Does','input_schema':{'type':'object'}}],"
        "'tool_choice':{'type':'tool','name':'f'},"
        "'output_config':{'format':{'type':'json_schema','schema':{'type':'object'}}}}");
}

TEST(a_profile_changes_only_what_weir_added)
{
    struct target target = {.dialect = &chat_dialect,
                            .profile.refused = FEATURE_ADDITIONS | FEATURE_BIT(FEATURE_SEED)};
    struct request request = {NULL, true, "a", .max_tokens = 1, .has_temperature = true};
    assert_body(&request, &target,
                "{'model':'','messages':[{'role':'user','content':'a'}],'stream':true,"
                "'max_completion_tokens':16}");
    request.given = FEATURE_BIT(FEATURE_TEMPERATURE) | FEATURE_BIT(FEATURE_SMALL_CAP);
    assert_body(&request, &target,
                "{'model':'','messages':[{'role':'user','content':'a'}],'stream':true,"
                "'max_completion_tokens':1,'temperature':0}");
    request.has_seed = true;
    struct error error;
    assert_false(request_encode(&request, &target, &(struct encoded_request){0}, &error));
    assert_string_equal(error.message, "the target refuses `seed`");
}

TEST(the_expectation_follows_the_users_members)
{
    static const struct {
        const struct dialect *dialect;
        const char *extra_body;
        struct reply_expectation expect;
    } cases[] = {
        {&chat_dialect, "{}", {NULL, true, 1, 20}},
        {&chat_dialect, "{'max_completion_tokens':5,'n':3,'stream':null}", {NULL, false, 3, 5}},
        {&completions_dialect, "{'prompt':['a','b'],'n':2,'max_tokens':null}", {NULL, true, 4, 0}},
        {&completions_dialect, "{'prompt':[1,2]}", {NULL, true, 1, 20}},
        {&responses_dialect,
         "{'max_output_tokens':7,'max_tokens':9,'text':{'format':{'type':'json_object'}}}",
         {NULL, true, 1, 7, .demands.json_answer = true}},
        {&messages_dialect,
         "{'tools':[],'tool_choice':{'type':'any'},'stop_sequences':['a']}",
         {NULL, true, 1, 20, .demands = {.tool_call = true, .has_stop_strings = true}}},
        {&embeddings_dialect, "{}", {NULL, false, 1, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct target target = {.dialect = cases[i].dialect,
                                .extra_body = parse_quoted(cases[i].extra_body)};
        struct encoded_request encoded = {0};
        assert_true(request_encode(&(struct request){NULL, true, "a", .max_tokens = 20}, &target,
                                   &encoded, &(struct error){0}));
        const struct reply_expectation *wanted = &cases[i].expect;
        assert_int_equal(encoded.expect.stream, wanted->stream);
        assert_int_equal(encoded.expect.choices, wanted->choices);
        assert_int_equal(encoded.expect.max_tokens, wanted->max_tokens);
        assert_int_equal(encoded.expect.demands.json_answer, wanted->demands.json_answer);
        assert_int_equal(encoded.expect.demands.tool_call, wanted->demands.tool_call);
        assert_int_equal(encoded.expect.demands.has_stop_strings, wanted->demands.has_stop_strings);
        encoded_request_free(&encoded);
        target_free(&target);
    }
}

static bool sometimes(struct random *random)
{
    return random_between(random, 0, 5) == 0;
}

static struct request draw_request(struct random *random)
{
    static const struct token_bias bias = {7, 100};
    struct request request = {
        .stream = sometimes(random),
        .max_tokens = (int32_t)random_between(random, 0, 30),
        .other_cap_name = sometimes(random),
        .ignore_eos = sometimes(random),
        .stops = words,
        .stop_count = sometimes(random),
        .has_temperature = sometimes(random),
        .top_p = sometimes(random) ? 0.5 : 0,
        .has_seed = sometimes(random),
        .choices = sometimes(random) ? 2 : 0,
        .logprobs = sometimes(random),
        .biases = &bias,
        .bias_count = sometimes(random),
        .thinking = sometimes(random),
        .tools = &tool,
        .tool_count = sometimes(random),
        .tool_choice = sometimes(random) ? TOOL_CHOICE_REQUIRED : TOOL_CHOICE_DEFAULT,
        .format =
            sometimes(random) ? (enum answer_format)random_between(random, 1, 2) : ANSWER_TEXT,
        .schema = SCHEMA,
        .base64 = sometimes(random),
        .messages = conversation,
        .message_count = sometimes(random) ? COUNT_OF(conversation) : 0,
        .batch = words,
    };
    request.batch_count = request.message_count == 0 && sometimes(random) ? COUNT_OF(words) : 0;
    request.text = request.message_count + request.batch_count == 0 ? "a" : NULL;
    return request;
}

TEST(every_feature_is_sent_or_refused_by_name)
{
    struct random random = {1};
    int sent = 0;
    for (int round = 0; round < 1000; round++) {
        struct request request = draw_request(&random);
        for (size_t i = 0; dialects[i] != NULL; i++) {
            unsigned used = request_features(&request, dialects[i]);
            unsigned lacking = used & ~dialect_features(dialects[i]) & ~FEATURE_ADDITIONS;
            struct encoded_request encoded = {0};
            struct error error;
            if (!request_encode(&request, &(struct target){.dialect = dialects[i]}, &encoded,
                                &error)) {
                assert_true(lacking != 0);
                assert_contains(error.message, feature_name((enum feature)__builtin_ctz(lacking)));
                continue;
            }
            assert_int_equal(lacking, 0);
            cJSON *body = must_parse(encoded.body.data);
            for (int feature = 0; feature < FEATURE_COUNT; feature++) {
                const char *member = dialects[i]->members[feature];
                assert_true(!(used & FEATURE_BIT(feature)) || member == NULL ||
                            json_get(body, member) != NULL);
            }
            sent++;
            cJSON_Delete(body);
            encoded_request_free(&encoded);
        }
    }
    assert_true(sent > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rich_request_is_written_in_each_api),
        cmocka_unit_test(a_profile_changes_only_what_weir_added),
        cmocka_unit_test(the_expectation_follows_the_users_members),
        cmocka_unit_test(every_feature_is_sent_or_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
