/* Valid requests that the target refuses. It may lack an option altogether, so a refusal is news
 * only where it has served each member of the request in another. */
#include "conformance/explore/session.h"

struct warning {
    const struct value *value;
    int32_t finding;
};

void refusals_learn(struct session *session, const struct trial *trial)
{
    for (size_t index = 0; index < trial->written.scenario.steps.count; index++) {
        const struct record *record = trial->playback.records[index];
        struct text_list *served =
            &session->served_members[trial_route(session, trial, (int32_t)index + 1)];
        cJSON *body =
            record != NULL && record_was_served(record) ? dialect_json(record->body) : NULL;
        const cJSON *member = NULL;
        cJSON_ArrayForEach (member, body) {
            if (member->string != NULL && !cJSON_IsNull(member) &&
                !text_list_has(served, member->string)) {
                text_list_add(served, "%s", member->string);
            }
        }
        cJSON_Delete(body);
    }
}

static bool has_every_member(const struct session *session, const struct trial *trial,
                             const struct anomaly *anomaly)
{
    const struct text_list *served =
        &session->served_members[trial_route(session, trial, anomaly->step)];
    cJSON *body = dialect_json(anomaly->record->body);
    bool has = true;
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, body) {
        has &= text_list_has(served, member->string);
    }
    cJSON_Delete(body);
    return has;
}

/* A limit on rate, or a busy service, would not pick out the same request each time. */
static bool is_singled_out(struct session *session, struct question question, bool stream)
{
    enum {
        TURNS = 2
    };
    struct outline outline = {.lacks_references = true};
    const int32_t asked[] = {outline_ask(&outline, question),
                             outline_ask(&outline, (struct question){question.dialect})};
    for (int32_t caller = 0; caller < 2 * TURNS; caller++) {
        outline_call(&outline, (struct caller){asked[caller % 2], stream});
    }
    struct trial trial;
    trial_run(session, &outline, 0, &trial);
    bool is = true;
    for (int32_t caller = 0; caller < outline.caller_count; caller++) {
        const struct record *record = trial_record(&trial, caller);
        is &= record != NULL && record_is_ok(record) == (caller % 2 == 1);
    }
    trial_end(session, &trial);
    return is;
}

static int32_t report(struct session *session, const struct outline *outline, struct trial *trial,
                      const struct anomaly *anomaly, const struct warning *earlier)
{
    struct scenario *scenario = &trial->written.scenario;
    scenario->trigger = outline_describe(outline, session->scope.routes[0]);
    if (earlier != NULL) {
        session_report_also(session, earlier->finding, scenario->trigger,
                            anomaly->record->status->cause);
        return earlier->finding;
    }
    struct judgement judgement = {RULE_EXPLORE_REPLIES, session->check->target};
    anomaly_report(anomaly, &judgement);
    return session_report_trigger(session, &judgement, outline, anomaly, scenario);
}

/* Asks again, alone. Returns the finding; or -1. `earlier` is one of the same row, or NULL. */
static int32_t warn_if_refused(struct session *session, struct question question,
                               const struct warning *earlier)
{
    int32_t finding = -1;
    for (int streams = 0; streams <= session->scope.streams && finding < 0; streams++) {
        if (!is_singled_out(session, question, streams)) {
            continue;
        }
        struct outline outline = {.lacks_references = true};
        outline_call(&outline, (struct caller){outline_ask(&outline, question), streams});
        struct trial trial;
        trial_run(session, &outline, 0, &trial);
        const struct anomaly *anomaly =
            trial_find(&trial, &(struct signature){CLAIM_SERVED, .only_warns = true});
        if (anomaly != NULL && anomaly->step == trial.written.first_caller &&
            has_every_member(session, &trial, anomaly)) {
            finding = report(session, &outline, &trial, anomaly, earlier);
        }
        trial_end(session, &trial);
    }
    return finding;
}

void refusals_warn(struct session *session)
{
    ARRAY_OF(struct warning) warnings = {0};
    struct question question;
    while (session_goes_on(session) && generator_take_refused(session->generator, &question)) {
        const struct warning *earlier = NULL;
        for (size_t index = 0; index < warnings.count; index++) {
            earlier = values_share_row(warnings.items[index].value, question.values[0])
                          ? &warnings.items[index]
                          : earlier;
        }
        int32_t finding = warn_if_refused(session, question, earlier);
        if (finding >= 0 && earlier == NULL) {
            *ARRAY_ADD(&warnings) = (struct warning){question.values[0], finding};
        }
    }
    free(warnings.items);
}
