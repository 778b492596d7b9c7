/* What each endpoint and each of its options does, on one simulator. */
#include "lib/base/base64.h"
#include "lib/base/utf8.h"
#include "tests/server/call.h"

#include <string.h>

static struct test_server server;

static void assert_joined(const struct call *call, int choice, const char *path, const char *text)
{
    char *joined = join_events(call, choice, path);
    assert_string_equal(joined, text);
    free(joined);
}

TEST(a_stream_says_what_the_plain_reply_says)
{
    const struct call *plain = post(&server, CHAT, "{" HELLO "}");
    const struct call *stream = post(&server, CHAT, "{" HELLO "," STREAMED "}");
    assert_string_equal(string_at(plain, "object"), "chat.completion");
    assert_string_equal(string_at(plain, "choices.0.finish_reason"), "stop");
    assert_string_equal(string_at(plain, "system_fingerprint"), "simulated");
    assert_contains(stream->head.data, "Content-Type: text/event-stream");
    assert_string_equal(string_at(stream, "0.object"), "chat.completion.chunk");
    assert_string_equal(string_at(stream, "0.choices.0.delta.role"), "assistant");
    assert_string_not_equal(string_at(stream, "0.id"), string_at(plain, "id"));
    assert_true(plain->text.length > 100);
    assert_string_equal(text_of(stream), text_of(plain));
    assert_lacks(stream->body.data, UTF8_REPLACEMENT);
    assert_joined(stream, 0, "choices.0.finish_reason", "stop");
    assert_string_equal(event_from_end(stream, 0)->valuestring, "[DONE]");

    int total = integer_at(plain, "usage.total_tokens");
    assert_int_equal(total, integer_at(plain, "usage.prompt_tokens") +
                                integer_at(plain, "usage.completion_tokens"));
    assert_int_equal(json_at(event_from_end(stream, 1), "usage.total_tokens")->valueint, total);
    assert_int_equal(cJSON_GetArraySize(json_at(event_from_end(stream, 1), "choices")), 0);
}

TEST(a_stream_has_usage_only_as_asked)
{
    assert_lacks(post(&server, CHAT, "{" HELLO ",'stream':true}")->body.data, "usage");
    const struct call *running =
        post(&server, CHAT,
             "{" HELLO ",'stream':true,'stream_options':{'include_usage':true,"
             "'continuous_usage_stats':true}}");
    assert_int_equal(integer_at(running, "1.usage.completion_tokens"), 1);
    assert_int_equal(integer_at(running, "2.usage.completion_tokens"), 2);
}

TEST(lengths_are_held)
{
    static const struct {
        const char *options;
        int tokens;
    } cases[] = {
        {"'max_tokens':7", 7},
        {"'max_completion_tokens':9", 9},
        {"'max_tokens':5,'max_completion_tokens':9", 5},
        {"'max_tokens':400,'ignore_eos':true", 400},
        {"'max_tokens':400,'min_tokens':400", 400},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct call *reply = post(&server, CHAT, "{" HELLO ",%s}", cases[i].options);
        assert_int_equal(integer_at(reply, "usage.completion_tokens"), cases[i].tokens);
        assert_string_equal(string_at(reply, "choices.0.finish_reason"), "length");
    }
    assert_int_equal(
        integer_at(post(&server, COMPLETIONS, "{'prompt':'a'}"), "usage.completion_tokens"), 16);
    const struct call *uncapped = post(&server, CHAT, "{" HELLO ",'ignore_eos':true}");
    assert_int_equal(integer_at(uncapped, "usage.total_tokens"), 2048);
    assert_string_equal(string_at(uncapped, "choices.0.finish_reason"), "length");
}

