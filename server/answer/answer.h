/* Turns one choice's tokens into what the client sees: whole characters, cut at a stop string, and
 * parted into reasoning, text and tool calls. The joined deltas are the same however the tokens
 * are grouped, so streamed and plain replies agree. No I/O. */
#ifndef WEIR_ANSWER_ANSWER_H
#define WEIR_ANSWER_ANSWER_H

#include "server/answer/delta.h"
#include "server/answer/stop.h"
#include "server/model/card.h"

#define REASONING_START "<think>"
#define REASONING_END "</think>"

struct answer_settings {
    const struct tokenizer *tokenizer;
    const struct stop_set *stops; /* or NULL */
    int32_t min_tokens;           /* a stop string that ends within this many is plain text */
    enum tool_format tool_format; /* TOOL_FORMAT_NONE unless the request offers tools */
    bool reasons;
    bool starts_in_reasoning; /* the prompt ends with an open <think> */
};

struct answer;
struct answer *answer_create(const struct answer_settings *settings, delta_sink sink,
                             void *context);
void answer_destroy(struct answer *answer);

/* False once a stop string has matched; the answer is then complete. */
bool answer_add_token(struct answer *answer, int32_t token);

/* Releases what was held back as a possible stop string, tag or call. A last character that is cut
 * short is dropped, so that a shorter answer is a prefix of a longer one. */
void answer_finish(struct answer *answer);

/* The stop string that matched, or NULL. */
const struct buffer *answer_matched_stop(const struct answer *answer);

int32_t answer_tool_call_count(const struct answer *answer);

/* Whether it was finished inside the arguments of its last call. */
bool answer_has_cut_call(const struct answer *answer);

/* The tokens from the tag that opened the reasoning to the one that closed it. */
int32_t answer_reasoning_tokens(const struct answer *answer);

#endif
