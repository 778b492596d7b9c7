/* The upstream's thread owns its loop, its listener and every exchange. The plans and their
 * logs are shared, under the lock. */
#include "conformance/gateway/upstream.h"

#include "conformance/gateway/body.h"
#include "lib/base/clock.h"
#include "lib/client/transport/client.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <utlist.h>

#define CUE "weir-plan-"
#define POLL_NS (10 * NS_PER_MS)
#define MAX_REQUEST_BYTES (4 * MIB)
#define MAX_HEADER_BYTES (64 * KIB)

/* The path of chat ends in that of completions, so it comes first. */
static const struct upstream_api *const apis[] = {
    &upstream_chat,     &upstream_completions, &upstream_responses,
    &upstream_messages, &upstream_triton,
};

/* One request that is being answered. */
struct exchange {
    struct upstream *upstream;
    struct evhttp_request *request;
    struct evhttp_connection *connection;
    int socket;
    int32_t number;
    struct upstream_plan plan;
    const struct upstream_api *api;
    bool stream;
    struct upstream_body reply;
    size_t bytes_sent;
    int32_t tokens_sent;
    bool began;
    int64_t due_ns;
    struct event *timer;
    struct exchange *prev;
    struct exchange *next;
};

struct upstream {
    struct event_base *loop;
    struct evhttp *http;
    struct event *poll;
    struct exchange *exchanges;
    pthread_t thread;
    atomic_bool stopping;
    pthread_mutex_t lock;
    ARRAY_OF(struct upstream_log) logs; /* the first answers any request without a cue */
};

static void exchange_destroy(struct exchange *exchange)
{
    DL_DELETE(exchange->upstream->exchanges, exchange);
    event_free(exchange->timer);
    buffer_free(&exchange->reply.bytes);
    free(exchange);
}

/* Also called when the upstream stops. A request that its connection has let go of is ours. */
static void on_closed(struct evhttp_connection *connection UNUSED, void *context)
{
    struct exchange *exchange = context;
    struct upstream *upstream = exchange->upstream;
    pthread_mutex_lock(&upstream->lock);
    upstream->logs.items[exchange->number].left_ns = clock_now_ns();
    pthread_mutex_unlock(&upstream->lock);
    if (evhttp_request_get_connection(exchange->request) == NULL) {
        evhttp_request_free(exchange->request);
    }
    exchange_destroy(exchange);
}

/* evhttp does not watch a connection until the reply has begun. */
static bool has_left(const struct exchange *exchange)
{
    char byte = 0;
    ssize_t count = recv(exchange->socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    return count == 0 || (count < 0 && errno != EAGAIN);
}

static void send_some(struct exchange *exchange)
{
    const struct upstream_plan *plan = &exchange->plan;
    const struct upstream_body *reply = &exchange->reply;
    bool has_token = exchange->stream && exchange->tokens_sent < plan->tokens;
    size_t token_end = has_token ? reply->token_ends[exchange->tokens_sent] : reply->bytes.length;
    size_t length = token_end - exchange->bytes_sent;
    length = plan->write_bytes > 0 ? MIN(length, (size_t)plan->write_bytes) : length;
    if (!exchange->began) {
        evhttp_add_header(evhttp_request_get_output_headers(exchange->request), "Content-Type",
                          exchange->stream ? "text/event-stream" : "application/json");
        evhttp_send_reply_start(exchange->request, HTTP_OK, "OK");
        exchange->began = true;
    }
    struct evbuffer *chunk = evbuffer_new();
    evbuffer_add(chunk, reply->bytes.data + exchange->bytes_sent, length);
    evhttp_send_reply_chunk(exchange->request, chunk);
    evbuffer_free(chunk);
    exchange->bytes_sent += length;
    exchange->due_ns = clock_now_ns() + plan->gap_ns;
    if (has_token && exchange->bytes_sent == token_end) {
        struct upstream *upstream = exchange->upstream;
        pthread_mutex_lock(&upstream->lock);
        upstream->logs.items[exchange->number].token_sent_ns[exchange->tokens_sent++] =
            clock_now_ns();
        pthread_mutex_unlock(&upstream->lock);
        exchange->due_ns += exchange->tokens_sent == plan->silent_after ? plan->silence_ns : 0;
    }
}

static void send_whole(struct evhttp_request *request, int status, const char *body)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "application/json");
    evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));
    evhttp_send_reply(request, status, NULL, NULL);
}

