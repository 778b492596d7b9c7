/* What the server has to tell a client, in no API's words. A reply, streamed or plain, is
 *
 *     [START] [CHOICE... (TEXT | REASONING | TOOL_CALL | TOOL_ARGUMENTS | LOGPROBS | FINISH)...]
 *     ([USAGE] DONE | ERROR | WHOLE_REPLY) END
 *
 * Everything that an event points to is valid only during the call that passes it. */
#ifndef WEIR_DIALECTS_EVENT_H
#define WEIR_DIALECTS_EVENT_H

#include "server/dialects/values.h"
#include "server/request/request.h"

enum reply_event_kind {
    EVENT_START,  /* the reply is a stream, and its headers go out */
    EVENT_CHOICE, /* one for each choice of a stream, all at once and in order */
    EVENT_TEXT,
    EVENT_REASONING,
    EVENT_TOOL_CALL, /* its name, with any start on its arguments */
    EVENT_TOOL_ARGUMENTS,
    EVENT_LOGPROBS, /* of a long run of tokens that gave no other event */
    EVENT_FINISH,   /* of one choice */
    EVENT_USAGE,    /* of a stream that asked for it */
    EVENT_DONE,     /* all went well */
    EVENT_ERROR,
    EVENT_WHOLE_REPLY, /* JSON that needed no generation */
    EVENT_END,

    /* For a dialect with items or blocks, parts.c puts these around each run of one kind. */
    EVENT_PART_START,
    EVENT_PART_END,
};

enum finish_reason {
    FINISH_STOP_TOKEN,
    FINISH_STOP_STRING,
    FINISH_TOOL_CALLS,
    FINISH_CAP,
    FINISH_CONTEXT,
};

static inline bool finish_is_at_length(enum finish_reason reason)
{
    return reason == FINISH_CAP || reason == FINISH_CONTEXT;
}

enum part_kind {
    PART_TEXT,
    PART_REASONING,
    PART_TOOL_CALL,
};

struct usage {
    int64_t prompt_tokens; /* each prompt once, however many choices it has */
    int64_t cached_tokens; /* among those */
    int64_t completion_tokens;
    int64_t reasoning_tokens; /* among those, of the choices that have finished */
    int64_t total_tokens;
};

struct reply_event {
    enum reply_event_kind kind;

    /* What it belongs to, each counted from 0, and the index that the client is told. */
    int32_t choice;
    int32_t choice_index;
    int32_t call;
    int32_t call_index;
    int32_t part;
    int32_t part_index;
    enum part_kind part_kind;

    enum finish_reason finish; /* also on the end of the last part */
    int32_t logprob_count;
    /* Of the tokens since the choice's last event: for each its own, and then the likeliest. */
    const struct token_logprob *logprobs;
    /* A delta, the whole of a part at its end, or the stop string at the finish. */
    struct slice text;
    struct slice name;         /* of a tool */
    const struct usage *usage; /* so far, if the client is to be told */
    union {
        const char *content_type;      /* START */
        const char *role;              /* CHOICE and FINISH, or NULL for the assistant */
        const struct problem *problem; /* ERROR */
        struct buffer *json;           /* WHOLE_REPLY; the encoder takes its bytes */
    };
    const float *embedding; /* FINISH */
};

#endif
