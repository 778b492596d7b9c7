/* One replica of a server_model in virtual time: a queue, slots, and steps of continuous batching.
 * Steps that only decode are taken many at a time, so the cost is by request, not by token. */
#ifndef WEIR_BENCH_PLAN_REPLICA_H
#define WEIR_BENCH_PLAN_REPLICA_H

#include "bench/plan/heap.h"
#include "reports/result/server_model.h"

#include <stdbool.h>
#include <stdint.h>

/* One for each request. All replicas share the array. */
struct simulated_sequence {
    int32_t input_tokens;
    int32_t output_tokens;   /* at least 1 */
    int32_t computed_tokens; /* of the prompt; at first, those that are cached */
    bool begun;
    double early_s; /* how far its tokens are ahead of the steps, where it need not wait for them */
    double first_token_s;
    double last_token_s;
    double longest_gap_s;
};

struct step_length {
    double step;
    double length_s;
};

/* To begin with, all zero but for `model`, `sequences` and `next_s`. */
struct simulated_replica {
    const struct server_model *model;
    struct simulated_sequence *sequences;
    struct heap waiting;  /* for a slot, by arrival */
    struct heap starting; /* by when the prompt may be worked on */
    struct heap decoding; /* by the step that ends it */
    double kv_tokens;
    double context_tokens;                /* of those that decode */
    double steps;                         /* done */
    ARRAY_OF(struct step_length) longest; /* each step that no later one is as long as */

    /* The steps under way. Each is `growth_s` longer than the one before. */
    double run_steps; /* 0 when idle */
    bool run_prefills;
    double run_from_s;
    double run_first_s;
    double run_growth_s;

    double next_s;          /* when to advance it; INFINITY while it has nothing to do */
    ARRAY_OF(size_t) ended; /* by the last such call */
};

void simulated_replica_free(struct simulated_replica *replica);

static inline size_t simulated_replica_open(const struct simulated_replica *replica)
{
    return replica->waiting.count + replica->starting.count + replica->decoding.count;
}

/* `now_s` is no later than `next_s`. */
void simulated_replica_arrive(struct simulated_replica *replica, size_t request, double now_s);
void simulated_replica_advance(struct simulated_replica *replica);

#endif
