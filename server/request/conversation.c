/* Turns OpenAI's messages and tools into what chat templates expect, and renders them. */
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "server/request/reader.h"

#include <ctype.h>
#include <string.h>

static const char *const roles[] = {"system", "user", "assistant", "tool"};

static bool read_role(struct reader *reader, cJSON *message, int index)
{
    if (text_equal(json_get_text(message, "role"), "developer")) {
        json_set(message, "role", cJSON_CreateString("system"));
    }
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (text_equal(json_get_text(message, "role"), roles[i])) {
            return true;
        }
    }
    return refuse_field(reader, reader->messages_key,
                        "message %d needs a role: system, developer, user, assistant or tool",
                        index);
}

static bool join_parts(struct reader *reader, const cJSON *parts, int index, struct buffer *text)
{
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, parts) {
        const char *type = json_get_text(part, "type");
        bool is_text = text_equal(type, "text") || text_equal(type, "refusal");
        if (type != NULL && !is_text) {
            return refuse_field(reader, reader->messages_key,
                                "message %d has a part of type %.40s; this server takes only text",
                                index, type);
        }
        const char *words = is_text ? json_get_text(part, type) : NULL;
        if (words == NULL) {
            return refuse_field(reader, reader->messages_key,
                                "the parts of message %d must be like {\"type\": \"text\", "
                                "\"text\": \"...\"}",
                                index);
        }
        buffer_append_text(text, part == parts->child ? "" : "\n");
        buffer_append_text(text, words);
    }
    return true;
}

static bool read_content(struct reader *reader, cJSON *message, int index)
{
    const cJSON *content = json_get(message, "content");
    if (cJSON_IsString(content)) {
        return true;
    }
    bool optional = text_equal(json_get_text(message, "role"), "assistant");
    if (!cJSON_IsArray(content) && !(content == NULL && optional)) {
        return refuse_field(reader, reader->messages_key,
                            "message %d needs content: a string or a list of text parts", index);
    }
    struct buffer text = {0};
    bool valid = join_parts(reader, content, index, &text);
    json_set(message, "content", cJSON_CreateString(buffer_text(&text)));
    buffer_free(&text);
    return valid;
}

/* Clients send a call's arguments as text, and templates want an object. What a model wrote need
 * not have been JSON, and then stays text. */
static bool read_tool_calls(struct reader *reader, cJSON *message, int index)
{
    const cJSON *calls = json_get(message, "tool_calls");
    if (calls == NULL || (cJSON_IsArray(calls) && calls->child == NULL)) {
        cJSON_DeleteItemFromObjectCaseSensitive(message, "tool_calls");
        return true;
    }
    bool valid = cJSON_IsArray(calls);
    for (const cJSON *call = calls->child; valid && call != NULL; call = call->next) {
        cJSON *function = (cJSON *)json_get(call, "function");
        const char *text = json_get_text(function, "arguments");
        cJSON *arguments = text != NULL ? read_json(reader, text, strlen(text)) : NULL;
        if (reader->quota->refusal != QUOTA_GRANTED) {
            return false;
        }
        if (arguments != NULL) {
            json_set(function, "arguments", arguments);
        }
        valid = json_get_text(function, "name") != NULL;
    }
    return valid ||
           refuse_field(reader, reader->messages_key,
                        "the tool_calls of message %d must be a list, each with a function's name",
                        index);
}

/* Some templates ask only whether a key is there, and the openai client sends many as null. */
static void drop_nulls(cJSON *message)
{
    for (cJSON *member = message->child, *next = NULL; member != NULL; member = next) {
        next = member->next;
        if (cJSON_IsNull(member)) {
            cJSON_Delete(cJSON_DetachItemViaPointer(message, member));
        }
    }
}

/* Clients send past reasoning under any of three names, and templates read the first two. */
static void copy_reasoning(cJSON *message)
{
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    const cJSON *reasoning = NULL;
    for (size_t i = 0; reasoning == NULL && i < COUNT_OF(names); i++) {
        reasoning = json_get(message, names[i]);
    }
    for (size_t i = 0; reasoning != NULL && i < 2; i++) {
        if (json_get(message, names[i]) == NULL) {
            cJSON_AddItemReferenceToObject(message, names[i], (cJSON *)reasoning);
        }
    }
}

static bool read_messages(struct reader *reader, const cJSON *messages)
{
    if (!cJSON_IsArray(messages) || messages->child == NULL) {
        return refuse_field(reader, reader->messages_key,
                            "is required: a list of at least one message");
    }
    int index = 0;
    for (cJSON *message = messages->child; message != NULL; message = message->next, index++) {
        if (!read_role(reader, message, index) || !read_content(reader, message, index) ||
            !read_tool_calls(reader, message, index)) {
            return false;
        }
        drop_nulls(message);
        copy_reasoning(message);
    }
    return true;
}

static bool check_tools(struct reader *reader, const cJSON *tools)
{
    if (reader->model->card->tool_format == TOOL_FORMAT_NONE) {
        return refuse_field(reader, "tools",
                            "not supported, since this model's chat template has no tool format "
                            "that the server knows");
    }
    const cJSON *tool = NULL;
    cJSON_ArrayForEach (tool, tools) {
        const cJSON *function = json_get(tool, "function");
        const char *name = json_get_text(function, "name");
        if (name == NULL || name[0] == '\0') {
            return refuse_field(reader, "tools",
                                "each must be like {\"type\": \"function\", \"function\": "
                                "{\"name\": \"...\"}}");
        }
        bool strict = false;
        if (!read_bool(reader, function, "strict", &strict)) {
            return false;
        }
    }
    return true;
}

