#include "conformance/explore/mixes.h"

enum {
    ROW_TRIES = 32,
    /* Swarm testing: most faults need one or two features together, and many hide each other. */
    MOST_VALUES_DRAWN = 4,
    /* But real clients send many common ones at once, and eight values make 28 pairs. */
    LADEN_ONE_IN = 2,
    MOST_QUESTIONS_DRAWN = 4,
    CANDIDATES = 8, /* of which the one with the most new pairs is taken */
    /* A common pair that the target refuses never counts as met, and must not take every turn. */
    UNPAIRED_ONE_IN = 4,
    /* Of questions, to each other route. /completions has options of its own; embeddings few. */
    GENERATING_ROUTE_ONE_IN = 6,
    OTHER_ROUTE_ONE_IN = 24,
    /* One outline in so many has long answers, which the others would only wait for; a crowd of
     * copies; or a crowd of one that is refused. */
    LONG_ONE_IN = 8,
    CROWD_ONE_IN = 6,
    REFUSED_ONE_IN = 6,
    RIVALS = 3,
};

_Static_assert(2 * MOST_QUESTIONS_DRAWN + 4 <= MAX_CALLERS,
               "twins, a witness, a canary, and two invalid requests");

/* Which items may be drawn. */
struct pool {
    const struct dialect *dialect;
    bool has_long;
    bool is_common;
};

/* The earlier values of a row are drawn more often. NULL if it has none in the pool. */
static const struct value *draw_value(struct stock *stock, int32_t row, struct pool pool)
{
    const struct value *chosen = NULL;
    double total = 0;
    for (size_t index = 0; index < stock->items.count; index++) {
        const struct item *item = &stock->items.items[index];
        if (item->row == row && item->dialect == pool.dialect && item_can_pair(item) &&
            (pool.has_long || !value_is_long(item->value)) &&
            (item->value->is_common || !pool.is_common)) {
            int32_t rank = pool.is_common ? 0 : item->rank + 2 * (int32_t)item->value->validity;
            double weight = (value_is_long(item->value) ? MOST_VALUES_DRAWN : 1.0) / (2 + rank);
            total += weight;
            chosen = random_unit(&stock->random) * total <= weight ? item->value : chosen;
        }
    }
    return chosen;
}

/* Rows are drawn alike, however many values they have. */
static void fill_question(struct stock *stock, struct question *question, int64_t wanted,
                          struct pool pool)
{
    for (int32_t tries = 0; tries < ROW_TRIES && question->value_count < wanted; tries++) {
        const struct value *value =
            draw_value(stock, (int32_t)stock_draw(stock, stock->row_count), pool);
        if (value != NULL && question_value_in_row(question, value) == NULL) {
            question->values[question->value_count++] = value;
        }
    }
}

/* Gives the question two common values that have never been in one request, if any are left. On
 * another route, one of them is its own. */
static void draw_common_pair(struct stock *stock, struct question *question, bool may_be_long)
{
    const struct item *end = stock->items.items + stock->items.count;
    int64_t seen = 0;
    for (const struct item *left = stock->items.items; left < end; left++) {
        bool may_start =
            left->value->is_common && left->dialect == question->dialect && left->is_own;
        for (const struct item *right = stock->items.items; may_start && right < end; right++) {
            if (right->value->is_common && items_can_meet(left, right) && left->row != right->row &&
                (value_is_long(left->value) || value_is_long(right->value)) == may_be_long &&
                !stock_have_met(stock, left, right) && stock_draw(stock, ++seen) == 0) {
                *question = (struct question){
                    question->dialect, question->topic, {left->value, right->value}, 2};
            }
        }
    }
}

static const struct dialect *draw_route(struct stock *stock)
{
    const struct dialect *const *routes = stock->scope->routes;
    for (size_t route = 1; route < MAX_ROUTES && routes[route] != NULL; route++) {
        if (stock_draw(stock, routes[route]->generates ? GENERATING_ROUTE_ONE_IN
                                                       : OTHER_ROUTE_ONE_IN) == 0) {
            return routes[route];
        }
    }
    return routes[0];
}

static struct question complete_question(struct stock *stock, const struct question *start,
                                         int64_t wanted, struct pool pool)
{
    struct question best = {0};
    int64_t most = -1;
    for (int32_t candidate = 0; candidate < CANDIDATES; candidate++) {
        struct question question = *start;
        fill_question(stock, &question, wanted, pool);
        int64_t novelty = stock_visit_pairs(stock, &question, &question, false);
        if (novelty > most) {
            best = question;
            most = novelty;
        }
    }
    return best;
}

static struct question draw_question(struct stock *stock, int32_t topic, bool may_be_long)
{
    struct question start = stock_plain_question(stock, topic);
    start.dialect = draw_route(stock);
    bool is_laden = stock_draw(stock, LADEN_ONE_IN) == 0;
    int64_t wanted = is_laden ? MAX_QUESTION_VALUES : 2 + stock_draw(stock, MOST_VALUES_DRAWN - 1);
    if (may_be_long || stock_draw(stock, UNPAIRED_ONE_IN) > 0) {
        draw_common_pair(stock, &start, may_be_long);
    }
    bool is_common = is_laden && stock_draw(stock, 2) == 0;
    return complete_question(stock, &start, wanted,
                             (struct pool){start.dialect, may_be_long, is_common});
}

