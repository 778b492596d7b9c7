/* The rules of the Responses and Messages APIs. Events are written with ' for ". */
#include "lib/base/random.h"
#include "lib/client/reply/reply.h"
#include "tests/support/testing.h"

#include <string.h>

#define NO_FINDING FINDING_COUNT

/* Responses. A # stands for the next sequence number. */
#define EVENT(type, members) "{'type':'response." type "','sequence_number':#," members "}\n"
#define RESPONSE(members) "'response':{'id':'r','object':'response'," members "}"
#define CREATED EVENT("created", RESPONSE("'output':[]"))
#define COUNTS "'usage':{'input_tokens':5,'output_tokens':2,'total_tokens':7}"
#define COMPLETED(output) EVENT("completed", RESPONSE("'output':[" output "]," COUNTS))
#define INCOMPLETE(output)                                                     \
    EVENT("incomplete", RESPONSE("'output':[" output "],'incomplete_details':" \
                                 "{'reason':'max_output_tokens'}," COUNTS))
#define ADDED(index, item) EVENT("output_item.added", "'output_index':" #index ",'item':" item)
#define ITEM_DONE(index, item) EVENT("output_item.done", "'output_index':" #index ",'item':" item)
#define AT "'output_index':0,'content_index':0,"
#define PART(text) "{'type':'output_text','text':'" text "'}"
#define MESSAGE(parts) "{'type':'message','id':'m','role':'assistant','content':[" parts "]}"
#define CALL(id, arguments) \
    "{'type':'function_call','name':'f','call_id':'" id "','arguments':'" arguments "'}"
#define OPENED CREATED ADDED(0, MESSAGE("")) EVENT("content_part.added", AT "'part':" PART(""))
#define DELTA(text) EVENT("output_text.delta", AT "'delta':'" text "'")
#define ARGUMENTS(text) \
    EVENT("function_call_arguments.delta", "'output_index':0,'delta':'" text "'")
#define PART_DONE(text)                               \
    EVENT("output_text.done", AT "'text':'" text "'") \
    EVENT("content_part.done", AT "'part':" PART(text))
#define CLOSED(text) PART_DONE(text) ITEM_DONE(0, MESSAGE(PART(text)))
#define ENDED(text) CLOSED(text) COMPLETED(MESSAGE(PART(text)))
#define RESPONSES_TEXT OPENED DELTA("a") DELTA("b") ENDED("ab")

/* Messages. */
#define START                                                                          \
    "{'type':'message_start','message':{'id':'m','type':'message','role':'assistant'," \
    "'content':[],'usage':{'input_tokens':3,'cache_read_input_tokens':40,'output_tokens':1}}}\n"
#define BLOCK(index, block) \
    "{'type':'content_block_start','index':" #index ",'content_block':{" block "}}\n"
#define TEXT_BLOCK(index) BLOCK(index, "'type':'text','text':''")
#define TOOL_BLOCK(index) BLOCK(index, "'type':'tool_use','id':'t','name':'f','input':{}")
#define PIECE(index, type, member, text)                                                   \
    "{'type':'content_block_delta','index':" #index ",'delta':{'type':'" type "','" member \
    "':'" text "'}}\n"
#define WORD(index, text) PIECE(index, "text_delta", "text", text)
#define INPUT(index, text) PIECE(index, "input_json_delta", "partial_json", text)
#define STOP(index) "{'type':'content_block_stop','index':" #index "}\n"
#define REASON(word) \
    "{'type':'message_delta','delta':{'stop_reason':'" word "'},'usage':{'output_tokens':2}}\n"
#define FINAL(word) REASON(word) "{'type':'message_stop'}\n"
#define MESSAGES_TEXT START TEXT_BLOCK(0) WORD(0, "a") WORD(0, "b") STOP(0) FINAL("end_turn")

/* Each line of `events` as an SSE event that is named after its type. */
static struct text_list frame(const char *events)
{
    struct text_list lines = {0};
    struct text_list framed = {0};
    text_list_split(&lines, events, '\n');
    int number = 0;
    for (size_t i = 0; i < lines.count; i++) {
        struct buffer data = {0};
        for (const char *at = lines.items[i]; *at != '\0'; at++) {
            if (*at == '#') {
                buffer_printf(&data, "%d", number++);
            } else {
                buffer_append_char(&data, (char)(*at == '\'' ? '"' : *at));
            }
        }
        const char *type =
            buffer_text(&data)[0] == '{' ? buffer_text(&data) + strlen("{\"type\":\"") : "";
        text_list_add(&framed, "event: %.*s\ndata: %s\n\n", (int)strcspn(type, "\""), type,
                      data.data);
        buffer_free(&data);
    }
    text_list_free(&lines);
    return framed;
}

