/* Values as text, to the byte as Python's str, repr and json.dumps write them. */
#include "server/template/value.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

enum {
    NUMBER_TEXT_SIZE = 48,
    /* Python writes an exponent outside this range. */
    MIN_PLAIN_EXPONENT = -4,
    MAX_PLAIN_EXPONENT = 15,
    FLOAT_STEPS = 200,
    ESCAPE_STEPS = 4,
    FIRST_ASTRAL = 0x10000,
};

static void write_formatted(struct sandbox *sandbox, const char *prefix, int width, int32_t code)
{
    char text[NUMBER_TEXT_SIZE];
    snprintf(text, sizeof text, "%s%0*x", prefix, width, (unsigned)code);
    sandbox_spend(sandbox, ESCAPE_STEPS);
    sandbox_write_text(sandbox, text);
}

static void write_float(struct sandbox *sandbox, double number, bool json)
{
    if (isnan(number)) {
        sandbox_write_text(sandbox, json ? "NaN" : "nan");
        return;
    }
    if (isinf(number)) {
        sandbox_write_text(sandbox, number < 0 ? "-" : "");
        sandbox_write_text(sandbox, json ? "Infinity" : "inf");
        return;
    }
    sandbox_spend(sandbox, FLOAT_STEPS);
    char text[NUMBER_TEXT_SIZE];
    int decimals = -1;
    do {
        snprintf(text, sizeof text, "%.*e", ++decimals, number);
    } while (strtod(text, NULL) != number);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent >= MIN_PLAIN_EXPONENT && exponent <= MAX_PLAIN_EXPONENT) {
        snprintf(text, sizeof text, "%.*f", MAX(decimals - exponent, 1), number);
    }
    sandbox_write_text(sandbox, text);
}

