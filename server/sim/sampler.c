#include "server/sim/sampler.h"

#include "kernels/noise.h"

#include <math.h>
#include <string.h>

#define UNPROPOSED_LOGIT (-25.0F)

static int by_token(const void *token, const void *edit)
{
    return *(const int32_t *)token - ((const struct logit_edit *)edit)->token;
}

static bool is_allowed(const struct head_row *row, int32_t token)
{
    return row->rules.mask == NULL || MASK_ALLOWS(row->rules.mask, token);
}

static const struct logit_edit *find_edit(const struct head_row *row, int32_t token)
{
    return row->rules.edit_count == 0
               ? NULL
               : bsearch(&token, row->rules.edits, (size_t)row->rules.edit_count,
                         sizeof *row->rules.edits, by_token);
}

static float own_logit(const struct candidate *proposed, int32_t token)
{
    for (size_t index = 0; index < CANDIDATE_COUNT; index++) {
        if (proposed[index].token == token) {
            return proposed[index].logit;
        }
    }
    return UNPROPOSED_LOGIT;
}

static float edited_logit(float logit, const struct logit_edit *edit, const struct head_row *row)
{
    float penalty = edit->seen ? row->sampling.repetition_penalty : 1.0F;
    return (logit > 0.0F ? logit / penalty : logit * penalty) + edit->add;
}

/* Edits rise by token, so those that fill the top of the vocabulary are found by bisection. */
static int32_t highest_unedited(const struct head_row *row, int32_t vocabulary_size)
{
    int32_t least = 0;
    int32_t most = row->rules.edit_count;
    while (least < most) {
        int32_t run = most - (most - least) / 2;
        if (row->rules.edits[row->rules.edit_count - run].token == vocabulary_size - run) {
            least = run;
        } else {
            most = run - 1;
        }
    }
    return vocabulary_size - 1 - least;
}

/* The tokens that were not proposed but may win: those that an edit favours, or that may be all
 * that a mask leaves, and one that no rule touches, which stands for all the rest in case every
 * proposal is banned. */
static void add_unproposed(struct candidates *candidates, const struct candidate *proposed,
                           const struct head_row *row, int32_t vocabulary_size)
{
    for (int32_t index = 0; index < row->rules.edit_count; index++) {
        const struct logit_edit *edit = &row->rules.edits[index];
        bool may_win = row->rules.mask != NULL ? is_allowed(row, edit->token) : edit->add > 0.0F;
        if (may_win && own_logit(proposed, edit->token) == UNPROPOSED_LOGIT) {
            *ARRAY_ADD(candidates) =
                (struct candidate){edit->token, edited_logit(UNPROPOSED_LOGIT, edit, row)};
        }
    }
    for (int32_t token = highest_unedited(row, vocabulary_size); token >= 0; token--) {
        if (is_allowed(row, token) && find_edit(row, token) == NULL &&
            own_logit(proposed, token) == UNPROPOSED_LOGIT) {
            *ARRAY_ADD(candidates) = (struct candidate){token, UNPROPOSED_LOGIT};
            return;
        }
    }
}

static void apply_rules(struct candidates *candidates, const struct head_row *row)
{
    for (size_t index = 0; index < candidates->count; index++) {
        struct candidate *candidate = &candidates->items[index];
        const struct logit_edit *edit = find_edit(row, candidate->token);
        candidate->logit =
            edit != NULL ? edited_logit(candidate->logit, edit, row) : candidate->logit;
        candidate->logit = is_allowed(row, candidate->token) ? candidate->logit : -INFINITY;
    }
}

/* The log of a candidate's chance against the likeliest one's. */
static float scaled_logit(const struct candidates *candidates, size_t index, float temperature)
{
    return (candidates->items[index].logit - candidates->items[0].logit) / temperature;
}

/* Keeps the first `count`, and those that tie with the last of them. */
static void cut(struct candidates *candidates, size_t count)
{
    while (count < candidates->count &&
           candidates->items[count].logit == candidates->items[count - 1].logit) {
        count++;
    }
    candidates->count = MIN(candidates->count, count);
}

