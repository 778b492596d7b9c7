#include "lib/tokenizer/load.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/tokenizer/plain_file.h"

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

static bool read_json(struct tokenizer *tokenizer, const char *path, const char *folder,
                      int32_t id_limit, struct error *error)
{
    cJSON *root = json_read_file(path, FILE_SIZE_LIMIT, error);
    bool has_settings = cJSON_IsObject(root) && text_equal(basename(path), "tokenizer.json");
    bool read = root != NULL &&
                (!has_settings || tokenizer_read_settings(tokenizer, root, folder,
                                                          (struct id_range){0, id_limit}, error)) &&
                (read_parts(tokenizer, root, error) || error_wrap(error, "%s", path));
    cJSON_Delete(root);
    return read;
}

const char *const tokenizer_file_names[] = {"tokenizer.json", "tokenizer.model", "qwen.tiktoken",
                                            NULL};

char *tokenizer_find_file(const char *folder)
{
    for (const char *const *name = tokenizer_file_names; *name != NULL; name++) {
        char *path = text_format("%s/%s", folder, *name);
        if (file_exists(path)) {
            return path;
        }
        free(path);
    }
    return NULL;
}

struct tokenizer *tokenizer_load_for_model(const char *path, int32_t vocabulary_size,
                                           struct error *error)
{
    struct tokenizer *tokenizer = MEMORY_NEW(struct tokenizer, 1);
    char *folder = text_copy_bytes(path, (size_t)(basename(path) - path));
    bool is_plain = text_ends_with(path, ".model") || text_ends_with(path, ".tiktoken");
    if (!(is_plain ? tokenizer_read_plain_file : read_json)(tokenizer, path, folder,
                                                            vocabulary_size, error)) {
        tokenizer_destroy(tokenizer);
        tokenizer = NULL;
    }
    free(folder);
    return tokenizer;
}

struct tokenizer *tokenizer_load(const char *path, struct error *error)
{
    return tokenizer_load_for_model(path, INT32_MAX, error);
}
