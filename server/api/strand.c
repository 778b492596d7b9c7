/* Carries one choice's tokens from the engine, through its answer, to a stream or a plain reply. */
#include "lib/base/clock.h"
#include "server/api/job.h"

enum {
    TOKEN_EFFORT = 16, /* for a token, and again for each of its logprobs */
    SUBMIT_EFFORT = 64,
    ITEMS_COPIED_PER_EFFORT = 8, /* tokens of a prompt, or bytes of text */
    /* Tokens with no text leave their logprobs for the next event, but no more than this. */
    MAX_PENDING_LOGPROB_BYTES = 64 * 1024,
};

static bool has_ended(const struct generation_progress *progress)
{
    return progress->state != GENERATION_WAITING && progress->state != GENERATION_RUNNING;
}

static struct buffer *gathering_place(struct choice *choice, const struct delta *delta)
{
    switch (delta->kind) {
    case DELTA_TEXT:
        return &choice->text;
    case DELTA_REASONING:
        return &choice->reasoning;
    case DELTA_TOOL_NAME:
        *ARRAY_ADD(&choice->tool_calls) = (struct tool_call){0};
        return &choice->tool_calls.items[delta->tool_index].name;
    default:
        return &choice->tool_calls.items[delta->tool_index].arguments;
    }
}

static void take_delta(void *context, const struct delta *delta)
{
    struct strand *strand = context;
    struct job *job = strand->job;
    if (delta->kind == DELTA_TOOL_NAME && delta->tool_index > 0 && job->request.one_tool_call) {
        strand->surplus = true;
    }
    if (strand->surplus) {
        return;
    }
    if (job->request.streams) {
        job->endpoint->write_chunk(&job->api->chunk, &job->reply, &strand->choice, delta);
        job_send_chunk(job);
    } else {
        buffer_append(gathering_place(&strand->choice, delta), delta->bytes, delta->length);
    }
    strand->choice.has_output = true;
}

static void take_text(struct strand *strand, const struct buffer *text)
{
    if (text != NULL && text->length > 0) {
        take_delta(strand, &(struct delta){DELTA_TEXT, 0, text->data, text->length});
    }
}

void strand_init(struct strand *strand, struct job *job, int32_t index)
{
    const struct request *request = &job->request;
    const struct prompt *prompt = &request->prompts.items[index / request->choices_per_prompt];
    *strand = (struct strand){
        .job = job,
        .prompt = prompt,
        .choice = {.index = index, .written = &strand->json},
        .open = true,
        .record = {.prompt_tokens = (int32_t)prompt->tokens.count, .arrived_ns = job->arrived_ns},
    };
    buffer_printf(&strand->choice.opening, "{\"index\":%d,", index);
    job->api->open_sequences++;
}

static void leave_engine(struct strand *strand)
{
    if (strand->open) {
        strand->open = false;
        strand->record.ended_ns = clock_now_ns();
        strand->job->work.open_sequences--;
        strand->job->api->open_sequences--;
    }
}

/* Times are taken here, not where tokens are sent, so that a slow reader does not count. */
static void record_progress(struct strand *strand, const struct generation_progress *progress)
{
    struct job *job = strand->job;
    struct sequence_record *record = &strand->record;
    int64_t now_ns = clock_now_ns();
    if (record->admitted_ns == 0 && progress->state != GENERATION_WAITING) {
        record->admitted_ns = now_ns;
        job->work.started = true;
    }
    for (; record->generated_tokens < progress->token_count; record->generated_tokens++) {
        if (record->generated_tokens == 0) {
            record->first_token_ns = now_ns;
            job->first_token_ns = job->first_token_ns != 0 ? job->first_token_ns : now_ns;
        } else {
            metrics_count_token_gap(job->api->metrics, now_ns - strand->last_token_ns);
        }
        strand->last_token_ns = now_ns;
        job->work.generated_tokens++;
    }
    if (has_ended(progress)) {
        leave_engine(strand);
    }
}

static void on_progress(void *context)
{
    struct strand *strand = context;
    const struct generation_progress *progress = generation_progress(strand->generation);
    record_progress(strand, progress);
    if (progress->state == GENERATION_FAILED) {
        struct problem problem = {HTTP_STATUS_INTERNAL_ERROR, "engine_failed"};
        error_format(&problem.error, "the engine failed: %s",
                     engine_failure(strand->job->api->engine));
        job_fail(strand->job, &problem);
    } else {
        job_advance(strand->job, strand);
    }
}

void strand_submit(struct strand *strand)
{
    struct job *job = strand->job;
    struct generation_request request = job->request.generation;
    request.prompt = strand->prompt->tokens.items;
    request.prompt_length = (int32_t)strand->prompt->tokens.count;
    /* A prompt's first choice is the same alone, in an array, and at any n. */
    int32_t ordinal = strand->choice.index % job->request.choices_per_prompt;
    if (ordinal > 0) {
        request.sampling.seed = random_hash(request.sampling.seed, (uint64_t)ordinal);
    }
    strand->generation = engine_submit(job->api->engine, &request, on_progress, strand);
    strand_count_memory(strand);
    /* Edits are found by a pass over the vocabulary, and stop tokens are sorted. */
    int64_t edits = (int64_t)request_edit_count(&job->request, strand->prompt);
    int32_t copied =
        request.prompt_length + (edits > 0 ? job->api->model.card->vocabulary_size : 0);
    job->effort +=
        SUBMIT_EFFORT + edits + request.stop_token_count + copied / ITEMS_COPIED_PER_EFFORT;
}

