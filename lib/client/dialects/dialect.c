#include "lib/client/dialects/dialect.h"

#include "lib/base/text.h"

const struct dialect *const dialects[] = {
    &chat_dialect, &completions_dialect, &triton_dialect, &embeddings_dialect, NULL,
};

const struct dialect *dialect_named(const char *name, struct error *error)
{
    struct buffer known = {0};
    const struct dialect *found = NULL;
    for (size_t i = 0; dialects[i] != NULL; i++) {
        buffer_printf(&known, "%s%s", i > 0 ? ", " : "", dialects[i]->name);
        found = text_equal(name, dialects[i]->name) ? dialects[i] : found;
    }
    if (found == NULL) {
        error_format(error, "there is no API '%s': use one of %s", name, buffer_text(&known));
    }
    buffer_free(&known);
    return found;
}

void prompt_append_content(struct buffer *out, const cJSON *content)
{
    if (cJSON_IsString(content)) {
        json_append_bytes(out, content->valuestring);
        return;
    }
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, content) {
        prompt_append_content(out, cJSON_IsObject(part) ? json_get(part, "text") : part);
    }
}

cJSON *prompt_as_text(const struct prompt *prompt)
{
    if (prompt->messages == NULL) {
        return cJSON_CreateString(prompt->text);
    }
    struct buffer text = {0};
    const cJSON *message = NULL;
    cJSON_ArrayForEach (message, prompt->messages) {
        if (text.length > 0) {
            buffer_append_char(&text, '\n');
        }
        prompt_append_content(&text, json_get(message, "content"));
    }
    cJSON *item = json_create_bytes(buffer_text(&text), text.length);
    buffer_free(&text);
    return item;
}

cJSON *prompt_create_message(const char *role, const char *content)
{
    cJSON *message = cJSON_CreateObject();
    cJSON_AddStringToObject(message, "role", role);
    cJSON_AddStringToObject(message, "content", content);
    return message;
}
