#include "lib/client/dialects/openai.h"

#include "lib/base/text.h"

#include <string.h>

void openai_write_schema(cJSON *object, const struct request *request)
{
    cJSON_AddStringToObject(object, "name", "answer");
    cJSON_AddItemToObject(object, "schema", dialect_json(request->schema));
    cJSON_AddBoolToObject(object, "strict", request->strict_schema);
}

void openai_write_function(cJSON *object, const struct request_tool *tool)
{
    cJSON_AddStringToObject(object, "name", tool->name);
    dialect_add_text(object, "description", tool->description);
    cJSON_AddItemToObject(object, "parameters", dialect_json(tool->parameters));
    if (tool->strict) {
        cJSON_AddTrueToObject(object, "strict");
    }
}

void openai_write_options(cJSON *body, const struct request *request, unsigned features)
{
    if (features & FEATURE_BIT(FEATURE_STREAM_USAGE)) {
        cJSON_AddTrueToObject(cJSON_AddObjectToObject(body, "stream_options"), "include_usage");
    }
    cJSON *biases = request->bias_count > 0 ? cJSON_AddObjectToObject(body, "logit_bias") : NULL;
    for (size_t i = 0; i < request->bias_count; i++) {
        char *token = text_format("%d", request->biases[i].token);
        cJSON_AddNumberToObject(biases, token, request->biases[i].bias);
        free(token);
    }
    if (request->format != ANSWER_TEXT) {
        bool has_schema = request->format == ANSWER_JSON_SCHEMA;
        cJSON *format = cJSON_AddObjectToObject(body, "response_format");
        cJSON_AddStringToObject(format, "type", has_schema ? "json_schema" : "json_object");
        if (has_schema) {
            openai_write_schema(cJSON_AddObjectToObject(format, "json_schema"), request);
        }
    }
}

void openai_read_demands(const cJSON *members, struct demands *demands)
{
    const cJSON *format = json_get(members, "response_format");
    const cJSON *tool_choice = json_get(members, "tool_choice");
    /* As OpenAI, llama.cpp (twice) and vLLM (twice) name it. */
    const cJSON *const schemas[] = {
        json_get(json_get(format, "json_schema"), "schema"),
        json_get(format, "schema"),
        json_get(members, "json_schema"),
        json_get(members, "guided_json"),
        json_get(json_get(members, "structured_outputs"), "json"),
    };
    for (size_t i = 0; demands->schema == NULL && i < COUNT_OF(schemas); i++) {
        demands->schema = schemas[i];
    }
    const char *type = json_get_text(format, "type");
    bool wants_json = text_equal(type, "json_object") || text_equal(type, "json_schema") ||
                      demands->schema != NULL;
    /* An echo of the prompt stands before the answer. */
    demands->json_answer = wants_json && !json_get_bool(members, "echo", false);
    demands->tool_call = text_equal(cJSON_GetStringValue(tool_choice), "required") ||
                         json_get(tool_choice, "function") != NULL;
}

bool openai_is_done(const struct buffer *data)
{
    if (!text_starts_with(data->data, OPENAI_DONE)) {
        return false;
    }
    const char *rest = data->data + strlen(OPENAI_DONE);
    return rest + strspn(rest, " \t\n") == data->data + data->length;
}

bool openai_decode_done(struct validator *validator, const struct buffer *data)
{
    bool is_done = openai_is_done(data);
    if (is_done) {
        validator_judge_lateness(validator);
        validator_close(validator, OPENAI_DONE);
    }
    return is_done;
}

bool openai_choice_has(const cJSON *payload, const char *key)
{
    return json_get(cJSON_GetArrayItem(json_get(payload, "choices"), 0), key) != NULL;
}

void openai_decode_usage(struct validator *validator, const cJSON *payload)
{
    const cJSON *usage = json_get(payload, "usage");
    if (usage == NULL) {
        return;
    }
    validator_take_usage(
        validator, (struct usage){
                       .input = validator_count_member(validator, usage, "prompt_tokens"),
                       .output = validator_count_member(validator, usage, "completion_tokens"),
                       .total = validator_count_member(validator, usage, "total_tokens"),
                       .cached = validator_usage_detail(validator, usage, "prompt_tokens_details",
                                                        "cached_tokens"),
                       .reasoning = validator_usage_detail(
                           validator, usage, "completion_tokens_details", "reasoning_tokens"),
                   });
}

/* llama.cpp adds the `id`. */
static void pass_entry(struct validator *validator, enum reply_event_kind kind, int32_t index,
                       const cJSON *entry, const cJSON *id)
{
    validator_pass_token(validator, kind, index, json_get_text(entry, "token"),
                         json_get(entry, "logprob"), id != NULL ? id : json_get(entry, "id"));
}

