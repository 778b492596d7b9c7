/* Loading weights, and above all the error for each way in which a folder can be wrong. */
#include "kernels/weights.h"
#include "lib/base/file.h"
#include "server/model/model.h"
#include "server/model/safetensors.h"
#include "tests/model/tiny_model.h"

#include <math.h>
#include <string.h>

#define ONE_LAYER "\"num_hidden_layers\": 1"
#define LAYER "model.layers.0."
#define SINGLE "model.safetensors"
#define INDEX "model.safetensors.index.json"

static const struct {
    const char *name;
    int rows; /* 0 for a vector */
    int columns;
} tensors[] = {
    {"model.embed_tokens.weight", TINY_VOCABULARY, TINY_HIDDEN},
    {"model.norm.weight", 0, TINY_HIDDEN},
    {LAYER "input_layernorm.weight", 0, TINY_HIDDEN},
    {LAYER "post_attention_layernorm.weight", 0, TINY_HIDDEN},
    {LAYER "self_attn.q_proj.weight", 192, TINY_HIDDEN},
    {LAYER "self_attn.k_proj.weight", 64, TINY_HIDDEN},
    {LAYER "self_attn.v_proj.weight", 64, TINY_HIDDEN},
    {LAYER "self_attn.o_proj.weight", TINY_HIDDEN, 192},
    {LAYER "mlp.gate_proj.weight", 96, TINY_HIDDEN},
    {LAYER "mlp.up_proj.weight", 96, TINY_HIDDEN},
    {LAYER "mlp.down_proj.weight", TINY_HIDDEN, 96},
    {LAYER "self_attn.rotary_emb.inv_freq", 0, 16},
    {"lm_head.weight", TINY_VOCABULARY, TINY_HIDDEN},
    {LAYER "self_attn.q_proj.bias", 0, 192},
};

/* Where some stretches of that table end. */
enum {
    NEEDED = 11,
    WITH_HEAD = 13,
    WITH_BIAS = 14,
    LIKELIEST = 42, /* by the stored head */
};

static void append_header(struct buffer *file, const char *header)
{
    uint64_t length = strlen(header);
    buffer_append(file, &length, sizeof length);
    buffer_append_text(file, header);
}

static void write_file(const char *folder, const char *name, const char *bytes, size_t length)
{
    struct error error;
    char *path = text_format("%s/%s", folder, name);
    assert_true(file_replace(path, bytes, length, &error));
    free(path);
}

/* Writes tensors `first` to `end`, less the last `cut` bytes. Every weight is 1, but for one row.
 */
static void write_shard(const char *folder, const char *name, int first, int end, size_t cut)
{
    struct buffer header = {0};
    struct buffer data = {0};
    buffer_append_text(&header, "{\"__metadata__\": {\"format\": \"pt\"}");
    for (int i = first; i < end; i++) {
        size_t begin = data.length;
        for (int j = 0; j < MAX(tensors[i].rows, 1) * tensors[i].columns; j++) {
            float weight = i == WITH_HEAD - 1 && j / TINY_HIDDEN == LIKELIEST ? 2 : 1;
            buffer_append(&data, &weight, sizeof weight);
        }
        buffer_printf(&header, ", \"%s\": {\"dtype\": \"F32\", \"shape\": [", tensors[i].name);
        if (tensors[i].rows > 0) {
            buffer_printf(&header, "%d, ", tensors[i].rows);
        }
        buffer_printf(&header, "%d], \"data_offsets\": [%zu, %zu]}", tensors[i].columns, begin,
                      data.length);
    }
    buffer_append_char(&header, '}');
    struct buffer file = {0};
    append_header(&file, header.data);
    buffer_append(&file, data.data, data.length);
    write_file(folder, name, file.data, file.length - cut);
    buffer_free(&header);
    buffer_free(&data);
    buffer_free(&file);
}

static void write_index(const char *folder, const char *second_shard)
{
    char *text = text_format("{\"weight_map\": {\"a\": \"one\", \"b\": \"%s\"}}", second_shard);
    write_file(folder, INDEX, text, strlen(text));
    free(text);
}

static struct executor *load(struct model_settings settings, struct error *error)
{
    settings.backend = &cpu_backend;
    return model_executor_create(&settings, error);
}

