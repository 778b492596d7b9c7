/* Attention over the paged KV pool. Each block of keys gives sums of its own, and a row merges them
 * in order. That is the same arithmetic whether one thread takes all the blocks or several share
 * them, and for prompt tokens as for generated ones. */
#include "kernels/cpu/state.h"

#include <math.h>

enum {
    TILES_FOR_EACH_THREAD = 4, /* are enough to share the work evenly */
    TOKENS_IN_TASK = 4,
};

struct attention_job {
    const struct cpu *cpu;
    const struct attention *attention;
};

static int32_t group_size(const struct cpu *cpu)
{
    return cpu->settings.shape.heads / cpu->settings.shape.kv_heads;
}

static char *head_page(const struct attention_job *job, int32_t page, int32_t kv_head)
{
    const struct model_shape *shape = &job->cpu->settings.shape;
    size_t index = ((size_t)page * shape->layers + job->attention->layer) * shape->kv_heads;
    return job->cpu->kv_pool + (index + kv_head) * job->cpu->head_page_size;
}

static void prepare_head(const struct cpu *cpu, int32_t token, const float *head,
                         const struct vector *norm, float scale, float *output)
{
    int32_t size = cpu->settings.shape.head_size;
    if (norm != NULL) {
        cpu_normalise(cpu, head, norm, size, output);
        head = output;
    }
    cpu->kernels->scale(head, scale, NULL, size, output);
    cpu->kernels->rotate(output, row_at(&cpu->rows[ROWS_TURNS], token), size);
}

/* A query waits in ATTENTION, where its result will replace it. */
static void store_token(const struct attention_job *job, int32_t token)
{
    const struct cpu *cpu = job->cpu;
    const struct model_shape *shape = &cpu->settings.shape;
    int32_t size = shape->head_size;
    const float *queries = row_at(&cpu->rows[ACTIVATION_QKV], token);
    const float *keys = queries + shape->heads * size;
    const float *values = keys + shape->kv_heads * size;
    int32_t position = cpu->tokens[token].position;
    int32_t page = cpu->tokens[token].pages[position / KV_PAGE_TOKENS];
    for (int32_t head = 0; head < shape->kv_heads; head++) {
        float key[MAX_HEAD_SIZE];
        prepare_head(cpu, token, keys + head * size, job->attention->key_norm, 1, key);
        cpu->kernels->store(key, values + head * size, size, position % KV_PAGE_TOKENS,
                            head_page(job, page, head));
    }
    float *output = row_at(&cpu->rows[ACTIVATION_ATTENTION], token);
    for (int32_t head = 0; head < shape->heads; head++) {
        prepare_head(cpu, token, queries + head * size, job->attention->query_norm,
                     cpu->settings.score_scale, output + head * size);
    }
}

static void store_tokens(const void *argument, int32_t task, int32_t thread UNUSED)
{
    const struct attention_job *job = argument;
    int32_t end = MIN((task + 1) * TOKENS_IN_TASK, job->cpu->step->token_count);
    for (int32_t token = task * TOKENS_IN_TASK; token < end; token++) {
        store_token(job, token);
    }
}

static int32_t token_of(const struct cpu *cpu, const struct query_tile *tile, int32_t row)
{
    return tile->first_token + (tile->first_row + row) / group_size(cpu);
}

static float *head_of(const struct cpu *cpu, const struct query_tile *tile, int32_t row)
{
    int32_t head = tile->kv_head * group_size(cpu) + (tile->first_row + row) % group_size(cpu);
    return row_at(&cpu->rows[ACTIVATION_ATTENTION], token_of(cpu, tile, row)) +
           head * cpu->settings.shape.head_size;
}

static int32_t keys_seen(const struct cpu *cpu, const struct query_tile *tile, int32_t row)
{
    return cpu->tokens[token_of(cpu, tile, row)].position + 1;
}

static void list_pages(const struct attention_job *job, const struct query_tile *tile,
                       int32_t block, int32_t count, const void **list)
{
    const int32_t *pages = job->cpu->tokens[tile->first_token].pages;
    int32_t last = (keys_seen(job->cpu, tile, tile->rows - 1) - 1) / KV_PAGE_TOKENS;
    for (int32_t i = 0; i < count; i++) {
        list[i] = head_page(job, pages[MIN(block * BLOCK_PAGES + i, last)], tile->kv_head);
    }
}

static void sum_block(const struct attention_job *job, const struct query_tile *tile, int32_t index,
                      struct attention_sums *sums)
{
    const struct cpu *cpu = job->cpu;
    struct attention_block block = {.rows = tile->rows, .head_size = cpu->settings.shape.head_size};
    int32_t first_key = index * BLOCK_KEYS;
    for (int32_t row = 0; row < tile->rows; row++) {
        int32_t visible = keys_seen(cpu, tile, row) - first_key;
        block.queries[row] = head_of(cpu, tile, row);
        block.visible[row] = MAX(0, MIN(visible, BLOCK_KEYS));
    }
    list_pages(job, tile, index, BLOCK_PAGES, block.pages);
    const struct attention_plan *plan = &cpu->attention;
    if (index + 1 == tile->blocks && tile + 1 < plan->tiles.items + plan->tiles.count) {
        list_pages(job, tile + 1, 0, PAGES_AHEAD, block.next_pages);
    } else {
        list_pages(job, tile, index + 1, PAGES_AHEAD, block.next_pages);
    }
    cpu->kernels->attend(&block, sums);
}

