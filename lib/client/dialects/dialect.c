#include "lib/client/dialects/dialect.h"

#include "lib/base/text.h"
#include "lib/client/request/request.h"

#include <string.h>

const struct dialect *const dialects[] = {
    &chat_dialect,
    &completions_dialect,
    &triton_dialect,
    &embeddings_dialect,
    &responses_dialect,
    &messages_dialect,
    NULL,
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

const struct dialect *dialect_recognize(const cJSON *payload)
{
    size_t i = 0;
    while (dialects[i] != NULL && !dialects[i]->recognizes(payload)) {
        i++;
    }
    return dialects[i];
}

unsigned dialect_features(const struct dialect *dialect)
{
    unsigned features = dialect->members[FEATURE_CAP] != NULL ? FEATURE_BIT(FEATURE_SMALL_CAP) : 0;
    for (int i = 0; i < FEATURE_COUNT; i++) {
        features |= dialect->members[i] != NULL ? FEATURE_BIT(i) : 0;
    }
    return features;
}

bool dialect_can(const struct dialect *dialect, enum feature feature)
{
    return (dialect_features(dialect) & FEATURE_BIT(feature)) != 0;
}

cJSON *dialect_json(const char *text)
{
    return text != NULL ? json_parse(text, strlen(text), &(struct error){0}) : NULL;
}

cJSON *dialect_add_object(cJSON *array, const char *key, const char *value)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    if (key != NULL) {
        cJSON_AddStringToObject(object, key, value);
    }
    return object;
}

void dialect_add_text(cJSON *object, const char *key, const char *text)
{
    if (text != NULL) {
        cJSON_AddStringToObject(object, key, text);
    }
}

bool dialect_write_text(cJSON *body, const struct request *request, struct error *error UNUSED)
{
    const char *key = request->dialect->prompt_member;
    if (request->batch_count > 0) {
        json_set(body, key, cJSON_CreateStringArray(request->batch, (int)request->batch_count));
        return true;
    }
    struct buffer text = {0};
    request_append_text(&text, request);
    cJSON_AddStringToObject(body, key, buffer_text(&text));
    buffer_free(&text);
    return true;
}
