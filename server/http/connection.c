/* A connection's limits and deadlines. evhttp 2.1 has no hook for a new connection or for its own
 * error pages, so both are noticed through the connection's buffers. */
#include "server/http/connection.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <assert.h>
#include <event2/buffer.h>
#include <event2/keyvalq_struct.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

/* Closing with unread input resets the connection, and the client may never see the refusal. */
#define LINGER_NS (5 * NS_PER_S)
#define MAX_UNPARSED_BYTES (HTTP_MAX_HEADER_BYTES + HTTP_MAX_BODY_BYTES)
/* What evhttp 2.1 allocates, rounded up: for a connection, and for one line of headers. */
#define CONNECTION_BYTES (4 * KIB)
#define HEADER_LINE_BYTES 128
/* evhttp's limit on headers leaves out the ends of their lines, and ":" is one. */
#define MAX_HEADER_LINES HTTP_MAX_HEADER_BYTES
/* Without this the kernel holds megabytes for each client that has stopped reading. */
#define MAX_UNSENT_BYTES (64 * KIB)

static void close_after(struct http_connection *connection, int64_t delay_ns)
{
    struct timeval delay = clock_timeval(delay_ns);
    evtimer_add(connection->deadline, &delay);
}

static void on_deadline(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    const struct http_connection *connection = context;
    evhttp_connection_free(connection->transport);
}

static size_t memory_needed(const struct http_connection *connection)
{
    return CONNECTION_BYTES + connection->arriving_bytes + connection->header_bytes +
           connection->unsent_bytes;
}

/* For less than before, and for a reply, which its request has already been granted. */
static void recount(struct http_connection *connection)
{
    quota_set(&connection->memory, memory_needed(connection));
}

static bool is_short_of_memory(const struct http_connection *connection)
{
    return connection->memory.refusal != QUOTA_GRANTED;
}

static void discard_input(struct bufferevent *socket, void *context UNUSED)
{
    struct evbuffer *input = bufferevent_get_input(socket);
    evbuffer_drain(input, evbuffer_get_length(input));
}

static void close_refused(struct bufferevent *socket UNUSED, short what UNUSED, void *transport)
{
    evhttp_connection_free(transport);
}

/* Takes the connection from evhttp, whose own page, if it has written one, is never sent. */
static void refuse(struct http_connection *connection, int status, const char *phrase,
                   const char *message)
{
    const struct http_application *application = &connection->server->application;
    struct buffer body = {0};
    application->write_refusal(&body, status, message);
    bool is_temporary = status == HTTP_STATUS_UNAVAILABLE || status == HTTP_STATUS_TOO_MANY;
    char *reply = text_format("HTTP/1.1 %d %s\r\nContent-Type: " HTTP_JSON
                              "\r\nContent-Length: %zu\r\n%sConnection: close\r\n\r\n%s",
                              status, phrase, body.length, is_temporary ? "Retry-After: 1\r\n" : "",
                              buffer_text(&body));
    int socket = bufferevent_getfd(connection->socket);
    bool sent = send(socket, reply, strlen(reply), MSG_NOSIGNAL) > 0;
    shutdown(socket, SHUT_WR);
    free(reply);
    buffer_free(&body);

    connection->phase = CONNECTION_REFUSED;
    /* What evhttp has parsed stays until the connection closes. */
    size_t unparsed = evbuffer_get_length(bufferevent_get_input(connection->socket));
    connection->arriving_bytes -= MIN(unparsed, connection->arriving_bytes);
    discard_input(connection->socket, NULL);
    recount(connection);
    bufferevent_setcb(connection->socket, discard_input, NULL, close_refused,
                      connection->transport);
    bufferevent_disable(connection->socket, EV_WRITE);
    bufferevent_enable(connection->socket, EV_READ);
    close_after(connection, LINGER_NS);

    char *peer = NULL;
    ev_uint16_t port = 0;
    evhttp_connection_get_peer(connection->transport, &peer, &port);
    application->summarize(application->context,
                           &(struct http_summary){peer, "-", "-", message, status, sent});
}

static void replace_error_page(struct http_connection *connection)
{
    char line[sizeof "HTTP/1.1 200"] = "";
    struct evbuffer *output = bufferevent_get_output(connection->socket);
    const unsigned char *start = evbuffer_pullup(output, sizeof line - 1);
    if (start == NULL) {
        return;
    }
    memcpy(line, start, sizeof line - 1);
    if (text_ends_with(line, "413")) {
        char *message = text_format("the body is larger than %zu MiB, or its chunks are malformed",
                                    HTTP_MAX_BODY_BYTES / MIB);
        refuse(connection, HTTP_STATUS_TOO_LARGE, "Content Too Large", message);
        free(message);
    } else if (!text_ends_with(line, "100")) {
        char *message = text_format("this is not a plain HTTP/1.1 request with at most %zu KiB of "
                                    "headers; the server speaks neither TLS nor HTTP/2",
                                    HTTP_MAX_HEADER_BYTES / KIB);
        refuse(connection, HTTP_STATUS_BAD_REQUEST, "Bad Request", message);
        free(message);
    }
}

