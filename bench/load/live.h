/* The progress of a run, with its rates and latencies over the last few seconds. */
#ifndef WEIR_BENCH_LIVE_H
#define WEIR_BENCH_LIVE_H

#include "bench/load/run_state.h"
#include "lib/measure/bench_result.h"

/* The requests that ended in a few seconds. */
struct live_window {
    int64_t from_ns; /* 0 before the first */
    int64_t ok;
    int64_t output_tokens;
    struct histogram ttft;
    struct histogram tpot;
};

/* All zero to begin with. */
struct live {
    struct live_window earlier;
    struct live_window current;
    int64_t outcomes[OUTCOME_COUNT]; /* of the whole run */
};

void live_take(struct live *live, const struct bench_run *part);
void live_show(struct live *live, const struct run_state *shared, bool is_down, int64_t now_ns);
void live_free(struct live *live);

#endif