TEST(a_stop_string_across_tokens_is_withheld)
{
    const char *whole = text_of(post(&server, CHAT, "{" HELLO "}"));
    const char *second_word = strchr(whole + 1, ' ');
    assert_non_null(second_word);
    int before = (int)(second_word - whole) - 1;
    const char *stop = whole + before;
    const struct call *stopped =
        post(&server, CHAT, "{" HELLO "," STREAMED ",'stop':['#','%.3s']}", stop);
    assert_int_equal(stopped->text.length, before);
    assert_joined(stopped, 0, "choices.0.finish_reason", "stop");
    assert_int_equal(json_at(event_from_end(stopped, 1), "usage.completion_tokens")->valueint, 2);

    const struct call *included =
        post(&server, CHAT, "{" HELLO ",'stop':'%.3s','include_stop_str_in_output':true}", stop);
    assert_int_equal(included->text.length, before + 3);
    const struct call *missed =
        post(&server, CHAT, "{" HELLO "," STREAMED ",'stop':'%.3s#'}", stop);
    assert_string_equal(text_of(missed), whole);
}

TEST(a_stop_token_ends_the_answer_even_with_ignore_eos)
{
    const struct call *reply = post(
        &server, CHAT, "{" HELLO ",'logit_bias':{'120':100},'stop_token_ids':[120]," ENDLESS "}");
    assert_string_equal(text_of(reply), "");
    assert_string_equal(string_at(reply, "choices.0.finish_reason"), "stop");
}

static const char *sampled(const char *options)
{
    return text_of(post(&server, COMPLETIONS, "{'prompt':'a','max_tokens':200,%s}", options));
}

TEST(sampling_options_take_effect)
{
    const char *greedy = sampled("'temperature':0");
    assert_string_equal(sampled("'seed':1"), sampled("'seed':1"));
    assert_string_not_equal(sampled("'seed':1"), greedy);
    assert_string_not_equal(sampled("'seed':9007199254740992"), sampled("'seed':9007199254740993"));
    assert_string_not_equal(sampled("'top_k':-1"), sampled("'top_k':-1"));
    assert_string_equal(sampled("'top_k':1"), greedy);
    assert_string_equal(sampled("'top_p':0.001"), greedy);
    assert_string_equal(sampled("'min_p':1"), greedy);
    assert_string_not_equal(sampled("'temperature':0,'presence_penalty':2"), greedy);
    assert_string_not_equal(sampled("'temperature':0,'frequency_penalty':2"), greedy);
    assert_string_not_equal(sampled("'temperature':0,'repetition_penalty':2"), greedy);
    assert_true(text_starts_with(sampled("'logit_bias':{'120':100}"), "xxxxxxxx"));
    assert_string_equal(sampled("'temperature':0,'early_stopping':true,'user':'u'"), greedy);
    assert_string_equal(sampled("'temperature':0,'best_of':1,'suffix':null"), greedy);
}

TEST(choices_are_numbered_prompt_by_prompt)
{
    const struct call *plain = post(&server, COMPLETIONS, "{'prompt':['a',[98]],'n':2,'seed':3}");
    const struct call *stream =
        post(&server, COMPLETIONS, "{'prompt':['a','b'],'n':2,'seed':3,'stream':true}");
    assert_int_equal(integer_at(plain, "usage.prompt_tokens"), 2);
    assert_int_equal(integer_at(plain, "usage.completion_tokens"), 4 * 16);
    for (int index = 0; index < 4; index++) {
        const cJSON *choice = cJSON_GetArrayItem(json_at(plain->json, "choices"), index);
        assert_int_equal(json_get_integer(choice, "index", -1), index);
        assert_joined(stream, index, "choices.0.text", json_get_text(choice, "text"));
    }
    assert_string_not_equal(string_at(plain, "choices.0.text"), string_at(plain, "choices.1.text"));
    assert_string_equal(text_of(post(&server, COMPLETIONS, "{'prompt':[98],'seed':3}")),
                        string_at(plain, "choices.2.text"));
}

