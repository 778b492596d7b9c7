/* One request and its reply. */
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "server/http/connection.h"

#include <event2/buffer.h>
#include <event2/http_struct.h>
#include <string.h>

struct http_exchange {
    struct http_connection *connection;
    struct evhttp_request *request;
    struct http_watcher watcher;
    char *path;
    struct buffer note;
    int64_t arrived_ns;
    int status;
    bool chunked;
};

struct http_exchange *exchange_create(struct http_connection *connection,
                                      struct evhttp_request *request)
{
    /* evhttp takes the v1 of //v1/models for a host, which would make a 404 hard to understand. */
    const char *target = evhttp_request_get_uri(request);
    const char *parsed = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    target = target[0] == '/' || parsed == NULL ? target : parsed;
    char *path = text_copy_bytes(target, strcspn(target, "?#"));
    struct http_exchange *exchange = MEMORY_NEW(struct http_exchange, 1);
    exchange->connection = connection;
    exchange->request = request;
    exchange->path = evhttp_uridecode(path, 0, NULL);
    free(path);
    exchange->arrived_ns = clock_now_ns();
    exchange->status = HTTP_STATUS_CLIENT_LEFT;
    /* evhttp leaves the body of some other methods unread, and would take it for a request. */
    if ((evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_POST)) == 0) {
        http_add_header(exchange, "Connection", "close");
    }
    return exchange;
}

/* Frees the exchange, and returns evhttp's request for the last word. */
static struct evhttp_request *finish(struct http_exchange *exchange, bool complete)
{
    const struct http_application *application = &exchange->connection->server->application;
    struct evhttp_request *request = exchange->request;
    /* A body that nobody took would stay, uncounted, until the reply is sent. */
    evbuffer_drain(evhttp_request_get_input_buffer(request), HTTP_MAX_BODY_BYTES);
    struct http_summary summary = {
        .peer = request->remote_host,
        .method = http_method(exchange),
        .path = exchange->path,
        .note = buffer_text(&exchange->note),
        .status = exchange->status,
        .complete = complete,
        .duration_ns = clock_now_ns() - exchange->arrived_ns,
    };
    application->summarize(application->context, &summary);
    exchange->connection->exchange = NULL;
    buffer_free(&exchange->note);
    free(exchange->path);
    free(exchange);
    return request;
}

void exchange_abandon(struct http_exchange *exchange)
{
    if (exchange->watcher.left != NULL) {
        exchange->watcher.left(exchange->watcher.context);
    }
    struct evhttp_request *request = finish(exchange, false);
    /* After a network error, evhttp parts the request from its connection and leaves it to us. */
    if (evhttp_request_get_connection(request) == NULL) {
        evhttp_request_free(request);
    }
}

void exchange_drained(struct http_exchange *exchange)
{
    if (exchange->watcher.drained != NULL) {
        exchange->watcher.drained(exchange->watcher.context);
    }
}

const char *http_method(const struct http_exchange *exchange)
{
    switch (evhttp_request_get_command(exchange->request)) {
    case EVHTTP_REQ_GET:
        return "GET";
    case EVHTTP_REQ_POST:
        return "POST";
    case EVHTTP_REQ_HEAD:
        return "HEAD";
    default:
        return "OTHER";
    }
}

const char *http_path(const struct http_exchange *exchange)
{
    return exchange->path;
}

const char *http_header(const struct http_exchange *exchange, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(exchange->request), name);
}

void http_take_body(struct http_exchange *exchange, struct buffer *body)
{
    struct evbuffer *input = evhttp_request_get_input_buffer(exchange->request);
    size_t length = evbuffer_get_length(input);
    evbuffer_remove(input, buffer_extend(body, length), length);
}

void http_watch(struct http_exchange *exchange, const struct http_watcher *watcher)
{
    exchange->watcher = *watcher;
}

void http_add_header(struct http_exchange *exchange, const char *name, const char *value)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(exchange->request);
    evhttp_remove_header(headers, name);
    evhttp_add_header(headers, name, value);
}

void http_annotate(struct http_exchange *exchange, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (exchange->note.length > 0) {
        buffer_append_char(&exchange->note, ' ');
    }
    buffer_vprintf(&exchange->note, format, arguments);
    va_end(arguments);
}

static void free_sent(const void *bytes UNUSED, size_t length UNUSED, void *allocation)
{
    free(allocation);
}

