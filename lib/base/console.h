/* Messages and progress on stderr, from any thread. Each is one line, and is made printable, so
 * that text from a server or a file cannot act on the terminal. The process's secrets are removed.
 */
#ifndef WEIR_BASE_CONSOLE_H
#define WEIR_BASE_CONSOLE_H

#include "lib/base/macros.h"

#include <stdbool.h>
#include <stdio.h>

PRINTF_LIKE(1, 2) void console_line(const char *format, ...);

/* The same, after "weir: ". */
PRINTF_LIKE(1, 2) void console_error(const char *format, ...);

/* Rewrites one line on a terminal, and prints a line every few seconds elsewhere. It keeps its own
 * pace, so call it as often as is handy. */
PRINTF_LIKE(1, 2) void console_progress(const char *format, ...);
void console_progress_end(void);

/* The same with several lines, which are joined into one where there is no terminal. */
void console_progress_lines(const char *const *lines, size_t count);
bool console_progress_is_due(void);

/* Whether `stream` is a terminal that shows colour, and NO_COLOR is not set. */
bool console_wants_color(FILE *stream);

#endif
