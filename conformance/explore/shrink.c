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

/* A value may matter only for the longer answer or the new prompt that it brings. One that must
 * stay gives way to the usual one of its row, so that one fault has one name. */
static void drop_values(struct shrinker *shrinker, int32_t question)
{
    for (int32_t index = shrinker->outline->questions[question].value_count; index-- > 0;) {
        struct outline candidate = *shrinker->outline;
        question_drop_value(&candidate.questions[question], index);
        if (attempt(shrinker, &candidate)) {
            continue;
        }
        const struct question *asked = &shrinker->outline->questions[question];
        const struct value *own = asked->values[index];
        const struct value *longer = value_named("cap=longer");
        const struct value *cap = question_value_in_row(asked, longer);
        const struct value *const simpler[] = {
            own->tokens > 0 && (cap == NULL || cap == own) ? longer : own,
            own->flags & VALUE_FAMILY ? value_named("prompt=never-seen") : own,
            value_usual(own, asked->dialect),
        };
        bool is_simpler = false;
        for (size_t choice = 0; choice < COUNT_OF(simpler) && !is_simpler; choice++) {
            candidate = *shrinker->outline;
            candidate.questions[question].values[index] = simpler[choice];
            is_simpler = simpler[choice] != own && simpler[choice]->validity == VALID &&
                         (choice == 0 || simpler[choice] != simpler[0]) &&
                         value_suits(simpler[choice], asked->dialect) &&
                         attempt(shrinker, &candidate);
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
