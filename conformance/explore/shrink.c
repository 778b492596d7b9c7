/* Makes an outline as small as it can be while it still shows its fault. Each change is tried once
 * a round, the largest first, until a round changes nothing. */
#include "conformance/explore/session.h"

struct shrinker {
    struct outline *outline;
    bool (*shows)(void *context, const struct outline *outline);
    void *context;
    bool changed;
};

static bool attempt(struct shrinker *shrinker, const struct outline *candidate)
{
    bool shows = candidate->caller_count > 0 && shrinker->shows(shrinker->context, candidate);
    if (shows) {
        *shrinker->outline = *candidate;
        shrinker->changed = true;
    }
    return shows;
}

static int32_t count_callers(const struct outline *outline, int32_t question)
{
    int32_t count = 0;
    for (int32_t index = 0; index < outline->caller_count; index++) {
        count += outline->callers[index].question == question;
    }
    return count;
}

static void drop_callers(struct shrinker *shrinker)
{
    for (int32_t question = 0; question < shrinker->outline->question_count; question++) {
        struct outline candidate = *shrinker->outline;
        for (int32_t index = candidate.caller_count; index-- > 0;) {
            if (candidate.callers[index].question == question) {
                outline_drop_caller(&candidate, index);
            }
        }
        if (count_callers(shrinker->outline, question) > 1) {
            attempt(shrinker, &candidate);
        }
    }
    for (int32_t index = shrinker->outline->caller_count; index-- > 0;) {
        struct outline candidate = *shrinker->outline;
        outline_drop_caller(&candidate, index);
        attempt(shrinker, &candidate);
    }
}

static bool give_way(struct shrinker *shrinker, int32_t question, int32_t index,
                     const struct value *simpler)
{
    struct outline candidate = *shrinker->outline;
    struct question *asked = &candidate.questions[question];
    const struct value *rival = question_value_in_row(asked, simpler);
    bool can = simpler != asked->values[index] &&
               (rival == NULL || rival == asked->values[index]) && simpler->validity == VALID &&
               value_suits(simpler, asked->dialect);
    asked->values[index] = simpler;
    return can && attempt(shrinker, &candidate);
}

/* A value may matter only for the longer answer or the new prompt that it brings. Else it gives way
 * to the usual one of its row, or to a common one with some of its options, so that one fault has
 * one name. */
static void simplify_value(struct shrinker *shrinker, int32_t question, int32_t index)
{
    const struct dialect *dialect = shrinker->outline->questions[question].dialect;
    const struct value *own = shrinker->outline->questions[question].values[index];
    const struct value *longer = value_named("cap=longer");
    const struct value *usual = value_usual(own, dialect);
    bool is_simpler =
        (own->tokens > 0 && usual != longer && give_way(shrinker, question, index, longer)) ||
        ((own->flags & VALUE_FAMILY) &&
         give_way(shrinker, question, index, value_named("prompt=never-seen"))) ||
        give_way(shrinker, question, index, usual);
    for (size_t table = 0; table < VALUE_TABLE_COUNT && !own->is_common; table++) {
        for (const struct value *other = value_tables[table]; !is_simpler && other->name != NULL;
             other++) {
            is_simpler = other->is_common && other != usual &&
                         value_stands_for(other, own, dialect) &&
                         give_way(shrinker, question, index, other);
        }
    }
}

static void drop_values(struct shrinker *shrinker, int32_t question)
{
    for (int32_t index = shrinker->outline->questions[question].value_count; index-- > 0;) {
        struct outline candidate = *shrinker->outline;
        question_drop_value(&candidate.questions[question], index);
        if (!attempt(shrinker, &candidate)) {
            simplify_value(shrinker, question, index);
        }
    }
}

static void move_to_route(struct shrinker *shrinker, int32_t index, const struct dialect *route)
{
    struct outline candidate = *shrinker->outline;
    struct question *question = &candidate.questions[index];
    bool can_move = question->dialect != route;
    for (int32_t value = 0; value < question->value_count; value++) {
        can_move &= value_suits(question->values[value], route);
    }
    question->dialect = route;
    if (can_move) {
        attempt(shrinker, &candidate);
    }
}

static void simplify_caller(struct shrinker *shrinker, int32_t index)
{
    struct outline candidate = *shrinker->outline;
    if (index > 0 && candidate.callers[index].joins != JOINS_AFTER) {
        candidate.callers[index].joins = JOINS_AFTER;
        /* A later phase is named only where the earliest does no harm. */
        if (!attempt(shrinker, &candidate) &&
            shrinker->outline->callers[index].joins != JOINS_PREFILL) {
            candidate.callers[index].joins = JOINS_PREFILL;
            attempt(shrinker, &candidate);
        }
    }
    candidate = *shrinker->outline;
    if (candidate.callers[index].stream && !outline_has_company(&candidate)) {
        candidate.callers[index].stream = false;
        attempt(shrinker, &candidate);
    }
    for (int32_t copies = 1; copies < shrinker->outline->callers[index].copies; copies *= 2) {
        candidate = *shrinker->outline;
        candidate.callers[index].copies = copies;
        attempt(shrinker, &candidate);
    }
}

void outline_shrink(struct outline *outline, const struct dialect *usual,
                    bool (*shows)(void *context, const struct outline *), void *context)
{
    enum {
        MAX_ROUNDS = 2 /* a second catches what the first made possible; a third seldom does */
    };
    struct shrinker shrinker = {outline, shows, context, true};
    for (int round = 0; round < MAX_ROUNDS && shrinker.changed; round++) {
        shrinker.changed = false;
        drop_callers(&shrinker);
        for (int32_t question = 0; question < outline->question_count; question++) {
            if (count_callers(outline, question) > 0) {
                drop_values(&shrinker, question);
                move_to_route(&shrinker, question, usual);
            }
        }
        for (int32_t index = 0; index < outline->caller_count; index++) {
            simplify_caller(&shrinker, index);
        }
    }
}
