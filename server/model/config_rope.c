/* RoPE's frequencies, and the ways to stretch them over a longer context. */
#include "lib/base/text.h"
#include "server/model/config_parts.h"

#include <math.h>
#include <string.h>

#define DEFAULT_BASE 10000.0

enum {
    CHATGLM2_AND_3_VOCABULARY = 65024
};

struct rope_source {
    const cJSON *json;
    const cJSON *rope;
    double base;
    double factor;
    double trained_context;
};

/* Leaves the share `kept` of a frequency, and slows the rest by the factor. */
static void slow_down(const struct rope_source *source, double kept, float *frequency)
{
    *frequency = (float)(*frequency * (kept + (1 - kept) / source->factor));
}

static bool stretch_linearly(const struct rope_source *source, struct model_config *config,
                             struct error *error UNUSED)
{
    for (int32_t i = 0; i < config->rotated_pairs; i++) {
        slow_down(source, 0, &config->rope_frequencies[i]);
    }
    return true;
}

/* Llama 3.1 slows the frequencies that turn less than `low` times in the context it was first
 * trained on, keeps those that turn more than `high` times, and blends the ones between. */
static bool stretch_for_llama3(const struct rope_source *source, struct model_config *config,
                               struct error *error)
{
    double low;
    double high;
    if (!config_read_positive(source->rope, "low_freq_factor", CONFIG_REQUIRED, &low, error) ||
        !config_read_positive(source->rope, "high_freq_factor", CONFIG_REQUIRED, &high, error)) {
        return false;
    }
    if (high < low) {
        return error_set(error, "llama3 RoPE needs a high_freq_factor of at least low_freq_factor");
    }
    for (int32_t i = 0; i < config->rotated_pairs; i++) {
        double turns = source->trained_context * config->rope_frequencies[i] / (2 * M_PI);
        double kept = turns <= low ? 0 : fmin(1, (turns - low) / (high - low));
        slow_down(source, kept, &config->rope_frequencies[i]);
    }
    return true;
}

/* YaRN multiplies both queries and keys by this. */
static double yarn_gain(const struct rope_source *source)
{
    double growth = 0.1 * log(source->factor);
    double above = json_get_number(source->rope, "mscale", 0);
    double below = json_get_number(source->rope, "mscale_all_dim", 0);
    return above != 0 && below != 0 ? (1 + growth * above) / (1 + growth * below) : 1 + growth;
}

/* The index, as a fraction, of the pair that turns so often in the trained context. */
static double pair_that_turns(const struct rope_source *source, int32_t pairs, double turns)
{
    return pairs * log(source->trained_context / (turns * 2 * M_PI)) / log(source->base);
}

/* The same idea, but it blends by the pair's index, and also sharpens attention. */
static bool stretch_for_yarn(const struct rope_source *source, struct model_config *config,
                             struct error *error)
{
    int32_t pairs = config->rotated_pairs;
    double fast;
    double slow;
    double gain;
    if (!config_read_positive(source->rope, "beta_fast", 32, &fast, error) ||
        !config_read_positive(source->rope, "beta_slow", 1, &slow, error) ||
        !config_read_positive(source->rope, "attention_factor", yarn_gain(source), &gain, error)) {
        return false;
    }
    if (2 * pairs != config->shape.head_size) {
        return error_set(error, "yarn RoPE is not supported where only part of a head rotates");
    }
    bool whole = json_get_bool(source->rope, "truncate", true);
    double first = pair_that_turns(source, pairs, fast);
    double last = pair_that_turns(source, pairs, slow);
    first = fmax(whole ? floor(first) : first, 0);
    last = fmin(whole ? ceil(last) : last, 2 * pairs - 1);
    double length = last != first ? last - first : 0.001;
    for (int32_t i = 0; i < pairs; i++) {
        slow_down(source, 1 - fmin(1, fmax(0, (i - first) / length)), &config->rope_frequencies[i]);
    }
    config->score_scale = (float)(config->score_scale * gain * gain);
    /* Qwen tells its users to add the scaling and leave max_position_embeddings as it is. */
    double stretched = fmin(source->trained_context * source->factor, CONFIG_MAX_CONTEXT);
    config->max_context = MAX(config->max_context, (int32_t)stretched);
    return isnormal(config->score_scale) || error_set(error, "attention_factor is out of range");
}

static const struct {
    const char *type;
    bool (*stretch)(const struct rope_source *, struct model_config *, struct error *);
} scalings[] = {
    {"linear", stretch_linearly},
    {"llama3", stretch_for_llama3},
    {"yarn", stretch_for_yarn},
};

