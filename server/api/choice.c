/* Carries one choice's tokens from the engine, through its answer, to the outlet as events. */
#include "lib/base/clock.h"
#include "server/api/job.h"

enum {
    TOKEN_EFFORT = 16, /* for a token, and again for each of its logprobs */
    SUBMIT_EFFORT = 64,
    ITEMS_COPIED_PER_EFFORT = 8, /* tokens of a prompt, or bytes of text */
    /* Tokens with no text leave their logprobs for the next event, but no more than this many,
     * which are about 64 KiB of JSON. */
    MAX_PENDING_LOGPROBS = 1024,
};

static bool has_ended(const struct generation_progress *progress)
{
    return progress->state != GENERATION_WAITING && progress->state != GENERATION_RUNNING;
}

static int32_t logprobs_per_token(const struct choice *choice)
{
    return 1 + choice->job->request.generation.sampling.top_logprobs;
}

/* Fills in what every event of a choice has. */
static void send_event(struct choice *choice, struct reply_event *event)
{
    struct job *job = choice->job;
    const struct request *request = &job->request;
    event->choice = event->choice_index = choice->index;
    if (!request->streams || (request->include_usage && request->continuous_usage)) {
        event->usage = &job->usage;
    }
    if (choice->logprobs_due > choice->logprobs_sent) {
        int32_t stride = logprobs_per_token(choice);
        event->logprobs = &generation_progress(choice->generation)
                               ->logprobs[(size_t)choice->logprobs_sent * (size_t)stride];
        event->logprob_count = (choice->logprobs_due - choice->logprobs_sent) * stride;
        choice->logprobs_sent = choice->logprobs_due;
    }
    outlet_send(job->outlet, event);
}

static void take_delta(void *context, const struct delta *delta)
{
    static const enum reply_event_kind kinds[] = {
        [DELTA_TEXT] = EVENT_TEXT,
        [DELTA_REASONING] = EVENT_REASONING,
        [DELTA_TOOL_NAME] = EVENT_TOOL_CALL,
        [DELTA_TOOL_ARGUMENTS] = EVENT_TOOL_ARGUMENTS,
    };
    struct choice *choice = context;
    if (delta->kind == DELTA_TOOL_NAME && delta->tool_index > 0 &&
        choice->job->request.one_tool_call) {
        choice->surplus = true;
    }
    if (choice->surplus) {
        return;
    }
    struct reply_event event = {kinds[delta->kind], .call = delta->tool_index,
                                .call_index = delta->tool_index};
    *(delta->kind == DELTA_TOOL_NAME ? &event.name : &event.text) =
        (struct slice){delta->bytes, delta->length};
    choice->text_length += delta->length;
    send_event(choice, &event);
}

static void take_text(struct choice *choice, const struct buffer *text)
{
    if (text != NULL && text->length > 0) {
        take_delta(choice, &(struct delta){DELTA_TEXT, 0, text->data, text->length});
    }
}

void choice_init(struct choice *choice, struct job *job, int32_t index)
{
    const struct request *request = &job->request;
    const struct prompt *prompt = &request->prompts.items[index / request->choices_per_prompt];
    bool scores =
        request->generation.scores && (index == 0 || !job->endpoint->dialect->prompt_details_once);
    *choice = (struct choice){
        .job = job,
        .prompt = prompt,
        .index = index,
        .open = true,
        .scores_due = scores ? (int32_t)prompt->tokens.count : 0,
        .record = {.prompt_tokens = (int32_t)prompt->tokens.count, .arrived_ns = job->arrived_ns},
    };
    job->api->open_sequences++;
}

static void leave_engine(struct choice *choice)
{
    if (choice->open) {
        choice->open = false;
        choice->record.ended_ns = clock_now_ns();
        choice->job->work.open_sequences--;
        choice->job->api->open_sequences--;
    }
}

