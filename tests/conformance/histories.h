/* Histories that are made up, to try judges on with no server and no clock. */
#ifndef WEIR_TESTS_CONFORMANCE_HISTORIES_H
#define WEIR_TESTS_CONFORMANCE_HISTORIES_H

#include "conformance/judges/judges.h"
#include "tests/support/testing.h"

#define MADE_UP_TOKEN_NS (10 * NS_PER_MS)

struct made_up {
    struct target target;
    struct traits traits;
    struct history history;
    int64_t now_ns;
};

/* All zero is a plain subject that is ok, has no text, and is alone in its batch. */
struct sketch {
    struct ask ask;
    bool joins; /* the batch of the one before, and runs beside it */
    enum outcome outcome;
    int http_status;  /* 0: 200, or none where the outcome has no response */
    const char *text; /* each word is a token and an event */
    const char *body; /* of an error status */
    enum finish finish;
    int64_t usage; /* of output; 0 gives none */
};

/* Of a chat server with 8 slots and no limit on its context. */
struct made_up *made_up_create(enum rule_id rule);
void made_up_destroy(struct made_up *made_up);

/* The caller may change the record further, also through these. */
struct record *made_up_add(struct made_up *made_up, struct sketch sketch);
struct call_status *status_of(struct record *record);
struct reply_facts *facts_of(struct record *record);
void add_finding(struct record *record, enum finding finding);

/* Adds a confirmed reference. */
void made_up_reference(struct made_up *made_up, struct ask question, const char *text);

/* The gravest report of that judge has this verdict, and `part` in its summary. A judge that says
 * nothing counts as passing. */
#define assert_judged(made_up, judge, verdict, part) \
    check_judged((made_up), (judge), (verdict), (part), __FILE__, __LINE__)
void check_judged(const struct made_up *made_up, judge_function *judge, enum verdict verdict,
                  const char *part, const char *file, int line);

#endif
