/* The CPU back end: its life cycle, its memory, and the start and end of a step. launch does the
 * work itself, on the pool's threads. */
#include "kernels/cpu/state.h"

#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

/* A page keeps its memory once it has been used, so the default pool is no larger than this, or
 * than one whole context needs. */
#define DEFAULT_POOL_SIZE GIB

enum {
    ROW_ALIGNMENT = 64,
    MAX_THREADS = 1024,
};

static struct backend *create(const struct backend_settings *settings, struct error *error)
{
    const struct model_shape *shape = &settings->shape;
    if (shape->head_size > MAX_HEAD_SIZE) {
        error_format(error, "the CPU takes heads of up to %d values, and this model's have %d",
                     MAX_HEAD_SIZE, shape->head_size);
        return NULL;
    }
    /* Asked before anything is loaded, since the system kills a process that fills its memory. */
    size_t room = arena_room(&(struct arena){0});
    if (settings->weights_size > room) {
        error_format(error,
                     "the model's weights need %s of memory, and %s is available; use a GPU, "
                     "--quantize or a smaller model",
                     units_bytes(settings->weights_size).text, units_bytes(room).text);
        return NULL;
    }
    int32_t threads = settings->threads > 0 ? settings->threads : process_core_count();
    threads = MIN(threads, MAX_THREADS);
    const struct cpu_kernels *kernels = cpu_kernels_choose(shape, error);
    struct pool *pool = kernels != NULL ? pool_create(threads, error) : NULL;
    if (pool == NULL) {
        return NULL;
    }
    struct cpu *cpu = MEMORY_NEW(struct cpu, 1);
    cpu->backend.operations = &cpu_backend;
    snprintf(cpu->backend.description, sizeof cpu->backend.description, "cpu, %d thread%s, %s",
             threads, text_plural(threads), kernels->name);
    cpu->settings = *settings;
    cpu->settings.threads = threads;
    cpu->kernels = kernels;
    cpu->pool = pool;
    cpu->rope_frequencies =
        memory_copy(settings->rope_frequencies, shape->head_size / 2, sizeof(float));
    return &cpu->backend;
}

static void destroy(struct backend *backend)
{
    struct cpu *cpu = (struct cpu *)backend;
    pool_destroy(cpu->pool);
    arena_free(&cpu->arena);
    for (int32_t i = 0; cpu->samplers != NULL && i < cpu->settings.threads; i++) {
        sampler_destroy(cpu->samplers[i]);
    }
    for (size_t i = 0; i < COUNT_OF(cpu->rows); i++) {
        free(cpu->rows[i].values);
    }
    for (int i = 0; i < STEPS_IN_FLIGHT; i++) {
        free(cpu->results[i]);
    }
    free(cpu->samplers);
    free(cpu->rope_frequencies);
    free(cpu->tokens);
    free(cpu->head_tasks);
    free(cpu->attention.tiles.items);
    free(cpu->attention.parts.items);
    free(cpu);
}

static struct matrix *matrix_create(struct backend *backend, const struct host_tensor *parts,
                                    int32_t part_count, enum product_ending ending,
                                    struct error *error)
{
    struct cpu *cpu = (struct cpu *)backend;
    struct matrix *matrix =
        matrix_pack(parts, part_count, ending, cpu->kernels, cpu->pool, &cpu->arena, error);
    if (matrix != NULL) {
        size_t weights = (size_t)matrix->panel_count * matrix->panel_width * matrix->layout.columns;
        cpu->matrix_bytes += matrix->panel_count * matrix->layout.panel_size;
        cpu->row_instructions += weights / cpu->kernels->weights_at_once(&matrix->layout);
    }
    return matrix;
}

static struct vector *vector_create(struct backend *backend, const struct host_tensor *parts,
                                    int32_t part_count, struct error *error)
{
    return vector_join(parts, part_count, &((struct cpu *)backend)->arena, error);
}