static int32_t first_token(const char *folder)
{
    struct error error;
    struct executor *executor = load((struct model_settings){folder}, &error);
    if (executor == NULL) {
        fail_msg("%s", error.message);
    }
    const int32_t zero = 0;
    struct span span = {.length = 1, .tokens = &zero, .pages = &zero, .output = SPAN_SAMPLE};
    struct span_result result;
    assert_true(executor->launch(executor, &(struct step){&span, 1, 1}, &error));
    assert_true(executor->collect(executor, &result, &error));
    executor->destroy(executor);
    return result.sampled.token;
}

static void expect_refusal(const char *folder, const char *culprit, const char *cause)
{
    struct error error;
    assert_null(load((struct model_settings){folder}, &error));
    assert_contains(error.message, culprit);
    assert_contains(error.message, cause);
}

TEST(a_stored_head_that_differs_outranks_tying)
{
    const char *folder = tiny_folder("{" ONE_LAYER "}");
    write_shard(folder, SINGLE, 0, NEEDED, 0);
    assert_int_equal(first_token(folder), 0);
    write_shard(folder, SINGLE, 0, WITH_HEAD, 0);
    assert_int_equal(first_token(folder), LIKELIEST);
}

TEST(shards_load_only_when_they_are_all_there_and_apart)
{
    const char *folder = tiny_folder("{" ONE_LAYER "}");
    write_index(folder, "two");
    write_shard(folder, "one", 0, 5, 0);
    expect_refusal(folder, "/two", "No such file");
    write_shard(folder, "two", 5, WITH_HEAD, 1);
    expect_refusal(folder, "/two", "truncated");
    write_shard(folder, "two", 4, WITH_HEAD, 0);
    expect_refusal(folder, "q_proj.weight is also in", "/two");
    write_shard(folder, "two", 5, WITH_HEAD, 0);
    assert_int_equal(first_token(folder), LIKELIEST);
    write_index(folder, "../two");
    expect_refusal(folder, INDEX, "same folder");
}

TEST(weights_of_another_model_are_refused)
{
    const struct {
        const char *changes;
        int end;
        const char *culprit;
        const char *cause;
    } cases[] = {
        {"{}", NEEDED, "model.layers.1.input_layernorm.weight", "no safetensors file"},
        {"{" ONE_LAYER ", \"tie_word_embeddings\": false}", NEEDED, "lm_head.weight", "calls for"},
        {"{" ONE_LAYER ", \"intermediate_size\": 32}", NEEDED, SINGLE, "is 96 x 64, but"},
        {"{" ONE_LAYER "}", WITH_BIAS, SINGLE, "q_proj.bias has no place"},
        {"{" ONE_LAYER "}", 0, "safetensors", "no tensor"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *folder = tiny_folder(cases[i].changes);
        write_shard(folder, SINGLE, 0, cases[i].end, 0);
        expect_refusal(folder, cases[i].culprit, cases[i].cause);
    }
}

TEST(a_weight_that_is_not_a_number_is_refused)
{
    const char *folder = tiny_folder("{" ONE_LAYER "}");
    write_shard(folder, SINGLE, 0, NEEDED, sizeof(float));
    char *path = text_format("%s/" SINGLE, folder);
    FILE *file = fopen(path, "ab");
    assert_non_null(file);
    assert_int_equal(fwrite(&(float){NAN}, sizeof(float), 1, file), 1);
    assert_int_equal(fclose(file), 0);
    expect_refusal(folder, path, "down_proj.weight holds NaN");
    free(path);
}

TEST(every_value_that_is_not_finite_is_found_in_any_place)
{
    for (enum number_format format = FORMAT_BF16; format <= FORMAT_F32; format++) {
        size_t halves_in_value = format_size(format) / sizeof(uint16_t);
        for (size_t bits = 0; bits <= UINT16_MAX; bits++) {
            uint16_t halves[14] = {0};
            size_t count = COUNT_OF(halves) / halves_in_value;
            size_t place = bits % count;
            halves[(place + 1) * halves_in_value - 1] = (uint16_t)bits;
            float value;
            format_widen(format, halves + place * halves_in_value, 1, &value);
            assert_int_equal(format_all_finite(format, halves, count), isfinite(value) != 0);
        }
    }
}

TEST(files_that_hold_no_weights_are_named)
{
    const char *const cases[][2] = {
        {"", "truncated"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"<!DOCTYPE html>", "not a safetensors file"},
    };
    const char *folder = tiny_folder("{}");
    expect_refusal(folder, SINGLE, "--random-weights");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_file(folder, SINGLE, cases[i][0], strlen(cases[i][0]));
        expect_refusal(folder, SINGLE, cases[i][1]);
    }
}

