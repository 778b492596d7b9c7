/* Compares results of `check`: a regression is a check that newly fails or warns, or fails in
 * another way, or an ability that was lost. A known failure is none. */
#include "reports/compare/compare.h"

#include <string.h>

/* These warn of what was seen too seldom to be proven, which a sound server shows now and then. */
static const char *const warn_on_suspicion[] = {
    "order/alone",        "order/under-load",  "order/slow-reader",     "stream/incremental",
    "stream/characters",  "determinism/",      "connection/",           "disconnect/decode",
    "disconnect/prefill", "disconnect/queued", "disconnect/at-the-end",
};

static bool is_suspicion(const struct check_entry *entry)
{
    bool is_listed = false;
    for (size_t i = 0; i < COUNT_OF(warn_on_suspicion); i++) {
        is_listed |= text_starts_with(entry->id, warn_on_suspicion[i]);
    }
    return is_listed && entry->verdict == VERDICT_WARN;
}

/* Of the side's entries for a check, the one that tells most. NULL when it never ran. */
static const struct check_entry *worst_entry(const struct compare_side *side, const char *id)
{
    static const int ranks[VERDICT_COUNT] = {
        [VERDICT_INCONCLUSIVE] = 1, [VERDICT_PASS] = 2, [VERDICT_WARN] = 3, [VERDICT_FAIL] = 4};
    const struct check_entry *worst = NULL;
    for (size_t i = 0; i < side->set.results.count; i++) {
        const struct check_entry *entry =
            check_result_find(&side->set.results.items[i].result->check, id);
        if (entry != NULL && (worst == NULL || ranks[entry->verdict] > ranks[worst->verdict] ||
                              (entry->verdict == worst->verdict && worst->known))) {
            worst = entry;
        }
    }
    return worst;
}

/* Whether the side gave a verdict on the check that `id` is, or is a finding of. */
static bool decides(const struct compare_side *side, const char *id)
{
    bool decided = false;
    for (size_t i = 0; i < side->set.results.count; i++) {
        decided |= check_result_decides(&side->set.results.items[i].result->check, id);
    }
    return decided;
}

/* Whether the side has the same fault, under whichever id. An entry that does not say how it failed
 * stands for any way. */
static bool has_finding(const struct compare_side *side, const struct check_entry *sought)
{
    for (size_t file = 0; file < side->set.results.count; file++) {
        const struct check_result *checks = &side->set.results.items[file].result->check;
        for (size_t i = 0; i < checks->checks.count; i++) {
            const struct check_entry *entry = &checks->checks.items[i];
            bool is_same = text_equal(check_entry_finding(entry), check_entry_finding(sought)) ||
                           (text_equal(entry->id, sought->id) &&
                            (entry->finding == NULL || sought->finding == NULL));
            if (is_same && (entry->verdict == VERDICT_FAIL || entry->verdict == sought->verdict)) {
                return true;
            }
        }
    }
    return false;
}

static bool is_conclusive(const struct check_entry *entry)
{
    return entry != NULL && entry->verdict != VERDICT_SKIP &&
           entry->verdict != VERDICT_INCONCLUSIVE;
}

static bool list_invalid(const struct compare_side *side, struct text_list *reasons)
{
    size_t before = reasons->count;
    for (size_t i = 0; i < side->set.results.count; i++) {
        const struct named_result *named = &side->set.results.items[i];
        if (named->result->invalid_reasons.count > 0) {
            text_list_add(reasons, "%s: %s", named->name, named->result->invalid_reasons.items[0]);
        } else if (result_status(named->result) == STATUS_NO_VERDICT) {
            text_list_add(reasons, "%s: no check was conclusive", named->name);
        }
    }
    return reasons->count > before;
}

static bool was_cut_short(const struct compare_side *side)
{
    bool was = false;
    for (size_t i = 0; i < side->set.results.count; i++) {
        was |= side->set.results.items[i].result->invalid_reasons.count > 0;
    }
    return was;
}

static void copy_evidence(struct evidence *copy, const struct evidence *evidence)
{
    *copy = (struct evidence){.expected = text_copy(evidence->expected),
                              .usually = text_copy(evidence->usually),
                              .repeat = text_copy(evidence->repeat),
                              .trigger = text_copy(evidence->trigger),
                              .curl = text_copy(evidence->curl)};
    for (size_t i = 0; i < evidence->observed.count; i++) {
        text_list_add(&copy->observed, "%s", evidence->observed.items[i]);
    }
}

