#include "bench/load/records.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"

#include <math.h>

static void write_member(struct buffer *line, const char *key, double value)
{
    buffer_append_text(line, ",\"");
    buffer_append_text(line, key);
    buffer_append_text(line, "\":");
    json_write_number(line, value);
}

static void write_time(struct buffer *line, const char *key, int64_t time_ns)
{
    write_member(line, key, time_ns >= 0 ? clock_to_seconds(time_ns) : NAN);
}

static void write_flag(struct buffer *line, const char *key, bool set)
{
    if (set) {
        buffer_printf(line, ",\"%s\":true", key);
    }
}

static void write_record(struct buffer *line, size_t run, const struct request_record *record)
{
    static const char *const latency_keys[LATENCY_COUNT] = {
        [LATENCY_TTFT] = "ttft_ms",
        [LATENCY_TPOT] = "tpot_ms",
        [LATENCY_ITL] = "longest_gap_ms",
        [LATENCY_E2E] = "e2e_ms",
    };
    buffer_printf(line, "{\"run\":%zu,\"outcome\":\"%s\"", run, outcome_name(record->outcome));
    write_member(line, "http_status", record->http_status != 0 ? (double)record->http_status : NAN);
    write_time(line, "start_s", record->start_ns);
    write_time(line, "sent_s", record->sent_ns);
    write_time(line, "end_s", record->end_ns);
    bool has_latency = record->outcome == OUTCOME_OK || record->first_token_ns >= 0;
    for (int i = 0; i < LATENCY_COUNT; i++) {
        write_member(line, latency_keys[i], has_latency ? request_latency_ms(record, i) : NAN);
    }
    bool input_known = record->token_source != TOKENS_FROM_EVENTS;
    write_member(line, "input_tokens", input_known ? (double)record->input_tokens : NAN);
    write_member(line, "output_tokens", record->output_tokens);
    write_member(line, "cached_tokens", record->cached_tokens);
    write_member(line, "requested_input_tokens", record->requested_input_tokens);
    write_member(line, "requested_output_tokens", record->requested_output_tokens);
    buffer_printf(line, ",\"token_source\":\"%s\"", token_source_name(record->token_source));
    write_flag(line, "buffered", record->flags & REQUEST_BUFFERED);
    write_flag(line, "empty", record->flags & REQUEST_EMPTY);
    write_flag(line, "in_doubt", record->flags & REQUEST_IN_DOUBT);
    write_flag(line, "unconfirmed_usage",
               record->flags & (REQUEST_UNCONFIRMED_INPUT | REQUEST_UNCONFIRMED_OUTPUT));
    write_flag(line, "others_advanced", record->flags & REQUEST_OTHERS_ADVANCED);
    write_flag(line, "client_fault", record->flags & REQUEST_CLIENT_FAULT);
    buffer_append_text(line, "}\n");
}

bool records_write(const char *path, const struct bench_result *result, struct error *error)
{
    struct file_draft draft;
    if (!file_draft_open(&draft, path, error)) {
        return false;
    }
    struct buffer line = {0};
    for (size_t i = 0; i < result->runs.count; i++) {
        const struct bench_run *run = &result->runs.items[i];
        for (size_t j = 0; j < run->records.count; j++) {
            buffer_truncate(&line, 0);
            write_record(&line, i, &run->records.items[j]);
            fwrite(line.data, 1, line.length, draft.stream);
        }
    }
    buffer_free(&line);
    return file_draft_commit(&draft, error);
}
