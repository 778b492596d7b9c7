/* The caller's side of the engine. A generation keeps its own copy of what its replica has
 * produced, so reading it takes no lock, and a slow reader holds no KV pages. */
#include "server/engine/engine.h"

#include "lib/base/clock.h"
#include "server/engine/replica.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

struct routing_target {
    struct executor *executor;
    struct replica *replica;
    int64_t load; /* generations that are open */
};

/* Freed when the replica answers its release, since updates for it may be on their way till then.
 */
struct generation {
    struct generation_progress progress;
    ARRAY_OF(int32_t) tokens;
    struct buffer payload; /* logprobs, or the embedding */
    ARRAY_OF(int32_t) ranks;
    struct buffer scores;
    generation_listener listener;
    void *context;
    bool open; /* neither ended nor released */
    bool released;
    bool changed; /* is in the engine's `changed` */
    struct routing_target *target;
    struct sequence *sequence; /* the replica's; only its address is used here */
    struct generation *prev;
    struct generation *next;
};

struct engine {
    struct routing_target *targets;
    size_t target_count;
    int32_t max_context;
    int wake_descriptor;
    const char *failure;
    struct generation *generations;
    ARRAY_OF(struct generation *) changed;
};

static bool start(struct engine *engine, const struct engine_settings *settings,
                  struct error *error)
{
    engine->wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (engine->wake_descriptor < 0) {
        return error_set(error, "cannot make the engine's eventfd: %s", strerror(errno));
    }
    engine->max_context = settings->max_context;
    for (size_t index = 0; index < engine->target_count; index++) {
        struct routing_target *target = &engine->targets[index];
        if (target->executor->pages < 1) {
            return error_set(error, "the KV pool is empty; --kv-tokens must be at least %d",
                             KV_PAGE_TOKENS);
        }
        int64_t pool_tokens = (int64_t)target->executor->pages * KV_PAGE_TOKENS;
        engine->max_context = (int32_t)MIN(engine->max_context, pool_tokens);
        target->replica =
            replica_create(target->executor, settings, engine->wake_descriptor, error);
        if (target->replica == NULL) {
            return false;
        }
    }
    return true;
}

struct engine *engine_create(struct executor **executors, size_t count,
                             const struct engine_settings *settings, struct error *error)
{
    struct engine *engine = MEMORY_NEW(struct engine, 1);
    engine->targets = MEMORY_NEW(struct routing_target, count);
    engine->target_count = count;
    for (size_t index = 0; index < count; index++) {
        engine->targets[index].executor = executors[index];
    }
    if (!start(engine, settings, error)) {
        engine_destroy(engine);
        return NULL;
    }
    return engine;
}

static void forget(struct engine *engine, struct generation *generation)
{
    DL_DELETE(engine->generations, generation);
    free(generation->tokens.items);
    buffer_free(&generation->payload);
    free(generation->ranks.items);
    buffer_free(&generation->scores);
    free(generation);
}

void engine_destroy(struct engine *engine)
{
    if (engine == NULL) {
        return;
    }
    for (size_t index = 0; index < engine->target_count; index++) {
        struct routing_target *target = &engine->targets[index];
        if (target->replica != NULL) {
            replica_destroy(target->replica);
        }
        target->executor->destroy(target->executor);
    }
    while (engine->generations != NULL) {
        forget(engine, engine->generations);
    }
    if (engine->wake_descriptor >= 0) {
        close(engine->wake_descriptor);
    }
    free(engine->changed.items);
    free(engine->targets);
    free(engine);
}

int32_t engine_max_context(const struct engine *engine)
{
    return engine->max_context;
}

int engine_wake_descriptor(const struct engine *engine)
{
    return engine->wake_descriptor;
}

const char *engine_failure(const struct engine *engine)
{
    return engine->failure;
}

static void unload(struct generation *generation)
{
    generation->target->load -= generation->open;
    generation->open = false;
}

static void set_state(struct engine *engine, struct generation *generation,
                      enum generation_state state)
{
    generation->progress.state = state;
    if (state != GENERATION_RUNNING) {
        unload(generation);
    }
    if (!generation->changed) {
        generation->changed = true;
        *ARRAY_ADD(&engine->changed) = generation;
    }
}

