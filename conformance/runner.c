/* Runs the chosen checks in turn, and gathers their verdicts. */
#include "conformance/runner.h"

#include "conformance/baseline.h"
#include "conformance/expect.h"
#include "conformance/reference.h"
#include "conformance/refusals.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"
#include "lib/base/console.h"
#include "lib/base/process.h"
#include "lib/base/units.h"

#include <string.h>

#define KEPT_PAUSING "Weir itself kept being paused; run it on a machine that is less busy"

enum {
    /* A target that hangs now and then costs a deadline in each check. */
    MOST_CHECKS_WITH_HANGS = 4,
    /* Ctrl-Z or a migration pauses Weir once. A machine that does so this often cannot judge. */
    MOST_ATTEMPTS = 4,
};

static const struct {
    enum need need;
    const char *lack;
} needs[] = {
    {NEEDS_TEXT, "this API generates no text"},
    {NEEDS_OPENAI, "only for the chat and completions APIs"},
    {NEEDS_CHAT, "only for the chat API"},
    {NEEDS_HTTP1, "only for HTTP/1.1"},
    {NEEDS_STREAMS, "the target gave no working stream"},
    {NEEDS_PLAIN, "the target gave no working plain reply"},
    {NEEDS_CONCURRENCY, "the target cannot serve two requests at once"},
};

static unsigned starting_abilities(const struct target *target)
{
    unsigned has = NEEDS_PLAIN | NEEDS_CONCURRENCY | NEEDS_UPSTREAM | NEEDS_SOAK;
    has |= target->http2 ? 0 : NEEDS_HTTP1;
    has |= target->dialect->stream_path != NULL ? NEEDS_TEXT | NEEDS_STREAMS : 0;
    has |= target->dialect == &chat_dialect ? NEEDS_CHAT | NEEDS_OPENAI : 0;
    return has | (target->dialect == &completions_dialect ? NEEDS_OPENAI : 0);
}

static const char *lacking(const struct check_context *check)
{
    unsigned wanted = check->rule->needs;
    wanted |= wanted & NEEDS_STREAMS ? NEEDS_TEXT : 0;
    for (size_t index = 0; index < COUNT_OF(needs); index++) {
        if (wanted & needs[index].need & ~check->run->has) {
            return needs[index].lack;
        }
    }
    return NULL;
}

/* A hang is never passed over: if no chosen check has taken the blame, this one does. */
static void blame_hang(struct check_context *check)
{
    const struct run *run = check->run;
    if (run_has_failed(run, "")) {
        return;
    }
    for (size_t index = 0; index < run->probes.count; index++) {
        if (run->probes.items[index]->status->outcome == OUTCOME_HANG) {
            check_fail(check, run->probes.items[index], "a request hung");
        }
    }
}

static void attempt(struct check_context *check, void (*stimulus)(struct check_context *check))
{
    stimulus(check);
    wait_for_all(check);
    probes_watch(check);
    if (check->saw_hang) {
        blame_hang(check);
    }
    expect_content(check);
    const struct run *run = check->run;
    const struct probe *last =
        run->probes.count > 0 ? run->probes.items[run->probes.count - 1] : NULL;
    /* After the drop of an uncapped answer, a target may be busy for any length of time. */
    bool unbounded = last != NULL && last->dropped_ns != 0 && last->ask.tokens == 0;
    if (last != NULL && !unbounded && (!probe_is_ok(last) || last->had_company)) {
        expect_target_alive(check);
    }
}

/* What was measured during a pause or under a rate limit is not the target's nature. */
static void forget_measurements(struct run *run, const struct run *before)
{
    run->baseline = before->baseline;
    run->width = before->width;
    run->overlap_doublings = before->overlap_doublings;
    run->control = before->control;
    run->lacks_gauges = before->lacks_gauges;
    run->has = before->has;
}

/* `stimulus` is the check's own, or the baseline's. It is applied again if Weir was paused. */
static void perform(struct check_context *check, void (*stimulus)(struct check_context *check))
{
    struct run *run = check->run;
    const struct run before = *run;
    run->current = check;
    int attempts = 0;
    do {
        check->started_ns = clock_now_ns();
        check->probes_started = 0;
        check->measuring_ns = 0;
        check->refusals.retried = 0;
        check->saw_hang = check->was_paused = false;
        references_forget_unanswered(run->references);
        if (attempts > 0 && run->begun_count > 0) {
            expect_target_alive(check);
        }
        if (check_goes_on(check)) {
            attempt(check, stimulus);
        }
        probes_retire(check);
        if (check->was_paused || refusals_starved(check)) {
            forget_measurements(run, &before);
        }
        check->duration_ns += run->begun_count > 0 ? clock_now_ns() - check->started_ns : 0;
    } while (check->was_paused && ++attempts < MOST_ATTEMPTS && run->stopped == NULL);
    if (check->was_paused && run->stopped == NULL) {
        text_list_add(&run->result->invalid_reasons, KEPT_PAUSING);
        run_stop(run, text_copy(KEPT_PAUSING));
    }
    refusals_judge(check);
}

