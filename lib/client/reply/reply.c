/* From a body's bytes to payloads, which go to the dialect. */
#include "lib/client/reply/reply.h"

#include "lib/base/text.h"
#include "lib/base/utf8.h"
#include "lib/client/budget.h"
#include "lib/client/reply/error_body.h"
#include "lib/client/reply/sse.h"
#include "lib/client/reply/validator.h"

#include <string.h>

/* OpenAI's largest batch, 2,048 embeddings of 3,072 numbers, takes about 130 MB. */
#define MAX_PLAIN_BYTES (256 * MIB)
/* A body that does not start as JSON is read only this far, which holds any error page. */
#define MAX_FOREIGN_BYTES MIB

struct reply {
    struct validator validator;
    struct sse_parser parser;
    struct buffer plain;
};

static void set_dialect(struct validator *validator, const struct dialect *dialect)
{
    validator->facts.dialect = dialect;
    if (dialect != NULL && dialect->state_size > 0) {
        validator->state = memory_zeroed(1, dialect->state_size);
    }
}

struct reply *reply_create(const struct reply_expectation *expectation, reply_listener listener,
                           void *context)
{
    struct reply *reply = MEMORY_NEW(struct reply, 1);
    reply->validator = (struct validator){
        .expectation = *expectation,
        .listener = listener,
        .context = context,
        .facts = {.usage = {-1, -1, -1, -1, -1}},
    };
    set_dialect(&reply->validator, expectation->dialect);
    return reply;
}

void reply_destroy(struct reply *reply)
{
    if (reply != NULL) {
        validator_free(&reply->validator);
        sse_free(&reply->parser);
        buffer_free(&reply->plain);
        free(reply);
    }
}

static void decode(struct validator *validator, const char *name, const cJSON *payload)
{
    if (validator->facts.dialect == NULL) {
        set_dialect(validator, dialect_recognize(payload));
    }
    if (!cJSON_IsObject(payload)) {
        validator_breach(validator, FINDING_BAD_SHAPE, "the data is JSON, but not an object");
    } else if (validator->facts.dialect != NULL) {
        validator->facts.dialect->decode(validator, name, payload);
    } else {
        /* A chunk without choices does not tell chat from completions, but is of a known API. */
        validator->facts.foreign_payloads += json_get(payload, "choices") == NULL;
    }
}

/* An SSE event with a name that the API does not use, such as ping, is for other listeners. */
static bool is_addressed_to(const struct dialect *dialect, const char *name)
{
    return name[0] == '\0' || text_equal(name, "message") ||
           (dialect != NULL && dialect->names_event != NULL && dialect->names_event(name));
}

static void take_payload(struct validator *validator, const char *name)
{
    const char *data = validator->raw;
    size_t length = validator->raw_length;
    const struct dialect *dialect = validator->facts.dialect;
    bool is_addressed = is_addressed_to(dialect, name);
    struct error error;
    bool over_budget = false;
    cJSON *payload = budget_parse_json(data, length, &over_budget, &error);
    if (over_budget) {
        validator->facts.over_budget = true;
        return;
    }
    validator->payload = payload;
    if (text_equal(name, "error") || error_body_recognizes(payload)) {
        validator_judge_lateness(validator);
        validator_take_error(validator, data, length);
    } else if (payload != NULL) {
        if (is_addressed || dialect == NULL || dialect->recognizes(payload)) {
            validator_judge_lateness(validator);
            decode(validator, name, payload);
        }
    } else if (utf8_valid_prefix(data, length) < length) {
        size_t at = utf8_valid_prefix(data, length);
        validator_breach(validator, FINDING_INVALID_UTF8,
                         "invalid UTF-8: byte 0x%02x at offset %zu", (unsigned char)data[at], at);
        validator->lost_chunk = true;
    } else if (is_addressed) {
        validator_breach(validator, FINDING_BAD_JSON, "the data is %s", error.message);
        validator->lost_chunk = true;
    } else {
        validator_breach(validator, FINDING_EMPTY_EVENT, "a '%.40s' event whose data is not JSON",
                         name);
    }
    cJSON_Delete(payload);
}

