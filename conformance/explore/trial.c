/* One run of one outline. */
#include "conformance/explore/session.h"
#include "conformance/judges/rejections.h"
#include "conformance/probes/playback.h"
#include "conformance/probes/scoring.h"
#include "conformance/probes/waiting.h"
#include "lib/launch/launch.h"

/* A target that has answered in well under this is not likely to answer after it. */
#define HURRIED_DEADLINE_NS (1500 * NS_PER_MS)
#define REJECTED_PAUSE_NS NS_PER_S /* outlasts a limit on requests a second */

enum {
    HURRIED_ANSWERS = 10,
    /* A server may stand still while it compiles kernels for an option's first use. */
    COMPILING_DEADLINES = 3,
};

bool session_goes_on(const struct session *session)
{
    return session->check->stopped == NULL && !session->is_down && !session->was_shut_out;
}

void session_forget_references(struct session *session)
{
    for (size_t index = 0; index < session->references.count; index++) {
        struct reference_answer *reference = &session->references.items[index];
        probe_destroy(reference->record->probe);
        record_destroy(reference->record);
        free(reference->body);
    }
    session->references.count = 0;
}

static const struct record *recall(const struct session *session, const struct step *step)
{
    for (size_t index = 0; index < session->references.count; index++) {
        const struct reference_answer *reference = &session->references.items[index];
        if (text_equal(reference->body, step->body)) {
            return reference->record;
        }
    }
    return NULL;
}

static void ask_for_life(struct check_context *check)
{
    struct history *history = check_history(check);
    const struct record *last = history->last;
    if (last == NULL || record_proves_life(last)) {
        return;
    }
    wait_for_time(check, record_was_rejected(last) ? REJECTED_PAUSE_NS : 0);
    check_liveness(check);
    bool is_patient = check->target->first_token_timeout_ns == 0;
    for (int asked = 1;
         is_patient && asked < COMPILING_DEADLINES && history->liveness.state == LIVENESS_WEDGED;
         asked++) {
        history->liveness.state = LIVENESS_PENDING;
        check_liveness(check);
    }
}

/* The first caller with a value that got no token; else the first that got no whole answer; else
 * the first with a value at all. */
static int32_t find_suspect(const struct outline *outline, const struct trial *trial)
{
    int32_t suspect = 0;
    int gravest = 0;
    for (int32_t caller = 0; caller < outline->caller_count; caller++) {
        const struct record *record = trial_record(trial, caller);
        bool has_value = record != NULL && outline_question(outline, caller)->value_count > 0;
        bool is_answered = has_value && (record_finished(record) || record_was_refused(record));
        /* A plain reply shows nothing until its end, so its twin speaks for it. */
        bool began = false;
        for (int32_t twin = 0; has_value && twin < outline->caller_count; twin++) {
            began |= outline->callers[twin].question == outline->callers[caller].question &&
                     trial_record(trial, twin) != NULL &&
                     trial_record(trial, twin)->facts->content_chunks > 0;
        }
        int gravity = !has_value ? 0 : is_answered ? 1 : began ? 2 : 3;
        suspect = gravity > gravest ? caller : suspect;
        gravest = MAX(gravity, gravest);
    }
    return suspect;
}

static void note_death(struct session *session, const struct outline *outline,
                       const struct trial *trial)
{
    const struct history *history = trial->playback.history;
    session->was_shut_out = rejections_shut_us_out(history);
    if (session->was_shut_out) {
        return;
    }
    session->suspect = find_suspect(outline, trial);
    const struct record *culprit = trial_record(trial, session->suspect);
    struct judgement judgement = {RULE_EXPLORE_SURVIVES, history->target};
    verdict_fail(&judgement, culprit, "the target %s", liveness_words(history->liveness.state));
    observe_liveness(history, &judgement);
    check_entry_free(&session->death);
    session->death = judgement.latest->entry;
    session->death.evidence.server_output =
        launch_output(session->check->settings->launch, session->check->output_mark);
    session->death_detail = history_death_detail(history);
    session->fatal = *outline;
    session->is_down = true;
}

