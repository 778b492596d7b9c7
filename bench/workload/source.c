#include "bench/workload/source.h"

#include "lib/base/text.h"
#include "lib/base/utf8.h"
#include "lib/client/budget.h"

#include <string.h>

#define WINDOW_BYTES (256 * KIB)
#define MAX_ROW_BYTES (64 * MIB)

static const struct {
    const char *start;
    const char *advice;
} foreign_formats[] = {
    {"\xFF\xFE", "it is UTF-16; save it as UTF-8"},
    {"\xFE\xFF", "it is UTF-16; save it as UTF-8"},
    {"PK\x03\x04", "it is a workbook or a zip archive; save it as CSV, or unpack it"},
    {"PAR1", "it is Parquet; convert it to JSON lines"},
    {"version https://git-lfs", "it is a Git LFS pointer; run git lfs pull"},
};

bool source_open(struct source *source, const char *path, struct error *error)
{
    *source = (struct source){.hash = XXH3_createState(), .line = 1};
    XXH3_64bits_reset(source->hash);
    source->file = gzopen(path, "rbe");
    if (source->file == NULL) {
        return error_set(error, "%m");
    }
    gzbuffer(source->file, WINDOW_BYTES / 2);
    if (!source_extend(source, error)) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(foreign_formats); i++) {
        if (text_starts_with(source->window.data, foreign_formats[i].start)) {
            return error_set(error, "%s", foreign_formats[i].advice);
        }
    }
    source->at = utf8_bom_length(source->window.data, source->window.length);
    return true;
}

void source_close(struct source *source)
{
    gzclose(source->file);
    XXH3_freeState(source->hash);
    buffer_free(&source->window);
}

bool source_extend(struct source *source, struct error *error)
{
    buffer_consume(&source->window, source->at);
    source->at = 0;
    size_t kept = source->window.length;
    if (kept > MAX_ROW_BYTES) {
        return error_set(error, "the row is larger than the limit of 64 MiB");
    }
    if (kept + WINDOW_BYTES >= source->window.capacity && !budget_admit(source->window.capacity)) {
        return budget_refuse(error);
    }
    char *fresh = buffer_extend(&source->window, WINDOW_BYTES);
    int got = gzread(source->file, fresh, WINDOW_BYTES);
    int code = Z_OK;
    gzerror(source->file, &code);
    if (got < 0 || code != Z_OK) {
        buffer_truncate(&source->window, kept);
        return code == Z_ERRNO ? error_set(error, "%m")
                               : error_set(error, "the gzip data is damaged or cut short");
    }
    XXH3_64bits_update(source->hash, fresh, (size_t)got);
    buffer_truncate(&source->window, kept + (size_t)got);
    source->ended = (size_t)got < WINDOW_BYTES;
    return true;
}

bool source_line(struct source *source, const char **line, size_t *length, struct error *error)
{
    size_t end = 0;
    for (;;) {
        const char *start = source->window.data + source->at;
        size_t left = source->window.length - source->at;
        while (end < left && start[end] != '\n' && start[end] != '\r') {
            end++;
        }
        /* The byte after a CR must be in the window, to tell CR from CRLF. */
        if (end + 1 < left || source->ended) {
            bool is_crlf = end < left && start[end] == '\r' && start[end + 1] == '\n';
            *line = left > 0 ? start : NULL;
            *length = end;
            source->at += MIN(end + 1 + is_crlf, left);
            source->line++;
            return true;
        }
        if (!source_extend(source, error)) {
            return false;
        }
    }
}
