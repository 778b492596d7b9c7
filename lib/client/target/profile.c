#include "lib/client/target/profile.h"

#include "lib/base/clock.h"
#include "lib/base/http_status.h"
#include "lib/base/process.h"
#include "lib/client/transport/client.h"

/* A rate limit that lasts longer is left for the run to show. */
#define MAX_RETRY_WAIT_NS (10 * NS_PER_S)
#define INTERRUPT_POLL_NS (50 * NS_PER_MS)
#define NO_USAGE ((struct usage){-1, -1, -1, -1, -1})

enum {
    PROBE_TRIES = 3, /* a fault that strikes one request in ten then spoils one probe in 1,000 */
};

unsigned profile_refused(const struct target *target, const struct dialect *dialect)
{
    unsigned refused = target->profile.refused & dialect_features(dialect);
    /* A cap is never left out: the answer would have no end. */
    return dialect_can(dialect, FEATURE_OTHER_CAP) ? refused : refused & ~FEATURE_BIT(FEATURE_CAP);
}

bool target_takes(const struct target *target, enum feature feature)
{
    return dialect_can(target->dialect, feature) &&
           (target->profile.refused & FEATURE_BIT(feature)) == 0;
}

void profile_explain(const struct target *target, const char *who, struct text_list *notes)
{
    static const char *const consequences[FEATURE_COUNT] = {
        [FEATURE_IGNORE_EOS] = "answers may be shorter than requested",
        [FEATURE_CAP] = "the cap is sent as max_completion_tokens",
        [FEATURE_STREAM_USAGE] = "its streams may lack usage",
        [FEATURE_TEMPERATURE] = "its answers may not be repeatable",
        [FEATURE_NO_ECHO] = "an answer may start with its prompt",
        [FEATURE_NO_STORE] = "it may keep prompts and answers",
    };
    for (int i = 0; i < FEATURE_COUNT; i++) {
        if ((target->profile.refused & FEATURE_BIT(i)) != 0 && consequences[i] != NULL) {
            text_list_add(notes, "%s refuses %s, so %s.", who, feature_name((enum feature)i),
                          consequences[i]);
        }
    }
}

bool profile_may_explain(enum outcome outcome, int http_status)
{
    /* Redirects and the statuses from 401 to 405 are about the key or the URL. */
    return outcome == OUTCOME_HTTP_ERROR
               ? http_status == HTTP_STATUS_BAD_REQUEST || http_status > HTTP_STATUS_WRONG_METHOD
               : outcome == OUTCOME_STREAM_ERROR || outcome == OUTCOME_TRUNCATED ||
                     outcome == OUTCOME_MALFORMED || outcome == OUTCOME_UNFULFILLED;
}

struct probe_result profile_result_of(const struct call *call, const struct encoded_request *sent)
{
    const struct call_status *status = call_status(call);
    const struct reply_facts *facts = reply_facts(call_reply(call));
    bool is_timed =
        facts->content_chunks > 0 && reply_account(call_reply(call), status->sent_ns, -1).brief;
    return (struct probe_result){
        .outcome = status->outcome,
        .http_status = status->http_status,
        .has_content = facts->content_chunks > 0,
        .stopped_early = facts->finish == FINISH_STOP && facts->usage.output >= 0 &&
                         facts->usage.output < sent->expect.max_tokens,
        .usage = status->outcome == OUTCOME_OK ? facts->usage : NO_USAGE,
        .wait_ns = is_timed ? facts->first_content_ns - status->sent_ns : 0,
    };
}

/* A target that hangs or refuses is not asked again. */
static bool may_pass(const struct probe_result *probe)
{
    bool refused = probe->outcome == OUTCOME_HTTP_ERROR && probe->http_status / 100 == 4;
    return outcome_is_failure(probe->outcome) && probe->outcome != OUTCOME_HANG && !refused;
}

static struct probe_result send_alone(const struct target *target,
                                      const struct encoded_request *encoded)
{
    struct call_request request = call_request_for(encoded, target);
    for (int tries = 1;; tries++) {
        struct call *call = call_run(target, &request);
        struct probe_result probe = profile_result_of(call, encoded);
        int64_t wait_ns = call_status(call)->retry_after_ns;
        call_destroy(call);
        if (tries == PROBE_TRIES || !may_pass(&probe) || wait_ns > MAX_RETRY_WAIT_NS) {
            return probe;
        }
        for (int64_t until_ns = clock_now_ns() + wait_ns;
             clock_now_ns() < until_ns && !process_interrupted();) {
            clock_sleep_until(clock_now_ns() + INTERRUPT_POLL_NS);
        }
    }
}

