/* From a check's ask to the client's typed request, and its bytes. */
#ifndef WEIR_CONFORMANCE_PROBES_ENCODE_H
#define WEIR_CONFORMANCE_PROBES_ENCODE_H

#include "conformance/judges/ask.h"

/* The target's dialect must be able to carry its options. */
void encode_ask(const struct target *target, const struct ask *ask,
                struct encoded_request *encoded);

/* The caller frees it. */
char *encode_url(const struct target *target, const struct ask *ask);

#endif
