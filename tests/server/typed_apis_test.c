/* Responses and Messages over HTTP. The simulator's text depends on the whole prompt, so equal text
 * shows that a request became the same prompt as its twin in chat. */
#include "tests/server/call.h"

#define ASK "'temperature':0,'input':'hello'"
#define CAPPED HELLO ",'max_tokens':999"
#define COUNT_TOKENS MESSAGES "/count_tokens"

static struct test_server server;

#define CHAT_HISTORY                                                                          \
    "'messages':[{'role':'system','content':'be\\nbrief'},{'role':'user','content':'a\\nb'}," \
    "{'role':'assistant','content':'wait','reasoning_content':'hm','tool_calls':["            \
    "{'id':'1','function':{'name':'weather','arguments':'{\\'city\\':\\'Oslo\\'}'}},"         \
    "{'id':'2','function':{'name':'clock','arguments':'{}'}}]},"                              \
    "{'role':'tool','tool_call_id':'1','content':'rain'},{'role':'tool','tool_call_id':'2','" \
    "content':'noon'}]," TWO_TOOLS
#define RESPONSES_HISTORY                                                                          \
    "'instructions':'be\\nbrief','input':[{'role':'user','content':[{'type':'input_text','text':'" \
    "a'},{'type':'input_text','text':'b'}]},"                                                      \
    "{'type':'reasoning','summary':[],'content':[{'type':'reasoning_text','text':'hm'}]},"         \
    "{'type':'message','role':'assistant','content':[{'type':'output_text','text':'wait'}]},"      \
    "{'type':'function_call','call_id':'1','name':'weather','arguments':'{\\'city\\':\\'Oslo\\'}'" \
    "},"                                                                                           \
    "{'type':'function_call','call_id':'2','name':'clock','arguments':'{}'},"                      \
    "{'type':'function_call_output','call_id':'1','output':'rain'},"                               \
    "{'type':'function_call_output','call_id':'2','output':[{'type':'input_text','text':'noon'}]}" \
    "]," FLAT_TOOLS("parameters")
#define MESSAGES_HISTORY                                                                           \
    "'system':[{'type':'text','text':'be'},{'type':'text','text':'brief','cache_control':{'type':" \
    "'ephemeral'}}],"                                                                              \
    "'messages':[{'role':'user','content':'a'},{'role':'user','content':[{'type':'text','text':'"  \
    "b'}]},"                                                                                       \
    "{'role':'assistant','content':[{'type':'thinking','thinking':'hm','signature':'s'},{'type':'" \
    "text','text':'wait'},"                                                                        \
    "{'type':'tool_use','id':'1','name':'weather','input':{'city':'Oslo'}},{'type':'tool_use','"   \
    "id':'2','name':'clock','input':{}}]},"                                                        \
    "{'role':'user','content':[{'type':'tool_result','tool_use_id':'1','content':'rain'},"         \
    "{'type':'tool_result','tool_use_id':'2','content':[{'type':'text','text':'noon'}]}]}]"        \
    "," FLAT_TOOLS("input_schema")

TEST(a_conversation_gives_the_same_answer_in_every_api)
{
    const struct call *chat = post(&server, CHAT, "{'seed':3," CHAT_HISTORY "}");
    int prompt_tokens = integer_at(chat, "usage.prompt_tokens");
    int output_tokens = integer_at(chat, "usage.completion_tokens");
    const struct call *response = post(&server, RESPONSES, "{'seed':3," RESPONSES_HISTORY "}");
    assert_true(chat->text.length > 0);
    assert_string_equal(text_of(response), text_of(chat));
    assert_string_equal(string_at(response, "status"), "completed");
    assert_string_equal(string_at(response, "tools.1.name"), "clock");
    assert_string_equal(string_at(response, "instructions"), "be\nbrief");
    assert_int_equal(integer_at(response, "usage.input_tokens"), prompt_tokens);
    assert_int_equal(integer_at(response, "usage.total_tokens"), prompt_tokens + output_tokens);
    int cached = integer_at(response, "usage.input_tokens_details.cached_tokens");
    assert_in_range(cached, 1, prompt_tokens - 1);

    const struct call *message =
        post(&server, MESSAGES, "{'seed':3,'max_tokens':999," MESSAGES_HISTORY "}");
    assert_string_equal(text_of(message), text_of(chat));
    assert_string_equal(string_at(message, "stop_reason"), "end_turn");
    assert_int_equal(integer_at(message, "usage.cache_read_input_tokens"), cached);
    assert_int_equal(integer_at(message, "usage.input_tokens"), prompt_tokens - cached);
    assert_int_equal(integer_at(message, "usage.output_tokens"), output_tokens);
    assert_int_equal(
        integer_at(post(&server, COUNT_TOKENS, "{" MESSAGES_HISTORY "}"), "input_tokens"),
        prompt_tokens);

    assert_string_equal(
        text_of(post(&server, RESPONSES, "{'seed':3,'stream':true," RESPONSES_HISTORY "}")),
        text_of(chat));
    message =
        post(&server, MESSAGES, "{'seed':3,'stream':true,'max_tokens':999," MESSAGES_HISTORY "}");
    assert_string_equal(text_of(message), text_of(chat));
    assert_int_equal(integer_at(message, "0.message.usage.input_tokens"), prompt_tokens - cached);
}

