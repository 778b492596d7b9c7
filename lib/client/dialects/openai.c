#include "lib/client/dialects/openai.h"

#include "lib/base/text.h"

#include <string.h>

cJSON *openai_encode(const char *model, const struct prompt *prompt, const char *key, cJSON *input)
{
    cJSON *body = cJSON_CreateObject();
    cJSON_AddStringToObject(body, "model", model);
    cJSON_AddItemToObject(body, key, input);
    if (prompt->max_tokens > 0) {
        cJSON_AddNumberToObject(body, "max_tokens", prompt->max_tokens);
    }
    if (prompt->stream) {
        cJSON_AddTrueToObject(body, "stream");
        cJSON_AddTrueToObject(cJSON_AddObjectToObject(body, "stream_options"), "include_usage");
    }
    if (prompt->greedy) {
        cJSON_AddNumberToObject(body, "temperature", 0);
    }
    if (prompt->ignore_eos) {
        cJSON_AddTrueToObject(body, "ignore_eos");
    }
    return body;
}

bool openai_choice_has(const cJSON *payload, const char *key)
{
    return json_get(cJSON_GetArrayItem(json_get(payload, "choices"), 0), key) != NULL;
}

static int64_t token_count(struct validator *validator, const cJSON *object, const char *key)
{
    const cJSON *member = json_get(object, key);
    int64_t count = -1;
    if (member != NULL && (!json_integer(member, &count) || count < 0 || count > INT32_MAX)) {
        validator_breach(validator, FINDING_BAD_SHAPE, "`%s` is not a count of tokens", key);
        return -1;
    }
    return count;
}

void openai_decode_usage(struct validator *validator, const cJSON *payload)
{
    const cJSON *usage = json_get(payload, "usage");
    if (usage == NULL) {
        return;
    }
    struct reply_event event = {
        .kind = EVENT_USAGE,
        .text = "",
        .source = usage,
        .usage =
            {
                .input = token_count(validator, usage, "prompt_tokens"),
                .output = token_count(validator, usage, "completion_tokens"),
                .total = token_count(validator, usage, "total_tokens"),
                .cached = token_count(validator, json_get(usage, "prompt_tokens_details"),
                                      "cached_tokens"),
                .reasoning = token_count(validator, json_get(usage, "completion_tokens_details"),
                                         "reasoning_tokens"),
            },
    };
    /* Some servers put a usage of all zeros on every chunk, for want of a count. */
    if (event.usage.input > 0 || event.usage.output > 0 || event.usage.total > 0) {
        validator_take(validator, &event);
    }
}

static void judge_envelope(struct validator *validator, const cJSON *payload, const char *object)
{
    const char *id = json_get_text(payload, "id");
    if (id == NULL || id[0] == '\0') {
        validator_breach(validator, FINDING_UNSTEADY_ID, "the id is missing or empty");
    } else if (validator->facts.id == NULL) {
        validator->facts.id = text_copy(id);
    } else if (!text_equal(id, validator->facts.id)) {
        validator_breach(validator, FINDING_UNSTEADY_ID, "the id changed from '%.60s' to '%.60s'",
                         validator->facts.id, id);
    }
    const char *given = json_get_text(payload, "object");
    if (!text_equal(given, object)) {
        validator_breach(validator, FINDING_WRONG_OBJECT, "`object` is '%.60s', not '%s'",
                         given != NULL ? given : "", object);
    }
}

static void decode_finish(struct validator *validator, const cJSON *choice, int32_t index)
{
    static const char *const reasons[] = {"stop", "length", "tool_calls", "content_filter",
                                          "function_call"};
    const char *reason = validator_text_member(validator, choice, "finish_reason");
    if (reason == NULL || reason[0] == '\0') {
        return;
    }
    bool known = false;
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        known |= text_equal(reason, reasons[i]);
    }
    /* These two are outside the enum too, but they say that the answer was not completed. */
    if (text_equal(reason, "error") || text_equal(reason, "abort")) {
        char *message = text_format("the finish reason is '%s'", reason);
        validator_take_text(validator, EVENT_ERROR, index, message, choice);
        free(message);
    } else if (!known) {
        validator_breach(validator, FINDING_UNKNOWN_FINISH_REASON, "the finish reason is '%.40s'",
                         reason);
    }
    validator_take_text(validator, EVENT_FINISH, index, reason, choice);
}

void openai_decode(struct validator *validator, const cJSON *payload, const char *object,
                   choice_decoder decode_choice)
{
    judge_envelope(validator, payload, object);
    const cJSON *choices = json_get(payload, "choices");
    bool stream = validator->expectation.stream;
    if (choices != NULL ? !cJSON_IsArray(choices) : !stream) {
        validator_breach(validator, FINDING_BAD_SHAPE, "`choices` is not an array");
        return;
    }
    int32_t position = 0;
    const cJSON *choice = NULL;
    cJSON_ArrayForEach (choice, choices) {
        int32_t index = validator_index_member(choice, position++);
        if (!cJSON_IsObject(choice)) {
            validator_breach(validator, FINDING_BAD_SHAPE, "a choice is not an object");
        }
        decode_choice(validator, choice, index);
        decode_finish(validator, choice, index);
    }
    openai_decode_usage(validator, payload);
}
