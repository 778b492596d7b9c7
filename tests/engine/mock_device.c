#include "tests/engine/mock_device.h"

#include "lib/base/clock.h"
#include "lib/base/macros.h"
#include "lib/base/memory.h"
#include "server/grammar/grammar.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum {
    MAX_PAGES_OF_A_SPAN = MOCK_MAX_CONTEXT / KV_PAGE_TOKENS,
    MASK_WORDS = howmany(MOCK_GRAMMAR_VOCABULARY, MASK_WORD_TOKENS),
    EMBEDDING_VALUES = 1000000,
};

struct held_span {
    struct span span;
    int32_t tokens[MOCK_MAX_CONTEXT];
    int32_t pages[MAX_PAGES_OF_A_SPAN];
    struct head_row rows[MOCK_MAX_RESULTS]; /* what their rules pointed to is below */
    uint64_t edits_hashes[MOCK_MAX_RESULTS];
    uint32_t masks[MOCK_MAX_RESULTS][MASK_WORDS];
    bool awaits_rules;
};

struct held_step {
    struct held_span spans[MOCK_MAX_SPANS];
    int32_t span_count;
    int32_t result_count;
};

struct mock_device {
    struct executor executor;
    struct mock_settings settings;
    struct mock_totals *totals;
    uint64_t *cells;
    struct held_step steps[STEPS_IN_FLIGHT];
    int64_t launched;
    int64_t collected;
    int32_t sampled[MOCK_MAX_RESULTS]; /* by the step collected last; TOKEN_CARRIED for none */
    float embeddings[MOCK_MAX_SPANS];
};

static uint64_t next_cell(uint64_t before, int32_t token, bool generated)
{
    return random_hash(before, (uint64_t)token * 2 + generated);
}

/* An edit that changes nothing hashes to 0. The tests' penalties and biases are quarters. */
static uint64_t hash_edit(struct logit_edit edit)
{
    int64_t quarters = isinf(edit.add) ? INT32_MIN : (int64_t)(edit.add * 4);
    return quarters == 0 && !edit.seen
               ? 0
               : random_hash((uint64_t)quarters, (uint64_t)edit.token * 2 + edit.seen);
}

/* With an even seed it mostly goes round a cycle, so that guesses are often right. */
static int32_t pick_token(uint64_t context, int32_t last, uint64_t edits_hash, const uint32_t *mask,
                          uint64_t seed)
{
    uint64_t bits = random_hash(context + edits_hash, seed);
    if (mask == NULL) {
        bool cycles = seed % 2 == 0 && (bits >> 32) % 6 != 0;
        return cycles ? 3 + (last + 1) % 3 : (int32_t)(bits % MOCK_VOCABULARY);
    }
    int32_t allowed[MOCK_GRAMMAR_VOCABULARY];
    size_t count = 0;
    for (int32_t token = 0; token < MOCK_GRAMMAR_VOCABULARY; token++) {
        allowed[count] = token;
        count += MASK_ALLOWS(mask, token);
    }
    assert(count > 0);
    return allowed[bits % count];
}

float mock_logprob(int32_t token, int32_t rank)
{
    return -(float)(token + rank * MOCK_VOCABULARY);
}

static int32_t pick_rank(uint64_t context, int32_t token)
{
    return 1 + (int32_t)(random_hash(context, (uint64_t)token) % EMBEDDING_VALUES);
}

static void hold_rules(const struct span *span, struct held_span *held)
{
    for (int32_t at = 0; at < span_head_rows(span); at++) {
        held->rows[at] = span_head_row(span, at);
        const struct logit_rules *rules = &held->rows[at].rules;
        if (rules->mask != NULL) {
            memcpy(held->masks[at], rules->mask, sizeof held->masks[at]);
        }
        held->edits_hashes[at] = 0;
        for (int32_t index = 0; index < rules->edit_count; index++) {
            assert(index == 0 || rules->edits[index].token > rules->edits[index - 1].token);
            held->edits_hashes[at] += hash_edit(rules->edits[index]);
        }
    }
}

static void hold(struct mock_device *device, const struct span *span, struct held_span *held)
{
    int32_t end = span->position + span->length;
    assert(span->length > 0 && end <= MOCK_MAX_CONTEXT);
    held->span = *span;
    memcpy(held->tokens, span->tokens, (size_t)span->length * sizeof *span->tokens);
    for (int32_t index = 0; index < howmany(end, KV_PAGE_TOKENS); index++) {
        held->pages[index] = span->pages[index];
        assert(held->pages[index] >= 0 && held->pages[index] < device->settings.pages);
        device->totals->highest_page = MAX(device->totals->highest_page, held->pages[index]);
    }
    assert(span_head_rows(span) <= span->length);
    hold_rules(span, held);
    held->awaits_rules = span->rules_are_late;
    if (span->tokens[0] == TOKEN_CARRIED) {
        assert(span->length == 1 && device->launched > device->collected);
        device->totals->carried_spans++;
    }
}

