#include "bench/load/liveness.h"

#include "lib/base/clock.h"
#include "lib/base/process.h"

#define SHORTEST_TIMEOUT_NS (2 * NS_PER_S)
#define LONGEST_TIMEOUT_NS (10 * NS_PER_S)
#define RETRY_NS (250 * NS_PER_MS)

/* The user's own deadline, but not so short that a server that is only slow is called wedged. */
static int64_t timeout_ns(const struct load *load)
{
    int64_t own_ns = load->targets[0].first_token_timeout_ns;
    own_ns = own_ns > 0 ? own_ns : load->silence_timeout_ns;
    return MAX(SHORTEST_TIMEOUT_NS, MIN(own_ns, LONGEST_TIMEOUT_NS));
}

struct call_request liveness_request(const struct load *load, size_t target, struct buffer *body)
{
    const struct dialect *dialect = load->targets[target].dialect;
    struct prompt prompt = {
        .text = "Hello", .max_tokens = 1, .stream = load->stream && dialect->stream_path != NULL};
    cJSON *request = target_request_body(&load->targets[target], dialect, &prompt);
    buffer_truncate(body, 0);
    json_write(body, request);
    struct reply_expectation expect = reply_expect(dialect, request);
    expect.demands = (struct demands){0};
    cJSON_Delete(request);
    return (struct call_request){
        .body = body->data,
        .body_length = body->length,
        .expect = expect,
        .first_token_timeout_ns = timeout_ns(load),
        .stall_timeout_ns = timeout_ns(load),
        .fresh_connection = true,
        .close_connection = true,
    };
}

enum halt liveness_verdict(const struct call *call)
{
    const struct call_status *status = call_status(call);
    if (status->outcome == OUTCOME_HANG && !reply_facts(call_reply(call))->overran) {
        return HALT_WEDGED;
    }
    /* One that took the request and then dropped it is at least running. */
    bool unreachable = status->outcome == OUTCOME_CONNECTION_ERROR && status->sent_ns == 0;
    return unreachable && !status->client_fault ? HALT_DEAD : HALT_NONE;
}

bool liveness_await(const struct load *load, size_t target)
{
    int64_t until_ns = clock_now_ns() + 2 * timeout_ns(load);
    struct buffer body = {0};
    struct call_request request = liveness_request(load, target, &body);
    bool answered = false;
    while (!answered && !process_interrupted() && clock_now_ns() < until_ns) {
        struct call *call = call_run(&load->targets[target], &request);
        answered =
            call_status(call)->outcome == OUTCOME_OK || reply_facts(call_reply(call))->overran;
        call_destroy(call);
        if (!answered) {
            clock_sleep_until(clock_now_ns() + RETRY_NS);
        }
    }
    buffer_free(&body);
    return answered;
}