static bool take_marker(struct validator *validator, const struct buffer *data)
{
    const struct dialect *dialect =
        validator->facts.dialect != NULL ? validator->facts.dialect : dialects[0];
    return data->data[0] != '{' && dialect->decode_marker(validator, data);
}

static void take_sse_event(void *context, const struct sse_event *event)
{
    struct validator *validator = context;
    if (event->error.length > 0) {
        validator_begin_chunk(validator, event->error.data, event->error.length);
        validator_breach(validator, FINDING_ERROR_FIELD, "an error came in an error: field");
        validator_take_error(validator, event->error.data, event->error.length);
        validator_end_chunk(validator);
    } else if (event->data.length == 0) {
        validator_breach(validator, FINDING_EMPTY_EVENT, "an event has no data");
    }
    if (event->data.length == 0) {
        return;
    }
    validator->facts.chunks++;
    validator_begin_chunk(validator, event->data.data, event->data.length);
    if (!take_marker(validator, &event->data)) {
        take_payload(validator, buffer_text(&event->type));
    }
    validator_end_chunk(validator);
}

static bool take_plain_bytes(struct reply *reply, const char *bytes, size_t length)
{
    struct validator *validator = &reply->validator;
    struct buffer *plain = &reply->plain;
    if (plain->length + length > MAX_PLAIN_BYTES) {
        validator_breach(validator, FINDING_OVERSIZED, "the body is larger than 256 MiB");
        return false;
    }
    bool grows = plain->length + length >= plain->capacity;
    if (grows && plain->length > MAX_FOREIGN_BYTES &&
        strchr("{", plain->data[strspn(plain->data, " \t\r\n")]) == NULL) {
        validator_breach(validator, FINDING_BAD_JSON, "the body is not JSON, and is over 1 MiB");
        return false;
    }
    if (grows && !budget_admit(plain->capacity)) {
        validator->facts.over_budget = true;
        return false;
    }
    buffer_append(plain, bytes, length);
    return true;
}

bool reply_feed(struct reply *reply, const char *bytes, size_t length, int64_t time_ns)
{
    struct validator *validator = &reply->validator;
    validator->time_ns = time_ns;
    validator->facts.bytes += (int64_t)length;
    if (validator->expectation.stream) {
        if (!sse_feed(&reply->parser, bytes, length, take_sse_event, validator)) {
            validator_breach(validator, FINDING_OVERSIZED, "an event is larger than 16 MiB");
            return false;
        }
    } else if (!take_plain_bytes(reply, bytes, length)) {
        return false;
    }
    return !validator->facts.over_budget && validator_finding(validator, FINDING_RUNAWAY) == NULL;
}

/* Whatever stands before it, as in "Data: {" or " data: {". */
static bool holds_payload(const char *line, const struct dialect *dialect)
{
    cJSON *payload = dialect_json(strchr(line, '{'));
    bool holds =
        payload != NULL && (error_body_recognizes(payload) || dialect->recognizes(payload));
    cJSON_Delete(payload);
    return holds;
}

/* Every client skips such a line without a word. */
static void judge_unread_lines(struct validator *validator, const struct buffer *stray)
{
    struct text_list lines = {0};
    text_list_split(&lines, stray->data, '\n');
    size_t lost = 0;
    while (lost < lines.count && !holds_payload(lines.items[lost], validator->facts.dialect)) {
        lost++;
    }
    if (lost < lines.count) {
        validator_begin_chunk(validator, lines.items[lost], strlen(lines.items[lost]));
        validator_breach(validator, FINDING_UNREAD_CHUNK,
                         "a chunk is on a line that no client reads");
    } else if (lines.count > 0) {
        validator_begin_chunk(validator, lines.items[0], strlen(lines.items[0]));
        validator_breach(validator, FINDING_UNREAD_LINE, "a line is neither a field nor a comment");
    }
    text_list_free(&lines);
}

