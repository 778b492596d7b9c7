/* A response that was saved to a file: a stream or a plain reply, after any headers that curl -i
 * printed. */
#ifndef WEIR_CONFORMANCE_RECORDING_H
#define WEIR_CONFORMANCE_RECORDING_H

#include "lib/client/reply/reply.h"

#include <stdio.h>

struct recording {
    int http_status;    /* of the last response in it; 0 without headers */
    char *content_type; /* or NULL */
    char *refusal;      /* what the body says, where the status is not 2xx; else NULL */

    /* Otherwise. */
    struct reply *reply;
    bool is_plain;
    bool is_of_unknown_api; /* it holds JSON objects, of no dialect and with no error */
    bool has_answer;        /* a choice or an embedding came */
    bool has_tools;
    bool was_refused; /* its only word is an error that blames the request */
};

/* Reads `input` to its end. `dialect` may be NULL. Fails when it cannot be read, or is empty. Free
 * the recording either way. */
bool recording_read(struct recording *recording, FILE *input, const struct dialect *dialect,
                    struct error *error);
void recording_free(struct recording *recording);

/* Whether the headers leave no doubt that it is, or is not, text/event-stream. */
bool recording_is_labelled(const struct recording *recording, bool as_stream);

#endif
