/* Small SentencePiece models and tiktoken files. */
#ifndef WEIR_TESTS_TOKENIZER_PLAIN_FILES_H
#define WEIR_TESTS_TOKENIZER_PLAIN_FILES_H

#include "lib/tokenizer/plain_file.h"

/* The bytes, as ranks 0 to 255. */
void write_byte_ranks(struct buffer *out);

/* A whole model with Llama's settings: <unk>, <s> and </s>, the bytes from id 3, and the mark as
 * 259. More pieces may follow. */
void write_sentencepiece_start(struct buffer *out);
void write_piece(struct buffer *out, const char *text, enum piece_kind kind, float score);

/* Loads it as tokenizer.model, beside that tokenizer_config.json. */
struct tokenizer *load_plain_file(const struct buffer *file, const char *settings,
                                  struct error *error);

#endif
