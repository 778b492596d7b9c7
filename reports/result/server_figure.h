/* The figures that follow from the servers' own metrics, by the names that --require takes. */
#ifndef WEIR_REPORTS_SERVER_FIGURE_H
#define WEIR_REPORTS_SERVER_FIGURE_H

#include "reports/result/metric.h"

#define SERVER_SECTION "server"

enum server_figure_kind {
    SERVER_GAUGE, /* it takes a statistic, such as .max */
    SERVER_RISE,  /* of a counter */
    SERVER_RATIO, /* of two such rises */
};

struct server_figure {
    const char *name;
    enum server_figure_kind kind;
    enum metric_unit unit;
    enum page_value part; /* of a ratio */
    enum page_value whole;
    unsigned traits;
};

/* Those that every kind of server has a metric for. Ends with a NULL name. */
extern const struct server_figure server_figures[];

/* One of those; or else a metric by the server's own name, which the figure borrows. */
struct server_figure server_figure_named(const char *name, bool is_gauge);

bool server_figure_is_weirs(const char *name); /* one of `server_figures` */

/* Whether `name` is written as a server names its metrics, and so is no slip for one of Weir's. */
bool server_figure_is_own_name(const char *name);

/* `share` is a gauge's percentile, or NAN for its mean. NAN if no page had it. */
double server_figure_value(const struct server_figure *figure, const struct server_metrics *metrics,
                           double share);

/* All that a run has: a growable array, which borrows from it. Free `items`. */
struct server_figure_list {
    struct server_figure *items;
    size_t count;
    size_t capacity;
};

struct server_figure_list server_figures_of(const struct server_metrics *metrics);

#endif