static void stop_parsing(struct bufferevent *socket)
{
    bufferevent_data_cb on_write = NULL;
    bufferevent_event_cb on_event = NULL;
    void *transport = NULL;
    bufferevent_getcb(socket, NULL, &on_write, &on_event, &transport);
    bufferevent_setcb(socket, NULL, on_write, on_event, transport);
}

/* 64 KiB of tiny headers become megabytes. Trailers do too, so every line is counted. */
static size_t count_new_lines(struct evbuffer *input, size_t added)
{
    size_t lines = 0;
    if (added == 0) {
        return 0;
    }
    struct evbuffer_ptr at;
    evbuffer_ptr_set(input, &at, evbuffer_get_length(input) - added, EVBUFFER_PTR_SET);
    for (at = evbuffer_search(input, "\n", 1, &at); at.pos >= 0 && lines < MAX_HEADER_LINES;
         lines++) {
        evbuffer_ptr_set(input, &at, 1, EVBUFFER_PTR_ADD);
        at = evbuffer_search(input, "\n", 1, &at);
    }
    return lines;
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    struct http_connection *connection = context;
    if (change->n_added == 0 || connection->phase == CONNECTION_REFUSED) {
        return;
    }
    if (connection->phase == CONNECTION_IDLE) {
        connection->phase = CONNECTION_RECEIVING;
        close_after(connection, connection->server->limits.idle_timeout_ns);
    }
    size_t added = MIN(change->n_added, evbuffer_get_length(input));
    size_t header_bytes = connection->header_bytes < MAX_HEADER_LINES * HEADER_LINE_BYTES
                              ? HEADER_LINE_BYTES * count_new_lines(input, added)
                              : 0;
    bool fits =
        quota_grow_to(&connection->memory, memory_needed(connection) + header_bytes + added);
    connection->arriving_bytes += added;
    connection->header_bytes += fits ? header_bytes : 0;
    /* evhttp limits neither pipelined requests nor the line that starts a chunk. */
    if (evbuffer_get_length(input) > MAX_UNPARSED_BYTES ||
        (!fits && connection->phase == CONNECTION_ANSWERING)) {
        event_active(connection->deadline, EV_TIMEOUT, 0);
    } else if (!fits) {
        stop_parsing(connection->socket);
        event_active(connection->attention, EV_TIMEOUT, 0);
    }
}

static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change, void *context)
{
    struct http_connection *connection = context;
    size_t length = evbuffer_get_length(output);
    connection->unsent_bytes = length > 0 ? MAX(connection->unsent_bytes, length) : 0;
    recount(connection);
    if (connection->phase == CONNECTION_ANSWERING ? length == 0 : change->n_added > 0) {
        event_active(connection->attention, EV_TIMEOUT, 0);
    }
}

static void destroy(struct http_connection *connection)
{
    event_free(connection->attention);
    event_free(connection->deadline);
    free(connection);
}

static void on_close(struct evhttp_connection *transport UNUSED, void *context)
{
    struct http_connection *connection = context;
    if (connection->exchange != NULL) {
        exchange_abandon(connection->exchange);
    }
    evbuffer_remove_cb(bufferevent_get_input(connection->socket), on_input, connection);
    evbuffer_remove_cb(bufferevent_get_output(connection->socket), on_output, connection);
    quota_set(&connection->memory, 0);
    HASH_DEL(connection->server->connections, connection);
    destroy(connection);
}

static void refuse_for_memory(struct http_connection *connection)
{
    if (connection->memory.refusal == QUOTA_TOO_LARGE) {
        refuse(connection, HTTP_STATUS_TOO_LARGE, "Content Too Large",
               "the request is larger than --request-memory allows");
    } else {
        refuse(connection, HTTP_STATUS_TOO_MANY, "Too Many Requests",
               "the server's memory for requests is in use; try again shortly");
    }
}

/* Runs straight after the accept, before anything is read. evhttp has by then made its record of
 * the connection the argument of the socket's callbacks. */
