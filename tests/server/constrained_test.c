/* Response formats, strict tools and forced calls in each API, on the simulator. */
#include "tests/server/call.h"

#include <string.h>

#define SCHEMA                                                                                \
    "{'type':'object','properties':{'n':{'type':'integer','minimum':500,'maximum':509},'s':{" \
    "'type':'string'}},'required':['n','s'],'additionalProperties':false}"
#define FORMAT "'response_format':{'type':'json_schema','json_schema':{'schema':" SCHEMA "}}"
#define TOOLS(strict)                                                         \
    "'tools':[{'type':'function','function':{'name':'first','strict':" strict \
    ",'parameters':" SCHEMA                                                   \
    "}},{'type':'function','function':{'name':'second','parameters':" SCHEMA "}}]"
#define FLAT(schema_key) "'tools':[{'name':'first'},{'name':'second','" schema_key "':" SCHEMA "}]"
#define CALL "choices.0.message.tool_calls.0.function."

static struct test_server server;

/* The simulator's own arguments have numbers below 100, so only a mask gives this. */
static void assert_fits(const char *text)
{
    struct error error;
    cJSON *value = json_parse(text, strlen(text), &error);
    if (cJSON_GetArraySize(value) != 2 || json_get_text(value, "s") == NULL ||
        json_get_integer(value, "n", 0) / 10 != 50) {
        fail_msg("this does not fit the schema: %s", text);
    }
    cJSON_Delete(value);
}

TEST(every_api_gives_the_same_value)
{
    const struct call *chat = post(&server, CHAT, "{" HELLO "," FORMAT "}");
    assert_fits(text_of(chat));
    assert_string_equal(string_at(chat, "choices.0.finish_reason"), "stop");
    const struct call *others[] = {
        post(&server, CHAT, "{" HELLO "," STREAMED "," FORMAT "}"),
        post(&server, RESPONSES,
             "{'input':'hello','temperature':0,'text':{'format':{'type':'json_schema','name':'a',"
             "'schema':" SCHEMA "}}}"),
        post(&server, MESSAGES,
             "{" HELLO ",'max_tokens':500,'output_config':{'format':{'type':'json_schema',"
             "'schema':" SCHEMA "}}}"),
    };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_string_equal(text_of(others[i]), text_of(chat));
    }
    assert_string_equal(string_at(others[1], "text.format.type"), "json_schema");
    assert_fits(text_of(post(&server, COMPLETIONS, "{'prompt':'a','max_tokens':500," FORMAT "}")));
    assert_int_equal(post(&server, GENERATE, "{'text_input':'a'," FORMAT "}")->status, 400);
}

TEST(other_options_cannot_spoil_the_value)
{
    static const char *const options[] = {
        "'temperature':2",
        "'min_tokens':400",
        "'top_k':2,'top_p':0.5,'min_p':0.5",
        "'presence_penalty':1,'repetition_penalty':1.2",
        "'logit_bias':{'123':-100,'125':-100,'34':-100,'258':100},'stop_token_ids':[256]",
        THINKING,
    };
    for (int seed = 0; seed < 5 * (int)COUNT_OF(options); seed++) {
        const struct call *call = post(
            &server, CHAT,
            "{'messages':[{'role':'user','content':'%d'}],'seed':%d,'max_tokens':600,%s," FORMAT
            "}",
            seed, seed, options[seed % COUNT_OF(options)]);
        if (text_equal(string_at(call, "choices.0.finish_reason"), "stop")) {
            assert_fits(text_of(call));
        } else {
            assert_contains(options[seed % COUNT_OF(options)],
                            "'34':-100"); /* a string is endless */
        }
    }
}

TEST(ignore_eos_goes_on_freely_after_the_value)
{
    const struct call *whole = post(&server, CHAT, "{" HELLO "," FORMAT "}");
    const struct call *longer =
        post(&server, CHAT, "{" HELLO "," FORMAT ",'ignore_eos':true,'max_tokens':300}");
    assert_true(text_starts_with(text_of(longer), text_of(whole)));
    assert_true(longer->text.length > whole->text.length + 300);
    assert_string_equal(string_at(longer, "choices.0.finish_reason"), "length");
}

TEST(a_named_tool_is_called_once_in_every_api)
{
    const struct call *chat =
        post(&server, CHAT,
             "{" HELLO
             "," TOOLS("false") ",'tool_choice':{'type':'function','function':{'name':'second'}}}");
    assert_int_equal(cJSON_GetArraySize(json_at(chat->json, "choices.0.message.tool_calls")), 1);
    assert_string_equal(string_at(chat, CALL "name"), "second");
    assert_fits(string_at(chat, CALL "arguments"));
    const struct call *response =
        post(&server, RESPONSES,
             "{'input':'a','seed':1," FLAT(
                 "parameters") ",'tool_choice':{'type':'function','name':'second'}}");
    assert_fits(string_at(response, "output.0.arguments"));
    const struct call *message =
        post(&server, MESSAGES,
             "{" HELLO ",'max_tokens':500," FLAT(
                 "input_schema") ",'tool_choice':{'type':'tool','name':'second'}}");
    assert_int_equal(integer_at(message, "content.0.input.n") / 10, 50);
    assert_string_equal(string_at(message, "stop_reason"), "tool_use");
}

