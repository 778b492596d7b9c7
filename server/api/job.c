/* The life of a request: admit, submit, stream, end. */
#include "server/api/job.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <inttypes.h>
#include <utlist.h>

enum {
    TURN_EFFORT = 32768 /* about a millisecond */
};

void job_destroy(struct job *job)
{
    request_free(&job->request);
    buffer_free(&job->body);
    buffer_free(&job->reply.opening);
    http_body_free(&job->plain);
    free(job->strands);
    quota_set(&job->quota, 0);
    free(job);
}

/* For the log, which never gets any text of the request. */
static void annotate(const struct job *job)
{
    struct http_exchange *exchange = outlet_exchange(job->outlet);
    if (exchange == NULL || job->strand_count == 0 || job->api->settings.quiet) {
        return;
    }
    http_annotate(exchange,
                  "id=%016" PRIx64 " prompt=%" PRId64 " cached=%" PRId64 " generated=%" PRId64,
                  job->reply.id, job->reply.usage.prompt_tokens, job->reply.usage.cached_tokens,
                  job->reply.usage.completion_tokens);
    if (job->first_token_ns != 0) {
        http_annotate(exchange, "ttft=%.1fms", clock_to_ms(job->first_token_ns - job->arrived_ns));
    }
    if (job->unfinished_count == 0) {
        http_annotate(exchange, "finish=%s", job->strands[0].choice.finish_reason);
    }
}

/* Follows the release of the outlet. A job that a worker has is freed when it comes back. */
static void close_job(struct job *job, enum sequence_ending ending)
{
    for (size_t i = 0; i < job->strand_count; i++) {
        strand_free(&job->strands[i], ending);
    }
    if (job->next_turn != NULL) {
        event_free(job->next_turn);
    }
    job->outlet = NULL;
    DL_DELETE(job->api->jobs, job);
    if (job_stop_reading(job)) {
        job_destroy(job);
    }
}

static void start_stream(struct job *job)
{
    if (!job->streaming) {
        job->streaming = true;
        outlet_start(job->outlet);
    }
}

void job_send_chunk(struct job *job)
{
    struct buffer *chunk = &job->api->chunk;
    if (chunk->length > 0) {
        start_stream(job);
        outlet_event(job->outlet, chunk);
        buffer_truncate(chunk, 0);
    }
    if (chunk->capacity > HTTP_MAX_SCRATCH_BYTES) {
        buffer_free(chunk);
    }
}

/* What a status calls for beside its body. */
static void prepare_refusal(struct http_exchange *exchange, const struct problem *problem)
{
    if (problem->status == HTTP_STATUS_TOO_MANY || problem->status == HTTP_STATUS_UNAVAILABLE) {
        http_add_header(exchange, "Retry-After", "1");
    }
    if (problem->code != NULL || problem->field != NULL) {
        http_annotate(exchange, "error=%s", problem->code != NULL ? problem->code : problem->field);
    }
}

void api_refuse(struct api *api, struct http_exchange *exchange, const struct endpoint *endpoint,
                const struct problem *problem)
{
    struct buffer body = {0};
    struct outlet *outlet = NULL;
    /* Faults act only on a POST, and only for a client that has the key. */
    if (text_equal(http_method(exchange), "POST") && problem->status != HTTP_STATUS_UNAUTHORIZED) {
        struct error ignored;
        outlet =
            outlet_open(api->faults, exchange, &body, NULL, &(struct outlet_source){0}, &ignored);
    }
    endpoint->write_error(&body, problem);
    prepare_refusal(exchange, problem);
    if (outlet != NULL) {
        outlet_reply(outlet, problem->status, &body);
    } else {
        http_reply(exchange, problem->status, HTTP_JSON, &body);
    }
    buffer_free(&body);
}

void job_fail(struct job *job, const struct problem *problem)
{
    struct buffer body = {0};
    job->endpoint->write_error(&body, problem);
    annotate(job);
    if (outlet_exchange(job->outlet) != NULL) {
        prepare_refusal(outlet_exchange(job->outlet), problem);
    }
    if (job->streaming) {
        outlet_event(job->outlet, &body);
        outlet_end(job->outlet);
    } else {
        outlet_reply(job->outlet, problem->status, &body);
    }
    buffer_free(&body);
    close_job(job, SEQUENCE_FAILED);
}

static void gather_finished_choices(struct job *job)
{
    while (job->plain_count < job->strand_count && job->strands[job->plain_count].json.length > 0) {
        struct strand *strand = &job->strands[job->plain_count];
        struct buffer before = {0};
        buffer_append_text(&before, job->plain_count++ > 0 ? "," : job->reply.opening.data);
        http_body_take(&job->plain, &before);
        http_body_join(&job->plain, &strand->json);
        strand_count_memory(strand);
    }
}

static void finish(struct job *job)
{
    annotate(job);
    if (!job->request.streams) {
        struct buffer closing = {0};
        job->endpoint->write_closing(&closing, &job->reply);
        http_body_take(&job->plain, &closing);
        outlet_reply_in_parts(job->outlet, HTTP_STATUS_OK, &job->plain);
    } else {
        if (!job->endpoint->bare_stream) {
            if (job->request.include_usage) {
                struct buffer *chunk = &job->api->chunk;
                buffer_append(chunk, job->reply.opening.data, job->reply.opening.length);
                job->endpoint->write_closing(chunk, &job->reply);
                job_send_chunk(job);
            }
            outlet_done(job->outlet);
        }
        outlet_end(job->outlet);
    }
    close_job(job, SEQUENCE_STOPPED);
}

