/* Reads the vocabulary, the merges and the added tokens. */
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/tokenizer/load.h"
#include "lib/tokenizer/nfc.h"
#include "lib/tokenizer/spaces.h"

#include <string.h>

enum {
    TOKEN_ID_LIMIT = 1 << 22,
    /* The file spells a byte as a character. One that prints stands for itself, and the others
     * take the characters from U+0100 on, in this order. */
    STAND_INS_LOW = 0x100,                   /* for 0x00 to 0x20 */
    STAND_INS_HIGH = STAND_INS_LOW + 0x21,   /* for 0x7F to 0xA0 */
    STAND_IN_HYPHEN = STAND_INS_HIGH + 0x22, /* for 0xAD */
    SOFT_HYPHEN = 0xAD,
};

/* -1 when the character spells no byte. */
static int byte_of_character(int character)
{
    if (character >= STAND_INS_LOW && character < STAND_INS_HIGH) {
        return character - STAND_INS_LOW;
    }
    if (character >= STAND_INS_HIGH && character < STAND_IN_HYPHEN) {
        return character - STAND_INS_HIGH + 0x7F;
    }
    if (character == STAND_IN_HYPHEN) {
        return SOFT_HYPHEN;
    }
    bool prints = (character > ' ' && character < 0x7F) ||
                  (character > 0xA0 && character <= 0xFF && character != SOFT_HYPHEN);
    return prints ? character : -1;
}

/* Appends the bytes that a token's name spells. False when it is not spelt that way. */
static bool append_spelt_bytes(struct buffer *out, const char *name, size_t length)
{
    const unsigned char *at = (const unsigned char *)name;
    const unsigned char *end = at + length;
    size_t filled = out->length;
    buffer_extend(out, length);
    for (; at < end; at++) {
        int character = *at;
        if (character >= 0x80) {
            character = character < 0xE0 ? (character & 0x1F) << 6 | (*++at & 0x3F) : 0;
        }
        int byte = byte_of_character(character);
        if (byte < 0) {
            return false;
        }
        out->data[filled++] = (char)byte;
    }
    buffer_truncate(out, filled);
    return true;
}

static bool append_piece(const struct vocabulary *vocabulary, struct buffer *out, const char *name,
                         size_t length)
{
    if (!vocabulary->by_characters) {
        return append_spelt_bytes(out, name, length);
    }
    char *tree_text = text_copy_bytes(name, length);
    struct buffer piece = {0};
    json_append_bytes(&piece, tree_text);
    bool can_be_encoded = tokenizer_unmark_piece(out, buffer_text(&piece), piece.length);
    buffer_free(&piece);
    free(tree_text);
    return can_be_encoded;
}

static bool check_model(const cJSON *model, struct error *error)
{
    const char *type = json_get_text(model, "type");
    if (type != NULL && !text_equal(type, "BPE")) {
        return error_set(error, "the model %s is not supported; Weir reads BPE", type);
    }
    if (!cJSON_IsObject(json_get(model, "vocab")) || !cJSON_IsArray(json_get(model, "merges"))) {
        return error_set(error, "it has no model.vocab and model.merges; Weir reads BPE");
    }
    if (json_get_number(model, "dropout", 0) != 0) {
        return error_set(error, "model.dropout is not supported");
    }
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < COUNT_OF(affixes); i++) {
        const char *affix = json_get_text(model, affixes[i]);
        if (affix != NULL && affix[0] != '\0') {
            return error_set(error, "model.%s is not supported", affixes[i]);
        }
    }
    return true;
}

bool tokenizer_check_bytes(const struct vocabulary *vocabulary, struct error *error)
{
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        char character = (char)byte;
        if (vocabulary->byte_tokens[byte] == NO_TOKEN &&
            vocabulary_find(vocabulary, &character, 1) == NO_TOKEN) {
            return error_set(error, "it has no token for the byte 0x%02X", byte);
        }
    }
    /* Otherwise the bytes of the mark would stand for it. */
    return vocabulary_find(vocabulary, " ", 1) != NO_TOKEN ||
           error_set(error, "it has no token for a space");
}