static void keep_text(void *context, const struct reply_event *event)
{
    if (event->kind <= EVENT_TOOL) {
        buffer_printf(context, "%s%s", event->kind == EVENT_REASONING ? "~" : "", event->text);
    }
}

struct reading {
    struct reply *reply;
    enum outcome outcome;
    struct buffer text;
};

static void read_body(struct reading *reading, struct reply_expectation expectation,
                      const char *body, size_t piece)
{
    *reading = (struct reading){0};
    expectation.demands.json_arguments = true;
    reading->reply = reply_create(&expectation, keep_text, &reading->text);
    for (size_t at = 0, length = strlen(body); at < length; at += piece) {
        reply_feed(reading->reply, body + at, MIN(piece, length - at), 1);
    }
    reply_end(reading->reply, true, 2);
    reading->outcome = reply_outcome(reading->reply, &(const struct reply_finding *){NULL});
}

static void read_events(struct reading *reading, const struct dialect *dialect, int32_t cap,
                        const struct text_list *events, size_t piece)
{
    struct buffer body = {0};
    text_list_join(&body, events, "");
    read_body(reading, (struct reply_expectation){dialect, true, 1, cap}, buffer_text(&body),
              piece);
    buffer_free(&body);
}

static void reading_free(struct reading *reading)
{
    reply_destroy(reading->reply);
    buffer_free(&reading->text);
}

struct example {
    const char *events;
    enum outcome outcome;
    enum finding finding; /* the only one */
    const char *text;     /* that is passed on, with ~ before reasoning; or NULL */
    int32_t cap;
};

/* Whether or not the dialect is named. */
static void assert_examples(const struct dialect *dialect, const struct example *examples,
                            size_t count)
{
    for (size_t i = 0; i < 2 * count; i++) {
        const struct example *example = &examples[i / 2];
        struct text_list events = frame(example->events);
        struct reading reading;
        read_events(&reading, i % 2 == 0 ? dialect : NULL, example->cap, &events, 1 + i % 7);
        const struct reply_facts *facts = reply_facts(reading.reply);
        bool is_found = example->finding == NO_FINDING ||
                        reply_finding(reading.reply, example->finding) != NULL;
        if (reading.outcome != example->outcome || !is_found ||
            facts->findings.count != (example->finding != NO_FINDING)) {
            fail_msg("example %zu: %s, with %zu findings, the last: %s", i / 2,
                     outcome_name(reading.outcome), facts->findings.count,
                     facts->findings.count > 0
                         ? facts->findings.items[facts->findings.count - 1].observed
                         : "");
        }
        assert_ptr_equal(facts->dialect, dialect);
        if (example->text != NULL) {
            assert_string_equal(buffer_text(&reading.text), example->text);
        }
        reading_free(&reading);
        text_list_free(&events);
    }
}

