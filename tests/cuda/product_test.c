/* Products against the CPU's, and the same bits from each of the kernels that compute them. */
#include "tests/cuda/pair.h"
#include "tests/support/random_codes.h"

#include <math.h>

enum {
    ORACLE_ROWS = 140, /* two blocks of the tiled kernel */
    GATED_ROWS = 480,  /* nearly two tiles of the gated kernel */
    MOST_ROWS = 2816,  /* two bands of its tiles, in a real model */
};

#define TOLERANCE 0.02

/* cuBLASLt, then the streaming kernel with a norm before it, and with the norm fused. */
static const int32_t row_counts[] = {ORACLE_ROWS, 17, 13, 3, 2, 1};

static size_t width_of(const struct model_shape *shape, enum activation activation)
{
    const int32_t widths[] = {
        [ACTIVATION_HIDDEN] = shape->hidden,
        [ACTIVATION_QKV] = (shape->heads + 2 * shape->kv_heads) * shape->head_size,
        [ACTIVATION_ATTENTION] = shape->heads * shape->head_size,
        [ACTIVATION_GATED] = shape->intermediate,
    };
    return widths[activation];
}

static void multiply(struct backend *backend, const void *side)
{
    backend->operations->multiply(backend, &((const struct side *)side)->product);
}

/* Without a `kind`, the weights are in bf16. */
static void load(struct side *pair, const struct model_shape *shape, struct product product,
                 bool biased, int32_t rows, const struct code_kind *kind)
{
    int32_t inputs = (int32_t)width_of(shape, product.input);
    int32_t outputs = (int32_t)width_of(shape, product.output);
    bool gated = product.ending == PRODUCT_SWIGLU;
    float spread = sqrtf(3 / (float)inputs);
    struct host_tensor parts[] = {
        {FORMAT_RANDOM, NULL, gated ? outputs : 16, inputs, 1, 0, spread},
        {FORMAT_RANDOM, NULL, gated ? outputs : outputs - 16, inputs, 2, 0, spread},
    };
    for (size_t i = 0; kind != NULL && i < COUNT_OF(parts); i++) {
        parts[i] = random_codes(kind, parts[i].rows, inputs, i);
    }
    pair_create(pair, shape, (struct pair_limits){rows, 1, rows});
    for (struct side *side = pair; side < pair + SIDES; side++) {
        side->product = product;
        side->product.matrix = side_matrix(side, parts, COUNT_OF(parts), product.ending);
        side->product.norm =
            product.input == ACTIVATION_HIDDEN ? side_vector(side, inputs, 1, 3) : NULL;
        side->product.bias = biased ? side_vector(side, outputs, 0, 4) : NULL;
    }
    pair_prepare(pair, multiply, howmany(rows, KV_PAGE_TOKENS));
    random_codes_free(&parts[0]);
    random_codes_free(&parts[1]);
}

static void run_rows(struct side *side, int32_t rows)
{
    static const int32_t zeros[MOST_ROWS];
    struct span span = {.length = rows, .prompt_length = rows, .tokens = zeros, .pages = zeros};
    struct span_result result;
    side_run(side, &span, 1, &result);
}

/* The output starts with values of its own, which only PRODUCT_ADD may let through. */
static float *compute(struct side *side, const struct model_shape *shape, int32_t rows)
{
    size_t input_count = rows * width_of(shape, side->product.input);
    size_t output_count = rows * width_of(shape, side->product.output);
    float *input = random_values(1, input_count);
    float *output = random_values(2, output_count);
    side_write(side, side->product.input, input, input_count);
    side_write(side, side->product.output, output, output_count);
    run_rows(side, rows);
    side_read(side, side->product.output, output, output_count);
    free(input);
    return output;
}

static void assert_same_bits(struct side *side, const struct model_shape *shape, int32_t rows,
                             const float *expected)
{
    float *actual = compute(side, shape, rows);
    assert_memory_equal(actual, expected,
                        rows * width_of(shape, side->product.output) * sizeof *actual);
    free(actual);
}