#define ENTRY(name, dtype, shape, offsets) \
    "\"" name "\": {\"dtype\": \"" dtype "\", \"shape\": " shape ", \"data_offsets\": " offsets "}"

TEST(inconsistent_headers_are_refused)
{
    const char *const cases[][2] = {
        {"{\"a\": ", "damaged"},
        {"[]", "not a JSON object"},
        {"{" ENTRY("a", "F64", "[1]", "[0, 8]") "}", "F64 is not supported"},
        {"{" ENTRY("a", "F32", "[3]", "[0, 8]") "}", "do not agree"},
        {"{" ENTRY("a", "F32", "[2]", "[-8, 0]") "}", "do not agree"},
        {"{" ENTRY("a", "F32", "[4611686018427387906]", "[0, 8]") "}", "impossible size"},
        {"{" ENTRY("a", "F32", "[1,1,1,1,1,1,1,1,2]", "[0, 8]") "}", "up to 8"},
        {"{" ENTRY("a", "F32", "[1]", "[4, 8]") "}", "gap"},
        {"{" ENTRY("a", "F32", "[1]", "[0, 4]") "}", "belong to no tensor"},
        {"{" ENTRY("a", "F32", "[2]", "[0, 8]") "," ENTRY("b", "F16", "[2]", "[4, 8]") "}",
         "overlaps"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer file = {0};
        append_header(&file, cases[i][0]);
        buffer_append_text(&file, "12345678");
        tensor_list list = {0};
        struct error error;
        assert_false(safetensors_parse(file.data, file.length, "the-path", &list, &error));
        assert_contains(error.message, "the-path");
        assert_contains(error.message, cases[i][1]);
        tensor_list_free(&list);
        buffer_free(&file);
    }
}

TEST(what_outgrows_memory_is_refused_at_once)
{
    struct error error;
    /* The first matrices would fit, but all together take 52 TB. */
    const char *folder = tiny_folder(
        "{\"hidden_size\": 32768, \"intermediate_size\": 262144, \"num_hidden_layers\": 1024}");
    assert_null(load((struct model_settings){folder, .random_weights = true}, &error));
    assert_contains(error.message, "weights need");
    folder = tiny_folder("{\"num_hidden_layers\": 64}");
    assert_null(load((struct model_settings){folder, true, .kv_tokens = INT32_MAX}, &error));
    assert_contains(error.message, "--kv-tokens");
}

TEST(unknown_kernels_are_refused)
{
    struct error error;
    setenv("WEIR_CPU_KERNELS", "sse9", 1);
    assert_null(load((struct model_settings){tiny_folder("{}"), .random_weights = true}, &error));
    unsetenv("WEIR_CPU_KERNELS");
    assert_contains(error.message, "WEIR_CPU_KERNELS=sse9");
}

TEST(a_machine_without_a_gpu_says_so)
{
    if (file_exists("/dev/nvidiactl") || file_exists("/dev/dxg")) {
        skip();
    }
    const struct backend_operations *operations = NULL;
    int32_t count = 0;
    struct error error;
    assert_int_equal(backend_find_cuda(&operations, &count, &error), GPU_ABSENT);
    assert_contains(error.message, "NVIDIA");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stored_head_that_differs_outranks_tying),
        cmocka_unit_test(shards_load_only_when_they_are_all_there_and_apart),
        cmocka_unit_test(weights_of_another_model_are_refused),
        cmocka_unit_test(a_weight_that_is_not_a_number_is_refused),
        cmocka_unit_test(every_value_that_is_not_finite_is_found_in_any_place),
        cmocka_unit_test(files_that_hold_no_weights_are_named),
        cmocka_unit_test(inconsistent_headers_are_refused),
        cmocka_unit_test(what_outgrows_memory_is_refused_at_once),
        cmocka_unit_test(unknown_kernels_are_refused),
        cmocka_unit_test(a_machine_without_a_gpu_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
