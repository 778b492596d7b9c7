/* Filters of lists and mappings, and the methods of mappings. */
#include "server/template/builtin.h"
#include "server/template/operators.h"

enum entry_part {
    PART_BOTH,
    PART_KEY,
    PART_VALUE,
};

enum selection {
    REJECTS = 1,
    BY_ATTRIBUTE = 2,
};

static struct value length(const struct call *call)
{
    return value_integer((int64_t)value_length(call->sandbox, call->subject));
}

static struct value list(const struct call *call)
{
    return (struct value){VALUE_LIST, .list = value_items(call->sandbox, call->subject)};
}

static struct value item_at_end(const struct call *call)
{
    return value_subscript(call->sandbox, list(call), value_integer(call->variant));
}

static struct value reverse(const struct call *call)
{
    struct value none = {VALUE_NONE};
    struct value subject = call->subject.kind == VALUE_STRING ? call->subject : list(call);
    return value_slice(call->sandbox, subject, none, none, value_integer(-1));
}

static struct value entry_parts(const struct call *call)
{
    if (call->subject.kind == VALUE_UNDEFINED) {
        return value_empty_list(VALUE_LIST);
    }
    if (call->subject.kind != VALUE_DICT) {
        value_refuse(call->sandbox, "take the pairs of", call->subject);
    }
    const struct dict *dict = call->subject.dict;
    struct value *parts = SANDBOX_NEW(call->sandbox, struct value, dict->count);
    sandbox_spend(call->sandbox, dict->count);
    for (size_t i = 0; i < dict->count; i++) {
        const struct entry *entry = &dict->entries[i];
        parts[i] = call->variant == PART_KEY ? entry->key : entry->value;
        if (call->variant == PART_BOTH) {
            struct value *pair = SANDBOX_NEW(call->sandbox, struct value, 2);
            pair[0] = entry->key;
            pair[1] = entry->value;
            parts[i] = (struct value){VALUE_TUPLE, .list = {pair, 2}};
        }
    }
    return (struct value){VALUE_LIST, .list = {parts, dict->count}};
}

static struct value get(const struct call *call)
{
    const struct value *found = dict_find(call->sandbox, call->subject.dict, call->parameters[0]);
    if (found != NULL) {
        return *found;
    }
    return call->arguments.count > 1 ? call->parameters[1] : (struct value){VALUE_NONE};
}

/* Follows an `attribute` argument: nothing, an index, or a path such as "tool_calls.0.id". */
static struct value follow_path(struct sandbox *sandbox, struct value item, struct value path)
{
    if (path.kind != VALUE_STRING) {
        return value_is_given(path) ? value_subscript(sandbox, item, path) : item;
    }
    sandbox_spend_on_bytes(sandbox, path.string.length);
    for (struct text_span rest = path.string;;) {
        size_t dot = span_find(rest, span_of("."));
        struct text_span name = {rest.bytes, MIN(dot, rest.length)};
        size_t digits = 0;
        int64_t index = 0;
        while (digits < name.length && index < INT32_MAX && name.bytes[digits] >= '0' &&
               name.bytes[digits] <= '9') {
            index = index * 10 + (name.bytes[digits++] - '0');
        }
        bool is_index = digits > 0 && digits == name.length;
        item = value_subscript(sandbox, item, is_index ? value_integer(index) : value_string(name));
        if (dot > rest.length) {
            return item;
        }
        rest = span_after(rest, dot + 1);
    }
}

static struct value sort_key(struct sandbox *sandbox, struct value item, struct value path,
                             struct value case_sensitive)
{
    struct value key = follow_path(sandbox, item, path);
    if (key.kind != VALUE_STRING || value_truth(case_sensitive)) {
        return key;
    }
    return builtin_call(builtin_need(sandbox, BUILTIN_FILTER, span_of("lower")),
                        (struct call){sandbox, .subject = key});
}

static struct value sorted(struct sandbox *sandbox, struct value_list items, struct value path,
                           struct value case_sensitive, struct value reversed)
{
    struct entry *entries = SANDBOX_NEW(sandbox, struct entry, items.count);
    for (size_t i = 0; i < items.count; i++) {
        entries[i] =
            (struct entry){sort_key(sandbox, items.items[i], path, case_sensitive), items.items[i]};
    }
    entries_sort(sandbox, entries, items.count, value_truth(reversed));
    struct value result = value_empty_list(VALUE_LIST);
    for (size_t i = 0; i < items.count; i++) {
        value_append(sandbox, &result, entries[i].value);
    }
    return result;
}

static struct value sort(const struct call *call)
{
    return sorted(call->sandbox, list(call).list, call->parameters[2], call->parameters[1],
                  call->parameters[0]);
}

/* The sort is stable both ways, so of equal items this is the first, as in Python. */
static struct value extreme(const struct call *call)
{
    struct value items = sorted(call->sandbox, list(call).list, call->parameters[1],
                                call->parameters[0], value_boolean(call->variant));
    return value_subscript(call->sandbox, items, value_integer(0));
}

