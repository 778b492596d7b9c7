/* Runs sequences on one thread for each executor. Every function here belongs to the thread that
 * made the engine, which is the HTTP loop; none of them waits for a step. */
#ifndef WEIR_ENGINE_ENGINE_H
#define WEIR_ENGINE_ENGINE_H

#include "server/engine/executor.h"
#include "server/engine/generation.h"

#include <stddef.h>

struct engine;
struct generation;

struct engine_settings {
    int32_t max_context; /* is clamped to the smallest KV pool */
    bool prefix_cache;
    int32_t max_drafted; /* guesses for one sequence in one step, up to MAX_DRAFTED */
};

/* Owns the executors, one for each replica, even when it fails. A generation goes to the least
 * loaded. */
struct engine *engine_create(struct executor **executors, size_t count,
                             const struct engine_settings *settings, struct error *error);

/* Every generation must have been released. */
void engine_destroy(struct engine *engine);

/* Prompt and answer together. A prompt must be shorter than this. */
int32_t engine_max_context(const struct engine *engine);

/* Becomes readable once a step. Then call engine_dispatch, which runs the listeners. */
int engine_wake_descriptor(const struct engine *engine);
void engine_dispatch(struct engine *engine);

/* Why an executor failed, or NULL. Every open and later generation then ends GENERATION_FAILED. */
const char *engine_failure(const struct engine *engine);

/* A generation as of the last engine_dispatch. The arrays may move at the next. */
struct generation_progress {
    enum generation_state state;
    int32_t cached_tokens; /* of the prompt, found in the prefix cache */
    int32_t token_count;
    const int32_t *tokens;
    /* If asked for: 1 + top_logprobs entries for each token, the sampled one first. */
    const struct token_logprob *logprobs;
    /* If asked for, and whole before the first token: for each token of the prompt but the first,
     * its rank, and 1 + scored_top entries of which its own is the first. */
    const int32_t *ranks;
    const struct token_logprob *scores;
    const float *embedding;
};

/* Called when there are new tokens or the state has changed. It may submit, and may release any
 * generation, its own too. */
typedef void (*generation_listener)(void *context);

struct generation *engine_submit(struct engine *engine, const struct generation_request *request,
                                 generation_listener listener, void *context);

const struct generation_progress *generation_progress(const struct generation *generation);

/* Ends the caller's hold, cancelling the work in whatever phase it is. No more calls follow. */
void generation_release(struct generation *generation);

/* Summed over the replicas. */
struct engine_gauges {
    int64_t running;
    int64_t waiting; /* counts a generation from the moment that engine_submit returns */
    int64_t slots;   /* the most that can run at once */
    int64_t pages_total;
    int64_t pages_held;
    int64_t pages_cached;
    int64_t steps;
    int64_t preemptions;
    int64_t prompt_tokens;
    int64_t generated_tokens;
    int64_t cache_queried_tokens;
    int64_t cache_hit_tokens;
    int64_t drafted_tokens;
    int64_t accepted_tokens;
    int64_t stalled_ns; /* the longest that a replica has had work without finishing a step */
};

struct engine_gauges engine_gauges(const struct engine *engine);

#endif
