/* The memory for one of a step's activations, and access to it as floats for comparisons. */
#ifndef WEIR_CUDA_ACTIVATION_CUH
#define WEIR_CUDA_ACTIVATION_CUH

#include "kernels/cuda/gpu.cuh"

struct activation_buffer {
    void *values;
    bool floats; /* else bf16 */
    size_t width;
    size_t row_values; /* the width in whole tiles, which only a vocabulary may not be already */
};

inline size_t activation_row_bytes(const activation_buffer &buffer)
{
    return buffer.row_values * (buffer.floats ? sizeof(float) : sizeof(bf16));
}

activation_buffer activation_create(struct gpu *gpu, size_t rows, size_t width, bool floats);

/* The first `count` values, row after row. Both wait for the device. */
void activation_read(struct gpu *gpu, const activation_buffer &buffer, float *values, size_t count);
void activation_write(struct gpu *gpu, const activation_buffer &buffer, const float *values,
                      size_t count);

#endif