static bool make_rows(struct cpu *cpu, struct error *error)
{
    const struct model_shape *shape = &cpu->settings.shape;
    size_t tokens = (size_t)cpu->settings.max_step_tokens;
    size_t spans = (size_t)cpu->settings.max_step_spans;
    size_t results = spans + (size_t)cpu->settings.extra_results;
    int32_t attention = shape->heads * shape->head_size;
    int32_t qkv = attention + 2 * shape->kv_heads * shape->head_size;
    int32_t widest = MAX(MAX(shape->hidden, shape->intermediate), qkv);
    const struct {
        size_t count;
        int32_t width;
    } sizes[ROW_KINDS] = {
        [ACTIVATION_HIDDEN] = {tokens, shape->hidden},
        [ACTIVATION_QKV] = {tokens, qkv},
        [ACTIVATION_ATTENTION] = {tokens, attention},
        [ACTIVATION_GATED] = {tokens, shape->intermediate},
        [ACTIVATION_LOGITS] = {results, shape->vocabulary},
        [ROWS_TILED] = {tokens + MAX_TILE_ROWS, widest},
        [ROWS_NORMALISED] = {(size_t)cpu->settings.threads, widest},
        [ROWS_GATHERED] = {(size_t)cpu->settings.threads, widest},
        [ROWS_TURNS] = {tokens, shape->head_size},
        [ROWS_LAST] = {results, shape->hidden},
        [ROWS_EMBEDDING] = {spans * STEPS_IN_FLIGHT, shape->hidden},
    };
    for (size_t i = 0; i < ROW_KINDS; i++) {
        struct rows *rows = &cpu->rows[i];
        rows->width = sizes[i].width;
        /* The extra cache line keeps the rows of a tile out of each other's cache sets. */
        rows->stride = roundup(rows->width, MAX_PANEL_WIDTH) + ROW_ALIGNMENT / sizeof(float);
        size_t size = sizes[i].count * rows->stride * sizeof(float);
        rows->values = size <= arena_room(&cpu->arena) ? aligned_alloc(ROW_ALIGNMENT, size) : NULL;
        if (rows->values == NULL) {
            return error_set(error, "no room for %s of activations; lower --max-running",
                             units_bytes(size).text);
        }
    }
    return true;
}

static bool make_kv_pool(struct cpu *cpu, int32_t *pages, struct error *error)
{
    const struct backend_settings *settings = &cpu->settings;
    const struct model_shape *shape = &settings->shape;
    cpu->head_page_size = cpu->kernels->kv_value_size * 2 * KV_PAGE_TOKENS * shape->head_size;
    size_t page_size = cpu->head_page_size * shape->layers * shape->kv_heads;
    if (*pages == 0) {
        size_t context = howmany(settings->max_context, KV_PAGE_TOKENS);
        size_t useful = MIN(DEFAULT_POOL_SIZE / page_size, context * settings->max_step_spans);
        size_t room = arena_room(&cpu->arena);
        room -= MIN(room, settings->memory_reserved);
        size_t share = (size_t)((double)room * settings->memory_share);
        *pages = (int32_t)MAX(1, MIN(MAX(useful, context), share / page_size));
    }
    cpu->kv_pool = arena_take(&cpu->arena, *pages * page_size, error);
    return cpu->kv_pool != NULL || error_wrap(error, "lower --kv-tokens, as the KV pool won't fit");
}

/* A step reads the weights once, and multiplies them for each row. For bf16, 18 rows were measured
 * with AVX-512 and 4 with AVX2; this errs on the safe side, with 12 and 3. */
static int32_t count_cheap_rows(const struct cpu *cpu)
{
    const size_t bytes_in_time_of_instruction = 5;
    size_t row_time = MAX(1, cpu->row_instructions * bytes_in_time_of_instruction);
    return (int32_t)MAX(1, cpu->matrix_bytes / row_time);
}

static bool prepare(struct backend *backend, forward_pass forward, const void *network,
                    int32_t *pages, struct error *error)
{
    struct cpu *cpu = (struct cpu *)backend;
    const struct backend_settings *settings = &cpu->settings;
    if (!make_rows(cpu, error) || !make_kv_pool(cpu, pages, error)) {
        return false;
    }
    backend->cheap_rows = count_cheap_rows(cpu);
    cpu->forward = forward;
    cpu->network = network;
    cpu->tokens = MEMORY_NEW(struct step_token, settings->max_step_tokens);
    int32_t results = settings->max_step_spans + settings->extra_results;
    cpu->head_tasks = MEMORY_NEW(struct head_task, results);
    for (int i = 0; i < STEPS_IN_FLIGHT; i++) {
        cpu->results[i] = MEMORY_NEW(struct span_result, results);
    }
    cpu->samplers = MEMORY_NEW(struct sampler *, settings->threads);
    for (int32_t i = 0; i < settings->threads; i++) {
        cpu->samplers[i] = sampler_create(cpu->kernels, settings->shape.vocabulary);
    }
    return true;
}

