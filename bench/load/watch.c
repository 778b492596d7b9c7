#include "bench/load/watch.h"

#include "bench/load/exporter.h"
#include "bench/load/live.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/process.h"
#include "reports/file/records_file.h"

#define TICK_NS (25 * NS_PER_MS)
#define GATHER_NS (100 * NS_PER_MS) /* of records, which is what a kill can lose */
/* Any stream that is being served advances more often than this. */
#define QUIET_NS NS_PER_S

enum {
    /* A wrong key or model is refused at once, and a timed run would repeat that at full speed. */
    MAX_REFUSALS_WITHOUT_SUCCESS = 1000,
};

struct watch {
    struct run_state *shared;
    struct event_base *loop;
    struct worker **workers;
    struct scraper *scraper;
    struct bench_run *run;
    struct client **clients;
    struct live live;
    int64_t gathered_ns;
    struct liveness_probe *probe; /* or NULL */
    size_t probed;                /* which target */
    int64_t probe_started_ns;
    int64_t probe_ended_ns;
    enum halt outage; /* why the run would halt, were it not riding through; or HALT_NONE */
    char *outage_cause;
    int64_t outage_ns; /* when that was last confirmed */
};

static void gather(struct watch *watch, const struct run_totals *totals, int64_t now_ns)
{
    const struct load *load = watch->shared->load;
    struct bench_run *run = watch->run;
    watch->gathered_ns = now_ns;
    for (int32_t i = 0; i < watch->shared->worker_count; i++) {
        struct bench_run part = worker_hand_over(watch->workers[i]);
        live_take(&watch->live, &part);
        if (load->exporter != NULL) {
            exporter_take(load->exporter, run, &part);
        }
        if (load->records != NULL) {
            records_file_append(load->records, run, &part);
        }
        for (size_t j = 0; j < part.records.count; j++) {
            run->duration_ns = MAX(run->duration_ns, LARGE_AT(&part.records, j)->end_ns);
        }
        bench_run_merge(run, &part);
    }
    if (load->exporter != NULL) {
        exporter_set_open(load->exporter, totals->open);
    }
    if (load->records != NULL && records_file_is_due(load->records, now_ns) && !totals->finished) {
        struct bench_run so_far = *run;
        so_far.origin_wall_ns = clock_wall_ns() - MAX(now_ns - watch->shared->origin_ns, 0);
        so_far.cpu_ns = clock_cpu_ns() - watch->shared->began_cpu_ns;
        run_state_find_steady_window(watch->shared, &so_far);
        records_file_sync(load->records, &so_far, now_ns);
    }
}

static void start_probe(struct watch *watch, size_t target)
{
    const struct load *load = watch->shared->load;
    struct liveness_settings settings = load_liveness_settings(load);
    watch->probed = target;
    watch->probe_started_ns = clock_now_ns();
    watch->probe = liveness_start(watch->clients[target], &load->targets[target], &settings);
}

/* Any answer clears the target, to the probe or to the load: what is wrong with it is then for the
 * run to show. */
static void judge_probe(struct watch *watch, const struct run_totals *totals)
{
    bool cleared =
        totals->progress_ns > watch->probe_started_ns || watch->shared->halt != HALT_NONE;
    enum liveness state = liveness_state(watch->probe);
    if (!cleared && (state == LIVENESS_WEDGED || state == LIVENESS_DEAD)) {
        const char *url = load_target_label(watch->shared->load, watch->probed);
        free(watch->outage_cause);
        watch->outage_cause = text_format("%s%s%s", url != NULL ? url : "", url != NULL ? ": " : "",
                                          call_status(liveness_call(watch->probe))->cause);
        watch->outage = state == LIVENESS_WEDGED ? HALT_WEDGED : HALT_DEAD;
        watch->outage_ns = clock_now_ns();
    } else if (state == LIVENESS_ALIVE) {
        watch->outage = HALT_NONE;
    }
    if (cleared || state != LIVENESS_PENDING) {
        liveness_destroy(watch->probe);
        watch->probe = NULL;
        watch->probe_ended_ns = clock_now_ns();
    }
}

/* A run does not end well while its target is down, however long it might have waited. */
static void halt_if_down_too_long(struct watch *watch, const struct run_totals *totals,
                                  int64_t now_ns)
{
    struct run_state *shared = watch->shared;
    if (totals->progress_ns > watch->outage_ns) {
        watch->outage = HALT_NONE;
    }
    int64_t down_ns = now_ns - MAX(totals->progress_ns, shared->began_ns);
    if (watch->outage != HALT_NONE &&
        (totals->finished || down_ns >= shared->load->ride_through_ns)) {
        run_state_halt(shared, watch->outage, watch->outage_cause);
    }
}

/* One request that hangs or cannot connect proves nothing about the rest. The target is suspect
 * only when no stream is advancing either. */
static void probe_if_suspect(struct watch *watch, const struct run_totals *totals, int64_t now_ns)
{
    bool still = totals->progress_ns < MAX(totals->trouble_ns, now_ns - QUIET_NS);
    bool rested = totals->finished || now_ns > watch->probe_ended_ns + QUIET_NS;
    if (totals->trouble_ns <= watch->probe_ended_ns || !still || !rested ||
        watch->shared->halt != HALT_NONE) {
        return;
    }
    start_probe(watch, totals->trouble_target);
}

static void on_tick(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct watch *watch = context;
    struct run_state *shared = watch->shared;
    struct run_totals totals = run_state_totals(shared);
    int64_t now_ns = clock_now_ns();
    if (process_interrupted()) {
        run_state_halt(shared, HALT_INTERRUPTED, NULL);
    }
    if (!totals.finished && totals.progress_ns == 0 &&
        totals.refused > MAX_REFUSALS_WITHOUT_SUCCESS) {
        run_state_halt(shared, HALT_REFUSED, NULL);
    }
    if (watch->probe != NULL) {
        judge_probe(watch, &totals);
    } else {
        probe_if_suspect(watch, &totals, now_ns);
    }
    halt_if_down_too_long(watch, &totals, now_ns);
    if (totals.finished || now_ns >= watch->gathered_ns + GATHER_NS) {
        gather(watch, &totals, now_ns);
    }
    if (totals.finished && watch->probe == NULL) {
        event_base_loopbreak(watch->loop);
    } else if (!totals.finished) {
        scraper_poll(watch->scraper, now_ns);
        live_show(&watch->live, shared, watch->outage != HALT_NONE, now_ns);
    }
}

void watch_run(struct event_base *loop, struct run_state *shared, struct worker **workers,
               struct scraper *scraper, struct bench_run *run)
{
    const struct load *load = shared->load;
    struct watch watch = {shared,  loop, workers,
                          scraper, run,  MEMORY_NEW(struct client *, load->target_count)};
    for (size_t i = 0; i < load->target_count; i++) {
        watch.clients[i] = client_create(loop, &load->targets[i]);
    }
    struct event *tick = event_new(loop, -1, EV_PERSIST, on_tick, &watch);
    struct timeval interval = clock_timeval(TICK_NS);
    evtimer_add(tick, &interval);
    if (load->suspect != NULL) {
        start_probe(&watch, (size_t)(load->suspect - load->targets));
    }
    event_base_dispatch(loop);
    console_progress_end();

    event_free(tick);
    live_free(&watch.live);
    free(watch.outage_cause);
    for (size_t i = 0; i < load->target_count; i++) {
        client_destroy(watch.clients[i]);
    }
    free(watch.clients);
}
