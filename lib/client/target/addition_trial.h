/* Finds out whether requests fail over a member that Weir added. A probe cannot always tell:
 * ignore_eos, for one, breaks some servers only once an answer is past its natural end. */
#ifndef WEIR_CLIENT_ADDITION_TRIAL_H
#define WEIR_CLIENT_ADDITION_TRIAL_H

#include "lib/client/target/target.h"

struct failed_request {
    struct encoded_request request;
    enum outcome outcome;
};

/* Sends the request again, at most `max_open` at once (0 is any number), with and without each
 * addition. If it fails with one and never without, returns a sentence that names the member and
 * the remedy, for the caller to free; else NULL. */
char *addition_trial_run(const struct target *target, const struct failed_request *failed,
                         int64_t max_open);

#endif
