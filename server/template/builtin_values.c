/* Filters that convert a value, the tests after `is`, and the global functions. */
#include "server/template/builtin.h"
#include "server/template/operators.h"

#include <math.h>
#include <string.h>
#include <time.h>

enum {
    RANGE_LENGTH_LIMIT = 100000, /* as in Jinja's sandbox */
    TIME_TEXT_SIZE = 512,
    TIME_STEPS = 200,
};

#define KIND(name) (1 << VALUE_##name)

static const char *terminated(struct sandbox *sandbox, struct text_span text)
{
    sandbox_spend_on_bytes(sandbox, text.length);
    char *copy = memcpy(SANDBOX_NEW(sandbox, char, text.length + 1), text.bytes, text.length);
    copy[text.length] = '\0';
    return copy;
}

static struct value or_default(const struct call *call)
{
    bool missing = value_truth(call->parameters[1]) ? !value_truth(call->subject)
                                                    : call->subject.kind == VALUE_UNDEFINED;
    if (!missing) {
        return call->subject;
    }
    return call->arguments.count > 0 ? call->parameters[0] : value_string(span_of(""));
}

static struct value to_string(const struct call *call)
{
    return value_to_string(call->sandbox, call->subject);
}

static struct value to_number(const struct call *call)
{
    struct value value = call->subject;
    bool whole = call->variant == VALUE_INTEGER;
    if (value.kind == VALUE_UNDEFINED) {
        value_refuse(call->sandbox, "make a number of", value);
    }
    if (value.kind == VALUE_STRING) {
        const char *text = terminated(call->sandbox, value.string);
        char *end = NULL;
        double number = strtod(text, &end);
        if (end > text && strpbrk(text, "xX") == NULL &&
            span_strip_start(span_of(end), NULL).length == 0) {
            bool exact = whole && strpbrk(text, ".eE") == NULL && fabs(number) < 0x1p63;
            value = exact ? value_integer(strtoll(text, NULL, 10)) : value_float(number);
        }
    }
    if (whole && value_is_integer(value)) {
        return value_integer(value.integer);
    }
    if (value_is_number(value) && (!whole || fabs(value.number) < 0x1p63)) {
        return whole ? value_integer((int64_t)value.number) : value_float(value_number(value));
    }
    if (call->arguments.count > 0) {
        return call->parameters[0];
    }
    return whole ? value_integer(0) : value_float(0);
}

/* transformers replaces Jinja's tojson with a plain json.dumps. */
static struct value to_json(const struct call *call)
{
    struct sandbox *sandbox = call->sandbox;
    struct value indent = call->parameters[1];
    struct json_style style = {
        .ascii = value_truth(call->parameters[0]),
        .sorted = value_truth(call->parameters[3]),
        .indented = value_is_given(indent),
        .item_separator = span_of(value_is_given(indent) ? "," : ", "),
        .key_separator = span_of(": "),
    };
    if (value_is_integer(indent)) {
        indent = value_operate(sandbox, OPERATION_MULTIPLY, value_string(span_of(" ")), indent);
    }
    if (style.indented) {
        style.indent = value_need_string(sandbox, indent);
    }
    if (value_is_given(call->parameters[2])) {
        struct value separators = call->parameters[2];
        style.item_separator =
            value_need_string(sandbox, value_subscript(sandbox, separators, value_integer(0)));
        style.key_separator =
            value_need_string(sandbox, value_subscript(sandbox, separators, value_integer(1)));
    }
    size_t mark = sandbox->out->length;
    value_write_json(sandbox, call->subject, &style);
    return value_capture(sandbox, mark);
}

const struct builtin CONVERSION_FILTERS[] = {
    {"d", or_default, {"default_value", "boolean"}},
    {"default", or_default, {"default_value", "boolean"}},
    {"float", to_number, {"default"}, VALUE_FLOAT},
    {"int", to_number, {"default"}, VALUE_INTEGER},
    {"safe", to_string},
    {"string", to_string},
    {"tojson", to_json, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {0},
};

static struct value is_of_kind(const struct call *call)
{
    return value_boolean((call->variant >> call->subject.kind & 1) != 0);
}

static struct value is_truth(const struct call *call)
{
    return value_boolean(call->subject.kind == VALUE_BOOLEAN &&
                         call->subject.integer == call->variant);
}

/* Whether two equal numbers, strings or lists are one object is an accident of Python's. */
static struct value is_same(const struct call *call)
{
    struct value other = call->parameters[0];
    bool equal =
        call->subject.kind == other.kind && value_equal(call->sandbox, call->subject, other);
    if (equal && other.kind != VALUE_NONE && other.kind != VALUE_BOOLEAN) {
        sandbox_fail(call->sandbox,
                     "'sameas' on equal values is supported only for none, true and false");
    }
    return value_boolean(equal);
}

static struct value is_related(const struct call *call)
{
    return value_operate(call->sandbox, call->variant, call->subject, call->parameters[0]);
}

static struct value has_remainder(const struct call *call)
{
    struct value divisor = call->arguments.count > 0 ? call->parameters[0] : value_integer(2);
    struct value rest = value_operate(call->sandbox, OPERATION_MODULO, call->subject, divisor);
    return value_boolean(value_number(rest) == call->variant);
}

enum {
    CALLABLE_KINDS = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION) | KIND(METHOD),
    SEQUENCE_KINDS = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(DICT),
};

