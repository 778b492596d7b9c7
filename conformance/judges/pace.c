#include "conformance/judges/pace.h"

enum {
    MIN_TIMED_EVENTS = 4,
    /* Any one sample may have been held up, so speed is the best of this many. */
    SAMPLES_TOGETHER = 4,
    /* A step is a fifth slower. */
    STEP_DIVISOR = 5,
};

static bool is_timed(const struct record *record)
{
    return record_was_served(record) && record->ask.stream && !record->had_company &&
           record->deltas.count >= MIN_TIMED_EVENTS &&
           2 * record->stalled_ns <= record_duration_ns(record) &&
           (ask_is_ordinary(&record->ask) || record->ask.is_timed);
}

void pace_note(struct pace *pace, const struct history *history)
{
    FOR_EACH_RECORD (record, history) {
        const struct reply_facts *facts = record->facts;
        if (is_timed(record)) {
            /* A first token that was held up makes the rest seem to come at once. */
            int64_t span_ns = MAX(facts->last_content_ns - facts->first_content_ns,
                                  facts->last_content_ns - record->status->started_ns -
                                      history->traits->first_token_ns);
            *ARRAY_ADD(&pace->samples) =
                (struct pace_sample){{span_ns / MAX(record_tokens(record) - 1, 1),
                                      facts->first_content_ns - record->status->started_ns}};
        }
    }
    pace->requests += history->count;
    pace->baseline_ns[PACE_TOKEN] = history->traits->token_ns;
    pace->baseline_ns[PACE_FIRST_TOKEN] = history->traits->first_token_ns;
}

void pace_free(struct pace *pace)
{
    free(pace->samples.items);
    *pace = (struct pace){0};
}

static int64_t best_of(const struct pace *pace, enum pace_part part, size_t from, size_t count)
{
    int64_t best_ns = INT64_MAX;
    for (size_t index = from; index < from + count; index++) {
        best_ns = MIN(best_ns, pace->samples.items[index].parts_ns[part]);
    }
    return best_ns;
}

int64_t pace_lately_ns(const struct pace *pace)
{
    size_t count = MIN(pace->samples.count, SAMPLES_TOGETHER);
    return count > 0 ? best_of(pace, PACE_TOKEN, pace->samples.count - count, count) : 0;
}

/* Goes back from the end, keeping the best speed from there on. */
struct slowing pace_slowing(const struct pace *pace, enum pace_part part)
{
    size_t count = pace->samples.count;
    if (count < (size_t)2 * SAMPLES_TOGETHER) {
        return (struct slowing){0};
    }
    struct slowing slowing = {
        .first_ns = MAX(best_of(pace, part, 0, SAMPLES_TOGETHER), pace->baseline_ns[part]),
        .last_ns = best_of(pace, part, count - SAMPLES_TOGETHER, SAMPLES_TOGETHER)};
    int64_t level_ns = slowing.last_ns;
    for (size_t index = count; index-- > 0;) {
        int64_t time_ns = MAX(pace->samples.items[index].parts_ns[part], slowing.first_ns);
        if (time_ns + time_ns / STEP_DIVISOR < level_ns) {
            level_ns = time_ns;
            slowing.steps++;
        }
    }
    return slowing;
}
