#include "bench/load/prefetch.h"

#include "bench/load/schedule.h"
#include "bench/load/thread.h"
#include "lib/base/clock.h"

enum {
    MAX_PREPARED = 512
};

#define MAX_BYTES (32 * MIB)
#define HEAD_START_NS (5 * NS_PER_MS)

struct prefetch {
    const struct load *load;
    pthread_t thread;
    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t changed;
    struct prepared ring[MAX_PREPARED];
    int64_t made;
    int64_t taken;
    size_t bytes;
    bool closing;
};

struct prepared prepared_create(const struct load *load, int64_t item)
{
    struct prepared prepared = {
        .conversation = conversation_create(load->workload, item, load->salt),
        .target = schedule_target(load, item),
    };
    conversation_next(prepared.conversation, &load->targets[prepared.target], NULL, &prepared.turn);
    return prepared;
}

void prepared_free(struct prepared *prepared)
{
    conversation_destroy(prepared->conversation);
    turn_free(&prepared->turn);
}

static bool holds_less_than(const struct prefetch *prefetch, int64_t conversations, size_t bytes)
{
    return prefetch->made - prefetch->taken < conversations && prefetch->bytes < bytes;
}

/* A counted run needs no more conversations than it has requests. */
static bool wants_more(const struct prefetch *prefetch)
{
    const struct load *load = prefetch->load;
    bool counted = load->requests > 0 && load->warmup.duration_ns == 0;
    return holds_less_than(prefetch, MAX_PREPARED, MAX_BYTES) &&
           (!counted ||
            prefetch->made < shard_share(load->shard, load->warmup.requests + load->requests));
}

static void enqueue(struct prefetch *prefetch, struct prepared prepared)
{
    prefetch->ring[prefetch->made++ % MAX_PREPARED] = prepared;
    prefetch->bytes += prepared.turn.held_bytes;
}

static void *prefetch_loop(void *context)
{
    struct prefetch *prefetch = context;
    pthread_mutex_lock(&prefetch->lock);
    while (!prefetch->closing) {
        if (!wants_more(prefetch)) {
            pthread_cond_wait(&prefetch->changed, &prefetch->lock);
            continue;
        }
        int64_t item = schedule_item(prefetch->load, prefetch->made);
        pthread_mutex_unlock(&prefetch->lock);
        struct prepared prepared = prepared_create(prefetch->load, item);
        pthread_mutex_lock(&prefetch->lock);
        enqueue(prefetch, prepared);
        pthread_cond_broadcast(&prefetch->changed);
    }
    pthread_mutex_unlock(&prefetch->lock);
    return NULL;
}

struct prefetch *prefetch_create(const struct load *load)
{
    struct prefetch *prefetch = MEMORY_NEW(struct prefetch, 1);
    prefetch->load = load;
    pthread_mutex_init(&prefetch->lock, NULL);
    pthread_cond_init(&prefetch->changed, NULL);
    int64_t until_ns = clock_now_ns() + HEAD_START_NS;
    while (wants_more(prefetch) && clock_now_ns() < until_ns) {
        enqueue(prefetch, prepared_create(load, schedule_item(load, prefetch->made)));
    }
    prefetch->thread = thread_start(prefetch_loop, prefetch);
    return prefetch;
}

void prefetch_destroy(struct prefetch *prefetch)
{
    pthread_mutex_lock(&prefetch->lock);
    prefetch->closing = true;
    pthread_cond_broadcast(&prefetch->changed);
    pthread_mutex_unlock(&prefetch->lock);
    pthread_join(prefetch->thread, NULL);
    for (int64_t i = prefetch->taken; i < prefetch->made; i++) {
        prepared_free(&prefetch->ring[i % MAX_PREPARED]);
    }
    pthread_cond_destroy(&prefetch->changed);
    pthread_mutex_destroy(&prefetch->lock);
    free(prefetch);
}

struct prepared prefetch_take(struct prefetch *prefetch)
{
    pthread_mutex_lock(&prefetch->lock);
    while (prefetch->taken == prefetch->made) {
        pthread_cond_wait(&prefetch->changed, &prefetch->lock);
    }
    struct prepared prepared = prefetch->ring[prefetch->taken++ % MAX_PREPARED];
    prefetch->bytes -= prepared.turn.held_bytes;
    /* Refilling in batches spares a wake-up for every request. */
    if (holds_less_than(prefetch, MAX_PREPARED * 7 / 8, MAX_BYTES * 7 / 8)) {
        pthread_cond_broadcast(&prefetch->changed);
    }
    pthread_mutex_unlock(&prefetch->lock);
    return prepared;
}
