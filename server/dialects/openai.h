/* What OpenAI's endpoints share. */
#ifndef WEIR_DIALECTS_OPENAI_H
#define WEIR_DIALECTS_OPENAI_H

#include "server/dialects/dialect.h"

#define OPENAI_FEATURES                                                                    \
    (HAS_STREAMS | HAS_FINISH_REASONS | HAS_USAGE | HAS_ERROR_CODES | HAS_UNNAMED_EVENTS | \
     HAS_CHOICES)

void openai_write_error(struct buffer *out, const struct problem *problem);
void openai_write_error_object(struct buffer *out, const struct problem *problem); /* the inner */
const char *openai_finish_reason(enum finish_reason reason);

/* Up to and with the bracket that opens `choices`, and from the one that closes it. */
void openai_write_opening(struct buffer *out, const struct encoder *encoder, const char *id_prefix,
                          const char *object);
void openai_write_closing(struct buffer *out, const struct usage *usage);

/* A choice's object: its index, and then its logprobs (none if `choice` is NULL) and finish. */
void openai_open_choice(struct buffer *out, const struct reply_event *event);
void openai_close_choice(struct buffer *out, const struct encoder *encoder,
                         struct choice_output *choice, const struct reply_event *event);

/* Writes a chunk. `write_members` fills in what lies between those two. */
typedef void (*chunk_writer)(struct buffer *out, const struct encoder *encoder,
                             const struct reply_event *event);
void openai_stream(struct encoder *encoder, const struct reply_event *event,
                   chunk_writer write_members);

extern const struct logprob_form chat_logprobs;
extern const struct logprob_form text_logprobs;

/* Adds a token of an echoed prompt to the lists of text_logprobs. `entries` is NULL for the first,
 * which has no logprob. */
void text_logprobs_add_echoed(const struct encoder *encoder, struct choice_output *choice,
                              const struct prompt *prompt, const struct token_logprob *entries);

/* A token's item in vLLM's prompt_logprobs. */
void write_ranked_logprobs(struct buffer *out, const struct encoder *encoder,
                           const struct token_logprob *entries, int32_t rank);

#endif
