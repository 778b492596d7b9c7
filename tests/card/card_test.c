/* The text side of a model's folder, in each of the ways that it is saved. */
#include "lib/base/base64.h"
#include "server/model/card.h"
#include "tests/support/testing.h"

#include <string.h>
#include <sys/stat.h>

static const char *folder;

static void put(const char *name, const char *text)
{
    char *path = text_format("%s/%s", folder, name);
    scratch_file(path, text);
    free(path);
}

/* Starts a new folder, with a config.json. */
static void start_folder(const char *name, int vocabulary_size, bool with_tokenizer)
{
    folder = name;
    mkdir(scratch_path(name), S_IRWXU);
    char *text = text_format(
        "{\"model_type\": \"llama\", \"architectures\": [\"LlamaForCausalLM\"], \"vocab_size\": %d,"
        " \"hidden_size\": 64, \"intermediate_size\": 64, \"num_hidden_layers\": 1,"
        " \"num_attention_heads\": 1, \"max_position_embeddings\": 99, \"eos_token_id\": [3, 4]}",
        vocabulary_size);
    put("config.json", text);
    free(text);
    if (with_tokenizer) {
        text = must_read(WEIR_SOURCE_DIR "/tests/tokenizer/small.json");
        put("tokenizer.json", text);
        free(text);
    }
}

static struct model_card *load(bool random_weights)
{
    struct error error;
    struct model_card *card = model_card_load(scratch_path(folder), random_weights, &error);
    if (card == NULL) {
        fail_msg("%s", error.message);
    }
    return card;
}

static void expect_refusal(bool random_weights, const char *cause)
{
    struct error error;
    assert_null(model_card_load(scratch_path(folder), random_weights, &error));
    assert_contains(error.message, cause);
}

/* Destroys the card. */
static void expect_prompt(struct model_card *card, const char *request, const char *expected)
{
    cJSON *variables = must_parse(request);
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, variables) {
        json_set(card->template_variables, member->string, cJSON_Duplicate(member, true));
    }
    struct buffer out = {0};
    struct error error;
    assert_true(template_render(card->chat_template, card->template_variables, 0, &out, &error));
    assert_string_equal(buffer_text(&out), expected);
    buffer_free(&out);
    cJSON_Delete(variables);
    model_card_destroy(card);
}

#define CONVERSATION                                                                             \
    "{\"add_generation_prompt\": true, \"messages\": [{\"role\": \"user\", \"content\": \"A\"}," \
    " {\"role\": \"assistant\", \"content\": \"\"},"                                             \
    " {\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"B\"}]}]}"
#define WITH_SYSTEM                                                                     \
    "{\"messages\": [{\"role\": \"system\", \"content\": \"S\"}, {\"role\": \"user\", " \
    "\"content\": \"A\"}]}"

TEST(qwen1_chats_in_chatml_unless_it_is_a_base_model)
{
    start_folder("qwen1", 20, false);
    struct buffer ranks = {0};
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        base64_encode(&ranks, &(char){(char)byte}, 1);
        buffer_printf(&ranks, " %d\n", byte);
    }
    put("qwen.tiktoken", ranks.data);
    buffer_free(&ranks);
    put("config.json", "{\"model_type\": \"qwen\", \"vocab_size\": 151936, \"hidden_size\": 128,"
                       " \"intermediate_size\": 64, \"num_hidden_layers\": 1,"
                       " \"num_attention_heads\": 1, \"seq_length\": 99}");
    expect_prompt(load(false), CONVERSATION,
                  "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
                  "<|im_start|>user\nA<|im_end|>\n<|im_start|>assistant\n<|im_end|>\n"
                  "<|im_start|>user\nB<|im_end|>\n<|im_start|>assistant\n");
    expect_prompt(load(false), WITH_SYSTEM,
                  "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nA<|im_end|>\n");
    struct model_card *card = load(false);
    assert_int_equal(card->stop_tokens.count, 3);
    assert_int_equal(card->stop_tokens.items[0], tokenizer_find(card->tokenizer, "<|im_end|>"));
    model_card_destroy(card);
    put("generation_config.json", "{\"chat_format\": \"raw\"}");
    card = load(false);
    assert_null(card->chat_template);
    model_card_destroy(card);
}

