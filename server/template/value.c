/* Making, joining and comparing values. */
#include "server/template/value.h"

#include <string.h>

enum {
    MIN_SPARE_BYTES = 64
};

struct value value_empty_list(enum value_kind kind)
{
    static const struct value nothing;
    return (struct value){kind, .list = {&nothing, 0}};
}

static struct value string_from_json(struct sandbox *sandbox, const char *text)
{
    if (strchr(text, '\xC0') == NULL) {
        return value_string(span_of(text));
    }
    size_t mark = sandbox->out->length;
    json_append_bytes(sandbox->out, text);
    return value_capture(sandbox, mark);
}

static struct value number_from_json(const cJSON *item)
{
    bool has_fraction = item->valuestring != NULL && strpbrk(item->valuestring, ".eE") != NULL;
    int64_t integer = 0;
    if (!has_fraction && json_integer(item, &integer)) {
        return value_integer(integer);
    }
    struct value value = value_float(item->valuedouble);
    value.digits = has_fraction ? NULL : item->valuestring;
    return value;
}

struct value value_from_json(struct sandbox *sandbox, const cJSON *item)
{
    const cJSON *member = NULL;
    if (cJSON_IsString(item)) {
        return string_from_json(sandbox, item->valuestring);
    }
    if (cJSON_IsObject(item)) {
        struct value object = dict_create(sandbox, (size_t)cJSON_GetArraySize(item));
        cJSON_ArrayForEach (member, item) {
            dict_set(sandbox, object.dict, string_from_json(sandbox, member->string),
                     value_from_json(sandbox, member));
        }
        return object;
    }
    if (cJSON_IsArray(item)) {
        struct value *items = SANDBOX_NEW(sandbox, struct value, (size_t)cJSON_GetArraySize(item));
        size_t count = 0;
        cJSON_ArrayForEach (member, item) {
            items[count++] = value_from_json(sandbox, member);
        }
        return (struct value){VALUE_LIST, .list = {items, count}};
    }
    if (cJSON_IsNumber(item)) {
        return number_from_json(item);
    }
    return cJSON_IsBool(item) ? value_boolean(cJSON_IsTrue(item)) : (struct value){VALUE_NONE};
}

/* Returns the start of `left` followed by `right`: in place if *spare allows, else in a copy. */
static const void *join_bytes(struct sandbox *sandbox, struct spare **spare, const void *left,
                              size_t left_size, const void *right, size_t right_size)
{
    if (*spare == NULL || (*spare)->start != (const char *)left + left_size ||
        (*spare)->length < right_size) {
        size_t room = right_size + MAX(left_size, MIN_SPARE_BYTES);
        sandbox_spend_on_bytes(sandbox, left_size);
        *spare = sandbox_allocate(sandbox, 1, sizeof **spare + left_size + room);
        char *bytes = (char *)(*spare + 1);
        **spare = (struct spare){bytes + left_size, room};
        left = memcpy(bytes, left, left_size);
    }
    sandbox_spend_on_bytes(sandbox, right_size);
    memcpy((*spare)->start, right, right_size);
    (*spare)->start += right_size;
    (*spare)->length -= right_size;
    return left;
}

struct value value_concatenate(struct sandbox *sandbox, struct value left, struct value right)
{
    if (left.kind == VALUE_STRING) {
        left.string.bytes = join_bytes(sandbox, &left.spare, left.string.bytes, left.string.length,
                                       right.string.bytes, right.string.length);
        left.string.length += right.string.length;
    } else {
        left.list.items =
            join_bytes(sandbox, &left.spare, left.list.items, left.list.count * sizeof left,
                       right.list.items, right.list.count * sizeof right);
        left.list.count += right.list.count;
    }
    return left;
}

void value_append(struct sandbox *sandbox, struct value *list, struct value item)
{
    *list = value_concatenate(sandbox, *list, (struct value){VALUE_LIST, .list = {&item, 1}});
}

bool value_truth(struct value value)
{
    if (value_is_number(value)) {
        return value_number(value) != 0;
    }
    switch (value.kind) {
    case VALUE_STRING:
        return value.string.length > 0;
    case VALUE_LIST:
    case VALUE_TUPLE:
        return value.list.count > 0;
    case VALUE_DICT:
        return value.dict->count > 0;
    default:
        return value_is_given(value);
    }
}

