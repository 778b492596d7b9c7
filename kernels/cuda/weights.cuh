/* Weights on the device, and how they get there. */
#ifndef WEIR_CUDA_WEIGHTS_CUH
#define WEIR_CUDA_WEIGHTS_CUH

#include "kernels/cuda/gpu.cuh"
#include "kernels/quantised.h"

/* A matrix is whole tiles of this many rows; zeros fill the last. In a SwiGLU matrix a tile holds
 * eight rows of gate, then the same eight of up, so that one thread ends with both. */
constexpr int WEIGHT_TILE_ROWS = 16;
constexpr int HALF_TILE_ROWS = WEIGHT_TILE_ROWS / 2;

/* As struct quantisation, but laid out as quantised_layout.cuh says. */
struct quantised_weights {
    number_format format;
    int32_t group_shift; /* a group has two to this power of columns */
    uint32_t *codes;
    uint32_t *scalings;
    const int32_t *inputs;
};

struct matrix {
    bf16 *values; /* [rows][columns], unless it is quantised */
    int32_t rows;
    int32_t columns;
    quantised_weights quantised;
};

static inline bool is_quantised(const matrix &weights)
{
    return weights.quantised.codes != NULL;
}

struct vector {
    float *values;
};

/* `buffer` is where host data waits to be converted. It is made on first use, and is the caller's
 * to release once all is loaded. */
matrix weights_load_matrix(struct gpu *gpu, void **buffer, const struct host_tensor *parts,
                           int32_t part_count, enum product_ending ending);
vector weights_load_vector(struct gpu *gpu, void **buffer, const struct host_tensor *parts,
                           int32_t part_count);

#endif
