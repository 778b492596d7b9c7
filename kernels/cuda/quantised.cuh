/* Quantised weights on the device: how they get there, and the kernels that read them. */
#ifndef WEIR_CUDA_QUANTISED_CUH
#define WEIR_CUDA_QUANTISED_CUH

#include "kernels/cuda/product.cuh"

/* The streaming kernel reads the codes again for every 32 rows. Beyond this many it is faster to
 * expand a matrix to bf16 first. The head is never expanded, which would take a gigabyte. */
constexpr int QUANTISED_STREAM_MAX_ROWS = 96;

/* As weights_load_matrix, for quantised parts. */
matrix quantised_load(struct gpu *gpu, const struct host_tensor *parts, int32_t part_count,
                      enum product_ending ending);

/* As product_stream, for any number of rows. */
void quantised_stream(struct gpu *gpu, const product_task &task, const stream_extras &extras);

/* The same weights in bf16, in `values`. Only a kernel that waits before it reads them may follow.
 */
matrix quantised_expand(struct gpu *gpu, const matrix &weights, bf16 *values);

/* Puts the task's input in the order of its weights' columns, where they have one of their own. */
void quantised_reorder(struct gpu *gpu, const product_task &task, bf16 *output);

/* As rows_embed. */
void quantised_embed(struct gpu *gpu, const int32_t *tokens, const matrix &table, float *hidden,
                     int rows);

#endif