TEST(each_responses_stream_gets_its_one_finding)
{
    static const struct example examples[] = {
        {RESPONSES_TEXT, OUTCOME_OK, NO_FINDING, "ab"},
        {RESPONSES_TEXT "[DONE]\n", OUTCOME_OK, NO_FINDING},
        {OPENED "{'type':'keepalive','sequence_number':#}\n{'type':'ping'}\n" EVENT("new", "'a':1")
             DELTA("a") ENDED("a"),
         OUTCOME_OK, NO_FINDING, "a"},
        {OPENED DELTA("a") DELTA("b") CLOSED("ab") INCOMPLETE(MESSAGE(PART("ab"))), OUTCOME_OK,
         NO_FINDING, .cap = 2},
        {CREATED ADDED(0, CALL("c", "")) ITEM_DONE(0, CALL("c", "{}")) COMPLETED(CALL("c", "{}")),
         OUTCOME_OK, NO_FINDING, "{}"},
        /* Its second token was the end token. */
        {OPENED DELTA("a") ENDED("a"), OUTCOME_OK, NO_FINDING, .cap = 2},

        {RESPONSES_TEXT, OUTCOME_OK, FINDING_WRONG_CAP_ENDING, .cap = 2},
        {CREATED EVENT("completed",
                       RESPONSE("'incomplete_details':{'reason':'max_output_tokens'}")),
         OUTCOME_OK, FINDING_WRONG_CAP_ENDING},
        {"{'type':'response.created'," RESPONSE("'output':[]") "}\n" COMPLETED(""), OUTCOME_OK,
         FINDING_NO_NUMBERING},
        {OPENED EVENT("output_text.delta", "'delta':'a'") ENDED("a"), OUTCOME_OK,
         FINDING_LOOSE_LIFECYCLE, "a"},
        {CREATED ADDED(0, MESSAGE("")) DELTA("a") ENDED("a"), OUTCOME_OK, FINDING_LOOSE_LIFECYCLE},
        {CREATED ADDED(0, "{'type':'reasoning'}") COMPLETED("{'type':'reasoning'}"), OUTCOME_OK,
         FINDING_LOOSE_LIFECYCLE},
        {CREATED ADDED(0, "{'type':'mcp_call'}") COMPLETED("{'type':'mcp_call'}"), OUTCOME_OK,
         FINDING_LOOSE_LIFECYCLE},
        {OPENED EVENT("output_text.delta", AT "'item_id':'x','delta':'a'") ENDED("a"), OUTCOME_OK,
         FINDING_UNSTEADY_ID},
        {OPENED DELTA("a") CLOSED("a") COMPLETED(MESSAGE(PART("b"))), OUTCOME_OK,
         FINDING_FINAL_OUTPUT_DIFFERS},
        {CREATED ADDED(0, CALL("c", "")) ITEM_DONE(0, CALL("c", "{}")) COMPLETED(CALL("d", "{}")),
         OUTCOME_OK, FINDING_FINAL_OUTPUT_DIFFERS},

        {OPENED EVENT("output_text.delta", AT "'delta':7") ENDED(""), OUTCOME_MALFORMED,
         FINDING_BAD_SHAPE},
        {OPENED "{'type':'response.output_text.delta','sequence_number':9," AT
                "'delta':'a'}\n" ENDED("a"),
         OUTCOME_MALFORMED, FINDING_BAD_NUMBERING},
        {ADDED(0, MESSAGE("")) ITEM_DONE(0, MESSAGE("")) COMPLETED(MESSAGE("")), OUTCOME_MALFORMED,
         FINDING_BAD_LIFECYCLE},
        {CREATED DELTA("a") COMPLETED(""), OUTCOME_MALFORMED, FINDING_BAD_LIFECYCLE},
        {OPENED EVENT("output_text.delta", "'output_index':0,'content_index':2,'delta':''")
             ENDED(""),
         OUTCOME_MALFORMED, FINDING_BAD_NUMBERING},
        {OPENED DELTA("a") PART_DONE("a") COMPLETED(MESSAGE(PART("a"))), OUTCOME_MALFORMED,
         FINDING_BAD_LIFECYCLE},
        {OPENED EVENT("reasoning_text.delta", AT "'delta':'a'") ENDED("a"), OUTCOME_MALFORMED,
         FINDING_WRONG_DELTA_KIND},
        {OPENED DELTA("a") ENDED("ab"), OUTCOME_MALFORMED, FINDING_FINAL_TEXT_DIFFERS},
        {OPENED ENDED("a"), OUTCOME_MALFORMED, FINDING_FINAL_TEXT_DIFFERS},
        {OPENED DELTA("a") PART_DONE("a") ITEM_DONE(0, MESSAGE("")) COMPLETED(MESSAGE("")),
         OUTCOME_MALFORMED, FINDING_FINAL_TEXT_DIFFERS},
        {CREATED ADDED(0, CALL("c", "")) ARGUMENTS("{") ITEM_DONE(0, CALL("c", "{}"))
             COMPLETED(CALL("c", "{}")),
         OUTCOME_MALFORMED, FINDING_FINAL_TEXT_DIFFERS},
        /* What the unreadable event held is not missed a second time. */
        {OPENED DELTA("'") DELTA("b") ENDED("ab"), OUTCOME_MALFORMED, FINDING_BAD_JSON},

        {OPENED DELTA("a") CLOSED("a") "[DONE]\n", OUTCOME_TRUNCATED, FINDING_NO_FINISH},
        {OPENED "{'type':'error','sequence_number':#,'message':'no'}\n" EVENT(
             "failed", RESPONSE("'output':[]")),
         OUTCOME_STREAM_ERROR, FINDING_ERROR_EVENT},
        {OPENED EVENT("failed", RESPONSE("'error':{'message':'no'}")), OUTCOME_STREAM_ERROR,
         FINDING_ERROR_EVENT},
    };
    assert_examples(&responses_dialect, examples, COUNT_OF(examples));
}

