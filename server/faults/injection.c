/* What the hooks are written with: held events, positions, and measures of load. */
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "server/faults/fault.h"

#include <signal.h>

void injection_hold(struct injection *injection, struct reply_event event)
{
    struct held_event *held = &injection->held;
    if (!held->is_set) {
        held->is_set = true;
        held->event = event;
        buffer_append(&held->name, event.name.bytes, event.name.length);
    }
    buffer_append(&held->text, event.text.bytes, event.text.length);
    buffer_append(&held->logprobs, event.logprobs,
                  (size_t)event.logprob_count * sizeof *event.logprobs);
    if (event.usage != NULL) {
        held->usage = *event.usage;
        held->event.usage = &held->usage;
    }
    held->event.name = slice_of(&held->name);
    held->event.text = slice_of(&held->text);
    held->event.logprobs = (const struct token_logprob *)held->logprobs.data;
    held->event.logprob_count = (int32_t)(held->logprobs.length / sizeof *event.logprobs);
}

void injection_drop_held(struct injection *injection)
{
    struct held_event *held = &injection->held;
    buffer_free(&held->text);
    buffer_free(&held->name);
    buffer_free(&held->logprobs);
    held->is_set = false;
}

void injection_pass_held(struct injection *injection)
{
    if (injection->held.is_set) {
        injection_pass(injection, injection->held.event);
        injection_drop_held(injection);
    }
}

bool injection_is_token(const struct injection *injection, struct reply_event event)
{
    return injection->proxy->streams && (event.kind == EVENT_TEXT || event.kind == EVENT_REASONING);
}

bool injection_is_due(struct injection *injection, struct reply_event event)
{
    return injection_is_token(injection, event) && injection->count++ == injection->fault.at;
}

bool injection_rejects(const struct injection *injection, struct reply_event event)
{
    return event.kind == EVENT_ERROR && !injection->proxy->streams;
}

bool injection_refuses(const struct injection *injection, struct reply_event event)
{
    return injection_rejects(injection, event) &&
           (event.problem->status == HTTP_STATUS_BAD_REQUEST ||
            event.problem->status == HTTP_STATUS_NOT_FOUND);
}

bool proxy_is_working(const struct proxy *proxy)
{
    const struct outlet_work *work = proxy->outlet->work;
    return work != NULL && work->open_sequences > 0 && !proxy->cut;
}

int64_t faults_working_count(const struct faults *faults)
{
    int64_t count = 0;
    for (const struct proxy *each = faults->admitted; each != NULL; each = each->next) {
        count += proxy_is_working(each);
    }
    return count;
}

bool injection_overflows_cache(const struct injection *injection)
{
    int64_t tokens = 0;
    for (const struct proxy *each = injection->faults->admitted; each != NULL; each = each->next) {
        if (proxy_is_working(each)) {
            tokens += each->outlet->work->prompt_tokens + each->outlet->work->generated_tokens;
        }
    }
    double cache_tokens = (double)(injection->faults->capacity.pages_total * KV_PAGE_TOKENS);
    return tokens > MIN(injection->fault.size, (int64_t)(STUCK_CACHE_SHARE * cache_tokens));
}

bool injection_waits_for_slot(struct injection *injection, int64_t slots)
{
    if (injection->count > 0) {
        return false;
    }
    int64_t ahead = 0;
    for (const struct proxy *each = injection->faults->admitted;
         each != injection->proxy && ahead < slots; each = each->next) {
        ahead += proxy_is_working(each);
    }
    injection->proxy->waiting = ahead >= slots;
    injection->count = !injection->proxy->waiting;
    return injection->proxy->waiting;
}

/* The outlet asks before each token. */
bool injection_paces_tokens(struct injection *injection, int64_t gap_ns)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns < injection->time_ns) {
        return true;
    }
    injection->time_ns = now_ns + gap_ns;
    return false;
}

/* SIGKILL leaves no core file. */
void injection_kill_server(struct injection *injection)
{
    console_error("dying on purpose, for the fault %s", injection->fault.row->name);
    raise(SIGKILL);
}
