/* A crash or a wedge is proof by itself. It can be shrunk only where Weir can start the target
 * again.
 */
#include "conformance/explore/session.h"
#include "conformance/probes/waiting.h"

#include <string.h>

enum {
    RACE_TRIES = 3,
    /* Enough of one request to use up the slots that servers usually have, if each leaks one. */
    LEAKING_COPIES = 40,
};

struct autopsy {
    struct session *session;
    int32_t tries;
    bool is_lost; /* the target did not start again */
};

static bool revive(struct autopsy *autopsy)
{
    struct session *session = autopsy->session;
    if (session->is_down && !autopsy->is_lost) {
        autopsy->is_lost = !context_restart(session->check);
        session->is_down = autopsy->is_lost;
    }
    return session_goes_on(session);
}

static bool kills_with(struct autopsy *autopsy, const struct outline *outline, unsigned flags)
{
    for (int32_t tries = 0; tries < autopsy->tries && revive(autopsy); tries++) {
        struct trial trial;
        trial_run(autopsy->session, outline, TRIAL_ASKS_FOR_LIFE | flags, &trial);
        trial_end(autopsy->session, &trial);
        if (autopsy->session->is_down) {
            return true;
        }
    }
    return false;
}

static bool kills(void *context, const struct outline *outline)
{
    struct autopsy *autopsy = context;
    return clock_now_ns() < autopsy->session->until_ns &&
           kills_with(autopsy, outline, TRIAL_HURRIES);
}

static struct outline multiply(const struct outline *outline)
{
    struct outline many = *outline;
    for (int32_t index = 0; index < many.caller_count; index++) {
        many.callers[index].copies =
            outline_question(outline, index)->value_count > 0 ? LEAKING_COPIES : 1;
    }
    return many;
}

/* The last outline may only have been the last straw, or have found the target dying. */
static bool reproduce(struct autopsy *autopsy, struct outline *outline,
                      const struct outline *previous)
{
    struct outline candidates[] = {*outline, *previous, *outline, multiply(outline),
                                   multiply(previous)};
    for (size_t index = 0; index < COUNT_OF(candidates); index++) {
        autopsy->tries = index == 2 ? RACE_TRIES : 1;
        candidates[index].lacks_references = index != 2;
        if (candidates[index].caller_count > 0 && kills(autopsy, &candidates[index])) {
            *outline = candidates[index];
            return true;
        }
    }
    return false;
}

/* The suspect, and the ordinary request that it joined. */
static struct outline cut_to_suspect(const struct outline *outline, int32_t suspect)
{
    struct outline part = *outline;
    part.caller_count = 0;
    if (suspect > 0 && outline->callers[suspect].joins != JOINS_AFTER &&
        outline_question(outline, 0)->value_count == 0) {
        outline_call(&part, outline->callers[0]);
    }
    outline_call(&part, outline->callers[suspect]);
    return part;
}

static void observe_unshrunk(struct session *session, struct check_entry *entry,
                             const struct outline *last, const struct outline *previous)
{
    struct text_list *observed = &entry->evidence.observed;
    char *values = outline_key(last, session->scope.routes[0]);
    text_list_add(observed, "the trigger is the likeliest part of the last scenario, which had %s",
                  values);
    free(values);
    text_list_add(observed, "%s",
                  session->check->settings->launch == NULL
                      ? "with --launch, Weir would restart the target and shrink it"
                      : "that scenario did no harm after a restart");
    if (previous->caller_count > 0) {
        char *words = outline_key(previous, session->scope.routes[0]);
        text_list_add(observed, "the scenario before, which it survived, had %s", words);
        free(words);
    }
}

void investigate_death(struct session *session, const struct outline *previous)
{
    struct autopsy autopsy = {session};
    const struct outline last = session->fatal;
    const int32_t suspect = session->suspect;
    struct outline outline = last;
    struct check_entry entry = session->death;
    session->death = (struct check_entry){0};
    bool is_shrunk =
        session->check->settings->launch != NULL && reproduce(&autopsy, &outline, previous);
    if (is_shrunk) {
        outline_shrink(&outline, session->scope.routes[0], kills, &autopsy);
        is_shrunk = kills_with(&autopsy, &outline, 0);
    }
    if (is_shrunk) {
        check_entry_free(&entry);
        entry = session->death;
        session->death = (struct check_entry){0};
    } else {
        observe_unshrunk(session, &entry, &last, previous);
    }
    struct scenario scenario =
        outline_write(is_shrunk ? &outline : &last, &session->sizing).scenario;
    outline = is_shrunk ? outline : cut_to_suspect(&last, suspect);
    scenario.trigger = outline_describe(&outline, session->scope.routes[0]);
    scenario.failure =
        (struct scenario_failure){CLAIM_ALIVE, .detail = text_copy(session->death_detail)};
    char *key = outline_key(&outline, session->scope.routes[0]);
    entry.ended_run = !revive(&autopsy) && session->is_down;
    session_report(session, RULE_EXPLORE_SURVIVES, key, &entry, &scenario);
    if (session->generator != NULL) {
        generator_avoid(session->generator, &outline);
    }
    scenario_free(&scenario);
    free(key);
}
