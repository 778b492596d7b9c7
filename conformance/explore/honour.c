/* Which options the target honours. It may ignore one that it lacks, so a broken promise is a
 * suspicion only once its option has been seen to work in another request. */
#include "conformance/explore/session.h"

enum {
    TIED_PROMPTS = 3,
    MAX_LAPSES = 3, /* after which the option is taken to work only by chance */
};

struct keeper {
    const struct outline *outline; /* NULL if there is none */
    size_t route;
    size_t promise;
};

void honour_learn(struct session *session, const struct outline *outline, const struct trial *trial)
{
    for (size_t promise = 0; promise < MAX_PROMISES; promise++) {
        int32_t step = trial->anomalies.kept_by[promise];
        struct promise_account *account =
            step != 0 ? &session->accounts[trial_route(session, trial, step)][promise] : NULL;
        if (account != NULL && account->keeper.caller_count == 0 && account->lapses < MAX_LAPSES) {
            account->keeper = outline_isolate(outline, step - trial->written.first_caller);
        }
    }
    for (size_t index = 0; index < trial->anomalies.all.count; index++) {
        const struct anomaly *anomaly = &trial->anomalies.all.items[index];
        const struct promise *promise = anomaly->promise;
        if (promise == NULL || promise->option == NULL ||
            (anomaly->strength != STRENGTH_PLAIN && session->varies_alone)) {
            continue;
        }
        size_t route = trial_route(session, trial, anomaly->step);
        struct promise_account *account = &session->accounts[route][promise_index(promise)];
        int32_t caller = anomaly->step - trial->written.first_caller;
        if (account->breaker.caller_count == 0 && caller >= 0 &&
            !honour_was_seen(session, promise, route)) {
            account->breaker = outline_isolate(outline, caller);
        }
    }
}

/* The target's own API must honour what any route does. The older routes beside it often have less.
 */
static struct keeper find_keeper(const struct session *session, const struct promise *promise,
                                 size_t route)
{
    for (size_t other = route; other < (route == 0 ? MAX_ROUTES : route + 1); other++) {
        for (size_t index = 0; promise_at(index) != NULL; index++) {
            const struct outline *outline = &session->accounts[other][index].keeper;
            if (outline->caller_count > 0 &&
                text_equal(promise_at(index)->option, promise->option)) {
                return (struct keeper){outline, other, index};
            }
        }
    }
    return (struct keeper){0};
}

bool honour_was_seen(const struct session *session, const struct promise *promise, size_t route)
{
    return find_keeper(session, promise, route).outline != NULL;
}

bool honour_shows_again(struct session *session, const struct promise *promise, size_t route,
                        int32_t variant)
{
    struct keeper keeper = find_keeper(session, promise, route);
    struct outline outline = *keeper.outline;
    outline.variant = variant;
    struct trial trial;
    trial_run(session, &outline, 0, &trial);
    bool keeps = trial.anomalies.kept_by[keeper.promise] != 0;
    trial_end(session, &trial);
    return keeps;
}

void honour_drop_keeper(struct session *session, const struct promise *promise, size_t route,
                        const struct outline *breaker)
{
    struct keeper keeper = find_keeper(session, promise, route);
    struct promise_account *account = &session->accounts[keeper.route][keeper.promise];
    account->keeper.caller_count = 0;
    account->lapses++;
    account = &session->accounts[route][promise_index(promise)];
    account->breaker = *breaker;
    account->is_erratic = true;
}

bool honour_take_breaker(struct session *session, struct outline *outline)
{
    for (size_t route = 0; route < MAX_ROUTES; route++) {
        for (size_t index = 0; promise_at(index) != NULL; index++) {
            struct outline *breaker = &session->accounts[route][index].breaker;
            if (breaker->caller_count > 0 && honour_was_seen(session, promise_at(index), route)) {
                *outline = *breaker;
                breaker->caller_count = 0;
                return true;
            }
        }
    }
    return false;
}

/* Returns whether the outline shows it again. */
static bool replay_ignored(struct session *session, const struct outline *outline,
                           const struct promise *promise, size_t route, bool warns)
{
    struct trial trial;
    trial_run(session, outline, 0, &trial);
    const struct anomaly *anomaly =
        trial_find(&trial, &(struct signature){CLAIM_KEPT, promise->name});
    if (anomaly != NULL && warns) {
        const char *path = route > 0 ? session->scope.routes[route]->plain_path : "";
        struct judgement judgement = {RULE_EXPLORE_OPTIONS, session->check->target};
        bool was_kept = session->accounts[route][promise_index(promise)].is_erratic;
        verdict_warn(&judgement, anomaly->record, "accepted, and %s honoured: %s%s%s",
                     was_kept ? "only now and then" : "never", promise->option,
                     route > 0 ? " on " : "", path);
        verdict_observe(&judgement, "%s", anomaly->what.text);
        trial.written.scenario.trigger = outline_describe(outline, session->scope.routes[0]);
        char *key = text_format("ignored:%s%s%s", route > 0 ? path + 1 : "", route > 0 ? "+" : "",
                                promise->name);
        session_report_anomaly(session, &judgement, key, anomaly, &trial.written.scenario);
        free(key);
    }
    trial_end(session, &trial);
    return anomaly != NULL;
}

/* A near tie belongs to one prompt, so other words must come for each of several. */
static bool warn_if_borne_out(struct session *session, struct outline outline,
                              const struct promise *promise, size_t route)
{
    bool shows = true;
    for (int left = promise->strength == STRENGTH_PLAIN ? 1 : TIED_PROMPTS; shows && left > 0;
         left--) {
        shows = session_goes_on(session) &&
                replay_ignored(session, &outline, promise, route, left == 1);
        outline.variant++;
    }
    return shows;
}

void honour_warn_of_ignored(struct session *session)
{
    struct text_list warned = {0};
    for (size_t index = 0; promise_at(index) != NULL; index++) {
        const struct promise *promise = promise_at(index);
        for (size_t route = 0; route < MAX_ROUTES; route++) {
            const struct outline *breaker = &session->accounts[route][index].breaker;
            if (breaker->caller_count > 0 && !honour_was_seen(session, promise, route) &&
                !text_list_has(&warned, promise->option) &&
                warn_if_borne_out(session, *breaker, promise, route)) {
                text_list_add(&warned, "%s", promise->option);
            }
        }
    }
    text_list_free(&warned);
}
