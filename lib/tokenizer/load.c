#include "lib/tokenizer/load.h"

#include "lib/base/text.h"

#include <string.h>

#define FILE_SIZE_LIMIT (128 * MIB)

static bool check_frame(const struct tokenizer *tokenizer, const struct token_list *frame,
                        struct error *error)
{
    for (size_t i = 0; i < frame->count; i++) {
        if (frame->items[i] >= tokenizer->vocabulary.size) {
            return error_set(error, "TemplateProcessing adds the id %d, which no token has",
                             frame->items[i]);
        }
    }
    return true;
}

static bool read_parts(struct tokenizer *tokenizer, const cJSON *root, struct error *error)
{
    return tokenizer_read_pipeline(tokenizer, root, error) &&
           tokenizer_read_tokens(tokenizer, root, error) &&
           check_frame(tokenizer, &tokenizer->frame_before, error) &&
           check_frame(tokenizer, &tokenizer->frame_after, error);
}

struct tokenizer *tokenizer_load_for_model(const char *path, int32_t vocabulary_size,
                                           struct error *error)
{
    cJSON *root = json_read_file(path, FILE_SIZE_LIMIT, error);
    if (root == NULL) {
        return NULL;
    }
    struct tokenizer *tokenizer = MEMORY_NEW(struct tokenizer, 1);
    char *folder = text_copy_bytes(path, (size_t)(basename(path) - path));
    bool has_settings = cJSON_IsObject(root) && text_equal(basename(path), "tokenizer.json");
    bool read = (!has_settings ||
                 tokenizer_read_settings(tokenizer, root, folder, vocabulary_size, error)) &&
                (read_parts(tokenizer, root, error) || error_wrap(error, "%s", path));
    if (!read) {
        tokenizer_destroy(tokenizer);
        tokenizer = NULL;
    }
    free(folder);
    cJSON_Delete(root);
    return tokenizer;
}

struct tokenizer *tokenizer_load(const char *path, struct error *error)
{
    return tokenizer_load_for_model(path, INT32_MAX, error);
}
