/* disconnect/: what becomes of the work and the slot of a client that left. No API reports an
 * abort, so it is inferred: from the target's gauges where they can be trusted, and else from how
 * soon a full server has room again. */
#include "conformance/checks/check.h"
#include "conformance/probes/gauges.h"
#include "conformance/probes/slots.h"

#define STORM_NS (4 * NS_PER_S)
#define HOLDING_NS (10 * NS_PER_S)
/* A server that is short of CPU may take seconds to accept a connection. */
#define SECOND_CHANCE_NS (5 * NS_PER_S)
#define POLL_NS (50 * NS_PER_MS)
#define SETTLE_NS (100 * NS_PER_MS)
#define STREAMED_BUDGET_NS (8 * NS_PER_S)
#define OTHER_BUDGET_NS (3 * NS_PER_S)

enum {
    STORM_CROWD = 40,
    STORM_DROPS = 160,
    /* On top of the grace: a server that prefills one request at a time takes a first token for
     * each of a group of four, and twice that in a full batch. */
    BLOCKED_FIRST_TOKENS = 8,
    CROWD = 20,
};

static void drop_in_storm(struct check_context *check)
{
    const struct traits *traits = check_traits(check);
    int32_t count = concurrency_allowed(check, MIN(traits->concurrency.streams + 1, STORM_CROWD));
    for (int32_t sent = 0; check_repeats(check, sent, STORM_DROPS, STORM_NS);) {
        for (struct batch batch = {check}; batch.count < count; sent++) {
            struct ask ask = overlapping_answer(check);
            ask.stream = sent % 4 != 3;
            ask.drop = (struct drop_plan){ask.stream ? DROP_AFTER_TOKENS : DROP_AFTER_SENDING,
                                          sent / 4 % 2 == 0 ? DROP_WITH_CLOSE : DROP_WITH_RESET,
                                          traits->first_token_ns, 1 + sent % 3};
            batch_add(&batch, ask);
        }
        wait_for_all(check);
    }
}

static struct fill count_slots(struct check_context *check)
{
    int64_t blocked_ns =
        ABORT_GRACE_NS + BLOCKED_FIRST_TOKENS * check_traits(check)->first_token_ns;
    struct fill fill =
        slots_fill(check, long_answer(check, HOLDING_NS + blocked_ns, true), blocked_ns);
    const struct record *blocked = fill.count.blocked;
    int64_t until_ns = clock_now_ns() + SECOND_CHANCE_NS;
    while (blocked != NULL && !blocked->ended && blocked->facts->first_content_ns == 0 &&
           clock_now_ns() < until_ns) {
        wait_for_time(check, POLL_NS);
    }
    fill.count.got_in_late = blocked != NULL && blocked->facts->first_content_ns != 0 &&
                             slots_running(&fill) > fill.count.running;
    if (check_goes_on(check)) {
        *ARRAY_ADD(&check_history(check)->slot_counts) = fill.count;
    }
    return fill;
}

static void count_slots_after_storm(struct check_context *check)
{
    const struct concurrency *before = concurrency_measure(check);
    drop_in_storm(check);
    int64_t settled_ns = clock_now_ns() + wait_dropped_ns(check, clock_now_ns()) + ABORT_GRACE_NS;
    check_liveness(check);
    bool are_free = before->fill_ns == 0 || history_dropped(check_history(check)) == 0;
    for (bool is_last = false; !are_free && !is_last && check_goes_on(check);) {
        is_last = clock_now_ns() > settled_ns;
        are_free = slots_are_free(check);
    }
    if (!are_free && check_goes_on(check)) {
        struct fill fill = count_slots(check);
        if (fill.count.blocked != NULL && !fill.count.got_in_late) {
            wait_for_all(check);
            fill = count_slots(check);
        }
        slots_release(&fill);
    }
    if (!before->is_limit) {
        gauges_read(check);
    }
}

/* How a check sees that the target is free. */
struct witness {
    bool by_gauges;
    struct fill fill;      /* otherwise: the streams that hold the slots now */
    int64_t usual_wait_ns; /* the longest that one of those waits on an idle target */
};

static struct ask leaver_ask(struct check_context *check, bool stream)
{
    return answer_of(check, check_traits(check)->long_answer.tokens, stream);
}

