#include "server/engine/sequence.h"

#include <assert.h>

static int by_value(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

struct sequence *sequence_create(const struct generation_request *request, int32_t max_context,
                                 int64_t arrived_ns, void *owner)
{
    assert(request->prompt_length > 0 && request->prompt_length < max_context);
    assert(request->embed || request->max_tokens > 0);
    assert(!request->embed || !request->scores);
    size_t prompt_length = (size_t)request->prompt_length;
    int32_t room = max_context - request->prompt_length;
    int32_t stop_count = request->ignore_stop_tokens ? 0 : request->stop_token_count;

    struct sequence *sequence = MEMORY_NEW(struct sequence, 1);
    *sequence = (struct sequence){
        .tokens = {memory_copy(request->prompt, prompt_length, sizeof(int32_t)), prompt_length,
                   prompt_length},
        .owner = owner,
        .times = {arrived_ns},
        .prompt_length = request->prompt_length,
        .max_length =
            request->prompt_length + (request->embed ? 1 : MIN(request->max_tokens, room)),
        .embed = request->embed,
        .rows_to_score = request->scores ? request->prompt_length - 1 : 0,
        .scored_top = request->scored_top,
        .sampling = request->sampling,
        .rules = token_rules_create(request),
        .stop_tokens = memory_copy(request->stop_tokens, (size_t)stop_count, sizeof(int32_t)),
        .stop_token_count = stop_count,
    };
    qsort(sequence->stop_tokens, (size_t)stop_count, sizeof(int32_t), by_value);
    return sequence;
}

void sequence_destroy(struct sequence *sequence)
{
    token_rules_destroy(sequence->rules);
    free(sequence->stop_tokens);
    free(sequence->pages.items);
    free(sequence->tokens.items);
    free(sequence);
}

static bool is_stop_token(const struct sequence *sequence, int32_t token)
{
    return bsearch(&token, sequence->stop_tokens, (size_t)sequence->stop_token_count, sizeof token,
                   by_value) != NULL;
}

int32_t sequence_draft(struct sequence *sequence, struct draft_terms terms)
{
    int32_t count = (int32_t)sequence->tokens.count;
    terms.most = MIN(terms.most, sequence->max_length - count - 1);
    if (terms.most <= 0) {
        return 0;
    }
    ARRAY_RESERVE(&sequence->tokens, (size_t)count + (size_t)terms.most);
    int32_t proposed = drafter_propose(&sequence->drafter, sequence->tokens.items, count, terms);
    int32_t drafted = 0;
    while (drafted < proposed &&
           !is_stop_token(sequence, sequence->tokens.items[count + drafted])) {
        drafted++;
    }
    return drafted;
}

void sequence_plan_span(struct sequence *sequence, struct step_room room, int32_t drafted,
                        struct span *span)
{
    static const int32_t carried = TOKEN_CARRIED;
    int32_t length = sequence_length(sequence);
    int32_t end = MIN(length, sequence->planned + room.tokens);
    if (sequence->scored < sequence->rows_to_score) {
        end = MIN(end, sequence->scored + room.results);
    }
    *span = (struct span){
        .position = sequence->planned,
        .length = end - sequence->planned + drafted,
        .prompt_length = sequence->prompt_length,
        .tokens = sequence->unseen > 0 ? &carried : &sequence->tokens.items[sequence->planned],
        .carried_from = sequence->last_result,
        .pages = sequence->pages.items,
        .sampling = sequence->sampling,
        .rules_are_late = sequence->unseen > 0 && sequence->rules != NULL &&
                          token_rules_need_tokens(sequence->rules),
        .drafted = drafted,
        .scored = MAX(0, MIN(end, sequence->rows_to_score) - sequence->scored),
        .scored_top = sequence->scored_top,
    };
    if (end == length) {
        span->output = sequence->embed ? SPAN_EMBED : SPAN_SAMPLE;
        sequence->unseen++;
    }
    if (span->output == SPAN_SAMPLE && sequence->rules != NULL && !span->rules_are_late) {
        token_rules_attach(sequence->rules, span);
    }
    sequence->planned += span->length;
    sequence->drafted = span->drafted;
    sequence->scored += span->scored;
    sequence->last_result = room.first_result + span_result_count(span) - 1;
    sequence->steps_holding++;
}

enum generation_state sequence_accept(struct sequence *sequence, const struct span_result *result)
{
    int32_t token = result->sampled.token;
    if (sequence->drafted > 0 && token == sequence->tokens.items[sequence->tokens.count]) {
        sequence->drafted--;
    } else {
        sequence->planned -= sequence->drafted;
        sequence->drafted = 0;
        sequence->unseen--;
    }
    if (sequence->embed) {
        return GENERATION_STOPPED;
    }
    drafter_observe(&sequence->drafter, sequence->tokens.items, token);
    *ARRAY_ADD(&sequence->tokens) = token;
    enum generation_state state =
        sequence->rules != NULL ? token_rules_accept(sequence->rules, token) : GENERATION_RUNNING;
    if (state != GENERATION_RUNNING) {
        return state;
    }
    if (is_stop_token(sequence, token)) {
        return GENERATION_STOPPED;
    }
    bool full = sequence->tokens.count == (size_t)sequence->max_length;
    return full ? GENERATION_AT_LENGTH : GENERATION_RUNNING;
}
