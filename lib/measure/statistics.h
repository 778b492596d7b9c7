/* Percentiles, and intervals from small samples. */
#ifndef WEIR_MEASURE_STATISTICS_H
#define WEIR_MEASURE_STATISTICS_H

#include <stddef.h>

int statistics_compare(const void *left, const void *right); /* doubles, for qsort */
void statistics_sort(double *values, size_t count);

/* Interpolates as NumPy does by default, as if `infinite_count` infinities followed the values.
 * `share` is from 0 to 1. NAN when there is nothing. */
double statistics_percentile(const double *sorted, size_t count, size_t infinite_count,
                             double share);

/* The smallest of 1, 2 and 5 times a power of ten that is at least `least`, which is above 0. */
double statistics_round_step(double least);

/* A running mean and spread (Welford's method). All zero is empty. */
struct sample {
    double count;
    double mean;
    double squares; /* of the distances from the mean */
};

void sample_add(struct sample *sample, double value);

/* Unbiased. NAN for fewer than two values. */
double sample_variance(const struct sample *sample);

/* Half the width of the 95% interval of the mean. NAN for fewer than two values. */
double sample_margin(const struct sample *sample);

/* The value that Student's t exceeds with probability `tail`, which is below a half. */
double statistics_t_limit(double tail, double degrees_of_freedom);

#endif
