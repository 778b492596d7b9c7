/* What the files behind client.h share. Private to lib/client. */
#ifndef WEIR_CLIENT_TRANSPORT_H
#define WEIR_CLIENT_TRANSPORT_H

#include "lib/client/transport/client.h"
#include "lib/client/transport/read_lag.h"

#include <curl/curl.h>

#define OUT_OF_DESCRIPTORS \
    "this machine ran out of file descriptors: raise the limit with ulimit -n, or lower the load"

/* One multi handle, with the connections of its transfers. */
struct transfer_group {
    struct client *client;
    CURLM *multi;
    struct event *timer;
};

/* Room for one transfer. */
struct transfer {
    struct transfer_group *group;
    CURL *easy;
};

struct client {
    struct event_base *loop;
    const struct target *target;
    struct curl_slist *headers;
    ARRAY_OF(struct transfer_group *) groups;
    ARRAY_OF(struct transfer)
    free_transfers; /* the last freed is the likeliest to have a connection */
    size_t transfer_count;
    struct read_lag *read_lag; /* or NULL */
    struct suspension_watch *suspensions;
    bool in_libcurl; /* handles cannot be added from within a callback */
};

/* Why a call is being ended from this side. */
enum call_stop {
    STOP_NOT,
    STOP_DROPPED,
    STOP_DEADLINE,
    STOP_ABANDONED,
    STOP_UNREADABLE, /* there is too much of it */
    STOP_OVER_BUDGET,
};

struct call {
    struct client *client;
    struct event_base *own_loop; /* from call_run, which also made the client */
    struct call_request request;
    struct call_status status;
    struct reply *reply;
    struct curl_slist own_header; /* request.header, before the client's */
    struct transfer transfer;     /* all zero once the transfer is over */
    bool added;
    int socket;       /* -1 until known */
    int socket_errno; /* why one could not be made */
    char *location;
    bool has_framing; /* the response gave a length, or is chunked */
    char message[CURL_ERROR_SIZE];

    struct event *deadline;
    int64_t graced_deadline_ns;
    struct event *deferred; /* for whatever could not be done inside a callback */
    enum call_stop stop;
    bool reset;
    bool paused;
    bool libcurl_paused;
    int64_t resumed_ns;
};

bool client_can_open_descriptors(int count);

struct transfer client_take_transfer(struct client *client);
void client_return_transfer(struct client *client, struct transfer transfer);

/* Sets every option of the call's easy handle, the callbacks in call.c too. */
void transfer_configure(struct call *call);
size_t call_take_body(char *bytes, size_t size, size_t length, void *context);
void call_transfer_ended(struct call *call, CURLcode code);

/* Sets the outcome and the cause of a call that is over. */
void call_judge(struct call *call, CURLcode code);

bool call_was_accepted(const struct call *call); /* its status is 2xx */

#endif
