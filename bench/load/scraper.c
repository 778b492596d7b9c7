#include "bench/load/scraper.h"

#include "lib/base/clock.h"

#define FIRST_INTERVAL_NS (500 * NS_PER_MS)
#define PAGE_TIMEOUT_NS (5 * NS_PER_S)

enum {
    MAX_SAMPLES = 2048
};

struct source {
    struct scraper *scraper;
    char *url; /* NULL once it has proved to have no gauges */
    struct call *call;
    bool has_gauges;
};

struct scraper {
    const struct run_state *shared;
    struct client **clients;
    struct bench_run *run;
    struct source *sources;
    int64_t interval_ns;
    int64_t round_ns; /* when the last round began */
    size_t awaited;
    size_t answers;
    struct gauges sum;
};

struct scraper *scraper_create(const struct run_state *shared, struct client **clients,
                               struct bench_run *run)
{
    const struct load *load = shared->load;
    struct scraper *scraper = MEMORY_NEW(struct scraper, 1);
    *scraper = (struct scraper){shared, clients, run, MEMORY_NEW(struct source, load->target_count),
                                .interval_ns = FIRST_INTERVAL_NS};
    for (size_t i = 0; i < load->target_count; i++) {
        /* All shards would read the same page. */
        char *url = load->shard.index == 0 ? gauges_url(&load->targets[i]) : NULL;
        scraper->sources[i] = (struct source){scraper, url};
    }
    return scraper;
}

void scraper_destroy(struct scraper *scraper)
{
    for (size_t i = 0; i < scraper->shared->load->target_count; i++) {
        if (scraper->sources[i].call != NULL) {
            call_destroy(scraper->sources[i].call);
        }
        free(scraper->sources[i].url);
    }
    free(scraper->sources);
    free(scraper);
}

/* A long run keeps every other sample, and goes on at half the pace. */
static void thin_out(struct scraper *scraper)
{
    struct bench_run *run = scraper->run;
    run->gauges.count /= 2;
    for (size_t i = 0; i < run->gauges.count; i++) {
        run->gauges.items[i] = run->gauges.items[2 * i];
    }
    scraper->interval_ns *= 2;
}

static void end_round(struct scraper *scraper)
{
    if (scraper->answers == 0) {
        return;
    }
    scraper->sum.kv_usage /= (double)scraper->answers;
    *ARRAY_ADD(&scraper->run->gauges) =
        (struct gauge_sample){scraper->round_ns - scraper->shared->origin_ns, scraper->sum};
    if (scraper->run->gauges.count == MAX_SAMPLES) {
        thin_out(scraper);
    }
}

static void on_page(void *context)
{
    struct source *source = context;
    struct scraper *scraper = source->scraper;
    const struct call_status *status = call_status(source->call);
    struct gauges gauges;
    if (status->outcome == OUTCOME_OK && gauges_parse(buffer_text(&status->body), &gauges)) {
        source->has_gauges = true;
        scraper->answers++;
        scraper->sum.running += gauges.running;
        scraper->sum.waiting += gauges.waiting;
        scraper->sum.kv_usage += gauges.kv_usage;
    } else if (!source->has_gauges && status->http_status != 0) {
        free(source->url);
        source->url = NULL;
    }
    call_destroy(source->call);
    source->call = NULL;
    if (--scraper->awaited == 0) {
        end_round(scraper);
    }
}

void scraper_poll(struct scraper *scraper, int64_t now_ns)
{
    if (scraper->awaited > 0 || now_ns < scraper->shared->origin_ns ||
        now_ns < scraper->round_ns + scraper->interval_ns) {
        return;
    }
    scraper->round_ns = now_ns;
    scraper->answers = 0;
    scraper->sum = (struct gauges){0};
    for (size_t i = 0; i < scraper->shared->load->target_count; i++) {
        struct source *source = &scraper->sources[i];
        if (source->url != NULL) {
            struct call_request request = {
                .url = source->url,
                .first_token_timeout_ns = PAGE_TIMEOUT_NS,
                .stall_timeout_ns = PAGE_TIMEOUT_NS,
                .on_end = on_page,
                .context = source,
            };
            source->call = call_start(scraper->clients[i], &request);
            scraper->awaited++;
        }
    }
}