static bool stretch(struct rope_source *source, struct model_config *config, struct error *error)
{
    const cJSON *item = json_get(source->rope, "rope_type");
    item = item != NULL ? item : json_get(source->rope, "type");
    const char *type = cJSON_GetStringValue(item);
    if (item == NULL || text_equal(type, "default")) {
        return true;
    }
    const char *trained = "original_max_position_embeddings";
    double *context = &source->trained_context;
    for (size_t i = 0; i < COUNT_OF(scalings); i++) {
        if (text_equal(type, scalings[i].type)) {
            return config_read_positive(source->rope, "factor", CONFIG_REQUIRED, &source->factor,
                                        error) &&
                   (source->factor >= 1 || error_set(error, "RoPE's factor must be at least 1")) &&
                   config_read_positive(source->rope, trained, config->max_context, context,
                                        error) &&
                   config_read_positive(source->json, trained, *context, context, error) &&
                   scalings[i].stretch(source, config, error);
        }
    }
    return error_set(error, "RoPE scaling \"%.80s\" is not supported, only linear, llama3 and yarn",
                     type != NULL ? type : "(not text)");
}

static bool count_rotated_pairs(const struct rope_source *source, struct model_config *config,
                                struct error *error)
{
    const char *key = config->family->keys->rotated_share;
    bool may_be_partial = config->family->rotates_neighbours;
    double share = may_be_partial ? 0.5 : 1;
    if (!config_read_positive(source->json, key, share, &share, error) ||
        !config_read_positive(source->rope, key, share, &share, error)) {
        return false;
    }
    int32_t rotated = (int32_t)(config->shape.head_size * fmin(share, 1));
    config->rotated_pairs = rotated / 2;
    return ((share == 1 || (may_be_partial && share < 1)) && rotated % 2 == 0) ||
           error_set(error, "%s: rotating %g of each head is not supported for this model",
                     key != NULL ? key : "kv_channels", share);
}

/* ChatGLM2's code divides the positions by rope_ratio, and that of its successors multiplies the
 * base. Only the name in its config.json tells it from ChatGLM3. */
static bool apply_ratio(struct rope_source *source, const struct model_config *config,
                        double *position_divisor, struct error *error)
{
    double ratio;
    if (!config_read_positive(source->json, config->family->keys->rope_base_factor, 1, &ratio,
                              error)) {
        return false;
    }
    const char *name = json_get_text(source->json, "_name_or_path");
    if (ratio == 1 || config->shape.vocabulary != CHATGLM2_AND_3_VOCABULARY ||
        (name != NULL && strcasestr(name, "chatglm3") != NULL)) {
        source->base *= ratio;
        return true;
    }
    *position_divisor = ratio;
    return (name != NULL && strcasestr(name, "chatglm2") != NULL && ratio > 1) ||
           error_set(error, "rope_ratio means one thing to ChatGLM2 and another to ChatGLM3; set "
                            "_name_or_path to \"chatglm2\" or \"chatglm3\"");
}

/* transformers 4 wrote rope_theta and rope_scaling; 5 writes both into rope_parameters. */
bool config_read_rope(const cJSON *json, struct model_config *config, struct error *error)
{
    const cJSON *rope = json_get(json, "rope_scaling");
    rope = !config_is_unset(rope) ? rope : json_get(json, "rope_parameters");
    if (rope != NULL && (!cJSON_IsObject(rope) || json_get(rope, "full_attention") != NULL)) {
        return error_set(error, "%s must be one object for all layers", rope->string);
    }
    struct rope_source source = {json, rope};
    const char *base_key = config->family->keys->rope_base;
    double position_divisor = 1;
    if (!count_rotated_pairs(&source, config, error) ||
        !config_read_positive(json, base_key, DEFAULT_BASE, &source.base, error) ||
        !config_read_positive(rope, base_key, source.base, &source.base, error) ||
        !apply_ratio(&source, config, &position_divisor, error)) {
        return false;
    }
    if (source.base < 1) {
        return error_set(error, "RoPE's base (rope_theta) must be at least 1");
    }
    for (int32_t i = 0; i < config->rotated_pairs; i++) {
        /* In fp32, as the models were trained. */
        float power = powf((float)source.base, (float)i / (float)config->rotated_pairs);
        config->rope_frequencies[i] = 1 / power / (float)position_divisor;
    }
    config->score_scale = 1 / sqrtf((float)config->shape.head_size);
    return stretch(&source, config, error);
}
