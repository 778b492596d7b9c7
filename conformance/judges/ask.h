/* What a check asks of the target, in no API's words, and what the client does meanwhile. */
#ifndef WEIR_CONFORMANCE_JUDGES_ASK_H
#define WEIR_CONFORMANCE_JUDGES_ASK_H

#include "lib/client/transport/client.h"

enum {
    TOPIC_COUNT = 8,
    TOPIC_UNICODE = 1,        /* its prompt invites characters that take several tokens */
    TOPIC_PROMPT_TOKENS = 12, /* about; for a target that does not say */
};

/* What a request is for. A judge finds its evidence by this. */
enum purpose {
    PURPOSE_SUBJECT,     /* the rule is about it */
    PURPOSE_REFERENCE,   /* asked alone, to learn what the subjects should say */
    PURPOSE_CONTROL,     /* like a subject, without the thing under test */
    PURPOSE_BYSTANDER,   /* runs beside a client that stops reading or leaves */
    PURPOSE_NEXT,        /* the first request after a client has left */
    PURPOSE_LOAD,        /* puts the target in the state that the subjects need */
    PURPOSE_MEASUREMENT, /* learns a trait of the target, or whether it takes an option */
    PURPOSE_STEP,        /* of a scenario, which says what it is for */
    PURPOSE_RETRIED,     /* was refused for load, and sent again */
};

enum sampling {
    SAMPLING_GREEDY,
    SAMPLING_SEEDED,
    SAMPLING_RANDOM,
    SAMPLING_FORCED, /* a bias makes it repeat the token `first_forced` + `topic`, on any model */
};

enum tool_use {
    TOOLS_NONE,
    TOOLS_OFFERED,
    TOOLS_REQUIRED,
};

/* Options that only one check sends. */
enum extra {
    EXTRA_NONE,
    EXTRA_LOGPROBS,
    EXTRA_REASONING,
    EXTRA_OTHER_CAP_NAME,
    EXTRA_UNKNOWN_MEMBER,
    EXTRA_BASE64,
};

/* Ways to make a request that no server should serve. */
enum flaw {
    FLAW_NONE,
    FLAW_JSON,
    FLAW_TYPES,
    FLAW_VALUES,
    FLAW_NO_PROMPT,
    FLAW_MODEL,
    FLAW_PATH,
    FLAW_COUNT,
};

enum phase {
    PHASE_QUEUED,
    PHASE_PREFILL,
    PHASE_DECODE,
    PHASE_END,
    PHASE_COUNT,
};

enum drop_moment {
    DROP_NEVER,
    DROP_AFTER_SENDING, /* by `delay_ns` */
    DROP_AFTER_TOKENS,  /* `tokens` events with content */
    DROP_AT_THE_END,    /* at a stream's finish, or at the first bytes of a plain reply */
};

struct drop_plan {
    enum drop_moment moment;
    enum drop_style style;
    int64_t delay_ns;
    int32_t tokens;
};

/* All zero is a plain, greedy request on the first topic, with no cap. A record keeps its own copy
 * of each string, but `prompts` must outlive it. */
struct ask {
    enum purpose purpose;
    const char *label; /* for a summary, such as "a stream was reset in decode" */

    const struct dialect *dialect; /* NULL: the target's */
    bool stream;
    int32_t tokens; /* the cap; 0 is none */
    bool ignore_eos;
    int32_t topic;
    int32_t filler_words;       /* put before the prompt, and never the same twice */
    uint32_t filler_seed;       /* drawn when it is sent */
    const char *prompt;         /* in place of the topic's */
    const char *const *prompts; /* likewise, one for each choice */
    int32_t choices;            /* 0 means one */
    enum sampling sampling;
    int32_t first_forced;
    const char *stop;
    enum tool_use tools;
    enum extra extra;
    enum flaw flaw;

    const char *header;     /* one more; it must outlive the record */
    bool is_timed;          /* a step that is like an ordinary request, so its pace counts */
    bool repeats_prompt;    /* of an earlier request, or most of it */
    bool first_use;         /* of an option, for which a server may stop to compile kernels */
    int64_t allowance_ns;   /* added to its deadline */
    bool shares_connection; /* all others open their own, and close it */
    bool ends_sharing;      /* it closes the shared one afterwards */
    bool small_window;      /* so that it presses on the server soon when it is paused */
    struct drop_plan drop;
};

/* A name that is in this topic's prompt, and in no other text. */
const char *topic_marker(int32_t topic);

/* The prompt, without filler. The caller frees it. */
char *ask_prompt(const struct ask *ask);

/* Whether it is valid, short, and uses nothing that a good server may lack. */
bool ask_is_ordinary(const struct ask *ask);

/* Whether both should get the same text, streamed or not, unless a stop string ends one. */
bool ask_is_same_question(const struct ask *left, const struct ask *right);

/* "in decode" */
const char *phase_name(enum phase phase);

#endif
