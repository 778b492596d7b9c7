/* Decides what each step computes. It is a pure state machine, with no I/O, clock or lock, and
 * belongs to one thread. docs/engine.md gives the rules and why nothing can deadlock or starve. */
#ifndef WEIR_ENGINE_SCHEDULER_H
#define WEIR_ENGINE_SCHEDULER_H

#include "server/engine/sequence.h"

/* A sequence was admitted for the first time, or a step gave it an output. */
struct scheduler_event {
    const struct sequence *sequence;
    enum generation_state state;
    int32_t cached_tokens;            /* on admission */
    const struct span_result *result; /* NULL on admission */
    bool is_score;                    /* the result is that of the prompt's next token */
};

struct scheduler_settings {
    int32_t pages;           /* enough for the longest sequence that will be added */
    int32_t cache_allowance; /* as in struct executor */
    int32_t max_step_tokens;
    int32_t max_running;
    int32_t extra_results; /* as in struct executor */
    int32_t cheap_rows;    /* likewise */
    int32_t max_drafted;   /* for one sequence in one step */
    bool prefix_cache;
    /* Neither may call the scheduler. `may_start`, unless it is NULL, can put off an admitted
     * sequence's first step. */
    bool (*may_start)(void *context, struct sequence *sequence);
    void (*listener)(void *context, const struct scheduler_event *event);
    void *context;
};

struct scheduler_counts {
    int32_t waiting;
    int32_t running;
    int32_t leaving;
    int32_t steps_in_flight;
    struct page_counts pages;
    /* These only grow. */
    int64_t added;
    int64_t steps;
    int64_t preemptions;
    int64_t prompt_tokens;
    int64_t generated_tokens;
    int64_t cache_queried_tokens;
    int64_t cache_hit_tokens;
    int64_t drafted_tokens;
    int64_t accepted_tokens; /* of those */
};

struct scheduler;
struct scheduler *scheduler_create(const struct scheduler_settings *settings);

/* Every sequence must have been released. Steps may still be in flight. */
void scheduler_destroy(struct scheduler *scheduler);

void scheduler_add(struct scheduler *scheduler, struct sequence *sequence);

/* Cancels a sequence unless it has ended, and frees it once no step in flight holds it. It has no
 * more events. */
void scheduler_release(struct scheduler *scheduler, struct sequence *sequence);

/* The next step, valid until the next call, which must then be launched; fewer than STEPS_IN_FLIGHT
 * may be in flight. NULL when there is nothing to do until a step in flight is completed, a
 * sequence is added, or one may start. */
const struct step *scheduler_plan(struct scheduler *scheduler);

/* Takes the results of the oldest step in flight. */
void scheduler_complete(struct scheduler *scheduler, const struct span_result *results);

/* To be called after scheduler_complete. The step that is still in flight, if some of its rules
 * were late, now with those; the executor must then be given it. Otherwise NULL. */
const struct step *scheduler_amend(struct scheduler *scheduler);

struct scheduler_counts scheduler_counts(const struct scheduler *scheduler);

#endif
