#include "lib/base/clock.h"
#include "server/dialects/dialect.h"

#include <inttypes.h>
#include <stdio.h>

void encoder_init(struct encoder *encoder, const struct dialect *dialect,
                  const struct served_model *model, uint64_t id)
{
    *encoder = (struct encoder){
        .dialect = dialect,
        .model = model,
        .id = id,
        .created_s = clock_wall_ns() / NS_PER_S,
        .status = HTTP_STATUS_OK,
    };
    snprintf(encoder->id_text, sizeof encoder->id_text, "%016" PRIx64, id);
}

void encoder_free(struct encoder *encoder)
{
    for (size_t i = 0; i < encoder->choices.count; i++) {
        choices_forget(encoder, (int32_t)i);
        http_body_free(&encoder->choices.items[i].json);
    }
    free(encoder->choices.items);
    buffer_free(&encoder->opening);
    buffer_free(&encoder->wire);
    http_body_free(&encoder->body);
    buffer_free(&encoder->parts.name);
    buffer_free(&encoder->parts.text);
    buffer_free(&encoder->parts.json);
    buffer_free(&encoder->tapped_data);
}

void encoder_admit(struct encoder *encoder, const struct request *request)
{
    encoder->request = request;
    if (encoder->dialect->write_opening != NULL) {
        encoder->dialect->write_opening(&encoder->opening, encoder);
    }
}

static void refuse(struct encoder *encoder, const struct problem *problem)
{
    struct buffer json = {0};
    encoder->dialect->write_error(&json, problem);
    http_body_free(&encoder->body);
    http_body_take(&encoder->body, &json);
}

void encoder_add(struct encoder *encoder, const struct reply_event *event)
{
    if (event->kind == EVENT_ERROR) {
        encoder->status = event->problem->status;
    }
    if (event->kind == EVENT_START) {
        encoder->streams = true;
    } else if (event->kind == EVENT_WHOLE_REPLY) {
        http_body_take(&encoder->body, event->json);
    } else if (event->kind == EVENT_ERROR && !encoder->streams) {
        refuse(encoder, event->problem);
    } else if ((encoder->dialect->features & HAS_PARTS) != 0) {
        parts_add(encoder, event);
    } else {
        encoder_pass(encoder, event);
    }
}

void encoder_write(struct encoder *encoder, const struct reply_event *event)
{
    (encoder->streams ? encoder->dialect->stream : encoder->dialect->gather)(encoder, event);
}

static void open_frame(struct buffer *wire, const char *name)
{
    if (name != NULL) {
        buffer_append_text(wire, "event: ");
        buffer_append_text(wire, name);
        buffer_append_char(wire, '\n');
    }
    buffer_append(wire, "data: ", sizeof "data: " - 1);
}

static void close_frame(struct buffer *wire)
{
    buffer_append(wire, "\n\n", 2);
}

void encoder_frame(struct buffer *wire, const char *name, const struct buffer *data)
{
    open_frame(wire, name);
    buffer_append(wire, data->data, data->length);
    close_frame(wire);
}

struct buffer *encoder_begin_event(struct encoder *encoder, const char *name)
{
    if (encoder->taps != NULL) {
        encoder->tapped_name = name;
        return &encoder->tapped_data;
    }
    open_frame(&encoder->wire, name);
    return &encoder->wire;
}

struct buffer *encoder_begin_typed_event(struct encoder *encoder, const char *name)
{
    struct buffer *out = encoder_begin_event(encoder, name);
    buffer_append_text(out, "{\"type\":\"");
    buffer_append_text(out, name);
    buffer_append_char(out, '"');
    return out;
}

void encoder_end_event(struct encoder *encoder)
{
    encoder->event_count++;
    if (encoder->taps != NULL) {
        encoder->taps->data(encoder->tap_context, encoder->tapped_name, &encoder->tapped_data);
        buffer_free(&encoder->tapped_data);
    } else {
        close_frame(&encoder->wire);
    }
}

void encoder_write_error_event(struct encoder *encoder, const char *name,
                               const struct problem *problem)
{
    encoder->dialect->write_error(encoder_begin_event(encoder, name), problem);
    encoder_end_event(encoder);
}

void encoder_write_model(struct buffer *out, const struct encoder *encoder)
{
    buffer_append_text(out, ",\"model\":");
    write_text(out, encoder->model->name);
    if (encoder->model->simulated) {
        buffer_append_text(out, ",\"system_fingerprint\":\"simulated\"");
    }
}

void encoder_write_part_id(struct buffer *out, const struct encoder *encoder, const char *prefix,
                           int32_t part)
{
    buffer_append_char(out, '"');
    buffer_append_text(out, prefix);
    buffer_append(out, encoder->id_text, sizeof encoder->id_text - 1);
    write_count(out, (uint64_t)part);
    buffer_append_char(out, '"');
}
