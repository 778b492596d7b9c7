/* How a request ends. Each ends in exactly one way. */
#ifndef WEIR_CLIENT_OUTCOME_H
#define WEIR_CLIENT_OUTCOME_H

#include <stdbool.h>

struct dialect;

enum outcome {
    OUTCOME_OK,
    OUTCOME_CANCELLED, /* on purpose */
    OUTCOME_REJECTED,  /* 429, 503, or the API's own status for overload */
    OUTCOME_HTTP_ERROR,
    OUTCOME_STREAM_ERROR, /* an error inside a 200 */
    OUTCOME_TRUNCATED,
    OUTCOME_MALFORMED,
    OUTCOME_HANG, /* a deadline passed with no progress */
    OUTCOME_CONNECTION_ERROR,
    OUTCOME_UNFULFILLED, /* well formed, but not the work that was asked for */
    OUTCOME_COUNT,
};

const char *outcome_name(enum outcome outcome);
bool outcome_parse(const char *name, enum outcome *outcome);

/* Of a status that is not 2xx. `dialect` may be NULL for any. */
enum outcome outcome_of_refusal(const struct dialect *dialect, int http_status);

/* Anything but ok and cancelled. */
bool outcome_is_failure(enum outcome outcome);

#endif
