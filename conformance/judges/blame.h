/* Which rule answers for a symptom that several checks can run into. The one with the lightest
 * stimulus that shows it does, and the others are inconclusive. The checks that decide this are run
 * whether or not they were chosen, so the choice changes no verdict. */
#ifndef WEIR_CONFORMANCE_JUDGES_BLAME_H
#define WEIR_CONFORMANCE_JUDGES_BLAME_H

#include "conformance/judges/judgement.h"

/* What stands of a rule's reports. */
struct ruling {
    const struct report *report; /* the gravest; NULL when nothing was reported */
    enum verdict verdict;        /* inconclusive, where it objected to what another explains */
    enum rule_id blamed;         /* that other rule; or RULE_COUNT */
};

/* `all` has a judgement for each rule. */
struct ruling blame_settle(const struct judgement *all, enum rule_id rule);

/* Whether `judgement`, which need not be one of them, has a failure that none explains. */
bool blame_leaves_failure(const struct judgement *all, const struct judgement *judgement);

/* Whether a rule has failed for that symptom in ordinary requests, with no pressure and no drop. */
bool blame_has_cause(const struct judgement *all, enum symptom symptom);

/* Whether the rule fails for that symptom, and no other explains it. */
bool blame_stays(const struct judgement *all, enum rule_id rule, enum symptom symptom);

/* The next check that could explain a report of `rule`, among those that `can_run`; or RULE_COUNT.
 */
enum rule_id blame_next_control(const struct judgement *all, enum rule_id rule,
                                const bool *can_run);

/* Whether the rule's check shows how requests fare when no client leaves. It must run before any
 * does, since a drop may do lasting harm. */
bool blame_is_control_for_drops(enum rule_id rule);

#endif
