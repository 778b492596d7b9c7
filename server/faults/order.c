/* Faults that lose, repeat, move or misaddress part of a stream. They are meant to be subtle: the
 * rest of the stream, its usage and the plain reply all stay right. */
#include "server/faults/fault.h"

static void swap(struct injection *injection, struct reply_event event)
{
    if (injection_is_due(injection, event)) {
        injection_hold(injection, event);
    } else if (injection_is_token(injection, event)) {
        injection_pass(injection, event);
        injection_pass_held(injection);
    } else {
        injection_pass_held(injection);
        injection_pass(injection, event);
    }
}

static void swap_under_load(struct injection *injection, struct reply_event event)
{
    /* Until there is load, the position moves on. */
    if (injection->count == injection->fault.at && injection_is_token(injection, event) &&
        faults_working_count(injection->faults) < injection->fault.n) {
        injection->fault.at++;
    }
    swap(injection, event);
}

static void drop(struct injection *injection, struct reply_event event)
{
    if (!injection_is_due(injection, event)) {
        injection_pass(injection, event);
    }
}

static void duplicate(struct injection *injection, struct reply_event event)
{
    if (injection_is_due(injection, event)) {
        injection_pass(injection, event);
    }
    injection_pass(injection, event);
}

/* Keeps back the newest token, since only what follows shows whether it was the last. True when
 * `event` ends the answer; it and what is held are then the caller's to deal with. */
static bool reaches_tail(struct injection *injection, struct reply_event event)
{
    if (event.kind == EVENT_FINISH) {
        return true;
    }
    injection_pass_held(injection);
    if (injection_is_token(injection, event)) {
        injection_hold(injection, event);
    } else {
        injection_pass(injection, event);
    }
    return false;
}

static void lose_tail(struct injection *injection, struct reply_event event)
{
    if (reaches_tail(injection, event)) {
        injection_drop_held(injection);
        injection_pass(injection, event);
    }
}

static void finish_before_tail(struct injection *injection, struct reply_event event)
{
    if (reaches_tail(injection, event)) {
        injection_pass(injection, event);
        injection_pass_held(injection);
    }
}

static const struct buffer *foreign_token(const struct injection *injection)
{
    for (const struct proxy *each = injection->faults->admitted; each != NULL; each = each->next) {
        if (proxy_is_working(each) && each->last_token.length > 0 &&
            !buffer_equal(&each->last_token, &injection->proxy->last_token)) {
            return &each->last_token;
        }
    }
    return NULL;
}

static void cross_talk(struct injection *injection, struct reply_event event)
{
    if (injection_is_due(injection, event)) {
        const struct buffer *foreign = foreign_token(injection);
        if (foreign != NULL) {
            event.text = slice_of(foreign);
        }
        if (foreign == NULL || --injection->fault.n > 0) {
            injection->fault.at++;
        }
    }
    injection_pass(injection, event);
}

static void zero_indices(struct injection *injection, struct reply_event event)
{
    if (injection->proxy->streams || event.embedding != NULL) {
        event.choice_index = 0;
    }
    injection_pass(injection, event);
}

const struct fault_row order_faults[] = {
    {"swap", "at=random", "The token at position `at` changes places with the next.", HAS_STREAMS,
     .event = swap},
    {"drop", "at=random", "The token at position `at` is lost.", HAS_STREAMS, .event = drop},
    {"duplicate", "at=random", "The token at position `at` is sent twice.", HAS_STREAMS,
     .event = duplicate},
    {"swap-under-load", "at=random,n=4", "As swap, but only while at least `n` requests are open.",
     HAS_STREAMS, .event = swap_under_load},
    {"lose-tail", NULL, "The last token of a stream is lost.", HAS_STREAMS, .event = lose_tail},
    {"cross-talk", "at=random,n=2",
     "From position `at`, `n` tokens give way to those of another open stream.", HAS_STREAMS,
     .event = cross_talk},
    {"text-after-finish", NULL, "The last token comes after the finish reason.", HAS_FINISH_REASONS,
     .event = finish_before_tail},
    {"wrong-index", NULL, "Every streamed choice, and every embedding, has index 0.",
     HAS_CHOICES | HAS_EMBEDDINGS, .event = zero_indices},
    {NULL},
};
