/* The way from the API to the client, and the points on it where faults hook in. */
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "server/faults/fault.h"

#include <utlist.h>

#define FLUSH_BYTES (16 * KIB)
#define HOLD_POLL_NS (4 * NS_PER_MS)
/* A fault gets a plain reply as a tree. Logprobs, the densest, take this many times their text. */
#define TREE_COST 20

#define FOR_EACH_STRIKE(outlet, strike)                   \
    for (struct strike *strike = (outlet)->strikes.items; \
         strike != NULL && strike < (outlet)->strikes.items + (outlet)->strikes.count; strike++)

/* A fault on one request may reach into any other, so on such a server all take the long way. */
static bool has_faults(const struct outlet *outlet)
{
    return outlet->timer != NULL;
}

static void wake_after(struct outlet *outlet, int64_t delay_ns)
{
    struct timeval delay = clock_timeval(delay_ns);
    evtimer_add(outlet->timer, &delay);
}

static void destroy(struct outlet *outlet)
{
    if (outlet->admitted) {
        DL_DELETE(outlet->faults->admitted, outlet);
    }
    FOR_EACH_STRIKE(outlet, strike)
    {
        cJSON_Delete(strike->held);
        buffer_free(&strike->bytes);
        buffer_free(&strike->withheld);
    }
    if (outlet->timer != NULL) {
        event_free(outlet->timer);
    }
    free(outlet->strikes.items);
    buffer_free(&outlet->wire);
    buffer_free(&outlet->last_text);
    free(outlet);
}

/* An outlet lives while it has a source or a client. */
static void release(struct outlet *outlet)
{
    outlet->source = (struct outlet_source){0};
    outlet->work = NULL;
    if (outlet->exchange == NULL) {
        destroy(outlet);
    } else if (outlet->ping_interval_ns > 0) {
        wake_after(outlet, outlet->ping_interval_ns);
    }
}

static void cancel(struct outlet *outlet)
{
    if (outlet->source.cancel != NULL) {
        outlet->source.cancel(outlet->source.context);
    }
    release(outlet);
}

static void on_drained(void *context)
{
    const struct outlet *outlet = context;
    if (outlet->source.resume != NULL) {
        outlet->source.resume(outlet->source.context);
    }
}

static void on_left(void *context)
{
    struct outlet *outlet = context;
    FOR_EACH_STRIKE(outlet, strike)
    {
        if (strike->fault.row->leave != NULL && outlet->work != NULL && !outlet->cut) {
            strike->fault.row->leave(strike);
        }
    }
    if (outlet->cancel_ns > clock_now_ns()) {
        outlet->exchange = NULL;
        wake_after(outlet, 0);
        return;
    }
    if (outlet->source.cancel != NULL) {
        outlet->source.cancel(outlet->source.context);
    }
    destroy(outlet);
}

static void on_timer(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct outlet *outlet = context;
    if (outlet->source.cancel == NULL) {
        if (outlet->ping_interval_ns > 0 && outlet->streaming) {
            outlet_send_text(outlet, ": ping\n\n");
        }
        release(outlet);
    } else if (outlet->cancel_ns != 0 && outlet->cancel_ns <= clock_now_ns()) {
        cancel(outlet);
    } else {
        if (outlet->cancel_ns != 0) {
            wake_after(outlet, HOLD_POLL_NS);
        }
        on_drained(outlet);
    }
}

static void edit_request(struct outlet *outlet, struct buffer *body, struct quota *quota)
{
    cJSON *json = NULL;
    struct error ignored; /* the API will say what is wrong with the body */
    FOR_EACH_STRIKE(outlet, strike)
    {
        if (strike->fault.row->request == NULL) {
            continue;
        }
        if (json == NULL && quota_take(quota, json_parse_cost(buffer_text(body), body->length))) {
            json = json_parse(buffer_text(body), body->length, &ignored);
        }
        if (cJSON_IsObject(json)) {
            strike->fault.row->request(strike, json);
        }
    }
    if (json != NULL) {
        buffer_truncate(body, 0);
        json_write(body, json);
        cJSON_Delete(json);
    }
}