TEST(each_generation_of_chatglm_gets_its_own_format)
{
    start_folder("chatglm", 20, true);
    put("config.json",
        "{\"model_type\": \"chatglm\", \"padded_vocab_size\": 20, \"hidden_size\": 128,"
        " \"ffn_hidden_size\": 64, \"num_layers\": 1, \"num_attention_heads\": 1,"
        " \"multi_query_attention\": true}");
    put("tokenizer_config.json", "{\"name_or_path\": \"THUDM/chatglm2-6b\"}");
    struct model_card *without_its_tokens = load(false);
    assert_null(without_its_tokens->chat_template);
    model_card_destroy(without_its_tokens);
    put("added_tokens.json", "{\"<sop>\": 18}");
    expect_prompt(load(false), CONVERSATION,
                  "[gMASK]<sop>[Round 1]\n\n问：A\n\n答：\n\n[Round 2]\n\n问：B\n\n答：");
    expect_prompt(load(false), WITH_SYSTEM, "[gMASK]<sop>[Round 1]\n\n问：SA\n\n答：");
    put("tokenization_chatglm.py", "roles = ['<|system|>', '<|user|>']");
    put("chat_template.jinja", "its own");
    expect_prompt(load(false), CONVERSATION,
                  "[gMASK]<sop><|user|>\n A<|assistant|>\n<|user|>\n B<|assistant|>");
    put("tokenizer_config.json", "{\"tokenizer_class\": \"ChatGLM4Tokenizer\"}");
    expect_prompt(load(false), CONVERSATION, "its own");
    put("chat_template.jinja", "");
    expect_prompt(load(false), WITH_SYSTEM, "[gMASK]<sop><|system|>\nS<|user|>\nA");
}

TEST(gathers_stop_tokens_and_sampling_defaults)
{
    start_folder("defaults", 20, true);
    struct model_card *card = load(false);
    assert_null(card->chat_template);
    assert_int_equal(card->vocabulary_size, 20);
    assert_int_equal(card->max_context, 99);
    assert_near(card->default_sampling.temperature, 1, 0);
    assert_near(card->default_sampling.top_p, 1, 0);
    model_card_destroy(card);

    put("generation_config.json", "{\"eos_token_id\": 4, \"temperature\": 0.7, \"top_k\": 5,"
                                  " \"top_p\": 0.8, \"repetition_penalty\": 1.1}");
    put("tokenizer_config.json", "{\"eos_token\": {\"content\": \"<s>\"}, \"bos_token\": null}");
    card = load(false);
    static const int32_t expected[] = {4, 3, 12};
    assert_int_equal(card->stop_tokens.count, COUNT_OF(expected));
    assert_memory_equal(card->stop_tokens.items, expected, sizeof expected);
    assert_near(card->default_sampling.temperature, 0.7, 1e-6);
    assert_near(card->default_sampling.top_p, 0.8, 1e-6);
    assert_near(card->default_sampling.repetition_penalty, 1.1, 1e-6);
    assert_int_equal(card->default_sampling.top_k, 5);
    model_card_destroy(card);
}

TEST(finds_the_template_wherever_it_is_saved)
{
    start_folder("templates", 20, true);
    put("special_tokens_map.json", "{\"bos_token\": \"<l>\"}");
    put("tokenizer_config.json", "{\"chat_template\": \"{{ bos_token }}config\"}");
    expect_prompt(load(false), "{}", "<l>config");
    put("tokenizer_config.json",
        "{\"chat_template\": [{\"name\": \"tool_use\", \"template\": \"\\ntools \"},"
        " {\"name\": \"default\", \"template\": \"usual\\n\"}]}");
    expect_prompt(load(false), "{}", "usual");
    expect_prompt(load(false), "{\"tools\": [1]}", "\ntools ");
    put("chat_template.json", "{\"chat_template\": \"json\"}");
    expect_prompt(load(false), "{}", "json");
    put("chat_template.jinja", "\xEF\xBB\xBFjinja\r\nfile\r\n");
    expect_prompt(load(false), "{}", "jinja\nfile");
}

