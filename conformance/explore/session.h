/* What the parts of the explorer share: what it has learnt, and one run of one outline. */
#ifndef WEIR_CONFORMANCE_EXPLORE_SESSION_H
#define WEIR_CONFORMANCE_EXPLORE_SESSION_H

#include "conformance/explore/explorer.h"
#include "conformance/explore/generator.h"
#include "conformance/probes/context.h"
#include "conformance/promises/promise.h"

enum {
    /* After this many, other words in company are the target's nature, and no suspicion. */
    MAX_NEAR_TIES = 3,
    MAX_DELAYS = 2, /* that are looked into, since each replay of one takes seconds */
};

/* What makes two anomalies the same fault. */
struct signature {
    enum claim claim;
    const char *detail;     /* NULL is any */
    enum strength strength; /* at the least */
    bool only_warns;        /* else what only warns is another fault */
};

/* A fault that is not looked into again. */
struct known_fault {
    struct signature signature;
    struct outline outline;
    struct description what;
    int32_t finding; /* its index; -1 where a fixed check has reported it */
};

struct reference_answer {
    char *body; /* of its step */
    struct record *record;
};

/* A breach that needs no interpreting, and that replays did not bring back. */
struct sighting {
    const char *detail;
    int32_t count;
};

struct promise_account {
    struct outline keeper;  /* the first that was seen to keep it; or one without callers */
    struct outline breaker; /* one that broke it before then, and is yet to be looked into */
    int32_t lapses;         /* keepers that did not keep it with other prompts */
    bool is_erratic;        /* its breaker lost such a keeper */
};

struct session {
    struct check_context *check;
    const struct judgement *judgements; /* of the fixed checks */
    struct findings *findings;
    struct sizing sizing;
    struct scope scope;
    struct generator *generator;
    ARRAY_OF(struct reference_answer) references;
    ARRAY_OF(struct known_fault) known;
    ARRAY_OF(struct sighting) sightings;

    bool varies_alone;     /* the same lone, greedy request gets different answers */
    bool has_loose_errors; /* it answers bad requests with a readable 5xx, as a rule */
    int32_t near_ties;     /* differences in company that were not borne out as faults */
    int32_t unconfirmed;
    int32_t delays; /* that were looked into */
    struct text_list served_members[MAX_ROUTES];
    struct promise_account accounts[MAX_ROUTES][MAX_PROMISES];
    bool has_lasting_change;

    /* Set when an outline has left the target down, until that has been dealt with. */
    bool is_down;
    struct outline fatal;
    int32_t suspect;          /* among its callers */
    struct check_entry death; /* the evidence of that */
    const char *death_detail;
    bool was_shut_out;
    int64_t until_ns; /* when shrinking stops */
};

struct trial {
    struct written written;
    struct playback playback;
    struct anomalies anomalies; /* none if Weir was paused, or the target went down */
};

enum trial_flag {
    TRIAL_REMEMBERS = 1 << 0, /* references that were answered before are not asked again */
    TRIAL_HURRIES = 1 << 1,   /* with a short deadline, which is good for a guess but not a proof */
    TRIAL_ASKS_FOR_LIFE = 1 << 2,
};

/* Its history lasts until trial_end. */
void trial_run(struct session *session, const struct outline *outline, unsigned flags,
               struct trial *trial);
void trial_end(struct session *session, struct trial *trial);

/* Of a caller; NULL if it was not sent. */
const struct record *trial_record(const struct trial *trial, int32_t caller);
const struct anomaly *trial_find(const struct trial *trial, const struct signature *signature);

/* Of a step, among those of the scope. */
size_t trial_route(const struct session *session, const struct trial *trial, int32_t step);

/* Whether more can be sent. */
bool session_goes_on(const struct session *session);
void session_forget_references(struct session *session);

/* Learns what the generator needs to know. False if the target serves no ordinary request. */
bool session_survey(struct session *session);

