/* disconnect/: the work for a client that left stops. No API reports an
 * abort, so it is inferred: from the target's gauges where they can be trusted, and else from how
 * soon a full server has room again. */
#include "conformance/expect.h"
#include "conformance/load.h"
#include "conformance/slots.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"
#include "lib/base/units.h"

#include <math.h>

#define CONTROL_NS (5 * NS_PER_S)
#define POLL_NS (50 * NS_PER_MS)
#define LONGEST_POLL_NS (400 * NS_PER_MS)
#define LONGEST_GAUGE_LAG_NS (3 * NS_PER_S)
#define PROMPT_GAUGES_NS (600 * NS_PER_MS)
#define SETTLE_NS (100 * NS_PER_MS)
#define STREAMED_BUDGET_NS (8 * NS_PER_S)
#define OTHER_BUDGET_NS (3 * NS_PER_S)

enum {
    CROWD = 20,
    MOST_SLOTS = 72,
    LAGS_IN_A_CONTROL = 4,
};

/* How long until the gauges are above idle, or back at it; -1 if not within `limit_ns`. Polls grow
 * sparser, because they can change how a server behaves. */
static int64_t await_gauges(struct check_context *check, bool busy, int64_t limit_ns)
{
    int64_t began_ns = clock_now_ns();
    for (int64_t poll_ns = POLL_NS;; poll_ns = MIN(poll_ns + poll_ns / 2, LONGEST_POLL_NS)) {
        double load = load_gauged(check->run);
        int64_t waited_ns = clock_now_ns() - began_ns;
        if (!isnan(load) && (load > 0) == busy) {
            return waited_ns;
        }
        if (isnan(load) || waited_ns >= limit_ns) {
            return -1;
        }
        wait_for_time(check, MIN(poll_ns, limit_ns - waited_ns));
    }
}

static void run_control(struct check_context *check, int64_t duration_ns)
{
    struct control *control = &check->run->control;
    const struct probe *probe = NULL;
    int64_t rise_ns = -1;
    do {
        struct ask ask = long_answer(check, duration_ns, true);
        ask.special = true;
        probe = probe_start(check, ask);
        rise_ns = await_gauges(check, true, LONGEST_GAUGE_LAG_NS);
        wait_for_end(probe);
    } while (ask_shorter(probe));
    int64_t fall_ns = rise_ns >= 0 ? await_gauges(check, false, LONGEST_GAUGE_LAG_NS) : -1;
    control->tokens = probe->ask.tokens;
    control->duration_ns = probe_is_ok(probe) ? probe_duration_ns(probe) : 0;
    control->gauges_follow = fall_ns >= 0;
    control->gauge_lag_ns = MAX(rise_ns, fall_ns);
}

static bool can_fill(const struct run *run)
{
    return run->width.is_limit && run->width.streams <= MOST_SLOTS;
}

/* The gauges are trusted only on a target that nobody else is using. If they lag, capacity is the
 * better witness, and failing that the answers must outlast the lag. */
static const struct control *measure_control(struct check_context *check)
{
    struct run *run = check->run;
    load_width(check);
    if (!run->control.measured) {
        run->control.measured = true;
        bool idle = await_gauges(check, false,
                                 LONGEST_GAUGE_LAG_NS + wait_dropped_ns(run, clock_now_ns())) >= 0;
        run_control(check, CONTROL_NS + 2 * run->baseline.first_token_ns);
        run->control.gauges_follow &= idle;
        if (run->control.gauges_follow && run->control.gauge_lag_ns > PROMPT_GAUGES_NS) {
            run->control.gauges_follow = !can_fill(run);
        }
        if (run->control.gauges_follow && run->control.gauge_lag_ns > PROMPT_GAUGES_NS) {
            run_control(check, CONTROL_NS + LAGS_IN_A_CONTROL * run->control.gauge_lag_ns);
        }
    }
    return &run->control;
}

static struct ask leaver_ask(struct check_context *check, bool stream)
{
    struct ask ask = answer_of(check, check->run->control.tokens, stream);
    ask.special = true;
    return ask;
}

/* Some servers refresh their gauges only when they next do some work. */
static int64_t await_idle_gauges(struct check_context *check, int64_t grace_ns, int64_t limit_ns)
{
    int64_t began_ns = clock_now_ns();
    if (await_gauges(check, false, grace_ns / 2) < 0) {
        expect_target_alive(check);
        if (await_gauges(check, false, limit_ns) < 0) {
            return -1;
        }
    }
    return clock_now_ns() - began_ns;
}

struct release {
    const struct probe *leaver;
    int32_t dropped;
    bool by_gauges;
    bool was_refused;      /* a request that was meant to queue */
    struct fill fill;      /* otherwise: the streams that took the slots again */
    int64_t usual_wait_ns; /* the longest that one of those waits on an idle target */
    int64_t grace_ns;
    int64_t left_ns;   /* that the answers would have gone on for, at the least */
    int64_t waited_ns; /* until the target was free; -1 for never */
};

