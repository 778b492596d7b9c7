#include "conformance/explore/generator.h"

#include "conformance/explore/mixes.h"

enum {
    /* After the first few values of each row, mixes come between the rest, or a slow target would
     * never get to them. */
    FIRST_SINGLES = 36,
    MIX_ONE_IN = 5,
    MIX_TRIES = 32,    /* for one that is not to be avoided */
    RIVALS_ONE_IN = 4, /* of the mixes, until each common value has had its rivals */
    MOST_PACKED = 3,   /* new values in one scenario, each in its own requests */
};

struct generator {
    struct stock stock;
    size_t next; /* of its items, to try by itself */
    int32_t mixes;
    int32_t drawn;
    ARRAY_OF(struct outline) avoided;
};

struct generator *generator_start(const struct scope *scope, uint64_t seed)
{
    struct generator *generator = MEMORY_NEW(struct generator, 1);
    stock_fill(&generator->stock, scope, seed);
    return generator;
}

void generator_stop(struct generator *generator)
{
    stock_free(&generator->stock);
    free(generator->avoided.items);
    free(generator);
}

/* Only the first topic was seen to end by itself, and a model may loop on another. */
static struct question ask_for(const struct item *item, int32_t topic)
{
    topic = item->value->flags & VALUE_UNBOUNDED ? 0 : topic % USUAL_TOPICS;
    return (struct question){item->dialect, topic, {item->value}, 1};
}

/* The question and its twin join a witness, in prefill and in decode; a second witness joins them;
 * and a canary follows. That has the question's prompt, so it gets the same slot or cache entry,
 * and reaches any stop string that was left there. */
static struct outline surround(struct generator *generator, struct question question)
{
    const struct scope *scope = generator->stock.scope;
    struct outline outline = {0};
    unsigned flags = question_flags(&question);
    int32_t asked = outline_ask(&outline, question);
    int32_t witness =
        outline_ask(&outline, stock_plain_question(&generator->stock, question.topic + 1));
    if (flags & VALUE_SERIAL) {
        stock_call(&generator->stock, &outline, asked, (flags & VALUE_SHARES) != 0, JOINS_AFTER);
        if (flags & VALUE_FAMILY) {
            question.topic++;
            stock_call(&generator->stock, &outline, outline_ask(&outline, question), false,
                       JOINS_AFTER);
        }
        if (question.values[0]->interlude != NULL) {
            question.values[0] = value_named(question.values[0]->interlude);
            stock_call(&generator->stock, &outline, outline_ask(&outline, question), false,
                       JOINS_AFTER);
        }
        stock_call(&generator->stock, &outline, asked, false, JOINS_AFTER);
        stock_call(&generator->stock, &outline, asked, true, JOINS_AFTER);
    } else if (scope->keeps_twins_apart || (flags & VALUE_UNBOUNDED && scope->together < 2)) {
        stock_call(&generator->stock, &outline, asked, false, JOINS_AFTER);
        stock_call(&generator->stock, &outline, asked, true, JOINS_AFTER);
    } else {
        stock_call(&generator->stock, &outline, witness, true, JOINS_AFTER);
        stock_call(&generator->stock, &outline, asked, false, JOINS_PREFILL);
        stock_call(&generator->stock, &outline, asked, true, JOINS_PREFILL);
        if (scope->together > outline.caller_count) {
            int32_t second =
                outline_ask(&outline, stock_plain_question(&generator->stock, question.topic + 2));
            stock_call(&generator->stock, &outline, second, false, JOINS_PREFILL);
        }
    }
    int32_t canary = outline_ask(
        &outline, stock_plain_question(&generator->stock, outline.questions[asked].topic));
    stock_call(&generator->stock, &outline, canary, true, JOINS_AFTER);
    return outline;
}

static bool is_avoided(const struct generator *generator, const struct outline *outline)
{
    for (size_t index = 0; index < generator->avoided.count; index++) {
        if (outline_covers(outline, &generator->avoided.items[index])) {
            return true;
        }
    }
    return false;
}

/* Plain requests are sent fastest, so they pile up and then drain. */
static struct outline draw_throng(struct generator *generator)
{
    struct outline outline = {0};
    struct question question = stock_plain_question(&generator->stock, 0);
    if (question.dialect->generates) {
        question.values[question.value_count++] = value_named("cap=longer");
    }
    stock_call(&generator->stock, &outline, outline_ask(&outline, question), false, JOINS_AFTER);
    outline.callers[0].copies = generator->stock.scope->throng;
    stock_call(&generator->stock, &outline,
               outline_ask(&outline, stock_plain_question(&generator->stock, 1)), true,
               JOINS_AFTER);
    return outline;
}

static bool can_pack(const struct item *item)
{
    return item->standing == UNTRIED && !(item->value->flags & (VALUE_SERIAL | VALUE_FROM_END));
}

/* Adds untried values that take about as long. Each joins once the one before has a token, so that
 * the first without one is the likely cause of a crash. */
static void pack(struct generator *generator, struct outline *outline, const struct item *first)
{
    enum {
        AFTER_TWINS = 3 /* the witness, and the two callers of the first value */
    };
    int32_t room = MIN(generator->stock.scope->together / 2 - 1, MOST_PACKED) - 1;
    for (size_t index = generator->next; index < generator->stock.items.count && room > 0;
         index++) {
        struct item *item = &generator->stock.items.items[index];
        if (!can_pack(item) || value_is_long(item->value) != value_is_long(first->value)) {
            continue;
        }
        struct outline packed = *outline;
        int32_t asked = outline_ask(&packed, ask_for(item, generator->drawn + room));
        packed.caller_count = AFTER_TWINS;
        stock_call(&generator->stock, &packed, asked, false, JOINS_DECODE);
        stock_call(&generator->stock, &packed, asked, true, JOINS_PREFILL);
        for (int32_t caller = AFTER_TWINS; caller < outline->caller_count; caller++) {
            outline_call(&packed, outline->callers[caller]);
        }
        if (!is_avoided(generator, &packed)) {
            *outline = packed;
            item->standing = SENT;
            room--;
        }
    }
}

