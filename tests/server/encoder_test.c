/* Random answers through the dialects that have parts. The stream must keep its grammar, and say
 * what the plain reply says. */
#include "lib/base/random.h"
#include "lib/base/text.h"
#include "server/dialects/dialect.h"
#include "tests/support/testing.h"

#include <string.h>

enum {
    ANSWERS = 500,
    MAX_EVENTS = 12,
};

static const struct served_model model = {"m"};
static const struct request request;
static const struct usage usage = {10, 4, 7, 2, 17};

/* An answer is written "kind:text|kind:text|", with an entry for each part. */
struct answer_events {
    ARRAY_OF(struct reply_event) events;
    struct buffer parts;
};

static struct slice slice_of_text(const char *text)
{
    return (struct slice){text, strlen(text)};
}

static void add(struct answer_events *answer, enum reply_event_kind kind, const char *text)
{
    *ARRAY_ADD(&answer->events) = (struct reply_event){kind, .text = slice_of_text(text),
                                                       .name = slice_of_text("f"), .usage = &usage};
    buffer_append_text(&answer->parts, text);
}

static struct answer_events random_answer(struct random *random)
{
    static const char *const texts[] = {"a", " \"b\"", "\n\ndata: c", "水", "\\"};
    struct answer_events answer = {0};
    enum reply_event_kind last = EVENT_CHOICE;
    add(&answer, EVENT_CHOICE, "");
    for (int64_t left = random_between(random, 0, MAX_EVENTS); left > 0; left--) {
        enum reply_event_kind kind =
            (enum reply_event_kind)random_between(random, EVENT_TEXT, EVENT_TOOL_CALL);
        if (kind != last || kind == EVENT_TOOL_CALL) {
            buffer_append_text(&answer.parts, kind == EVENT_TEXT        ? "|text:"
                                              : kind == EVENT_REASONING ? "|reasoning:"
                                                                        : "|f:");
        }
        if (kind == EVENT_TOOL_CALL) {
            bool starts_at_once = random_unit(random) < 0.5;
            add(&answer, kind, starts_at_once ? "{\"x\":" : "");
            add(&answer, EVENT_TOOL_ARGUMENTS, starts_at_once ? "1}" : "{}");
        } else {
            add(&answer, kind, texts[random_next(random) % COUNT_OF(texts)]);
        }
        last = kind;
    }
    add(&answer, EVENT_FINISH, "");
    answer.events.items[answer.events.count - 1].finish =
        (enum finish_reason)random_between(random, FINISH_STOP_TOKEN, FINISH_CONTEXT);
    add(&answer, EVENT_DONE, "");
    return answer;
}

static cJSON *parse(const char *bytes, size_t length)
{
    struct error error;
    cJSON *json = json_parse(bytes, length, &error);
    if (json == NULL) {
        fail_msg("%s in %s", error.message, bytes);
    }
    return json;
}

/* The plain reply, or the list of events, each of which must be named by its type. */
static cJSON *encode(const struct endpoint *endpoint, const struct reply_event *events,
                     size_t count, bool streams)
{
    struct encoder encoder;
    encoder_init(&encoder, endpoint->dialect, &model, 1);
    encoder_admit(&encoder, &request);
    if (streams) {
        encoder_add(&encoder, &(struct reply_event){EVENT_START});
    }
    for (size_t i = 0; i < count; i++) {
        encoder_add(&encoder, &events[i]);
    }
    cJSON *json = streams ? cJSON_CreateArray()
                          : parse(encoder.body.parts.items[0].data, encoder.body.length);
    for (const char *at = buffer_text(&encoder.wire); *at != '\0';) {
        const char *data = at + strcspn(at, "\n");
        const char *end = strstr(at, "\n\n");
        assert_true(text_starts_with(data, "\ndata: "));
        data += strlen("\ndata: ");
        cJSON *event = parse(data, (size_t)(end - data));
        char *head = text_format("event: %s\n", json_get_text(event, "type"));
        assert_true(text_starts_with(at, head));
        free(head);
        cJSON_AddItemToArray(json, event);
        at = end + 2;
    }
    encoder_free(&encoder);
    return json;
}

