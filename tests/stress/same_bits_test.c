/* The same requests go to servers that schedule them in every different way, and the text and the
 * logprobs must agree digit for digit with those of a server that runs one sequence at a time. */
#include "kernels/backend.h"
#include "lib/base/random.h"
#include "tests/server/call.h"

#include <string.h>
#include <sys/stat.h>

enum {
    VOCABULARY = 1000,
    SHARED_PREFIX = 40,
    MAX_ROUNDS = 50,
};

/* Around the edges of a KV page, and of the blocks that attention works in. */
static const int prompt_lengths[] = {1, 16, 63, 257};

static const char *const samplings[] = {
    "\"temperature\": 0",
    "\"temperature\": 1, \"seed\": 7",
    /* Two tokens take turns, so that guesses are right, under a penalty. */
    ("\"temperature\": 0.1, \"seed\": 3, \"frequency_penalty\": 1, \"logit_bias\": {\"301\": 100, "
     "\"302\": 100}"),
    "\"temperature\": 1, \"seed\": 5, \"echo\": true, \"prompt_logprobs\": 1",
    "\"temperature\": 0.8, \"seed\": 8, \"top_p\": 0.9, \"top_k\": 50, \"min_p\": 0.01",
    "\"temperature\": 1.5, \"seed\": 6, \"min_tokens\": 20, \"logit_bias\": {\"300\": 0.5}",
    "\"temperature\": 0.7, \"seed\": 9, \"repetition_penalty\": 1.2, \"frequency_penalty\": 0.5",
    ("\"temperature\": 1, \"seed\": 4, \"presence_penalty\": 0.5, \"response_format\": {\"type\": "
     "\"json_schema\", \"json_schema\": {\"schema\": {\"type\": \"array\", \"minItems\": 4, "
     "\"items\": {\"type\": \"string\", \"maxLength\": 12}}}}"),
};

/* A shape that every back end takes, with three query heads to a KV head. */
static const char config[] =
    "{\"architectures\": [\"LlamaForCausalLM\"], \"model_type\": \"llama\", \"hidden_size\": 96,"
    " \"intermediate_size\": 160, \"num_hidden_layers\": 2, \"num_attention_heads\": 3,"
    " \"num_key_value_heads\": 1, \"head_dim\": 64, \"vocab_size\": 1000, \"rms_norm_eps\": 1e-5,"
    " \"rope_theta\": 10000, \"max_position_embeddings\": 2048, \"tie_word_embeddings\": false}";

struct arrangement {
    const char *options;
    const char *evidence; /* a counter that shows that it did what it is there for; or NULL */
};

static const struct arrangement arrangements[] = {
    {"--no-prefix-cache"},
    {"--max-running 2 --speculate 9", "vllm:spec_decode_num_accepted_tokens_total"},
    {"--max-running 4 --speculate 3 --kv-tokens 400", "vllm:spec_decode_num_accepted_tokens_total"},
    {"--no-prefix-cache --max-step-tokens 7"},
    {"--max-step-tokens 100 --max-running 3"},
    {"", "vllm:prefix_cache_hits_total"},
    {"--kv-tokens 400 --no-prefix-cache", "vllm:num_preemptions_total"},
    {"--kv-tokens 400 --max-step-tokens 33", "vllm:num_preemptions_total"},
};

static char *request_body(size_t sampling)
{
    struct random random = random_stream(sampling, "prompts");
    struct buffer body = {0};
    buffer_printf(&body,
                  "{%s, \"max_tokens\": 48, \"ignore_eos\": true, \"logprobs\": 3, "
                  "\"prompt\": [",
                  samplings[sampling]);
    for (size_t prompt = 0; prompt < COUNT_OF(prompt_lengths); prompt++) {
        buffer_append_text(&body, prompt == 0 ? "[" : ",[");
        for (int at = 0; at < prompt_lengths[prompt]; at++) {
            int token = at < SHARED_PREFIX ? 300 + at : (int)(random_next(&random) % VOCABULARY);
            buffer_printf(&body, "%s%d", at == 0 ? "" : ",", token);
        }
        buffer_append_char(&body, ']');
    }
    buffer_append_text(&body, "]}");
    return buffer_take(&body);
}

