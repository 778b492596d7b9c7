#include "conformance/unread_lines.h"

#include "lib/base/utf8.h"
#include "lib/client/reply/complaint.h"

#include <string.h>

enum {
    EXCERPT_BYTES = 400
};

static void ignore_event(void *context UNUSED, const struct sse_event *event UNUSED)
{
}

void unread_lines_feed(struct sse_parser *parser, const char *bytes, size_t length)
{
    sse_feed(parser, bytes, length, ignore_event, NULL);
}

/* Whatever stands before it, as in "Data: {" or " data: {". */
static bool holds_payload(const char *line, const struct dialect *dialect)
{
    const char *json = strchrnul(line, '{');
    cJSON *payload = json_parse(json, strlen(json), &(struct error){0});
    bool holds = payload != NULL && (complaint_is_in(payload) || dialect->recognizes(payload));
    cJSON_Delete(payload);
    return holds;
}

struct unread_lines unread_lines_judge(const struct sse_parser *parser, const struct reply *reply)
{
    const struct reply_facts *facts = reply_facts(reply);
    struct text_list lines = {0};
    if (facts->chunks > 0 && facts->dialect != NULL &&
        reply_finding(reply, FINDING_ERROR_FIELD) == NULL) {
        text_list_split(&lines, buffer_text(&parser->stray), '\n');
    }
    struct unread_lines unread = {VERDICT_PASS, UNREAD_LINES_EXPECTED};
    const char *worst = NULL;
    for (size_t i = 0; i < lines.count && unread.verdict != VERDICT_FAIL; i++) {
        if (holds_payload(lines.items[i], facts->dialect)) {
            unread =
                (struct unread_lines){VERDICT_FAIL, "a chunk is on a line that no client reads"};
            worst = lines.items[i];
        } else if (worst == NULL) {
            unread = (struct unread_lines){VERDICT_WARN, "a line is neither a field nor a comment"};
            worst = lines.items[i];
        }
    }
    if (worst != NULL) {
        unread.line =
            text_copy_bytes(worst, utf8_whole_prefix(worst, strnlen(worst, EXCERPT_BYTES)));
    }
    text_list_free(&lines);
    return unread;
}
