/* Where the codes of a quantised matrix lie on the device, and how they become weights.
 *
 * A weight is its code less its zero, times its scale in bf16, rounded to bf16. So a product with
 * the codes has the same bits as one with the matrix of those weights.
 *
 * Each half tile lies by itself, in pieces of one chunk for each lane. A lane's chunk holds its
 * share of multiply_add's `a` for consecutive steps: a pair of codes in every PAIR_SPAN columns.
 * The two lie at the same place in the halves of a word, as they will in bf16. */
#ifndef WEIR_CUDA_QUANTISED_LAYOUT_CUH
#define WEIR_CUDA_QUANTISED_LAYOUT_CUH

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/weights.cuh"

constexpr int PIECE_BYTES = WARP_LANES * CHUNK_BYTES;
constexpr int CHUNK_WORDS = CHUNK_BYTES / sizeof(uint32_t);
constexpr int ROW_LANES = WARP_LANES / HALF_TILE_ROWS;
constexpr int PAIR_SPAN = 2 * ROW_LANES;

template <number_format FORMAT> struct code_layout {
    static constexpr int bits = FORMAT == FORMAT_INT4 ? 4 : 8;
    static constexpr int word_pairs = 16 / bits;
    static constexpr int piece_pairs = CHUNK_WORDS * word_pairs;
    static constexpr int piece_columns = piece_pairs * PAIR_SPAN;

    static __host__ __device__ size_t half_tile_pieces(const matrix &weights)
    {
        return howmany(weights.columns, piece_columns);
    }

    /* The word with the row's first pair of codes from `column` on, a multiple of PAIR_SPAN. The
     * other pairs of that span are each a chunk further. */
    DEVICE_FUNCTION uint32_t *word_of(const matrix &weights, unsigned row, unsigned column)
    {
        size_t piece = row / HALF_TILE_ROWS * half_tile_pieces(weights) + column / piece_columns;
        return weights.quantised.codes +
               (piece * WARP_LANES + row % HALF_TILE_ROWS * ROW_LANES) * CHUNK_WORDS +
               column % piece_columns / (word_pairs * PAIR_SPAN);
    }
};

/* Those of a half tile's rows lie together, group after group. */
DEVICE_FUNCTION uint32_t *scaling_of(const matrix &weights, unsigned row, unsigned column)
{
    int shift = weights.quantised.group_shift;
    size_t group = (size_t)(row / HALF_TILE_ROWS) * (weights.columns >> shift) + (column >> shift);
    return weights.quantised.scalings + group * HALF_TILE_ROWS + row % HALF_TILE_ROWS;
}

/* Seven bits under this exponent are the bf16 number 128 plus those bits. */
constexpr float CODE_BASE = 128.0F;
constexpr uint32_t PAIR_OF_BASES = 0x43004300;
constexpr uint32_t PAIR_OF_ONES = 0x3F803F80;
constexpr uint32_t PAIR_OF_SIGNS = 0x80008000;

/* The scale, and what weight_pair adds to take away the zero. */
template <number_format FORMAT> DEVICE_FUNCTION uint32_t device_scaling(uint32_t scaling)
{
    float zero = (float)(scaling & ZERO_MASK);
    return pack_bf16(scaling_scale(scaling),
                     (FORMAT == FORMAT_INT4 ? -CODE_BASE : CODE_BASE) - zero);
}

/* Pair `index` of a word. Only the last step rounds. */
template <number_format FORMAT>
DEVICE_FUNCTION uint32_t weight_pair(uint32_t word, int index, uint32_t scaling)
{
    uint32_t codes = word >> index * code_layout<FORMAT>::bits;
    uint32_t values;
    if constexpr (FORMAT == FORMAT_INT4) {
        values = pairs_multiply_add(mask_and_flip<0x000F000F, PAIR_OF_BASES>(codes), PAIR_OF_ONES,
                                    second_twice(scaling));
    } else if constexpr (FORMAT == FORMAT_INT8) {
        /* The top bit becomes -128 if it is set, and else -256. */
        values = pairs_multiply_add(mask_and_flip<0x007F007F, PAIR_OF_BASES>(codes), PAIR_OF_ONES,
                                    mask_and_flip<0x00800080, 0xC380C380>(codes));
        values = pairs_multiply_add(values, PAIR_OF_ONES, second_twice(scaling));
    } else {
        constexpr uint32_t pair_of_fp8_factors = 0x7B807B80;
        values = (codes << 8 & PAIR_OF_SIGNS) | (codes << (8 - FP8_SHIFT) & 0x07F007F0);
        values = pairs_multiply_add(values, pair_of_fp8_factors, PAIR_OF_SIGNS);
    }
    return pairs_multiply_add(values, first_twice(scaling), PAIR_OF_SIGNS);
}

/* The function NAME<FORMAT> for the format of these weights. */
#define FOR_FORMAT(NAME, weights)                                    \
    ((weights).quantised.format == FORMAT_INT4   ? NAME<FORMAT_INT4> \
     : (weights).quantised.format == FORMAT_INT8 ? NAME<FORMAT_INT8> \
                                                 : NAME<FORMAT_FP8>)

#endif
