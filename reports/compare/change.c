#include "reports/compare/change.h"

#include <math.h>

/* The chance that any interval of a family lies wholly above its true change; likewise below.
 * With the three default metrics, each is then a 90% interval. */
#define MISS_RATE 0.15
/* The chance of finding a regression between identical builds, whatever the noise and tolerance. */
#define FALSE_ALARM_RATE 0.04

/* For pairs: the chances of ever calling a change within the tolerance a regression, and of ever
 * passing one beyond it. */
#define PAIRED_FALSE_ALARM_RATE 0.02
#define PAIRED_FALSE_PASS_RATE 0.05
/* The test of a mean is quickest for a change about two standard deviations from the tolerance. */
#define PRIOR_PRECISION 0.25

/* Welch's t interval, with Bonferroni's correction. */
static double margin_of(const struct sample *base, const struct sample *new, double allowed,
                        double family_size)
{
    /* A lone run is taken to be as noisy as the other side's. */
    double base_part = sample_variance(base->count > 1 ? base : new) / base->count;
    double new_part = sample_variance(new->count > 1 ? new : base) / new->count;
    double variance = base_part + new_part;
    if (!(variance > 0)) {
        return variance;
    }
    /* The very same runs on both sides differ by nothing, however noisy they were. */
    if (base->count == new->count && base->mean == new->mean && base->squares == new->squares) {
        return 0;
    }
    double degrees = base->count + new->count - 2;
    if (base->count > 1 && new->count > 1) {
        degrees = 1 / (pow(base_part / variance, 2) / (base->count - 1) +
                       pow(new_part / variance, 2) / (new->count - 1));
    }
    double error = sqrt(variance);
    /* Usually the tolerance by itself keeps false alarms rare. Where it is small against the noise,
     * the interval widens until a regression must also differ significantly from no change. */
    return fmax(statistics_t_limit(MISS_RATE / family_size, degrees) * error,
                statistics_t_limit(FALSE_ALARM_RATE / family_size, degrees) * error - allowed);
}

static enum verdict verdict_of(double low, double high, double allowed)
{
    return low > allowed ? VERDICT_FAIL : high <= allowed ? VERDICT_PASS : VERDICT_INCONCLUSIVE;
}

struct change change_judge(const struct sample *base, const struct sample *new, double allowed,
                           size_t family_size)
{
    double estimate = new->mean - base->mean;
    double margin = margin_of(base, new, allowed, (double)family_size);
    double used = isnan(margin) ? 0 : margin;
    return (struct change){estimate, estimate - margin, estimate + margin,
                           verdict_of(estimate - used, estimate + used, allowed)};
}

/* Lai's confidence sequence for a normal mean of unknown variance: the means at which a mixture of
 * likelihood ratios has not passed 1 / (2 * tail). By Ville's inequality the true mean ever lies
 * beyond a given end with a chance of at most about `tail`. NAN while the interval is unbounded. */
static double sequence_margin(const struct sample *sample, double tail)
{
    double count = sample->count;
    double level = 2 * tail;
    double root = pow(level * level * PRIOR_PRECISION / (count + PRIOR_PRECISION), 1 / count);
    double share = (1 - root) * (count + PRIOR_PRECISION) / count;
    return share < 1 ? sqrt(sample->squares / count * share / (1 - share)) : NAN;
}

/* How many of the pairs must lie above a value to show that their median does; more than `count` if
 * none would. It is a sign test by a mixture of likelihood ratios, so again Ville's inequality
 * bounds the chance that it ever errs by `tail`, whatever the noise is like. */
static size_t signs_needed(size_t count, double tail)
{
    static const double chances[] = {0.6, 0.7, 0.8, 0.9, 0.99}; /* that a pair lies above */
    const size_t parts = COUNT_OF(chances);
    size_t above = count / 2;
    for (double ratio = 0; ratio * tail < 1 && above++ < count;) {
        ratio = 0;
        for (size_t i = 0; i < parts; i++) {
            ratio += exp((double)above * log(2 * chances[i]) +
                         (double)(count - above) * log(2 * (1 - chances[i])));
        }
        ratio /= (double)parts;
    }
    return above;
}

struct change change_judge_pairs(double *differences, size_t count, enum center center,
                                 double allowed, size_t family_size)
{
    /* Any one metric can fail the new side, so they share that chance. A pass takes them all. */
    double low_tail = PAIRED_FALSE_ALARM_RATE / (double)family_size;
    struct change change = {NAN, NAN, NAN};
    if (center == CENTER_MEAN) {
        struct sample sample = {0};
        for (size_t i = 0; i < count; i++) {
            sample_add(&sample, differences[i]);
        }
        change.estimate = sample.mean;
        change.low = sample.mean - sequence_margin(&sample, low_tail);
        change.high = isnan(change.low)
                          ? NAN
                          : sample.mean + sequence_margin(&sample, PAIRED_FALSE_PASS_RATE);
    } else {
        statistics_sort(differences, count);
        change.estimate = statistics_percentile(differences, count, 0, 0.5);
        size_t above = signs_needed(count, low_tail);
        if (above <= count) {
            change.low = differences[count - above];
            change.high = differences[signs_needed(count, PAIRED_FALSE_PASS_RATE) - 1];
        }
    }
    change.verdict = verdict_of(change.low, change.high, allowed);
    return change;
}
