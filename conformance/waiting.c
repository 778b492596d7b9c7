/* The run's loop turns only in here. */
#include "conformance/waiting.h"

#include "lib/base/console.h"
#include "lib/base/process.h"

#define TICK_NS (20 * NS_PER_MS)
/* From here on a server may rightly close a connection, and an abort's grace is used up. */
#define PAUSE_NS (2 * NS_PER_S)
#define LEAST_DEADLINE_NS (10 * NS_PER_S)
#define PAGE_DEADLINE_NS (3 * NS_PER_S)
#define SLOW_ANSWER_NS (500 * NS_PER_MS)

enum {
    SLOW_ANSWER_TOKENS = 8,
    SLOW_BUDGET_DIVISOR = 4,
    DEADLINE_FIRST_TOKENS = 5, /* a deadline is at least this many of the baseline's first tokens */
    DEADLINE_TOKENS = 30,
    WORK_SLACK = 2,
    PREFILL_SLACK = 2,
    QUADRATIC_WORDS = 4096, /* about where attention doubles the cost of a prompt token */
    UNCAPPED_TOKENS = 256,
};

int64_t wait_deadline_ns(const struct run *run, bool has_content)
{
    int64_t given_ns =
        has_content ? run->target->stall_timeout_ns : run->target->first_token_timeout_ns;
    if (given_ns > 0) {
        return given_ns;
    }
    int64_t measured_ns = DEADLINE_FIRST_TOKENS * run->baseline.first_token_ns +
                          DEADLINE_TOKENS * run->baseline.token_ns;
    return MAX(measured_ns, LEAST_DEADLINE_NS);
}

static int64_t prefill_ns(const struct probe *probe)
{
    if (probe->facts->first_content_ns != 0) {
        return 0;
    }
    const struct baseline *baseline = &probe->run->baseline;
    int64_t words = probe->ask.filler_words;
    int64_t word_ns = baseline->prompt_word_ns > 0 ? baseline->prompt_word_ns : baseline->token_ns;
    return baseline->first_token_ns +
           PREFILL_SLACK * word_ns * (words + words * words / QUADRATIC_WORDS);
}

static int64_t decode_ns(const struct probe *probe)
{
    int64_t tokens = probe->ask.tokens > 0 ? probe->ask.tokens : UNCAPPED_TOKENS;
    int64_t left = MAX(tokens * probe->ask.choices - (int64_t)probe->pieces.count, 0);
    return probe->facts->finished ? 0 : left * probe->run->baseline.token_ns;
}

int64_t wait_work_ns(const struct probe *probe)
{
    return prefill_ns(probe) + decode_ns(probe);
}

int64_t wait_dropped_ns(const struct run *run, int64_t since_ns)
{
    return MAX(run->dropped_until_ns - since_ns, 0);
}

static bool is_awaited(const struct probe *probe)
{
    return !probe->ended && !probe->paused;
}

/* Work that shows no progress adds to the deadline: prompts, plain replies, and whatever we have
 * dropped or stopped reading. A server may do it all at once, and finish none of it early. */
static bool is_overdue(const struct run *run, int64_t now_ns)
{
    int64_t progress_ns = run->quiet_since_ns;
    int64_t deadline_ns = 0;
    int64_t longest_ns = 0;
    int64_t decoding_ns = 0;
    int64_t prefilling_ns = 0;
    int64_t textless_ns = 0; /* tokens past the natural end may have no text */
    for (size_t index = 0; index < run->probes.count; index++) {
        const struct probe *probe = run->probes.items[index];
        if (probe->ended) {
            continue;
        }
        progress_ns = MAX(progress_ns, probe->facts->last_progress_ns);
        deadline_ns = MAX(deadline_ns, wait_deadline_ns(run, probe->facts->first_content_ns != 0) +
                                           probe->ask.allowance_ns);
        bool silent = !probe->ask.stream || probe->paused || run->baseline.buffers;
        int64_t unseen_ns = silent ? decode_ns(probe) : 0;
        longest_ns = MAX(longest_ns, unseen_ns);
        decoding_ns += unseen_ns;
        prefilling_ns += prefill_ns(probe);
        if (!silent && probe->ask.ignore_eos) {
            textless_ns = MAX(textless_ns, decode_ns(probe));
        }
    }
    decoding_ns = MAX(longest_ns, (int64_t)((double)decoding_ns / MAX(run->width.gain, 1)));
    int64_t silent_work_ns =
        prefilling_ns + decoding_ns + wait_dropped_ns(run, run->quiet_since_ns);
    return now_ns - progress_ns > deadline_ns + WORK_SLACK * silent_work_ns + textless_ns;
}

/* What was open meanwhile may have been harmed by the pause, so no check may judge it. */
static void notice_pause(struct run *run)
{
    /* The client's watch also sees the machine sleep, but only while a call is open. */
    if (clock_now_ns() - run->last_tick_ns > PAUSE_NS ||
        client_suspension(run->client).long_resumed_ns > run->current->started_ns) {
        run->current->was_paused = true;
        for (size_t index = 0; index < run->probes.count; index++) {
            run->probes.items[index]->ask.special = true;
        }
    }
}

