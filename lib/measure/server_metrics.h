/* What servers said of themselves during a run: a named series for each metric of each page, all
 * sampled at the same moments. Figures over all pages are derived from them. */
#ifndef WEIR_MEASURE_SERVER_METRICS_H
#define WEIR_MEASURE_SERVER_METRICS_H

#include "lib/base/text.h"
#include "lib/client/target/gauges.h"

struct server_series {
    char *page; /* its URL; NULL in a file of the first release, which has only sums */
    char *name; /* a page_value_name, or the server's own name for a metric that was asked for */
    bool is_counter;         /* its values are the rise since the run began, through any restart */
    ARRAY_OF(double) values; /* one for each moment; NAN where the page gave none */
};

/* All zero is empty. */
struct server_metrics {
    ARRAY_OF(int64_t) at_ns;
    ARRAY_OF(struct server_series) series;
    /* Pages that several replicas answered for. They have no series. */
    struct text_list balanced_pages;
    struct text_list unread_pages; /* that the user named, and that never gave a metric */
};

void server_metrics_free(struct server_metrics *metrics);

/* Finds the series, or adds one that has no values so far. It lasts until the next is added. */
struct server_series *server_metrics_series(struct server_metrics *metrics, const char *page,
                                            const char *name, bool is_counter);

/* Starts a sample, in which every series has NAN. */
void server_metrics_add_moment(struct server_metrics *metrics, int64_t at_ns);

/* Keeps every other sample. */
void server_metrics_thin_out(struct server_metrics *metrics);

void server_metrics_mark_balanced(struct server_metrics *metrics, const char *page);

/* The first series of that name; or NULL. */
const struct server_series *server_metrics_find(const struct server_metrics *metrics,
                                                const char *name);

/* A gauge at one moment, over the pages that gave it: the fullest for kv_usage, else the sum. */
double server_metrics_gauge_at(const struct server_metrics *metrics, const char *name,
                               size_t moment);

/* A statistic of that over the run: the percentile `share`, or the mean if that is NAN. */
double server_metrics_gauge(const struct server_metrics *metrics, const char *name, double share);

/* By how much a counter rose, over all pages. */
double server_metrics_rise(const struct server_metrics *metrics, const char *name);

/* The rise of one counter over that of another. All these give NAN for what no page had. */
double server_metrics_ratio(const struct server_metrics *metrics, enum page_value part,
                            enum page_value whole);

#endif
