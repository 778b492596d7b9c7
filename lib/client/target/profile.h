/* Which features a target takes, for every command. Each is learnt by itself, so a refusal costs
 * only that one. What the user gave, in a dataset or --extra-body, is never touched. */
#ifndef WEIR_CLIENT_PROFILE_H
#define WEIR_CLIENT_PROFILE_H

#include "lib/base/text.h"
#include "lib/client/request/request.h"

struct call;

enum {
    PROFILE_USUAL_MIN_CAP = 16 /* of the hosted APIs that have one */
};

/* All zero takes everything. */
struct profile {
    unsigned refused;     /* a bit for each feature */
    bool counts_prompts;  /* its usage was seen to follow the length of a prompt */
    bool omits_cached;    /* that count leaves out what a cache held, and does not say so */
    int64_t lone_wait_ns; /* the least that a brief answer took to start; 0 if not known */
};

/* The features that the target refuses and that `dialect` could have sent. */
unsigned profile_refused(const struct target *target, const struct dialect *dialect);

/* Whether the target's API can express the feature, and the target is not known to refuse it. */
bool target_takes(const struct target *target, enum feature feature);

/* Adds a sentence about each refused addition that bears on a result. `who` is its subject. */
void profile_explain(const struct target *target, const char *who, struct text_list *notes);

struct probe_result {
    enum outcome outcome;
    int http_status;
    bool has_content;
    bool stopped_early; /* by itself, before its cap */
    struct usage usage; /* all -1 unless it was ok */
    int64_t wait_ns; /* for its first token, if it streamed too few for a buffer to delay that; else
                        0 */
};

/* Of a call that has ended. */
struct probe_result profile_result_of(const struct call *call, const struct encoded_request *sent);

/* For a caller that keeps its own record of requests, or its own deadlines. `send` returns once the
 * request has ended, and should try again after a failure that may pass. */
struct profile_sender {
    struct probe_result (*send)(void *context, const struct encoded_request *request);
    void *context;
};

/* Sends one small request, which the target's dialect must be able to express. Without a `sender`
 * it has the target's deadlines, and is sent again after a passing failure. */
struct probe_result profile_probe(const struct target *target, const struct request *request,
                                  const struct profile_sender *sender);

/* The same; and if the target objects, finds the features that it objects to, records them in its
 * profile, and gives the result without them. If leaving out all of them does not help, the profile
 * stays as it was. Ask target_takes afterwards. */
struct probe_result profile_negotiate(struct target *target, const struct request *request,
                                      const struct profile_sender *sender);

/* Whether a feature could cause such a failure. */
bool profile_may_explain(enum outcome outcome, int http_status);

#endif
