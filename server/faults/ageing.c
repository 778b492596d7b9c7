/* Faults that come with the server's age, or with its idleness. */
#include "lib/base/clock.h"
#include "server/faults/fault.h"

static bool waits_ever_longer(struct injection *injection)
{
    return injection_paces_tokens(injection,
                                  injection->faults->admitted_count * injection->fault.delay_ns);
}

static void die_after_idling(struct injection *injection)
{
    int64_t since_ns = injection->faults->last_end_ns;
    if (since_ns != 0 && faults_working_count(injection->faults) == 1 &&
        clock_now_ns() - since_ns >= injection->fault.delay_ns) {
        injection_kill_server(injection);
    }
}

static void fall_mute(struct injection *injection)
{
    injection->faults->mute |= injection->faults->admitted_count > injection->fault.n;
}

static void withhold_text(struct injection *injection, struct reply_event event)
{
    bool is_text = event.kind == EVENT_TEXT || event.kind == EVENT_REASONING;
    if (!is_text || !injection->faults->mute) {
        injection_pass(injection, event);
    }
}

static const struct fault_row while_mute = {.event = withhold_text};

const struct fault_row ageing_faults[] = {
    {"ever-slower", "delay=200us", "Each token takes `delay` for every request so far.",
     HAS_STREAMS, .holds = waits_ever_longer},
    {"mute-after-n", "n=50", "After `n` requests, every answer is empty.", HAS_STREAMS,
     .admit = fall_mute, .side_effect = &while_mute},
    {"idle-death", "delay=30s", "The process dies of the first request after `delay` without any.",
     .admit = die_after_idling},
    {NULL},
};