TEST(echo_starts_with_the_prompt)
{
    const char *answer = text_of(post(&server, COMPLETIONS, "{'prompt':'ab','seed':1}"));
    const char *echoed =
        text_of(post(&server, COMPLETIONS, "{'prompt':[97,98],'seed':1,'echo':true}"));
    assert_true(text_starts_with(echoed, "ab"));
    assert_string_equal(echoed + 2, answer);
}

static void append_logprob_bytes(struct buffer *out, const cJSON *choice)
{
    const cJSON *entries = json_get(json_get(choice, "logprobs"), "content");
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, entries) {
        assert_int_equal(cJSON_GetArraySize(json_at(entry, "top_logprobs")), 3);
        assert_near(json_at(entry, "logprob")->valuedouble,
                    json_at(entry, "top_logprobs.0.logprob")->valuedouble, 0);
        for (const cJSON *byte = json_at(entry, "bytes")->child; byte != NULL; byte = byte->next) {
            buffer_append_char(out, (char)byte->valueint);
        }
    }
}

TEST(logprobs_spell_the_answer)
{
    const struct call *plain = post(&server, CHAT, "{" HELLO ",'logprobs':true,'top_logprobs':3}");
    const struct call *stream =
        post(&server, CHAT, "{" HELLO "," STREAMED ",'logprobs':true,'top_logprobs':3}");
    struct buffer spelt = {0};
    append_logprob_bytes(&spelt, json_at(plain->json, "choices.0"));
    assert_string_equal(buffer_text(&spelt), text_of(plain));
    buffer_truncate(&spelt, 0);
    for (const cJSON *event = stream->json->child; event != NULL; event = event->next) {
        append_logprob_bytes(&spelt, cJSON_GetArrayItem(json_get(event, "choices"), 0));
    }
    assert_string_equal(buffer_text(&spelt), text_of(plain));
    buffer_free(&spelt);

    const struct call *old =
        post(&server, COMPLETIONS, "{'prompt':'a','temperature':0,'logprobs':2}");
    const char *first = string_at(old, "choices.0.logprobs.tokens.0");
    assert_true(text_starts_with(text_of(old), first));
    assert_int_equal(integer_at(old, "choices.0.logprobs.text_offset.1"), strlen(first));
    assert_int_equal(cJSON_GetArraySize(json_at(old->json, "choices.0.logprobs.top_logprobs.0")),
                     2);
    assert_int_equal(cJSON_GetArraySize(json_at(old->json, "choices.0.logprobs.token_logprobs")),
                     16);
}

TEST(tool_calls_reassemble)
{
    const struct call *plain = post(&server, CHAT, "{" HELLO "," TWO_TOOLS "}");
    const struct call *stream = post(&server, CHAT, "{" HELLO "," TWO_TOOLS "," STREAMED "}");
    assert_string_equal(string_at(plain, "choices.0.finish_reason"), "tool_calls");
    assert_string_not_equal(string_at(plain, "choices.0.message.tool_calls.0.id"),
                            string_at(plain, "choices.0.message.tool_calls.1.id"));
    char *arguments =
        text_format("%s%s", string_at(plain, "choices.0.message.tool_calls.0.function.arguments"),
                    string_at(plain, "choices.0.message.tool_calls.1.function.arguments"));
    assert_contains(arguments, "\"city\"");
    assert_joined(stream, 0, "choices.0.delta.tool_calls.0.function.arguments", arguments);
    assert_joined(stream, 0, "choices.0.delta.tool_calls.0.function.name", "weatherclock");
    assert_contains(stream->body.data, "\"tool_calls\":[{\"index\":1,\"id\":\"call_");
    free(arguments);

    const struct call *single =
        post(&server, CHAT, "{" HELLO "," TWO_TOOLS ",'parallel_tool_calls':false}");
    assert_int_equal(cJSON_GetArraySize(json_at(single->json, "choices.0.message.tool_calls")), 1);
    assert_string_equal(
        text_of(post(&server, CHAT, "{" HELLO "," TWO_TOOLS ",'tool_choice':'none'}")),
        text_of(post(&server, CHAT, "{" HELLO "}")));
}

