/* overload/: a burst is served or refused, and the server recovers. */
#include "conformance/expect.h"
#include "conformance/load.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#define BURSTS_NS (6 * NS_PER_S)
/* A connection that overflows a listen queue is retried after 1, 2, 4, 8 and 16 s. */
#define RETRANSMISSION_NS (8 * NS_PER_S)
#define ANSWER_NS (300 * NS_PER_MS)

enum {
    FIRST_BURST = 40,
    SECOND_BURST = 72, /* at the least */
    LEAST_TOKENS = 2,
    MOST_TOKENS = 100,
    BURSTS = 2,
};

struct burst {
    int32_t sent;
    int32_t served;
    int32_t refused;
    int64_t duration_ns;
    double gain; /* over serving the same requests one at a time */
};

static struct burst send_burst(struct check_context *check, int32_t count)
{
    struct ask ask = answer_of(check, MOST_TOKENS, true);
    ask.tokens = ask_tokens_in(check->run, ANSWER_NS, LEAST_TOKENS, ask.tokens);
    /* They pile up in a queue, or else by outlasting the time that it takes to send them. */
    if (!check->run->width.is_limit && load_is_parallel(check->run)) {
        ask = answer_of(check, overlapping_answer(check).tokens * 3 / 2, true);
    }
    ask.allowance_ns = RETRANSMISSION_NS;
    ask.special = true;
    int64_t began_ns = clock_now_ns();
    struct batch batch = batch_begin(check);
    for (int32_t index = 0; index < MIN(count, check->run->settings->max_streams); index++) {
        ask.stream = index % 4 != 3;
        batch_add(&batch, ask);
    }
    expect_finished(check, &batch, "requests in a burst");
    struct burst burst = {.sent = (int32_t)batch.count, .duration_ns = clock_now_ns() - began_ns};
    for (size_t index = 0; index < batch.count; index++) {
        burst.refused += batch_at(&batch, index)->status->outcome == OUTCOME_REJECTED;
    }
    burst.served = batch_served(&batch);
    burst.gain = load_gain(&batch, burst.duration_ns);
    return burst;
}

static void burst_is_served_or_refused(struct check_context *check)
{
    load_width(check);
    int32_t first = wait_is_slow(check->run) ? FIRST_BURST / 2 : FIRST_BURST;
    struct burst burst = send_burst(check, load_is_parallel(check->run) ? SECOND_BURST * 2 : first);
    for (int32_t done = 1; check_repeats(check, done, BURSTS, BURSTS_NS); done++) {
        int64_t affordable = burst.sent * BURSTS_NS / 2 / MAX(burst.duration_ns, 1);
        burst = send_burst(check, (int32_t)MIN(MAX(MAX(affordable, burst.sent),
                                                   wait_is_slow(check->run) ? 0 : SECOND_BURST),
                                               INT32_MAX));
    }
    expect_target_alive(check);
    if (!check_goes_on(check)) {
        return;
    }
    if (burst.served == 0) {
        check_unsure(check, "no request of the burst was served");
    }
    const struct width *width = load_width(check);
    char *advancing = width->fill_ns > 0
                          ? text_format("; %s%d advance at once",
                                        width->is_limit ? "" : "at least ", width->streams)
                          : text_copy("");
    check_pass(check, "of %d at once, %d served and %d refused%s; %.1fx the serial rate",
               burst.sent, burst.served, burst.refused, advancing, burst.gain);
    free(advancing);
}

const struct check overload_checks[] = {
    {.id = "overload/burst",
     .expected = "a burst is served, or refused with 429 or 503, and the server recovers",
     .usually = "a full queue or pool raises an exception that nothing turns into a 429",
     .fails_on = "overload-500,overload-drops",
     .must_recover = true,
     .perform = burst_is_served_or_refused},
    {0},
};
