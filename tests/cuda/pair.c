#include "tests/cuda/pair.h"

#include "kernels/weights.h"

#include <math.h>

enum {
    MAX_FREQUENCIES = 64,
    ORACLE_THREADS = 8,
};

void must_succeed(bool succeeded, const struct error *error)
{
    if (!succeeded) {
        fail_msg("%s", error->message);
    }
}

void pair_create(struct side *pair, const struct model_shape *shape, struct pair_limits limits)
{
    float frequencies[MAX_FREQUENCIES];
    for (size_t i = 0; i < COUNT_OF(frequencies); i++) {
        frequencies[i] = powf(0.8F, (float)i);
    }
    struct backend_settings settings = {.shape = *shape,
                                        .rope_frequencies = frequencies,
                                        .score_scale = 1 / sqrtf((float)shape->head_size),
                                        .max_step_tokens = limits.step_tokens,
                                        .max_step_spans = limits.spans,
                                        .max_context = limits.context,
                                        .threads = device_is_fast() ? ORACLE_THREADS : 1};
    setenv("WEIR_CPU_KERNELS", "portable", 1);
    const struct backend_operations *operations[SIDES] = {&cpu_backend, device_operations()};
    for (int i = 0; i < SIDES; i++) {
        struct error error;
        pair[i] = (struct side){operations[i]->create(&settings, &error)};
        must_succeed(pair[i].backend != NULL, &error);
    }
}

void pair_prepare(struct side *pair, forward_pass forward, int32_t pages)
{
    for (int i = 0; i < SIDES; i++) {
        struct error error;
        struct backend *backend = pair[i].backend;
        must_succeed(backend->operations->prepare(backend, forward, &pair[i], &pages, &error),
                     &error);
    }
}

void pair_destroy(struct side *pair)
{
    for (int i = 0; i < SIDES; i++) {
        pair[i].backend->operations->destroy(pair[i].backend);
    }
}

const struct matrix *side_matrix(struct side *side, const struct host_tensor *parts, int32_t count,
                                 enum product_ending ending)
{
    struct error error;
    const struct matrix *matrix =
        side->backend->operations->matrix_create(side->backend, parts, count, ending, &error);
    must_succeed(matrix != NULL, &error);
    return matrix;
}

const struct vector *side_vector(struct side *side, int32_t length, float center, uint64_t seed)
{
    const struct host_tensor parts[] = {
        {FORMAT_RANDOM, NULL, 1, length / 4, seed, center, 0.5F},
        {FORMAT_RANDOM, NULL, 1, length - length / 4, ~seed, center, 0.5F},
    };
    struct error error;
    const struct vector *vector =
        side->backend->operations->vector_create(side->backend, parts, COUNT_OF(parts), &error);
    must_succeed(vector != NULL, &error);
    return vector;
}

void side_write(struct side *side, enum activation target, const float *values, size_t count)
{
    side->backend->operations->write(side->backend, target, values, count);
}

void side_read(struct side *side, enum activation source, float *values, size_t count)
{
    side->backend->operations->read(side->backend, source, values, count);
}

void side_run(struct side *side, const struct span *spans, int32_t count,
              struct span_result *results)
{
    struct step step = {spans, count};
    for (int32_t i = 0; i < count; i++) {
        step.token_count += spans[i].length;
    }
    struct error error;
    const struct backend_operations *operations = side->backend->operations;
    must_succeed(operations->launch(side->backend, &step, &error) &&
                     operations->collect(side->backend, results, &error),
                 &error);
}

float *random_values(uint64_t seed, size_t count)
{
    struct random random = random_stream(seed, "values");
    float *values = MEMORY_NEW(float, count);
    for (size_t i = 0; i < count; i++) {
        uint16_t bits = format_round_to_bf16((float)random_normal(&random));
        format_widen(FORMAT_BF16, &bits, 1, &values[i]);
    }
    return values;
}

void assert_rows_near(const float *actual, const float *expected, size_t rows, size_t width,
                      double share)
{
    for (size_t first = 0; first < rows * width; first += width) {
        float largest = 0;
        for (size_t i = first; i < first + width; i++) {
            largest = fmaxf(largest, fabsf(expected[i]));
        }
        assert_true(largest > 0);
        for (size_t i = first; i < first + width; i++) {
            if (!(fabsf(actual[i] - expected[i]) <= share * largest)) {
                fail_msg("row %zu of %zu, column %zu of %zu: %g, but the CPU has %g", i / width,
                         rows, i % width, width, actual[i], expected[i]);
            }
        }
    }
}
