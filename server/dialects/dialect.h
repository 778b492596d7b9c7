/* A dialect is one API's way to spell a reply. An endpoint adds how its requests are read. Replies
 * are written straight as text, because a streamed event is the server's hot path. */
#ifndef WEIR_DIALECTS_DIALECT_H
#define WEIR_DIALECTS_DIALECT_H

#include "server/dialects/encoder.h"
#include "server/request/reader.h"

/* What a dialect can say, and so which faults have a meaning in it. */
enum dialect_feature {
    HAS_STREAMS = 1 << 0, /* of text */
    HAS_EMBEDDINGS = 1 << 1,
    HAS_FINISH_REASONS = 1 << 2,
    HAS_USAGE = 1 << 3, /* with generated tokens */
    HAS_TOOLS = 1 << 4,
    HAS_REASONING = 1 << 5,
    HAS_ERROR_CODES = 1 << 6,
    HAS_UNNAMED_EVENTS = 1 << 7,
    HAS_CHOICES = 1 << 8, /* chunks that hold a list of choices, and then [DONE] */
    HAS_ROLES = 1 << 9,   /* each choice has a message or a delta, with its role */
    HAS_ITEMS = 1 << 10,  /* parts whose end repeats their text, in numbered events */
    HAS_BLOCKS = 1 << 11, /* parts that repeat nothing, and a last event after the finish */
    HAS_PARTS = HAS_ITEMS | HAS_BLOCKS,
};

struct logprob_form {
    const char *lists[MAX_LOGPROB_LISTS];
    /* Adds one token's entries to the choice's lists. */
    void (*add_token)(const struct encoder *encoder, struct choice_output *choice,
                      const struct token_logprob *entries);
};

struct dialect {
    const char *name; /* as in --api */
    unsigned features;
    bool late_headers; /* a stream's headers wait for its first token */
    void (*write_error)(struct buffer *out, const struct problem *problem);
    void (*write_opening)(struct buffer *out, const struct encoder *encoder); /* or NULL */

    /* Each takes the events from CHOICE to DONE. `stream` also takes ERROR. */
    void (*stream)(struct encoder *encoder, const struct reply_event *event);
    void (*gather)(struct encoder *encoder, const struct reply_event *event);

    /* For choices.c, whose plain reply is the opening, the choices with commas between, and the
     * closing. */
    const struct logprob_form *logprobs;
    bool prompt_details_once; /* beside the choices, and not in each of them */
    void (*write_choice)(struct buffer *out, const struct encoder *encoder,
                         struct choice_output *choice, const struct reply_event *finish);
    void (*write_closing)(struct buffer *out, const struct usage *usage);
};

struct endpoint {
    const struct dialect *dialect;
    request_reader read;
    bool always_streams; /* whatever the body says */
};

extern const struct endpoint chat_endpoint;
extern const struct endpoint completions_endpoint;
extern const struct endpoint responses_endpoint;
extern const struct endpoint messages_endpoint;
extern const struct endpoint count_tokens_endpoint;
extern const struct endpoint embeddings_endpoint;
extern const struct endpoint triton_endpoint;
extern const struct endpoint triton_stream_endpoint;
extern const struct endpoint tokenize_endpoint;
extern const struct endpoint detokenize_endpoint;

/* Those that --api names. NULL past the last. */
const struct dialect *served_dialect_at(size_t index);

#endif
