#include "bench/load/run_state.h"

#include "lib/base/clock.h"

struct run_state *run_state_create(const struct load *load, int32_t worker_count)
{
    struct run_state *shared = MEMORY_NEW(struct run_state, 1);
    shared->load = load;
    shared->worker_count = worker_count;
    shared->counters = MEMORY_NEW(struct worker_counters, (size_t)worker_count);
    pthread_mutex_init(&shared->lock, NULL);
    shared->schedule = schedule_begin(load);
    shared->prefetch = prefetch_create(load);
    shared->exhausted_ns = SCHEDULE_NOT_YET;
    return shared;
}

void run_state_destroy(struct run_state *shared)
{
    prefetch_destroy(shared->prefetch);
    pthread_mutex_destroy(&shared->lock);
    free(shared->counters);
    free(shared->halt_cause);
    free(shared);
}

static int64_t on_clock(const struct run_state *shared, int64_t offset_ns)
{
    return offset_ns == SCHEDULE_NOT_YET ? SCHEDULE_NOT_YET : shared->began_ns + offset_ns;
}

static void publish_times(struct run_state *shared)
{
    shared->origin_ns = on_clock(shared, shared->schedule.origin_ns);
    shared->deadline_ns = on_clock(shared, schedule_deadline_ns(&shared->schedule));
}

void run_state_open(struct run_state *shared, int64_t began_ns)
{
    shared->began_ns = began_ns;
    publish_times(shared);
}

static bool next_entry(struct run_state *shared, int64_t now_ns, struct schedule_entry *entry)
{
    if (!schedule_next(&shared->schedule, now_ns - shared->began_ns, entry)) {
        return false;
    }
    publish_times(shared);
    entry->at_ns += shared->began_ns;
    if (shared->load->concurrency > 0 && now_ns >= shared->deadline_ns) {
        shared->backlog_ns = shared->deadline_ns - entry->at_ns;
        return false;
    }
    return true;
}

bool run_state_take(struct run_state *shared, struct schedule_entry *entry,
                    struct prepared *prepared)
{
    pthread_mutex_lock(&shared->lock);
    int64_t now_ns = clock_now_ns();
    bool taken = shared->exhausted_ns == SCHEDULE_NOT_YET && next_entry(shared, now_ns, entry);
    if (taken) {
        *prepared = prefetch_take(shared->prefetch);
    } else {
        shared->exhausted_ns = MIN(shared->exhausted_ns, now_ns);
    }
    pthread_mutex_unlock(&shared->lock);
    return taken;
}

void run_state_halt(struct run_state *shared, enum halt halt, const char *cause)
{
    pthread_mutex_lock(&shared->lock);
    if (shared->halt == HALT_NONE) {
        int64_t now_ns = clock_now_ns();
        /* A run that ends in its warm-up has only that to show. */
        if (shared->origin_ns > now_ns) {
            shared->origin_ns = shared->began_ns;
        }
        shared->exhausted_ns = MIN(shared->exhausted_ns, now_ns);
        shared->halt_cause = text_copy(cause);
        shared->halt = halt;
    }
    pthread_mutex_unlock(&shared->lock);
}

struct run_totals run_state_totals(const struct run_state *shared)
{
    struct run_totals totals = {.finished = true};
    for (int32_t i = 0; i < shared->worker_count; i++) {
        const struct worker_counters *counters = &shared->counters[i];
        totals.finished &= counters->finished;
        int64_t progress_ns = counters->progress_ns;
        int64_t trouble_ns = counters->trouble_ns;
        totals.progress_ns = MAX(totals.progress_ns, progress_ns);
        if (trouble_ns > totals.trouble_ns) {
            totals.trouble_ns = trouble_ns;
            totals.trouble_target = counters->trouble_target;
        }
        totals.open += counters->open;
        totals.ended += counters->ended;
        totals.failed += counters->failed;
        totals.refused += counters->refused;
        totals.served += counters->served;
        totals.hung += counters->hung;
    }
    return totals;
}
