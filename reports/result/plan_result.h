/* What `plan` found. A figure that it did not find, or was not asked for, is NAN. */
#ifndef WEIR_REPORTS_PLAN_RESULT_H
#define WEIR_REPORTS_PLAN_RESULT_H

#include "lib/measure/bench_result.h"
#include "reports/result/server_model.h"

enum plan_ending {
    PLAN_BRACKETED,
    PLAN_NO_LOAD_MEETS_SLO,
    PLAN_HARNESS_GAVE_OUT, /* the capacity is only a lower bound */
    PLAN_REACHED_LIMIT,    /* of rate or of time; only a lower bound */
    PLAN_INTERRUPTED,
    PLAN_TARGET_FAILED, /* it died or wedged, and did not recover */
    PLAN_UNMEASURED,    /* the result's invalid reasons say why the SLO could not be judged */
    PLAN_PREDICTED,     /* from a saved model, with no trial */
    PLAN_ENDING_COUNT,
};

enum plan_percentile {
    PERCENTILE_50,
    PERCENTILE_95,
    PERCENTILE_OF_GOAL, /* the plan's attainment */
    PERCENTILE_COUNT,
};

double plan_percentile_share(enum plan_percentile percentile, double attainment);

/* What a model predicts for one load. LATENCY_ITL is a request's longest gap. */
struct forecast {
    double requests_per_s; /* not above 0 where there is no forecast */
    double attainment;
    double concurrency;
    double latency_ms[LATENCY_COUNT][PERCENTILE_COUNT];
};

/* One open-loop run. Its rate is the mean of the whole workload, of which it sent a stretch. */
struct plan_point {
    struct bench_run run;
    bool met;
    bool confirmation; /* the answer rests on it */
    bool probe;        /* too short to show anything but overload */
    char *limited_by;  /* unless met: a latency's name, "errors", "backlog", "harness" or
                          "unmeasured" */
    /* Below the plan's where the rest of a trace makes up for this stretch; else NAN or equal. */
    double needed_attainment;
    double trace_from_s;       /* where in the trace the stretch starts */
    struct forecast predicted; /* before it ran */
    bool agreed;               /* with that */
};

/* A part of a trace, in its own time, and what it needs at the demand. */
struct plan_period {
    double from_s;
    double to_s;
    double requests_per_s;
    double replicas;
};

struct plan_result {
    enum plan_ending ending;
    struct slo slo;
    double attainment;
    ARRAY_OF(struct plan_point) points; /* in the order run */

    double requests_per_s;         /* the load that was confirmed */
    double failing_requests_per_s; /* the lowest that failed */
    double speed;                  /* of a trace, at the capacity */
    double concurrency;            /* mean open streams at the capacity */
    double output_tokens_per_s;
    double input_tokens_per_s;
    char *limited_by;

    /* The whole workload, as the target counts it. */
    double trace_requests_per_s;
    double mean_input_tokens;
    double mean_output_tokens;

    bool has_model;
    struct server_model model;
    double predicted_requests_per_s; /* the model's capacity, uncorrected */
    bool by_trials;                  /* the model could not explain the trials, so they decided */
    ARRAY_OF(struct forecast) curve; /* one replica, by rising load */

    double demand_per_s;
    double headroom; /* the share of each replica's capacity that is left unused */
    char *routing;   /* of a simulated fleet; NULL where the replicas come from a division */
    bool replicas_given;
    double replicas;
    struct forecast at_demand;
    ARRAY_OF(struct plan_period) periods;
    double gpus_per_replica;
    double gpus;
    double gpu_hour_price;
    double cost_per_million_output_tokens;
    double cost_per_million_tokens; /* input and output together */
};

/* With every figure NAN. */
struct plan_result plan_result_empty(void);
void plan_result_free(struct plan_result *plan);

/* The last trial that met the SLO at `requests_per_s`, or NULL. */
const struct plan_point *plan_result_capacity_point(const struct plan_result *plan);

/* Fills in what follows from the capacity and from the demand, headroom, GPUs and price: the speed,
 * the concurrency, the token rates, the fleet and the costs. */
void plan_result_derive(struct plan_result *plan);

#endif
