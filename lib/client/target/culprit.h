/* Finds out whether requests fail over a member that Weir added. A probe cannot always tell:
 * ignore_eos, for one, breaks some servers only once an answer is past its natural end. */
#ifndef WEIR_CLIENT_CULPRIT_H
#define WEIR_CLIENT_CULPRIT_H

#include "lib/client/target/target.h"

struct failed_request {
    const struct dialect *dialect;
    char *body;
    unsigned additions; /* as profile_additions_in gave them */
    enum outcome outcome;
};

/* Sends the request again, at most `most_open` at once (0 is any number), with and without each
 * addition. If it fails with one and never without, returns a sentence that names the member and
 * the remedy, for the caller to free; else NULL. */
char *culprit_find(const struct target *target, const struct failed_request *failed,
                   int64_t most_open);

#endif
