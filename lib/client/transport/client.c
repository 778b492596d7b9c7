/* Joins libcurl's multi handles to a libevent loop. */
#include "lib/base/clock.h"
#include "lib/client/transport/transport.h"

#include <assert.h>
#include <string.h>
#include <unistd.h>

/* libcurl walks a multi handle's connections for each transfer, so each handle gets few. */
enum {
    TRANSFERS_PER_GROUP = 64
};

enum {
    DESCRIPTORS_PER_LOOP = 4 /* epoll, a timer and a pipe */
};

bool client_can_open_descriptors(int count)
{
    if (count == 0) {
        return true;
    }
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0) {
        return false;
    }
    bool can = client_can_open_descriptors(count - 1);
    close(descriptor);
    return can;
}

struct event_base *client_loop_create(struct error *error)
{
    /* libevent ends the process, with the status of a failed target, if it cannot open its own. */
    if (!client_can_open_descriptors(DESCRIPTORS_PER_LOOP)) {
        error_format(error, OUT_OF_DESCRIPTORS);
        return NULL;
    }
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME |
                                      EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *loop = event_base_new_with_config(config);
    if (loop == NULL) {
        error_format(error, "cannot make an event loop: %m");
    }
    event_config_free(config);
    return loop;
}

static struct call *call_of(CURL *easy)
{
    char *call = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &call);
    return (struct call *)call;
}

static void drive(struct transfer_group *group, curl_socket_t socket, int readiness)
{
    int running = 0;
    group->client->in_libcurl = true;
    curl_multi_socket_action(group->multi, socket, readiness, &running);
    group->client->in_libcurl = false;
    int left = 0;
    for (CURLMsg *message = curl_multi_info_read(group->multi, &left); message != NULL;
         message = curl_multi_info_read(group->multi, &left)) {
        call_transfer_ended(call_of(message->easy_handle), message->data.result);
    }
}

