#include "lib/base/utf8.h"
#include "lib/client/reply/reply.h"
#include "tests/support/chunks.h"
#include "tests/support/testing.h"

#include <string.h>

#define NO_FINDING FINDING_COUNT
#define USAGE(members) \
    CHUNK("\"choices\":[],\"usage\":{\"prompt_tokens\":2,\"completion_tokens\":3," members "}")
#define TOOL(index, id)                            \
    DELTA("\"tool_calls\":[{" index "\"id\":\"" id \
          "\",\"type\":\"function\",\"function\":{\"name\":\"f\",\"arguments\":\"{}\"}}]")

static const struct reply_expectation chat_stream = {&chat_dialect, true, 1};

static struct reply *read_reply(const struct reply_expectation *expectation, const char *body)
{
    struct reply *reply = reply_create(expectation, NULL, NULL);
    for (size_t i = 0; body[i] != '\0'; i++) {
        reply_feed(reply, body + i, 1, (int64_t)i + 1);
    }
    reply_end(reply, true, (int64_t)strlen(body) + 1);
    return reply;
}

static void assert_judged(const struct reply_expectation *expectation, const char *body,
                          enum outcome outcome, enum finding finding)
{
    struct reply *reply = read_reply(expectation, body);
    const struct reply_finding *cause = NULL;
    bool found = finding == NO_FINDING ? reply_facts(reply)->findings.count == 0
                                       : reply_finding(reply, finding) != NULL;
    if (reply_outcome(reply, &cause) != outcome || !found) {
        fail_msg("%s (%s) for:\n%s", outcome_name(reply_outcome(reply, &cause)),
                 cause != NULL ? cause->observed : "no cause", body);
    }
    reply_destroy(reply);
}

static const struct {
    const char *body;
    enum outcome outcome;
    enum finding finding;
} chat_cases[] = {
    {TEXT("a") END, OUTCOME_OK, NO_FINDING},
    {END, OUTCOME_OK, NO_FINDING},
    {": hi\n\n" TEXT("a") FINISH("stop") FINISH("stop") USAGE("\"total_tokens\":5") DONE,
     OUTCOME_OK, NO_FINDING},
    {TEXT("a") "event: ping\ndata: {}\n\n" END, OUTCOME_OK, NO_FINDING},
    {FINISH("") TEXT("a") END, OUTCOME_OK, FINDING_UNKNOWN_FINISH_REASON},
    {TOOL("\"index\":0,", "x") TOOL("\"index\":1,", "y") TOOL("", "z") END, OUTCOME_OK,
     FINDING_INCOMPLETE_CALL},
    {TOOL("\"index\":0,", "x") TOOL("\"index\":1,", "y") END, OUTCOME_OK, NO_FINDING},
    {USAGE("\"total_tokens\":9,\"completion_tokens_details\":{\"reasoning_tokens\":4}") END,
     OUTCOME_OK, NO_FINDING},
    {TEXT("a") FINISH("stop"), OUTCOME_OK, FINDING_NO_DONE},
    {TEXT("a") FINISH("eos") DONE, OUTCOME_OK, FINDING_UNKNOWN_FINISH_REASON},
    {FINISH("length") END, OUTCOME_OK, FINDING_FINISH_CHANGED},
    {END DONE, OUTCOME_OK, FINDING_DATA_AFTER_DONE},
    {"data: {\"id\":\"b\",\"choices\":[]}\n\n" END, OUTCOME_OK, FINDING_UNSTEADY_ID},
    {"data: {\"id\":\"a\",\"choices\":[]}\n\n" END, OUTCOME_OK, FINDING_WRONG_OBJECT},
    {DELTA("\"content\":[{\"text\":\"a\"}]") END, OUTCOME_OK, FINDING_CONTENT_ARRAY},
    {DELTA("\"tool_calls\":[{\"index\":0,\"id\":\"c\",\"function\":{\"name\":\"f\"}}]") END,
     OUTCOME_OK, FINDING_INCOMPLETE_CALL},
    {TOOL("\"index\":0,", "x") TOOL("\"index\":0,", "x") END, OUTCOME_OK, FINDING_CALL_REPEATS},
    {TOOL("\"index\":0,", "x") DELTA("\"tool_calls\":[{\"index\":0,\"id\":\"y\"}]") END, OUTCOME_OK,
     FINDING_CALL_REPEATS},
    {TOOL("\"index\":0,", "x") DELTA("\"tool_calls\":[{\"index\":0,\"id\":\"\"}]")
         FINISH("tool_calls") DONE,
     OUTCOME_OK, NO_FINDING},
    {DELTA("\"tool_calls\":[{\"index\":0,\"function\":{\"name\":\"f\",\"arguments\":\"\"}}]")
         FINISH("tool_calls") DONE,
     OUTCOME_OK, FINDING_NO_ARGUMENTS},
    {UTF8_BOM END, OUTCOME_OK, FINDING_BYTE_ORDER_MARK},
    {"retry: 10\n\n" END, OUTCOME_OK, FINDING_EMPTY_EVENT},
    {FINISH("stop") "data: [DONE]\n", OUTCOME_OK, FINDING_UNENDED_EVENT},
    {"", OUTCOME_TRUNCATED, FINDING_NO_FINISH},
    {TEXT("a"), OUTCOME_TRUNCATED, FINDING_NO_FINISH},
    {TEXT("a") DONE, OUTCOME_TRUNCATED, FINDING_NO_FINISH},
    {TEXT("a") DONE FINISH("stop"), OUTCOME_TRUNCATED, FINDING_NO_FINISH},
    {TEXT("a") "data: {\"error\":{\"message\":\"oom\",\"code\":500}}\n\n" END, OUTCOME_STREAM_ERROR,
     FINDING_ERROR_EVENT},
    {TEXT("a") "event: error\ndata: broke\n\n", OUTCOME_STREAM_ERROR, FINDING_ERROR_EVENT},
    {TEXT("a") FINISH("abort") DONE, OUTCOME_STREAM_ERROR, FINDING_ERROR_EVENT},
    {"error: {\"message\":\"full\"}\n\n" DONE, OUTCOME_STREAM_ERROR, FINDING_ERROR_FIELD},
    {"{\n\"error\": \"no\"\n}", OUTCOME_STREAM_ERROR, FINDING_ERROR_FIELD},
    {"{\"choices\":[]}", OUTCOME_MALFORMED, FINDING_NOT_SSE},
    {TEXT("\xE4\xBD") END, OUTCOME_MALFORMED, FINDING_INVALID_UTF8},
    {TEXT("\"") END, OUTCOME_MALFORMED, FINDING_BAD_JSON},
    {"data: 7\n\n" END, OUTCOME_MALFORMED, FINDING_BAD_SHAPE},
    {DELTA("\"content\":7") END, OUTCOME_MALFORMED, FINDING_BAD_SHAPE},
    {CHOICE("\"index\":0,\"text\":\"a\"") END, OUTCOME_MALFORMED, FINDING_BAD_SHAPE},
    {FINISH("stop") TEXT("a") DONE, OUTCOME_MALFORMED, FINDING_TEXT_AFTER_FINISH},
    {CHOICE("\"index\":1,\"delta\":{\"content\":\"a\"}") END, OUTCOME_MALFORMED,
     FINDING_BAD_CHOICE_INDEX},
    {TOOL("\"index\":0,", "x") TOOL("\"index\":0,", "y") END, OUTCOME_MALFORMED,
     FINDING_BAD_TOOL_INDEX},
    {TOOL("\"index\":1,", "x") END, OUTCOME_MALFORMED, FINDING_BAD_TOOL_INDEX},
    {DELTA("\"role\":\"user\",\"content\":\"a\"") END, OUTCOME_MALFORMED, FINDING_WRONG_ROLE},
    {USAGE("\"total_tokens\":4") END, OUTCOME_MALFORMED, FINDING_WRONG_USAGE_SUM},
};

