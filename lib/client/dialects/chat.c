/* OpenAI's chat completions. */
#include "lib/base/text.h"
#include "lib/client/dialects/openai.h"

#include <string.h>

static void write_parts(cJSON *parts, const struct request_message *message)
{
    for (size_t i = 0; i < message->part_count; i++) {
        const struct request_part *part = &message->parts[i];
        cJSON *item = dialect_add_object(parts, "type", part->text != NULL ? "text" : "image_url");
        dialect_add_text(item, "text", part->text);
        if (part->text == NULL) {
            cJSON *image = cJSON_AddObjectToObject(item, "image_url");
            dialect_add_text(image, "url", part->image_url);
            dialect_add_text(image, "detail", part->image_detail);
        }
    }
}

static void write_message(cJSON *messages, const struct request_message *message)
{
    static const char *const roles[] = {[ROLE_USER] = "user",
                                        [ROLE_ASSISTANT] = "assistant",
                                        [ROLE_SYSTEM] = "system",
                                        [ROLE_TOOL] = "tool"};
    if (message->original != NULL) {
        cJSON_AddItemToArray(messages, cJSON_Duplicate(message->original, true));
        return;
    }
    cJSON *item = dialect_add_object(messages, "role", roles[message->role]);
    dialect_add_text(item, "content", message->text);
    if (message->part_count > 0) {
        write_parts(cJSON_AddArrayToObject(item, "content"), message);
    }
    dialect_add_text(item, "tool_call_id", message->call_id);
    cJSON *calls = message->call_count > 0 ? cJSON_AddArrayToObject(item, "tool_calls") : NULL;
    for (size_t i = 0; i < message->call_count; i++) {
        cJSON *call = dialect_add_object(calls, "type", "function");
        dialect_add_text(call, "id", message->calls[i].id);
        cJSON *function = cJSON_AddObjectToObject(call, "function");
        dialect_add_text(function, "name", message->calls[i].name);
        dialect_add_text(function, "arguments", message->calls[i].arguments);
    }
}

static bool write_prompt(cJSON *body, const struct request *request, struct error *error UNUSED)
{
    cJSON *messages = cJSON_AddArrayToObject(body, "messages");
    if (request->text != NULL) {
        write_message(messages, &(struct request_message){ROLE_USER, request->text});
    }
    for (size_t i = 0; i < request->message_count; i++) {
        write_message(messages, &request->messages[i]);
    }
    return true;
}

static void write_tools(cJSON *body, const struct request *request)
{
    cJSON *tools = request->tool_count > 0 ? cJSON_AddArrayToObject(body, "tools") : NULL;
    for (size_t i = 0; i < request->tool_count; i++) {
        cJSON *tool = dialect_add_object(tools, "type", "function");
        openai_write_function(cJSON_AddObjectToObject(tool, "function"), &request->tools[i]);
    }
    if (request->tool_choice == TOOL_CHOICE_NAMED) {
        cJSON *choice = cJSON_AddObjectToObject(body, "tool_choice");
        cJSON_AddStringToObject(choice, "type", "function");
        dialect_add_text(cJSON_AddObjectToObject(choice, "function"), "name", request->chosen_tool);
    } else if (request->tool_choice != TOOL_CHOICE_DEFAULT) {
        cJSON_AddStringToObject(body, "tool_choice",
                                request->tool_choice == TOOL_CHOICE_NONE ? "none" : "required");
    }
}

static void write_options(cJSON *body, const struct request *request, unsigned features)
{
    openai_write_options(body, request, features);
    write_tools(body, request);
    if (request->logprobs > 0) {
        cJSON_AddTrueToObject(body, "logprobs");
        cJSON_AddNumberToObject(body, "top_logprobs", request->logprobs);
    }
    if (features & FEATURE_BIT(FEATURE_THINKING)) {
        cJSON_AddTrueToObject(cJSON_AddObjectToObject(body, "chat_template_kwargs"),
                              "enable_thinking");
    }
}

static bool recognizes(const cJSON *payload)
{
    return openai_choice_has(payload, "delta") || openai_choice_has(payload, "message");
}

/* Mistral's is a list of text parts. */
static void decode_thinking(struct validator *validator, const cJSON *choice, int32_t index,
                            const cJSON *thinking)
{
    validator_take_text(validator, EVENT_REASONING, index, cJSON_GetStringValue(thinking), choice);
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, thinking) {
        decode_thinking(validator, choice, index,
                        cJSON_IsObject(part) ? json_get(part, "text") : part);
    }
}

