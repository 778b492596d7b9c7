/* How an axis maps values to places, and where its round ticks are. */
#ifndef WEIR_REPORTS_SCALE_H
#define WEIR_REPORTS_SCALE_H

#include "lib/base/units.h"
#include "reports/describe/chart.h"

enum {
    SCALE_MAX_TICKS = 12
};

struct scale {
    bool is_log;
    double low;
    double high;
    double divisor;   /* from the axis's unit to the one shown */
    const char *unit; /* the one shown, or NULL when the label has it */
    double ticks[SCALE_MAX_TICKS];
    size_t tick_count;
};

/* Covers the chart's points and rules on that axis. */
struct scale scale_for(const struct chart *chart, const struct chart_axis *axis);

/* From 0 at the low end to 100 at the high end. */
double scale_percent(const struct scale *scale, double value);
struct units_text scale_tick_text(const struct scale *scale, double value);

#endif
