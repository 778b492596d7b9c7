/* Tries generated scenarios, and turns what they show into findings. */
#ifndef WEIR_CONFORMANCE_EXPLORE_EXPLORER_H
#define WEIR_CONFORMANCE_EXPLORE_EXPLORER_H

#include "conformance/judges/anomalies.h"

struct check_context;

/* A fault that was confirmed. Its entry has its id, its trigger and its reproducers. */
struct rule_finding {
    enum rule_id rule;
    struct check_entry entry;
};

struct findings {
    ARRAY_OF(struct rule_finding) all;
};

/* Gives each rule of exploring its judgement in `all`, unless it has findings. It stops the run if
 * the target stays down. */
void explore(struct check_context *check, struct judgement *all, struct findings *findings);

#endif
