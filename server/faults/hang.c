/* Faults in which a request, or the whole server, stops making progress. */
#include "server/faults/fault.h"

#include <sys/socket.h>

enum {
    SMALL_SEND_BUFFER_BYTES = 4096
};

static void never_answer(struct injection *injection)
{
    proxy_silence(injection->proxy);
}

static void stop_after_headers(struct injection *injection, struct reply_event event)
{
    injection_pass(injection, event);
    if (event.kind == EVENT_START) {
        proxy_silence(injection->proxy);
    }
}

static void hang_unless_alone(struct injection *injection)
{
    if (faults_working_count(injection->faults) > 1) {
        if (injection->proxy->outlet->work->streams) {
            injection_pass(injection,
                           (struct reply_event){EVENT_START, .content_type = EVENT_STREAM});
        }
        proxy_silence(injection->proxy);
    }
}

static void crash_unless_alone(struct injection *injection)
{
    if (faults_working_count(injection->faults) > 1) {
        proxy_crash(injection->proxy);
    }
}

static bool deadlock_when_full(struct injection *injection)
{
    if (injection_overflows_cache(injection)) {
        injection->faults->wedged = true;
        injection->faults->cache_stuck = true;
    }
    return injection->faults->wedged;
}

static bool crash_batch_when_full(struct injection *injection)
{
    if (faults_working_count(injection->faults) > 1 && injection_overflows_cache(injection)) {
        for (struct proxy *each = injection->faults->admitted; each != NULL; each = each->next) {
            if (proxy_is_working(each)) {
                proxy_crash(each);
            }
        }
    }
    return false;
}

/* With no delay there are no pings. */
static void stall(struct injection *injection, struct reply_event event)
{
    if (injection_is_due(injection, event)) {
        injection->proxy->ping_interval_ns = injection->fault.delay_ns;
        proxy_silence(injection->proxy);
    }
    injection_pass(injection, event);
}

static void wedge_after_n(struct injection *injection)
{
    if (injection->faults->admitted_count > injection->fault.n) {
        injection->faults->wedged = true;
    }
}

static void leave_open(struct injection *injection, struct reply_event event)
{
    if (event.kind == EVENT_END && injection->proxy->streams) {
        proxy_silence(injection->proxy);
    }
    injection_pass(injection, event);
}

static void write_blocking(struct injection *injection)
{
    injection->proxy->blocks_others = true;
    setsockopt(http_socket(injection->proxy->outlet->exchange), SOL_SOCKET, SO_SNDBUF,
               &(int){SMALL_SEND_BUFFER_BYTES}, sizeof(int));
}

static bool waits_for_slow_reader(struct injection *injection)
{
    for (const struct proxy *each = injection->faults->admitted; each != NULL; each = each->next) {
        if (each != injection->proxy && each->blocks_others && each->outlet->exchange != NULL &&
            http_is_backed_up(each->outlet->exchange)) {
            return true;
        }
    }
    return false;
}

static const struct fault_row behind_slow_reader = {.holds = waits_for_slow_reader};

static void wedge_on_refusal(struct injection *injection, struct reply_event event)
{
    if (injection_refuses(injection, event)) {
        injection->faults->wedged = true;
    }
    injection_pass(injection, event);
}

static bool seem_stalled(struct injection *injection, struct engine_gauges *gauges)
{
    gauges->stalled_ns =
        faults_working_count(injection->faults) > 0 ? INT64_MAX : gauges->stalled_ns;
    return true;
}

const struct fault_row hang_faults[] = {
    {"no-response", NULL, "A request is accepted, and never gets even a status.",
     .admit = never_answer},
    {"headers-then-silence", NULL, "A stream gets HTTP 200, and then nothing.", HAS_STREAMS,
     .event = stop_after_headers},
    {"second-request-hangs", NULL, "A request that arrives while another runs never starts.",
     .admit = hang_unless_alone},
    {"concurrent-500", NULL, "A request that arrives while another runs gets HTTP 500.",
     .admit = crash_unless_alone},
    {"kv-deadlock", "size=12288",
     "The server wedges once open requests hold `size` tokens, or 94% of the KV cache.",
     .holds = deadlock_when_full},
    {"long-batch-oom", "size=8192",
     "A batch that holds `size` tokens, or 94% of the KV cache, dies with 500s and cut streams.",
     .holds = crash_batch_when_full},
    {"stall-mid-stream", "at=3", "A stream falls silent after `at` tokens.", HAS_STREAMS,
     .event = stall},
    {"pings-forever", "at=0,delay=500ms",
     "After `at` tokens a stream sends only a comment every `delay`.", HAS_STREAMS, .event = stall},
    {"wedge-after-n", "n=50", "The server wedges after `n` requests.", .admit = wedge_after_n},
    {"never-closes", NULL, "A stream sends its last event, but its body never ends.", HAS_STREAMS,
     .event = leave_open},
    {"slow-reader-blocks", NULL, "While one client is not reading, every other request waits.",
     HAS_STREAMS, .admit = write_blocking, .side_effect = &behind_slow_reader},
    {"bad-request-wedges", NULL, "The server wedges after it refuses a POST with 400 or 404.",
     .event = wedge_on_refusal},
    {"unhealthy-when-busy", NULL, "While a request runs, /health answers 503.", HAS_STREAMS,
     .gauges = seem_stalled},
    {NULL},
};
