/* The way from a request's events to its client: it encodes them, and writes them to the
 * connection. It belongs to the HTTP loop. */
#ifndef WEIR_OUTLET_OUTLET_H
#define WEIR_OUTLET_OUTLET_H

#include "server/dialects/dialect.h"

#define EVENT_STREAM "text/event-stream"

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

struct outlet_filter;

struct outlet_settings {
    struct http_exchange *exchange;
    const struct endpoint *endpoint;
    const struct served_model *model;
    uint64_t id;
    struct outlet_source source;
    struct outlet_filter *filter; /* or NULL */
};

struct outlet {
    struct http_exchange *exchange; /* NULL once it has ended */
    const struct endpoint *endpoint;
    struct encoder encoder;
    struct outlet_source source;    /* all zero once released */
    const struct outlet_work *work; /* from admission to release */
    struct outlet_filter *filter;
    void *filter_state;
};

/* Takes over the exchange. A filter may edit the request's body, within `quota`, or refuse it. */
struct outlet *outlet_open(const struct outlet_settings *settings, struct buffer *body,
                           struct quota *quota, struct error *error);

/* The request is valid and will be run, as a filter leaves it. Both stay current until the outlet
 * is released. */
void outlet_admit(struct outlet *outlet, struct request *request, const struct outlet_work *work);

/* The memory that it holds. */
size_t outlet_memory(const struct outlet *outlet);

/* While this is false, start nothing and send nothing more than an error; `resume` follows. */
bool outlet_is_ready(struct outlet *outlet);

/* An event of a stream may wait for outlet_flush. */
void outlet_send(struct outlet *outlet, const struct reply_event *event);
void outlet_flush(struct outlet *outlet);

/* Sends EVENT_END, and releases the outlet. */
void outlet_end(struct outlet *outlet);

#endif
