/* The ordered product with quantised weights, and the embedding from a quantised table. Both are
 * plain: they read global memory directly, and have not been tuned.
 *
 * A code less its zero is exact in bf16, so tensor cores sum a group without its scale, which is
 * then applied in fp32. A warp takes one tile of weights and up to 32 rows of input. */
#include "kernels/cuda/product_ending.cuh"
#include "kernels/cuda/quantised.cuh"

constexpr int QUANTISED_WARPS = 4;
constexpr int QUANTISED_THREADS = QUANTISED_WARPS * WARP_LANES;
constexpr int ROW_SETS = 4; /* of MMA_COLUMNS rows of input */

/* Four lanes share a row. Each takes eight consecutive columns, four for each of two mma steps.
 * That shuffles the terms of a sum, in the same way for weights and inputs. */
constexpr int LANE_COLUMNS = SMALLEST_GROUP / 4;
constexpr int LANE_PAIRS = LANE_COLUMNS / 2;

/* The codes from `column` on, the first in the lowest bits. */
DEVICE_FUNCTION uint64_t load_codes(const matrix &weights, int row, int column)
{
    size_t index = ((size_t)row * weights.columns + column) / LANE_COLUMNS;
    return weights.quantised.format == FORMAT_INT4
               ? ((const uint32_t *)weights.quantised.codes)[index]
               : ((const uint64_t *)weights.quantised.codes)[index];
}

DEVICE_FUNCTION uint32_t code_at(number_format format, uint64_t codes, int index)
{
    int bits = format_code_bits(format);
    return (uint32_t)(codes >> index * bits) & ((1U << bits) - 1);
}

DEVICE_FUNCTION uint32_t load_scaling(const matrix &weights, int row, int column)
{
    int group = weights.quantised.group;
    return weights.quantised.scalings[(size_t)row * (weights.columns / group) + column / group];
}

DEVICE_FUNCTION void load_weights(uint32_t (&pairs)[LANE_PAIRS], const matrix &weights, int row,
                                  int column, uint32_t scaling)
{
    number_format format = weights.quantised.format;
    uint64_t codes = load_codes(weights, row, column);
#pragma unroll
    for (int i = 0; i < LANE_PAIRS; i++) {
        pairs[i] = pack_bf16(code_value(format, code_at(format, codes, 2 * i), scaling),
                             code_value(format, code_at(format, codes, 2 * i + 1), scaling));
    }
}

/* Past the last row it repeats that one, and those sums are never stored. */
DEVICE_FUNCTION uint4 load_inputs(const product_task &task, int row, int column)
{
    const bf16 *values = task.input + (size_t)min(row, task.rows - 1) * task.weights.columns;
    const int32_t *places = task.weights.quantised.inputs;
    if (places == NULL) {
        return *(const uint4 *)(values + column);
    }
    uint32_t pairs[LANE_PAIRS];
#pragma unroll
    for (int i = 0; i < LANE_PAIRS; i++) {
        pairs[i] = values[places[column + 2 * i]] | (uint32_t)values[places[column + 2 * i + 1]]
                                                        << 16;
    }
    return make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
}

DEVICE_FUNCTION void add_group(float (&totals)[ROW_SETS][4], const product_task &task, int tile,
                               int first_row, int first_column)
{
    const matrix &weights = task.weights;
    int upper_row = sum_feature(tile, 0);
    int lower_row = sum_feature(tile, 2);
    uint32_t scalings[] = {load_scaling(weights, upper_row, first_column),
                           load_scaling(weights, lower_row, first_column)};
    float sums[ROW_SETS][4] = {};
    for (int done = 0; done < weights.quantised.group; done += SMALLEST_GROUP) {
        int column = first_column + done + lane_index() % 4 * LANE_COLUMNS;
        uint32_t upper[LANE_PAIRS];
        uint32_t lower[LANE_PAIRS];
        load_weights(upper, weights, upper_row, column, scalings[0]);
        load_weights(lower, weights, lower_row, column, scalings[1]);
        const uint32_t first[] = {upper[0], lower[0], upper[1], lower[1]};
        const uint32_t second[] = {upper[2], lower[2], upper[3], lower[3]};
#pragma unroll
        for (int set = 0; set < ROW_SETS; set++) {
            int row = first_row + set * MMA_COLUMNS;
            if (row < task.rows) {
                uint4 inputs = load_inputs(task, row + lane_index() / 4, column);
                multiply_add(sums[set], first, inputs.x, inputs.y);
                multiply_add(sums[set], second, inputs.z, inputs.w);
            }
        }
    }
#pragma unroll
    for (int set = 0; set < ROW_SETS; set++) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            totals[set][i] = fmaf(sums[set][i], scaling_scale(scalings[i / 2]), totals[set][i]);
        }
    }
}

static __global__ void __launch_bounds__(QUANTISED_THREADS) quantised_product(product_task task)
{
    follow_previous_kernel();
    int tile = (int)blockIdx.y * QUANTISED_WARPS + warp_index();
    int first_row = (int)blockIdx.x * ROW_SETS * MMA_COLUMNS;
    if (tile * WEIGHT_TILE_ROWS >= task.weights.rows) {
        return;
    }
    float totals[ROW_SETS][4] = {};
    for (int column = 0; column < task.weights.columns; column += task.weights.quantised.group) {
        add_group(totals, task, tile, first_row, column);
    }
#pragma unroll
    for (int set = 0; set < ROW_SETS; set++) {
        float addends[4];
        load_addends(addends, task, tile, first_row + set * MMA_COLUMNS);
        store_sums(totals[set], addends, task, tile, first_row + set * MMA_COLUMNS);
    }
}

static __global__ void __launch_bounds__(QUANTISED_THREADS)
    embed_quantised_rows(const int32_t *tokens, matrix table, float *hidden)
{
    follow_previous_kernel();
    int row = tokens[blockIdx.x];
    number_format format = table.quantised.format;
    for (int column = (int)threadIdx.x; column < table.columns; column += QUANTISED_THREADS) {
        uint32_t code = code_at(format, load_codes(table, row, column), column % LANE_COLUMNS);
        hidden[(size_t)blockIdx.x * table.columns + column] =
            code_weight(format, code, load_scaling(table, row, column));
    }
}

void quantised_multiply(struct gpu *gpu, const product_task &task)
{
    dim3 blocks(howmany(task.rows, ROW_SETS * MMA_COLUMNS),
                howmany(task.weights.rows, QUANTISED_WARPS * WEIGHT_TILE_ROWS));
    gpu_launch(gpu, quantised_product, {blocks, QUANTISED_THREADS, 0}, task);
}

void quantised_embed(struct gpu *gpu, const int32_t *tokens, const matrix &table, float *hidden,
                     int rows)
{
    gpu_launch(gpu, embed_quantised_rows, {dim3(rows), QUANTISED_THREADS, 0}, tokens, table,
               hidden);
}
