/* Launch computes a step's results at once, and collect hands them over when the timetable says. */
#include "server/sim/sim.h"

#include "kernels/noise.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "server/sim/sampler.h"
#include "server/sim/timetable.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    VOCABULARY_SIZE = 32000,
    MAX_CONTEXT = 131072,
    EMBEDDING_SIZE = 64,
    KV_TOKENS_FOR_A_SLOT = 2048,
    MIN_KV_TOKENS = 1 << 20,
    PREFILL_TOKENS_IN_A_STEP = 32768,
    /* Scoring this many takes the host about a millisecond, which fits within a step. */
    EXTRA_RESULTS = 2048,
    CHEAP_ROWS = 32, /* as on a GPU */
};
_Static_assert(VOCABULARY_SIZE <= 1 << CELL_TOKEN_BITS, "a cell holds a token");

const struct sim_settings sim_defaults = {
    .ttft_ns = 20 * NS_PER_MS,
    .itl_ns = 4 * NS_PER_MS,
    .max_running = 512,
};

struct sim {
    struct executor executor;
    struct timetable timetable;
    struct cells cells;
    struct generator *generator;
    struct candidates candidates;
    /* Of the step in flight. */
    struct span_result *results;
    int32_t result_count;
    float *embeddings; /* [spans][EMBEDDING_SIZE] */
};

struct model_card *sim_card_create(void)
{
    return model_card_create_synthetic(VOCABULARY_SIZE, MAX_CONTEXT);
}

static void embed(uint64_t hash, float *embedding)
{
    float square_sum = 0.0F;
    for (size_t index = 0; index < EMBEDDING_SIZE; index++) {
        embedding[index] = random_weight(hash, index, 0.0F, 1.0F);
        square_sum += embedding[index] * embedding[index];
    }
    for (size_t index = 0; index < EMBEDDING_SIZE; index++) {
        embedding[index] /= sqrtf(square_sum);
    }
}

static void compute(struct sim *sim, const struct step *step, int32_t index)
{
    const struct span *span = &step->spans[index];
    struct span_result *results = &sim->results[sim->result_count];
    sim->result_count += span_result_count(span);
    cells_fill(&sim->cells, span);
    struct place place = {span};
    for (int32_t at = 0; at < span_head_rows(span); at++) {
        struct head_row row = span_head_row(span, at);
        if (row.given != NO_TOKEN) {
            generator_find_place(sim->generator, &place, row.position, row.given);
        } else {
            place = generator_place_of_sample(sim->generator, span, row.position);
        }
        struct candidate proposed[CANDIDATE_COUNT];
        generator_propose(sim->generator, &place, row.rules.mask, proposed);
        sample_candidates(&sim->candidates, proposed, &row, VOCABULARY_SIZE, &results[at]);
    }
    if (span->output == SPAN_EMBED) {
        float *embedding = &sim->embeddings[index * EMBEDDING_SIZE];
        embed(cell_at(&sim->cells, span, span->prompt_length - 1)->hash, embedding);
        results->embedding = embedding;
    }
}

static bool may_start(struct executor *executor, struct start_times *times)
{
    return timetable_may_start(&((struct sim *)executor)->timetable, times, clock_now_ns());
}

static int64_t idle_until_ns(struct executor *executor)
{
    return timetable_idle_until_ns(&((struct sim *)executor)->timetable, clock_now_ns());
}

static bool launch(struct executor *executor, const struct step *step, struct error *error UNUSED)
{
    struct sim *sim = (struct sim *)executor;
    timetable_begin_step(&sim->timetable, step, clock_now_ns());
    sim->result_count = 0;
    for (int32_t index = 0; index < step->span_count; index++) {
        compute(sim, step, index);
    }
    return true;
}

static bool collect(struct executor *executor, struct span_result *results,
                    struct error *error UNUSED)
{
    struct sim *sim = (struct sim *)executor;
    memcpy(results, sim->results, (size_t)sim->result_count * sizeof *results);
    if (sim->timetable.due_ns > sim->timetable.last_plan_ns) {
        clock_sleep_until(sim->timetable.due_ns);
    }
    timetable_end_step(&sim->timetable, clock_now_ns());
    return true;
}

static void destroy(struct executor *executor)
{
    struct sim *sim = (struct sim *)executor;
    generator_destroy(sim->generator);
    free(sim->cells.pool);
    free(sim->candidates.items);
    free(sim->results);
    free(sim->embeddings);
    free(sim);
}

struct executor *sim_executor_create(const struct sim_settings *settings,
                                     const struct model_card *card)
{
    int32_t slots = settings->max_running;
    int64_t ample_kv_tokens = MAX(MIN_KV_TOKENS, (int64_t)slots * KV_TOKENS_FOR_A_SLOT);
    int64_t kv_tokens = settings->kv_tokens > 0 ? settings->kv_tokens : ample_kv_tokens;

    struct sim *sim = MEMORY_NEW(struct sim, 1);
    sim->executor = (struct executor){
        .pages = (int32_t)(MIN(kv_tokens, INT32_MAX) / KV_PAGE_TOKENS),
        .max_step_tokens = settings->max_step_tokens > 0 ? settings->max_step_tokens
                                                         : slots + PREFILL_TOKENS_IN_A_STEP,
        .cache_allowance = settings->kv_tokens > 0 ? 0 : MIN_KV_TOKENS / KV_PAGE_TOKENS,
        .max_step_spans = slots,
        .extra_results = EXTRA_RESULTS,
        .cheap_rows = CHEAP_ROWS,
        .embedding_size = EMBEDDING_SIZE,
        .steps_in_flight = 1,
        .may_start = may_start,
        .idle_until_ns = idle_until_ns,
        .launch = launch,
        .collect = collect,
        .destroy = destroy,
    };
    snprintf(sim->executor.description, sizeof sim->executor.description,
             "simulated, ttft %s, itl %s", units_duration(settings->ttft_ns).text,
             units_duration(settings->itl_ns).text);
    sim->timetable = timetable_create(settings);
    sim->cells.pool = MEMORY_NEW(struct cell, (size_t)sim->executor.pages * KV_PAGE_TOKENS);
    sim->generator = generator_create(card, &sim->cells);
    sim->results = MEMORY_NEW(struct span_result, (size_t)slots + EXTRA_RESULTS);
    sim->embeddings = MEMORY_NEW(float, (size_t)slots *EMBEDDING_SIZE);
    return &sim->executor;
}