static void apply_cuts(struct candidates *candidates, const struct sampling *sampling)
{
    float temperature = sampling->temperature;
    if (sampling->top_k > 0) {
        cut(candidates, (size_t)sampling->top_k);
    }
    if (sampling->top_p < 1.0F) {
        float total = 0.0F;
        for (size_t index = 0; index < candidates->count; index++) {
            total += expf(scaled_logit(candidates, index, temperature));
        }
        size_t kept = 1;
        float mass = 1.0F;
        while (kept < candidates->count && mass < sampling->top_p * total) {
            mass += expf(scaled_logit(candidates, kept++, temperature));
        }
        cut(candidates, kept);
    }
    while (candidates->count > 1 &&
           expf(scaled_logit(candidates, candidates->count - 1, temperature)) < sampling->min_p) {
        candidates->count--;
    }
}

static int32_t draw(const struct candidates *candidates, const struct head_row *row)
{
    struct candidate best = {.token = candidates->items[0].token, .logit = -INFINITY};
    for (size_t index = 0; index < candidates->count; index++) {
        int32_t token = candidates->items[index].token;
        float noise = -logf(-logf(sampling_uniform(row->sampling.seed, row->position, token)));
        float score = scaled_logit(candidates, index, row->sampling.temperature) + noise;
        if (score > best.logit) {
            best = (struct candidate){.token = token, .logit = score};
        }
    }
    return best.token;
}

static void give_logprobs(const struct candidate *proposed, int32_t top_count,
                          struct span_result *result)
{
    float largest = proposed[0].logit;
    float total = 0.0F;
    for (size_t index = 0; index < CANDIDATE_COUNT; index++) {
        total += expf(proposed[index].logit - largest);
    }
    float log_total = logf(total);
    result->sampled.logprob = own_logit(proposed, result->sampled.token) - largest - log_total;
    for (int32_t index = 0; index < top_count; index++) {
        result->top[index] = (struct token_logprob){
            .token = proposed[index].token, .logprob = proposed[index].logit - largest - log_total};
    }
}

static int32_t rank_of(const struct candidate *proposed, int32_t token)
{
    int32_t rank = 1 + token; /* if it is not proposed, and so ties with all the others */
    for (int32_t index = 0; index < CANDIDATE_COUNT; index++) {
        if (proposed[index].token == token) {
            return 1 + index;
        }
        rank += proposed[index].token > token;
    }
    return rank;
}

static int32_t choose(struct candidates *candidates, const struct candidate *proposed,
                      const struct head_row *row, int32_t vocabulary_size)
{
    ARRAY_RESERVE(candidates, CANDIDATE_COUNT);
    memcpy(candidates->items, proposed, CANDIDATE_COUNT * sizeof *proposed);
    candidates->count = CANDIDATE_COUNT;
    if (row->rules.edit_count > 0 || row->rules.mask != NULL) {
        apply_rules(candidates, row);
        if (row->rules.edit_count > 0 || !is_allowed(row, proposed[0].token)) {
            add_unproposed(candidates, proposed, row, vocabulary_size);
        }
        qsort(candidates->items, candidates->count, sizeof *candidates->items,
              candidates_likeliest_first);
    }
    if (row->sampling.temperature == 0.0F) {
        return candidates->items[0].token;
    }
    apply_cuts(candidates, &row->sampling);
    return draw(candidates, row);
}

void sample_candidates(struct candidates *candidates,
                       const struct candidate proposed[CANDIDATE_COUNT], const struct head_row *row,
                       int32_t vocabulary_size, struct span_result *result)
{
    if (row->given != NO_TOKEN) {
        result->sampled.token = row->given;
        result->rank = rank_of(proposed, row->given);
    } else {
        result->sampled.token = choose(candidates, proposed, row, vocabulary_size);
    }
    if (row->sampling.logprobs) {
        give_logprobs(proposed, row->sampling.top_logprobs, result);
    }
}