const struct builtin PREDICATES[] = {
    {"boolean", is_of_kind, {0}, KIND(BOOLEAN)},
    {"callable", is_of_kind, {0}, CALLABLE_KINDS},
    {"defined", is_of_kind, {0}, ~KIND(UNDEFINED)},
    {"float", is_of_kind, {0}, KIND(FLOAT)},
    {"integer", is_of_kind, {0}, KIND(INTEGER)},
    {"iterable", is_of_kind, {0}, SEQUENCE_KINDS | KIND(GENERATOR) | KIND(LOOP)},
    {"mapping", is_of_kind, {0}, KIND(DICT)},
    {"none", is_of_kind, {0}, KIND(NONE)},
    {"number", is_of_kind, {0}, KIND(BOOLEAN) | KIND(INTEGER) | KIND(FLOAT)},
    {"sequence", is_of_kind, {0}, SEQUENCE_KINDS},
    {"string", is_of_kind, {0}, KIND(STRING)},
    {"undefined", is_of_kind, {0}, KIND(UNDEFINED)},
    {"false", is_truth, {0}, false},
    {"true", is_truth, {0}, true},
    {"divisibleby", has_remainder, {"num"}, 0},
    {"even", has_remainder, {0}, 0},
    {"odd", has_remainder, {0}, 1},
    {"==", is_related, {"b"}, OPERATION_EQUAL},
    {"eq", is_related, {"b"}, OPERATION_EQUAL},
    {"equalto", is_related, {"b"}, OPERATION_EQUAL},
    {"!=", is_related, {"b"}, OPERATION_UNEQUAL},
    {"ne", is_related, {"b"}, OPERATION_UNEQUAL},
    {"lt", is_related, {"b"}, OPERATION_LESS},
    {"le", is_related, {"b"}, OPERATION_LESS_OR_EQUAL},
    {"gt", is_related, {"b"}, OPERATION_GREATER},
    {"ge", is_related, {"b"}, OPERATION_GREATER_OR_EQUAL},
    {"in", is_related, {"seq"}, OPERATION_IN},
    {"sameas", is_same, {"other"}},
    {0},
};

static struct value range(const struct call *call)
{
    struct sandbox *sandbox = call->sandbox;
    size_t given = call->arguments.count;
    int64_t at = given > 1 ? value_need_integer(sandbox, call->parameters[0]) : 0;
    int64_t stop = value_need_integer(sandbox, call->parameters[given > 1]);
    int64_t step = given > 2 ? value_need_integer(sandbox, call->parameters[2]) : 1;
    if (step == 0) {
        sandbox_fail(sandbox, "a range cannot have a step of 0");
    }
    struct value numbers = value_empty_list(VALUE_LIST);
    for (bool more = true; more && (step > 0 ? at < stop : at > stop);
         more = !__builtin_add_overflow(at, step, &at)) {
        if (numbers.list.count == RANGE_LENGTH_LIMIT) {
            sandbox_fail(sandbox, "a range passed its limit of %d items", RANGE_LENGTH_LIMIT);
        }
        value_append(sandbox, &numbers, value_integer(at));
    }
    return numbers;
}

static struct value make_mapping(const struct call *call)
{
    struct value mapping = dict_create(call->sandbox, call->arguments.count);
    for (size_t i = 0; i < call->arguments.count; i++) {
        struct entry argument = call->arguments.items[i];
        struct dict named = {&argument, 1};
        if (argument.key.kind != VALUE_STRING && argument.value.kind != VALUE_DICT) {
            value_refuse(call->sandbox, "make a mapping of", argument.value);
        }
        const struct dict *source =
            argument.key.kind == VALUE_STRING ? &named : argument.value.dict;
        for (size_t j = 0; j < source->count; j++) {
            dict_set(call->sandbox, mapping.dict, source->entries[j].key, source->entries[j].value);
        }
    }
    mapping.kind = call->variant;
    return mapping;
}

static struct value raise_exception(const struct call *call)
{
    struct text_span message = value_to_string(call->sandbox, call->parameters[0]).string;
    sandbox_raise(call->sandbox, message.bytes, message.length);
}

static struct value format_time(const struct call *call)
{
    struct sandbox *sandbox = call->sandbox;
    const char *format = terminated(sandbox, value_need_string(sandbox, call->parameters[0]));
    sandbox_spend(sandbox, TIME_STEPS);
    struct tm local = {0};
    localtime_r(&(time_t){call->now_s}, &local);
    char *text = SANDBOX_NEW(sandbox, char, TIME_TEXT_SIZE);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* strftime reads no arguments by its format \
                                                      */
    size_t length = strftime(text, TIME_TEXT_SIZE, format, &local);
#pragma GCC diagnostic pop
    if (length == 0 && format[0] != '\0') {
        sandbox_fail(sandbox, "strftime_now passed its limit of %d bytes", TIME_TEXT_SIZE);
    }
    return value_string((struct text_span){text, length});
}

const struct builtin FUNCTIONS[] = {
    {"dict", make_mapping, {"*"}, VALUE_DICT},
    {"namespace", make_mapping, {"*"}, VALUE_NAMESPACE},
    {"raise_exception", raise_exception, {"message"}},
    {"range", range, {"start", "stop", "step"}},
    {"strftime_now", format_time, {"format"}},
    {0},
};
