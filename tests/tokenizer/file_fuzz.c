/* Any bytes as a tokenizer.json, and after each form feed as one of the files beside it. What loads
 * must encode to its own ids. */
#include "lib/tokenizer/tokenizer.h"
#include "tests/support/testing.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* Returns the path of the first. */
static const char *write_files(const uint8_t *bytes, size_t length)
{
    static const char *const names[] = {"tokenizer.json", "tokenizer_config.json",
                                        "special_tokens_map.json", "added_tokens.json"};
    static const char *paths[COUNT_OF(names)];
    for (size_t i = 0, at = 0; i < COUNT_OF(names); i++) {
        paths[i] = paths[i] != NULL ? paths[i] : scratch_path(names[i]);
        unlink(paths[i]);
        if (at < length) {
            const uint8_t *end = memchr(bytes + at, '\f', length - at);
            size_t size = end != NULL ? (size_t)(end - bytes) - at : length - at;
            FILE *file = fopen(paths[i], "wb");
            assert(file != NULL);
            fwrite(bytes + at, 1, size, file);
            fclose(file);
            at += size + 1;
        }
    }
    return paths[0];
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const char text[] = "abc aa<s> <l> e\u0301 <r>  cc\n12\0\u4e16";
    struct error error;
    struct tokenizer *tokenizer = tokenizer_load_for_model(write_files(bytes, length), 20, &error);
    struct token_list tokens = {0};
    if (tokenizer != NULL) {
        tokenizer_encode(tokenizer, text, sizeof text - 1, true, &tokens, &error);
    }
    for (size_t i = 0; i < tokens.count; i++) {
        assert(tokens.items[i] >= 0 && tokens.items[i] < tokenizer_size(tokenizer));
    }
    free(tokens.items);
    tokenizer_destroy(tokenizer);
    return 0;
}
