/* A server's own count of its load, read from its Prometheus page. */
#ifndef WEIR_CLIENT_GAUGES_H
#define WEIR_CLIENT_GAUGES_H

#include "lib/client/target/target.h"

/* NAN for one that the page lacks. */
struct gauges {
    double running;
    double waiting;
    double kv_usage; /* 0 to 1 */
};

/* Knows the names that vLLM, SGLang, llama.cpp, LMDeploy and TGI use. False when the page has none.
 */
bool gauges_parse(const char *page, struct gauges *gauges);

/* Where the target's page would be. The caller frees it. */
char *gauges_url(const struct target *target);

#endif
