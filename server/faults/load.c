/* Faults that show when a connection is reused, or when many requests come at once. */
#include "server/faults/fault.h"

/* Enough to turn a close call between two tokens, and too little to beat a logit_bias. */
#define BATCH_NOISE_TEMPERATURE 0.3F

static void reset_request(void *context UNUSED, struct http_exchange *exchange)
{
    http_reset(exchange);
}

/* A close that a client sees in time does no harm, so this one always loses the race. */
static void close_after_stream(struct injection *injection, struct reply_event event)
{
    if (event.kind == EVENT_END && injection->proxy->streams) {
        http_divert_next(injection->proxy->outlet->exchange, reset_request);
    }
    injection_pass(injection, event);
}

static void refuse_as_garbage(void *context UNUSED, struct http_exchange *exchange)
{
    struct buffer body = {0};
    buffer_append_text(&body, "Invalid HTTP request received.");
    http_add_header(exchange, "Connection", "close");
    http_reply(exchange, HTTP_STATUS_BAD_REQUEST, "text/plain", &body);
    buffer_free(&body);
}

static void leave_body_unread(struct injection *injection, struct reply_event event)
{
    if (injection_rejects(injection, event)) {
        http_divert_next(injection->proxy->outlet->exchange, refuse_as_garbage);
    }
    injection_pass(injection, event);
}

static void crash_in_burst(struct injection *injection)
{
    if (faults_working_count(injection->faults) > injection->fault.n) {
        proxy_crash(injection->proxy);
    }
}

static void crash_for_full_queue(struct injection *injection, struct reply_event event)
{
    if (injection_rejects(injection, event) && event.problem->status == HTTP_STATUS_TOO_MANY) {
        proxy_crash(injection->proxy);
    }
    injection_pass(injection, event);
}

static void reset_in_burst(struct injection *injection)
{
    if (faults_working_count(injection->faults) > injection->fault.n) {
        proxy_reset(injection->proxy);
    }
}

static void reset_for_full_queue(struct injection *injection, struct reply_event event)
{
    if (injection_rejects(injection, event) && event.problem->status == HTTP_STATUS_TOO_MANY) {
        proxy_reset(injection->proxy);
    }
    injection_pass(injection, event);
}

void vary_with_batch(struct injection *injection)
{
    struct sampling *sampling = &injection->proxy->request->generation.sampling;
    int64_t others = faults_working_count(injection->faults) - 1;
    if (others > 0) {
        sampling->temperature = MAX(sampling->temperature, BATCH_NOISE_TEMPERATURE);
        sampling->seed = random_hash(sampling->seed, (uint64_t)others);
    }
}

const struct fault_row load_faults[] = {
    {"close-after-stream", NULL,
     "A connection seems reusable after a stream, but the next request on it is reset.",
     HAS_STREAMS, .event = close_after_stream},
    {"unread-body", NULL, "A refused POST's body is taken for the start of the next request.",
     .event = leave_body_unread},
    {"overload-500", "n=40", "Past `n` open requests, or a full queue, the answer is HTTP 500.",
     .admit = crash_in_burst, .event = crash_for_full_queue},
    {"overload-drops", "n=40", "Past `n` open requests, or a full queue, connections are reset.",
     .admit = reset_in_burst, .event = reset_for_full_queue},
    {"batch-dependent", NULL, "Greedy and seeded answers change when other requests are running.",
     HAS_STREAMS, .admit = vary_with_batch},
    {NULL},
};
