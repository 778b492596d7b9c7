#include "kernels/cpu/matrix.h"

#include "kernels/weights.h"

#include <string.h>

enum {
    RUNS_AT_A_TIME = 64
};

struct packing {
    const struct cpu_kernels *kernels;
    const struct matrix *matrix;
    const struct host_tensor *parts;
    int32_t part_count;
};

static enum number_format stored_format(const struct host_tensor *part)
{
    return part->format == FORMAT_RANDOM ? FORMAT_BF16 : part->format;
}

/* Finds the part and the row in it that belong in a lane of a panel. NULL past the last row. */
static const struct host_tensor *find_source(const struct packing *packing, int32_t panel,
                                             int32_t lane, int32_t *row)
{
    int32_t outputs = packing->matrix->panel_outputs;
    *row = panel * outputs + lane % outputs;
    if (outputs < packing->matrix->panel_width) {
        const struct host_tensor *part = &packing->parts[lane / outputs];
        return *row < part->rows ? part : NULL;
    }
    for (int32_t i = 0; i < packing->part_count; i++) {
        if (*row < packing->parts[i].rows) {
            return &packing->parts[i];
        }
        *row -= packing->parts[i].rows;
    }
    return NULL;
}

/* A row in the matrix's format: where it lies, or else made in `scratch`. */
static const char *source_row(const struct packing *packing, const struct host_tensor *part,
                              int32_t row, void *scratch)
{
    enum number_format format = packing->matrix->layout.format;
    if (part->format == format) {
        return (const char *)part->data + (size_t)row * part->columns * format_size(format);
    }
    if (format == FORMAT_BF16) {
        packing->kernels->random_row(part, row, scratch);
    } else {
        host_tensor_read_row(part, row, scratch);
    }
    return scratch;
}

/* A few runs of every row at a time, so that what is being written stays in the first cache. With
 * a constant `run_size`, each copy is one instruction. */
static inline void interleave(const struct matrix *matrix, const char *const *rows, size_t run_size,
                              char *panel)
{
    size_t stride = run_size * matrix->panel_width;
    size_t runs = (size_t)(matrix->layout.columns / matrix->run);
    for (size_t first = 0; first < runs; first += RUNS_AT_A_TIME) {
        size_t end = MIN(first + RUNS_AT_A_TIME, runs);
        for (int32_t lane = 0; lane < matrix->panel_width; lane++) {
            const char *row = rows[lane];
            for (size_t i = first; row != NULL && i < end; i++) {
                memcpy(panel + i * stride + lane * run_size, row + i * run_size, run_size);
            }
        }
    }
}

static void pack_panel(const void *job, int32_t panel, int32_t thread UNUSED)
{
    const struct packing *packing = job;
    const struct matrix *matrix = packing->matrix;
    size_t row_size = matrix->layout.panel_size / matrix->panel_width;
    char *scratch = memory_resize(NULL, matrix->panel_width, row_size);
    const char *rows[MAX_PANEL_WIDTH];
    for (int32_t lane = 0; lane < matrix->panel_width; lane++) {
        int32_t row;
        const struct host_tensor *part = find_source(packing, panel, lane, &row);
        rows[lane] =
            part != NULL ? source_row(packing, part, row, scratch + lane * row_size) : NULL;
    }
    char *target = matrix->panels + panel * matrix->layout.panel_size;
    if (matrix->run * format_size(matrix->layout.format) == sizeof(uint32_t)) {
        interleave(matrix, rows, sizeof(uint32_t), target);
    } else {
        interleave(matrix, rows, sizeof(uint16_t), target);
    }
    free(scratch);
}

/* With constant widths, the shifts are constants too. */
static inline void pack_codes(const uint8_t *codes, int32_t count, int bits, int input_bits,
                              size_t stride, uint32_t *words)
{
    int codes_in_word = WORD_BITS / bits;
    for (int32_t first = 0; first < count; first += codes_in_word, words += stride) {
        uint32_t word = 0;
#pragma GCC unroll 8
        for (int i = 0; i < codes_in_word; i++) {
            word |= (uint32_t)codes[first + i] << code_shift(bits, input_bits, i);
        }
        *words = word;
    }
}

static void pack_group(const struct weight_layout *layout, const uint8_t *codes, uint32_t scaling,
                       size_t stride, uint32_t *words)
{
    if (layout->input_bits == 8) {
        pack_codes(codes, layout->group, 4, 8, stride, words);
    } else if (layout->format == FORMAT_INT4) {
        pack_codes(codes, layout->group, 4, 16, stride, words);
    } else if (layout->format == FORMAT_INT8) {
        pack_codes(codes, layout->group, 8, 16, stride, words);
    } else {
        pack_codes(codes, layout->group, 8, WORD_BITS, stride, words);
    }
    words[(group_words(layout) - 1) * stride] = scaling;
}

