/* What a check asks of the target, and the request that says it in the target's dialect. */
#ifndef WEIR_CONFORMANCE_ASK_H
#define WEIR_CONFORMANCE_ASK_H

#include "conformance/run.h"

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

/* Its strings need only last until the probe has started. */
struct ask {
    bool stream;
    int32_t tokens;       /* the cap; 0 is none */
    int32_t topic;        /* which prompt */
    int32_t filler_words; /* put before the prompt, and never the same twice */
    bool ignore_eos;
    const char *prompt;  /* in place of the topic's */
    const char *members; /* a JSON object to merge over the request; null removes a member */
    const char *raw_body;
    const char *path;              /* under the target's base, in place of the endpoint */
    const struct dialect *dialect; /* NULL: the target's */
    int32_t choices;               /* 0 means one */

    /* It may rightly fail, or it stands beside a drop. Only its own check judges it. */
    bool special;
    bool first_use;         /* of an option, for which a server may stop to compile kernels */
    int64_t allowance_ns;   /* added to its deadline */
    bool shares_connection; /* all others open their own, and close it */
    bool ends_sharing;      /* it closes the shared one afterwards */
    bool small_window;      /* so that it presses on the server soon when it is paused */
    struct drop_plan drop;
};

/* A name that is in this topic's prompt, and in no other text. */
const char *ask_marker(int32_t topic);

/* The topic whose prompt invites characters that take several tokens. */
enum {
    TOPIC_UNICODE = 1
};

/* About how long a topic's prompt is, for a target that does not say. */
enum {
    ASK_PROMPT_TOKENS = 12
};

/* The prompt, without filler. The caller frees it. */
char *ask_prompt(const struct ask *ask);

/* The caller frees it. Where --extra-body changes the cap or the choices, `ask` is changed to
 * match, so that the reply is judged by what was sent. */
char *ask_body(struct run *run, struct ask *ask);

/* Gives up one more of the members that some servers refuse. False when none is left. */
bool ask_concede(struct run *run);

/* How many tokens the target makes in `duration_ns`, within bounds. */
int32_t ask_tokens_in(const struct run *run, int64_t duration_ns, int32_t least, int32_t most);

/* One token. */
struct ask tiny_answer(bool stream);

/* Long enough to show order, and cheap enough to ask for often. */
struct ask short_answer(const struct check_context *check, int32_t topic, bool stream);

/* That many tokens, as far as the target allows. */
struct ask answer_of(const struct check_context *check, int32_t tokens, bool stream);

/* Whether the probe may have been refused for its cap. If so, later ones are lower. */
bool ask_shorter(const struct probe *probe);

/* Lasts about `duration_ns`, if the target can be made to go on for that long. */
struct ask long_answer(const struct check_context *check, int64_t duration_ns, bool stream);

/* Requests that no server should serve. */
enum bad_request {
    BAD_JSON,
    BAD_TYPES,
    BAD_VALUES,
    BAD_EMPTY,
    BAD_MODEL,
    BAD_PATH,
    BAD_REQUEST_COUNT,
};

struct ask bad_request(const struct check_context *check, enum bad_request kind, bool stream);
const char *bad_request_name(enum bad_request kind);

#endif
