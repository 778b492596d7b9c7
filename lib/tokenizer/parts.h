/* What a tokenizer is made of, for the files that make one. */
#ifndef WEIR_TOKENIZER_PARTS_H
#define WEIR_TOKENIZER_PARTS_H

#include "lib/tokenizer/added.h"
#include "lib/tokenizer/tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    SPLITTER_LIMIT = 16
};

/* When SentencePiece's marks become spaces, and a leading space is added. */
enum spacing {
    SPACING_NONE,
    SPACING_OF_TEXT,  /* as it is normalized, and whether or not it begins with a space */
    SPACING_OF_WORDS, /* after every added token has been cut out, as by Metaspace */
};

/* Which of the runs of text between added tokens get that space. */
enum leading_space {
    LEADING_NEVER,
    LEADING_FIRST, /* one at the very start */
    LEADING_ALWAYS,
};

/* In the order in which a text meets them. */
struct tokenizer {
    struct added_set added_as_written;
    bool normalizes; /* to NFC */
    enum spacing spacing;
    enum leading_space leading_space;
    bool spaces_added_tokens; /* a normalized one gets the leading space too, as from Prepend */
    struct added_set added_normalized;
    /* Each cuts what the one before it gave, at both ends of every match. */
    pcre2_code *splitters[SPLITTER_LIMIT];
    size_t splitter_count;
    struct vocabulary vocabulary;
    struct token_list frame_before;
    struct token_list frame_after;
    cJSON *named_tokens;
};

/* How GPT-2 finds words, which the ByteLevel pre-tokenizer has built in. */
#define BYTE_LEVEL_PATTERN \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

bool tokenizer_add_splitter(struct tokenizer *tokenizer, const char *pattern, struct error *error);

#endif
