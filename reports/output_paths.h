/* The files that a command writes. None may fall on an input or on another, and none is left from
 * an earlier run, where a CI job would take it for this one's. A command calls output_begin before
 * it reads or sends anything, and output_deliver with its result. */
#ifndef WEIR_REPORTS_OUTPUT_PATHS_H
#define WEIR_REPORTS_OUTPUT_PATHS_H

#include "lib/base/error.h"

#include <stddef.h>

/* NULL for a format that is not wanted. "-" is stdout, in place of the text. */
struct output_paths {
    const char *json;
    const char *html;
    const char *junit;
    const char *markdown;
    const char *vllm_json;
    const char *records; /* which bench writes itself: see records_file.h */
    unsigned set_aside;  /* a bit for each that output_begin moved */
};

/* Whether every path can be written without harm to the others or to the `inputs`, which are files,
 * folders of .json files, "-" for stdin, or NULL. Changes nothing. */
bool output_check(const struct output_paths *paths, const char *const *inputs, size_t input_count,
                  struct error *error);

/* The same, and then sets aside what the paths hold, so that however the command ends they hold its
 * result or nothing. A failure is wrong usage, and has changed nothing. */
bool output_begin(struct output_paths *paths, const char *const *inputs, size_t input_count,
                  struct error *error);

/* Puts it back, for a usage mistake that shows only once the inputs have been read. */
void output_cancel(struct output_paths *paths);

/* Whether a path stands for stdout. */
bool output_is_standard(const char *path);

#endif
