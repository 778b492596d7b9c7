/* A command's options, over argp. Each is declared once, with the variable that it sets and its
 * help. The variable's value beforehand is the default. --help adds it, unless it is NULL, a time
 * of 0 or a number that the option would refuse, or the help has a "(default" of its own. Two
 * values for an option that holds one are wrong usage. Every command has --config. */
#ifndef WEIR_CLI_OPTIONS_H
#define WEIR_CLI_OPTIONS_H

#include "lib/base/error.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

#include <stdint.h>

struct command_help {
    const char *name;      /* "bench" */
    const char *arguments; /* "URL" */
    const char *example;   /* a whole command; --help starts with it */
    const char *summary;
};

struct options;
struct options *options_create(const struct command_help *help);
void options_destroy(struct options *options);

/* Starts a group in --help. */
void options_heading(struct options *options, const char *heading);

void options_flag(struct options *options, const char *name, bool *value, const char *help);
void options_text(struct options *options, const char *name, const char *value_name,
                  const char **value, const char *help);
/* May be given many times. */
void options_texts(struct options *options, const char *name, const char *value_name,
                   struct text_list *values, const char *help);
void options_int32(struct options *options, const char *name, int32_t min, int32_t max,
                   int32_t *value, const char *help);
void options_int64(struct options *options, const char *name, int64_t min, int64_t max,
                   int64_t *value, const char *help);
void options_number(struct options *options, const char *name, const char *value_name, double min,
                    double max, double *value, const char *help);
void options_fraction(struct options *options, const char *name, double *value, const char *help);
void options_duration(struct options *options, const char *name, int64_t *value_ns,
                      const char *help);

typedef bool (*option_parser)(const char *text, void *value, struct error *error);
void options_custom(struct options *options, const char *name, const char *value_name,
                    option_parser parse, void *value, const char *help);

/* For a parser that replaces its value, where the other's may add to it. */
void options_custom_once(struct options *options, const char *name, const char *value_name,
                         option_parser parse, void *value, const char *help);

/* Gives an option that was declared before another meaning, in which it may be repeated. Its values
 * on the command line still replace those in a --config file. */
void options_redeclare(struct options *options, const char *name, const char *value_name,
                       option_parser parse, void *value, const char *help);

/* Adds to the help of the option that was declared last. */
PRINTF_LIKE(2, 3) void options_extend_help(struct options *options, const char *format, ...);

/* Appends a value, as one word of a shell. */
typedef void (*option_writer)(struct buffer *line, const char *text, const void *value);

/* How options_append_given writes the option that was declared last. NULL leaves it out. */
void options_write_with(struct options *options, option_writer write);

/* `argv[0]` is the command's name. False means that the command should return `*status` now: help
 * was shown, or a usage error was reported. */
bool options_parse(struct options *options, int argc, char **argv, enum status *status);

/* After parsing: the arguments that are not options, and whether an option was given. */
const struct text_list *options_arguments(const struct options *options);
bool options_given(const struct options *options, const char *name);
const char *options_config_path(const struct options *options); /* or NULL */

/* An option that was given, of those declared from `first` on and before `end`; or NULL. */
const char *options_given_between(const struct options *options, const char *first,
                                  const char *end);

/* Appends the options that were given, for a command line that does the same again. */
void options_append_given(const struct options *options, struct buffer *line);

/* Reports a usage error, with a pointer to --help, and returns STATUS_USAGE. */
PRINTF_LIKE(2, 3)
enum status options_refuse(const struct options *options, const char *format, ...);

#endif
