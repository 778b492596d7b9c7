/* Runs each chosen check, hands its history to the judges, and runs the checks that the blame for
 * what they found depends on. */
#include "conformance/runner/runner.h"

#include "conformance/judges/blame.h"
#include "conformance/judges/rejections.h"
#include "conformance/probes/baseline.h"
#include "conformance/probes/context.h"
#include "conformance/runner/aftermath.h"
#include "conformance/runner/needs.h"
#include "conformance/runner/replay.h"
#include "conformance/runner/verdicts.h"
#include "lib/base/console.h"
#include "lib/base/process.h"

#define KEPT_PAUSING "Weir itself kept being paused; run it on a machine that is less busy"

enum {
    /* A target that hangs now and then costs a deadline in each check. */
    MAX_CHECKS_WITH_HANGS = 4,
    /* One cause may bring a target down in check after check. */
    MAX_RESTARTS = 6,
    /* Ctrl-Z or a migration pauses Weir once. A machine that does so this often cannot judge. */
    MAX_ATTEMPTS = 4,
    /* A model may have nothing to say to a prompt or two. */
    PROVING_EMPTY_ANSWERS = 4,
};

struct run {
    struct check_settings settings;
    struct check_context context;
    struct verdicts verdicts;
    struct result *result;
    bool begun[RULE_COUNT];
    bool tried_pairs;
    int checks_with_hangs;
    int restarts;
    bool is_down; /* and to be started again, once the history has been judged */
    int chosen_count;
    int chosen_begun;
};

static void show_progress(struct run *run, const char *what)
{
    free(run->context.progress);
    run->context.progress =
        text_format("check %d of %d: %s", MAX(run->chosen_begun, 1), run->chosen_count, what);
}

/* Only the first reason is given, since the others tend to follow from it. */
PRINTF_LIKE(2, 3) static void invalidate(struct run *run, const char *format, ...)
{
    struct text_list *reasons = &run->result->invalid_reasons;
    if (reasons->count == 0) {
        struct buffer reason = {0};
        va_list arguments;
        va_start(arguments, format);
        buffer_vprintf(&reason, format, arguments);
        va_end(arguments);
        *ARRAY_ADD(reasons) = buffer_take(&reason);
    }
}

/* Applies the stimulus, and again if Weir was paused meanwhile. Returns the history, or NULL if the
 * run has stopped. Either way the caller ends the attempt. */
static const struct history *record_history(struct run *run, const struct check *check)
{
    struct check_context *context = &run->context;
    const struct traits before = context->traits;
    context->spent_ns = 0;
    for (int attempts = 1;; attempts++) {
        const struct attempt *attempt = &context->attempt;
        context_begin_attempt(context, check->rule, check->judge);
        check->stimulus(context);
        context_complete_history(context);
        context->spent_ns += clock_now_ns() - attempt->history.started_ns;
        bool is_spoilt = attempt->was_paused && !history_ends_down(&attempt->history);
        if (is_spoilt && attempts == MAX_ATTEMPTS) {
            invalidate(run, KEPT_PAUSING);
            context_stop(context, KEPT_PAUSING);
        }
        if (context->stopped == NULL && !is_spoilt) {
            return &attempt->history;
        }
        if (check->rule != RULE_COUNT &&
            (context->stopped != NULL || judgement_fails(&attempt->interim))) {
            judgement_take_objections(&run->verdicts.judgements[check->rule],
                                      &context->attempt.interim);
        }
        if (context->stopped != NULL) {
            return NULL;
        }
        context_end_attempt(context);
        context->traits = before;
    }
}

static void judge_under_every_rule(struct run *run, const struct history *history)
{
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        judge_ordinary_replies(history, &run->verdicts.judgements[rule]);
    }
}

/* Empty answers test nothing. */
static void require_content(struct run *run, const struct history *history, const char *where)
{
    int32_t empty = 0;
    int32_t served = 0;
    FOR_EACH_RECORD (record, history) {
        empty += record_is_empty(record);
        served += record_was_served(record);
    }
    if (empty >= PROVING_EMPTY_ANSWERS && empty > served) {
        invalidate(run,
                   "%d of %d answers in %s had no text; if hidden reasoning uses up the cap, turn "
                   "it off with --extra-body",
                   empty, empty + served, where);
    }
}

static void stop_for_failure(struct run *run, enum rule_id rule, const char *reason)
{
    run->verdicts.stopped_by = rule;
    context_stop(&run->context, reason);
}

static void stop_as_down(struct run *run, enum rule_id rule)
{
    char *reason = text_format("the target has been down since %s", rules[rule].id);
    stop_for_failure(run, rule, reason);
    free(reason);
}

/* The rule that was being checked takes the blame, unless the target only refuses us. */
static void stop_if_down(struct run *run, const struct history *history, enum rule_id rule)
{
    if (rejections_shut_us_out(history)) {
        invalidate(run, "the target stopped taking requests: %s", history->liveness.cause.message);
        context_stop(&run->context, "the target had stopped taking requests");
    } else if (history_ends_down(history)) {
        judge_liveness(history, &run->verdicts.judgements[rule]);
        run->is_down = run->context.settings->launch != NULL && history->rule != RULE_COUNT &&
                       run->restarts++ < MAX_RESTARTS;
        if (!run->is_down) {
            stop_as_down(run, rule);
        }
    }
}

