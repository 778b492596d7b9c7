/* Quantised tensors made by hand: right, and wrong in each way that they can be. */
#include "kernels/quantised.h"
#include "lib/base/random.h"
#include "server/model/unpack.h"
#include "tests/model/tiny_model.h"

#include <math.h>
#include <stdio.h>

enum {
    ROWS = 8,
    COLUMNS = 64,
    MAX_TENSORS = 4,
};

/* The words of a tensor are all `word`. */
struct made_tensor {
    const char *suffix;
    enum dtype dtype;
    int shape[2];
    uint32_t word;
};

struct made_module {
    const char *settings;
    struct made_tensor tensors[MAX_TENSORS + 1];
};

#define F16_TWOS 0x40004000
#define COUNTING 0x76543210
#define GPTQ "{\"quant_method\": \"gptq\", \"group_size\": -1}"
#define AWQ "{\"quant_method\": \"awq\", \"version\": \"GEMM\"}"
#define COMPRESSED(weights)                                                                        \
    "{\"quant_method\": \"compressed-tensors\", \"config_groups\": {\"a\": {\"weights\": " weights \
    "}}}"

#define GPTQ_CODES                                          \
    {                                                       \
        "qweight", DTYPE_I32, {COLUMNS / 8, ROWS}, COUNTING \
    }
#define SCALES                                   \
    {                                            \
        "scales", DTYPE_F16, {1, ROWS}, F16_TWOS \
    }
#define ZEROS(word)                       \
    {                                     \
        "qzeros", DTYPE_I32, {1, 1}, word \
    }
#define PACKED_CODES                                              \
    {                                                             \
        "weight_packed", DTYPE_I32, {ROWS, COLUMNS / 8}, COUNTING \
    }
#define ROW_SCALES(count)                                  \
    {                                                      \
        "weight_scale", DTYPE_F16, {ROWS, count}, F16_TWOS \
    }

static void write_module(const char *folder, const struct made_module *module)
{
    struct buffer header = {0};
    struct buffer data = {0};
    for (const struct made_tensor *tensor = module->tensors; tensor->suffix != NULL; tensor++) {
        size_t begin = data.length;
        for (size_t i = 0; i < dtype_size(tensor->dtype) * tensor->shape[0] * tensor->shape[1];
             i++) {
            buffer_append_char(&data, (char)(tensor->word >> i % 4 * 8));
        }
        buffer_printf(
            &header,
            "%c\"m.%s\": {\"dtype\": \"%s\", \"shape\": [%d, %d], \"data_offsets\": [%zu, %zu]}",
            header.length == 0 ? '{' : ',', tensor->suffix, dtype_name(tensor->dtype),
            tensor->shape[0], tensor->shape[1], begin, data.length);
    }
    buffer_append_char(&header, '}');
    struct buffer file = {0};
    buffer_append(&file, &(uint64_t){header.length}, sizeof(uint64_t));
    buffer_append(&file, header.data, header.length);
    buffer_append(&file, buffer_text(&data), data.length);
    char *path = text_format("%s/model.safetensors", folder);
    FILE *stream = fopen(path, "wb");
    assert_non_null(stream);
    assert_int_equal(fwrite(file.data, 1, file.length, stream), file.length);
    assert_int_equal(fclose(stream), 0);
    free(path);
    buffer_free(&header);
    buffer_free(&data);
    buffer_free(&file);
}

/* Fills weights[ROWS][COLUMNS], or says why not. */
static bool unpack_module(const struct made_module *module, float *weights, struct error *error)
{
    char *changes = text_format("{\"quantization_config\": %s}", module->settings);
    cJSON *json = tiny_config(changes);
    struct model_config config;
    assert_true(model_config_parse(json, &config, error));
    write_module(scratch_path("."), module);
    struct checkpoint *checkpoint = checkpoint_open(scratch_path("."), error);
    assert_non_null(checkpoint);
    struct workspace workspace = {pool_create(1, error)};
    struct host_tensor tensor = {.rows = ROWS, .columns = COLUMNS};
    bool unpacked = unpack_matrix(checkpoint, &config.packing, "m", &workspace, &tensor, error) &&
                    checkpoint_check_all_taken(checkpoint, error);
    for (int i = 0; unpacked && format_is_quantised(tensor.format) && i < ROWS * COLUMNS; i++) {
        weights[i] = code_weight(tensor.format, ((const uint8_t *)tensor.data)[i],
                                 tensor.quantisation.scalings[i / tensor.quantisation.group]);
    }
    workspace_clear(&workspace);
    free(workspace.blocks.items);
    pool_destroy(workspace.pool);
    checkpoint_close(checkpoint);
    cJSON_Delete(json);
    free(changes);
    return unpacked;
}

