/* The step operations other than attention: cuts each into tasks, and runs the kernels on them. */
#include "kernels/cpu/state.h"

#include <math.h>

struct embedding_job {
    const struct cpu *cpu;
    const struct matrix *table;
};

struct product_job {
    const struct cpu *cpu;
    const struct product *product;
    const struct rows *input;
    int32_t rows;
};

void cpu_normalise(const struct cpu *cpu, const float *input, const struct vector *weights,
                   int32_t count, float *output)
{
    float mean_square = cpu->kernels->sum_of_squares(input, count) / (float)count;
    float scale = 1 / sqrtf(mean_square + cpu->settings.shape.norm_epsilon);
    cpu->kernels->scale(input, scale, weights->values, count, output);
}

static void embed_token(const void *argument, int32_t token, int32_t thread UNUSED)
{
    const struct embedding_job *job = argument;
    float *hidden = row_at(&job->cpu->rows[ACTIVATION_HIDDEN], token);
    matrix_read_row(job->table, job->cpu->tokens[token].id, hidden);
}

void cpu_embed(struct backend *backend, const struct matrix *table)
{
    struct cpu *cpu = (struct cpu *)backend;
    pool_run(cpu->pool, embed_token, &(struct embedding_job){cpu, table}, cpu->step->token_count);
}

static void fill_tile(const void *argument, int32_t tile, int32_t thread)
{
    const struct product_job *job = argument;
    const struct cpu *cpu = job->cpu;
    const struct matrix *matrix = job->product->matrix;
    int32_t columns = matrix->layout.columns;
    int32_t first = tile * cpu->kernels->tile_rows;
    for (int32_t row = 0; row < MIN(cpu->kernels->tile_rows, job->rows - first); row++) {
        const float *values = row_at(job->input, first + row);
        if (job->product->norm != NULL) {
            float *normalised = row_at(&cpu->rows[ROWS_NORMALISED], thread);
            cpu_normalise(cpu, values, job->product->norm, columns, normalised);
            values = normalised;
        }
        if (matrix->inputs != NULL) {
            float *gathered = row_at(&cpu->rows[ROWS_GATHERED], thread);
            for (int32_t i = 0; i < columns; i++) {
                gathered[i] = values[matrix->inputs[i]];
            }
            values = gathered;
        }
        cpu->kernels->fill_tile(values, &matrix->layout, row,
                                cpu->rows[ROWS_TILED].values + (size_t)first * columns);
    }
}

static void multiply_panel(const void *argument, int32_t panel, int32_t thread UNUSED)
{
    const struct product_job *job = argument;
    const struct product *product = job->product;
    const struct matrix *matrix = product->matrix;
    const struct rows *output = &job->cpu->rows[product->output];
    int32_t first_output = panel * matrix->panel_outputs;
    job->cpu->kernels->multiply(&(struct panel_product){
        .weights = matrix->panels + panel * matrix->layout.panel_size,
        .layout = &matrix->layout,
        .tiles = job->cpu->rows[ROWS_TILED].values,
        .rows = job->rows,
        .bias = product->bias != NULL ? product->bias->values + first_output : NULL,
        .ending = product->ending,
        .output = output->values + first_output,
        .output_stride = output->stride,
    });
}

static void multiply_rows(const struct cpu *cpu, const struct product *product,
                          const struct rows *input, int32_t rows)
{
    struct product_job job = {cpu, product, input, rows};
    pool_run(cpu->pool, fill_tile, &job, howmany(rows, cpu->kernels->tile_rows));
    pool_run(cpu->pool, multiply_panel, &job, product->matrix->panel_count);
}

void cpu_multiply(struct backend *backend, const struct product *product)
{
    struct cpu *cpu = (struct cpu *)backend;
    multiply_rows(cpu, product, &cpu->rows[product->input], cpu->step->token_count);
}

static void sample_row(const void *argument, int32_t row, int32_t thread)
{
    const struct cpu *cpu = argument;
    const struct head_task *task = &cpu->head_tasks[row];
    sampler_pick(cpu->samplers[thread], row_at(&cpu->rows[ACTIVATION_LOGITS], row), &task->row,
                 task->result);
}

static const float *make_embedding(const struct cpu *cpu, int32_t span, const float *hidden,
                                   const struct vector *norm)
{
    const float least_length = 1e-12F;
    int32_t size = cpu->settings.shape.hidden;
    int32_t slot = (int32_t)(cpu->launched % STEPS_IN_FLIGHT);
    float *embedding = row_at(&cpu->rows[ROWS_EMBEDDING], span * STEPS_IN_FLIGHT + slot);
    cpu_normalise(cpu, hidden, norm, size, embedding);
    float length = sqrtf(cpu->kernels->sum_of_squares(embedding, size));
    cpu->kernels->scale(embedding, 1 / fmaxf(length, least_length), NULL, size, embedding);
    return embedding;
}

void cpu_finish(struct backend *backend, const struct vector *norm, const struct matrix *head)
{
    struct cpu *cpu = (struct cpu *)backend;
    const struct rows *hidden = &cpu->rows[ACTIVATION_HIDDEN];
    struct span_result *results = cpu->results[cpu->launched % STEPS_IN_FLIGHT];
    int32_t rows = 0;
    int32_t end = 0;
    for (int32_t i = 0; i < cpu->step->span_count; i++) {
        const struct span *span = &cpu->step->spans[i];
        int32_t count = span_head_rows(span);
        end += span->length;
        if (span->output == SPAN_EMBED) {
            results->embedding = make_embedding(cpu, i, row_at(hidden, end - 1), norm);
        }
        for (int32_t j = 0; j < count; j++) {
            cpu_normalise(cpu, row_at(hidden, end - count + j), norm, head->layout.columns,
                          row_at(&cpu->rows[ROWS_LAST], rows));
            cpu->head_tasks[rows++] = (struct head_task){span_head_row(span, j), &results[j]};
        }
        results += span_result_count(span);
    }
    if (rows > 0) {
        struct product product = {.matrix = head, .output = ACTIVATION_LOGITS};
        multiply_rows(cpu, &product, &cpu->rows[ROWS_LAST], rows);
        pool_run(cpu->pool, sample_row, cpu, rows);
    }
}
