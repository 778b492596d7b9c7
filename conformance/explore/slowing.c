/* Whether the target is as fast at the end of the run as at its start. */
#include "conformance/explore/session.h"
#include "conformance/probes/waiting.h"
#include "lib/base/units.h"

#define REST_NS NS_PER_S
/* Clocks that throttle, and caches that fill, cost less than this. */
#define SLOWING 2.0

enum {
    MIN_STEPS = 3, /* one or two neighbours on the machine make one or two */
    LAST_SAMPLES = 5,
    REPLAYED_TOKENS = 64,
    REPLAYED_TOGETHER = 8,
    MAX_REPLAYED_REQUESTS = 2048,
};

static const struct {
    const char *name;
    const char *key;
    int64_t least_ns; /* a smaller loss is within the noise of scheduling */
} parts[PACE_PART_COUNT] = {
    [PACE_TOKEN] = {"a token", "token", 2 * NS_PER_MS},
    [PACE_FIRST_TOKEN] = {"the first token", "first-token", 50 * NS_PER_MS},
};

static bool is_slower(const struct pace *pace, enum pace_part part, double factor)
{
    struct slowing slowing = pace_slowing(pace, part);
    return slowing.steps >= MIN_STEPS &&
           slowing.last_ns - slowing.first_ns > parts[part].least_ns &&
           (double)slowing.last_ns > factor * (double)slowing.first_ns;
}

static struct outline lone_stream(const struct session *session)
{
    struct outline outline = {.lacks_references = true};
    outline_call(
        &outline,
        (struct caller){outline_ask(&outline, (struct question){session->scope.routes[0]}), true});
    return outline;
}

static void sample_again(struct session *session)
{
    struct outline outline = lone_stream(session);
    for (int sample = 0; sample < LAST_SAMPLES && session_goes_on(session); sample++) {
        struct trial trial;
        wait_for_time(session->check, REST_NS);
        trial_run(session, &outline, 0, &trial);
        trial_end(session, &trial);
    }
}

/* The machine is as busy after a restart as before it, so speed that comes back was the target's to
 * lose. One fast stream may only have had a core to itself, so most must be. */
static bool restart_helps(struct session *session, enum pace_part part)
{
    struct check_context *check = session->check;
    struct pace before = check->pace;
    check->pace = (struct pace){0};
    if (context_restart(check)) {
        sample_again(session);
    }
    double slow_ns = (double)pace_slowing(&before, part).last_ns;
    int fast = 0;
    for (size_t index = 0; index < check->pace.samples.count; index++) {
        fast += SLOWING * (double)check->pace.samples.items[index].parts_ns[part] < slow_ns;
    }
    pace_free(&check->pace);
    check->pace = before;
    return fast >= LAST_SAMPLES - 1;
}

/* Other work takes a share of the cores, and slows what is left about as much again, through the
 * caches and the memory that they share. */
static bool is_own_doing(struct session *session, enum pace_part part)
{
    if (session->check->settings->launch != NULL) {
        return restart_helps(session, part);
    }
    double contention = wait_measure_contention();
    return is_slower(&session->check->pace, part, SLOWING * contention * contention);
}

/* One stream is timed, then as many requests follow as the run had, and it is timed again. */
static struct scenario write_scenario(const struct session *session, int64_t requests)
{
    struct outline outline = lone_stream(session);
    struct sizing longer = session->sizing;
    longer.tokens = REPLAYED_TOKENS;
    struct scenario scenario = outline_write(&outline, &longer).scenario;
    struct scenario brief = outline_write(&outline, &session->sizing).scenario;
    for (int64_t sent = 0; sent <= requests; sent += REPLAYED_TOGETHER) {
        bool is_last = sent + REPLAYED_TOGETHER > requests;
        struct step step = (is_last ? &scenario : &brief)->steps.items[0];
        step.body = text_copy(step.body);
        step.copies = is_last ? 1 : REPLAYED_TOGETHER;
        step.start.at = AT_ALL_ENDED;
        scenario.failure = (struct scenario_failure){CLAIM_PACE, scenario_add(&scenario, step), 1};
    }
    scenario_free(&brief);
    return scenario;
}

static void report(struct session *session, enum pace_part part)
{
    const struct pace *pace = &session->check->pace;
    struct slowing slowing = pace_slowing(pace, part);
    struct judgement judgement = {RULE_EXPLORE_PACE, session->check->target};
    verdict_fail(&judgement, NULL, "%s of a lone stream took %s at first, and %s at the end",
                 parts[part].name, units_duration(slowing.first_ns).text,
                 units_duration(slowing.last_ns).text);
    verdict_observe(
        &judgement,
        "it slowed in %d steps of a fifth or more, and never recovered, even after a rest",
        slowing.steps);
    struct scenario scenario = write_scenario(session, MIN(pace->requests, MAX_REPLAYED_REQUESTS));
    scenario.trigger =
        text_format("serving requests, of which it had %s", units_count(pace->requests).text);
    session_report(session, RULE_EXPLORE_PACE, parts[part].key, &judgement.latest->entry,
                   &scenario);
    scenario_free(&scenario);
}

void session_judge_pace(struct session *session, struct judgement *judgement)
{
    const struct pace *pace = &session->check->pace;
    if (is_slower(pace, PACE_TOKEN, SLOWING) || is_slower(pace, PACE_FIRST_TOKEN, SLOWING)) {
        sample_again(session);
    }
    for (enum pace_part part = 0; part < PACE_PART_COUNT; part++) {
        if (!is_slower(pace, part, SLOWING) || !session_goes_on(session)) {
            continue;
        }
        if (is_own_doing(session, part)) {
            report(session, part);
            return;
        }
        verdict_inconclusive(judgement,
                             "the target grew slower, but so busy a machine could explain that");
    }
    struct slowing slowing = pace_slowing(pace, PACE_TOKEN);
    if (slowing.last_ns == 0 && slowing.first_ns == 0) {
        verdict_skip(judgement, "too few lone streams could be timed");
    }
    if (slowing.last_ns - slowing.first_ns > parts[PACE_TOKEN].least_ns &&
        (double)slowing.last_ns > SLOWING * (double)slowing.first_ns) {
        verdict_inconclusive(judgement,
                             "a token of a lone stream took %s at first and %s at the end, as a "
                             "busier machine could cause too",
                             units_duration(slowing.first_ns).text,
                             units_duration(slowing.last_ns).text);
    }
    verdict_pass(judgement, "a token of a lone stream took %s at first, and %s at the end",
                 units_duration(slowing.first_ns).text, units_duration(slowing.last_ns).text);
}