struct validity {
    bool base;
    bool new;
};

/* What a check that gave no verdict this time comes to. A run that was cut short skips checks. */
static enum verdict judge_absence(const struct check_entry *base, const struct check_entry *new,
                                  bool failed, struct validity valid)
{
    if (new == NULL || !is_conclusive(base)) {
        return VERDICT_SKIP;
    }
    if (failed) {
        return VERDICT_WARN;
    }
    return new->verdict == VERDICT_SKIP &&valid.base &&valid.new ? VERDICT_FAIL
                                                                 : VERDICT_INCONCLUSIVE;
}

/* Returns whether both sides had a verdict. */
static bool compare_check(const struct compare_request *request, const char *id,
                          struct validity valid, struct check_result *out)
{
    const struct check_result *rules = &request->new.set.results.items->result->check;
    const struct check_entry *base = worst_entry(&request->base, id);
    const struct check_entry *new = worst_entry(&request->new, id);
    const char *was = base != NULL                  ? verdict_name(base->verdict)
                      : decides(&request->base, id) ? "not seen"
                                                    : "not run";
    bool failed = base != NULL && check_result_fails(rules, base->verdict);
    if (new == NULL && decides(&request->new, id)) {
        /* Where the check has only findings now, each has an entry of its own. */
        if (failed && valid.new && !has_finding(&request->new, base)) {
            check_result_add(out, id, VERDICT_PASS, "was %s; now not seen", was);
        }
        return is_conclusive(base);
    }
    if (!is_conclusive(new)) {
        check_result_add(out, id, judge_absence(base, new, failed, valid), "was %s; now %s%s%s",
                         was, new != NULL ? verdict_name(new->verdict) : "not run",
                         new != NULL ? ": " : "", new != NULL ? new->summary : "");
        return false;
    }
    bool fails = check_result_fails(rules, new->verdict);
    bool newly_warns = new->verdict == VERDICT_WARN &&base != NULL && base->verdict == VERDICT_PASS;
    if (!fails && !newly_warns) {
        check_result_add(out, id, VERDICT_PASS, "%swas %s; now %s", failed ? "fixed: " : "", was,
                         verdict_name(new->verdict));
    } else if (new->known) {
        check_result_add(out, id, VERDICT_WARN, "was %s; now a known failure: %s", was,
                         new->summary);
    } else if (fails && has_finding(&request->base, new)) {
        check_result_add(out, id, VERDICT_WARN, "still fails: %s", new->summary);
    } else {
        enum verdict verdict = !fails && is_suspicion(new) ? VERDICT_WARN
                               : valid.base                ? VERDICT_FAIL
                                                           : VERDICT_INCONCLUSIVE;
        struct check_entry *entry = check_result_add(
            out, id, verdict, "was %s; now %ss%s: %s", was, verdict_name(new->verdict),
            failed && base->verdict == new->verdict ? " in another way" : "", new->summary);
        entry->finding = text_copy(new->finding);
        copy_evidence(&entry->evidence, &new->evidence);
    }
    return decides(&request->base, id);
}

void compare_checks(const struct compare_request *request, struct result *result)
{
    struct validity valid = {.base = !list_invalid(&request->base, &result->invalid_reasons)};
    list_invalid(&request->new, &result->invalid_reasons);
    valid.new = !was_cut_short(&request->new);
    bool shares_a_check = false;
    const struct result_set *sets[] = {&request->new.set, &request->base.set};
    for (size_t side = 0; side < COUNT_OF(sets); side++) {
        for (size_t file = 0; file < sets[side]->results.count; file++) {
            const struct check_result *checks = &sets[side]->results.items[file].result->check;
            for (size_t i = 0; i < checks->checks.count; i++) {
                const char *id = checks->checks.items[i].id;
                if (check_result_find(&result->check, id) == NULL) {
                    shares_a_check |= compare_check(request, id, valid, &result->check);
                }
            }
        }
    }
    if (!shares_a_check && result->invalid_reasons.count == 0) {
        text_list_add(&result->invalid_reasons, "no check has a verdict on both sides");
    }
}