/* Sends every request at once, and gives each choice as the server spelt it. */
static struct text_list ask_all(const struct test_server *server)
{
    struct call *calls[COUNT_OF(samplings)];
    for (size_t index = 0; index < COUNT_OF(calls); index++) {
        char *body = request_body(index);
        calls[index] = start(server, COMPLETIONS, "%s", body);
        free(body);
    }
    struct text_list choices = {0};
    for (size_t index = 0; index < COUNT_OF(calls); index++) {
        assert_true(call_read_reply(calls[index]));
        assert_contains(buffer_text(&calls[index]->body), "\"token_logprobs\":[");
        const cJSON *choice = NULL;
        cJSON_ArrayForEach (choice, json_at(calls[index]->json, "choices")) {
            struct buffer text = {0};
            json_write(&text, choice);
            assert_false(text_list_has(&choices, text.data));
            *ARRAY_ADD(&choices) = buffer_take(&text);
        }
    }
    calls_close();
    assert_int_equal(choices.count, COUNT_OF(samplings) * COUNT_OF(prompt_lengths));
    return choices;
}

struct device {
    const char *options;
    const char *defaults[2]; /* each for an arrangement that does not give that option itself */
};

static struct test_server serve(struct device device, const char *options)
{
    for (size_t i = 0; i < COUNT_OF(device.defaults); i++) {
        const char *option = device.defaults[i];
        if (option == NULL ||
            memmem(options, strlen(options), option, strcspn(option, " ")) != NULL) {
            device.defaults[i] = "";
        }
    }
    return test_server_start("%s %s %s %s", device.options, device.defaults[0], device.defaults[1],
                             options);
}

static void compare(struct device device, struct arrangement arrangement,
                    const struct text_list *alone)
{
    print_message("  options: [%s]\n", arrangement.options);
    struct test_server server = serve(device, arrangement.options);
    bool proven = false;
    for (int round = 0; round < MAX_ROUNDS && !proven; round++) {
        struct text_list choices = ask_all(&server);
        for (size_t index = 0; index < choices.count; index++) {
            assert_string_equal(choices.items[index], alone->items[index]);
        }
        text_list_free(&choices);
        /* A second round finds whole prompts in the cache. */
        proven = arrangement.evidence == NULL ||
                 (round > 0 && metric(&server, arrangement.evidence) > 0);
    }
    assert_true(proven);
    await_idle(&server);
    stop_server(&server);
}

/* `variants` are further options that this device has, ended by NULL. */
static void check_device(struct device device, const char *const *variants)
{
    struct test_server server = serve(device, "--max-running 1 --no-prefix-cache --speculate 0");
    struct text_list alone = ask_all(&server);
    stop_server(&server);
    for (size_t index = 0; index < COUNT_OF(arrangements); index++) {
        compare(device, arrangements[index], &alone);
    }
    for (; *variants != NULL; variants++) {
        compare(device, (struct arrangement){*variants}, &alone);
    }
    text_list_free(&alone);
}

static void check_model(const char *device, const char *threads, const char *const *variants)
{
    mkdir(scratch_path("model"), S_IRWXU);
    scratch_file("model/config.json", config);
    char *model = text_format("%s --random-weights --device %s", scratch_path("model"), device);
    check_device((struct device){model, {"--kv-tokens 16384", threads}}, variants);
    free(model);
}

TEST(on_the_simulator)
{
    check_device((struct device){"", {"--ttft 0", "--itl 0"}},
                 (const char *[]){"--gpus 0,0", "--ttft 5ms --itl 1ms", NULL});
}

TEST(on_the_cpu)
{
    check_model("cpu", "--threads 1", (const char *[]){"--threads 3", NULL});
    check_model("cpu --quantize int4", "--threads 1", (const char *[]){NULL});
}

TEST(on_a_gpu)
{
    const struct backend_operations *operations = NULL;
    int32_t gpus = 0;
    struct error error;
    if (backend_find_cuda(&operations, &gpus, &error) == GPU_ABSENT) {
        skip();
    }
    check_model("cuda", NULL,
                (const char *[]){"--no-graphs", "--no-graphs --kv-tokens 400", "--gpus 0,0", NULL});
    check_model("cuda --quantize int4", NULL, (const char *[]){"--no-graphs", NULL});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_the_simulator),
        cmocka_unit_test(on_the_cpu),
        cmocka_unit_test(on_a_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
