/* The kernels that work on whole rows of a quantised matrix, or of its input. */
#include "kernels/cuda/quantised.cuh"
#include "kernels/cuda/quantised_layout.cuh"

constexpr int ROW_THREADS = HALF_TILE_ROWS * WARP_LANES;

static_assert(PAIR_SPAN == CHUNK_VALUES, "a span of weights is one store");

template <number_format FORMAT>
DEVICE_FUNCTION uint4 weight_chunk(const matrix &weights, int row, int column)
{
    const uint32_t *words = code_layout<FORMAT>::word_of(weights, row, column);
    uint32_t scaling = *scaling_of(weights, row, column);
    int index = column / PAIR_SPAN % code_layout<FORMAT>::word_pairs;
    auto pair = [&](int i) { return weight_pair<FORMAT>(words[i * CHUNK_WORDS], index, scaling); };
    return make_uint4(pair(0), pair(1), pair(2), pair(3));
}

/* A block to a half tile, and a warp to each of its rows. */
template <number_format FORMAT>
static __global__ void __launch_bounds__(ROW_THREADS) expand_weights(matrix weights, bf16 *values)
{
    constexpr int batch = 4; /* chunks whose loads are in flight together */
    constexpr int warp_columns = WARP_LANES * CHUNK_VALUES;
    follow_previous_kernel();
    int row = (int)blockIdx.x * HALF_TILE_ROWS + warp_index();
    for (int first = lane_index() * CHUNK_VALUES; first < weights.columns;
         first += batch * warp_columns) {
        uint4 chunks[batch];
#pragma unroll
        for (int i = 0; i < batch; i++) {
            int column = min(first + i * warp_columns, weights.columns - CHUNK_VALUES);
            chunks[i] = weight_chunk<FORMAT>(weights, row, column);
        }
#pragma unroll
        for (int i = 0; i < batch; i++) {
            int column = first + i * warp_columns;
            if (column < weights.columns) {
                *(uint4 *)(values + (size_t)row * weights.columns + column) = chunks[i];
            }
        }
    }
}

template <number_format FORMAT>
static __global__ void __launch_bounds__(ROW_THREADS)
    embed_quantised_rows(const int32_t *tokens, matrix table, float *hidden)
{
    follow_previous_kernel();
    for (int column = (int)threadIdx.x * CHUNK_VALUES; column < table.columns;
         column += ROW_THREADS * CHUNK_VALUES) {
        uint4 chunk = weight_chunk<FORMAT>(table, tokens[blockIdx.x], column);
        float values[CHUNK_VALUES];
        load_chunk(values, (const bf16 *)&chunk);
        store_floats(hidden + (size_t)blockIdx.x * table.columns + column, values);
    }
}

static __global__ void __launch_bounds__(ROW_THREADS) reorder_rows(product_task task, bf16 *output)
{
    follow_previous_kernel();
    size_t start = (size_t)blockIdx.x * task.weights.columns;
    int column = (int)(blockIdx.y * ROW_THREADS + threadIdx.x);
    if (column < task.weights.columns) {
        output[start + column] = task.input[start + task.weights.quantised.inputs[column]];
    }
}

matrix quantised_expand(struct gpu *gpu, const matrix &weights, bf16 *values)
{
    gpu_launch(gpu, FOR_FORMAT(expand_weights, weights),
               {dim3(weights.rows / HALF_TILE_ROWS), ROW_THREADS, 0}, weights, values);
    return {values, weights.rows, weights.columns};
}

void quantised_reorder(struct gpu *gpu, const product_task &task, bf16 *output)
{
    dim3 blocks(task.rows, howmany(task.weights.columns, ROW_THREADS));
    gpu_launch(gpu, reorder_rows, {blocks, ROW_THREADS, 0}, task, output);
}

void quantised_embed(struct gpu *gpu, const int32_t *tokens, const matrix &table, float *hidden,
                     int rows)
{
    gpu_launch(gpu, FOR_FORMAT(embed_quantised_rows, table), {dim3(rows), ROW_THREADS, 0}, tokens,
               table, hidden);
}