/* Where only the words differ, the reference can say whether they were nearly tied. */
static void consult_reference(struct check_context *check, struct trial *trial)
{
    bool has_scored = false;
    for (size_t index = 0; check->settings->reference != NULL && index < trial->anomalies.all.count;
         index++) {
        const struct anomaly *anomaly = &trial->anomalies.all.items[index];
        if (anomaly->strength == STRENGTH_LATE || anomaly->strength == STRENGTH_FIRST_TOKEN) {
            scoring_score(anomaly->record);
            has_scored |= anomaly->record->score != NULL;
        }
    }
    if (has_scored) {
        anomalies_free(&trial->anomalies);
        trial->anomalies = (struct anomalies){0};
        anomalies_find(&trial->playback, &trial->anomalies);
    }
}

void trial_run(struct session *session, const struct outline *outline, unsigned flags,
               struct trial *trial)
{
    struct check_context *check = session->check;
    struct target *target = check->target;
    const int64_t given_ns[] = {target->first_token_timeout_ns, target->stall_timeout_ns};
    *trial = (struct trial){outline_write(outline, &session->sizing)};
    const struct scenario *scenario = &trial->written.scenario;
    trial->playback = playback_of(check, scenario);
    trial->playback.timed_step = trial->written.timed_step;
    for (int32_t step = 1; (flags & TRIAL_REMEMBERS) && step < trial->written.first_caller;
         step++) {
        trial->playback.records[step - 1] = recall(session, &scenario->steps.items[step - 1]);
    }
    if (flags & TRIAL_HURRIES) {
        int64_t answer_ns =
            check->traits.first_token_ns + session->sizing.tokens * check->traits.token_ns;
        int64_t hurried_ns = MAX(HURRIED_DEADLINE_NS, HURRIED_ANSWERS * answer_ns);
        target->first_token_timeout_ns = MIN(wait_deadline_ns(check, false), hurried_ns);
        target->stall_timeout_ns = MIN(wait_deadline_ns(check, true), hurried_ns);
    }
    context_begin_attempt(check, RULE_EXPLORE_REPLIES, NULL);
    playback_run(check, &trial->playback);
    /* Only the shrinking of a wedge may guess at one. Any other is news, and gets the full
     * deadline. */
    if (flags & TRIAL_ASKS_FOR_LIFE) {
        playback_ask_for_life(check);
    }
    target->first_token_timeout_ns = given_ns[0];
    target->stall_timeout_ns = given_ns[1];
    if (!(flags & TRIAL_ASKS_FOR_LIFE)) {
        ask_for_life(check);
    }
    check->totals->scenarios++;
    if (history_ends_down(trial->playback.history)) {
        note_death(session, outline, trial);
    } else if (!check->attempt.was_paused && check->stopped == NULL) {
        anomalies_find(&trial->playback, &trial->anomalies);
        consult_reference(check, trial);
    }
}

void trial_end(struct session *session, struct trial *trial)
{
    context_end_attempt(session->check);
    anomalies_free(&trial->anomalies);
    free(trial->playback.records);
    scenario_free(&trial->written.scenario);
}

const struct record *trial_record(const struct trial *trial, int32_t caller)
{
    return trial->playback.records[trial->written.first_caller - 1 + caller];
}

const struct anomaly *trial_find(const struct trial *trial, const struct signature *signature)
{
    for (size_t index = 0; index < trial->anomalies.all.count; index++) {
        const struct anomaly *anomaly = &trial->anomalies.all.items[index];
        if (anomaly->claim == signature->claim &&
            (signature->detail == NULL || text_equal(anomaly->detail, signature->detail)) &&
            anomaly->strength >= signature->strength &&
            (signature->only_warns || !anomaly->only_warns)) {
            return anomaly;
        }
    }
    return NULL;
}

size_t trial_route(const struct session *session, const struct trial *trial, int32_t step)
{
    size_t route = MAX_ROUTES - 1;
    while (route > 0 &&
           session->scope.routes[route] != trial->written.scenario.steps.items[step - 1].dialect) {
        route--;
    }
    return route;
}