/* Times are taken here, not where tokens are sent, so that a slow reader does not count. */
static void record_progress(struct choice *choice, const struct generation_progress *progress)
{
    struct job *job = choice->job;
    struct sequence_record *record = &choice->record;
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
            metrics_count_token_gap(job->api->metrics, now_ns - choice->last_token_ns);
        }
        choice->last_token_ns = now_ns;
        job->work.generated_tokens++;
    }
    if (has_ended(progress)) {
        leave_engine(choice);
    }
}

static void on_progress(void *context)
{
    struct choice *choice = context;
    const struct generation_progress *progress = generation_progress(choice->generation);
    record_progress(choice, progress);
    if (progress->state == GENERATION_FAILED) {
        struct problem problem = {HTTP_STATUS_INTERNAL_ERROR, "engine_failed"};
        error_format(&problem.error, "the engine failed: %s",
                     engine_failure(choice->job->api->engine));
        job_fail(choice->job, &problem);
    } else if (progress->state == GENERATION_TOO_COSTLY) {
        struct problem problem = {HTTP_STATUS_BAD_REQUEST, "invalid_json_schema"};
        error_format(&problem.error, "the schema leaves too many alternatives open at once for "
                                     "the answer to be constrained; simplify it");
        job_fail(choice->job, &problem);
    } else {
        job_advance(choice->job, choice);
    }
}

void choice_submit(struct choice *choice)
{
    struct job *job = choice->job;
    struct generation_request request = job->request.generation;
    request.prompt = choice->prompt->tokens.items;
    request.prompt_length = (int32_t)choice->prompt->tokens.count;
    request.scores = choice->scores_due > 0;
    /* A prompt's first choice is the same alone, in an array, and at any n. */
    int32_t ordinal = choice->index % job->request.choices_per_prompt;
    if (ordinal > 0) {
        request.sampling.seed = random_hash(request.sampling.seed, (uint64_t)ordinal);
    }
    choice->generation = engine_submit(job->api->engine, &request, on_progress, choice);
    choice_count_memory(choice);
    /* Edits are found by a pass over the vocabulary, and stop tokens are sorted. */
    int64_t edits = (int64_t)request_edit_count(&job->request, choice->prompt);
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
    job_start_stream(job);
    for (size_t i = 0; i < job->choice_count; i++) {
        send_event(&job->choices[i], &(struct reply_event){EVENT_CHOICE});
    }
}

static void begin(struct choice *choice, const struct generation_progress *progress)
{
    struct job *job = choice->job;
    choice->answer = answer_create(&job->request.answer, take_delta, choice);
    if (choice->index % job->request.choices_per_prompt == 0) {
        job->usage.cached_tokens += progress->cached_tokens;
    }
    if (job->request.streams && !job->introduced) {
        introduce_choices(job);
    }
    job->effort += (int64_t)choice->prompt->echo.length / ITEMS_COPIED_PER_EFFORT;
    job->effort += job->request.returns_token_ids ? (int64_t)choice->prompt->tokens.count : 0;
    if (choice->scores_due == 0) {
        take_text(choice, &choice->prompt->echo);
    }
}

/* An echo follows the last of them. */
static void take_score(struct choice *choice, const struct generation_progress *progress)
{
    struct job *job = choice->job;
    size_t position = choice->prompt->tokens.count - (size_t)choice->scores_due--;
    int32_t entries = 1 + job->request.generation.scored_top;
    encoder_add_prompt_token(&job->outlet->encoder, choice->index, choice->prompt, position,
                             progress);
    job->effort += (int64_t)TOKEN_EFFORT * (1 + entries);
    if (choice->scores_due == 0) {
        take_text(choice, &choice->prompt->echo);
    } else if ((position + 1) % (size_t)(MAX_PENDING_LOGPROBS / entries) == 0) {
        send_event(choice, &(struct reply_event){EVENT_LOGPROBS});
    }
}

