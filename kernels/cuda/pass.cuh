/* The forward pass: its operations, recorded once, the memory that they work in, and the kernels
 * that they become for a step of a given size. */
#ifndef WEIR_CUDA_PASS_CUH
#define WEIR_CUDA_PASS_CUH

#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/product_library.cuh"
#include "kernels/cuda/sampling.cuh"

constexpr int ACTIVATION_COUNT = ACTIVATION_LOGITS + 1;

enum operation_kind {
    OPERATION_EMBED,
    OPERATION_MULTIPLY,
    OPERATION_ATTEND,
    OPERATION_FINISH,
};

struct operation {
    operation_kind kind;
    struct product product; /* also holds the matrix and the norm of embed and finish */
    struct attention attention;
};

struct pass {
    struct model_shape shape;
    float score_scale;
    std::vector<operation> operations;
    product_library library;

    activation_buffer activations[ACTIVATION_COUNT];
    /* After the last attention only the rows with an output matter, and they move here. */
    activation_buffer output_hidden;
    activation_buffer output_attention;
    bf16 *normalised; /* the residual stream, as the input of a product */
    void *scratch;    /* sums on their way to an ending; at the end, edited logits */
    bf16 *expanded;   /* one quantised matrix, for a large step */
    bf16 *reordered;  /* the input of one whose columns have an order of their own */
    float *partials;
    slice_winners *slices;
    int32_t *sampled;
    step_start start;
    bf16 *kv_pool; /* [layers][pages], each as attention.cuh says */
    int32_t pages;
};

/* Each of these leaves a failure in `gpu`. pass_allocate makes all but the KV pool. */
void pass_allocate(struct gpu *gpu, struct pass *pass, const struct staging *staging,
                   const float *rope_frequencies);
void pass_verify_products(struct gpu *gpu, struct pass *pass,
                          const struct backend_settings *settings);
void pass_allocate_pool(struct gpu *gpu, struct pass *pass, int32_t pages,
                        const struct backend_settings *settings);

/* Queues the kernels of the step that was last staged. */
void pass_launch(struct gpu *gpu, const struct pass *pass, const step_extent &extent);

/* Queues only those that turn its logits into results. */
void pass_sample(struct gpu *gpu, const struct pass *pass, int32_t samples);

#endif
