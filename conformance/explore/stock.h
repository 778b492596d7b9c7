/* Every value on every route of one target: what came of it, and which others it has met. */
#ifndef WEIR_CONFORMANCE_EXPLORE_STOCK_H
#define WEIR_CONFORMANCE_EXPLORE_STOCK_H

#include "conformance/explore/generator.h"
#include "lib/base/random.h"

enum {
    CROWD = 9 /* one more than the slots that servers often have */
};

enum standing {
    UNTRIED,
    UNFIT, /* the target is too slow for it, or does not say what it takes */
    SENT,
    TAKEN,
    REFUSED,
};

/* A value, on a route. */
struct item {
    const struct value *value;
    const struct dialect *dialect;
    int32_t row;
    int32_t rank; /* in its row */
    int32_t turn;
    uint64_t order;
    enum standing standing;
    bool is_own;        /* it is on the target's own API, or that lacks it */
    bool is_repetition; /* of what is tried on the target's own API */
    bool was_refused;   /* at least once, though it may be taken in the other mode */
    bool was_contested; /* its refusal */
    bool was_put_back;
    bool had_rivals;
    bool was_uncached;
};

struct stock {
    const struct scope *scope;
    struct random random;
    ARRAY_OF(struct item) items; /* in the order in which they are tried */
    int32_t row_count;
    int32_t mixes; /* that were drawn from it */
    /* Whether two items have been in one request, and in two requests that overlapped. */
    uint8_t *within;
    uint8_t *between;
};

void stock_fill(struct stock *stock, const struct scope *scope, uint64_t seed);
void stock_free(struct stock *stock);

/* The route must define the value. */
struct item *stock_find(const struct stock *stock, const struct value *value,
                        const struct dialect *dialect);

/* A number below `count`. */
int64_t stock_draw(struct stock *stock, int64_t count);

struct question stock_plain_question(const struct stock *stock, int32_t topic);

/* Adds a caller, in a mode and at a moment that the target can serve. */
void stock_call(const struct stock *stock, struct outline *outline, int32_t question, bool stream,
                enum joining joins);

bool stock_have_met(const struct stock *stock, const struct item *left, const struct item *right);

/* Walks the pairs of two questions, or within one. Returns how novel they are: most for two common
 * values that have never met. */
int64_t stock_visit_pairs(struct stock *stock, const struct question *left,
                          const struct question *right, bool marks);

void stock_report(const struct stock *stock, struct check_result *result);

bool item_can_pair(const struct item *item);
bool items_can_meet(const struct item *left, const struct item *right);

/* Whether its prompt or its answer is one that short requests would only wait for. */
bool value_is_long(const struct value *value);

#endif
