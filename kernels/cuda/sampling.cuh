/* From logits to results, by the rules in kernels/step.h. */
#ifndef WEIR_CUDA_SAMPLING_CUH
#define WEIR_CUDA_SAMPLING_CUH

#include "kernels/cuda/staged_step.cuh"

/* Several blocks search one row, so that a lone stream does not wait for one multiprocessor. */
constexpr int SLICE_LOGITS = 4096;

struct alignas(8) ranked_token {
    float value;
    int32_t token;
};

struct slice_winners {
    ranked_token likeliest;
    ranked_token drawn; /* with noise, and as if nothing were cut */
};

struct sampling_task {
    const staged_step *step;
    int32_t vocabulary;
    int32_t row_floats;    /* a multiple of four */
    const float *logits;   /* [rows][row_floats] */
    float *edited;         /* the same; written only for rows that have rules */
    slice_winners *slices; /* [rows][slices] */
    int32_t *sampled;      /* [results], for the next step's TOKEN_CARRIED */
};

void sampling_run(struct gpu *gpu, const sampling_task &task, int rows);

#endif
