/* From a fault that is proven to its finding, with one finding for each cause. */
#include "conformance/explore/session.h"
#include "conformance/reproducer/handover.h"
#include "conformance/runner/selection.h"
#include "lib/launch/launch.h"

int32_t session_report(struct session *session, enum rule_id rule, const char *key,
                       struct check_entry *entry, struct scenario *scenario)
{
    const struct check_settings *settings = session->check->settings;
    struct findings *findings = session->findings;
    char *id = text_format("%s:%s", rules[rule].id, key);
    size_t index = 0;
    while (index < findings->all.count && !text_equal(findings->all.items[index].entry.id, id)) {
        index++;
    }
    if (index < findings->all.count) {
        findings->all.items[index].entry.ended_run |= entry->ended_run;
        check_entry_free(entry);
        free(id);
        return (int32_t)index;
    }
    entry->id = id;
    entry->evidence.repeat = text_format("%s --only explore/", settings->command);
    handover_attach(entry, scenario, session->check->target);
    if (check_is_chosen(settings, rule) || rule == RULE_EXPLORE_SURVIVES) {
        handover_announce(entry->id, entry);
    }
    *ARRAY_ADD(&findings->all) = (struct rule_finding){rule, *entry};
    *entry = (struct check_entry){0};
    return (int32_t)index;
}

int32_t session_report_anomaly(struct session *session, struct judgement *judgement,
                               const char *key, const struct anomaly *anomaly,
                               struct scenario *scenario)
{
    struct check_entry *entry = &judgement->latest->entry;
    entry->evidence.server_output =
        launch_output(session->check->settings->launch, session->check->output_mark);
    scenario->only_warns = anomaly->only_warns;
    scenario->failure = (struct scenario_failure){anomaly->claim, anomaly->step, anomaly->other,
                                                  text_copy(anomaly->detail)};
    return session_report(session, judgement->rule, key, entry, scenario);
}

int32_t session_report_trigger(struct session *session, struct judgement *judgement,
                               const struct outline *outline, const struct anomaly *anomaly,
                               struct scenario *scenario)
{
    char *values = outline_key(outline, session->scope.routes[0]);
    char *key = text_format("%s:%s", anomaly->detail, values);
    int32_t finding = session_report_anomaly(session, judgement, key, anomaly, scenario);
    free(key);
    free(values);
    return finding;
}

void session_report_also(struct session *session, int32_t finding, const char *trigger,
                         const char *what)
{
    text_list_add(&session->findings->all.items[finding].entry.evidence.observed, "also %s: %s",
                  trigger, what);
}

static bool is_alike(const struct outline *left, const struct outline *right)
{
    const struct question *one = outline_question(left, left->caller_count - 1);
    const struct question *other = outline_question(right, right->caller_count - 1);
    for (int32_t first = 0; first < one->value_count; first++) {
        for (int32_t second = 0; second < other->value_count; second++) {
            const struct value *pair[] = {one->values[first], other->values[second]};
            if ((values_share_row(pair[0], pair[1]) &&
                 (pair[0]->validity == INVALID) == (pair[1]->validity == INVALID)) ||
                (pair[0]->flags & pair[1]->flags & VALUE_BRIEF)) {
                return true;
            }
        }
    }
    return false;
}

/* The same words for a value of the same row are taken for the same cause, and so are two things
 * that are wrong with one answer. */
bool session_join_earlier(struct session *session, struct known_fault *fault, const char *trigger)
{
    for (size_t index = 0; index < session->known.count; index++) {
        const struct known_fault *known = &session->known.items[index];
        bool has_same_trigger = outline_covers(&known->outline, &fault->outline) &&
                                outline_covers(&fault->outline, &known->outline) &&
                                outline_value_count(&fault->outline) > 0 &&
                                claim_is_about_text(known->signature.claim) &&
                                claim_is_about_text(fault->signature.claim);
        if (known->finding >= 0 &&
            (has_same_trigger || (text_equal(known->what.text, fault->what.text) &&
                                  is_alike(&known->outline, &fault->outline)))) {
            fault->finding = known->finding;
            session_report_also(session, known->finding, trigger, fault->what.text);
            return true;
        }
    }
    return false;
}
