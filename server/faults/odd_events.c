/* What respectable servers do differently in which events they send, and when. */
#include "lib/base/text.h"
#include "server/faults/fault.h"

static void repeat_finish(struct injection *injection, struct reply_event event)
{
    injection_pass(injection, event);
    if (event.kind == EVENT_FINISH) {
        event.logprob_count = 0;
        injection_pass(injection, event);
    }
}

static void put_usage_on_finish(struct injection *injection, struct reply_event event)
{
    if (event.kind == EVENT_USAGE && injection->held.is_set) {
        injection_hold(injection, event);
        injection_pass_held(injection);
        return;
    }
    injection_pass_held(injection);
    if (event.kind == EVENT_FINISH && injection->proxy->streams) {
        injection_hold(injection, event);
    } else {
        injection_pass(injection, event);
    }
}

static void ask_for_usage(struct injection *injection)
{
    injection->proxy->request->include_usage = true;
}

static void follow_usage(struct injection *injection, struct reply_event event)
{
    injection_pass(injection, event);
    if (event.kind == EVENT_USAGE) {
        injection_pass(injection, (struct reply_event){EVENT_USAGE});
    }
}

static void zero_first_usage(struct injection *injection, struct reply_event event)
{
    static const struct usage nothing;
    if (event.kind == EVENT_CHOICE && event.usage != NULL) {
        event.usage = &nothing;
    }
    injection_pass(injection, event);
}

static void gather_tool_call(struct injection *injection, struct reply_event event)
{
    const struct held_event *held = &injection->held;
    bool continues =
        event.kind == EVENT_TOOL_ARGUMENTS && held->is_set && held->event.choice == event.choice;
    if (!continues) {
        injection_pass_held(injection);
    }
    if (continues || event.kind == EVENT_TOOL_CALL) {
        injection_hold(injection, event);
    } else {
        injection_pass(injection, event);
    }
}

/* Arguments are held while they may be "{}". `count` is 1 once they are not. */
static void empty_tool_input(struct injection *injection, struct reply_event event)
{
    struct held_event *held = &injection->held;
    if (event.kind == EVENT_TOOL_ARGUMENTS && injection->count == 0) {
        injection_hold(injection, event);
        if (!text_starts_with("{}", buffer_text(&held->text))) {
            injection->count = 1;
            injection_pass_held(injection);
        }
        return;
    }
    if (event.kind == EVENT_PART_END) {
        injection->count = 0;
        if (text_equal(buffer_text(&held->text), "{}")) {
            held->event.text.length = 0;
        }
    }
    injection_pass_held(injection);
    injection_pass(injection, event);
}

static void end_items_late(struct injection *injection, struct reply_event event)
{
    if (event.kind == EVENT_PART_END || event.kind == EVENT_FINISH || event.kind == EVENT_ERROR) {
        injection_pass_held(injection);
    }
    if (event.kind == EVENT_PART_END) {
        injection_hold(injection, event);
    } else {
        injection_pass(injection, event);
    }
}

static void leave_cut_block_open(struct injection *injection, struct reply_event event)
{
    if (event.kind != EVENT_PART_END || event.part_kind != PART_TOOL_CALL ||
        !finish_is_at_length(event.finish)) {
        injection_pass(injection, event);
    }
}

const struct fault_row event_oddities[] = {
    {"finish-reason-repeated", NULL, "The finish reason comes twice.", HAS_CHOICES | HAS_BLOCKS,
     .part = repeat_finish},
    {"usage-on-choice", NULL, "Usage comes on the finish chunk.", HAS_CHOICES,
     .event = put_usage_on_finish},
    {"usage-unasked", NULL, "Every stream has usage.", HAS_CHOICES, .admit = ask_for_usage},
    {"chunk-after-usage", NULL, "An empty chunk follows the usage chunk.", HAS_CHOICES,
     .event = follow_usage},
    {"first-usage-zero", NULL, "A stream's first usage is all 0, and only its last is right.",
     HAS_BLOCKS, .event = zero_first_usage},
    {"whole-tool-calls", NULL, "Each tool call comes whole, in one chunk.", HAS_TOOLS,
     .event = gather_tool_call},
    {"empty-tool-input", NULL, "A call with no arguments streams an empty string, not {}.",
     HAS_BLOCKS, .part = empty_tool_input},
    {"tokens-per-chunk", "n=3", "Each chunk holds `n` tokens.", HAS_STREAMS,
     .event = gather_tokens},
    {"items-overlap", NULL, "An item stays open until the next has been streamed.", HAS_ITEMS,
     .part = end_items_late},
    {"cut-block-open", NULL, "A tool's block that the cap cuts short is never stopped.", HAS_BLOCKS,
     .part = leave_cut_block_open},
    {NULL},
};
