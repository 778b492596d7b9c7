/* Divides one choice into parts: each run of text or of reasoning, and each tool call. */
#include "server/dialects/dialect.h"

/* Passes on an event as one of the newest part. */
static void pass_in_part(struct encoder *encoder, struct reply_event event)
{
    const struct parts *parts = &encoder->parts;
    event.part = event.part_index = MAX(parts->count - 1, 0);
    event.part_kind = parts->kind;
    event.name = slice_of(&parts->name);
    encoder_pass(encoder, &event);
}

static void end_part(struct encoder *encoder, enum finish_reason finish)
{
    struct parts *parts = &encoder->parts;
    if (parts->is_open) {
        parts->is_open = false;
        pass_in_part(encoder, (struct reply_event){EVENT_PART_END, .finish = finish,
                                                   .text = slice_of(&parts->text)});
        buffer_free(&parts->text);
    }
}

static void start_part(struct encoder *encoder, enum part_kind kind, struct slice name)
{
    struct parts *parts = &encoder->parts;
    end_part(encoder, FINISH_STOP_TOKEN);
    parts->count++;
    parts->is_open = true;
    parts->kind = kind;
    buffer_truncate(&parts->name, 0);
    buffer_append(&parts->name, name.bytes, name.length);
    pass_in_part(encoder, (struct reply_event){EVENT_PART_START});
}

static void add_delta(struct encoder *encoder, struct reply_event delta)
{
    if (!encoder->streams || (encoder->dialect->features & HAS_ITEMS) != 0) {
        buffer_append(&encoder->parts.text, delta.text.bytes, delta.text.length);
    }
    pass_in_part(encoder, delta);
}

void parts_add(struct encoder *encoder, const struct reply_event *event)
{
    struct parts *parts = &encoder->parts;
    enum part_kind kind = event->kind == EVENT_TEXT ? PART_TEXT : PART_REASONING;
    switch (event->kind) {
    case EVENT_TEXT:
    case EVENT_REASONING:
        if (!parts->finished && (!parts->is_open || parts->kind != kind)) {
            start_part(encoder, kind, (struct slice){0});
        }
        add_delta(encoder, *event);
        break;
    case EVENT_TOOL_CALL:
        start_part(encoder, PART_TOOL_CALL, event->name);
        if (event->text.length > 0) {
            add_delta(encoder, (struct reply_event){EVENT_TOOL_ARGUMENTS, .text = event->text});
        }
        break;
    case EVENT_TOOL_ARGUMENTS:
        add_delta(encoder, *event);
        break;
    case EVENT_FINISH:
        end_part(encoder, event->finish);
        parts->finished = true;
        encoder_pass(encoder, event);
        break;
    default:
        encoder_pass(encoder, event);
        break;
    }
}