static bool is(const cJSON *json, const char *type)
{
    return text_equal(json_get_text(json, "type"), type);
}

static const cJSON *expect(const cJSON **next, const char *type, const char *index_key, int index)
{
    const cJSON *event = *next;
    assert_non_null(event);
    assert_string_equal(json_get_text(event, "type"), type);
    assert_int_equal(json_get_integer(event, index_key, -1), index);
    *next = (const cJSON *)event->next;
    return event;
}

#define EXPECT(type) expect(next, (type), "output_index", index)

static void read_item(const cJSON **next, int index, const cJSON *whole, struct buffer *parts)
{
    const cJSON *added = json_at(EXPECT("response.output_item.added"), "item");
    bool is_call = is(added, "function_call");
    bool is_text = is(added, "message");
    const char *stem = is_call   ? "function_call_arguments"
                       : is_text ? "output_text"
                                 : "reasoning_text";
    char *delta = text_format("response.%s.delta", stem);
    char *done = text_format("response.%s.done", stem);
    buffer_printf(parts, "|%s:",
                  is_call   ? json_get_text(added, "name")
                  : is_text ? "text"
                            : "reasoning");
    size_t start = parts->length;
    if (!is_call) {
        assert_string_equal(
            json_at(EXPECT("response.content_part.added"), "part.text")->valuestring, "");
    }
    while (is(*next, delta)) {
        assert_string_equal(json_get_text(*next, "item_id"), json_get_text(added, "id"));
        buffer_append_text(parts, json_get_text(EXPECT(delta), "delta"));
    }
    const char *joined = parts->data + start;
    assert_string_equal(json_get_text(EXPECT(done), is_call ? "arguments" : "text"), joined);
    if (!is_call) {
        assert_string_equal(json_at(EXPECT("response.content_part.done"), "part.text")->valuestring,
                            joined);
    }
    assert_true(cJSON_Compare(json_at(EXPECT("response.output_item.done"), "item"), whole, true));
    assert_string_equal(json_at(whole, is_call ? "arguments" : "content.0.text")->valuestring,
                        joined);
    assert_string_equal(json_get_text(whole, "id"), json_get_text(added, "id"));
    free(delta);
    free(done);
}

static void read_responses(const cJSON *events, const cJSON *plain, bool at_length,
                           struct buffer *parts)
{
    int number = 0;
    const cJSON *each = NULL;
    cJSON_ArrayForEach (each, events) {
        assert_int_equal(json_get_integer(each, "sequence_number", -1), number++);
    }
    const cJSON *next = events->child;
    expect(&next, "response.created", "sequence_number", 0);
    expect(&next, "response.in_progress", "sequence_number", 1);
    int index = 0;
    cJSON_ArrayForEach (each, json_at(plain, "output")) {
        read_item(&next, index++, each, parts);
        assert_string_equal(json_get_text(each, "status"),
                            at_length && each->next == NULL ? "incomplete" : "completed");
    }
    const cJSON *last = expect(&next, at_length ? "response.incomplete" : "response.completed",
                               "sequence_number", number - 1);
    assert_true(cJSON_Compare(json_at(last, "response.output"), json_at(plain, "output"), true));
    assert_true(cJSON_Compare(json_at(last, "response.usage"), json_at(plain, "usage"), true));
    assert_string_equal(json_get_text(plain, "status"), at_length ? "incomplete" : "completed");
}

