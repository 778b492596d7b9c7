#include "bench/load/meter.h"

#include <string.h>

enum {
    MAX_KEPT_CALLS = 64
};

static void forget_calls(struct meter *meter)
{
    while (meter->calls.count > 0) {
        struct meter_call *call = &meter->calls.items[--meter->calls.count];
        buffer_free(&call->id);
        buffer_free(&call->name);
        buffer_free(&call->arguments);
    }
}

void meter_reset(struct meter *meter, const struct turn *turn, bool keeps_answer)
{
    meter->keeps_answer = keeps_answer;
    buffer_truncate(&meter->answer, 0);
    buffer_truncate(&meter->other_output, 0);
    meter->has_choices = turn->request.expect.choices > 1;
    meter->events = 0;
    meter->answer_ns = 0;
    meter->tail.length = 0;
    forget_calls(meter);
    meter->longest_gap_ns = 0;
    meter->longest_gap_end_ns = 0;
    meter->choice_gaps_ns.count = 0;
    meter->gaps_ns.count = 0;
}

void meter_free(struct meter *meter)
{
    buffer_free(&meter->answer);
    buffer_free(&meter->other_output);
    forget_calls(meter);
    free(meter->calls.items);
    free(meter->gaps_ns.items);
    free(meter->choice_gaps_ns.items);
}

static void keep_call(struct meter *meter, const struct reply_event *event)
{
    if (event->tool_index < 0 || event->tool_index >= MAX_KEPT_CALLS) {
        return;
    }
    while (meter->calls.count <= (size_t)event->tool_index) {
        *ARRAY_ADD(&meter->calls) = (struct meter_call){0};
    }
    /* Some servers repeat the id and the name with every piece. */
    struct meter_call *call = &meter->calls.items[event->tool_index];
    if (event->tool_id != NULL && call->id.length == 0) {
        buffer_append_text(&call->id, event->tool_id);
    }
    if (event->tool_name != NULL && call->name.length == 0) {
        buffer_append_text(&call->name, event->tool_name);
    }
    if (event->length > 0) {
        buffer_append(&call->arguments, event->text, event->length);
    }
}

void meter_pass_calls(const struct meter *meter, struct conversation *conversation)
{
    for (size_t i = 0; i < meter->calls.count; i++) {
        const struct meter_call *call = &meter->calls.items[i];
        conversation_take_call(conversation, &(struct request_call){buffer_text(&call->id),
                                                                    buffer_text(&call->name),
                                                                    buffer_text(&call->arguments)});
    }
}

/* Templates put a blank line between the reasoning and the answer, or before either. */
static bool starts_answer(const struct reply_event *event)
{
    return event->kind != EVENT_REASONING &&
           (event->kind != EVENT_TEXT || strspn(event->text, " \r\n") < event->length);
}

static void take_content(struct meter *meter, const struct reply_event *event)
{
    if (meter->answer_ns == 0 && starts_answer(event)) {
        meter->answer_ns = event->time_ns;
    }
    if (event->kind == EVENT_EMBEDDING) {
        return;
    }
    if (event->index == 0) {
        text_tail_append(&meter->tail, event->text, event->length);
    }
    if (meter->keeps_answer && event->length > 0) {
        bool is_answer = event->kind == EVENT_TEXT && event->index == 0;
        buffer_append(is_answer ? &meter->answer : &meter->other_output, event->text,
                      event->length);
    }
    if (meter->keeps_answer && event->kind == EVENT_TOOL && event->index == 0) {
        keep_call(meter, event);
    }
}

bool meter_observe(struct meter *meter, const struct reply_event *event)
{
    bool is_text =
        event->kind == EVENT_TEXT || event->kind == EVENT_REASONING || event->kind == EVENT_TOOL;
    bool is_named = event->tool_name != NULL && event->tool_name[0] != '\0';
    if (is_text ? event->length == 0 && !is_named : event->kind != EVENT_EMBEDDING) {
        return false;
    }
    take_content(meter, event);
    if (event->gap_ns > meter->longest_gap_ns) {
        meter->longest_gap_ns = event->gap_ns;
        meter->longest_gap_end_ns = event->time_ns;
    }
    if (meter->has_choices && event->has_gap) {
        *ARRAY_ADD(&meter->choice_gaps_ns) = (float)event->gap_ns;
    }
    if (meter->events == 0) {
        meter->first_ns = event->time_ns;
    } else if (event->chunk == meter->chunk) {
        return false;
    } else {
        *ARRAY_ADD(&meter->gaps_ns) = (float)(event->time_ns - meter->last_ns);
    }
    meter->events++;
    meter->chunk = event->chunk;
    meter->last_ns = event->time_ns;
    return true;
}

static int32_t bounded(int64_t count)
{
    return (int32_t)MAX(0, MIN(count, INT32_MAX));
}

static int64_t count_text(const struct tokenizer *tokenizer, const struct buffer *text)
{
    /* A NUL in a reply's text is not valid UTF-8 here; see lib/base/json.h. */
    struct buffer bytes = {0};
    json_append_bytes(&bytes, buffer_text(text));
    struct token_list tokens = {0};
    struct error error;
    bool counted =
        tokenizer_encode(tokenizer, buffer_text(&bytes), bytes.length, false, &tokens, &error);
    free(tokens.items);
    buffer_free(&bytes);
    return counted ? (int64_t)tokens.count : 0;
}

