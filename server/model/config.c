#include "server/model/config.h"

#include "lib/base/text.h"
#include "server/model/config_parts.h"

#include <math.h>

#define MAX_FILE_SIZE (4 * MIB)

/* Far above any published model, and low enough that no product of sizes overflows. */
enum {
    MAX_LAYERS = 1024,
    MAX_HEADS = 1024,
    MAX_WIDTH = 1 << 18,
    MAX_VOCABULARY = 1 << 22,
};

/* Refused unless absent, null, false, 0 or empty. */
static const struct {
    const char *key;
    const char *meaning;
} refused_keys[] = {
    {"use_sliding_window", "sliding-window attention"},
    {"mlp_bias", "biases in the feed-forward layers"},
    {"attention_chunk_size", "attention in chunks"},
    {"kv_sharing_modes", "layers that share keys and values"},
    {"per_layer_config", "layers that differ from each other"},
    {"configuration_files", "another file in place of this one"},
};

static const cJSON *find_key(const cJSON *json, const char *key)
{
    return key != NULL ? json_get(json, key) : NULL;
}

bool config_is_unset(const cJSON *item)
{
    return item == NULL || cJSON_IsFalse(item) || cJSON_GetNumberValue(item) == 0 ||
           ((cJSON_IsObject(item) || cJSON_IsArray(item)) && item->child == NULL);
}

bool config_require_text(const cJSON *item, const char *key, const char *wanted,
                         struct error *error)
{
    const char *text = cJSON_GetStringValue(item);
    if (item == NULL || text_equal(text, wanted)) {
        return true;
    }
    return error_set(error, "%s \"%.80s\" is not supported, only \"%s\"", key,
                     text != NULL ? text : "(not text)", wanted);
}

/* `or_else` may be NULL. */
static bool require_all_text(const cJSON *json, const char *key, const char *wanted,
                             const char *or_else, struct error *error)
{
    const cJSON *list = json_get(json, key);
    if (list != NULL && !cJSON_IsArray(list)) {
        return error_set(error, "%s must be a list", key);
    }
    const cJSON *item;
    cJSON_ArrayForEach (item, list) {
        bool is_other = or_else != NULL && text_equal(cJSON_GetStringValue(item), or_else);
        if (!is_other && !config_require_text(item, key, wanted, error)) {
            return false;
        }
    }
    return true;
}

static bool check_switches(const cJSON *json, const struct model_family *family,
                           struct error *error)
{
    for (size_t i = 0; i < MAX_FIXED_SWITCHES && family->switches[i].key != NULL; i++) {
        const struct fixed_switch *fixed = &family->switches[i];
        const cJSON *item = json_get(json, fixed->key);
        if ((item != NULL ? !config_is_unset(item) : fixed->absent) != fixed->needed) {
            return error_set(error, "%s must be %s: %s is not supported", fixed->key,
                             fixed->needed ? "true" : "false or absent", fixed->otherwise);
        }
    }
    return true;
}

static bool check_features(const cJSON *json, const struct model_family *family,
                           struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(refused_keys); i++) {
        if (!config_is_unset(json_get(json, refused_keys[i].key))) {
            return error_set(error, "%s is not supported: it asks for %s", refused_keys[i].key,
                             refused_keys[i].meaning);
        }
    }
    const cJSON *causal = json_get(json, "is_causal");
    if (causal != NULL && !cJSON_IsTrue(causal)) {
        return error_set(error,
                         "is_causal must be true: attention to later tokens is not supported");
    }
    const cJSON *tied = json_get(json, "tie_word_embeddings");
    if (tied != NULL && !cJSON_IsBool(tied)) {
        return error_set(error, "tie_word_embeddings must be true or false");
    }
    const cJSON *weights = json_get(json, "transformers_weights");
    return (text_equal(cJSON_GetStringValue(weights), "model.safetensors.index.json") ||
            config_require_text(weights, "transformers_weights", "model.safetensors", error)) &&
           require_all_text(json, "architectures", family->architectures[0],
                            family->architectures[1], error) &&
           require_all_text(json, "layer_types", "full_attention", NULL, error) &&
           config_require_text(json_get(json, "hidden_act"), "hidden_act", "silu", error);
}

static bool read_size(const cJSON *json, const char *key, int32_t fallback, int32_t most,
                      int32_t *size, struct error *error)
{
    const cJSON *item = find_key(json, key);
    int64_t value = fallback;
    if ((item != NULL && !json_integer(item, &value)) || value < 1 || value > most) {
        return error_set(error, "%s must be given as a whole number from 1 to %d", key, most);
    }
    *size = (int32_t)value;
    return true;
}

