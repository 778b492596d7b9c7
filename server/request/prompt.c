/* Prompts that come as text or as token ids. */
#include "server/request/reader.h"

static struct prompt *add_prompt(struct reader *reader)
{
    struct prompt *prompt = ARRAY_ADD(&reader->request->prompts);
    *prompt = (struct prompt){0};
    return prompt;
}

static bool check_length(struct reader *reader, const char *key, const struct prompt *prompt)
{
    int32_t limit = reader->model->max_context;
    if (prompt->tokens.count == 0) {
        return refuse_field(reader, key, "must not be empty");
    }
    if (prompt->tokens.count >= (size_t)limit) {
        reader->problem->code = "context_length_exceeded";
        return refuse_field(reader, key,
                            "this model's maximum context length is %d tokens, for prompt and "
                            "answer together, but the prompt has %zu; shorten it",
                            limit, prompt->tokens.count);
    }
    return true;
}

bool add_text_prompt(struct reader *reader, const char *key, const struct buffer *text,
                     bool add_special)
{
    struct prompt *prompt = add_prompt(reader);
    struct error error;
    if (!read_bool(reader, reader->body, "add_special_tokens", &add_special)) {
        return false;
    }
    if (!tokenizer_encode_within(reader->model->card->tokenizer, buffer_text(text), text->length,
                                 add_special, reader->quota, &prompt->tokens, &error)) {
        return refuse_field(reader, key, "%s", error.message);
    }
    if (reader->request->echo) {
        buffer_append(&prompt->echo, buffer_text(text), text->length);
    }
    return check_length(reader, key, prompt);
}

bool append_pieces(struct reader *reader, struct buffer *out, const struct token_list *tokens)
{
    const struct tokenizer *tokenizer = reader->model->card->tokenizer;
    size_t total = 0;
    size_t length = 0;
    for (size_t i = 0; i < tokens->count; i++) {
        tokenizer_piece(tokenizer, tokens->items[i], &length);
        total += length;
    }
    if (!reader_reserve(reader, total)) {
        return false;
    }
    for (size_t i = 0; i < tokens->count; i++) {
        const char *piece = tokenizer_piece(tokenizer, tokens->items[i], &length);
        buffer_append(out, piece, length);
    }
    return true;
}

static bool add_token_prompt(struct reader *reader, const char *key, const cJSON *ids)
{
    struct prompt *prompt = add_prompt(reader);
    if (!read_tokens(reader, key, ids, &prompt->tokens) || !check_length(reader, key, prompt)) {
        return false;
    }
    return !reader->request->echo || append_pieces(reader, &prompt->echo, &prompt->tokens);
}

static bool read_prompt(struct reader *reader, const char *key, const cJSON *item)
{
    if (cJSON_IsArray(item)) {
        return add_token_prompt(reader, key, item);
    }
    if (item == NULL || !cJSON_IsString(item)) {
        return refuse_field(reader, key,
                            "is required: a string, a list of token ids, or a list of either");
    }
    struct buffer text = {0};
    json_append_bytes(&text, item->valuestring);
    bool valid = add_text_prompt(reader, key, &text, true);
    buffer_free(&text);
    return valid;
}

bool read_prompts(struct reader *reader, const char *key)
{
    const struct request *request = reader->request;
    const cJSON *given = json_get(reader->body, key);
    if (!cJSON_IsArray(given) || given->child == NULL || cJSON_IsNumber(given->child)) {
        return read_prompt(reader, key, given);
    }
    if ((int64_t)cJSON_GetArraySize(given) * request->choices_per_prompt > MAX_REQUEST_SEQUENCES) {
        return refuse_field(reader, key, "one request may ask for at most %d sequences; split it",
                            MAX_REQUEST_SEQUENCES);
    }
    size_t total = 0;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, given) {
        if (!read_prompt(reader, key, item)) {
            return false;
        }
        total += request->prompts.items[request->prompts.count - 1].tokens.count;
        if (total * (size_t)request->choices_per_prompt > MAX_REQUEST_TOKENS) {
            return refuse_field(reader, key,
                                "one request's sequences may have at most %d prompt tokens in all; "
                                "split it",
                                MAX_REQUEST_TOKENS);
        }
    }
    return true;
}
