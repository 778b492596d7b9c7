#include "tests/kernels/rig.h"

#include "kernels/cpu/kernels.h"

#include <math.h>

const char *const rig_kernel_names[RIG_KERNEL_SETS] = {"portable", "avx2", "avx512"};

bool rig_use_kernels(const char *name)
{
    struct error error;
    setenv("WEIR_CPU_KERNELS", name, 1);
    return cpu_kernels_choose(&(struct model_shape){0}, &error) != NULL;
}

struct backend *rig_create(const struct model_shape *shape)
{
    float frequencies[MAX_HEAD_SIZE / 2];
    for (size_t i = 0; i < COUNT_OF(frequencies); i++) {
        frequencies[i] = powf(0.8F, (float)i);
    }
    struct backend_settings settings = {.shape = *shape,
                                        .rope_frequencies = frequencies,
                                        .score_scale = 1 / sqrtf((float)shape->head_size),
                                        .max_step_tokens = RIG_STEP_TOKENS,
                                        .max_step_spans = 1,
                                        .threads = 1};
    struct error error;
    struct backend *backend = cpu_backend.create(&settings, &error);
    assert_non_null(backend);
    return backend;
}

void rig_prepare(struct backend *backend, forward_pass forward, const void *network)
{
    struct error error;
    int32_t pages = RIG_PAGES;
    assert_true(cpu_backend.prepare(backend, forward, network, &pages, &error));
}

void rig_run(struct backend *backend, int32_t position, int32_t length)
{
    int32_t tokens[RIG_STEP_TOKENS] = {0};
    int32_t pages[RIG_PAGES];
    for (int32_t i = 0; i < RIG_PAGES; i++) {
        pages[i] = RIG_PAGES - 1 - i;
    }
    struct span span = {.position = position, .length = length, .tokens = tokens, .pages = pages};
    struct span_result result;
    struct error error;
    assert_true(cpu_backend.launch(backend, &(struct step){&span, 1, length}, &error));
    assert_true(cpu_backend.collect(backend, &result, &error));
}

float *rig_random_values(struct random *random, size_t count)
{
    float *values = MEMORY_NEW(float, count);
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)random_normal(random);
    }
    return values;
}