/* In byte-level BPE, these two only ever apply to a byte that has no token. */
static bool check_missing_bytes(const struct vocabulary *vocabulary, const cJSON *model,
                                struct error *error)
{
    if (vocabulary->by_characters) {
        return json_get_bool(model, "byte_fallback", false) && !vocabulary->ignore_merges
                   ? tokenizer_check_bytes(vocabulary, error)
                   : error_set(error, "a SentencePiece model is supported only with byte_fallback, "
                                      "and without ignore_merges");
    }
    const char *remedy = json_get_bool(model, "byte_fallback", false) ? "byte_fallback"
                         : json_get(model, "unk_token") != NULL       ? "unk_token"
                                                                      : NULL;
    for (int byte = 0; remedy != NULL && byte < BYTE_VALUES; byte++) {
        if (vocabulary->byte_tokens[byte] == NO_TOKEN) {
            return error_set(error, "model.%s is not supported", remedy);
        }
    }
    return true;
}

static bool cover_id(const cJSON *item, int32_t *size, struct error *error)
{
    int64_t id = 0;
    if (!json_integer(item, &id) || id < 0 || id >= TOKEN_ID_LIMIT) {
        return error_set(error, "a token's id is not a whole number below %s",
                         units_count(TOKEN_ID_LIMIT).text);
    }
    *size = MAX(*size, (int32_t)id + 1);
    return true;
}

bool tokenizer_cover_added(const cJSON *added, int32_t *size, struct error *error)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, added) {
        if (!cover_id(json_get(item, "id"), size, error)) {
            return false;
        }
    }
    return *size <= TOKEN_ID_LIMIT ||
           error_set(error, "it has more than %s tokens", units_count(TOKEN_ID_LIMIT).text);
}

/* Checks every id, too. */
static bool find_size(const cJSON *vocab, const cJSON *added, int32_t *size, struct error *error)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, vocab) {
        if (!cover_id(item, size, error)) {
            return false;
        }
    }
    return tokenizer_cover_added(added, size, error);
}

static bool read_vocab(struct vocabulary *vocabulary, const cJSON *vocab, struct buffer *bytes,
                       struct error *error)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, vocab) {
        if (vocabulary->pieces[item->valueint].length > 0) {
            return error_set(error, "two tokens have the id %d", item->valueint);
        }
        if (vocabulary->by_characters &&
            tokenizer_add_byte_piece(vocabulary, item->valueint, item->string,
                                     strlen(item->string))) {
            continue;
        }
        buffer_truncate(bytes, 0);
        if (append_piece(vocabulary, bytes, item->string, strlen(item->string)) &&
            bytes->length > 0) {
            vocabulary_add(vocabulary, item->valueint, bytes->data, bytes->length);
        } else {
            buffer_truncate(bytes, 0);
            json_append_bytes(bytes, item->string);
            vocabulary_name(vocabulary, item->valueint, bytes->data, bytes->length);
        }
    }
    return true;
}

/* A merge is spelt "left right" or ["left", "right"]. */
static bool read_merge(struct vocabulary *vocabulary, const cJSON *item, struct buffer *bytes)
{
    const char *left = cJSON_GetStringValue(item);
    const char *right = left != NULL ? strchr(left, ' ') : NULL;
    size_t left_length = 0;
    if (right != NULL) {
        left_length = (size_t)(right++ - left);
    } else if (cJSON_IsArray(item) && cJSON_GetArraySize(item) == 2) {
        left = cJSON_GetStringValue(item->child);
        right = cJSON_GetStringValue(item->child->next);
        left_length = left != NULL ? strlen(left) : 0;
    }
    buffer_truncate(bytes, 0);
    if (left == NULL || right == NULL || !append_piece(vocabulary, bytes, left, left_length)) {
        return false;
    }
    size_t cut = bytes->length;
    if (!append_piece(vocabulary, bytes, right, strlen(right))) {
        return false;
    }
    int32_t first = vocabulary_find(vocabulary, bytes->data, cut);
    int32_t second = vocabulary_find(vocabulary, bytes->data + cut, bytes->length - cut);
    int32_t result = vocabulary_find(vocabulary, bytes->data, bytes->length);
    if (first == NO_TOKEN || second == NO_TOKEN || result == NO_TOKEN) {
        return false;
    }
    vocabulary_add_merge(vocabulary, first, second, result);
    return true;
}