static void decode_content_parts(struct validator *validator, const cJSON *choice, int32_t index,
                                 const cJSON *parts)
{
    validator_breach(validator, FINDING_CONTENT_ARRAY, "`content` is an array of parts");
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, parts) {
        decode_thinking(validator, choice, index, json_get(part, "thinking"));
        validator_take_text(validator, EVENT_TEXT, index, json_get_text(part, "text"), choice);
    }
}

static void decode_tool_calls(struct validator *validator, const cJSON *choice, int32_t index,
                              const cJSON *calls)
{
    if (!cJSON_IsArray(calls)) {
        validator_breach(validator, FINDING_BAD_SHAPE, "`tool_calls` is not an array");
        return;
    }
    const cJSON *call = NULL;
    cJSON_ArrayForEach (call, calls) {
        const cJSON *function = json_get(call, "function");
        const char *arguments = validator_text_member(validator, function, "arguments");
        struct reply_event event = {
            .kind = EVENT_TOOL,
            .index = index,
            .text = arguments != NULL ? arguments : "",
            .length = arguments != NULL ? strlen(arguments) : 0,
            .tool_index = validator->expectation.stream
                              ? validator_index_member(call, "index", TOOL_INDEX_ABSENT)
                              : TOOL_INDEX_ABSENT,
            .tool_id = validator_text_member(validator, call, "id"),
            .tool_name = validator_text_member(validator, function, "name"),
            .source = choice,
        };
        validator_take(validator, &event);
    }
}

static void decode_choice(struct validator *validator, const cJSON *choice, int32_t index)
{
    bool stream = validator->expectation.stream;
    const char *key = stream ? "delta" : "message";
    const cJSON *message = json_get(choice, key);
    if (!cJSON_IsObject(message)) {
        /* A chunk may carry only a finish reason or a content filter's verdict. */
        if (!stream || message != NULL || json_get(choice, "message") != NULL ||
            json_get(choice, "text") != NULL) {
            validator_breach(validator, FINDING_BAD_SHAPE, "a choice has no `%s` object", key);
        }
        return;
    }
    validator_judge_role(validator, message, index);
    /* A server that sends both names sends the same text in each. */
    const char *reasoning = json_get_text(message, "reasoning_content");
    if (reasoning == NULL || reasoning[0] == '\0') {
        reasoning = json_get_text(message, "reasoning");
    }
    validator_take_text(validator, EVENT_REASONING, index, reasoning, choice);

    const cJSON *content = json_get(message, "content");
    if (cJSON_IsArray(content)) {
        decode_content_parts(validator, choice, index, content);
    } else {
        const char *text = validator_text_member(validator, message, "content");
        validator_take_text(validator, EVENT_TEXT, index, text, choice);
    }
    const char *refusal = json_get_text(message, "refusal");
    validator->facts.refused |= refusal != NULL && refusal[0] != '\0';
    validator_take_text(validator, EVENT_TEXT, index, refusal, choice);
    const cJSON *calls = json_get(message, "tool_calls");
    if (calls != NULL) {
        decode_tool_calls(validator, choice, index, calls);
    }
}

static void decode(struct validator *validator, const char *name UNUSED, const cJSON *payload)
{
    bool stream = validator->expectation.stream;
    openai_decode(validator, payload, stream ? "chat.completion.chunk" : "chat.completion",
                  decode_choice);
}

const struct dialect chat_dialect = {
    .name = "chat",
    .plain_path = "/chat/completions",
    .stream_path = "/chat/completions",
    .prompt_member = "messages",
    .members = {OPENAI_MEMBERS, [FEATURE_THINKING] = "chat_template_kwargs",
                [FEATURE_TOOL_CHOICE] = "tool_choice", [FEATURE_TOOLS] = "tools",
                [FEATURE_IMAGES] = "messages", [FEATURE_TOOL_CALLS] = "messages"},
    .takes_chat_messages = true,
    .takes_chat_members = true,
    .generates = true,
    .has_finish = true,
    .has_reasoning = true,
    .closing_event = OPENAI_DONE,
    .cap_ending = "length",
    .write_prompt = write_prompt,
    .write_options = write_options,
    .read_demands = openai_read_demands,
    .recognizes = recognizes,
    .decode = decode,
    .decode_marker = openai_decode_done,
};
