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

/* In the order in which a text meets them. */
struct tokenizer {
    struct added_set added_as_written;
    bool normalizes; /* to NFC */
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