static void pack_quantised_panel(const void *job, int32_t panel, int32_t thread UNUSED)
{
    const struct packing *packing = job;
    const struct weight_layout *layout = &packing->matrix->layout;
    size_t width = (size_t)packing->matrix->panel_width;
    size_t groups = (size_t)(layout->columns / layout->group);
    uint32_t *words = (uint32_t *)(packing->matrix->panels + panel * layout->panel_size);
    for (size_t lane = 0; lane < width; lane++) {
        int32_t row;
        const struct host_tensor *part = find_source(packing, panel, (int32_t)lane, &row);
        for (size_t i = 0; part != NULL && i < groups; i++) {
            size_t group = row * groups + i;
            pack_group(layout, (const uint8_t *)part->data + group * layout->group,
                       part->quantisation.scalings[group], width,
                       words + i * group_words(layout) * width + lane);
        }
    }
}

static struct weight_layout choose_layout(const struct host_tensor *parts, int32_t part_count,
                                          size_t width)
{
    struct weight_layout layout = {stored_format(&parts[0]), parts[0].columns};
    if (format_is_quantised(layout.format)) {
        int integer_bits = parts[0].quantisation.byte_inputs ? 8 : 16;
        layout.input_bits = layout.format == FORMAT_FP8 ? WORD_BITS : integer_bits;
        layout.group = parts[0].quantisation.group;
        layout.panel_size =
            width * (layout.columns / layout.group) * group_words(&layout) * sizeof(uint32_t);
        return layout;
    }
    for (int32_t i = 1; i < part_count; i++) {
        layout.format = stored_format(&parts[i]) == layout.format ? layout.format : FORMAT_F32;
    }
    layout.panel_size = width * layout.columns * format_size(layout.format);
    return layout;
}

struct matrix *matrix_pack(const struct host_tensor *parts, int32_t part_count,
                           enum product_ending ending, const struct cpu_kernels *kernels,
                           struct pool *pool, struct arena *arena, struct error *error)
{
    int32_t rows = 0;
    for (int32_t i = 0; i < part_count; i++) {
        rows += parts[i].rows;
    }
    int32_t width = kernels->panel_width;
    struct weight_layout layout = choose_layout(parts, part_count, (size_t)width);
    const int32_t *inputs = parts[0].quantisation.inputs;
    size_t inputs_size = inputs != NULL ? layout.columns * sizeof *inputs : 0;
    struct matrix *matrix = arena_take(arena, sizeof *matrix + inputs_size, error);
    char *panels = arena_take(arena, howmany(rows, width) * layout.panel_size, error);
    if (matrix == NULL || panels == NULL) {
        return NULL;
    }
    *matrix = (struct matrix){
        .layout = layout,
        .inputs = inputs != NULL ? memcpy(matrix + 1, inputs, inputs_size) : NULL,
        .run = layout.format == FORMAT_BF16 ? kernels->bf16_run : 1,
        .panel_width = width,
        .panel_outputs = ending == PRODUCT_SWIGLU ? width / 2 : width,
        .panel_count = howmany(rows, width),
        .panels = panels,
    };
    struct packing packing = {kernels, matrix, parts, part_count};
    pool_run(pool, format_is_quantised(layout.format) ? pack_quantised_panel : pack_panel, &packing,
             matrix->panel_count);
    return matrix;
}

static void read_quantised_row(const struct matrix *matrix, int32_t row, float *values)
{
    const struct weight_layout *layout = &matrix->layout;
    size_t width = (size_t)matrix->panel_width;
    const uint32_t *words =
        (const uint32_t *)(matrix->panels + row / width * layout->panel_size) + row % width;
    for (int32_t column = 0; column < layout->columns; column += layout->group) {
        group_widen(layout, words, width, values + column);
        words += group_words(layout) * width;
    }
}

void matrix_read_row(const struct matrix *matrix, int32_t row, float *values)
{
    if (format_is_quantised(matrix->layout.format)) {
        read_quantised_row(matrix, row, values);
        return;
    }
    size_t run_size = matrix->run * format_size(matrix->layout.format);
    const char *source = matrix->panels + row / matrix->panel_width * matrix->layout.panel_size +
                         row % matrix->panel_width * run_size;
    for (int32_t column = 0; column < matrix->layout.columns; column += matrix->run) {
        format_widen(matrix->layout.format, source, matrix->run, values + column);
        source += run_size * matrix->panel_width;
    }
}

struct vector *vector_join(const struct host_tensor *parts, int32_t part_count, struct arena *arena,
                           struct error *error)
{
    size_t length = 0;
    for (int32_t i = 0; i < part_count; i++) {
        length += (size_t)parts[i].columns;
    }
    struct vector *vector = arena_take(arena, sizeof *vector, error);
    float *values = arena_take(arena, roundup(length, MAX_PANEL_WIDTH) * sizeof *values, error);
    if (vector == NULL || values == NULL) {
        return NULL;
    }
    vector->values = values;
    for (int32_t i = 0; i < part_count; i++) {
        host_tensor_read_row(&parts[i], 0, values);
        values += parts[i].columns;
    }
    return vector;
}