static void perform_all(struct run *run)
{
    int checks_with_hangs = 0;
    for (size_t index = 0; index < run->checks.count && run->stopped == NULL; index++) {
        struct check_context *check = &run->checks.items[index];
        if (!check->chosen) {
            continue;
        }
        if (run->begun_count == 0) {
            perform(check, baseline_measure);
        }
        run->begun_count++;
        if (lacking(check) != NULL) {
            check_skip(check, "%s", lacking(check));
        } else if (check->entry.verdict != VERDICT_FAIL && run->stopped == NULL) {
            perform(check, check->rule->perform);
            checks_with_hangs += check->saw_hang;
        }
        check->completed = run->stopped == NULL;
        if (checks_with_hangs == MOST_CHECKS_WITH_HANGS && run->stopped == NULL) {
            run_stop(run, text_copy("the target keeps hanging"));
        }
    }
}

/* What a check that has said nothing has to say. */
static void conclude(struct check_context *check)
{
    struct check_entry *entry = &check->entry;
    if (!check->completed) {
        entry->verdict = VERDICT_SKIP;
        entry->summary = text_copy(check->run->stopped);
    } else if (check->watched == 0) {
        entry->verdict = VERDICT_INCONCLUSIVE;
        entry->summary = text_copy("no reply with content came that the rule applies to");
    } else {
        entry->summary = text_format("held in %s %s", units_count(check->watched).text,
                                     check->watched == 1 ? "reply" : "replies");
    }
}

static void collect(struct check_context *check, struct result *result)
{
    struct check_entry *entry = &check->entry;
    bool objects = entry->verdict == VERDICT_FAIL || entry->verdict == VERDICT_WARN;
    if (!check->chosen) {
        if (entry->verdict == VERDICT_FAIL &&
            !check_is_skipped(check->run->settings, check->rule)) {
            text_list_add(&result->notes, "%s was not chosen, but would fail: %s", check->rule->id,
                          entry->summary);
        }
        check_entry_free(entry);
        return;
    }
    if (!objects && !check->completed) {
        check_entry_free(entry);
        *entry = (struct check_entry){0};
    }
    if (entry->summary == NULL) {
        conclude(check);
    }
    if (objects && check->occurrences > 1) {
        text_list_add(&entry->evidence.observed, "seen %s times in the run",
                      units_count(check->occurrences).text);
    }
    entry->id = text_copy(check->rule->id);
    entry->duration_ns = check->duration_ns;
    *ARRAY_ADD(&result->check.checks) = *entry;
}

static void collect_by_group(struct run *run)
{
    bool *collected = MEMORY_NEW(bool, run->checks.count);
    for (size_t first = 0; first < run->checks.count; first++) {
        const char *id = run->checks.items[first].rule->id;
        for (size_t index = first; index < run->checks.count; index++) {
            struct check_context *check = &run->checks.items[index];
            if (!collected[index] && strncmp(check->rule->id, id, strcspn(id, "/") + 1) == 0) {
                collected[index] = true;
                collect(check, run->result);
            }
        }
    }
    free(collected);
}

void checks_run(const struct target *target, const struct check_settings *settings,
                struct upstream *upstream, struct result *result)
{
    struct error error;
    struct run run = {.target = target,
                      .settings = settings,
                      .upstream = upstream,
                      .result = result,
                      .loop = client_loop_create(&error),
                      .random = random_stream(random_entropy(), "checks"),
                      .has = starting_abilities(target)};
    if (run.loop == NULL) {
        text_list_add(&result->invalid_reasons, "%s", error.message);
        return;
    }
    for (size_t index = 0; check_at(index) != NULL; index++) {
        bool chosen = check_is_chosen(settings, check_at(index));
        *ARRAY_ADD(&run.checks) =
            (struct check_context){.rule = check_at(index), .run = &run, .chosen = chosen};
        run.chosen_count += chosen;
    }
    int64_t started_ns = clock_now_ns();
    run.client = client_create(run.loop, target);
    waiting_begin(&run);
    perform_all(&run);
    console_progress_end();

    collect_by_group(&run);
    if (process_interrupted()) {
        text_list_add(&result->invalid_reasons, "interrupted");
    }
    result->duration_ns = clock_now_ns() - started_ns;
    references_destroy(run.references);
    event_free(run.tick);
    client_destroy(run.client);
    event_base_free(run.loop);
    free(run.probes.items);
    free(run.checks.items);
    free(run.stopped);
}
