#include "conformance/judges/blame.h"

enum scope {
    ANYWHERE,
    BEFORE_DROPS,   /* anywhere too, and its check is run before the first drop */
    AFTER_A_DROP,   /* it explains only what followed one */
    UNDER_PRESSURE, /* only what came with a full cache, and before any drop */
    NOT_STREAMED,   /* only a plain request, which shows nothing until its end */
};

/* For each symptom, the rules that may explain it, lightest stimulus first. A rule looks no further
 * than its own row. */
static const struct explanation {
    enum symptom symptom;
    enum rule_id rule;
    enum symptom shown; /* as which that rule must have reported it */
    enum scope scope;
} explanations[] = {
    {SYMPTOM_HANG, RULE_HANG_PLAIN, SYMPTOM_HANG, BEFORE_DROPS},
    {SYMPTOM_HANG, RULE_HANG_STREAMED, SYMPTOM_HANG, BEFORE_DROPS},
    {SYMPTOM_HANG, RULE_HANG_CONCURRENT, SYMPTOM_HANG, BEFORE_DROPS},
    {SYMPTOM_HANG, RULE_API_TOKEN_CAPS, SYMPTOM_OWN, NOT_STREAMED},
    {SYMPTOM_HANG, RULE_HANG_KV_PRESSURE, SYMPTOM_HANG, UNDER_PRESSURE},
    {SYMPTOM_HANG, RULE_DISCONNECT_DECODE, SYMPTOM_HANG, AFTER_A_DROP},

    {SYMPTOM_LEFT_OPEN, RULE_HANG_BODY_ENDS, SYMPTOM_OWN},

    {SYMPTOM_FAILED, RULE_HANG_PLAIN, SYMPTOM_FAILED},
    {SYMPTOM_FAILED, RULE_HANG_STREAMED, SYMPTOM_FAILED},
    {SYMPTOM_FAILED, RULE_HANG_CONCURRENT, SYMPTOM_FAILED},
    {SYMPTOM_FAILED, RULE_HANG_KV_PRESSURE, SYMPTOM_FAILED, UNDER_PRESSURE},
    {SYMPTOM_FAILED, RULE_DISCONNECT_DECODE, SYMPTOM_FAILED, AFTER_A_DROP},

    {SYMPTOM_TRUNCATED, RULE_STREAM_ENDING, SYMPTOM_OWN},
    {SYMPTOM_TRUNCATED, RULE_HANG_KV_PRESSURE, SYMPTOM_TRUNCATED, UNDER_PRESSURE},
    {SYMPTOM_TRUNCATED, RULE_DISCONNECT_DECODE, SYMPTOM_TRUNCATED, AFTER_A_DROP},

    {SYMPTOM_ERROR_EVENT, RULE_STREAM_NO_ERROR, SYMPTOM_OWN},
    {SYMPTOM_ERROR_EVENT, RULE_HANG_KV_PRESSURE, SYMPTOM_ERROR_EVENT, UNDER_PRESSURE},
    {SYMPTOM_ERROR_EVENT, RULE_DISCONNECT_DECODE, SYMPTOM_ERROR_EVENT, AFTER_A_DROP},

    {SYMPTOM_MALFORMED, RULE_STREAM_JSON, SYMPTOM_OWN},
    {SYMPTOM_MALFORMED, RULE_STREAM_FRAMING, SYMPTOM_OWN},
    {SYMPTOM_MALFORMED, RULE_STREAM_ENDING, SYMPTOM_OWN},
    {SYMPTOM_MALFORMED, RULE_ORDER_EVENTS, SYMPTOM_OWN},
    {SYMPTOM_MALFORMED, RULE_ORDER_NUMBERING, SYMPTOM_OWN},
    {SYMPTOM_MALFORMED, RULE_ORDER_LIFECYCLE, SYMPTOM_OWN},
    {SYMPTOM_MALFORMED, RULE_ORDER_FINAL_TEXT, SYMPTOM_WRONG_TEXT},
    {SYMPTOM_MALFORMED, RULE_API_SHAPE, SYMPTOM_OWN},
    {SYMPTOM_MALFORMED, RULE_API_DELTA_KIND, SYMPTOM_OWN},
    {SYMPTOM_MALFORMED, RULE_API_USAGE, SYMPTOM_OWN},
    {SYMPTOM_MALFORMED, RULE_API_TOKEN_CAPS, SYMPTOM_OWN},
    {SYMPTOM_MALFORMED, RULE_STREAM_CHARACTERS, SYMPTOM_OWN},

    {SYMPTOM_WRONG_INDEX, RULE_ORDER_EVENTS, SYMPTOM_OWN},
    {SYMPTOM_WRONG_INDEX, RULE_API_SHAPE, SYMPTOM_OWN},
    {SYMPTOM_WRONG_INDEX, RULE_ORDER_INDICES, SYMPTOM_WRONG_INDEX},

    {SYMPTOM_WRONG_TEXT, RULE_ORDER_ALONE, SYMPTOM_WRONG_TEXT, BEFORE_DROPS},
    {SYMPTOM_WRONG_TEXT, RULE_ORDER_ISOLATION, SYMPTOM_OWN, BEFORE_DROPS},
    {SYMPTOM_WRONG_TEXT, RULE_ORDER_UNDER_LOAD, SYMPTOM_WRONG_TEXT, BEFORE_DROPS},
    {SYMPTOM_WRONG_TEXT, RULE_DISCONNECT_DECODE, SYMPTOM_WRONG_TEXT, AFTER_A_DROP},

    {SYMPTOM_TOO_LONG, RULE_ORDER_ALONE, SYMPTOM_WRONG_TEXT},
    {SYMPTOM_TOO_LONG, RULE_API_USAGE, SYMPTOM_TOO_LONG},
    {SYMPTOM_TOO_LONG, RULE_API_TOKEN_CAPS, SYMPTOM_TOO_LONG},

    {SYMPTOM_DISAGREES, RULE_ANSWER_TEMPLATE, SYMPTOM_OWN},
    {SYMPTOM_DISAGREES, RULE_ANSWER_ALONE, SYMPTOM_DISAGREES},
};