TEST(reasoning_and_tool_calls_are_those_of_chat)
{
    const struct call *chat = post(&server, CHAT, "{" HELLO "," THINKING "," TWO_TOOLS "}");
    const char *reasoning = string_at(chat, "choices.0.message.reasoning_content");
    const char *arguments = string_at(chat, "choices.0.message.tool_calls.0.function.arguments");
    const struct call *response = post(
        &server, RESPONSES, "{" ASK ",'reasoning':{'effort':'low'}," FLAT_TOOLS("parameters") "}");
    assert_string_equal(string_at(response, "output.0.content.0.text"), reasoning);
    assert_string_equal(string_at(response, "output.1.arguments"), arguments);
    assert_string_not_equal(string_at(response, "output.1.call_id"),
                            string_at(response, "output.2.call_id"));
    const struct call *message =
        post(&server, MESSAGES,
             "{" CAPPED
             ",'thinking':{'type':'enabled','budget_tokens':1024}," FLAT_TOOLS("input_schema") "}");
    assert_string_equal(string_at(message, "content.0.thinking"), reasoning);
    assert_contains(arguments, string_at(message, "content.1.input.city"));
    assert_string_equal(string_at(message, "stop_reason"), "tool_use");

    /* A cap of just the reasoning tokens leaves all the reasoning, and nothing else. */
    int tokens = integer_at(response, "usage.output_tokens_details.reasoning_tokens");
    assert_int_equal(integer_at(message, "usage.output_tokens_details.thinking_tokens"), tokens);
    for (int cap = tokens; cap >= tokens - 3; cap -= 3) {
        response =
            post(&server, RESPONSES,
                 "{" ASK "," THINKING ",'max_output_tokens':%d," FLAT_TOOLS("parameters") "}", cap);
        assert_int_equal(cJSON_GetArraySize(json_at(response->json, "output")), 1);
        assert_int_equal(text_equal(string_at(response, "output.0.content.0.text"), reasoning),
                         cap == tokens);
    }

    message = post(&server, MESSAGES,
                   "{" CAPPED
                   ",'tool_choice':{'type':'auto','disable_parallel_tool_use':true}," FLAT_TOOLS(
                       "input_schema") "}");
    assert_int_equal(cJSON_GetArraySize(json_at(message->json, "content")), 1);
    message = post(&server, MESSAGES,
                   "{" CAPPED "," THINKING
                   ",'thinking':{'type':'disabled'},'tool_choice':{'type':'none'}," FLAT_TOOLS(
                       "input_schema") "}");
    assert_string_equal(string_at(message, "content.0.type"), "text");
}