bool config_read_positive(const cJSON *json, const char *key, double fallback, double *value,
                          struct error *error)
{
    const cJSON *item = find_key(json, key);
    *value = item != NULL ? cJSON_GetNumberValue(item) : fallback;
    if (!(*value > 0 && isnormal((float)*value))) {
        return error_set(error, "%s must be given as a positive number", key);
    }
    return true;
}

static bool read_shape(const cJSON *json, const struct model_family *family,
                       struct model_shape *shape, struct error *error)
{
    const struct config_keys *keys = family->keys;
    double epsilon;
    if (!read_size(json, keys->layers, CONFIG_REQUIRED, MAX_LAYERS, &shape->layers, error) ||
        !read_size(json, "hidden_size", CONFIG_REQUIRED, MAX_WIDTH, &shape->hidden, error) ||
        !read_size(json, keys->intermediate, CONFIG_REQUIRED, MAX_WIDTH, &shape->intermediate,
                   error) ||
        !read_size(json, keys->vocabulary, CONFIG_REQUIRED, MAX_VOCABULARY, &shape->vocabulary,
                   error) ||
        !read_size(json, "num_attention_heads", CONFIG_REQUIRED, MAX_HEADS, &shape->heads, error) ||
        !config_read_positive(json, keys->norm_epsilon, family->default_norm_epsilon, &epsilon,
                              error)) {
        return false;
    }
    shape->norm_epsilon = (float)epsilon;
    shape->intermediate = howmany(shape->intermediate, family->doubled_intermediate ? 2 : 1);
    int32_t kv_heads = family->default_kv_heads != 0 ? family->default_kv_heads : shape->heads;
    int32_t head_size =
        family->default_head_size != 0 ? family->default_head_size : shape->hidden / shape->heads;
    if (!read_size(json, keys->kv_heads, kv_heads, MAX_HEADS, &shape->kv_heads, error) ||
        !read_size(json, keys->head_size, head_size, CONFIG_MAX_HEAD_SIZE, &shape->head_size,
                   error)) {
        return false;
    }
    if (shape->head_size % 2 != 0) {
        return error_set(error, "%s is %d, but RoPE needs an even size", keys->head_size,
                         shape->head_size);
    }
    if (shape->heads % shape->kv_heads != 0) {
        return error_set(error, "num_attention_heads (%d) is no multiple of %s (%d)", shape->heads,
                         keys->kv_heads, shape->kv_heads);
    }
    return true;
}

/* Within its first window, sliding-window attention is plain attention, so the context ends there.
 * Llama's layers know no window, but the cache of transformers forgets what lies beyond one. */
static bool end_context_at_window(const cJSON *json, struct model_config *config,
                                  struct error *error)
{
    const char *key = "sliding_window";
    const struct model_family *family = config->family;
    bool absent = cJSON_GetObjectItemCaseSensitive(json, key) == NULL;
    int32_t window = absent && family->default_window != 0 ? family->default_window : INT32_MAX;
    if (!family->has_window_switch && !read_size(json, key, window, INT32_MAX, &window, error)) {
        return false;
    }
    config->max_context = MIN(config->max_context, window);
    return true;
}

bool model_config_parse(const cJSON *json, struct model_config *config, struct error *error)
{
    const struct model_family *family = model_family_find(json_get_text(json, "model_type"), error);
    if (family == NULL) {
        return false;
    }
    const cJSON *biases = find_key(json, family->qkv_bias_key);
    *config = (struct model_config){
        .family = family,
        .tied_head = json_get_bool(json, "tie_word_embeddings", false),
        .qkv_biases = biases != NULL ? !config_is_unset(biases) : family->qkv_biases,
    };
    return check_switches(json, family, error) && check_features(json, family, error) &&
           read_shape(json, family, &config->shape, error) &&
           read_size(json, family->keys->context, family->default_context, CONFIG_MAX_CONTEXT,
                     &config->max_context, error) &&
           config_read_rope(json, config, error) && end_context_at_window(json, config, error) &&
           config_read_packing(json, &config->packing, error);
}

bool model_config_load(const char *folder, struct model_config *config, struct error *error)
{
    char *path = text_format("%s/config.json", folder);
    cJSON *json = json_read_file(path, MAX_FILE_SIZE, error);
    json_prefer_last(json);
    for (cJSON *member = json != NULL ? json->child : NULL; member != NULL; member = member->next) {
        json_prefer_last(member);
    }
    bool loaded =
        json != NULL && (model_config_parse(json, config, error) || error_wrap(error, "%s", path));
    cJSON_Delete(json);
    free(path);
    return loaded;
}