TEST(reasoning_is_kept_apart)
{
    const struct call *plain = post(&server, CHAT, "{" HELLO "," THINKING "}");
    const struct call *stream = post(&server, CHAT, "{" HELLO "," THINKING "," STREAMED "}");
    assert_joined(stream, 0, "choices.0.delta.reasoning_content",
                  string_at(plain, "choices.0.message.reasoning_content"));
    assert_string_equal(text_of(stream), text_of(plain));
    assert_lacks(plain->body.data, "think>");
}

static const char *rendered(const char *fields)
{
    struct buffer tokens = {0};
    json_write(&tokens, json_at(post(&server, "/tokenize", "{%s}", fields)->json, "tokens"));
    const struct call *reply = post(&server, "/detokenize", "{'tokens':%s}", tokens.data);
    buffer_free(&tokens);
    return string_at(reply, "prompt");
}

TEST(messages_reach_the_template_in_its_own_form)
{
    assert_string_equal(rendered("'prompt':'a\\u0000水'"), "a\xC0\x80水");
    assert_string_equal(rendered("'messages':[{'role':'developer','content':[{'type':'text','text':"
                                 "'a\\u0000'},{'type':'text','text':'b'}]}],"
                                 "'add_generation_prompt':false"),
                        "<|im_start|>system\na\xC0\x80\nb<|im_end|>\n");
    const char *history = rendered(
        TWO_TOOLS ",'messages':[{'role':'user','content':'?'},{'role':'assistant','content'"
                  ":null,'tool_calls':[{'function':{'name':'weather','arguments':"
                  "'{\\'city\\':\\'Oslo\\'}'}}]},{'role':'tool','content':'cold'}]");
    assert_contains(history, "{\"city\": \"Oslo\"}");
    assert_contains(history, "cold");
    assert_int_equal(integer_at(post(&server, "/tokenize", "{" HELLO "}"), "count"),
                     integer_at(post(&server, CHAT, "{" HELLO "}"), "usage.prompt_tokens"));
}

TEST(embeddings_agree_alone_batched_and_as_base64)
{
    const struct call *batch = post(&server, EMBEDDINGS, "{'input':['a','bb']}");
    const struct call *alone =
        post(&server, EMBEDDINGS, "{'input':'bb','encoding_format':'base64'}");
    assert_int_equal(integer_at(batch, "data.1.index"), 1);
    assert_int_equal(integer_at(batch, "usage.prompt_tokens"), 3);
    const char *text = string_at(alone, "data.0.embedding");
    struct buffer bytes = {0};
    assert_true(base64_decode(&bytes, text, strlen(text)));
    const cJSON *values = json_at(batch->json, "data.1.embedding");
    assert_int_equal(bytes.length, (size_t)cJSON_GetArraySize(values) * sizeof(float));
    double squares = 0;
    const char *packed = bytes.data;
    for (const cJSON *value = values->child; value != NULL; value = value->next) {
        assert_memory_equal(packed, &(float){(float)value->valuedouble}, sizeof(float));
        packed += sizeof(float);
        squares += value->valuedouble * value->valuedouble;
    }
    assert_near(squares, 1, 1e-5);
    buffer_free(&bytes);
}

