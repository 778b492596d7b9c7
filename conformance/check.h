/* A check is a row: a rule, a stimulus, a judge, and the faults that must trip it. Each group of
 * them is one file in groups/. */
#ifndef WEIR_CONFORMANCE_CHECK_H
#define WEIR_CONFORMANCE_CHECK_H

#include "reports/result/check_result.h"

struct check_context;
struct probe;

/* What a check cannot run without. */
enum need {
    NEEDS_TEXT = 1 << 0,   /* an API that generates */
    NEEDS_OPENAI = 1 << 1, /* chat or completions */
    NEEDS_CHAT = 1 << 2,
    NEEDS_STREAMS = 1 << 3,
    NEEDS_PLAIN = 1 << 4,
    NEEDS_CONCURRENCY = 1 << 5, /* lost when two requests at once have been seen to fail */
    NEEDS_UPSTREAM = 1 << 6,
    NEEDS_SOAK = 1 << 7,
    NEEDS_HTTP1 = 1 << 8,
};

#define FINDING_BIT(finding) (UINT64_C(1) << (finding))

struct check {
    const char *id;
    const char *expected;
    const char *usually;
    const char *fails_on; /* names of faults, with commas between; or NULL */
    const char *warns_on;
    unsigned needs;
    /* After it, a target that goes on refusing has failed to recover, and is not merely busy. */
    bool must_recover;

    void (*perform)(struct check_context *check);

    /* A check may also watch the ordinary requests of every other check, so that a rare fault has
     * the whole run to show itself in, and is blamed on the rule that it breaks. `watch` returns
     * whether the rule applied. `findings` are those of the validator that the check answers for.
     */
    bool (*watch)(struct check_context *check, const struct probe *probe);
    uint64_t findings;
};

/* Each ends with a row that has no id. */
extern const struct check hang_checks[];
extern const struct check pressure_checks[];
extern const struct check order_checks[];
extern const struct check isolation_checks[];
extern const struct check index_checks[];
extern const struct check stream_checks[];
extern const struct check body_checks[];
extern const struct check api_checks[];
extern const struct check error_checks[];
extern const struct check feature_checks[];
extern const struct check connection_checks[];
extern const struct check determinism_checks[];
extern const struct check overload_checks[];
extern const struct check disconnect_checks[];
extern const struct check capacity_checks[];
extern const struct check abort_checks[];
extern const struct check uncapped_checks[];
extern const struct check soak_checks[];
extern const struct check gateway_checks[];

/* Every check, in the order in which they run; NULL past the last. */
const struct check *check_at(size_t index);

#endif
