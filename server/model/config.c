#include "server/model/config.h"

#include "lib/base/text.h"

#include <math.h>

#define MAX_FILE_SIZE (4 * MIB)
#define DEFAULT_ROPE_THETA 10000.0
#define DEFAULT_NORM_EPSILON 1e-6
#define SUPPORTED "Weir runs Llama 3.x, SmolLM2, Qwen2, Qwen2.5 and Qwen3"

/* Far above any published model, and low enough that no product of sizes overflows. */
enum {
    MAX_LAYERS = 1024,
    MAX_HEADS = 1024,
    MAX_WIDTH = 1 << 18,
    MAX_VOCABULARY = 1 << 22,
    MAX_CONTEXT = 1 << 24,
    REQUIRED = 0,
};

static const struct model_family families[] = {
    {"llama", "LlamaForCausalLM", .default_context = 2048},
    {"qwen2", "Qwen2ForCausalLM", .qkv_biases = true, .has_window_switch = true,
     .default_context = 32768},
    {"qwen3", "Qwen3ForCausalLM", .head_norms = true, .has_window_switch = true,
     .default_head_size = 128, .default_context = 32768},
};

/* Refused unless absent, null, false or empty. */
static const struct {
    const char *key;
    const char *meaning;
} refused_keys[] = {
    {"quantization_config", "quantised weights; use the model's bf16, fp16 or fp32 release"},
    {"use_sliding_window", "sliding-window attention"},
    {"attention_bias", "a bias on the attention's output"},
    {"mlp_bias", "biases in the feed-forward layers"},
    {"attention_chunk_size", "attention in chunks"},
    {"kv_sharing_modes", "layers that share keys and values"},
    {"per_layer_config", "layers that differ from each other"},
    {"configuration_files", "another file in place of this one"},
};

/* As Python's `not`. */
static bool is_unset(const cJSON *item)
{
    return item == NULL || cJSON_IsFalse(item) ||
           ((cJSON_IsObject(item) || cJSON_IsArray(item)) && item->child == NULL);
}

static bool require_text(const cJSON *item, const char *key, const char *wanted,
                         struct error *error)
{
    const char *text = cJSON_GetStringValue(item);
    if (item == NULL || text_equal(text, wanted)) {
        return true;
    }
    return error_set(error, "%s \"%.80s\" is not supported, only \"%s\"", key,
                     text != NULL ? text : "(not text)", wanted);
}

static bool require_all_text(const cJSON *json, const char *key, const char *wanted,
                             struct error *error)
{
    const cJSON *list = json_get(json, key);
    if (list != NULL && !cJSON_IsArray(list)) {
        return error_set(error, "%s must be a list", key);
    }
    const cJSON *item;
    cJSON_ArrayForEach (item, list) {
        if (!require_text(item, key, wanted, error)) {
            return false;
        }
    }
    return true;
}

static const struct model_family *find_family(const cJSON *json, struct error *error)
{
    const char *type = json_get_text(json, "model_type");
    if (type == NULL) {
        error_format(error, "model_type is missing; " SUPPORTED);
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (text_equal(type, families[i].model_type)) {
            return &families[i];
        }
    }
    error_format(error, "model_type \"%.80s\" is not supported; " SUPPORTED, type);
    return NULL;
}

static bool check_features(const cJSON *json, const struct model_family *family,
                           struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(refused_keys); i++) {
        if (!is_unset(json_get(json, refused_keys[i].key))) {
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
            require_text(weights, "transformers_weights", "model.safetensors", error)) &&
           require_all_text(json, "architectures", family->architecture, error) &&
           require_all_text(json, "layer_types", "full_attention", error) &&
           require_text(json_get(json, "hidden_act"), "hidden_act", "silu", error);
}

static bool read_size(const cJSON *json, const char *key, int32_t fallback, int32_t most,
                      int32_t *size, struct error *error)
{
    const cJSON *item = json_get(json, key);
    int64_t value = fallback;
    if ((item != NULL && !json_integer(item, &value)) || value < 1 || value > most) {
        return error_set(error, "%s must be given as a whole number from 1 to %d", key, most);
    }
    *size = (int32_t)value;
    return true;
}

static bool read_positive(const cJSON *json, const char *key, double fallback, double *value,
                          struct error *error)
{
    const cJSON *item = json_get(json, key);
    *value = item != NULL ? cJSON_GetNumberValue(item) : fallback;
    if (!(*value > 0 && isnormal((float)*value))) {
        return error_set(error, "%s must be given as a positive number", key);
    }
    return true;
}