TEST(each_messages_stream_gets_its_one_finding)
{
    static const struct example examples[] = {
        {MESSAGES_TEXT, OUTCOME_OK, NO_FINDING, "ab"},
        {"{'type':'ping'}\n" MESSAGES_TEXT "{'type':'ping'}\n", OUTCOME_OK, NO_FINDING},
        {START FINAL("stop_sequence"), OUTCOME_OK, NO_FINDING, ""},
        {START BLOCK(0, "'type':'thinking'") PIECE(0, "thinking_delta", "thinking", "a")
             PIECE(0, "signature_delta", "signature", "x") STOP(0) BLOCK(1, "'type':'new'")
                 PIECE(1, "new_delta", "new", "x") STOP(1) FINAL("pause_turn"),
         OUTCOME_OK, NO_FINDING, "~a"},
        {START TOOL_BLOCK(0) INPUT(0, "{") FINAL("max_tokens"), OUTCOME_OK, NO_FINDING, "{"},
        {START BLOCK(0, "'type':'tool_use','name':'f','input':{'a':1}") STOP(0) FINAL("tool_use"),
         OUTCOME_OK, NO_FINDING, "{\"a\":1}"},

        {MESSAGES_TEXT, OUTCOME_OK, FINDING_WRONG_CAP_ENDING, .cap = 2},
        {START REASON("end_turn"), OUTCOME_OK, FINDING_NO_DONE},
        {MESSAGES_TEXT "[DONE]\n", OUTCOME_OK, FINDING_DATA_AFTER_DONE},
        {START FINAL("stop"), OUTCOME_OK, FINDING_UNKNOWN_FINISH_REASON},

        {TEXT_BLOCK(0) STOP(0) FINAL("end_turn"), OUTCOME_MALFORMED, FINDING_BAD_LIFECYCLE},
        {START TEXT_BLOCK(0) STOP(0) TOOL_BLOCK(0) STOP(0) FINAL("tool_use"), OUTCOME_MALFORMED,
         FINDING_BAD_NUMBERING},
        {START TEXT_BLOCK(0) TEXT_BLOCK(0) STOP(0) FINAL("end_turn"), OUTCOME_MALFORMED,
         FINDING_BAD_LIFECYCLE},
        {START WORD(0, "a") FINAL("end_turn"), OUTCOME_MALFORMED, FINDING_BAD_LIFECYCLE},
        {START TEXT_BLOCK(0) WORD(0, "a") FINAL("max_tokens"), OUTCOME_MALFORMED,
         FINDING_BAD_LIFECYCLE},
        {START TOOL_BLOCK(0) WORD(0, "a") STOP(0) FINAL("tool_use"), OUTCOME_MALFORMED,
         FINDING_WRONG_DELTA_KIND},
        {START TEXT_BLOCK(0) PIECE(0, "thinking_delta", "thinking", "a") STOP(0) FINAL("end_turn"),
         OUTCOME_MALFORMED, FINDING_WRONG_DELTA_KIND},
        {START REASON("end_turn") WORD(0, "a") "{'type':'message_stop'}\n", OUTCOME_MALFORMED,
         FINDING_TEXT_AFTER_FINISH},

        {START TEXT_BLOCK(0) WORD(0, "a") STOP(0) "{'type':'message_stop'}\n", OUTCOME_TRUNCATED,
         FINDING_NO_FINISH},
        {START TEXT_BLOCK(0) "{'type':'error','error':{'message':'Overloaded'}}\n",
         OUTCOME_STREAM_ERROR, FINDING_ERROR_EVENT},
    };
    assert_examples(&messages_dialect, examples, COUNT_OF(examples));
}

TEST(the_prompt_of_a_message_includes_what_a_cache_held)
{
    struct text_list events = frame(MESSAGES_TEXT);
    struct reading reading;
    read_events(&reading, &messages_dialect, 0, &events, 1);
    struct token_account account = reply_account(reading.reply, 0, -1);
    assert_int_equal(account.input, 43);
    assert_int_equal(account.cached, 40);
    assert_int_equal(account.output, 2);
    reading_free(&reading);
    text_list_free(&events);
}