TEST(each_chat_stream_gets_its_outcome)
{
    for (size_t i = 0; i < COUNT_OF(chat_cases); i++) {
        assert_judged(&chat_stream, chat_cases[i].body, chat_cases[i].outcome,
                      chat_cases[i].finding);
    }
}

TEST(an_error_blames_the_request_in_either_field)
{
    const char *const bodies[] = {"data: {\"error\":{\"code\":400}}\n\n",
                                  "error: {\"code\":400}\n\n", "error: {\"code\":500}\n\n"};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct reply *reply = read_reply(&chat_stream, bodies[i]);
        assert_int_equal(reply_facts(reply)->error_blames_request, i < 2);
        reply_destroy(reply);
    }
}

TEST(every_choice_must_finish)
{
    struct reply_expectation two = {&chat_dialect, true, 2};
    assert_judged(&two, TEXT("a") END, OUTCOME_TRUNCATED, FINDING_NO_FINISH);
    assert_judged(&two, CHOICE("\"index\":1,\"finish_reason\":\"stop\"") END, OUTCOME_OK,
                  NO_FINDING);
}

TEST(no_start_of_a_stream_is_ok_before_its_finish)
{
    static const char body[] = TEXT("a") TEXT("b") END;
    for (size_t length = 0; length < sizeof body; length++) {
        for (int whole = 0; whole <= 1; whole++) {
            struct reply *reply = reply_create(&chat_stream, NULL, NULL);
            reply_feed(reply, body, length, 1);
            reply_end(reply, whole, 2);
            const struct reply_finding *cause = NULL;
            bool complete = whole && length >= sizeof body - sizeof DONE;
            assert_int_equal(reply_outcome(reply, &cause) == OUTCOME_OK, complete);
            reply_destroy(reply);
        }
    }
}

