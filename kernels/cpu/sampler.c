/* Nothing is sorted. top_k and min_p give a floor for the logits. For top_p, the winner is drawn
 * first and tested afterwards: if it lies outside the cut, so does every token that is no likelier,
 * and the draw is repeated above it. The noise is the same in each draw, so the result is exactly
 * the winner among the tokens that the cut keeps. */
#include "kernels/cpu/sampler.h"

#include "kernels/noise.h"
#include "lib/base/memory.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Covers the rounding in a bound that only decides which tokens get a closer look. */
#define BOUND_MARGIN 0.99F

struct sampler {
    const struct cpu_kernels *kernels;
    int32_t vocabulary;
    int32_t padded;
    float *edited;
    float *weights;
    int32_t *heap; /* of tokens, with the least likely at the root */
};

struct draw {
    const float *logits;
    float peak;
    float scale;
    uint64_t seed;
    int32_t position;
};

struct sampler *sampler_create(const struct cpu_kernels *kernels, int32_t vocabulary)
{
    struct sampler *sampler = MEMORY_NEW(struct sampler, 1);
    sampler->kernels = kernels;
    sampler->vocabulary = vocabulary;
    sampler->padded = roundup(vocabulary, MAX_PANEL_WIDTH);
    sampler->edited = MEMORY_NEW(float, sampler->padded);
    sampler->weights = MEMORY_NEW(float, sampler->padded);
    sampler->heap = MEMORY_NEW(int32_t, vocabulary);
    return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
    free(sampler->edited);
    free(sampler->weights);
    free(sampler->heap);
    free(sampler);
}

static bool less_likely(const float *logits, int32_t left, int32_t right)
{
    return logits[left] < logits[right] || (logits[left] == logits[right] && left > right);
}

