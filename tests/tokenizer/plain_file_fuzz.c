/* Any bytes as a tokenizer.model, after a first byte that picks its tokenizer_config.json. Few
 * inputs would have a token for every byte, so a tiktoken file is given those first. What loads
 * must encode to tokens that spell the text. */
#include "tests/support/testing.h"
#include "tests/tokenizer/plain_files.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const char *const settings[] = {
        "{\"tokenizer_class\": \"QWenTokenizer\"}",
        "{\"tokenizer_class\": \"ChatGLMTokenizer\"}",
        "{\"legacy\": false, \"add_eos_token\": true, \"pad_token\": \"<pad>\"}",
    };
    if (length == 0) {
        return 0;
    }
    size_t choice = bytes[0] % COUNT_OF(settings);
    struct buffer file = {0};
    (choice == 0 ? write_byte_ranks : write_sentencepiece_start)(&file);
    buffer_append(&file, bytes + 1, length - 1);
    struct error error;
    struct tokenizer *tokenizer = load_plain_file(&file, settings[choice], &error);
    static const char text[] = "abc  aa<s> b\n12\0\u4e16";
    struct token_list tokens = {0};
    if (tokenizer != NULL &&
        tokenizer_encode(tokenizer, text, sizeof text - 1, false, &tokens, &error)) {
        char spelt[2 * sizeof text];
        size_t filled = 0;
        for (size_t i = 0; i < tokens.count; i++) {
            size_t size = 0;
            const char *piece = tokenizer_piece(tokenizer, tokens.items[i], &size);
            assert(size > 0 && filled + size <= sizeof spelt);
            memcpy(spelt + filled, piece, size);
            filled += size;
        }
        assert(filled >= sizeof text - 1);
    }
    free(tokens.items);
    tokenizer_destroy(tokenizer);
    buffer_free(&file);
    return 0;
}
