#include "reports/file/record_lines.h"

#include "lib/base/clock.h"
#include "reports/file/members.h"

#include <math.h>
#include <string.h>

#define AT(member) offsetof(struct request_record, member)

enum {
    MAX_RUNS = 1000000,
    MAX_NAMES = 4096, /* several times what a run can have; each is looked up among the others */
};

static const char *const latency_keys[LATENCY_COUNT] = {
    [LATENCY_TTFT] = "ttft_ms", [LATENCY_TPOT] = "tpot_ms", [LATENCY_ITL] = "longest_gap_ms",
    [LATENCY_E2E] = "e2e_ms",   [LATENCY_TTFA] = "ttfa_ms",
};

static const char *const name_keys[GROUPING_COUNT] = {[BY_MODEL] = "model", [BY_URL] = "url"};

static const struct {
    const char *key;
    size_t offset;
} counts[] = {
    {"input_tokens", AT(input_tokens)},
    {"output_tokens", AT(output_tokens)},
    {"cached_tokens", AT(cached_tokens)},
    {"reasoning_tokens", AT(reasoning_tokens)},
    {"paced_tokens", AT(paced_tokens)},
    {"requested_input_tokens", AT(requested_input_tokens)},
    {"requested_output_tokens", AT(requested_output_tokens)},
};

static const struct {
    const char *key;
    unsigned flags;
} marks[] = {
    {"streamed", REQUEST_STREAMED},
    {"cache_reported", REQUEST_CACHE_REPORTED},
    {"buffered", REQUEST_BUFFERED},
    {"empty", REQUEST_EMPTY},
    {"repetitive", REQUEST_REPETITIVE},
    {"in_doubt", REQUEST_IN_DOUBT},
    {"unconfirmed_usage", REQUEST_UNCONFIRMED_INPUT | REQUEST_UNCONFIRMED_OUTPUT},
    {"others_advanced", REQUEST_OTHERS_ADVANCED},
    {"client_fault", REQUEST_CLIENT_FAULT},
};

static void write_key(struct buffer *out, const char *key)
{
    buffer_append(out, ",\"", 2);
    buffer_append_text(out, key);
    buffer_append(out, "\":", 2);
}

/* `value` over `unit`, which is a power of ten; null if it is negative. An hour has tens of
 * millions of these, and printf would take half a minute over them. */
static void write_scaled(struct buffer *out, const char *key, int64_t value, int64_t unit)
{
    write_key(out, key);
    if (value < 0) {
        buffer_append_text(out, "null");
        return;
    }
    for (; unit > 1 && value % 10 == 0; unit /= 10) {
        value /= 10;
    }
    char text[sizeof "9223372036854775807."];
    char *at = text + sizeof text;
    for (int64_t rest = unit; value > 0 || rest > 0; value /= 10, rest /= 10) {
        if (rest == 1 && unit > 1) {
            *--at = '.';
        }
        *--at = (char)('0' + value % 10);
    }
    buffer_append(out, at, (size_t)(text + sizeof text - at));
}

static void write_text(struct buffer *out, const char *key, const char *text)
{
    write_key(out, key);
    json_write_string(out, text, strlen(text));
}

static void write_latencies(struct buffer *out, const struct request_record *record)
{
    bool has_latency = record->outcome == OUTCOME_OK || record->first_token_ns >= 0;
    for (int i = 0; i < LATENCY_COUNT; i++) {
        double value_ms = has_latency ? request_latency_ms(record, i) : NAN;
        write_scaled(out, latency_keys[i], isnan(value_ms) ? -1 : llround(value_ms * NS_PER_MS),
                     NS_PER_MS);
    }
    write_scaled(out, "longest_gap_end_s",
                 record->longest_gap_ns > 0 ? record->longest_gap_end_ns : -1, NS_PER_S);
    const char *separator = ",\"unmeasured\":[";
    for (int i = 0; i < LATENCY_COUNT; i++) {
        if ((record->unmeasured & LATENCY_BIT(i)) != 0) {
            buffer_printf(out, "%s\"%s\"", separator, latency_name(i));
            separator = ",";
        }
    }
    buffer_append_text(out, record->unmeasured != 0 ? "]" : "");
}

void record_line_write(struct buffer *out, size_t index, const struct bench_run *run,
                       const struct request_record *record)
{
    buffer_printf(out, RECORD_LINE_START "%zu", index);
    write_text(out, "outcome", outcome_name(record->outcome));
    write_scaled(out, "http_status", record->http_status != 0 ? record->http_status : -1, 1);
    for (int by = 0; by < GROUPING_COUNT; by++) {
        if (run->names[by].count > 0) {
            write_text(out, name_keys[by], run->names[by].items[request_group(record, by)]);
        }
    }
    write_scaled(out, "start_s", record->start_ns, NS_PER_S);
    write_scaled(out, "sent_s", record->sent_ns, NS_PER_S);
    write_scaled(out, "end_s", record->end_ns, NS_PER_S);
    write_latencies(out, record);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        bool is_unknown =
            counts[i].offset == AT(input_tokens) && record->token_source == TOKENS_FROM_EVENTS;
        int32_t count = *(const int32_t *)((const char *)record + counts[i].offset);
        write_scaled(out, counts[i].key, is_unknown ? -1 : count, 1);
    }
    write_text(out, "token_source", token_source_name(record->token_source));
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if ((record->flags & marks[i].flags) != 0) {
            write_key(out, marks[i].key);
            buffer_append_text(out, "true");
        }
    }
    buffer_append_text(out, "}\n");
}