static void finish(struct exchange *exchange)
{
    evhttp_connection_set_closecb(exchange->connection, NULL, NULL);
    if (exchange->plan.ending == ENDING_RESET) {
        /* Dissolving the connection sends a reset; evhttp's own close would first send a FIN. */
        struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
        (void)connect(exchange->socket, &nowhere, sizeof nowhere);
        evhttp_connection_free(exchange->connection);
    } else if (exchange->began) {
        evhttp_send_reply_end(exchange->request);
    } else {
        send_whole(exchange->request, HTTP_INTERNAL, exchange->api->error_body);
    }
    exchange_destroy(exchange);
}

static void on_timer(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct exchange *exchange = context;
    if (has_left(exchange)) {
        evhttp_connection_free(exchange->connection);
        return;
    }
    if (clock_now_ns() >= exchange->due_ns) {
        if (exchange->plan.tokens == 0 || exchange->bytes_sent == exchange->reply.bytes.length) {
            finish(exchange);
            return;
        }
        send_some(exchange);
    }
    struct timeval delay = clock_timeval(MIN(exchange->due_ns - clock_now_ns(), POLL_NS));
    evtimer_add(exchange->timer, &delay);
}

static void take_plan(struct exchange *exchange, const char *body)
{
    struct upstream *upstream = exchange->upstream;
    const char *cue = strstr(body, CUE);
    long number = cue != NULL ? strtol(cue + strlen(CUE), NULL, 10) : 0;
    pthread_mutex_lock(&upstream->lock);
    exchange->number = number > 0 && (size_t)number < upstream->logs.count ? (int32_t)number : 0;
    upstream->logs.items[exchange->number].arrivals++;
    exchange->plan = upstream->logs.items[exchange->number].plan;
    pthread_mutex_unlock(&upstream->lock);
}

static void begin_exchange(struct upstream *upstream, struct evhttp_request *request,
                           const struct upstream_api *api, bool always_streams)
{
    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    struct buffer body = {0};
    size_t length = evbuffer_get_length(input);
    evbuffer_remove(input, buffer_extend(&body, length), length);
    struct error ignored;
    cJSON *json = json_parse(buffer_text(&body), body.length, &ignored);

    struct exchange *exchange = MEMORY_NEW(struct exchange, 1);
    exchange->upstream = upstream;
    exchange->request = request;
    exchange->connection = evhttp_request_get_connection(request);
    exchange->socket = bufferevent_getfd(evhttp_connection_get_bufferevent(exchange->connection));
    exchange->stream = json_get_bool(json, "stream", false) || always_streams;
    exchange->api = api;
    exchange->timer = evtimer_new(upstream->loop, on_timer, exchange);
    take_plan(exchange, buffer_text(&body));
    cJSON_Delete(json);
    buffer_free(&body);

    const struct upstream_plan *plan = &exchange->plan;
    upstream_body_write(&exchange->reply, plan, api, exchange->stream);
    exchange->due_ns = clock_now_ns() + (plan->silent_after == 0 ? plan->silence_ns : 0);
    int on = 1;
    setsockopt(exchange->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    evhttp_connection_set_closecb(exchange->connection, on_closed, exchange);
    DL_APPEND(upstream->exchanges, exchange);
    event_active(exchange->timer, EV_TIMEOUT, 0);
}

static void on_request(struct evhttp_request *request, void *context)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    path = path != NULL ? path : "";
    if (evhttp_request_get_command(request) != EVHTTP_REQ_POST) {
        send_whole(request, HTTP_OK,
                   "{\"object\":\"list\",\"data\":[{\"id\":\"" UPSTREAM_MODEL
                   "\",\"object\":\"model\",\"created\":1,\"owned_by\":\"weir\"}]}");
        return;
    }
    for (size_t index = 0; index < COUNT_OF(apis); index++) {
        const struct upstream_api *api = apis[index];
        bool streams = api->stream_path != NULL && text_ends_with(path, api->stream_path);
        if (streams || text_ends_with(path, api->path)) {
            begin_exchange(context, request, api, streams);
            return;
        }
    }
    send_whole(request, HTTP_NOTFOUND,
               "{\"error\":{\"message\":\"Weir's upstream has no such path\"}}");
}

