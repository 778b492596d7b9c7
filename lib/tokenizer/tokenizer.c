/* Encoding: added tokens, normalization, splitting into words, and merging each word. */
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/tokenizer/merger.h"
#include "lib/tokenizer/nfc.h"
#include "lib/tokenizer/spaces.h"

#include <string.h>

/* Positions in a word are 32 bits wide, and NFC can make a text three times as long. */
#define TEXT_LENGTH_LIMIT (256 * MIB)

/* PCRE2's own \s also takes U+180E, which Hugging Face's does not. */
#define WHITE_SPACE "\\t-\\r\\x{85}\\p{Z}"

/* A pattern may backtrack over its text a few times, and no more. */
enum {
    MATCH_STEPS_AT_LEAST = 100000,
    MATCH_STEPS_PER_BYTE = 8,
};

/* Memory for each byte: of a word while it merges, and of a text while it is normalized. */
enum {
    MERGING_COST = 64,
    NORMALIZING_COST = 6,
    COUNTING_STEP = 4096, /* so that the quota is asked once in many words */
};

/* One call's working memory. */
struct encoder {
    const struct tokenizer *tokenizer;
    struct token_list *tokens;
    struct error *error;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    struct merger merger;
    struct buffer normalized;
    const char *start; /* of the text */
    struct quota *quota;
    size_t counted; /* in the quota */
    size_t first_token;
    size_t normalizing_bytes;
    size_t longest_word;
};

static size_t token_bytes(const struct encoder *encoder)
{
    return (encoder->tokens->count - encoder->first_token) * sizeof(int32_t);
}

/* Counts what has been used so far, and what a word of this length will need. */
static bool make_room(struct encoder *encoder, size_t word_length)
{
    encoder->longest_word = MAX(encoder->longest_word, word_length);
    size_t needed =
        token_bytes(encoder) + encoder->normalizing_bytes + encoder->longest_word * MERGING_COST;
    if (needed > encoder->counted) {
        if (!quota_take(encoder->quota, needed + COUNTING_STEP - encoder->counted)) {
            return error_set(encoder->error, "the text needs more memory than is allowed");
        }
        encoder->counted = needed + COUNTING_STEP;
    }
    return true;
}

static void translate_pattern(struct buffer *out, const char *pattern)
{
    bool in_class = false;
    for (const char *at = pattern; *at != '\0'; at++) {
        if (*at != '\\' || at[1] == '\0') {
            in_class = *at == '[' || (in_class && *at != ']');
            buffer_append_char(out, *at);
        } else if (*++at == 's') {
            buffer_append_text(out, in_class ? WHITE_SPACE : "[" WHITE_SPACE "]");
        } else if (*at == 'S' && !in_class) {
            buffer_append_text(out, "[^" WHITE_SPACE "]");
        } else {
            buffer_append(out, at - 1, 2);
        }
    }
}

bool tokenizer_add_splitter(struct tokenizer *tokenizer, const char *pattern, struct error *error)
{
    if (tokenizer->splitter_count == SPLITTER_LIMIT) {
        return error_set(error, "it has more than %d pre-tokenizers", SPLITTER_LIMIT);
    }
    struct buffer translated = {0};
    translate_pattern(&translated, pattern);
    int code = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *splitter = pcre2_compile(
        (PCRE2_SPTR)buffer_text(&translated), translated.length,
        PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &code, &offset, NULL);
    buffer_free(&translated);
    if (splitter == NULL) {
        PCRE2_UCHAR cause[ERROR_MESSAGE_SIZE];
        pcre2_get_error_message(code, cause, sizeof cause);
        return error_set(error, "the pattern %.200s is not supported: %s", pattern, cause);
    }
    pcre2_jit_compile(splitter, PCRE2_JIT_COMPLETE); /* without it, matching is only slower */
    tokenizer->splitters[tokenizer->splitter_count++] = splitter;
    return true;
}

