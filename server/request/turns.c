#include "server/request/turns.h"

#include "lib/base/text.h"

enum {
    /* The worst is a bare tool call, whose four values become a turn of ten. Text is copied twice,
     * and the body's cost allows for one copy. */
    REWRITING_COST = 2
};

static void end_turn(struct turns *turns)
{
    if (turns->message == NULL) {
        return;
    }
    cJSON_AddStringToObject(turns->message, "content", buffer_text(&turns->text));
    if (turns->reasoning.length > 0) {
        cJSON_AddStringToObject(turns->message, "reasoning_content", turns->reasoning.data);
    }
    buffer_free(&turns->text);
    buffer_free(&turns->reasoning);
    turns->has_text = false;
    turns->message = NULL;
}

bool turns_read(struct reader *reader, bool (*read)(struct turns *turns))
{
    if (!reader_reserve(reader, REWRITING_COST * reader->body_cost)) {
        return false;
    }
    struct turns turns = {reader, cJSON_CreateArray()};
    bool valid = read(&turns);
    end_turn(&turns);
    json_set(reader->body, "messages", turns.messages);
    return valid;
}

void turns_begin(struct turns *turns, const char *role)
{
    end_turn(turns);
    turns->message = cJSON_CreateObject();
    cJSON_AddStringToObject(turns->message, "role", role);
    cJSON_AddItemToArray(turns->messages, turns->message);
}

bool turns_ends_with(const struct turns *turns, const char *role)
{
    return text_equal(json_get_text(turns->message, "role"), role);
}

void turns_continue(struct turns *turns, const char *role)
{
    if (!turns_ends_with(turns, role)) {
        turns_begin(turns, role);
    }
}

void turns_add_text(struct turns *turns, const char *text)
{
    buffer_append_text(&turns->text, turns->has_text ? "\n" : "");
    buffer_append_text(&turns->text, text);
    turns->has_text = true;
}

bool turns_add_part(struct turns *turns, const char *key, const cJSON *part)
{
    static const struct {
        const char *type;
        const char *member;
    } kinds[] = {
        {"text", "text"}, {"input_text", "text"}, {"output_text", "text"}, {"refusal", "refusal"}};
    const char *type = json_get_text(part, "type");
    for (size_t i = 0; type != NULL && i < COUNT_OF(kinds); i++) {
        if (text_equal(type, kinds[i].type)) {
            const char *text = json_get_text(part, kinds[i].member);
            if (text == NULL) {
                return refuse_field(turns->reader, key, "a part of type %s needs the string \"%s\"",
                                    type, kinds[i].member);
            }
            turns_add_text(turns, text);
            return true;
        }
    }
    return type == NULL
               ? refuse_field(turns->reader, key, "each part of a content needs a type")
               : refuse_field(turns->reader, key,
                              "a part has the type %.40s; this server takes only text", type);
}

bool turns_add_content(struct turns *turns, const char *key, const cJSON *content)
{
    if (content != NULL && cJSON_IsString(content)) {
        turns_add_text(turns, content->valuestring);
        return true;
    }
    if (!cJSON_IsArray(content)) {
        return refuse_field(turns->reader, key, "content must be a string or a list of text parts");
    }
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, content) {
        if (!turns_add_part(turns, key, part)) {
            return false;
        }
    }
    return true;
}

void turns_add_reasoning(struct turns *turns, const char *text)
{
    turns_continue(turns, "assistant");
    buffer_append_text(&turns->reasoning, turns->reasoning.length > 0 ? "\n" : "");
    buffer_append_text(&turns->reasoning, text);
}

/* Adds {"type": "function", "function": {"name": ...}} to `object`, and returns the inner one. */
static cJSON *add_function(cJSON *object, const char *name)
{
    cJSON_AddStringToObject(object, "type", "function");
    cJSON *function = cJSON_AddObjectToObject(object, "function");
    cJSON_AddStringToObject(function, "name", name);
    return function;
}

static void copy_member(cJSON *object, const char *key, const cJSON *value)
{
    if (value != NULL) {
        cJSON_AddItemToObject(object, key, cJSON_Duplicate(value, true));
    }
}

void turns_add_call(struct turns *turns, const char *id, const char *name, const cJSON *arguments)
{
    turns_continue(turns, "assistant");
    cJSON *calls = (cJSON *)json_get(turns->message, "tool_calls");
    cJSON *call = cJSON_CreateObject();
    cJSON_AddItemToArray(
        calls != NULL ? calls : cJSON_AddArrayToObject(turns->message, "tool_calls"), call);
    cJSON_AddStringToObject(call, "id", id);
    copy_member(add_function(call, name), "arguments", arguments);
}

void turns_begin_result(struct turns *turns, const char *id)
{
    turns_begin(turns, "tool");
    cJSON_AddStringToObject(turns->message, "tool_call_id", id);
}

static bool add_tool(struct reader *reader, cJSON *tools, const cJSON *given, const char *type,
                     const char *schema_key)
{
    const char *given_type = json_get_text(given, "type");
    const char *name = json_get_text(given, "name");
    if (given_type != NULL && !text_equal(given_type, type)) {
        return refuse_field(
            reader, "tools",
            "one has the type %.40s; this server runs no tools, and takes only the type %s",
            given_type, type);
    }
    if (name == NULL) {
        return refuse_field(reader, "tools", "each must be like {\"name\": \"...\", \"%s\": {...}}",
                            schema_key);
    }
    cJSON *tool = cJSON_CreateObject();
    cJSON_AddItemToArray(tools, tool);
    cJSON *function = add_function(tool, name);
    copy_member(function, "description", json_get(given, "description"));
    copy_member(function, "parameters", json_get(given, schema_key));
    if (json_get_bool(given, "strict", false)) {
        cJSON_AddTrueToObject(function, "strict");
    }
    return true;
}

bool turns_read_tools(struct reader *reader, const char *type, const char *schema_key)
{
    const cJSON *given = json_get(reader->body, "tools");
    if (given == NULL || !cJSON_IsArray(given)) {
        return true; /* read_conversation refuses what is no list */
    }
    cJSON *tools = cJSON_CreateArray();
    bool valid = true;
    for (const cJSON *each = given->child; valid && each != NULL; each = each->next) {
        valid = add_tool(reader, tools, each, type, schema_key);
    }
    json_set(reader->body, "tools", tools);
    return valid;
}
