/* The rules that a reply can break, and how much each matters. bench, check and lint all judge by
 * this one table. */
#ifndef WEIR_CLIENT_FINDING_H
#define WEIR_CLIENT_FINDING_H

#include <stdbool.h>

enum finding {
    FINDING_NOT_SSE,
    FINDING_INVALID_UTF8,
    FINDING_BAD_JSON,
    FINDING_BAD_SHAPE,
    FINDING_OVERSIZED,
    FINDING_RUNAWAY,
    FINDING_TEXT_AFTER_FINISH,
    FINDING_FINISH_CHANGED,
    FINDING_DATA_AFTER_DONE,
    FINDING_BAD_CHOICE_INDEX,
    FINDING_BAD_TOOL_INDEX,
    FINDING_WRONG_ROLE,
    FINDING_WRONG_USAGE_SUM,
    FINDING_ERROR_EVENT,
    FINDING_NO_FINISH,
    FINDING_NO_DONE,
    FINDING_UNSTEADY_ID,
    FINDING_WRONG_OBJECT,
    FINDING_UNKNOWN_FINISH_REASON,
    FINDING_CONTENT_ARRAY,
    FINDING_OFFSET_GOES_BACK,
    FINDING_INCOMPLETE_CALL,
    FINDING_CALL_REPEATS,
    FINDING_NO_ARGUMENTS,
    FINDING_BYTE_ORDER_MARK,
    FINDING_EMPTY_EVENT,
    FINDING_ERROR_FIELD,
    FINDING_UNENDED_EVENT,
    FINDING_UNREAD_CHUNK,
    FINDING_UNREAD_LINE,

    /* Only where a dialect `has_typed_events`. */
    FINDING_BAD_NUMBERING, /* and it `numbers_events` */
    FINDING_NO_NUMBERING,  /* likewise */
    FINDING_BAD_LIFECYCLE,
    FINDING_LOOSE_LIFECYCLE,
    FINDING_WRONG_DELTA_KIND,
    FINDING_WRONG_EVENT_NAME,
    FINDING_FINAL_TEXT_DIFFERS,   /* and it `repeats_text` */
    FINDING_FINAL_OUTPUT_DIFFERS, /* likewise */
    FINDING_WRONG_CAP_ENDING,
    FINDING_COUNT,
};

enum finding_grade {
    FINDING_WARNS, /* the request can still be ok */
    FINDING_FAILS,
};

struct finding_rule {
    const char *id; /* of its rule in the catalogue, which several findings may share */
    enum finding_grade grade;
    const char *expected;
    const char *usually; /* the usual causes */
    bool spares_answer;  /* it fails its rule, but the answer is whole, so the request is ok */
};

extern const struct finding_rule finding_rules[FINDING_COUNT];

#endif
