#include "bench/workload/dataset.h"

#include "lib/client/budget.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    ASCII_BYTES_PER_TOKEN = 4,
    TEXT_COPIES = 4,
    TOKENIZER_BYTES_PER_BYTE = 32,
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
    /* A tokenizer holds several numbers for each byte, and an array that is full doubles. */
    size_t growth = bytes * (dataset->tokenizer != NULL ? TOKENIZER_BYTES_PER_BYTE : TEXT_COPIES) +
                    sizeof(struct dataset_row) + sizeof(struct dataset_turn);
    if (dataset->rows.count == dataset->rows.capacity) {
        growth += dataset->rows.count * (sizeof(struct dataset_row) + sizeof(struct dataset_turn));
    }
    if (dataset->turns.count >= MAX_TURNS_IN_ALL) {
        return error_set(error, "the limit is %d rows", MAX_TURNS_IN_ALL);
    }
    return budget_admit(growth) || budget_refuse(error) ||
           error_wrap(error, "the dataset is too large, so use a part of it");
}

struct dataset_row *dataset_add_row(struct dataset *dataset, int64_t line)
{
    struct dataset_row *row = ARRAY_ADD(&dataset->rows);
    *row = (struct dataset_row){.line = line,
                                .first_turn = (uint32_t)dataset->turns.count,
                                .first_block = (uint32_t)dataset->blocks.count};
    return row;
}

struct dataset_turn *dataset_add_turn(struct dataset *dataset, const char *text)
{
    dataset->rows.items[dataset->rows.count - 1].turn_count++;
    struct dataset_turn *turn = ARRAY_ADD(&dataset->turns);
    *turn = (struct dataset_turn){0};
    if (text != NULL) {
        turn->text = memory_copy(text, strlen(text) + 1, 1);
        turn->input_tokens = dataset_measure(dataset, text);
    }
    return turn;
}

void dataset_leave_out(struct dataset *dataset, int64_t line, const char *why)
{
    if (dataset->rows_left_out++ == 0) {
        dataset->first_left_out = text_format("line %" PRId64 " %s", line, why);
    }
}

bool dataset_add_lengths(struct dataset *dataset, int64_t line, const int64_t *at_ns,
                         int32_t input_tokens, int32_t output_tokens, struct error *error)
{
    if (dataset->rows.count > 0 && dataset->is_trace != (at_ns != NULL)) {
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
        NULL, input_tokens, output_tokens, .holds_length = true, .is_filler = true};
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
        if (dataset->rows.items[i].at_ns < dataset->rows.items[i - 1].at_ns) {
            qsort(dataset->rows.items, dataset->rows.count, sizeof(struct dataset_row),
                  compare_arrivals);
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

bool dataset_load(struct dataset *dataset, const char *path, struct error *error)
{
    struct source source;
    bool loaded = source_open(&source, path, error) && read_rows(dataset, &source, path, error);
    if (!loaded && source.row_line > 0) {
        error_prepend(error, "%s, line %" PRId64, path, source.row_line);
    } else if (!loaded) {
        error_prepend(error, "cannot read %s", path);
    } else if (dataset->rows.count == 0) {
        loaded = error_set(error, "%s has no rows to send%s%s", path,
                           dataset->first_left_out != NULL ? ": " : "",
                           dataset->first_left_out != NULL ? dataset->first_left_out : "");
    }
    dataset->hash = XXH3_64bits_digest(source.hash);
    source_close(&source);
    sort_by_arrival(dataset);
    return loaded;
}

void dataset_free(struct dataset *dataset)
{
    for (size_t i = 0; i < dataset->rows.count; i++) {
        free(dataset->rows.items[i].request);
    }
    for (size_t i = 0; i < dataset->turns.count; i++) {
        free(dataset->turns.items[i].text);
    }
    for (size_t i = 0; i < dataset->members.count; i++) {
        free(dataset->members.items[i].name);
    }
    free(dataset->members.items);
    free(dataset->rows.items);
    free(dataset->turns.items);
    free(dataset->blocks.items);
    free(dataset->first_left_out);
}
