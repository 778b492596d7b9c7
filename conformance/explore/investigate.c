/* No accusation without a replay. A suspicion is replayed, shrunk, and then run in turns with a
 * control, until it has recurred more often than chance or a near tie could explain. */
#include "conformance/explore/session.h"
#include "conformance/judges/blame.h"

enum {
    REPLAYS = 3,
    FLAKY_TRIES = 3, /* of each smaller outline, for a fault that did not recur at once */
};

/* What it takes to prove a suspicion. The control must never show it. */
struct burden {
    int32_t hits;
    int32_t rounds;
    bool varies_prompt;
};

struct inquiry {
    struct session *session;
    const struct suspicion *suspicion;
    int32_t tries;
    bool is_by_twin; /* as the latest hit was */
    bool is_by_repeat;
    bool is_bystander;
};

static void note_hit(struct inquiry *inquiry, const struct outline *outline,
                     const struct trial *trial, const struct anomaly *anomaly)
{
    enum relation relation = trial->written.scenario.steps.items[anomaly->step - 1].relation;
    int32_t caller = anomaly->step - trial->written.first_caller;
    inquiry->is_by_twin = anomaly->claim == CLAIM_SAME && relation == RELATION_TWIN;
    inquiry->is_by_repeat = anomaly->claim == CLAIM_SAME && relation == RELATION_REPEAT;
    inquiry->is_bystander =
        outline_has_company(outline) ||
        (caller >= 0 && relation != RELATION_LESSER &&
         outline_question(outline, caller)->value_count < outline_value_count(outline));
}

static bool shows_once(struct inquiry *inquiry, const struct outline *outline)
{
    if (!session_goes_on(inquiry->session)) {
        return false;
    }
    struct trial trial;
    trial_run(inquiry->session, outline,
              suspicion_costs_deadline(inquiry->suspicion) ? TRIAL_HURRIES : 0, &trial);
    const struct anomaly *anomaly = trial_find(&trial, &inquiry->suspicion->signature);
    if (anomaly != NULL) {
        note_hit(inquiry, outline, &trial, anomaly);
    }
    trial_end(inquiry->session, &trial);
    return anomaly != NULL;
}

static bool still_shows(void *context, const struct outline *outline)
{
    struct inquiry *inquiry = context;
    for (int32_t tries = 0; tries < inquiry->tries && clock_now_ns() < inquiry->session->until_ns;
         tries++) {
        if (shows_once(inquiry, outline)) {
            return true;
        }
    }
    return false;
}

/* Leaves in `*outline` what showed it: only the suspect's question, or all of it. */
static bool recurs(struct inquiry *inquiry, struct outline *outline, int32_t most_replays)
{
    struct outline alone = outline_isolate(outline, inquiry->suspicion->caller);
    if (shows_once(inquiry, &alone)) {
        *outline = alone;
        return true;
    }
    for (int32_t replays = 1; replays <= most_replays; replays++) {
        if (shows_once(inquiry, outline)) {
            inquiry->tries = replays > 1 ? FLAKY_TRIES : 1;
            return true;
        }
    }
    return false;
}

/* A fault may need a prompt that the target has not seen, and the first run has shown it this one.
 * A cache also turns near ties, so what those could explain is not looked for that way. */
static bool replay(struct inquiry *inquiry, struct outline *outline)
{
    const struct signature *signature = &inquiry->suspicion->signature;
    bool is_weak = signature->strength <= STRENGTH_FIRST_TOKEN;
    outline->is_fresh = signature->claim == CLAIM_PACE;
    if (!recurs(inquiry, outline, is_weak ? 1 : REPLAYS)) {
        bool may_need_fresh = !outline->is_fresh && signature->strength >= STRENGTH_GROSS;
        outline->is_fresh = true;
        if (!may_need_fresh || !recurs(inquiry, outline, 1)) {
            return false;
        }
    }
    /* A near tie belongs to one prompt, so another shows cheaply whether to go on. */
    struct outline other = *outline;
    other.variant = USUAL_TOPICS;
    if (is_weak && (outline_has_company(outline) || !inquiry->is_by_twin)) {
        return shows_once(inquiry, &other);
    }
    inquiry->tries = shows_once(inquiry, outline) ? inquiry->tries : FLAKY_TRIES;
    return true;
}

/* The same, without what is suspected: the stream, the values or the company. False if nothing is.
 */
static bool make_control(const struct inquiry *inquiry, struct outline *outline)
{
    bool has_values = outline_value_count(outline) > 0;
    bool has_company = outline_has_company(outline);
    bool is_twin = inquiry->is_by_twin && !inquiry->is_bystander;
    for (int32_t index = 0; index < outline->caller_count; index++) {
        struct caller *caller = &outline->callers[index];
        if (is_twin) {
            caller->stream = false;
        } else if (has_values) {
            outline->questions[caller->question].value_count = 0;
        } else {
            *caller = (struct caller){caller->question, caller->stream};
        }
    }
    return is_twin || has_values || has_company;
}

