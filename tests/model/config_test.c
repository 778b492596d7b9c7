#include "server/model/config.h"
#include "tests/model/tiny_model.h"

#define LLAMA3_SCALING                                                      \
    "\"factor\": 8.0, \"low_freq_factor\": 1.0, \"high_freq_factor\": 4.0," \
    " \"original_max_position_embeddings\": 8192"

#define YARN                                                                                       \
    "\"rope_scaling\": {\"type\": \"yarn\", \"factor\": 4, \"original_max_position_embeddings\": " \
    "32768}"
#define CHATGLM                                                                         \
    "\"model_type\": \"chatglm\", \"multi_query_attention\": true, \"num_layers\": 2, " \
    "\"ffn_hidden_size\": 96, \"padded_vocab_size\": 65024"
#define QWEN1 "\"model_type\": \"qwen\", \"seq_length\": 2048, \"max_position_embeddings\": 8192"
#define QUANTISED(method, members) \
    "{\"quantization_config\": {\"quant_method\": \"" method "\", " members "}}"

static struct model_config parse(const char *changes)
{
    struct model_config config;
    struct error error;
    cJSON *json = tiny_config(changes);
    if (!model_config_parse(json, &config, &error)) {
        fail_msg("%s: %s", changes, error.message);
    }
    cJSON_Delete(json);
    return config;
}

TEST(absent_keys_take_the_defaults_of_transformers)
{
    struct model_config config =
        parse("{\"head_dim\": null, \"num_key_value_heads\": null,"
              " \"num_attention_heads\": 4, \"tie_word_embeddings\": null}");
    assert_int_equal(config.shape.head_size, TINY_HIDDEN / 4);
    assert_int_equal(config.shape.kv_heads, 4);
    assert_int_equal(config.max_context, 2048);
    assert_false(config.tied_head);
    assert_near(config.rope_frequencies[4], 0.01, 1e-8);
    assert_int_equal(parse("{\"model_type\": \"qwen3\", \"head_dim\": null}").shape.head_size, 128);
}

TEST(a_window_that_is_turned_off_is_accepted)
{
    struct model_config config = parse(
        "{\"model_type\": \"qwen2\", \"sliding_window\": 32768, \"use_sliding_window\": false,"
        " \"layer_types\": [\"full_attention\", \"full_attention\"], \"rope_scaling\": null}");
    assert_true(config.qkv_biases);
}

TEST(the_context_ends_where_the_model_would_need_what_is_not_implemented)
{
    assert_int_equal(parse("{\"sliding_window\": 128}").max_context, 128);
    assert_int_equal(parse("{" QWEN1 "}").max_context, 2048);
#define MISTRAL "\"model_type\": \"mistral\", \"max_position_embeddings\": 32768"
    assert_int_equal(parse("{" MISTRAL "}").max_context, 4096);
    assert_int_equal(parse("{" MISTRAL ", \"sliding_window\": null}").max_context, 32768);
}

TEST(yarn_lengthens_the_context)
{
    assert_int_equal(parse("{\"model_type\": \"qwen2\", " YARN "}").max_context, 131072);
}

TEST(rope_ratio_slows_chatglm2_and_raises_the_base_of_its_successors)
{
#define NAMED(name) "{" CHATGLM ", \"rope_ratio\": 16, \"_name_or_path\": \"THUDM/" name "\"}"
    struct model_config second = parse(NAMED("chatglm2-6b-32k"));
    assert_near(second.rope_frequencies[16], 0.01 / 16, 1e-9);
    struct model_config third = parse(NAMED("chatglm3-6b-32k"));
    assert_near(third.rope_frequencies[16], 0.01 / 4, 1e-9);
    assert_near(third.rope_frequencies[32], 0, 0);
}

TEST(llama3_rope_reads_alike_in_every_spelling)
{
    const char *const spellings[] = {
        "{\"rope_theta\": 5e5, \"rope_scaling\": {\"rope_type\": \"llama3\", " LLAMA3_SCALING "}}",
        "{\"rope_theta\": 5e5, \"rope_scaling\": {\"type\": \"llama3\", " LLAMA3_SCALING "}}",
        "{\"rope_parameters\": {\"rope_theta\": 5e5, \"rope_type\": \"llama3\", " LLAMA3_SCALING
        "}}",
        "{\"rope_scaling\": {}, \"rope_parameters\": {\"rope_theta\": 5e5, \"rope_type\": "
        "\"llama3\", " LLAMA3_SCALING "}}",
        "{\"rope_theta\": 5e5, \"original_max_position_embeddings\": 8192, \"rope_scaling\": "
        "{\"rope_type\": \"llama3\", \"original_max_position_embeddings\": 64, " LLAMA3_SCALING
        "}}",
    };
    struct model_config plain = parse("{\"rope_theta\": 5e5}");
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct model_config config = parse(spellings[i]);
        assert_near(config.rope_frequencies[7] / plain.rope_frequencies[7], 1, 0);
        assert_near(config.rope_frequencies[8] / plain.rope_frequencies[8], 0.3711, 1e-4);
        assert_near(config.rope_frequencies[9] / plain.rope_frequencies[9], 0.125, 0);
    }
}

