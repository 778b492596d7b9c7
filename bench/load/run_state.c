#include "bench/load/run_state.h"

#include "lib/base/clock.h"

static int16_t add_name(struct bench_run *run, enum grouping grouping, const char *name)
{
    char *shown = load_shown_name(name != NULL ? name : "");
    int16_t place = bench_run_name(run, grouping, shown);
    free(shown);
    return place;
}

/* The workload's models keep their places. */
static struct target_names *name_targets(const struct load *load, struct bench_run *run)
{
    const struct text_list *models = workload_models(load->workload);
    for (size_t i = 0; i < models->count; i++) {
        *ARRAY_ADD(&run->names[BY_MODEL]) = load_shown_name(models->items[i]);
    }
    struct target_names *names = MEMORY_NEW(struct target_names, load->target_count);
    for (size_t i = 0; i < load->target_count; i++) {
        names[i].model = add_name(run, BY_MODEL, load->targets[i].model);
        names[i].url = add_name(run, BY_URL, load->targets[i].url);
    }
    return names;
}

struct run_state *run_state_create(const struct load *load, int32_t worker_count,
                                   struct bench_run *run)
{
    struct run_state *shared = MEMORY_NEW(struct run_state, 1);
    shared->load = load;
    shared->worker_count = worker_count;
    shared->counters = MEMORY_NEW(struct worker_counters, (size_t)worker_count);
    shared->names = name_targets(load, run);
    for (int by = 0; by < GROUPING_COUNT; by++) {
        shared->has_several[by] = run->names[by].count > 1;
    }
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
    free(shared->names);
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
    shared->began_cpu_ns = clock_cpu_ns();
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
        int64_t first_end_ns = counters->first_end_ns;
        if (first_end_ns > 0 && (totals.first_end_ns == 0 || first_end_ns < totals.first_end_ns)) {
            totals.first_end_ns = first_end_ns;
        }
        totals.refused += counters->refused;
        totals.served += counters->served;
        totals.hung += counters->hung;
    }
    return totals;
}

/* The load is steady from when requests begin to leave, so that as many go as come, until there is
 * nothing more to start. In a closed loop that is a whole number of waves. */
void run_state_find_steady_window(const struct run_state *shared, struct bench_run *run)
{
    int64_t first_end_ns = run_state_totals(shared).first_end_ns;
    if (first_end_ns == 0 || run->records.count == 0) {
        return;
    }
    int64_t origin_ns = shared->origin_ns;
    int64_t filled_ns = MAX(first_end_ns, shared->began_ns + shared->load->ramp_ns);
    int64_t from_ns = MAX(MAX(filled_ns - origin_ns, 0), run->records.items[0].sent_ns);
    int64_t to_ns = MIN(MAX(shared->exhausted_ns - origin_ns, 0), run->duration_ns);
    /* A window much shorter than a request shows only one phase of it. */
    if (2 * (to_ns - from_ns) >= first_end_ns - shared->began_ns) {
        run->steady_from_ns = from_ns;
        run->steady_to_ns = to_ns;
    }
}
