#include "bench/load/scraper.h"

#include "bench/load/page_history.h"
#include "lib/base/clock.h"

#include <math.h>

#define FIRST_INTERVAL_NS (500 * NS_PER_MS)
#define PAGE_TIMEOUT_NS (5 * NS_PER_S)
/* One of two replicas makes half of the tokens, and a page that lags a little has most of them. */
#define MIN_COUNTED_SHARE 0.6

enum {
    MAX_SAMPLES = 2048,
    MIN_TOKENS_FOR_SHARE = 1000,
};

enum round {
    ROUND_FIRST, /* it gives no sample */
    ROUND_SAMPLE,
    ROUND_LAST, /* it brings the counters of the last sample up to date */
};

struct source {
    struct scraper *scraper;
    struct client *client;
    char *url;  /* NULL once there is no use in reading it */
    char *name; /* without credentials */
    struct call *call;
    char *cause; /* of its last failure */
    bool has_metrics;
    struct page_history history;
    struct counter_history *extras; /* one for each of the load's `server_metrics` */
};

struct scraper {
    struct event_base *loop;
    const struct run_state *shared;
    struct bench_run *run;
    bool are_named; /* the user named the pages */
    ARRAY_OF(struct source) sources;
    int64_t interval_ns;
    int64_t round_ns; /* when the last round began */
    enum round round;
    bool has_moment; /* for this round's values */
    size_t awaited;
};

struct scraper *scraper_create(struct event_base *loop, const struct run_state *shared,
                               struct bench_run *run)
{
    const struct load *load = shared->load;
    struct scraper *scraper = MEMORY_NEW(struct scraper, 1);
    *scraper =
        (struct scraper){loop, shared, run, load->page_count > 0, .interval_ns = FIRST_INTERVAL_NS};
    size_t count = scraper->are_named ? load->page_count : load->target_count;
    /* All shards would read the same pages. */
    for (size_t i = 0; i < count && load->shard.index == 0; i++) {
        const struct target *target = scraper->are_named ? &load->pages[i] : &load->targets[i];
        char *page =
            scraper->are_named ? text_copy(target->url) : text_format("%s/metrics", target->root);
        *ARRAY_ADD(&scraper->sources) = (struct source){
            scraper, client_create(loop, target), target_locate(target, page, ""),
            load_shown_name(page),
            .extras = MEMORY_NEW(struct counter_history, load->server_metrics.count + 1)};
        free(page);
    }
    return scraper;
}

static void cancel_round(struct scraper *scraper)
{
    for (size_t i = 0; i < scraper->sources.count; i++) {
        if (scraper->sources.items[i].call != NULL) {
            call_destroy(scraper->sources.items[i].call);
            scraper->sources.items[i].call = NULL;
        }
    }
    scraper->awaited = 0;
}

void scraper_destroy(struct scraper *scraper)
{
    cancel_round(scraper);
    for (size_t i = 0; i < scraper->sources.count; i++) {
        struct source *source = &scraper->sources.items[i];
        client_destroy(source->client);
        free(source->url);
        free(source->name);
        free(source->cause);
        free(source->extras);
    }
    free(scraper->sources.items);
    free(scraper);
}

static void record(struct source *source, const char *name, bool is_counter, double value)
{
    struct scraper *scraper = source->scraper;
    struct server_metrics *server = &scraper->run->server;
    if (isnan(value) || scraper->round == ROUND_FIRST ||
        (scraper->round == ROUND_LAST && !is_counter && server->at_ns.count > 0)) {
        return;
    }
    if (server->at_ns.count == 0 || (scraper->round == ROUND_SAMPLE && !scraper->has_moment)) {
        server_metrics_add_moment(server, scraper->round_ns - scraper->shared->origin_ns);
        scraper->has_moment = true;
    }
    struct server_series *series = server_metrics_series(server, source->name, name, is_counter);
    series->values.items[series->values.count - 1] = value;
}

static void stop_reading(struct source *source)
{
    free(source->url);
    source->url = NULL;
}

static void mark_balanced(struct source *source)
{
    struct bench_run *run = source->scraper->run;
    server_metrics_mark_balanced(&run->server, source->name);
    text_list_add(&run->notes,
                  "%s is answered by one of several replicas behind a balancer, so its metrics are "
                  "no one server's, and are left out. Give each replica's page to --metrics-url.",
                  source->name);
    stop_reading(source);
}

/* False when it has none of the metrics. */
static bool take_page(struct source *source, const char *page)
{
    struct page_values values;
    bool found = page_values_parse(page, &values);
    if (found) {
        page_history_take(&source->history, &values);
    }
    for (int i = 0; found && i < PAGE_VALUE_COUNT; i++) {
        record(source, page_value_name(i), i >= PAGE_PREEMPTIONS, values.of[i]);
    }
    const struct text_list *extras = &source->scraper->shared->load->server_metrics;
    for (size_t i = 0; i < extras->count; i++) {
        double value = page_sum(page, extras->items[i]);
        bool is_counter = page_is_counter(page, extras->items[i]);
        found |= !isnan(value);
        record(source, extras->items[i], is_counter,
               is_counter ? counter_history_take(&source->extras[i], value) : value);
    }
    return found;
}

