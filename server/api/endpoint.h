/* An endpoint: how its requests are read, and how its replies are spelt. Replies are written
 * straight as text, because a streamed chunk is the server's hot path. */
#ifndef WEIR_API_ENDPOINT_H
#define WEIR_API_ENDPOINT_H

#include "server/api/reader.h"

struct usage {
    int64_t prompt_tokens; /* each prompt once, however many choices it has */
    int64_t cached_tokens;
    int64_t completion_tokens;
};

struct reply {
    const struct served_model *model;
    const struct request *request;
    uint64_t id;
    struct buffer opening; /* what each chunk, or the plain reply, starts with */
    struct usage usage;
};

struct tool_call {
    struct buffer name;
    struct buffer arguments;
};

enum {
    MAX_LOGPROB_LISTS = 4
};

/* One sequence's answer so far. */
struct choice {
    int32_t index;
    struct buffer opening; /* of its object in `choices` */
    const float *embedding;
    bool has_output;
    const char *finish_reason;
    /* The items of the lists of logprobs that go with whatever is written next. */
    struct buffer logprobs[MAX_LOGPROB_LISTS];
    int64_t text_offset; /* characters so far */
    /* Gathered only for a plain reply. */
    struct buffer text;
    struct buffer reasoning;
    ARRAY_OF(struct tool_call) tool_calls;
    struct http_body *written; /* what comes before the `out` of write_choice */
};

struct endpoint {
    bool (*read)(struct reader *reader);
    void (*write_error)(struct buffer *out, const struct problem *problem);
    void (*write_opening)(struct buffer *out, const struct reply *reply);

    /* Takes one token's entries: its own, and then the likeliest. */
    void (*add_logprobs)(const struct reply *reply, struct choice *choice,
                         const struct token_logprob *entries);

    /* A stream. Each writes one event, or nothing. `delta` is NULL for the finish, and for logprobs
     * alone. */
    void (*write_first_chunk)(struct buffer *out, const struct reply *reply, struct choice *choice);
    void (*write_chunk)(struct buffer *out, const struct reply *reply, struct choice *choice,
                        const struct delta *delta);
    bool bare_stream; /* the headers wait for the first event, and nothing follows the last */

    /* A plain reply is the opening, the choices with commas between, and the closing. A stream's
     * usage chunk is the same with no choices. */
    void (*write_choice)(struct buffer *out, const struct reply *reply, struct choice *choice);
    void (*write_closing)(struct buffer *out, const struct reply *reply);
};

extern const struct endpoint chat_endpoint;
extern const struct endpoint completions_endpoint;
extern const struct endpoint embeddings_endpoint;
extern const struct endpoint triton_endpoint;
extern const struct endpoint triton_stream_endpoint;
extern const struct endpoint tokenize_endpoint;
extern const struct endpoint detokenize_endpoint;

void write_text(struct buffer *out, const char *text); /* as a JSON string; NULL is null */
void write_bytes(struct buffer *out, const struct buffer *bytes);
void write_count(struct buffer *out, uint64_t value);
void write_float(struct buffer *out, float value);

#endif
