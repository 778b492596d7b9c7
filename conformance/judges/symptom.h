/* Kinds of trouble that several checks can run into. A report names its symptom, and blame.c then
 * decides which check answers for it. */
#ifndef WEIR_CONFORMANCE_JUDGES_SYMPTOM_H
#define WEIR_CONFORMANCE_JUDGES_SYMPTOM_H

#include <stdbool.h>

struct record;

enum symptom {
    SYMPTOM_OWN, /* none of the others: only this rule can be at fault */
    SYMPTOM_HANG,
    SYMPTOM_LEFT_OPEN, /* the body, after the last event */
    SYMPTOM_FAILED,    /* an error status, a lost connection, or a plain reply with no answer */
    SYMPTOM_TRUNCATED, /* a stream */
    SYMPTOM_ERROR_EVENT,
    SYMPTOM_MALFORMED,
    SYMPTOM_WRONG_INDEX,
    SYMPTOM_WRONG_TEXT,
    SYMPTOM_TOO_LONG,
    SYMPTOM_DISAGREES, /* with the reference */
    SYMPTOM_COUNT,
};

/* As part of a finding's id; NULL for SYMPTOM_OWN. */
const char *symptom_name(enum symptom symptom);

/* What went wrong with a valid request; SYMPTOM_OWN if nothing did. A 429 or 503 is nothing. */
enum symptom record_symptom(const struct record *record);

/* The reply came to its end, whatever it held, or the request was rejected or dropped. */
bool record_finished(const struct record *record);

/* When it ended, enough tokens were in flight to fill a small KV cache. */
bool record_was_under_pressure(const struct record *record);

/* It was ended with a readable error, to all appearances because the KV cache was full, as
 * llama.cpp does on purpose. */
bool record_met_full_cache(const struct record *record);

#endif
