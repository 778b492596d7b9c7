/* The loop of exploring: draw an outline, run it, and look into what it shows. */
#include "conformance/explore/session.h"
#include "conformance/runner/selection.h"
#include "lib/base/http_status.h"
#include "lib/base/units.h"

/* Time on a fault that turns out true is not exploring, and has these limits of its own. */
#define SHRINKING_NS (90 * NS_PER_S)
#define MIN_PROVING_NS (240 * NS_PER_S)
/* A default run is to end within five minutes, its last replays included. On a target so slow that
 * the fixed checks use those up, exploring still gets enough for the first values of each row. */
#define BRIEF_RUN_NS (275 * NS_PER_S)
#define MIN_BRIEF_NS (120 * NS_PER_S)

enum {
    /* By default: after every value by itself, enough mixes for each two common values to meet;
     * and no more tokens than cost cents on a paid API. */
    BRIEF_MIXES = 150,
    BRIEF_TOKENS = 1000000,
    MAX_FINDINGS = 40,
    QUOTED_TOPICS = 2,
    MAX_SUSPICIONS = 3, /* of one scenario; the rest mostly follow from those */
};

static void learn(struct session *session, const struct outline *outline, const struct trial *trial)
{
    enum reception receptions[MAX_CALLERS] = {0};
    for (int32_t caller = 0; caller < outline->caller_count; caller++) {
        const struct record *record = trial_record(trial, caller);
        if (record != NULL && record_symptom(record) != SYMPTOM_OWN &&
            record->facts->content_chunks == 0) {
            receptions[caller] =
                record_blames_request(record) ? RECEPTION_REFUSED : RECEPTION_FAILED;
        } else if (record != NULL && record->status->http_status == HTTP_STATUS_UNAVAILABLE) {
            receptions[caller] = RECEPTION_UNAVAILABLE;
        }
    }
    generator_learn(session->generator, outline, receptions);
    honour_learn(session, outline, trial);
    refusals_learn(session, trial);
}

struct suspicions {
    struct suspicion items[MAX_SUSPICIONS];
    size_t count;
    const struct anomaly *gravest; /* that of the first; it ends with its trial */
    bool canary_differs;
};

static void gather_suspicions(const struct session *session, const struct outline *outline,
                              const struct trial *trial, struct suspicions *suspicions)
{
    for (size_t index = 0; index < trial->anomalies.all.count; index++) {
        const struct anomaly *anomaly = &trial->anomalies.all.items[index];
        struct suspicion suspicion = suspicion_of(session, anomaly, trial);
        bool is_new =
            suspicions->count < MAX_SUSPICIONS && suspicion_is_new(session, outline, &suspicion);
        suspicions->canary_differs |= is_new && anomaly->symptom == SYMPTOM_WRONG_TEXT &&
                                      anomaly->step == trial->written.timed_step;
        for (size_t other = 0; other < suspicions->count; other++) {
            is_new &= !text_equal(suspicions->items[other].signature.detail, anomaly->detail);
        }
        if (is_new) {
            suspicions->gravest = suspicions->count == 0 ? anomaly : suspicions->gravest;
            suspicions->items[suspicions->count++] = suspicion;
        }
    }
}

/* No replay can show it again, since the harm is already done: every remembered answer is its
 * proof.
 */
