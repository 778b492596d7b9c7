/* Triton's generate and generate_stream. Its vLLM back end takes options inside `parameters` or
 * `sampling_parameters`, and TensorRT-LLM's at the top, some under other names. All are taken. */
#include "lib/base/text.h"
#include "server/dialects/dialect.h"

#include <string.h>

static const struct {
    const char *triton;
    const char *openai;
} synonyms[] = {
    {"stop_words", "stop"},
    {"random_seed", "seed"},
    {"min_length", "min_tokens"},
};

/* An option at the top wins, because the first member of a name is the one that is found. */
static bool lift_options(struct reader *reader, const char *key)
{
    cJSON *options = cJSON_DetachItemFromObjectCaseSensitive(reader->body, key);
    if (cJSON_IsString(options)) {
        cJSON *text = options;
        options = read_json(reader, text->valuestring, strlen(text->valuestring));
        cJSON_Delete(text);
        if (options == NULL) {
            return refuse_field(reader, key, "must be an object, or the JSON text of one");
        }
    }
    bool is_object = cJSON_IsObject(options);
    bool valid = is_object || options == NULL || cJSON_IsNull(options);
    while (is_object && options->child != NULL) {
        /* As an array, so that the member keeps its name. */
        cJSON_AddItemToArray(reader->body, cJSON_DetachItemViaPointer(options, options->child));
    }
    cJSON_Delete(options);
    return valid || refuse_field(reader, key, "must be an object, or the JSON text of one");
}

static void translate_options(cJSON *body)
{
    for (size_t i = 0; i < COUNT_OF(synonyms); i++) {
        cJSON *value = (cJSON *)json_get(body, synonyms[i].triton);
        if (value != NULL && !text_equal(cJSON_GetStringValue(value), "")) {
            json_set(body, synonyms[i].openai, cJSON_DetachItemViaPointer(body, value));
        }
    }
}

static bool read_request(struct reader *reader, bool streams)
{
    struct request *request = reader->request;
    bool excludes_input = true;
    if (!lift_options(reader, "parameters") || !lift_options(reader, "sampling_parameters")) {
        return false;
    }
    translate_options(reader->body);
    request->streams = streams;
    if (!refuse_unsupported(reader) || !refuse_openai_extras(reader) || !read_generation(reader) ||
        !read_bool(reader, reader->body, "exclude_input_in_output", &excludes_input)) {
        return false;
    }
    if (request->streams != streams) {
        return refuse_field(reader, "stream",
                            "generate_stream streams and generate does not; use %s",
                            streams ? "generate" : "generate_stream");
    }
    if (request->choices_per_prompt > 1) {
        return refuse_field(reader, "n", "this API has one answer for each request");
    }
    const cJSON *logprobs = json_get(reader->body, "logprobs");
    if (logprobs != NULL && !cJSON_IsFalse(logprobs)) {
        return refuse_field(reader, "logprobs", "this API has none; use /v1/completions");
    }
    if (json_get_text(reader->body, "text_input") == NULL) {
        return refuse_field(reader, "text_input", "is required, and must be a string");
    }
    request->echo = !excludes_input;
    return read_prompts(reader, "text_input");
}

static bool read_plain_request(struct reader *reader)
{
    return read_request(reader, false);
}

static bool read_stream_request(struct reader *reader)
{
    return read_request(reader, true);
}

static void write_error(struct buffer *out, const struct problem *problem)
{
    buffer_append_text(out, "{\"error\":");
    write_text(out, problem->error.message);
    buffer_append_char(out, '}');
}

static void write_opening(struct buffer *out, const struct encoder *encoder)
{
    buffer_append_text(out, "{\"model_name\":");
    write_text(out, encoder->model->name);
    buffer_append_text(out, ",\"model_version\":\"1\",\"text_output\":");
}

static void write_choice(struct buffer *out, const struct encoder *encoder UNUSED,
                         struct choice_output *choice, const struct reply_event *finish UNUSED)
{
    write_bytes(out, &choice->text);
}

static void write_closing(struct buffer *out, const struct usage *usage UNUSED)
{
    buffer_append_char(out, '}');
}

/* There is no finish event, but an answer with no text still gets one empty event. */
static void stream(struct encoder *encoder, const struct reply_event *event)
{
    if (event->kind == EVENT_ERROR) {
        encoder_write_error_event(encoder, NULL, event->problem);
    } else if (event->kind == EVENT_TEXT ||
               (event->kind == EVENT_DONE && encoder->event_count == 0)) {
        struct buffer *out = encoder_begin_event(encoder, NULL);
        buffer_append(out, encoder->opening.data, encoder->opening.length);
        write_slice(out, event->text);
        write_closing(out, NULL);
        encoder_end_event(encoder);
    }
}

static const struct dialect dialect = {
    .name = "triton",
    .features = HAS_STREAMS | HAS_UNNAMED_EVENTS,
    .late_headers = true,
    .write_error = write_error,
    .write_opening = write_opening,
    .stream = stream,
    .gather = choices_gather,
    .write_choice = write_choice,
    .write_closing = write_closing,
};

const struct endpoint triton_endpoint = {&dialect, read_plain_request};
const struct endpoint triton_stream_endpoint = {&dialect, read_stream_request,
                                                .always_streams = true};