TEST(names_the_file_that_is_wrong)
{
    start_folder("mismatch", 10, true);
    expect_refusal(false, "tokenizer.json has 18 tokens");
    start_folder("wrong", 20, true);
    put("chat_template.jinja", "\n{% include 'x' %}");
    expect_refusal(false, "chat_template.jinja: line 2: the tag 'include'");
    put("generation_config.json", "{\"eos_token_id\": [1, 20]}");
    expect_refusal(false, "generation_config.json: eos_token_id");
    put("generation_config.json", "{\"top_p\": 2}");
    expect_refusal(false, "generation_config.json: top_p");
    put("tokenizer_config.json", "{\"cut");
    expect_refusal(false, "tokenizer_config.json: not JSON");
}

/* Destroys the card. */
static void expect_token(struct model_card *card, const char *text, int32_t id, bool special)
{
    struct token_list tokens = {0};
    struct error error;
    assert_true(tokenizer_encode(card->tokenizer, text, strlen(text), false, &tokens, &error));
    assert_int_equal(tokens.count, 1);
    assert_int_equal(tokens.items[0], id);
    assert_int_equal(tokenizer_is_special(card->tokenizer, id), special);
    free(tokens.items);
    model_card_destroy(card);
}

TEST(takes_the_tokens_that_other_files_add)
{
    start_folder("added", 20, true);
    put("tokenizer_config.json",
        "{\"added_tokens_decoder\": {"
        "\"19\": {\"content\": \"<b>\", \"special\": true, \"lstrip\": true},"
        "\"18\": {\"content\": \"<think>\"}}, \"pad_token\": \"<beyond the model>\"}");
    expect_token(load(false), "<think>", 18, false);
    expect_token(load(false), "  <b>", 19, true);
    put("tokenizer_config.json", "{\"added_tokens_decoder\": {\"19\": {\"content\": \"<gap>\"}}}");
    expect_refusal(false, "<gap> is listed with the id 19");
    put("tokenizer_config.json", "{\"additional_special_tokens\": [\"<more>\"]}");
    put("added_tokens.json", "{\"<old>\": 18}");
    expect_token(load(false), "<old>", 18, false);
    expect_token(load(false), "<more>", 19, true);
}

TEST(the_older_map_of_names_counts_only_without_a_decoder)
{
    start_folder("names", 20, true);
    put("chat_template.jinja", "{{ bos_token }}{{ image_token }}");
    put("special_tokens_map.json", "{\"bos_token\": \"<l>\"}");
    put("tokenizer_config.json", "{\"bos_token\": \"<s>\", \"image_token\": \"<r>\"}");
    expect_prompt(load(false), "{}", "<l><r>");
    put("tokenizer_config.json", "{\"added_tokens_decoder\": {}}");
    expect_prompt(load(false), "{}", "");
}

TEST(settings_that_would_change_the_answer_are_honoured_or_refused)
{
    start_folder("settings", 20, true);
    put("generation_config.json",
        "{\"do_sample\": false, \"num_beams\": 1, \"suppress_tokens\": [],"
        " \"top_k\": 3, \"top_k\": 7}");
    struct model_card *card = load(false);
    assert_near(card->default_sampling.temperature, 0, 0);
    assert_int_equal(card->default_sampling.top_k, 7);
    model_card_destroy(card);
    put("tokenizer_config.json", "{\"split_special_tokens\": true}");
    expect_refusal(false, "tokenizer_config.json: split_special_tokens");
    put("tokenizer_config.json", "{\"add_prefix_space\": true}");
    expect_refusal(false, "tokenizer_config.json: add_prefix_space");
    put("generation_config.json", "{\"suppress_tokens\": [1]}");
    expect_refusal(false, "generation_config.json: suppress_tokens");
    put("generation_config.json", "{\"forced_eos_token_id\": 0}");
    expect_refusal(false, "generation_config.json: forced_eos_token_id");
    put("config.json", "{\"model_type\": \"llama\", \"mlp_bias\": null, \"mlp_bias\": true}");
    expect_refusal(false, "config.json: mlp_bias");
}

