/* Products with quantised weights, of every set of kernels, against the same sums in double
 * precision. */
#include "tests/kernels/rig.h"
#include "tests/support/random_codes.h"

#include <math.h>

enum {
    COLUMNS = 384,
    OUTPUTS = 96,
    ROWS = 27,
};

static const struct model_shape shape = {1, OUTPUTS, 1, 1, 32, COLUMNS, 1, 1e-5F};

static void run_product(struct backend *backend, const void *product)
{
    cpu_backend.multiply(backend, product);
}

static double dot(const struct host_tensor *weights, int32_t row, const float *input)
{
    const struct quantisation *quantisation = &weights->quantisation;
    double sum = 0;
    for (int32_t i = 0; i < COLUMNS; i++) {
        int32_t index = row * COLUMNS + i;
        sum += (double)code_weight(weights->format, ((const uint8_t *)weights->data)[index],
                                   quantisation->scalings[index / quantisation->group]) *
               input[quantisation->inputs != NULL ? quantisation->inputs[i] : i];
    }
    return sum;
}

/* Also shows that a row has the same bits in a batch of any size. */
static void check_sums(const struct host_tensor *weights, const float *input, double tolerance)
{
    struct error error;
    struct backend *backend = rig_create(&shape);
    struct product product = {ACTIVATION_GATED, .output = ACTIVATION_HIDDEN};
    product.matrix = cpu_backend.matrix_create(backend, weights, 1, PRODUCT_STORE, &error);
    rig_prepare(backend, run_product, &product);
    cpu_backend.write(backend, ACTIVATION_GATED, input, ROWS * COLUMNS);
    float all[ROWS * OUTPUTS];
    float some[ROWS * OUTPUTS];
    for (int32_t rows = ROWS; rows > 0; rows -= rows > 13 ? 7 : 1) {
        rig_run(backend, 0, rows);
        float *actual = rows == ROWS ? all : some;
        cpu_backend.read(backend, ACTIVATION_HIDDEN, actual, rows * OUTPUTS);
        assert_memory_equal(actual, all, sizeof(float) * rows * OUTPUTS);
    }
    for (int32_t i = 0; i < ROWS * OUTPUTS; i++) {
        double expected = dot(weights, i % OUTPUTS, input + i / OUTPUTS * COLUMNS);
        assert_near(all[i], expected, tolerance * (1 + fabs(expected)));
    }
    cpu_backend.destroy(backend);
}

static void check_kernels(const struct host_tensor *weights, const float *input, double tolerance)
{
    for (int i = 0; i < RIG_KERNEL_SETS; i++) {
        if (rig_use_kernels(rig_kernel_names[i])) {
            check_sums(weights, input, i == 0 ? MIN(tolerance, 1e-4) : tolerance);
        }
    }
}

TEST(inputs_lose_no_more_than_their_width_explains)
{
    struct random random = random_stream(1, "inputs");
    float *input = rig_random_values(&random, ROWS * COLUMNS);
    for (const struct code_kind *kind = code_kinds; kind < code_kinds + CODE_KINDS; kind++) {
        struct host_tensor weights = random_codes(kind, OUTPUTS, COLUMNS, 1);
        check_kernels(&weights, input, kind->byte_inputs ? 4e-2 : 2e-4);
        random_codes_free(&weights);
    }
    free(input);
}

/* The first row is all zeros, and in the others each group has a size of its own. */
TEST(inputs_that_need_no_rounding_lose_nothing)
{
    struct random random = random_stream(2, "inputs");
    static float input[ROWS * COLUMNS];
    for (int32_t i = COLUMNS; i < ROWS * COLUMNS; i++) {
        input[i] = ldexpf((float)random_between(&random, 0, 2) - 1, -(i / LARGEST_GROUP % 5));
    }
    for (const struct code_kind *kind = code_kinds; kind < code_kinds + CODE_KINDS; kind++) {
        struct host_tensor weights = random_codes(kind, OUTPUTS, COLUMNS, 2);
        check_kernels(&weights, input, 1e-5);
        random_codes_free(&weights);
    }
}

TEST(the_largest_codes_times_the_largest_inputs_do_not_overflow)
{
    static float input[ROWS * COLUMNS];
    for (int32_t i = 0; i < ROWS * COLUMNS; i++) {
        input[i] = i / COLUMNS % 2 == 0 ? 1 : -1;
    }
    for (const struct code_kind *kind = code_kinds; kind->format != FORMAT_FP8; kind++) {
        struct host_tensor weights = random_codes(kind, OUTPUTS, COLUMNS, 3);
        memset((void *)weights.data, (1 << format_code_bits(kind->format)) - 1, OUTPUTS * COLUMNS);
        check_kernels(&weights, input, 1e-4);
        random_codes_free(&weights);
    }
}

TEST(every_fp8_number_widens_exactly)
{
    for (uint32_t code = 0; code <= UINT8_MAX; code++) {
        int exponent = (int)(code >> 3) & 15;
        int fraction = (int)code & 7;
        double size = exponent == 0 ? ldexp(fraction, -9) : ldexp(8 + fraction, exponent - 10);
        assert_near(code_value(FORMAT_FP8, code, 0), code >> 7 ? -size : size, 0);
    }
}

TEST(a_scaling_holds_a_16_bit_scale_exactly)
{
    assert_near(scaling_scale(scaling_pack(-0x1.ffcp-14F, 255)), -0x1.ffcp-14, 0);
    assert_near(scaling_scale(scaling_pack(0x1.fffff8p0F, 0)), 2, 0);
    assert_near(code_weight(FORMAT_INT8, 3, scaling_pack(0.5F, 255)), -126, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inputs_lose_no_more_than_their_width_explains),
        cmocka_unit_test(inputs_that_need_no_rounding_lose_nothing),
        cmocka_unit_test(the_largest_codes_times_the_largest_inputs_do_not_overflow),
        cmocka_unit_test(every_fp8_number_widens_exactly),
        cmocka_unit_test(a_scaling_holds_a_16_bit_scale_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
