/* HTTP calls on a libevent loop, over libcurl's multi socket interface. A client and its calls
 * belong to the thread that runs the loop. Every call ends: by itself, at a deadline, or when it
 * is dropped. */
#ifndef WEIR_CLIENT_CLIENT_H
#define WEIR_CLIENT_CLIENT_H

#include "lib/client/reply/reply.h"
#include "lib/client/target/target.h"
#include "lib/client/transport/suspension.h"

#include <event2/event.h>

struct client;
struct call;

/* A loop with precise timers. Free it with event_base_free, after its clients. */
struct event_base *client_loop_create(struct error *error);

/* Each client has its own connections, and keeps them alive between calls. */
struct client *client_create(struct event_base *loop, const struct target *target);

struct event_base *client_loop(const struct client *client);

/* Every call must have been destroyed. */
void client_destroy(struct client *client);

/* Gives the harness's own lag, the time from the kernel receiving bytes to the client reading them,
 * once for every few ms that calls are open: see lib/client/transport/read_lag.h. */
void client_on_read_lag(struct client *client, void (*listener)(void *context, int64_t lag_ns),
                        void *context);

/* The last time that this process did not run while the client had calls open. */
struct suspension client_suspension(const struct client *client);

struct call_request {
    const char *url;  /* NULL: the endpoint of the expectation's dialect */
    const char *body; /* NULL makes it a GET. Must outlive the call */
    size_t body_length;
    struct text_list secrets; /* in the body, beside the target's; borrowed like it */
    const char *header;       /* one more, "Name: value"; or NULL */
    /* With no dialect the body is only collected, as for /metrics, and 2xx is ok. */
    struct reply_expectation expect;
    /* Deadlines; 0 is none. The first runs from the start until there is content, the second from
     * each piece of progress to the next, and to the end of the body. Both start again after a
     * pause, or a suspension of this process. */
    int64_t first_token_timeout_ns;
    int64_t stall_timeout_ns;
    bool fresh_connection;
    bool close_connection;        /* do not keep it afterwards */
    int32_t receive_buffer_bytes; /* a small one makes a paused call press on the server soon */

    /* Each may be NULL. They may start, pause, drop and abandon any call. Only on_end may destroy
     * one, and only its own. on_end is called once, from the loop, never from within call_start,
     * call_drop or call_abandon. */
    void (*on_sent)(void *context); /* the request has been handed to a connection */
    void (*on_headers)(void *context);
    void (*on_bytes)(void *context, const char *bytes, size_t length, int64_t time_ns);
    reply_listener on_event;
    void (*on_end)(void *context);
    void *context;
};

/* A call of `encoded`, which must outlive it, with the target's deadlines. */
struct call_request call_request_for(const struct encoded_request *encoded,
                                     const struct target *target);

/* Times are on the monotonic clock, and 0 for what has not happened. */
struct call_status {
    int64_t started_ns;
    int64_t sent_ns;
    int64_t headers_ns;
    int64_t ended_ns;
    int http_status;
    char content_type[64];
    char server[64];        /* the Server header */
    int address_family;     /* of a connection that this call opened; else 0 */
    int64_t retry_after_ns; /* the wait that a refusal asks for; else 0 */
    bool lacks_http2;       /* it was asked for, and the answer came in HTTP/1 */
    bool announced_close;   /* the response said that its connection would close */
    bool reused_connection; /* an earlier call had used it */
    /* The reused connection died before any response. libcurl would send the request again without
     * a word; this client ends the call with connection_error instead. */
    bool lost_reused_connection;
    /* It says nothing about the server: this process ran out of descriptors, ports or memory, or
     * was suspended. `cause` has the remedy. */
    bool client_fault;

    /* Set when it has ended. */
    enum outcome outcome;
    char *cause;        /* one line, with secrets removed; NULL when ok */
    struct buffer body; /* of a response that is not 2xx (its start), or that has no dialect */
};

struct call *call_start(struct client *client, const struct call_request *request);

/* Closes the connection if the call is still open; on_end is then not called. */
void call_destroy(struct call *call);

const struct call_status *call_status(const struct call *call);
const struct reply *call_reply(const struct call *call);

/* Since when it has made no progress while this side was listening. */
int64_t call_silent_since_ns(const struct call *call);

/* Stops and resumes reading. A paused call does not see its peer close. */
void call_pause(struct call *call, bool paused);

enum drop_style {
    DROP_WITH_CLOSE,
    DROP_WITH_RESET,
};

/* Walks away: the outcome is `cancelled`, unless the reply had already broken a rule. */
void call_drop(struct call *call, enum drop_style style);

/* Gives up on it as a `hang`, for a caller that keeps its own deadlines. */
void call_abandon(struct call *call);

/* Runs one call on a loop of its own until it ends, or the process is interrupted. The request's
 * callbacks are called as usual. The caller destroys the call. */
struct call *call_run(const struct target *target, const struct call_request *request);

#endif
