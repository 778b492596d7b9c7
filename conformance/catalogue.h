/* The rules that Weir judges by. `weir check` and `weir lint` both report under these ids, so an id
 * means the same in both. Each finding of the validator belongs to the rule whose id it gives. */
#ifndef WEIR_CONFORMANCE_CATALOGUE_H
#define WEIR_CONFORMANCE_CATALOGUE_H

#include "lib/client/reply/finding.h"

/* In the order in which `weir check` runs them. Hangs come first, so that a target that wedges by
 * itself is not blamed on something else, and drops come late, because they do the most lasting
 * harm. */
enum rule_id {
    RULE_HANG_STREAMED,
    RULE_HANG_PLAIN,
    RULE_HANG_CONCURRENT,
    RULE_HANG_SEQUENTIAL,
    RULE_HANG_AFTER_REFUSAL,
    RULE_HANG_HEALTH,
    RULE_HANG_SLOW_READER,
    RULE_HANG_KV_PRESSURE,
    RULE_ORDER_ALONE,
    RULE_ORDER_UNDER_LOAD,
    RULE_ORDER_SLOW_READER,
    RULE_ORDER_EVENTS,
    RULE_ORDER_NUMBERING,
    RULE_ORDER_LIFECYCLE,
    RULE_ORDER_FINAL_TEXT,
    RULE_ORDER_ISOLATION,
    RULE_ORDER_INDICES,
    RULE_STREAM_INCREMENTAL,
    RULE_STREAM_FRAMING,
    RULE_STREAM_JSON,
    RULE_STREAM_CHARACTERS,
    RULE_STREAM_ENDING,
    RULE_STREAM_NO_ERROR,
    RULE_HANG_BODY_ENDS,
    RULE_DETERMINISM_GREEDY,
    RULE_DETERMINISM_SEEDED,
    RULE_ANSWER_TEMPLATE,
    RULE_ANSWER_ALONE,
    RULE_ANSWER_UNDER_LOAD,
    RULE_ANSWER_CACHE_HIT,
    RULE_ANSWER_LONG_PROMPT,
    RULE_API_SHAPE,
    RULE_API_DELTA_KIND,
    RULE_API_TOKEN_CAPS,
    RULE_API_FINISH_REASON,
    RULE_API_USAGE,
    RULE_API_ERRORS,
    RULE_API_EMBEDDINGS,
    RULE_API_STOP,
    RULE_API_TOOL_CALLS,
    RULE_API_REASONING,
    RULE_CONNECTION_AFTER_STREAM,
    RULE_CONNECTION_AFTER_REFUSAL,
    RULE_OVERLOAD_BURST,
    RULE_DISCONNECT_DECODE,
    RULE_DISCONNECT_PREFILL,
    RULE_DISCONNECT_QUEUED,
    RULE_DISCONNECT_AT_THE_END,
    RULE_DISCONNECT_CAPACITY,
    RULE_DISCONNECT_ABORT_STREAMED,
    RULE_DISCONNECT_ABORT_PLAIN,
    RULE_DISCONNECT_ABORT_QUEUED,
    RULE_DISCONNECT_SOAK,
    RULE_GATEWAY_BYTES,
    RULE_GATEWAY_DELAY,
    RULE_GATEWAY_DROP,
    RULE_GATEWAY_SILENCE,
    RULE_GATEWAY_FAILURES,
    RULE_GATEWAY_ONCE,
    RULE_EXPLORE_IDLE,
    RULE_EXPLORE_SURVIVES, /* from here to RULE_EXPLORE_PACE, one run of the explorer judges them */
    RULE_EXPLORE_REPLIES,
    RULE_EXPLORE_BYSTANDERS,
    RULE_EXPLORE_TWINS,
    RULE_EXPLORE_OPTIONS,
    RULE_EXPLORE_REPEATS,
    RULE_EXPLORE_PACE,
    RULE_HANG_UNCAPPED, /* it may have to drop its request, and so leave the target busy */
    RULE_COUNT,
};

struct rule {
    const char *id; /* "hang/concurrent" */
    const char *expected;
    const char *usually;  /* the usual causes; a finding gives its own */
    const char *fails_on; /* the faults that prove its check, with commas between; or NULL */
    const char *warns_on;
};

extern const struct rule rules[RULE_COUNT];

/* RULE_COUNT when the finding's id is not in the catalogue. */
enum rule_id rule_of_finding(enum finding finding);

#endif
