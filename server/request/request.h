/* A request's body, checked and turned into tokens. Reading touches nothing but the read-only
 * model and its grammars, so any thread may do it. */
#ifndef WEIR_REQUEST_REQUEST_H
#define WEIR_REQUEST_REQUEST_H

#include "server/answer/answer.h"
#include "server/engine/engine.h"
#include "server/request/grammars.h"

enum {
    MAX_CHOICES_PER_PROMPT = 128,
    MAX_REQUEST_SEQUENCES = 2048,
    MAX_REQUEST_TOKENS = 16 << 20, /* the prompts of all its sequences together */
    MAX_LIST_ENTRIES = 1024,       /* stop strings, stop tokens, biases and template variables */
    MAX_STOP_BYTES = 64 << 10,     /* all stop strings together */
};

struct served_model {
    const char *name;
    const struct model_card *card;
    bool simulated;
    int32_t max_context;
    int32_t embedding_size;
    struct grammars *grammars;
};

/* Why a request is refused, or failed. */
struct problem {
    int status;
    const char *code;  /* or NULL */
    const char *field; /* or NULL */
    struct error error;
};

struct prompt {
    struct token_list tokens;
    size_t distinct_tokens; /* counted only under a repetition penalty */
    struct buffer echo;     /* text that starts each of its answers */
};

struct request {
    ARRAY_OF(struct prompt) prompts;
    int32_t choices_per_prompt;
    struct generation_request generation; /* for every sequence, but for its prompt and seed */
    struct token_list stop_tokens;
    ARRAY_OF(struct token_bias) biases;
    struct stop_set *stops;
    struct held_grammar *grammar; /* or NULL */
    struct answer_settings answer;
    bool streams;
    bool include_usage;
    bool continuous_usage;
    bool include_stop;
    bool echo;
    bool echo_only;       /* max_tokens was 0 */
    bool prompt_logprobs; /* the reply lists the prompt's scores, with this many alternatives: */
    int32_t prompt_top;
    bool returns_token_ids;
    bool one_tool_call;
    bool base64;
    struct buffer repeated; /* JSON members, each with a comma before it, that the reply repeats */
    struct buffer reply;    /* the whole reply, for a request that has no prompts to run */
};

struct reader;
typedef bool (*request_reader)(struct reader *reader);

/* `request` starts as all zero, and is to be freed either way. All the memory that reading takes
 * stays counted in `quota`. Where that refuses, the caller is to say so in place of `problem`. */
bool request_read(request_reader read, const struct served_model *model, const struct buffer *body,
                  struct quota *quota, struct request *request, struct problem *problem);
void request_free(struct request *request);

/* The memory that it holds once it is read. */
size_t request_size(const struct request *request);

/* Fills in `problem` unless `name` is the model's. */
bool served_model_is(const struct served_model *model, const char *name, struct problem *problem);

#endif
