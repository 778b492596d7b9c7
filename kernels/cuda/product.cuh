/* Matrix products. Four things compute them, and all give the same bits: each sum is one chain of
 * mma steps that walks the columns in order, and, except for logits, is rounded to bf16 before its
 * ending. The streaming kernel takes the smallest batches, the gated kernel the largest SwiGLU
 * ones, and cuBLASLt the others; the tiled kernel is what cuBLASLt is verified against, and stands
 * in for it where it differs. */
#ifndef WEIR_CUDA_PRODUCT_CUH
#define WEIR_CUDA_PRODUCT_CUH

#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/rows.cuh"
#include "kernels/cuda/weights.cuh"

constexpr int STREAM_MAX_ROWS = 16;

/* Every block of the streaming kernel repeats a fused norm, which pays only for so many rows. */
constexpr int STREAM_MAX_NORM_ROWS = 2;

enum ending_kind {
    ENDING_STORE,  /* bf16 [rows][weights.rows], with a bias if there is one */
    ENDING_ADD,    /* float [rows][weights.rows] */
    ENDING_SWIGLU, /* bf16 [rows][weights.rows / 2] */
    ENDING_LOGITS, /* float [rows][weights.rows] */
};

struct product_task {
    matrix weights;
    const bf16 *input; /* [rows][weights.columns] */
    int32_t rows;
    ending_kind ending;
    const float *bias;
    void *output;
};

/* What the streaming kernel does for its neighbours. With `norm`, the input is the residual stream.
 * With `attention`, for up to STREAM_MAX_ROWS rows, it takes the place of attention_rope. */
struct stream_extras {
    const row_norm *norm;            /* or NULL */
    const attention_task *attention; /* or NULL */
    const float2 *rotations;
    const matrix *next; /* of the product that follows, or NULL */
};

void product_stream(struct gpu *gpu, const product_task &task, const stream_extras &extras);

/* Returns false, with nothing launched, unless it is the fastest for this task on this card. */
bool product_gated(struct gpu *gpu, const product_task &task);

void product_tiled(struct gpu *gpu, const product_task &task);

/* Applies the ending to `sums`, [rows][weights.rows] as cuBLASLt left them. */
void product_end(struct gpu *gpu, const product_task &task, const bf16 *sums);

#endif
