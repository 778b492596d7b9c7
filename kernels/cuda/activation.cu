/* Reading and writing go through pinned memory, where a kernel converts the values. */
#include "kernels/cuda/activation.cuh"

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/weights.cuh"

#include <algorithm>

constexpr int TRANSFER_THREADS = 256;

activation_buffer activation_create(struct gpu *gpu, size_t rows, size_t width, bool floats)
{
    activation_buffer buffer = {NULL, floats, width, roundup(width, WEIGHT_TILE_ROWS)};
    size_t bytes = rows * activation_row_bytes(buffer);
    buffer.values = gpu_allocate(gpu, bytes, "the activations");
    /* Products also read the rows that only fill a batch, which attention never writes. */
    gpu_clear(gpu, buffer.values, bytes);
    return buffer;
}

/* A block to a row. */
static __global__ void transfer_rows(activation_buffer buffer, float *host, size_t count,
                                     bool writes)
{
    size_t first = blockIdx.x * buffer.width;
    for (size_t column = threadIdx.x; column < buffer.width && first + column < count;
         column += TRANSFER_THREADS) {
        size_t index = blockIdx.x * buffer.row_values + column;
        float *as_floats = (float *)buffer.values;
        bf16 *as_bf16 = (bf16 *)buffer.values;
        if (!writes) {
            host[first + column] = buffer.floats ? as_floats[index] : first_of(as_bf16[index]);
        } else if (buffer.floats) {
            as_floats[index] = host[first + column];
        } else {
            as_bf16[index] = to_bf16(host[first + column]);
        }
    }
}

static void transfer(struct gpu *gpu, const activation_buffer &buffer, float *host, size_t count,
                     bool writes)
{
    dim3 rows((unsigned)howmany(count, buffer.width));
    gpu_launch(gpu, transfer_rows, {rows, TRANSFER_THREADS, 0}, buffer, host, count, writes);
    gpu_wait(gpu);
}

void activation_read(struct gpu *gpu, const activation_buffer &buffer, float *values, size_t count)
{
    std::fill_n(values, count, NAN); /* what a failure leaves */
    float *host = count > 0 ? (float *)gpu_allocate_host(gpu, count * sizeof(float)) : NULL;
    if (host != NULL) {
        std::copy_n(values, count, host);
        transfer(gpu, buffer, host, count, false);
        std::copy_n(host, count, values);
        gpu_release(gpu, host);
    }
}

void activation_write(struct gpu *gpu, const activation_buffer &buffer, const float *values,
                      size_t count)
{
    float *host = count > 0 ? (float *)gpu_allocate_host(gpu, count * sizeof(float)) : NULL;
    if (host != NULL) {
        std::copy_n(values, count, host);
        transfer(gpu, buffer, host, count, true);
        gpu_release(gpu, host);
    }
}