struct reading {
    const cJSON *line;
    const char *wrong; /* the key of a member that is */
};

/* The member times `unit`, up to `most`; -1 for null. */
static int64_t read_scaled(struct reading *reading, const char *key, int64_t unit, int64_t most)
{
    const cJSON *member = json_get(reading->line, key);
    double value = cJSON_GetNumberValue(member) * (double)unit;
    if (value >= 0 && value <= (double)most) {
        return llround(value);
    }
    reading->wrong = member != NULL ? key : reading->wrong;
    return -1;
}

static int64_t read_time(struct reading *reading, const char *key, int64_t unit)
{
    /* Sums of three stay within the limit. */
    return read_scaled(reading, key, unit, MEMBER_LIMIT / 3);
}

static void read_times(struct reading *reading, struct request_record *record)
{
    int64_t of_ns[LATENCY_COUNT];
    for (int i = 0; i < LATENCY_COUNT; i++) {
        of_ns[i] = read_time(reading, latency_keys[i], NS_PER_MS);
    }
    record->start_ns = read_time(reading, "start_s", NS_PER_S);
    record->sent_ns = read_time(reading, "sent_s", NS_PER_S);
    record->end_ns = read_time(reading, "end_s", NS_PER_S);
    if (record->start_ns < 0 || record->end_ns < 0) {
        reading->wrong = record->start_ns < 0 ? "start_s" : "end_s";
    }
    bool has_text = of_ns[LATENCY_TTFT] >= 0 && of_ns[LATENCY_E2E] >= 0;
    record->first_token_ns = has_text ? record->start_ns + of_ns[LATENCY_TTFT] : -1;
    record->last_token_ns = has_text ? record->start_ns + of_ns[LATENCY_E2E] : -1;
    record->reasoning_ns = MAX(of_ns[LATENCY_TTFA] - MAX(of_ns[LATENCY_TTFT], 0), 0);
    record->longest_gap_ns = MAX(of_ns[LATENCY_ITL], 0);
    int64_t gap_end_ns = read_time(reading, "longest_gap_end_s", NS_PER_S);
    record->longest_gap_end_ns = MAX(gap_end_ns, 0);
    /* The first release gave neither that count nor `streamed`. */
    if (of_ns[LATENCY_TPOT] >= 0) {
        record->paced_tokens =
            record->paced_tokens > 0 ? record->paced_tokens : MAX(record->output_tokens - 1, 1);
        record->paced_ns =
            llround(fmin((double)of_ns[LATENCY_TPOT] * record->paced_tokens, (double)MEMBER_LIMIT));
        record->flags |= REQUEST_STREAMED;
    }
    const cJSON *name = NULL;
    cJSON_ArrayForEach (name, json_get(reading->line, "unmeasured")) {
        for (int i = 0; i < LATENCY_COUNT; i++) {
            bool is_named = text_equal(cJSON_GetStringValue(name), latency_name(i));
            record->unmeasured |= is_named ? LATENCY_BIT(i) : 0;
        }
    }
}

static void read_facts(struct reading *reading, struct request_record *record)
{
    const char *outcome_text = json_get_text(reading->line, "outcome");
    enum outcome outcome = OUTCOME_OK;
    if (outcome_text == NULL || !outcome_parse(outcome_text, &outcome)) {
        reading->wrong = "outcome";
    }
    record->outcome = (uint8_t)outcome;
    int64_t http_status = read_scaled(reading, "http_status", 1, INT16_MAX);
    record->http_status = (int16_t)MAX(http_status, 0);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int64_t count = read_scaled(reading, counts[i].key, 1, INT32_MAX);
        *(int32_t *)((char *)record + counts[i].offset) = (int32_t)MAX(count, 0);
    }
    for (int source = 0; source <= TOKENS_FROM_EVENTS; source++) {
        if (text_equal(json_get_text(reading->line, "token_source"), token_source_name(source))) {
            record->token_source = (uint8_t)source;
        }
    }
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        record->flags |= json_get_bool(reading->line, marks[i].key, false) ? marks[i].flags : 0;
    }
}

static int16_t read_name(struct reading *reading, struct bench_run *run, enum grouping grouping)
{
    const char *name = json_get_text(reading->line, name_keys[grouping]);
    if (run->names[grouping].count > MAX_NAMES) {
        reading->wrong = name_keys[grouping];
    }
    return (int16_t)(name != NULL ? bench_run_name(run, grouping, name) : 0);
}

bool record_line_read(const cJSON *line, struct bench_result *result, struct error *error)
{
    struct reading reading = {line};
    int64_t index = read_scaled(&reading, "run", 1, MAX_RUNS);
    if (index < 0 || (size_t)index > result->runs.count) {
        return members_refuse(error, "run");
    }
    if ((size_t)index == result->runs.count) {
        *ARRAY_ADD(&result->runs) = (struct bench_run){0};
    }
    struct bench_run *run = &result->runs.items[index];
    struct request_record record = {.model = read_name(&reading, run, BY_MODEL)};
    record.url = read_name(&reading, run, BY_URL);
    read_facts(&reading, &record);
    read_times(&reading, &record);
    if (reading.wrong != NULL) {
        return members_refuse(error, reading.wrong);
    }
    *LARGE_ADD(&run->records) = record;
    run->duration_ns = MAX(run->duration_ns, record.end_ns);
    return true;
}
