#include "conformance/recording.h"

#include "lib/base/text.h"
#include "lib/base/utf8.h"
#include "lib/client/budget.h"
#include "lib/client/reply/error_body.h"

#include <string.h>

#define READ_BYTES (256 * KIB)
#define CONTENT_TYPE "Content-Type:"

/* A recording has no times, but the validator takes 0 to mean never. */
enum {
    ANY_TIME_NS = 1
};

static bool is_client_status(const cJSON *error, const char *key)
{
    return json_get_integer(error, key, 0) / 100 == 4;
}

static void watch_event(void *context, const struct reply_event *event)
{
    struct recording *recording = context;
    if (event->kind == EVENT_ERROR && !recording->has_answer && !recording->is_plain) {
        const cJSON *error = json_get(event->payload, "error");
        recording->was_refused = is_client_status(error, "code") ||
                                 is_client_status(error, "status_code") ||
                                 text_equal(json_get_text(error, "type"), "invalid_request_error");
    }
    recording->has_answer |= event->kind != EVENT_ERROR && event->kind != EVENT_USAGE;
    recording->has_tools |= event->kind == EVENT_TOOL;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\r\n");
    line += line[0] == '\r';
    return line + (line[0] == '\n');
}

/* 100 Continue, a proxy's tunnel and each redirect that was followed come before the response.
 * Returns where its body starts. */
static const char *read_headers(struct recording *recording, const char *start)
{
    const char *body = start;
    const char *line = start + utf8_bom_length(start, strlen(start));
    for (line += strspn(line, "\r\n"); text_starts_with(line, "HTTP/"); line = body) {
        recording->http_status = (int)strtol(line + strcspn(line, " \r\n"), NULL, 10) % 1000;
        free(recording->content_type);
        recording->content_type = NULL;
        for (; strcspn(line, "\r\n") > 0; line = next_line(line)) {
            if (strncasecmp(line, CONTENT_TYPE, strlen(CONTENT_TYPE)) == 0) {
                const char *value = line + strlen(CONTENT_TYPE);
                value += strspn(value, " \t");
                free(recording->content_type);
                recording->content_type = text_copy_bytes(value, strcspn(value, "\r\n"));
            }
        }
        body = next_line(line);
    }
    return body;
}

bool recording_is_labelled(const struct recording *recording, bool as_stream)
{
    return recording->content_type != NULL &&
           (strcasestr(recording->content_type, "text/event-stream") != NULL) == as_stream;
}

static size_t read_more(FILE *input, char *block)
{
    size_t length = fread(block, 1, READ_BYTES, input);
    block[length] = '\0';
    return length;
}

/* Some APIs stream a JSON value to a line, or one list of them, in place of server-sent events. */
static bool starts_with_foreign_json(const char *body)
{
    body += strspn(body, " \t\r\n");
    if (body[0] == '[') {
        return body[1 + strspn(body + 1, " \t\r\n")] == '{';
    }
    cJSON *line = json_parse(body, strcspn(body, "\r\n"), &(struct error){0});
    bool is_foreign = cJSON_IsObject(line) && dialect_recognize(line) == NULL &&
                      json_get(line, "choices") == NULL;
    cJSON_Delete(line);
    return is_foreign;
}

/* `body` is the rest of `block`. */
static void read_body(struct recording *recording, FILE *input, const struct dialect *dialect,
                      char *block, const char *body, size_t length)
{
    const char *start = body + utf8_bom_length(body, length);
    recording->is_plain =
        start[strspn(start, " \t\r\n")] == '{' && !recording_is_labelled(recording, true);
    struct reply_expectation expectation = {dialect, !recording->is_plain, .recorded = true,
                                            .demands.json_arguments = true};
    recording->reply = reply_create(&expectation, watch_event, recording);
    bool is_foreign = starts_with_foreign_json(start);
    for (; length > 0; length = read_more(input, block), body = block) {
        if (!reply_feed(recording->reply, body, length, ANY_TIME_NS)) {
            return;
        }
    }
    reply_end(recording->reply, true, ANY_TIME_NS);
    const struct reply_facts *facts = reply_facts(recording->reply);
    recording->is_of_unknown_api = facts->dialect == NULL &&
                                   (is_foreign || facts->foreign_payloads > 0) &&
                                   reply_finding(recording->reply, FINDING_ERROR_EVENT) == NULL;
}

bool recording_read(struct recording *recording, FILE *input, const struct dialect *dialect,
                    struct error *error)
{
    *recording = (struct recording){0};
    char *block = MEMORY_NEW(char, READ_BYTES + 1);
    size_t length = read_more(input, block);
    bool is_utf16 = text_starts_with(block, "\xFF\xFE");
    const char *body = read_headers(recording, block);
    size_t body_length = length - (size_t)(body - block);
    if (recording->http_status != 0 && recording->http_status / 100 != 2) {
        struct buffer said = {0};
        error_body_append_message(&said, body, body_length);
        recording->refusal = buffer_take(&said);
    } else if (!is_utf16) {
        read_body(recording, input, dialect, block, body, body_length);
    }
    free(block);
    if (ferror(input)) {
        return error_set(error, "%m");
    }
    if (recording->reply != NULL && reply_facts(recording->reply)->over_budget) {
        return budget_refuse(error);
    }
    if (is_utf16) {
        return error_set(error, "it was saved as UTF-16; record it with curl -o instead of >");
    }
    return length > 0 || error_set(error, "it is empty; did the request reach the server?");
}

void recording_free(struct recording *recording)
{
    free(recording->content_type);
    free(recording->refusal);
    reply_destroy(recording->reply);
}