static void on_tick(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct run *run = context;
    notice_pause(run);
    int64_t now_ns = clock_now_ns();
    int64_t late_ns = now_ns - run->last_tick_ns - TICK_NS;
    run->last_tick_ns = now_ns;
    if (late_ns > TICK_NS) {
        run->stalled_ns += late_ns;
    }
    if (late_ns > NS_PER_S) {
        run->quiet_since_ns = now_ns; /* we were not listening, so the silence proves nothing */
    }
    if (process_interrupted() && run->stopped == NULL) {
        run_stop(run, text_copy("the run was interrupted"));
    }
    if (is_overdue(run, now_ns)) {
        for (size_t index = 0; index < run->probes.count; index++) {
            if (is_awaited(run->probes.items[index])) {
                run->current->saw_hang = true;
                call_abandon(run->probes.items[index]->call);
            }
        }
    }
    console_progress("check %zu of %zu: %s", MAX(run->begun_count, 1), run->chosen_count,
                     run->begun_count == 0 ? "measuring the target" : run->current->rule->id);
}

void waiting_begin(struct run *run)
{
    struct timeval period = clock_timeval(TICK_NS);
    run->tick = event_new(run->loop, -1, EV_PERSIST, on_tick, run);
    run->last_tick_ns = clock_now_ns();
    event_add(run->tick, &period);
}

static void turn(struct run *run)
{
    event_base_loop(run->loop, EVLOOP_ONCE);
    notice_pause(run);
}

void wait_for_all(struct check_context *check)
{
    struct run *run = check->run;
    for (size_t index = 0; index < run->probes.count; index++) {
        while (is_awaited(run->probes.items[index])) {
            turn(run);
        }
    }
}

void wait_for_end(const struct probe *probe)
{
    while (!probe->ended) {
        turn(probe->run);
    }
}

void wait_for_content(const struct batch *batch)
{
    for (size_t index = 0; index < batch->count; index++) {
        const struct probe *probe = batch_at(batch, index);
        while (!probe->ended && probe->facts->first_content_ns == 0) {
            turn(batch->run);
        }
    }
}

void wait_for_end_within(const struct probe *probe, int64_t duration_ns)
{
    int64_t until_ns = clock_now_ns() + duration_ns;
    while (!probe->ended && clock_now_ns() < until_ns) {
        turn(probe->run);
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
    struct event *timer = evtimer_new(check->run->loop, on_time, &passed);
    evtimer_add(timer, &delay);
    while (!passed && check->run->stopped == NULL) {
        turn(check->run);
    }
    event_free(timer);
}

struct call *wait_for_page(struct run *run, const char *url)
{
    bool ended = false;
    struct call_request request = {.url = url,
                                   .fresh_connection = true,
                                   .close_connection = true,
                                   .on_end = raise_flag,
                                   .context = &ended};
    struct call *call = call_start(run->client, &request);
    int64_t until_ns = clock_now_ns() + PAGE_DEADLINE_NS;
    while (!ended) {
        if (clock_now_ns() > until_ns) {
            call_abandon(call);
        }
        turn(run);
    }
    run_stop_if_short(run, call_status(call));
    return call;
}

void run_stop(struct run *run, char *reason)
{
    free(run->stopped);
    run->stopped = reason;
    for (size_t index = 0; index < run->probes.count; index++) {
        probe_drop(run->probes.items[index], DROP_WITH_CLOSE);
    }
}

void run_stop_if_short(struct run *run, const struct call_status *status)
{
    notice_pause(run);
    if (status->client_fault && run->stopped == NULL && !run->current->was_paused) {
        text_list_add(&run->result->invalid_reasons, "%s", status->cause);
        run_stop(run, text_copy(status->cause));
    }
}

bool wait_is_slow(const struct run *run)
{
    const struct baseline *baseline = &run->baseline;
    int64_t answer_ns = baseline->first_token_ns + SLOW_ANSWER_TOKENS * baseline->token_ns;
    return (double)answer_ns > (double)SLOW_ANSWER_NS * MAX(run->width.gain / 2, 1);
}

int64_t wait_budget_ns(const struct run *run, int64_t usual_ns)
{
    return wait_is_slow(run) ? usual_ns / SLOW_BUDGET_DIVISOR : usual_ns;
}

bool check_goes_on(const struct check_context *check)
{
    return check->run->stopped == NULL && !check->saw_hang && !check->was_paused &&
           check->entry.verdict != VERDICT_FAIL;
}

bool check_repeats(const struct check_context *check, int32_t done, int32_t wanted,
                   int64_t budget_ns)
{
    return check_goes_on(check) && done < wanted &&
           (done == 0 || clock_now_ns() - check->started_ns - check->measuring_ns <
                             wait_budget_ns(check->run, budget_ns));
}