TEST(open_requests_share_a_grammar_and_its_memory)
{
    enum {
        REQUESTS = 40 /* with a grammar each, they would take more than twice the budget */
    };
    struct test_server small = test_server_start("--ttft 0 --itl 5ms --request-memory 64");
    for (int i = 0; i < REQUESTS; i++) {
        call_await(start(&small, CHAT, "{" HELLO "," ENDLESS ",'stream':true," FORMAT "}"),
                   "data:");
    }
    assert_int_equal(metric(&small, RUNNING), REQUESTS);
    const struct call *other =
        post(&small, CHAT,
             "{" HELLO
             ",'response_format':{'type':'json_schema','json_schema':{'schema':{'const':7}}}}");
    assert_string_equal(text_of(other), "7");
    stop_server(&small);
}

#define AFTER_A_RESULT \
    "'messages':[{'role':'user','content':'a'},{'role':'tool','content':'b'}],'temperature':0"

TEST(a_call_is_forced_only_when_required)
{
    const struct call *words = post(&server, CHAT, "{" AFTER_A_RESULT "," TOOLS("true") "}");
    assert_string_equal(string_at(words, "choices.0.finish_reason"), "stop");
    assert_true(words->text.length > 100);
    assert_fits(text_of(post(&server, CHAT, "{" AFTER_A_RESULT "," TOOLS("true") "," FORMAT "}")));
    const struct call *forced =
        post(&server, CHAT, "{" AFTER_A_RESULT "," TOOLS("false") ",'tool_choice':'required'}");
    assert_string_equal(string_at(forced, "choices.0.finish_reason"), "tool_calls");
    assert_fits(string_at(forced, CALL "arguments"));
    const struct call *chosen = post(&server, CHAT, "{" HELLO "," THINKING "," TOOLS("true") "}");
    assert_true(strlen(string_at(chosen, "choices.0.message.reasoning_content")) > 10);
    assert_fits(string_at(chosen, CALL "arguments"));
}

#define ODD_TOOL(strict)                                                                \
    "'tool_choice':'required','tools':[{'function':{'name':'odd','strict':" strict ",'" \
    "parameters':{'type':'object','unevaluatedProperties':{'type':'null'}}}}]"

TEST(a_keyword_that_cannot_be_kept_is_refused_where_it_was_demanded)
{
    const struct call *strict = post(&server, CHAT, "{" HELLO "," ODD_TOOL("true") "}");
    assert_string_equal(string_at(strict, "error.param"), "tools");
    assert_contains(string_at(strict, "error.message"), "odd");
    assert_contains(string_at(strict, "error.message"), "unevaluatedProperties");
    assert_string_equal(
        string_at(post(&server, CHAT, "{" HELLO "," ODD_TOOL("false") "}"), CALL "name"), "odd");
    const struct call *format =
        post(&server, CHAT,
             "{" HELLO "," TWO_TOOLS
             ",'response_format':{'type':'json_schema','json_schema':{'schema':false}}}");
    assert_string_equal(string_at(format, "error.param"), "response_format");
    assert_string_equal(string_at(format, "error.code"), "invalid_json_schema");
}

TEST(a_schema_whose_masks_cost_too_much_fails_its_request)
{
    struct buffer options = {0};
    for (int i = 0; i < 20000; i++) {
        buffer_printf(&options, "{'type':'string','minLength':40,'maxLength':%d},", 40 + i);
    }
    const struct call *call =
        post(&server, CHAT,
             "{" HELLO ",'response_format':{'type':'json_schema','json_schema':"
             "{'schema':{'anyOf':[%sfalse]}}}}",
             options.data);
    assert_int_equal(call->status, 400);
    assert_contains(string_at(call, "error.message"), "too many alternatives open");
    buffer_free(&options);
}

static int start_server(void **state UNUSED)
{
    server = test_server_start(FAST "--max-context 2048");
    return 0;
}

static int end_server(void **state UNUSED)
{
    await_idle(&server);
    stop_server(&server);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_api_gives_the_same_value),
        cmocka_unit_test(other_options_cannot_spoil_the_value),
        cmocka_unit_test(ignore_eos_goes_on_freely_after_the_value),
        cmocka_unit_test(a_named_tool_is_called_once_in_every_api),
        cmocka_unit_test(open_requests_share_a_grammar_and_its_memory),
        cmocka_unit_test(a_call_is_forced_only_when_required),
        cmocka_unit_test(a_keyword_that_cannot_be_kept_is_refused_where_it_was_demanded),
        cmocka_unit_test(a_schema_whose_masks_cost_too_much_fails_its_request),
    };
    return cmocka_run_group_tests(tests, start_server, end_server);
}
