/* The ordered product for any number of rows. A block takes 64 rows of weights and 128 of input,
 * and each of its four warps all of the former and 32 of the latter. */
#include "kernels/cuda/product_ending.cuh"

constexpr int TILED_THREADS = 128;
constexpr int BLOCK_TILES = 4;
constexpr int BLOCK_FEATURES = BLOCK_TILES * WEIGHT_TILE_ROWS;
constexpr int WARP_ROWS = 32;
constexpr int WARP_GROUPS = WARP_ROWS / MMA_COLUMNS;
constexpr int BLOCK_ROWS = TILED_THREADS / WARP_LANES * WARP_ROWS;

constexpr int SLICE_COLUMNS = 64;
constexpr int SLICE_CHUNKS = SLICE_COLUMNS / CHUNK_VALUES;
constexpr int SLICE_ROW_BYTES = SLICE_COLUMNS * sizeof(bf16);
constexpr int SLICE_BYTES = (BLOCK_FEATURES + BLOCK_ROWS) * SLICE_ROW_BYTES;
constexpr int RING_SLICES = 4;

/* Zeros stand beyond the last row and the last column. */
template <int ROWS>
DEVICE_FUNCTION void copy_rows(char *target, const bf16 *source, int first_row, int row_count,
                               int columns, int slice)
{
    int chunk = (int)threadIdx.x % SLICE_CHUNKS;
    int column = slice * SLICE_COLUMNS + chunk * CHUNK_VALUES;
#pragma unroll
    for (int pass = 0; pass < ROWS; pass += TILED_THREADS / SLICE_CHUNKS) {
        int row = pass + (int)threadIdx.x / SLICE_CHUNKS;
        bool present = first_row + row < row_count && column < columns;
        copy_start(target + tile_offset(row, chunk, SLICE_ROW_BYTES),
                   source + (present ? (size_t)(first_row + row) * columns + column : 0), present);
    }
}

DEVICE_FUNCTION char *slice_slot(int slice)
{
    return shared_memory() + slice % RING_SLICES * SLICE_BYTES;
}

DEVICE_FUNCTION void copy_slice(const product_task &task, int slice)
{
    const matrix &weights = task.weights;
    if (slice * SLICE_COLUMNS < weights.columns) {
        char *slot = slice_slot(slice);
        copy_rows<BLOCK_FEATURES>(slot, weights.values, (int)blockIdx.y * BLOCK_FEATURES,
                                  weights.rows, weights.columns, slice);
        copy_rows<BLOCK_ROWS>(slot + BLOCK_FEATURES * SLICE_ROW_BYTES, task.input,
                              (int)blockIdx.x * BLOCK_ROWS, task.rows, weights.columns, slice);
    }
    copy_commit();
}

DEVICE_FUNCTION void sum_slice(float (&sums)[BLOCK_TILES][WARP_GROUPS][4], const char *slot)
{
    int a_offset = tile_offset(operand_a_row(), operand_a_chunk(), SLICE_ROW_BYTES);
    int b_offset = tile_offset(BLOCK_FEATURES + warp_index() * WARP_ROWS + operand_b_row(),
                               operand_b_chunk(), SLICE_ROW_BYTES);
    constexpr int sixteen_rows = MMA_ROWS * SLICE_ROW_BYTES;
#pragma unroll
    for (int chunk = 0; chunk < SLICE_CHUNKS; chunk += 2) {
        uint32_t b[WARP_GROUPS / 2][4];
#pragma unroll
        for (int pair = 0; pair < WARP_GROUPS / 2; pair++) {
            load_matrices(b[pair], slot + pair * sixteen_rows + tile_advance(b_offset, chunk));
        }
#pragma unroll
        for (int tile = 0; tile < BLOCK_TILES; tile++) {
            uint32_t a[4];
            load_matrices(a, slot + tile * sixteen_rows + tile_advance(a_offset, chunk));
#pragma unroll
            for (int pair = 0; pair < WARP_GROUPS / 2; pair++) {
                multiply_add(sums[tile][2 * pair], a, b[pair][0], b[pair][1]);
                multiply_add(sums[tile][2 * pair + 1], a, b[pair][2], b[pair][3]);
            }
        }
    }
}

static __global__ void __launch_bounds__(TILED_THREADS, 2) tiled_product(product_task task)
{
    follow_previous_kernel();
    int first_row = (int)blockIdx.x * BLOCK_ROWS + warp_index() * WARP_ROWS;
    for (int slice = 0; slice < RING_SLICES - 1; slice++) {
        copy_slice(task, slice);
    }
    float sums[BLOCK_TILES][WARP_GROUPS][4] = {};
    for (int slice = 0; slice * SLICE_COLUMNS < task.weights.columns; slice++) {
        copy_wait<RING_SLICES - 2>();
        __syncthreads();
        copy_slice(task, slice + RING_SLICES - 1);
        if (first_row < task.rows) {
            sum_slice(sums, slice_slot(slice));
        }
    }
#pragma unroll
    for (int block_tile = 0; block_tile < BLOCK_TILES; block_tile++) {
        int tile = (int)blockIdx.y * BLOCK_TILES + block_tile;
#pragma unroll
        for (int group = 0; group < WARP_GROUPS; group++) {
            if (tile * WEIGHT_TILE_ROWS < task.weights.rows) {
                float addends[4];
                load_addends(addends, task, tile, first_row + group * MMA_COLUMNS);
                store_sums(sums[block_tile][group], addends, task, tile,
                           first_row + group * MMA_COLUMNS);
            }
        }
    }
}

void product_tiled(struct gpu *gpu, const product_task &task)
{
    dim3 blocks(howmany(task.rows, BLOCK_ROWS), howmany(task.weights.rows, BLOCK_FEATURES));
    gpu_launch(gpu, tiled_product, {blocks, TILED_THREADS, RING_SLICES * SLICE_BYTES}, task);
}
