/* What the files of the CPU back end share. Its one caller owns all of it; during a job, the pool's
 * threads read it and write disjoint parts of the rows. */
#ifndef WEIR_CPU_STATE_H
#define WEIR_CPU_STATE_H

#include "kernels/cpu/matrix.h"
#include "kernels/cpu/sampler.h"

/* The back end's own rows, numbered after the activations. */
enum {
    ROWS_TILED = ACTIVATION_LOGITS + 1, /* the input of the product in hand */
    ROWS_NORMALISED,                    /* one for each thread */
    ROWS_GATHERED,                      /* likewise */
    ROWS_TURNS,                         /* for each token, as `rotate` takes them */
    ROWS_LAST,                          /* those that go through the output head */
    ROWS_EMBEDDING,                     /* for each span of each step in flight */
    ROW_KINDS,
};

/* Rows of floats, each padded to whole panels. */
struct rows {
    float *values;
    int32_t width;
    size_t stride;
};

struct step_token {
    int32_t id;
    int32_t position;
    const int32_t *pages;
};

/* A row of logits, and where its result goes. */
struct head_task {
    struct head_row row;
    struct span_result *result;
};

/* Consecutive query rows of a span that share a KV head. Row r of a span is head r % group of its
 * token r / group. */
struct query_tile {
    int32_t first_token; /* of the span, within the step */
    int32_t kv_head;
    int32_t first_row;
    int32_t rows;
    int32_t blocks;     /* of keys, that its last row sees */
    int32_t first_part; /* where its blocks start among those of the step */
};

struct attention_plan {
    ARRAY_OF(struct query_tile) tiles;
    /* With too few tiles for the threads, each block is a task, and leaves its sums here. */
    ARRAY_OF(struct attention_sums) parts;
};

struct cpu {
    struct backend backend;
    struct backend_settings settings;
    const struct cpu_kernels *kernels;
    struct pool *pool;
    struct arena arena;
    forward_pass forward;
    const void *network;
    float *rope_frequencies;
    struct sampler **samplers; /* [threads] */
    size_t matrix_bytes;
    size_t row_instructions; /* that take one row through all the matrices */

    /* [page][layer][kv_head], so that only the pages in use take memory. */
    char *kv_pool;
    size_t head_page_size;

    struct rows rows[ROW_KINDS];

    const struct step *step; /* only during launch */
    struct step_token *tokens;
    struct attention_plan attention;
    struct head_task *head_tasks;

    /* A ring of steps that have run. The newest also serves TOKEN_CARRIED. */
    struct span_result *results[STEPS_IN_FLIGHT];
    int32_t result_counts[STEPS_IN_FLIGHT];
    uint64_t launched;
    uint64_t collected;
};

static inline float *row_at(const struct rows *rows, int32_t index)
{
    return rows->values + (size_t)index * rows->stride;
}

/* RMS norm, in place too. */
void cpu_normalise(const struct cpu *cpu, const float *input, const struct vector *weights,
                   int32_t count, float *output);

/* Once a step, after `tokens` is filled. */
void cpu_plan_attention(struct cpu *cpu);

/* The step operations of kernels/backend.h. */
void cpu_embed(struct backend *backend, const struct matrix *table);
void cpu_multiply(struct backend *backend, const struct product *product);
void cpu_attend(struct backend *backend, const struct attention *attention);
void cpu_finish(struct backend *backend, const struct vector *norm, const struct matrix *head);

#endif
