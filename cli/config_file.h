/* A --config file: one option to a line, as "--rate 20", "rate 20", "rate=20" or "rate: 20". A
 * value is the rest of its line, less any quotes around it. */
#ifndef WEIR_CLI_CONFIG_FILE_H
#define WEIR_CLI_CONFIG_FILE_H

#include "lib/base/error.h"
#include "lib/base/memory.h"

struct config_line {
    int number;
    char *name;  /* without its dashes; NULL for an argument, such as a URL */
    char *value; /* NULL if the line has none */
};

struct config_file {
    ARRAY_OF(struct config_line) lines;
};

/* `config` is all zero to begin with. Free it even after a failure. */
bool config_file_read(const char *path, struct config_file *config, struct error *error);
void config_file_free(struct config_file *config);

#endif
