/* Triton's generate extension. It has no end event, no finish reason and no usage. */
#include "lib/client/dialects/openai.h"

/* TensorRT-LLM's back end refuses a request without a cap. */
enum {
    DEFAULT_MAX_TOKENS = 1024
};

/* Triton passes a member that names an input of the model as that input, and any other as a
 * parameter. TensorRT-LLM's back end needs "stream" even on generate_stream. Both it and vLLM's
 * put the prompt before the answer unless told not to. */
static void write_options(cJSON *body, const struct request *request, unsigned features)
{
    json_set(body, "stream", cJSON_CreateBool(request->stream));
    if (features & FEATURE_BIT(FEATURE_NO_ECHO)) {
        cJSON_AddTrueToObject(body, "exclude_input_in_output");
    }
}

static bool recognizes(const cJSON *payload)
{
    return json_get(payload, "text_output") != NULL;
}

static void decode(struct validator *validator, const char *name UNUSED, const cJSON *payload)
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
    .paths_from_root = true,
    .index_path = "/v2/repository/index",
    .index_body = "{\"ready\":true}",
    .prompt_member = "text_input",
    .members = {[FEATURE_IGNORE_EOS] = "ignore_eos",
                [FEATURE_CAP] = "max_tokens",
                [FEATURE_TEMPERATURE] = "temperature",
                [FEATURE_NO_ECHO] = "exclude_input_in_output",
                [FEATURE_TOP_P] = "top_p",
                [FEATURE_SEED] = "seed"},
    .default_cap = DEFAULT_MAX_TOKENS,
    .takes_chat_members = true,
    .generates = true,
    .may_echo = true,
    .write_prompt = dialect_write_text,
    .write_options = write_options,
    .read_demands = openai_read_demands, /* vLLM's back end takes vLLM's members */
    .recognizes = recognizes,
    .decode = decode,
    .decode_marker = openai_decode_done, /* some proxies add it */
};