/* With a control that is clean as often, 9 hits of 10 come by chance once in 50,000 at the worst.
 */
static struct burden choose_burden(const struct inquiry *inquiry)
{
    const struct suspicion *suspicion = inquiry->suspicion;
    const struct session *session = inquiry->session;
    if (suspicion->signature.claim == CLAIM_PACE) {
        return (struct burden){4, 4}; /* a busy machine delays any request now and then */
    }
    if (suspicion->signature.strength == STRENGTH_PLAIN) {
        /* Beside a fault that strikes any request now and then, it must strike this one always. */
        return blame_has_cause(session->judgements, suspicion->symptom) ? (struct burden){6, 6}
                                                                        : (struct burden){3, 12};
    }
    if (inquiry->is_by_twin && !inquiry->is_bystander) {
        return (struct burden){4, 4}; /* a lone stream and its twin are the same computation */
    }
    switch (suspicion->signature.strength) {
    case STRENGTH_GROSS:
        return (struct burden){3, 12, true};
    case STRENGTH_STRUCTURAL:
        return (struct burden){session->near_ties > 0 ? 6 : 4, 10, true};
    case STRENGTH_FIRST_TOKEN:
        return (struct burden){12, 13, true};
    default:
        return (struct burden){9, 10, true};
    }
}

/* Other words count in whichever part of the answer they come, and from wherever on. */
static bool control_shows(const struct inquiry *inquiry, const struct outline *control)
{
    struct suspicion wider = *inquiry->suspicion;
    if (wider.signature.claim == CLAIM_SAME && wider.signature.strength <= STRENGTH_FIRST_TOKEN) {
        wider.signature = (struct signature){CLAIM_SAME, NULL, STRENGTH_LATE};
    }
    return shows_once(&(struct inquiry){inquiry->session, &wider}, control);
}

/* A prompt's first answer may differ from its repeats, so a control that shows it runs again. */
static bool prove(struct inquiry *inquiry, const struct outline *outline, int32_t *hits,
                  int32_t *rounds)
{
    const struct promise *promise = inquiry->suspicion->promise;
    const struct inquiry seen = *inquiry;
    struct burden burden = choose_burden(inquiry);
    struct outline subject = *outline;
    struct outline control = *outline;
    bool has_keeper = promise != NULL && promise->option != NULL;
    bool has_control = make_control(inquiry, &control) && !has_keeper;
    bool is_of_text = inquiry->suspicion->signature.strength != STRENGTH_PLAIN;
    int32_t lapses = 0;
    while (*hits < burden.hits && burden.rounds - *rounds >= burden.hits - *hits) {
        subject.variant = control.variant = burden.varies_prompt ? *rounds : outline->variant;
        if (has_control && control_shows(inquiry, &control) &&
            (!is_of_text || control_shows(inquiry, &control))) {
            break;
        }
        lapses += has_keeper && !honour_shows_again(inquiry->session, promise,
                                                    inquiry->suspicion->route, *rounds);
        *hits += shows_once(inquiry, &subject);
        ++*rounds;
    }
    *inquiry = seen;
    bool is_steady = 4 * lapses < *rounds;
    if (*hits >= burden.hits && !is_steady) {
        honour_drop_keeper(inquiry->session, promise, inquiry->suspicion->route, outline);
    }
    return *hits >= burden.hits && is_steady;
}

static enum rule_id choose_rule(const struct inquiry *inquiry)
{
    if (inquiry->suspicion->signature.claim == CLAIM_PACE) {
        return RULE_EXPLORE_PACE;
    }
    return inquiry->is_bystander                                       ? RULE_EXPLORE_BYSTANDERS
           : !claim_is_about_text(inquiry->suspicion->signature.claim) ? RULE_EXPLORE_REPLIES
           : inquiry->is_by_twin                                       ? RULE_EXPLORE_TWINS
           : inquiry->is_by_repeat                                     ? RULE_EXPLORE_REPEATS
                                                                       : RULE_EXPLORE_OPTIONS;
}

static void report(struct inquiry *inquiry, struct known_fault *fault, struct trial *trial,
                   const struct anomaly *anomaly, const char *proof)
{
    struct session *session = inquiry->session;
    struct scenario *scenario = &trial->written.scenario;
    scenario->trigger = outline_describe(&fault->outline, session->scope.routes[0]);
    fault->what = anomaly->what;
    if (session_join_earlier(session, fault, scenario->trigger)) {
        return;
    }
    struct judgement judgement = {choose_rule(inquiry), session->check->target};
    anomaly_report(anomaly, &judgement);
    verdict_observe(&judgement, "%s", proof);
    struct check_entry *entry = &judgement.latest->entry;
    /* As api/errors only warns of that. */
    if (scenario->steps.items[anomaly->step - 1].validity == INVALID &&
        record_has_readable_error(anomaly->record) && session->has_loose_errors) {
        entry->verdict = VERDICT_WARN;
    }
    fault->finding =
        session_report_trigger(session, &judgement, &fault->outline, anomaly, scenario);
}

