#include "bench/load/run.h"

#include "bench/load/diagnosis.h"
#include "bench/load/watch.h"
#include "bench/load/worker.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/process.h"

#include <math.h>

#define WAIT_STEP_NS (50 * NS_PER_MS)
/* For guessing how many streams an open loop will hold. */
#define USUAL_REQUEST_S 5.0

enum {
    /* At 100 tokens a second each, and about 10 us an event, these take a quarter of a core. */
    STREAMS_PER_THREAD = 256,
    MAX_CHOSEN_THREADS = 16,
};

static int32_t count_workers(const struct load *load)
{
    int64_t streams = shard_share(load->shard, load->concurrency);
    int64_t wanted = load->threads;
    if (wanted == 0) {
        double expected = streams > 0 ? (double)streams
                                      : load_mean_rate(load) * USUAL_REQUEST_S / load->shard.count;
        /* One core is left for the rest of this process, and for a server beside it. */
        int most = MIN(process_core_count() - 1, MAX_CHOSEN_THREADS);
        wanted = (int64_t)MIN(ceil(expected / STREAMS_PER_THREAD), most);
    }
    return (int32_t)MAX(1, streams > 0 ? MIN(wanted, streams) : wanted);
}

static void await_start(int64_t start_wall_ns)
{
    int64_t left_ns = 0;
    while ((left_ns = start_wall_ns - clock_wall_ns()) > 0 && !process_interrupted()) {
        console_progress("starting in %.0f s", clock_to_seconds(left_ns));
        clock_sleep_until(clock_now_ns() + MIN(left_ns, WAIT_STEP_NS));
    }
    console_progress_end();
}

static void merge_measurements(struct measurements *whole, struct measurements *part)
{
    whole->warmup_failures += part->warmup_failures;
    if (whole->warmup_cause == NULL) {
        whole->warmup_cause = text_copy(part->warmup_cause);
    }
    whole->waits += part->waits;
    whole->suspended_ns = MAX(whole->suspended_ns, part->suspended_ns);
    if (whole->sample.outcome == OUTCOME_OK) {
        whole->sample = part->sample;
        whole->sample_target = part->sample_target;
        part->sample = (struct failed_request){0};
    }
}

static void settle(const struct run_state *shared, struct measurements *measurements)
{
    const struct load *load = shared->load;
    struct bench_run *run = &measurements->run;
    int64_t origin_ns = MIN(shared->origin_ns, clock_now_ns());
    run->origin_wall_ns = clock_wall_ns() - (clock_now_ns() - origin_ns);
    bench_run_sort_records(run);
    /* A sparse open loop may be idle at its end, as may a closed one that was told to wait, and
     * that time counts too. */
    bool may_idle = load->rate_per_s > 0 || measurements->waits > 0;
    bool lasted = shared->halt == HALT_NONE && may_idle && load->requests == 0;
    run->duration_ns = MAX(run->duration_ns, lasted ? load->duration_ns : 0);
    run_state_find_steady_window(shared, run);
    diagnose(shared, measurements);
}

static void drive(struct run_state *shared, struct event_base *loop, struct worker **workers,
                  struct measurements *measurements)
{
    struct scraper *scraper = scraper_create(loop, shared, &measurements->run);
    await_start(shared->load->start_wall_ns - SCRAPER_WAIT_NS);
    scraper_begin(scraper);
    await_start(shared->load->start_wall_ns);
    run_state_open(shared, clock_now_ns());
    if (process_interrupted()) {
        run_state_halt(shared, HALT_INTERRUPTED, NULL);
    }
    for (int32_t i = 0; i < shared->worker_count; i++) {
        worker_start(workers[i]);
    }
    watch_run(loop, shared, workers, scraper, &measurements->run);
    for (int32_t i = 0; i < shared->worker_count; i++) {
        merge_measurements(measurements, worker_join(workers[i]));
    }
    measurements->run.cpu_ns = clock_cpu_ns() - shared->began_cpu_ns;
    scraper_end(scraper);
    scraper_destroy(scraper);
}

static void move_on(struct load *load, int64_t items_used)
{
    load->salt = random_entropy();
    load->suspect = NULL;
    if (workload_size(load->workload) > 0 && load->speed == 0 && load->script == NULL) {
        load->first_item += items_used;
    }
}

enum halt run_load(struct load *load, struct bench_run *run)
{
    struct measurements measurements = {.run.load = {shard_share(load->shard, load->concurrency),
                                                     load_mean_rate(load) / load->shard.count}};
    struct run_state *shared = run_state_create(load, count_workers(load), &measurements.run);
    struct worker **workers = MEMORY_NEW(struct worker *, (size_t)shared->worker_count);
    struct error error;
    struct event_base *loop = client_loop_create(&error);
    int32_t made = 0;
    while (loop != NULL && made < shared->worker_count &&
           (workers[made] = worker_create(shared, made, &error)) != NULL) {
        made++;
    }
    if (made == shared->worker_count) {
        drive(shared, loop, workers, &measurements);
    } else {
        run_state_open(shared, clock_now_ns());
        run_state_halt(shared, HALT_CLIENT_FAULT, error.message);
    }
    while (made > 0) {
        worker_destroy(workers[--made]);
    }
    settle(shared, &measurements);
    load->additions_cleared |=
        measurements.sample.outcome != OUTCOME_OK && measurements.run.invalid_reasons.count == 0;
    *run = measurements.run;
    measurements_free(&measurements);
    free(workers);
    if (loop != NULL) {
        event_base_free(loop);
    }
    enum halt halt = shared->halt;
    int64_t items_used = shared->schedule.position;
    run_state_destroy(shared);
    move_on(load, items_used);
    return halt;
}