static void drop_all(struct check_context *check, const struct batch *batch,
                     struct release *release)
{
    release->left_ns = 0;
    release->leaver = NULL;
    release->dropped = 0;
    for (size_t index = 0; index < batch->count; index++) {
        struct probe *probe = batch_at(batch, index);
        if (!probe->ended) {
            release->leaver = probe;
            release->dropped++;
            release->left_ns =
                MAX(release->left_ns,
                    check->run->control.duration_ns - (clock_now_ns() - probe->status->started_ns));
        }
        probe_drop(probe, (size_t)probe->number % 2 == 0 ? DROP_WITH_RESET : DROP_WITH_CLOSE);
    }
}

static void await_release(struct check_context *check, struct release *release)
{
    int64_t limit_ns = 2 * check->run->control.duration_ns + release->grace_ns;
    if (release->by_gauges) {
        release->waited_ns = await_idle_gauges(check, release->grace_ns, limit_ns);
        return;
    }
    release->fill = slots_fill(check, leaver_ask(check, true), limit_ns);
    release->waited_ns = release->fill.blocked != NULL
                             ? -1
                             : MAX(release->fill.longest_wait_ns - release->usual_wait_ns, 0);
}

/* Gives back the slots that were taken to see whether they were free. */
static void vacate(struct check_context *check, struct release *release)
{
    if (release->fill.batch.count > 0) {
        slots_release(&release->fill);
        release->fill = (struct fill){0};
        slots_are_free(check);
    }
}

/* The control for capacity: every slot can be taken, and then nothing more gets in. */
static bool fill_to_the_brim(struct check_context *check, struct release *release)
{
    int64_t blocked_ns = 2 * SETTLE_NS + 3 * check->run->baseline.first_token_ns;
    release->fill = slots_fill(check, leaver_ask(check, true), ABORT_GRACE_NS + 2 * blocked_ns);
    release->usual_wait_ns = release->fill.longest_wait_ns;
    struct ask ask = tiny_answer(true);
    ask.special = true;
    struct probe *extra = probe_start(check, ask);
    wait_for_end_within(extra, blocked_ns);
    bool is_full = release->fill.running == check->run->width.streams && !probe_is_ok(extra);
    probe_drop(extra, DROP_WITH_CLOSE);
    if (!is_full) {
        slots_release(&release->fill);
        check->run->width.is_limit = false;
    }
    return is_full;
}

/* Returns whether the work is known to have stopped. */
static bool judge_release(struct check_context *check, const struct release *release,
                          enum verdict grade, const char *what)
{
    const char *witness =
        release->by_gauges ? "the gauges were back at idle" : "every slot was free again";
    int64_t waited_ns = release->waited_ns;
    if (release->fill.limited != NULL) {
        check_unsure(check, "the return of slots cannot be timed under a rate limit: %s",
                     release->fill.limited->status->cause);
        return false;
    }
    if (waited_ns >= 0 && waited_ns <= release->grace_ns && 2 * waited_ns < release->left_ns) {
        check->run->dropped_until_ns = 0;
        return true;
    }
    if (release->leaver != NULL && waited_ns > release->grace_ns &&
        3 * waited_ns > 2 * release->left_ns && release->left_ns > release->grace_ns) {
        check_report(check, grade, release->leaver, "the work went on for %s after %s",
                     units_duration(waited_ns).text, what);
        check_observe(check, "only then %s; left to run, the answer had about %s to go", witness,
                      units_duration(release->left_ns).text);
    } else if (waited_ns < 0 && release->leaver != NULL) {
        check_report(check, release->by_gauges ? grade : VERDICT_INCONCLUSIVE, release->leaver,
                     "the target was never seen free again after %s", what);
    } else {
        check_unsure(check, release->leaver != NULL
                                ? "answers end too soon to tell an abort from their own end"
                                : "every request ended before it could be dropped");
    }
    return false;
}

/* False, with a verdict, when an abort could not be seen. */
static bool prepare(struct check_context *check, struct release *release)
{
    const struct control *control = measure_control(check);
    *release = (struct release){.by_gauges = control->gauges_follow, .grace_ns = ABORT_GRACE_NS};
    if (control->duration_ns == 0) {
        check_unsure(check, "no long answer finished, to time the dropped ones against");
        return false;
    }
    if (!release->by_gauges && !(can_fill(check->run) && fill_to_the_brim(check, release))) {
        check_unsure(check, "the target has no gauges that follow its load, and could not be "
                            "filled; --max-streams opens more");
        return false;
    }
    return true;
}

/* Drops requests that are running. Returns how many, or 0 unless their work stopped. */
static int32_t try_running(struct check_context *check, struct release *release, bool stream,
                           enum verdict grade)
{
    struct run *run = check->run;
    int32_t count = release->by_gauges ? MIN(run->width.streams, CROWD) : run->width.streams;
    if (!stream) {
        vacate(check, release);
    }
    struct batch batch = release->fill.batch.count > 0
                             ? release->fill.batch
                             : batch_start(check, leaver_ask(check, stream), count);
    if (release->by_gauges) {
        int64_t lag_ns = await_gauges(check, true, LONGEST_GAUGE_LAG_NS);
        lag_ns = MAX(lag_ns < 0 ? LONGEST_GAUGE_LAG_NS : lag_ns, run->control.gauge_lag_ns);
        release->grace_ns = ABORT_GRACE_NS + 2 * lag_ns;
    }
    if (stream && !run->baseline.buffers) {
        wait_for_content(&batch);
    } else {
        wait_for_time(check, MIN(run->width.fill_ns, 4 * run->baseline.first_token_ns) + SETTLE_NS);
    }
    drop_all(check, &batch, release);
    await_release(check, release);
    const char *what = stream ? "a streaming client left" : "the client of a plain request left";
    return judge_release(check, release, grade, what) ? release->dropped : 0;
}