/* The evidence is from one more run, with the full deadline. */
static bool gather_evidence(struct inquiry *inquiry, struct known_fault *fault, int32_t hits,
                            int32_t rounds)
{
    struct session *session = inquiry->session;
    char *proof = text_format("it recurred in %d of %d replays, and in no control", hits, rounds);
    bool is_reported = false;
    for (int32_t tries = 0;
         !is_reported && tries < REPLAYS * rounds / hits && session_goes_on(session); tries++) {
        struct trial trial;
        fault->outline.variant += tries > 0 && fault->signature.claim == CLAIM_SAME;
        trial_run(session, &fault->outline, 0, &trial);
        const struct anomaly *anomaly = trial_find(&trial, &fault->signature);
        is_reported = anomaly != NULL;
        if (is_reported) {
            trial.written.scenario.is_flaky = hits < rounds || tries > 0 || inquiry->tries > 1;
            report(inquiry, fault, &trial, anomaly, proof);
        }
        trial_end(session, &trial);
    }
    free(proof);
    return is_reported;
}

/* A stream may go wrong over some kind of text, which a value only happened to bring about. */
static void try_other_texts(struct inquiry *inquiry, struct outline *outline)
{
    if (!inquiry->is_by_twin || inquiry->is_bystander ||
        inquiry->suspicion->signature.strength == STRENGTH_PLAIN) {
        return;
    }
    struct outline plain = {0};
    int32_t asked = outline_ask(
        &plain,
        (struct question){inquiry->session->scope.routes[0], 0, {value_named("cap=longer")}, 1});
    outline_call(&plain, (struct caller){asked, false});
    outline_call(&plain, (struct caller){asked, true});
    for (; plain.variant < TOPIC_COUNT; plain.variant++) {
        struct inquiry other = *inquiry;
        if (shows_once(&other, &plain) && other.is_by_twin) {
            *outline = plain;
            return;
        }
    }
}

static bool differs_only_in_length(const struct outline *outline)
{
    bool does = true;
    for (int32_t caller = 0; caller < outline->caller_count; caller++) {
        const struct question *question = outline_question(outline, caller);
        does &= question->value_count ==
                (question_value_in_row(question, value_named("cap=longer")) != NULL);
    }
    return does;
}

bool investigate(struct session *session, const struct outline *outline,
                 const struct suspicion *suspicion)
{
    struct suspicion proven = *suspicion;
    struct inquiry inquiry = {session, &proven, 1};
    struct known_fault fault = {suspicion->signature, *outline, .finding = -1};
    bool is_weak = suspicion->signature.strength <= STRENGTH_FIRST_TOKEN;
    int32_t hits = 0;
    int32_t rounds = 0;
    bool is_proven = replay(&inquiry, &fault.outline);
    if (is_proven) {
        /* What another route does with an option says nothing of this one. */
        bool is_of_route = suspicion->promise != NULL && suspicion->promise->option != NULL;
        outline_shrink(&fault.outline, session->scope.routes[is_of_route ? suspicion->route : 0],
                       still_shows, &inquiry);
        try_other_texts(&inquiry, &fault.outline);
        bool is_ordinary = outline_value_count(&fault.outline) == 0;
        if (is_ordinary && blame_has_cause(session->judgements, suspicion->symptom)) {
            *ARRAY_ADD(&session->known) = fault;
            return false;
        }
        /* A lone request's value is to blame for other words wherever they start. */
        if (is_weak && !differs_only_in_length(&fault.outline) &&
            !outline_has_company(&fault.outline)) {
            proven.signature.strength = STRENGTH_LATE;
        }
        /* That batching changes words is for determinism/ to say. The longer an answer, the surer
         * it is. */
        is_proven = !(differs_only_in_length(&fault.outline) &&
                      suspicion->signature.strength == STRENGTH_LATE &&
                      outline_has_company(&fault.outline) && suspicion->promise == NULL) &&
                    prove(&inquiry, &fault.outline, &hits, &rounds) &&
                    gather_evidence(&inquiry, &fault, hits, rounds);
    } else {
        sightings_add(session, suspicion);
    }
    bool is_delay = suspicion->signature.claim == CLAIM_PACE;
    session->delays += !is_delay ? 0 : is_proven ? MAX_DELAYS : 1;
    if (is_proven) {
        *ARRAY_ADD(&session->known) = fault;
        session->scope.keeps_twins_apart |=
            !is_delay && outline_value_count(&fault.outline) == 0 && inquiry.is_bystander;
        if (suspicion_costs_deadline(suspicion)) {
            generator_avoid(session->generator, &fault.outline);
        }
    } else if (is_weak && suspicion->had_company) {
        session->scope.keeps_twins_apart |= ++session->near_ties >= MAX_NEAR_TIES;
    } else {
        session->unconfirmed += !is_weak;
    }
    return is_proven;
}
