#include "conformance/slots.h"

#include "conformance/load.h"
#include "conformance/refusals.h"
#include "conformance/waiting.h"

#define POLL_NS (5 * NS_PER_MS)
#define REFUSED_PAUSE_NS (200 * NS_PER_MS)

enum {
    GROUP = 4
};

bool slots_are_free(struct check_context *check)
{
    struct ask ask = overlapping_answer(check);
    ask.special = true;
    struct batch batch = batch_start(check, ask, check->run->width.streams);
    wait_for_all(check);
    /* Where no limit was found, the width is only as many as happened to overlap. */
    const struct width *width = &check->run->width;
    int32_t latecomers = width->is_limit ? 0 : width->streams / 4;
    bool are_free = load_overlap(&batch).streams >= width->streams - latecomers;
    wait_for_time(check, are_free ? 0 : REFUSED_PAUSE_NS);
    return are_free;
}

/* Returns the stream, or the last try at it, once it has a token or its time is up. */
static const struct probe *await_slot(struct check_context *check, struct batch *batch,
                                      const struct probe *probe, struct ask ask, int64_t until_ns)
{
    while (probe->facts->first_content_ns == 0 && clock_now_ns() < until_ns &&
           check_goes_on(check)) {
        if (!probe->ended) {
            wait_for_time(check, POLL_NS);
        } else if (probe->status->outcome == OUTCOME_REJECTED) {
            wait_for_time(check, REFUSED_PAUSE_NS);
            probe = batch_add(batch, ask);
        } else {
            break;
        }
    }
    return probe;
}

int32_t slots_running(const struct batch *batch)
{
    int32_t running = 0;
    for (size_t index = 0; index < batch->count; index++) {
        const struct probe *probe = batch_at(batch, index);
        running += !probe->ended && probe->facts->first_content_ns != 0;
    }
    return running;
}

struct fill slots_fill(struct check_context *check, struct ask ask, int64_t limit_ns)
{
    int32_t slots = check->run->width.streams;
    struct fill fill = {.batch = batch_begin(check)};
    ask.special = true;
    for (int32_t taken = 0; taken < slots && fill.blocked == NULL && check_goes_on(check);
         taken += GROUP) {
        const struct probe *group[GROUP];
        int32_t count = MIN(GROUP, slots - taken);
        int64_t began_ns = clock_now_ns();
        for (int32_t index = 0; index < count; index++) {
            group[index] = batch_add(&fill.batch, ask);
        }
        for (int32_t index = 0; index < count; index++) {
            const struct probe *probe =
                await_slot(check, &fill.batch, group[index], ask, began_ns + limit_ns);
            bool was_kept_out = !probe->ended || probe->status->outcome == OUTCOME_REJECTED;
            fill.blocked =
                probe->facts->first_content_ns == 0 && was_kept_out ? probe : fill.blocked;
        }
        fill.longest_wait_ns = MAX(fill.longest_wait_ns, clock_now_ns() - began_ns);
    }
    fill.running = slots_running(&fill.batch);
    for (size_t index = 0; index < fill.batch.count && fill.limited == NULL; index++) {
        const struct probe *probe = batch_at(&fill.batch, index);
        fill.limited = refusals_blame_rate_limit(probe) ? probe : NULL;
    }
    return fill;
}

void slots_release(const struct fill *fill)
{
    for (size_t index = 0; index < fill->batch.count; index++) {
        probe_drop(batch_at(&fill->batch, index), DROP_WITH_CLOSE);
    }
}
