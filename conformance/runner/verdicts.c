#include "conformance/runner/verdicts.h"

#include "conformance/judges/blame.h"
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

static void collect(struct verdicts *verdicts, enum rule_id rule, const struct ruling *ruling,
                    const char *command, const char *stopped, struct check_result *result)
{
    struct judgement *judgement = &verdicts->judgements[rule];
    struct check_entry *entry = ARRAY_ADD(&result->checks);
    if (objects(ruling)) {
        *entry =
            take_objection(&judgement->reports[ruling->report - judgement->reports], rule, command);
    } else if (verdicts->completed[rule]) {
        *entry = make_entry(judgement, ruling);
    } else {
        *entry = (struct check_entry){.verdict = VERDICT_SKIP, .summary = text_copy(stopped)};
    }
    entry->id = text_copy(rules[rule].id);
    entry->duration_ns = verdicts->durations_ns[rule];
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
    bool shown[RULE_COUNT] = {0};
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        rulings[rule] = blame_settle(verdicts->judgements, rule);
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
                collect(verdicts, rule, &rulings[rule], settings->command, stopped, &result->check);
            }
        }
    }
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        judgement_clear(&verdicts->judgements[rule]);
    }
}