/* The control for capacity: every slot can be taken, and then nothing more gets in. */
static bool fill_every_slot(struct check_context *check, struct witness *witness)
{
    const struct traits *traits = check_traits(check);
    int64_t blocked_ns = 2 * SETTLE_NS + 3 * traits->first_token_ns;
    witness->fill = slots_fill(check, leaver_ask(check, true), ABORT_GRACE_NS + 2 * blocked_ns);
    witness->usual_wait_ns = witness->fill.count.longest_wait_ns;
    const struct record *extra =
        probe_start(check, with_purpose(tiny_answer(true), PURPOSE_MEASUREMENT));
    wait_for_end_within(extra, blocked_ns);
    bool is_full = witness->fill.count.running == traits->concurrency.streams &&
                   extra->facts->content_chunks == 0 && !record_is_ok(extra);
    probe_drop(extra, DROP_WITH_CLOSE);
    if (!is_full) {
        slots_release(&witness->fill);
    }
    return is_full;
}

/* False when an abort could not be seen. */
static bool find_witness(struct check_context *check, struct witness *witness)
{
    const struct long_answer *answer = long_answer_measure(check);
    *witness = (struct witness){.by_gauges = answer->gauges_follow};
    return answer->duration_ns > 0 && (witness->by_gauges || (can_fill_slots(check_traits(check)) &&
                                                              fill_every_slot(check, witness)));
}

/* Gives back the slots that were taken to see whether they were free. */
static void vacate(struct check_context *check, struct witness *witness)
{
    if (witness->fill.first != NULL) {
        slots_release(&witness->fill);
        witness->fill = (struct fill){0};
        slots_are_free(check);
    }
}

static void drop_all(const struct record *first, struct release *release)
{
    FOR_EACH_IN_BATCH (record, first) {
        if (!record->ended) {
            int64_t age_ns = clock_now_ns() - record->status->started_ns;
            release->leaver = record;
            release->dropped++;
            release->left_ns =
                MAX(release->left_ns, record->history->traits->long_answer.duration_ns - age_ns);
        }
        probe_drop(record, record->number % 2 == 0 ? DROP_WITH_RESET : DROP_WITH_CLOSE);
    }
}

/* Some servers refresh their gauges only when they next do some work. */
static int64_t await_idle_gauges(struct check_context *check, int64_t grace_ns, int64_t limit_ns)
{
    int64_t began_ns = clock_now_ns();
    if (gauges_await(check, false, grace_ns / 2) < 0) {
        wait_for_end(probe_start(check, with_purpose(tiny_answer(false), PURPOSE_MEASUREMENT)));
        if (gauges_await(check, false, limit_ns) < 0) {
            return -1;
        }
    }
    return clock_now_ns() - began_ns;
}

/* Streams that were rejected for long may have met a rate limit, and not the dropped work. Then
 * they are rejected again after answers that ended by themselves. */
static void await_free_slots(struct check_context *check, struct witness *witness,
                             struct release *release, int64_t limit_ns)
{
    witness->fill = slots_fill(check, leaver_ask(check, true), limit_ns);
    const struct slot_count *count = &witness->fill.count;
    release->waited_ns =
        count->blocked != NULL ? -1 : MAX(count->longest_wait_ns - witness->usual_wait_ns, 0);
    if (count->rejected != NULL && !release_was_prompt(release)) {
        wait_for_all(check);
        wait_for_time(check, SETTLE_NS);
        witness->fill = slots_fill(check, leaver_ask(check, true), ABORT_GRACE_NS);
        release->rate_limited = count->rejected;
    }
}

/* Records the release. Returns how many were dropped, or 0 unless their work stopped. */
static int32_t await_release(struct check_context *check, struct witness *witness,
                             struct release release)
{
    int64_t limit_ns = 2 * check_traits(check)->long_answer.duration_ns + release.grace_ns;
    release.by_gauges = witness->by_gauges;
    if (witness->by_gauges) {
        release.waited_ns = await_idle_gauges(check, release.grace_ns, limit_ns);
    } else {
        await_free_slots(check, witness, &release, limit_ns);
    }
    if (!check_goes_on(check)) {
        return 0;
    }
    *ARRAY_ADD(&check_history(check)->releases) = release;
    if (!release_was_prompt(&release)) {
        return 0;
    }
    wait_forget_dropped(check);
    return release.dropped;
}

