/* The judges that hold for any scenario. Like all judges they send nothing. What they find is only
 * a suspicion, until explore/ has seen it again on replay and not in a control. */
#ifndef WEIR_CONFORMANCE_JUDGES_ANOMALIES_H
#define WEIR_CONFORMANCE_JUDGES_ANOMALIES_H

#include "conformance/judges/judgement.h"
#include "conformance/scenario/scenario.h"

/* A scenario, and what came of it. */
struct playback {
    const struct scenario *scenario;
    const struct history *history;
    const struct record **records; /* of each step, the first copy; NULL if it was not sent */
    int32_t timed_step;            /* one that is plain enough for its pace to count; or 0 */
    bool is_relayed;               /* Weir's upstream answered, which honours no option */
};

/* How well a near tie between two tokens would explain it, from best to not at all. */
enum strength {
    STRENGTH_NONE,        /* the logprobs show that it was one */
    STRENGTH_LATE,        /* other words, from some point on */
    STRENGTH_FIRST_TOKEN, /* other words, from the start */
    STRENGTH_STRUCTURAL,  /* text was lost, added or moved, with the rest intact */
    STRENGTH_GROSS,       /* no text, one token over and over, or a very unlikely one */
    STRENGTH_PLAIN,       /* it has nothing to do with the choice of tokens */
};

struct anomaly {
    enum claim claim;
    const char *detail; /* as in a scenario's failure, and static; never NULL */
    int32_t step;
    int32_t other;
    enum symptom symptom;
    enum rule_id fixed_rule; /* the check that looks for the same; or RULE_COUNT */
    enum strength strength;
    bool only_warns;
    const struct promise *promise; /* or NULL */
    const struct record *record;   /* these last as long as the history */
    const struct reply_finding *finding;
    struct description what; /* "got HTTP 500" */
    char *expected;          /* two texts to quote, or NULL */
    char *actual;
    size_t offset; /* at which they part */
};

enum {
    MAX_PROMISES = 48
};

struct anomalies {
    ARRAY_OF(struct anomaly) all;
    int32_t kept_by[MAX_PROMISES]; /* for each promise, a step that was seen to keep it; or 0 */
};

/* The gravest come first. */
void anomalies_find(const struct playback *playback, struct anomalies *anomalies);
void anomalies_free(struct anomalies *anomalies);

/* Reports it under the judgement's rule, with its evidence. */
void anomaly_report(const struct anomaly *anomaly, struct judgement *judgement);

/* One reply, with all that it takes to judge it. */
struct exchange_view {
    const struct step *step;
    int32_t number; /* of that step */
    const struct record *record;
    const cJSON *body;          /* as it was sent; NULL if that is not JSON */
    const struct record *other; /* that the step relates to, if it is ok; else NULL */
    const cJSON *other_body;
    const struct dialect *dialect;
};

PRINTF_LIKE(5, 6)
struct anomaly *anomalies_add(struct anomalies *anomalies, const struct exchange_view *view,
                              enum claim claim, const char *detail, const char *format, ...);

/* The member of the body that holds a feature; or NULL. */
const cJSON *view_member(const struct exchange_view *view, enum feature feature);

/* Where the first of the request's stop strings is in `text`; or NULL. */
const char *view_find_stop(const struct exchange_view *view, const char *text);

/* Whether the request leaves the choice of tokens to chance, or to a seed. */
bool view_samples(const struct exchange_view *view);

/* Holds the answer to the step's relation. */
void judge_relation(const struct exchange_view *view, struct anomalies *anomalies);

/* How the first choice's text and reasoning depart from the other's. */
enum strength view_departure(const struct exchange_view *view);

#endif