TEST(each_ending_has_its_name)
{
    const struct call *call = post(&server, RESPONSES, "{" ASK ",'max_output_tokens':9}");
    assert_string_equal(string_at(call, "incomplete_details.reason"), "max_output_tokens");
    assert_int_equal(integer_at(call, "usage.output_tokens"), 9);
    assert_string_equal(
        string_at(post(&server, MESSAGES, "{" HELLO ",'max_tokens':9}"), "stop_reason"),
        "max_tokens");
    assert_string_equal(
        string_at(post(&server, MESSAGES, "{" HELLO "," ENDLESS "}"), "stop_reason"),
        "model_context_window_exceeded");

    call = post(&server, MESSAGES,
                "{" CAPPED ",'logit_bias':{'120':100},'stop_sequences':['y','xx'],'stream':true}");
    assert_string_equal(string_at(call, "1.delta.stop_reason"), "stop_sequence");
    assert_string_equal(string_at(call, "1.delta.stop_sequence"), "xx");
    call = post(&server, MESSAGES,
                "{" HELLO ",'max_tokens':99,'stop_sequences':['~'],'tool_choice':{'type':'any'},"
                "'tools':[{'name':'f','input_schema':{'type':'object','required':['a'],'properties'"
                ":{'a':{'const':'b~'}}}}]}");
    assert_string_equal(string_at(call, "content.0.type"), "tool_use");
    assert_string_equal(string_at(call, "stop_reason"), "stop_sequence");
    call = post(&server, RESPONSES, "{" ASK ",'stop':'e'}");
    assert_string_equal(string_at(call, "status"), "completed");
    assert_string_equal(text_of(call), text_of(post(&server, CHAT, "{" HELLO ",'stop':'e'}")));
}

#define SAYS(content) "'max_tokens':9,'messages':[{'role':'user','content':" content "}]"