TEST(triton_takes_options_where_its_back_ends_do)
{
    const char *expected = text_of(post(&server, COMPLETIONS, "{'prompt':'a','seed':5}"));
    static const char *const options[] = {
        "'max_tokens':16,'random_seed':5,'bad_words':'','stop_words':''",
        "'parameters':{'max_tokens':16,'seed':5}",
        "'sampling_parameters':'{\\'max_tokens\\':16,\\'seed\\':5}'",
    };
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const struct call *stream =
            post(&server, GENERATE_STREAM, "{'text_input':'a',%s}", options[i]);
        assert_string_equal(text_of(stream), expected);
        assert_true(cJSON_GetArraySize(stream->json) > 10);
        assert_lacks(stream->body.data, "[DONE]");
        assert_string_equal(text_of(post(&server, "/v2/models/simulated/versions/1/generate",
                                         "{'text_input':'a',%s}", options[i])),
                            expected);
    }
    const struct call *empty =
        post(&server, GENERATE_STREAM, "{'text_input':'a','logit_bias':{'258':100}}");
    assert_string_equal(string_at(empty, "0.text_output"), "");
    assert_contains(string_at(post(&server, GENERATE, "{}"), "error"), "text_input");
    assert_contains(string_at(post(&server, "/v2/models/other/generate", "{}"), "error"), "other");
}

TEST(pages_describe_the_server)
{
    const struct call *models = get(&server, "/v1/models");
    assert_string_equal(string_at(models, "data.0.id"), "simulated");
    assert_int_equal(integer_at(models, "data.0.max_model_len"), 2048);
    assert_true(cJSON_IsTrue(json_at(models->json, "data.0.simulated")));
    assert_string_equal(string_at(get(&server, "/v1/models/simulated?x=1"), "id"), "simulated");
    assert_string_equal(string_at(get(&server, "/v2"), "name"), "weir");
    assert_string_equal(string_at(get(&server, "/v2/models/simulated"), "inputs.0.name"),
                        "text_input");
    assert_string_equal(string_at(post(&server, "/v2/repository/index", "{}"), "0.state"), "READY");
    static const char *const probes[] = {"/health", "/v2/health/live", "/v2/health/ready",
                                         "/v2/models/simulated/ready"};
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        assert_int_equal(get(&server, probes[i])->status, 200);
    }
    assert_int_equal(get(&server, "/v1/models/other")->status, 404);
    assert_int_equal(get(&server, "/nothing")->status, 404);
    assert_int_equal(get(&server, CHAT)->status, 405);
}

