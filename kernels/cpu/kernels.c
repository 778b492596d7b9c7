#include "kernels/cpu/kernels.h"

#include <stdlib.h>
#include <strings.h>

/* The fastest first. */
static const struct cpu_kernels *const all_kernels[] = {
#ifdef __x86_64__
    &avx512_kernels,
    &avx2_kernels,
#endif
    &portable_kernels,
};

void group_widen(const struct weight_layout *layout, const uint32_t *words, size_t stride,
                 float *values)
{
    int bits = format_code_bits(layout->format);
    int codes_in_word = WORD_BITS / bits;
    int32_t word_count = layout->group / codes_in_word;
    uint32_t scaling = words[word_count * stride];
    for (int i = 0; i < codes_in_word; i++) {
        int shift = code_shift(bits, layout->input_bits, i);
        for (int32_t word = 0; word < word_count; word++) {
            uint32_t code = words[word * stride] >> shift & ((1U << bits) - 1);
            values[word * codes_in_word + i] = code_weight(layout->format, code, scaling);
        }
    }
}

static bool fits(const struct cpu_kernels *kernels, const struct model_shape *shape)
{
    int32_t multiple = kernels->size_multiple;
    return shape->hidden % multiple == 0 && shape->intermediate % multiple == 0 &&
           shape->head_size % multiple == 0;
}

const struct cpu_kernels *cpu_kernels_choose(const struct model_shape *shape, struct error *error)
{
    const char *wanted = getenv("WEIR_CPU_KERNELS");
    for (size_t i = 0; i < COUNT_OF(all_kernels); i++) {
        const struct cpu_kernels *kernels = all_kernels[i];
        bool allowed = wanted == NULL || *wanted == '\0' || strcasecmp(wanted, kernels->name) == 0;
        if (allowed && kernels->runs_here() && fits(kernels, shape)) {
            return kernels;
        }
    }
    error_format(error,
                 "WEIR_CPU_KERNELS=%s names no kernels for this processor and model; unset it, or "
                 "try avx512, avx2 or portable",
                 wanted);
    return NULL;
}
