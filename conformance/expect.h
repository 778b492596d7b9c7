/* Judges that several checks share. Each reports on the check that it is given. */
#ifndef WEIR_CONFORMANCE_EXPECT_H
#define WEIR_CONFORMANCE_EXPECT_H

#include "conformance/probe.h"

/* The reply came to its end, or the request was refused for load. What the reply holds is for other
 * checks to judge. */
bool probe_finished(const struct probe *probe);

/* It was ended with an error that says that the KV cache is full, as llama.cpp does on purpose. */
bool probe_met_full_cache(const struct probe *probe);

/* A stream that broke off says nothing of this check's stimulus, if stream/ has already failed for
 * one that broke off alone. Then the check is inconclusive, and this returns true. */
bool excuse_broken_stream(struct check_context *check, const struct probe *probe);

/* Waits for the batch. Fails unless each of its requests, described by `what`, finished. Returns
 * how many did not. */
size_t expect_finished(struct check_context *check, const struct batch *batch, const char *what);

/* Only generation proves life: a wedged server keeps answering /health. Asks for a token on a new
 * connection, and stops the run if none comes. */
void expect_target_alive(struct check_context *check);

/* Reports each of the validator's `findings` that the reply has, or with 0, each that is fatal. */
void expect_no_findings(struct check_context *check, const struct probe *probe, uint64_t findings);

/* A `watch` for a check that only answers for its findings, in streams or in any reply. A reply
 * with no content is judged, but does not count as a case in which the rule held. */
bool watch_stream_findings(struct check_context *check, const struct probe *probe);
bool watch_findings(struct check_context *check, const struct probe *probe);

/* Makes the run invalid if most answers of this check were empty, since they test nothing. */
void expect_content(struct check_context *check);

/* Adds what /health says now to the latest report. */
void observe_health(struct check_context *check);

/* Shows the requests that have ended to the checks that watch. */
void probes_watch(struct check_context *check);

/* The same, and then frees every probe. */
void probes_retire(struct check_context *check);

#endif
