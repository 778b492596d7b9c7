/* Vocabulary files that hold only pieces: SentencePiece models and tiktoken ranks. What a
 * tokenizer.json would say beside those, their models keep in Python. */
#ifndef WEIR_TOKENIZER_PLAIN_FILE_H
#define WEIR_TOKENIZER_PLAIN_FILE_H

#include "lib/tokenizer/load.h"

enum {
    /* Every cut of a piece is looked up, which takes time in the square of this. The longest of
     * real vocabularies have 128 to 256 bytes. */
    PIECE_LENGTH_LIMIT = 512
};

/* The numbers are SentencePiece's. */
enum piece_kind {
    PIECE_NORMAL = 1,
    PIECE_UNKNOWN,
    PIECE_CONTROL,
    PIECE_USER_DEFINED,
    PIECE_UNUSED,
    PIECE_BYTE,
};

struct plain_piece {
    size_t offset; /* in `bytes` */
    size_t length;
    enum piece_kind kind;
    double score; /* of two merges, the one whose result scores higher comes first */
};

struct plain_file {
    struct buffer bytes;
    ARRAY_OF(struct plain_piece) pieces; /* by id */
    bool adds_space;                     /* before the text */
};

bool sentencepiece_parse(struct plain_file *file, const struct buffer *content,
                         struct error *error);
bool tiktoken_parse(struct plain_file *file, const struct buffer *content, struct error *error);

/* `folder` ends in a slash, or is empty. */
bool tokenizer_read_plain_file(struct tokenizer *tokenizer, const char *path, const char *folder,
                               int32_t id_limit, struct error *error);

#endif
