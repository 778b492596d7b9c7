#include "lib/measure/drift.h"

#include "lib/base/clock.h"

#include <math.h>

/* Less is within what a healthy server's median wanders. */
#define NOTABLE_RATIO 1.25
/* A load that differs by more than this between the two ends could explain a change by itself. */
#define SAME_LOAD_RATIO 1.25

enum {
    WINDOWS = 8,
    END_WINDOWS = 2, /* whose medians stand for each end: a quarter of the run */
    /* By chance, each of the last three is slower than each of the first three one time in 20. */
    SEPARATED_WINDOWS = 3,
    MIN_REQUESTS_PER_WINDOW = 3,
    CHANCE_DEVIATIONS = 3,
};

/* Smaller changes are within what a busy machine adds. */
static const double notable_ms[LATENCY_COUNT] = {[LATENCY_TTFT] = 20, [LATENCY_TPOT] = 1};

struct window {
    struct histogram latencies;
    double started;
    double input_tokens; /* of those in `latencies` */
};

/* Of the windows at one end of the run. */
struct end {
    double median_ms;
    double started;
    double prompt_tokens;
};

static double median_ms(const struct window *window)
{
    return histogram_percentile_ns(&window->latencies, 0.5) / NS_PER_MS;
}

static struct end end_at(const struct window *windows)
{
    struct end end = {0};
    for (int i = 0; i < END_WINDOWS; i++) {
        end.median_ms += median_ms(&windows[i]) / END_WINDOWS;
        end.started += windows[i].started;
        end.prompt_tokens += windows[i].input_tokens / (double)windows[i].latencies.count;
    }
    return end;
}

/* A closed loop sends less as it slows, which is no change of its load. */
static bool load_rose(const struct bench_run *run, struct end early, struct end late)
{
    double chance = CHANCE_DEVIATIONS * sqrt(early.started + late.started);
    bool rate_rose = run->load.rate_per_s > 0 &&
                     late.started > fmax(early.started * SAME_LOAD_RATIO, early.started + chance);
    return rate_rose || late.prompt_tokens > early.prompt_tokens * SAME_LOAD_RATIO;
}

static struct drift judge(const struct bench_run *run, const struct window *windows,
                          enum latency latency)
{
    bool has_enough = true;
    for (int i = 0; i < WINDOWS; i++) {
        has_enough &= windows[i].latencies.count >= MIN_REQUESTS_PER_WINDOW;
    }
    if (!has_enough) {
        return (struct drift){NAN, NAN, NAN};
    }
    struct end early = end_at(windows);
    struct end late = end_at(windows + WINDOWS - END_WINDOWS);
    if (load_rose(run, early, late) || early.median_ms == 0) {
        return (struct drift){NAN, NAN, NAN};
    }
    double slowest_early_ms = 0;
    double quickest_late_ms = INFINITY;
    for (int i = 0; i < SEPARATED_WINDOWS; i++) {
        slowest_early_ms = fmax(slowest_early_ms, median_ms(&windows[i]));
        quickest_late_ms = fmin(quickest_late_ms, median_ms(&windows[WINDOWS - 1 - i]));
    }
    double ratio = late.median_ms / early.median_ms;
    return (struct drift){ratio, early.median_ms, late.median_ms,
                          quickest_late_ms > slowest_early_ms && ratio >= NOTABLE_RATIO &&
                              late.median_ms - early.median_ms >= notable_ms[latency]};
}

struct drift drift_measure(const struct bench_run *run, enum latency latency)
{
    struct window windows[WINDOWS] = {0};
    int64_t width_ns = (run->steady_to_ns - run->steady_from_ns) / WINDOWS;
    for (size_t i = 0; width_ns > 0 && i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        int64_t place = (record->start_ns - run->steady_from_ns) / width_ns;
        if (record->start_ns < run->steady_from_ns || place >= WINDOWS) {
            continue;
        }
        windows[place].started++;
        double value_ms = request_latency_ms(record, latency);
        if (record->outcome == OUTCOME_OK && !isnan(value_ms)) {
            histogram_add(&windows[place].latencies, llround(value_ms * NS_PER_MS));
            windows[place].input_tokens += record->input_tokens;
        }
    }
    struct drift drift = judge(run, windows, latency);
    for (int i = 0; i < WINDOWS; i++) {
        histogram_free(&windows[i].latencies);
    }
    return drift;
}