static void check_rows(const struct model_shape *shape, struct product product, bool biased,
                       int32_t rows)
{
    struct side pair[SIDES];
    bool asked_for = getenv("WEIR_CUDA_NO_LIBRARY") != NULL;
    setenv("WEIR_CUDA_NO_LIBRARY", "1", 1);
    load(pair, shape, product, biased, rows, NULL);
    if (!asked_for) {
        unsetenv("WEIR_CUDA_NO_LIBRARY");
    }
    float *expected = compute(&pair[ORACLE], shape, ORACLE_ROWS);
    float *tiled = compute(&pair[DEVICE], shape, rows);
    assert_rows_near(tiled, expected, ORACLE_ROWS, width_of(shape, product.output), TOLERANCE);
    pair_destroy(pair);

    load(pair, shape, product, biased, rows, NULL);
    if (rows > ORACLE_ROWS) {
        assert_same_bits(&pair[DEVICE], shape, rows, tiled);
    }
    for (size_t i = 0; i < COUNT_OF(row_counts); i++) {
        assert_same_bits(&pair[DEVICE], shape, row_counts[i], tiled);
    }
    pair_destroy(pair);
    free(expected);
    free(tiled);
}

static void check_product(const struct model_shape *shape, struct product product, bool biased)
{
    check_rows(shape, product, biased, ORACLE_ROWS);
}

static const struct product qkv = {.input = ACTIVATION_HIDDEN, .output = ACTIVATION_QKV};
static const struct product gate_and_up = {
    .input = ACTIVATION_HIDDEN, .ending = PRODUCT_SWIGLU, .output = ACTIVATION_GATED};
static const struct product down = {
    .input = ACTIVATION_GATED, .ending = PRODUCT_ADD, .output = ACTIVATION_HIDDEN};

#define SHAPE(hidden, heads, kv_heads, head_size, intermediate) \
    (&(struct model_shape){1, hidden, heads, kv_heads, head_size, intermediate, 16, 1e-5F})

TEST(a_norm_and_a_bias)
{
    check_product(SHAPE(272, 1, 1, 64, 16), qkv, true);
}

TEST(swiglu_over_more_stages_than_the_ring_holds)
{
    check_product(SHAPE(1040, 1, 1, 64, 96), gate_and_up, false);
}

TEST(swiglu_in_tiles_that_end_short_on_every_side)
{
    check_rows(SHAPE(272, 1, 1, 64, 496), gate_and_up, false, GATED_ROWS);
}

TEST(a_long_sum_added_to_the_residual_stream)
{
    check_product(SHAPE(32, 1, 1, 64, 3600), down, false);
}

TEST(an_odd_number_of_tiles)
{
    check_product(SHAPE(176, 1, 1, 64, 48), down, false);
}

TEST(the_widest_norms)
{
    check_product(SHAPE(2064, 1, 1, 64, 16), gate_and_up, false);
    check_product(SHAPE(8192, 1, 1, 64, 16), gate_and_up, false);
}

static void check_quantised(const struct model_shape *shape, struct product product,
                            const struct code_kind *kind)
{
    const int32_t two_blocks = 40; /* of the streaming kernel; for the most rows it is expanded */
    struct side pair[SIDES];
    load(pair, shape, product, product.ending == PRODUCT_STORE, ORACLE_ROWS, kind);
    float *expected = compute(&pair[ORACLE], shape, two_blocks);
    float *actual = compute(&pair[DEVICE], shape, ORACLE_ROWS);
    assert_rows_near(actual, expected, two_blocks, width_of(shape, product.output), TOLERANCE);
    assert_same_bits(&pair[DEVICE], shape, two_blocks, actual);
    for (size_t i = 1; i < COUNT_OF(row_counts); i++) {
        assert_same_bits(&pair[DEVICE], shape, row_counts[i], actual);
    }
    pair_destroy(pair);
    free(expected);
    free(actual);
}