static void on_page(void *context)
{
    struct source *source = context;
    struct scraper *scraper = source->scraper;
    const struct call_status *status = call_status(source->call);
    if (status->outcome == OUTCOME_OK && take_page(source, buffer_text(&status->body))) {
        source->has_metrics = true;
    } else {
        source->history.missed_last = true;
        free(source->cause);
        source->cause = text_copy(status->cause);
        /* Some servers list no metric until they have had a request. */
        bool may_fill = status->outcome == OUTCOME_OK && scraper->round == ROUND_FIRST;
        if (!source->has_metrics && status->http_status != 0 && !scraper->are_named && !may_fill) {
            stop_reading(source);
        }
    }
    if (source->history.is_balanced) {
        mark_balanced(source);
    }
    call_destroy(source->call);
    source->call = NULL;
    scraper->awaited--;
}

static void start_round(struct scraper *scraper, enum round round)
{
    int64_t timeout_ns = round == ROUND_SAMPLE ? PAGE_TIMEOUT_NS : SCRAPER_WAIT_NS;
    scraper->round = round;
    scraper->round_ns = round == ROUND_FIRST ? 0 : clock_now_ns();
    scraper->has_moment = false;
    for (size_t i = 0; i < scraper->sources.count; i++) {
        struct source *source = &scraper->sources.items[i];
        if (source->url != NULL && (round != ROUND_LAST || source->has_metrics)) {
            /* A connection that is kept would stay with one replica, and so hide a balancer. */
            struct call_request request = {
                .url = source->url,
                .first_token_timeout_ns = timeout_ns,
                .stall_timeout_ns = timeout_ns,
                .close_connection = true,
                .on_end = on_page,
                .context = source,
            };
            source->call = call_start(source->client, &request);
            scraper->awaited++;
        }
    }
}

/* A page that trickles is not waited for. */
static void await_round(struct scraper *scraper, enum round round)
{
    int64_t until_ns = clock_now_ns() + SCRAPER_WAIT_NS;
    start_round(scraper, round);
    while (scraper->awaited > 0 && clock_now_ns() < until_ns) {
        event_base_loop(scraper->loop, EVLOOP_ONCE);
    }
    cancel_round(scraper);
}

/* After a warm-up, the first sample gives those values. */
void scraper_begin(struct scraper *scraper)
{
    const struct warmup *warmup = &scraper->shared->load->warmup;
    if (warmup->requests == 0 && warmup->duration_ns == 0) {
        await_round(scraper, ROUND_FIRST);
    }
}

void scraper_poll(struct scraper *scraper, int64_t now_ns)
{
    if (scraper->awaited > 0 || now_ns < scraper->shared->origin_ns ||
        now_ns < scraper->round_ns + scraper->interval_ns) {
        return;
    }
    /* A long run goes on at half the pace. */
    if (scraper->run->server.at_ns.count >= MAX_SAMPLES) {
        server_metrics_thin_out(&scraper->run->server);
        scraper->interval_ns *= 2;
    }
    start_round(scraper, ROUND_SAMPLE);
}

/* Replicas that keep in step, or a balancer that sticks to one, show no jumps. But their page
 * counts only a share of the tokens that came. */
static void check_share(struct scraper *scraper)
{
    struct bench_run *run = scraper->run;
    bool are_whole = scraper->sources.count > 0;
    for (size_t i = 0; i < scraper->sources.count; i++) {
        const struct source *source = &scraper->sources.items[i];
        are_whole &=
            source->url != NULL && source->history.restarts == 0 && !source->history.missed_last;
    }
    double received = 0;
    for (size_t i = 0; are_whole && i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        received += record->token_source == TOKENS_FROM_USAGE ? record->output_tokens : 0;
    }
    double share =
        server_metrics_rise(&run->server, page_value_name(PAGE_OUTPUT_TOKENS)) / received;
    if (received < MIN_TOKENS_FOR_SHARE || !(share > 0 && share < MIN_COUNTED_SHARE)) {
        return;
    }
    if (!scraper->are_named && scraper->sources.count == 1) {
        mark_balanced(scraper->sources.items);
    } else {
        text_list_add(&run->notes,
                      "The servers' pages counted %.0f%% of the output tokens that came, so their "
                      "metrics are those of only some replicas.",
                      share * 100);
    }
}

void scraper_end(struct scraper *scraper)
{
    cancel_round(scraper);
    if (scraper->shared->halt == HALT_NONE) {
        await_round(scraper, ROUND_LAST);
        check_share(scraper);
    }
    for (size_t i = 0; scraper->are_named && i < scraper->sources.count; i++) {
        const struct source *source = &scraper->sources.items[i];
        if (!source->has_metrics) {
            text_list_add(&scraper->run->server.unread_pages, "%s", source->name);
            text_list_add(&scraper->run->notes, "%s gave no metrics: %s.", source->name,
                          source->cause != NULL ? source->cause
                                                : "none came that Weir knows or was asked for");
        }
    }
}
