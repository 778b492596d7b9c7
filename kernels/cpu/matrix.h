/* Weights, packed once into the order in which products read them. No precision is lost: a matrix
 * keeps the format of its parts, or fp32 if they differ.
 *
 * A panel holds panel_width consecutive rows, column after column: [columns / run][row][run].
 * For PRODUCT_SWIGLU it holds half as many rows of gate, and then the same rows of up.
 *
 * A quantised panel is [columns / layout.group][group_words][row], in words of 32 bits. */
#ifndef WEIR_CPU_MATRIX_H
#define WEIR_CPU_MATRIX_H

#include "kernels/cpu/arena.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/pool.h"

struct matrix {
    struct weight_layout layout;
    const int32_t *inputs; /* as in struct quantisation */
    int32_t run;           /* unless quantised */
    int32_t panel_width;
    int32_t panel_outputs;
    int32_t panel_count;
    char *panels;
};

struct vector {
    float *values; /* padded with zeros to whole panels */
};

struct matrix *matrix_pack(const struct host_tensor *parts, int32_t part_count,
                           enum product_ending ending, const struct cpu_kernels *kernels,
                           struct pool *pool, struct arena *arena, struct error *error);

/* Not for PRODUCT_SWIGLU, and in the order of the columns whatever `inputs` says. */
void matrix_read_row(const struct matrix *matrix, int32_t row, float *values);

struct vector *vector_join(const struct host_tensor *parts, int32_t part_count, struct arena *arena,
                           struct error *error);

#endif
