#include "conformance/runner/verdicts.h"

#include "conformance/judges/blame.h"
#include "conformance/reproducer/handover.h"
#include "conformance/runner/selection.h"
#include "lib/base/units.h"

#include <string.h>

static bool objects(const struct ruling *ruling)
{
    return ruling->verdict == VERDICT_FAIL || ruling->verdict == VERDICT_WARN;
}

static struct check_entry take_objection(struct report *report, enum rule_id rule,
                                         const char *command)
{
    struct check_entry entry = report->entry;
    report->entry = (struct check_entry){0};
    bool seen_elsewhere = report->seen_in != rule && report->seen_in != RULE_COUNT;
    entry.evidence.repeat =
        text_format("%s --only %s%s%s", command, rules[rule].id, seen_elsewhere ? "," : "",
                    seen_elsewhere ? rules[report->seen_in].id : "");
    if (report->occurrences > 1) {
        text_list_add(&entry.evidence.observed, "seen %s times in the run",
                      units_count(report->occurrences).text);
    }
    return entry;
}

static struct check_entry make_entry(struct judgement *judgement, const struct ruling *ruling)
{
    struct check_entry entry = {.verdict = ruling->verdict};
    if (ruling->blamed != RULE_COUNT) {
        entry.summary =
            text_format("%s; see %s", ruling->report->entry.summary, rules[ruling->blamed].id);
    } else if (ruling->report != NULL) {
        entry.summary = text_copy(ruling->report->entry.summary);
    } else if (judgement->replies > 0) {
        entry.summary = text_format("held in %s %s", units_count(judgement->replies).text,
                                    judgement->replies == 1 ? "reply" : "replies");
    } else {
        entry.verdict = VERDICT_INCONCLUSIVE;
        entry.summary = text_copy("no reply with content came that the rule applies to");
    }
    return entry;
}

void verdicts_announce(struct verdicts *verdicts, const struct check_settings *settings)
{
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        struct judgement *judgement = &verdicts->judgements[rule];
        struct ruling ruling = blame_settle(verdicts->judgements, rule);
        if (objects(&ruling) && !ruling.report->is_announced && check_is_chosen(settings, rule)) {
            judgement->reports[ruling.report - judgement->reports].is_announced = true;
            handover_announce(rules[rule].id, &ruling.report->entry);
        }
    }
}

static char *name_finding(enum rule_id rule, enum symptom symptom)
{
    return symptom != SYMPTOM_OWN ? text_format("%s:%s", rules[rule].id, symptom_name(symptom))
                                  : NULL;
}

/* Returns how many there were. */
static size_t collect_findings(struct findings *findings, enum rule_id rule,
                               struct check_result *result)
{
    size_t count = 0;
    for (size_t index = 0; index < findings->all.count; index++) {
        if (findings->all.items[index].rule == rule) {
            *ARRAY_ADD(&result->checks) = findings->all.items[index].entry;
            findings->all.items[index].entry = (struct check_entry){0};
            count++;
        }
    }
    return count;
}

/* `stays` tells which symptoms the rule answers for. One cause often has several, so the gravest
 * names the finding, and the rest are lines of its evidence. */
static void collect(struct verdicts *verdicts, enum rule_id rule, const struct ruling *ruling,
                    const bool *stays, const char *command, const char *stopped,
                    struct check_result *result)
{
    struct judgement *judgement = &verdicts->judgements[rule];
    if (collect_findings(&verdicts->findings, rule, result) > 0 && !objects(ruling)) {
        return;
    }
    struct check_entry *entry = ARRAY_ADD(&result->checks);
    if (objects(ruling)) {
        enum symptom symptom = (enum symptom)(ruling->report - judgement->reports);
        *entry = take_objection(&judgement->reports[symptom], rule, command);
        entry->finding = name_finding(rule, symptom);
        entry->ended_run = rule == verdicts->stopped_by;
    } else if (verdicts->completed[rule]) {
        *entry = make_entry(judgement, ruling);
    } else {
        *entry = (struct check_entry){.verdict = VERDICT_SKIP, .summary = text_copy(stopped)};
    }
    entry->id = text_copy(rules[rule].id);
    entry->duration_ns = verdicts->durations_ns[rule];
    for (enum symptom symptom = SYMPTOM_OWN + 1; symptom < SYMPTOM_COUNT; symptom++) {
        if (stays[symptom] && judgement->reports[symptom].entry.summary != NULL) {
            text_list_add(&entry->evidence.observed, "also: %s",
                          judgement->reports[symptom].entry.summary);
        }
    }
}

static bool share_group(enum rule_id left, enum rule_id right)
{
    return strncmp(rules[left].id, rules[right].id, strcspn(rules[left].id, "/") + 1) == 0;
}

/* One that was not chosen is shown if it kept one that was from a verdict, or answers for a hang,
 * which is never passed over. A check that the user left out stays out, unless it ended the run. */
static void choose_shown(const struct verdicts *verdicts, const struct check_settings *settings,
                         const struct ruling *rulings, bool *shown)
{
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        enum rule_id blamed = rulings[rule].blamed;
        shown[rule] |=
            check_is_chosen(settings, rule) || rule == verdicts->stopped_by ||
            (rulings[rule].verdict == VERDICT_FAIL && !check_is_skipped(settings, rule) &&
             rulings[rule].report == &verdicts->judgements[rule].reports[SYMPTOM_HANG]);
        if (check_is_chosen(settings, rule) && blamed != RULE_COUNT &&
            !check_is_skipped(settings, blamed)) {
            shown[blamed] = true;
        }
    }
}

void verdicts_collect(struct verdicts *verdicts, const struct check_settings *settings,
                      const char *stopped, struct result *result)
{
    struct ruling rulings[RULE_COUNT];
    bool stays[RULE_COUNT][SYMPTOM_COUNT];
    bool shown[RULE_COUNT] = {0};
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        rulings[rule] = blame_settle(verdicts->judgements, rule);
        for (enum symptom symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
            stays[rule][symptom] = blame_stays(verdicts->judgements, rule, symptom);
        }
    }
    for (size_t index = 0; index < verdicts->findings.all.count; index++) {
        shown[RULE_EXPLORE_SURVIVES] |= verdicts->findings.all.items[index].entry.ended_run;
    }
    choose_shown(verdicts, settings, rulings, shown);
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        if (!shown[rule] && rulings[rule].verdict == VERDICT_FAIL &&
            !check_is_skipped(settings, rule)) {
            text_list_add(&result->notes, "%s was not chosen, but would fail: %s", rules[rule].id,
                          rulings[rule].report->entry.summary);
        }
    }
    for (enum rule_id first = 0; first < RULE_COUNT; first++) {
        for (enum rule_id rule = first; rule < RULE_COUNT; rule++) {
            if (shown[rule] && share_group(first, rule)) {
                shown[rule] = false;
                collect(verdicts, rule, &rulings[rule], stays[rule], settings->command, stopped,
                        &result->check);
            }
        }
    }
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        judgement_clear(&verdicts->judgements[rule]);
    }
    for (size_t index = 0; index < verdicts->findings.all.count; index++) {
        struct check_entry *entry = &verdicts->findings.all.items[index].entry;
        if (entry->id != NULL) {
            text_list_add(&result->notes, "%s was not chosen, but would fail: %s", entry->id,
                          entry->summary);
        }
        check_entry_free(entry);
    }
    free(verdicts->findings.all.items);
}