TEST(every_kind_of_quantised_weights)
{
    const struct product *products[] = {&qkv, &gate_and_up, &down};
    for (size_t i = 0; i < CODE_KINDS; i++) {
        bool is_down = products[i % COUNT_OF(products)] == &down;
        check_quantised(SHAPE(is_down ? 80 : 256, 1, 1, 64, is_down ? 256 : 48),
                        *products[i % COUNT_OF(products)], &code_kinds[i]);
    }
}

TEST(quantised_weights_that_outlast_the_ring_and_end_inside_a_piece)
{
    check_quantised(SHAPE(368, 1, 1, 64, 2336), down, &code_kinds[0]);
}

TEST(the_sizes_of_real_models)
{
    if (!device_is_fast()) {
        skip();
    }
    const struct model_shape *shapes[] = {SHAPE(4096, 32, 8, 128, 14336),
                                          SHAPE(896, 14, 2, 64, 4864)};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        check_product(shapes[i], qkv, i % 2 == 1);
        check_rows(shapes[i], gate_and_up, false, MOST_ROWS);
        check_product(shapes[i], down, false);
        check_quantised(shapes[i], down, &code_kinds[1 + i]);
        check_quantised(shapes[i], gate_and_up, &code_kinds[4 * i]);
    }
}

static void embed(struct backend *backend, const void *side)
{
    backend->operations->embed(backend, ((const struct side *)side)->product.matrix);
}

/* The table's rows come back as they were loaded, and here every format holds them exactly. */
TEST(every_format_loads_from_any_address)
{
    enum {
        WIDTH = 16,
        ROWS = 3
    };
    static const struct __attribute__((packed)) {
        char misaligns;
        uint16_t bf16[WIDTH];
        uint16_t f16[WIDTH];
        float f32[WIDTH];
    } file = {0, {0x3F80, 0xC0A0, 0x3C01}, {0x3C00, 0xC500, 0x0001, 0x7800}, {1.5F, -0x1p-20F, 3}};
    const char *bytes = (const char *)&file + 1;
    const struct host_tensor parts[ROWS] = {{FORMAT_BF16, bytes, 1, WIDTH},
                                            {FORMAT_F16, bytes + 2 * WIDTH, 1, WIDTH},
                                            {FORMAT_F32, bytes + 4 * WIDTH, 1, WIDTH}};
    struct side pair[SIDES];
    pair_create(pair, &(struct model_shape){1, WIDTH, 1, 1, 64, 16, ROWS, 0},
                (struct pair_limits){ROWS, 1, ROWS});
    for (int i = 0; i < SIDES; i++) {
        pair[i].product.matrix = side_matrix(&pair[i], parts, ROWS, PRODUCT_STORE);
    }
    pair_prepare(pair, embed, 1);
    const struct span span = {
        .length = ROWS, .tokens = (int32_t[]){2, 0, 1}, .pages = (int32_t[]){0}};
    float hidden[SIDES][ROWS * WIDTH];
    for (int i = 0; i < SIDES; i++) {
        side_run(&pair[i], &span, 1, &(struct span_result){0});
        side_read(&pair[i], ACTIVATION_HIDDEN, hidden[i], COUNT_OF(hidden[i]));
    }
    assert_rows_near(hidden[DEVICE], hidden[ORACLE], ROWS, WIDTH, 0);
    pair_destroy(pair);
}

int main(void)
{
    device_operations();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_norm_and_a_bias),
        cmocka_unit_test(swiglu_over_more_stages_than_the_ring_holds),
        cmocka_unit_test(swiglu_in_tiles_that_end_short_on_every_side),
        cmocka_unit_test(a_long_sum_added_to_the_residual_stream),
        cmocka_unit_test(an_odd_number_of_tiles),
        cmocka_unit_test(the_widest_norms),
        cmocka_unit_test(every_kind_of_quantised_weights),
        cmocka_unit_test(quantised_weights_that_outlast_the_ring_and_end_inside_a_piece),
        cmocka_unit_test(the_sizes_of_real_models),
        cmocka_unit_test(every_format_loads_from_any_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