void http_reply(struct http_exchange *exchange, int status, const char *content_type,
                struct buffer *body)
{
    struct http_body parts = {0};
    http_body_take(&parts, body);
    http_reply_in_parts(exchange, status, content_type, &parts);
}

void http_reply_in_parts(struct http_exchange *exchange, int status, const char *content_type,
                         struct http_body *body)
{
    http_add_header(exchange, "Content-Type", content_type);
    bool has_body = evhttp_request_get_command(exchange->request) != EVHTTP_REQ_HEAD;
    for (size_t i = 0; has_body && i < body->parts.count; i++) {
        size_t length = body->parts.items[i].length;
        char *bytes = buffer_take(&body->parts.items[i]);
        evbuffer_add_reference(evhttp_request_get_output_buffer(exchange->request), bytes, length,
                               free_sent, bytes);
    }
    http_body_free(body);
    exchange->status = status;
    const char *phrase = status == HTTP_STATUS_TOO_MANY ? "Too Many Requests" : NULL;
    evhttp_send_reply(finish(exchange, true), status, phrase, NULL);
}

void http_stream_start(struct http_exchange *exchange, const char *content_type)
{
    struct evhttp_request *request = exchange->request;
    exchange->chunked = request->major == 1 && request->minor >= 1;
    if (!exchange->chunked) {
        /* Only closing can end this body. Asked to keep alive, evhttp would give it length 0. */
        evhttp_remove_header(evhttp_request_get_input_headers(request), "Connection");
        http_add_header(exchange, "Connection", "close");
    }
    http_add_header(exchange, "Content-Type", content_type);
    http_add_header(exchange, "Cache-Control", "no-cache");
    exchange->status = HTTP_STATUS_OK;
    evhttp_send_reply_start(request, HTTP_STATUS_OK, NULL);
}

bool http_is_backed_up(const struct http_exchange *exchange)
{
    return evbuffer_get_length(bufferevent_get_output(exchange->connection->socket)) > 0;
}

static void frame_chunk(struct buffer *chunk, const struct buffer *bytes)
{
    char line[2 * sizeof(size_t) + 2] = {[sizeof line - 2] = '\r', '\n'};
    size_t start = sizeof line - 2;
    for (size_t rest = bytes->length; rest > 0; rest /= 16) {
        line[--start] = "0123456789abcdef"[rest % 16];
    }
    buffer_truncate(chunk, 0);
    buffer_append(chunk, line + start, sizeof line - start);
    buffer_append(chunk, bytes->data, bytes->length);
    buffer_append(chunk, "\r\n", 2);
}

/* Going through the output buffer costs two epoll_ctl calls besides the write, so it takes only
 * what the socket will not. It also gets the bytes of a failed send, and reports the failure. */
void http_stream_write(struct http_exchange *exchange, const struct buffer *bytes)
{
    if (bytes->length == 0) {
        return;
    }
    if (exchange->chunked) {
        frame_chunk(&exchange->connection->server->chunk, bytes);
        bytes = &exchange->connection->server->chunk;
    }
    size_t sent = 0;
    if (!http_is_backed_up(exchange)) {
        ssize_t count = send(http_socket(exchange), bytes->data, bytes->length, MSG_NOSIGNAL);
        sent = (size_t)MAX(count, 0);
    }
    if (sent < bytes->length) {
        bufferevent_write(exchange->connection->socket, bytes->data + sent, bytes->length - sent);
    }
    if (exchange->connection->server->chunk.capacity > HTTP_MAX_SCRATCH_BYTES) {
        buffer_free(&exchange->connection->server->chunk);
    }
}

void http_stream_end(struct http_exchange *exchange)
{
    evhttp_send_reply_end(finish(exchange, true));
}

void http_reset(struct http_exchange *exchange)
{
    struct http_connection *connection = exchange->connection;
    /* evhttp shuts a socket down before closing it, so SO_LINGER would send a FIN first. */
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    int ignored UNUSED = connect(http_socket(exchange), &nowhere, sizeof nowhere);
    finish(exchange, false);
    bufferevent_disable(connection->socket, EV_READ | EV_WRITE);
    event_active(connection->deadline, EV_TIMEOUT, 0);
}

int http_socket(const struct http_exchange *exchange)
{
    return bufferevent_getfd(exchange->connection->socket);
}

void http_divert_next(struct http_exchange *exchange, http_handler handler)
{
    exchange->connection->diverted = handler;
}
