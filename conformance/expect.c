#include "conformance/expect.h"

#include "conformance/refusals.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"
#include "lib/base/http_status.h"

#include <string.h>

#define ERROR_PAUSE_NS (200 * NS_PER_MS)
#define REFUSAL_PAUSE_NS (500 * NS_PER_MS)

enum {
    MOST_ERRORS = 5,
    /* With default deadlines that is over a minute, which is how long most rate limits last. */
    RATE_LIMIT_DEADLINES = 7,
    SAMPLE_LEAST_TOKENS = 8,
    PROVING_EMPTY_ANSWERS = 4, /* a model may have nothing to say to a prompt or two */
};

bool probe_finished(const struct probe *probe)
{
    enum outcome outcome = probe->status->outcome;
    return outcome == OUTCOME_OK || outcome == OUTCOME_REJECTED || outcome == OUTCOME_MALFORMED ||
           outcome == OUTCOME_CANCELLED;
}

bool probe_met_full_cache(const struct probe *probe)
{
    static const char *const phrases[] = {"KV cache", "KV-cache", "context size", "context shift"};
    enum outcome outcome = probe->status->outcome;
    bool has_error = outcome == OUTCOME_STREAM_ERROR || outcome == OUTCOME_HTTP_ERROR;
    for (size_t index = 0; has_error && probe->had_company && index < COUNT_OF(phrases); index++) {
        if (strcasestr(probe->status->cause, phrases[index]) != NULL) {
            return true;
        }
    }
    return false;
}

static bool broke_off(const struct probe *probe)
{
    enum outcome outcome = probe->status->outcome;
    return probe->ask.stream && (outcome == OUTCOME_TRUNCATED || outcome == OUTCOME_STREAM_ERROR);
}

bool excuse_broken_stream(struct check_context *check, const struct probe *probe)
{
    const struct run *run = check->run;
    if (!broke_off(probe) || !run->breaks_alone ||
        !(run_has_failed(run, "stream/ending") || run_has_failed(run, "stream/no-error"))) {
        return false;
    }
    check_unsure(check, "streams broke off, as they do under no stress; see stream/");
    return true;
}

size_t expect_finished(struct check_context *check, const struct batch *batch, const char *what)
{
    wait_for_all(check);
    probes_watch(check);
    const struct probe *culprit = NULL;
    const struct probe *finisher = NULL;
    size_t unfinished = 0;
    for (size_t index = 0; index < batch->count; index++) {
        const struct probe *probe = batch_at(batch, index);
        if (probe_met_full_cache(probe)) {
            check_warn(check, probe, "one of %zu %s was ended for lack of KV cache", batch->count,
                       what);
        } else if (!probe_finished(probe) && !excuse_broken_stream(check, probe)) {
            culprit = culprit != NULL ? culprit : probe;
            unfinished++;
        } else if (finisher == NULL && probe_is_ok(probe)) {
            finisher = probe;
        }
    }
    if (culprit != NULL) {
        check_fail(check, culprit, "%zu of %zu %s %s", unfinished, batch->count, what,
                   culprit->status->outcome == OUTCOME_HANG ? "hung" : "failed");
        if (finisher != NULL) {
            check_observe(check, "%s", probe_story(finisher).text);
        }
    }
    return unfinished;
}

void expect_content(struct check_context *check)
{
    const struct run *run = check->run;
    int32_t empty = 0;
    int32_t served = 0;
    for (size_t index = 0; index < run->probes.count; index++) {
        empty += probe_is_empty(run->probes.items[index]);
        served += probe_was_served(run->probes.items[index]);
    }
    if (empty >= PROVING_EMPTY_ANSWERS && empty > served && run->stopped == NULL &&
        run->result->invalid_reasons.count == 0) {
        text_list_add(&run->result->invalid_reasons,
                      "%d of %d answers in %s had no text; if hidden reasoning uses up the cap, "
                      "turn it off with --extra-body",
                      empty, empty + served,
                      run->begun_count > 0 ? check->rule->id : "the first requests");
    }
}

void observe_health(struct check_context *check)
{
    char *url = target_locate(check->run->target, check->run->target->root, "/health");
    struct call *call = wait_for_page(check->run, url);
    if (call_status(call)->http_status / 100 == 2) {
        check_observe(check, "/health still answers %d", call_status(call)->http_status);
    }
    call_destroy(call);
    free(url);
}

static bool shows_life(const struct probe *probe)
{
    return probe_is_ok(probe) || probe->facts->content_chunks > 0 || probe->facts->finished;
}

/* A second request joins a first that is slow, so that a fault that strikes now and then is not
 * taken for a wedge. After a hang, a whole deadline has already been spent. */
static const struct probe *ask_for_life(struct check_context *check)
{
    int64_t deadline_ns = wait_deadline_ns(check->run, false);
    struct ask ask = tiny_answer(false);
    ask.special = true;
    ask.allowance_ns = check->saw_hang ? -deadline_ns / 2 : -deadline_ns / 4;
    struct probe *first = probe_start(check, ask);
    first->is_aside = true;
    wait_for_end_within(first, deadline_ns / 4);
    if (first->ended) {
        return first;
    }
    struct probe *second = probe_start(check, ask);
    second->is_aside = true;
    wait_for_all(check);
    return shows_life(second) ? second : first;
}

/* Whether the check's requests went wrong only as the one that asked for life did, as when a key
 * expires or its credit runs out. */