struct outlet *outlet_open(struct faults *faults, struct http_exchange *exchange,
                           struct buffer *body, struct quota *quota,
                           const struct outlet_source *source, struct error *error)
{
    struct outlet *outlet = MEMORY_NEW(struct outlet, 1);
    *outlet = (struct outlet){faults, exchange, *source};
    if (faults->chosen.count > 0 || faults->header_allowed) {
        outlet->timer = evtimer_new(faults->base, on_timer, outlet);
        if (!faults_choose(faults, outlet, error)) {
            destroy(outlet);
            return NULL;
        }
    }
    http_watch(exchange, &(struct http_watcher){on_drained, on_left, outlet});
    edit_request(outlet, body, quota);
    return outlet;
}

struct http_exchange *outlet_exchange(const struct outlet *outlet)
{
    return outlet->exchange;
}

void outlet_admit(struct outlet *outlet, const struct outlet_work *work)
{
    outlet->work = work;
    if (!has_faults(outlet)) {
        return;
    }
    outlet->admitted = true;
    outlet->faults->admitted_count++;
    DL_APPEND(outlet->faults->admitted, outlet);
    FOR_EACH_STRIKE(outlet, strike)
    {
        if (strike->fault.row->admit != NULL && !outlet->cut) {
            strike->fault.row->admit(strike);
        }
    }
}

size_t outlet_memory(const struct outlet *outlet, size_t reply_length)
{
    size_t bytes =
        outlet->wire.capacity + (outlet->strikes.count > 0 ? reply_length * TREE_COST : 0);
    FOR_EACH_STRIKE(outlet, strike)
    {
        bytes += strike->bytes.length + strike->withheld.length;
    }
    return bytes;
}

bool outlet_is_ready(struct outlet *outlet)
{
    if (outlet->faults->wedged) {
        outlet_silence(outlet);
    }
    FOR_EACH_STRIKE(outlet, strike)
    {
        if (strike->fault.row->holds != NULL && !outlet->cut && strike->fault.row->holds(strike)) {
            wake_after(outlet, HOLD_POLL_NS);
            return false;
        }
    }
    if (outlet->wire.length >= FLUSH_BYTES) {
        outlet_flush(outlet);
    }
    return !outlet->cut && (outlet->exchange == NULL || !http_is_backed_up(outlet->exchange));
}

void outlet_flush(struct outlet *outlet)
{
    if (outlet->exchange != NULL) {
        http_stream_write(outlet->exchange, &outlet->wire);
    }
    buffer_truncate(&outlet->wire, 0);
    if (outlet->wire.capacity > HTTP_MAX_SCRATCH_BYTES) {
        buffer_free(&outlet->wire);
    }
}

static void frame_event(struct buffer *out, const char *data, size_t length)
{
    buffer_append(out, "data: ", sizeof "data: " - 1);
    buffer_append(out, data, length);
    buffer_append(out, "\n\n", 2);
}

static void send_event(struct outlet *outlet, const struct buffer *data)
{
    struct buffer wire = {0};
    frame_event(&wire, data->data, data->length);
    FOR_EACH_STRIKE(outlet, strike)
    {
        if (strike->fault.row->frame != NULL && wire.length > 0) {
            strike->fault.row->frame(strike, &wire);
        }
    }
    buffer_append(&outlet->wire, buffer_text(&wire), wire.length);
    buffer_free(&wire);
}

static void end_stream(struct outlet *outlet)
{
    /* What a later fault withholds has already passed the earlier ones. */
    for (size_t i = outlet->strikes.count; i > 0; i--) {
        const struct buffer *withheld = &outlet->strikes.items[i - 1].withheld;
        buffer_append(&outlet->wire, buffer_text(withheld), withheld->length);
    }
    outlet_flush(outlet);
    http_stream_end(outlet->exchange);
    outlet->exchange = NULL;
}

