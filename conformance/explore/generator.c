#include "conformance/explore/generator.h"

#include "lib/base/random.h"

#include <string.h>

enum {
    MAX_ROWS = 32,
    /* Swarm testing: most faults need one or two features together, and many hide each other. */
    MOST_VALUES_DRAWN = 4,
    LADEN_ONE_IN = 4, /* but real clients send many common ones at once */
    MOST_QUESTIONS_DRAWN = 4,
    CANDIDATES = 8,        /* of which the one with the most new pairs is taken */
    COMMON_PAIR_WORTH = 8, /* more than all the other pairs of a question */
    /* A common pair that the target refuses never counts as met, and must not take every turn. */
    UNPAIRED_ONE_IN = 4,
    /* One outline in so many has long answers, which the others would only wait for; a crowd of
     * copies; or an invalid request. */
    LONG_ONE_IN = 8,
    CROWD_ONE_IN = 6,
    INVALID_ONE_IN = 6,
    CROWD = 9, /* one more than the slots that servers often have */
    /* After the first few values of each row, mixes come between the rest, or a slow target would
     * never get to them. */
    FIRST_SINGLES = 36,
    MIX_ONE_IN = 5,
    RIVALS_ONE_IN = 4, /* of the mixes, until each common value has had its rivals */
    RIVALS = 3,
    OTHER_ROUTE_DELAYS = 4,
    DELAY_TURNS = 6,
    ROW_TURNS = 100, /* over which the values of each row are spread */
    SHORTEST_ROW = 12,
    MOST_PACKED = 3, /* new values in one scenario, each in its own requests */
    LONG_TOKENS = 100,
    LONG_PROMPT_TOKENS = 600,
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
    bool was_contested; /* its refusal */
};

struct generator {
    const struct scope *scope;
    struct random random;
    ARRAY_OF(struct item) items; /* in the order in which they are tried */
    size_t next;
    size_t next_rival;
    int32_t mixes;
    int32_t row_count;
    int32_t drawn;
    /* How often two items have been in one request, and in two requests that overlapped. */
    uint8_t *within;
    uint8_t *between;
    ARRAY_OF(struct outline) avoided;
};

static int64_t draw(struct generator *generator, int64_t count)
{
    return random_between(&generator->random, 0, count - 1);
}

static bool is_fit(const struct scope *scope, const struct value *value)
{
    bool is_sized = value->prompt_tokens != 0 || (value->flags & VALUE_FROM_END);
    int32_t tokens = is_sized ? sizing_prompt_tokens(scope->sizing, value) : 1;
    return tokens > 0 && tokens <= scope->most_prompt_tokens &&
           (scope->answers_end || !(value->flags & VALUE_UNBOUNDED)) &&
           (scope->clients_leave || value->leave.at == AT_NONE) &&
           (!scope->sizing->target->http2 || value->header == NULL || value->validity != VALID ||
            !(strstr(value->header, "Connection:") || strstr(value->header, "Transfer-")));
}

/* Another route has code of its own for the same options, but shares the engine behind them. So
 * what it has in common with the target's own API comes last, except for the usual value of each
 * row. */
static bool is_repetition(const struct scope *scope, const struct item *item)
{
    const struct value *value = item->value;
    return item->dialect != scope->routes[0] && value_suits(value, scope->routes[0]) &&
           (value->validity != VALID || value != value_usual(value, item->dialect));
}

static void add_item(struct generator *generator, const struct value *value, size_t route)
{
    const struct scope *scope = generator->scope;
    const struct dialect *dialect = scope->routes[route];
    if (dialect == NULL || !value_suits(value, dialect)) {
        return;
    }
    struct item item = {value, dialect, generator->row_count,
                        .order = random_next(&generator->random),
                        .standing = is_fit(scope, value) ? UNTRIED : UNFIT};
    for (size_t index = 0; index < generator->items.count; index++) {
        const struct item *other = &generator->items.items[index];
        if (values_share_row(other->value, value)) {
            item.row = other->row;
            item.rank += other->dialect == dialect && other->value->validity == value->validity;
        }
    }
    generator->row_count += item.row == generator->row_count;
    *ARRAY_ADD(&generator->items) = item;
}

