/* The scenario of a fixed check's failure, read back from its history: what was sent, when, and
 * what each client did. */
#ifndef WEIR_CONFORMANCE_SCENARIO_CAPTURE_H
#define WEIR_CONFORMANCE_SCENARIO_CAPTURE_H

#include "conformance/judges/history.h"
#include "conformance/scenario/scenario.h"

enum capture_extent {
    CAPTURE_CAUSE,   /* only the request that is taken to have done the harm */
    CAPTURE_COMPANY, /* and those that were open with it */
    CAPTURE_ALL,     /* all that led up to the failure */
    CAPTURE_EXTENT_COUNT,
};

/* `culprit` is the request that shows the failure, or NULL. The caller frees the scenario, which
 * has no steps if the history has no request. */
struct scenario capture_failure(const struct history *history, const struct record *culprit,
                                enum symptom symptom, enum capture_extent extent);

#endif
