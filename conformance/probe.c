/* Sends a probe, carries out its script, and records its reply. */
#include "conformance/probe.h"

#include "conformance/slots.h"
#include "conformance/unread_lines.h"
#include "conformance/waiting.h"
#include "lib/base/base64.h"
#include "lib/base/http_status.h"

#include <ctype.h>
#include <string.h>

/* A listen queue may be as short as five. Pausing after every few connections lets the server
 * accept them, so that a batch tests the server and not the kernel's retransmission. */
#define BATCH_PAUSE_NS (3 * NS_PER_MS)
#define LONGEST_BATCH_PAUSE_NS (25 * NS_PER_MS)
#define FIRST_USE_NS (80 * NS_PER_S)
/* The first outlasts a limit on requests a second, and the second a slot that is freed late. */
#define RETRY_PAUSE_NS NS_PER_S
#define REFUSED_PAUSE_NS (100 * NS_PER_MS)

enum {
    BATCH_STRIDE = 4,
    MOST_RETRIES = 2, /* in a check: enough for chance, and no wait on a limit that lasts */
    WIRE_KEPT_BYTES = 4096,
    SCANNED_BYTES = 65536, /* all of any short answer, and a bound for an endless one */
    SMALL_WINDOW_BYTES = 1024,
};

static void record_vector(struct choice *choice, const cJSON *embedding)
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

static void record_tool(struct choice *choice, const struct reply_event *event)
{
    if (event->tool_index < 0 || event->tool_index >= PROBE_MOST_TOOLS) {
        return;
    }
    struct tool_call *tool = &choice->tools[event->tool_index];
    choice->tool_count = MAX(choice->tool_count, event->tool_index + 1);
    if (event->tool_name != NULL && tool->name.length == 0) {
        buffer_append_text(&tool->name, event->tool_name);
    }
    buffer_append(&tool->arguments, event->text, event->length);
}

static void record_id(struct probe *probe, const cJSON *payload)
{
    const char *id = json_get_text(payload, "id");
    if (id == NULL || probe->facts->id == NULL) {
        return;
    }
    if (text_equal(id, probe->facts->id)) {
        probe->own_id_returned = probe->stray_id != NULL;
    } else if (probe->stray_id == NULL) {
        probe->stray_id = text_copy(id);
    }
}

static void record_text(struct probe *probe, struct choice *choice, const struct reply_event *event)
{
    buffer_append(event->kind == EVENT_TEXT ? &choice->text : &choice->reasoning, event->text,
                  event->length);
    if (event->index == 0 && event->length > 0) {
        *ARRAY_ADD(&probe->pieces) =
            (struct piece){event->time_ns, event->length, choice->text.length};
    }
}

static void on_event(void *context, const struct reply_event *event)
{
    struct probe *probe = context;
    record_id(probe, event->payload);
    if (event->index >= 0 && event->index < PROBE_MOST_CHOICES) {
        struct choice *choice = &probe->choices[event->index];
        if (event->kind == EVENT_TEXT || event->kind == EVENT_REASONING) {
            record_text(probe, choice, event);
        } else if (event->kind == EVENT_TOOL) {
            record_tool(choice, event);
        } else if (event->kind == EVENT_EMBEDDING) {
            record_vector(choice, json_get(event->source, "embedding"));
        }
    }
    const struct drop_plan *drop = &probe->ask.drop;
    bool at_end = event->kind == EVENT_FINISH || (int64_t)probe->pieces.count >= probe->ask.tokens;
    if ((drop->moment == DROP_AFTER_TOKENS && (int64_t)probe->pieces.count >= drop->tokens) ||
        (drop->moment == DROP_AT_THE_END && at_end)) {
        probe_drop(probe, drop->style);
    }
}

static void on_bytes(void *context, const char *bytes, size_t length, int64_t time_ns UNUSED)
{
    struct probe *probe = context;
    if (probe->ask.stream && probe->facts->bytes < SCANNED_BYTES &&
        probe->status->http_status / 100 == 2) {
        unread_lines_feed(&probe->lines, bytes, length);
    }
    buffer_append(&probe->wire, bytes, length);
    if (probe->wire.length > (size_t)2 * WIRE_KEPT_BYTES) {
        buffer_consume(&probe->wire, probe->wire.length - WIRE_KEPT_BYTES);
    }
    if (probe->ask.drop.moment == DROP_AT_THE_END && !probe->ask.stream) {
        probe_drop(probe, probe->ask.drop.style);
    }
}

static void on_drop_time(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct probe *probe = context;
    probe_drop(probe, probe->ask.drop.style);
}

static void on_sent(void *context)
{
    struct probe *probe = context;
    if (probe->ask.drop.moment == DROP_AFTER_SENDING && probe->timer == NULL) {
        struct timeval delay = clock_timeval(probe->ask.drop.delay_ns);
        probe->timer = evtimer_new(probe->run->loop, on_drop_time, probe);
        evtimer_add(probe->timer, &delay);
    }
}

