#include "bench/workload/dataset.h"

#include "lib/base/random.h"
#include "lib/client/budget.h"

#include <math.h>
#include <string.h>

enum {
    ASCII_BYTES_PER_TOKEN = 4,
    TEXT_COPIES = 4,
    TOKENIZER_BYTES_PER_BYTE = 32,
    /* A read in a new place brings in the pages around it. */
    SCATTERED_READ_BYTES = 4096,
    MAX_TURNS_IN_ALL = 100 * 1000 * 1000,
};

/* The last takes any file that the others do not recognise. */
static const struct dataset_format *const formats[] = {&json_format, &csv_format, &lines_format};

int32_t dataset_measure(const struct dataset *dataset, const char *text)
{
    if (dataset->tokenizer != NULL) {
        struct buffer bytes = {0};
        struct token_list tokens = {0};
        struct error ignored;
        json_append_bytes(&bytes, text);
        bool encoded = tokenizer_encode(dataset->tokenizer, buffer_text(&bytes), bytes.length,
                                        false, &tokens, &ignored);
        free(tokens.items);
        buffer_free(&bytes);
        if (encoded) {
            return (int32_t)tokens.count;
        }
    }
    size_t ascii = 0;
    size_t others = 0;
    for (size_t i = 0, length = strlen(text); i < length; i++) {
        ascii += (unsigned char)text[i] < 0x80;
        others += (unsigned char)text[i] >= 0xC0;
    }
    return (int32_t)(howmany(ascii, ASCII_BYTES_PER_TOKEN) + others);
}

bool dataset_token_count(double value, const char *name, int32_t *count, struct error *error)
{
    if (value != floor(value) || value < 0 || value > DATASET_MAX_TOKENS) {
        return error_set(error, "%s is %.15g, not a whole number of tokens from 0 to %d", name,
                         value, DATASET_MAX_TOKENS);
    }
    *count = (int32_t)value;
    return true;
}

bool dataset_admit(const struct dataset *dataset, size_t bytes, struct error *error)
{
    /* A tokenizer holds several numbers for each byte. */
    size_t growth = bytes * (dataset->tokenizer != NULL ? TOKENIZER_BYTES_PER_BYTE : TEXT_COPIES) +
                    sizeof(struct dataset_row) + sizeof(struct dataset_turn);
    if (dataset->turns.count >= MAX_TURNS_IN_ALL || dataset->blocks.count > INT32_MAX) {
        return error_set(error, "the limit is %d rows", MAX_TURNS_IN_ALL);
    }
    return budget_admit(growth) || budget_refuse(error) ||
           error_wrap(error, "the dataset is too large, so use a part of it");
}

size_t dataset_keep_text(struct dataset *dataset, const char *text)
{
    size_t size = strlen(text) + 1;
    memcpy(LARGE_EXTEND(&dataset->texts, size), text, size);
    return dataset->texts.count - size + 1;
}

const char *dataset_text(const struct dataset *dataset, size_t place)
{
    if (place == 0) {
        return NULL;
    }
    const char *text = &dataset->texts.items[place - 1];
    large_note_use(dataset->texts.file, strlen(text) + SCATTERED_READ_BYTES);
    return text;
}

struct dataset_row *dataset_add_row(struct dataset *dataset, int64_t line)
{
    struct dataset_row *row = LARGE_ADD(&dataset->rows);
    *row = (struct dataset_row){.line = dataset->first_line + line,
                                .first_turn = (uint32_t)dataset->turns.count,
                                .first_block = (uint32_t)dataset->blocks.count,
                                .model = TARGET_MODEL};
    return row;
}

struct dataset_row *dataset_last_row(const struct dataset *dataset)
{
    return &dataset->rows.items[dataset->rows.count - 1];
}

struct dataset_turn *dataset_add_turn(struct dataset *dataset, const char *text)
{
    dataset_last_row(dataset)->turn_count++;
    struct dataset_turn *turn = LARGE_ADD(&dataset->turns);
    *turn = (struct dataset_turn){0};
    if (text != NULL) {
        turn->text = dataset_keep_text(dataset, text);
        turn->input_tokens = dataset_measure(dataset, text);
    }
    return turn;
}

void dataset_leave_out(struct dataset *dataset, int64_t line, const char *why)
{
    if (dataset->rows_left_out++ == 0) {
        char *place = dataset_short_place(dataset, dataset->first_line + line);
        dataset->first_left_out = text_format("%s %s", place, why);
        free(place);
    }
}