TEST(plain_replies_are_read)
{
    static const struct {
        const char *body;
        enum outcome outcome;
        enum finish finish;
        const char *text;
    } cases[] = {
        {"{'id':'r','object':'response','status':'completed','error':null,'output':[{'type':"
         "'reasoning','summary':[{'type':'summary_text','text':'a'}]}," MESSAGE(PART("b")) "," CALL(
             "c", "{}") "]}",
         OUTCOME_OK, FINISH_TOOL_CALLS, "~ab{}"},
        {"{'id':'r','object':'response','status':'incomplete','output':[],"
         "'incomplete_details':{'reason':'max_output_tokens'}}",
         OUTCOME_OK, FINISH_LENGTH, ""},
        {"{'id':'r','object':'response','status':'queued','output':[]}", OUTCOME_TRUNCATED,
         FINISH_NONE, ""},
        {"{'id':'r','object':'response','status':'failed','output':[]}", OUTCOME_STREAM_ERROR,
         FINISH_ERROR, ""},
        {"{'id':'m','type':'message','stop_reason':'tool_use','content':[{'type':'thinking',"
         "'thinking':'a'},{'type':'text','text':'b'},{'type':'tool_use','input':{'c':1}}]}",
         OUTCOME_OK, FINISH_TOOL_CALLS, "~ab{\"c\":1}"},
        {"{'id':'m','type':'message','stop_reason':null,'content':[]}", OUTCOME_TRUNCATED,
         FINISH_NONE, ""},
        {"{'id':'m','type':'message','stop_reason':'end_turn','content':'a'}", OUTCOME_MALFORMED,
         FINISH_STOP, ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text_list framed = frame(cases[i].body);
        struct reading reading;
        read_body(&reading, (struct reply_expectation){.choices = 1}, strchr(framed.items[0], '{'),
                  1);
        assert_int_equal(reading.outcome, cases[i].outcome);
        assert_int_equal(reply_facts(reading.reply)->finish, cases[i].finish);
        assert_string_equal(buffer_text(&reading.text), cases[i].text);
        reading_free(&reading);
        text_list_free(&framed);
    }
}

/* Drops, doubles or moves one event. False if that changed nothing. */
static bool disorder(struct text_list *events, struct random *random)
{
    size_t from = (size_t)random_between(random, 0, (int64_t)events->count - 1);
    size_t to = (size_t)random_between(random, 0, (int64_t)events->count - 1);
    char *taken = events->items[from];
    int64_t way = random_between(random, 0, 2);
    if (way == 0) {
        taken[0] = '\0';
    } else if (way == 1) {
        events->items[from] = text_format("%s%s", taken, taken);
        free(taken);
    } else {
        events->items[from] = events->items[to];
        events->items[to] = taken;
    }
    return way < 2 || from != to;
}

TEST(no_disorder_of_a_responses_stream_is_ok)
{
    struct random random = {1};
    for (int round = 0; round < 500; round++) {
        struct text_list events = frame(RESPONSES_TEXT);
        bool is_changed = disorder(&events, &random);
        struct reading reading;
        read_events(&reading, &responses_dialect, 0, &events,
                    (size_t)random_between(&random, 1, 300));
        assert_int_equal(reading.outcome != OUTCOME_OK, is_changed);
        reading_free(&reading);
        text_list_free(&events);
    }
}

TEST(no_start_of_a_messages_stream_is_ok_before_its_stop_reason)
{
    struct text_list events = frame(MESSAGES_TEXT);
    for (size_t count = 0; count <= events.count; count++) {
        struct reading reading;
        read_events(&reading, &messages_dialect, 0, &(struct text_list){events.items, count}, 9);
        assert_int_equal(reading.outcome,
                         count + 1 < events.count ? OUTCOME_TRUNCATED : OUTCOME_OK);
        reading_free(&reading);
    }
    text_list_free(&events);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_responses_stream_gets_its_one_finding),
        cmocka_unit_test(each_messages_stream_gets_its_one_finding),
        cmocka_unit_test(the_prompt_of_a_message_includes_what_a_cache_held),
        cmocka_unit_test(plain_replies_are_read),
        cmocka_unit_test(no_disorder_of_a_responses_stream_is_ok),
        cmocka_unit_test(no_start_of_a_messages_stream_is_ok_before_its_stop_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
