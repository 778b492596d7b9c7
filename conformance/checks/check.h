/* A check is a row: a rule of the catalogue, a stimulus that records a history, and a judge of that
 * history. A stimulus gives no verdict, and a judge sends nothing. */
#ifndef WEIR_CONFORMANCE_CHECKS_CHECK_H
#define WEIR_CONFORMANCE_CHECKS_CHECK_H

#include "conformance/judges/judges.h"
#include "conformance/probes/asks.h"
#include "conformance/probes/concurrency.h"
#include "conformance/probes/waiting.h"

/* What a check cannot run without. */
enum need {
    /* Of the API. */
    NEEDS_TEXT = 1 << 0,
    NEEDS_FINISH = 1 << 1, /* a finish reason, and usage */
    NEEDS_REASONING = 1 << 2,
    NEEDS_TYPED_EVENTS = 1 << 3,
    NEEDS_REPEATED_TEXT = 1 << 4,
    NEEDS_OPTIONAL_CAP = 1 << 5,
    NEEDS_OTHER_ROUTES = 1 << 6, /* OpenAI's, beside the target's own */
    /* Of the target. */
    NEEDS_STREAMS = 1 << 7,
    NEEDS_PLAIN = 1 << 8,
    NEEDS_PAIRS = 1 << 9,
    /* Of the run. */
    NEEDS_HTTP1 = 1 << 10,
    NEEDS_UPSTREAM = 1 << 11,
    NEEDS_SOAK = 1 << 12,
    NEEDS_IDLE = 1 << 13,
    NEEDS_EXPLORING = 1 << 14, /* the explorer is its stimulus and its judge */
    NEEDS_REFERENCE = 1 << 15,
};

struct check {
    enum rule_id rule;
    void (*stimulus)(struct check_context *check);
    judge_function *judge; /* NULL where the rules for single replies say it all */
    unsigned needs;
    unsigned features;   /* a bit for each that the target must take */
    bool is_serial;      /* it never has two requests open, so pairs need not be tried first */
    bool has_bystanders; /* of drops: the controls for their harm are run first */
};

/* Each ends with a row that has no stimulus and no needs. */
extern const struct check hang_checks[];
extern const struct check pressure_checks[];
extern const struct check order_checks[];
extern const struct check stream_checks[];
extern const struct check answer_checks[];
extern const struct check api_checks[];
extern const struct check feature_checks[];
extern const struct check connection_checks[];
extern const struct check disconnect_checks[];
extern const struct check abort_checks[];
extern const struct check gateway_checks[];
extern const struct check explore_checks[];

/* NULL for a rule that has no row, which a test forbids. */
const struct check *check_for(enum rule_id rule);

#endif
