/* Triton's generate extension. It has no end event, no finish reason and no usage. */
#include "lib/client/reply/validator.h"

/* TensorRT-LLM's back end refuses a request without a cap. */
enum {
    DEFAULT_MAX_TOKENS = 1024
};

/* Triton passes a member that names an input of the model as that input, and any other as a
 * parameter. TensorRT-LLM's back end needs "stream" even on generate_stream. Both it and vLLM's
 * put the prompt before the answer unless told not to. */
static cJSON *encode(const char *model UNUSED, const struct prompt *prompt)
{
    cJSON *body = cJSON_CreateObject();
    cJSON_AddItemToObject(body, "text_input", prompt_as_text(prompt));
    cJSON_AddNumberToObject(body, "max_tokens",
                            prompt->max_tokens > 0 ? prompt->max_tokens : DEFAULT_MAX_TOKENS);
    cJSON_AddBoolToObject(body, "stream", prompt->stream);
    cJSON_AddTrueToObject(body, "exclude_input_in_output");
    if (prompt->greedy) {
        cJSON_AddNumberToObject(body, "temperature", 0);
    }
    if (prompt->ignore_eos) {
        cJSON_AddTrueToObject(body, "ignore_eos");
    }
    return body;
}

static bool recognizes(const cJSON *payload)
{
    return json_get(payload, "text_output") != NULL;
}

static void decode(struct validator *validator, const cJSON *payload)
{
    const char *text = validator_text_member(validator, payload, "text_output");
    if (text == NULL) {
        validator_breach(validator, FINDING_BAD_SHAPE, "a response has no `text_output`");
    }
    validator_take_text(validator, EVENT_TEXT, 0, text, payload);
}

const struct dialect triton_dialect = {
    .name = "triton",
    .plain_path = "/v2/models/{model}/generate",
    .stream_path = "/v2/models/{model}/generate_stream",
    .text_key = "text_input",
    .paths_from_root = true,
    .may_echo = true,
    .encode = encode,
    .recognizes = recognizes,
    .decode = decode,
};
