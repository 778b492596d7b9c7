/* OpenAI's text completions. */
#include "lib/client/dialects/openai.h"

static void write_options(cJSON *body, const struct request *request, unsigned features)
{
    /* The API's own limit. */
    enum {
        MAX_LOGPROBS = 5
    };
    openai_write_options(body, request, features);
    if (request->logprobs > 0) {
        cJSON_AddNumberToObject(body, "logprobs", MIN(request->logprobs, MAX_LOGPROBS));
    }
}

static bool recognizes(const cJSON *payload)
{
    return openai_choice_has(payload, "text");
}

static void decode_choice(struct validator *validator, const cJSON *choice, int32_t index)
{
    const char *text = validator_text_member(validator, choice, "text");
    if (text == NULL &&
        (json_get(choice, "delta") != NULL || json_get(choice, "message") != NULL)) {
        validator_breach(validator, FINDING_BAD_SHAPE, "a choice has a chat message, not `text`");
    }
    validator_take_text(validator, EVENT_TEXT, index, text, choice);
}

static void decode(struct validator *validator, const char *name UNUSED, const cJSON *payload)
{
    openai_decode(validator, payload, "text_completion", decode_choice);
}

const struct dialect completions_dialect = {
    .name = "completions",
    .plain_path = "/completions",
    .stream_path = "/completions",
    .prompt_member = "prompt",
    .members = {OPENAI_MEMBERS, [FEATURE_BATCH] = "prompt"},
    .takes_chat_members = true,
    .generates = true,
    .has_finish = true,
    .closing_event = OPENAI_DONE,
    .cap_ending = "length",
    .write_prompt = dialect_write_text,
    .write_options = write_options,
    .read_demands = openai_read_demands,
    .recognizes = recognizes,
    .decode = decode,
    .decode_marker = openai_decode_done,
};
