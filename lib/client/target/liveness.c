#include "lib/client/target/liveness.h"

#include "lib/base/clock.h"
#include "lib/base/http_status.h"
#include "lib/base/process.h"

#define TICK_NS (10 * NS_PER_MS)
/* Between requests to a target that is being waited for: slow enough not to feed a rate limit. */
#define RETRY_PAUSE_NS (400 * NS_PER_MS)

enum {
    /* So that a fault that strikes one request in ten passes for a wedge once in 1,000 times. */
    TRIES = 3,
    /* The others join a first request that has been silent for this part of the timeout. They share
     * its deadline, so that the answer takes one timeout, and a healthy target gets one request. */
    JOIN_AFTER_ONE_IN = 4,
};

struct liveness_probe {
    struct client *client;
    struct liveness_settings settings;
    struct encoded_request request;
    struct event *tick;
    int64_t began_ns;
    struct call *calls[TRIES]; /* of the round in hand: the first, and those that joined it */
    int32_t sent;
    enum liveness state;
    const struct call *decider;
};

static void send_request(struct liveness_probe *probe, size_t place, int64_t timeout_ns)
{
    struct call_request request = {
        .body = probe->request.body.data,
        .body_length = probe->request.body.length,
        .expect = probe->request.expect,
        .first_token_timeout_ns = timeout_ns,
        .stall_timeout_ns = timeout_ns,
        .fresh_connection = true,
        .close_connection = true,
    };
    request.expect.demands = (struct demands){0};
    probe->calls[place] = call_start(probe->client, &request);
    probe->sent++;
}

static void end_round(struct liveness_probe *probe)
{
    for (size_t i = 0; i < TRIES; i++) {
        call_destroy(probe->calls[i]);
        probe->calls[i] = NULL;
    }
}

static enum liveness judge_call(const struct call *call)
{
    const struct call_status *status = call_status(call);
    const struct reply_facts *facts = reply_facts(call_reply(call));
    if (status->ended_ns == 0) {
        return LIVENESS_PENDING;
    }
    if (status->outcome == OUTCOME_OK || facts->content_chunks > 0 || facts->finished) {
        return LIVENESS_ALIVE;
    }
    if (status->client_fault || status->outcome == OUTCOME_CANCELLED) {
        return LIVENESS_UNTOLD;
    }
    if (status->outcome == OUTCOME_HANG) {
        return LIVENESS_WEDGED;
    }
    if (status->outcome == OUTCOME_REJECTED) {
        return LIVENESS_BUSY;
    }
    /* A route or a model that has gone is not about this client. */
    if (status->http_status / 100 == 4 && status->http_status != HTTP_STATUS_NOT_FOUND) {
        return LIVENESS_REFUSING;
    }
    return status->sent_ns == 0 ? LIVENESS_DEAD : LIVENESS_FAILING;
}

static int64_t patience_ns(const struct liveness_probe *probe, const struct call *call)
{
    if (call_status(call)->http_status == HTTP_STATUS_TOO_MANY) {
        return probe->settings.rate_limit_patience_ns;
    }
    return judge_call(call) == LIVENESS_BUSY ? probe->settings.busy_patience_ns
                                             : probe->settings.error_patience_ns;
}

static void decide(struct liveness_probe *probe, const struct call *call)
{
    probe->state = judge_call(call);
    probe->decider = call;
    event_del(probe->tick);
}

/* The call that speaks for the round: one that shows life, else the mildest failure, since any
 * answer shows that the target is not wedged. NULL while some are open. */
static const struct call *judge_round(const struct liveness_probe *probe)
{
    const struct call *mildest = probe->calls[0];
    for (size_t i = 0; i < TRIES && probe->calls[i] != NULL; i++) {
        enum liveness state = judge_call(probe->calls[i]);
        if (state == LIVENESS_ALIVE || state == LIVENESS_UNTOLD) {
            return probe->calls[i];
        }
        mildest = state < judge_call(mildest) ? probe->calls[i] : mildest;
    }
    return judge_call(mildest) != LIVENESS_PENDING ? mildest : NULL;
}

static void join_if_slow(struct liveness_probe *probe, int64_t now_ns)
{
    int64_t timeout_ns = probe->settings.timeout_ns;
    if (probe->calls[1] == NULL &&
        now_ns - call_silent_since_ns(probe->calls[0]) >= timeout_ns / JOIN_AFTER_ONE_IN) {
        for (size_t i = 1; i < TRIES; i++) {
            send_request(probe, i, timeout_ns - timeout_ns / JOIN_AFTER_ONE_IN);
        }
    }
}

static void on_tick(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct liveness_probe *probe = context;
    int64_t now_ns = clock_now_ns();
    const struct call *call = judge_round(probe);
    if (call == NULL && process_interrupted()) {
        for (size_t i = 0; i < TRIES && probe->calls[i] != NULL; i++) {
            call_drop(probe->calls[i], DROP_WITH_CLOSE);
        }
        return;
    }
    if (call == NULL) {
        join_if_slow(probe, now_ns);
        return;
    }
    enum liveness state = judge_call(call);
    bool is_patient = now_ns - probe->began_ns < patience_ns(probe, call);
    if (state == LIVENESS_ALIVE || state == LIVENESS_UNTOLD ||
        (probe->sent >= TRIES && (state == LIVENESS_WEDGED || !is_patient))) {
        decide(probe, call);
    } else if (process_interrupted()) {
        decide(probe, call);
        probe->state = LIVENESS_UNTOLD;
    } else if (!is_patient || now_ns >= call_status(call)->ended_ns + RETRY_PAUSE_NS) {
        end_round(probe);
        send_request(probe, 0, probe->settings.timeout_ns);
    }
}

struct liveness_probe *liveness_start(struct client *client, const struct target *target,
                                      const struct liveness_settings *settings)
{
    struct liveness_probe *probe = MEMORY_NEW(struct liveness_probe, 1);
    *probe = (struct liveness_probe){client, *settings, .began_ns = clock_now_ns()};
    struct request request = {.stream = settings->stream, .text = "Hello", .max_tokens = 1};
    /* It has only additions, so it cannot fail. */
    request_encode(&request, target, &probe->request, &(struct error){0});
    probe->tick = event_new(client_loop(client), -1, EV_PERSIST, on_tick, probe);
    struct timeval interval = clock_timeval(TICK_NS);
    event_add(probe->tick, &interval);
    send_request(probe, 0, settings->timeout_ns);
    return probe;
}

void liveness_destroy(struct liveness_probe *probe)
{
    if (probe != NULL) {
        end_round(probe);
        event_free(probe->tick);
        encoded_request_free(&probe->request);
        free(probe);
    }
}

enum liveness liveness_state(const struct liveness_probe *probe)
{
    return probe->state;
}

const struct call *liveness_call(const struct liveness_probe *probe)
{
    return probe->decider;
}

int32_t liveness_requests_sent(const struct liveness_probe *probe)
{
    return probe->sent;
}

enum liveness liveness_run(const struct target *target, const struct liveness_settings *settings)
{
    struct event_base *loop = client_loop_create(&(struct error){0});
    if (loop == NULL) {
        return LIVENESS_UNTOLD;
    }
    struct client *client = client_create(loop, target);
    struct liveness_probe *probe = liveness_start(client, target, settings);
    while (probe->state == LIVENESS_PENDING) {
        event_base_loop(loop, EVLOOP_ONCE);
    }
    enum liveness state = probe->state;
    liveness_destroy(probe);
    client_destroy(client);
    event_base_free(loop);
    return state;
}
