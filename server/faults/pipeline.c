/* The way of an event to the client: `event` hooks, the encoder's parts, `part` hooks, the dialect,
 * JSON hooks, framing, `frame` hooks. At each stage the faults act in the order given. */
#include "server/faults/fault.h"

/* A JSON hook gets a plain reply as a tree. Logprobs, the densest, take this many times their text.
 */
#define TREE_COST 20

static bool reads_json(const struct proxy *proxy)
{
    bool reads = false;
    FOR_EACH_INJECTION(proxy, injection)
    {
        reads |= injection->fault.row->json != NULL || injection->fault.row->omits != NULL;
    }
    return reads;
}

size_t pipeline_memory(const struct proxy *proxy)
{
    const struct encoder *encoder = &proxy->outlet->encoder;
    size_t bytes =
        reads_json(proxy) ? (encoder->body.length + encoder->parts.json.length) * TREE_COST : 0;
    FOR_EACH_INJECTION(proxy, injection)
    {
        bytes += injection->bytes.length + injection->withheld.length +
                 injection->held.text.length + injection->held.logprobs.length;
    }
    return bytes;
}

/* NULL where no hook wants it, or it is no JSON. */
static cJSON *parse_for_hooks(const struct proxy *proxy, const struct buffer *text)
{
    struct error ignored;
    return reads_json(proxy) ? json_parse(buffer_text(text), text->length, &ignored) : NULL;
}

static void edit_json(struct proxy *proxy, cJSON *json, struct buffer *out)
{
    FOR_EACH_INJECTION(proxy, injection)
    {
        if (injection->fault.row->json != NULL) {
            injection->fault.row->json(injection, json);
        }
    }
    json_write(out, json);
}

static bool is_omitted(struct proxy *proxy, const cJSON *json)
{
    FOR_EACH_INJECTION(proxy, injection)
    {
        if (injection->fault.row->omits != NULL && injection->fault.row->omits(injection, json)) {
            return true;
        }
    }
    return false;
}

static void send_frame(struct proxy *proxy, const char *name, const struct buffer *data)
{
    struct buffer wire = {0};
    encoder_frame(&wire, name, data);
    FOR_EACH_INJECTION(proxy, injection)
    {
        if (injection->fault.row->frame != NULL && wire.length > 0) {
            injection->fault.row->frame(injection, &wire);
        }
    }
    buffer_append(&proxy->outlet->encoder.wire, wire.data, wire.length);
    buffer_free(&wire);
}

void pipeline_send_data(struct proxy *proxy, const char *name, const struct buffer *data)
{
    cJSON *json = parse_for_hooks(proxy, data);
    if (json == NULL) {
        send_frame(proxy, name, data);
    } else if (is_omitted(proxy, json)) {
        proxy->outlet->encoder.event_count--;
    } else {
        struct buffer edited = {0};
        edit_json(proxy, json, &edited);
        send_frame(proxy, name != NULL ? json_get_text(json, "type") : NULL, &edited);
        buffer_free(&edited);
    }
    cJSON_Delete(json);
}

static void edit_plain_reply(struct proxy *proxy, struct http_body *body)
{
    struct buffer text = {0};
    for (size_t i = 0; i < body->parts.count; i++) {
        buffer_append(&text, body->parts.items[i].data, body->parts.items[i].length);
    }
    cJSON *json = parse_for_hooks(proxy, &text);
    buffer_truncate(&text, 0);
    edit_json(proxy, json, &text);
    cJSON_Delete(json);
    http_body_free(body);
    http_body_take(body, &text);
}

void pipeline_deliver(struct proxy *proxy, const struct reply_event *event)
{
    struct encoder *encoder = &proxy->outlet->encoder;
    if (event->kind == EVENT_END && encoder->streams) {
        /* What a later fault withholds has already passed the earlier ones. */
        for (size_t i = proxy->injections.count; i > 0; i--) {
            const struct buffer *withheld = &proxy->injections.items[i - 1].withheld;
            buffer_append(&encoder->wire, withheld->data, withheld->length);
        }
    } else if (event->kind == EVENT_END && reads_json(proxy)) {
        edit_plain_reply(proxy, &encoder->body);
    }
    outlet_write(proxy->outlet, event);
}

static void pass_event(struct proxy *proxy, size_t first, const struct reply_event *event)
{
    if (proxy->outlet->exchange == NULL || proxy->cut) {
        return;
    }
    for (size_t i = first; i < proxy->injections.count; i++) {
        struct injection *injection = &proxy->injections.items[i];
        if (injection->fault.row->event != NULL) {
            injection->fault.row->event(injection, *event);
            return;
        }
    }
    pipeline_deliver(proxy, event);
}

static void pass_part(struct proxy *proxy, size_t first, const struct reply_event *event)
{
    for (size_t i = first; i < proxy->injections.count; i++) {
        struct injection *injection = &proxy->injections.items[i];
        if (injection->fault.row->part != NULL && proxy->outlet->encoder.streams) {
            injection->fault.row->part(injection, *event);
            return;
        }
    }
    encoder_write(&proxy->outlet->encoder, event);
}

void injection_pass(struct injection *injection, struct reply_event event)
{
    size_t next = (size_t)(injection - injection->proxy->injections.items) + 1;
    (injection->fault.row->part != NULL ? pass_part : pass_event)(injection->proxy, next, &event);
}

void pipeline_send(struct proxy *proxy, const struct reply_event *event)
{
    pass_event(proxy, 0, event);
}

static void tap_part(void *proxy, const struct reply_event *event)
{
    pass_part(proxy, 0, event);
}

static void tap_data(void *proxy, const char *name, const struct buffer *data)
{
    pipeline_send_data(proxy, name, data);
}

const struct encoder_taps pipeline_taps = {tap_part, tap_data};
