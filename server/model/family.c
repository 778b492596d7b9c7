#include "server/model/family.h"

#include "lib/base/text.h"

#define SUPPORTED \
    "Weir runs Llama 2 and 3, Mistral, SmolLM2, Qwen 1 to 3, ChatGLM2, ChatGLM3 and GLM-4"

#define TRANSFORMERS_NAMES(gate, up)                                     \
    {                                                                    \
        "model.layers",                                                  \
            {                                                            \
                [MODULE_TABLE] = "model.embed_tokens",                   \
                [MODULE_FINAL_NORM] = "model.norm",                      \
                [MODULE_HEAD] = "lm_head",                               \
                [MODULE_ATTENTION_NORM] = "input_layernorm",             \
                [MODULE_QUERY] = "self_attn.q_proj",                     \
                [MODULE_KEY] = "self_attn.k_proj",                       \
                [MODULE_VALUE] = "self_attn.v_proj",                     \
                [MODULE_QUERY_NORM] = "self_attn.q_norm",                \
                [MODULE_KEY_NORM] = "self_attn.k_norm",                  \
                [MODULE_OUTPUT] = "self_attn.o_proj",                    \
                [MODULE_FEED_FORWARD_NORM] = "post_attention_layernorm", \
                [MODULE_GATE] = (gate),                                  \
                [MODULE_UP] = (up),                                      \
                [MODULE_DOWN] = "mlp.down_proj",                         \
            },                                                           \
    }

const struct module_names llama_names = TRANSFORMERS_NAMES("mlp.gate_proj", "mlp.up_proj");

static const struct module_names glm_names =
    TRANSFORMERS_NAMES("mlp.gate_up_proj", "mlp.gate_up_proj");

static const struct module_names chatglm_names = {
    "transformer.encoder.layers",
    {
        [MODULE_TABLE] = "transformer.embedding.word_embeddings",
        [MODULE_FINAL_NORM] = "transformer.encoder.final_layernorm",
        [MODULE_HEAD] = "transformer.output_layer",
        [MODULE_ATTENTION_NORM] = "input_layernorm",
        [MODULE_QUERY] = "self_attention.query_key_value",
        [MODULE_KEY] = "self_attention.query_key_value",
        [MODULE_VALUE] = "self_attention.query_key_value",
        [MODULE_OUTPUT] = "self_attention.dense",
        [MODULE_FEED_FORWARD_NORM] = "post_attention_layernorm",
        [MODULE_GATE] = "mlp.dense_h_to_4h",
        [MODULE_UP] = "mlp.dense_h_to_4h",
        [MODULE_DOWN] = "mlp.dense_4h_to_h",
    },
};

static const struct module_names qwen1_names = {
    "transformer.h",
    {
        [MODULE_TABLE] = "transformer.wte",
        [MODULE_FINAL_NORM] = "transformer.ln_f",
        [MODULE_HEAD] = "lm_head",
        [MODULE_ATTENTION_NORM] = "ln_1",
        [MODULE_QUERY] = "attn.c_attn",
        [MODULE_KEY] = "attn.c_attn",
        [MODULE_VALUE] = "attn.c_attn",
        [MODULE_OUTPUT] = "attn.c_proj",
        [MODULE_FEED_FORWARD_NORM] = "ln_2",
        [MODULE_GATE] = "mlp.w2",
        [MODULE_UP] = "mlp.w1",
        [MODULE_DOWN] = "mlp.c_proj",
    },
};

static const struct config_keys llama_keys = {
    .layers = "num_hidden_layers",
    .intermediate = "intermediate_size",
    .vocabulary = "vocab_size",
    .kv_heads = "num_key_value_heads",
    .head_size = "head_dim",
    .norm_epsilon = "rms_norm_eps",
    .context = "max_position_embeddings",
    .rope_base = "rope_theta",
    .rotated_share = "partial_rotary_factor",
};

static const struct config_keys chatglm_keys = {
    .layers = "num_layers",
    .intermediate = "ffn_hidden_size",
    .vocabulary = "padded_vocab_size",
    .kv_heads = "multi_query_group_num",
    .head_size = "kv_channels",
    .norm_epsilon = "layernorm_epsilon",
    .context = "seq_length",
    .rope_base_factor = "rope_ratio",
};