static void report_lasting_change(struct session *session, const struct outline *outline,
                                  int32_t novel, const struct text_list *before)
{
    struct judgement judgement = {RULE_EXPLORE_BYSTANDERS, session->check->target};
    verdict_fail(&judgement, NULL, "ordinary requests get other answers than before, for good");
    verdict_observe(&judgement,
                    "each of %d lone, greedy requests had a steady answer before this scenario, "
                    "and has another steady one since",
                    USUAL_TOPICS);
    for (size_t topic = 0; topic < QUOTED_TOPICS; topic++) {
        verdict_quote(&judgement, "before", before->items[topic], 0);
        verdict_quote(&judgement, "since", session->references.items[topic].record->answer, 0);
    }
    struct written written = outline_write(outline, &session->sizing);
    struct scenario *scenario = &written.scenario;
    novel = outline_value_count(outline) == 1 ? novel : -1;
    struct outline part = outline_isolate(outline, outline_first_caller(outline, novel));
    part.caller_count = 1;
    scenario->trigger = outline_describe(novel >= 0 ? &part : outline, session->scope.routes[0]);
    scenario->failure = (struct scenario_failure){
        CLAIM_SAME, written.timed_step, scenario->steps.items[written.timed_step - 1].other,
        text_copy("text")};
    char *values = outline_key(novel >= 0 ? &part : outline, session->scope.routes[0]);
    char *key = text_format("lasting:%s", values);
    session_report(session, RULE_EXPLORE_BYSTANDERS, key, &judgement.latest->entry, scenario);
    generator_avoid(session->generator, novel >= 0 ? &part : outline);
    session->has_lasting_change = true;
    scenario_free(scenario);
    free(values);
    free(key);
}

/* A target that stays down is explained once. */
static void explain_any_death(struct session *session, const struct outline *previous)
{
    if (session->is_down && session->death.verdict == VERDICT_FAIL) {
        session->until_ns = clock_now_ns() + SHRINKING_NS;
        investigate_death(session, previous);
        check_entry_free(&session->death);
        session->death = (struct check_entry){0};
    }
}

/* Returns whether it found a fault. */
static bool try_outline(struct session *session, const struct outline *outline, int32_t novel,
                        const struct outline *previous)
{
    struct suspicions suspicions = {0};
    struct trial trial;
    trial_run(session, outline, TRIAL_REMEMBERS, &trial);
    if (session->is_down) {
        generator_put_back(session->generator, outline);
    } else {
        learn(session, outline, &trial);
    }
    gather_suspicions(session, outline, &trial, &suspicions);
    if (suspicions.count > 0) {
        sightings_warn(session, outline, &trial, suspicions.gravest);
    }
    trial_end(session, &trial);
    session->until_ns = clock_now_ns() + SHRINKING_NS;
    struct text_list before = {0};
    bool has_changed = suspicions.canary_differs && session_answers_have_changed(session, &before);
    if (has_changed && !session->has_lasting_change) {
        report_lasting_change(session, outline, novel, &before);
    }
    text_list_free(&before);
    if (has_changed) {
        return false;
    }
    bool has_found = false;
    for (size_t index = 0; index < suspicions.count && session_goes_on(session); index++) {
        has_found |= suspicion_is_new(session, outline, &suspicions.items[index]) &&
                     investigate(session, outline, &suspicions.items[index]);
    }
    has_found |= session->is_down;
    explain_any_death(session, previous);
    return has_found;
}

static int64_t count_tokens(const struct check_context *check)
{
    return check->totals->input_tokens + check->totals->output_tokens;
}

static void try_outlines(struct session *session)
{
    struct check_context *check = session->check;
    const struct check_settings *settings = check->settings;
    int64_t left_ns = MAX(check->started_ns + BRIEF_RUN_NS - clock_now_ns(), MIN_BRIEF_NS);
    int64_t until_ns =
        clock_now_ns() +
        (settings->explores_briefly ? MIN(settings->explore_ns, left_ns) : settings->explore_ns);
    int64_t limit_ns = until_ns + MAX(settings->explore_ns, MIN_PROVING_NS);
    int64_t tokens_before = count_tokens(check);
    int32_t mixes = 0;
    struct outline previous = {0};
    while (session_goes_on(session) && clock_now_ns() < MIN(until_ns, limit_ns) &&
           session->findings->all.count < MAX_FINDINGS &&
           (!settings->explores_briefly ||
            (mixes < BRIEF_MIXES && count_tokens(check) - tokens_before < BRIEF_TOKENS))) {
        int64_t started_ns = clock_now_ns();
        free(check->progress);
        check->progress =
            text_format("exploring: %s scenarios, %zu finding%s, at most %s left",
                        units_count(check->totals->scenarios).text, session->findings->all.count,
                        text_plural(session->findings->all.count),
                        units_duration(roundup(until_ns - started_ns, NS_PER_S)).text);
        int32_t novel = 0;
        struct outline outline;
        if (!honour_take_breaker(session, &outline)) {
            outline = generator_next(session->generator, &novel);
        }
        if (try_outline(session, &outline, novel, &previous)) {
            until_ns += clock_now_ns() - started_ns;
        }
        mixes += novel < 0;
        previous = outline;
    }
}

