#include "bench/load/exporter.h"

#include "bench/load/thread.h"
#include "lib/base/clock.h"
#include "lib/base/utf8.h"
#include "lib/client/transport/client.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <inttypes.h>
#include <math.h>
#include <netdb.h>
#include <stdatomic.h>

#define TICK_NS (50 * NS_PER_MS)

enum {
    MAX_REQUEST_BYTES = 16384,
    IDLE_TIMEOUT_S = 60,
};

/* Each is at most 1.6 times the one before, so histogram_quantile is within about a quarter. */
static const double bounds_s[] = {
    0.001, 0.0016, 0.0025, 0.004, 0.0063, 0.01, 0.016, 0.025, 0.04, 0.063, 0.1, 0.16, 0.25, 0.4,
    0.63,  1,      1.6,    2.5,   4,      6.3,  10,    16,    25,   40,    63,  100,  160,  250};

static const enum latency exported[] = {LATENCY_TTFT, LATENCY_TTFA, LATENCY_TPOT, LATENCY_E2E};

static const struct {
    const char *name;
    size_t offset;
} token_kinds[] = {
    {"input", offsetof(struct request_record, input_tokens)},
    {"output", offsetof(struct request_record, output_tokens)},
    {"cached", offsetof(struct request_record, cached_tokens)},
    {"reasoning", offsetof(struct request_record, reasoning_tokens)},
};

struct buckets {
    int64_t counts[COUNT_OF(bounds_s) + 1];
    double sum_s;
};

/* The requests for one model at one URL. */
struct tally {
    char *labels;
    int64_t outcomes[OUTCOME_COUNT];
    int64_t tokens[COUNT_OF(token_kinds)];
    struct buckets latencies[COUNT_OF(exported)];
};

struct exporter {
    struct event_base *loop;
    struct evhttp *http;
    struct event *tick;
    pthread_t thread;
    _Atomic bool stopping;
    _Atomic int64_t open_requests;
    pthread_mutex_t lock;             /* guards the tallies */
    ARRAY_OF(struct tally *) tallies; /* by model and then URL; NULL for one with no request yet */
};

static void append_label(struct buffer *out, const char *name, const char *value)
{
    struct buffer printable = {0};
    utf8_append_printable(&printable, value, strlen(value));
    buffer_printf(out, "%s%s=\"", out->length > 0 ? "," : "", name);
    for (const char *at = buffer_text(&printable); *at != '\0'; at++) {
        buffer_append_text(out, *at == '"' || *at == '\\' ? "\\" : "");
        buffer_append_char(out, *at);
    }
    buffer_append_char(out, '"');
    buffer_free(&printable);
}

static struct tally *tally_for(struct exporter *exporter, const struct bench_run *run,
                               const struct request_record *record)
{
    size_t place = (size_t)record->model * run->names[BY_URL].count + (size_t)record->url;
    while (exporter->tallies.count <= place) {
        *ARRAY_ADD(&exporter->tallies) = NULL;
    }
    if (exporter->tallies.items[place] == NULL) {
        struct buffer labels = {0};
        append_label(&labels, "model", run->names[BY_MODEL].items[record->model]);
        append_label(&labels, "url", run->names[BY_URL].items[record->url]);
        exporter->tallies.items[place] = MEMORY_NEW(struct tally, 1);
        exporter->tallies.items[place]->labels = buffer_take(&labels);
    }
    return exporter->tallies.items[place];
}

static void count_ok(struct tally *tally, const struct request_record *record)
{
    for (size_t i = 0; i < COUNT_OF(token_kinds); i++) {
        tally->tokens[i] += *(const int32_t *)((const char *)record + token_kinds[i].offset);
    }
    for (size_t i = 0; i < COUNT_OF(exported); i++) {
        double value_s = request_latency_ms(record, exported[i]) / 1000;
        size_t bucket = 0;
        while (bucket < COUNT_OF(bounds_s) && value_s > bounds_s[bucket]) {
            bucket++;
        }
        if (!isnan(value_s)) {
            tally->latencies[i].counts[bucket]++;
            tally->latencies[i].sum_s += value_s;
        }
    }
}

void exporter_take(struct exporter *exporter, const struct bench_run *run,
                   const struct bench_run *part)
{
    pthread_mutex_lock(&exporter->lock);
    for (size_t i = 0; i < part->records.count; i++) {
        const struct request_record *record = LARGE_AT(&part->records, i);
        struct tally *tally = tally_for(exporter, run, record);
        tally->outcomes[record->outcome]++;
        if (record->outcome == OUTCOME_OK) {
            count_ok(tally, record);
        }
    }
    pthread_mutex_unlock(&exporter->lock);
}

void exporter_set_open(struct exporter *exporter, int64_t open_requests)
{
    exporter->open_requests = open_requests;
}

static void write_outcomes(struct evbuffer *page, const struct tally *tally, size_t which UNUSED)
{
    for (int i = 0; i < OUTCOME_COUNT; i++) {
        evbuffer_add_printf(page, "weir_requests_total{%s,outcome=\"%s\"} %" PRId64 "\n",
                            tally->labels, outcome_name(i), tally->outcomes[i]);
    }
}

static void write_tokens(struct evbuffer *page, const struct tally *tally, size_t kind)
{
    evbuffer_add_printf(page, "weir_%s_tokens_total{%s} %" PRId64 "\n", token_kinds[kind].name,
                        tally->labels, tally->tokens[kind]);
}