void choice_free(struct choice *choice, enum sequence_ending ending)
{
    leave_engine(choice);
    if (choice->generation != NULL) {
        choice->record.ending = ending;
        metrics_count_sequence(choice->job->api->metrics, &choice->record);
        generation_release(choice->generation);
        choice->generation = NULL;
    }
    if (choice->answer != NULL) {
        answer_destroy(choice->answer);
        choice->answer = NULL;
    }
}

static enum finish_reason finish_reason(const struct choice *choice, bool at_length)
{
    if (at_length) {
        const struct request *request = &choice->job->request;
        bool at_cap = request->echo_only || choice->cursor == request->generation.max_tokens;
        return at_cap ? FINISH_CAP : FINISH_CONTEXT;
    }
    bool is_stopped = answer_matched_stop(choice->answer) != NULL;
    if (answer_tool_call_count(choice->answer) > 0 &&
        !(is_stopped && answer_has_cut_call(choice->answer))) {
        return FINISH_TOOL_CALLS;
    }
    return is_stopped ? FINISH_STOP_STRING : FINISH_STOP_TOKEN;
}

static void finish(struct choice *choice, bool at_length)
{
    struct job *job = choice->job;
    answer_finish(choice->answer);
    const struct buffer *stop = answer_matched_stop(choice->answer);
    if (job->request.include_stop) {
        take_text(choice, stop);
    }
    choice->finish = finish_reason(choice, at_length);
    job->usage.reasoning_tokens += answer_reasoning_tokens(choice->answer);
    struct reply_event event = {
        EVENT_FINISH,
        .finish = choice->finish,
        .text = stop != NULL ? slice_of(stop) : (struct slice){0},
        .embedding = generation_progress(choice->generation)->embedding,
    };
    send_event(choice, &event);
    job->effort +=
        job->request.streams ? 0 : (int64_t)choice->text_length / ITEMS_COPIED_PER_EFFORT;
    job->effort += event.embedding != NULL ? job->api->model.embedding_size : 0;
    job->unfinished_count--;
    choice_free(choice, at_length ? SEQUENCE_AT_LENGTH : SEQUENCE_STOPPED);
}

/* False when the token completes the answer. A stop token is counted, but is no part of it. */
static bool take_token(struct choice *choice, const struct generation_progress *progress)
{
    struct job *job = choice->job;
    const struct sampling *sampling = &job->request.generation.sampling;
    size_t position = (size_t)choice->cursor++;
    job->usage.completion_tokens++;
    job->usage.total_tokens++;
    job->effort += (int64_t)TOKEN_EFFORT * (1 + sampling->logprobs + sampling->top_logprobs);
    if (job->request.returns_token_ids) {
        encoder_add_token_id(&job->outlet->encoder, choice->index, progress->tokens[position]);
    }
    if (choice->cursor == progress->token_count && progress->state == GENERATION_STOPPED) {
        return false;
    }
    if (sampling->logprobs) {
        if ((choice->logprobs_due - choice->logprobs_sent) * logprobs_per_token(choice) >
            MAX_PENDING_LOGPROBS) {
            send_event(choice, &(struct reply_event){EVENT_LOGPROBS});
        }
        choice->logprobs_due = choice->cursor;
    }
    return answer_add_token(choice->answer, progress->tokens[position]) && !choice->surplus;
}

static void move_cursor(struct choice *choice)
{
    const struct generation_progress *progress = generation_progress(choice->generation);
    while ((choice->cursor < progress->token_count || !choice->open) &&
           job_may_write(choice->job)) {
        if (choice->answer == NULL) {
            begin(choice, progress);
        }
        if (choice->scores_due > 0) {
            take_score(choice, progress);
            continue;
        }
        bool echo_only = choice->job->request.echo_only;
        if (choice->cursor == progress->token_count || echo_only) {
            finish(choice, progress->state == GENERATION_AT_LENGTH || echo_only);
            return;
        }
        if (!take_token(choice, progress)) {
            finish(choice, false);
            return;
        }
    }
}

void choice_advance(struct choice *choice)
{
    if (choice->generation != NULL) {
        move_cursor(choice);
        choice_count_memory(choice);
    }
}
