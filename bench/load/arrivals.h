/* How the arrivals of an open loop are spaced. A new process is one row of the table. */
#ifndef WEIR_BENCH_ARRIVALS_H
#define WEIR_BENCH_ARRIVALS_H

#include "lib/base/error.h"
#include "lib/base/random.h"

struct arrival_process {
    const char *name;
    bool is_random;
    bool uses_burstiness;
    /* The next gap, of a series whose mean is 1. */
    double (*gap)(struct random *random, double burstiness);
};

const struct arrival_process *arrival_process_default(void);
const struct arrival_process *arrival_process_named(const char *name, struct error *error);

#endif
