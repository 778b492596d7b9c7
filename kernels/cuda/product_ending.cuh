/* What happens to a product's sums, written once for the fused and the unfused kernels. */
#ifndef WEIR_CUDA_PRODUCT_ENDING_CUH
#define WEIR_CUDA_PRODUCT_ENDING_CUH

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/product.cuh"

DEVICE_FUNCTION float swiglu(float gate, float up)
{
    return gate * reciprocal(1.0F + power_of_two(-gate * LOG2_E)) * up;
}

/* The weights are multiply_add's `a` and the input its b. So sums[i] of a tile belongs to this row
 * of the input, and this row of the weights. */
DEVICE_FUNCTION int sum_row(int first_row, int i)
{
    return first_row + lane_index() % 4 * 2 + i % 2;
}

DEVICE_FUNCTION int sum_feature(int tile, int i)
{
    return tile * WEIGHT_TILE_ROWS + lane_index() / 4 + i / 2 * HALF_TILE_ROWS;
}

/* The bias or the residual. It is loaded apart, so that it can be on its way during the sums. */
DEVICE_FUNCTION void load_addends(float (&addends)[4], const product_task &task, int tile,
                                  int first_row)
{
#pragma unroll
    for (int i = 0; i < 4; i++) {
        int row = sum_row(first_row, i);
        int feature = sum_feature(tile, i);
        addends[i] = 0.0F;
        if (task.bias != NULL) {
            addends[i] = task.bias[feature];
        } else if (task.ending == ENDING_ADD && row < task.rows) {
            addends[i] = ((const float *)task.output)[(size_t)row * task.weights.rows + feature];
        }
    }
}

/* What ENDING_STORE makes of a sum. */
DEVICE_FUNCTION bf16 stored_value(const product_task &task, float sum, float bias)
{
    return to_bf16(task.bias != NULL ? bias + round_to_bf16(sum) : sum);
}

DEVICE_FUNCTION void store_sums(const float (&sums)[4], const float (&addends)[4],
                                const product_task &task, int tile, int first_row)
{
#pragma unroll
    for (int i = 0; i < 4; i++) {
        int row = sum_row(first_row, i);
        if (row >= task.rows) {
            continue;
        }
        size_t row_start = (size_t)row * task.weights.rows;
        size_t index = row_start + sum_feature(tile, i);
        float rounded = round_to_bf16(sums[i]);
        if (task.ending == ENDING_LOGITS) {
            ((float *)task.output)[index] = sums[i];
        } else if (task.ending == ENDING_ADD) {
            ((float *)task.output)[index] = addends[i] + rounded;
        } else if (task.ending == ENDING_STORE) {
            ((bf16 *)task.output)[index] = stored_value(task, sums[i], addends[i]);
        } else if (i < 2) {
            index = row_start / 2 + tile * HALF_TILE_ROWS + lane_index() / 4;
            ((bf16 *)task.output)[index] = to_bf16(swiglu(rounded, round_to_bf16(sums[i | 2])));
        }
    }
}

#endif
