/* A 429 or 503 is a legal answer, but no evidence. Shedding our own load is told apart from a rate
 * limit, which rejects requests even while none is being served, and so starves a check. */
#ifndef WEIR_CONFORMANCE_JUDGES_REJECTIONS_H
#define WEIR_CONFORMANCE_JUDGES_REJECTIONS_H

#include "conformance/judges/history.h"

struct rejections {
    int32_t sent;
    int32_t rejected;
    int32_t while_idle; /* no request of ours was being served; retried ones count here too */
    const struct record *first;
};

struct rejections rejections_of(const struct history *history);
bool rejections_are_most(const struct rejections *rejections);

/* Whether they kept most of the check's stimulus from the target. */
bool rejections_starve(const struct rejections *rejections);

/* "3 of 4 requests were refused: HTTP 429". The caller frees it. */
char *rejections_describe(const struct rejections *rejections);

/* Whether the target ended up refusing us, and not everybody: for a key, a credit or a quota. */
bool rejections_shut_us_out(const struct history *history);

#endif