/* Lines that are no SSE field: an error written as plain JSON, or a body that is no stream. */
static void judge_stray_lines(struct validator *validator, const struct buffer *stray, bool whole)
{
    struct error ignored;
    cJSON *payload = json_parse(stray->data, stray->length, &ignored);
    validator_begin_chunk(validator, stray->data, stray->length);
    validator->payload = payload;
    if (error_body_recognizes(payload)) {
        validator_breach(validator, FINDING_ERROR_FIELD, "an error came outside any event");
        validator_take_error(validator, stray->data, stray->length);
    } else if (validator->facts.chunks == 0 && whole) {
        validator_breach(validator, FINDING_NOT_SSE, "the body is %s, not an event stream",
                         stray->data[0] == '{' ? "plain JSON" : "some other text");
    } else if (validator->facts.chunks > 0 && validator->facts.dialect != NULL) {
        judge_unread_lines(validator, stray);
    }
    validator_end_chunk(validator);
    cJSON_Delete(payload);
}

static void end_stream(struct reply *reply, bool whole)
{
    struct validator *validator = &reply->validator;
    if (sse_end(&reply->parser) && whole) {
        const struct buffer *data = &reply->parser.event.data;
        validator_begin_chunk(validator, buffer_text(data), data->length);
        validator_breach(validator, FINDING_UNENDED_EVENT, "the body ended inside an event");
        if (!validator_needs_finish(validator) && !validator->facts.done) {
            validator_breach(validator, FINDING_NO_FINISH, "the body ended inside an event");
        }
        validator_end_chunk(validator);
    }
    if (reply->parser.had_byte_order_mark) {
        validator_breach(validator, FINDING_BYTE_ORDER_MARK, "the body starts with U+FEFF");
    }
    if (reply->parser.stray.length > 0) {
        judge_stray_lines(validator, &reply->parser.stray, whole);
    }
    const struct reply_facts *facts = &validator->facts;
    if (whole && facts->finished && !facts->done && facts->dialect->closing_event != NULL) {
        validator_breach(validator, FINDING_NO_DONE, "every choice finished, but no %s came",
                         facts->dialect->closing_event);
    }
}

static void end_plain(struct reply *reply)
{
    struct validator *validator = &reply->validator;
    validator->facts.chunks = 1;
    validator_begin_chunk(validator, buffer_text(&reply->plain), reply->plain.length);
    take_payload(validator, "");
    validator_end_chunk(validator);
    buffer_free(&reply->plain);
}

void reply_end(struct reply *reply, bool whole, int64_t time_ns)
{
    struct validator *validator = &reply->validator;
    validator->time_ns = time_ns;
    if (validator->expectation.stream) {
        end_stream(reply, whole);
    } else if (whole) {
        end_plain(reply);
    }
    if (validator->facts.over_budget) {
        return;
    }
    validator_end(validator);
    if (!whole) {
        validator_demand_finish(validator, "the connection was lost");
        if (validator_finding(validator, FINDING_ERROR_EVENT) == NULL) {
            validator_breach(validator, FINDING_NO_FINISH,
                             "the connection was lost before the body's end");
        }
    } else if (validator_needs_finish(validator)) {
        validator_demand_finish(validator, "the body ended");
    }
}

const struct reply_facts *reply_facts(const struct reply *reply)
{
    return &reply->validator.facts;
}

const struct reply_finding *reply_finding(const struct reply *reply, enum finding finding)
{
    return validator_finding(&reply->validator, finding);
}

struct token_account reply_account(const struct reply *reply, int64_t sent_ns, int64_t counted)
{
    return tokens_account(&reply->validator.expectation, &reply->validator.facts, sent_ns, counted);
}

enum outcome reply_outcome(const struct reply *reply, const struct reply_finding **cause)
{
    *cause = reply_finding(reply, FINDING_ERROR_EVENT);
    if (*cause != NULL) {
        return OUTCOME_STREAM_ERROR;
    }
    const struct reply_facts *facts = reply_facts(reply);
    for (size_t i = 0; i < facts->findings.count; i++) {
        enum finding finding = facts->findings.items[i].finding;
        if (finding_rules[finding].grade == FINDING_FAILS &&
            !finding_rules[finding].spares_answer && finding != FINDING_NO_FINISH) {
            *cause = &facts->findings.items[i];
            return OUTCOME_MALFORMED;
        }
    }
    *cause = reply_finding(reply, FINDING_NO_FINISH);
    return *cause != NULL ? OUTCOME_TRUNCATED : OUTCOME_OK;
}
