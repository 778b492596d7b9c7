/* The life of an attempt, and what a check may ask about its own. */
#include "conformance/probes/context.h"

#include "conformance/judges/blame.h"
#include "conformance/judges/rejections.h"
#include "conformance/probes/baseline.h"
#include "conformance/probes/waiting.h"
#include "lib/base/console.h"
#include "lib/base/units.h"
#include "lib/launch/launch.h"

/* A server that is going down may still accept a few connections, and then reset them. */
#define ERROR_PATIENCE_NS NS_PER_S

/* A server that has just started may still have to load its model. */
#define WARM_UP_NS (60 * NS_PER_S)

enum {
    /* How much longer to look for proof once there is a suspicion. */
    PURSUIT = 3,
    /* With default deadlines that is over a minute, which is how long most rate limits last. */
    RATE_LIMIT_DEADLINES = 7,
};

const struct target *check_target(const struct check_context *check)
{
    return check->target;
}

const struct traits *check_traits(const struct check_context *check)
{
    return &check->traits;
}

const struct check_settings *check_settings(const struct check_context *check)
{
    return check->settings;
}

struct upstream *check_upstream(const struct check_context *check)
{
    return check->upstream;
}

struct history *check_history(struct check_context *check)
{
    return &check->attempt.history;
}

int64_t check_random(struct check_context *check, int64_t least, int64_t most)
{
    return random_between(&check->random, least, MAX(most, least));
}

bool check_goes_on(const struct check_context *check)
{
    const struct attempt *attempt = &check->attempt;
    return check->stopped == NULL && !attempt->saw_hang && !attempt->was_paused &&
           !history_ends_down(&attempt->history);
}

static struct judgement *judge_so_far(struct check_context *check)
{
    struct attempt *attempt = &check->attempt;
    judgement_clear(&attempt->interim);
    attempt->interim = (struct judgement){attempt->history.rule, check->target};
    if (attempt->judge != NULL) {
        attempt->judge(&attempt->history, &attempt->interim);
    }
    judge_ordinary_replies(&attempt->history, &attempt->interim);
    return &attempt->interim;
}

bool check_is_undecided(struct check_context *check)
{
    return check_goes_on(check) && !blame_leaves_failure(check->judgements, judge_so_far(check));
}

int64_t check_elapsed_ns(const struct check_context *check)
{
    return clock_now_ns() - check->attempt.history.started_ns - check->attempt.measuring_ns;
}

int64_t check_spent_ns(const struct check_context *check)
{
    return check->spent_ns;
}

bool check_repeats(struct check_context *check, int32_t done, int32_t wanted, int64_t budget_ns)
{
    if (!check_is_undecided(check)) {
        return false;
    }
    int64_t effort = check->attempt.interim.suspects ? PURSUIT : 1;
    return done < effort * wanted &&
           (done == 0 || check_elapsed_ns(check) < effort * wait_budget_ns(check, budget_ns));
}

static void ask_for_life(struct check_context *check, const struct liveness_settings *settings)
{
    struct liveness_record *liveness = &check->attempt.history.liveness;
    struct liveness_probe *probe = liveness_start(check->client, check->target, settings);
    while (liveness_state(probe) == LIVENESS_PENDING) {
        context_turn(check);
    }
    const struct call_status *status = call_status(liveness_call(probe));
    check->totals->requests += liveness_requests_sent(probe);
    context_stop_if_short(check, status);
    *liveness = (struct liveness_record){.http_status = status->http_status};
    if (liveness_state(probe) != LIVENESS_UNTOLD) {
        liveness->state = liveness_state(probe);
        error_format(&liveness->cause, "%s", status->cause != NULL ? status->cause : "");
    }
    liveness_destroy(probe);
}

/* It is asked even when Weir has been paused, which cannot close a server's port. And a closed port
 * just after a request has failed is a crash, whatever may listen there a moment later. */
void check_liveness(struct check_context *check)
{
    struct history *history = &check->attempt.history;
    if (check->stopped != NULL || history_ends_down(history)) {
        return;
    }
    int64_t deadline_ns = wait_deadline_ns(check, false);
    int64_t dropped_ns = 2 * wait_dropped_ns(check, clock_now_ns());
    struct liveness_settings settings = {
        .stream = !check->traits.plain.works,
        /* After a hang, a whole deadline has already been spent. */
        .timeout_ns = (check->attempt.saw_hang ? deadline_ns / 4 * 3 : deadline_ns) + dropped_ns,
        .rate_limit_patience_ns = RATE_LIMIT_DEADLINES * deadline_ns + dropped_ns,
        .busy_patience_ns = deadline_ns + dropped_ns,
    };
    ask_for_life(check, &settings);
    bool has_crashed = history->liveness.state == LIVENESS_DEAD && history->last != NULL &&
                       !record_finished(history->last);
    if (!has_crashed &&
        (history->liveness.state == LIVENESS_DEAD || history->liveness.state == LIVENESS_FAILING)) {
        settings.error_patience_ns = ERROR_PATIENCE_NS;
        ask_for_life(check, &settings);
    }
    if (history->liveness.state == LIVENESS_ALIVE && baseline_has_fallen_mute(check)) {
        history->liveness.state = LIVENESS_MUTE;
    }
    if (history_ends_down(history)) {
        history->liveness.health_status = wait_for_health(check);
    }
}

