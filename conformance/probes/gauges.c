#include "conformance/probes/gauges.h"

#include "conformance/probes/asks.h"
#include "conformance/probes/concurrency.h"
#include "conformance/probes/context.h"
#include "conformance/probes/waiting.h"
#include "lib/client/target/gauges.h"

#include <math.h>

/* Over twice the grace of an abort, so that one can be told from the answer's own end. */
#define LONG_ANSWER_NS (5 * NS_PER_S)
#define POLL_NS (50 * NS_PER_MS)
#define MAX_POLL_NS (400 * NS_PER_MS)
#define PROMPT_GAUGES_NS (600 * NS_PER_MS)

enum {
    /* The grace grows by two lags, so the answer must grow by twice that. */
    LAGS_IN_A_LONG_ANSWER = 4
};

double gauges_read(struct check_context *check)
{
    struct history *history = &check->attempt.history;
    if (check->traits.lacks_gauges || check->stopped != NULL) {
        return NAN;
    }
    char *url = gauges_url(check->target);
    struct call *call = wait_for_page(check, url);
    struct gauges gauges;
    bool found = call_status(call)->outcome == OUTCOME_OK &&
                 gauges_parse(buffer_text(&call_status(call)->body), &gauges);
    check->traits.lacks_gauges = !found && call_status(call)->outcome != OUTCOME_HANG;
    call_destroy(call);
    free(url);
    if (!found) {
        return NAN;
    }
    double load = gauges.running + (isnan(gauges.waiting) ? 0 : gauges.waiting);
    history->peak_kv_usage = fmax(history->peak_kv_usage, gauges.kv_usage);
    history->gauges_idle = load == 0;
    return load;
}

/* Polls grow sparser, because they can change how a server behaves. */
int64_t gauges_await(struct check_context *check, bool busy, int64_t limit_ns)
{
    int64_t began_ns = clock_now_ns();
    for (int64_t poll_ns = POLL_NS;; poll_ns = MIN(poll_ns + poll_ns / 2, MAX_POLL_NS)) {
        double load = gauges_read(check);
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

static struct long_answer let_run(struct check_context *check, int64_t duration_ns)
{
    const struct record *record = NULL;
    int64_t rise_ns = -1;
    do {
        record = probe_start(
            check, with_purpose(long_answer(check, duration_ns, true), PURPOSE_MEASUREMENT));
        rise_ns = gauges_await(check, true, MAX_GAUGE_LAG_NS);
        wait_for_end(record);
    } while (lower_refused_cap(check, record));
    int64_t fall_ns = rise_ns >= 0 ? gauges_await(check, false, MAX_GAUGE_LAG_NS) : -1;
    bool came_whole = record_finished(record) && record->facts->content_chunks > 0;
    return (struct long_answer){.measured = true,
                                .tokens = record->ask.tokens,
                                .duration_ns = came_whole ? record_duration_ns(record) : 0,
                                .gauges_follow = fall_ns >= 0,
                                .gauge_lag_ns = MAX(rise_ns, fall_ns)};
}

/* The gauges are trusted only on a target that nobody else is using. If they lag, capacity is the
 * better witness, and failing that the answers must outlast the lag. */
const struct long_answer *long_answer_measure(struct check_context *check)
{
    struct long_answer *answer = &check->traits.long_answer;
    concurrency_measure(check);
    if (answer->measured) {
        return answer;
    }
    int64_t began_ns = clock_now_ns();
    bool idle =
        gauges_await(check, false, MAX_GAUGE_LAG_NS + wait_dropped_ns(check, began_ns)) >= 0;
    *answer = let_run(check, LONG_ANSWER_NS + 2 * check->traits.first_token_ns);
    bool lags = answer->gauge_lag_ns > PROMPT_GAUGES_NS;
    answer->gauges_follow &= idle && !(lags && can_fill_slots(&check->traits));
    if (answer->gauges_follow && lags) {
        *answer = let_run(check, LONG_ANSWER_NS + LAGS_IN_A_LONG_ANSWER * answer->gauge_lag_ns);
    }
    check->attempt.measuring_ns += clock_now_ns() - began_ns;
    return answer;
}
