#include "conformance/probes/slots.h"

#include "conformance/probes/asks.h"
#include "conformance/probes/concurrency.h"
#include "conformance/probes/waiting.h"

#define POLL_NS (5 * NS_PER_MS)
#define REJECTED_PAUSE_NS (200 * NS_PER_MS)

enum {
    GROUP = 4 /* fits any listen queue */
};

bool slots_are_free(struct check_context *check)
{
    const struct concurrency *before = &check_traits(check)->concurrency;
    const struct record *first = batch_run(
        check, with_purpose(overlapping_answer(check), PURPOSE_MEASUREMENT), before->streams);
    /* Where no limit was found, the number is only as many as happened to overlap. */
    int32_t latecomers = before->is_limit ? 0 : before->streams / 4;
    bool are_free = batch_overlap(first).streams >= before->streams - latecomers;
    wait_for_time(check, are_free ? 0 : REJECTED_PAUSE_NS);
    return are_free;
}

/* Returns the stream, or the last try at it, once it has a token or its time is up. */
static const struct record *await_slot(struct batch *batch, const struct record *record,
                                       int64_t until_ns)
{
    struct check_context *check = batch->check;
    while (record->facts->first_content_ns == 0 && clock_now_ns() < until_ns &&
           check_goes_on(check)) {
        if (!record->ended) {
            wait_for_time(check, POLL_NS);
        } else if (record_was_rejected(record)) {
            wait_for_time(check, REJECTED_PAUSE_NS);
            record = batch_add(batch, record->ask);
        } else {
            break;
        }
    }
    return record;
}

int32_t slots_running(const struct fill *fill)
{
    int32_t running = 0;
    FOR_EACH_IN_BATCH (record, fill->first) {
        running += !record->ended && record->facts->first_content_ns != 0;
    }
    return running;
}

struct fill slots_fill(struct check_context *check, struct ask ask, int64_t limit_ns)
{
    int32_t slots = check_traits(check)->concurrency.streams;
    struct batch batch = {check};
    struct slot_count count = {0};
    for (int32_t taken = 0; taken < slots && count.blocked == NULL && check_goes_on(check);
         taken += GROUP) {
        const struct record *group[GROUP];
        int32_t size = MIN(GROUP, slots - taken);
        int64_t began_ns = clock_now_ns();
        for (int32_t index = 0; index < size; index++) {
            group[index] = batch_add(&batch, with_purpose(ask, PURPOSE_LOAD));
        }
        for (int32_t index = 0; index < size; index++) {
            const struct record *record = await_slot(&batch, group[index], began_ns + limit_ns);
            bool was_kept_out = !record->ended || record_was_rejected(record);
            count.blocked =
                record->facts->first_content_ns == 0 && was_kept_out ? record : count.blocked;
        }
        count.longest_wait_ns = MAX(count.longest_wait_ns, clock_now_ns() - began_ns);
    }
    FOR_EACH_IN_BATCH (record, batch.first) {
        count.rejected = record_was_rejected(record) ? record : count.rejected;
    }
    struct fill fill = {batch.first, count};
    fill.count.running = slots_running(&fill);
    return fill;
}

void slots_release(const struct fill *fill)
{
    FOR_EACH_IN_BATCH (record, fill->first) {
        probe_drop(record, DROP_WITH_CLOSE);
    }
}
