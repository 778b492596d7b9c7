/* The soak: load, drops and bad requests, mixed at random for as long as the user asks, for faults
 * that are rarer than the other checks can reach. Those that watch see its ordinary requests too.
 */
#include "conformance/expect.h"
#include "conformance/groups/disconnect.h"
#include "conformance/load.h"
#include "conformance/tally.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"
#include "lib/base/units.h"

#define ROUND_NS (10 * NS_PER_S)

enum {
    MOST_IN_A_ROUND = 32,
    PROVING_TOPICS = 3,
};

struct soak {
    int64_t rounds;
    int64_t served;
    int64_t drops;
    struct departure broken[2]; /* plain and streamed answers; only the counts are kept */
};

static int32_t draw(struct check_context *check, int32_t count)
{
    return (int32_t)random_between(&check->run->random, 0, count - 1);
}

static void load_round(struct check_context *check, struct soak *soak)
{
    bool stream = draw(check, 2) == 0;
    int32_t most =
        load_affordable(check, short_answer(check, 0, stream), ROUND_NS, MOST_IN_A_ROUND);
    struct tally tally = {0};
    struct batch batch = batch_begin(check);
    tally_round(check, &tally, SAMPLING_GREEDY, stream, 1 + draw(check, most));
    batch.count = check->run->probes.count - batch.first;
    expect_finished(check, &batch, "requests in a round of the soak");
    for (size_t index = 0; index < batch.count; index++) {
        expect_no_findings(check, batch_at(&batch, index), 0);
    }
    soak->rounds++;
    soak->served += batch_served(&batch);
    soak->broken[stream].count += tally.structural.count;
    soak->broken[stream].topics |= tally.structural.topics;
    if (stream && tally.structural.count > 0) {
        bool proven = soak->broken[false].count == 0 &&
                      departure_topics(&soak->broken[true]) >= PROVING_TOPICS;
        tally_report(check, proven ? VERDICT_FAIL : VERDICT_WARN, &tally, &tally.structural,
                     "streams in a round of the soak");
    }
}

static void keeps_going(struct check_context *check)
{
    struct soak soak = {0};
    /* After a pause, it takes up where it left off. */
    int64_t until_ns = check->started_ns + check->run->settings->soak_ns - check->duration_ns;
    while (check_goes_on(check) && (soak.rounds == 0 || clock_now_ns() < until_ns)) {
        load_round(check, &soak);
        probes_retire(check);
        probe_start(check, bad_request(check, draw(check, BAD_REQUEST_COUNT), draw(check, 2) == 0));
        wait_for_all(check);
        if (check_goes_on(check)) {
            soak.drops +=
                disconnect_try(check, draw(check, PHASE_COUNT), draw(check, CELLS_IN_A_PHASE));
        }
        expect_target_alive(check);
        probes_retire(check);
    }
    if (soak.served == 0 || soak.drops == 0) {
        check_unsure(check, "no request was %s", soak.served == 0 ? "served" : "dropped");
    }
    check_pass(check, "no harm in %s of load, with %s answers and %s drops",
               units_duration(check->run->settings->soak_ns).text, units_count(soak.served).text,
               units_count(soak.drops).text);
}

const struct check soak_checks[] = {
    {.id = "disconnect/soak",
     .expected = "a long mix of load, drops and bad requests does no harm",
     .usually = "a rare race, or a slow leak",
     .fails_on = "crash-on-disconnect",
     .needs = NEEDS_SOAK,
     .must_recover = true,
     .perform = keeps_going},
    {0},
};
