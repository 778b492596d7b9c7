#include "conformance/explore/values.h"

#include "lib/client/target/target.h"

#include <assert.h>
#include <string.h>

const struct value *const value_tables[VALUE_TABLE_COUNT] = {
    option_values, structure_values, prompt_values, client_values, type_values};

const struct value *value_named(const char *name)
{
    const struct value *found = NULL;
    for (size_t table = 0; table < VALUE_TABLE_COUNT; table++) {
        for (const struct value *value = value_tables[table]; value->name != NULL; value++) {
            found = text_equal(value->name, name) ? value : found;
        }
    }
    assert(found != NULL);
    return found;
}

bool values_share_row(const struct value *left, const struct value *right)
{
    return strncmp(left->name, right->name, strcspn(left->name, "=") + 1) == 0;
}

const struct value *value_usual(const struct value *value, const struct dialect *dialect)
{
    for (size_t table = 0; table < VALUE_TABLE_COUNT; table++) {
        for (const struct value *other = value_tables[table]; other->name != NULL; other++) {
            if (values_share_row(other, value) && other->validity == value->validity &&
                value_suits(other, dialect)) {
                return other;
            }
        }
    }
    return value;
}

/* NULL if the API has no such member. */
static const char *name_member(const char *name, const struct dialect *dialect)
{
    return text_equal(name, "$cap")      ? dialect->members[FEATURE_CAP]
           : text_equal(name, "$stop")   ? dialect->members[FEATURE_STOPS]
           : text_equal(name, "$prompt") ? dialect->prompt_member
                                         : name;
}

cJSON *value_members(const struct value *value, const struct dialect *dialect)
{
    if (value->members == NULL) {
        return NULL;
    }
    char *text = text_copy(value->members);
    for (char *quote = strchr(text, '\''); quote != NULL; quote = strchr(quote, '\'')) {
        *quote = '"';
    }
    cJSON *given = dialect_json(text);
    assert(given != NULL);
    cJSON *members = cJSON_CreateObject();
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, given) {
        const char *name = name_member(member->string, dialect);
        if (name == NULL) {
            cJSON_Delete(members);
            members = NULL;
            break;
        }
        json_set(members, name, cJSON_Duplicate(member, true));
    }
    cJSON_Delete(given);
    free(text);
    return members;
}

void value_fill_request(const struct value *value, struct request *request)
{
    const struct request *own = &value->request;
    if (own->text != NULL || own->message_count > 0 || own->batch_count > 0) {
        request->text = own->text;
        request->messages = own->messages;
        request->message_count = own->message_count;
        request->batch = own->batch;
        request->batch_count = own->batch_count;
    }
    if (own->tool_count > 0) {
        request->tools = own->tools;
        request->tool_count = own->tool_count;
        request->tool_choice = own->tool_choice;
        request->chosen_tool = own->chosen_tool;
    }
    if (own->format != ANSWER_TEXT) {
        request->format = own->format;
        request->schema = own->schema;
        request->strict_schema = own->strict_schema;
    }
    request->logprobs = MAX(request->logprobs, own->logprobs);
    request->thinking |= own->thinking;
}

static bool is_defined_by(const struct value *value, const struct dialect *dialect)
{
    if (value->apis == NULL || text_equal(value->apis, "all")) {
        return value->apis != NULL || dialect->generates;
    }
    return strstr(value->apis, dialect->name) != NULL;
}

bool value_suits(const struct value *value, const struct dialect *dialect)
{
    if (!is_defined_by(value, dialect)) {
        return false;
    }
    cJSON *members = value_members(value, dialect);
    struct request request = {dialect, .text = ""};
    struct encoded_request encoded = {0};
    value_fill_request(value, &request);
    bool suits = (members != NULL) == (value->members != NULL) &&
                 (!request.thinking || dialect_can(dialect, FEATURE_THINKING)) &&
                 request_encode(&request, &(struct target){0}, &encoded, &(struct error){0});
    encoded_request_free(&encoded);
    cJSON_Delete(members);
    return suits;
}

/* Whether `value` brings along all that `found` is there for. */
static bool brings_along(const struct value *found, const struct value *value)
{
    if (found->flags & VALUE_CARRIER) {
        return found->request.logprobs > 0  ? value->request.logprobs > 0
               : found->flags & VALUE_BRIEF ? (value->flags & VALUE_BRIEF) != 0
                                            : value->tokens >= found->tokens;
    }
    return (found->flags & value->flags & VALUE_FROM_END) != 0;
}

bool value_stands_for(const struct value *found, const struct value *value,
                      const struct dialect *dialect)
{
    if (brings_along(found, value)) {
        return true;
    }
    if (found == value || !values_share_row(found, value) || found->validity != VALID) {
        return found == value;
    }
    if (found->prompt_tokens > 0 && !(found->flags & VALUE_FROM_END)) {
        return value->prompt_tokens > found->prompt_tokens || (value->flags & VALUE_FROM_END);
    }
    cJSON *options = value_members(found, dialect);
    cJSON *others = value_members(value, dialect);
    /* A temperature only lets the other options act, and the rest say what is asked, not how. */
    const char *const carriers[] = {"temperature", dialect->prompt_member,
                                    dialect->members[FEATURE_STOPS], dialect->members[FEATURE_CAP]};
    for (size_t index = 0; index < COUNT_OF(carriers); index++) {
        cJSON_DeleteItemFromObjectCaseSensitive(options,
                                                carriers[index] != NULL ? carriers[index] : "");
    }
    bool has_all = options != NULL && options->child != NULL;
    const cJSON *option = NULL;
    cJSON_ArrayForEach (option, options) {
        has_all &= json_get(others, option->string) != NULL;
    }
    cJSON_Delete(options);
    cJSON_Delete(others);
    return has_all || found == value_usual(found, dialect);
}

void value_append_words(struct buffer *out, const struct value *value,
                        const struct dialect *dialect)
{
    if (value->words != NULL) {
        buffer_append_text(out, value->words);
        return;
    }
    if (value->header != NULL) {
        buffer_printf(out, "with the header `%s`", value->header);
        return;
    }
    cJSON *members = value_members(value, dialect);
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, members) {
        bool is_absent = text_equal(cJSON_GetStringValue(member), "-");
        buffer_printf(out, "%s%s`%s", member == members->child ? "with " : " and ",
                      is_absent ? "no " : "", member->string);
        if (!is_absent) {
            buffer_append_text(out, ": ");
            json_write(out, member);
        }
        buffer_append_char(out, '`');
    }
    cJSON_Delete(members);
}
