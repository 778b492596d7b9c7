/* Logprobs, in the chat form, the older one of completions, and vLLM's for a prompt. They are
 * written token by token, even for a plain reply, whose lists would hold up the loop if they were
 * written at its end. */
#include "lib/base/utf8.h"
#include "server/dialects/openai.h"

#include <math.h>
#include <string.h>

/* JSON has no infinity. */
#define IMPOSSIBLE_LOGPROB (-9999.0F)

static int32_t top_count(const struct encoder *encoder)
{
    return encoder->request->generation.sampling.top_logprobs;
}

/* Returns the list, ready for one more item. */
static struct buffer *next_item(struct choice_output *choice, size_t list)
{
    struct buffer *items = &choice->logprobs[list];
    buffer_append_text(items, items->length > 0 ? "," : "");
    return items;
}

static const char *piece_of(const struct encoder *encoder, const struct token_logprob *entry,
                            size_t *length)
{
    return tokenizer_piece(encoder->model->card->tokenizer, entry->token, length);
}

static void write_logprob(struct buffer *out, const struct token_logprob *entry)
{
    write_float(out, fmaxf(entry->logprob, IMPOSSIBLE_LOGPROB));
}

/* Leaves the object open. */
static void write_chat_entry(struct buffer *out, const struct encoder *encoder,
                             const struct token_logprob *entry)
{
    size_t length = 0;
    const char *piece = piece_of(encoder, entry, &length);
    buffer_append_text(out, "{\"token\":");
    json_write_string(out, piece, length);
    buffer_append_text(out, ",\"logprob\":");
    write_logprob(out, entry);
    buffer_append_text(out, ",\"bytes\":[");
    for (size_t i = 0; i < length; i++) {
        buffer_append_text(out, i > 0 ? "," : "");
        write_count(out, (unsigned char)piece[i]);
    }
    buffer_append_char(out, ']');
}

static void add_chat_token(const struct encoder *encoder, struct choice_output *choice,
                           const struct token_logprob *entries)
{
    struct buffer *out = next_item(choice, 0);
    write_chat_entry(out, encoder, entries);
    buffer_append_text(out, ",\"top_logprobs\":[");
    for (int32_t rank = 1; rank <= top_count(encoder); rank++) {
        write_chat_entry(out, encoder, &entries[rank]);
        buffer_append_text(out, rank < top_count(encoder) ? "}," : "}");
    }
    buffer_append_text(out, "]}");
}

const struct logprob_form chat_logprobs = {{"content"}, add_chat_token};

/* Tokens are keys in this form, so parts of characters are spelt out to keep them distinct. */
static void write_text_token(struct buffer *out, const struct encoder *encoder,
                             const struct token_logprob *entry)
{
    size_t length = 0;
    const char *piece = piece_of(encoder, entry, &length);
    if (utf8_valid_prefix(piece, length) == length) {
        json_write_string(out, piece, length);
        return;
    }
    buffer_append_text(out, "\"bytes:");
    for (size_t i = 0; i < length; i++) {
        buffer_printf(out, "\\\\x%02x", (unsigned char)piece[i]);
    }
    buffer_append_char(out, '"');
}

/* The likeliest tokens, and the sampled one if it is not among them. */
static void write_text_alternatives(struct buffer *out, const struct encoder *encoder,
                                    const struct token_logprob *entries)
{
    buffer_append_char(out, '{');
    for (int32_t rank = 0; rank <= top_count(encoder); rank++) {
        if (rank == 0 || entries[rank].token != entries[0].token) {
            buffer_append_text(out, rank > 0 ? "," : "");
            write_text_token(out, encoder, &entries[rank]);
            buffer_append_char(out, ':');
            write_logprob(out, &entries[rank]);
        }
    }
    buffer_append_char(out, '}');
}

enum {
    TOKENS,
    TOKEN_LOGPROBS,
    TOP_LOGPROBS,
    TEXT_OFFSETS
};

static void add_text_offset(const struct encoder *encoder, struct choice_output *choice,
                            const struct token_logprob *entry, bool is_in_text)
{
    size_t length = 0;
    const char *piece = piece_of(encoder, entry, &length);
    write_count(next_item(choice, TEXT_OFFSETS), (uint64_t)choice->text_offset);
    for (size_t i = 0; is_in_text && i < length; i++) {
        choice->text_offset += (piece[i] & 0xC0) != 0x80; /* it starts a character */
    }
}

static void add_text_entries(const struct encoder *encoder, struct choice_output *choice,
                             const struct token_logprob *entries, bool is_in_text)
{
    write_text_token(next_item(choice, TOKENS), encoder, entries);
    write_logprob(next_item(choice, TOKEN_LOGPROBS), entries);
    write_text_alternatives(next_item(choice, TOP_LOGPROBS), encoder, entries);
    add_text_offset(encoder, choice, entries, is_in_text);
}

static void add_text_token(const struct encoder *encoder, struct choice_output *choice,
                           const struct token_logprob *entries)
{
    add_text_entries(encoder, choice, entries,
                     !tokenizer_is_special(encoder->model->card->tokenizer, entries->token));
}

const struct logprob_form text_logprobs = {
    {"tokens", "token_logprobs", "top_logprobs", "text_offset"}, add_text_token};

void text_logprobs_add_echoed(const struct encoder *encoder, struct choice_output *choice,
                              const struct prompt *prompt, const struct token_logprob *entries)
{
    if (entries != NULL) {
        add_text_entries(encoder, choice, entries, true);
        return;
    }
    struct token_logprob first = {prompt->tokens.items[0]};
    size_t length = 0;
    const char *piece = piece_of(encoder, &first, &length);
    write_text_token(next_item(choice, TOKENS), encoder, &first);
    buffer_append_text(next_item(choice, TOKEN_LOGPROBS), "null");
    buffer_append_text(next_item(choice, TOP_LOGPROBS), "null");
    /* The tokenizer may have put it before the text. */
    add_text_offset(encoder, choice, &first,
                    length <= prompt->echo.length &&
                        memcmp(buffer_text(&prompt->echo), piece, length) == 0);
}

static void write_ranked_entry(struct buffer *out, const struct encoder *encoder,
                               const struct token_logprob *entry, int32_t rank)
{
    size_t length = 0;
    const char *piece = piece_of(encoder, entry, &length);
    buffer_append_char(out, '"');
    write_count(out, (uint64_t)entry->token);
    buffer_append_text(out, "\":{\"logprob\":");
    write_logprob(out, entry);
    buffer_append_text(out, ",\"rank\":");
    write_count(out, (uint64_t)rank);
    buffer_append_text(out, ",\"decoded_token\":");
    json_write_string(out, piece, length);
    buffer_append_char(out, '}');
}

void write_ranked_logprobs(struct buffer *out, const struct encoder *encoder,
                           const struct token_logprob *entries, int32_t rank)
{
    buffer_append_char(out, '{');
    write_ranked_entry(out, encoder, entries, rank);
    for (int32_t place = 1; place <= encoder->request->prompt_top; place++) {
        if (entries[place].token != entries[0].token) {
            buffer_append_char(out, ',');
            write_ranked_entry(out, encoder, &entries[place], place);
        }
    }
    buffer_append_char(out, '}');
}
