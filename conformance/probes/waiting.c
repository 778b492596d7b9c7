/* The run's loop turns only in here. */
#include "conformance/probes/waiting.h"

#include "conformance/probes/context.h"
#include "lib/base/console.h"
#include "lib/base/process.h"

#define TICK_NS (20 * NS_PER_MS)
/* From here on a server may rightly close a connection, and an abort's grace is used up. */
#define PAUSE_NS (2 * NS_PER_S)
/* Longer than a garbage collection, a graph capture or three retransmissions of a SYN. */
#define MIN_DEADLINE_NS (10 * NS_PER_S)
#define PAGE_DEADLINE_NS (3 * NS_PER_S)
#define SLOW_ANSWER_NS (500 * NS_PER_MS)

enum {
    SLOW_ANSWER_TOKENS = 8,
    SLOW_BUDGET_DIVISOR = 4,
    /* A deadline is at least this many of the baseline's first tokens and later ones: a full batch
     * makes a step several times as long as it is alone. */
    DEADLINE_FIRST_TOKENS = 5,
    DEADLINE_TOKENS = 30,
    /* Work is estimated from one request alone, and filler words may be two tokens each. */
    WORK_SLACK = 2,
    PREFILL_SLACK = 2,
    QUADRATIC_WORDS = 4096, /* about where attention doubles the cost of a prompt token */
    UNCAPPED_TOKENS = 256,
};

int64_t wait_deadline_ns(const struct check_context *check, bool has_content)
{
    int64_t given_ns =
        has_content ? check->target->stall_timeout_ns : check->target->first_token_timeout_ns;
    if (given_ns > 0) {
        return given_ns;
    }
    int64_t measured_ns = DEADLINE_FIRST_TOKENS * check->traits.first_token_ns +
                          DEADLINE_TOKENS * check->traits.token_ns;
    return MAX(measured_ns, MIN_DEADLINE_NS);
}

static int64_t prefill_ns(const struct record *record)
{
    if (record->facts->first_content_ns != 0) {
        return 0;
    }
    const struct traits *traits = record->history->traits;
    int64_t words = record->ask.filler_words;
    int64_t word_ns = traits->prompt_word_ns > 0 ? traits->prompt_word_ns : traits->token_ns;
    return traits->first_token_ns +
           PREFILL_SLACK * word_ns * (words + words * words / QUADRATIC_WORDS);
}

static int64_t decode_ns(const struct record *record)
{
    int64_t tokens = record->ask.purpose == PURPOSE_STEP ? record->ask.tokens
                     : record->cap > 0                   ? record->cap
                                                         : UNCAPPED_TOKENS;
    int64_t left = MAX(tokens * record->choice_count - (int64_t)record->deltas.count, 0);
    int64_t token_ns =
        MAX(record->history->traits->token_ns, pace_lately_ns(&record->probe->check->pace));
    return record->facts->finished ? 0 : left * token_ns;
}

int64_t wait_work_ns(const struct record *record)
{
    return prefill_ns(record) + decode_ns(record);
}

int64_t wait_dropped_ns(const struct check_context *check, int64_t since_ns)
{
    return check->dropped_until_ns != 0 ? MAX(check->dropped_until_ns - since_ns, 0) : 0;
}

void wait_forget_dropped(struct check_context *check)
{
    check->dropped_until_ns = MIN(check->dropped_until_ns, clock_now_ns());
}

/* What came during a stall is read before the tick that it delayed. */
int64_t wait_stalled_ns(const struct check_context *check)
{
    int64_t late_ns = clock_now_ns() - check->last_tick_ns - TICK_NS;
    return check->stalled_ns + (late_ns > TICK_NS ? late_ns : 0);
}

static bool is_awaited(const struct record *record)
{
    return !record->ended && !record->probe->paused;
}

/* Work that shows no progress adds to the deadline: prompts, plain replies, and whatever we have
 * dropped or stopped reading. A server may do it all at once, and finish none of it early. */
static bool is_overdue(const struct check_context *check, int64_t now_ns)
{
    int64_t progress_ns = check->quiet_since_ns;
    int64_t deadline_ns = 0;
    int64_t longest_ns = 0;
    int64_t decoding_ns = 0;
    int64_t prefilling_ns = 0;
    int64_t textless_ns = 0; /* tokens past the natural end may have no text */
    FOR_EACH_RECORD (record, &check->attempt.history) {
        if (record->ended) {
            continue;
        }
        progress_ns = MAX(progress_ns, record->facts->last_progress_ns);
        deadline_ns =
            MAX(deadline_ns, wait_deadline_ns(check, record->facts->first_content_ns != 0) +
                                 record->ask.allowance_ns);
        bool silent = !record->ask.stream || record->probe->paused || check->traits.buffers;
        int64_t unseen_ns = silent ? decode_ns(record) : 0;
        longest_ns = MAX(longest_ns, unseen_ns);
        decoding_ns += unseen_ns;
        prefilling_ns += prefill_ns(record);
        if (!silent && record->ask.ignore_eos) {
            textless_ns = MAX(textless_ns, decode_ns(record));
        }
    }
    double gain = MAX(check->traits.concurrency.gain, 1);
    decoding_ns = MAX(longest_ns, (int64_t)((double)decoding_ns / gain));
    int64_t silent_work_ns =
        prefilling_ns + decoding_ns + wait_dropped_ns(check, check->quiet_since_ns);
    return now_ns - progress_ns > deadline_ns + WORK_SLACK * silent_work_ns + textless_ns;
}