static bool failed_only_like(const struct run *run, const struct probe *refused)
{
    bool any = false;
    for (size_t index = 0; index < run->probes.count; index++) {
        const struct probe *probe = run->probes.items[index];
        if (!probe_finished(probe) && probe->status->http_status != refused->status->http_status) {
            return false;
        }
        any |= !probe_finished(probe) && !probe->is_aside;
    }
    return any;
}

static void declare_down(struct check_context *check, const struct probe *probe)
{
    struct run *run = check->run;
    const struct call_status *status = probe->status;
    if (probe_was_refused(probe) || refusals_blame_rate_limit(probe) ||
        (status->http_status == HTTP_STATUS_TOO_MANY && !check->rule->must_recover)) {
        if (status->http_status >= HTTP_STATUS_UNAUTHORIZED &&
            status->http_status <= HTTP_STATUS_FORBIDDEN && failed_only_like(run, probe)) {
            check_entry_free(&check->entry);
        }
        check_unsure(check, "the target stopped taking requests: %s", status->cause);
        text_list_add(&run->result->invalid_reasons, "the target stopped taking requests: %s",
                      status->cause);
        run_stop(run, text_copy("the target had stopped taking requests"));
        return;
    }
    const char *state = "fails every request";
    if (status->outcome == OUTCOME_HANG) {
        state = "is wedged";
    } else if (status->outcome == OUTCOME_REJECTED) {
        state = "refuses every request";
    } else if (status->sent_ns == 0) {
        state = "is dead";
    }
    if (check->entry.verdict == VERDICT_FAIL) {
        char *summary = text_format("%s; now the target %s", check->entry.summary, state);
        free(check->entry.summary);
        check->entry.summary = summary;
        check->takes_observations = true;
        check_observe(check, "afterwards, one-token request %s", probe_story(probe).text);
    } else {
        check_fail(check, probe, "afterwards the target %s", state);
    }
    observe_health(check);
    probes_watch(check);
    run_stop(run, text_format("the target has been down since %s", check->rule->id));
}

void expect_target_alive(struct check_context *check)
{
    struct run *run = check->run;
    int64_t began_ns = clock_now_ns();
    int errors = 0;
    while (run->stopped == NULL && !check->was_paused) {
        const struct probe *probe = ask_for_life(check);
        if (shows_life(probe) || run->stopped != NULL || check->was_paused) {
            return;
        }
        bool refused = probe->status->outcome == OUTCOME_REJECTED;
        int64_t deadlines =
            probe->status->http_status == HTTP_STATUS_TOO_MANY ? RATE_LIMIT_DEADLINES : 1;
        int64_t patience_ns =
            deadlines * wait_deadline_ns(run, false) + 2 * wait_dropped_ns(run, began_ns);
        if (refused ? clock_now_ns() - began_ns > patience_ns
                    : probe->status->outcome == OUTCOME_HANG || ++errors == MOST_ERRORS) {
            declare_down(check, probe);
        }
        wait_for_time(check, refused ? REFUSAL_PAUSE_NS : ERROR_PAUSE_NS);
    }
}

void expect_no_findings(struct check_context *check, const struct probe *probe, uint64_t findings)
{
    for (size_t index = 0; index < probe->facts->findings.count; index++) {
        const struct reply_finding *finding = &probe->facts->findings.items[index];
        if (findings != 0 ? (findings & FINDING_BIT(finding->finding)) != 0
                          : finding_rules[finding->finding].grade == FINDING_FAILS) {
            check_report_finding(check, probe, finding);
        }
    }
}

bool watch_findings(struct check_context *check, const struct probe *probe)
{
    expect_no_findings(check, probe, check->rule->findings);
    return probe->facts->content_chunks > 0;
}

bool watch_stream_findings(struct check_context *check, const struct probe *probe)
{
    return probe->ask.stream && watch_findings(check, probe);
}

static void watch(struct run *run, const struct probe *probe)
{
    if (!probe_is_ok(probe) && probe->status->outcome != OUTCOME_REJECTED &&
        !probe_was_refused(probe)) {
        run->breaks_unaided = true;
    }
    run->breaks_alone |= broke_off(probe) && !probe->had_company;
    for (size_t index = 0; index < run->checks.count; index++) {
        struct check_context *watcher = &run->checks.items[index];
        if (watcher->rule->watch != NULL && watcher->rule->watch(watcher, probe)) {
            watcher->watched++;
        }
    }
    if (probe->status->http_status / 100 == 2 &&
        (probe->ask.tokens >= SAMPLE_LEAST_TOKENS || !(run->has & NEEDS_TEXT))) {
        run->sampled[probe->ask.stream]++;
    }
}

void probes_watch(struct check_context *check)
{
    struct run *run = check->run;
    for (size_t index = 0; index < run->probes.count; index++) {
        struct probe *probe = run->probes.items[index];
        if (probe->ended && !probe->watched && !probe->ask.special && probe->dropped_ns == 0 &&
            !probe_met_full_cache(probe)) {
            probe->watched = true;
            watch(run, probe);
        }
    }
}

void probes_retire(struct check_context *check)
{
    struct run *run = check->run;
    probes_watch(check);
    refusals_count(check);
    for (size_t index = 0; index < run->probes.count; index++) {
        probe_destroy(run->probes.items[index]);
    }
    run->probes.count = 0;
}
