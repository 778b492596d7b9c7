/* Filters and methods of strings. A filter first turns its subject into a string. */
#include "server/template/builtin.h"
#include "server/template/operators.h"

#include <string.h>
#include <utf8proc.h>

enum {
    AT_START = 1,
    AT_END = 2,
};

enum letter_case {
    CASE_LOWER,
    CASE_UPPER,
    CASE_CAPITALIZED,
    CASE_TITLE_METHOD, /* a word starts after anything but a letter that has case */
    CASE_TITLE_FILTER, /* a word starts after white space, a hyphen or an opening bracket */
};

/* Pays for reading all of it. */
static struct text_span subject_text(const struct call *call)
{
    struct text_span text = value_to_string(call->sandbox, call->subject).string;
    sandbox_spend_on_bytes(call->sandbox, text.length);
    return text;
}

static int64_t integer_or(const struct call *call, size_t parameter, int64_t fallback)
{
    struct value value = call->parameters[parameter];
    return value_is_given(value) ? value_need_integer(call->sandbox, value) : fallback;
}

static struct value strip(const struct call *call)
{
    struct text_span text = value_to_string(call->sandbox, call->subject).string;
    struct text_span characters = {0};
    const struct text_span *set = NULL;
    if (value_is_given(call->parameters[0])) {
        characters = value_need_string(call->sandbox, call->parameters[0]);
        set = &characters;
    }
    /* Each character is looked for in the set, so a long set is paid for beforehand. */
    sandbox_spend(call->sandbox, text.length * (characters.length / KIB));
    struct text_span rest = (call->variant & AT_START) != 0 ? span_strip_start(text, set) : text;
    rest = (call->variant & AT_END) != 0 ? span_strip_end(rest, set) : rest;
    sandbox_spend(call->sandbox, text.length - rest.length);
    return value_string(rest);
}

static bool starts_word_after(struct text_span character, enum letter_case letter_case)
{
    if (letter_case == CASE_TITLE_METHOD) {
        utf8proc_category_t category = utf8proc_category(span_code_point(character));
        return category < UTF8PROC_CATEGORY_LU || category > UTF8PROC_CATEGORY_LT;
    }
    if (letter_case == CASE_TITLE_FILTER) {
        struct text_span openers = span_of("-({[<");
        return span_is_space(character) || span_find(openers, character) < openers.length;
    }
    return letter_case == CASE_UPPER;
}

static struct value change_case(const struct call *call)
{
    size_t mark = call->sandbox->out->length;
    struct text_span text = subject_text(call);
    for (bool upper = call->variant != CASE_LOWER; text.length > 0;) {
        struct text_span character = span_take_first(&text);
        int32_t code_point = span_code_point(character);
        uint8_t bytes[4];
        utf8proc_ssize_t length = utf8proc_encode_char(
            upper ? utf8proc_toupper(code_point) : utf8proc_tolower(code_point), bytes);
        sandbox_write(call->sandbox, (const char *)bytes, (size_t)length);
        upper = starts_word_after(character, call->variant);
    }
    return value_capture(call->sandbox, mark);
}

static struct value replace(const struct call *call)
{
    struct sandbox *sandbox = call->sandbox;
    struct text_span text = subject_text(call);
    struct text_span old = value_to_string(sandbox, call->parameters[0]).string;
    size_t mark = sandbox->out->length;
    for (uint64_t left = (uint64_t)integer_or(call, 2, -1); left > 0; left--) {
        size_t at = span_find(text, old);
        if (at > text.length) {
            break;
        }
        sandbox_write(sandbox, text.bytes, at);
        value_write(sandbox, call->parameters[1]);
        if (text.length == 0) {
            break;
        }
        text = span_after(text, at + old.length);
        if (old.length == 0) {
            value_write(sandbox, value_string(span_take_first(&text)));
        }
    }
    sandbox_write(sandbox, text.bytes, text.length);
    return value_capture(sandbox, mark);
}