/* All at once and in order, whichever starts first: the openai client gathers choices in a list,
 * and fails if it meets an index before those below it. */
static void introduce_choices(struct job *job)
{
    job->introduced = true;
    for (size_t i = 0; i < job->strand_count; i++) {
        job->endpoint->write_first_chunk(&job->api->chunk, &job->reply, &job->strands[i].choice);
        job_send_chunk(job);
    }
}

static void begin(struct strand *strand, const struct generation_progress *progress)
{
    struct job *job = strand->job;
    strand->answer = answer_create(&job->request.answer, take_delta, strand);
    if (strand->choice.index % job->request.choices_per_prompt == 0) {
        job->reply.usage.cached_tokens += progress->cached_tokens;
    }
    if (job->request.streams && job->endpoint->write_first_chunk != NULL && !job->introduced) {
        introduce_choices(job);
    }
    take_text(strand, &strand->prompt->echo);
    job->effort += (int64_t)strand->prompt->echo.length / ITEMS_COPIED_PER_EFFORT;
}

/* Lets go of all but the choice's part of the reply. */
static void release(struct strand *strand, enum sequence_ending ending)
{
    struct choice *choice = &strand->choice;
    leave_engine(strand);
    if (strand->generation != NULL) {
        strand->record.ending = ending;
        metrics_count_sequence(strand->job->api->metrics, &strand->record);
        generation_release(strand->generation);
        strand->generation = NULL;
    }
    if (strand->answer != NULL) {
        answer_destroy(strand->answer);
        strand->answer = NULL;
    }
    for (size_t i = 0; i < choice->tool_calls.count; i++) {
        buffer_free(&choice->tool_calls.items[i].name);
        buffer_free(&choice->tool_calls.items[i].arguments);
    }
    for (size_t i = 0; i < COUNT_OF(choice->logprobs); i++) {
        buffer_free(&choice->logprobs[i]);
    }
    free(choice->tool_calls.items);
    buffer_free(&choice->opening);
    buffer_free(&choice->text);
    buffer_free(&choice->reasoning);
    *choice = (struct choice){.finish_reason = choice->finish_reason};
}

static void finish(struct strand *strand, bool at_length)
{
    struct job *job = strand->job;
    struct choice *choice = &strand->choice;
    answer_finish(strand->answer);
    if (job->request.include_stop) {
        take_text(strand, answer_matched_stop(strand->answer));
    }
    if (at_length) {
        choice->finish_reason = "length";
    } else {
        choice->finish_reason = answer_tool_call_count(strand->answer) > 0 ? "tool_calls" : "stop";
    }
    if (job->request.streams) {
        job->endpoint->write_chunk(&job->api->chunk, &job->reply, choice, NULL);
        job_send_chunk(job);
    } else {
        struct buffer json = {0};
        job->endpoint->write_choice(&json, &job->reply, choice);
        job->effort += (int64_t)json.length / ITEMS_COPIED_PER_EFFORT;
        http_body_take(&strand->json, &json);
    }
    job->effort += choice->embedding != NULL ? job->api->model.embedding_size : 0;
    job->unfinished_count--;
    release(strand, at_length ? SEQUENCE_AT_LENGTH : SEQUENCE_STOPPED);
}

/* False when the token completes the answer. A stop token is counted, but is no part of it. */
static bool take_token(struct strand *strand, const struct generation_progress *progress)
{
    struct job *job = strand->job;
    const struct sampling *sampling = &job->request.generation.sampling;
    size_t position = (size_t)strand->cursor++;
    job->reply.usage.completion_tokens++;
    job->effort += (int64_t)TOKEN_EFFORT * (1 + sampling->logprobs + sampling->top_logprobs);
    if (strand->cursor == progress->token_count && progress->state == GENERATION_STOPPED) {
        return false;
    }
    if (sampling->logprobs) {
        if (job->request.streams && strand->choice.logprobs[0].length > MAX_PENDING_LOGPROB_BYTES) {
            job->endpoint->write_chunk(&job->api->chunk, &job->reply, &strand->choice, NULL);
            job_send_chunk(job);
        }
        size_t stride = 1 + (size_t)sampling->top_logprobs;
        job->endpoint->add_logprobs(&job->reply, &strand->choice,
                                    &progress->logprobs[position * stride]);
    }
    return answer_add_token(strand->answer, progress->tokens[position]) && !strand->surplus;
}

static void move_cursor(struct strand *strand)
{
    const struct generation_progress *progress = generation_progress(strand->generation);
    strand->choice.embedding = progress->embedding;
    while ((strand->cursor < progress->token_count || !strand->open) &&
           job_may_write(strand->job)) {
        if (strand->answer == NULL) {
            begin(strand, progress);
        }
        if (strand->cursor == progress->token_count) {
            finish(strand, progress->state == GENERATION_AT_LENGTH);
            return;
        }
        if (!take_token(strand, progress)) {
            finish(strand, false);
            return;
        }
    }
}

void strand_advance(struct strand *strand)
{
    if (strand->generation != NULL) {
        move_cursor(strand);
        strand_count_memory(strand);
    }
}

void strand_free(struct strand *strand, enum sequence_ending ending)
{
    release(strand, ending);
    http_body_free(&strand->json);
}
