/* /tokenize and /detokenize, with vLLM's fields. Reading such a request also answers it. */
#include "server/dialects/openai.h"

#include <string.h>

static void write_tokens(struct buffer *out, const struct token_list *tokens, int32_t max_context)
{
    buffer_printf(out, "{\"count\":%zu,\"max_model_len\":%d,\"tokens\":[", tokens->count,
                  max_context);
    for (size_t i = 0; i < tokens->count; i++) {
        buffer_append_text(out, i > 0 ? "," : "");
        write_count(out, (uint64_t)tokens->items[i]);
    }
    buffer_append_text(out, "]}");
}

static bool read_text(struct reader *reader, struct buffer *text, bool *add_special)
{
    const char *prompt = json_get_text(reader->body, "prompt");
    if (prompt != NULL) {
        json_append_bytes(text, prompt);
        *add_special = true;
        return true;
    }
    if (json_get(reader->body, "messages") != NULL) {
        return read_conversation(reader, text);
    }
    return refuse_field(reader, "prompt", "is required, as a string, unless there are messages");
}

static bool read_tokenize(struct reader *reader)
{
    struct buffer text = {0};
    struct token_list tokens = {0};
    bool add_special = false;
    bool valid =
        read_text(reader, &text, &add_special) &&
        read_bool(reader, reader->body, "add_special_tokens", &add_special) &&
        tokenizer_encode_within(reader->model->card->tokenizer, buffer_text(&text), text.length,
                                add_special, reader->quota, &tokens, &reader->problem->error) &&
        reader_reserve(reader, tokens.count * strlen("123456,"));
    if (valid) {
        write_tokens(&reader->request->reply, &tokens, reader->model->max_context);
    }
    free(tokens.items);
    buffer_free(&text);
    return valid;
}

static bool read_detokenize(struct reader *reader)
{
    struct buffer *reply = &reader->request->reply;
    struct token_list tokens = {0};
    struct buffer text = {0};
    bool valid = read_tokens(reader, "tokens", json_get(reader->body, "tokens"), &tokens) &&
                 append_pieces(reader, &text, &tokens) &&
                 reader_reserve(reader, text.length * strlen("\\u0000"));
    if (valid) {
        buffer_append_text(reply, "{\"prompt\":");
        write_bytes(reply, &text);
        buffer_append_char(reply, '}');
    }
    free(tokens.items);
    buffer_free(&text);
    return valid;
}

static const struct dialect dialect = {
    .name = "tokenize",
    .features = HAS_ERROR_CODES,
    .write_error = openai_write_error,
};

const struct endpoint tokenize_endpoint = {&dialect, read_tokenize};
const struct endpoint detokenize_endpoint = {&dialect, read_detokenize};