void outlet_deliver(struct outlet *outlet, struct message message)
{
    struct buffer text = {0};
    if (message.json != NULL) {
        json_write(&text, message.json);
    }
    if (message.kind == MESSAGE_HEAD) {
        http_stream_start(outlet->exchange, message.content_type);
        outlet->streaming = true;
    } else if (message.kind == MESSAGE_EVENT) {
        send_event(outlet, &text);
    } else if (message.kind == MESSAGE_DONE) {
        buffer_append_text(&text, "[DONE]");
        send_event(outlet, &text);
    } else if (message.kind == MESSAGE_END) {
        end_stream(outlet);
    } else {
        http_reply(outlet->exchange, message.status, HTTP_JSON, &text);
        outlet->exchange = NULL;
    }
    buffer_free(&text);
}

static void pass_from(struct outlet *outlet, size_t first, struct message message)
{
    if (outlet->exchange != NULL && !outlet->cut) {
        for (size_t i = first; i < outlet->strikes.count; i++) {
            struct strike *strike = &outlet->strikes.items[i];
            if (strike->fault.row->message != NULL) {
                strike->fault.row->message(strike, message);
                return;
            }
        }
        outlet_deliver(outlet, message);
    }
    cJSON_Delete(message.json);
}

void strike_pass(struct strike *strike, struct message message)
{
    pass_from(strike->outlet, (size_t)(strike - strike->outlet->strikes.items) + 1, message);
}

static cJSON *parse_own(const struct buffer *json)
{
    struct error impossible;
    return json_parse(json->data, json->length, &impossible);
}

void outlet_start(struct outlet *outlet)
{
    pass_from(outlet, 0, (struct message){MESSAGE_HEAD, .content_type = EVENT_STREAM});
}

void outlet_event(struct outlet *outlet, const struct buffer *json)
{
    if (!has_faults(outlet)) {
        frame_event(&outlet->wire, json->data, json->length);
        return;
    }
    struct message message = {MESSAGE_EVENT, parse_own(json)};
    const cJSON *text = message_text(message);
    if (text != NULL) {
        buffer_truncate(&outlet->last_text, 0);
        buffer_append_text(&outlet->last_text, text->valuestring);
    }
    pass_from(outlet, 0, message);
}

void outlet_done(struct outlet *outlet)
{
    pass_from(outlet, 0, (struct message){MESSAGE_DONE});
}

void outlet_end(struct outlet *outlet)
{
    pass_from(outlet, 0, (struct message){MESSAGE_END});
    release(outlet);
}

void outlet_reply(struct outlet *outlet, int status, struct buffer *json)
{
    struct http_body parts = {0};
    http_body_take(&parts, json);
    outlet_reply_in_parts(outlet, status, &parts);
}

void outlet_reply_in_parts(struct outlet *outlet, int status, struct http_body *json)
{
    if (outlet->strikes.count > 0) {
        struct buffer whole = {0};
        for (size_t i = 0; i < json->parts.count; i++) {
            buffer_append(&whole, json->parts.items[i].data, json->parts.items[i].length);
        }
        pass_from(outlet, 0, (struct message){MESSAGE_REPLY, parse_own(&whole), status});
        buffer_free(&whole);
    } else if (outlet->exchange != NULL && !outlet->cut) {
        http_reply_in_parts(outlet->exchange, status, HTTP_JSON, json);
        outlet->exchange = NULL;
    }
    http_body_free(json);
    release(outlet);
}

/* The source may be in the middle of a call, so it hears of this from the timer. */
void outlet_silence(struct outlet *outlet)
{
    outlet_flush(outlet);
    outlet->cut = true;
    outlet->cancel_ns = clock_now_ns();
    wake_after(outlet, 0);
}