static bool is_in_scope(const struct report *report, enum scope scope)
{
    switch (scope) {
    case AFTER_A_DROP:
        return report->after_drop;
    case UNDER_PRESSURE:
        return report->under_pressure && !report->after_drop;
    case NOT_STREAMED:
        return report->is_plain;
    default:
        return true;
    }
}

/* The row after `row`, or the first, that could explain the rule's report; or NULL. */
static const struct explanation *next_row(const struct judgement *judgement, enum symptom symptom,
                                          const struct explanation *row)
{
    const struct report *report = &judgement->reports[symptom];
    for (row = row != NULL ? row + 1 : explanations;
         report->entry.summary != NULL && row < explanations + COUNT_OF(explanations); row++) {
        if (row->symptom == symptom && row->rule == judgement->rule) {
            return NULL;
        }
        if (row->symptom == symptom && is_in_scope(report, row->scope)) {
            return row;
        }
    }
    return NULL;
}

/* A warning explains only a warning. */
static bool explains(const struct report *cause, const struct report *effect)
{
    return cause->entry.verdict == VERDICT_FAIL ||
           (cause->entry.verdict == VERDICT_WARN && effect->entry.verdict == VERDICT_WARN);
}

static const struct explanation *find_explanation(const struct judgement *all,
                                                  const struct judgement *judgement,
                                                  enum symptom symptom)
{
    const struct explanation *row = next_row(judgement, symptom, NULL);
    while (row != NULL &&
           !explains(&all[row->rule].reports[row->shown], &judgement->reports[symptom])) {
        row = next_row(judgement, symptom, row);
    }
    return row;
}

static enum rule_id find_cause(const struct judgement *all, enum rule_id rule, enum symptom symptom)
{
    const struct explanation *row = find_explanation(all, &all[rule], symptom);
    return row != NULL ? find_cause(all, row->rule, row->shown) : rule;
}

bool blame_leaves_failure(const struct judgement *all, const struct judgement *judgement)
{
    bool fails = false;
    for (enum symptom symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
        fails |= judgement->reports[symptom].entry.verdict == VERDICT_FAIL &&
                 find_explanation(all, judgement, symptom) == NULL;
    }
    return fails;
}

bool blame_has_cause(const struct judgement *all, enum symptom symptom)
{
    bool has_cause = false;
    for (const struct explanation *row = explanations; row < explanations + COUNT_OF(explanations);
         row++) {
        has_cause |= row->symptom == symptom && row->scope <= BEFORE_DROPS &&
                     all[row->rule].reports[row->shown].entry.verdict == VERDICT_FAIL;
    }
    return has_cause;
}

bool blame_stays(const struct judgement *all, enum rule_id rule, enum symptom symptom)
{
    return all[rule].reports[symptom].entry.verdict == VERDICT_FAIL &&
           find_explanation(all, &all[rule], symptom) == NULL;
}

struct ruling blame_settle(const struct judgement *all, enum rule_id rule)
{
    struct ruling ruling = {.blamed = RULE_COUNT};
    for (enum symptom symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
        const struct report *report = &all[rule].reports[symptom];
        enum rule_id cause = find_cause(all, rule, symptom);
        enum verdict verdict = report->entry.verdict;
        if (cause != rule && verdict != VERDICT_SKIP) {
            verdict = VERDICT_INCONCLUSIVE;
        }
        /* Among equals, one that points to its cause says more. */
        int lead = verdict_gravity(verdict) - verdict_gravity(ruling.verdict);
        if (report->entry.summary != NULL &&
            (ruling.report == NULL || lead > 0 || (lead == 0 && cause != rule))) {
            ruling = (struct ruling){report, verdict, cause != rule ? cause : RULE_COUNT};
        }
    }
    return ruling;
}

static enum rule_id next_control_for(const struct judgement *all, enum rule_id rule,
                                     enum symptom symptom, const bool *can_run)
{
    const struct explanation *row = find_explanation(all, &all[rule], symptom);
    if (row != NULL) {
        return next_control_for(all, row->rule, row->shown, can_run);
    }
    do {
        row = next_row(&all[rule], symptom, row);
    } while (row != NULL && !can_run[row->rule]);
    return row != NULL ? row->rule : RULE_COUNT;
}

enum rule_id blame_next_control(const struct judgement *all, enum rule_id rule, const bool *can_run)
{
    enum rule_id control = RULE_COUNT;
    for (enum symptom symptom = 0; symptom < SYMPTOM_COUNT && control == RULE_COUNT; symptom++) {
        control = next_control_for(all, rule, symptom, can_run);
    }
    return control;
}

bool blame_is_control_for_drops(enum rule_id rule)
{
    bool is_control = false;
    for (size_t index = 0; index < COUNT_OF(explanations); index++) {
        is_control |= explanations[index].rule == rule && explanations[index].scope == BEFORE_DROPS;
    }
    return is_control;
}
