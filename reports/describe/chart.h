/* A chart as data. Scales, ticks and colours are left to the renderer. */
#ifndef WEIR_REPORTS_CHART_H
#define WEIR_REPORTS_CHART_H

#include "lib/base/text.h"

enum ink {
    INK_FIRST, /* and those after it tell series apart, with no meaning of their own */
    INK_SECOND,
    INK_THIRD,
    INK_FOURTH,
    INK_PLAIN_COUNT = 8,
    INK_GOOD = INK_PLAIN_COUNT,
    INK_WARN,
    INK_BAD,
    INK_MUTED,
    INK_FAINT,
};

enum mark {
    MARK_LINE,
    MARK_AREA,
    MARK_DOTS,
    MARK_DOTTED_LINE, /* a line with a dot on each point */
    MARK_BARS,        /* from x to x_end, as high as y */
    MARK_SPANS,       /* from x to x_end, in row y */
};

struct chart_point {
    double x;
    double y;
    double x_end;
};

struct chart_series {
    char *name; /* NULL keeps it out of the legend */
    enum mark mark;
    enum ink ink;
    ARRAY_OF(struct chart_point) points;
    struct text_list labels; /* none, or one for each point */
};

enum axis_unit {
    AXIS_PLAIN,
    AXIS_MS, /* shown in seconds when large */
    AXIS_WHOLE,
    AXIS_PERCENT,
    AXIS_ROWS, /* 0, 1, 2... from the top */
};

struct chart_axis {
    const char *label; /* with its unit, except for AXIS_MS */
    enum axis_unit unit;
    bool may_be_log;        /* when the values span orders of magnitude */
    bool fits_data;         /* it need not include 0 */
    double reach;           /* it goes at least this far */
    struct text_list names; /* of the rows, if they have any */
};

/* A marked value, such as a limit. */
struct chart_rule {
    bool is_vertical;
    double at;
    enum ink ink;
    char *label;
};

struct chart {
    char *title;
    char *caption; /* or NULL */
    bool is_wide;
    bool is_low; /* so that several fit on a screen, one above the other */
    struct chart_axis x;
    struct chart_axis y;
    ARRAY_OF(struct chart_series *) series;
    ARRAY_OF(struct chart_rule) rules;
};

struct chart_series *chart_add_series(struct chart *chart, const char *name, enum mark mark,
                                      enum ink ink);

/* These leave out what is not finite. */
void chart_add_point(struct chart_series *series, double x, double y);
void chart_add_labelled_point(struct chart_series *series, double x, double y, const char *label);
void chart_add_range(struct chart_series *series, double x, double x_end, double y);
PRINTF_LIKE(5, 6)
void chart_add_rule(struct chart *chart, bool is_vertical, double at, enum ink ink,
                    const char *label_format, ...);

bool chart_is_empty(const struct chart *chart);
void chart_free(struct chart *chart);

#endif
