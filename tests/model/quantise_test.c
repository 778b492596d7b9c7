/* Quantising while loading: how near the weights stay, and what is refused. */
#include "kernels/quantised.h"
#include "lib/base/random.h"
#include "server/model/model.h"
#include "server/model/quantise.h"
#include "tests/model/tiny_model.h"

#include <math.h>

enum {
    ROWS = 50,
    COLUMNS = 256,
    COUNT = ROWS * COLUMNS,
};

/* The root mean square of the errors, over that of the weights. */
static double error_of(const float *weights, enum number_format format)
{
    struct error error;
    struct workspace workspace = {pool_create(2, &error)};
    struct host_tensor tensor = {FORMAT_F32, weights, ROWS, COLUMNS};
    quantise(&tensor, format, &workspace);
    double errors = 0;
    double squares = 1e-300;
    for (int i = 0; i < COUNT; i++) {
        uint8_t code = ((const uint8_t *)tensor.data)[i];
        assert_true(code < 1 << format_code_bits(format));
        uint32_t scaling = tensor.quantisation.scalings[i / tensor.quantisation.group];
        errors += pow(code_weight(format, code, scaling) - weights[i], 2);
        squares += pow(weights[i], 2);
    }
    workspace_clear(&workspace);
    free(workspace.blocks.items);
    pool_destroy(workspace.pool);
    return sqrt(errors / squares);
}

/* On such weights llama.cpp's Q4_0 gives 0.086. */
TEST(normal_weights_of_any_size_keep_their_precision)
{
    struct random random = random_stream(1, "weights");
    static float weights[COUNT];
    for (int exponent = -30; exponent <= 15; exponent += 15) {
        for (int i = 0; i < COUNT; i++) {
            weights[i] = ldexpf((float)random_normal(&random), exponent);
        }
        assert_near(error_of(weights, FORMAT_INT4), 0, 0.078);
        assert_near(error_of(weights, FORMAT_INT8), 0, 0.006);
    }
}

TEST(zeros_constants_and_lone_outliers_come_back)
{
    static float weights[COUNT];
    for (int kind = 0; kind < 4; kind++) {
        for (int i = 0; i < COUNT; i++) {
            const float values[] = {0, 0.3F, -5, i % COLUMNS == 7 ? -900.0F : 0};
            weights[i] = values[kind];
        }
        assert_near(error_of(weights, FORMAT_INT4), 0, 2e-5);
        assert_near(error_of(weights, FORMAT_INT8), 0, 2e-5);
    }
}

TEST(what_cannot_be_quantised_is_refused)
{
    struct error error;
    struct model_settings settings = {tiny_folder("{\"intermediate_size\": 48}"), true,
                                      &cpu_backend, .quantise_bits = 8};
    assert_null(model_executor_create(&settings, &error));
    assert_contains(error.message, "multiples of 32, and this model has one of 48");
    settings.folder = tiny_folder("{\"quantization_config\": {\"quant_method\": \"awq\"}}");
    settings.random_weights = false;
    assert_null(model_executor_create(&settings, &error));
    assert_contains(error.message, "is quantised already");
}

TEST(random_weights_get_the_width_that_the_config_names)
{
    struct error error;
    const char *folder = tiny_folder("{\"quantization_config\": {\"quant_method\": \"gptq\"}}");
    struct executor *executor =
        model_executor_create(&(struct model_settings){folder, true, &cpu_backend}, &error);
    assert_non_null(executor);
    assert_contains(executor->description, "int4");
    executor->destroy(executor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(normal_weights_of_any_size_keep_their_precision),
        cmocka_unit_test(zeros_constants_and_lone_outliers_come_back),
        cmocka_unit_test(what_cannot_be_quantised_is_refused),
        cmocka_unit_test(random_weights_get_the_width_that_the_config_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
