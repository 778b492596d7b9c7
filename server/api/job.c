/* The life of a request: admit, submit, stream, end. */
#include "server/api/job.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "server/dialects/openai.h"

#include <inttypes.h>
#include <utlist.h>

enum {
    TURN_EFFORT = 32768 /* about a millisecond */
};

void job_destroy(struct job *job)
{
    request_free(&job->request);
    buffer_free(&job->body);
    free(job->choices);
    quota_set(&job->quota, 0);
    free(job);
}

/* For the log, which never gets any text of the request. */
static void annotate(const struct job *job)
{
    struct http_exchange *exchange = job->outlet->exchange;
    if (exchange == NULL || job->choice_count == 0 || job->api->settings.quiet) {
        return;
    }
    http_annotate(exchange, "id=%s prompt=%" PRId64 " cached=%" PRId64 " generated=%" PRId64,
                  job->outlet->encoder.id_text, job->usage.prompt_tokens, job->usage.cached_tokens,
                  job->usage.completion_tokens);
    if (job->first_token_ns != 0) {
        http_annotate(exchange, "ttft=%.1fms", clock_to_ms(job->first_token_ns - job->arrived_ns));
    }
    if (job->unfinished_count == 0) {
        http_annotate(exchange, "finish=%s", openai_finish_reason(job->choices[0].finish));
    }
}

/* Follows the release of the outlet. A job that a worker has is freed when it comes back. */
static void close_job(struct job *job, enum sequence_ending ending)
{
    for (size_t i = 0; i < job->choice_count; i++) {
        choice_free(&job->choices[i], ending);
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

void job_start_stream(struct job *job)
{
    if (!job->streaming) {
        job->streaming = true;
        outlet_send(job->outlet, &(struct reply_event){EVENT_START, .content_type = EVENT_STREAM});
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

static void end_with_error(struct outlet *outlet, const struct problem *problem)
{
    if (outlet->exchange != NULL) {
        prepare_refusal(outlet->exchange, problem);
    }
    outlet_send(outlet, &(struct reply_event){EVENT_ERROR, .problem = problem});
    outlet_end(outlet);
}

void api_refuse(struct api *api, struct http_exchange *exchange, const struct endpoint *endpoint,
                const struct problem *problem)
{
    struct outlet_settings settings = {exchange, endpoint, &api->model};
    struct buffer no_body = {0};
    struct error ignored;
    /* The filter sees only a POST, and only from a client that has the key. */
    if (text_equal(http_method(exchange), "POST") && problem->status != HTTP_STATUS_UNAUTHORIZED) {
        settings.filter = api->filter;
    }
    struct outlet *outlet = outlet_open(&settings, &no_body, NULL, &ignored);
    if (outlet == NULL) {
        settings.filter = NULL;
        outlet = outlet_open(&settings, &no_body, NULL, &ignored);
    }
    end_with_error(outlet, problem);
}

void job_fail(struct job *job, const struct problem *problem)
{
    annotate(job);
    end_with_error(job->outlet, problem);
    close_job(job, SEQUENCE_FAILED);
}

static void finish(struct job *job)
{
    annotate(job);
    if (job->request.streams && job->request.include_usage) {
        outlet_send(job->outlet, &(struct reply_event){EVENT_USAGE, .usage = &job->usage});
    }
    outlet_send(job->outlet, &(struct reply_event){EVENT_DONE, .usage = &job->usage});
    outlet_end(job->outlet);
    close_job(job, SEQUENCE_STOPPED);
}

/* A large request enters the engine in turns, and no further ahead than the engine could run it,
 * so that it holds up neither the loop nor all the requests that come after it. */
static void submit_more(struct job *job)
{
    while (job->submitted_count < job->choice_count &&
           job->submitted_count - (job->choice_count - job->unfinished_count) <
               job->api->sequence_window &&
           (job->submitted_count == 0 ? outlet_is_ready(job->outlet) : job_has_time(job))) {
        choice_submit(&job->choices[job->submitted_count++]);
    }
}

static void flush_or_finish(struct job *job)
{
    submit_more(job);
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

void job_advance(struct job *job, struct choice *choice)
{
    choice_advance(choice);
    flush_or_finish(job);
}

static void on_resume(void *context)
{
    struct job *job = context;
    if (job->choice_count == 0) {
        return;
    }
    for (size_t i = 0; i < job->submitted_count; i++) {
        choice_advance(&job->choices[i]);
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
    for (size_t i = 0; i < request->prompts.count; i++) {
        job->usage.prompt_tokens += (int64_t)request->prompts.items[i].tokens.count;
    }
    job->usage.total_tokens = job->usage.prompt_tokens;
    job->choices = MEMORY_NEW(struct choice, count);
    job->choice_count = job->unfinished_count = count;
    for (size_t i = 0; i < count; i++) {
        choice_init(&job->choices[i], job, (int32_t)i);
    }
    job->work = (struct outlet_work){
        .streams = request->streams,
        .open_sequences = (int64_t)count,
        .prompt_tokens = job->usage.prompt_tokens * request->choices_per_prompt,
    };
    outlet_admit(job->outlet, &job->request, &job->work);
    submit_more(job);
    if (request->streams && !job->endpoint->dialect->late_headers) {
        job_start_stream(job);
    }
}

void job_answer(struct job *job)
{
    buffer_free(&job->body);
    quota_set(&job->quota, MIN(job->quota.held, request_size(&job->request)));
    if (!job->valid) {
        job_fail(job, &job->problem);
    } else if (job->request.prompts.count == 0) {
        outlet_send(job->outlet,
                    &(struct reply_event){EVENT_WHOLE_REPLY, .json = &job->request.reply});
        outlet_end(job->outlet);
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
    struct outlet_settings settings = {
        exchange,   endpoint, &api->model, random_next(&api->ids), {on_resume, on_cancel, job},
        api->filter};
    job->outlet = outlet_open(&settings, &job->body, &job->quota, &job->problem.error);
    if (job->outlet == NULL) {
        job->problem.status = HTTP_STATUS_BAD_REQUEST;
        api_refuse(api, exchange, endpoint, &job->problem);
        job_destroy(job);
        return;
    }
    DL_APPEND(api->jobs, job);
    job_read(job);
}
