/* The message in a server's error, whichever of the usual shapes it has. */
#ifndef WEIR_CLIENT_ERROR_BODY_H
#define WEIR_CLIENT_ERROR_BODY_H

#include "lib/base/json.h"

/* Whether a payload that came with status 200 is an error all the same. */
bool error_body_recognizes(const cJSON *payload);

/* Appends the message alone, on one short line: the rest of an error may repeat the prompt. A body
 * that is not JSON gives its start, less any markup. */
void error_body_append_message(struct buffer *out, const char *body, size_t length);

#endif