static bool read_merges(struct vocabulary *vocabulary, const cJSON *merges, struct buffer *bytes,
                        struct error *error)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, merges) {
        if (!read_merge(vocabulary, item, bytes)) {
            return error_set(error, "merge %u does not join two tokens into a third",
                             vocabulary->merge_count + 1);
        }
    }
    return true;
}

static bool read_added_token(struct tokenizer *tokenizer, const cJSON *item, struct buffer *bytes,
                             struct error *error)
{
    struct added_token token = {
        .id = (int32_t)json_get_integer(item, "id", 0),
        .single_word = json_get_bool(item, "single_word", false),
        .lstrip = json_get_bool(item, "lstrip", false),
        .rstrip = json_get_bool(item, "rstrip", false),
    };
    const char *content = json_get_text(item, "content");
    if (content == NULL || content[0] == '\0' || strlen(content) > ADDED_TOKEN_LENGTH_LIMIT) {
        return error_set(error, "added token %d must have a content of 1 to %d bytes", token.id,
                         ADDED_TOKEN_LENGTH_LIMIT);
    }
    buffer_truncate(bytes, 0);
    json_append_bytes(bytes, content);
    bool special = json_get_bool(item, "special", false);
    struct buffer piece = {0};
    if (tokenizer->spacing != SPACING_NONE) {
        tokenizer_unmark(&piece, bytes->data, bytes->length);
    } else {
        buffer_append(&piece, bytes->data, bytes->length);
    }
    vocabulary_name(&tokenizer->vocabulary, token.id, piece.data, piece.length);
    tokenizer->vocabulary.pieces[token.id].special = special;
    bool normalized = json_get_bool(item, "normalized", !special);
    if (normalized && tokenizer->normalizes) {
        buffer_truncate(bytes, 0);
        nfc_append(bytes, piece.data, piece.length);
    } else if (normalized && tokenizer->spacing == SPACING_OF_TEXT) {
        buffer_truncate(bytes, 0);
        buffer_append_text(bytes, tokenizer->spaces_added_tokens ? " " : "");
        buffer_append(bytes, piece.data, piece.length);
    }
    buffer_free(&piece);
    added_set_add(normalized ? &tokenizer->added_normalized : &tokenizer->added_as_written,
                  bytes->data, bytes->length, token);
    return true;
}

bool tokenizer_read_added(struct tokenizer *tokenizer, const cJSON *added, struct error *error)
{
    struct buffer bytes = {0};
    bool read = true;
    for (const cJSON *item = added != NULL ? added->child : NULL; read && item != NULL;
         item = item->next) {
        read = read_added_token(tokenizer, item, &bytes, error);
    }
    buffer_free(&bytes);
    return read;
}

bool tokenizer_read_tokens(struct tokenizer *tokenizer, const cJSON *root, struct error *error)
{
    const cJSON *model = json_get(root, "model");
    const cJSON *vocab = json_get(model, "vocab");
    const cJSON *merges = json_get(model, "merges");
    const cJSON *added = json_get(root, "added_tokens");
    int32_t size = 0;
    if (!check_model(model, error) || !find_size(vocab, added, &size, error)) {
        return false;
    }
    struct vocabulary *vocabulary = &tokenizer->vocabulary;
    vocabulary_init(vocabulary, size, (size_t)cJSON_GetArraySize(merges));
    vocabulary->by_characters = tokenizer->spacing != SPACING_NONE;
    vocabulary->ignore_merges = json_get_bool(model, "ignore_merges", false);
    struct buffer bytes = {0};
    bool read = read_vocab(vocabulary, vocab, &bytes, error) &&
                check_missing_bytes(vocabulary, model, error) &&
                read_merges(vocabulary, merges, &bytes, error);
    buffer_free(&bytes);
    return read &&
           (!vocabulary->by_characters || tokenizer_split_at_spaces(tokenizer, false, error)) &&
           tokenizer_read_added(tokenizer, added, error);
}