/* A refused value, after one that implies it and was served. No callers if there is none. */
static struct outline contest_refusal(struct generator *generator)
{
    struct outline outline = {.lacks_references = true};
    for (size_t index = 0; index < generator->stock.items.count && outline.caller_count == 0;
         index++) {
        struct item *item = &generator->stock.items.items[index];
        if (item->standing != REFUSED || item->was_contested || item->value->implied_by == NULL) {
            continue;
        }
        const struct value *greater = value_named(item->value->implied_by);
        item->was_contested =
            value_suits(greater, item->dialect) &&
            stock_find(&generator->stock, greater, item->dialect)->standing == TAKEN;
        const struct value *const both[] = {greater, item->value};
        for (size_t side = 0; item->was_contested && side < COUNT_OF(both); side++) {
            int32_t asked =
                outline_ask(&outline, (struct question){item->dialect, 0, {both[side]}, 1});
            stock_call(&generator->stock, &outline, asked, false, JOINS_AFTER);
        }
    }
    return outline;
}

struct outline generator_next(struct generator *generator, int32_t *novel)
{
    struct outline contest = contest_refusal(generator);
    *novel = 0;
    if (contest.caller_count > 0 && !is_avoided(generator, &contest)) {
        return contest;
    }
    struct outline uncached = mix_draw_uncached(&generator->stock);
    if (uncached.caller_count > 0 && !is_avoided(generator, &uncached)) {
        return uncached;
    }
    generator->drawn++;
    if (generator->drawn == FIRST_SINGLES && generator->stock.scope->throng > CROWD) {
        return draw_throng(generator);
    }
    bool mixes = generator->drawn > FIRST_SINGLES && generator->drawn % MIX_ONE_IN == 0;
    while (!mixes && generator->next < generator->stock.items.count) {
        struct item *item = &generator->stock.items.items[generator->next++];
        struct outline outline = surround(generator, ask_for(item, generator->drawn));
        if (item->standing == UNTRIED && !is_avoided(generator, &outline)) {
            if (generator->drawn > FIRST_SINGLES && can_pack(item) &&
                outline_has_company(&outline)) {
                pack(generator, &outline, item);
            }
            return outline;
        }
    }
    *novel = -1;
    for (int32_t tries = 0; tries < MIX_TRIES; tries++) {
        bool has_rivals =
            generator->stock.scope->together > 1 && ++generator->mixes % RIVALS_ONE_IN == 0;
        struct outline outline =
            has_rivals ? mix_draw_rivals(&generator->stock) : (struct outline){0};
        outline =
            outline.caller_count > 0 ? outline : mix_draw(&generator->stock, generator->drawn);
        if (!is_avoided(generator, &outline)) {
            return outline;
        }
    }
    return surround(generator, stock_plain_question(&generator->stock, generator->drawn));
}

void generator_learn(struct generator *generator, const struct outline *outline,
                     const enum reception *receptions)
{
    for (int32_t caller = 0; caller < outline->caller_count; caller++) {
        const struct question *question = outline_question(outline, caller);
        bool is_taken =
            receptions[caller] == RECEPTION_TAKEN || receptions[caller] == RECEPTION_UNAVAILABLE;
        if (question->value_count == 1) {
            struct item *item =
                stock_find(&generator->stock, question->values[0], question->dialect);
            item->standing = is_taken || item->standing == TAKEN ? TAKEN : REFUSED;
            item->was_refused |= receptions[caller] == RECEPTION_REFUSED ||
                                 receptions[caller] == RECEPTION_UNAVAILABLE;
        }
        for (int32_t other = 0; other <= caller && is_taken; other++) {
            if (receptions[other] == RECEPTION_TAKEN &&
                (other == caller || outline_has_company(outline))) {
                stock_visit_pairs(&generator->stock, outline_question(outline, other), question,
                                  true);
            }
        }
    }
}

void generator_put_back(struct generator *generator, const struct outline *outline)
{
    for (int32_t index = 0; index < outline->question_count; index++) {
        const struct question *question = &outline->questions[index];
        struct item *item =
            question->value_count == 1
                ? stock_find(&generator->stock, question->values[0], question->dialect)
                : NULL;
        if (item != NULL && item->standing < TAKEN) {
            item->standing = item->was_put_back ? REFUSED : UNTRIED;
            item->was_put_back = true;
            generator->next = MIN(generator->next, (size_t)(item - generator->stock.items.items));
        }
    }
}

/* A server may keep some of its context to itself. */
bool generator_take_refused(struct generator *generator, struct question *question)
{
    for (size_t index = 0; index < generator->stock.items.count; index++) {
        struct item *item = &generator->stock.items.items[index];
        if (item->was_refused && !item->was_contested && item->value->validity == VALID &&
            item->value->prompt_tokens == 0) {
            item->was_contested = true;
            *question = (struct question){item->dialect, 0, {item->value}, 1};
            struct outline outline = surround(generator, *question);
            if (!is_avoided(generator, &outline)) {
                return true;
            }
        }
    }
    return false;
}

void generator_avoid(struct generator *generator, const struct outline *outline)
{
    if (outline_value_count(outline) > 0) {
        *ARRAY_ADD(&generator->avoided) = *outline;
    }
}

void generator_report(const struct generator *generator, struct check_result *result)
{
    stock_report(&generator->stock, result);
}
