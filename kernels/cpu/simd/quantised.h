/* Products with quantised weights. A group's codes are multiplied as they are, and its zero and
 * scale are applied to the sum. Integer codes meet inputs that were rounded to integers, with a
 * scale for each group of each row, so that sum is exact. FP8 codes meet floats.
 *
 * A tile's inputs are [SMALLEST_GROUP columns][TILE_ROWS][input_bits words]. Integers leave the
 * tile's second half free for [group][TILE_ROWS] of struct input_scaling. */
#ifndef WEIR_CPU_SIMD_QUANTISED_H
#define WEIR_CPU_SIMD_QUANTISED_H

#include "kernels/cpu/simd/tile.h"
#include "kernels/quantised.h"

_Static_assert((int)SMALLEST_GROUP == WORD_BITS,
               "so many columns take a word for each of their bits");

struct input_scaling {
    float scale;
    float negated_sum; /* of the integers, for the zero */
};

static inline size_t input_scalings_offset(int32_t columns)
{
    return (size_t)TILE_ROWS * columns / 2;
}

SIMD_INLINE struct input_scaling round_group(const float *values, int32_t count, int bits,
                                             float *target)
{
    const floats rounder = splat(0x1.8p23F);
    /* Keeps the scales, and their products with the weights' scales, clear of subnormals. */
    floats peaks = splat(0x1p-40F);
    for (int32_t i = 0; i < count; i += LANES) {
        peaks = larger((floats)((words)load(values + i) & INT32_MAX), peaks);
    }
    float peak = fold_largest(peaks);
    float largest = (float)((1 << (bits - 1)) - 1);
    floats sums = {0};
    for (int32_t first = 0; first < count; first += SMALLEST_GROUP, target += TILE_ROWS * bits) {
        for (int i = 0; i < SMALLEST_GROUP; i += LANES) {
            floats whole =
                multiply_add(load(values + first + i), splat(largest / peak), rounder) - rounder;
            store_integers(target + i * bits / WORD_BITS, whole, bits);
            sums -= whole;
        }
    }
    return (struct input_scaling){peak * (1 / largest), fold_sum(sums)};
}

SIMD_INLINE void round_row(const float *values, const struct weight_layout *layout, int bits,
                           int32_t row, float *tile)
{
    struct input_scaling *scalings =
        (struct input_scaling *)(tile + input_scalings_offset(layout->columns)) + row;
    for (int32_t first = 0; first < layout->columns; first += layout->group) {
        float *target = tile + (first / SMALLEST_GROUP * TILE_ROWS + row) * bits;
        *scalings = round_group(values + first, layout->group, bits, target);
        scalings += TILE_ROWS;
    }
}

SIMD void fill_quantised_tile(const float *values, const struct weight_layout *layout, int32_t row,
                              float *tile)
{
    if (layout->input_bits == 8) {
        round_row(values, layout, 8, row, tile);
    } else if (layout->input_bits == 16) {
        round_row(values, layout, 16, row, tile);
    } else {
        for (int32_t first = 0; first < layout->columns; first += SMALLEST_GROUP) {
            memcpy(tile + first * TILE_ROWS + row * SMALLEST_GROUP, values + first,
                   SMALLEST_GROUP * sizeof *values);
        }
    }
}

/* The codes that meet one word of input, each as wide as an input. */
SIMD_INLINE floats widen_codes(floats packed, int piece, int code_bits, int input_bits)
{
    if (input_bits == WORD_BITS) {
        integers top = (integers)((words)packed << (WORD_BITS - (piece + 1) * code_bits));
        return (floats)((words)(top >> FP8_SHIFT) & FP8_MASK) * FP8_FACTOR;
    }
    uint32_t ones = UINT32_MAX / ((1U << input_bits) - 1);
    return (floats)((words)packed >> piece * code_bits & ones * ((1U << code_bits) - 1));
}

SIMD_INLINE floats multiply_add_codes(floats codes, floats inputs, floats added, int input_bits)
{
    if (input_bits == 8) {
        return multiply_add_bytes(codes, inputs, added);
    }
    return input_bits == 16 ? multiply_add_shorts(codes, inputs, added)
                            : multiply_add(codes, inputs, added);
}