static struct value dictsort(const struct call *call)
{
    bool by_value = value_equal(call->sandbox, call->parameters[1], value_string(span_of("value")));
    return sorted(call->sandbox, entry_parts(call).list, value_integer(by_value),
                  call->parameters[0], call->parameters[2]);
}

static struct value unique(const struct call *call)
{
    struct sandbox *sandbox = call->sandbox;
    struct value_list items = list(call).list;
    struct dict *seen = dict_create(sandbox, items.count).dict;
    struct value result = value_empty_list(VALUE_GENERATOR);
    for (size_t i = 0; i < items.count; i++) {
        struct value key =
            sort_key(sandbox, items.items[i], call->parameters[1], call->parameters[0]);
        if (dict_find(sandbox, seen, key) == NULL) {
            dict_set(sandbox, seen, key, key);
            value_append(sandbox, &result, items.items[i]);
        }
    }
    return result;
}

/* Applies the filter or test that argument `position` names, with the arguments after it. */
static struct value apply_named(const struct call *call, enum builtin_kind kind, size_t position,
                                struct value subject)
{
    const struct entry *name = &call->arguments.items[position];
    const struct builtin *builtin =
        builtin_need(call->sandbox, kind, value_need_string(call->sandbox, name->value));
    struct arguments rest = {name + 1, call->arguments.count - position - 1};
    return builtin_call(builtin, (struct call){call->sandbox, call->now_s, subject, rest});
}

/* These filters take anything false, such as none, as empty. */
static struct value_list items_if_true(const struct call *call)
{
    return (value_truth(call->subject) ? list(call) : value_empty_list(VALUE_LIST)).list;
}

static struct value select_items(const struct call *call)
{
    size_t test_position = (call->variant & BY_ATTRIBUTE) != 0;
    if (call->arguments.count < test_position) {
        sandbox_fail(call->sandbox, "selecting by attribute needs the attribute's name");
    }
    struct value_list items = items_if_true(call);
    struct value result = value_empty_list(VALUE_GENERATOR);
    sandbox_spend(call->sandbox, items.count);
    for (size_t i = 0; i < items.count; i++) {
        struct value tested = items.items[i];
        if (test_position > 0) {
            tested = follow_path(call->sandbox, tested, call->arguments.items[0].value);
        }
        if (call->arguments.count > test_position) {
            tested = apply_named(call, BUILTIN_TEST, test_position, tested);
        }
        if (value_truth(tested) != ((call->variant & REJECTS) != 0)) {
            value_append(call->sandbox, &result, items.items[i]);
        }
    }
    return result;
}

static struct value attribute_or_default(const struct call *call)
{
    struct value found = follow_path(call->sandbox, call->subject, call->parameters[0]);
    return found.kind == VALUE_UNDEFINED && value_is_given(call->parameters[1])
               ? call->parameters[1]
               : found;
}

static struct value map(const struct call *call)
{
    static const struct builtin by_attribute = {
        "map", attribute_or_default, {"attribute", "default"}};
    if (call->arguments.count == 0) {
        sandbox_fail(call->sandbox, "map needs a filter or an attribute");
    }
    struct value_list items = items_if_true(call);
    struct value result = value_empty_list(VALUE_GENERATOR);
    for (size_t i = 0; i < items.count; i++) {
        struct call each = {call->sandbox, call->now_s, items.items[i], call->arguments};
        value_append(call->sandbox, &result,
                     call->arguments.items[0].key.kind == VALUE_STRING
                         ? builtin_call(&by_attribute, each)
                         : apply_named(call, BUILTIN_FILTER, 0, items.items[i]));
    }
    return result;
}

const struct builtin COLLECTION_FILTERS[] = {
    {"count", length},
    {"dictsort", dictsort, {"case_sensitive", "by", "reverse"}, PART_BOTH},
    {"first", item_at_end, {0}, 0},
    {"items", entry_parts, {0}, PART_BOTH},
    {"last", item_at_end, {0}, -1},
    {"length", length},
    {"list", list},
    {"map", map, {"*"}},
    {"max", extreme, {"case_sensitive", "attribute"}, true},
    {"min", extreme, {"case_sensitive", "attribute"}, false},
    {"reject", select_items, {"*"}, REJECTS},
    {"rejectattr", select_items, {"*"}, REJECTS | BY_ATTRIBUTE},
    {"reverse", reverse},
    {"select", select_items, {"*"}},
    {"selectattr", select_items, {"*"}, BY_ATTRIBUTE},
    {"sort", sort, {"reverse", "case_sensitive", "attribute"}},
    {"unique", unique, {"case_sensitive", "attribute"}},
    {0},
};

const struct builtin DICT_METHODS[] = {
    {"get", get, {"key", "default"}},
    {"items", entry_parts, {0}, PART_BOTH},
    {"keys", entry_parts, {0}, PART_KEY},
    {"values", entry_parts, {0}, PART_VALUE},
    {0},
};
