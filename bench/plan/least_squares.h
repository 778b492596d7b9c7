/* Bounded non-linear least squares by Levenberg and Marquardt's method, for a few unknowns of about
 * the size of 1. Its differences are wide, so that it steps over a simulation's small jumps. */
#ifndef WEIR_BENCH_PLAN_LEAST_SQUARES_H
#define WEIR_BENCH_PLAN_LEAST_SQUARES_H

#include <stddef.h>

enum {
    MAX_UNKNOWNS = 12
};

struct least_squares {
    size_t unknowns;
    size_t residuals;
    const double *least;
    const double *most;
    void (*evaluate)(void *context, const double *values, double *residuals);
    void *context;
};

/* Improves `values` for at most that many rounds, and returns the sum of squares there. */
double least_squares_solve(const struct least_squares *problem, double *values, int rounds);

#endif
