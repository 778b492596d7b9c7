/* An HTTP/1.1 server over evhttp, with its limits set, its errors readable, and a client's leaving
 * noticed in every phase. All of it belongs to the thread that runs the event loop. */
#ifndef WEIR_HTTP_HTTP_H
#define WEIR_HTTP_HTTP_H

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/http_status.h"
#include "lib/base/quota.h"
#include "server/http/body.h"

#include <event2/event.h>
#include <stdint.h>

#define HTTP_MAX_HEADER_BYTES (64 * KIB)
#define HTTP_MAX_BODY_BYTES (16 * MIB)
/* A scratch buffer that one large event has stretched beyond this is freed after use. */
#define HTTP_MAX_SCRATCH_BYTES (256 * KIB)
#define HTTP_JSON "application/json"

struct http_server;
struct http_exchange; /* one request and its reply */

struct http_limits {
    int32_t max_connections;
    int64_t idle_timeout_ns;  /* for a request to begin, and again for it to arrive whole */
    int64_t write_timeout_ns; /* for a client to take any of what waits for it */
};

/* How an exchange went. */
struct http_summary {
    const char *peer;
    const char *method;
    const char *path;
    const char *note; /* from http_annotate */
    int status;
    bool complete; /* the whole reply was handed to the connection */
    int64_t duration_ns;
};

typedef void (*http_handler)(void *context, struct http_exchange *exchange);

struct http_application {
    http_handler handle; /* gets each whole request, and must see that the exchange ends */
    void (*summarize)(void *context, const struct http_summary *summary);
    /* The JSON body for a request that is refused before it reaches `handle`. */
    void (*write_refusal)(struct buffer *out, int status, const char *message);
    void *context;
    struct quota_pool *memory; /* counts the connections, and all that waits in them */
};

/* Takes the port without listening yet. Returns the socket, or -1. */
int http_bind(const char *host, int32_t port, struct error *error);

/* Owns `socket`, which is from http_bind. */
struct http_server *http_server_create(struct event_base *base, int socket,
                                       const struct http_limits *limits,
                                       const struct http_application *application,
                                       struct error *error);

/* Closes every connection, as though its client had left. */
void http_server_destroy(struct http_server *server);

const char *http_server_url(const struct http_server *server);

/* Whether any reply is unfinished or unsent. */
bool http_server_is_busy(const struct http_server *server);

/* The request. The path is percent-decoded and has no query; a missing header is NULL. */
const char *http_method(const struct http_exchange *exchange);
const char *http_path(const struct http_exchange *exchange);
const char *http_header(const struct http_exchange *exchange, const char *name);
void http_take_body(struct http_exchange *exchange, struct buffer *body);

/* Neither is ever called from within one of the functions below. */
struct http_watcher {
    void (*drained)(void *context); /* the backlog is gone */
    void (*left)(void *context);    /* the client is gone, and the exchange ends on return */
    void *context;
};

void http_watch(struct http_exchange *exchange, const struct http_watcher *watcher);
void http_add_header(struct http_exchange *exchange, const char *name, const char *value);
PRINTF_LIKE(2, 3) void http_annotate(struct http_exchange *exchange, const char *format, ...);

void http_stream_start(struct http_exchange *exchange, const char *content_type);
void http_stream_write(struct http_exchange *exchange, const struct buffer *bytes);

/* Whether written bytes are waiting for the client to read. */
bool http_is_backed_up(const struct http_exchange *exchange);

/* Each of these ends the exchange. A reply may take the bytes of `body`, to save a copy. */
void http_reply(struct http_exchange *exchange, int status, const char *content_type,
                struct buffer *body);
void http_reply_in_parts(struct http_exchange *exchange, int status, const char *content_type,
                         struct http_body *body);
void http_stream_end(struct http_exchange *exchange);
void http_reset(struct http_exchange *exchange);

/* For acting out faults: the exchange's socket, and another handler for the next request on it. */
int http_socket(const struct http_exchange *exchange);
void http_divert_next(struct http_exchange *exchange, http_handler handler);

#endif