/* The first of every row comes first, and each row then advances in proportion to its length, so
 * that a slow target gets some of each. What is not valid comes later, being the likeliest to end
 * the run. */
static void assign_turns(struct generator *generator)
{
    for (size_t index = 0; index < generator->items.count; index++) {
        struct item *item = &generator->items.items[index];
        int32_t alike = 0;
        for (size_t other = 0; other < generator->items.count; other++) {
            const struct item *peer = &generator->items.items[other];
            alike += peer->row == item->row && peer->dialect == item->dialect &&
                     peer->value->validity == item->value->validity;
        }
        int32_t delays =
            (item->value->validity == DOUBTFUL ? 2 : item->value->validity == INVALID) +
            (item->dialect != generator->scope->routes[0] ? OTHER_ROUTE_DELAYS : 0);
        item->turn = ROW_TURNS * item->rank / MAX(alike, SHORTEST_ROW) + delays * DELAY_TURNS +
                     (is_repetition(generator->scope, item) ? ROW_TURNS : 0);
    }
}

static int compare_items(const void *left_item, const void *right_item)
{
    const struct item *left = left_item;
    const struct item *right = right_item;
    int64_t lead = left->turn - right->turn;
    return lead != 0 ? (int)lead : (left->order > right->order) - (left->order < right->order);
}

struct generator *generator_start(const struct scope *scope, uint64_t seed)
{
    struct generator *generator = MEMORY_NEW(struct generator, 1);
    *generator = (struct generator){scope, random_stream(seed, "explore")};
    for (size_t route = 0; route < MAX_ROUTES; route++) {
        for (size_t table = 0; table < VALUE_TABLE_COUNT; table++) {
            for (const struct value *value = value_tables[table]; value->name != NULL; value++) {
                add_item(generator, value, route);
            }
        }
    }
    size_t count = generator->items.count;
    assign_turns(generator);
    qsort(generator->items.items, count, sizeof(struct item), compare_items);
    generator->within = MEMORY_NEW(uint8_t, count * count);
    generator->between = MEMORY_NEW(uint8_t, count * count);
    return generator;
}

void generator_stop(struct generator *generator)
{
    free(generator->items.items);
    free(generator->within);
    free(generator->between);
    free(generator->avoided.items);
    free(generator);
}

static struct question plain_question(struct generator *generator, int32_t topic)
{
    return (struct question){generator->scope->routes[0], topic % USUAL_TOPICS};
}

static void call(const struct generator *generator, struct outline *outline, int32_t question,
                 bool stream, enum joining joins)
{
    const struct scope *scope = generator->scope;
    outline_call(outline, (struct caller){question, (stream && scope->streams) || !scope->plain,
                                          scope->together > 0 ? joins : JOINS_AFTER});
}

/* The question and its twin join a witness, in prefill and in decode; a second witness joins them;
 * and a canary follows. */
static struct outline surround(struct generator *generator, struct question question)
{
    const struct scope *scope = generator->scope;
    struct outline outline = {0};
    unsigned flags = question_flags(&question);
    int32_t asked = outline_ask(&outline, question);
    int32_t witness = outline_ask(&outline, plain_question(generator, question.topic + 1));
    if (flags & VALUE_SERIAL) {
        call(generator, &outline, asked, (flags & VALUE_SHARES) != 0, JOINS_AFTER);
        if (flags & VALUE_FAMILY) {
            question.topic++;
            call(generator, &outline, outline_ask(&outline, question), false, JOINS_AFTER);
        }
        call(generator, &outline, asked, false, JOINS_AFTER);
        call(generator, &outline, asked, true, JOINS_AFTER);
    } else if (scope->keeps_twins_apart || (flags & VALUE_UNBOUNDED && scope->together < 2)) {
        call(generator, &outline, asked, false, JOINS_AFTER);
        call(generator, &outline, asked, true, JOINS_AFTER);
    } else {
        call(generator, &outline, witness, true, JOINS_AFTER);
        call(generator, &outline, asked, false, JOINS_PREFILL);
        call(generator, &outline, asked, true, JOINS_PREFILL);
        if (scope->together > outline.caller_count) {
            int32_t second = outline_ask(&outline, plain_question(generator, question.topic + 2));
            call(generator, &outline, second, false, JOINS_PREFILL);
        }
    }
    call(generator, &outline, witness, true, JOINS_AFTER);
    return outline;
}

