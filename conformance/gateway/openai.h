/* What the upstream's chat and completions have in common. */
#ifndef WEIR_CONFORMANCE_GATEWAY_OPENAI_H
#define WEIR_CONFORMANCE_GATEWAY_OPENAI_H

#include "conformance/gateway/body.h"

#define OPENAI_ERROR \
    "{\"error\":{\"message\":\"" UPSTREAM_FAILURE "\",\"type\":\"server_error\",\"code\":500}}"

/* `content` is the members of its one choice that hold the text. */
#define OPENAI_REPLY(object, finish, content, rest)                                          \
    "{\"id\":\"weir-1\",\"object\":\"" object "\",\"created\":1,\"model\":\"" UPSTREAM_MODEL \
    "\",\"choices\":[{\"index\":0,\"finish_reason\":" finish "," content "}]" rest "}"

/* It takes the tokens of the answer, and those with the prompt's one. */
#define OPENAI_USAGE ",\"usage\":{\"prompt_tokens\":1,\"completion_tokens\":%d,\"total_tokens\":%d}"

#endif
