/* What the files of this folder share. */
#ifndef WEIR_HTTP_CONNECTION_H
#define WEIR_HTTP_CONNECTION_H

#include "server/http/http.h"

#include <event2/bufferevent.h>
#include <event2/http.h>
#include <uthash.h>

struct http_connection {
    struct http_server *server;
    struct evhttp_connection *transport; /* owns the socket; this record is freed with it */
    struct bufferevent *socket;
    struct event *attention; /* for work that cannot be done inside libevent's callbacks */
    struct event *deadline;
    enum {
        CONNECTION_IDLE,
        CONNECTION_RECEIVING,
        CONNECTION_ANSWERING, /* until the reply's last byte is sent */
        CONNECTION_REFUSED,   /* is discarding input, so that the client can read why */
    } phase;
    size_t arriving_bytes; /* received, and not yet handed over as a request */
    size_t header_bytes;   /* what the headers of the latest request take once parsed */
    size_t unsent_bytes;   /* the most since the output was last empty */
    struct quota memory;
    struct http_exchange *exchange;
    http_handler diverted;
    UT_hash_handle hh;
};

struct http_server {
    struct evhttp *evhttp;
    struct http_limits limits;
    struct http_application application;
    struct http_connection *connections; /* by transport */
    struct buffer chunk;                 /* scratch */
    char *url;
};

/* evhttp's callbacks for a new connection and for a whole request. The context is the server. */
struct bufferevent *connection_accept(struct event_base *base, void *context);
void connection_take_request(struct evhttp_request *request, void *context);

struct http_exchange *exchange_create(struct http_connection *connection,
                                      struct evhttp_request *request);
void exchange_drained(struct http_exchange *exchange);

/* Ends an exchange whose connection is being freed. */
void exchange_abandon(struct http_exchange *exchange);

#endif
