/* BPE, from a Hugging Face tokenizer.json, a SentencePiece model or a tiktoken file. Once made, a
 * tokenizer may be used from any number of threads at once. */
#ifndef WEIR_TOKENIZER_TOKENIZER_H
#define WEIR_TOKENIZER_TOKENIZER_H

#include "lib/base/json.h"
#include "lib/base/quota.h"

#include <stdint.h>

struct tokenizer;

struct token_list {
    int32_t *items;
    size_t count;
    size_t capacity;
};

/* A model's vocabulary is the first of these that it has. A NULL ends the list. */
extern const char *const tokenizer_file_names[];

/* The path of that file, which the caller frees; or NULL. */
char *tokenizer_find_file(const char *folder);

/* A `path` that ends in .model or .tiktoken is a SentencePiece model or a tiktoken file, and any
 * other a tokenizer.json. The files beside it, which add tokens, are read too; for JSON, only under
 * that very name. A part that is not supported is refused by name. */
struct tokenizer *tokenizer_load(const char *path, struct error *error);

/* The same, without the tokens that are only named, such as a pad_token, and would get an id that
 * the model does not have. */
struct tokenizer *tokenizer_load_for_model(const char *path, int32_t vocabulary_size,
                                           struct error *error);

/* bos_token, eos_token and the like, as texts by name. Of a repeated name the first counts. May be
 * NULL. */
const cJSON *tokenizer_named_tokens(const struct tokenizer *tokenizer);

/* A made-up vocabulary for the simulator and for random weights. Ids 0 to 255 are the bytes. Then
 * come the special tokens <|endoftext|>, <|im_start|> and <|im_end|>, the added tokens <think>,
 * </think>, <tool_call> and </tool_call>, and words with a leading space, common English ones
 * first. A word that it lacks, like any other text, takes one token for each byte. */
struct tokenizer *tokenizer_create_synthetic(int32_t vocabulary_size);
enum {
    TOKENIZER_SMALLEST_SYNTHETIC = 264
};

void tokenizer_destroy(struct tokenizer *tokenizer);

/* Appends the ids of `text`; invalid UTF-8 is an error. `add_special` applies the tokenizer's own
 * frame, such as a leading BOS; a rendered chat template has that already. */
bool tokenizer_encode(const struct tokenizer *tokenizer, const char *text, size_t length,
                      bool add_special, struct token_list *tokens, struct error *error);

/* The same, but it fails when `quota` refuses. The tokens stay counted there. */
bool tokenizer_encode_within(const struct tokenizer *tokenizer, const char *text, size_t length,
                             bool add_special, struct quota *quota, struct token_list *tokens,
                             struct error *error);

/* The bytes of one token, which need not be whole characters, with a space for SentencePiece's
 * mark. Empty for an unknown id: a model's vocabulary may be larger than its tokenizer's. */
const char *tokenizer_piece(const struct tokenizer *tokenizer, int32_t token, size_t *length);

/* Special tokens are left out of an answer. */
bool tokenizer_is_special(const struct tokenizer *tokenizer, int32_t token);

/* The token that is spelt exactly `text`, or -1. */
int32_t tokenizer_find(const struct tokenizer *tokenizer, const char *text);

/* One more than the highest id. */
int32_t tokenizer_size(const struct tokenizer *tokenizer);

#endif