static size_t find_space(struct text_span text)
{
    for (struct text_span rest = text; rest.length > 0;) {
        struct text_span character = span_take_first(&rest);
        if (span_is_space(character)) {
            return (size_t)(character.bytes - text.bytes);
        }
    }
    return text.length + 1;
}

static struct value split(const struct call *call)
{
    struct text_span text = subject_text(call);
    bool at_spaces = !value_is_given(call->parameters[0]);
    struct text_span separator =
        at_spaces ? span_of("") : value_need_string(call->sandbox, call->parameters[0]);
    if (!at_spaces && separator.length == 0) {
        sandbox_fail(call->sandbox, "cannot split at an empty separator");
    }
    sandbox_spend(call->sandbox, at_spaces ? text.length : 0); /* a character at a time */
    struct value parts = value_empty_list(VALUE_LIST);
    for (uint64_t left = (uint64_t)integer_or(call, 1, -1);; left--) {
        text = at_spaces ? span_strip_start(text, NULL) : text;
        size_t at = at_spaces ? find_space(text) : span_find(text, separator);
        if (left == 0 || at > text.length) {
            break;
        }
        value_append(call->sandbox, &parts, value_string((struct text_span){text.bytes, at}));
        text = span_after(text, at + separator.length);
    }
    if (!at_spaces || text.length > 0) {
        value_append(call->sandbox, &parts, value_string(text));
    }
    return parts;
}

static struct value has_affix(const struct call *call)
{
    struct text_span text = call->subject.string;
    struct value_list affixes = call->parameters[0].kind == VALUE_TUPLE
                                    ? call->parameters[0].list
                                    : (struct value_list){call->parameters, 1};
    for (size_t i = 0; i < affixes.count; i++) {
        struct text_span affix = value_need_string(call->sandbox, affixes.items[i]);
        sandbox_spend_on_bytes(call->sandbox, affix.length);
        size_t start = call->variant == AT_END ? text.length - MIN(affix.length, text.length) : 0;
        if (span_starts_with(span_after(text, start), affix)) {
            return value_boolean(true);
        }
    }
    return value_boolean(false);
}

static struct value find(const struct call *call)
{
    struct text_span text = subject_text(call);
    size_t at = span_find(text, value_need_string(call->sandbox, call->parameters[0]));
    return value_integer(
        at > text.length ? -1 : (int64_t)span_count_characters((struct text_span){text.bytes, at}));
}

/* `items | join(separator)` at the end, and `separator.join(items)` at the start. */
static struct value join(const struct call *call)
{
    bool separator_first = call->variant == AT_START;
    struct value separator = separator_first ? call->subject : call->parameters[0];
    struct value_list list =
        value_items(call->sandbox, separator_first ? call->parameters[0] : call->subject);
    size_t mark = call->sandbox->out->length;
    sandbox_spend(call->sandbox, list.count);
    for (size_t i = 0; i < list.count; i++) {
        if (i > 0) {
            value_write(call->sandbox, separator);
        }
        value_write(call->sandbox, list.items[i]);
    }
    return value_capture(call->sandbox, mark);
}

/* The length of the line break at the start of `text`, as str.splitlines sees it, or 0. */
static size_t line_break_length(struct text_span text)
{
    static const char *const breaks[] = {"\r\n", "\n",   "\r",       "\v",     "\f",    "\x1C",
                                         "\x1D", "\x1E", "\xC2\x85", "\u2028", "\u2029"};
    for (size_t i = 0; i < COUNT_OF(breaks); i++) {
        if (text.bytes[0] == breaks[i][0] && span_starts_with(text, span_of(breaks[i]))) {
            return strlen(breaks[i]);
        }
    }
    return 0;
}

