/* What only the emulator can arrange: other cards, a cuBLASLt that misbehaves, and failures. */
#include "tests/cuda/answers.h"
#include "tests/cuda/emulator/emulator.h"
#include "tests/cuda/pair.h"

enum {
    STEP_TOKENS = 48,
};

static const struct prompts prompts = {1, 40, 1};

static int reset(void **state UNUSED)
{
    emulator_reset();
    return 0;
}

static struct model_settings tiny_settings(void)
{
    struct model_settings settings =
        answers_settings(answers_tiny_model("qwen2"), device_operations(), prompts, STEP_TOKENS);
    settings.use_graphs = true;
    return settings;
}

static bool generate(const struct model_settings *settings, struct answer *answer,
                     struct error *error)
{
    return answers_generate(settings, prompts, (struct schedule){1, STEP_TOKENS, true}, answer,
                            error);
}

/* Returns the emulator's counts for the run on `changed`. */
static struct emulator assert_same_answer_on(struct emulator changed, int32_t gpu)
{
    struct model_settings settings = tiny_settings();
    struct answer answers[2];
    struct error error;
    emulator_reset();
    must_succeed(generate(&settings, &answers[0], &error), &error);
    assert_int_equal(emulator.graph_launches, ANSWER_TOKENS - 1);
    emulator = changed;
    settings.gpu = gpu;
    must_succeed(generate(&settings, &answers[1], &error), &error);
    assert_memory_equal(&answers[0], &answers[1], sizeof answers[0]);
    return emulator;
}

TEST(an_sm_80_card_prefetches_in_place_of_starting_early)
{
    struct emulator older = emulator;
    older.capability = 8;
    long of_pages_alone = assert_same_answer_on(emulator, 0).prefetches;
    assert_true(assert_same_answer_on(older, 1).prefetches > of_pages_alone);
}

TEST(an_old_driver_starts_no_kernel_early)
{
    emulator.driver_version = 12020;
    assert_same_answer_on(emulator, 0);
}

TEST(one_short_stream_takes_five_kernels_a_layer)
{
    enum {
        AROUND_THE_LAYERS = 6, /* start, embedding, head, and three that sample */
    };
    assert_int_equal(assert_same_answer_on(emulator, 0).graph_kernels, 2 * 5 + AROUND_THE_LAYERS);
}

TEST(only_sm_90_fuses_swiglu_and_only_in_full_tiles)
{
    const struct {
        int capability;
        int32_t step_tokens;
        long fused;
    } cases[] = {{9, 256, 1}, {9, 160, 0}, {8, 256, 0}};
    const struct prompts long_prompt = {1, 256, 1};
    const char *folder = answers_model("llama", (struct model_shape){2, 16, 1, 1, 64, 256, 61});
    struct answer answers[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        emulator_reset();
        emulator.capability = cases[i].capability;
        struct model_settings settings =
            answers_settings(folder, device_operations(), long_prompt, 256);
        struct error error;
        must_succeed(answers_generate(&settings, long_prompt,
                                      (struct schedule){1, cases[i].step_tokens}, &answers[i],
                                      &error),
                     &error);
        assert_int_equal(emulator.cluster_launches, cases[i].fused);
        assert_memory_equal(&answers[i], &answers[0], sizeof answers[0]);
    }
}

TEST(an_algorithm_that_splits_sums_is_passed_over)
{
    enum {
        TRIALS = 5 * 2,         /* shapes with the head's, at 32 and 48 rows */
        LAYER_PRODUCTS = 4 + 1, /* after the last attention, one row goes on */
    };
    emulator.library = LIBRARY_FIRST_CHOICE_SPLITS;
    assert_int_equal(assert_same_answer_on(emulator, 0).library_products,
                     2 * TRIALS + LAYER_PRODUCTS);
}

TEST(a_size_that_differs_costs_only_that_size)
{
    enum {
        TRIALS = 5 * 3,         /* shapes: once at 32 rows, and both algorithms at 48 */
        LAYER_PRODUCTS = 4 + 1, /* after the last attention, one row goes on */
    };
    emulator.library = LIBRARY_SPLITS_ABOVE_32;
    assert_int_equal(assert_same_answer_on(emulator, 0).library_products, TRIALS);

    emulator.library_products = 0;
    struct model_settings settings = tiny_settings();
    struct error error;
    must_succeed(
        answers_generate(&settings, prompts, (struct schedule){1, 32}, &(struct answer){0}, &error),
        &error);
    assert_int_equal(emulator.library_products, TRIALS + LAYER_PRODUCTS);
}

