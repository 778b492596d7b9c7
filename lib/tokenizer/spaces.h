/* SentencePiece writes a space as the mark U+2581, and so reads that mark as a space. Here it is
 * the other way round: pieces and texts have spaces for their marks. */
#ifndef WEIR_TOKENIZER_SPACES_H
#define WEIR_TOKENIZER_SPACES_H

#include "lib/tokenizer/parts.h"

#define SPACE_MARK "\u2581"

void tokenizer_unmark(struct buffer *out, const char *text, size_t length);

/* False for a piece that has a true space, which no text can be encoded to. */
bool tokenizer_unmark_piece(struct buffer *out, const char *piece, size_t length);

/* False unless `name` is like <0x0A>. */
bool tokenizer_add_byte_piece(struct vocabulary *vocabulary, int32_t token, const char *name,
                              size_t length);

/* Has words cut before each space; or, without `always`, before each run of spaces if that changes
 * no id. Words merge much faster than a whole text. It needs the vocabulary. */
bool tokenizer_split_at_spaces(struct tokenizer *tokenizer, bool always, struct error *error);

#endif
