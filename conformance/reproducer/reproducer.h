/* A finding, for someone who has no Weir. Neither form holds a secret: they read the key from
 * $WEIR_API_KEY, and the value of a --header such as X-Tenant from $WEIR_HEADER_X_TENANT. */
#ifndef WEIR_CONFORMANCE_REPRODUCER_REPRODUCER_H
#define WEIR_CONFORMANCE_REPRODUCER_REPRODUCER_H

#include "conformance/scenario/scenario.h"
#include "lib/client/target/target.h"

/* One line for a shell; NULL unless the scenario is one short request. The caller frees it. */
char *reproducer_curl(const struct scenario *scenario, const struct target *target);

/* A program that takes the server's URL, and exits with 1 while the fault is there, with 0 when it
 * is not, and with 3 when it cannot tell. The caller frees it. */
char *reproducer_python(const struct scenario *scenario, const struct target *target);

#endif