/* Past seq_length, Qwen 1 rotates all keys by a base that depends on the length of the prompt. */
static const struct config_keys qwen1_keys = {
    .layers = "num_hidden_layers",
    .intermediate = "intermediate_size",
    .vocabulary = "vocab_size",
    .head_size = "kv_channels",
    .norm_epsilon = "layer_norm_epsilon",
    .context = "seq_length",
    .rope_base = "rotary_emb_base",
    .rotated_share = "rotary_pct",
};

#define NO_OUTPUT_BIAS                                                     \
    {                                                                      \
        "attention_bias", false, false, "a bias on the attention's output" \
    }

static const struct model_family families[] = {
    {
        "llama",
        {"LlamaForCausalLM"},
        &llama_names,
        &llama_keys,
        {NO_OUTPUT_BIAS},
        .default_context = 2048,
        .default_norm_epsilon = 1e-6,
    },
    {
        "mistral",
        {"MistralForCausalLM"},
        &llama_names,
        &llama_keys,
        {NO_OUTPUT_BIAS},
        .default_kv_heads = 8,
        .default_context = 131072,
        .default_window = 4096,
        .default_norm_epsilon = 1e-6,
    },
    {
        "qwen",
        {"QWenLMHeadModel"},
        &qwen1_names,
        &qwen1_keys,
        {
            {"no_bias", true, true, "biases in every layer"},
            {"scale_attn_weights", true, true, "attention without its scale"},
            {"use_cache_quantization", false, false, "keys and values in 8 bits"},
            {"visual", false, false, "an image encoder"},
            {"audio", false, false, "an audio encoder"},
        },
        .qkv_biases = true,
        .doubled_intermediate = true,
        .default_head_size = 128,
        .default_norm_epsilon = 1e-6,
    },
    {
        "qwen2",
        {"Qwen2ForCausalLM"},
        &llama_names,
        &llama_keys,
        {NO_OUTPUT_BIAS},
        .qkv_biases = true,
        .has_window_switch = true,
        .default_context = 32768,
        .default_norm_epsilon = 1e-6,
    },
    {
        "qwen3",
        {"Qwen3ForCausalLM"},
        &llama_names,
        &llama_keys,
        {NO_OUTPUT_BIAS},
        .head_norms = true,
        .has_window_switch = true,
        .default_head_size = 128,
        .default_context = 32768,
        .default_norm_epsilon = 1e-6,
    },
    {
        "chatglm",
        {"ChatGLMModel", "ChatGLMForConditionalGeneration"},
        &chatglm_names,
        &chatglm_keys,
        {
            {"multi_query_attention", false, true, "the attention of the first ChatGLM-6B"},
            {"rmsnorm", true, true, "LayerNorm"},
            {"post_layer_norm", true, true, "no final norm"},
            {"apply_residual_connection_post_layernorm", false, false, "a normalised residual"},
            {"add_bias_linear", false, false, "biases in every layer"},
            {"pre_seq_len", false, false, "prefix tuning"},
            {"vision_config", false, false, "an image encoder"},
        },
        .qkv_bias_key = "add_qkv_bias",
        .rotates_neighbours = true,
        .default_head_size = 128,
        .default_kv_heads = 1,
        .default_context = 2048,
        .default_norm_epsilon = 1e-5,
    },
    {
        "glm",
        {"GlmForCausalLM"},
        &glm_names,
        &llama_keys,
        .qkv_bias_key = "attention_bias",
        .qkv_biases = true,
        .rotates_neighbours = true,
        .default_head_size = 128,
        .default_kv_heads = 2,
        .default_context = 131072,
        .default_norm_epsilon = 1.5625e-7,
    },
};

const struct model_family *model_family_find(const char *model_type, struct error *error)
{
    if (model_type == NULL) {
        error_format(error, "model_type is missing; " SUPPORTED);
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (text_equal(model_type, families[i].model_type)) {
            return &families[i];
        }
    }
    error_format(error, "model_type \"%.80s\" is not supported; " SUPPORTED, model_type);
    return NULL;
}