static void read_block(const cJSON **next, int index, const cJSON *whole, struct buffer *parts)
{
    const cJSON *block =
        json_at(expect(next, "content_block_start", "index", index), "content_block");
    bool is_call = is(block, "tool_use");
    bool is_text = is(block, "text");
    const char *key = is_call ? "partial_json" : is_text ? "text" : "thinking";
    buffer_printf(parts, "|%s:",
                  is_call   ? json_get_text(block, "name")
                  : is_text ? "text"
                            : "reasoning");
    size_t start = parts->length;
    while (is(json_get(*next, "delta"), is_call   ? "input_json_delta"
                                        : is_text ? "text_delta"
                                                  : "thinking_delta")) {
        buffer_append_text(
            parts, json_get_text(
                       json_at(expect(next, "content_block_delta", "index", index), "delta"), key));
    }
    if (is_call) {
        cJSON *input = parse(parts->data + start, parts->length - start);
        assert_true(cJSON_Compare(input, json_at(whole, "input"), true));
        assert_null(json_at(block, "input")->child);
        cJSON_Delete(input);
    } else {
        assert_string_equal(parts->data + start, json_get_text(whole, key));
    }
    if (!is_call && !is_text) {
        assert_string_equal(
            json_at(expect(next, "content_block_delta", "index", index), "delta.signature")
                ->valuestring,
            json_get_text(whole, "signature"));
    }
    expect(next, "content_block_stop", "index", index);
}

static void read_messages(const cJSON *events, const cJSON *plain, bool at_length UNUSED,
                          struct buffer *parts)
{
    const cJSON *next = events->child;
    assert_null(json_at(expect(&next, "message_start", "index", -1), "message.content")->child);
    int index = 0;
    const cJSON *each = NULL;
    cJSON_ArrayForEach (each, json_at(plain, "content")) {
        read_block(&next, index++, each, parts);
    }
    const cJSON *last = expect(&next, "message_delta", "index", -1);
    assert_string_equal(json_at(last, "delta.stop_reason")->valuestring,
                        json_get_text(plain, "stop_reason"));
    assert_true(cJSON_Compare(json_at(last, "usage"), json_at(plain, "usage"), true));
    expect(&next, "message_stop", "index", -1);
    assert_null(next);
}

static void try_answers(const struct endpoint *endpoint,
                        void (*read)(const cJSON *, const cJSON *, bool, struct buffer *))
{
    struct random random = random_stream(1, "answers");
    for (int i = 0; i < ANSWERS; i++) {
        struct answer_events answer = random_answer(&random);
        const struct reply_event *events = answer.events.items;
        cJSON *stream = encode(endpoint, events, answer.events.count, true);
        cJSON *plain = encode(endpoint, events, answer.events.count, false);
        struct buffer parts = {0};
        read(stream, plain, finish_is_at_length(events[answer.events.count - 2].finish), &parts);
        assert_string_equal(buffer_text(&parts), buffer_text(&answer.parts));
        buffer_free(&parts);
        buffer_free(&answer.parts);
        free(answer.events.items);
        cJSON_Delete(stream);
        cJSON_Delete(plain);
    }
}

TEST(responses_keeps_its_grammar)
{
    try_answers(&responses_endpoint, read_responses);
}

TEST(messages_keeps_its_grammar)
{
    try_answers(&messages_endpoint, read_messages);
}

TEST(a_tool_input_is_an_object_whatever_the_model_wrote)
{
    struct reply_event events[] = {
        {EVENT_TOOL_CALL, .name = slice_of_text("f"), .text = slice_of_text("{\"x\": oops}")},
        {EVENT_FINISH, .finish = FINISH_TOOL_CALLS},
    };
    cJSON *reply = encode(&messages_endpoint, events, COUNT_OF(events), false);
    assert_string_equal(json_at(reply, "content.0.input.INVALID_JSON")->valuestring,
                        "{\"x\": oops}");
    cJSON_Delete(reply);
    events[1].finish = FINISH_CAP;
    reply = encode(&messages_endpoint, events, COUNT_OF(events), false);
    assert_null(json_at(reply, "content.0.input")->child);
    cJSON_Delete(reply);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(responses_keeps_its_grammar),
        cmocka_unit_test(messages_keeps_its_grammar),
        cmocka_unit_test(a_tool_input_is_an_object_whatever_the_model_wrote),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
