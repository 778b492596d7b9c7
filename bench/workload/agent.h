/* The tools of a made-up agent, and its calls. */
#ifndef WEIR_WORKLOAD_AGENT_H
#define WEIR_WORKLOAD_AGENT_H

#include "lib/client/request/request.h"

enum {
    AGENT_TOOL_COUNT = 3,
    AGENT_CALL_ID_LENGTH = 9, /* letters and digits; Mistral's templates take no other */
};

extern const struct request_tool agent_tools[AGENT_TOOL_COUNT];

/* A call of one of those. `id` has room for an id and its NUL, and is the call's. */
struct request_call agent_make_up_call(uint64_t seed, char *id);

#endif