static void list_tokens(struct cpu *cpu)
{
    const struct span_result *before = cpu->results[(cpu->launched - 1) % STEPS_IN_FLIGHT];
    struct step_token *token = cpu->tokens;
    for (int32_t i = 0; i < cpu->step->span_count; i++) {
        const struct span *span = &cpu->step->spans[i];
        for (int32_t j = 0; j < span->length; j++) {
            int32_t id = span->tokens[j];
            id = id == TOKEN_CARRIED ? before[span->carried_from].sampled.token : id;
            assert(id >= 0 && id < cpu->settings.shape.vocabulary);
            *token++ = (struct step_token){id, span->position + j, span->pages};
        }
    }
}

static bool launch(struct backend *backend, const struct step *step, struct error *error UNUSED)
{
    struct cpu *cpu = (struct cpu *)backend;
    assert(step->token_count <= cpu->settings.max_step_tokens);
    assert(step->span_count <= cpu->settings.max_step_spans);
    assert(cpu->launched - cpu->collected < STEPS_IN_FLIGHT);
    size_t slot = cpu->launched % STEPS_IN_FLIGHT;
    int32_t results = 0;
    for (int32_t i = 0; i < step->span_count; i++) {
        results += span_result_count(&step->spans[i]);
    }
    assert(results <= cpu->settings.max_step_spans + cpu->settings.extra_results);
    memset(cpu->results[slot], 0, results * sizeof(struct span_result));
    cpu->result_counts[slot] = results;
    cpu->step = step;
    list_tokens(cpu);
    cpu_plan_attention(cpu);
    cpu->forward(backend, cpu->network);
    cpu->step = NULL;
    cpu->launched++;
    return true;
}

static bool collect(struct backend *backend, struct span_result *results,
                    struct error *error UNUSED)
{
    struct cpu *cpu = (struct cpu *)backend;
    assert(cpu->collected < cpu->launched);
    size_t slot = cpu->collected++ % STEPS_IN_FLIGHT;
    memcpy(results, cpu->results[slot], cpu->result_counts[slot] * sizeof *results);
    return true;
}

static void read_activation(struct backend *backend, enum activation source, float *values,
                            size_t count)
{
    const struct rows *rows = &((struct cpu *)backend)->rows[source];
    size_t width = (size_t)rows->width;
    for (size_t done = 0; done < count; done += width) {
        memcpy(values + done, row_at(rows, (int32_t)(done / width)),
               MIN(width, count - done) * sizeof *values);
    }
}

static void write_activation(struct backend *backend, enum activation target, const float *values,
                             size_t count)
{
    const struct rows *rows = &((struct cpu *)backend)->rows[target];
    size_t width = (size_t)rows->width;
    for (size_t done = 0; done < count; done += width) {
        memcpy(row_at(rows, (int32_t)(done / width)), values + done,
               MIN(width, count - done) * sizeof *values);
    }
}

const struct backend_operations cpu_backend = {
    /* A CPU reaches its peak at some dozens of rows, so a larger step would only hold up the
     * streams that share it with a prompt. It shares its memory with other programs, and a KV page
     * takes some once it is used. */
    .defaults = {.max_running = 128,
                 .max_step_tokens = 256,
                 .steps_in_flight = 1,
                 .memory_share = 0.5F,
                 .cache_share = 0.125F},
    .create = create,
    .destroy = destroy,
    .matrix_create = matrix_create,
    .vector_create = vector_create,
    .prepare = prepare,
    .launch = launch,
    .collect = collect,
    .embed = cpu_embed,
    .multiply = cpu_multiply,
    .attend = cpu_attend,
    .finish = cpu_finish,
    .read = read_activation,
    .write = write_activation,
};
