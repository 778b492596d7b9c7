/* Faults against the rules of items and blocks. Each breaks one rule, and keeps the others. */
#include "lib/base/utf8.h"
#include "server/faults/fault.h"

static void misnumber(struct injection *injection, struct reply_event event)
{
    struct encoder *encoder = &injection->proxy->outlet->encoder;
    bool is_due = injection_is_due(injection, event);
    if (is_due && (encoder->dialect->features & HAS_ITEMS) != 0) {
        encoder->event_count++;
    } else if (is_due) {
        struct reply_event edge = event;
        edge.text = (struct slice){0};
        edge.kind = EVENT_PART_END;
        injection_pass(injection, edge);
        edge.kind = EVENT_PART_START;
        injection_pass(injection, edge);
    }
    injection_pass(injection, event);
}

/* The part ends with the text that has been sent. */
static void end_part_early(struct injection *injection, struct reply_event event)
{
    if (event.kind == EVENT_PART_END && injection->held.is_set) {
        event.text.length -= MIN(event.text.length, injection->held.text.length);
        injection_pass(injection, event);
        injection_pass_held(injection);
        return;
    }
    injection_pass_held(injection);
    if (injection_is_token(injection, event)) {
        injection_hold(injection, event);
    } else {
        injection_pass(injection, event);
    }
}

static void shorten_final_text(struct injection *injection, struct reply_event event)
{
    if (event.kind == EVENT_PART_END && event.part_kind != PART_TOOL_CALL &&
        event.text.length > 0) {
        event.text.length = utf8_whole_prefix(event.text.bytes, event.text.length - 1);
    }
    injection_pass(injection, event);
}

static void change_kind(struct injection *injection, struct reply_event event)
{
    if (injection_is_due(injection, event)) {
        event.kind = event.kind == EVENT_TEXT ? EVENT_REASONING : EVENT_TEXT;
    }
    injection_pass(injection, event);
}

const struct fault_row part_faults[] = {
    {"event-numbering", "at=3",
     "After `at` tokens a sequence_number is skipped, or a second block starts at the same index.",
     HAS_PARTS, .part = misnumber},
    {"part-lifecycle", NULL, "The last token of an item or block comes after its end.", HAS_PARTS,
     .part = end_part_early},
    {"final-text-differs", NULL,
     "The text that ends an item lacks the last character of its deltas.", HAS_ITEMS,
     .part = shorten_final_text},
    {"delta-kind", "at=3",
     "The token at position `at` is thinking in a text block, or the reverse.", HAS_BLOCKS,
     .part = change_kind},
    {NULL},
};