static struct token_account account_for(const struct meter *meter, const struct call *call,
                                        const struct tokenizer *tokenizer)
{
    int64_t sent_ns = call_status(call)->sent_ns;
    struct token_account account = reply_account(call_reply(call), sent_ns, -1);
    if (tokenizer != NULL && account.needs_count) {
        int64_t counted =
            count_text(tokenizer, &meter->answer) + count_text(tokenizer, &meter->other_output);
        account = reply_account(call_reply(call), sent_ns, counted);
    }
    return account;
}

static unsigned find_unmeasured(const struct token_account *account, bool stream)
{
    unsigned gaps = LATENCY_BIT(LATENCY_TPOT) | LATENCY_BIT(LATENCY_ITL);
    if (account->empty) {
        return gaps | LATENCY_BIT(LATENCY_TTFT) | LATENCY_BIT(LATENCY_TTFA) |
               LATENCY_BIT(LATENCY_E2E);
    }
    if (!stream || (account->lump && !account->brief)) {
        return gaps;
    }
    return account->paced_tokens == 0 && !account->brief ? LATENCY_BIT(LATENCY_TPOT) : 0;
}

struct request_record meter_record(struct meter *meter, const struct call *call,
                                   const struct turn *turn, const struct tokenizer *tokenizer,
                                   int64_t start_ns)
{
    const struct call_status *status = call_status(call);
    if (turn->request.echo != NULL && meter->answer.length > 0 &&
        text_starts_with(meter->answer.data, turn->request.echo)) {
        buffer_consume(&meter->answer, strlen(turn->request.echo));
    }
    struct token_account account = account_for(meter, call, tokenizer);
    meter->is_lump = account.lump;
    const struct reply_facts *facts = reply_facts(call_reply(call));
    bool reasoned = facts->tokens.reasoning.events > 0;
    struct request_record record = {
        .start_ns = start_ns,
        .sent_ns = status->sent_ns > 0 ? status->sent_ns : -1,
        .first_token_ns = meter->events > 0 ? meter->first_ns : -1,
        .last_token_ns = meter->events > 0 ? meter->last_ns : -1,
        .end_ns = status->ended_ns,
        .longest_gap_ns = meter->longest_gap_ns,
        .longest_gap_end_ns = meter->longest_gap_end_ns,
        .paced_ns = account.paced_ns,
        .reasoning_ns = reasoned && meter->answer_ns > 0 ? meter->answer_ns - meter->first_ns : 0,
        .reasoning_tokens = bounded(account.reasoning),
        .paced_tokens = bounded(account.paced_tokens),
        .input_tokens =
            account.source == TOKENS_FROM_TOKENIZER ? turn->input_tokens : bounded(account.input),
        .output_tokens = bounded(account.output),
        .cached_tokens = bounded(account.cached),
        .requested_input_tokens = turn->input_is_requested ? turn->input_tokens : 0,
        .requested_output_tokens =
            bounded((int64_t)turn->request.expect.max_tokens * turn->request.expect.choices),
        .http_status = (int16_t)status->http_status,
        .outcome = (uint8_t)status->outcome,
        .token_source = (uint8_t)account.source,
        .flags = (turn->request.expect.stream ? REQUEST_STREAMED : 0) |
                 (facts->usage.cached >= 0 ? REQUEST_CACHE_REPORTED : 0),
    };
    if (status->outcome == OUTCOME_OK) {
        bool overstates_input =
            turn->max_input_tokens > 0 && account.input > turn->max_input_tokens;
        bool is_buffered =
            delivery_is_buffered(account.delivery) && !(account.lump && account.spaced);
        record.doubt = (uint8_t)account.doubt;
        record.flags |= (is_buffered ? REQUEST_BUFFERED : 0) | (account.empty ? REQUEST_EMPTY : 0) |
                        (overstates_input ? REQUEST_UNCONFIRMED_INPUT : 0) |
                        (account.unconfirmed ? REQUEST_UNCONFIRMED_OUTPUT : 0) |
                        (text_tail_repeats(&meter->tail) ? REQUEST_REPETITIVE : 0);
        record.unmeasured = (uint8_t)find_unmeasured(&account, turn->request.expect.stream);
    }
    record.unmeasured |= reasoned && meter->answer_ns == 0 ? LATENCY_BIT(LATENCY_TTFA) : 0;
    return record;
}

void meter_add_gaps(const struct meter *meter, struct histogram *gaps)
{
    const float *gaps_ns = meter->has_choices ? meter->choice_gaps_ns.items : meter->gaps_ns.items;
    size_t count = meter->has_choices ? meter->choice_gaps_ns.count : meter->gaps_ns.count;
    for (size_t i = 0; i < count && !meter->is_lump; i++) {
        histogram_add(gaps, (int64_t)gaps_ns[i]);
    }
}

void meter_add_arrivals(const struct meter *meter, int32_t tokens, int64_t origin_ns,
                        struct token_series *arrivals)
{
    int64_t at_ns = meter->first_ns - origin_ns;
    for (int64_t i = 0; i < meter->events; i++) {
        at_ns += i > 0 ? (int64_t)meter->gaps_ns.items[i - 1] : 0;
        token_series_add(arrivals, at_ns, at_ns, tokens / (double)meter->events);
    }
}
