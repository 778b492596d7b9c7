/* Plain text, with a prompt on each line. */
#include "bench/workload/dataset.h"
#include "lib/base/utf8.h"

#include <ctype.h>
#include <string.h>

static bool read_lines(struct dataset *dataset, struct source *source, struct error *error)
{
    dataset->format = "lines";
    if (dataset->prompt_field != NULL) {
        return error_set(error, "it is plain text, which has no field for --prompt-field to name");
    }
    for (;;) {
        const char *line = NULL;
        size_t length = 0;
        source->row_line = source->line;
        if (!source_line(source, &line, &length, error)) {
            return false;
        }
        if (line == NULL) {
            return true;
        }
        while (length > 0 && isspace((unsigned char)line[length - 1])) {
            length--;
        }
        if (utf8_valid_prefix(line, length) < length || memchr(line, '\0', length) != NULL) {
            return error_set(error, "it is not UTF-8 text; save it as UTF-8");
        }
        if (!dataset_admit(dataset, length, error)) {
            return false;
        }
        if (length > 0) {
            char *text = text_copy_bytes(line, length);
            dataset_add_row(dataset, source->row_line);
            dataset_add_turn(dataset, text);
            dataset_take_log(dataset, NULL, NULL, error);
            free(text);
        }
    }
}

const struct dataset_format lines_format = {.read = read_lines};