static void write_buckets(struct evbuffer *page, const struct tally *tally, size_t latency)
{
    const char *name = latency_name(exported[latency]);
    const struct buckets *buckets = &tally->latencies[latency];
    int64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(bounds_s); i++) {
        count += buckets->counts[i];
        evbuffer_add_printf(page, "weir_%s_seconds_bucket{%s,le=\"%g\"} %" PRId64 "\n", name,
                            tally->labels, bounds_s[i], count);
    }
    count += buckets->counts[COUNT_OF(bounds_s)];
    evbuffer_add_printf(page,
                        "weir_%s_seconds_bucket{%s,le=\"+Inf\"} %" PRId64 "\n"
                        "weir_%s_seconds_sum{%s} %.9f\nweir_%s_seconds_count{%s} %" PRId64 "\n",
                        name, tally->labels, count, name, tally->labels, buckets->sum_s, name,
                        tally->labels, count);
}

/* Takes `name`. */
static void write_family(struct evbuffer *page, const struct exporter *exporter, char *name,
                         const char *type, const char *help,
                         void (*write)(struct evbuffer *, const struct tally *, size_t),
                         size_t which)
{
    evbuffer_add_printf(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
    for (size_t i = 0; i < exporter->tallies.count; i++) {
        if (exporter->tallies.items[i] != NULL) {
            write(page, exporter->tallies.items[i], which);
        }
    }
    free(name);
}

static void serve_page(struct evhttp_request *request, void *context)
{
    struct exporter *exporter = context;
    struct evbuffer *page = evhttp_request_get_output_buffer(request);
    evbuffer_add_printf(page,
                        "# HELP weir_open_requests Requests in flight.\n"
                        "# TYPE weir_open_requests gauge\nweir_open_requests %" PRId64 "\n",
                        (int64_t)exporter->open_requests);
    pthread_mutex_lock(&exporter->lock);
    write_family(page, exporter, text_copy("weir_requests_total"), "counter",
                 "Measured requests that have ended.", write_outcomes, 0);
    for (size_t i = 0; i < COUNT_OF(token_kinds); i++) {
        write_family(page, exporter, text_format("weir_%s_tokens_total", token_kinds[i].name),
                     "counter", "Of ok requests.", write_tokens, i);
    }
    for (size_t i = 0; i < COUNT_OF(exported); i++) {
        write_family(page, exporter, text_format("weir_%s_seconds", latency_name(exported[i])),
                     "histogram", "Of ok requests.", write_buckets, i);
    }
    pthread_mutex_unlock(&exporter->lock);
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static void on_tick(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct exporter *exporter = context;
    if (exporter->stopping) {
        event_base_loopbreak(exporter->loop);
    }
}

static void *serve(void *context)
{
    struct exporter *exporter = context;
    event_base_dispatch(exporter->loop);
    return NULL;
}

static bool listen_at(struct evhttp *http, const char *address, struct error *error)
{
    const char *colon = strrchr(address, ':');
    int64_t port = 0;
    if (!units_parse_integer(colon != NULL ? colon + 1 : address, 0, UINT16_MAX, &port, error)) {
        return error_wrap(error, "write a port like 9464, or with a host like 0.0.0.0:9464");
    }
    size_t bracket = address[0] == '[' && colon > address + 1;
    char *host = colon > address
                     ? text_copy_bytes(address + bracket, (size_t)(colon - address) - 2 * bracket)
                     : text_copy("127.0.0.1");
    struct evhttp_bound_socket *bound = evhttp_bind_socket_with_handle(http, host, (uint16_t)port);
    struct sockaddr_storage own;
    socklen_t size = sizeof own;
    char service[NI_MAXSERV];
    bool listens =
        (bound != NULL &&
         getsockname(evhttp_bound_socket_get_fd(bound), (struct sockaddr *)&own, &size) == 0 &&
         getnameinfo((struct sockaddr *)&own, size, NULL, 0, service, sizeof service,
                     NI_NUMERICSERV) == 0) ||
        error_set(error, "cannot listen on %s; is the port in use, or the host another's?",
                  address);
    if (listens) {
        console_line("Prometheus can scrape http://%s%s%s:%s/metrics", bracket ? "[" : "", host,
                     bracket ? "]" : "", service);
    }
    free(host);
    return listens;
}

struct exporter *exporter_start(const char *address, struct error *error)
{
    struct event_base *loop = client_loop_create(error);
    if (loop == NULL) {
        return NULL;
    }
    struct evhttp *http = evhttp_new(loop);
    if (!listen_at(http, address, error)) {
        evhttp_free(http);
        event_base_free(loop);
        return NULL;
    }
    struct exporter *exporter = MEMORY_NEW(struct exporter, 1);
    exporter->loop = loop;
    exporter->http = http;
    pthread_mutex_init(&exporter->lock, NULL);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(http, MAX_REQUEST_BYTES);
    evhttp_set_max_body_size(http, MAX_REQUEST_BYTES);
    evhttp_set_timeout(http, IDLE_TIMEOUT_S);
    evhttp_set_cb(http, "/metrics", serve_page, exporter);
    exporter->tick = event_new(loop, -1, EV_PERSIST, on_tick, exporter);
    struct timeval interval = clock_timeval(TICK_NS);
    evtimer_add(exporter->tick, &interval);
    exporter->thread = thread_start(serve, exporter);
    return exporter;
}

void exporter_stop(struct exporter *exporter)
{
    if (exporter == NULL) {
        return;
    }
    exporter->stopping = true;
    pthread_join(exporter->thread, NULL);
    event_free(exporter->tick);
    evhttp_free(exporter->http);
    event_base_free(exporter->loop);
    for (size_t i = 0; i < exporter->tallies.count; i++) {
        if (exporter->tallies.items[i] != NULL) {
            free(exporter->tallies.items[i]->labels);
            free(exporter->tallies.items[i]);
        }
    }
    free(exporter->tallies.items);
    pthread_mutex_destroy(&exporter->lock);
    free(exporter);
}
