/* The regression gate: are the new results worse than the base ones? */
#ifndef WEIR_REPORTS_COMPARE_H
#define WEIR_REPORTS_COMPARE_H

#include "reports/result/result_set.h"

#define COMPARE_DEFAULT_TOLERANCE 0.05
/* Less than a frame of a display, and about what a busy machine adds to any request. */
#define COMPARE_DEFAULT_FLOOR_NS INT64_C(5000000)
#define COMPARE_DEFAULT_RATE "output_tokens_per_s"
#define COMPARE_DEFAULT_DELAY "ttft.p50"
#define COMPARE_DEFAULT_PACE "tpot.p50"
#define COMPARE_DEFAULT_METRICS \
    COMPARE_DEFAULT_RATE "," COMPARE_DEFAULT_DELAY "," COMPARE_DEFAULT_PACE

struct compare_side {
    const char *name;
    struct result_set set; /* of at least one result, and no shard */
};

struct compare_request {
    struct compare_side base;
    struct compare_side new;
    double tolerance;
    struct text_list metrics; /* empty for the defaults; the error rate is always added */
    int64_t floor_ns;         /* a latency may rise by this much, whatever share of it that is */
    bool is_paired; /* each side's run i was made beside the other's, and more may follow */
};

/* NULL when the two sides cannot be compared. */
struct result *compare_results(const struct compare_request *request, struct error *error);

/* One for each kind that can be compared: fills in `result`. */
bool compare_benches(const struct compare_request *request, struct result *result,
                     struct error *error);
void compare_checks(const struct compare_request *request, struct result *result);

#endif