TEST(random_weights_need_no_tokenizer)
{
    start_folder("tiny", 20, false);
    expect_refusal(true, "vocab_size must be at least");
    start_folder("shape", 500, false);
    expect_refusal(false, "tokenizer.json is missing");
    struct model_card *card = load(true);
    assert_int_equal(tokenizer_size(card->tokenizer), 500);
    assert_int_equal(card->stop_tokens.items[0], tokenizer_find(card->tokenizer, "<|im_end|>"));
    model_card_destroy(card);
}

TEST(the_synthetic_template_takes_tools_and_thinking)
{
    struct model_card *card = model_card_create_synthetic(1000, 64);
    assert_int_equal(card->tool_format, TOOL_FORMAT_QWEN);
    assert_true(card->reasons);
    expect_prompt(
        card,
        "{\"tools\": [{\"a\": 1}], \"add_generation_prompt\": true,"
        " \"enable_thinking\": true, \"messages\": ["
        "{\"role\": \"user\", \"content\": \"Hi\"},"
        "{\"role\": \"assistant\", \"tool_calls\": [{\"function\": {\"name\": \"f\"}}]}]}",
        "<|im_start|>system\n<tools>\n{\"a\": 1}\n</tools><|im_end|>\n"
        "<|im_start|>user\nHi<|im_end|>\n"
        "<|im_start|>assistant\n<tool_call>\n{\"name\": \"f\"}\n</tool_call><|im_end|>\n"
        "<|im_start|>assistant\n<think>\n");
}

TEST(tells_tools_and_reasoning_from_published_templates)
{
    static const struct {
        const char *model;
        enum tool_format tool_format;
        bool reasons;
    } expectations[] = {
        {"Qwen/Qwen2.5-3B-Instruct", TOOL_FORMAT_QWEN, false},
        {"Qwen/Qwen3-4B", TOOL_FORMAT_QWEN, true},
        {"Qwen/Qwen3-Coder-30B-A3B-Instruct", TOOL_FORMAT_NONE, false},
        {"deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", TOOL_FORMAT_NONE, true},
        {"HuggingFaceTB/SmolLM2-135M-Instruct", TOOL_FORMAT_NONE, false},
        {"LLM-Research/Meta-Llama-3-8B-Instruct", TOOL_FORMAT_NONE, false},
        {"LLM-Research/Llama-3.2-3B-Instruct", TOOL_FORMAT_LLAMA3, false},
    };
    cJSON *models = must_read_json(test_data_path("templates/chat-templates.json"));
    start_folder("published", 20, true);
    for (size_t i = 0; i < COUNT_OF(expectations); i++) {
        put("chat_template.jinja",
            json_get_text(json_get(models, expectations[i].model), "template"));
        struct model_card *card = load(false);
        assert_int_equal(card->tool_format, expectations[i].tool_format);
        assert_int_equal(card->reasons, expectations[i].reasons);
        model_card_destroy(card);
    }
    cJSON_Delete(models);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(qwen1_chats_in_chatml_unless_it_is_a_base_model),
        cmocka_unit_test(each_generation_of_chatglm_gets_its_own_format),
        cmocka_unit_test(gathers_stop_tokens_and_sampling_defaults),
        cmocka_unit_test(finds_the_template_wherever_it_is_saved),
        cmocka_unit_test(names_the_file_that_is_wrong),
        cmocka_unit_test(takes_the_tokens_that_other_files_add),
        cmocka_unit_test(the_older_map_of_names_counts_only_without_a_decoder),
        cmocka_unit_test(settings_that_would_change_the_answer_are_honoured_or_refused),
        cmocka_unit_test(random_weights_need_no_tokenizer),
        cmocka_unit_test(the_synthetic_template_takes_tools_and_thinking),
        cmocka_unit_test(tells_tools_and_reasoning_from_published_templates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
