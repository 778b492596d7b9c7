#include "reports/file/records_file.h"

#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/file.h"
#include "lib/base/utf8.h"
#include "reports/file/record_lines.h"
#include "reports/file/result_file.h"
#include "reports/result/result_redact.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYNC_INTERVAL_NS NS_PER_S
/* The state takes some tens of ms to write late in a long run. */
#define STATE_INTERVAL_NS (5 * NS_PER_S)
#define MAX_STATE_BYTES GIB
#define MAX_LINE_BYTES (64 * KIB)

struct records_file {
    struct result *result;
    char *path;
    char *state_path;
    FILE *stream; /* NULL for a pipe or a device, which gets only the final lines; or on failure */
    struct buffer lines;
    int64_t synced_ns;
    int64_t stated_ns;
    size_t stated_runs;
};

/* The run goes on, and its end may find room again. */
static void give_up(struct records_file *file, const char *cause)
{
    console_error("%s; the records will be written when the run ends", cause);
    if (file->stream != NULL) {
        fclose(file->stream);
    }
    file->stream = NULL;
}

static void give_up_by_errno(struct records_file *file)
{
    struct error error;
    error_format(&error, "cannot write %s: %m", file->path);
    give_up(file, error.message);
}

struct records_file *records_file_open(const char *path, struct result *result)
{
    struct records_file *file = MEMORY_NEW(struct records_file, 1);
    *file = (struct records_file){result, text_copy(path)};
    struct error error;
    if (file_is_written_in_place(path)) {
        return file;
    }
    file->state_path = text_format("%s" RECORDS_STATE_SUFFIX, path);
    unlink(file->state_path);
    if (!file_replace(path, "", 0, &error)) {
        give_up(file, error.message);
    } else if ((file->stream = fopen(path, "ae")) == NULL) {
        give_up_by_errno(file);
    }
    return file;
}

void records_file_append(struct records_file *file, const struct bench_run *run,
                         const struct bench_run *part)
{
    if (file->stream == NULL || part->records.count == 0) {
        return;
    }
    buffer_truncate(&file->lines, 0);
    for (size_t i = 0; i < part->records.count; i++) {
        record_line_write(&file->lines, file->result->bench.runs.count - 1, run,
                          LARGE_AT(&part->records, i));
    }
    if (fwrite(file->lines.data, 1, file->lines.length, file->stream) < file->lines.length ||
        fflush(file->stream) != 0) {
        give_up_by_errno(file);
    }
}

static void write_state(struct records_file *file, const struct bench_run *run)
{
    struct bench_run *place = &file->result->bench.runs.items[file->stated_runs - 1];
    struct buffer text = {0};
    struct error error;
    *place = *run;
    result_redact(file->result);
    result_file_write_state(&text, file->result);
    *place = (struct bench_run){0};
    if (!file_replace(file->state_path, text.data, text.length, &error)) {
        give_up(file, error.message);
    }
    buffer_free(&text);
}

static bool is_new_run(const struct records_file *file)
{
    return file->stated_runs < file->result->bench.runs.count;
}

bool records_file_is_due(const struct records_file *file, int64_t now_ns)
{
    return file->stream != NULL &&
           (is_new_run(file) || now_ns >= file->synced_ns + SYNC_INTERVAL_NS);
}

void records_file_sync(struct records_file *file, const struct bench_run *run, int64_t now_ns)
{
    if (file->stream == NULL) {
        return;
    }
    file->synced_ns = now_ns;
    /* The lines come first, so that the state never counts more than they hold. */
    if (fdatasync(fileno(file->stream)) != 0) {
        give_up_by_errno(file);
    } else if (is_new_run(file) || run->duration_ns < STATE_INTERVAL_NS ||
               now_ns >= file->stated_ns + STATE_INTERVAL_NS) {
        file->stated_ns = now_ns;
        file->stated_runs = file->result->bench.runs.count;
        write_state(file, run);
    }
}

static bool write_final_lines(struct records_file *file, struct error *error)
{
    struct file_draft draft;
    if (!file_draft_open(&draft, file->path, error)) {
        return false;
    }
    for (size_t i = 0; i < file->result->bench.runs.count; i++) {
        const struct bench_run *run = &file->result->bench.runs.items[i];
        for (size_t j = 0; j < run->records.count; j++) {
            buffer_truncate(&file->lines, 0);
            record_line_write(&file->lines, i, run, LARGE_AT(&run->records, j));
            fwrite(file->lines.data, 1, file->lines.length, draft.stream);
        }
    }
    return file_draft_commit(&draft, error);
}