static bool encode_split(struct encoder *encoder, size_t stage, const char *text, size_t length)
{
    const struct tokenizer *tokenizer = encoder->tokenizer;
    if (length == 0) {
        return true;
    }
    if (stage == tokenizer->splitter_count) {
        if (!make_room(encoder, length)) {
            return false;
        }
        merger_encode(&encoder->merger, &tokenizer->vocabulary, text, length, encoder->tokens);
        return true;
    }
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(encoder->match);
    for (size_t at = 0; at < length;) {
        int found = pcre2_match(tokenizer->splitters[stage], (PCRE2_SPTR)text, length, at,
                                PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART, encoder->match,
                                encoder->limits);
        if (found == PCRE2_ERROR_NOMATCH) {
            return encode_split(encoder, stage + 1, text + at, length - at);
        }
        size_t start = bounds[0];
        size_t end = bounds[1];
        if (found < 0 || start < at || end < start || end == at) {
            return error_set(encoder->error, "the tokenizer's pattern cannot split this text");
        }
        if (!encode_split(encoder, stage + 1, text + at, start - at) ||
            !encode_split(encoder, stage + 1, text + start, end - start)) {
            return false;
        }
        at = end;
    }
    return true;
}

/* Encodes the tokens of `set`, and has `encode_between` do the text around them. */
static bool encode_around(struct encoder *encoder, const struct added_set *set, const char *text,
                          size_t length,
                          bool (*encode_between)(struct encoder *, const char *, size_t))
{
    for (size_t at = 0; at < length;) {
        struct added_match match = added_set_next(set, text, length, at);
        if (!make_room(encoder, 0) || !encode_between(encoder, text + at, match.start - at)) {
            return false;
        }
        if (match.token != NO_TOKEN) {
            *ARRAY_ADD(encoder->tokens) = match.token;
        }
        at = match.end;
    }
    return true;
}

/* Puts the text into `normalized`. */
static void unmark_text(struct encoder *encoder, const char *text, size_t length)
{
    const struct tokenizer *tokenizer = encoder->tokenizer;
    bool adds_space = tokenizer->leading_space == LEADING_ALWAYS ||
                      (tokenizer->leading_space == LEADING_FIRST && text == encoder->start);
    bool has_space =
        length > 0 && (text[0] == ' ' || (length >= strlen(SPACE_MARK) &&
                                          memcmp(text, SPACE_MARK, strlen(SPACE_MARK)) == 0));
    buffer_truncate(&encoder->normalized, 0);
    if (length > 0 && adds_space && !(has_space && tokenizer->spacing == SPACING_OF_WORDS)) {
        buffer_append_char(&encoder->normalized, ' ');
    }
    tokenizer_unmark(&encoder->normalized, text, length);
}

static bool encode_words(struct encoder *encoder, const char *text, size_t length)
{
    if (encoder->tokenizer->spacing == SPACING_OF_WORDS) {
        unmark_text(encoder, text, length);
        text = buffer_text(&encoder->normalized);
        length = encoder->normalized.length;
    }
    return encode_split(encoder, 0, text, length);
}

static bool encode_normalized(struct encoder *encoder, const char *text, size_t length)
{
    if (encoder->tokenizer->spacing == SPACING_OF_TEXT) {
        unmark_text(encoder, text, length);
        text = buffer_text(&encoder->normalized);
        length = encoder->normalized.length;
    } else if (encoder->tokenizer->normalizes) {
        buffer_truncate(&encoder->normalized, 0);
        nfc_append(&encoder->normalized, text, length);
        text = buffer_text(&encoder->normalized);
        length = encoder->normalized.length;
    }
    return encode_around(encoder, &encoder->tokenizer->added_normalized, text, length,
                         encode_words);
}

static void append_tokens(struct token_list *tokens, const struct token_list *more)
{
    for (size_t i = 0; i < more->count; i++) {
        *ARRAY_ADD(tokens) = more->items[i];
    }
}

bool tokenizer_encode(const struct tokenizer *tokenizer, const char *text, size_t length,
                      bool add_special, struct token_list *tokens, struct error *error)
{
    return tokenizer_encode_within(tokenizer, text, length, add_special, NULL, tokens, error);
}

