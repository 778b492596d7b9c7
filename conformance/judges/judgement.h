/* What the judges of one rule have found. For each symptom the gravest report stands, and among
 * equals the first, so a judge may end with verdict_pass whatever came before. */
#ifndef WEIR_CONFORMANCE_JUDGES_JUDGEMENT_H
#define WEIR_CONFORMANCE_JUDGES_JUDGEMENT_H

#include "conformance/judges/history.h"
#include "reports/result/check_result.h"

struct report {
    struct check_entry entry; /* has no summary until something is reported */
    int32_t occurrences;      /* of that verdict */
    /* Of its culprit, if it has one. */
    enum rule_id seen_in;
    int32_t number;
    bool after_drop; /* a client had left by then, in the same check */
    bool under_pressure;
    bool is_plain;
    bool is_captured;  /* it has been given its scenario, if it can have one */
    bool is_announced; /* on the console */
};

struct judgement {
    enum rule_id rule;
    const struct target *target; /* whose secrets are kept out of the evidence */
    struct report reports[SYMPTOM_COUNT];
    struct report *latest; /* NULL unless the latest report stands */
    int32_t replies;       /* that the rule applied to */
    bool suspects;         /* something was seen that more requests might prove */
};

/* `culprit`, unless NULL, gives the evidence its request, wire excerpt and timeline. */
PRINTF_LIKE(5, 6)
void verdict_give(struct judgement *judgement, enum verdict verdict, enum symptom symptom,
                  const struct record *culprit, const char *format, ...);

#define verdict_pass(judgement, ...) \
    verdict_give((judgement), VERDICT_PASS, SYMPTOM_OWN, NULL, __VA_ARGS__)
#define verdict_skip(judgement, ...) \
    verdict_give((judgement), VERDICT_SKIP, SYMPTOM_OWN, NULL, __VA_ARGS__)
#define verdict_inconclusive(judgement, ...) \
    verdict_give((judgement), VERDICT_INCONCLUSIVE, SYMPTOM_OWN, NULL, __VA_ARGS__)
#define verdict_warn(judgement, culprit, ...) \
    verdict_give((judgement), VERDICT_WARN, SYMPTOM_OWN, (culprit), __VA_ARGS__)
#define verdict_fail(judgement, culprit, ...) \
    verdict_give((judgement), VERDICT_FAIL, SYMPTOM_OWN, (culprit), __VA_ARGS__)

/* Fails for the way in which `culprit` ended, which another rule may explain. */
#define verdict_fail_by_outcome(judgement, culprit, ...) \
    verdict_give((judgement), VERDICT_FAIL, record_symptom(culprit), (culprit), __VA_ARGS__)

/* Reports a finding of the validator at its own grade, with its own explanation. */
void verdict_of_finding(struct judgement *judgement, enum symptom symptom,
                        const struct record *record, const struct reply_finding *finding);

/* Gives the latest verdict these in place of its rule's. */
void verdict_explain(struct judgement *judgement, const char *expected, const char *usually);

/* Adds a line to the evidence of the latest report, if that one stands. */
PRINTF_LIKE(2, 3) void verdict_observe(struct judgement *judgement, const char *format, ...);

/* Adds a line that quotes `text`, from a little before `offset`. */
void verdict_quote(struct judgement *judgement, const char *label, const char *text, size_t offset);

/* Pass, skip, inconclusive, warn and fail rise from 0. */
int verdict_gravity(enum verdict verdict);

/* Before any blame is moved. NULL when nothing was reported. */
struct report *judgement_gravest(struct judgement *judgement);
bool judgement_fails(const struct judgement *judgement);

/* Moves each warning or failure of `from` that is graver than what `into` has. */
void judgement_take_objections(struct judgement *into, struct judgement *from);

/* Takes back every report. */
void judgement_clear(struct judgement *judgement);

#endif