bool dataset_add_lengths(struct dataset *dataset, int64_t line, const int64_t *at_ns,
                         int32_t input_tokens, int32_t output_tokens, struct error *error)
{
    if (dataset->rows.count > 0 && (dataset->is_trace || dataset->is_log) != (at_ns != NULL)) {
        return error_set(error, "some rows have a timestamp and some do not");
    }
    /* BurstGPT records a failed request so. */
    if (input_tokens == 0 || output_tokens == 0) {
        dataset_leave_out(dataset, line, "has a length of 0");
        return true;
    }
    dataset->is_trace = at_ns != NULL;
    dataset_add_row(dataset, line)->at_ns = at_ns != NULL ? *at_ns : 0;
    *dataset_add_turn(dataset, NULL) = (struct dataset_turn){
        0, input_tokens, output_tokens, .holds_length = true, .is_filler = true};
    return true;
}

static int compare_arrivals(const void *left_row, const void *right_row)
{
    const struct dataset_row *left = left_row;
    const struct dataset_row *right = right_row;
    if (left->at_ns != right->at_ns) {
        return left->at_ns < right->at_ns ? -1 : 1;
    }
    return left->first_turn < right->first_turn ? -1 : 1;
}

static void sort_by_arrival(struct dataset *dataset)
{
    for (size_t i = 1; i < dataset->rows.count; i++) {
        if (LARGE_AT(&dataset->rows, i)->at_ns < dataset->rows.items[i - 1].at_ns) {
            LARGE_SORT(&dataset->rows, compare_arrivals);
            return;
        }
    }
}

static bool read_rows(struct dataset *dataset, struct source *source, const char *path,
                      struct error *error)
{
    char *name = text_copy(path);
    char *extension = strrchr(name, '.');
    if (extension != NULL && strcasecmp(extension, ".gz") == 0) {
        *extension = '\0';
        extension = strrchr(name, '.');
    }
    size_t format = 0;
    while (format + 1 < COUNT_OF(formats) &&
           !formats[format]->recognizes(extension != NULL ? extension : "",
                                        source->window.data + source->at)) {
        format++;
    }
    free(name);
    return formats[format]->read(dataset, source, error);
}

static bool load_file(struct dataset *dataset, size_t index, struct error *error)
{
    const char *path = dataset->files.items[index];
    dataset->first_line = (int64_t)index * LINES_PER_FILE;
    dataset->in_table = false;
    struct source source;
    bool loaded = source_open(&source, path, error) && read_rows(dataset, &source, path, error);
    if (!loaded && source.row_line > 0) {
        char *place = dataset_place(dataset, dataset->first_line + source.row_line);
        error_prepend(error, "%s", place);
        free(place);
    } else if (!loaded) {
        error_prepend(error, "cannot read %s", path);
    }
    uint64_t hash = XXH3_64bits_digest(source.hash);
    dataset->hash = index == 0 ? hash : random_hash(dataset->hash, hash);
    source_close(&source);
    return loaded;
}

bool dataset_load(struct dataset *dataset, const char *path, struct error *error)
{
    bool loaded = dataset_list_files(path, &dataset->files, &dataset->files_left_out, error);
    for (size_t i = 0; loaded && i < dataset->files.count; i++) {
        loaded = load_file(dataset, i, error);
    }
    if (!loaded) {
        return false;
    }
    if (dataset->rows.count == 0) {
        return error_set(error, "%s has no rows to send%s%s", path,
                         dataset->first_left_out != NULL ? ": " : "",
                         dataset->first_left_out != NULL ? dataset->first_left_out : "");
    }
    dataset_settle_times(dataset);
    if (dataset->is_trace) {
        sort_by_arrival(dataset);
    }
    return true;
}

void dataset_free(struct dataset *dataset)
{
    for (size_t i = 0; i < dataset->members.count; i++) {
        free(dataset->members.items[i].name);
    }
    free(dataset->members.items);
    LARGE_FREE(&dataset->rows);
    LARGE_FREE(&dataset->turns);
    LARGE_FREE(&dataset->blocks);
    LARGE_FREE(&dataset->texts);
    text_list_free(&dataset->files);
    text_list_free(&dataset->files_left_out);
    text_list_free(&dataset->models);
    free(dataset->time_problem);
    free(dataset->first_left_out);
}