static bool launch(struct executor *executor, const struct step *step, struct error *error)
{
    struct mock_device *device = (struct mock_device *)executor;
    if (device->launched + 1 == device->settings.failing_launch) {
        return error_set(error, "the launch failed");
    }
    assert(device->launched - device->collected < executor->steps_in_flight);
    assert(step->span_count > 0 && step->span_count <= executor->max_step_spans);
    struct held_step *held = &device->steps[device->launched % STEPS_IN_FLIGHT];
    held->span_count = step->span_count;
    int32_t tokens = 0;
    int32_t results = 0;
    int32_t decoding = 0;
    for (int32_t index = 0; index < step->span_count; index++) {
        hold(device, &step->spans[index], &held->spans[index]);
        results += span_result_count(&step->spans[index]);
        tokens += step->spans[index].length;
        decoding += step->spans[index].position >= step->spans[index].prompt_length;
    }
    assert(tokens == step->token_count && tokens <= executor->max_step_tokens);
    assert(results <= executor->max_step_spans + executor->extra_results);
    held->result_count = results;
    device->totals->overlapped_steps += device->launched > device->collected;
    device->totals->spans += step->span_count;
    device->totals->mixed_steps += decoding > 0 && decoding < step->span_count;
    device->launched++;
    return true;
}

static uint64_t *cell(struct mock_device *device, const struct held_span *held, int32_t position)
{
    return &device->cells[held->pages[position / KV_PAGE_TOKENS] * KV_PAGE_TOKENS +
                          position % KV_PAGE_TOKENS];
}

static bool amend(struct executor *executor, const struct step *step, struct error *error UNUSED)
{
    struct mock_device *device = (struct mock_device *)executor;
    assert(device->launched == device->collected + 1);
    struct held_step *held = &device->steps[device->collected % STEPS_IN_FLIGHT];
    for (int32_t index = 0; index < step->span_count; index++) {
        if (step->spans[index].rules_are_late) {
            hold_rules(&step->spans[index], &held->spans[index]);
            held->spans[index].awaits_rules = false;
            device->totals->amended_spans++;
        }
    }
    return true;
}

static void give_result(const struct held_span *held, int32_t at, uint64_t context, int32_t last,
                        struct span_result *result)
{
    const struct head_row *row = &held->rows[at];
    int32_t token =
        row->given != NO_TOKEN
            ? row->given
            : pick_token(context, last, held->edits_hashes[at],
                         row->rules.mask != NULL ? held->masks[at] : NULL, row->sampling.seed);
    result->sampled = (struct token_logprob){token, mock_logprob(token, 0)};
    result->rank = pick_rank(context, token);
    for (int32_t rank = 0; rank < row->sampling.top_logprobs; rank++) {
        result->top[rank] = (struct token_logprob){rank, mock_logprob(token, rank + 1)};
    }
}

/* Returns the sum of all the sequence's cells. */
static uint64_t run(struct mock_device *device, const struct held_span *held,
                    struct span_result *results)
{
    const struct span *span = &held->span;
    int32_t end = span->position + span->length;
    int32_t first_output = end - span_head_rows(span);
    uint64_t context = 0;
    assert(!held->awaits_rules);
    results->sampled.token = TOKEN_CARRIED;
    for (int32_t position = 0; position < end; position++) {
        int32_t token = 0;
        if (position >= span->position) {
            token = held->tokens[position - span->position];
            token = token == TOKEN_CARRIED ? device->sampled[span->carried_from] : token;
            assert(token >= 0);
            *cell(device, held, position) =
                next_cell(context, token, position >= span->prompt_length);
        }
        context += *cell(device, held, position);
        if (position >= first_output) {
            give_result(held, position - first_output, context, token,
                        &results[position - first_output]);
        }
    }
    return context;
}

static bool collect(struct executor *executor, struct span_result *results, struct error *error)
{
    struct mock_device *device = (struct mock_device *)executor;
    if (device->collected + 1 == device->settings.failing_collect) {
        return error_set(error, "the collect failed");
    }
    assert(device->collected < device->launched);
    const struct held_step *step = &device->steps[device->collected++ % STEPS_IN_FLIGHT];
    /* Backwards, since nothing promises that one span of a step can read another's pages. */
    struct span_result *own = results + step->result_count;
    for (int32_t index = step->span_count - 1; index >= 0; index--) {
        const struct held_span *held = &step->spans[index];
        own -= span_result_count(&held->span);
        device->embeddings[index] = (float)(run(device, held, own) % EMBEDDING_VALUES);
        own->embedding = &device->embeddings[index];
    }
    for (int32_t index = 0; index < MOCK_MAX_RESULTS; index++) {
        device->sampled[index] =
            index < step->result_count ? results[index].sampled.token : TOKEN_CARRIED;
    }
    if (device->settings.step_ns > 0) {
        clock_sleep_until(clock_now_ns() + device->settings.step_ns);
    }
    return true;
}