/* Whether the lone answers that are remembered are no longer those that the target gives. They are
 * asked anew, and the old ones are added to `before`. */
bool session_answers_have_changed(struct session *session, struct text_list *before);

/* Drops callers and values for as long as `shows` stays true of what is left. */
void outline_shrink(struct outline *outline, const struct dialect *usual,
                    bool (*shows)(void *context, const struct outline *), void *context);

/* What a suspicion is about. It outlasts its trial. */
struct suspicion {
    struct signature signature;
    int32_t caller; /* or -1, for a reference */
    enum symptom symptom;
    enum rule_id fixed_rule;
    const struct promise *promise;
    size_t route;
    bool had_company; /* one of the answers that it is about */
};

struct suspicion suspicion_of(const struct session *session, const struct anomaly *anomaly,
                              const struct trial *trial);

/* Whether each replay that shows it has to wait for a timeout. */
bool suspicion_costs_deadline(const struct suspicion *suspicion);

/* Whether an anomaly of that outline is worth looking into. */
bool suspicion_is_new(const struct session *session, const struct outline *outline,
                      const struct suspicion *suspicion);

/* Replays, shrinks, and reports what a control does not show too. Returns whether it did. */
bool investigate(struct session *session, const struct outline *outline,
                 const struct suspicion *suspicion);

/* For a suspicion that replays did not bear out. */
void sightings_add(struct session *session, const struct suspicion *suspicion);

/* If the like has been seen often enough, with this trial as the evidence. */
void sightings_warn(struct session *session, const struct outline *outline, struct trial *trial,
                    const struct anomaly *anomaly);

/* Notes which options the trial showed to be honoured, and which not. */
void honour_learn(struct session *session, const struct outline *outline,
                  const struct trial *trial);

/* Whether the promise's option was seen to be honoured, so that it binds that route. */
bool honour_was_seen(const struct session *session, const struct promise *promise, size_t route);

/* Sends the request that showed so again, with another prompt. */
bool honour_shows_again(struct session *session, const struct promise *promise, size_t route,
                        int32_t variant);

/* That request kept it only for some prompts, so it proves nothing against `breaker`, which waits
 * for a steadier one. */
void honour_drop_keeper(struct session *session, const struct promise *promise, size_t route,
                        const struct outline *breaker);

/* An outline that broke a promise before its option was seen to be honoured. False if none did. */
bool honour_take_breaker(struct session *session, struct outline *outline);

void honour_warn_of_ignored(struct session *session);

/* Notes the members of the requests that were served. */
void refusals_learn(struct session *session, const struct trial *trial);

/* Of valid values that are refused, though the target takes each of their members. */
void refusals_warn(struct session *session);

/* For a target that is down. `previous` ran before the fatal outline. */
void investigate_death(struct session *session, const struct outline *previous);

/* Takes the entry and the scenario, whose failure is set, and returns the finding's index. `key`
 * tells it from others of its rule. */
int32_t session_report(struct session *session, enum rule_id rule, const char *key,
                       struct check_entry *entry, struct scenario *scenario);

/* The same for the judgement's latest verdict, with the anomaly as the scenario's failure. */
int32_t session_report_anomaly(struct session *session, struct judgement *judgement,
                               const char *key, const struct anomaly *anomaly,
                               struct scenario *scenario);

/* The same, under the key of the anomaly and of the values that set it off. */
int32_t session_report_trigger(struct session *session, struct judgement *judgement,
                               const struct outline *outline, const struct anomaly *anomaly,
                               struct scenario *scenario);

/* Lists another trigger under a finding. */
void session_report_also(struct session *session, int32_t finding, const char *trigger,
                         const char *what);

/* Does that if a known fault seems to have the same cause, and returns whether one does. */
bool session_join_earlier(struct session *session, struct known_fault *fault, const char *trigger);

/* Judges the speed of lone streams over the whole run. */
void session_judge_pace(struct session *session, struct judgement *judgement);

#endif
