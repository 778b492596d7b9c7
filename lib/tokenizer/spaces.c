#include "lib/tokenizer/spaces.h"

#include <string.h>

void tokenizer_unmark(struct buffer *out, const char *text, size_t length)
{
    const char *end = text + length;
    for (const char *mark;
         (mark = memmem(text, (size_t)(end - text), SPACE_MARK, strlen(SPACE_MARK))) != NULL;
         text = mark + strlen(SPACE_MARK)) {
        buffer_append(out, text, (size_t)(mark - text));
        buffer_append_char(out, ' ');
    }
    buffer_append(out, text, (size_t)(end - text));
}

bool tokenizer_unmark_piece(struct buffer *out, const char *piece, size_t length)
{
    tokenizer_unmark(out, piece, length);
    return length > 0 && memchr(piece, ' ', length) == NULL;
}

bool tokenizer_add_byte_piece(struct vocabulary *vocabulary, int32_t token, const char *name,
                              size_t length)
{
    if (length != strlen("<0xHH>") || memcmp(name, "<0x", 3) != 0 || name[5] != '>' ||
        strspn(name + 3, "0123456789ABCDEF") != 2) {
        return false;
    }
    uint8_t byte = (uint8_t)strtol(name + 3, NULL, 16);
    vocabulary_name(vocabulary, token, (const char *)&byte, 1);
    vocabulary->byte_tokens[byte] = token;
    return true;
}

static bool spans_words(const struct vocabulary *vocabulary, int32_t token)
{
    const struct piece *piece = &vocabulary->pieces[token];
    const char *bytes = buffer_text(&vocabulary->bytes) + piece->offset;
    for (uint32_t i = 1; i < piece->length; i++) {
        if (bytes[i] == ' ' && bytes[i - 1] != ' ') {
            return vocabulary_find(vocabulary, bytes, piece->length) == token;
        }
    }
    return false;
}

bool tokenizer_split_at_spaces(struct tokenizer *tokenizer, bool always, struct error *error)
{
    for (int32_t token = 0; !always && token < tokenizer->vocabulary.size; token++) {
        if (spans_words(&tokenizer->vocabulary, token)) {
            return true;
        }
    }
    return tokenizer_add_splitter(tokenizer, always ? " [^ ]*" : " +[^ ]*", error);
}
