/* A call's life: start, body, deadlines, pauses, drops and the end. */
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/process.h"
#include "lib/base/status.h"
#include "lib/client/budget.h"
#include "lib/client/transport/transport.h"

#include <assert.h>

/* For metrics and lists of models, of which the largest take a few MB. */
#define MAX_PAGE_BYTES (32 * MIB)
#define MAX_REFUSAL_BYTES (64 * KIB)
/* A call's own buffers and libcurl's, with TLS. */
#define CALL_BYTES (64 * KIB)
/* A few turns of the loop, in which to read what came just before a deadline. */
#define MIN_GRACE_NS (5 * NS_PER_MS)
#define INTERRUPT_POLL_NS (50 * NS_PER_MS)

bool call_was_accepted(const struct call *call)
{
    return call->status.http_status / 100 == 2;
}

int64_t call_silent_since_ns(const struct call *call)
{
    int64_t progress_ns = MAX(reply_facts(call->reply)->last_progress_ns, call->status.started_ns);
    int64_t awake_ns = client_suspension(call->client).resumed_ns;
    return MAX(progress_ns, MAX(call->resumed_ns, awake_ns));
}

/* 0 when there is none. */
static int64_t deadline_ns(const struct call *call)
{
    int64_t progress_ns = reply_facts(call->reply)->last_progress_ns;
    int64_t timeout_ns =
        progress_ns != 0 ? call->request.stall_timeout_ns : call->request.first_token_timeout_ns;
    if (timeout_ns == 0 || call->paused) {
        return 0;
    }
    return call_silent_since_ns(call) + timeout_ns;
}

/* Progress does not move the timer, which costs too much for every token: it fires early instead,
 * and is then set again. */
static void arm_deadline(struct call *call)
{
    int64_t at_ns = deadline_ns(call);
    if (at_ns != 0) {
        struct timeval delay = clock_timeval(at_ns - clock_now_ns());
        evtimer_add(call->deadline, &delay);
    }
}

static void defer(struct call *call)
{
    event_active(call->deferred, EV_TIMEOUT, 0);
}

