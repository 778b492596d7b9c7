/* Which of the things that Weir adds to a request a target takes. Each is learnt by itself, so a
 * refusal costs only that one. What the user gave, in a dataset or --extra-body, is never touched.
 */
#ifndef WEIR_CLIENT_PROFILE_H
#define WEIR_CLIENT_PROFILE_H

#include "lib/base/text.h"
#include "lib/client/reply/reply.h"

struct target;

enum addition {
    ADDITION_IGNORE_EOS,
    ADDITION_MAX_TOKENS, /* under that name; else it is max_completion_tokens */
    ADDITION_STREAM_OPTIONS,
    ADDITION_TEMPERATURE,
    ADDITION_EXCLUDE_INPUT,
    ADDITION_SMALL_CAP, /* in Weir's own probes */
    ADDITION_COUNT,
};

#define ADDITION_BIT(addition) (1U << (addition))

struct addition_rule {
    const char *member;      /* NULL for one that is not a member */
    const char *other_name;  /* under which it is sent once refused; NULL leaves it out */
    const char *consequence; /* of a refusal */
};

extern const struct addition_rule addition_rules[ADDITION_COUNT];

/* All zero takes everything. */
struct profile {
    unsigned refused;    /* a bit for each addition */
    bool counts_prompts; /* its usage was seen to follow the length of a prompt */
    bool omits_cached;   /* that count leaves out what a cache held, and does not say so */
};

/* Fits a body that a dialect has just encoded. */
void profile_apply(const struct profile *profile, cJSON *body);

/* The cap for a probe that needs only `tokens`. */
int32_t profile_cap(const struct profile *profile, int32_t tokens);

/* Adds a sentence about each refusal that bears on a result. `who` is its subject. */
void profile_explain(const struct profile *profile, const char *who, struct text_list *notes);

/* The members of an encoded body that Weir chose, and that the target's extra body leaves alone. */
unsigned profile_additions_in(const struct target *target, const cJSON *body);

struct probe_result {
    enum outcome outcome;
    int http_status;
    bool has_content;
    bool stopped_early; /* by itself, before its cap */
    struct usage usage; /* all -1 unless it was ok */
};

/* Sends one small request with the target's deadlines, and again after a passing failure. */
struct probe_result profile_probe(const struct target *target, const struct dialect *dialect,
                                  const struct prompt *prompt);

/* The same; and if the target objects, finds the fewest additions whose removal cures that, and
 * records them in its profile. If none does, the profile stays as it was. */
struct probe_result profile_negotiate(struct target *target, const struct dialect *dialect,
                                      const struct prompt *prompt);

/* Whether an addition could cause such a failure. */
bool profile_may_explain(enum outcome outcome, int http_status);

#endif
