/* What `plan` found. A figure that it did not find, or was not asked for, is NAN. */
#ifndef WEIR_REPORTS_PLAN_RESULT_H
#define WEIR_REPORTS_PLAN_RESULT_H

#include "lib/measure/bench_result.h"

enum plan_ending {
    PLAN_BRACKETED,
    PLAN_NO_LOAD_MEETS_SLO,
    PLAN_HARNESS_GAVE_OUT, /* the capacity is only a lower bound */
    PLAN_REACHED_LIMIT,    /* of rate or of time; only a lower bound */
    PLAN_INTERRUPTED,
    PLAN_TARGET_FAILED, /* it died or wedged, and did not recover */
    PLAN_UNMEASURED, /* requests could not be held to the SLO; the result's invalid reasons say why
                      */
    PLAN_ENDING_COUNT,
};

/* One open-loop trial. */
struct plan_point {
    struct bench_run run;
    bool met;
    bool confirmation; /* a second, longer trial of the winner */
    char *limited_by;  /* unless met: a latency's name, "errors", "backlog", "harness" or
                          "unmeasured" */
};

struct plan_result {
    enum plan_ending ending;
    struct slo slo;
    double attainment;
    ARRAY_OF(struct plan_point) points; /* in the order run */

    double requests_per_s;         /* the highest load that was confirmed */
    double failing_requests_per_s; /* the lowest that failed */
    double concurrency;            /* mean open streams at the capacity */
    double output_tokens_per_s;
    double input_tokens_per_s;
    char *limited_by;

    double demand_per_s;
    double headroom; /* the share of each replica's capacity that is left unused */
    double replicas;
    double gpus_per_replica;
    double gpus;
    double gpu_hour_price;
    double cost_per_million_output_tokens;
    double cost_per_million_tokens; /* input and output together */
};

/* The last trial that met the SLO at `requests_per_s`, or NULL. */
const struct plan_point *plan_result_capacity_point(const struct plan_result *plan);

/* Fills in what follows from that trial and from the demand, headroom, GPUs and price: the
 * concurrency, the token rates, the fleet and the costs. */
void plan_result_derive(struct plan_result *plan);

#endif