TEST(what_cannot_be_honoured_is_refused_by_name)
{
    static const char *const cases[][3] = {
        {RESPONSES, "'input':[]", "input"},
        {RESPONSES, "'input':[{'role':'tool','content':'a'}]", "input"},
        {RESPONSES, "'input':[{'role':'user'}]", "input"},
        {RESPONSES, "'input':[{'role':'user','content':[{'type':'input_image'}]}]", "input"},
        {RESPONSES, "'input':[{'type':'item_reference','id':'a'}]", "input"},
        {RESPONSES, "'input':[{'type':'function_call','name':'f'}]", "input"},
        {RESPONSES, "'input':[{'type':'function_call_output','output':'a'}]", "input"},
        {RESPONSES, ASK ",'instructions':[]", "instructions"},
        {RESPONSES, ASK ",'previous_response_id':'resp_1'", "previous_response_id"},
        {RESPONSES, ASK ",'conversation':'c'", "conversation"},
        {RESPONSES, ASK ",'store':true", "store"},
        {RESPONSES, ASK ",'background':true", "background"},
        {RESPONSES, ASK ",'truncation':'auto'", "truncation"},
        {RESPONSES, ASK ",'text':{'format':{'type':'grammar'}}", "text.format"},
        {RESPONSES, ASK ",'text':'json'", "text"},
        {RESPONSES, ASK ",'include':['message.output_text.logprobs']", "include"},
        {RESPONSES, ASK ",'top_logprobs':2", "top_logprobs"},
        {RESPONSES, ASK ",'n':2", "n"},
        {RESPONSES, ASK ",'reasoning':{'effort':'some'}", "reasoning.effort"},
        {RESPONSES, ASK ",'reasoning':{'summary':'detailed'}", "reasoning.summary"},
        {RESPONSES, ASK ",'max_output_tokens':0", "max_output_tokens"},
        {RESPONSES, ASK ",'tools':[{'type':'web_search'}]", "tools"},
        {RESPONSES,
         ASK ",'tools':[{'type':'function','name':'f','strict':true,'parameters':{'type':'tree'}}]",
         "tools"},
        {RESPONSES, ASK ",'tool_choice':'required'", "tool_choice"},
        {MESSAGES, HELLO, "max_tokens"},
        {MESSAGES, "'max_tokens':9", "messages"},
        {MESSAGES, SAYS("null"), "messages"},
        {MESSAGES, SAYS("[{'type':'image'}]"), "messages"},
        {MESSAGES, SAYS("[{'type':'tool_result'}]"), "messages"},
        {MESSAGES, SAYS("[{'type':'tool_use','id':'1','name':'f','input':{}}]"), "messages"},
        {MESSAGES, SAYS("'a'},{'role':'assistant','content':'b'"), "messages"},
        {MESSAGES, CAPPED ",'system':7", "system"},
        {MESSAGES, CAPPED ",'stop_sequences':['']", "stop_sequences"},
        {MESSAGES, CAPPED ",'thinking':{'type':'between_tools'}", "thinking"},
        {MESSAGES, CAPPED ",'thinking':{'type':'adaptive','display':'omitted'}",
         "thinking.display"},
        {MESSAGES, CAPPED ",'output_config':{'format':{'type':'json_schema'}}",
         "output_config.format"},
        {MESSAGES, CAPPED ",'container':'c'", "container"},
        {MESSAGES, CAPPED ",'tool_choice':{'type':'any'}", "tool_choice"},
        {MESSAGES, CAPPED ",'tool_choice':'auto'", "tool_choice"},
        {MESSAGES, CAPPED ",'tools':[{'type':'bash_20250124','name':'bash'}]", "tools"},
        {COUNT_TOKENS, "'messages':[]", "messages"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct call *call = post(&server, cases[i][0], "{%s}", cases[i][1]);
        char *start = text_format("%s: ", cases[i][2]);
        if (call->status != 400 || !text_starts_with(string_at(call, "error.message"), start)) {
            fail_msg("%s got %d %s", cases[i][1], call->status, call->body.data);
        }
        free(start);
        bool is_openai = text_equal(cases[i][0], RESPONSES);
        assert_string_equal(string_at(call, is_openai ? "error.param" : "type"),
                            is_openai ? cases[i][2] : "error");
    }
    assert_int_equal(
        post(&server, RESPONSES,
             "{" ASK ",'store':false,'include':['reasoning.encrypted_content'],'text':{'format':{'"
             "type':'text'}},'reasoning':{'summary':'auto'},'user':'u','tools':null}")
            ->status,
        200);
    assert_string_equal(
        string_at(post(&server, RESPONSES, "{" ASK ",'metadata':{'a':'%05000000d'}}", 0),
                  "error.param"),
        "metadata");
    assert_int_equal(post(&server, MESSAGES, "{" SAYS("'%03000d'") "}", 0)->status, 400);
    assert_true(integer_at(post(&server, COUNT_TOKENS, "{" SAYS("'%03000d'") "}", 0),
                           "input_tokens") > 2048);
}

TEST(errors_have_the_shape_of_their_api)
{
    assert_string_equal(string_at(post(&server, MESSAGES, "{'model':'other'}"), "error.type"),
                        "not_found_error");
    assert_string_equal(string_at(post(&server, MESSAGES "/batches", "{}"), "error.type"),
                        "not_found_error");
    assert_string_equal(string_at(get(&server, MESSAGES), "type"), "error");
    stop_server(&server);

    server = test_server_start("--api-key k --max-running 2 --max-queue 0 --drain-timeout 0");
    assert_string_equal(string_at(post(&server, MESSAGES, "{}"), "error.type"),
                        "authentication_error");
    assert_contains(
        string_at(call_finish(call_post(call_open(&server), MESSAGES, "x-api-key: j\r\n", "{}")),
                  "error.message"),
        "wrong");
    struct call *message = call_await(call_post(call_open(&server), MESSAGES, "X-Api-Key: k\r\n",
                                                "{" HELLO "," ENDLESS ",'stream':true}"),
                                      "text_delta");
    struct call *response = call_await(call_post(call_open(&server), RESPONSES, "x-api-key: k\r\n",
                                                 "{" ASK "," ENDLESS ",'stream':true}"),
                                       "text.delta");
    assert_string_equal(
        string_at(call_finish(call_post(call_open(&server), MESSAGES, "Authorization: Bearer k\r\n",
                                        "{" CAPPED "}")),
                  "error.type"),
        "rate_limit_error");
    test_server_stop(&server);
    assert_string_equal(json_at(event_from_end(call_finish(message), 0), "error.type")->valuestring,
                        "overloaded_error");
    assert_string_equal(
        json_at(event_from_end(call_finish(response), 1), "error.code")->valuestring, "aborted");
    assert_string_equal(json_at(event_from_end(response, 0), "response.status")->valuestring,
                        "failed");
    calls_close();
}

static int start_server(void **state UNUSED)
{
    server = test_server_start(FAST "--max-context 2048");
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_conversation_gives_the_same_answer_in_every_api),
        cmocka_unit_test(reasoning_and_tool_calls_are_those_of_chat),
        cmocka_unit_test(each_ending_has_its_name),
        cmocka_unit_test(what_cannot_be_honoured_is_refused_by_name),
        cmocka_unit_test(errors_have_the_shape_of_their_api),
    };
    return cmocka_run_group_tests(tests, start_server, NULL);
}
