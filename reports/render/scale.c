#include "reports/render/scale.h"

#include "lib/measure/statistics.h"

#include <math.h>
#include <stdio.h>

#define LOG_SPREAD 12.0 /* values further apart than this factor get a logarithmic axis */
#define SECONDS_FROM_MS 3000.0
#define MAX_VALUE 1e15
#define MIN_SPAN 1e-6
#define SLACK 1e-9 /* for rounding errors */

enum {
    WANTED_STEPS = 6
};

struct extent {
    double low;
    double high;
    double lowest_positive;
};

static void include(struct extent *extent, double value)
{
    value = fmin(fmax(value, -MAX_VALUE), MAX_VALUE);
    extent->low = fmin(extent->low, value);
    extent->high = fmax(extent->high, value);
    extent->lowest_positive = fmin(extent->lowest_positive, value > MIN_SPAN ? value : INFINITY);
}

static struct extent extent_of(const struct chart *chart, bool is_x)
{
    struct extent extent = {INFINITY, -INFINITY, INFINITY};
    for (size_t i = 0; i < chart->series.count; i++) {
        const struct chart_series *series = chart->series.items[i];
        for (size_t j = 0; j < series->points.count; j++) {
            include(&extent, is_x ? series->points.items[j].x : series->points.items[j].y);
            include(&extent, is_x ? series->points.items[j].x_end : series->points.items[j].y);
        }
    }
    for (size_t i = 0; i < chart->rules.count; i++) {
        if (chart->rules.items[i].is_vertical == is_x) {
            include(&extent, chart->rules.items[i].at);
        }
    }
    return extent;
}

static void add_tick(struct scale *scale, double value)
{
    double percent = scale_percent(scale, value);
    if (percent > -SLACK && percent < 100 + SLACK && scale->tick_count < SCALE_MAX_TICKS) {
        scale->ticks[scale->tick_count++] = value;
    }
}

static void make_logarithmic(struct scale *scale, const struct extent *extent)
{
    static const double leading_digits[] = {1, 2, 5};
    scale->is_log = true;
    scale->high = statistics_round_step(extent->high);
    /* Turning a round number over gives a round number, so this rounds down. */
    scale->low = 1 / statistics_round_step(1 / extent->lowest_positive);
    double decades = log10(scale->high / scale->low);
    int stride = (int)ceil(decades / WANTED_STEPS);
    for (int power = (int)floor(log10(scale->low)); power <= log10(scale->high) + SLACK;
         power += stride) {
        for (size_t i = 0; i < (decades < 2.5 ? COUNT_OF(leading_digits) : 1); i++) {
            add_tick(scale, leading_digits[i] * pow(10, power));
        }
    }
}

static void make_linear(struct scale *scale, const struct chart_axis *axis,
                        const struct extent *extent, bool is_x)
{
    double low = axis->fits_data ? extent->low : fmin(extent->low, 0);
    double high = fmax(extent->high, axis->reach);
    high = high - low > MIN_SPAN * fmax(fabs(low), 1) ? high : low + fmax(fabs(low), 1);
    double step = statistics_round_step((high - low) / WANTED_STEPS);
    step = axis->unit == AXIS_WHOLE ? fmax(step, 1) : step;
    scale->low = floor(low / step + SLACK) * step;
    /* An axis of time ends with the run. */
    bool ends_with_data = is_x && axis->unit == AXIS_MS && !axis->fits_data;
    scale->high = ends_with_data ? high : fmax(ceil(high / step - 1e-3) * step, scale->low + step);
    for (int i = 0; i < SCALE_MAX_TICKS; i++) {
        add_tick(scale, (round(scale->low / step) + i) * step);
    }
}

struct scale scale_for(const struct chart *chart, const struct chart_axis *axis)
{
    struct extent extent = extent_of(chart, axis == &chart->x);
    struct scale scale = {.divisor = 1};
    if (axis->unit == AXIS_ROWS) {
        scale.low = extent.high + 0.5;
        scale.high = axis->names.count > 0 ? -0.9 : -0.5;
    } else if (axis->may_be_log && extent.high > extent.lowest_positive * LOG_SPREAD) {
        make_logarithmic(&scale, &extent);
    } else {
        make_linear(&scale, axis, &extent, axis == &chart->x);
    }
    if (axis->unit == AXIS_MS) {
        bool in_seconds = (scale.is_log ? scale.low * 10 : scale.high) >= SECONDS_FROM_MS;
        scale.divisor = in_seconds ? 1000 : 1;
        scale.unit = in_seconds ? "s" : "ms";
    } else if (axis->unit == AXIS_PERCENT) {
        scale.unit = "%";
    }
    return scale;
}

double scale_percent(const struct scale *scale, double value)
{
    if (scale->is_log) {
        return 100 * log(fmax(value, MIN_SPAN) / scale->low) / log(scale->high / scale->low);
    }
    return 100 * (value - scale->low) / (scale->high - scale->low);
}

struct units_text scale_tick_text(const struct scale *scale, double value)
{
    struct units_text out;
    value = value / scale->divisor + 0.0; /* which turns -0 into 0 */
    double largest = scale->is_log ? value : scale->high / scale->divisor;
    if (largest >= 1e4 && value != 0) {
        snprintf(out.text, sizeof out.text, largest >= 1e6 ? "%gM" : "%gk",
                 value / (largest >= 1e6 ? 1e6 : 1e3));
    } else if (value >= 1000 && value == round(value)) {
        out = units_count(llround(value));
    } else {
        snprintf(out.text, sizeof out.text, "%g", value);
    }
    return out;
}