void openai_decode_tokens(struct validator *validator, const cJSON *entries, const cJSON *ids,
                          int32_t index)
{
    if (!validator->expectation.wants_tokens) {
        return;
    }
    const cJSON *id = cJSON_GetArrayItem(ids, 0);
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, entries) {
        pass_entry(validator, EVENT_TOKEN, index, entry, id);
        id = id != NULL ? id->next : NULL;
        const cJSON *alternatives = json_get(entry, "top_logprobs");
        const cJSON *alternative = NULL;
        cJSON_ArrayForEach (alternative, alternatives) {
            pass_entry(validator, EVENT_ALTERNATIVE, index, alternative, NULL);
        }
    }
}

/* Completions have a list for each part of an entry. vLLM puts the ids beside them. */
static void decode_token_lists(struct validator *validator, const cJSON *choice, int32_t index)
{
    const cJSON *lists = json_get(choice, "logprobs");
    const cJSON *logprob = cJSON_GetArrayItem(json_get(lists, "token_logprobs"), 0);
    const cJSON *alternatives = cJSON_GetArrayItem(json_get(lists, "top_logprobs"), 0);
    const cJSON *id = cJSON_GetArrayItem(json_get(choice, "token_ids"), 0);
    const cJSON *tokens = json_get(lists, "tokens");
    static const char *const beside[] = {"token_logprobs", "top_logprobs", "text_offset"};
    for (size_t i = 0; i < COUNT_OF(beside); i++) {
        int count = cJSON_GetArraySize(json_get(lists, beside[i]));
        if (count > 0 && count != cJSON_GetArraySize(tokens)) {
            validator_breach(validator, FINDING_BAD_SHAPE, "`%s` has %d entries, for %d tokens",
                             beside[i], count, cJSON_GetArraySize(tokens));
        }
    }
    validator_take_offsets(validator, index, json_get(lists, "text_offset"));
    const cJSON *token = NULL;
    cJSON_ArrayForEach (token, tokens) {
        validator_pass_token(validator, EVENT_TOKEN, index, cJSON_GetStringValue(token), logprob,
                             id);
        const cJSON *alternative = NULL;
        cJSON_ArrayForEach (alternative, alternatives) {
            validator_pass_token(validator, EVENT_ALTERNATIVE, index, alternative->string,
                                 alternative, NULL);
        }
        logprob = logprob != NULL ? logprob->next : NULL;
        alternatives = alternatives != NULL ? alternatives->next : NULL;
        id = id != NULL ? id->next : NULL;
    }
}

static void decode_finish(struct validator *validator, const cJSON *choice, int32_t index)
{
    /* The last two are outside the API's list, but they say that the answer was not completed. */
    static const struct finish_word words[] = {
        {"stop", FINISH_STOP},
        {"length", FINISH_LENGTH},
        {"tool_calls", FINISH_TOOL_CALLS},
        {"function_call", FINISH_TOOL_CALLS},
        {"content_filter", FINISH_FILTERED},
        {"error", FINISH_ERROR},
        {"abort", FINISH_ERROR},
        {0},
    };
    const char *word = validator_text_member(validator, choice, "finish_reason");
    if (text_equal(word, "")) {
        validator_breach(validator, FINDING_UNKNOWN_FINISH_REASON,
                         "`finish_reason` is an empty string, where null is due");
    } else if (word != NULL) {
        validator_take_finish(validator, index, word, words);
        /* As vLLM and SGLang name the string. */
        validator->facts.ended_at_stop_string |= validator->expectation.demands.has_stop_strings &&
                                                 (json_get_text(choice, "stop_reason") != NULL ||
                                                  json_get_text(choice, "matched_stop") != NULL);
    }
}

void openai_decode(struct validator *validator, const cJSON *payload, const char *object,
                   choice_decoder decode_choice)
{
    validator_judge_envelope(validator, payload, "object", object);
    const cJSON *choices = json_get(payload, "choices");
    bool stream = validator->expectation.stream;
    if (choices != NULL ? !cJSON_IsArray(choices) : !stream) {
        validator_breach(validator, FINDING_BAD_SHAPE, "`choices` is not an array");
        return;
    }
    int32_t position = 0;
    const cJSON *choice = NULL;
    cJSON_ArrayForEach (choice, choices) {
        int32_t index = validator_index_member(choice, "index", position++);
        if (!cJSON_IsObject(choice)) {
            validator_breach(validator, FINDING_BAD_SHAPE, "a choice is not an object");
        }
        decode_choice(validator, choice, index);
        if (validator->expectation.wants_tokens) {
            openai_decode_tokens(validator, json_get(json_get(choice, "logprobs"), "content"),
                                 json_get(choice, "token_ids"), index);
            decode_token_lists(validator, choice, index);
        }
        decode_finish(validator, choice, index);
    }
    openai_decode_usage(validator, payload);
}
