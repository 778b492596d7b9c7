/* Each field of the records is one string. Its values, each less a value that is near it, are
 * 64-bit integers; all their lowest bytes come first, then all the next bytes, and so on, which
 * puts the zeros together. That is compressed by zlib, whose checksum reveals damage, and put in
 * base64. */
#include "lib/base/base64.h"
#include "lib/client/budget.h"
#include "reports/file/run_data.h"

#include <limits.h>
#include <string.h>
#include <zlib.h>

#define FIELD(name) \
#name, offsetof(struct request_record, name), sizeof((struct request_record){0}.name)

enum {
    BEST_ZLIB_RATIO = 1032,
    BLOCK_BYTES = 3 * 16384, /* whole groups of base64 */
};

#define LESS(name) true, offsetof(struct request_record, name)

/* The numbers of outcomes, sources and flags are part of the format. */
static const struct column {
    const char *key;
    size_t offset;
    size_t size;
    int64_t min;
    int64_t max;
    bool is_relative;
    size_t base_offset; /* of a time that is read earlier; its own means in the record before */
} columns[] = {
    {FIELD(start_ns), -MEMBER_LIMIT, MEMBER_LIMIT, LESS(start_ns)},
    {FIELD(sent_ns), -MEMBER_LIMIT, MEMBER_LIMIT, LESS(start_ns)},
    {FIELD(first_token_ns), -MEMBER_LIMIT, MEMBER_LIMIT, LESS(start_ns)},
    {FIELD(last_token_ns), -MEMBER_LIMIT, MEMBER_LIMIT, LESS(first_token_ns)},
    {FIELD(end_ns), -MEMBER_LIMIT, MEMBER_LIMIT, LESS(last_token_ns)},
    {FIELD(longest_gap_end_ns), -MEMBER_LIMIT, MEMBER_LIMIT, LESS(first_token_ns)},
    {FIELD(longest_gap_ns), -MEMBER_LIMIT, MEMBER_LIMIT},
    {FIELD(input_tokens), INT32_MIN, INT32_MAX},
    {FIELD(output_tokens), INT32_MIN, INT32_MAX},
    {FIELD(cached_tokens), INT32_MIN, INT32_MAX},
    {FIELD(requested_input_tokens), INT32_MIN, INT32_MAX},
    {FIELD(requested_output_tokens), INT32_MIN, INT32_MAX},
    {FIELD(http_status), INT16_MIN, INT16_MAX},
    {FIELD(outcome), 0, OUTCOME_COUNT - 1},
    {FIELD(token_source), 0, TOKENS_FROM_EVENTS},
    {FIELD(flags), 0, INT16_MAX},
    {FIELD(paced_ns), 0, MEMBER_LIMIT},
    {FIELD(paced_tokens), 0, INT32_MAX},
    {FIELD(unmeasured), 0, UINT8_MAX},
    {FIELD(reasoning_ns), 0, MEMBER_LIMIT},
    {FIELD(reasoning_tokens), 0, INT32_MAX},
    {FIELD(model), 0, INT16_MAX},
    {FIELD(url), 0, INT16_MAX},
};

/* Files of the first release end with the flags. */
#define FIRST_RELEASE_COLUMNS 16

static int64_t get_field(const struct request_record *record, const struct column *column)
{
    const void *at = (const char *)record + column->offset;
    switch (column->size) {
    case sizeof(int64_t):
        return *(const int64_t *)at;
    case sizeof(int32_t):
        return *(const int32_t *)at;
    case sizeof(int16_t):
        return *(const int16_t *)at;
    default:
        return *(const uint8_t *)at;
    }
}

static void set_field(struct request_record *record, const struct column *column, int64_t value)
{
    void *at = (char *)record + column->offset;
    switch (column->size) {
    case sizeof(int64_t):
        *(int64_t *)at = value;
        break;
    case sizeof(int32_t):
        *(int32_t *)at = (int32_t)value;
        break;
    case sizeof(int16_t):
        *(int16_t *)at = (int16_t)value;
        break;
    default:
        *(uint8_t *)at = (uint8_t)value;
    }
}

static uint64_t base_of(const struct request_record *records, size_t index,
                        const struct column *column)
{
    bool from_previous = column->base_offset == column->offset;
    if (!column->is_relative || (from_previous && index == 0)) {
        return 0;
    }
    return *(const uint64_t *)((const char *)&records[index - from_previous] + column->base_offset);
}

/* Bytes on their way through zlib and base64. */
struct packer {
    FILE *out;
    z_stream stream;
    Bytef plain[BLOCK_BYTES];
    Bytef packed[BLOCK_BYTES];
    struct buffer text;
};

static void pack(struct packer *packer, size_t length, int flush)
{
    z_stream *stream = &packer->stream;
    stream->next_in = packer->plain;
    stream->avail_in = (uInt)length;
    for (bool is_full = true; is_full;) {
        bool ended = deflate(stream, flush) == Z_STREAM_END;
        is_full = stream->avail_out == 0 && !ended;
        if (is_full || ended) {
            buffer_truncate(&packer->text, 0);
            base64_encode(&packer->text, packer->packed, BLOCK_BYTES - stream->avail_out);
            fputs(buffer_text(&packer->text), packer->out);
            stream->next_out = packer->packed;
            stream->avail_out = BLOCK_BYTES;
        }
    }
}