static bool read_shape(const cJSON *json, const struct model_family *family,
                       struct model_shape *shape, struct error *error)
{
    double epsilon;
    if (!read_size(json, "num_hidden_layers", REQUIRED, MAX_LAYERS, &shape->layers, error) ||
        !read_size(json, "hidden_size", REQUIRED, MAX_WIDTH, &shape->hidden, error) ||
        !read_size(json, "intermediate_size", REQUIRED, MAX_WIDTH, &shape->intermediate, error) ||
        !read_size(json, "vocab_size", REQUIRED, MAX_VOCABULARY, &shape->vocabulary, error) ||
        !read_size(json, "num_attention_heads", REQUIRED, MAX_HEADS, &shape->heads, error) ||
        !read_size(json, "num_key_value_heads", shape->heads, MAX_HEADS, &shape->kv_heads, error) ||
        !read_positive(json, "rms_norm_eps", DEFAULT_NORM_EPSILON, &epsilon, error)) {
        return false;
    }
    shape->norm_epsilon = (float)epsilon;
    int32_t head_size =
        family->default_head_size != 0 ? family->default_head_size : shape->hidden / shape->heads;
    if (!read_size(json, "head_dim", head_size, CONFIG_MAX_HEAD_SIZE, &shape->head_size, error)) {
        return false;
    }
    if (shape->head_size % 2 != 0) {
        return error_set(error, "head_dim is %d, but RoPE needs an even size", shape->head_size);
    }
    if (shape->heads % shape->kv_heads != 0) {
        return error_set(error,
                         "num_attention_heads (%d) is no multiple of num_key_value_heads (%d)",
                         shape->heads, shape->kv_heads);
    }
    return true;
}

/* Llama 3.1 slows the frequencies that turn less than `low` times in the context it was first
 * trained on, keeps those that turn more than `high` times, and blends the ones between. */
static bool stretch_for_llama3(const cJSON *json, const cJSON *rope, struct model_config *config,
                               struct error *error)
{
    double factor;
    double low;
    double high;
    double context;
    if (!read_positive(rope, "factor", REQUIRED, &factor, error) ||
        !read_positive(rope, "low_freq_factor", REQUIRED, &low, error) ||
        !read_positive(rope, "high_freq_factor", REQUIRED, &high, error) ||
        !read_positive(rope, "original_max_position_embeddings", config->max_context, &context,
                       error) ||
        !read_positive(json, "original_max_position_embeddings", context, &context, error)) {
        return false;
    }
    if (high < low || factor < 1) {
        return error_set(error, "llama3 RoPE needs a factor of at least 1, and a high_freq_factor "
                                "of at least low_freq_factor");
    }
    for (int32_t i = 0; i < config->shape.head_size / 2; i++) {
        double frequency = config->rope_frequencies[i];
        double turns = context * frequency / (2 * M_PI);
        double kept = turns <= low ? 0 : fmin(1, (turns - low) / (high - low));
        config->rope_frequencies[i] = (float)(frequency * (kept + (1 - kept) / factor));
    }
    return true;
}

/* transformers 4 wrote rope_theta and rope_scaling; 5 writes both into rope_parameters. */
static bool read_rope(const cJSON *json, struct model_config *config, struct error *error)
{
    const cJSON *rope = json_get(json, "rope_scaling");
    rope = !is_unset(rope) ? rope : json_get(json, "rope_parameters");
    if (rope != NULL && (!cJSON_IsObject(rope) || json_get(rope, "full_attention") != NULL)) {
        return error_set(error, "%s must be one object for all layers", rope->string);
    }
    if (json_get_number(json, "partial_rotary_factor", 1) != 1 ||
        json_get_number(rope, "partial_rotary_factor", 1) != 1) {
        return error_set(error, "partial_rotary_factor is not supported");
    }
    double theta;
    if (!read_positive(json, "rope_theta", DEFAULT_ROPE_THETA, &theta, error) ||
        !read_positive(rope, "rope_theta", theta, &theta, error)) {
        return false;
    }
    if (theta < 1) {
        return error_set(error, "rope_theta must be at least 1");
    }
    int32_t size = config->shape.head_size;
    for (int32_t i = 0; i < size / 2; i++) {
        /* In fp32, as the models were trained. */
        config->rope_frequencies[i] = 1 / powf((float)theta, (float)(2 * i) / (float)size);
    }
    const cJSON *type = json_get(rope, "rope_type");
    type = type != NULL ? type : json_get(rope, "type");
    if (type == NULL || text_equal(cJSON_GetStringValue(type), "default")) {
        return true;
    }
    return require_text(type, "RoPE scaling", "llama3", error) &&
           stretch_for_llama3(json, rope, config, error);
}

/* Llama's layers know no window, but the cache of transformers forgets what lies beyond one. */
static bool check_window(const cJSON *json, const struct model_config *config, struct error *error)
{
    return config->family->has_window_switch ||
           json_get_number(json, "sliding_window", INFINITY) >= config->max_context ||
           error_set(error, "sliding_window is not supported, unless it spans the whole context");
}

bool model_config_parse(const cJSON *json, struct model_config *config, struct error *error)
{
    const struct model_family *family = find_family(json, error);
    *config = (struct model_config){
        .family = family,
        .tied_head = json_get_bool(json, "tie_word_embeddings", false),
    };
    return family != NULL && check_features(json, family, error) &&
           read_shape(json, family, &config->shape, error) &&
           read_size(json, "max_position_embeddings", family->default_context, MAX_CONTEXT,
                     &config->max_context, error) &&
           check_window(json, config, error) && read_rope(json, config, error);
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
