/* What to send: synthetic prompts or the rows of a dataset. Item i is a pure function of the
 * settings and i, made on demand, so memory does not grow with a run and every thread and shard
 * agrees on it. Once made, a workload may be used from any number of threads at once. */
#ifndef WEIR_WORKLOAD_WORKLOAD_H
#define WEIR_WORKLOAD_WORKLOAD_H

#include "lib/client/target/target.h"
#include "lib/tokenizer/tokenizer.h"

/* Both included. {0, 0} means not given. */
struct token_range {
    int32_t min;
    int32_t max;
};

/* "128" or "64:256". */
bool token_range_parse(const char *text, struct token_range *range, struct error *error);

struct workload_settings {
    const char *dataset;              /* NULL for synthetic prompts */
    struct token_range input_tokens;  /* synthetic; 128 by default */
    struct token_range output_tokens; /* when given, in place of a dataset's own */
    int32_t prefix_tokens;            /* synthetic: this many of the input tokens are shared */
    int32_t prefix_count;             /* how many different shared prefixes; 1 by default */
    int32_t turns; /* of each conversation: synthetic ones, or the most of a dataset's */
    bool stream;
    uint64_t seed;                     /* fixes lengths and order */
    const struct tokenizer *tokenizer; /* or NULL */
    const struct dialect *dialect;     /* where the user named one; else NULL */
};

struct workload;

/* Reads and checks the whole dataset; a bad row gets its file, line and cause. Sends nothing. */
struct workload *workload_create(const struct workload_settings *settings, struct error *error);
void workload_destroy(struct workload *workload);

/* Whether every member of its rows can be sent to the target; an error names one that cannot. */
bool workload_check(const struct workload *workload, const struct target *target,
                    struct error *error);

/* Learns a discovered target's profile, with a few small requests that have its deadlines and no
 * others. Those to the target that `sizes_prompts` also show how many tokens the chat template adds
 * and how large a word is. What the user should know goes to `notes`, with `who` as the subject. A
 * target that fails is left for the run to judge. False if the first and smallest request hung. */
bool workload_probe(struct workload *workload, struct target *target, bool sizes_prompts,
                    const char *who, struct text_list *notes);

/* Leaves out rows too long for the target's model. It is an error if none is left. */
bool workload_fit(struct workload *workload, const struct target *target, struct text_list *notes,
                  struct error *error);

/* Rows in the dataset, or 0 for synthetic prompts. Items past the last row start over. */
int64_t workload_size(const struct workload *workload);

/* The requests in one item. */
int32_t workload_turns(const struct workload *workload, int64_t item);

/* A trace gives each item a time from the first, in rising order, for i < workload_size. */
bool workload_is_trace(const struct workload *workload);
int64_t workload_arrival_ns(const struct workload *workload, int64_t item);

/* Adds all that decides the load to a result's "workload" object: a dataset goes by its hash. */
void workload_describe(const struct workload *workload, cJSON *description);

/* One item: a request, or a conversation of several in which each answer feeds the next. */
struct conversation;

/* `salt` changes synthetic text but not its length. Use a new one for every run, the same in all
 * its shards, so that a run does not hit the prefix cache of the one before. */
struct conversation *conversation_create(const struct workload *workload, int64_t item,
                                         uint64_t salt);
void conversation_destroy(struct conversation *conversation);

/* All zero to begin with; each request replaces the one before. */
struct turn {
    struct encoded_request request;
    int32_t input_tokens;     /* asked for, counted or estimated */
    int64_t max_input_tokens; /* that a true usage can give; 0 if there is no telling */
    bool input_is_requested;  /* `input_tokens` is a length that the user or a trace asked for */
};

void turn_free(struct turn *turn);

/* Makes the next request, for a target that has passed workload_check. `answer` is the reply to the
 * one before: NULL for the first, and in a dry run, where filler of the expected length stands in
 * for it. */
void conversation_next(struct conversation *conversation, const struct target *target,
                       const char *answer, struct turn *turn);

#endif
