/* The life of a request on a server with faults, and the ways to wreck one. A proxy lives while it
 * has a source or a client. */
#include "lib/base/clock.h"
#include "server/faults/fault.h"

#include <utlist.h>

#define HOLD_POLL_NS (4 * NS_PER_MS)

static void wake_after(struct proxy *proxy, int64_t delay_ns)
{
    struct timeval delay = clock_timeval(delay_ns);
    evtimer_add(proxy->timer, &delay);
}

static void proxy_free(struct proxy *proxy)
{
    if (proxy->admitted) {
        DL_DELETE(proxy->faults->admitted, proxy);
        proxy->faults->last_end_ns = clock_now_ns();
    }
    FOR_EACH_INJECTION(proxy, injection)
    {
        injection_drop_held(injection);
        buffer_free(&injection->bytes);
        buffer_free(&injection->withheld);
    }
    event_free(proxy->timer);
    free(proxy->injections.items);
    buffer_free(&proxy->last_token);
    free(proxy);
}

static void on_released(struct outlet *outlet)
{
    struct proxy *proxy = outlet->filter_state;
    if (outlet->exchange == NULL) {
        proxy_free(proxy);
        outlet_destroy(outlet);
    } else if (proxy->ping_interval_ns > 0) {
        wake_after(proxy, proxy->ping_interval_ns);
    }
}

static void on_left(struct outlet *outlet)
{
    struct proxy *proxy = outlet->filter_state;
    FOR_EACH_INJECTION(proxy, injection)
    {
        if (injection->fault.row->leave != NULL && outlet->work != NULL && !proxy->cut) {
            injection->fault.row->leave(injection);
        }
    }
    if (proxy->cancel_ns > clock_now_ns()) {
        outlet->exchange = NULL;
        wake_after(proxy, 0);
        return;
    }
    outlet_cancel_source(outlet);
    proxy_free(proxy);
    outlet_destroy(outlet);
}

static void on_timer(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct proxy *proxy = context;
    struct outlet *outlet = proxy->outlet;
    if (outlet->source.cancel == NULL) {
        if (proxy->ping_interval_ns > 0 && outlet->encoder.streams) {
            buffer_append_text(&outlet->encoder.wire, ": ping\n\n");
            outlet_flush(outlet);
        }
        on_released(outlet);
    } else if (proxy->cancel_ns != 0 && proxy->cancel_ns <= clock_now_ns()) {
        outlet_cancel_source(outlet);
        on_released(outlet);
    } else {
        if (proxy->cancel_ns != 0) {
            wake_after(proxy, HOLD_POLL_NS);
        }
        outlet_resume_source(outlet);
    }
}

static void edit_body(struct proxy *proxy, struct buffer *body, struct quota *quota)
{
    cJSON *json = NULL;
    struct error ignored; /* the API will say what is wrong with the body */
    FOR_EACH_INJECTION(proxy, injection)
    {
        if (injection->fault.row->body == NULL) {
            continue;
        }
        if (json == NULL && quota_take(quota, json_parse_cost(buffer_text(body), body->length))) {
            json = json_parse(buffer_text(body), body->length, &ignored);
        }
        if (cJSON_IsObject(json)) {
            injection->fault.row->body(injection, json);
        }
    }
    if (json != NULL) {
        buffer_truncate(body, 0);
        json_write(body, json);
        cJSON_Delete(json);
    }
}

static bool open_proxy(struct outlet *outlet, struct buffer *body, struct quota *quota,
                       struct error *error)
{
    struct faults *faults = (struct faults *)outlet->filter;
    struct proxy *proxy = MEMORY_NEW(struct proxy, 1);
    *proxy = (struct proxy){faults, outlet, .timer = evtimer_new(faults->base, on_timer, proxy)};
    if (!faults_choose(faults, proxy, error)) {
        proxy_free(proxy);
        return false;
    }
    outlet->filter_state = proxy;
    if (proxy->injections.count > 0) {
        outlet->encoder.taps = &pipeline_taps;
        outlet->encoder.tap_context = proxy;
    }
    edit_body(proxy, body, quota);
    return true;
}

static void admit(struct outlet *outlet, struct request *request)
{
    struct proxy *proxy = outlet->filter_state;
    proxy->admitted = true;
    proxy->faults->admitted_count++;
    DL_APPEND(proxy->faults->admitted, proxy);
    proxy->request = request;
    FOR_EACH_INJECTION(proxy, injection)
    {
        if (injection->fault.row->admit != NULL && !proxy->cut) {
            injection->fault.row->admit(injection);
        }
    }
    proxy->request = NULL;
}

static size_t memory(const struct outlet *outlet)
{
    return pipeline_memory(outlet->filter_state);
}

static bool is_ready(struct outlet *outlet)
{
    struct proxy *proxy = outlet->filter_state;
    if (proxy->faults->wedged) {
        proxy_silence(proxy);
    }
    FOR_EACH_INJECTION(proxy, injection)
    {
        if (injection->fault.row->holds != NULL && !proxy->cut &&
            injection->fault.row->holds(injection)) {
            wake_after(proxy, HOLD_POLL_NS);
            return false;
        }
    }
    return outlet_has_room(outlet) && !proxy->cut;
}

static void send_event(struct outlet *outlet, const struct reply_event *event)
{
    struct proxy *proxy = outlet->filter_state;
    proxy->streams |= event->kind == EVENT_START;
    if (proxy->streams && (event->kind == EVENT_TEXT || event->kind == EVENT_REASONING)) {
        buffer_truncate(&proxy->last_token, 0);
        buffer_append(&proxy->last_token, event->text.bytes, event->text.length);
    }
    pipeline_send(proxy, event);
}

const struct outlet_filter proxy_filter = {
    .open = open_proxy,
    .admit = admit,
    .memory = memory,
    .is_ready = is_ready,
    .send = send_event,
    .released = on_released,
    .left = on_left,
};

/* The source may be in the middle of a call, so it hears of this from the timer. */
void proxy_silence(struct proxy *proxy)
{
    outlet_flush(proxy->outlet);
    proxy->cut = true;
    proxy->cancel_ns = clock_now_ns();
    wake_after(proxy, 0);
}

void proxy_reset(struct proxy *proxy)
{
    proxy_silence(proxy);
    if (proxy->outlet->exchange != NULL) {
        http_reset(proxy->outlet->exchange);
        proxy->outlet->exchange = NULL;
    }
}

void proxy_crash(struct proxy *proxy)
{
    struct outlet *outlet = proxy->outlet;
    proxy_silence(proxy);
    if (outlet->exchange != NULL && outlet->encoder.streams) {
        pipeline_deliver(proxy, &(struct reply_event){EVENT_END});
    } else if (outlet->exchange != NULL) {
        struct buffer body = {0};
        buffer_append_text(&body, "Internal Server Error");
        http_reply(outlet->exchange, HTTP_STATUS_INTERNAL_ERROR, "text/plain", &body);
        outlet->exchange = NULL;
        buffer_free(&body);
    }
}

void proxy_fail(struct proxy *proxy, int status, const char *message)
{
    struct problem problem = {status};
    error_format(&problem.error, "%s", message);
    proxy_silence(proxy);
    if (proxy->outlet->exchange != NULL) {
        pipeline_deliver(proxy, &(struct reply_event){EVENT_ERROR, .problem = &problem});
        pipeline_deliver(proxy, &(struct reply_event){EVENT_END});
    }
}
