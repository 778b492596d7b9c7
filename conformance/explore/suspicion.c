/* Which anomalies are worth a replay: those that no earlier finding explains. */
#include "conformance/explore/session.h"
#include "conformance/judges/blame.h"

static bool fails(const struct session *session, enum rule_id rule)
{
    return rule != RULE_COUNT && judgement_fails(&session->judgements[rule]);
}

static bool is_warned_of(const struct session *session, const struct suspicion *suspicion)
{
    return suspicion->signature.only_warns && suspicion->fixed_rule != RULE_COUNT &&
           session->judgements[suspicion->fixed_rule].reports[SYMPTOM_OWN].entry.verdict ==
               VERDICT_WARN;
}

static bool reads_text(const struct promise *promise)
{
    return promise != NULL && !promise->is_apart_from_text;
}

bool suspicion_costs_deadline(const struct suspicion *suspicion)
{
    return suspicion->symptom == SYMPTOM_HANG || suspicion->symptom == SYMPTOM_LEFT_OPEN;
}

struct suspicion suspicion_of(const struct session *session, const struct anomaly *anomaly,
                              const struct trial *trial)
{
    const struct record *other =
        anomaly->other > 0 ? trial->playback.records[anomaly->other - 1] : NULL;
    return (struct suspicion){
        {anomaly->claim, anomaly->detail, anomaly->strength, anomaly->only_warns},
        anomaly->step - trial->written.first_caller,
        anomaly->symptom,
        anomaly->fixed_rule,
        anomaly->promise,
        trial_route(session, trial, anomaly->step),
        anomaly->record->had_company || (other != NULL && other->had_company)};
}

static bool is_one_question_alone(const struct outline *outline)
{
    return !outline_has_company(outline) &&
           outline_isolate(outline, 0).caller_count == outline->caller_count;
}

/* A fault of one request does not explain what went wrong in its neighbours. */
static bool is_known(const struct session *session, const struct outline *outline,
                     const struct suspicion *suspicion)
{
    struct outline own = outline_isolate(outline, suspicion->caller);
    for (size_t index = 0; index < session->known.count; index++) {
        const struct known_fault *known = &session->known.items[index];
        bool is_same = known->signature.claim == suspicion->signature.claim &&
                       text_equal(known->signature.detail, suspicion->signature.detail) &&
                       (suspicion->signature.only_warns || !known->signature.only_warns);
        /* Wrong text breaks every promise about text. */
        bool follows =
            known->signature.claim == CLAIM_SAME && known->signature.strength != STRENGTH_PLAIN &&
            (suspicion->signature.claim == CLAIM_SAME || reads_text(suspicion->promise)) &&
            (outline_has_company(&known->outline)
                 ? suspicion->had_company
                 : suspicion->signature.strength != STRENGTH_PLAIN);
        bool is_of_one_request = suspicion->caller >= 0 && is_one_question_alone(&known->outline);
        if ((is_same || follows) &&
            outline_covers(is_of_one_request ? &own : outline, &known->outline)) {
            return true;
        }
    }
    return false;
}

bool suspicion_is_new(const struct session *session, const struct outline *outline,
                      const struct suspicion *suspicion)
{
    const struct promise *promise = suspicion->promise;
    bool had_company = suspicion->had_company;
    bool is_weak = suspicion->signature.strength <= STRENGTH_FIRST_TOKEN;
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        if (text_equal(rules[rule].id, suspicion->signature.detail) && fails(session, rule)) {
            return false;
        }
    }
    enum claim claim = suspicion->signature.claim;
    if (claim == CLAIM_SERVED || (claim == CLAIM_PACE && session->delays >= MAX_DELAYS) ||
        fails(session, suspicion->fixed_rule) || is_warned_of(session, suspicion) ||
        is_known(session, outline, suspicion) ||
        (promise != NULL && promise->option != NULL &&
         !honour_was_seen(session, promise, suspicion->route))) {
        return false;
    }
    /* Where finish reasons are wrong, an answer that was cut cannot be told from a whole one. */
    if (fails(session, RULE_API_FINISH_REASON) &&
        (promise != NULL || suspicion->signature.strength == STRENGTH_STRUCTURAL)) {
        return false;
    }
    /* Wrong text breaks every promise about text. */
    bool garbles = fails(session, RULE_ORDER_ALONE) || fails(session, RULE_STREAM_CHARACTERS);
    bool is_of_text = suspicion->signature.strength < STRENGTH_PLAIN;
    if ((garbles && (is_of_text || reads_text(promise))) ||
        (is_of_text && had_company && blame_has_cause(session->judgements, SYMPTOM_WRONG_TEXT))) {
        return false;
    }
    return !(suspicion_costs_deadline(suspicion) &&
             blame_has_cause(session->judgements, suspicion->symptom)) &&
           !(session->varies_alone && suspicion->signature.strength < STRENGTH_GROSS) &&
           !(is_weak && had_company && session->near_ties >= MAX_NEAR_TIES);
}