static int32_t drop_running(struct check_context *check, struct witness *witness, bool stream)
{
    const struct traits *traits = check_traits(check);
    struct release release = {.grace_ns = ABORT_GRACE_NS};
    if (!stream) {
        vacate(check, witness);
    }
    int32_t count = MIN(traits->concurrency.streams, witness->by_gauges ? CROWD : INT32_MAX);
    const struct record *first = witness->fill.first != NULL
                                     ? witness->fill.first
                                     : batch_start(check, leaver_ask(check, stream), count);
    if (witness->by_gauges) {
        int64_t lag_ns = gauges_await(check, true, MAX_GAUGE_LAG_NS);
        release.grace_ns +=
            2 * MAX(lag_ns < 0 ? MAX_GAUGE_LAG_NS : lag_ns, traits->long_answer.gauge_lag_ns);
    }
    if (stream && !traits->buffers) {
        wait_for_content(first);
    } else {
        wait_for_time(check,
                      MIN(traits->concurrency.fill_ns, 4 * traits->first_token_ns) + SETTLE_NS);
    }
    drop_all(first, &release);
    return await_release(check, witness, release);
}

/* Short streams hold every slot while long ones queue and leave. Once the holders have finished,
 * nothing should be left to do. */
static int32_t drop_queued(struct check_context *check, struct witness *witness, bool stream)
{
    const struct traits *traits = check_traits(check);
    vacate(check, witness);
    struct ask holder =
        with_purpose(answer_of(check, 2 * overlapping_answer(check).tokens, true), PURPOSE_LOAD);
    wait_for_content(batch_start(check, holder, traits->concurrency.streams));
    const struct record *first =
        batch_start(check, leaver_ask(check, stream), traits->concurrency.streams);
    wait_for_time(check, SETTLE_NS);
    int32_t queued = 0;
    FOR_EACH_IN_BATCH (leaver, first) {
        queued += !leaver->ended && leaver->deltas.count == 0;
    }
    struct release release = {.grace_ns = ABORT_GRACE_NS};
    drop_all(first, &release);
    wait_for_all(check);
    release.dropped = queued;
    release.left_ns = traits->long_answer.duration_ns;
    return queued > 0 ? await_release(check, witness, release) : 0;
}

static void
repeat_drops(struct check_context *check, bool stream, int32_t wanted, int64_t budget_ns,
             int32_t (*drop)(struct check_context *check, struct witness *witness, bool stream))
{
    struct witness witness;
    if (!find_witness(check, &witness)) {
        return;
    }
    budget_ns += check_elapsed_ns(check);
    for (int32_t stopped = 0, count = 1;
         count > 0 && check_repeats(check, stopped, wanted, budget_ns); stopped += count) {
        count = drop(check, &witness, stream);
    }
    slots_release(&witness.fill);
}

static void abandon_streams(struct check_context *check)
{
    repeat_drops(check, true, AMPLE_REQUESTS, STREAMED_BUDGET_NS, drop_running);
}

static void abandon_plain_requests(struct check_context *check)
{
    repeat_drops(check, false, 2 * CROWD, OTHER_BUDGET_NS, drop_running);
}

static void abandon_the_queue(struct check_context *check)
{
    concurrency_measure(check);
    if (can_fill_slots(check_traits(check))) {
        repeat_drops(check, true, AMPLE_REQUESTS, OTHER_BUDGET_NS, drop_queued);
    }
}

const struct check abort_checks[] = {
    {RULE_DISCONNECT_CAPACITY, count_slots_after_storm, judge_capacity, NEEDS_STREAMS},
    {RULE_DISCONNECT_ABORT_STREAMED, abandon_streams, judge_abort_streamed, NEEDS_STREAMS},
    {RULE_DISCONNECT_ABORT_PLAIN, abandon_plain_requests, judge_abort_plain,
     NEEDS_TEXT | NEEDS_PLAIN},
    {RULE_DISCONNECT_ABORT_QUEUED, abandon_the_queue, judge_abort_queued,
     NEEDS_STREAMS | NEEDS_PAIRS},
    {0},
};