static size_t find_item(const struct generator *generator, const struct value *value,
                        const struct dialect *dialect)
{
    size_t index = 0;
    while (generator->items.items[index].value != value ||
           generator->items.items[index].dialect != dialect) {
        index++;
    }
    return index;
}

static uint8_t *count_of(uint8_t *counts, const struct generator *generator, size_t left,
                         size_t right)
{
    return &counts[MIN(left, right) * generator->items.count + MAX(left, right)];
}

/* Walks the pairs of two questions, or within one. Returns how novel they are: most for two common
 * values that have never met. */
static int64_t visit_pairs(struct generator *generator, const struct question *left,
                           const struct question *right, bool marks)
{
    int64_t novelty = 0;
    for (int32_t first = 0; first < left->value_count; first++) {
        size_t one = find_item(generator, left->values[first], left->dialect);
        for (int32_t second = left == right ? first + 1 : 0; second < right->value_count;
             second++) {
            size_t other = find_item(generator, right->values[second], right->dialect);
            uint8_t *count = count_of(left == right ? generator->within : generator->between,
                                      generator, one, other);
            bool is_common = left->values[first]->is_common && right->values[second]->is_common;
            novelty += *count != 0 ? 0 : is_common ? COMMON_PAIR_WORTH : 1;
            *count |= marks;
        }
    }
    return novelty;
}

static bool is_long(const struct value *value)
{
    return value->tokens >= LONG_TOKENS || (value->flags & VALUE_UNBOUNDED) ||
           value->prompt_tokens >= LONG_PROMPT_TOKENS;
}

static bool can_pair(const struct item *item)
{
    return item->standing == TAKEN && item->value->validity != INVALID &&
           !(item->value->flags & (VALUE_NO_PAIRS | VALUE_FAMILY));
}

/* Which items may be drawn. */
struct pool {
    const struct dialect *dialect;
    bool has_long;
    bool is_common;
};

/* The earlier values of a row are drawn more often. NULL if it has none in the pool. */
static const struct value *draw_value(struct generator *generator, int32_t row, struct pool pool)
{
    const struct value *chosen = NULL;
    double total = 0;
    for (size_t index = 0; index < generator->items.count; index++) {
        const struct item *item = &generator->items.items[index];
        if (item->row == row && item->dialect == pool.dialect && can_pair(item) &&
            (pool.has_long || !is_long(item->value)) &&
            (item->value->is_common || !pool.is_common)) {
            int32_t rank = pool.is_common ? 0 : item->rank + 2 * (int32_t)item->value->validity;
            double weight = (is_long(item->value) ? MOST_VALUES_DRAWN : 1.0) / (2 + rank);
            total += weight;
            chosen = random_unit(&generator->random) * total <= weight ? item->value : chosen;
        }
    }
    return chosen;
}

/* Rows are drawn alike, however many values they have. */
static void fill_question(struct generator *generator, struct question *question, int64_t wanted,
                          struct pool pool)
{
    for (int32_t tries = 0; tries < MAX_ROWS && question->value_count < wanted; tries++) {
        const struct value *value =
            draw_value(generator, (int32_t)draw(generator, generator->row_count), pool);
        if (value != NULL && question_value_in_row(question, value) == NULL) {
            question->values[question->value_count++] = value;
        }
    }
}

static bool can_meet(const struct item *left, const struct item *right)
{
    return can_pair(left) && can_pair(right) && left->dialect == right->dialect;
}