static struct token_account account_of(const struct probe *probe)
{
    return reply_account(call_reply(probe->call), probe->status->sent_ns, -1);
}

static void on_end(void *context)
{
    struct probe *probe = context;
    struct run *run = probe->run;
    probe->ended = true;
    run->quiet_since_ns = clock_now_ns();
    run_stop_if_short(run, probe->status);
    if (probe->status->sent_ns == 0) {
        return;
    }
    struct check_result *totals = &run->result->check;
    totals->requests++;
    totals->output_tokens +=
        probe->facts->has_usage ? account_of(probe).output : probe_tokens(probe);
    if (probe->facts->has_usage && probe->facts->usage.input >= 0) {
        totals->input_tokens += MIN(probe->facts->usage.input, INT32_MAX);
    } else if (probe->status->outcome != OUTCOME_HTTP_ERROR) {
        totals->input_tokens += probe->ask.filler_words + ASK_PROMPT_TOKENS;
    }
}

static char *url_for(const struct target *target, const struct ask *ask)
{
    if (ask->path == NULL) {
        return target_endpoint(target, ask->dialect, ask->stream);
    }
    return target_locate(target, ask->dialect->paths_from_root ? target->root : target->base,
                         ask->path);
}

static struct ask settle(const struct run *run, struct ask ask)
{
    if (ask.dialect == NULL) {
        ask.dialect = run->target->dialect;
    }
    if (!(run->has & NEEDS_PLAIN)) {
        ask.stream = true;
    }
    if (!(run->has & NEEDS_STREAMS) || ask.dialect->stream_path == NULL) {
        ask.stream = false;
    }
    if (ask.first_use && run->target->first_token_timeout_ns == 0) {
        ask.allowance_ns += FIRST_USE_NS;
    }
    ask.choices = MAX(ask.choices, 1);
    return ask;
}

struct probe *probe_start(struct check_context *check, struct ask ask)
{
    struct run *run = check->run;
    struct probe *probe = MEMORY_NEW(struct probe, 1);
    ask = settle(run, ask);
    char *body = ask_body(run, &ask);
    *probe =
        (struct probe){.run = run,
                       .number = ++check->probes_started,
                       .ask = ask,
                       .url = url_for(run->target, &ask),
                       .body = body,
                       .follows_drop = run->dropped_until_ns != 0 &&
                                       clock_now_ns() < run->dropped_until_ns + ABORT_GRACE_NS};
    probe->ask.prompt = probe->ask.members = probe->ask.raw_body = probe->ask.path = NULL;
    for (size_t index = 0; index < run->probes.count; index++) {
        if (!run->probes.items[index]->ended) {
            run->probes.items[index]->had_company = probe->had_company = true;
        }
    }
    *ARRAY_ADD(&run->probes) = probe;
    run->quiet_since_ns = clock_now_ns();

    struct call_request request = {
        .url = probe->url,
        .body = probe->body,
        .body_length = strlen(probe->body),
        .expect = {ask.dialect, ask.stream, ask.choices, ask.tokens},
        .fresh_connection = !ask.shares_connection,
        .close_connection = !ask.shares_connection || ask.ends_sharing,
        .receive_buffer_bytes = ask.small_window ? SMALL_WINDOW_BYTES : 0,
        .on_sent = on_sent,
        .on_bytes = on_bytes,
        .on_event = on_event,
        .on_end = on_end,
        .context = probe,
    };
    probe->call = call_start(run->client, &request);
    probe->status = call_status(probe->call);
    probe->facts = reply_facts(call_reply(probe->call));
    if (run->stopped != NULL) {
        probe_drop(probe, DROP_WITH_CLOSE);
    }
    return probe;
}

struct probe *probe_run(struct check_context *check, struct ask ask)
{
    struct probe *probe = probe_start(check, ask);
    wait_for_end(probe);
    if (probe->status->outcome != OUTCOME_REJECTED || ask.shares_connection ||
        probe_finds_no_service(probe)) {
        return probe;
    }
    probe->is_aside = check->refusals.retried++ < MOST_RETRIES;
    wait_for_time(check, probe->is_aside ? RETRY_PAUSE_NS : REFUSED_PAUSE_NS);
    return probe->is_aside ? probe_run(check, ask) : probe;
}

void probe_drop(struct probe *probe, enum drop_style style)
{
    if (probe->ended || probe->dropped_ns != 0) {
        return;
    }
    probe->dropped_ns = clock_now_ns();
    struct run *run = probe->run;
    int64_t work_ns = wait_work_ns(probe);
    int64_t shared_ns =
        MAX(run->dropped_until_ns, probe->dropped_ns) + work_ns / MAX(run->width.streams, 1);
    run->dropped_until_ns = MAX(shared_ns, probe->dropped_ns + work_ns);
    call_drop(probe->call, style);
}

