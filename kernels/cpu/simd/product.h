/* Matrix products with SIMD: a panel is read from memory once, and serves every tile of rows. */
#ifndef WEIR_CPU_SIMD_PRODUCT_H
#define WEIR_CPU_SIMD_PRODUCT_H

#include "kernels/cpu/simd/quantised.h"
#include "kernels/cpu/simd/rows.h"
#include "kernels/weights.h"

enum {
    PREFETCH_DISTANCE = 4096
};

/* The inner loop has a constant length, so that the compiler vectorises it. */
SIMD void random_row(const struct host_tensor *tensor, int32_t row, uint16_t *values)
{
    size_t columns = (size_t)tensor->columns;
    for (size_t first = 0; first < columns; first += PANEL_WIDTH) {
        for (size_t i = 0; i < PANEL_WIDTH; i++) {
            values[first + i] = host_tensor_random(tensor, row * columns + first + i);
        }
    }
}

SIMD void fill_tile(const float *values, const struct weight_layout *layout, int32_t row,
                    float *tile)
{
    if (format_is_quantised(layout->format)) {
        fill_quantised_tile(values, layout, row, tile);
    } else {
        fill_chunks(values, layout->columns, layout->format, row, tile);
    }
}

/* The bytes of a panel that one turn of the inner loop takes. */
SIMD_INLINE size_t turn_size(enum number_format format)
{
    return (format == FORMAT_F16 ? 1 : 2) * sizeof(floats);
}

/* A lone tile is bound by memory, and fetches just ahead of itself. Several tiles share out the
 * fetching of the next panel, so that memory stays busy while they compute. */
SIMD_INLINE struct weight_stream open_panel(const struct panel_product *product,
                                            enum number_format format, int32_t tile)
{
    size_t tiles = howmany(product->rows, TILE_ROWS);
    size_t stride = turn_size(format);
    size_t size = product->layout->panel_size;
    const char *start = product->weights;
    uintptr_t ahead =
        (uintptr_t)start + (tiles == 1 ? PREFETCH_DISTANCE : size + size * tile / tiles);
    return (struct weight_stream){
        .left = start,
        .right = start + stride / 2,
        .stride = stride,
        .ahead = {ahead, ahead + stride / 2},
        .ahead_stride = howmany(stride, tiles),
    };
}

SIMD_INLINE const float *tile_inputs(const struct panel_product *product, int32_t index)
{
    return product->tiles + (size_t)index * TILE_ROWS * product->layout->columns;
}

SIMD_INLINE void sum_tile(const struct panel_product *product, enum number_format format,
                          int32_t index, int rows, float *sums)
{
    bool paired = SIMD_HAS_BF16_PRODUCT && format == FORMAT_BF16;
    struct weight_stream weights = open_panel(product, format, index);
    const float *chunk = tile_inputs(product, index);
    struct tile tile;
    tile_clear(&tile, rows);
    for (int32_t left = product->layout->columns / (paired ? 2 * CHUNK : CHUNK); left > 0; left--) {
        tile_add_chunk(&tile, rows, format, &weights, chunk, CHUNK);
        chunk += CHUNK_STRIDE;
    }
    tile_save(&tile, rows, sums, sums + LANES, PANEL_WIDTH);
}

#define DEFINE_SUM_TILE(rows)                                                                     \
    SIMD void sum_tile_of_##rows(const struct panel_product *product, int32_t index, float *sums) \
    {                                                                                             \
        enum number_format format = product->layout->format;                                      \
        if (format == FORMAT_BF16) {                                                              \
            sum_tile(product, FORMAT_BF16, index, rows, sums);                                    \
        } else if (format == FORMAT_F16) {                                                        \
            sum_tile(product, FORMAT_F16, index, rows, sums);                                     \
        } else if (format == FORMAT_F32) {                                                        \
            sum_tile(product, FORMAT_F32, index, rows, sums);                                     \
        } else {                                                                                  \
            sum_quantised_tile(product->layout, rows, open_panel(product, FORMAT_INT8, index),    \
                               tile_inputs(product, index), sums);                                \
        }                                                                                         \
    }
FOR_EACH_ROW_COUNT(DEFINE_SUM_TILE)

#define LIST_SUM_TILE(rows) [rows] = sum_tile_of_##rows,
static void (*const sum_tile_of[])(const struct panel_product *, int32_t,
                                   float *) = {FOR_EACH_ROW_COUNT(LIST_SUM_TILE)};

SIMD_INLINE void end_row(const struct panel_product *product, const float *sums, float *output)
{
    floats left = load(sums);
    floats right = load(sums + LANES);
    if (product->ending == PRODUCT_SWIGLU) {
        save(output, left / (1 + exponential(-left)) * right);
        return;
    }
    const float *added = product->ending == PRODUCT_ADD ? output : product->bias;
    if (added != NULL) {
        left += load(added);
        right += load(added + LANES);
    }
    save(output, left);
    save(output + LANES, right);
}

SIMD void multiply(const struct panel_product *product)
{
    for (int32_t first = 0; first < product->rows; first += TILE_ROWS) {
        int32_t rows = MIN(TILE_ROWS, product->rows - first);
        float *output = product->output + first * product->output_stride;
        for (int32_t row = 0; row < rows; row++) {
            __builtin_prefetch(output + row * product->output_stride, 1);
            __builtin_prefetch(output + row * product->output_stride + LANES, 1);
        }
        _Alignas(floats) float sums[TILE_ROWS * PANEL_WIDTH];
        sum_tile_of[rows](product, first / TILE_ROWS, sums);
        for (int32_t row = 0; row < rows; row++) {
            end_row(product, sums + row * PANEL_WIDTH, output + row * product->output_stride);
        }
    }
}

#endif