void check_forget(struct check_context *check, const struct record *kept)
{
    struct history *history = &check->attempt.history;
    history->last = kept->probe->record;
    for (struct record *record = history->last->next, *next = NULL; record != NULL; record = next) {
        next = record->next;
        if (record->ask.purpose == PURPOSE_REFERENCE) {
            history->last = history->last->next = record;
            continue;
        }
        history->forgotten_served +=
            record->ask.purpose == PURPOSE_SUBJECT && record_was_served(record);
        history->forgotten_drops += record->dropped_ns != 0;
        probe_destroy(record->probe);
        record_destroy(record);
    }
    history->last->next = NULL;
}

void context_begin_attempt(struct check_context *check, enum rule_id rule, judge_function *judge)
{
    check->output_mark = check->settings->launch != NULL ? launch_mark(check->settings->launch) : 0;
    check->attempt = (struct attempt){
        .history = {rule, check->target, &check->traits, check->settings->require_determinism,
                    clock_now_ns(), check->settings->min_agreement},
        .judge = judge,
    };
}

/* A target that only sheds our own load serves the same request when it comes alone. */
static void look_for_rate_limit(struct check_context *check)
{
    struct rejections rejections = rejections_of(&check->attempt.history);
    if (!check_goes_on(check) || !rejections_are_most(&rejections) ||
        rejections_starve(&rejections)) {
        return;
    }
    struct ask ask = rejections.first->ask;
    ask.purpose = PURPOSE_MEASUREMENT;
    ask.shares_connection = false;
    wait_for_time(check, wait_dropped_ns(check, clock_now_ns() - ABORT_GRACE_NS));
    check->attempt.retries = 0;
    probe_run(check, ask);
}

void context_complete_history(struct check_context *check)
{
    wait_for_all(check);
    look_for_rate_limit(check);
    const struct record *last = check->attempt.history.last;
    /* After the drop of an uncapped answer, a target may be busy for any length of time. */
    bool unbounded = last != NULL && last->dropped_ns != 0 && last->ask.tokens == 0;
    bool has_worked = check->traits.plain.works || check->traits.streams.works;
    if (last != NULL && has_worked && !unbounded && !record_proves_life(last)) {
        check_liveness(check);
    }
}

void context_end_attempt(struct check_context *check)
{
    pace_note(&check->pace, &check->attempt.history);
    FOR_EACH_RECORD (record, &check->attempt.history) {
        probe_destroy(record->probe);
    }
    history_free(&check->attempt.history);
    judgement_clear(&check->attempt.interim);
}

void context_stop(struct check_context *check, const char *reason)
{
    if (check->stopped == NULL) {
        check->stopped = text_copy(reason);
    }
    FOR_EACH_RECORD (record, &check->attempt.history) {
        probe_drop(record, DROP_WITH_CLOSE);
    }
}

void context_charge(struct check_context *check, const struct record *record)
{
    int64_t budget = check->settings->token_budget;
    check->tokens_open += record_most_tokens(record);
    int64_t most = check->totals->input_tokens + check->totals->output_tokens + check->tokens_open;
    if (budget > 0 && most > budget && check->stopped == NULL) {
        check->spent_budget = true;
        check->stopped = text_format("the budget of %s tokens was spent", units_count(budget).text);
    }
}

struct record *context_keep(struct check_context *check, const struct record *record)
{
    struct history *history = &check->attempt.history;
    struct record **link = &history->first;
    struct record *before = NULL;
    while (*link != record) {
        before = *link;
        link = &before->next;
    }
    struct record *kept = *link;
    *link = kept->next;
    history->last = history->last == kept ? before : history->last;
    kept->next = NULL;
    return kept;
}

bool context_restart(struct check_context *check)
{
    struct error error;
    if (check->settings->launch == NULL || check->stopped != NULL) {
        return false;
    }
    if (launch_start(check->settings->launch, check->target, &error) != STATUS_PASSED) {
        console_line("The target did not start again: %s", error.message);
        return false;
    }
    check->has_dropped = false;
    check->dropped_until_ns = 0;
    check->last_tick_ns = clock_now_ns();
    pace_free(&check->pace);
    context_begin_attempt(check, RULE_COUNT, NULL);
    ask_for_life(check, &(struct liveness_settings){.stream = !check->traits.plain.works,
                                                    .timeout_ns = WARM_UP_NS,
                                                    .busy_patience_ns = WARM_UP_NS});
    bool lives = !history_ends_down(&check->attempt.history);
    context_end_attempt(check);
    return lives;
}