static struct value indent(const struct call *call)
{
    const int64_t usual_width = 4;
    struct sandbox *sandbox = call->sandbox;
    struct value margin = call->parameters[0];
    if (margin.kind != VALUE_STRING) {
        margin = value_operate(sandbox, OPERATION_MULTIPLY, value_string(span_of(" ")),
                               value_integer(integer_or(call, 0, usual_width)));
    }
    struct text_span text = subject_text(call);
    size_t mark = sandbox->out->length;
    if (value_truth(call->parameters[1])) {
        value_write(sandbox, margin);
    }
    while (text.length > 0) {
        size_t line_break = line_break_length(text);
        sandbox_write(sandbox, line_break > 0 ? "\n" : text.bytes, 1);
        text = span_after(text, MAX(line_break, 1));
        bool blank = text.length == 0 || line_break_length(text) > 0;
        if (line_break > 0 && (!blank || value_truth(call->parameters[2]))) {
            value_write(sandbox, margin);
        }
    }
    return value_capture(sandbox, mark);
}

/* The argument for a field that is a name, a position, or empty and so the `next`. */
static struct value format_argument(const struct call *call, struct text_span field, size_t *next)
{
    sandbox_spend(call->sandbox, call->arguments.count);
    size_t wanted = field.length == 0 ? (*next)++ : SIZE_MAX;
    if (field.length == 1 && field.bytes[0] >= '0' && field.bytes[0] <= '9') {
        wanted = (size_t)(field.bytes[0] - '0');
    }
    for (size_t i = 0; i < call->arguments.count; i++) {
        struct value key = call->arguments.items[i].key;
        if (key.kind == VALUE_STRING ? span_equal(key.string, field) : i == wanted) {
            return call->arguments.items[i].value;
        }
    }
    sandbox_fail(call->sandbox, "the format field {%.*s} has no argument, or is not supported",
                 SPAN_SHOWN(field));
}

static struct value format_fields(const struct call *call)
{
    struct text_span text = subject_text(call);
    size_t mark = call->sandbox->out->length;
    size_t next = 0;
    while (text.length > 0) {
        char first = text.bytes[0];
        bool is_brace = first == '{' || first == '}';
        if (!is_brace || (text.length > 1 && text.bytes[1] == first)) {
            sandbox_write(call->sandbox, text.bytes, 1);
            text = span_after(text, 1 + is_brace);
            continue;
        }
        size_t end = span_find(text, span_of("}"));
        if (first == '}' || end > text.length) {
            sandbox_fail(call->sandbox, "a format has a brace without its partner");
        }
        value_write(call->sandbox,
                    format_argument(call, (struct text_span){text.bytes + 1, end - 1}, &next));
        text = span_after(text, end + 1);
    }
    return value_capture(call->sandbox, mark);
}

const struct builtin STRING_FILTERS[] = {
    {"capitalize", change_case, {0}, CASE_CAPITALIZED},
    {"indent", indent, {"width", "first", "blank"}},
    {"join", join, {"d"}, AT_END},
    {"lower", change_case, {0}, CASE_LOWER},
    {"replace", replace, {"old", "new", "count"}},
    {"title", change_case, {0}, CASE_TITLE_FILTER},
    {"trim", strip, {"chars"}, AT_START | AT_END},
    {"upper", change_case, {0}, CASE_UPPER},
    {0},
};

const struct builtin STRING_METHODS[] = {
    {"capitalize", change_case, {0}, CASE_CAPITALIZED},
    {"endswith", has_affix, {"suffix"}, AT_END},
    {"find", find, {"sub"}},
    {"format", format_fields, {"*"}},
    {"join", join, {"iterable"}, AT_START},
    {"lower", change_case, {0}, CASE_LOWER},
    {"lstrip", strip, {"chars"}, AT_START},
    {"replace", replace, {"old", "new", "count"}},
    {"rstrip", strip, {"chars"}, AT_END},
    {"split", split, {"sep", "maxsplit"}},
    {"startswith", has_affix, {"prefix"}, AT_START},
    {"strip", strip, {"chars"}, AT_START | AT_END},
    {"title", change_case, {0}, CASE_TITLE_METHOD},
    {"upper", change_case, {0}, CASE_UPPER},
    {0},
};
