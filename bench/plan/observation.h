/* What a run showed of the target, and the parts of a model that can be read straight off it. */
#ifndef WEIR_BENCH_PLAN_OBSERVATION_H
#define WEIR_BENCH_PLAN_OBSERVATION_H

#include "bench/plan/simulation.h"

struct observation {
    struct traffic served;  /* recorded: each request that the target worked on, when it was sent */
    struct timing *timings; /* of those */
    int32_t *caps;          /* of their answers; 0 for none */
    double rejected_at;     /* the median number of requests open at a rejection; 0 if none */
    /* What was to be sent, as a view, and how fast. It has no requests in a probe of lengths. */
    struct traffic planned;
    double rate_per_s;
};

struct observations {
    struct observation *items;
    size_t count;
    size_t capacity;
};

/* A run in which nothing was served adds none. `planned` outlives `observations`, or is NULL. */
void observations_add(struct observations *observations, const struct bench_run *run,
                      const struct traffic *planned, double rate_per_s);
void observations_free(struct observations *observations);

/* Sets the lengths, the cache and `max_open`. The cache needs the model's times. */
void observations_read_off(const struct observations *observations, struct server_model *model);

struct occupancy {
    double usual; /* of the fullest run: the 90th percentile, as each request enters */
    double most;
};

/* Of requests or of their tokens, taking each to be in from `lead_s` before its first token. */
struct occupancy observations_occupancy(const struct observations *observations, double lead_s,
                                        bool in_tokens);

#endif
