/* The columns of a table of prompts that become a row's members, and the types of their cells. */
#ifndef WEIR_WORKLOAD_CSV_COLUMNS_H
#define WEIR_WORKLOAD_CSV_COLUMNS_H

#include "bench/workload/dataset.h"

struct csv_column {
    char *name;      /* of the member; "" for a column that makes none */
    int64_t numbers; /* and truth values */
    int64_t texts;
    int64_t first_text_line;
};

/* All zero to begin with. */
struct csv_columns {
    ARRAY_OF(struct csv_column) all;
};

void csv_columns_add(struct csv_columns *columns, const char *heading, size_t length);
void csv_columns_free(struct csv_columns *columns);

/* Adds a cell to `row`, as the member that its column makes. */
void csv_columns_take(struct csv_columns *columns, size_t position, const char *text, size_t length,
                      int64_t line, cJSON *row);

/* Fails, and sets `*line`, over text in a column of numbers that is sent. A server would refuse it,
 * and be blamed for the file. */
bool csv_columns_check(const struct csv_columns *columns, const struct dataset *dataset,
                       int64_t *line, struct error *error);

#endif
