#include "conformance/refusals.h"

#include "conformance/verdict.h"

#include <string.h>

/* One or two may come of a slot that is freed a moment after its answer has ended. */
enum {
    PROVING_IDLE_REFUSALS = 3
};

static bool is_rejected(const struct probe *probe)
{
    return probe->status->outcome == OUTCOME_REJECTED;
}

static bool met_our_load(const struct probe *probe)
{
    const struct run *run = probe->run;
    for (size_t index = 0; index < run->probes.count && !probe->follows_drop; index++) {
        const struct call_status *other = run->probes.items[index]->status;
        if (other->outcome != OUTCOME_REJECTED && other->started_ns <= probe->status->ended_ns &&
            other->ended_ns >= probe->status->started_ns) {
            return true;
        }
    }
    return probe->follows_drop;
}

void refusals_count(struct check_context *check)
{
    struct refusals *refusals = &check->refusals;
    for (size_t index = 0; index < check->run->probes.count; index++) {
        const struct probe *probe = check->run->probes.items[index];
        if (probe_finds_no_service(probe)) {
            continue;
        }
        refusals->while_idle += is_rejected(probe) && !met_our_load(probe);
        /* What is dropped before its response may have been about to be refused. */
        bool is_unknown = probe->dropped_ns != 0 && probe->status->headers_ns == 0;
        if (probe->is_aside || is_unknown || check->run->begun_count == 0) {
            continue;
        }
        refusals->sent++;
        if (is_rejected(probe) && refusals->refused++ == 0) {
            error_format(&refusals->first, "%s", probe->status->cause);
        }
    }
}

static bool has_shown_rate_limit(const struct run *run)
{
    int32_t count = 0;
    for (size_t index = 0; index < run->checks.count; index++) {
        count += run->checks.items[index].refusals.while_idle;
    }
    return count >= PROVING_IDLE_REFUSALS;
}

bool refusals_blame_rate_limit(const struct probe *probe)
{
    static const char *const phrases[] = {"rate limit", "rate_limit", "ratelimit", "quota"};
    if (!is_rejected(probe)) {
        return false;
    }
    bool says_so = false;
    for (size_t index = 0; index < COUNT_OF(phrases); index++) {
        says_so |= strcasestr(probe->status->cause, phrases[index]) != NULL;
    }
    return says_so || has_shown_rate_limit(probe->run);
}

static bool were_most_refused(const struct refusals *refusals)
{
    return 2 * refusals->refused > refusals->sent;
}

bool refusals_starved(const struct check_context *check)
{
    const struct refusals *refusals = &check->refusals;
    return were_most_refused(refusals) &&
           (refusals->refused == refusals->sent || has_shown_rate_limit(check->run));
}

void refusals_judge(struct check_context *check)
{
    const struct refusals *refusals = &check->refusals;
    struct check_entry *entry = &check->entry;
    if (refusals->refused == 0 || check->run->stopped != NULL || entry->verdict == VERDICT_FAIL) {
        return;
    }
    char *account = text_format("%d of %d request%s refused: %s", refusals->refused, refusals->sent,
                                refusals->sent == 1 ? " was" : "s were", refusals->first.message);
    bool starved = refusals_starved(check);
    bool gave_up = entry->verdict == VERDICT_SKIP || entry->verdict == VERDICT_INCONCLUSIVE;
    if (entry->verdict != VERDICT_WARN && (starved || (gave_up && refusals->while_idle > 0))) {
        check_entry_free(entry);
        check_unsure(check, "%s", account);
    } else if (entry->verdict == VERDICT_INCONCLUSIVE && were_most_refused(refusals)) {
        char *summary = text_format("%s; %s", entry->summary, account);
        free(entry->summary);
        entry->summary = summary;
    }
    struct text_list *reasons = &check->run->result->invalid_reasons;
    if (starved && reasons->count == 0) {
        text_list_add(reasons, "the target's limits kept %s from running, as %s", check->rule->id,
                      account);
    }
    free(account);
}