static void destroy(struct executor *executor)
{
    free(((struct mock_device *)executor)->cells);
    free(executor);
}

struct executor *mock_device_create(const struct mock_settings *settings,
                                    struct mock_totals *totals)
{
    struct mock_device *device = MEMORY_NEW(struct mock_device, 1);
    device->executor = (struct executor){
        .pages = settings->pages,
        .cache_allowance = settings->cache_allowance,
        .max_step_tokens = settings->max_step_tokens,
        .max_step_spans = settings->max_running,
        .extra_results = settings->extra_results,
        .cheap_rows = MOCK_CHEAP_ROWS,
        .embedding_size = 1,
        .steps_in_flight = settings->steps_in_flight,
        .launch = launch,
        .amend = amend,
        .collect = collect,
        .destroy = destroy,
    };
    device->settings = *settings;
    device->totals = totals;
    device->cells = MEMORY_NEW(uint64_t, (size_t)settings->pages * KV_PAGE_TOKENS);
    return &device->executor;
}

/* Works out the edits afresh from the request, as kernels/step.h defines them. */
static uint64_t expected_edits_hash(const struct mock_job *job)
{
    const struct generation_request *request = &job->request;
    bool repetition = request->sampling.repetition_penalty != 1.0F;
    if (!repetition && request->presence_penalty == 0 && request->frequency_penalty == 0 &&
        request->bias_count == 0 && request->min_tokens == 0) {
        return 0;
    }
    struct logit_edit edits[MOCK_GRAMMAR_VOCABULARY] = {0};
    bool present[MOCK_GRAMMAR_VOCABULARY] = {0};

    for (int32_t index = 0; index < request->prompt_length; index++) {
        edits[job->prompt[index]].seen = repetition;
    }
    for (int32_t index = 0; index < job->answer_length; index++) {
        int32_t token = job->answer[index];
        edits[token].seen = repetition;
        edits[token].add -=
            request->frequency_penalty + (present[token] ? 0.0F : request->presence_penalty);
        present[token] = true;
    }
    for (int32_t index = 0; index < request->bias_count; index++) {
        edits[job->biases[index].token].add += job->biases[index].bias;
    }
    for (int32_t index = 0; index < request->stop_token_count; index++) {
        if (job->answer_length < request->min_tokens) {
            edits[job->stop_tokens[index]].add = -INFINITY;
        }
    }
    uint64_t hash = 0;
    for (int32_t token = 0; token < MOCK_GRAMMAR_VOCABULARY; token++) {
        edits[token].token = token;
        hash += hash_edit(edits[token]);
    }
    return hash;
}

/* Picks the next token, and takes `*state` past it, or to NULL at a stop token. */
static int32_t pick_within_grammar(const struct mock_job *job, uint64_t context,
                                   struct grammar_state **state)
{
    const struct generation_request *request = &job->request;
    uint32_t mask[MASK_WORDS];
    bool must_end = !grammar_state_mask(*state, mask);
    bool may_end = grammar_state_may_end(*state);
    uint32_t stops = 0;
    for (int32_t index = 0; may_end && index < request->stop_token_count; index++) {
        stops |= 1U << job->stop_tokens[index];
    }
    mask[0] |= stops;
    int32_t token = pick_token(context, 0, must_end ? 0 : expected_edits_hash(job), mask,
                               request->sampling.seed);
    if (token < MASK_WORD_TOKENS && MASK_ALLOWS(&stops, token)) {
        grammar_state_destroy(*state);
        *state = NULL;
    } else {
        bool advanced = grammar_state_advance(*state, token);
        assert(advanced);
    }
    return token;
}

void mock_job_solve(struct mock_job *job, int32_t max_context)
{
    const struct generation_request *request = &job->request;
    uint64_t context = 0;
    for (int32_t index = 0; index < request->prompt_length; index++) {
        if (index > 0) {
            job->ranks[index - 1] = pick_rank(context, job->prompt[index]);
        }
        context += next_cell(context, job->prompt[index], false);
    }
    job->embedding = (float)(context % EMBEDDING_VALUES);
    job->answer_length = 0;
    job->ending = request->embed ? GENERATION_STOPPED : GENERATION_RUNNING;
    struct grammar_state *state =
        request->grammar != NULL ? grammar_state_create(request->grammar) : NULL;
    while (job->ending == GENERATION_RUNNING) {
        int32_t last = job->answer_length > 0 ? job->answer[job->answer_length - 1]
                                              : job->prompt[request->prompt_length - 1];
        int32_t token = state != NULL ? pick_within_grammar(job, context, &state)
                                      : pick_token(context, last, expected_edits_hash(job), NULL,
                                                   request->sampling.seed);
        job->answer[job->answer_length++] = token;
        context += next_cell(context, token, true);
        if (job->answer_length == MIN(request->max_tokens, max_context - request->prompt_length)) {
            job->ending = GENERATION_AT_LENGTH;
        }
        for (int32_t index = 0; index < request->stop_token_count; index++) {
            if (token == job->stop_tokens[index] && !request->ignore_stop_tokens) {
                job->ending = GENERATION_STOPPED;
            }
        }
    }
    grammar_state_destroy(state);
}

