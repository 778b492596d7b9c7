/* Sends a request, carries out what its client is to do, and records its reply. */
#include "conformance/probes/context.h"
#include "conformance/probes/encode.h"
#include "conformance/probes/waiting.h"
#include "lib/base/base64.h"

#include <string.h>

/* A listen queue may be as short as five. Pausing after every few connections lets the server
 * accept them, so that a batch tests the server and not the kernel's retransmission. */
#define BATCH_PAUSE_NS (3 * NS_PER_MS)
#define MAX_BATCH_PAUSE_NS (25 * NS_PER_MS)
#define FIRST_USE_NS (80 * NS_PER_S)
/* The first outlasts a limit on requests a second, and the second a slot that is freed late. */
#define RETRY_PAUSE_NS NS_PER_S
#define REJECTED_PAUSE_NS (100 * NS_PER_MS)

enum {
    BATCH_STRIDE = 4,
    MAX_RETRIES = 2, /* in a check: enough for chance, and no wait on a limit that lasts */
    WIRE_KEPT_BYTES = 4096,
    SMALL_WINDOW_BYTES = 1024,
};

static void note_vector(struct choice *choice, const cJSON *embedding)
{
    if (cJSON_IsString(embedding)) {
        struct buffer bytes = {0};
        choice->came_as_base64 = true;
        if (base64_decode(&bytes, embedding->valuestring, strlen(embedding->valuestring))) {
            for (size_t at = 0; at + sizeof(float) <= bytes.length; at += sizeof(float)) {
                memcpy(ARRAY_ADD(&choice->vector), bytes.data + at, sizeof(float));
            }
        }
        buffer_free(&bytes);
        return;
    }
    const cJSON *number = NULL;
    cJSON_ArrayForEach (number, embedding) {
        *ARRAY_ADD(&choice->vector) = (float)number->valuedouble;
    }
}

static void note_tool(struct choice *choice, const struct reply_event *event)
{
    if (event->tool_index < 0 || event->tool_index >= MAX_RECORDED_TOOLS) {
        return;
    }
    struct recorded_call *tool = &choice->tools[event->tool_index];
    choice->tool_count = MAX(choice->tool_count, event->tool_index + 1);
    if (event->tool_id != NULL && tool->id.length == 0) {
        buffer_append_text(&tool->id, event->tool_id);
    }
    if (event->tool_name != NULL && tool->name.length == 0) {
        buffer_append_text(&tool->name, event->tool_name);
    }
    buffer_append(&tool->arguments, event->text, event->length);
}

static void note_id(struct record *record, const cJSON *payload)
{
    const char *id = json_get_text(payload, "id");
    if (id == NULL || record->facts->id == NULL) {
        return;
    }
    if (text_equal(id, record->facts->id)) {
        record->own_id_returned = record->stray_id != NULL;
    } else if (record->stray_id == NULL) {
        record->stray_id = text_copy(id);
    }
}

static void note_text(struct record *record, struct choice *choice, const struct reply_event *event)
{
    buffer_append(event->kind == EVENT_TEXT ? &choice->text : &choice->reasoning, event->text,
                  event->length);
    if (event->index == 0 && event->length > 0) {
        *ARRAY_ADD(&record->deltas) =
            (struct delta){event->time_ns, event->length, choice->text.length};
    }
}

