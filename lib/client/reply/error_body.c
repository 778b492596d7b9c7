#include "lib/client/reply/error_body.h"

#include "lib/base/text.h"
#include "lib/base/utf8.h"
#include "lib/client/budget.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_MESSAGE_BYTES = 300
};

bool error_body_recognizes(const cJSON *payload)
{
    const cJSON *error = json_get(payload, "error");
    if (cJSON_IsString(error)) {
        return error->valuestring[0] != '\0';
    }
    return (error != NULL && error->child != NULL) ||
           text_equal(json_get_text(payload, "object"), "error");
}

static const char *find_message(const cJSON *item)
{
    static const char *const keys[] = {"error", "message", "detail", "msg"};
    if (item == NULL || cJSON_IsString(item)) {
        return cJSON_GetStringValue(item);
    }
    const char *message = cJSON_IsArray(item) ? find_message(item->child) : NULL;
    for (size_t i = 0; message == NULL && i < COUNT_OF(keys); i++) {
        message = find_message(json_get(item, keys[i]));
    }
    return message;
}

static void append_line(struct buffer *out, const char *text, size_t length, bool is_markup)
{
    size_t start = out->length;
    bool in_tag = false;
    bool wants_space = false;
    for (size_t i = 0; i < length && out->length - start < MAX_MESSAGE_BYTES; i++) {
        in_tag |= is_markup && text[i] == '<';
        if (in_tag || isspace((unsigned char)text[i]) || text[i] == '\0') {
            wants_space = out->length > start;
            in_tag &= text[i] != '>';
            continue;
        }
        if (wants_space) {
            buffer_append_char(out, ' ');
        }
        wants_space = false;
        buffer_append_char(out, text[i]);
    }
    buffer_truncate(out, utf8_whole_prefix(buffer_text(out), out->length));
}

void error_body_append_message(struct buffer *out, const char *body, size_t length)
{
    struct error ignored;
    cJSON *tree = budget_parse_json(body, length, &(bool){false}, &ignored);
    const char *message = find_message(tree);
    if (message != NULL) {
        append_line(out, message, strlen(message), false);
    } else {
        append_line(out, body, length, length > 0 && body[0] == '<');
    }
    cJSON_Delete(tree);
}
