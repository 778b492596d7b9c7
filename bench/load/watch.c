#include "bench/load/watch.h"

#include "bench/load/scraper.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/process.h"
#include "lib/base/units.h"

#define TICK_NS (25 * NS_PER_MS)
/* Any stream that is being served advances more often than this. */
#define QUIET_NS NS_PER_S

enum {
    /* A wrong key or model is refused at once, and a timed run would repeat that at full speed. */
    MAX_REFUSALS_WITHOUT_SUCCESS = 1000,
};

struct watch {
    struct run_state *shared;
    struct event_base *loop;
    struct client **clients;
    struct scraper *scraper;
    struct liveness_probe *probe; /* or NULL */
    size_t probed;                /* which target */
    int64_t probe_started_ns;
    int64_t probe_ended_ns;
};

static void show_progress(const struct run_state *shared, const struct run_totals *totals,
                          int64_t now_ns)
{
    const struct load *load = shared->load;
    int64_t origin_ns = shared->origin_ns;
    struct buffer line = {0};
    if (now_ns < origin_ns) {
        buffer_printf(&line, "warming up, %.0f s", clock_to_seconds(now_ns - shared->began_ns));
    } else {
        buffer_printf(&line, "%.0f s", clock_to_seconds(now_ns - origin_ns));
        if (load->duration_ns > 0) {
            buffer_printf(&line, " of %.0f", clock_to_seconds(load->duration_ns));
        }
        buffer_printf(&line, ", %s", units_count(totals->ended).text);
        if (load->requests > 0) {
            buffer_printf(&line, " of %s",
                          units_count(shard_share(load->shard, load->requests)).text);
        }
        buffer_printf(&line, " done, %s failed", units_count(totals->failed).text);
    }
    buffer_printf(&line, ", %s open", units_count(totals->open).text);
    int64_t silence_s = (now_ns - MAX(totals->progress_ns, shared->began_ns)) / NS_PER_S;
    if (totals->open > 0 && silence_s > 1) {
        buffer_printf(&line, ", no output for %s s", units_count(silence_s).text);
    }
    console_progress("%s", line.data);
    buffer_free(&line);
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
        char *cause = text_format("%s%s%s", url != NULL ? url : "", url != NULL ? ": " : "",
                                  call_status(liveness_call(watch->probe))->cause);
        run_state_halt(watch->shared, state == LIVENESS_WEDGED ? HALT_WEDGED : HALT_DEAD, cause);
        free(cause);
    }
    if (cleared || state != LIVENESS_PENDING) {
        liveness_destroy(watch->probe);
        watch->probe = NULL;
        watch->probe_ended_ns = clock_now_ns();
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
    if (totals.finished && watch->probe == NULL) {
        event_base_loopbreak(watch->loop);
    } else if (!totals.finished) {
        scraper_poll(watch->scraper, now_ns);
        show_progress(shared, &totals, now_ns);
    }
}

void watch_run(struct event_base *loop, struct run_state *shared, struct bench_run *run)
{
    const struct load *load = shared->load;
    struct watch watch = {shared, loop, MEMORY_NEW(struct client *, load->target_count)};
    for (size_t i = 0; i < load->target_count; i++) {
        watch.clients[i] = client_create(loop, &load->targets[i]);
    }
    watch.scraper = scraper_create(shared, watch.clients, run);
    struct event *tick = event_new(loop, -1, EV_PERSIST, on_tick, &watch);
    struct timeval interval = clock_timeval(TICK_NS);
    evtimer_add(tick, &interval);
    if (load->suspect != NULL) {
        start_probe(&watch, (size_t)(load->suspect - load->targets));
    }
    event_base_dispatch(loop);
    console_progress_end();

    event_free(tick);
    scraper_destroy(watch.scraper);
    for (size_t i = 0; i < load->target_count; i++) {
        client_destroy(watch.clients[i]);
    }
    free(watch.clients);
}
