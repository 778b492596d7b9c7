/* The SIMD kernels, written once. Each instruction set includes this file after it has defined:
 *
 *   LANES, TILE_ROWS    floats in a register; rows whose sums fit the registers, at two to a row
 *   FOR_EACH_ROW_COUNT  applies a macro to each number from 1 to TILE_ROWS
 *   splat, multiply_add, load_f16, store_f16
 *   larger, smaller     which give their second argument when either is NaN
 *   fold_largest, fold_sum   of the lanes, in any fixed order
 *   store_integers      whole numbers, as 8 or 16 bits each
 *   multiply_add_shorts adds two products of 16-bit integers to each lane
 *   multiply_add_bytes  adds four of a nibble and a signed byte, up to eight times; byte_sums then
 *                       gives the lanes' sums
 *   round_to_bf16_pairs and multiply_add_bf16_pairs, if SIMD_HAS_BF16_PRODUCT
 */
#ifndef WEIR_CPU_SIMD_KERNELS_H
#define WEIR_CPU_SIMD_KERNELS_H

#include "kernels/cpu/simd/attention.h"
#include "kernels/cpu/simd/product.h"
#include "kernels/cpu/simd/rows.h"

static int32_t weights_at_once(const struct weight_layout *layout)
{
    if (format_is_quantised(layout->format)) {
        return LANES * WORD_BITS / layout->input_bits;
    }
    return SIMD_HAS_BF16_PRODUCT && layout->format == FORMAT_BF16 ? 2 * LANES : LANES;
}

const struct cpu_kernels SIMD_KERNELS = {
    .name = SIMD_NAME,
    .runs_here = runs_here,
    .size_multiple = PANEL_WIDTH,
    .panel_width = PANEL_WIDTH,
    .bf16_run = 2,
    .tile_rows = TILE_ROWS,
    .kv_value_size = sizeof(uint16_t),
    .weights_at_once = weights_at_once,
    .random_row = random_row,
    .sum_of_squares = sum_of_squares,
    .scale = scale,
    .blend = blend,
    .fill_tile = fill_tile,
    .multiply = multiply,
    .rotate = rotate,
    .store = store,
    .attend = attend,
    .maximum = maximum,
    .exponentials = exponentials,
    .weight_above = weight_above,
};

#endif
