/* Chooses the load of a plan's next trial, and its answer. The model leads while it explains the
 * trials; where it cannot, they bisect. No I/O. */
#ifndef WEIR_BENCH_PLAN_SEARCH_H
#define WEIR_BENCH_PLAN_SEARCH_H

#include "bench/plan/trial.h"

struct search_trial {
    double rate_per_s;
    const char *limited_by; /* NULL if it met the SLO */
    bool is_probe;
};

struct search {
    ARRAY_OF(struct search_trial) trials; /* and the probe that overloaded the target */
    double lightest_per_s;
    double max_rate_per_s;
    double predicted_per_s; /* by the latest fit; 0 if it finds no load that holds */
    const char *predicted_limit;
    double margin;
    enum agreement agreement; /* of the latest trial with that fit */
    bool outdid_model;        /* kept by search_add */
};

/* Adds a trial, with what a fit that includes it says. */
void search_add(struct search *search, struct search_trial trial, double predicted_per_s,
                enum agreement agreement);

/* Whether the trials alone decide. */
bool search_is_by_trials(const struct search *search);

/* The lowest load that failed, or NULL. */
const struct search_trial *search_failure(const struct search *search);

/* The highest load that met the SLO and that neither a failure nor the model contradicts; or
 * NAN. */
double search_answer(const struct search *search);

/* The trials at that load or a higher one that met the SLO. */
size_t search_passes(const struct search *search, double rate_per_s);

/* False when the search is over. */
bool search_next(const struct search *search, double *rate_per_s);

#endif
