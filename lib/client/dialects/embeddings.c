/* OpenAI's embeddings. */
#include "lib/base/base64.h"
#include "lib/client/dialects/openai.h"

#include <string.h>

static void write_options(cJSON *body, const struct request *request, unsigned features UNUSED)
{
    dialect_add_text(body, "encoding_format", request->base64 ? "base64" : NULL);
}

static bool recognizes(const cJSON *payload)
{
    return json_get(cJSON_GetArrayItem(json_get(payload, "data"), 0), "embedding") != NULL;
}

/* 0 when it is neither an array of numbers nor float32 values in base64. */
static size_t count_dimensions(const cJSON *embedding)
{
    size_t dimensions = 0;
    if (cJSON_IsString(embedding)) {
        struct buffer bytes = {0};
        if (base64_decode(&bytes, embedding->valuestring, strlen(embedding->valuestring)) &&
            bytes.length % sizeof(float) == 0) {
            dimensions = bytes.length / sizeof(float);
        }
        buffer_free(&bytes);
    } else if (cJSON_IsArray(embedding)) {
        const cJSON *value = NULL;
        cJSON_ArrayForEach (value, embedding) {
            if (!cJSON_IsNumber(value)) {
                return 0;
            }
            dimensions++;
        }
    }
    return dimensions;
}

static void decode(struct validator *validator, const char *name UNUSED, const cJSON *payload)
{
    const cJSON *data = json_get(payload, "data");
    if (data == NULL || !cJSON_IsArray(data) || data->child == NULL) {
        validator_breach(validator, FINDING_BAD_SHAPE, "`data` is not an array of embeddings");
        return;
    }
    int32_t position = 0;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, data) {
        struct reply_event event = {
            .kind = EVENT_EMBEDDING,
            .index = validator_index_member(item, "index", position++),
            .text = "",
            .length = count_dimensions(json_get(item, "embedding")),
            .source = item,
        };
        if (event.length == 0) {
            validator_breach(validator, FINDING_BAD_SHAPE,
                             "an embedding is neither an array of numbers nor base64");
        }
        validator_take(validator, &event);
    }
    openai_decode_usage(validator, payload);
}

const struct dialect embeddings_dialect = {
    .name = "embeddings",
    .plain_path = "/embeddings",
    .prompt_member = "input",
    .members = {[FEATURE_BASE64] = "encoding_format", [FEATURE_BATCH] = "input"},
    .takes_chat_members = true,
    .has_finish = true, /* an embedding finishes its index */
    .write_prompt = dialect_write_text,
    .write_options = write_options,
    .recognizes = recognizes,
    .decode = decode,
    .decode_marker = openai_decode_done,
};
