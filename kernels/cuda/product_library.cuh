/* Products by cuBLASLt, which does not promise the order of its sums. So it runs only at a fixed
 * set of batch sizes, and only with an algorithm that gave the tiled kernel's bits at start-up. */
#ifndef WEIR_CUDA_PRODUCT_LIBRARY_CUH
#define WEIR_CUDA_PRODUCT_LIBRARY_CUH

#include "kernels/cuda/product.cuh"

#include <cublasLt.h>

constexpr int NO_CHOICE = -1;

struct library_batch {
    int32_t rows;
    cublasLtMatrixLayout_t input;
    cublasLtMatrixLayout_t output;
    int choice; /* the algorithm's place among cuBLASLt's suggestions */
    cublasLtMatmulAlgo_t algorithm;
};

struct library_shape {
    int32_t rows;
    int32_t columns;
    bool logits;
    cublasLtMatrixLayout_t weights;
    std::vector<library_batch> batches;
};

struct product_library {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatmulPreference_t preference;
    std::vector<library_shape> shapes;
    int fallbacks; /* batches, of all the shapes, that have no choice */
};

/* The batch size at which a step of `rows` runs. */
int padded_rows(int rows);

void library_open(struct gpu *gpu, product_library *library);
void library_close(product_library *library);

/* Verifies the shape of `weights`, unless that is done, at every batch size up to `max_rows`. */
void library_add_shape(struct gpu *gpu, product_library *library, const matrix &weights,
                       bool logits, int max_rows);

/* Leaves the task's sums in `sums` without its ending: floats for logits, else bf16. Returns false,
 * with nothing launched, for a size that failed verification. */
bool library_multiply(struct gpu *gpu, const product_library *library, const product_task &task,
                      void *sums);

#endif
