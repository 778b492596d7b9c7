/* One generation as the scheduler sees it: its tokens, its KV pages, and how far the steps that
 * have been planned take it. Any thread may make one; it then belongs to one scheduler. */
#ifndef WEIR_ENGINE_SEQUENCE_H
#define WEIR_ENGINE_SEQUENCE_H

#include "lib/base/macros.h"
#include "lib/base/memory.h"
#include "server/engine/drafter.h"
#include "server/engine/executor.h"
#include "server/engine/page_pool.h"
#include "server/engine/token_rules.h"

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
    int32_t scored;           /* and those of them that are scored */
    int32_t steps_holding;
    int32_t last_result; /* its index in the latest step that held it */
    int32_t drafted;     /* guesses in flight, which lie just past the end of `tokens` */
    struct drafter drafter;

    ARRAY_OF(int32_t) pages;
    int32_t published_pages; /* of the prompt, known to the prefix cache */
    prefix_id prefix;        /* that ends with them */

    void *owner;
    struct start_times times; /* only for the executor */
    int32_t prompt_length;
    int32_t max_length; /* prompt and answer together */
    bool embed;
    int32_t rows_to_score; /* from position 0 */
    int32_t scored_top;
    struct sampling sampling;
    struct token_rules *rules; /* or NULL */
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

/* How many of its first tokens need not be computed if their KV is at hand: all whose logits are
 * not wanted. */
static inline int32_t sequence_cacheable_tokens(const struct sequence *sequence)
{
    return sequence->scored < sequence->rows_to_score
               ? sequence->scored
               : MIN(sequence->prompt_length, sequence_length(sequence) - 1);
}

/* What is left of the step that is being planned. */
struct step_room {
    int32_t tokens;
    int32_t results;
    int32_t first_result;
};

/* Whether it is generating, with no tokens to catch up on. */
static inline bool sequence_decodes(const struct sequence *sequence)
{
    int32_t length = sequence_length(sequence);
    return length > sequence->prompt_length && sequence->planned == length - 1;
}

/* Guesses what follows the tokens that the host has seen, and returns how many guesses pay. */
int32_t sequence_draft(struct sequence *sequence, struct draft_terms terms);

/* Fills a span with as many of its next tokens as there is room for, which must be one or more, and
 * with up to `drafted` guesses from sequence_draft, for which there must be room. */
void sequence_plan_span(struct sequence *sequence, struct step_room room, int32_t drafted,
                        struct span *span);

/* Takes in the oldest output in flight, and gives the state that it leads to. If that was guessed,
 * the span's next output is now the oldest; and if not, the rest of them are dropped. */
enum generation_state sequence_accept(struct sequence *sequence, const struct span_result *result);

#endif