TEST(a_fallback_from_the_library_is_in_the_description)
{
    struct model_settings settings = tiny_settings();
    assert_false(answers_fall_back(&settings));
    emulator.library = LIBRARY_SPLITS_ABOVE_32;
    assert_true(answers_fall_back(&settings));
}

/* The emulator ends the test if memory is left over. */
TEST(a_failure_at_any_call_is_reported)
{
    enum {
        STRIDE = 7
    };
    struct model_settings settings = tiny_settings();
    struct answer answer;
    struct error error;
    emulator_reset();
    must_succeed(generate(&settings, &answer, &error), &error);
    long last_wait = emulator.calls - 2; /* only destroy's two calls come after it */
    for (long call = last_wait; call > 0; call -= STRIDE) {
        emulator_reset();
        emulator.failing_call = call;
        assert_false(generate(&settings, &answer, &error));
        assert_contains(error.message, "GPU 0: ");
        assert_contains(error.message, " failed while ");
    }
}

static void assert_refused(struct model_settings settings, const char *part)
{
    struct error error;
    assert_null(model_executor_create(&settings, &error));
    assert_contains(error.message, part);
}

TEST(what_will_not_do_is_refused_by_name)
{
    struct model_settings settings = tiny_settings();
    settings.gpu = 2;
    assert_refused(settings, "GPU 2: CUDA failed while selecting the device");
    settings.gpu = 0;
    settings.kv_tokens = 1 << 20;
    assert_refused(settings, "does not fit; use --kv-tokens");
    emulator.memory_bytes = 4 * KIB;
    assert_refused(settings, "more needed for the weights");
    emulator.capability = 7;
    assert_refused(settings, "compute capability 7.0");

    struct error error;
    struct backend_settings odd = {.shape = {1, 64, 1, 1, 96, 64, 64}};
    assert_null(device_operations()->create(&odd, &error));
    assert_contains(error.message, "head size of 64 or 128, not 96");
}

TEST(replicas_on_one_device_get_pools_of_about_one_size)
{
    struct model_settings settings = tiny_settings();
    settings.kv_tokens = 0;
    emulator.memory_bytes = 528 * MIB;
    struct executor *replicas[2];
    for (int i = 0; i < 2; i++) {
        struct error error;
        settings.replicas_to_come = 1 - i;
        replicas[i] = model_executor_create(&settings, &error);
        assert_non_null(replicas[i]);
    }
    assert_in_range(replicas[0]->pages, 800, 1000); /* of 8 KiB, with 16 MiB to share */
    assert_in_range(replicas[1]->pages, 800, 1000);
    replicas[0]->destroy(replicas[0]);
    replicas[1]->destroy(replicas[1]);
}

TEST(steps_allocate_no_device_memory)
{
    struct model_settings settings = tiny_settings();
    struct error error;
    struct executor *executor = model_executor_create(&settings, &error);
    assert_non_null(executor);
    executor->destroy(executor);
    long to_start = emulator.device_allocations;
    must_succeed(generate(&settings, &(struct answer){0}, &error), &error);
    assert_int_equal(emulator.device_allocations, 2 * to_start);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(an_sm_80_card_prefetches_in_place_of_starting_early, reset),
        cmocka_unit_test_teardown(an_old_driver_starts_no_kernel_early, reset),
        cmocka_unit_test_teardown(one_short_stream_takes_five_kernels_a_layer, reset),
        cmocka_unit_test_teardown(only_sm_90_fuses_swiglu_and_only_in_full_tiles, reset),
        cmocka_unit_test_teardown(an_algorithm_that_splits_sums_is_passed_over, reset),
        cmocka_unit_test_teardown(a_size_that_differs_costs_only_that_size, reset),
        cmocka_unit_test_teardown(a_fallback_from_the_library_is_in_the_description, reset),
        cmocka_unit_test_teardown(a_failure_at_any_call_is_reported, reset),
        cmocka_unit_test_teardown(what_will_not_do_is_refused_by_name, reset),
        cmocka_unit_test_teardown(replicas_on_one_device_get_pools_of_about_one_size, reset),
        cmocka_unit_test_teardown(steps_allocate_no_device_memory, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
