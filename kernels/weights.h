/* Reads weights on the host, in any of their formats. */
#ifndef WEIR_KERNELS_WEIGHTS_H
#define WEIR_KERNELS_WEIGHTS_H

#include "kernels/quantised.h"

enum {
    BF16_MISSING_BITS = 16 /* of a float */
};

/* Bytes for each value on the host. FORMAT_RANDOM has no data, and takes none. */
size_t format_size(enum number_format format);

/* Converts exactly. `data` need not be aligned, and `format` is bf16, fp16 or fp32. */
void format_widen(enum number_format format, const void *data, size_t count, float *values);

/* Whether no value is NaN or infinite, on the same terms. */
bool format_all_finite(enum number_format format, const void *data, size_t count);

/* To the nearest, with ties to even. */
static inline uint16_t format_round_to_bf16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t odd = (bits >> BF16_MISSING_BITS) & 1;
    return (uint16_t)((bits + UINT16_MAX / 2 + odd) >> BF16_MISSING_BITS);
}

/* Element `index` of a FORMAT_RANDOM tensor, in bf16. */
static inline uint16_t host_tensor_random(const struct host_tensor *tensor, size_t index)
{
    return format_round_to_bf16(random_weight(tensor->seed, index, tensor->center, tensor->spread));
}

/* Fills values[columns], for a tensor that is not quantised. Random weights come rounded to bf16.
 */
void host_tensor_read_row(const struct host_tensor *tensor, int32_t row, float *values);

#endif
