/* Trees and values to text. */
#include "lib/base/json.h"
#include "lib/base/utf8.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    COMPACT = -1,
    INDENT_WIDTH = 2,
    BLOCK_BYTES = 32,
};

static void write_escape(struct buffer *out, char character)
{
    static const char plain[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    const char *found = memchr(plain, character, sizeof plain - 1);
    if (found != NULL) {
        buffer_append(out, (char[]){'\\', letters[found - plain]}, 2);
    } else {
        buffer_printf(out, "\\u%04x", (unsigned)character);
    }
}

static bool needs_escape(char character)
{
    return ((unsigned char)character < ' ') | (character == '"') | (character == '\\');
}

/* Without a branch, so that the compiler looks at the whole block at once. */
static bool block_needs_escape(const char *block)
{
    unsigned char found = 0;
    for (size_t i = 0; i < BLOCK_BYTES; i++) {
        found |= needs_escape(block[i]);
    }
    return found != 0;
}

void json_write_string(struct buffer *out, const char *bytes, size_t length)
{
    size_t start = 0;
    buffer_append_char(out, '"');
    for (size_t at = 0; at < length; at++) {
        while (at % BLOCK_BYTES == 0 && length - at > BLOCK_BYTES &&
               !block_needs_escape(bytes + at)) {
            at += BLOCK_BYTES;
        }
        if (needs_escape(bytes[at])) {
            utf8_append_repaired(out, bytes + start, at - start);
            write_escape(out, bytes[at]);
            start = at + 1;
        }
    }
    if (start < length) {
        utf8_append_repaired(out, bytes + start, length - start);
    }
    buffer_append_char(out, '"');
}

void json_write_number(struct buffer *out, double value)
{
    if (!isfinite(value)) {
        buffer_append_text(out, "null");
        return;
    }
    if (value == floor(value) && fabs(value) < 0x1p53) {
        buffer_printf(out, "%" PRId64, (int64_t)value);
        return;
    }
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) {
            break;
        }
    }
    buffer_append_text(out, text);
}

static void write_tree_string(struct buffer *out, const char *string)
{
    if (strchr(string, '\xC0') == NULL) {
        json_write_string(out, string, strlen(string));
        return;
    }
    struct buffer bytes = {0};
    json_append_bytes(&bytes, string);
    json_write_string(out, bytes.data, bytes.length);
    buffer_free(&bytes);
}

static void write_value(struct buffer *out, const cJSON *item, int depth);

static void write_members(struct buffer *out, const cJSON *item, int depth)
{
    bool is_object = cJSON_IsObject(item);
    /* A list of numbers stays on one line. */
    bool broken =
        depth != COMPACT && item->child != NULL && (is_object || !cJSON_IsNumber(item->child));
    buffer_append_char(out, is_object ? '{' : '[');
    for (const cJSON *member = item->child; member != NULL; member = member->next) {
        if (broken) {
            buffer_printf(out, "\n%*s", (depth + 1) * INDENT_WIDTH, "");
        }
        if (is_object) {
            write_tree_string(out, member->string);
            buffer_append_text(out, broken ? ": " : ":");
        }
        write_value(out, member, broken ? depth + 1 : COMPACT);
        if (member->next != NULL) {
            buffer_append_char(out, ',');
        }
    }
    if (broken) {
        buffer_printf(out, "\n%*s", depth * INDENT_WIDTH, "");
    }
    buffer_append_char(out, is_object ? '}' : ']');
}

static void write_value(struct buffer *out, const cJSON *item, int depth)
{
    if (item == NULL || cJSON_IsNull(item)) {
        buffer_append_text(out, "null");
    } else if (cJSON_IsString(item)) {
        write_tree_string(out, item->valuestring);
    } else if (item->valuestring != NULL) { /* a number's own spelling, or a raw item */
        buffer_append_text(out, item->valuestring);
    } else if (cJSON_IsNumber(item)) {
        json_write_number(out, item->valuedouble);
    } else if (cJSON_IsBool(item)) {
        buffer_append_text(out, cJSON_IsTrue(item) ? "true" : "false");
    } else {
        write_members(out, item, depth);
    }
}

void json_write(struct buffer *out, const cJSON *item)
{
    write_value(out, item, COMPACT);
}

void json_write_indented(struct buffer *out, const cJSON *item)
{
    write_value(out, item, 0);
}
