/* The seam between weir and its CUDA module, which is loaded at run time so that one executable
 * also starts at once on a machine without CUDA. This header is also read by nvcc, inside
 * extern "C". */
#ifndef WEIR_KERNELS_CUDA_MODULE_H
#define WEIR_KERNELS_CUDA_MODULE_H

#include "kernels/backend.h"

#define CUDA_MODULE_FILE "libweir-cuda.so"
#define CUDA_MODULE_ENTRY "weir_cuda_open"

/* In a prepared back end's description, if cuBLASLt summed out of order at any size. */
#define CUDA_FALLBACK_NOTE "some products without cuBLASLt"

/* The module's only export. False, with the cause, unless at least one GPU can be used. */
__attribute__((visibility("default"))) bool
weir_cuda_open(const struct backend_operations **operations, int32_t *gpu_count,
               struct error *error);

#endif
