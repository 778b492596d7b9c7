#include "lib/measure/statistics.h"

#include <math.h>
#include <stdlib.h>

#define TAIL_OF_95_PERCENT 0.025

enum {
    MAX_DEGREES = 1000,      /* with more, t hardly changes, and the steps would be too coarse */
    INTEGRATION_STEPS = 100, /* even, as Simpson's rule needs */
    BISECTION_STEPS = 26,
};

int statistics_compare(const void *left, const void *right)
{
    double first = *(const double *)left;
    double second = *(const double *)right;
    return (first > second) - (first < second);
}

void statistics_sort(double *values, size_t count)
{
    qsort(values, count, sizeof *values, statistics_compare);
}

double statistics_percentile(const double *sorted, size_t count, size_t infinite_count,
                             double share)
{
    if (count + infinite_count == 0) {
        return NAN;
    }
    double position = share * (double)(count + infinite_count - 1);
    size_t below = (size_t)position;
    size_t above = (size_t)ceil(position);
    if (above >= count) {
        return INFINITY;
    }
    return sorted[below] + (sorted[above] - sorted[below]) * (position - (double)below);
}

double statistics_round_step(double least)
{
    double power = pow(10, floor(log10(least)));
    double leading = least / power;
    return power * (leading <= 1 ? 1 : leading <= 2 ? 2 : leading <= 5 ? 5 : 10);
}

void sample_add(struct sample *sample, double value)
{
    double distance = value - sample->mean;
    sample->count++;
    sample->mean += distance / sample->count;
    sample->squares += distance * (value - sample->mean);
}

double sample_variance(const struct sample *sample)
{
    return sample->count > 1 ? sample->squares / (sample->count - 1) : NAN;
}

double sample_margin(const struct sample *sample)
{
    if (sample->count < 2) {
        return NAN;
    }
    return statistics_t_limit(TAIL_OF_95_PERCENT, sample->count - 1) *
           sqrt(sample_variance(sample) / sample->count);
}

/* With t = sqrt(degrees) * tan(angle), t's density becomes a power of the cosine over a finite
 * range. This is the chance of lying between 0 and that t, by Simpson's rule. */
static double t_area(double angle, double degrees)
{
    double step = angle / INTEGRATION_STEPS;
    double sum = 1 + pow(cos(angle), degrees - 1);
    for (int i = 1; i < INTEGRATION_STEPS; i++) {
        sum += (i % 2 == 1 ? 4 : 2) * pow(cos(i * step), degrees - 1);
    }
    return sum * step / 3 * exp(lgamma((degrees + 1) / 2) - lgamma(degrees / 2)) / sqrt(M_PI);
}

double statistics_t_limit(double tail, double degrees_of_freedom)
{
    degrees_of_freedom = fmin(degrees_of_freedom, MAX_DEGREES);
    double low = 0;
    double high = M_PI_2;
    for (int i = 0; i < BISECTION_STEPS; i++) {
        double middle = (low + high) / 2;
        if (t_area(middle, degrees_of_freedom) < 0.5 - tail) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return sqrt(degrees_of_freedom) * tan(high);
}