/* Gives the question two common values that have never been in one request, if any are left. */
static void draw_common_pair(struct generator *generator, struct question *question,
                             bool may_be_long)
{
    const struct item *items = generator->items.items;
    int64_t seen = 0;
    for (size_t left = 0; left < generator->items.count; left++) {
        bool may_start = items[left].value->is_common && items[left].dialect == question->dialect;
        for (size_t right = left; may_start && right < generator->items.count; right++) {
            const struct value *pair[] = {items[left].value, items[right].value};
            if (pair[1]->is_common && can_meet(&items[left], &items[right]) &&
                items[left].row != items[right].row &&
                (is_long(pair[0]) || is_long(pair[1])) == may_be_long &&
                *count_of(generator->within, generator, left, right) == 0 &&
                draw(generator, ++seen) == 0) {
                *question =
                    (struct question){question->dialect, question->topic, {pair[0], pair[1]}, 2};
            }
        }
    }
}

static struct question draw_question(struct generator *generator, const struct outline *outline,
                                     bool may_be_long)
{
    struct question best = {0};
    int64_t most = -1;
    const struct dialect *route =
        generator->scope->routes[draw(generator, (int64_t)4 * MAX_ROUTES) == 0
                                     ? 1 + draw(generator, MAX_ROUTES - 1)
                                     : 0];
    bool is_laden = draw(generator, LADEN_ONE_IN) == 0;
    int64_t wanted = is_laden ? MAX_QUESTION_VALUES : 2 + draw(generator, MOST_VALUES_DRAWN - 1);
    struct question start = plain_question(generator, outline->question_count + generator->drawn);
    start.dialect = route != NULL ? route : start.dialect;
    if (may_be_long || draw(generator, UNPAIRED_ONE_IN) > 0) {
        draw_common_pair(generator, &start, may_be_long);
    }
    for (int32_t candidate = 0; candidate < CANDIDATES; candidate++) {
        struct question question = start;
        fill_question(generator, &question, wanted,
                      (struct pool){start.dialect, may_be_long, is_laden});
        int64_t novelty = visit_pairs(generator, &question, &question, false);
        if (novelty > most) {
            best = question;
            most = novelty;
        }
    }
    return best;
}

static void add_invalid(struct generator *generator, struct outline *outline)
{
    const struct item *item =
        &generator->items.items[draw(generator, (int64_t)generator->items.count)];
    for (size_t tries = 0;
         tries < MAX_ROWS && (item->standing != REFUSED || item->value->flags & VALUE_UNBOUNDED);
         tries++) {
        item = &generator->items.items[draw(generator, (int64_t)generator->items.count)];
    }
    if (item->standing == REFUSED && item->value->validity == INVALID &&
        !(item->value->flags & VALUE_UNBOUNDED)) {
        struct question question = {item->dialect, 0, {item->value}, 1};
        call(generator, outline, outline_ask(outline, question), draw(generator, 2), JOINS_DECODE);
        outline->callers[outline->caller_count - 1].copies = CROWD;
    }
}

/* A few unlike questions with their twins, a witness among them, and a canary. */
static struct outline draw_mix(struct generator *generator)
{
    const struct scope *scope = generator->scope;
    struct outline outline = {0};
    bool may_be_long = draw(generator, LONG_ONE_IN) == 0;
    bool is_apart = scope->keeps_twins_apart && draw(generator, 2) == 0;
    int64_t count = is_apart ? 1 : MAX(MIN(scope->together / 2, MOST_QUESTIONS_DRAWN), 2);
    int64_t witness_at = is_apart ? -1 : draw(generator, count + 1);
    int32_t witness = outline_ask(&outline, plain_question(generator, generator->drawn));
    for (int64_t place = 0; place <= count; place++) {
        enum joining joins =
            (enum joining[]){JOINS_PREFILL, JOINS_PREFILL, JOINS_DECODE, JOINS_DECODE,
                             JOINS_AT_THE_END}[draw(generator, JOINING_COUNT)];
        if (place == witness_at) {
            call(generator, &outline, witness, true, joins);
        }
        if (place < count) {
            int32_t asked = outline_ask(&outline, draw_question(generator, &outline, may_be_long));
            bool is_serial = is_apart || (question_flags(&outline.questions[asked]) & VALUE_SERIAL);
            call(generator, &outline, asked, false, may_be_long ? JOINS_PREFILL : joins);
            call(generator, &outline, asked, true, is_serial ? JOINS_BEHIND : JOINS_PREFILL);
        }
    }
    if (scope->together > 0 && !may_be_long && draw(generator, CROWD_ONE_IN) == 0) {
        outline.callers[draw(generator, outline.caller_count)].copies = CROWD;
    }
    if (draw(generator, INVALID_ONE_IN) == 0) {
        add_invalid(generator, &outline);
    }
    call(generator, &outline, witness, true, JOINS_AFTER);
    return outline;
}