bool tokenizer_encode_within(const struct tokenizer *tokenizer, const char *text, size_t length,
                             bool add_special, struct quota *quota, struct token_list *tokens,
                             struct error *error)
{
    if (length > TEXT_LENGTH_LIMIT) {
        return error_set(error, "the text is longer than the tokenizer's limit of %s",
                         units_bytes(TEXT_LENGTH_LIMIT).text);
    }
    size_t valid = utf8_valid_prefix(text, length);
    if (valid < length) {
        return error_set(error, "the text is not valid UTF-8 at byte %zu", valid);
    }
    bool copies_text = tokenizer->normalizes || tokenizer->spacing != SPACING_NONE;
    struct encoder encoder = {tokenizer,
                              tokens,
                              error,
                              pcre2_match_data_create(1, NULL),
                              pcre2_match_context_create(NULL),
                              .start = text,
                              .quota = quota,
                              .first_token = tokens->count,
                              .normalizing_bytes = copies_text ? length * NORMALIZING_COST : 0};
    pcre2_set_match_limit(encoder.limits,
                          (uint32_t)(MATCH_STEPS_AT_LEAST + MATCH_STEPS_PER_BYTE * length));
    if (add_special) {
        append_tokens(tokens, &tokenizer->frame_before);
    }
    bool encoded =
        encode_around(&encoder, &tokenizer->added_as_written, text, length, encode_normalized);
    if (add_special) {
        append_tokens(tokens, &tokenizer->frame_after);
    }
    pcre2_match_data_free(encoder.match);
    pcre2_match_context_free(encoder.limits);
    merger_free(&encoder.merger);
    buffer_free(&encoder.normalized);
    quota_give_back(quota, encoder.counted - MIN(encoder.counted, token_bytes(&encoder)));
    return encoded;
}

void tokenizer_destroy(struct tokenizer *tokenizer)
{
    if (tokenizer == NULL) {
        return;
    }
    added_set_free(&tokenizer->added_as_written);
    added_set_free(&tokenizer->added_normalized);
    for (size_t i = 0; i < tokenizer->splitter_count; i++) {
        pcre2_code_free(tokenizer->splitters[i]);
    }
    vocabulary_free(&tokenizer->vocabulary);
    free(tokenizer->frame_before.items);
    free(tokenizer->frame_after.items);
    cJSON_Delete(tokenizer->named_tokens);
    free(tokenizer);
}

const cJSON *tokenizer_named_tokens(const struct tokenizer *tokenizer)
{
    return tokenizer->named_tokens;
}

static const struct piece *find_piece(const struct tokenizer *tokenizer, int32_t token)
{
    static const struct piece empty;
    return token >= 0 && token < tokenizer->vocabulary.size ? &tokenizer->vocabulary.pieces[token]
                                                            : &empty;
}

const char *tokenizer_piece(const struct tokenizer *tokenizer, int32_t token, size_t *length)
{
    const struct piece *piece = find_piece(tokenizer, token);
    *length = piece->length;
    return buffer_text(&tokenizer->vocabulary.bytes) + piece->offset;
}

bool tokenizer_is_special(const struct tokenizer *tokenizer, int32_t token)
{
    return find_piece(tokenizer, token)->special;
}

int32_t tokenizer_find(const struct tokenizer *tokenizer, const char *text)
{
    size_t length = strlen(text);
    int32_t token = added_set_find(&tokenizer->added_as_written, text, length);
    if (token == NO_TOKEN) {
        token = added_set_find(&tokenizer->added_normalized, text, length);
    }
    if (token == NO_TOKEN && tokenizer->spaces_added_tokens) {
        char *spaced = text_format(" %s", text);
        token = added_set_find(&tokenizer->added_normalized, spaced, length + 1);
        free(spaced);
    }
    return token != NO_TOKEN ? token : vocabulary_find(&tokenizer->vocabulary, text, length);
}

int32_t tokenizer_size(const struct tokenizer *tokenizer)
{
    return tokenizer->vocabulary.size;
}