/* Without the features that the target is known to refuse. `*chosen` may be NULL. */
static struct probe_result send_fitted(const struct target *target, const struct request *request,
                                       const struct profile_sender *sender, unsigned *chosen)
{
    struct request fitted = request_without(request, target->profile.refused);
    struct encoded_request encoded = {0};
    struct probe_result probe = {OUTCOME_CANCELLED, .usage = NO_USAGE};
    if (request_encode(&fitted, target, &encoded, &(struct error){0})) {
        encoded.expect.demands = (struct demands){0}; /* only whether it is taken matters */
        probe =
            sender != NULL ? sender->send(sender->context, &encoded) : send_alone(target, &encoded);
    }
    if (chosen != NULL) {
        *chosen = encoded.chosen;
    }
    encoded_request_free(&encoded);
    return probe;
}

struct probe_result profile_probe(const struct target *target, const struct request *request,
                                  const struct profile_sender *sender)
{
    return send_fitted(target, request, sender, NULL);
}

/* A refusal comes as a 400 or a 422, but also as a 500, or as an error that opens a stream. */
static bool objects(const struct probe_result *probe)
{
    bool is_error = probe->outcome == OUTCOME_HTTP_ERROR || probe->outcome == OUTCOME_STREAM_ERROR;
    return is_error && !probe->has_content &&
           profile_may_explain(probe->outcome, probe->http_status);
}

static bool was_taken(const struct probe_result *probe)
{
    return probe->outcome == OUTCOME_OK || probe->has_content;
}

struct negotiation {
    const struct target *target;
    const struct request *request;
    const struct profile_sender *sender;
    unsigned left_out;         /* the fewest features that are known to cure the objection */
    struct probe_result cured; /* the reply without them */
    bool is_unclear;           /* a trial was neither taken nor objected to */
};

static bool cures(struct negotiation *negotiation, unsigned features)
{
    if (negotiation->is_unclear) {
        return false;
    }
    struct target trial = *negotiation->target;
    trial.profile.refused |= features;
    struct probe_result probe = profile_probe(&trial, negotiation->request, negotiation->sender);
    negotiation->is_unclear = !was_taken(&probe) && !objects(&probe);
    if (was_taken(&probe)) {
        negotiation->left_out = features;
        negotiation->cured = probe;
    }
    return was_taken(&probe);
}

/* An error names one member at most, and in any words, so only trials can tell. The first leaves
 * out every suspect, and each later one puts one back. The cap is only renamed, and older servers
 * refuse its other name, so that is the last resort. Tools go back before the choice among them. */
static bool find_refused(struct negotiation *negotiation, unsigned suspects)
{
    unsigned but_cap = suspects & ~FEATURE_BIT(FEATURE_CAP);
    if (!(but_cap != 0 && cures(negotiation, but_cap)) &&
        !(but_cap != suspects && cures(negotiation, suspects))) {
        return false;
    }
    for (int i = FEATURE_COUNT - 1; i >= 0; i--) {
        unsigned fewer = negotiation->left_out & ~FEATURE_BIT(i);
        if (i != FEATURE_CAP && fewer != negotiation->left_out && fewer != 0) {
            cures(negotiation, fewer);
        }
    }
    return !negotiation->is_unclear;
}

struct probe_result profile_negotiate(struct target *target, const struct request *request,
                                      const struct profile_sender *sender)
{
    unsigned chosen = 0;
    struct probe_result first = send_fitted(target, request, sender, &chosen);
    const struct dialect *dialect = request->dialect != NULL ? request->dialect : target->dialect;
    unsigned suspects = chosen & FEATURE_OPTIONS;
    suspects &= dialect_can(dialect, FEATURE_OTHER_CAP) ? ~0U : ~FEATURE_BIT(FEATURE_CAP);
    suspects &= request->other_cap_name ? ~0U : ~FEATURE_BIT(FEATURE_OTHER_CAP);
    struct negotiation negotiation = {target, request, sender};
    if (!objects(&first) || !find_refused(&negotiation, suspects)) {
        return first;
    }
    /* A target that fails now and then must not lose a feature by chance. */
    struct probe_result again = profile_probe(target, request, sender);
    if (again.outcome == OUTCOME_OK) {
        return again;
    }
    target->profile.refused |= negotiation.left_out;
    return negotiation.cured;
}
