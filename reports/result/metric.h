/* The figures of a run by name, as --require and `compare --metrics` take them. */
#ifndef WEIR_REPORTS_METRIC_H
#define WEIR_REPORTS_METRIC_H

#include "lib/measure/bench_result.h"

/* A run with its figures, which are costly enough to derive only once. */
struct measured_run {
    const struct bench_run *run;
    struct bench_figures figures;
};

/* Whether it is invalid for a reason other than lag, which cannot be subtracted as lag can. */
bool measured_run_is_unusable(const struct measured_run *measured);

enum metric_unit {
    UNIT_COUNT, /* the one that is kept as an integer */
    UNIT_NUMBER,
    UNIT_SHARE,
    UNIT_MS,
    UNIT_SECONDS,
};

enum metric_trait {
    METRIC_HIGHER_IS_BETTER = 1,
    METRIC_TIMED = 2,     /* a slow harness changes it */
    METRIC_IN_TOKENS = 4, /* it depends on how tokens were counted */
    METRIC_UNDER_SLO = 8,
};

/* A number in struct bench_figures. Its name is "section.key", as in the result file, or just the
 * key. */
struct figure_field {
    const char *section;
    const char *key;
    size_t offset;
    enum metric_unit unit;
    unsigned traits;
};

/* Ends with a NULL key. */
extern const struct figure_field figure_fields[];

enum {
    DISTRIBUTION_COUNT = LATENCY_COUNT + 2
};

/* Each latency, and then the harness's lags in sending and in reading. */
extern const struct figure_field distribution_fields[DISTRIBUTION_COUNT];
struct figure_field outcome_field(enum outcome outcome);
double figure_field_value(const struct figure_field *field, const struct bench_figures *figures);

enum {
    METRIC_NAME_SIZE = 256
};

struct metric {
    struct figure_field field; /* for a statistic, the offset is its distribution's */
    bool is_statistic;
    enum latency latency; /* of a statistic; LATENCY_COUNT for the harness's lags */
    double share;         /* of a statistic: the percentile from 0 to 1, or NAN for the mean */
    /* Of a server's figure; else empty. Such a metric is no statistic, but a gauge has a `share`.
     */
    char server_name[METRIC_NAME_SIZE];
    bool is_gauge;
};

bool metric_parse(const char *name, struct metric *metric, struct error *error);

/* For a name that is written in the code, and so known to be right. */
struct metric metric_named(const char *name);

/* NAN when the run lacks it. Latencies cover ok requests. */
double metric_value(const struct metric *metric, const struct measured_run *measured);

/* The same, with each failed request ranked as infinitely slow. */
double metric_value_with_failures(const struct metric *metric, const struct measured_run *measured);

/* The same, with what could not be measured or confirmed counted against the target, or for it. */
double metric_value_at_worst(const struct metric *metric, const struct measured_run *measured);
double metric_value_at_best(const struct metric *metric, const struct measured_run *measured);

/* How much of a latency's value may be the harness's own lag. 0 for other metrics. */
double metric_lag_ms(const struct metric *metric, const struct measured_run *measured);

/* "12.3 ms", "99.5%", "2,071"; "-" for NAN. */
struct units_text metric_text(enum metric_unit unit, double value);

#endif
