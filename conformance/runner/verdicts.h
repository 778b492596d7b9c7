/* From the judgements of a run to the entries of its result. */
#ifndef WEIR_CONFORMANCE_RUNNER_VERDICTS_H
#define WEIR_CONFORMANCE_RUNNER_VERDICTS_H

#include "conformance/explore/explorer.h"
#include "conformance/settings.h"
#include "reports/result/result.h"

struct verdicts {
    struct judgement judgements[RULE_COUNT];
    struct findings findings; /* of exploring */
    bool completed[RULE_COUNT];
    int64_t durations_ns[RULE_COUNT];
    enum rule_id stopped_by; /* whose failure ended the run; or RULE_COUNT */
};

/* Shows each failure and warning on the console, once it is known that its rule keeps the blame. */
void verdicts_announce(struct verdicts *verdicts, const struct check_settings *settings);

/* Adds an entry for each chosen check, and for any other that takes the blame for one of them.
 * `stopped` is why those that are not completed are not. Takes the judgements' reports. */
void verdicts_collect(struct verdicts *verdicts, const struct check_settings *settings,
                      const char *stopped, struct result *result);

#endif