static void judge_baseline(struct run *run, const struct history *history)
{
    struct judgement *all = run->verdicts.judgements;
    const struct record *last = history->last;
    judge_first_requests(history, &all[RULE_HANG_PLAIN]);
    judge_first_answers(history, &all[RULE_API_SHAPE]);
    if (judgement_fails(&all[RULE_HANG_PLAIN])) {
        stop_for_failure(run, RULE_HANG_PLAIN, "the target answered none of the first requests");
    } else if (!history->traits->plain.works && !history->traits->streams.works) {
        invalidate(run, "the target refused the first requests: %s", last->status->cause);
        context_stop(&run->context, last->status->cause);
    } else if (judgement_fails(&all[RULE_API_SHAPE])) {
        stop_for_failure(run, RULE_API_SHAPE, "the target generates no text");
    } else {
        judge_under_every_rule(run, history);
        require_content(run, history, "the first requests");
        bool streams_only =
            judgement_fails(&all[RULE_HANG_STREAMED]) && !judgement_fails(&all[RULE_HANG_PLAIN]);
        stop_if_down(run, history, streams_only ? RULE_HANG_STREAMED : RULE_HANG_PLAIN);
    }
}

static void measure_baseline(struct run *run)
{
    static const struct check baseline = {RULE_COUNT, baseline_measure};
    show_progress(run, "measuring the target");
    const struct history *history = record_history(run, &baseline);
    if (history != NULL) {
        judge_baseline(run, history);
    }
    aftermath_attach(&run->context, run->verdicts.judgements);
    context_end_attempt(&run->context);
    profile_explain(run->context.target, "The target", &run->result->notes);
}

/* What was measured under a rate limit is not the target's nature. */
static void require_service(struct run *run, const struct history *history,
                            const struct traits *before)
{
    struct rejections rejections = rejections_of(history);
    if (rejections_starve(&rejections)) {
        char *account = rejections_describe(&rejections);
        invalidate(run, "the target's limits kept %s from running, as %s", rules[history->rule].id,
                   account);
        free(account);
        run->context.traits = *before;
    }
}

/* What ended with the target down says nothing of other rules. */
static void judge_history(struct run *run, const struct check *check, const struct history *history,
                          const struct traits *before)
{
    struct judgement *judgement = &run->verdicts.judgements[check->rule];
    if (check->judge != NULL) {
        check->judge(history, judgement);
    }
    if (history_ends_down(history)) {
        judge_ordinary_replies(history, judgement);
        judge_hangs(history, judgement);
        stop_if_down(run, history, check->rule);
        return;
    }
    judge_under_every_rule(run, history);
    judge_hangs(history, judgement);
    require_content(run, history, rules[check->rule].id);
    if (check == check_for(check->rule)) {
        judge_rejections(history, judgement);
        require_service(run, history, before);
    }
}

static void perform(struct run *run, const struct check *check)
{
    const struct traits before = run->context.traits;
    show_progress(run, rules[check->rule].id);
    const struct history *history = record_history(run, check);
    if (history != NULL) {
        judge_history(run, check, history, &before);
    }
    run->checks_with_hangs += run->context.attempt.saw_hang && !run->is_down;
    run->verdicts.durations_ns[check->rule] += run->context.spent_ns;
    aftermath_attach(&run->context, run->verdicts.judgements);
    if (!run->is_down) {
        context_end_attempt(&run->context);
    } else if (!aftermath_restart(&run->context, &run->verdicts.judgements[check->rule])) {
        stop_as_down(run, check->rule);
    }
    run->is_down = false;
}

/* One run judges all of its rules. It may end on the budget of tokens, as it would on that of time.
 */
static void run_explorer(struct run *run)
{
    struct check_context *context = &run->context;
    int64_t started_ns = clock_now_ns();
    bool could_start = context->stopped == NULL;
    if (could_start) {
        show_progress(run, "exploring");
        explore(context, run->verdicts.judgements, &run->verdicts.findings);
    }
    bool is_complete =
        could_start && (context->stopped == NULL ||
                        (context->spent_budget && context->totals->coverage.count > 0));
    for (enum rule_id rule = RULE_EXPLORE_SURVIVES; rule <= RULE_EXPLORE_PACE; rule++) {
        run->begun[rule] = true;
        run->verdicts.completed[rule] = is_complete;
    }
    run->verdicts.durations_ns[RULE_EXPLORE_SURVIVES] = clock_now_ns() - started_ns;
    if (is_complete && context->spent_budget) {
        text_list_add(&run->result->notes, "Exploring ended early: %s.", context->stopped);
        free(context->stopped);
        context->stopped = NULL;
        context->spent_budget = false;
    }
}

/* A control may have been chosen or not, but not left out. After a drop, only one that drops too
 * can still show how the target is by itself. */