bool records_file_close(struct records_file *file, struct error *error)
{
    if (file->stream != NULL) {
        fclose(file->stream);
    }
    bool written = write_final_lines(file, error);
    if (written && file->state_path != NULL) {
        unlink(file->state_path);
    }
    buffer_free(&file->lines);
    free(file->state_path);
    free(file->path);
    free(file);
    return written;
}

/* A pipe cannot be read twice. */
bool records_file_recognizes(const char *path)
{
    struct stat status;
    FILE *stream = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (stream == NULL) {
        return false;
    }
    char head[sizeof UTF8_BOM RECORD_LINE_START] = "";
    size_t length = fread(head, 1, sizeof head - 1, stream);
    fclose(stream);
    char *state_path = text_format("%s" RECORDS_STATE_SUFFIX, path);
    bool is_records =
        length == 0 ? file_exists(state_path)
                    : text_starts_with(head + utf8_bom_length(head, length), RECORD_LINE_START);
    free(state_path);
    return is_records;
}

static struct result *read_state(const char *path, struct error *error)
{
    cJSON *root = json_read_file(path, MAX_STATE_BYTES, error);
    struct result *result = root != NULL ? result_from_state(root, error) : NULL;
    if (root != NULL && result == NULL) {
        error_prepend(error, "%s", path);
    }
    cJSON_Delete(root);
    return result;
}

/* A kill may cut the last line short, and a power cut may leave zeros in place of the last few. */
static bool read_lines(FILE *stream, struct bench_result *result, struct error *error)
{
    char *text = MEMORY_NEW(char, MAX_LINE_BYTES);
    bool read = true;
    for (int64_t number = 1; read && fgets(text, MAX_LINE_BYTES, stream) != NULL; number++) {
        size_t length = strlen(text);
        bool is_cut = !text_ends_with(text, "\n") && length < MAX_LINE_BYTES - 1;
        size_t mark = utf8_bom_length(text, length);
        cJSON *line = json_parse(text + mark, length - mark, error);
        bool is_blank = strspn(text, " \t\r\n") == length;
        read = (line != NULL ? record_line_read(line, result, error) : is_cut || is_blank) ||
               error_wrap(error, "line %" PRId64, number);
        cJSON_Delete(line);
    }
    free(text);
    return read && (!ferror(stream) || error_set(error, "%m"));
}

/* What the state would have held, as far as the lines tell it. */
static void stand_in_for_state(struct bench_run *run)
{
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        if (record->outcome == OUTCOME_OK && record->first_token_ns >= 0) {
            token_series_add(&run->arrivals, record->first_token_ns, record->last_token_ns,
                             record->output_tokens);
        } else if (outcome_is_failure(record->outcome)) {
            bench_run_add_failure(run, record->outcome, "the records do not hold causes", NULL);
        }
    }
}

static struct result *result_without_state(void)
{
    struct result *result = result_create(RESULT_BENCH, NULL);
    free(result->version);
    result->version = NULL;
    result->bench.gate.max_error_rate = 1;
    return result;
}

struct result *records_file_read(const char *path, struct error *error)
{
    char *state_path = text_format("%s" RECORDS_STATE_SUFFIX, path);
    bool has_state = file_exists(state_path);
    struct result *result = has_state ? read_state(state_path, error) : result_without_state();
    free(state_path);
    if (result == NULL) {
        return NULL;
    }
    FILE *stream = fopen(path, "re");
    bool read = stream != NULL ? read_lines(stream, &result->bench, error) : error_set(error, "%m");
    if (stream != NULL) {
        fclose(stream);
    }
    if (!read) {
        error_prepend(error, "%s", path);
        result_destroy(result);
        return NULL;
    }
    const char *reason =
        has_state ? "the run did not end, so this is made from the requests that it had recorded"
                  : "this is made from records alone, which do not say whether the run ended or "
                    "what it was held to";
    text_list_add(&result->invalid_reasons, "%s", reason);
    for (size_t i = 0; i < result->bench.runs.count; i++) {
        struct bench_run *run = &result->bench.runs.items[i];
        bench_run_sort_records(run);
        result->duration_ns += run->duration_ns;
        text_list_add(&run->invalid_reasons, "%s", reason);
        if (!has_state) {
            stand_in_for_state(run);
        }
    }
    return result;
}