void probe_pause(struct probe *probe, bool paused)
{
    probe->paused = paused;
    probe->run->quiet_since_ns = clock_now_ns();
    if (!probe->ended) {
        call_pause(probe->call, paused);
    }
}

void probe_destroy(struct probe *probe)
{
    for (size_t index = 0; index < PROBE_MOST_CHOICES; index++) {
        struct choice *choice = &probe->choices[index];
        for (int32_t tool = 0; tool < choice->tool_count; tool++) {
            buffer_free(&choice->tools[tool].name);
            buffer_free(&choice->tools[tool].arguments);
        }
        buffer_free(&choice->text);
        buffer_free(&choice->reasoning);
        free(choice->vector.items);
    }
    if (probe->timer != NULL) {
        event_free(probe->timer);
    }
    call_destroy(probe->call);
    buffer_free(&probe->wire);
    sse_free(&probe->lines);
    free(probe->pieces.items);
    free(probe->stray_id);
    free(probe->body);
    free(probe->url);
    free(probe);
}

struct batch batch_begin(struct check_context *check)
{
    return (struct batch){.run = check->run, .first = check->run->probes.count};
}

static void let_server_accept(const struct batch *batch)
{
    const struct probe *oldest = batch_at(batch, batch->count - BATCH_STRIDE);
    bool will_show = oldest->ask.stream && batch->run->baseline.prompt_headers;
    int64_t until_ns = clock_now_ns() + LONGEST_BATCH_PAUSE_NS;
    do {
        wait_for_time(batch->run->current, BATCH_PAUSE_NS);
    } while (will_show && oldest->status->headers_ns == 0 && clock_now_ns() < until_ns);
}

struct probe *batch_add(struct batch *batch, struct ask ask)
{
    if (batch->count > 0 && batch->count % BATCH_STRIDE == 0) {
        let_server_accept(batch);
    }
    if (batch->count++ == 0) {
        batch->first = batch->run->probes.count;
    }
    return probe_start(batch->run->current, ask);
}

struct batch batch_start(struct check_context *check, struct ask ask, int32_t count)
{
    struct batch batch = batch_begin(check);
    for (int32_t index = 0; index < count; index++) {
        batch_add(&batch, ask);
    }
    return batch;
}

struct probe *batch_at(const struct batch *batch, size_t index)
{
    return batch->run->probes.items[batch->first + index];
}

int32_t batch_served(const struct batch *batch)
{
    int32_t served = 0;
    for (size_t index = 0; index < batch->count; index++) {
        served += probe_was_served(batch_at(batch, index));
    }
    return served;
}

bool probe_is_ok(const struct probe *probe)
{
    return probe->ended && probe->status->outcome == OUTCOME_OK;
}

bool probe_was_served(const struct probe *probe)
{
    return probe_is_ok(probe) && probe->facts->content_chunks > 0;
}

bool probe_is_empty(const struct probe *probe)
{
    return probe_is_ok(probe) && account_of(probe).empty;
}

bool probe_has_true_usage(const struct probe *probe)
{
    return probe->facts->usage.output > 0 &&
           reply_finding(call_reply(probe->call), FINDING_WRONG_USAGE_SUM) == NULL;
}

bool probe_finds_no_service(const struct probe *probe)
{
    return probe->status->http_status == HTTP_STATUS_UNAVAILABLE &&
           probe->ask.dialect != probe->run->target->dialect;
}

bool probe_was_refused(const struct probe *probe)
{
    return probe->status->outcome == OUTCOME_HTTP_ERROR && probe->status->http_status / 100 == 4;
}

const char *probe_text(const struct probe *probe)
{
    return buffer_text(&probe->choices[0].text);
}

int64_t probe_duration_ns(const struct probe *probe)
{
    return probe->status->ended_ns - probe->status->started_ns;
}

static int32_t count_words(const char *text)
{
    int32_t words = 0;
    for (size_t at = 0; text[at] != '\0'; at++) {
        words +=
            !isspace((unsigned char)text[at]) && (at == 0 || isspace((unsigned char)text[at - 1]));
    }
    return words;
}

int32_t probe_words(const struct probe *probe)
{
    return count_words(probe_text(probe)) + count_words(buffer_text(&probe->choices[0].reasoning));
}

int32_t probe_tokens(const struct probe *probe)
{
    const struct usage *usage = &probe->facts->usage;
    int64_t hidden = probe->facts->tokens.reasoning.events == 0 && usage->reasoning <= usage->output
                         ? MAX(usage->reasoning, 0)
                         : 0;
    if (probe_has_true_usage(probe) && !account_of(probe).unconfirmed) {
        return (int32_t)MIN((usage->output - hidden) / probe->ask.choices, INT32_MAX);
    }
    return MAX((int32_t)probe->pieces.count, probe_words(probe));
}
