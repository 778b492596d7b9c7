/* Failures and legal oddities that the server can act out.
 *
 * The API sends each answer through an outlet. With no fault chosen, an outlet frames events and
 * hands them to the connection. Otherwise the faults stand in it, as a bad proxy would, so that
 * the API and the engine need not know of them. All of it belongs to the HTTP loop. */
#ifndef WEIR_FAULTS_FAULTS_H
#define WEIR_FAULTS_FAULTS_H

#include "server/engine/engine.h"
#include "server/http/http.h"

#include <stdio.h>

enum fault_family {
    FAMILY_FAULTS,
    FAMILY_ODDITIES,
};

/* One line for each, which starts with its name. */
void faults_list(enum fault_family family, FILE *stream);

struct faults;
struct faults *faults_create(void);
void faults_destroy(struct faults *faults); /* every outlet must have ended */

/* `text` is NAME[:key=value,...]. */
bool faults_add(struct faults *faults, enum fault_family family, const char *text,
                struct error *error);

/* Lets a request name one more in its X-Weir-Fault header. */
void faults_allow_header(struct faults *faults);

/* Call this before the first outlet is opened. */
void faults_start(struct faults *faults, struct event_base *base,
                  const struct engine_gauges *gauges);

/* Makes the gauges those of the faulty server. False when that has none. */
bool faults_edit_gauges(struct faults *faults, struct engine_gauges *gauges);

/* What a request asks of the engine, and how far it has come. */
struct outlet_work {
    bool streams;
    bool started;           /* it has left the engine's queue */
    bool answered;          /* every choice has finished */
    int64_t open_sequences; /* that the engine has yet to finish */
    int64_t prompt_tokens;
    int64_t generated_tokens;
};

/* Neither is ever called from within an outlet function. */
struct outlet_source {
    void (*resume)(void *context); /* the outlet may be ready again */
    void (*cancel)(void *context); /* the answer is not wanted; the outlet is released on return */
    void *context;
};

struct outlet;

/* Takes over the exchange, and may edit the request's body, within `quota`. NULL for a bad
 * X-Weir-Fault. */
struct outlet *outlet_open(struct faults *faults, struct http_exchange *exchange,
                           struct buffer *body, struct quota *quota,
                           const struct outlet_source *source, struct error *error);

/* For headers and notes. NULL once the exchange has ended. */
struct http_exchange *outlet_exchange(const struct outlet *outlet);

/* The request is valid and will be run. `work` stays current until the outlet is released. */
void outlet_admit(struct outlet *outlet, const struct outlet_work *work);

/* The memory that it holds back, and will need for a plain reply of this length. */
size_t outlet_memory(const struct outlet *outlet, size_t reply_length);

/* While this is false, start nothing and send nothing more than an error; `resume` follows. */
bool outlet_is_ready(struct outlet *outlet);

/* A stream. An event is one line of JSON, which may wait for outlet_flush. */
void outlet_start(struct outlet *outlet);
void outlet_event(struct outlet *outlet, const struct buffer *json);
void outlet_done(struct outlet *outlet); /* the [DONE] event */
void outlet_flush(struct outlet *outlet);

/* Each of these releases the outlet. */
void outlet_end(struct outlet *outlet);
void outlet_reply(struct outlet *outlet, int status, struct buffer *json); /* empties `json` */
void outlet_reply_in_parts(struct outlet *outlet, int status, struct http_body *json);

#endif