static void on_poll(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct upstream *upstream = context;
    if (atomic_load(&upstream->stopping)) {
        event_base_loopbreak(upstream->loop);
    }
}

static void *serve(void *context)
{
    struct upstream *upstream = context;
    event_base_dispatch(upstream->loop);
    return NULL;
}

static void upstream_destroy(struct upstream *upstream)
{
    evhttp_free(upstream->http);
    event_free(upstream->poll);
    event_base_free(upstream->loop);
    pthread_mutex_destroy(&upstream->lock);
    free(upstream->logs.items);
    free(upstream);
}

struct upstream *upstream_start(const char *host, int port, struct error *error)
{
    struct event_base *loop = client_loop_create(error);
    if (loop == NULL) {
        return NULL;
    }
    struct upstream *upstream = MEMORY_NEW(struct upstream, 1);
    upstream->loop = loop;
    upstream->http = evhttp_new(loop);
    upstream->poll = event_new(loop, -1, EV_PERSIST, on_poll, upstream);
    pthread_mutex_init(&upstream->lock, NULL);
    upstream_add(upstream, &(struct upstream_plan){.tokens = 1});
    evhttp_set_gencb(upstream->http, on_request, upstream);
    evhttp_set_max_body_size(upstream->http, MAX_REQUEST_BYTES);
    evhttp_set_max_headers_size(upstream->http, MAX_HEADER_BYTES);
    struct timeval period = clock_timeval(POLL_NS);
    event_add(upstream->poll, &period);

    errno = EADDRNOTAVAIL; /* for a name that does not resolve, which sets none */
    int failure = evhttp_bind_socket(upstream->http, host, (uint16_t)port) != 0
                      ? errno
                      : pthread_create(&upstream->thread, NULL, serve, upstream);
    if (failure != 0) {
        error_format(error,
                     "cannot listen on %s port %d: %s; Weir takes the place of the server behind "
                     "the gateway, so stop that or use another port",
                     host, port, strerror(failure));
        upstream_destroy(upstream);
        return NULL;
    }
    return upstream;
}

void upstream_stop(struct upstream *upstream)
{
    if (upstream != NULL) {
        atomic_store(&upstream->stopping, true);
        pthread_join(upstream->thread, NULL);
        upstream_destroy(upstream);
    }
}

int32_t upstream_add(struct upstream *upstream, const struct upstream_plan *plan)
{
    pthread_mutex_lock(&upstream->lock);
    int32_t number = (int32_t)upstream->logs.count;
    *ARRAY_ADD(&upstream->logs) = (struct upstream_log){.plan = *plan};
    pthread_mutex_unlock(&upstream->lock);
    return number;
}

void upstream_set_default(struct upstream *upstream, const struct upstream_plan *plan)
{
    pthread_mutex_lock(&upstream->lock);
    upstream->logs.items[0].plan = *plan;
    pthread_mutex_unlock(&upstream->lock);
}

char *upstream_cue(int32_t number)
{
    /* The time keeps a gateway's cache from answering with what an earlier run was given. */
    return text_format(CUE "%d at %.3f", number, clock_to_seconds(clock_wall_ns()));
}

struct upstream_log upstream_log(struct upstream *upstream, int32_t number)
{
    pthread_mutex_lock(&upstream->lock);
    struct upstream_log log = upstream->logs.items[number];
    pthread_mutex_unlock(&upstream->lock);
    return log;
}
