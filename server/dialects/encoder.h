/* Turns one reply's events into the bytes of a stream or of a plain body, through a dialect. It
 * does no I/O. */
#ifndef WEIR_DIALECTS_ENCODER_H
#define WEIR_DIALECTS_ENCODER_H

#include "server/dialects/event.h"
#include "server/http/body.h"

enum {
    MAX_LOGPROB_LISTS = 4
};

struct gathered_call {
    struct buffer name;
    struct buffer arguments;
};

struct choice_output {
    /* The items of the lists of logprobs that go with whatever is written next. */
    struct buffer logprobs[MAX_LOGPROB_LISTS];
    int64_t text_offset;     /* characters so far */
    struct buffer token_ids; /* likewise */
    bool has_told_prompt;
    /* The rest is for a plain reply. */
    struct buffer prompt_logprobs;
    struct buffer text;
    struct buffer reasoning;
    ARRAY_OF(struct gathered_call) tool_calls;
    struct http_body json; /* until those before it have finished */
    size_t memory;         /* its part of the encoder's choice_memory */
};

struct parts {
    int32_t count; /* that have started */
    bool is_open;  /* the last of them */
    bool finished;
    enum part_kind kind;
    struct buffer name;
    struct buffer text; /* unless nothing will repeat it */
    struct buffer json; /* for the dialect: those that have ended */
};

/* Two points at which someone else takes over. */
struct encoder_taps {
    /* An event after parts.c. It goes on with encoder_write. */
    void (*part)(void *context, const struct reply_event *event);
    /* An event's data, in place of its framing. It goes on with encoder_frame. */
    void (*data)(void *context, const char *name, const struct buffer *data);
};

struct encoder {
    const struct dialect *dialect;
    const struct served_model *model;
    const struct request *request; /* NULL unless it is being run */
    uint64_t id;
    char id_text[sizeof "0123456789abcdef"];
    int64_t created_s;
    struct buffer opening; /* what the dialect starts each event or reply with */

    bool streams;
    int64_t event_count;
    struct buffer wire; /* a stream's framed events, until the owner takes them */
    int status;
    struct http_body body; /* a plain reply */

    ARRAY_OF(struct choice_output) choices;
    size_t joined_count; /* of the choices, which are in `body` */
    size_t choice_memory;
    struct parts parts;

    const struct encoder_taps *taps; /* or NULL */
    void *tap_context;
    const char *tapped_name;
    struct buffer tapped_data;
};

void encoder_init(struct encoder *encoder, const struct dialect *dialect,
                  const struct served_model *model, uint64_t id);
void encoder_free(struct encoder *encoder);

/* The request is valid, and lasts for as long as events come. */
void encoder_admit(struct encoder *encoder, const struct request *request);

/* Takes any event but END. */
void encoder_add(struct encoder *encoder, const struct reply_event *event);

/* Hands an event to the dialect. */
void encoder_write(struct encoder *encoder, const struct reply_event *event);

static inline size_t encoder_memory(const struct encoder *encoder)
{
    return encoder->wire.capacity + encoder->body.length + encoder->choice_memory +
           encoder->parts.text.length + encoder->parts.json.length;
}

/* Appends a server-sent event. `name` may be NULL. */
void encoder_frame(struct buffer *wire, const char *name, const struct buffer *data);

/* The rest is for dialects. An event's data is one line, written between these two calls. `name` is
 * static text or NULL. A typed event has its object opened, with its name as the type. */
struct buffer *encoder_begin_event(struct encoder *encoder, const char *name);
struct buffer *encoder_begin_typed_event(struct encoder *encoder, const char *name);
void encoder_end_event(struct encoder *encoder);
void encoder_write_error_event(struct encoder *encoder, const char *name,
                               const struct problem *problem);

/* The members that name the model, with a comma before them. */
void encoder_write_model(struct buffer *out, const struct encoder *encoder);

/* A JSON string that is the same for every event of a part. */
void encoder_write_part_id(struct buffer *out, const struct encoder *encoder, const char *prefix,
                           int32_t part);

/* token_details.c. These bring no event: what they add goes out with the choice's next one. */
void encoder_add_token_id(struct encoder *encoder, int32_t choice, int32_t token);
void encoder_add_prompt_token(struct encoder *encoder, int32_t choice, const struct prompt *prompt,
                              size_t position, const struct generation_progress *progress);

/* The members about the prompt that were asked for, each with a comma after it, or nothing after
 * the first time. What is large goes to `body`, with all of `out` before it. */
void encoder_write_prompt_details(struct buffer *out, struct http_body *body,
                                  const struct encoder *encoder, int32_t choice);

/* choices.c */
struct choice_output *choices_at(struct encoder *encoder, int32_t choice);
void choices_count_memory(struct encoder *encoder, struct choice_output *choice);
void choices_write_opening(struct buffer *out, struct encoder *encoder, struct http_body *body);
void choices_gather(struct encoder *encoder, const struct reply_event *event);
struct choice_output *choices_add_logprobs(struct encoder *encoder,
                                           const struct reply_event *event);
void choices_forget(struct encoder *encoder, int32_t choice); /* all but its JSON */

/* parts.c */
void parts_add(struct encoder *encoder, const struct reply_event *event);

/* Passes an event on from parts.c, or past it. */
static inline void encoder_pass(struct encoder *encoder, const struct reply_event *event)
{
    if (encoder->taps != NULL) {
        encoder->taps->part(encoder->tap_context, event);
    } else {
        encoder_write(encoder, event);
    }
}

#endif
