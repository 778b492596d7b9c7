#include "lib/client/reply/outcome.h"

#include "lib/base/http_status.h"
#include "lib/base/text.h"
#include "lib/client/dialects/dialect.h"

static const char *const names[OUTCOME_COUNT] = {
    [OUTCOME_OK] = "ok",
    [OUTCOME_CANCELLED] = "cancelled",
    [OUTCOME_REJECTED] = "rejected",
    [OUTCOME_HTTP_ERROR] = "http_error",
    [OUTCOME_STREAM_ERROR] = "stream_error",
    [OUTCOME_TRUNCATED] = "truncated",
    [OUTCOME_MALFORMED] = "malformed",
    [OUTCOME_HANG] = "hang",
    [OUTCOME_CONNECTION_ERROR] = "connection_error",
    [OUTCOME_UNFULFILLED] = "unfulfilled",
};

const char *outcome_name(enum outcome outcome)
{
    return names[outcome];
}

bool outcome_parse(const char *name, enum outcome *outcome)
{
    for (int i = 0; i < OUTCOME_COUNT; i++) {
        if (text_equal(name, names[i])) {
            *outcome = (enum outcome)i;
            return true;
        }
    }
    return false;
}

enum outcome outcome_of_refusal(const struct dialect *dialect, int http_status)
{
    bool is_busy = http_status == HTTP_STATUS_TOO_MANY || http_status == HTTP_STATUS_UNAVAILABLE;
    for (size_t i = 0; dialects[i] != NULL; i++) {
        is_busy |= (dialect != NULL ? dialect : dialects[i])->overloaded_status == http_status;
    }
    return is_busy ? OUTCOME_REJECTED : OUTCOME_HTTP_ERROR;
}

bool outcome_is_failure(enum outcome outcome)
{
    return outcome != OUTCOME_OK && outcome != OUTCOME_CANCELLED;
}
