#include "conformance/runner/needs.h"

static bool api_suits(const struct check *check, struct judgement *judgement)
{
    const struct dialect *dialect = judgement->target->dialect;
    const struct {
        unsigned needs;
        bool is_met;
        const char *lack;
    } abilities[] = {
        {NEEDS_TEXT | NEEDS_STREAMS | NEEDS_FINISH, dialect->generates, "generates no text"},
        {NEEDS_FINISH, dialect->has_finish, "has no finish reason and no usage"},
        {NEEDS_REASONING, dialect->has_reasoning, "has no reasoning apart from the text"},
        {NEEDS_TYPED_EVENTS, dialect->has_typed_events, "has no typed events"},
        {NEEDS_REPEATED_TEXT, dialect->repeats_text, "does not repeat a stream's text at its end"},
        {NEEDS_OPTIONAL_CAP, dialect->default_cap == 0, "needs a cap in every request"},
        {NEEDS_OTHER_ROUTES, !dialect->paths_from_root, "has none of OpenAI's routes beside it"},
    };
    for (size_t index = 0; index < COUNT_OF(abilities); index++) {
        if ((check->needs & abilities[index].needs) != 0 && !abilities[index].is_met) {
            verdict_skip(judgement, "the %s API %s", dialect->name, abilities[index].lack);
            return false;
        }
    }
    return true;
}

static bool takes_features(const struct check *check, struct judgement *judgement)
{
    const struct target *target = judgement->target;
    for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
        if ((check->features & FEATURE_BIT(feature)) == 0 || target_takes(target, feature)) {
            continue;
        }
        if (dialect_can(target->dialect, feature)) {
            verdict_skip(judgement, "the target refuses `%s`", target->dialect->members[feature]);
        } else {
            verdict_skip(judgement, "the %s API has no `%s`", target->dialect->name,
                         feature_name(feature));
        }
        return false;
    }
    if ((check->needs & NEEDS_HTTP1) != 0 && target->http2) {
        verdict_skip(judgement, "only for HTTP/1.1");
        return false;
    }
    return true;
}

/* The skip has the symptom of what did not work, so that its cause is shown beside it. */
static bool has_ability(const struct check *check, enum need need, const struct ability *ability,
                        struct judgement *judgement, const char *lack)
{
    bool lacks = (check->needs & need) != 0 && !ability->works;
    if (lacks) {
        verdict_give(judgement, VERDICT_SKIP, ability->symptom, NULL, "%s", lack);
    }
    return !lacks;
}

bool needs_are_met(const struct check *check, const struct traits *traits,
                   struct judgement *judgement)
{
    return api_suits(check, judgement) && takes_features(check, judgement) &&
           has_ability(check, NEEDS_STREAMS, &traits->streams, judgement,
                       "the target gave no working stream") &&
           has_ability(check, NEEDS_PLAIN, &traits->plain, judgement,
                       "the target gave no working plain reply") &&
           has_ability(check, NEEDS_PAIRS, &traits->pairs, judgement,
                       "the target did not serve two requests at once");
}
