/* A server's output, made fit to quote. */
#ifndef WEIR_LAUNCH_SERVER_LOG_H
#define WEIR_LAUNCH_SERVER_LOG_H

#include "lib/base/buffer.h"

/* Servers print their settings. This makes secrets of the process out of the keys, tokens and
 * passwords that `command` and the environment give one. */
void server_log_hide_secrets(const char *command);

/* Less secrets, colours, blank lines and what a progress bar wrote over. The first errors among the
 * earlier lines come before them, since a dump of every thread, or a reload, can follow the cause.
 */
void server_log_append_last_lines(struct buffer *out, const char *bytes, size_t length);

#endif
