/* Faults that strike too seldom for a replay to show them. Each is seen with certainty, such as a
 * 5xx or a missing usage, so several in unrelated scenarios are worth a warning. */
#include "conformance/explore/session.h"

enum {
    TELLING_SIGHTINGS = 3 /* once may be the network, and twice one event */
};

static struct sighting *find_sighting(const struct session *session, const char *detail)
{
    for (size_t index = 0; index < session->sightings.count; index++) {
        if (text_equal(session->sightings.items[index].detail, detail)) {
            return &session->sightings.items[index];
        }
    }
    return NULL;
}

void sightings_add(struct session *session, const struct suspicion *suspicion)
{
    const struct signature *signature = &suspicion->signature;
    if (signature->strength != STRENGTH_PLAIN || signature->only_warns ||
        signature->claim == CLAIM_SAME) {
        return;
    }
    struct sighting *sighting = find_sighting(session, signature->detail);
    if (sighting != NULL) {
        sighting->count++;
    } else {
        *ARRAY_ADD(&session->sightings) = (struct sighting){signature->detail, 1};
    }
}

void sightings_warn(struct session *session, const struct outline *outline, struct trial *trial,
                    const struct anomaly *anomaly)
{
    const struct sighting *sighting = find_sighting(session, anomaly->detail);
    bool is_proven = false; /* with another trigger, which is the likelier cause */
    for (size_t index = 0; index < session->known.count; index++) {
        is_proven |= text_equal(session->known.items[index].signature.detail, anomaly->detail);
    }
    if (is_proven || sighting == NULL || sighting->count < TELLING_SIGHTINGS - 1) {
        return;
    }
    struct judgement judgement = {RULE_EXPLORE_REPLIES, session->check->target};
    anomaly_report(anomaly, &judgement);
    judgement.latest->entry.verdict = VERDICT_WARN;
    verdict_observe(
        &judgement,
        "the like came in %d earlier scenarios, and too seldom in their replays to be proven",
        sighting->count);
    struct scenario *scenario = &trial->written.scenario;
    scenario->is_flaky = true;
    scenario->trigger = outline_describe(outline, session->scope.routes[0]);
    char *key = text_format("seldom:%s", anomaly->detail);
    session_report_anomaly(session, &judgement, key, anomaly, scenario);
    free(key);
}