TEST(only_content_is_progress)
{
    static const char idle[] = ": ping\n\n" DELTA("\"role\":\"assistant\",\"content\":\"\"");
    static const char thought[] = DELTA("\"reasoning\":\"hm\",\"reasoning_content\":\"hm\"");
    struct reply *reply = reply_create(&chat_stream, NULL, NULL);
    reply_feed(reply, idle, strlen(idle), 10);
    assert_int_equal(reply_facts(reply)->last_progress_ns, 0);
    reply_feed(reply, thought, strlen(thought), 20);
    reply_feed(reply, END, strlen(END), 30);
    assert_int_equal(reply_facts(reply)->first_content_ns, 20);
    assert_int_equal(reply_facts(reply)->last_content_ns, 20);
    assert_int_equal(reply_facts(reply)->content_bytes, 2);
    reply_destroy(reply);
}

TEST(a_stream_far_past_its_cap_is_cut_off)
{
    struct reply *reply =
        reply_create(&(struct reply_expectation){&chat_dialect, true, 1, 4}, NULL, NULL);
    int chunks = 0;
    while (reply_feed(reply, TEXT("a"), strlen(TEXT("a")), 1)) {
        assert_true(++chunks < 1000);
    }
    assert_true(chunks > 4);
    assert_non_null(reply_finding(reply, FINDING_RUNAWAY));
    reply_destroy(reply);
}

TEST(offsets_do_not_go_back_from_chunk_to_chunk)
{
#define AT(offset)                                                                                 \
    "data: {\"id\":\"a\",\"object\":\"text_completion\",\"choices\":[{\"index\":0,\"text\":\"a\"," \
    "\"logprobs\":{\"tokens\":[\"a\"],\"text_offset\":[" #offset "]}}]}\n\n"
#define LAST                                                                                      \
    "data: {\"id\":\"a\",\"object\":\"text_completion\",\"choices\":[{\"index\":0,\"text\":\"\"," \
    "\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n"
    struct reply_expectation stream = {&completions_dialect, true, 1, .wants_tokens = true};
    assert_judged(&stream, AT(5) AT(5) AT(6) LAST, OUTCOME_OK, NO_FINDING);
    assert_judged(&stream, AT(-1) AT(-1) LAST, OUTCOME_OK, NO_FINDING);
    assert_judged(&stream, AT(5) AT(1) LAST, OUTCOME_OK, FINDING_OFFSET_GOES_BACK);
}

TEST(the_other_dialects_are_judged)
{
    struct reply_expectation triton = {&triton_dialect, true, 1};
    assert_judged(&triton, "data: {\"text_output\":\"a\"}\n\n", OUTCOME_OK, NO_FINDING);
    assert_judged(&triton, "", OUTCOME_TRUNCATED, FINDING_NO_FINISH);
    assert_judged(&triton, "data: {\"text_output\":\"a\"}\n\ndata: {\"te", OUTCOME_TRUNCATED,
                  FINDING_NO_FINISH);
    assert_judged(&triton, "data: {\"error\":\"no\"}\n\n", OUTCOME_STREAM_ERROR,
                  FINDING_ERROR_EVENT);

    struct reply_expectation embeddings = {&embeddings_dialect, false, 2};
    assert_judged(
        &embeddings,
        "{\"data\":[{\"index\":1,\"embedding\":[1]},{\"index\":0,\"embedding\":\"AACAPw==\"}]}",
        OUTCOME_OK, NO_FINDING);
    assert_judged(&embeddings,
                  "{\"data\":[{\"index\":0,\"embedding\":[1]},{\"index\":0,\"embedding\":[1]}]}",
                  OUTCOME_MALFORMED, FINDING_BAD_CHOICE_INDEX);
    assert_judged(&embeddings, "{\"data\":[{\"embedding\":[null]}]}", OUTCOME_MALFORMED,
                  FINDING_BAD_SHAPE);

    struct reply_expectation plain = {&completions_dialect, false, 1};
    assert_judged(&plain,
                  "{\"id\":\"a\",\"object\":\"text_completion\",\"choices\":[{\"text\":\"a\","
                  "\"finish_reason\":\"length\"}]}",
                  OUTCOME_OK, NO_FINDING);
    assert_judged(&plain, "{\"choices\":[]}", OUTCOME_TRUNCATED, FINDING_NO_FINISH);
    assert_judged(&plain, "<html>", OUTCOME_MALFORMED, FINDING_BAD_JSON);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_chat_stream_gets_its_outcome),
        cmocka_unit_test(an_error_blames_the_request_in_either_field),
        cmocka_unit_test(every_choice_must_finish),
        cmocka_unit_test(no_start_of_a_stream_is_ok_before_its_finish),
        cmocka_unit_test(only_content_is_progress),
        cmocka_unit_test(a_stream_far_past_its_cap_is_cut_off),
        cmocka_unit_test(offsets_do_not_go_back_from_chunk_to_chunk),
        cmocka_unit_test(the_other_dialects_are_judged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
