/* api/: stop strings, tool calls and reasoning, first plain and then in many streams. */
#include "conformance/checks/check.h"
#include "conformance/probes/references.h"

#define REPEATS_NS (8 * NS_PER_S)
#define TOOLS_NS (3 * NS_PER_S)

enum {
    MIN_TOOL_TOKENS = 64,
    MAX_TOOL_TOKENS = 256,
    TOOL_PROMPT_TOKENS = 400, /* that a chat template makes of two tools */
};

/* As many at once as are affordable. */
static void stream_many(struct check_context *check, struct ask ask)
{
    ask.purpose = PURPOSE_SUBJECT;
    ask.stream = true;
    ask.first_use = false;
    batch_run(check, ask, concurrency_affordable(check, ask, REPEATS_NS, AMPLE_REQUESTS));
}

static void send_near_miss(struct check_context *check, const struct record *model,
                           const char *beginning)
{
    char *stop = text_format("%s" NEVER_WRITTEN, beginning);
    struct ask ask = with_purpose(model->ask, PURPOSE_SUBJECT);
    ask.stop = stop;
    if (record_difference(probe_run(check, ask)).kind == DIFFERENCE_GAP) {
        probe_run(check, ask);
    }
    free(stop);
}

/* The stop string is cut from the target's own answer, which is the model for the others. */
static void send_stop_strings(struct check_context *check)
{
    struct ask ask = short_answer(check, 0, false);
    reference_ask(check, ask);
    const struct record *model =
        probe_run(check, with_purpose(short_answer(check, 0, true), PURPOSE_CONTROL));
    bool is_sound =
        record_was_served(model) && !difference_is_structural(record_difference(model).kind);
    char *stop = is_sound ? choose_stop_string(model) : NULL;
    ask.stop = stop;
    if (stop != NULL && !record_was_refused(probe_run(check, ask))) {
        stream_many(check, ask);
        if (check_is_undecided(check)) {
            const struct delta *last = &model->deltas.items[model->deltas.count - 1];
            send_near_miss(check, model, stop);
            send_near_miss(check, model, record_text(model) + last[-1].text_end);
        }
    }
    free(stop);
}

static void ask_for_tool_calls(struct check_context *check)
{
    struct ask ask = {
        .purpose = PURPOSE_CONTROL,
        .tokens = tokens_in(check, TOOLS_NS, MIN_TOOL_TOKENS, MAX_TOOL_TOKENS),
        .prompt = "Call get_weather for Paris and get_time for Tokyo.",
        .tools = TOOLS_REQUIRED,
        .first_use = true,
        .allowance_ns = TOOL_PROMPT_TOKENS * check_traits(check)->token_ns,
    };
    const struct record *plain = probe_run(check, ask);
    if (record_was_refused(plain)) {
        ask.tools = TOOLS_OFFERED;
        plain = probe_run(check, ask);
    }
    if (plain->choices[0].tool_count > 0) {
        ask.tokens = MIN(ask.tokens, MAX(2 * record_tokens(plain), MIN_TOOL_TOKENS));
        stream_many(check, ask);
    }
}

static void ask_for_reasoning(struct check_context *check)
{
    struct ask ask = with_purpose(short_answer(check, 0, false), PURPOSE_CONTROL);
    ask.tokens *= 2;
    ask.extra = EXTRA_REASONING;
    const struct record *plain = probe_run(check, ask);
    if (record_was_refused(plain)) {
        ask.extra = EXTRA_NONE;
        plain = probe_run(check, ask);
    }
    if (record_was_served(plain) && plain->choices[0].reasoning.length > 0) {
        stream_many(check, ask);
    }
}

const struct check feature_checks[] = {
    {RULE_API_STOP, send_stop_strings, judge_stop, NEEDS_STREAMS, FEATURE_BIT(FEATURE_STOPS)},
    {RULE_API_TOOL_CALLS, ask_for_tool_calls, judge_tool_calls, NEEDS_STREAMS | NEEDS_PLAIN,
     FEATURE_BIT(FEATURE_TOOLS) | FEATURE_BIT(FEATURE_TOOL_CHOICE)},
    {RULE_API_REASONING, ask_for_reasoning, judge_reasoning,
     NEEDS_REASONING | NEEDS_STREAMS | NEEDS_PLAIN},
    {0},
};