static void print_column(FILE *out, const struct bench_run *run, const struct column *column)
{
    LARGE_ARRAY_OF(uint64_t) values = {0};
    for (size_t i = 0; i < run->records.count; i++) {
        *LARGE_ADD(&values) = (uint64_t)get_field(LARGE_AT(&run->records, i), column) -
                              base_of(run->records.items, i, column);
    }
    struct packer *packer = MEMORY_NEW(struct packer, 1);
    packer->out = out;
    if (deflateInit(&packer->stream, Z_BEST_SPEED) != Z_OK) {
        abort(); /* only memory can have run out */
    }
    packer->stream.next_out = packer->packed;
    packer->stream.avail_out = BLOCK_BYTES;
    for (size_t byte = 0; byte < sizeof(uint64_t); byte++) {
        for (size_t from = 0; from < values.count; from += BLOCK_BYTES) {
            size_t length = MIN(BLOCK_BYTES, values.count - from);
            for (size_t i = 0; i < length; i++) {
                packer->plain[i] = (Bytef)(values.items[from + i] >> (CHAR_BIT * byte));
            }
            large_note_use(values.file, length * sizeof(uint64_t));
            pack(packer, length, Z_NO_FLUSH);
        }
    }
    pack(packer, 0, Z_FINISH);
    deflateEnd(&packer->stream);
    buffer_free(&packer->text);
    free(packer);
    LARGE_FREE(&values);
}

void record_columns_print(FILE *out, const struct bench_run *run)
{
    fprintf(out, "{\"count\": %zu", run->records.count);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        fprintf(out, ",\n          \"%s\": \"", columns[i].key);
        print_column(out, run, &columns[i]);
        fputc('"', out);
    }
    fputc('}', out);
}

static bool read_column(const char *text, const struct column *column, struct bench_run *run,
                        Bytef *planes)
{
    struct buffer packed = {0};
    size_t count = run->records.count;
    uLongf size = (count + 1) * sizeof(uint64_t);
    bool whole = text != NULL && base64_decode(&packed, text, strlen(text)) &&
                 uncompress(planes, &size, (const Bytef *)packed.data, packed.length) == Z_OK &&
                 size == count * sizeof(uint64_t);
    buffer_free(&packed);
    for (size_t i = 0; whole && i < count; i++) {
        uint64_t value = base_of(run->records.items, i, column);
        for (size_t byte = 0; byte < sizeof value; byte++) {
            value += (uint64_t)planes[byte * count + i] << (CHAR_BIT * byte);
        }
        whole = (int64_t)value >= column->min && (int64_t)value <= column->max;
        set_field(LARGE_AT(&run->records, i), column, (int64_t)value);
    }
    return whole;
}

/* Without the later columns, tpot is what it was then: the stream's length over all tokens but one.
 * When an answer began after its reasoning is not known. */
static void derive_later_columns(struct bench_run *run)
{
    for (size_t i = 0; i < run->records.count; i++) {
        struct request_record *record = LARGE_AT(&run->records, i);
        record->unmeasured = LATENCY_BIT(LATENCY_TTFA);
        if ((record->flags & REQUEST_STREAMED) != 0 && record->first_token_ns >= 0 &&
            record->output_tokens > 1) {
            record->paced_ns = MAX(record->last_token_ns - record->first_token_ns, 0);
            record->paced_tokens = record->output_tokens - 1;
        }
    }
}

static bool check_names(const struct bench_run *run, struct error *error)
{
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        for (int by = 0; by < GROUPING_COUNT; by++) {
            if (request_group(record, by) >= MAX(run->names[by].count, 1)) {
                return members_refuse(error, by == BY_MODEL ? "models" : "urls");
            }
        }
    }
    return true;
}

bool record_columns_read(const cJSON *object, struct bench_run *run, struct error *error)
{
    /* The count is believed only as far as the data could hold it. */
    const char *first = json_get_text(object, columns[0].key);
    int64_t count = json_get_integer(object, "count", -1);
    if (first == NULL || count < 0 ||
        (size_t)count > strlen(first) * BEST_ZLIB_RATIO / sizeof(uint64_t)) {
        return members_refuse(error, "records");
    }
    if (!budget_admit((size_t)count * sizeof(struct request_record))) {
        return budget_refuse(error);
    }
    bool has_pace = json_get(object, columns[FIRST_RELEASE_COLUMNS].key) != NULL;
    size_t column_count = has_pace ? COUNT_OF(columns) : FIRST_RELEASE_COLUMNS;
    for (int64_t i = 0; i < count; i++) {
        *LARGE_ADD(&run->records) = (struct request_record){0};
    }
    Bytef *planes = memory_zeroed((size_t)count + 1, sizeof(uint64_t));
    bool whole = true;
    for (size_t i = 0; whole && i < column_count; i++) {
        whole =
            read_column(json_get_text(object, columns[i].key), &columns[i], run, planes) ||
            error_set(error, "the records' column \"%s\" is missing or corrupt", columns[i].key);
    }
    free(planes);
    if (whole && !has_pace) {
        derive_later_columns(run);
    }
    return whole && check_names(run, error);
}
