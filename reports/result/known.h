/* The failures that a --known file lists. They are shown, and do not fail a result. */
#ifndef WEIR_REPORTS_KNOWN_H
#define WEIR_REPORTS_KNOWN_H

#include "reports/result/result.h"

/* All zero is none. */
struct known {
    struct text_list ids;
};

/* For options_custom: adds the ids in the file at `path` to a `struct known`. */
bool known_parse_option(const char *path, void *known, struct error *error);

/* Marks the entries that are listed, and records which of the listed were not seen. */
void known_apply(const struct known *known, struct result *result);
void known_free(struct known *known);

#endif
