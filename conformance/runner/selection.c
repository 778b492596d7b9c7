#include "conformance/runner/selection.h"

#include "conformance/checks/check.h"

static bool has_prefix_in(const char *id, const struct text_list *prefixes)
{
    for (size_t index = 0; index < prefixes->count; index++) {
        if (text_starts_with(id, prefixes->items[index])) {
            return true;
        }
    }
    return false;
}

bool check_is_skipped(const struct check_settings *settings, enum rule_id rule)
{
    return has_prefix_in(rules[rule].id, &settings->skip);
}

bool check_is_named(const struct check_settings *settings, enum rule_id rule)
{
    return (settings->only.count == 0 || has_prefix_in(rules[rule].id, &settings->only)) &&
           !check_is_skipped(settings, rule);
}

bool check_is_chosen(const struct check_settings *settings, enum rule_id rule)
{
    unsigned needs = check_for(rule)->needs;
    if (settings->replayed != NULL && settings->only.count == 0) {
        return false;
    }
    if (needs & NEEDS_EXPLORING) {
        return settings->explore_ns > 0 && check_is_named(settings, rule);
    }
    if (needs & NEEDS_REFERENCE) {
        return settings->reference != NULL && check_is_named(settings, rule);
    }
    if (needs & NEEDS_IDLE) {
        return settings->idle_ns > 0 && !check_is_skipped(settings, rule);
    }
    if (check_is_skipped(settings, rule) || settings->gateway != ((needs & NEEDS_UPSTREAM) != 0)) {
        return false;
    }
    return needs & NEEDS_SOAK ? settings->soak_ns > 0 : check_is_named(settings, rule);
}

static bool validate_prefixes(const struct text_list *prefixes, const char *option,
                              struct error *error)
{
    for (size_t index = 0; index < prefixes->count; index++) {
        const char *prefix = prefixes->items[index];
        const char *ids[RULE_COUNT];
        bool matches = false;
        for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
            ids[rule] = rules[rule].id;
            matches |= text_starts_with(ids[rule], prefix);
        }
        if (matches) {
            continue;
        }
        const char *nearest = text_nearest(prefix, ids, RULE_COUNT);
        if (nearest != NULL) {
            return error_set(error, "%s: no check starts with '%s'; did you mean '%s'?", option,
                             prefix, nearest);
        }
        return error_set(error, "%s: no check starts with '%s'; weir check --list shows them",
                         option, prefix);
    }
    return true;
}

bool check_prefixes_validate(const struct check_settings *settings, struct error *error)
{
    return validate_prefixes(&settings->only, "--only", error) &&
           validate_prefixes(&settings->skip, "--skip", error);
}

bool check_choice_validate(const struct check_settings *settings, struct error *error)
{
    const char *remedy = "";
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        if (check_is_chosen(settings, rule)) {
            return true;
        }
        if (!check_is_named(settings, rule)) {
            continue;
        }
        if (check_for(rule)->needs & (NEEDS_EXPLORING | NEEDS_IDLE)) {
            remedy = check_for(rule)->needs & NEEDS_IDLE
                         ? ": it needs a duration, such as --idle 2m"
                         : ": --explore 0 turns exploring off";
        } else if (check_for(rule)->needs & NEEDS_REFERENCE) {
            remedy = ": the answer/ checks need --reference";
        } else if (settings->gateway) {
            remedy = ": with --upstream-port, only the gateway/ and explore/ checks run";
        } else {
            remedy = check_for(rule)->needs & NEEDS_SOAK
                         ? ": the soak needs a duration, such as --soak 10m"
                         : ": the gateway/ checks need --upstream-port";
        }
    }
    return error_set(error, "--only and --skip leave no check to run%s", remedy);
}