static bool containers_equal(struct sandbox *sandbox, struct value left, struct value right)
{
    bool is_dict = left.kind == VALUE_DICT;
    size_t count = is_dict ? left.dict->count : left.list.count;
    bool equal = count == (is_dict ? right.dict->count : right.list.count);
    sandbox_enter(sandbox);
    for (size_t i = 0; equal && i < count; i++) {
        const struct value *other = is_dict
                                        ? dict_find(sandbox, right.dict, left.dict->entries[i].key)
                                        : &right.list.items[i];
        equal = other != NULL &&
                value_equal(sandbox, is_dict ? left.dict->entries[i].value : left.list.items[i],
                            *other);
    }
    sandbox_leave(sandbox);
    return equal;
}

bool value_equal(struct sandbox *sandbox, struct value left, struct value right)
{
    sandbox_spend(sandbox, 1);
    if (value_is_number(left) && value_is_number(right)) {
        return value_compare(sandbox, left, right) == 0;
    }
    if (left.kind != right.kind) {
        return false;
    }
    if (left.kind == VALUE_STRING) {
        return left.string.length == right.string.length &&
               value_compare(sandbox, left, right) == 0;
    }
    if (left.kind == VALUE_DICT || value_has_items(left)) {
        return containers_equal(sandbox, left, right);
    }
    return !value_is_given(left) || left.dict == right.dict;
}

#define ORDER_OF(left, right) (((left) > (right)) - ((left) < (right)))

int value_compare(struct sandbox *sandbox, struct value left, struct value right)
{
    if (value_is_integer(left) && value_is_integer(right)) {
        return ORDER_OF(left.integer, right.integer);
    }
    if (value_is_number(left) && value_is_number(right)) {
        return ORDER_OF(value_number(left), value_number(right));
    }
    if (left.kind == VALUE_STRING && right.kind == VALUE_STRING) {
        size_t shared = MIN(left.string.length, right.string.length);
        sandbox_spend_on_bytes(sandbox, shared);
        int order = memcmp(left.string.bytes, right.string.bytes, shared);
        return order != 0 ? order : ORDER_OF(left.string.length, right.string.length);
    }
    sandbox_fail(sandbox, "cannot put %s and %s in order", value_kind_name(left),
                 value_kind_name(right));
}

struct value_list value_items(struct sandbox *sandbox, struct value value)
{
    if (value_has_items(value)) {
        return value.list;
    }
    if (value.kind == VALUE_UNDEFINED) {
        return value_empty_list(VALUE_LIST).list;
    }
    if (value.kind != VALUE_DICT && value.kind != VALUE_STRING) {
        value_refuse(sandbox, "loop over", value);
    }
    bool is_dict = value.kind == VALUE_DICT;
    size_t count = is_dict ? value.dict->count : span_count_characters(value.string);
    sandbox_spend(sandbox, count);
    struct value *items = SANDBOX_NEW(sandbox, struct value, count);
    for (size_t i = 0; i < count; i++) {
        items[i] =
            is_dict ? value.dict->entries[i].key : value_string(span_take_first(&value.string));
    }
    return (struct value_list){items, count};
}

const char *value_kind_name(struct value value)
{
    static const char *const names[] = {
        [VALUE_UNDEFINED] = "an undefined value",
        [VALUE_NONE] = "none",
        [VALUE_BOOLEAN] = "a boolean",
        [VALUE_INTEGER] = "an integer",
        [VALUE_FLOAT] = "a float",
        [VALUE_STRING] = "a string",
        [VALUE_LIST] = "a list",
        [VALUE_TUPLE] = "a tuple",
        [VALUE_GENERATOR] = "a generator",
        [VALUE_DICT] = "a mapping",
        [VALUE_NAMESPACE] = "a namespace",
        [VALUE_LOOP] = "a loop",
        [VALUE_MACRO] = "a macro",
        [VALUE_FUNCTION] = "a function",
        [VALUE_METHOD] = "a method",
    };
    return names[value.kind];
}

void value_refuse(struct sandbox *sandbox, const char *action, struct value value)
{
    if (value.kind == VALUE_UNDEFINED && value.string.length > 0) {
        sandbox_fail(sandbox, "'%.*s' is undefined", SPAN_SHOWN(value.string));
    }
    sandbox_fail(sandbox, "cannot %s %s", action, value_kind_name(value));
}

struct text_span value_need_string(struct sandbox *sandbox, struct value value)
{
    if (value.kind != VALUE_STRING) {
        value_refuse(sandbox, "use as a string", value);
    }
    return value.string;
}

int64_t value_need_integer(struct sandbox *sandbox, struct value value)
{
    if (!value_is_integer(value)) {
        value_refuse(sandbox, "use as an integer", value);
    }
    return value.integer;
}
