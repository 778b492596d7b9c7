/* /v1/embeddings */
#include "lib/base/base64.h"
#include "lib/base/text.h"
#include "server/dialects/openai.h"

#include <endian.h>
#include <inttypes.h>

static bool read_request(struct reader *reader)
{
    struct request *request = reader->request;
    const cJSON *format = json_get(reader->body, "encoding_format");
    int32_t size = reader->model->embedding_size;
    request->base64 = text_equal(cJSON_GetStringValue(format), "base64");
    if (format != NULL && !request->base64 && !text_equal(cJSON_GetStringValue(format), "float")) {
        return refuse_field(reader, "encoding_format", "must be \"float\" or \"base64\"");
    }
    if (!read_integer(reader, "dimensions", size, size, &size)) {
        return refuse_field(reader, "dimensions",
                            "this model's embeddings have %d, and cannot be shortened", size);
    }
    request->generation = (struct generation_request){
        .embed = true, .max_tokens = 1, .sampling = reader->model->card->default_sampling};
    return read_prompts(reader, "input");
}

static void write_opening(struct buffer *out, const struct encoder *encoder)
{
    buffer_append_text(out, "{\"object\":\"list\",\"model\":");
    write_text(out, encoder->model->name);
    buffer_append_text(out, ",\"data\":[");
}

static void write_base64(struct buffer *out, const float *values, size_t count)
{
    uint32_t *words = memory_copy(values, count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        words[i] = htole32(words[i]);
    }
    buffer_append_char(out, '"');
    base64_encode(out, words, count * sizeof *words);
    buffer_append_char(out, '"');
    free(words);
}

static void write_choice(struct buffer *out, const struct encoder *encoder,
                         struct choice_output *choice UNUSED, const struct reply_event *finish)
{
    const float *values = finish->embedding;
    size_t count = (size_t)encoder->model->embedding_size;
    openai_open_choice(out, finish);
    buffer_append_text(out, "\"object\":\"embedding\",\"embedding\":");
    if (encoder->request->base64) {
        write_base64(out, values, count);
    } else {
        for (size_t i = 0; i < count; i++) {
            buffer_append_char(out, i == 0 ? '[' : ',');
            write_float(out, values[i]);
        }
        buffer_append_char(out, ']');
    }
    buffer_append_char(out, '}');
}

static void write_closing(struct buffer *out, const struct usage *usage)
{
    buffer_append_char(out, ']');
    if (usage != NULL) {
        buffer_printf(out,
                      ",\"usage\":{\"prompt_tokens\":%" PRId64 ",\"total_tokens\":%" PRId64 "}",
                      usage->prompt_tokens, usage->total_tokens);
    }
    buffer_append_char(out, '}');
}

static const struct dialect dialect = {
    .name = "embeddings",
    .features = HAS_EMBEDDINGS | HAS_ERROR_CODES,
    .write_error = openai_write_error,
    .write_opening = write_opening,
    .gather = choices_gather,
    .write_choice = write_choice,
    .write_closing = write_closing,
};

const struct endpoint embeddings_endpoint = {&dialect, read_request};
