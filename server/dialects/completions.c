/* /v1/completions */
#include "server/dialects/openai.h"

enum {
    DEFAULT_MAX_TOKENS = 16 /* OpenAI's, for this endpoint alone */
};

static bool read_logprobs(struct reader *reader)
{
    struct generation_request *generation = &reader->request->generation;
    struct sampling *sampling = &generation->sampling;
    const cJSON *given = json_get(reader->body, "logprobs");
    if (json_get_integer(reader->body, "top_logprobs", 0) != 0) {
        return refuse_field(reader, "top_logprobs", "is for chat; here, give logprobs a number");
    }
    if (given == NULL || cJSON_IsFalse(given)) {
        return true;
    }
    sampling->logprobs = true;
    if (!read_integer(reader, "logprobs", 0, MAX_TOP_LOGPROBS, &sampling->top_logprobs)) {
        return false;
    }
    if (reader->request->echo) {
        generation->scores = true;
        generation->scored_top = MAX(generation->scored_top, sampling->top_logprobs);
    }
    return true;
}

static bool read_request(struct reader *reader)
{
    /* Only an absent cap has the default: null asks for none. */
    if (cJSON_GetObjectItemCaseSensitive(reader->body, "max_tokens") == NULL &&
        json_get(reader->body, "max_completion_tokens") == NULL) {
        cJSON_AddNumberToObject(reader->body, "max_tokens", DEFAULT_MAX_TOKENS);
    }
    return read_bool(reader, reader->body, "echo", &reader->request->echo) &&
           read_generation(reader) && read_token_details(reader) && read_logprobs(reader) &&
           read_prompts(reader, "prompt") && read_response_format(reader) &&
           compile_constraint(reader);
}

static void write_opening(struct buffer *out, const struct encoder *encoder)
{
    openai_write_opening(out, encoder, "cmpl", "text_completion");
}

static void write_chunk_choice(struct buffer *out, const struct encoder *encoder UNUSED,
                               const struct reply_event *event)
{
    buffer_append_text(out, "\"text\":");
    write_slice(out, event->kind == EVENT_TEXT ? event->text : (struct slice){0});
}

static void stream(struct encoder *encoder, const struct reply_event *event)
{
    if (event->kind != EVENT_CHOICE) {
        openai_stream(encoder, event, write_chunk_choice);
    }
}

static void write_choice(struct buffer *out, const struct encoder *encoder,
                         struct choice_output *choice, const struct reply_event *finish)
{
    openai_open_choice(out, finish);
    encoder_write_prompt_details(out, &choice->json, encoder, finish->choice);
    buffer_append_text(out, "\"text\":");
    write_bytes(out, &choice->text);
    openai_close_choice(out, encoder, choice, finish);
}

static const struct dialect dialect = {
    .name = "completions",
    .features = OPENAI_FEATURES,
    .write_error = openai_write_error,
    .write_opening = write_opening,
    .stream = stream,
    .gather = choices_gather,
    .logprobs = &text_logprobs,
    .write_choice = write_choice,
    .write_closing = openai_write_closing,
};

const struct endpoint completions_endpoint = {&dialect, read_request};
