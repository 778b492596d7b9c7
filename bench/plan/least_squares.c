#include "bench/plan/least_squares.h"

#include "lib/base/memory.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#define DIFFERENCE_SHARE 0.02
#define MIN_DIFFERENCE 0.004
#define FIRST_DAMPING 1e-2
#define DAMPING_FACTOR 6.0
#define MIN_CURVATURE 1e-9 /* for an unknown that changes nothing */
#define MIN_GAIN 0.003     /* of a round, below which more are not worth their time */

enum {
    MAX_TRIES = 6 /* the last is damped 8,000 times as much as the first */
};

struct normal_equations {
    double matrix[MAX_UNKNOWNS][MAX_UNKNOWNS];
    double descent[MAX_UNKNOWNS];
};

static double dot(const double *left, const double *right, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += left[i] * right[i];
    }
    return sum;
}

static struct normal_equations linearize(const struct least_squares *problem, double *values,
                                         const double *residuals, double *slopes)
{
    struct normal_equations equations = {0};
    size_t count = problem->residuals;
    for (size_t i = 0; i < problem->unknowns; i++) {
        double *column = &slopes[i * count];
        double value = values[i];
        double difference = fmax(value * DIFFERENCE_SHARE, MIN_DIFFERENCE);
        difference *= value + difference > problem->most[i] ? -1 : 1;
        values[i] += difference;
        problem->evaluate(problem->context, values, column);
        values[i] = value;
        for (size_t row = 0; row < count; row++) {
            column[row] = (column[row] - residuals[row]) / difference;
        }
        double descent = -dot(column, residuals, count);
        /* One that presses against its bound stays there. */
        if (descent < 0 ? value <= problem->least[i] : value >= problem->most[i]) {
            memset(column, 0, count * sizeof *column);
            descent = 0;
        }
        equations.descent[i] = descent;
        for (size_t j = 0; j <= i; j++) {
            equations.matrix[i][j] = equations.matrix[j][i] =
                dot(column, &slopes[j * count], count);
        }
    }
    return equations;
}

/* The damped matrix is positive definite, so elimination needs no pivots. */
static void find_step(struct normal_equations equations, size_t size, double damping, double *step)
{
    for (size_t i = 0; i < size; i++) {
        equations.matrix[i][i] = equations.matrix[i][i] * (1 + damping) + MIN_CURVATURE;
    }
    for (size_t i = 0; i < size; i++) {
        for (size_t row = 0; row < size; row++) {
            double factor = row == i ? 0 : equations.matrix[row][i] / equations.matrix[i][i];
            for (size_t column = i; column < size; column++) {
                equations.matrix[row][column] -= factor * equations.matrix[i][column];
            }
            equations.descent[row] -= factor * equations.descent[i];
        }
    }
    for (size_t i = 0; i < size; i++) {
        step[i] = equations.descent[i] / equations.matrix[i][i];
    }
}

double least_squares_solve(const struct least_squares *problem, double *values, int rounds)
{
    size_t count = problem->residuals;
    double *residuals = MEMORY_NEW(double, count);
    double *slopes = MEMORY_NEW(double, count * problem->unknowns);
    problem->evaluate(problem->context, values, residuals);
    double sum = dot(residuals, residuals, count);
    double damping = FIRST_DAMPING;
    for (bool gains = true; gains && rounds > 0; rounds--) {
        struct normal_equations equations = linearize(problem, values, residuals, slopes);
        double before = sum;
        for (int i = 0; i < MAX_TRIES && sum == before; i++) {
            double next[MAX_UNKNOWNS] = {0};
            find_step(equations, problem->unknowns, damping, next);
            for (size_t j = 0; j < problem->unknowns; j++) {
                next[j] = fmin(fmax(values[j] + next[j], problem->least[j]), problem->most[j]);
            }
            problem->evaluate(problem->context, next, residuals);
            sum = fmin(sum, dot(residuals, residuals, count));
            damping *= sum < before ? 1 / DAMPING_FACTOR : DAMPING_FACTOR;
            if (sum < before) {
                memcpy(values, next, problem->unknowns * sizeof *values);
            }
        }
        gains = sum < before * (1 - MIN_GAIN);
    }
    free(residuals);
    free(slopes);
    return sum;
}
