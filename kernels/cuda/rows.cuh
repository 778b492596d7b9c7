/* The kernels that give one block to each row of the residual stream. */
#ifndef WEIR_CUDA_ROWS_CUH
#define WEIR_CUDA_ROWS_CUH

#include "kernels/cuda/staged_step.cuh"

constexpr int MAX_HIDDEN = 8192;

/* Where a step starts from: each row's token, and its RoPE angles for all the layers. */
struct step_start {
    const staged_step *step;
    const int32_t *sampled; /* [results] of the step before */
    const float *frequencies;
    int32_t frequency_count;
    int32_t *tokens;
    float2 *rotations; /* [rows][frequency_count]: cosine and sine */
};

struct row_norm {
    float *hidden; /* [rows][width] */
    int32_t width;
    const float *weights;
    float epsilon;
};

/* Rows beyond the step's own, which fill a batch up to a size that was verified, get token 0. */
void rows_start(struct gpu *gpu, const step_start &start, int rows);
void rows_embed(struct gpu *gpu, const int32_t *tokens, const bf16 *table, float *hidden, int width,
                int rows);

/* First adds `addend` to the residual stream, unless it is NULL. */
void rows_normalise(struct gpu *gpu, const row_norm &norm, const bf16 *addend, bf16 *output,
                    int rows);

/* Row i of `target` becomes the row of `source` that the step's output i comes from. */
void rows_gather_outputs(struct gpu *gpu, const staged_step *step, const void *source, void *target,
                         size_t row_bytes, int rows);

/* Of the gathered rows that follow the samples. */
void rows_write_embeddings(struct gpu *gpu, const row_norm &norm, const staged_step *step,
                           int rows);

#endif