static void on_socket_ready(evutil_socket_t socket, short what, void *context)
{
    struct transfer_group *group = context;
    if (what & EV_READ) {
        read_lag_before_read(group->client->read_lag, socket);
    }
    drive(group, socket,
          (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    drive(context, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy, curl_socket_t socket, int action, void *context, void *watcher)
{
    struct transfer_group *group = context;
    if (watcher != NULL) {
        event_free(watcher);
        watcher = NULL;
    }
    if (action != CURL_POLL_REMOVE) {
        int what = EV_PERSIST | (action & CURL_POLL_IN ? EV_READ : 0) |
                   (action & CURL_POLL_OUT ? EV_WRITE : 0);
        watcher = event_new(group->client->loop, socket, (short)what, on_socket_ready, group);
        event_add(watcher, NULL);
        struct call *call = call_of(easy);
        if (call != NULL) {
            call->socket = socket;
        }
    }
    curl_multi_assign(group->multi, socket, watcher);
    return 0;
}

static int set_timer(CURLM *multi UNUSED, long delay_ms, void *context)
{
    struct transfer_group *group = context;
    struct timeval delay = clock_timeval(delay_ms * NS_PER_MS);
    return delay_ms < 0 ? evtimer_del(group->timer) : evtimer_add(group->timer, &delay);
}

static void add_group(struct client *client)
{
    struct transfer_group *group = MEMORY_NEW(struct transfer_group, 1);
    *group = (struct transfer_group){client, curl_multi_init(),
                                     evtimer_new(client->loop, on_timer, group)};
    assert(group->multi != NULL);
    curl_multi_setopt(group->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(group->multi, CURLMOPT_SOCKETDATA, group);
    curl_multi_setopt(group->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(group->multi, CURLMOPT_TIMERDATA, group);
    curl_multi_setopt(group->multi, CURLMOPT_MAXCONNECTS, (long)TRANSFERS_PER_GROUP);
    /* One HTTP/2 stream to a connection: libcurl 7.88 overruns a buffer when they share one. */
    curl_multi_setopt(group->multi, CURLMOPT_PIPELINING, (long)CURLPIPE_NOTHING);
    *ARRAY_ADD(&client->groups) = group;
}

static void set_awaiting(struct client *client, bool awaiting)
{
    read_lag_set_awaiting(client->read_lag, awaiting);
    suspension_watch_set_awaiting(client->suspensions, awaiting);
}

struct suspension client_suspension(const struct client *client)
{
    return suspension_last(client->suspensions);
}

struct transfer client_take_transfer(struct client *client)
{
    set_awaiting(client, true);
    if (client->free_transfers.count > 0) {
        return client->free_transfers.items[--client->free_transfers.count];
    }
    if (client->transfer_count++ % TRANSFERS_PER_GROUP == 0) {
        add_group(client);
    }
    return (struct transfer){client->groups.items[client->groups.count - 1], curl_easy_init()};
}

void client_return_transfer(struct client *client, struct transfer transfer)
{
    curl_easy_reset(transfer.easy);
    *ARRAY_ADD(&client->free_transfers) = transfer;
    set_awaiting(client, client->free_transfers.count < client->transfer_count);
}

/* A header that the user gave takes the place of ours. Takes `header`. */
static void add_default_header(struct client *client, char *header)
{
    const struct text_list *given = &client->target->headers;
    bool is_given = false;
    for (size_t i = 0; i < given->count; i++) {
        is_given |= strncasecmp(given->items[i], header, strcspn(header, ":") + 1) == 0;
    }
    if (!is_given) {
        client->headers = curl_slist_append(client->headers, header);
    }
    free(header);
}

static void add_api_headers(struct client *client)
{
    const struct target *target = client->target;
    const struct dialect *dialect = target->dialect;
    if (dialect->header != NULL) {
        add_default_header(client, text_copy(dialect->header));
    }
    if (target->api_key != NULL && dialect->key_header != NULL && !target->wants_bearer) {
        add_default_header(client, text_format("%s: %s", dialect->key_header, target->api_key));
    } else if (target->api_key != NULL) {
        add_default_header(client, text_format("Authorization: Bearer %s", target->api_key));
    }
}

struct client *client_create(struct event_base *loop, const struct target *target)
{
    struct client *client = MEMORY_NEW(struct client, 1);
    client->loop = loop;
    client->target = target;
    client->suspensions = suspension_watch_create(loop);
    for (size_t i = 0; i < target->headers.count; i++) {
        client->headers = curl_slist_append(client->headers, target->headers.items[i]);
    }
    add_default_header(client, text_copy("Content-Type: application/json"));
    add_default_header(client, text_copy("User-Agent: weir/" WEIR_VERSION));
    add_default_header(client, text_copy("Expect:")); /* else a large body waits for 100 Continue */
    add_api_headers(client);
    return client;
}

struct event_base *client_loop(const struct client *client)
{
    return client->loop;
}

void client_destroy(struct client *client)
{
    if (client == NULL) {
        return;
    }
    assert(client->free_transfers.count == client->transfer_count);
    for (size_t i = 0; i < client->free_transfers.count; i++) {
        curl_easy_cleanup(client->free_transfers.items[i].easy);
    }
    for (size_t i = 0; i < client->groups.count; i++) {
        curl_multi_cleanup(client->groups.items[i]->multi);
        event_free(client->groups.items[i]->timer);
        free(client->groups.items[i]);
    }
    read_lag_destroy(client->read_lag);
    suspension_watch_destroy(client->suspensions);
    curl_slist_free_all(client->headers);
    free(client->free_transfers.items);
    free(client->groups.items);
    free(client);
}

void client_on_read_lag(struct client *client, void (*listener)(void *context, int64_t lag_ns),
                        void *context)
{
    read_lag_destroy(client->read_lag);
    client->read_lag = read_lag_create(client->loop, listener, context);
}
