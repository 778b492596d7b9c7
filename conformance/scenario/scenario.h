/* A few requests, what their clients do, and how their answers relate: plain data that can be run,
 * saved and judged again. It holds no key, no URL and nothing of --extra-body. docs/explore.md
 * describes its file. Steps are numbered from 1. A scenario owns its strings. */
#ifndef WEIR_CONFORMANCE_SCENARIO_SCENARIO_H
#define WEIR_CONFORMANCE_SCENARIO_SCENARIO_H

#include "lib/client/dialects/dialect.h"

enum {
    SCENARIO_FORMAT = 1,
    SCENARIO_MAX_REQUESTS = 4096, /* copies included: twice the most that --max-streams allows */
};

enum milestone {
    AT_NONE,       /* of a start: at once. Of anything else: never */
    AT_SENT,       /* so it is queued or in prefill */
    AT_TOKEN,      /* `tokens` events with content have come */
    AT_LAST_TOKEN, /* a stream's finish or the token at its cap; the first bytes of a plain reply */
    AT_ENDED,      /* with all its copies */
    AT_ALL_ENDED,  /* every earlier step has; `step` is not used */
    MILESTONE_COUNT,
};

/* `delay_ns` after `step` reaches a milestone. A step that has ended has reached them all. */
struct moment {
    enum milestone at;
    int32_t step;
    int32_t tokens;
    int64_t delay_ns;
};

enum validity {
    VALID,    /* by the API's definition: it is served, or refused with a 4xx */
    DOUBTFUL, /* servers differ on it, so its answer is held to nothing that it asks for */
    INVALID,  /* and an error inside a 200 is also a way to refuse it */
    VALIDITY_COUNT,
};

/* What an answer should be, beside that of step `other`. */
enum relation {
    RELATION_NONE,
    RELATION_TWIN,    /* the same request, but for being streamed: the same in every member */
    RELATION_REPEAT,  /* the same request again: the same answer */
    RELATION_NEUTRAL, /* it differs in options that should not change the text */
    RELATION_PREFIX,  /* it ends earlier, at a lower cap or a stop string */
    RELATION_OTHER,   /* it has another prompt */
    RELATION_LESSER,  /* it asks for no more, so it is served too */
    RELATION_ALIKE,   /* it chooses its tokens in another way, so it has some other text */
    RELATION_COUNT,
};

struct step {
    const struct dialect *dialect; /* whose path it is posted to */
    bool stream;
    /* Text, which need not be JSON. These are filled in when it is sent:
     *   {{model}}               the target's model
     *   {{fresh}}               a word that is new in each run of the scenario
     *   {{filler WORDS SEED}}   see scenario_append_filler
     *   {{slice STEP AT COUNT}} COUNT characters of that step's text, from AT percent; or ~
     *   {{bytes HEX}}           those bytes, and unlike the rest not escaped for JSON */
    char *body;
    char *header;           /* one more, "Name: value"; or NULL */
    int32_t copies;         /* sent together; at least 1 */
    bool shares_connection; /* it takes one that an earlier step has left open, and leaves it so */

    struct moment start;
    struct moment leave;
    bool resets;      /* it leaves with a TCP reset, and not a close */
    int64_t pause_ns; /* for which it stops reading, after its first token */

    enum validity validity;
    enum relation relation;
    int32_t other;
};

/* What held of a sound target, and did not of this one. */
enum claim {
    CLAIM_NONE,
    CLAIM_ALIVE,    /* after the steps, a request is answered; with text, if `detail` is "text" */
    CLAIM_ANSWERED, /* `step` gets a whole answer or a 4xx: no 5xx, hang, error event or cut */
    CLAIM_SERVED,   /* it is not refused, unless for something that the target says it lacks */
    CLAIM_FORMED,   /* its reply keeps the validator's rule `detail`, such as "stream/json" */
    /* Its member `detail` is as its relation to `other` demands: "text", "reasoning", "calls",
     * "logprobs", "finish" or "usage". */
    CLAIM_SAME,
    CLAIM_KEPT,  /* its answer keeps the promise `detail`: see conformance/promises/ */
    CLAIM_PACE,  /* it is about as fast as `other` */
    CLAIM_CHECK, /* only the check that `id` names can tell */
    CLAIM_COUNT,
};

static inline bool claim_is_about_text(enum claim claim)
{
    return claim == CLAIM_SAME || claim == CLAIM_KEPT;
}

struct scenario_failure {
    enum claim claim;
    int32_t step;  /* or 0 */
    int32_t other; /* or 0 */
    char *detail;  /* or NULL */
};

/* All zero is empty. */
struct scenario {
    char *id;      /* of the finding: "explore/survives:logit-bias"; or NULL */
    char *summary; /* what went wrong; or NULL */
    char *trigger; /* "a request with `logit_bias` that joins a plain one in prefill"; or NULL */
    ARRAY_OF(struct step) steps;
    struct scenario_failure failure;
    /* What is known of the failure when it is found. Neither is saved. */
    bool is_flaky;
    bool only_warns;
};

/* Takes the step's strings, and returns its number. */
int32_t scenario_add(struct scenario *scenario, struct step step);
void scenario_free(struct scenario *scenario);

/* Word n, from 0, is scenario_filler[(x >> 16) % 16] and a space, where x is `seed` after n + 1
 * rounds of x = (x * 1103515245 + 12345) % 2^31. So a shorter filler starts a longer one. */
extern const char *const scenario_filler[16];
void scenario_append_filler(struct buffer *out, int32_t words, uint32_t seed);

struct scenario_values {
    const char *model;
    const char *fresh;
    const char *const *texts; /* of the answers, by step number less 1; each may be NULL */
    size_t text_count;
};

/* Appends `body` with its placeholders filled in. Returns how many words of filler that made. */
int32_t scenario_expand(struct buffer *out, const char *body, const struct scenario_values *values);

/* The caller frees the tree. */
cJSON *scenario_to_json(const struct scenario *scenario);

/* Free the scenario either way. */
bool scenario_from_json(struct scenario *scenario, const cJSON *json, struct error *error);

#endif
