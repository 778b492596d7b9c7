/* What to send: synthetic prompts or the rows of a dataset. Item i is a pure function of the
 * settings and i, made on demand, so memory does not grow with a run and every thread and shard
 * agrees on it. Once made, a workload may be used from any number of threads at once. */
#ifndef WEIR_WORKLOAD_WORKLOAD_H
#define WEIR_WORKLOAD_WORKLOAD_H

#include "bench/workload/image.h"
#include "bench/workload/spread.h"
#include "lib/client/target/target.h"
#include "lib/tokenizer/tokenizer.h"

enum {
    TARGET_MODEL = -1, /* in place of one of the workload's */
    WORKLOAD_MAX_MODELS = 1024,
};

/* Models or adapters by weight. All zero is empty. */
struct model_mix {
    struct text_list names;
    ARRAY_OF(double) weights;
    double total_weight;
};

/* "NAME" or "NAME=WEIGHT". */
bool model_mix_add(struct model_mix *mix, const char *text, struct error *error);
void model_mix_free(struct model_mix *mix);

/* It borrows all that it points to. */
struct workload_settings {
    const char *dataset;         /* a file or a folder; NULL for synthetic prompts */
    struct spread input_tokens;  /* synthetic; 128 by default */
    struct spread output_tokens; /* when given, in place of a dataset's own */
    int32_t prefix_tokens;       /* synthetic: this many of the input tokens are shared */
    int32_t prefix_count;        /* how many different shared prefixes; 1 by default */
    int32_t turns; /* of each conversation: synthetic ones, or the most of a dataset's */
    bool stream;
    uint64_t seed;                     /* fixes lengths and order */
    const struct tokenizer *tokenizer; /* or NULL */
    const struct dialect *dialect;     /* where the user named one; else NULL */
    const char *prompt_field;          /* or NULL */
    struct model_mix mix;              /* when given, in place of a dataset's own models */
    struct image_settings images;
    int32_t tool_turns; /* rounds of a call and its result, after each turn of a user */
    struct spread tool_result_tokens; /* 128 by default */
    const char *session_header;       /* or NULL */
};

struct workload;

/* Reads and checks the whole dataset; a bad row gets its file, line and cause. Sends nothing. */
struct workload *workload_create(const struct workload_settings *settings, struct error *error);
void workload_destroy(struct workload *workload);

/* Whether every member of its rows can be sent to the target; an error names one that cannot. */
bool workload_check(const struct workload *workload, const struct target *target,
                    struct error *error);

/* Checks that a discovered target serves the models that will be asked, and makes one of them its
 * own. If the first target serves none of those that the rows name, they ask the target's. */
bool workload_choose_models(struct workload *workload, struct target *target, bool is_first,
                            struct text_list *notes, struct error *error);

/* Those that items ask by name; none if all ask the target's. */
const struct text_list *workload_models(const struct workload *workload);

/* The place of an item's among those, or TARGET_MODEL. */
int32_t workload_model(const struct workload *workload, int64_t item);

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

/* Whether any answer is held to a length, which may be past its end. */
bool workload_holds_lengths(const struct workload *workload);

/* The requests in one item, its rounds of tool calls included. */
int32_t workload_turns(const struct workload *workload, int64_t item);

/* A request as a planner sees it, without its text. */
struct request_outline {
    int32_t input_tokens;  /* the whole prompt, earlier turns and answers included */
    int32_t output_tokens; /* asked for; 0 if there is no cap */
};

/* A start of a prompt that other items may have too: equal keys mean equal text up to `tokens`. */
struct shared_start {
    uint64_t key;
    int32_t tokens;
};

struct item_outline {
    ARRAY_OF(struct request_outline) turns;
    ARRAY_OF(struct shared_start) starts; /* of its first prompt, shortest first */
};

/* Replaces what `outline` holds, which is all zero to begin with. Free both arrays' `items`. */
void workload_outline(const struct workload *workload, int64_t item, struct item_outline *outline);

/* A trace gives each item a time from the first, in rising order, for i < workload_size. */
bool workload_is_trace(const struct workload *workload);
int64_t workload_arrival_ns(const struct workload *workload, int64_t item);

/* Why rows that have times are no trace; or NULL. */
const char *workload_time_problem(const struct workload *workload);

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
    char *url;            /* where the model is part of it, and is not the target's; else NULL */
    char *header;         /* "Name: value"; or NULL */
    int32_t model;        /* as workload_model gives it */
    size_t held_bytes;    /* the body, and what was made ahead for later turns */
    int32_t input_tokens; /* asked for, counted or estimated */
    int64_t max_input_tokens; /* that a true usage can give; 0 if there is no telling */
    bool input_is_requested;  /* `input_tokens` is a length that the user or a trace asked for */
};

void turn_free(struct turn *turn);

/* Whether the next request answers a call, so that conversation_take_call has a use. */
bool conversation_awaits_call(const struct conversation *conversation);

/* A call that the last answer made. One that is not whole is ignored; with none, one is made up. */
void conversation_take_call(struct conversation *conversation, const struct request_call *call);

/* Makes the next request, for a target that has passed workload_check. `answer` is the reply to the
 * one before: NULL for the first, and in a dry run, where filler of the expected length stands in
 * for it. */
void conversation_next(struct conversation *conversation, const struct target *target,
                       const char *answer, struct turn *turn);

#endif
