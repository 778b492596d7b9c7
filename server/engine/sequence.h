/* One generation as the scheduler sees it: its tokens, its KV pages, and how far the steps that
 * have been planned take it. Any thread may make one; it then belongs to one scheduler. */
#ifndef WEIR_ENGINE_SEQUENCE_H
#define WEIR_ENGINE_SEQUENCE_H

#include "lib/base/memory.h"
#include "server/engine/executor.h"
#include "server/engine/logit_edits.h"
#include "server/engine/page_pool.h"

enum sequence_place {
    PLACE_WAITING, /* new or preempted; it holds no pages */
    PLACE_RUNNING,
    PLACE_LEAVING, /* needs no more steps, but one in flight still uses its pages */
    PLACE_GONE,    /* holds nothing, and awaits scheduler_release */
};

struct sequence {
    struct sequence *prev; /* in the list for its place */
    struct sequence *next;
    enum sequence_place place;
    bool admitted_before;
    bool started;  /* it has been allowed its first step */
    bool ended;    /* whatever a step in flight samples for it is discarded */
    bool released; /* is freed as soon as it is gone */

    ARRAY_OF(int32_t) tokens; /* the prompt, then the generated ones that the host has seen */
    int32_t unseen;           /* outputs of steps in flight */
    int32_t planned;          /* positions whose KV is computed once those steps have run */
    int32_t steps_holding;
    int32_t last_span; /* its index in the latest step that held it */

    ARRAY_OF(int32_t) pages;
    int32_t published_pages; /* of the prompt, known to the prefix cache */
    prefix_id prefix;        /* that ends with them */

    void *owner;
    struct start_times times; /* only for the executor */
    int32_t prompt_length;
    int32_t max_length; /* prompt and answer together */
    bool embed;
    struct sampling sampling;
    struct logit_edits *edits; /* or NULL */
    int32_t *stop_tokens;      /* sorted */
    int32_t stop_token_count;
};

struct sequence *sequence_create(const struct generation_request *request, int32_t max_context,
                                 int64_t arrived_ns, void *owner);
void sequence_destroy(struct sequence *sequence);

/* Counts tokens that are still in flight. */
static inline int32_t sequence_length(const struct sequence *sequence)
{
    return (int32_t)sequence->tokens.count + sequence->unseen;
}

/* Whether its next span can be planned only after the step in flight has been collected. */
static inline bool sequence_awaits_token(const struct sequence *sequence)
{
    return sequence->unseen > 0 && sequence->edits != NULL &&
           logit_edits_need_tokens(sequence->edits);
}

/* Fills span number `index` of a step with its next tokens, at most `budget` of them. */
void sequence_plan_span(struct sequence *sequence, int32_t budget, int32_t index,
                        struct span *span);

/* Takes in the oldest output in flight, and gives the state that it leads to. */
enum generation_state sequence_accept(struct sequence *sequence, const struct span_result *result);

#endif