/* It lasts as long as the program. */
static struct grammar *shared_grammar(void)
{
    static struct grammar *grammar;
    if (grammar == NULL) {
        struct error error;
        cJSON *schema = cJSON_Parse("{\"type\": \"array\", \"minItems\": 3, \"items\": "
                                    "{\"enum\": [\"again\", null, 12]}}");
        struct tokenizer *tokenizer = tokenizer_create_synthetic(MOCK_GRAMMAR_VOCABULARY);
        struct grammar_vocabulary *vocabulary =
            grammar_vocabulary_create(tokenizer, MOCK_GRAMMAR_VOCABULARY);
        grammar = grammar_compile(
            vocabulary, &(struct grammar_source){&(struct grammar_choice){.schema = schema}, 1},
            &error);
        assert(grammar != NULL);
        tokenizer_destroy(tokenizer);
        cJSON_Delete(schema);
    }
    return grammar;
}

static int32_t between(struct random *random, int32_t least, int32_t most)
{
    return (int32_t)random_between(random, least, most);
}

static bool one_in(struct random *random, int32_t count)
{
    return between(random, 1, count) == 1;
}

/* Pages are mostly one of two fillings, so that equal pages turn up after different prefixes. */
static void invent_prompt(struct mock_job *job, const struct mock_job *earlier,
                          struct random *random)
{
    int32_t filling = 0;
    for (int32_t at = 0; at < MOCK_MAX_CONTEXT; at++) {
        filling = at % KV_PAGE_TOKENS == 0 ? between(random, 0, 1) : filling;
        job->prompt[at] = one_in(random, 64) ? between(random, 0, MOCK_VOCABULARY - 1) : filling;
    }
    if (earlier != NULL && one_in(random, 3)) {
        int32_t length = earlier->request.prompt_length;
        memcpy(job->prompt, earlier->prompt, (size_t)length * sizeof(int32_t));
        memcpy(job->prompt + length, earlier->answer,
               (size_t)earlier->answer_length * sizeof(int32_t));
    }
}

void mock_job_invent(struct mock_job *job, const struct mock_job *earlier, int32_t max_context,
                     struct random *random)
{
    invent_prompt(job, earlier, random);
    job->stop_tokens[0] = between(random, 3, MOCK_VOCABULARY - 1);
    job->stop_tokens[1] = 2;
    job->biases[0] = (struct token_bias){between(random, 3, MOCK_VOCABULARY - 1), 2.5F};
    job->biases[1] = (struct token_bias){between(random, 0, 2), -100.0F};
    struct generation_request *request = &job->request;
    *request = (struct generation_request){
        .prompt = job->prompt, .stop_tokens = job->stop_tokens, .biases = job->biases};
    request->prompt_length = between(random, 1, (max_context - 1) / between(random, 1, 4));
    request->embed = one_in(random, 16);
    request->max_tokens = one_in(random, 4) ? INT32_MAX : between(random, 1, 40);
    request->min_tokens = one_in(random, 6) ? between(random, 1, 20) : 0;
    request->stop_token_count = between(random, 0, 2);
    request->ignore_stop_tokens = one_in(random, 4);
    request->bias_count = one_in(random, 6) ? 2 : 0;
    request->presence_penalty = one_in(random, 24) ? 0.5F : 0.0F;
    request->frequency_penalty = one_in(random, 24) ? -0.25F : 0.0F;
    request->sampling.repetition_penalty = one_in(random, 24) ? 1.25F : 1.0F;
    request->sampling.seed = random_next(random);
    request->sampling.logprobs = one_in(random, 3);
    request->sampling.top_logprobs = request->sampling.logprobs * between(random, 0, MOCK_MAX_TOP);
    request->scores = !request->embed && one_in(random, 6);
    request->scored_top = between(random, 0, MOCK_MAX_TOP);
    if (!request->embed && request->stop_token_count > 0 && one_in(random, 6)) {
        request->grammar = shared_grammar();
        request->vocabulary_size = MOCK_GRAMMAR_VOCABULARY;
    }
    mock_job_solve(job, max_context);
}