static void work_stops(struct check_context *check, bool stream)
{
    struct release release;
    if (!prepare(check, &release)) {
        return;
    }
    int32_t stopped = 0;
    int64_t slowest_ns = 0;
    int64_t budget_ns =
        clock_now_ns() - check->started_ns + (stream ? STREAMED_BUDGET_NS : OTHER_BUDGET_NS);
    for (int32_t count = 1;
         count > 0 &&
         check_repeats(check, stopped, stream ? AMPLE_REQUESTS : 2 * CROWD, budget_ns);) {
        count = try_running(check, &release, stream, stream ? VERDICT_FAIL : VERDICT_WARN);
        stopped += count;
        slowest_ns = MAX(slowest_ns, release.waited_ns);
    }
    slots_release(&release.fill);
    check_pass(check, "%d dropped requests stopped within %s, by %s", stopped,
               units_duration(slowest_ns).text,
               release.by_gauges ? "the gauges" : "the return of capacity");
}

static void streamed_work_stops(struct check_context *check)
{
    work_stops(check, true);
}

static void plain_work_stops(struct check_context *check)
{
    work_stops(check, false);
}

/* Short streams hold every slot while long ones queue and leave. Once the holders have finished,
 * nothing should be left to do. Returns how many left the queue, or 0 unless none was served. */
static int32_t try_queued(struct check_context *check, struct release *release)
{
    struct run *run = check->run;
    vacate(check, release);
    struct ask holder = answer_of(check, 2 * overlapping_answer(check).tokens, true);
    holder.special = true;
    struct batch holders = batch_start(check, holder, run->width.streams);
    wait_for_content(&holders);
    struct batch leavers = batch_start(check, leaver_ask(check, true), run->width.streams);
    wait_for_time(check, SETTLE_NS);
    int32_t queued = 0;
    for (size_t index = 0; index < leavers.count; index++) {
        const struct probe *leaver = batch_at(&leavers, index);
        queued += !leaver->ended && leaver->pieces.count == 0;
        release->was_refused |= leaver->status->outcome == OUTCOME_REJECTED;
    }
    drop_all(check, &leavers, release);
    wait_for_all(check);
    if (queued == 0) {
        return 0;
    }
    release->left_ns = run->control.duration_ns;
    await_release(check, release);
    return judge_release(check, release, VERDICT_WARN, "a queued client left") ? queued : 0;
}

static void queued_work_never_starts(struct check_context *check)
{
    struct release release;
    load_width(check);
    if (!can_fill(check->run)) {
        check_unsure(check, "the target could not be made to queue; --max-streams opens more");
        return;
    }
    if (!prepare(check, &release)) {
        return;
    }
    int32_t queued = 0;
    int64_t budget_ns = clock_now_ns() - check->started_ns + OTHER_BUDGET_NS;
    for (int32_t count = 1; count > 0 && check_repeats(check, queued, AMPLE_REQUESTS, budget_ns);) {
        count = try_queued(check, &release);
        queued += count;
    }
    slots_release(&release.fill);
    if (queued == 0 && release.was_refused) {
        check_skip(check, "the target refuses requests beyond its %d slots, and queues none",
                   check->run->width.streams);
    } else if (queued == 0) {
        check_unsure(check, "slots came free before any request was seen to queue");
    }
    check_pass(check, "%d request%s left the queue, and none was served", queued,
               text_plural((size_t)queued));
}

const struct check abort_checks[] = {
    {.id = "disconnect/abort-streamed",
     .expected = "generation stops when a streaming client leaves",
     .usually = "generation runs in a thread or task that is not told about the disconnect",
     .fails_on = "ignore-disconnect",
     .needs = NEEDS_STREAMS,
     .must_recover = true,
     .perform = streamed_work_stops},
    {.id = "disconnect/abort-plain",
     .expected = "generation stops when the client of a plain request leaves",
     .usually = "a disconnect is only noticed when a write fails, and a plain reply writes last",
     .warns_on = "ignore-disconnect",
     .needs = NEEDS_TEXT | NEEDS_PLAIN,
     .must_recover = true,
     .perform = plain_work_stops},
    {.id = "disconnect/abort-queued",
     .expected = "a request whose client left the queue is not served",
     .usually = "nothing watches the connection until the request is running",
     .warns_on = "ignore-queued-disconnect",
     .needs = NEEDS_STREAMS | NEEDS_CONCURRENCY,
     .must_recover = true,
     .perform = queued_work_never_starts},
    {0},
};