static void on_event(void *context, const struct reply_event *event)
{
    struct record *record = context;
    note_id(record, event->payload);
    if (record->model == NULL) {
        record->model = text_copy(json_get_text(event->payload, "model"));
    }
    if (event->index >= record->choices_seen && event->index < INT32_MAX) {
        record->choices_seen = event->index + 1;
    }
    if (event->index >= 0 && event->index < MAX_RECORDED_CHOICES) {
        struct choice *choice = &record->choices[event->index];
        if (event->kind == EVENT_TEXT || event->kind == EVENT_REASONING) {
            note_text(record, choice, event);
        } else if (event->kind == EVENT_TOOL) {
            note_tool(choice, event);
        } else if (event->kind == EVENT_EMBEDDING) {
            note_vector(choice, json_get(event->source, "embedding"));
        } else if (event->kind == EVENT_FINISH && choice->finish == FINISH_NONE) {
            choice->finish = event->finish;
        } else if (event->kind == EVENT_TOKEN || event->kind == EVENT_ALTERNATIVE) {
            *ARRAY_ADD(&choice->tokens) =
                (struct recorded_token){text_copy(event->text), event->logprob, event->token_id,
                                        event->kind == EVENT_ALTERNATIVE};
        }
    }
    const struct drop_plan *drop = &record->ask.drop;
    int64_t deltas = (int64_t)record->deltas.count;
    if ((drop->moment == DROP_AFTER_TOKENS && deltas >= drop->tokens) ||
        (drop->moment == DROP_AT_THE_END &&
         (event->kind == EVENT_FINISH || (record->cap > 0 && deltas >= record->cap)))) {
        probe_drop(record, drop->style);
    }
}

static void on_bytes(void *context, const char *bytes, size_t length, int64_t time_ns UNUSED)
{
    struct record *record = context;
    buffer_append(&record->wire, bytes, length);
    if (record->wire.length > (size_t)2 * WIRE_KEPT_BYTES) {
        buffer_consume(&record->wire, record->wire.length - WIRE_KEPT_BYTES);
    }
    if (record->ask.drop.moment == DROP_AT_THE_END && !record->ask.stream) {
        probe_drop(record, record->ask.drop.style);
    }
}

static void on_drop_time(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    const struct record *record = context;
    probe_drop(record, record->ask.drop.style);
}

static void on_sent(void *context)
{
    struct record *record = context;
    struct probe *probe = record->probe;
    if (record->ask.drop.moment == DROP_AFTER_SENDING && probe->timer == NULL) {
        struct timeval delay = clock_timeval(record->ask.drop.delay_ns);
        probe->timer = evtimer_new(probe->check->loop, on_drop_time, record);
        evtimer_add(probe->timer, &delay);
    }
}

/* A plain reply shows nothing until it ends, so it is taken to grow at the usual pace. Each choice
 * may hold its own copy of the prompt. */
static int64_t count_tokens_in_flight(const struct check_context *check)
{
    int64_t tokens = 0;
    FOR_EACH_RECORD (record, &check->attempt.history) {
        int64_t unseen =
            (clock_now_ns() - record->status->started_ns) / MAX(check->traits.token_ns, 1);
        int64_t made =
            record->ask.stream ? (int64_t)record->deltas.count : MIN(unseen, record->cap);
        int64_t each = TOPIC_PROMPT_TOKENS + record->ask.filler_words + made;
        tokens += record->ended ? 0 : each * MAX(record->choice_count, 1);
    }
    return tokens;
}

static void add_to_totals(struct check_result *totals, const struct record *record)
{
    const struct reply_facts *facts = record->facts;
    totals->requests++;
    totals->output_tokens += facts->has_usage ? record->account.output : record_tokens(record);
    if (facts->has_usage && facts->usage.input >= 0) {
        totals->input_tokens += MIN(facts->usage.input, INT32_MAX);
    } else if (record->status->outcome != OUTCOME_HTTP_ERROR) {
        totals->input_tokens += record->ask.filler_words + TOPIC_PROMPT_TOKENS;
    }
}

static void on_end(void *context)
{
    struct record *record = context;
    struct probe *probe = record->probe;
    struct check_context *check = probe->check;
    record->tokens_in_flight = count_tokens_in_flight(check);
    record->ended = true;
    free(record->answer);
    record->answer = record_make_answer(record);
    record->account = reply_account(call_reply(probe->call), record->status->sent_ns, -1);
    record->stalled_ns = wait_stalled_ns(check) - probe->stalled_before_ns;
    check->quiet_since_ns = clock_now_ns();
    context_stop_if_short(check, record->status);
    check->tokens_open -= record_most_tokens(record);
    if (record->status->sent_ns != 0) {
        add_to_totals(check->totals, record);
    }
}

