/* disconnect/: the slot of a client that left comes back. */
#include "conformance/expect.h"
#include "conformance/load.h"
#include "conformance/slots.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#define STORM_NS (4 * NS_PER_S)
#define HOLDING_NS (10 * NS_PER_S)
#define SECOND_CHANCE_NS (5 * NS_PER_S)
#define POLL_NS (50 * NS_PER_MS)

enum {
    CROWD = 40,
    STORM = 160,
    BLOCKED_FIRST_TOKENS = 8,
};

static int32_t storm(struct check_context *check)
{
    struct run *run = check->run;
    int64_t budget_ns = clock_now_ns() - check->started_ns + STORM_NS;
    int32_t dropped = 0;
    for (int32_t sent = 0; check_repeats(check, sent, STORM, budget_ns);) {
        struct batch batch = batch_begin(check);
        for (int32_t index = 0; index < load_allowed(check, MIN(run->width.streams + 1, CROWD));
             index++) {
            struct ask ask = overlapping_answer(check);
            ask.special = true;
            ask.stream = sent % 4 != 3;
            ask.drop = (struct drop_plan){ask.stream ? DROP_AFTER_TOKENS : DROP_AFTER_SENDING,
                                          sent / 4 % 2 == 0 ? DROP_WITH_CLOSE : DROP_WITH_RESET,
                                          run->baseline.first_token_ns, 1 + sent % 3};
            batch_add(&batch, ask);
            sent++;
        }
        wait_for_all(check);
        for (size_t index = 0; index < batch.count; index++) {
            dropped += batch_at(&batch, index)->dropped_ns != 0;
        }
    }
    return dropped;
}

/* A server that is short of CPU may take seconds to accept a connection. Then the stream gets in
 * while all the others still run. */
static bool was_only_late(struct check_context *check, const struct fill *fill)
{
    const struct probe *probe = fill->blocked;
    int64_t until_ns = clock_now_ns() + SECOND_CHANCE_NS;
    while (!probe->ended && probe->facts->first_content_ns == 0 && clock_now_ns() < until_ns) {
        wait_for_time(check, POLL_NS);
    }
    return probe->facts->first_content_ns != 0 && slots_running(&fill->batch) > fill->running;
}

/* A quick count can fall short by chance, so a loss is proven by a stream that has to wait while
 * fewer than before are running. */
static void prove_loss(struct check_context *check, int32_t dropped)
{
    struct run *run = check->run;
    int32_t before = run->width.streams;
    int64_t blocked_ns = ABORT_GRACE_NS + BLOCKED_FIRST_TOKENS * run->baseline.first_token_ns;
    struct fill fill =
        slots_fill(check, long_answer(check, HOLDING_NS + blocked_ns, true), blocked_ns);
    if (fill.blocked != NULL && fill.limited != NULL) {
        check_unsure(check, "slots cannot be counted under a rate limit: %s",
                     fill.limited->status->cause);
    } else if (fill.blocked != NULL && !run->breaks_unaided && !was_only_late(check, &fill)) {
        check_fail(check, fill.blocked,
                   "%d streams advanced at once before the drops, and only %d after", before,
                   fill.running);
        check_observe(check, "%d requests were dropped in this check", dropped);
        run->width = (struct width){.streams = MAX(fill.running, 1), .gain = 1};
    } else if (fill.running < before) {
        check_unsure(check, "the target's streams are too short or unsteady to count its slots");
    }
    slots_release(&fill);
}

/* The width was measured before any check dropped a request. */
static void capacity_is_whole(struct check_context *check)
{
    struct run *run = check->run;
    struct width before = *load_width(check);
    int32_t dropped = storm(check);
    int64_t settled_ns = MAX(run->dropped_until_ns, clock_now_ns()) + ABORT_GRACE_NS;
    expect_target_alive(check);
    if (run->baseline.buffers) {
        check_unsure(check, "the target lived, but streams that are buffered cannot be counted");
        return;
    }
    if (before.fill_ns == 0) {
        check_unsure(check, "no stream was seen to advance, so slots cannot be counted");
        return;
    }
    if (dropped == 0) {
        check_unsure(check, "every request ended before it could be dropped");
        return;
    }
    bool whole = false;
    for (bool is_last = false; !whole && !is_last && check_goes_on(check);) {
        is_last = clock_now_ns() > settled_ns;
        whole = slots_are_free(check);
    }
    if (!whole && check_goes_on(check)) {
        prove_loss(check, dropped);
    }
    if (!before.is_limit && load_gauged(run) != 0) {
        check_unsure(check,
                     "no loss in %d streams at once, but the target may have had more slots; "
                     "--max-streams opens more",
                     before.streams);
    }
    check_pass(check, "%d streams advance at once, before and after %d drops", before.streams,
               dropped);
}

const struct check capacity_checks[] = {
    {.id = "disconnect/capacity",
     .expected = "capacity is whole after a storm of drops",
     .usually = "a slot, a semaphore or KV pages are released only on the normal path",
     .fails_on = "leak-slot",
     .needs = NEEDS_STREAMS,
     .must_recover = true,
     .perform = capacity_is_whole},
    {0},
};