static bool is_printable(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

static void write_escape(struct sandbox *sandbox, int32_t character, bool json)
{
    const char *plain = json ? "\\\"\n\r\t\b\f" : "\\'\n\r\t";
    const char *letters = json ? "\\\"nrtbf" : "\\'nrt";
    const char *found = character > 0 && character < 0x80 ? strchr(plain, character) : NULL;
    if (found != NULL) {
        sandbox_write(sandbox, (char[]){'\\', letters[found - plain]}, 2);
    } else if (!json && character <= UINT8_MAX) {
        write_formatted(sandbox, "\\x", 2, character);
    } else if (character < FIRST_ASTRAL) {
        write_formatted(sandbox, "\\u", 4, character);
    } else if (!json) {
        write_formatted(sandbox, "\\U", 8, character);
    } else {
        write_formatted(sandbox, "\\u", 4, 0xD800 + ((character - FIRST_ASTRAL) >> 10));
        write_formatted(sandbox, "\\u", 4, 0xDC00 + (character & 0x3FF));
    }
}

/* In this file, a NULL style means repr. */
static void write_quoted(struct sandbox *sandbox, struct text_span string,
                         const struct json_style *style)
{
    bool doubled = style != NULL || (memchr(string.bytes, '\'', string.length) != NULL &&
                                     memchr(string.bytes, '"', string.length) == NULL);
    char quote = doubled ? '"' : '\'';
    sandbox_write(sandbox, &quote, 1);
    const char *unwritten = string.bytes;
    while (string.length > 0) {
        struct text_span character = span_take_first(&string);
        unsigned char byte = (unsigned char)character.bytes[0];
        bool plain = byte < 0x7F     ? byte >= ' ' && byte != '\\' && character.bytes[0] != quote
                     : style != NULL ? !style->ascii
                                     : is_printable(span_code_point(character));
        if (!plain) {
            sandbox_write(sandbox, unwritten, (size_t)(character.bytes - unwritten));
            write_escape(sandbox, span_code_point(character), style != NULL);
            unwritten = string.bytes;
        }
    }
    sandbox_write(sandbox, unwritten, (size_t)(string.bytes - unwritten));
    sandbox_write(sandbox, &quote, 1);
}

static void write_nested(struct sandbox *sandbox, struct value value,
                         const struct json_style *style, size_t level);

static void write_break(struct sandbox *sandbox, const struct json_style *style, size_t level)
{
    if (style != NULL && style->indented) {
        sandbox_write_text(sandbox, "\n");
        for (size_t i = 0; i < level; i++) {
            sandbox_write(sandbox, style->indent.bytes, style->indent.length);
        }
    }
}

static void write_key(struct sandbox *sandbox, struct value key, const struct json_style *style)
{
    const char *quote = style != NULL && key.kind != VALUE_STRING ? "\"" : "";
    sandbox_write_text(sandbox, quote);
    write_nested(sandbox, key, style, 0);
    sandbox_write_text(sandbox, quote);
    struct text_span separator = style != NULL ? style->key_separator : span_of(": ");
    sandbox_write(sandbox, separator.bytes, separator.length);
}

static void write_container(struct sandbox *sandbox, struct value value,
                            const struct json_style *style, size_t level)
{
    bool is_dict = value.kind == VALUE_DICT;
    bool is_tuple = value.kind == VALUE_TUPLE && style == NULL;
    const char *brackets = is_dict ? "{}" : is_tuple ? "()" : "[]";
    size_t count = is_dict ? value.dict->count : value.list.count;
    struct entry *entries = is_dict ? value.dict->entries : NULL;
    if (is_dict && style != NULL && style->sorted) {
        entries =
            memcpy(SANDBOX_NEW(sandbox, struct entry, count), entries, count * sizeof *entries);
        entries_sort(sandbox, entries, count, false);
    }
    struct text_span separator = style != NULL ? style->item_separator : span_of(", ");
    sandbox_enter(sandbox);
    sandbox_write(sandbox, &brackets[0], 1);
    for (size_t i = 0; i < count; i++) {
        sandbox_write(sandbox, separator.bytes, i > 0 ? separator.length : 0);
        write_break(sandbox, style, level + 1);
        if (is_dict) {
            write_key(sandbox, entries[i].key, style);
        }
        write_nested(sandbox, is_dict ? entries[i].value : value.list.items[i], style, level + 1);
    }
    if (count > 0) {
        write_break(sandbox, style, level);
    }
    sandbox_write_text(sandbox, is_tuple && count == 1 ? "," : "");
    sandbox_write(sandbox, &brackets[1], 1);
    sandbox_leave(sandbox);
}

static void write_nested(struct sandbox *sandbox, struct value value,
                         const struct json_style *style, size_t level)
{
    static const char *const truths[2][2] = {{"False", "True"}, {"false", "true"}};
    bool json = style != NULL;
    char text[NUMBER_TEXT_SIZE];
    switch (value.kind) {
    case VALUE_NONE:
        sandbox_write_text(sandbox, json ? "null" : "None");
        break;
    case VALUE_BOOLEAN:
        sandbox_write_text(sandbox, truths[json][value.integer]);
        break;
    case VALUE_INTEGER:
        snprintf(text, sizeof text, "%" PRId64, value.integer);
        sandbox_write_text(sandbox, text);
        break;
    case VALUE_FLOAT:
        if (value.digits != NULL) {
            sandbox_write_text(sandbox, value.digits);
        } else {
            write_float(sandbox, value.number, json);
        }
        break;
    case VALUE_STRING:
        write_quoted(sandbox, value.string, style);
        break;
    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_DICT:
        write_container(sandbox, value, style, level);
        break;
    default:
        value_refuse(sandbox, "write", value);
    }
}

void value_write(struct sandbox *sandbox, struct value value)
{
    if (value.kind == VALUE_STRING) {
        sandbox_write(sandbox, value.string.bytes, value.string.length);
    } else if (value.kind != VALUE_UNDEFINED) {
        write_nested(sandbox, value, NULL, 0);
    }
}

void value_write_json(struct sandbox *sandbox, struct value value, const struct json_style *style)
{
    write_nested(sandbox, value, style, 0);
}

struct value value_to_string(struct sandbox *sandbox, struct value value)
{
    if (value.kind == VALUE_STRING) {
        return value;
    }
    size_t mark = sandbox->out->length;
    value_write(sandbox, value);
    return value_capture(sandbox, mark);
}

struct value value_capture(struct sandbox *sandbox, size_t mark)
{
    size_t length = sandbox->out->length - mark;
    char *bytes = SANDBOX_NEW(sandbox, char, length);
    memcpy(bytes, buffer_text(sandbox->out) + mark, length);
    buffer_truncate(sandbox->out, mark);
    return value_string((struct text_span){bytes, length});
}