/* Puts `token` at `place` or below it. */
static void sink(int32_t *heap, int32_t count, const float *logits, int32_t place, int32_t token)
{
    for (int32_t child = 2 * place + 1; child < count; child = 2 * place + 1) {
        child += child + 1 < count && less_likely(logits, heap[child + 1], heap[child]);
        if (!less_likely(logits, heap[child], token)) {
            break;
        }
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = token;
}

static void gather_likeliest(struct sampler *sampler, const float *logits, int32_t count)
{
    int32_t *heap = sampler->heap;
    for (int32_t token = count - 1; token >= 0; token--) {
        sink(heap, count, logits, token, token);
    }
    float least = logits[heap[0]];
    for (int32_t token = count; token < sampler->vocabulary; token++) {
        if (logits[token] > least) {
            sink(heap, count, logits, 0, token);
            least = logits[heap[0]];
        }
    }
}

/* Most words of a mask allow all their tokens or none. */
static void apply_mask(struct sampler *sampler, const uint32_t *mask)
{
    _Static_assert(MAX_PANEL_WIDTH % MASK_WORD_TOKENS == 0, "the padding covers the last word");
    for (int32_t first = 0; first < sampler->vocabulary; first += MASK_WORD_TOKENS) {
        float *logits = sampler->edited + first;
        uint32_t banned = ~mask[first / MASK_WORD_TOKENS];
        if (banned == UINT32_MAX) {
            for (int32_t i = 0; i < MASK_WORD_TOKENS; i++) {
                logits[i] = -INFINITY;
            }
            continue;
        }
        for (; banned != 0; banned &= banned - 1) {
            logits[__builtin_ctz(banned)] = -INFINITY;
        }
    }
}

static const float *apply_rules(struct sampler *sampler, const float *logits,
                                const struct head_row *row)
{
    const struct logit_rules *rules = &row->rules;
    if (rules->edit_count == 0 && rules->mask == NULL) {
        return logits;
    }
    float penalty = row->sampling.repetition_penalty;
    memcpy(sampler->edited, logits, sampler->padded * sizeof *logits);
    for (int32_t i = 0; i < rules->edit_count; i++) {
        const struct logit_edit *edit = &rules->edits[i];
        float logit = logits[edit->token];
        if (edit->seen) {
            logit = logit > 0 ? logit / penalty : logit * penalty;
        }
        sampler->edited[edit->token] = logit + edit->add;
    }
    if (rules->mask != NULL) {
        apply_mask(sampler, rules->mask);
    }
    return sampler->edited;
}

/* The first token with the logit `peak`. */
static int32_t find_peak(const struct sampler *sampler, const float *logits, float peak)
{
    for (int32_t first = 0; first < sampler->padded; first += MAX_PANEL_WIDTH) {
        int32_t matches = 0; /* counted without a branch, which compilers vectorise */
        for (int32_t i = 0; i < MAX_PANEL_WIDTH; i++) {
            matches += logits[first + i] == peak;
        }
        for (int32_t token = first; matches > 0 && token < sampler->vocabulary; token++) {
            if (logits[token] == peak) {
                return token;
            }
        }
    }
    return 0;
}

/* The winner among the tokens whose logit is above `floor`. Gumbel noise is at most -log(1 - u), so
 * nearly every token is seen to lose without taking a logarithm. */
static int32_t draw_above(const struct sampler *sampler, const struct draw *draw, float floor)
{
    int32_t winner = 0;
    float best = -INFINITY;
    float bound = 0;
    for (int32_t token = 0; token < sampler->vocabulary; token++) {
        float uniform = sampling_uniform(draw->seed, draw->position, token);
        if (sampler->weights[token] <= bound * (1 - uniform) || !(draw->logits[token] > floor)) {
            continue;
        }
        float score = (draw->logits[token] - draw->peak) * draw->scale - logf(-logf(uniform));
        if (score > best) {
            best = score;
            winner = token;
            bound = expf(best) * BOUND_MARGIN;
        }
    }
    return winner;
}

static int32_t sample(struct sampler *sampler, const struct draw *draw,
                      const struct sampling *sampling)
{
    const struct cpu_kernels *kernels = sampler->kernels;
    const float *logits = draw->logits;
    float total =
        kernels->exponentials(logits, sampler->padded, draw->peak, draw->scale, sampler->weights);
    float floor = -INFINITY;
    if (sampling->top_k > 0 && sampling->top_k < sampler->vocabulary) {
        gather_likeliest(sampler, logits, sampling->top_k);
        floor = nextafterf(logits[sampler->heap[0]], -INFINITY);
        total = kernels->weight_above(logits, sampler->weights, sampler->padded, floor);
    }
    if (sampling->min_p > 0) {
        float least = draw->peak + logf(sampling->min_p) * sampling->temperature;
        floor = fmaxf(floor, nextafterf(least, -INFINITY));
    }
    for (;;) {
        int32_t winner = draw_above(sampler, draw, floor);
        if (sampling->top_p >= 1 || logits[winner] == draw->peak || !(logits[winner] > floor)) {
            return winner;
        }
        floor = logits[winner];
        if (kernels->weight_above(logits, sampler->weights, sampler->padded, floor) <
            sampling->top_p * total) {
            return winner;
        }
    }
}

static void report_logprobs(struct sampler *sampler, const float *logits, int32_t wanted,
                            struct span_result *result)
{
    const struct cpu_kernels *kernels = sampler->kernels;
    float peak = kernels->maximum(logits, sampler->padded);
    float log_total =
        logf(kernels->exponentials(logits, sampler->padded, peak, 1, sampler->weights));
    result->sampled.logprob = logits[result->sampled.token] - peak - log_total;
    int32_t count = MIN(wanted, sampler->vocabulary);
    if (count > 0) {
        gather_likeliest(sampler, logits, count);
    }
    while (count-- > 0) {
        int32_t token = sampler->heap[0];
        result->top[count] = (struct token_logprob){token, logits[token] - peak - log_total};
        sink(sampler->heap, count, logits, 0, sampler->heap[count]);
    }
}

/* Counted without a branch and in whole panels, which compilers vectorise. */
static int32_t rank_of(const struct sampler *sampler, const float *logits, int32_t token)
{
    float own = logits[token];
    int32_t rank = 1;
    for (int32_t first = 0; first < sampler->padded; first += MAX_PANEL_WIDTH) {
        for (int32_t i = 0; i < MAX_PANEL_WIDTH; i++) {
            float logit = logits[first + i];
            rank += (logit > own) | ((logit == own) & (first + i < token));
        }
    }
    return rank;
}

static int32_t choose(struct sampler *sampler, const float *logits, const struct head_row *row)
{
    const struct sampling *sampling = &row->sampling;
    const float *edited = apply_rules(sampler, logits, row);
    float peak = sampler->kernels->maximum(edited, sampler->padded);
    if (sampling->temperature == 0 || !isfinite(peak)) {
        return find_peak(sampler, edited, peak);
    }
    struct draw draw = {
        .logits = edited,
        .peak = peak,
        .scale = fminf(1 / sampling->temperature, FLT_MAX),
        .seed = sampling->seed,
        .position = row->position,
    };
    return sample(sampler, &draw, sampling);
}

void sampler_pick(struct sampler *sampler, float *logits, const struct head_row *row,
                  struct span_result *result)
{
    for (int32_t token = sampler->vocabulary; token < sampler->padded; token++) {
        logits[token] = -INFINITY;
    }
    if (row->given != NO_TOKEN) {
        result->sampled.token = row->given;
        result->rank = rank_of(sampler, logits, row->given);
    } else {
        result->sampled.token = choose(sampler, logits, row);
    }
    if (row->sampling.logprobs) {
        report_logprobs(sampler, logits, row->sampling.top_logprobs, result);
    }
}
