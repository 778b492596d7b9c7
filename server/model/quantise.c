#include "server/model/quantise.h"

#include "kernels/weights.h"

#include <limits.h>

enum {
    ROWS_IN_TASK = 16,
    LANES = 4,
};

/* Every processor has vectors of this size. */
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t integers __attribute__((vector_size(LANES * sizeof(int32_t))));

/* Into how many steps a group's range is cut, on trial. With more than the codes span, the extremes
 * are clipped and all the others gain; which is best depends on the group. Six trials at 8 bits
 * leave SmolLM2 a tenth nearer to fp32 than one does. */
static const float int4_trials[] = {14, 14.5F, 15, 15.5F, 16, 16.5F, 17, 18};
static const float int8_trials[] = {251, 252, 253, 254, 255, 256};

struct quantising {
    const struct host_tensor *source;
    const float *trials;
    size_t trial_count;
    float last_code;
    int32_t group;
    uint8_t *codes;
    uint32_t *scalings;
};

struct grid {
    float scale;
    float zero;
};

static inline floats load(const float *values)
{
    floats loaded;
    memcpy(&loaded, values, sizeof loaded);
    return loaded;
}

static inline floats choose(integers condition, floats if_true, floats if_false)
{
    return (floats)((condition & (integers)if_true) | (~condition & (integers)if_false));
}

static inline floats nearest_within(floats values, float least, float most)
{
    const float rounder = 0x1.8p23F;
    values = choose(values > least, values, (floats){0} + least);
    values = choose(values < most, values, (floats){0} + most);
    return values + rounder - rounder;
}

/* Codes, less the zero. */
static inline floats levels_of(floats weights, struct grid grid, float last_code)
{
    return nearest_within(weights * (1 / grid.scale), -grid.zero, last_code - grid.zero);
}

/* Fits the scale by least squares to the codes that the grid gives. Returns by how much the squared
 * error is then below that of all zeros. */
static float refit(const struct quantising *job, const float *weights, struct grid *grid)
{
    floats products = {0};
    floats squares = {0};
    for (int32_t i = 0; i < job->group; i += LANES) {
        floats levels = levels_of(load(weights + i), *grid, job->last_code);
        products += levels * load(weights + i);
        squares += levels * levels;
    }
    float product = products[0] + products[1] + products[2] + products[3];
    grid->scale = product / (squares[0] + squares[1] + squares[2] + squares[3]);
    return product * grid->scale;
}

static struct grid best_grid(const struct quantising *job, const float *weights)
{
    float low = 0;
    float high = 0;
    for (int32_t i = 0; i < job->group; i++) {
        low = MIN(weights[i], low);
        high = MAX(weights[i], high);
    }
    struct grid best = {1, 0}; /* for a group of zeros, where every trial gives NaN */
    float best_gain = 0;
    for (size_t i = 0; i < job->trial_count; i++) {
        struct grid grid = {(high - low) / job->trials[i]};
        float centred = (job->last_code - (high + low) / grid.scale) / 2;
        grid.zero = nearest_within((floats){centred}, 0, job->last_code)[0];
        float gain = refit(job, weights, &grid);
        if (gain > best_gain) {
            best_gain = gain;
            best = grid;
        }
    }
    return best;
}

static uint32_t quantise_group(const struct quantising *job, const float *weights, uint8_t *codes)
{
    struct grid grid = best_grid(job, weights);
    /* A GPU holds scales in bf16, so the codes are chosen for one that it holds exactly. */
    grid.scale = float_from_bits((uint32_t)format_round_to_bf16(grid.scale) << 16);
    for (int32_t i = 0; i < job->group; i += LANES) {
        floats levels = levels_of(load(weights + i), grid, job->last_code);
        integers whole = __builtin_convertvector(levels + grid.zero, integers);
        for (int lane = 0; lane < LANES; lane++) {
            codes[i + lane] = (uint8_t)whole[lane];
        }
    }
    return scaling_pack(grid.scale, (uint32_t)grid.zero);
}

static void quantise_rows(const void *argument, int32_t task, int32_t thread UNUSED)
{
    const struct quantising *job = argument;
    size_t columns = (size_t)job->source->columns;
    float *weights = MEMORY_NEW(float, columns);
    int32_t end = MIN((task + 1) * ROWS_IN_TASK, job->source->rows);
    for (int32_t row = task * ROWS_IN_TASK; row < end; row++) {
        host_tensor_read_row(job->source, row, weights);
        for (size_t column = 0; column < columns; column += job->group) {
            size_t first = row * columns + column;
            job->scalings[first / job->group] =
                quantise_group(job, weights + column, job->codes + first);
        }
    }
    free(weights);
}

void quantise(struct host_tensor *tensor, enum number_format format, struct workspace *workspace)
{
    /* At 4 bits accuracy is what is scarce, and at 8 bits small groups would only cost time. */
    bool four_bits = format == FORMAT_INT4;
    int32_t group = four_bits ? SMALLEST_GROUP : group_dividing(tensor->columns);
    size_t count = (size_t)tensor->rows * tensor->columns;
    struct quantising job = {
        .source = tensor,
        .trials = four_bits ? int4_trials : int8_trials,
        .trial_count = four_bits ? COUNT_OF(int4_trials) : COUNT_OF(int8_trials),
        .last_code = (float)((1 << format_code_bits(format)) - 1),
        .group = group,
        .codes = workspace_take(workspace, count, 1),
        .scalings = workspace_take(workspace, count / group, sizeof(uint32_t)),
    };
    pool_run(workspace->pool, quantise_rows, &job, howmany(tensor->rows, ROWS_IN_TASK));
    *tensor = (struct host_tensor){format, job.codes, tensor->rows, tensor->columns,
                                   .quantisation = {group, job.scalings, .byte_inputs = four_bits}};
}

size_t quantised_size(enum number_format format, size_t count)
{
    return count / CHAR_BIT * format_code_bits(format) + count / SMALLEST_GROUP * sizeof(uint32_t);
}