static void make_close_a_reset(const struct call *call)
{
    if (call->reset && call->status.sent_ns != 0 && call->socket >= 0) {
        struct linger at_once = {.l_onoff = 1, .l_linger = 0};
        setsockopt(call->socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    }
}

static void release_transfer(struct call *call)
{
    if (call->transfer.easy != NULL) {
        if (call->added) {
            curl_multi_remove_handle(call->transfer.group->multi, call->transfer.easy);
        }
        client_return_transfer(call->client, call->transfer);
        call->transfer = (struct transfer){0};
    }
}

void call_transfer_ended(struct call *call, CURLcode code)
{
    call->status.ended_ns = clock_now_ns();
    event_del(call->deferred);
    event_del(call->deadline);
    call_judge(call, code);
    release_transfer(call);
    if (call->request.on_end != NULL) {
        call->request.on_end(call->request.context);
    }
}

static void stop(struct call *call, enum call_stop why)
{
    if (call->stop == STOP_NOT && call->status.ended_ns == 0) {
        call->stop = why;
        defer(call);
    }
}

static void add_transfer(struct call *call)
{
    CURLMcode code = curl_multi_add_handle(call->transfer.group->multi, call->transfer.easy);
    assert(code == CURLM_OK);
    call->added = true;
}

static void on_deferred(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct call *call = context;
    if (call->stop != STOP_NOT) {
        make_close_a_reset(call);
        call_transfer_ended(call, CURLE_ABORTED_BY_CALLBACK);
    } else if (!call->added) {
        add_transfer(call);
    } else if (call->libcurl_paused && !call->paused) {
        call->libcurl_paused = false;
        call->client->in_libcurl = true;
        curl_easy_pause(call->transfer.easy, CURLPAUSE_CONT);
        call->client->in_libcurl = false;
    }
}

static void on_deadline(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct call *call = context;
    int64_t at_ns = deadline_ns(call);
    int64_t late_ns = clock_now_ns() - at_ns;
    if (at_ns == 0 || late_ns < 0) {
        arm_deadline(call);
    } else if (call->graced_deadline_ns != at_ns) {
        /* If this process was kept waiting, what the server sent meanwhile has yet to be read. */
        struct timeval grace = clock_timeval(late_ns + MIN_GRACE_NS);
        call->graced_deadline_ns = at_ns;
        evtimer_add(call->deadline, &grace);
    } else {
        stop(call, STOP_DEADLINE);
    }
}

static void collect_body(struct call *call, const char *bytes, size_t length)
{
    size_t room =
        (call_was_accepted(call) ? MAX_PAGE_BYTES : MAX_REFUSAL_BYTES) - call->status.body.length;
    buffer_append(&call->status.body, bytes, MIN(length, room));
    if (length > room) {
        stop(call, STOP_UNREADABLE);
    }
}

size_t call_take_body(char *bytes, size_t size UNUSED, size_t length, void *context)
{
    int64_t now_ns = clock_now_ns();
    struct call *call = context;
    if (call->stop != STOP_NOT) {
        make_close_a_reset(call);
        return 0;
    }
    if (call->paused) {
        call->libcurl_paused = true;
        return CURL_WRITEFUNC_PAUSE;
    }
    if (!budget_admit(length)) {
        stop(call, STOP_OVER_BUDGET);
        return 0;
    }
    if (call->request.on_bytes != NULL) {
        call->request.on_bytes(call->request.context, bytes, length, now_ns);
    }
    if (call->request.expect.dialect == NULL || !call_was_accepted(call)) {
        collect_body(call, bytes, length);
        return length;
    }
    bool had_progress = reply_facts(call->reply)->last_progress_ns != 0;
    if (!reply_feed(call->reply, bytes, length, now_ns)) {
        stop(call, STOP_UNREADABLE);
    } else if (!had_progress && reply_facts(call->reply)->last_progress_ns != 0) {
        arm_deadline(call);
    }
    /* A dropped call must not leave its connection for reuse, even if the body is complete. */
    return call->stop == STOP_NOT ? length : 0;
}

struct call_request call_request_for(const struct encoded_request *encoded,
                                     const struct target *target)
{
    return (struct call_request){
        .body = encoded->body.data,
        .body_length = encoded->body.length,
        .secrets = encoded->secrets,
        .expect = encoded->expect,
        .first_token_timeout_ns = target->first_token_timeout_ns,
        .stall_timeout_ns = target->stall_timeout_ns,
    };
}

struct call *call_start(struct client *client, const struct call_request *request)
{
    struct call *call = MEMORY_NEW(struct call, 1);
    call->client = client;
    call->request = *request;
    call->status.started_ns = clock_now_ns();
    call->request.expect.request_bytes = (int64_t)request->body_length;
    call->reply = reply_create(&call->request.expect, request->on_event, request->context);
    call->socket = -1;
    call->deferred = evtimer_new(client->loop, on_deferred, call);
    call->deadline = evtimer_new(client->loop, on_deadline, call);
    call->transfer = client_take_transfer(client);
    transfer_configure(call);
    arm_deadline(call);
    if (!budget_admit(CALL_BYTES + request->body_length)) {
        stop(call, STOP_OVER_BUDGET);
    } else if (client->in_libcurl) {
        defer(call);
    } else {
        add_transfer(call);
    }
    return call;
}

void call_destroy(struct call *call)
{
    if (call == NULL) {
        return;
    }
    release_transfer(call);
    event_free(call->deferred);
    event_free(call->deadline);
    if (call->own_loop != NULL) {
        client_destroy(call->client);
        event_base_free(call->own_loop);
    }
    reply_destroy(call->reply);
    buffer_free(&call->status.body);
    free(call->status.cause);
    free(call->own_header.data);
    free(call->location);
    free(call);
}

const struct call_status *call_status(const struct call *call)
{
    return &call->status;
}

const struct reply *call_reply(const struct call *call)
{
    return call->reply;
}

void call_pause(struct call *call, bool paused)
{
    bool resumes = call->paused && !paused && call->status.ended_ns == 0;
    call->paused = paused;
    if (resumes) {
        call->resumed_ns = clock_now_ns();
        arm_deadline(call);
        defer(call);
    }
}

void call_drop(struct call *call, enum drop_style style)
{
    if (call->stop == STOP_NOT && call->status.ended_ns == 0) {
        call->reset = style == DROP_WITH_RESET;
        make_close_a_reset(call);
        stop(call, STOP_DROPPED);
    }
}

void call_abandon(struct call *call)
{
    stop(call, STOP_ABANDONED);
}

static void drop_if_interrupted(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    if (process_interrupted()) {
        call_drop(context, DROP_WITH_CLOSE);
    }
}

struct call *call_run(const struct target *target, const struct call_request *request)
{
    struct error error;
    struct event_base *loop = client_loop_create(&error);
    if (loop == NULL) {
        console_error("%s", error.message);
        _Exit(STATUS_NO_VERDICT);
    }
    struct call *call = call_start(client_create(loop, target), request);
    call->own_loop = loop;
    struct event *poll = event_new(loop, -1, EV_PERSIST, drop_if_interrupted, call);
    struct timeval interval = clock_timeval(INTERRUPT_POLL_NS);
    event_add(poll, &interval);
    while (call->status.ended_ns == 0) {
        event_base_loop(loop, EVLOOP_ONCE);
    }
    event_free(poll);
    return call;
}