/* A pause spoils the attempt that it fell in, and not the next one too. The client's watch also
 * sees the machine sleep, but only while a call is open. */
static void notice_pause(struct check_context *check)
{
    int64_t started_ns = check->attempt.history.started_ns;
    check->attempt.was_paused |= clock_now_ns() - MAX(check->last_tick_ns, started_ns) > PAUSE_NS ||
                                 client_suspension(check->client).long_resumed_ns > started_ns;
}

static void on_tick(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct check_context *check = context;
    notice_pause(check);
    int64_t now_ns = clock_now_ns();
    if (now_ns - check->last_tick_ns > NS_PER_S) {
        check->quiet_since_ns = now_ns; /* we were not listening, so the silence proves nothing */
    }
    check->stalled_ns = wait_stalled_ns(check);
    check->last_tick_ns = now_ns;
    if (process_interrupted()) {
        context_stop(check, "the run was interrupted");
    }
    if (is_overdue(check, now_ns)) {
        FOR_EACH_RECORD (record, &check->attempt.history) {
            if (is_awaited(record)) {
                check->attempt.saw_hang = true;
                call_abandon(record->probe->call);
            }
        }
    }
    console_progress("%s", check->progress);
}

void context_start_ticking(struct check_context *check)
{
    struct timeval period = clock_timeval(TICK_NS);
    check->tick = event_new(check->loop, -1, EV_PERSIST, on_tick, check);
    check->last_tick_ns = clock_now_ns();
    event_add(check->tick, &period);
}

void context_turn(struct check_context *check)
{
    event_base_loop(check->loop, EVLOOP_ONCE);
    notice_pause(check);
}

void context_stop_if_short(struct check_context *check, const struct call_status *status)
{
    notice_pause(check);
    if (status->client_fault && check->stopped == NULL && !check->attempt.was_paused) {
        check->lacked_means = true;
        context_stop(check, status->cause);
    }
}

void wait_for_all(struct check_context *check)
{
    FOR_EACH_RECORD (record, &check->attempt.history) {
        while (is_awaited(record)) {
            context_turn(check);
        }
    }
}

void wait_for_end(const struct record *record)
{
    while (!record->ended) {
        context_turn(record->probe->check);
    }
}

void wait_for_content(const struct record *first)
{
    FOR_EACH_IN_BATCH (record, first) {
        while (!record->ended && record->facts->first_content_ns == 0) {
            context_turn(record->probe->check);
        }
    }
}

void wait_for_end_within(const struct record *record, int64_t duration_ns)
{
    int64_t until_ns = clock_now_ns() + duration_ns;
    while (!record->ended && clock_now_ns() < until_ns) {
        context_turn(record->probe->check);
    }
}

static void raise_flag(void *flag)
{
    *(bool *)flag = true;
}

static void on_time(evutil_socket_t socket UNUSED, short what UNUSED, void *flag)
{
    raise_flag(flag);
}

void wait_for_time(struct check_context *check, int64_t duration_ns)
{
    bool passed = false;
    struct timeval delay = clock_timeval(duration_ns);
    struct event *timer = evtimer_new(check->loop, on_time, &passed);
    evtimer_add(timer, &delay);
    while (!passed && check->stopped == NULL) {
        context_turn(check);
    }
    event_free(timer);
}

struct call *wait_for_page(struct check_context *check, const char *url)
{
    bool ended = false;
    struct call_request request = {.url = url,
                                   .fresh_connection = true,
                                   .close_connection = true,
                                   .on_end = raise_flag,
                                   .context = &ended};
    struct call *call = call_start(check->client, &request);
    int64_t until_ns = clock_now_ns() + PAGE_DEADLINE_NS;
    while (!ended) {
        if (clock_now_ns() > until_ns) {
            call_abandon(call);
        }
        context_turn(check);
    }
    context_stop_if_short(check, call_status(call));
    return call;
}

int wait_for_health(struct check_context *check)
{
    char *url = target_locate(check->target, check->target->root, "/health");
    struct call *call = wait_for_page(check, url);
    int status = call_status(call)->http_status;
    call_destroy(call);
    free(url);
    return status;
}

bool wait_is_slow(const struct check_context *check)
{
    const struct traits *traits = &check->traits;
    int64_t answer_ns = traits->first_token_ns + SLOW_ANSWER_TOKENS * traits->token_ns;
    return (double)answer_ns > (double)SLOW_ANSWER_NS * MAX(traits->concurrency.gain / 2, 1);
}

int64_t wait_budget_ns(const struct check_context *check, int64_t usual_ns)
{
    return wait_is_slow(check) ? usual_ns / SLOW_BUDGET_DIVISOR : usual_ns;
}