/* What runs beside a request that presses on the server is no longer ordinary itself. */
static void note_company(struct history *history, struct record *record)
{
    int32_t open = 0;
    FOR_EACH_RECORD (other, history) {
        open += !other->ended;
        record->is_ordinary &= other->ended || other->is_ordinary;
    }
    record->is_ordinary &= open <= MAX_ORDINARY_COMPANY;
    for (struct record *other = history->first; other != NULL; other = other->next) {
        if (!other->ended) {
            other->had_company |= open > 1;
            other->is_ordinary = record->is_ordinary;
        }
    }
}

static struct ask settle(const struct check_context *check, struct ask ask)
{
    const struct dialect *dialect = ask.dialect != NULL ? ask.dialect : check->target->dialect;
    ask.stream |= !check->traits.plain.works && check->traits.streams.works;
    ask.stream &=
        dialect->stream_path != NULL && (check->traits.streams.works || !check->traits.plain.works);
    if (ask.first_use && check->target->first_token_timeout_ns == 0) {
        ask.allowance_ns += FIRST_USE_NS;
    }
    return ask;
}

static const struct record *send_encoded(struct check_context *check, struct ask ask,
                                         const struct encoded_request *encoded, bool starts_batch)
{
    struct history *history = &check->attempt.history;
    struct record *record = history_add(history, ask, starts_batch);
    struct probe *probe = MEMORY_NEW(struct probe, 1);
    *probe = (struct probe){check, record, .stalled_before_ns = wait_stalled_ns(check)};
    record->probe = probe;
    record->url = encode_url(check->target, &ask);
    record->body = text_copy(buffer_text(&encoded->body));
    record->answer = text_copy("");
    record->cap = encoded->expect.max_tokens;
    record->choice_count = encoded->expect.choices;
    record->is_ordinary = ask_is_ordinary(&ask) && !check->has_dropped;
    record->follows_drop = wait_dropped_ns(check, clock_now_ns() - ABORT_GRACE_NS) > 0;
    note_company(history, record);
    check->quiet_since_ns = clock_now_ns();

    struct call_request request = {
        .url = record->url,
        .body = record->body,
        .body_length = encoded->body.length,
        .header = ask.header,
        .expect = encoded->expect,
        .fresh_connection = !ask.shares_connection,
        .close_connection = !ask.shares_connection || ask.ends_sharing,
        .receive_buffer_bytes = ask.small_window ? SMALL_WINDOW_BYTES : 0,
        .on_sent = on_sent,
        .on_bytes = on_bytes,
        .on_event = on_event,
        .on_end = on_end,
        .context = record,
    };
    request.expect.demands = (struct demands){0}; /* no check relies on the model obeying */
    request.expect.wants_tokens = true;
    if (ask.purpose == PURPOSE_STEP && encoded->expect.choices > 1) {
        /* A server may ignore `n`, so the judges of scenarios count the choices themselves. */
        request.expect.choices = 0;
        request.expect.max_tokens =
            (int32_t)MIN((int64_t)record->cap * record->choice_count, INT32_MAX / 2);
    }
    context_charge(check, record);
    probe->call = call_start(check->client, &request);
    record->status = call_status(probe->call);
    record->facts = reply_facts(call_reply(probe->call));
    if (check->stopped != NULL || history_ends_down(history)) {
        probe_drop(record, DROP_WITH_CLOSE);
    }
    return record;
}

static const struct record *start(struct check_context *check, struct ask ask, bool starts_batch)
{
    struct encoded_request encoded = {0};
    ask = settle(check, ask);
    ask.filler_seed = (uint32_t)check_random(check, 0, INT32_MAX);
    encode_ask(check->target, &ask, &encoded);
    const struct record *record = send_encoded(check, ask, &encoded, starts_batch);
    encoded_request_free(&encoded);
    return record;
}

const struct record *probe_start(struct check_context *check, struct ask ask)
{
    return start(check, ask, true);
}