static bool can_be_control(const struct run *run, enum rule_id rule)
{
    const struct check_context *context = &run->context;
    return !run->begun[rule] && !context->settings->gateway &&
           !check_is_skipped(context->settings, rule) &&
           (!context->has_dropped || check_for(rule)->has_bystanders);
}

static void run_check(struct run *run, enum rule_id rule);

static void run_controls_for_drops(struct run *run)
{
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        if (blame_is_control_for_drops(rule) && can_be_control(run, rule)) {
            run_check(run, rule);
        }
    }
}

static void run_controls_for_blame(struct run *run, enum rule_id rule)
{
    while (run->context.stopped == NULL) {
        bool can_run[RULE_COUNT];
        for (enum rule_id control = 0; control < RULE_COUNT; control++) {
            can_run[control] = can_be_control(run, control);
        }
        enum rule_id control = blame_next_control(run->verdicts.judgements, rule, can_run);
        if (control == RULE_COUNT) {
            return;
        }
        run_check(run, control);
    }
}

static void run_check(struct run *run, enum rule_id rule)
{
    static const struct check pairs = {RULE_HANG_CONCURRENT, concurrency_try_pairs, judge_batches};
    struct check_context *context = &run->context;
    const struct check *check = check_for(rule);
    struct judgement *judgement = &run->verdicts.judgements[rule];
    if (run->checks_with_hangs >= MAX_CHECKS_WITH_HANGS) {
        context_stop(context, "the target keeps hanging");
    }
    run->begun[rule] = true;
    if (!check->is_serial && !run->tried_pairs && !context->settings->gateway &&
        context->stopped == NULL) {
        run->tried_pairs = true;
        perform(run, &pairs);
    }
    if (check->needs & NEEDS_EXPLORING) {
        run_explorer(run);
        return;
    }
    if (context->stopped == NULL && needs_are_met(check, &context->traits, judgement)) {
        if (check->has_bystanders) {
            run_controls_for_drops(run);
        }
        if (context->stopped == NULL &&
            !blame_leaves_failure(run->verdicts.judgements, judgement)) {
            perform(run, check);
        }
    }
    run->verdicts.completed[rule] = context->stopped == NULL;
    run_controls_for_blame(run, rule);
}

/* Returns whether the chosen check must have its say as well: the scenario of a fixed check may
 * have only a chance of showing what that check looks for. */
static bool replay(struct run *run)
{
    show_progress(run, "replaying");
    struct check_entry entry = replay_judge(&run->context, run->context.settings->replayed);
    if (run->chosen_count > 0 && entry.verdict != VERDICT_FAIL) {
        check_entry_free(&entry);
        return true;
    }
    *ARRAY_ADD(&run->result->check.checks) = entry;
    return false;
}

static void run_chosen(struct run *run)
{
    const struct check_settings *settings = run->context.settings;
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        run->verdicts.judgements[rule] = (struct judgement){rule, run->context.target};
        run->chosen_count += check_is_chosen(settings, rule);
    }
    measure_baseline(run);
    if (settings->replayed != NULL && !replay(run)) {
        run->settings.only = (struct text_list){0};
    }
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        run->chosen_begun += check_is_chosen(settings, rule);
        if (check_is_chosen(settings, rule) && !run->begun[rule]) {
            run_check(run, rule);
            verdicts_announce(&run->verdicts, settings);
        }
    }
    if (run->context.lacked_means || run->context.spent_budget) {
        text_list_add(&run->result->invalid_reasons, "%s", run->context.stopped);
    }
}

void checks_run(const struct target *target, const struct check_settings *settings,
                struct upstream *upstream, struct result *result)
{
    struct error error;
    struct event_base *loop = client_loop_create(&error);
    if (loop == NULL) {
        text_list_add(&result->invalid_reasons, "%s", error.message);
        return;
    }
    struct target profiled = *target;
    struct run run = {*settings,
                      .context = {.target = &profiled,
                                  .settings = &run.settings,
                                  .upstream = upstream,
                                  .totals = &result->check,
                                  .judgements = run.verdicts.judgements,
                                  .started_ns = clock_now_ns(),
                                  .loop = loop,
                                  .client = client_create(loop, &profiled),
                                  .random = random_stream(random_entropy(), "checks")},
                      .verdicts.stopped_by = RULE_COUNT, .result = result};
    context_start_ticking(&run.context);
    run_chosen(&run);
    console_progress_end();

    verdicts_collect(&run.verdicts, &run.settings, run.context.stopped, result);
    if (run.context.lacked_files) {
        invalidate(&run,
                   "the limit on open files allows only %d requests together, and a check wanted "
                   "more; raise it with ulimit -n",
                   settings->max_streams_by_files);
    }
    if (process_interrupted()) {
        text_list_add(&result->invalid_reasons, "interrupted");
    }
    result->duration_ns = clock_now_ns() - run.context.started_ns;
    event_free(run.context.tick);
    client_destroy(run.context.client);
    event_base_free(loop);
    pace_free(&run.context.pace);
    free(run.context.progress);
    free(run.context.stopped);
}