/* With the weights in row 0, column 1 and in row 1, column 0. */
static const struct {
    struct made_module module;
    float expected[2];
} sound_modules[] = {
    {{GPTQ, {GPTQ_CODES, SCALES, ZEROS(0x77777777), {"bias", DTYPE_F16, {ROWS, 1}}}}, {-14, -16}},
    {{"{\"quant_method\": \"gptq\", \"checkpoint_format\": \"gptq_v2\"}",
      {GPTQ_CODES, SCALES, ZEROS(0x77777777)}},
     {-12, -14}},
    {{"{\"quant_method\": \"gptq\", \"sym\": true}", {GPTQ_CODES, SCALES, ZEROS(0x88888888)}},
     {-14, -16}},
    {{"{\"quant_method\": \"gptq\", \"sym\": true}", {GPTQ_CODES, SCALES, ZEROS(0x78888888)}},
     {-16, -18}},
    /* GPTQModel takes 1 from all the zeros of a word at once, so a 0 borrows from the next. */
    {{GPTQ,
      {GPTQ_CODES, SCALES, ZEROS(0x88888850 - 0x11111111), {"g_idx", DTYPE_I32, {COLUMNS, 1}}}},
     {2, -10}},
    {{AWQ, {{"qweight", DTYPE_I32, {COLUMNS, 1}, COUNTING}, SCALES, ZEROS(0x11111111)}}, {-2, 6}},
    {{COMPRESSED("{}"), {PACKED_CODES, ROW_SCALES(2)}}, {-14, -16}},
    {{COMPRESSED("{\"symmetric\": false}"),
      {{"weight", DTYPE_I8, {ROWS, COLUMNS}, 0x8001},
       ROW_SCALES(1),
       {"weight_zero_point", DTYPE_I8, {ROWS, 1}, 0xFF02}}},
     {-260, 4}},
    {{"{\"quant_method\": \"fp8\"}",
      {{"weight", DTYPE_F8_E4M3, {ROWS, COLUMNS}, 0xFE38},
       {"weight_scale", DTYPE_F16, {1, 1}, F16_TWOS},
       {"input_scale", DTYPE_F16, {1, 1}, F16_TWOS}}},
     {-896, 2}},
};

TEST(known_words_give_known_weights)
{
    for (size_t i = 0; i < COUNT_OF(sound_modules); i++) {
        struct error error;
        float weights[ROWS * COLUMNS] = {0};
        if (!unpack_module(&sound_modules[i].module, weights, &error)) {
            fail_msg("%s", error.message);
        }
        assert_near(weights[1], sound_modules[i].expected[0], 0);
        assert_near(weights[COLUMNS], sound_modules[i].expected[1], 0);
    }
}

TEST(tensors_that_do_not_belong_together_are_named)
{
    const struct {
        struct made_module module;
        const char *cause;
    } cases[] = {
        {{AWQ, {GPTQ_CODES, SCALES, ZEROS(0)}}, "m.qweight is 8 x 8"},
        {{GPTQ, {{"qweight", DTYPE_I32, {COLUMNS * 3 / 32, ROWS}}, SCALES, ZEROS(0)}},
         "m.qweight is 6 x 8"},
        {{GPTQ, {GPTQ_CODES, SCALES}}, "m.qzeros in I32, which is missing"},
        {{GPTQ, {GPTQ_CODES, {"scales", DTYPE_F16, {1, ROWS}, 0x7C00}, ZEROS(0)}},
         "m.scales holds NaN"},
        {{GPTQ, {GPTQ_CODES, {"scales", DTYPE_F16, {3, ROWS}}, ZEROS(0)}}, "m.scales is 3 x 8"},
        {{GPTQ, {GPTQ_CODES, SCALES, ZEROS(0), {"g_idx", DTYPE_I32, {COLUMNS, 1}, 1}}},
         "m.g_idx does not make groups"},
        {{GPTQ, {GPTQ_CODES, SCALES, ZEROS(0), {"bias", DTYPE_F16, {ROWS, 1}, F16_TWOS}}},
         "m.bias has no place"},
        {{COMPRESSED("{}"), {PACKED_CODES, ROW_SCALES(4)}}, "multiples of 32"},
        {{COMPRESSED("{}"),
          {PACKED_CODES, ROW_SCALES(2), {"weight_g_idx", DTYPE_I32, {COLUMNS, 1}}}},
         "groups of 32"},
        {{COMPRESSED("{\"symmetric\": false}"), {PACKED_CODES, ROW_SCALES(1)}},
         "m.weight_zero_point"},
        {{COMPRESSED("{}"), {{"weight", DTYPE_F8_E4M3, {ROWS, COLUMNS}, 0xFF}, ROW_SCALES(1)}},
         "m.weight holds NaN"},
        {{"null", {{"weight", DTYPE_I8, {ROWS, COLUMNS}}, ROW_SCALES(1)}}, "m.weight is quantised"},
        {{"null", {GPTQ_CODES, SCALES, ZEROS(0)}}, "no quantization_config"},
        {{"null", {{"weight", DTYPE_I32, {ROWS, COLUMNS}}}}, "m.weight is I32"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        float weights[ROWS * COLUMNS];
        assert_false(unpack_module(&cases[i].module, weights, &error));
        assert_contains(error.message, cases[i].cause);
    }
}

/* Under the sanitizers, this also shows that nothing is read out of bounds. */
TEST(any_change_of_shape_or_type_is_refused_or_gives_finite_weights)
{
    static const int sizes[] = {0, 1, 2, 3, 4, 8, 16, 32, 64, 65};
    struct random random = random_stream(1, "changes");
    int refusals = 0;
    for (int trial = 0; trial < 600; trial++) {
        struct made_module module = sound_modules[trial % COUNT_OF(sound_modules)].module;
        struct made_tensor *tensor = &module.tensors[random_between(&random, 0, MAX_TENSORS - 1)];
        if (trial % 3 == 0) {
            tensor->dtype = (enum dtype)random_between(&random, DTYPE_BF16, DTYPE_I64);
        }
        tensor->shape[trial % 2] = sizes[random_next(&random) % COUNT_OF(sizes)];
        struct error error;
        float weights[ROWS * COLUMNS] = {0};
        if (!unpack_module(&module, weights, &error)) {
            assert_contains(error.message, "tensor m.");
            refusals++;
        }
        for (int i = 0; i < ROWS * COLUMNS; i++) {
            assert_true(isfinite(weights[i]));
        }
    }
    assert_in_range(refusals, 200, 550);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_words_give_known_weights),
        cmocka_unit_test(tensors_that_do_not_belong_together_are_named),
        cmocka_unit_test(any_change_of_shape_or_type_is_refused_or_gives_finite_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
