#include "conformance/explore/stock.h"

#include <string.h>

enum {
    COMMON_PAIR_WORTH = 8, /* more than all the other pairs of a question */
    OTHER_ROUTE_DELAYS = 4,
    DELAY_TURNS = 6,
    ROW_TURNS = 100, /* over which the values of each row are spread */
    SHORTEST_ROW = 12,
    LONG_TOKENS = 100,
    LONG_PROMPT_TOKENS = 600,
};

int64_t stock_draw(struct stock *stock, int64_t count)
{
    return random_between(&stock->random, 0, count - 1);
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
static bool is_repetition(const struct item *item)
{
    const struct value *value = item->value;
    return !item->is_own &&
           (value->validity != VALID || value != value_usual(value, item->dialect));
}

static void add_item(struct stock *stock, const struct value *value, size_t route)
{
    const struct scope *scope = stock->scope;
    const struct dialect *dialect = scope->routes[route];
    if (dialect == NULL || !value_suits(value, dialect)) {
        return;
    }
    struct item item = {value, dialect, stock->row_count, .order = random_next(&stock->random),
                        .standing = is_fit(scope, value) ? UNTRIED : UNFIT};
    for (size_t index = 0; index < stock->items.count; index++) {
        const struct item *other = &stock->items.items[index];
        if (values_share_row(other->value, value)) {
            item.row = other->row;
            item.rank += other->dialect == dialect && other->value->validity == value->validity;
        }
    }
    item.is_own = route == 0 || !value_suits(value, scope->routes[0]);
    item.is_repetition = is_repetition(&item);
    stock->row_count += item.row == stock->row_count;
    *ARRAY_ADD(&stock->items) = item;
}

/* The first of every row comes first, and each row then advances in proportion to its length, so
 * that a slow target gets some of each. What is not valid comes later, being the likeliest to end
 * the run. */
static void assign_turns(struct stock *stock)
{
    for (size_t index = 0; index < stock->items.count; index++) {
        struct item *item = &stock->items.items[index];
        int32_t alike = 0;
        for (size_t other = 0; other < stock->items.count; other++) {
            const struct item *peer = &stock->items.items[other];
            alike += peer->row == item->row && peer->dialect == item->dialect &&
                     peer->value->validity == item->value->validity;
        }
        int32_t delays =
            (item->value->validity == DOUBTFUL ? 2 : item->value->validity == INVALID) +
            (item->dialect != stock->scope->routes[0] ? OTHER_ROUTE_DELAYS : 0);
        item->turn = ROW_TURNS * item->rank / MAX(alike, SHORTEST_ROW) + delays * DELAY_TURNS +
                     (item->is_repetition ? ROW_TURNS : 0);
    }
}

static int compare_items(const void *left_item, const void *right_item)
{
    const struct item *left = left_item;
    const struct item *right = right_item;
    int64_t lead = left->turn - right->turn;
    return lead != 0 ? (int)lead : (left->order > right->order) - (left->order < right->order);
}

void stock_fill(struct stock *stock, const struct scope *scope, uint64_t seed)
{
    *stock = (struct stock){scope, random_stream(seed, "explore")};
    for (size_t route = 0; route < MAX_ROUTES; route++) {
        for (size_t table = 0; table < VALUE_TABLE_COUNT; table++) {
            for (const struct value *value = value_tables[table]; value->name != NULL; value++) {
                add_item(stock, value, route);
            }
        }
    }
    size_t count = stock->items.count;
    assign_turns(stock);
    qsort(stock->items.items, count, sizeof(struct item), compare_items);
    stock->within = MEMORY_NEW(uint8_t, count * count);
    stock->between = MEMORY_NEW(uint8_t, count * count);
}

void stock_free(struct stock *stock)
{
    free(stock->items.items);
    free(stock->within);
    free(stock->between);
}

struct question stock_plain_question(const struct stock *stock, int32_t topic)
{
    return (struct question){stock->scope->routes[0], topic % USUAL_TOPICS};
}

void stock_call(const struct stock *stock, struct outline *outline, int32_t question, bool stream,
                enum joining joins)
{
    const struct scope *scope = stock->scope;
    outline_call(outline, (struct caller){question, (stream && scope->streams) || !scope->plain,
                                          scope->together > 0 ? joins : JOINS_AFTER});
}

struct item *stock_find(const struct stock *stock, const struct value *value,
                        const struct dialect *dialect)
{
    struct item *item = stock->items.items;
    while (item->value != value || item->dialect != dialect) {
        item++;
    }
    return item;
}

static size_t place_pair(const struct stock *stock, const struct item *left,
                         const struct item *right)
{
    size_t one = (size_t)(left - stock->items.items);
    size_t other = (size_t)(right - stock->items.items);
    return MIN(one, other) * stock->items.count + MAX(one, other);
}

bool stock_have_met(const struct stock *stock, const struct item *left, const struct item *right)
{
    return stock->within[place_pair(stock, left, right)] != 0;
}

int64_t stock_visit_pairs(struct stock *stock, const struct question *left,
                          const struct question *right, bool marks)
{
    int64_t novelty = 0;
    uint8_t *met = left == right ? stock->within : stock->between;
    for (int32_t first = 0; first < left->value_count; first++) {
        const struct item *one = stock_find(stock, left->values[first], left->dialect);
        for (int32_t second = left == right ? first + 1 : 0; second < right->value_count;
             second++) {
            const struct item *other = stock_find(stock, right->values[second], right->dialect);
            size_t place = place_pair(stock, one, other);
            bool is_common = one->value->is_common && other->value->is_common;
            novelty += met[place] != 0 ? 0 : is_common ? COMMON_PAIR_WORTH : 1;
            met[place] |= marks;
        }
    }
    return novelty;
}

bool value_is_long(const struct value *value)
{
    return value->tokens >= LONG_TOKENS || (value->flags & VALUE_UNBOUNDED) ||
           value->prompt_tokens >= LONG_PROMPT_TOKENS;
}

bool item_can_pair(const struct item *item)
{
    return item->standing == TAKEN && item->value->validity != INVALID &&
           !(item->value->flags & (VALUE_NO_PAIRS | VALUE_FAMILY));
}

bool items_can_meet(const struct item *left, const struct item *right)
{
    return item_can_pair(left) && item_can_pair(right) && left->dialect == right->dialect;
}

/* Among the values of the target's own API that it takes. */
static struct coverage cover_pairs(const struct stock *stock, const uint8_t *counts,
                                   bool only_common, const char *name)
{
    struct coverage coverage = {text_copy(name)};
    const struct item *items = stock->items.items;
    for (size_t left = 0; left < stock->items.count; left++) {
        for (size_t right = left; right < stock->items.count && item_can_pair(&items[left]);
             right++) {
            bool is_common = items[left].value->is_common && items[right].value->is_common;
            if (items_can_meet(&items[left], &items[right]) && (is_common || !only_common) &&
                items[left].dialect == stock->scope->routes[0] &&
                (counts == stock->between || items[left].row != items[right].row)) {
                coverage.total++;
                coverage.tried += counts[place_pair(stock, &items[left], &items[right])];
            }
        }
    }
    return coverage;
}

void stock_report(const struct stock *stock, struct check_result *result)
{
    struct coverage values = {text_copy("values"), .total = (int64_t)stock->items.count};
    for (size_t index = 0; index < stock->items.count; index++) {
        const struct item *item = &stock->items.items[index];
        bool is_own = item->dialect == stock->scope->routes[0];
        struct text_list *list =
            item->standing <= UNFIT && !item->was_put_back ? &values.untried : NULL;
        values.tried += list == NULL;
        list = item->standing == REFUSED && item->value->validity == VALID ? &values.refused : list;
        if (list != NULL) {
            text_list_add(list, "%s%s%s", is_own ? "" : item->dialect->name, is_own ? "" : ":",
                          item->value->name);
        }
    }
    *ARRAY_ADD(&result->coverage) = values;
    *ARRAY_ADD(&result->coverage) = cover_pairs(stock, stock->within, true, "common pairs");
    *ARRAY_ADD(&result->coverage) = cover_pairs(stock, stock->within, false, "pairs in a request");
    *ARRAY_ADD(&result->coverage) =
        cover_pairs(stock, stock->between, false, "pairs of neighbours");
}
