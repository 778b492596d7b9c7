/* From a check's ask to the client's typed request, and its bytes. */
#ifndef WEIR_CONFORMANCE_PROBES_ENCODE_H
#define WEIR_CONFORMANCE_PROBES_ENCODE_H

#include "conformance/judges/ask.h"
#include "lib/base/random.h"

/* The target's dialect must be able to carry its options. `random` draws the filler. */
void encode_ask(const struct target *target, const struct ask *ask, struct random *random,
                struct encoded_request *encoded);

/* The caller frees it. */
char *encode_url(const struct target *target, const struct ask *ask);

#endif
