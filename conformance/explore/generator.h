/* Which outline to try next: every value by itself, then pairs of rows within a request and between
 * neighbours, and then whatever the seed draws. It sends nothing. */
#ifndef WEIR_CONFORMANCE_EXPLORE_GENERATOR_H
#define WEIR_CONFORMANCE_EXPLORE_GENERATOR_H

#include "conformance/explore/outline.h"
#include "reports/result/check_result.h"

enum {
    /* Their lone answers are remembered, so they cost nothing after the first time. */
    USUAL_TOPICS = 4,
    MAX_ROUTES = 3,
};

/* What the target can be given. */
struct scope {
    const struct sizing *sizing;
    const struct dialect *routes[MAX_ROUTES]; /* its own API first; the rest may be NULL */
    bool streams;
    bool plain;
    int32_t together;       /* how many requests it advances at once */
    bool keeps_twins_apart; /* because its answers vary in company */
    bool answers_end;       /* by themselves, after a brief prompt */
    bool clients_leave;
    int32_t most_prompt_tokens;
    int32_t
        throng; /* how many requests it gets through in some seconds, for one heavy load; or 0 */
};

struct generator;

/* `scope` must outlive it. */
struct generator *generator_start(const struct scope *scope, uint64_t seed);
void generator_stop(struct generator *generator);

/* `*novel` is the first question that was never asked before, or -1 in a mix. */
struct outline generator_next(struct generator *generator, int32_t *novel);

enum reception {
    RECEPTION_TAKEN,
    RECEPTION_REFUSED,
    RECEPTION_UNAVAILABLE, /* 503, which may be for load or for the value */
    RECEPTION_FAILED,      /* before its first token */
};

/* `receptions` has one for each caller. */
void generator_learn(struct generator *generator, const struct outline *outline,
                     const enum reception *receptions);

/* For an outline that left the target down, and so showed nothing of its other new values. Each is
 * tried once more, unless it comes to be avoided. */
void generator_put_back(struct generator *generator, const struct outline *outline);

/* The next valid value that was refused, plain or streamed, and not yet looked into. False if none
 * is left. */
bool generator_take_refused(struct generator *generator, struct question *question);

/* No later outline has all the values of this one. */
void generator_avoid(struct generator *generator, const struct outline *outline);

void generator_report(const struct generator *generator, struct check_result *result);

#endif