TEST(what_is_not_implemented_is_refused_by_name)
{
    const char *const cases[][2] = {
        {"{\"model_type\": \"gemma2\"}", "gemma2"},
        {"{\"model_type\": null}", "model_type"},
        {"{\"architectures\": [\"LlamaForTokenClassification\"]}", "LlamaForTokenClassification"},
        {"{\"quantization_config\": {\"bits\": 4}}", "quantization_config"},
        {"{\"use_sliding_window\": true}", "use_sliding_window"},
        {"{\"layer_types\": [\"full_attention\", \"sliding_attention\"]}", "sliding_attention"},
        {"{\"attention_bias\": true}", "attention_bias"},
        {"{\"is_causal\": false}", "is_causal"},
        {"{\"sliding_window\": [128]}", "sliding_window"},
        {"{\"attention_chunk_size\": 128}", "attention_chunk_size"},
        {"{\"kv_sharing_modes\": [\"reuse\"]}", "kv_sharing_modes"},
        {"{\"per_layer_config\": {\"0\": {\"rms_norm_eps\": 1}}}", "per_layer_config"},
        {"{\"transformers_weights\": \"other.safetensors\"}", "transformers_weights"},
        {"{\"tie_word_embeddings\": \"true\"}", "tie_word_embeddings"},
        {"{\"layer_types\": \"sliding_attention\"}", "layer_types"},
        {"{\"mlp_bias\": true}", "mlp_bias"},
        {"{\"hidden_act\": \"gelu\"}", "gelu"},
        {"{\"rope_scaling\": {\"type\": \"longrope\", \"factor\": 4}}", "longrope"},
        {"{\"model_type\": \"glm\", " YARN "}", "yarn"},
        {"{\"model_type\": \"chatglm\"}", "first ChatGLM-6B"},
        {"{" CHATGLM ", \"pre_seq_len\": 128}", "pre_seq_len"},
        {"{" CHATGLM ", \"rmsnorm\": false}", "rmsnorm"},
        {"{" CHATGLM ", \"rope_ratio\": 16}", "rope_ratio"},
        {"{" CHATGLM ", \"quantization_bit\": 2}", "quantization_bit 2"},
        {"{" QWEN1 ", \"use_cache_quantization\": true}", "use_cache_quantization"},
        {"{" QWEN1 ", \"rotary_pct\": 0.25}", "rotary_pct"},
        {QUANTISED("bitsandbytes", "\"bits\": 4"), "bitsandbytes"},
        {QUANTISED("awq", "\"version\": \"gemv\""), "gemv"},
        {QUANTISED("gptq", "\"bits\": 3"), "bits 3"},
        {QUANTISED("gptq", "\"checkpoint_format\": \"marlin\""), "marlin"},
        {QUANTISED("fp8", "\"fmt\": \"e5m2\""), "e5m2"},
        {QUANTISED("compressed-tensors", "\"format\": \"nvfp4-pack-quantized\""), "nvfp4"},
        {QUANTISED("compressed-tensors", "\"transform_config\": {\"a\": 1}"), "transform_config"},
        {QUANTISED("compressed-tensors", "\"sparsity_config\": {\"format\": \"sparse-bitmask\"}"),
         "sparse-bitmask"},
        {"{\"rope_parameters\": {\"rope_type\": \"dynamic\"}}", "dynamic"},
        {"{\"rope_parameters\": {\"full_attention\": {}}}", "rope_parameters"},
        {"{\"rope_scaling\": {\"rope_type\": \"llama3\"}}", "factor"},
        {"{\"partial_rotary_factor\": 0.5}", "partial_rotary_factor"},
        {"{\"rope_theta\": \"10000\"}", "rope_theta"},
        {"{\"rms_norm_eps\": -1}", "rms_norm_eps"},
        {"{\"hidden_size\": null}", "hidden_size"},
        {"{\"vocab_size\": 1e12}", "vocab_size"},
        {"{\"num_key_value_heads\": 4}", "num_key_value_heads"},
        {"{\"head_dim\": 33}", "head_dim"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct model_config config;
        struct error error;
        const char *folder = tiny_folder(cases[i][0]);
        assert_false(model_config_load(folder, &config, &error));
        assert_contains(error.message, cases[i][1]);
        assert_contains(error.message, "/config.json");
    }
}

TEST(a_published_config_loads)
{
    struct model_config config;
    struct error error;
    assert_true(model_config_load(test_data_path("shapes/qwen3-0.6b"), &config, &error));
    const struct model_shape expected = {28, 1024, 16, 8, 128, 3072, 151936, 1e-6F};
    assert_memory_equal(&config.shape, &expected, sizeof expected);
    assert_true(config.family->head_norms && config.tied_head);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(absent_keys_take_the_defaults_of_transformers),
        cmocka_unit_test(a_window_that_is_turned_off_is_accepted),
        cmocka_unit_test(the_context_ends_where_the_model_would_need_what_is_not_implemented),
        cmocka_unit_test(yarn_lengthens_the_context),
        cmocka_unit_test(rope_ratio_slows_chatglm2_and_raises_the_base_of_its_successors),
        cmocka_unit_test(llama3_rope_reads_alike_in_every_spelling),
        cmocka_unit_test(what_is_not_implemented_is_refused_by_name),
        cmocka_unit_test(a_published_config_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
