/* OpenAI's chat completions. */
#include "lib/base/text.h"
#include "lib/client/dialects/openai.h"

#include <string.h>

static cJSON *encode(const char *model, const struct prompt *prompt)
{
    cJSON *messages = NULL;
    if (prompt->messages != NULL) {
        messages = cJSON_Duplicate(prompt->messages, true);
    } else {
        messages = cJSON_CreateArray();
        cJSON_AddItemToArray(messages, prompt_create_message("user", prompt->text));
    }
    return openai_encode(model, prompt, "messages", messages);
}

static bool recognizes(const cJSON *payload)
{
    return openai_choice_has(payload, "delta") || openai_choice_has(payload, "message");
}

static void decode_content_parts(struct validator *validator, const cJSON *choice, int32_t index,
                                 const cJSON *parts)
{
    validator_breach(validator, FINDING_CONTENT_ARRAY, "`content` is an array of parts");
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, parts) {
        struct buffer thinking = {0};
        prompt_append_content(&thinking, json_get(part, "thinking"));
        validator_take_text(validator, EVENT_REASONING, index, thinking.data, choice);
        buffer_free(&thinking);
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
                              ? validator_index_member(call, TOOL_INDEX_ABSENT)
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
    const char *role = validator_text_member(validator, message, "role");
    if (role != NULL && role[0] != '\0' && !text_equal(role, "assistant")) {
        validator_breach(validator, FINDING_WRONG_ROLE, "choice %d has the role '%.40s'", index,
                         role);
    }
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

static void decode(struct validator *validator, const cJSON *payload)
{
    bool stream = validator->expectation.stream;
    openai_decode(validator, payload, stream ? "chat.completion.chunk" : "chat.completion",
                  decode_choice);
}

const struct dialect chat_dialect = {
    .name = "chat",
    .plain_path = "/chat/completions",
    .stream_path = "/chat/completions",
    .text_key = "messages",
    .takes_messages = true,
    .has_finish = true,
    .encode = encode,
    .recognizes = recognizes,
    .decode = decode,
};