/* A value that changes the answer has no reference, and what a neighbour does to it shows in both
 * twins alike. So it is asked alone first, and then beside others of its row. No callers if every
 * common value that was tried has been. */
static struct outline draw_rivals(struct generator *generator)
{
    struct outline outline = {0};
    while (outline.question_count == 0 && generator->next_rival < generator->next) {
        const struct item *item = &generator->items.items[generator->next_rival++];
        if (!item->value->is_common || item->value->effect != EFFECT_CHANGES || !can_pair(item) ||
            is_repetition(generator->scope, item)) {
            continue;
        }
        const struct value *other = draw_value(generator, item->row, (struct pool){item->dialect});
        for (int32_t rival = 0; rival < RIVALS; rival++) {
            const struct value *value = rival == 0 && other != NULL ? other : item->value;
            int32_t asked =
                outline_ask(&outline, (struct question){item->dialect, rival, {value}, 1});
            call(generator, &outline, asked, false, JOINS_AFTER);
        }
    }
    for (int32_t asked = 0; asked < outline.question_count; asked++) {
        call(generator, &outline, asked, true, asked == 0 ? JOINS_AFTER : JOINS_PREFILL);
    }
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
    struct question question = plain_question(generator, 0);
    if (question.dialect->generates) {
        question.values[question.value_count++] = value_named("cap=longer");
    }
    call(generator, &outline, outline_ask(&outline, question), false, JOINS_AFTER);
    outline.callers[0].copies = generator->scope->throng;
    call(generator, &outline, outline_ask(&outline, plain_question(generator, 1)), true,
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
    int32_t room = MIN(generator->scope->together / 2 - 1, MOST_PACKED) - 1;
    for (size_t index = generator->next; index < generator->items.count && room > 0; index++) {
        struct item *item = &generator->items.items[index];
        if (!can_pack(item) || is_long(item->value) != is_long(first->value)) {
            continue;
        }
        struct outline packed = *outline;
        int32_t asked = outline_ask(
            &packed,
            (struct question){
                item->dialect, (generator->drawn + room) % USUAL_TOPICS, {item->value}, 1});
        packed.caller_count = AFTER_TWINS;
        call(generator, &packed, asked, false, JOINS_DECODE);
        call(generator, &packed, asked, true, JOINS_PREFILL);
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
    for (size_t index = 0; index < generator->items.count && outline.caller_count == 0; index++) {
        struct item *item = &generator->items.items[index];
        if (item->standing != REFUSED || item->was_contested || item->value->implied_by == NULL) {
            continue;
        }
        const struct value *greater = value_named(item->value->implied_by);
        item->was_contested =
            value_suits(greater, item->dialect) &&
            generator->items.items[find_item(generator, greater, item->dialect)].standing == TAKEN;
        const struct value *const both[] = {greater, item->value};
        for (size_t side = 0; item->was_contested && side < COUNT_OF(both); side++) {
            int32_t asked =
                outline_ask(&outline, (struct question){item->dialect, 0, {both[side]}, 1});
            call(generator, &outline, asked, false, JOINS_AFTER);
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
    generator->drawn++;
    if (generator->drawn == FIRST_SINGLES && generator->scope->throng > CROWD) {
        return draw_throng(generator);
    }
    bool mixes = generator->drawn > FIRST_SINGLES && generator->drawn % MIX_ONE_IN == 0;
    while (!mixes && generator->next < generator->items.count) {
        struct item *item = &generator->items.items[generator->next++];
        struct question question = {
            item->dialect, generator->drawn % USUAL_TOPICS, {item->value}, 1};
        struct outline outline = surround(generator, question);
        if (item->standing == UNTRIED && !is_avoided(generator, &outline)) {
            if (generator->drawn > FIRST_SINGLES && can_pack(item) &&
                outline_has_company(&outline)) {
                pack(generator, &outline, item);
            }
            return outline;
        }
    }
    *novel = -1;
    for (int32_t tries = 0; tries < MAX_ROWS; tries++) {
        bool has_rivals = generator->scope->together > 1 && ++generator->mixes % RIVALS_ONE_IN == 0;
        struct outline outline = has_rivals ? draw_rivals(generator) : (struct outline){0};
        outline = outline.caller_count > 0 ? outline : draw_mix(generator);
        if (!is_avoided(generator, &outline)) {
            return outline;
        }
    }
    return surround(generator, plain_question(generator, generator->drawn));
}

void generator_learn(struct generator *generator, const struct outline *outline,
                     const bool *refused)
{
    for (int32_t caller = 0; caller < outline->caller_count; caller++) {
        const struct question *question = outline_question(outline, caller);
        if (question->value_count == 1) {
            struct item *item =
                &generator->items
                     .items[find_item(generator, question->values[0], question->dialect)];
            item->standing = refused[caller] && item->standing != TAKEN ? REFUSED : TAKEN;
        }
        for (int32_t other = 0; other <= caller && !refused[caller]; other++) {
            if (!refused[other] && (other == caller || outline_has_company(outline))) {
                visit_pairs(generator, outline_question(outline, other), question, true);
            }
        }
    }
}

void generator_avoid(struct generator *generator, const struct outline *outline)
{
    if (outline_value_count(outline) > 0) {
        *ARRAY_ADD(&generator->avoided) = *outline;
    }
}

/* Among the values of the target's own API that it takes. */
static struct coverage cover_pairs(const struct generator *generator, uint8_t *counts,
                                   bool only_common, const char *name)
{
    struct coverage coverage = {text_copy(name)};
    const struct item *items = generator->items.items;
    for (size_t left = 0; left < generator->items.count; left++) {
        for (size_t right = left; right < generator->items.count && can_pair(&items[left]);
             right++) {
            bool is_common = items[left].value->is_common && items[right].value->is_common;
            if (can_meet(&items[left], &items[right]) && (is_common || !only_common) &&
                items[left].dialect == generator->scope->routes[0] &&
                (counts == generator->between || items[left].row != items[right].row)) {
                coverage.total++;
                coverage.tried += *count_of(counts, generator, left, right);
            }
        }
    }
    return coverage;
}

void generator_report(const struct generator *generator, struct check_result *result)
{
    struct coverage values = {text_copy("values"), .total = (int64_t)generator->items.count};
    for (size_t index = 0; index < generator->items.count; index++) {
        const struct item *item = &generator->items.items[index];
        bool is_own = item->dialect == generator->scope->routes[0];
        struct text_list *list = item->standing <= UNFIT ? &values.untried : NULL;
        values.tried += list == NULL;
        list = item->standing == REFUSED && item->value->validity == VALID ? &values.refused : list;
        if (list != NULL) {
            text_list_add(list, "%s%s%s", is_own ? "" : item->dialect->name, is_own ? "" : ":",
                          item->value->name);
        }
    }
    *ARRAY_ADD(&result->coverage) = values;
    *ARRAY_ADD(&result->coverage) = cover_pairs(generator, generator->within, true, "common pairs");
    *ARRAY_ADD(&result->coverage) =
        cover_pairs(generator, generator->within, false, "pairs in a request");
    *ARRAY_ADD(&result->coverage) =
        cover_pairs(generator, generator->between, false, "pairs of neighbours");
}
