#include "server/outlet/filter.h"

/* A backlog goes out in writes of about this size, so that a full socket is noticed in time. */
#define FLUSH_BYTES (16 * KIB)

void outlet_destroy(struct outlet *outlet)
{
    encoder_free(&outlet->encoder);
    free(outlet);
}

static void forget_source(struct outlet *outlet)
{
    outlet->source = (struct outlet_source){0};
    outlet->work = NULL;
    outlet->encoder.request = NULL;
}

void outlet_resume_source(struct outlet *outlet)
{
    if (outlet->source.resume != NULL) {
        outlet->source.resume(outlet->source.context);
    }
}

void outlet_cancel_source(struct outlet *outlet)
{
    if (outlet->source.cancel != NULL) {
        outlet->source.cancel(outlet->source.context);
    }
    forget_source(outlet);
}

static void on_drained(void *context)
{
    outlet_resume_source(context);
}

static void on_left(void *context)
{
    struct outlet *outlet = context;
    if (outlet->filter != NULL) {
        outlet->filter->left(outlet);
    } else {
        outlet_cancel_source(outlet);
        outlet_destroy(outlet);
    }
}

struct outlet *outlet_open(const struct outlet_settings *settings, struct buffer *body,
                           struct quota *quota, struct error *error)
{
    struct outlet *outlet = MEMORY_NEW(struct outlet, 1);
    outlet->exchange = settings->exchange;
    outlet->endpoint = settings->endpoint;
    outlet->source = settings->source;
    outlet->filter = settings->filter;
    encoder_init(&outlet->encoder, settings->endpoint->dialect, settings->model, settings->id);
    if (outlet->filter != NULL && !outlet->filter->open(outlet, body, quota, error)) {
        outlet_destroy(outlet);
        return NULL;
    }
    http_watch(outlet->exchange, &(struct http_watcher){on_drained, on_left, outlet});
    return outlet;
}

void outlet_admit(struct outlet *outlet, struct request *request, const struct outlet_work *work)
{
    outlet->work = work;
    encoder_admit(&outlet->encoder, request);
    if (outlet->filter != NULL) {
        outlet->filter->admit(outlet, request);
    }
}

size_t outlet_memory(const struct outlet *outlet)
{
    return encoder_memory(&outlet->encoder) +
           (outlet->filter != NULL ? outlet->filter->memory(outlet) : 0);
}

void outlet_flush(struct outlet *outlet)
{
    struct buffer *wire = &outlet->encoder.wire;
    if (wire->length == 0) {
        return;
    }
    if (outlet->exchange != NULL) {
        http_stream_write(outlet->exchange, wire);
    }
    buffer_truncate(wire, 0);
    if (wire->capacity > HTTP_MAX_SCRATCH_BYTES) {
        buffer_free(wire);
    }
}

bool outlet_has_room(struct outlet *outlet)
{
    if (outlet->encoder.wire.length >= FLUSH_BYTES) {
        outlet_flush(outlet);
    }
    return outlet->exchange == NULL || !http_is_backed_up(outlet->exchange);
}

bool outlet_is_ready(struct outlet *outlet)
{
    return outlet->filter != NULL ? outlet->filter->is_ready(outlet) : outlet_has_room(outlet);
}

static void end_exchange(struct outlet *outlet)
{
    struct encoder *encoder = &outlet->encoder;
    if (encoder->streams) {
        outlet_flush(outlet);
        http_stream_end(outlet->exchange);
    } else {
        http_reply_in_parts(outlet->exchange, encoder->status, HTTP_JSON, &encoder->body);
    }
    outlet->exchange = NULL;
}

void outlet_write(struct outlet *outlet, const struct reply_event *event)
{
    if (event->kind == EVENT_END) {
        end_exchange(outlet);
        return;
    }
    if (event->kind == EVENT_START) {
        http_stream_start(outlet->exchange, event->content_type);
    }
    encoder_add(&outlet->encoder, event);
}

void outlet_send(struct outlet *outlet, const struct reply_event *event)
{
    if (outlet->filter != NULL) {
        outlet->filter->send(outlet, event);
    } else {
        outlet_write(outlet, event);
    }
}

void outlet_end(struct outlet *outlet)
{
    outlet_send(outlet, &(struct reply_event){EVENT_END});
    forget_source(outlet);
    if (outlet->filter != NULL) {
        outlet->filter->released(outlet);
    } else {
        outlet_destroy(outlet);
    }
}
