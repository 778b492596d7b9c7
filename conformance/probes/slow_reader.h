/* A client that stops reading a long stream, and later reads the rest. */
#ifndef WEIR_CONFORMANCE_PROBES_SLOW_READER_H
#define WEIR_CONFORMANCE_PROBES_SLOW_READER_H

#include "conformance/probes/probe.h"

struct slow_reader {
    const struct record *record;
    int64_t answer_ns; /* that the whole answer takes to make */
    int64_t resume_ns; /* by when it has surely been made, unless the server was held back */
};

/* A long answer, with as many bytes to a token as the target gives. */
struct ask slow_reader_ask(struct check_context *check);

/* Returns once the reader has stopped. */
struct slow_reader slow_reader_start(struct check_context *check, struct ask ask);

/* Waits until it is time to, and reads to the end. */
void slow_reader_finish(struct check_context *check, const struct slow_reader *reader);

#endif
