/* What the engine drives: a model on a back end, or the simulator. After it is made, only its
 * engine thread calls it. */
#ifndef WEIR_ENGINE_EXECUTOR_H
#define WEIR_ENGINE_EXECUTOR_H

#include "kernels/step.h"
#include "lib/base/error.h"

struct start_times {
    int64_t arrived_ns;
    int64_t start_ns; /* 0 until the executor sets it */
};

struct executor {
    char description[160]; /* "cpu, 2 threads, AVX2" */
    int32_t pages;         /* in the KV pool, numbered from 0 */
    /* For a pool whose memory is committed as it is touched: once this many pages are only cached,
     * they are reused before untouched ones. 0 lets the cache fill the pool. */
    int32_t cache_allowance;
    int32_t max_step_tokens;
    int32_t max_step_spans; /* also the most sequences that run at once */
    int32_t extra_results;  /* a step has at most max_step_spans results, and so many more */
    /* So many rows more make a step of one row take twice as long. It says when guesses pay. */
    int32_t cheap_rows;
    int32_t embedding_size;
    /* Up to STEPS_IN_FLIGHT. 1 where launch does the work itself, so that nothing is gained by
     * planning ahead; TOKEN_CARRIED and `amend` are then never used. */
    int32_t steps_in_flight;

    /* NULL for a device. An executor may keep an admitted sequence in its slot for a while: it is
     * asked at each plan until it agrees, and after a plan with no step, when to plan again. */
    bool (*may_start)(struct executor *executor, struct start_times *times);
    int64_t (*idle_until_ns)(struct executor *executor);

    /* As launch, amend and collect in kernels/backend.h. A failure is final. */
    bool (*launch)(struct executor *executor, const struct step *step, struct error *error);
    bool (*amend)(struct executor *executor, const struct step *step, struct error *error);
    bool (*collect)(struct executor *executor, struct span_result *results, struct error *error);
    void (*destroy)(struct executor *executor);
};

#endif
