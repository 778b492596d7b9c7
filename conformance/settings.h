/* What the user asked of a run. */
#ifndef WEIR_CONFORMANCE_SETTINGS_H
#define WEIR_CONFORMANCE_SETTINGS_H

#include "conformance/scenario/scenario.h"
#include "lib/base/text.h"

#include <stdint.h>

struct check_settings {
    struct text_list only; /* prefixes of ids; none means every check */
    struct text_list skip;
    bool require_determinism;
    int64_t soak_ns;
    int32_t max_streams;          /* the most requests that are sent together */
    int32_t max_streams_by_files; /* that the limit on open files leaves room for */
    int32_t long_tokens; /* of a long prompt or answer; 0 sizes them from the target's speed */
    const struct target *reference; /* that scores answers; or NULL */
    double min_agreement;
    bool gateway;
    int64_t silence_ns;    /* that a gateway must sit through */
    int64_t explore_ns;    /* for how long to try generated scenarios */
    bool explores_briefly; /* it ends sooner, on a default amount of scenarios or tokens */
    int64_t seed;
    int64_t idle_ns;
    int64_t token_budget;            /* of the whole run; 0 is none */
    const struct scenario *replayed; /* in place of the checks; or NULL */
    struct launch *launch;           /* that can start the target again; or NULL */
    const char *command;             /* reaches the target again with these settings */
};

#endif
