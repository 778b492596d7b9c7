/* Lines of a stream that are no SSE field, which every client skips without a word. */
#ifndef WEIR_CONFORMANCE_UNREAD_LINES_H
#define WEIR_CONFORMANCE_UNREAD_LINES_H

#include "lib/client/reply/reply.h"
#include "lib/client/reply/sse.h"
#include "reports/result/check_result.h"

#define UNREAD_LINES_EXPECTED \
    "every line of a stream is a field or a comment; clients skip any other"
#define UNREAD_LINES_USUALLY \
    "a chunk is written without \"data: \" before it, or a log goes to the socket"

struct unread_lines {
    enum verdict
        verdict; /* a failure when part of the reply was lost so, else a warning or a pass */
    const char *summary;
    char *line; /* the start of the worst, which the caller frees; or NULL */
};

/* All zero is a new `parser`. */
void unread_lines_feed(struct sse_parser *parser, const char *bytes, size_t length);

/* Leaves to the validator a body that is no stream at all, and an error outside any event. */
struct unread_lines unread_lines_judge(const struct sse_parser *parser, const struct reply *reply);

#endif
