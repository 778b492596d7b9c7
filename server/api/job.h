/* A request from its arrival to its last byte, and the state that all of them share. Everything
 * here belongs to the HTTP loop, except that a worker may be reading a job's body into its request.
 */
#ifndef WEIR_API_JOB_H
#define WEIR_API_JOB_H

#include "lib/base/random.h"
#include "server/api/api.h"
#include "server/api/log.h"
#include "server/api/metrics.h"
#include "server/api/request_memory.h"

struct api {
    struct api_settings settings;
    struct served_model model;
    struct event_base *base;
    struct engine *engine;
    struct outlet_filter *filter;
    struct metrics *metrics;
    struct workers *workers;
    struct request_log log;
    struct job *jobs;
    struct random ids;
    int64_t started_s;
    int64_t sequence_limit;
    int64_t open_sequences; /* admitted, and not yet finished by the engine */
    size_t sequence_window; /* the most that one request has in the engine at once */
    struct request_memory memory;
    bool draining;
};

/* One choice, on its way from the engine. A slow reader costs no more than this and the tokens. */
struct choice {
    struct job *job;
    const struct prompt *prompt;
    int32_t index;
    struct generation *generation; /* NULL before the start and after the finish */
    struct answer *answer;
    int32_t scores_due;    /* tokens of the prompt, counted down as they are passed on */
    int32_t cursor;        /* the tokens before it are in the answer */
    int32_t logprobs_sent; /* for this many tokens */
    int32_t logprobs_due;
    size_t text_length; /* so far, of all kinds */
    enum finish_reason finish;
    bool open;    /* counted in open_sequences */
    bool surplus; /* it has started a tool call more than was allowed */
    int64_t last_token_ns;
    struct sequence_record record;
    size_t memory; /* its part of the job's choice_memory */
};

struct job {
    struct api *api;
    const struct endpoint *endpoint;
    struct outlet *outlet; /* NULL once the request has ended */
    int64_t arrived_ns;

    struct quota quota;
    size_t fixed_memory; /* from admission on */
    size_t choice_memory;

    struct buffer body;
    struct task reading;
    bool with_worker;
    bool valid;
    struct request request;
    struct problem problem;

    struct usage usage;
    struct outlet_work work;
    struct choice *choices;
    size_t choice_count;
    size_t unfinished_count;
    size_t submitted_count; /* the first choices */
    bool introduced;        /* every choice has had its first event */
    bool streaming;         /* EVENT_START is sent */
    int64_t first_token_ns;

    /* Writing a backlog takes turns with the rest of the loop. */
    int64_t effort; /* in this turn, counted in floats written or their like */
    struct event *next_turn;

    struct job *prev;
    struct job *next;
};

void api_handle(void *context, struct http_exchange *exchange);
void api_refuse(struct api *api, struct http_exchange *exchange, const struct endpoint *endpoint,
                const struct problem *problem);

void job_start(struct api *api, struct http_exchange *exchange, const struct endpoint *endpoint);

/* job_read.c gives a job that has its body a request, or a problem, and then calls job_answer. */
void job_read(struct job *job);
void job_answer(struct job *job);

/* Whether the job may be freed now. If not, job_destroy follows when its worker is done. */
bool job_stop_reading(struct job *job);
void job_destroy(struct job *job);

/* job_memory.c. The two that are false when the quota refuses have filled in the job's problem. */
bool job_reserve_memory(struct job *job, size_t sequence_count);
bool job_count_memory(struct job *job);
void job_explain_refusal(struct job *job);
void choice_count_memory(struct choice *choice);

/* The logit edits that a sequence starts with, at most. */
size_t request_edit_count(const struct request *request, const struct prompt *prompt);

/* Does nothing if it has started. */
void job_start_stream(struct job *job);

/* Whether the job may do more, and write more, just now. If not, it will be resumed. */
bool job_has_time(struct job *job);
bool job_may_write(struct job *job);

/* Both may free the job. job_advance passes on a choice's new tokens. */
void job_advance(struct job *job, struct choice *choice);
void job_fail(struct job *job, const struct problem *problem);

void choice_init(struct choice *choice, struct job *job, int32_t index);
void choice_submit(struct choice *choice);

/* Moves the cursor as far as the outlet allows, and to the finish if it can. */
void choice_advance(struct choice *choice);
void choice_free(struct choice *choice, enum sequence_ending ending);

#endif
