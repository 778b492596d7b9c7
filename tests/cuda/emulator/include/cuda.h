/* Stands in for the driver's header: tensor maps of bf16 matrices, as the back end makes them. */
#ifndef WEIR_EMULATOR_CUDA_H
#define WEIR_EMULATOR_CUDA_H

#include <stdint.h>

typedef uint32_t cuuint32_t;
typedef uint64_t cuuint64_t;

enum CUresult {
    CUDA_SUCCESS,
    CUDA_ERROR_INVALID_VALUE,
};

enum {
    CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
    CU_TENSOR_MAP_INTERLEAVE_NONE,
    CU_TENSOR_MAP_SWIZZLE_128B,
    CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
};

struct CUtensorMap {
    const char *values;
    uint64_t columns;
    uint64_t rows;
    uint64_t row_bytes;
    uint32_t box_rows;
};

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, int type, cuuint32_t rank, void *values,
                                const cuuint64_t *sizes, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps, int interleave,
                                int swizzle, int promotion, int fill);

#endif
