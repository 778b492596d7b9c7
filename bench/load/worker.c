#include "bench/load/worker.h"

#include "bench/load/thread.h"
#include "lib/base/clock.h"

#define TICK_NS (50 * NS_PER_MS)

/* Requests started in one turn of the loop, before it reads again. A closed loop's clock starts at
 * the send, so it can afford to let each few reach the wire; an open loop's is already running. */
enum {
    CLOSED_BATCH = 4,
    OPEN_BATCH = 64,
};

struct worker {
    struct session_host host;
    pthread_t thread;
    struct event *alarm; /* for the next start */
    struct event *tick;
    int64_t last_tick_ns;

    /* The load's streams, or lanes, are dealt out to the shards and then to their workers. */
    int64_t next_lane;
    int64_t lane_stride;
    int64_t free_lanes;
    int64_t free_since_ns;

    /* The conversation that goes next, when it is due. */
    bool holding;
    struct slot slot;
    struct script script;
    bool dry; /* there will be no other */
};

static void wake_at(struct worker *worker, int64_t at_ns)
{
    struct timeval delay = clock_timeval(at_ns - clock_now_ns());
    evtimer_add(worker->alarm, &delay);
}

static void free_lane(struct worker *worker, int64_t now_ns)
{
    if (worker->free_lanes++ == 0) {
        worker->free_since_ns = now_ns;
    }
}

/* Opens one more lane if it must and may; a ramp's next lane sets the alarm. */
static bool find_lane(struct worker *worker, int64_t now_ns)
{
    const struct stage *stage = worker->host.stage;
    const struct load *load = stage->load;
    if (worker->free_lanes > 0) {
        return true;
    }
    if (load->concurrency > 0 && worker->next_lane >= load->concurrency) {
        return false;
    }
    int64_t opens_ns = stage->began_ns;
    if (!load_is_open(load)) {
        opens_ns += schedule_lane_opens_ns(load, worker->next_lane);
    }
    if (opens_ns > now_ns) {
        wake_at(worker, opens_ns);
        return false;
    }
    worker->next_lane += worker->lane_stride;
    /* An open loop had this room all along. */
    free_lane(worker, load_is_open(load) ? opens_ns : now_ns);
    return true;
}

/* False when nothing can start now. */
static bool start_next(struct worker *worker)
{
    int64_t now_ns = clock_now_ns();
    if (worker->dry || !find_lane(worker, now_ns)) {
        return false;
    }
    if (!worker->holding && !stage_take(worker->host.stage, &worker->slot, &worker->script)) {
        worker->dry = true;
        return false;
    }
    bool open = load_is_open(worker->host.stage->load);
    worker->holding = open && worker->slot.at_ns > now_ns;
    if (worker->holding) {
        wake_at(worker, worker->slot.at_ns);
        return false;
    }
    worker->free_lanes--;
    int64_t ready_ns = MAX(worker->free_since_ns, open ? worker->slot.at_ns : 0);
    session_start(&worker->host, &worker->slot, worker->script, ready_ns);
    return true;
}

static void pump(struct worker *worker)
{
    const struct stage *stage = worker->host.stage;
    if (stage->halt != HALT_NONE) {
        worker->dry = true;
    }
    int batch = load_is_open(stage->load) ? OPEN_BATCH : CLOSED_BATCH;
    while (batch > 0 && start_next(worker)) {
        batch--;
    }
    if (batch == 0) {
        wake_at(worker, 0);
    }
    /* With nothing left to take, a lane that a ramp has yet to open is not worth waiting for. */
    bool spent = worker->dry || (!worker->holding && stage->dry_ns != SCHEDULE_NOT_YET);
    if (spent && worker->host.sessions == NULL) {
        event_base_loopbreak(worker->host.loop);
    }
}

static void on_alarm(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    pump(context);
}

static void on_session_end(void *context)
{
    free_lane(context, clock_now_ns());
    pump(context);
}

static void on_tick(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct worker *worker = context;
    if (worker->host.stage->halt != HALT_NONE) {
        sessions_wind_down(&worker->host);
    }
    /* What came while this thread was kept waiting may not have been read yet, so silence is judged
     * as it stood a tick ago. */
    sessions_check_silence(&worker->host, worker->last_tick_ns);
    worker->last_tick_ns = clock_now_ns();
    pump(worker);
}

static void on_read_lag(void *context, int64_t lag_ns)
{
    struct worker *worker = context;
    if (clock_now_ns() >= worker->host.stage->origin_ns) {
        histogram_add(&worker->host.tally.run.read_lag, lag_ns);
    }
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct timeval tick = clock_timeval(TICK_NS);
    evtimer_add(worker->tick, &tick);
    wake_at(worker, 0);
    event_base_dispatch(worker->host.loop);
    struct tally *tally = &worker->host.tally;
    for (size_t i = 0; i < worker->host.stage->load->target_count; i++) {
        tally->suspended_ns =
            MAX(tally->suspended_ns, client_suspension(worker->host.clients[i]).long_ns);
    }
    worker->host.pulse->finished = true;
    return NULL;
}

struct worker *worker_create(struct stage *stage, int32_t index, struct error *error)
{
    const struct load *load = stage->load;
    struct event_base *loop = client_loop_create(error);
    if (loop == NULL) {
        return NULL;
    }
    struct worker *worker = MEMORY_NEW(struct worker, 1);
    worker->host = (struct session_host){
        .stage = stage,
        .pulse = &stage->pulses[index],
        .loop = loop,
        .clients = MEMORY_NEW(struct client *, load->target_count),
        .on_session_end = on_session_end,
        .context = worker,
    };
    for (size_t i = 0; i < load->target_count; i++) {
        worker->host.clients[i] = client_create(loop, &load->targets[i]);
        client_on_read_lag(worker->host.clients[i], on_read_lag, worker);
    }
    worker->alarm = evtimer_new(loop, on_alarm, worker);
    worker->tick = event_new(loop, -1, EV_PERSIST, on_tick, worker);
    worker->next_lane = load->shard.index + (int64_t)index * load->shard.count;
    worker->lane_stride = (int64_t)stage->worker_count * load->shard.count;
    return worker;
}

void worker_destroy(struct worker *worker)
{
    if (worker->holding) {
        script_free(&worker->script);
    }
    for (size_t i = 0; i < worker->host.stage->load->target_count; i++) {
        client_destroy(worker->host.clients[i]);
    }
    free(worker->host.clients);
    event_free(worker->alarm);
    event_free(worker->tick);
    event_base_free(worker->host.loop);
    bench_run_free(&worker->host.tally.run);
    tally_free(&worker->host.tally);
    free(worker);
}

void worker_start(struct worker *worker)
{
    worker->thread = thread_start(work, worker);
}

struct tally *worker_join(struct worker *worker)
{
    pthread_join(worker->thread, NULL);
    return &worker->host.tally;
}
