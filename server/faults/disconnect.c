/* Faults that a client sets off by leaving. */
#include "lib/base/clock.h"
#include "server/faults/fault.h"

static bool lingers_at_end(struct injection *injection)
{
    if (injection->proxy->outlet->work->answered && injection->time_ns == 0) {
        injection->time_ns = clock_now_ns() + injection->fault.delay_ns;
    }
    return clock_now_ns() < injection->time_ns;
}

static void crash_if_answered(struct injection *injection)
{
    if (injection->proxy->outlet->work->answered) {
        injection_kill_server(injection);
    }
}

static void wedge(struct injection *injection)
{
    injection->faults->wedged = true;
}

static void kill_bystanders(struct injection *injection)
{
    for (struct proxy *each = injection->faults->admitted; each != NULL; each = each->next) {
        if (each != injection->proxy && proxy_is_working(each) && each->outlet->work->started) {
            proxy_crash(each);
        }
    }
}

static void keep_working(struct injection *injection)
{
    injection->proxy->cancel_ns = INT64_MAX;
}

static void keep_if_queued(struct injection *injection)
{
    if (!injection->proxy->outlet->work->started) {
        keep_working(injection);
    }
}

static int64_t slots_left(const struct injection *injection)
{
    return MIN(injection->fault.n, injection->faults->capacity.slots) -
           injection->faults->leaked_slots;
}

static void leak_slot(struct injection *injection)
{
    if (!injection->proxy->waiting && slots_left(injection) > 0) {
        injection->faults->leaked_slots++;
    }
}

static bool waits_for_slot(struct injection *injection)
{
    return injection_waits_for_slot(injection, slots_left(injection));
}

static const struct fault_row with_fewer_slots = {.holds = waits_for_slot};

static void leave_text_behind(struct injection *injection)
{
    const struct buffer *text = &injection->proxy->last_token;
    buffer_append(&injection->faults->stale_text, buffer_text(text), text->length);
}

static void inherit_text(struct injection *injection)
{
    injection->bytes = injection->faults->stale_text;
    injection->faults->stale_text = (struct buffer){0};
}

static void start_with_inherited_text(struct injection *injection, struct reply_event event)
{
    bool has_text = event.kind == EVENT_TEXT || event.kind == EVENT_REASONING;
    if (has_text && injection->bytes.length > 0 && injection->count++ == 0) {
        buffer_append(&injection->bytes, event.text.bytes, event.text.length);
        event.text = slice_of(&injection->bytes);
    }
    injection_pass(injection, event);
}

static const struct fault_row after_stale_tokens = {.admit = inherit_text,
                                                    .event = start_with_inherited_text};

const struct fault_row disconnect_faults[] = {
    {"crash-on-disconnect", NULL, "The process dies when a client leaves early.",
     .leave = injection_kill_server},
    {"crash-at-end", "delay=30ms",
     "The process dies when a client leaves in the `delay` between the finish and the body's end.",
     HAS_STREAMS, .holds = lingers_at_end, .leave = crash_if_answered},
    {"wedge-on-disconnect", NULL, "The server wedges when a client leaves early.", .leave = wedge},
    {"kills-bystander", NULL, "When a client leaves, the other running requests are cut off.",
     .leave = kill_bystanders},
    {"ignore-disconnect", NULL, "Generation goes on to the end after its client has left.",
     .leave = keep_working},
    {"ignore-queued-disconnect", NULL, "A request whose client left it in the queue is still run.",
     .leave = keep_if_queued},
    {"leak-slot", "n=32", "Of at most `n` slots, one is lost for good each time a client leaves.",
     .leave = leak_slot, .side_effect = &with_fewer_slots},
    {"stale-tokens", NULL, "The last token of a dropped stream starts the next request's answer.",
     HAS_STREAMS, .leave = leave_text_behind, .side_effect = &after_stale_tokens},
    {NULL},
};