static void record(struct generation *generation, const struct update *update, const char *payload)
{
    struct generation_progress *progress = &generation->progress;
    if (update->payload_size > 0) {
        buffer_append(update->kind == UPDATE_SCORE ? &generation->scores : &generation->payload,
                      payload, update->payload_size);
    }
    if (update->kind == UPDATE_ADMITTED) {
        progress->cached_tokens = update->cached_tokens;
    } else if (update->kind == UPDATE_SCORE) {
        *ARRAY_ADD(&generation->ranks) = update->rank;
        progress->ranks = generation->ranks.items;
        progress->scores = (const struct token_logprob *)generation->scores.data;
    } else if (update->kind == UPDATE_EMBEDDING) {
        progress->embedding = (const float *)generation->payload.data;
    } else {
        *ARRAY_ADD(&generation->tokens) = update->token;
        progress->tokens = generation->tokens.items;
        progress->token_count++;
        progress->logprobs = (const struct token_logprob *)generation->payload.data;
    }
}

static void read_updates(struct engine *engine, const struct updates *updates)
{
    const char *payload = buffer_text(&updates->payloads);
    for (size_t index = 0; index < updates->list.count; index++) {
        const struct update *update = &updates->list.items[index];
        struct generation *generation = update->owner;
        if (update->kind == UPDATE_RELEASED) {
            forget(engine, generation);
        } else if (generation->open) {
            record(generation, update, payload);
            set_state(engine, generation, update->state);
        }
        payload += update->payload_size;
    }
}

static void fail_open_generations(struct engine *engine)
{
    struct generation *generation = NULL;
    DL_FOREACH (engine->generations, generation) {
        if (generation->open) {
            set_state(engine, generation, GENERATION_FAILED);
        }
    }
}

void engine_dispatch(struct engine *engine)
{
    eventfd_t wakes = 0;
    eventfd_read(engine->wake_descriptor, &wakes);
    for (size_t index = 0; index < engine->target_count; index++) {
        struct replica *replica = engine->targets[index].replica;
        if (engine->failure == NULL) {
            engine->failure = replica_failure(replica);
        }
        read_updates(engine, replica_take_updates(replica));
    }
    if (engine->failure != NULL) {
        fail_open_generations(engine);
    }
    for (size_t index = 0; index < engine->changed.count; index++) {
        struct generation *generation = engine->changed.items[index];
        generation->changed = false;
        if (!generation->released) {
            generation->listener(generation->context);
        }
    }
    engine->changed.count = 0;
}

static struct routing_target *least_loaded(struct engine *engine)
{
    struct routing_target *least = &engine->targets[0];
    for (size_t index = 1; index < engine->target_count; index++) {
        if (engine->targets[index].load < least->load) {
            least = &engine->targets[index];
        }
    }
    return least;
}

struct generation *engine_submit(struct engine *engine, const struct generation_request *request,
                                 generation_listener listener, void *context)
{
    struct generation *generation = MEMORY_NEW(struct generation, 1);
    *generation = (struct generation){
        .listener = listener,
        .context = context,
        .open = true,
        .target = least_loaded(engine),
        .sequence = sequence_create(request, engine->max_context, clock_now_ns(), generation),
    };
    DL_APPEND(engine->generations, generation);
    generation->target->load++;
    replica_add(generation->target->replica, generation->sequence);
    if (engine->failure != NULL) {
        eventfd_write(engine->wake_descriptor, 1);
    }
    return generation;
}

const struct generation_progress *generation_progress(const struct generation *generation)
{
    return &generation->progress;
}

void generation_release(struct generation *generation)
{
    unload(generation);
    generation->released = true;
    replica_release(generation->target->replica, generation->sequence);
}

struct engine_gauges engine_gauges(const struct engine *engine)
{
    struct engine_gauges gauges = {0};
    for (size_t index = 0; index < engine->target_count; index++) {
        const struct executor *executor = engine->targets[index].executor;
        struct replica_status status = replica_status(engine->targets[index].replica);
        const struct scheduler_counts *counts = &status.counts;
        /* A slot passes to the next sequence while the last step of the one before is in flight. */
        gauges.running += MIN(counts->running + counts->leaving, executor->max_step_spans);
        gauges.waiting += counts->waiting;
        gauges.slots += executor->max_step_spans;
        gauges.pages_total += executor->pages;
        gauges.pages_held += counts->pages.held;
        gauges.pages_cached += counts->pages.cached;
        gauges.steps += counts->steps;
        gauges.preemptions += counts->preemptions;
        gauges.prompt_tokens += counts->prompt_tokens;
        gauges.generated_tokens += counts->generated_tokens;
        gauges.cache_queried_tokens += counts->cache_queried_tokens;
        gauges.cache_hit_tokens += counts->cache_hit_tokens;
        gauges.drafted_tokens += counts->drafted_tokens;
        gauges.accepted_tokens += counts->accepted_tokens;
        gauges.stalled_ns = MAX(gauges.stalled_ns, status.stalled_ns);
    }
    return gauges;
}