/* A large request enters the engine in turns, and no further ahead than the engine could run it,
 * so that it holds up neither the loop nor all the requests that come after it. */
static void submit_more(struct job *job)
{
    while (job->submitted_count < job->strand_count &&
           job->submitted_count - (job->strand_count - job->unfinished_count) <
               job->api->sequence_window &&
           (job->submitted_count == 0 ? outlet_is_ready(job->outlet) : job_has_time(job))) {
        strand_submit(&job->strands[job->submitted_count++]);
    }
}

static void flush_or_finish(struct job *job)
{
    submit_more(job);
    gather_finished_choices(job);
    if (!job_count_memory(job)) {
        job_fail(job, &job->problem);
        return;
    }
    job->work.answered = job->unfinished_count == 0;
    if (job->work.answered && outlet_is_ready(job->outlet)) {
        finish(job);
    } else {
        outlet_flush(job->outlet);
    }
}

void job_advance(struct job *job, struct strand *strand)
{
    strand_advance(strand);
    flush_or_finish(job);
}

static void on_resume(void *context)
{
    struct job *job = context;
    if (job->strand_count == 0) {
        return;
    }
    for (size_t i = 0; i < job->submitted_count; i++) {
        strand_advance(&job->strands[i]);
    }
    flush_or_finish(job);
}

static void on_next_turn(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct job *job = context;
    job->effort = 0;
    on_resume(job);
}

bool job_has_time(struct job *job)
{
    if (job->effort < TURN_EFFORT) {
        return true;
    }
    if (job->next_turn == NULL) {
        job->next_turn = evtimer_new(job->api->base, on_next_turn, job);
    }
    if (!evtimer_pending(job->next_turn, NULL)) {
        evtimer_add(job->next_turn, &(struct timeval){0});
    }
    return false;
}

bool job_may_write(struct job *job)
{
    return job_has_time(job) && outlet_is_ready(job->outlet);
}

static void on_cancel(void *context)
{
    annotate(context);
    close_job(context, SEQUENCE_ABORTED);
}

static void refuse_as_busy(struct job *job)
{
    struct problem problem = {HTTP_STATUS_TOO_MANY, "queue_full"};
    error_format(&problem.error, "the server's queue is full; try again shortly");
    job_fail(job, &problem);
}

static void admit(struct job *job)
{
    struct api *api = job->api;
    const struct request *request = &job->request;
    size_t count = request->prompts.count * (size_t)request->choices_per_prompt;
    /* A request that is larger than the whole queue could otherwise never be served. */
    if (api->open_sequences > 0 && api->open_sequences + (int64_t)count > api->sequence_limit) {
        refuse_as_busy(job);
        return;
    }
    if (!job_reserve_memory(job, count)) {
        job_fail(job, &job->problem);
        return;
    }
    job->reply = (struct reply){&api->model, request, random_next(&api->ids)};
    job->endpoint->write_opening(&job->reply.opening, &job->reply);
    for (size_t i = 0; i < request->prompts.count; i++) {
        job->reply.usage.prompt_tokens += (int64_t)request->prompts.items[i].tokens.count;
    }
    job->strands = MEMORY_NEW(struct strand, count);
    job->strand_count = job->unfinished_count = count;
    for (size_t i = 0; i < count; i++) {
        strand_init(&job->strands[i], job, (int32_t)i);
    }
    job->work = (struct outlet_work){
        .streams = request->streams,
        .open_sequences = (int64_t)count,
        .prompt_tokens = job->reply.usage.prompt_tokens * request->choices_per_prompt,
    };
    outlet_admit(job->outlet, &job->work);
    submit_more(job);
    if (request->streams && !job->endpoint->bare_stream) {
        start_stream(job);
    }
}

void job_answer(struct job *job)
{
    buffer_free(&job->body);
    quota_set(&job->quota, MIN(job->quota.held, request_size(&job->request)));
    if (!job->valid) {
        job_fail(job, &job->problem);
    } else if (job->request.prompts.count == 0) {
        outlet_reply(job->outlet, HTTP_STATUS_OK, &job->request.reply);
        close_job(job, SEQUENCE_STOPPED);
    } else {
        admit(job);
    }
}

void job_start(struct api *api, struct http_exchange *exchange, const struct endpoint *endpoint)
{
    struct job *job = MEMORY_NEW(struct job, 1);
    *job = (struct job){.api = api, .endpoint = endpoint, .arrived_ns = clock_now_ns()};
    quota_init(&job->quota, &api->memory.pool);
    http_take_body(exchange, &job->body);
    job->outlet =
        outlet_open(api->faults, exchange, &job->body, &job->quota,
                    &(struct outlet_source){on_resume, on_cancel, job}, &job->problem.error);
    if (job->outlet == NULL) {
        job->problem.status = HTTP_STATUS_BAD_REQUEST;
        api_refuse(api, exchange, endpoint, &job->problem);
        job_destroy(job);
        return;
    }
    DL_APPEND(api->jobs, job);
    job_read(job);
}