static void give_verdicts(struct session *session, struct judgement *all)
{
    static const enum rule_id held[] = {RULE_EXPLORE_SURVIVES,   RULE_EXPLORE_REPLIES,
                                        RULE_EXPLORE_BYSTANDERS, RULE_EXPLORE_TWINS,
                                        RULE_EXPLORE_OPTIONS,    RULE_EXPLORE_REPEATS};
    if (session->varies_alone) {
        verdict_inconclusive(&all[RULE_EXPLORE_TWINS],
                             "lone, greedy answers vary, so their texts cannot be compared");
        verdict_inconclusive(&all[RULE_EXPLORE_REPEATS],
                             "lone, greedy answers vary, so their texts cannot be compared");
    }
    if (!session->scope.streams || !session->scope.plain) {
        verdict_skip(&all[RULE_EXPLORE_TWINS],
                     "the target does not give both streams and plain replies");
    }
    if (session->check->upstream != NULL) {
        verdict_skip(&all[RULE_EXPLORE_OPTIONS], "Weir's upstream honours no option");
    }
    if (session->unconfirmed > 0) {
        verdict_pass(&all[RULE_EXPLORE_REPLIES],
                     "held in %s scenarios, but for %d thing%s that replays did not bear out",
                     units_count(session->check->totals->scenarios).text, session->unconfirmed,
                     text_plural((size_t)session->unconfirmed));
    }
    for (size_t index = 0; index < COUNT_OF(held); index++) {
        if (session->was_shut_out) {
            verdict_inconclusive(&all[held[index]], "the target stopped taking requests");
        }
        verdict_pass(&all[held[index]], "held in %s scenarios",
                     units_count(session->check->totals->scenarios).text);
    }
}

/* What a drop does to a target that fails disconnect/ has been reported there. */
static bool bears_drops(const struct check_context *check, const struct judgement *all)
{
    bool bears = !judgement_fails(&all[RULE_GATEWAY_DROP]);
    for (enum rule_id rule = RULE_DISCONNECT_DECODE; rule <= RULE_DISCONNECT_SOAK; rule++) {
        bears &= !judgement_fails(&all[rule]);
    }
    return bears && !check_is_skipped(check->settings, RULE_DISCONNECT_DECODE);
}

void explore(struct check_context *check, struct judgement *all, struct findings *findings)
{
    struct session *session = MEMORY_NEW(struct session, 1);
    session->check = check;
    session->judgements = all;
    session->findings = findings;
    session->scope.clients_leave = bears_drops(check, all);
    bool is_surveyed = session_survey(session);
    explain_any_death(session, &(struct outline){0});
    if (is_surveyed) {
        session->generator = generator_start(&session->scope, (uint64_t)check->settings->seed);
        try_outlines(session);
        honour_warn_of_ignored(session);
        refusals_warn(session);
        explain_any_death(session, &(struct outline){0});
        session_judge_pace(session, &all[RULE_EXPLORE_PACE]);
        give_verdicts(session, all);
        generator_report(session->generator, check->totals);
        generator_stop(session->generator);
    }
    for (enum rule_id rule = RULE_EXPLORE_SURVIVES; !is_surveyed && rule <= RULE_EXPLORE_PACE;
         rule++) {
        verdict_inconclusive(&all[rule],
                             "the target served none of the first requests for exploring");
    }
    if (session->is_down) {
        context_stop(check, "the target has been down since explore/survives");
    }
    session_forget_references(session);
    check_entry_free(&session->death);
    free(session->references.items);
    free(session->known.items);
    free(session->sightings.items);
    for (size_t route = 0; route < MAX_ROUTES; route++) {
        text_list_free(&session->served_members[route]);
    }
    free(session);
}
