/* What a reply says, whatever its dialect. An event is valid only during the call that gives it. */
#ifndef WEIR_CLIENT_EVENT_H
#define WEIR_CLIENT_EVENT_H

#include "lib/base/json.h"

/* A count that the server did not give is -1. */
struct usage {
    int64_t input;
    int64_t output;
    int64_t total;
    int64_t cached;
    int64_t reasoning;
};

enum finish {
    FINISH_NONE,
    FINISH_STOP,   /* by itself, or at a stop string */
    FINISH_LENGTH, /* at the cap, or the end of the context */
    FINISH_TOOL_CALLS,
    FINISH_FILTERED, /* by a content filter, or the model's refusal */
    FINISH_ERROR,
    FINISH_OTHER,
};

enum reply_event_kind {
    EVENT_TEXT,
    EVENT_REASONING,
    EVENT_TOOL, /* `text` is a piece of the arguments, and may be empty */
    EVENT_EMBEDDING,
    EVENT_FINISH, /* `text` is the API's word for the reason */
    EVENT_USAGE,
    EVENT_ERROR, /* `text` is the message */
    EVENT_TOKEN, /* one that was generated, with its logprob; only if the expectation wants them */
    EVENT_ALTERNATIVE, /* to the token before */
};

struct reply_event {
    enum reply_event_kind kind;
    int64_t time_ns;  /* when its bytes were read, before any parsing */
    int64_t chunk;    /* which SSE event it came in, from 0 */
    int32_t index;    /* of the choice or the embedding */
    bool has_gap;     /* it is its choice's first content in this chunk, but not the first of all */
    int64_t gap_ns;   /* since that choice's content before */
    const char *text; /* a string of a JSON tree, as in lib/base/json.h */
    size_t length;    /* of `text`; for an embedding, its dimensions */
    int32_t tool_index;    /* EVENT_TOOL */
    const char *tool_id;   /* EVENT_TOOL, or NULL */
    const char *tool_name; /* EVENT_TOOL, or NULL */
    enum finish finish;    /* EVENT_FINISH */
    struct usage usage;    /* EVENT_USAGE */
    double logprob;        /* EVENT_TOKEN and EVENT_ALTERNATIVE; NAN where it is no number */
    int64_t token_id;      /* likewise; -1 where it is not given */
    const cJSON *source;   /* the choice or embedding that it came from, for logprobs and such */
    const cJSON *payload;  /* the whole chunk or body; NULL for an error that is not JSON */
};

#endif