static const struct {
    const char *path;
    const char *body;
    const char *field;
} bad_requests[] = {
    {CHAT, "{}", "messages"},
    {CHAT, "{'messages':[]}", "messages"},
    {CHAT, "{'messages':[7]}", "messages"},
    {CHAT, "{'messages':[{'role':'king','content':'a'}]}", "messages"},
    {CHAT, "{'messages':[{'role':'user'}]}", "messages"},
    {CHAT, "{'messages':[{'role':'user','content':[{'type':'image_url'}]}]}", "messages"},
    {CHAT, "{'messages':[{'role':'assistant','tool_calls':[1]}]}", "messages"},
    {CHAT, "{" HELLO ",'model':3}", "model"},
    {CHAT, "{" HELLO ",'max_tokens':0}", "max_tokens"},
    {CHAT, "{" HELLO ",'max_tokens':1.5}", "max_tokens"},
    {CHAT, "{" HELLO ",'max_tokens':2,'min_tokens':3}", "min_tokens"},
    {CHAT, "{" HELLO ",'n':129}", "n"},
    {CHAT, "{" HELLO ",'top_p':1.1}", "top_p"},
    {CHAT, "{" HELLO ",'stream':'yes'}", "stream"},
    {CHAT, "{" HELLO ",'seed':1e30}", "seed"},
    {CHAT, "{" HELLO ",'stop':['']}", "stop"},
    {CHAT, "{" HELLO ",'logit_bias':{'32000':1}}", "logit_bias"},
    {CHAT, "{" HELLO ",'logit_bias':{'1':1,'01':1}}", "logit_bias"},
    {CHAT, "{" HELLO ",'top_logprobs':1}", "top_logprobs"},
    {CHAT, "{" HELLO ",'tools':[{}]}", "tools"},
    {CHAT, "{" HELLO ",'tools':[{'function':{'name':'f','strict':1}}]}", "strict"},
    {CHAT, "{" HELLO ",'tool_choice':'required'}", "tool_choice"},
    {CHAT, "{" HELLO "," TWO_TOOLS ",'tool_choice':{'type':'function','function':{'name':'f'}}}",
     "tool_choice"},
    {CHAT, "{" HELLO "," TWO_TOOLS ",'tool_choice':{'type':'allowed_tools'}}", "tool_choice"},
    {CHAT, "{" HELLO ",'response_format':{'type':'json_schema'}}", "response_format"},
    {CHAT, "{" HELLO ",'guided_regex':'a+'}", "guided_regex"},
    {CHAT, "{" HELLO ",'chat_template_kwargs':[]}", "chat_template_kwargs"},
    {COMPLETIONS, "{'prompt':''}", "prompt"},
    {COMPLETIONS, "{'prompt':[]}", "prompt"},
    {COMPLETIONS, "{'prompt':[-1]}", "prompt"},
    {COMPLETIONS, "{'prompt':['a',1]}", "prompt"},
    {COMPLETIONS, "{'prompt':'a','temperature':-1}", "temperature"},
    {COMPLETIONS, "{'prompt':'a','best_of':2}", "best_of"},
    {COMPLETIONS, "{'prompt':'a','prompt_logprobs':1,'stream':true}", "prompt_logprobs"},
    {COMPLETIONS, "{'prompt':'a','prompt_logprobs':21}", "prompt_logprobs"},
    {COMPLETIONS, "{'prompt':'a','max_tokens':0}", "max_tokens"},
    {COMPLETIONS, "{'prompt':'a','logprobs':1,'top_logprobs':5}", "top_logprobs"},
    {EMBEDDINGS, "{'input':'a','dimensions':3}", "dimensions"},
    {EMBEDDINGS, "{'input':'a','encoding_format':'hex'}", "encoding_format"},
    {"/tokenize", "{}", "prompt"},
    {"/detokenize", "{'tokens':[32000]}", "tokens"},
};

TEST(a_bad_request_names_its_field_and_keeps_its_connection)
{
    struct call *call = call_open(&server);
    for (size_t i = 0; i < COUNT_OF(bad_requests); i++) {
        call_finish(
            call_post(call_reuse(call), bad_requests[i].path, "", "%s", bad_requests[i].body));
        assert_string_equal(string_at(call, "error.param"), bad_requests[i].field);
        assert_contains(string_at(call, "error.message"), bad_requests[i].field);
        assert_string_equal(string_at(call, "error.type"), "invalid_request_error");
        assert_int_equal(call->status, 400);
    }
    static const char *const not_objects[] = {"", "{", "[]", "{} x", "{'a':'\xFF'}"};
    for (size_t i = 0; i < COUNT_OF(not_objects); i++) {
        call_finish(call_post(call_reuse(call), CHAT, "", "%s", not_objects[i]));
        assert_contains(string_at(call, "error.message"), "JSON");
    }
    call_finish(call_post(call_reuse(call), CHAT, "", "{" HELLO ",'model':'other'}"));
    assert_int_equal(call->status, 404);
    assert_string_equal(string_at(call, "error.code"), "model_not_found");
    call_finish(call_post(call_reuse(call), CHAT, "", UTF8_BOM "{" HELLO "}"));
    assert_int_equal(call->status, 200);
}

TEST(a_prompt_must_leave_room_for_one_token)
{
    const struct call *longest = post(&server, COMPLETIONS, "{'prompt':'%02047d'}", 0);
    assert_int_equal(integer_at(longest, "usage.completion_tokens"), 1);
    const struct call *refused = post(&server, COMPLETIONS, "{'prompt':'%02048d'," STREAMED "}", 0);
    assert_int_equal(refused->status, 400);
    assert_string_equal(string_at(refused, "error.code"), "context_length_exceeded");
}

