/* The kernels in plain C, with fp32 inputs, keys and values. Written to be plainly right. */
#include "kernels/cpu/kernels.h"
#include "kernels/weights.h"

#include <math.h>
#include <string.h>

enum {
    PANEL_WIDTH = 32,
    TILE_ROWS = 8,
};

static bool runs_here(void)
{
    return true;
}

static void random_row(const struct host_tensor *tensor, int32_t row, uint16_t *values)
{
    for (int32_t i = 0; i < tensor->columns; i++) {
        values[i] = host_tensor_random(tensor, (size_t)row * tensor->columns + i);
    }
}

static float dot(const float *left, const float *right, int32_t count)
{
    float sum = 0;
    for (int32_t i = 0; i < count; i++) {
        sum += left[i] * right[i];
    }
    return sum;
}

static float sum_of_squares(const float *values, int32_t count)
{
    return dot(values, values, count);
}

static void scale(const float *input, float factor, const float *weights, int32_t count,
                  float *output)
{
    for (int32_t i = 0; i < count; i++) {
        output[i] = input[i] * factor * (weights != NULL ? weights[i] : 1);
    }
}

static void blend(float *output, float keep, const float *input, float take, int32_t count)
{
    for (int32_t i = 0; i < count; i++) {
        output[i] = output[i] * keep + input[i] * take;
    }
}

static float maximum(const float *values, int32_t count)
{
    float peak = -INFINITY;
    for (int32_t i = 0; i < count; i++) {
        peak = values[i] > peak ? values[i] : peak;
    }
    return peak;
}

static float exponentials(const float *logits, int32_t count, float peak, float factor,
                          float *weights)
{
    double sum = 0;
    for (int32_t i = 0; i < count; i++) {
        weights[i] = expf((logits[i] - peak) * factor);
        sum += weights[i];
    }
    return (float)sum;
}

static float weight_above(const float *logits, const float *weights, int32_t count, float floor)
{
    double sum = 0;
    for (int32_t i = 0; i < count; i++) {
        sum += logits[i] > floor ? weights[i] : 0;
    }
    return (float)sum;
}

static void fill_tile(const float *values, const struct weight_layout *layout, int32_t row,
                      float *tile)
{
    memcpy(tile + (size_t)row * layout->columns, values, layout->columns * sizeof *values);
}

static void end_row(const struct panel_product *product, const float *sums, float *output)
{
    if (product->ending == PRODUCT_SWIGLU) {
        for (int i = 0; i < PANEL_WIDTH / 2; i++) {
            output[i] = sums[i] / (1 + expf(-sums[i])) * sums[PANEL_WIDTH / 2 + i];
        }
        return;
    }
    for (int i = 0; i < PANEL_WIDTH; i++) {
        float bias = product->bias != NULL ? product->bias[i] : 0;
        output[i] = sums[i] + (product->ending == PRODUCT_ADD ? output[i] : bias);
    }
}

/* Widens the columns from `first` that are stored together, and returns their number. */
static size_t widen_columns(const struct panel_product *product, size_t first,
                            float weights[][PANEL_WIDTH])
{
    const struct weight_layout *layout = product->layout;
    const char *start =
        (const char *)product->weights + layout->panel_size * first / layout->columns;
    if (!format_is_quantised(layout->format)) {
        format_widen(layout->format, start, PANEL_WIDTH, weights[0]);
        return 1;
    }
    for (int lane = 0; lane < PANEL_WIDTH; lane++) {
        float values[LARGEST_GROUP];
        group_widen(layout, (const uint32_t *)start + lane, PANEL_WIDTH, values);
        for (int32_t i = 0; i < layout->group; i++) {
            weights[i][lane] = values[i];
        }
    }
    return (size_t)layout->group;
}

static void multiply(const struct panel_product *product)
{
    size_t columns = (size_t)product->layout->columns;
    for (int32_t first = 0; first < product->rows; first += TILE_ROWS) {
        int32_t rows = MIN(TILE_ROWS, product->rows - first);
        float sums[TILE_ROWS][PANEL_WIDTH] = {0};
        float widened[LARGEST_GROUP][PANEL_WIDTH];
        size_t count = 1;
        for (size_t column = 0; column < columns; column++) {
            if (column % count == 0) {
                count = widen_columns(product, column, widened);
            }
            const float *weights = widened[column % count];
            for (int32_t row = 0; row < rows; row++) {
                float input = product->tiles[(first + row) * columns + column];
                for (int i = 0; i < PANEL_WIDTH; i++) {
                    sums[row][i] += input * weights[i];
                }
            }
        }
        for (int32_t row = 0; row < rows; row++) {
            end_row(product, sums[row], product->output + (first + row) * product->output_stride);
        }
    }
}

static void rotate(float *head, const float *turns, int32_t head_size)
{
    int32_t half = head_size / 2;
    for (int32_t i = 0; i < half; i++) {
        float low = head[i];
        float high = head[half + i];
        head[i] = low * turns[i] - high * turns[half + i];
        head[half + i] = high * turns[i] + low * turns[half + i];
    }
}

/* A page is [slot][key, value][head_size]. */
static void store(const float *key, const float *value, int32_t head_size, int32_t slot, void *page)
{
    float *pair = (float *)page + slot * 2 * head_size;
    memcpy(pair, key, head_size * sizeof *key);
    memcpy(pair + head_size, value, head_size * sizeof *value);
}

static const float *key_at(const struct attention_block *block, int32_t index)
{
    const float *page = block->pages[index / KV_PAGE_TOKENS];
    return page + index % KV_PAGE_TOKENS * 2 * block->head_size;
}

static void attend(const struct attention_block *block, struct attention_sums *sums)
{
    int32_t head_size = block->head_size;
    for (int32_t row = 0; row < block->rows; row++) {
        int32_t count = block->visible[row];
        float scores[BLOCK_KEYS];
        for (int32_t i = 0; i < count; i++) {
            scores[i] = dot(block->queries[row], key_at(block, i), head_size);
        }
        sums->peak[row] = maximum(scores, count);
        sums->weight[row] = exponentials(scores, count, sums->peak[row], 1, scores);
        float *values = sums->values + row * head_size;
        memset(values, 0, head_size * sizeof *values);
        for (int32_t i = 0; i < count; i++) {
            blend(values, 1, key_at(block, i) + head_size, scores[i], head_size);
        }
    }
}

static int32_t weights_at_once(const struct weight_layout *layout UNUSED)
{
    return 1;
}

const struct cpu_kernels portable_kernels = {
    .name = "portable",
    .runs_here = runs_here,
    .size_multiple = 1,
    .panel_width = PANEL_WIDTH,
    .bf16_run = 1,
    .tile_rows = TILE_ROWS,
    .kv_value_size = sizeof(float),
    .weights_at_once = weights_at_once,
    .random_row = random_row,
    .sum_of_squares = sum_of_squares,
    .scale = scale,
    .blend = blend,
    .fill_tile = fill_tile,
    .multiply = multiply,
    .rotate = rotate,
    .store = store,
    .attend = attend,
    .maximum = maximum,
    .exponentials = exponentials,
    .weight_above = weight_above,
};