static bool find_named_tool(struct reader *reader, const cJSON *tools, const char *name)
{
    const cJSON *tool = NULL;
    cJSON_ArrayForEach (tool, tools) {
        if (text_equal(json_get_text(json_get(tool, "function"), "name"), name)) {
            reader->named_tool = tool;
            return true;
        }
    }
    return refuse_field(reader, "tool_choice", "no tool has the name '%.64s'", name);
}

static bool read_tools(struct reader *reader)
{
    const cJSON *tools = json_get(reader->body, "tools");
    const cJSON *choice = json_get(reader->body, "tool_choice");
    const char *mode = choice != NULL ? cJSON_GetStringValue(choice) : "auto";
    /* Responses has the name in the choice itself. */
    const cJSON *function = json_get(choice, "function");
    const char *name = json_get_text(function != NULL ? function : choice, "name");
    bool is_named = name != NULL && text_equal(json_get_text(choice, "type"), "function");
    bool declined = text_equal(mode, "none");
    bool parallel = true;
    reader->must_call = is_named || text_equal(mode, "required");
    if (!reader->must_call && !declined && !text_equal(mode, "auto")) {
        return refuse_field(reader, "tool_choice",
                            "must be \"auto\", \"none\", \"required\" or a function with its name");
    }
    if (tools != NULL && !cJSON_IsArray(tools)) {
        return refuse_field(reader, "tools", "must be a list");
    }
    if (tools == NULL || tools->child == NULL || declined) {
        return !reader->must_call || refuse_field(reader, "tool_choice", "needs tools");
    }
    if (!check_tools(reader, tools) || (is_named && !find_named_tool(reader, tools, name)) ||
        !read_bool(reader, reader->body, "parallel_tool_calls", &parallel)) {
        return false;
    }
    reader->request->answer.tool_format = reader->model->card->tool_format;
    reader->request->one_tool_call = !parallel;
    reader->tools = tools;
    return true;
}

/* The variable shares what `value` holds, which must outlive it. */
static void share(cJSON *variables, const char *name, const cJSON *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(variables, name);
    cJSON_AddItemReferenceToObject(variables, name, (cJSON *)value);
}

static void share_members(cJSON *variables, const cJSON *object)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, object) {
        share(variables, item->string, item);
    }
}

bool read_conversation(struct reader *reader, struct buffer *text)
{
    const struct model_card *card = reader->model->card;
    const cJSON *messages = json_get(reader->body, "messages");
    const cJSON *extras = json_get(reader->body, "chat_template_kwargs");
    bool add_generation_prompt = true;
    if (card->chat_template == NULL) {
        return refuse_field(reader, reader->messages_key,
                            "this model has no chat template; use /v1/completions");
    }
    if (extras != NULL &&
        (!cJSON_IsObject(extras) || cJSON_GetArraySize(extras) > MAX_LIST_ENTRIES)) {
        return refuse_field(reader, "chat_template_kwargs",
                            "must be an object with at most %d members", MAX_LIST_ENTRIES);
    }
    if (reader->thinks && !card->reasons) {
        return refuse_field(reader, reader->thinking_key,
                            "this model does not reason; leave it out");
    }
    if (!read_messages(reader, messages) || !read_tools(reader) ||
        !read_bool(reader, reader->body, "add_generation_prompt", &add_generation_prompt)) {
        return false;
    }
    cJSON *variables = cJSON_CreateObject();
    share_members(variables, card->template_variables);
    json_set(variables, "add_generation_prompt", cJSON_CreateBool(add_generation_prompt));
    json_set(variables, "tools", cJSON_CreateNull());
    share_members(variables, extras);
    if (reader->thinking_key != NULL) {
        json_set(variables, "enable_thinking", cJSON_CreateBool(reader->thinks));
    }
    share(variables, "messages", messages);
    if (reader->tools != NULL) {
        share(variables, "tools", reader->tools);
    }
    struct error error;
    bool rendered = template_render_within(card->chat_template, variables,
                                           clock_wall_ns() / NS_PER_S, reader->quota, text, &error);
    cJSON_Delete(variables);
    return rendered || refuse_field(reader, reader->messages_key,
                                    "the chat template refused them: %s", error.message);
}

static bool ends_in_reasoning(const struct buffer *prompt)
{
    static const char tag[] = REASONING_START;
    size_t end = prompt->length;
    while (end > 0 && isspace((unsigned char)prompt->data[end - 1])) {
        end--;
    }
    return end >= strlen(tag) && memcmp(prompt->data + end - strlen(tag), tag, strlen(tag)) == 0;
}

bool read_conversation_prompt(struct reader *reader)
{
    struct answer_settings *answer = &reader->request->answer;
    struct buffer prompt = {0};
    bool valid = read_conversation(reader, &prompt) &&
                 add_text_prompt(reader, reader->messages_key, &prompt, false);
    answer->reasons = reader->model->card->reasons;
    answer->starts_in_reasoning = answer->reasons && ends_in_reasoning(&prompt);
    buffer_free(&prompt);
    if (valid && answer->starts_in_reasoning && reader->thinking_key != NULL && !reader->thinks) {
        return refuse_field(reader, reader->thinking_key,
                            "this model always reasons; leave it out");
    }
    return valid && compile_constraint(reader);
}