/* NULL if no invalid value has that standing. */
static const struct item *draw_invalid(struct stock *stock, enum standing standing)
{
    const struct item *chosen = NULL;
    int64_t seen = 0;
    for (size_t index = 0; index < stock->items.count; index++) {
        const struct item *item = &stock->items.items[index];
        if (item->standing == standing && item->value->validity == INVALID &&
            !item->is_repetition && !(item->value->flags & (VALUE_UNBOUNDED | VALUE_FROM_END)) &&
            stock_draw(stock, ++seen) == 0) {
            chosen = item;
        }
    }
    return chosen;
}

/* A refusal may leak a slot, which takes many to show. */
static void add_refused_crowd(struct stock *stock, struct outline *outline)
{
    const struct item *item = draw_invalid(stock, REFUSED);
    if (item != NULL) {
        int32_t asked = outline_ask(outline, (struct question){item->dialect, 0, {item->value}, 1});
        stock_call(stock, outline, asked, stock_draw(stock, 2), JOINS_DECODE);
        outline->callers[outline->caller_count - 1].copies = CROWD;
    }
}

/* An invalid value that was served has not been checked, and may do its harm only once another
 * option makes the engine use it. */
static void add_unchecked(struct stock *stock, struct outline *outline)
{
    const struct item *item = draw_invalid(stock, TAKEN);
    if (item != NULL && !(item->value->flags & VALUE_NO_PAIRS)) {
        struct question question =
            complete_question(stock, &(struct question){item->dialect, 0, {item->value}, 1},
                              MAX_QUESTION_VALUES, (struct pool){item->dialect, .is_common = true});
        stock_call(stock, outline, outline_ask(outline, question), stock_draw(stock, 2),
                   JOINS_PREFILL);
    }
}

struct outline mix_draw(struct stock *stock, int32_t number)
{
    const struct scope *scope = stock->scope;
    struct outline outline = {0};
    bool may_be_long = ++stock->mixes % LONG_ONE_IN == 0; /* by chance, too few might be */
    bool is_apart = scope->keeps_twins_apart && stock_draw(stock, 2) == 0;
    int64_t count = is_apart ? 1 : MAX(MIN(scope->together / 2, MOST_QUESTIONS_DRAWN), 2);
    int64_t witness_at = is_apart ? -1 : stock_draw(stock, count + 1);
    int32_t witness = outline_ask(&outline, stock_plain_question(stock, number));
    for (int64_t place = 0; place <= count; place++) {
        enum joining joins =
            (enum joining[]){JOINS_PREFILL, JOINS_PREFILL, JOINS_DECODE, JOINS_DECODE,
                             JOINS_AT_THE_END}[stock_draw(stock, JOINING_COUNT)];
        if (place == witness_at) {
            stock_call(stock, &outline, witness, true, joins);
        }
        if (place < count) {
            int32_t asked = outline_ask(
                &outline, draw_question(stock, number + outline.question_count, may_be_long));
            bool is_serial = is_apart || (question_flags(&outline.questions[asked]) & VALUE_SERIAL);
            stock_call(stock, &outline, asked, false, may_be_long ? JOINS_PREFILL : joins);
            stock_call(stock, &outline, asked, true, is_serial ? JOINS_BEHIND : JOINS_PREFILL);
        }
    }
    if (scope->together > 0 && !may_be_long && stock_draw(stock, CROWD_ONE_IN) == 0) {
        outline.callers[stock_draw(stock, outline.caller_count)].copies = CROWD;
    }
    if (stock_draw(stock, REFUSED_ONE_IN) == 0) {
        add_refused_crowd(stock, &outline);
    }
    if (!is_apart) {
        add_unchecked(stock, &outline);
    }
    stock_call(stock, &outline, witness, true, JOINS_AFTER);
    return outline;
}

struct outline mix_draw_rivals(struct stock *stock)
{
    struct outline outline = {0};
    for (size_t index = 0; outline.question_count == 0 && index < stock->items.count; index++) {
        struct item *item = &stock->items.items[index];
        enum effect effect = item->value->effect;
        if (!item->value->is_common || (effect != EFFECT_CHANGES && effect != EFFECT_REWORDS) ||
            !item_can_pair(item) || item->is_repetition || item->had_rivals) {
            continue;
        }
        item->had_rivals = true;
        const struct value *other = draw_value(stock, item->row, (struct pool){item->dialect});
        for (int32_t rival = 0; rival < RIVALS; rival++) {
            const struct value *value = rival == 0 && other != NULL ? other : item->value;
            int32_t asked =
                outline_ask(&outline, (struct question){item->dialect, rival, {value}, 1});
            stock_call(stock, &outline, asked, false, JOINS_AFTER);
        }
    }
    for (int32_t asked = 0; asked < outline.question_count; asked++) {
        stock_call(stock, &outline, asked, true, asked == 0 ? JOINS_AFTER : JOINS_PREFILL);
    }
    return outline;
}

struct outline mix_draw_uncached(struct stock *stock)
{
    const struct value *uncached = value_named("extra=no-cache");
    struct outline outline = {0};
    for (size_t index = 0; outline.question_count == 0 && index < stock->items.count; index++) {
        struct item *item = &stock->items.items[index];
        if (!(item->value->flags & VALUE_HITS_CACHE) || item->standing != TAKEN ||
            item->was_uncached || !value_suits(uncached, item->dialect)) {
            continue;
        }
        item->was_uncached = true;
        const struct question questions[] = {{item->dialect, 1, {item->value}, 1},
                                             {item->dialect, 0, {item->value}, 1},
                                             {item->dialect, 0, {item->value, uncached}, 2}};
        for (size_t asked = !(item->value->flags & VALUE_FAMILY); asked < COUNT_OF(questions);
             asked++) {
            stock_call(stock, &outline, outline_ask(&outline, questions[asked]), false,
                       JOINS_AFTER);
        }
    }
    return outline;
}