/* Adds SMALLEST_GROUP columns. */
SIMD_INLINE void tile_add_codes(struct tile *tile, int rows, int code_bits, int input_bits,
                                struct weight_stream *weights, const float *inputs)
{
    int pieces = input_bits / code_bits;
    for (const float *end = inputs + input_bits; inputs < end; inputs += pieces) {
        floats packed_left = load(weights->left);
        floats packed_right = load(weights->right);
        stream_advance(weights);
#pragma GCC unroll 4
        for (int piece = 0; piece < pieces; piece++) {
            floats left = widen_codes(packed_left, piece, code_bits, input_bits);
            floats right = widen_codes(packed_right, piece, code_bits, input_bits);
            FOR_EACH_ROW(row, rows)
            {
                floats input = splat(inputs[row * input_bits + piece]);
                tile->left[row] = multiply_add_codes(left, input, tile->left[row], input_bits);
                tile->right[row] = multiply_add_codes(right, input, tile->right[row], input_bits);
            }
        }
    }
}

/* Adds one register's sums over a group, for each row, to the totals. */
SIMD_INLINE void add_group_sums(const floats *sums, int rows, int input_bits, words scalings,
                                const struct input_scaling *inputs, float *totals)
{
    floats scales = (floats)(scalings & ~(uint32_t)ZERO_MASK);
    floats zeros = __builtin_convertvector((integers)(scalings & ZERO_MASK), floats);
    FOR_EACH_ROW(row, rows)
    {
        floats sum = sums[row];
        if (input_bits < WORD_BITS) {
            sum = __builtin_convertvector(input_bits == 8 ? byte_sums(sum) : (integers)sum, floats);
            sum = multiply_add(zeros, splat(inputs[row].negated_sum), sum) * inputs[row].scale;
        }
        float *total = totals + row * PANEL_WIDTH;
        save(total, multiply_add(sum, scales, load(total)));
    }
}

SIMD_INLINE void sum_codes(const struct weight_layout *layout, int rows, int code_bits,
                           int input_bits, struct weight_stream weights, const float *inputs,
                           float *totals)
{
    const struct input_scaling *input_scalings =
        (const struct input_scaling *)(inputs + input_scalings_offset(layout->columns));
    int32_t group = input_bits == 8 ? SMALLEST_GROUP : layout->group;
    FOR_EACH_ROW(row, 2 * rows)
    {
        save(totals + row * LANES, (floats){0});
    }
    for (int32_t left = layout->columns; left > 0; left -= group) {
        struct tile tile;
        tile_clear(&tile, rows);
        for (int32_t done = 0; done < group; done += SMALLEST_GROUP) {
            tile_add_codes(&tile, rows, code_bits, input_bits, &weights, inputs);
            inputs += TILE_ROWS * input_bits;
        }
        add_group_sums(tile.left, rows, input_bits, (words)load(weights.left), input_scalings,
                       totals);
        add_group_sums(tile.right, rows, input_bits, (words)load(weights.right), input_scalings,
                       totals + LANES);
        stream_advance(&weights);
        input_scalings += TILE_ROWS;
        /* The totals stay in memory. GCC would try registers, of which none are left. */
        __asm__("" ::: "memory");
    }
}

SIMD_INLINE void sum_quantised_tile(const struct weight_layout *layout, int rows,
                                    struct weight_stream weights, const float *inputs, float *sums)
{
    if (layout->input_bits == 8) {
        sum_codes(layout, rows, 4, 8, weights, inputs, sums);
    } else if (layout->format == FORMAT_INT4) {
        sum_codes(layout, rows, 4, 16, weights, inputs, sums);
    } else if (layout->format == FORMAT_INT8) {
        sum_codes(layout, rows, 8, 16, weights, inputs, sums);
    } else {
        sum_codes(layout, rows, 8, WORD_BITS, weights, inputs, sums);
    }
}

#endif