static void adopt(struct http_connection *connection)
{
    struct http_server *server = connection->server;
    void *transport = NULL;
    bufferevent_getcb(connection->socket, NULL, NULL, NULL, &transport);
    bufferevent_decref(connection->socket);
    if (transport == NULL) {
        destroy(connection);
        return;
    }
    connection->transport = transport;
    HASH_ADD_PTR(server->connections, transport, connection);
    evhttp_connection_set_closecb(transport, on_close, connection);
    evbuffer_add_cb(bufferevent_get_input(connection->socket), on_input, connection);
    evbuffer_add_cb(bufferevent_get_output(connection->socket), on_output, connection);

    int socket = bufferevent_getfd(connection->socket);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MAX_UNSENT_BYTES}, sizeof(int));
    struct timeval write_timeout = clock_timeval(server->limits.write_timeout_ns);
    bufferevent_set_timeouts(connection->socket, NULL, &write_timeout);
    close_after(connection, server->limits.idle_timeout_ns);

    if (HASH_COUNT(server->connections) > (unsigned)server->limits.max_connections) {
        char *message = text_format("the server has its limit of %d connections open; try again, "
                                    "or raise --max-connections and ulimit -n",
                                    server->limits.max_connections);
        refuse(connection, HTTP_STATUS_UNAVAILABLE, "Service Unavailable", message);
        free(message);
    } else if (!quota_take(&connection->memory, CONNECTION_BYTES)) {
        refuse_for_memory(connection);
    }
}

static void attend(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct http_connection *connection = context;
    if (connection->transport == NULL) {
        adopt(connection);
    } else if (connection->exchange != NULL) {
        exchange_drained(connection->exchange);
    } else if (connection->phase == CONNECTION_RECEIVING && is_short_of_memory(connection)) {
        refuse_for_memory(connection);
    } else if (connection->phase == CONNECTION_IDLE || connection->phase == CONNECTION_RECEIVING) {
        replace_error_page(connection);
    }
}

struct bufferevent *connection_accept(struct event_base *base, void *context)
{
    struct http_connection *connection = MEMORY_NEW(struct http_connection, 1);
    connection->server = context;
    quota_init(&connection->memory, connection->server->application.memory);
    connection->socket = bufferevent_socket_new(base, -1, 0);
    connection->attention = evtimer_new(base, attend, connection);
    connection->deadline = evtimer_new(base, on_deadline, connection);
    bufferevent_incref(connection->socket);
    event_active(connection->attention, EV_TIMEOUT, 0);
    return connection->socket;
}

static void on_reply_sent(struct evhttp_request *request UNUSED, void *context)
{
    struct http_connection *connection = context;
    connection->phase = CONNECTION_IDLE;
    /* Pipelined bytes are parsed next. */
    connection->header_bytes =
        MIN(count_new_lines(bufferevent_get_input(connection->socket), connection->arriving_bytes),
            MAX_HEADER_LINES) *
        HEADER_LINE_BYTES;
    if (!quota_grow_to(&connection->memory, memory_needed(connection))) {
        event_active(connection->deadline, EV_TIMEOUT, 0);
        return;
    }
    recount(connection);
    close_after(connection, connection->server->limits.idle_timeout_ns);
}

static size_t measure_headers(struct evhttp_request *request, size_t wire_bytes)
{
    size_t bytes = MIN(wire_bytes, HTTP_MAX_HEADER_BYTES);
    for (const struct evkeyval *header = evhttp_request_get_input_headers(request)->tqh_first;
         header != NULL; header = header->next.tqe_next) {
        bytes += HEADER_LINE_BYTES;
    }
    return bytes;
}

void connection_take_request(struct evhttp_request *request, void *context)
{
    struct http_server *server = context;
    struct evhttp_connection *transport = evhttp_request_get_connection(request);
    struct http_connection *connection = NULL;
    HASH_FIND_PTR(server->connections, &transport, connection);
    assert(connection != NULL);

    connection->phase = CONNECTION_ANSWERING;
    /* From here on the application counts the body. */
    size_t pipelined = evbuffer_get_length(bufferevent_get_input(connection->socket));
    size_t body = evbuffer_get_length(evhttp_request_get_input_buffer(request));
    size_t head = connection->arriving_bytes - MIN(connection->arriving_bytes, pipelined + body);
    connection->header_bytes = measure_headers(request, head);
    connection->arriving_bytes = pipelined;
    recount(connection);
    evtimer_del(connection->deadline);
    evhttp_request_set_on_complete_cb(request, on_reply_sent, connection);
    /* evhttp stops reading until the reply starts, and so would miss a client that leaves
     * meanwhile. Its read callback must go first: that exits the process on a pipelined byte. */
    stop_parsing(connection->socket);
    bufferevent_enable(connection->socket, EV_READ);
    connection->exchange = exchange_create(connection, request);

    http_handler handle =
        connection->diverted != NULL ? connection->diverted : server->application.handle;
    connection->diverted = NULL;
    handle(server->application.context, connection->exchange);
}
