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
    struct event *start_timer; /* for the next start */
    struct event *tick;
    int64_t last_tick_ns;

    /* The load's streams are dealt out to the shards and then to their workers. */
    int64_t next_stream;
    int64_t stream_stride;
    int64_t free_streams;
    int64_t free_since_ns;

    /* The conversation that goes next, when it is due. */
    bool holding;
    struct schedule_entry entry;
    struct prepared prepared;
    bool exhausted; /* there will be no other */
};

static void wake_at(struct worker *worker, int64_t at_ns)
{
    struct timeval delay = clock_timeval(at_ns - clock_now_ns());
    evtimer_add(worker->start_timer, &delay);
}

static void free_stream(struct worker *worker, int64_t now_ns)
{
    if (worker->free_streams++ == 0) {
        worker->free_since_ns = now_ns;
    }
}

/* Opens one more stream if it must and may; a ramp's next stream sets the timer. */
static bool find_stream(struct worker *worker, int64_t now_ns)
{
    const struct run_state *shared = worker->host.shared;
    const struct load *load = shared->load;
    if (worker->free_streams > 0) {
        return true;
    }
    if (load->concurrency > 0 && worker->next_stream >= load->concurrency) {
        return false;
    }
    int64_t opens_ns = shared->began_ns;
    if (!load_is_open(load)) {
        opens_ns += schedule_stream_opens_ns(load, worker->next_stream);
    }
    if (opens_ns > now_ns) {
        wake_at(worker, opens_ns);
        return false;
    }
    worker->next_stream += worker->stream_stride;
    /* An open loop had this room all along. */
    free_stream(worker, load_is_open(load) ? opens_ns : now_ns);
    return true;
}

/* False when nothing can start now. */
static bool start_next(struct worker *worker)
{
    int64_t now_ns = clock_now_ns();
    if (worker->exhausted || !find_stream(worker, now_ns)) {
        return false;
    }
    if (!worker->holding &&
        !run_state_take(worker->host.shared, &worker->entry, &worker->prepared)) {
        worker->exhausted = true;
        return false;
    }
    bool open = load_is_open(worker->host.shared->load);
    worker->holding = open && worker->entry.at_ns > now_ns;
    if (worker->holding) {
        wake_at(worker, worker->entry.at_ns);
        return false;
    }
    worker->free_streams--;
    int64_t ready_ns = MAX(worker->free_since_ns, open ? worker->entry.at_ns : 0);
    session_start(&worker->host, &worker->entry, worker->prepared, ready_ns);
    return true;
}

static void start_due(struct worker *worker)
{
    const struct run_state *shared = worker->host.shared;
    if (shared->halt != HALT_NONE) {
        worker->exhausted = true;
    }
    int batch = load_is_open(shared->load) ? OPEN_BATCH : CLOSED_BATCH;
    while (batch > 0 && start_next(worker)) {
        batch--;
    }
    if (batch == 0) {
        wake_at(worker, 0);
    }
    /* With nothing left to take, a stream that a ramp has yet to open is not worth waiting for. */
    bool spent =
        worker->exhausted || (!worker->holding && shared->exhausted_ns != SCHEDULE_NOT_YET);
    if (spent && worker->host.sessions == NULL) {
        event_base_loopbreak(worker->host.loop);
    }
}

static void on_start_timer(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    start_due(context);
}

static void on_session_end(void *context)
{
    free_stream(context, clock_now_ns());
    start_due(context);
}

static void on_tick(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct worker *worker = context;
    if (worker->host.shared->halt != HALT_NONE) {
        sessions_wind_down(&worker->host);
    }
    /* What came while this thread was kept waiting may not have been read yet, so silence is judged
     * as it stood a tick ago. */
    sessions_check_silence(&worker->host, worker->last_tick_ns);
    worker->last_tick_ns = clock_now_ns();
    start_due(worker);
}

static void on_read_lag(void *context, int64_t lag_ns)
{
    struct worker *worker = context;
    if (clock_now_ns() >= worker->host.shared->origin_ns) {
        pthread_mutex_lock(&worker->host.run_lock);
        histogram_add(&worker->host.measurements.run.read_lag, lag_ns);
        pthread_mutex_unlock(&worker->host.run_lock);
    }
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct timeval tick = clock_timeval(TICK_NS);
    evtimer_add(worker->tick, &tick);
    wake_at(worker, 0);
    event_base_dispatch(worker->host.loop);
    struct measurements *measurements = &worker->host.measurements;
    for (size_t i = 0; i < worker->host.shared->load->target_count; i++) {
        measurements->suspended_ns =
            MAX(measurements->suspended_ns, client_suspension(worker->host.clients[i]).long_ns);
    }
    worker->host.counters->finished = true;
    return NULL;
}

struct worker *worker_create(struct run_state *shared, int32_t index, struct error *error)
{
    const struct load *load = shared->load;
    struct event_base *loop = client_loop_create(error);
    if (loop == NULL) {
        return NULL;
    }
    struct worker *worker = MEMORY_NEW(struct worker, 1);
    worker->host = (struct session_host){
        .shared = shared,
        .counters = &shared->counters[index],
        .loop = loop,
        .clients = MEMORY_NEW(struct client *, load->target_count),
        .on_session_end = on_session_end,
        .context = worker,
    };
    pthread_mutex_init(&worker->host.run_lock, NULL);
    for (size_t i = 0; i < load->target_count; i++) {
        worker->host.clients[i] = client_create(loop, &load->targets[i]);
        client_on_read_lag(worker->host.clients[i], on_read_lag, worker);
    }
    worker->start_timer = evtimer_new(loop, on_start_timer, worker);
    worker->tick = event_new(loop, -1, EV_PERSIST, on_tick, worker);
    worker->next_stream = load->shard.index + (int64_t)index * load->shard.count;
    worker->stream_stride = (int64_t)shared->worker_count * load->shard.count;
    return worker;
}

void worker_destroy(struct worker *worker)
{
    if (worker->holding) {
        prepared_free(&worker->prepared);
    }
    for (size_t i = 0; i < worker->host.shared->load->target_count; i++) {
        client_destroy(worker->host.clients[i]);
    }
    free(worker->host.clients);
    event_free(worker->start_timer);
    event_free(worker->tick);
    event_base_free(worker->host.loop);
    bench_run_free(&worker->host.measurements.run);
    measurements_free(&worker->host.measurements);
    pthread_mutex_destroy(&worker->host.run_lock);
    free(worker);
}

void worker_start(struct worker *worker)
{
    worker->thread = thread_start(work, worker);
}

struct bench_run worker_hand_over(struct worker *worker)
{
    pthread_mutex_lock(&worker->host.run_lock);
    struct bench_run part = worker->host.measurements.run;
    worker->host.measurements.run = (struct bench_run){0};
    pthread_mutex_unlock(&worker->host.run_lock);
    return part;
}

struct measurements *worker_join(struct worker *worker)
{
    pthread_join(worker->thread, NULL);
    return &worker->host.measurements;
}