TEST(min_tokens_holds_back_stop_strings)
{
    const struct call *whole = post(&server, CHAT, "{" HELLO ",'max_tokens':9}");
    const struct call *cut = post(&server, CHAT, "{" HELLO ",'stop':' ','min_tokens':9}");
    assert_string_equal(text_of(cut), text_of(whole));
    assert_int_equal(integer_at(cut, "usage.completion_tokens"), 10);
    assert_string_equal(string_at(cut, "choices.0.finish_reason"), "stop");
}

TEST(choices_first_appear_in_order_across_replicas)
{
    struct test_server pair = test_server_start("--gpus 0,0");
    const struct call *stream = post(&pair, CHAT, "{" HELLO "," STREAMED ",'n':4,'max_tokens':2}");
    for (int index = 0; index < 4; index++) {
        const cJSON *choice = json_at(cJSON_GetArrayItem(stream->json, index), "choices.0");
        assert_int_equal(json_at(choice, "index")->valueint, index);
        assert_string_equal(json_at(choice, "delta.role")->valuestring, "assistant");
    }
    stop_server(&pair);
}

TEST(a_reply_that_takes_many_turns_to_write_is_whole)
{
    static const char options[] = "'ignore_eos':true,'max_tokens':300,'n':3,'logprobs':20,"
                                  "'temperature':0,'prompt':'a'";
    const struct call *plain = post(&server, COMPLETIONS, "{%s}", options);
    assert_int_equal(integer_at(plain, "choices.2.index"), 2);
    assert_int_equal(cJSON_GetArraySize(json_at(plain->json, "choices.2.logprobs.tokens")), 300);
    assert_joined(post(&server, COMPLETIONS, "{%s,'stream':true}", options), 2, "choices.0.text",
                  string_at(plain, "choices.2.text"));
}

TEST(triton_refuses_logprobs)
{
    assert_int_equal(post(&server, GENERATE, "{'text_input':'a','logprobs':1}")->status, 400);
}

TEST(the_server_ends_idle)
{
    await_metric(&server, RUNNING, 0);
    await_metric(&server, "weir_kv_pages_held", 0);
    stop_server(&server);
}

static int start_server(void **state UNUSED)
{
    server = test_server_start(FAST "--max-context 2048");
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_says_what_the_plain_reply_says),
        cmocka_unit_test(a_stream_has_usage_only_as_asked),
        cmocka_unit_test(lengths_are_held),
        cmocka_unit_test(a_stop_string_across_tokens_is_withheld),
        cmocka_unit_test(a_stop_token_ends_the_answer_even_with_ignore_eos),
        cmocka_unit_test(sampling_options_take_effect),
        cmocka_unit_test(choices_are_numbered_prompt_by_prompt),
        cmocka_unit_test(echo_starts_with_the_prompt),
        cmocka_unit_test(logprobs_spell_the_answer),
        cmocka_unit_test(tool_calls_reassemble),
        cmocka_unit_test(reasoning_is_kept_apart),
        cmocka_unit_test(messages_reach_the_template_in_its_own_form),
        cmocka_unit_test(embeddings_agree_alone_batched_and_as_base64),
        cmocka_unit_test(triton_takes_options_where_its_back_ends_do),
        cmocka_unit_test(pages_describe_the_server),
        cmocka_unit_test(a_bad_request_names_its_field_and_keeps_its_connection),
        cmocka_unit_test(a_prompt_must_leave_room_for_one_token),
        cmocka_unit_test(min_tokens_holds_back_stop_strings),
        cmocka_unit_test(choices_first_appear_in_order_across_replicas),
        cmocka_unit_test(a_reply_that_takes_many_turns_to_write_is_whole),
        cmocka_unit_test(triton_refuses_logprobs),
        cmocka_unit_test(the_server_ends_idle),
    };
    return cmocka_run_group_tests(tests, start_server, NULL);
}
