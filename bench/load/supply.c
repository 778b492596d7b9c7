#include "bench/load/supply.h"

#include "bench/load/schedule.h"
#include "bench/load/thread.h"
#include "lib/base/clock.h"

enum {
    MOST_SCRIPTS = 512
};

#define MOST_BYTES (32 * MIB)
#define HEAD_START_NS (5 * NS_PER_MS)

struct supply {
    const struct load *load;
    pthread_t thread;
    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t changed;
    struct script ring[MOST_SCRIPTS];
    int64_t made;
    int64_t taken;
    size_t bytes;
    bool closing;
};

struct script script_create(const struct load *load, int64_t item)
{
    struct script script = {
        .conversation = conversation_create(load->workload, item, load->salt),
        .target = schedule_target(load, item),
    };
    conversation_next(script.conversation, &load->targets[script.target], NULL, &script.turn);
    return script;
}

void script_free(struct script *script)
{
    conversation_destroy(script->conversation);
    turn_free(&script->turn);
}

static bool holds_less_than(const struct supply *supply, int64_t scripts, size_t bytes)
{
    return supply->made - supply->taken < scripts && supply->bytes < bytes;
}

/* A counted run needs no more scripts than it has requests. */
static bool wants_more(const struct supply *supply)
{
    const struct load *load = supply->load;
    bool counted = load->requests > 0 && load->warmup.duration_ns == 0;
    return holds_less_than(supply, MOST_SCRIPTS, MOST_BYTES) &&
           (!counted ||
            supply->made < shard_share(load->shard, load->warmup.requests + load->requests));
}

static void stock(struct supply *supply, struct script script)
{
    supply->ring[supply->made++ % MOST_SCRIPTS] = script;
    supply->bytes += script.turn.request.body.length;
}

static void *keep_stocked(void *context)
{
    struct supply *supply = context;
    pthread_mutex_lock(&supply->lock);
    while (!supply->closing) {
        if (!wants_more(supply)) {
            pthread_cond_wait(&supply->changed, &supply->lock);
            continue;
        }
        int64_t item = schedule_item(supply->load, supply->made);
        pthread_mutex_unlock(&supply->lock);
        struct script script = script_create(supply->load, item);
        pthread_mutex_lock(&supply->lock);
        stock(supply, script);
        pthread_cond_broadcast(&supply->changed);
    }
    pthread_mutex_unlock(&supply->lock);
    return NULL;
}

struct supply *supply_create(const struct load *load)
{
    struct supply *supply = MEMORY_NEW(struct supply, 1);
    supply->load = load;
    pthread_mutex_init(&supply->lock, NULL);
    pthread_cond_init(&supply->changed, NULL);
    int64_t until_ns = clock_now_ns() + HEAD_START_NS;
    while (wants_more(supply) && clock_now_ns() < until_ns) {
        stock(supply, script_create(load, schedule_item(load, supply->made)));
    }
    supply->thread = thread_start(keep_stocked, supply);
    return supply;
}

void supply_destroy(struct supply *supply)
{
    pthread_mutex_lock(&supply->lock);
    supply->closing = true;
    pthread_cond_broadcast(&supply->changed);
    pthread_mutex_unlock(&supply->lock);
    pthread_join(supply->thread, NULL);
    for (int64_t i = supply->taken; i < supply->made; i++) {
        script_free(&supply->ring[i % MOST_SCRIPTS]);
    }
    pthread_cond_destroy(&supply->changed);
    pthread_mutex_destroy(&supply->lock);
    free(supply);
}

struct script supply_take(struct supply *supply)
{
    pthread_mutex_lock(&supply->lock);
    while (supply->taken == supply->made) {
        pthread_cond_wait(&supply->changed, &supply->lock);
    }
    struct script script = supply->ring[supply->taken++ % MOST_SCRIPTS];
    supply->bytes -= script.turn.request.body.length;
    /* Refilling in batches spares a wake-up for every request. */
    if (holds_less_than(supply, MOST_SCRIPTS * 7 / 8, MOST_BYTES * 7 / 8)) {
        pthread_cond_broadcast(&supply->changed);
    }
    pthread_mutex_unlock(&supply->lock);
    return script;
}
