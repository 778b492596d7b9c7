/* The endings of products that cuBLASLt computed. A thread takes one tile of one row. */
#include "kernels/cuda/product_ending.cuh"

constexpr int ENDING_THREADS = 128;

static_assert(HALF_TILE_ROWS == CHUNK_VALUES, "half a tile is one load");

DEVICE_FUNCTION void add_floats(float (&values)[CHUNK_VALUES], const float *addends)
{
#pragma unroll
    for (int i = 0; i < CHUNK_VALUES; i += 4) {
        float4 four = *(const float4 *)(addends + i);
        values[i] += four.x;
        values[i + 1] += four.y;
        values[i + 2] += four.z;
        values[i + 3] += four.w;
    }
}

static __global__ void __launch_bounds__(ENDING_THREADS)
    end_product(product_task task, const bf16 *sums)
{
    follow_previous_kernel();
    int feature = (int)(blockIdx.y * ENDING_THREADS + threadIdx.x) * WEIGHT_TILE_ROWS;
    if (feature >= task.weights.rows) {
        return;
    }
    size_t index = (size_t)blockIdx.x * task.weights.rows + feature;
    float first[CHUNK_VALUES];
    float second[CHUNK_VALUES];
    load_chunk(first, sums + index);
    load_chunk(second, sums + index + HALF_TILE_ROWS);
    if (task.ending == ENDING_SWIGLU) {
#pragma unroll
        for (int i = 0; i < CHUNK_VALUES; i++) {
            first[i] = swiglu(first[i], second[i]);
        }
        store_chunk((bf16 *)task.output + index / 2, first);
    } else if (task.ending == ENDING_ADD) {
        float *hidden = (float *)task.output + index;
        add_floats(first, hidden);
        add_floats(second, hidden + HALF_TILE_ROWS);
        store_floats(hidden, first);
        store_floats(hidden + HALF_TILE_ROWS, second);
    } else {
        add_floats(first, task.bias + feature);
        add_floats(second, task.bias + feature + HALF_TILE_ROWS);
        store_chunk((bf16 *)task.output + index, first);
        store_chunk((bf16 *)task.output + index + HALF_TILE_ROWS, second);
    }
}

void product_end(struct gpu *gpu, const product_task &task, const bf16 *sums)
{
    dim3 blocks(task.rows, howmany(task.weights.rows / WEIGHT_TILE_ROWS, ENDING_THREADS));
    gpu_launch(gpu, end_product, {blocks, ENDING_THREADS, 0}, task, sums);
}
