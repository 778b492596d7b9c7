/* What the codes of quantised weights mean, the same on every back end.
 *
 * Consecutive columns of a row form a group. A weight is (code - zero) * scale, with the zero and
 * the scale of its group. An FP8 code is an E4M3 number, and its zero is 0. */
#ifndef WEIR_KERNELS_QUANTISED_H
#define WEIR_KERNELS_QUANTISED_H

#include "kernels/backend.h"
#include "kernels/noise.h"

#include <string.h>

enum {
    /* Kernels take this many columns at a time, so a group is a multiple of it. */
    SMALLEST_GROUP = 32,
    /* A group's sum of 8-bit codes times 16-bit inputs must fit in 31 bits. */
    LARGEST_GROUP = 128,
    /* The zero lies in the last byte of the scale, a float. What is left holds any fp16 or bf16
     * scale exactly, and an fp32 one to 16 bits. */
    ZERO_MASK = 0xFF,
};

/* An E4M3 code at the top of a word, shifted right with its sign and masked, is a float that is too
 * small by the difference of the two formats' biases. */
#define FP8_SHIFT 4
#define FP8_MASK 0x87F00000U
#define FP8_FACTOR 0x1p120F

static inline HOST_AND_DEVICE bool format_is_quantised(enum number_format format)
{
    return format >= FORMAT_INT4;
}

static inline HOST_AND_DEVICE int format_code_bits(enum number_format format)
{
    return format == FORMAT_INT4 ? 4 : 8;
}

static inline HOST_AND_DEVICE float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The largest power of two, up to the largest group, that divides `columns`. */
static inline int32_t group_dividing(int32_t columns)
{
    return MIN(columns & -columns, (int32_t)LARGEST_GROUP);
}

static inline uint32_t scaling_pack(float scale, uint32_t zero)
{
    uint32_t bits;
    memcpy(&bits, &scale, sizeof bits);
    return ((bits + ZERO_MASK / 2) & ~(uint32_t)ZERO_MASK) | zero;
}

static inline HOST_AND_DEVICE float scaling_scale(uint32_t scaling)
{
    return float_from_bits(scaling & ~(uint32_t)ZERO_MASK);
}

/* The weight before its scale, which bf16 holds exactly. */
static inline HOST_AND_DEVICE float code_value(enum number_format format, uint32_t code,
                                               uint32_t scaling)
{
    if (format == FORMAT_FP8) {
        return float_from_bits((uint32_t)((int32_t)(code << 24) >> FP8_SHIFT) & FP8_MASK) *
               FP8_FACTOR;
    }
    return (float)((int32_t)code - (int32_t)(scaling & ZERO_MASK));
}

static inline HOST_AND_DEVICE float code_weight(enum number_format format, uint32_t code,
                                                uint32_t scaling)
{
    return code_value(format, code, scaling) * scaling_scale(scaling);
}

#endif