static void merge_block(const struct cpu *cpu, const struct query_tile *tile, int32_t index,
                        const struct attention_sums *part, struct attention_sums *total)
{
    int32_t size = cpu->settings.shape.head_size;
    for (int32_t row = 0; row < tile->rows; row++) {
        if (keys_seen(cpu, tile, row) <= index * BLOCK_KEYS) {
            continue;
        }
        float rise = part->peak[row] - total->peak[row];
        float keep = rise > 0 ? expf(-rise) : 1;
        float take = rise > 0 ? 1 : expf(rise);
        total->peak[row] = MAX(part->peak[row], total->peak[row]);
        total->weight[row] = total->weight[row] * keep + part->weight[row] * take;
        cpu->kernels->blend(total->values + row * size, keep, part->values + row * size, take,
                            size);
    }
}

static void write_output(const struct cpu *cpu, const struct query_tile *tile,
                         const struct attention_sums *total)
{
    int32_t size = cpu->settings.shape.head_size;
    for (int32_t row = 0; row < tile->rows; row++) {
        cpu->kernels->scale(total->values + row * size, 1 / total->weight[row], NULL, size,
                            head_of(cpu, tile, row));
    }
}

static void attend_tile(const void *argument, int32_t task, int32_t thread UNUSED)
{
    const struct attention_job *job = argument;
    const struct query_tile *tile = &job->cpu->attention.tiles.items[task];
    struct attention_sums total;
    struct attention_sums part;
    sum_block(job, tile, 0, &total);
    for (int32_t block = 1; block < tile->blocks; block++) {
        sum_block(job, tile, block, &part);
        merge_block(job->cpu, tile, block, &part, &total);
    }
    write_output(job->cpu, tile, &total);
}

static void attend_part(const void *argument, int32_t part, int32_t thread UNUSED)
{
    const struct attention_job *job = argument;
    const struct attention_plan *plan = &job->cpu->attention;
    const struct query_tile *tile = plan->tiles.items;
    while (part >= tile->first_part + tile->blocks) {
        tile++;
    }
    sum_block(job, tile, part - tile->first_part, &plan->parts.items[part]);
}

static void merge_parts(const void *argument, int32_t task, int32_t thread UNUSED)
{
    const struct cpu *cpu = argument;
    const struct query_tile *tile = &cpu->attention.tiles.items[task];
    struct attention_sums *parts = &cpu->attention.parts.items[tile->first_part];
    for (int32_t block = 1; block < tile->blocks; block++) {
        merge_block(cpu, tile, block, &parts[block], &parts[0]);
    }
    write_output(cpu, tile, &parts[0]);
}

void cpu_attend(struct backend *backend, const struct attention *attention)
{
    struct cpu *cpu = (struct cpu *)backend;
    const struct attention_plan *plan = &cpu->attention;
    struct attention_job job = {cpu, attention};
    pool_run(cpu->pool, store_tokens, &job, howmany(cpu->step->token_count, TOKENS_IN_TASK));
    if (plan->parts.count == 0) {
        pool_run(cpu->pool, attend_tile, &job, (int32_t)plan->tiles.count);
    } else {
        pool_run(cpu->pool, attend_part, &job, (int32_t)plan->parts.count);
        pool_run(cpu->pool, merge_parts, cpu, (int32_t)plan->tiles.count);
    }
}

static void compute_turns(const void *argument, int32_t token, int32_t thread UNUSED)
{
    const struct cpu *cpu = argument;
    int32_t half = cpu->settings.shape.head_size / 2;
    float *turns = row_at(&cpu->rows[ROWS_TURNS], token);
    for (int32_t i = 0; i < half; i++) {
        float angle = (float)cpu->tokens[token].position * cpu->rope_frequencies[i];
        sincosf(angle, &turns[half + i], &turns[i]);
    }
}

/* Returns the number of blocks that the step's tiles see. */
static int32_t add_tiles(struct cpu *cpu, const struct span *span, int32_t first_token,
                         int32_t parts)
{
    int32_t rows = span->length * group_size(cpu);
    int32_t tile_rows = cpu->kernels->tile_rows;
    for (int32_t kv_head = 0; kv_head < cpu->settings.shape.kv_heads; kv_head++) {
        for (int32_t first = 0; first < rows; first += tile_rows) {
            struct query_tile *tile = ARRAY_ADD(&cpu->attention.tiles);
            *tile = (struct query_tile){first_token, kv_head, first, MIN(tile_rows, rows - first)};
            tile->blocks = howmany(keys_seen(cpu, tile, tile->rows - 1), BLOCK_KEYS);
            tile->first_part = parts;
            parts += tile->blocks;
        }
    }
    return parts;
}

void cpu_plan_attention(struct cpu *cpu)
{
    struct attention_plan *plan = &cpu->attention;
    pool_run(cpu->pool, compute_turns, cpu, cpu->step->token_count);
    plan->tiles.count = 0;
    int32_t parts = 0;
    int32_t first_token = 0;
    for (int32_t i = 0; i < cpu->step->span_count; i++) {
        parts = add_tiles(cpu, &cpu->step->spans[i], first_token, parts);
        first_token += cpu->step->spans[i].length;
    }
    int32_t tiles = (int32_t)plan->tiles.count;
    int32_t threads = cpu->settings.threads;
    bool split = threads > 1 && tiles < threads * TILES_FOR_EACH_THREAD && parts > tiles;
    plan->parts.count = split ? (size_t)parts : 0;
    ARRAY_RESERVE(&plan->parts, plan->parts.count);
}