/* Waits for its end, and returns whether to send it again. */
static bool calls_for_retry(struct check_context *check, const struct record *record)
{
    wait_for_end(record);
    if (!record_was_rejected(record) || record->ask.shares_connection ||
        record_finds_no_service(record)) {
        return false;
    }
    bool retries = check->attempt.retries++ < MAX_RETRIES;
    record->probe->record->ask.purpose = retries ? PURPOSE_RETRIED : record->ask.purpose;
    wait_for_time(check, retries ? RETRY_PAUSE_NS : REJECTED_PAUSE_NS);
    return retries;
}

const struct record *probe_run(struct check_context *check, struct ask ask)
{
    const struct record *record = probe_start(check, ask);
    return calls_for_retry(check, record) ? probe_run(check, ask) : record;
}

const struct record *probe_run_encoded(struct check_context *check, struct ask ask,
                                       const struct encoded_request *encoded)
{
    const struct record *record = send_encoded(check, ask, encoded, true);
    return calls_for_retry(check, record) ? probe_run_encoded(check, ask, encoded) : record;
}

void probe_drop(const struct record *record, enum drop_style style)
{
    if (record->ended || record->dropped_ns != 0) {
        return;
    }
    struct probe *probe = record->probe;
    struct check_context *check = probe->check;
    int64_t now_ns = clock_now_ns();
    int64_t work_ns = wait_work_ns(record);
    int64_t shared_ns =
        MAX(check->dropped_until_ns, now_ns) + work_ns / MAX(check->traits.concurrency.streams, 1);
    check->dropped_until_ns = MAX(shared_ns, now_ns + work_ns);
    check->has_dropped = true;
    probe->record->dropped_ns = now_ns;
    probe->record->is_ordinary = false;
    note_company(&check->attempt.history, probe->record);
    call_drop(probe->call, style);
}

void probe_pause(const struct record *record, bool paused)
{
    struct probe *probe = record->probe;
    probe->paused = paused;
    probe->check->quiet_since_ns = clock_now_ns();
    if (!record->ended) {
        probe->record->paused_ns = paused ? clock_now_ns() : record->paused_ns;
        probe->record->resumed_ns = paused ? 0 : clock_now_ns();
        call_pause(probe->call, paused);
    }
}

void probe_note_upstream(const struct record *record, int32_t plan)
{
    struct upstream_log log = upstream_log(record->probe->check->upstream, plan);
    free(record->upstream);
    record->probe->record->upstream = memory_copy(&log, 1, sizeof log);
}

void probe_destroy(struct probe *probe)
{
    if (probe->timer != NULL) {
        event_free(probe->timer);
    }
    call_destroy(probe->call);
    free(probe);
}

static void let_server_accept(struct check_context *check, const struct record *oldest)
{
    bool will_show = oldest->ask.stream && check->traits.prompt_headers;
    int64_t until_ns = clock_now_ns() + MAX_BATCH_PAUSE_NS;
    do {
        wait_for_time(check, BATCH_PAUSE_NS);
    } while (will_show && oldest->status->headers_ns == 0 && clock_now_ns() < until_ns);
}

const struct record *batch_add(struct batch *batch, struct ask ask)
{
    return batch_add_encoded(batch, ask, NULL);
}

const struct record *batch_add_encoded(struct batch *batch, struct ask ask,
                                       const struct encoded_request *encoded)
{
    bool starts_stride = batch->count % BATCH_STRIDE == 0;
    if (starts_stride && batch->count > 0) {
        let_server_accept(batch->check, batch->stride);
    }
    const struct record *record = encoded != NULL
                                      ? send_encoded(batch->check, ask, encoded, batch->count == 0)
                                      : start(batch->check, ask, batch->count == 0);
    batch->first = batch->count++ == 0 ? record : batch->first;
    batch->stride = starts_stride ? record : batch->stride;
    return record;
}

const struct record *batch_start(struct check_context *check, struct ask ask, int32_t count)
{
    struct batch batch = {check};
    while (batch.count < count) {
        batch_add(&batch, ask);
    }
    return batch.first;
}

const struct record *batch_run(struct check_context *check, struct ask ask, int32_t count)
{
    const struct record *first = batch_start(check, ask, count);
    wait_for_all(check);
    return first;
}
