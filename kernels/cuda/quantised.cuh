/* Quantised weights on the device: how they get there, and the kernels that read them. */
#ifndef WEIR_CUDA_QUANTISED_CUH
#define WEIR_CUDA_QUANTISED_CUH

#include "kernels/cuda/product.cuh"

/* As weights_load_matrix, for quantised parts. */
matrix quantised_load(struct gpu *gpu, const struct host_tensor *parts, int32_t part_count,
                      enum product_ending ending);

/* The one product for any number of rows, so the bits cannot depend on that. */
void quantised_multiply(struct gpu *gpu, const product_task &task);

/* As rows_embed. */
void quantised_embed(struct gpu *gpu, const int32_t *tokens, const matrix &table, float *hidden,
                     int rows);

#endif
