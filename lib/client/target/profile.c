/* The additions, and the probes that learn which of them a target takes. */
#include "lib/base/clock.h"
#include "lib/base/http_status.h"
#include "lib/base/process.h"
#include "lib/client/transport/client.h"

/* A rate limit that lasts longer is left for the run to show. */
#define LONGEST_RETRY_NS (10 * NS_PER_S)
#define RETRY_POLL_NS (50 * NS_PER_MS)

enum {
    PROBE_TRIES = 3,
    USUAL_LEAST_CAP = 16, /* of the hosted APIs that have one */
};

const struct addition_rule addition_rules[ADDITION_COUNT] = {
    [ADDITION_IGNORE_EOS] = {"ignore_eos", NULL, "answers may be shorter than requested"},
    [ADDITION_MAX_TOKENS] = {"max_tokens", "max_completion_tokens",
                             "the cap is sent as max_completion_tokens"},
    [ADDITION_STREAM_OPTIONS] = {"stream_options", NULL, "its streams may lack usage"},
    [ADDITION_TEMPERATURE] = {"temperature", NULL, "its answers may not be repeatable"},
    [ADDITION_EXCLUDE_INPUT] = {"exclude_input_in_output", NULL,
                                "an answer may start with its prompt"},
};

void profile_apply(const struct profile *profile, cJSON *body)
{
    for (int i = 0; profile->refused != 0 && i < ADDITION_COUNT; i++) {
        const struct addition_rule *rule = &addition_rules[i];
        if ((profile->refused & ADDITION_BIT(i)) == 0 || rule->member == NULL) {
            continue;
        }
        cJSON *value = cJSON_DetachItemFromObjectCaseSensitive(body, rule->member);
        if (value != NULL && rule->other_name != NULL) {
            json_set(body, rule->other_name, value);
        } else {
            cJSON_Delete(value);
        }
    }
}

int32_t profile_cap(const struct profile *profile, int32_t tokens)
{
    bool raises = tokens > 0 && (profile->refused & ADDITION_BIT(ADDITION_SMALL_CAP)) != 0;
    return raises ? MAX(tokens, USUAL_LEAST_CAP) : tokens;
}

void profile_explain(const struct profile *profile, const char *who, struct text_list *notes)
{
    for (int i = 0; i < ADDITION_COUNT; i++) {
        const struct addition_rule *rule = &addition_rules[i];
        if ((profile->refused & ADDITION_BIT(i)) != 0 && rule->member != NULL) {
            text_list_add(notes, "%s refuses %s, so %s.", who, rule->member, rule->consequence);
        }
    }
}

unsigned profile_additions_in(const struct target *target, const cJSON *body)
{
    unsigned additions = 0;
    for (int i = 0; i < ADDITION_COUNT; i++) {
        const char *member = addition_rules[i].member;
        if (member != NULL && json_get(body, member) != NULL &&
            cJSON_GetObjectItemCaseSensitive(target->extra_body, member) == NULL) {
            additions |= ADDITION_BIT(i);
        }
    }
    return additions;
}

bool profile_may_explain(enum outcome outcome, int http_status)
{
    /* Redirects and the statuses from 401 to 405 are about the key or the URL. */
    return outcome == OUTCOME_HTTP_ERROR
               ? http_status == HTTP_STATUS_BAD_REQUEST || http_status > HTTP_STATUS_WRONG_METHOD
               : outcome == OUTCOME_STREAM_ERROR || outcome == OUTCOME_TRUNCATED ||
                     outcome == OUTCOME_MALFORMED || outcome == OUTCOME_UNFULFILLED;
}

static struct probe_result send_once(const struct target *target, const struct dialect *dialect,
                                     const struct prompt *prompt, int64_t *retry_after_ns)
{
    cJSON *tree = target_request_body(target, dialect, prompt);
    struct buffer body = {0};
    json_write(&body, tree);
    struct call_request request = {
        .body = body.data,
        .body_length = body.length,
        .expect = reply_expect(dialect, tree),
        .first_token_timeout_ns = target->first_token_timeout_ns,
        .stall_timeout_ns = target->stall_timeout_ns,
    };
    request.expect.demands = (struct demands){0}; /* its prompt asks for nothing */
    struct call *call = call_run(target, &request);
    const struct call_status *status = call_status(call);
    const struct reply_facts *facts = reply_facts(call_reply(call));
    struct probe_result probe = {
        .outcome = status->outcome,
        .http_status = status->http_status,
        .has_content = facts->content_chunks > 0,
        .stopped_early = text_equal(facts->finish_reason, "stop") && facts->usage.output >= 0 &&
                         facts->usage.output < request.expect.max_tokens,
        .usage = status->outcome == OUTCOME_OK ? facts->usage : (struct usage){-1, -1, -1, -1, -1},
    };
    *retry_after_ns = status->retry_after_ns;
    call_destroy(call);
    buffer_free(&body);
    cJSON_Delete(tree);
    return probe;
}

/* A target that hangs or refuses is not asked again. */
static bool may_pass(const struct probe_result *probe)
{
    bool refused = probe->outcome == OUTCOME_HTTP_ERROR && probe->http_status / 100 == 4;
    return outcome_is_failure(probe->outcome) && probe->outcome != OUTCOME_HANG && !refused;
}

struct probe_result profile_probe(const struct target *target, const struct dialect *dialect,
                                  const struct prompt *prompt)
{
    int64_t wait_ns = 0;
    struct probe_result probe = send_once(target, dialect, prompt, &wait_ns);
    for (int tries = 1; tries < PROBE_TRIES && may_pass(&probe) && wait_ns <= LONGEST_RETRY_NS;
         tries++) {
        for (int64_t until_ns = clock_now_ns() + wait_ns;
             clock_now_ns() < until_ns && !process_interrupted();) {
            clock_sleep_until(clock_now_ns() + RETRY_POLL_NS);
        }
        probe = send_once(target, dialect, prompt, &wait_ns);
    }
    return probe;
}

/* A refusal comes as a 400 or a 422, but also as a 500, or as an error that opens a stream. */
static bool objects(const struct probe_result *probe)
{
    bool is_error = probe->outcome == OUTCOME_HTTP_ERROR || probe->outcome == OUTCOME_STREAM_ERROR;
    return is_error && !probe->has_content &&
           profile_may_explain(probe->outcome, probe->http_status);
}

static unsigned find_candidates(const struct target *target, const struct dialect *dialect,
                                const struct prompt *prompt)
{
    cJSON *body = target_request_body(target, dialect, prompt);
    unsigned candidates = profile_additions_in(target, body);
    int32_t cap = reply_expect(dialect, body).max_tokens;
    cJSON_Delete(body);
    candidates |= cap > 0 && cap < USUAL_LEAST_CAP ? ADDITION_BIT(ADDITION_SMALL_CAP) : 0;
    return candidates & ~target->profile.refused;
}

/* An error names one member at most, and in any words, so only trials can tell. Giving up one may
 * also bring a refusal of its own, as max_completion_tokens does from older servers. So the sets
 * are tried from the smallest up; there are 15 for a probe of bench. */
struct probe_result profile_negotiate(struct target *target, const struct dialect *dialect,
                                      const struct prompt *prompt)
{
    struct probe_result first = profile_probe(target, dialect, prompt);
    unsigned candidates = objects(&first) ? find_candidates(target, dialect, prompt) : 0;
    struct target trial = *target;
    for (int size = 1; size <= __builtin_popcount(candidates); size++) {
        for (unsigned set = 1; set <= candidates && !process_interrupted(); set++) {
            if ((set & ~candidates) != 0 || __builtin_popcount(set) != size) {
                continue;
            }
            trial.profile.refused = target->profile.refused | set;
            struct probe_result probe = profile_probe(&trial, dialect, prompt);
            if (objects(&probe)) {
                continue;
            }
            if (probe.outcome != OUTCOME_OK && !probe.has_content) {
                return first;
            }
            /* A target that fails now and then must not lose a member by chance. */
            struct probe_result again = profile_probe(target, dialect, prompt);
            if (again.outcome == OUTCOME_OK) {
                return again;
            }
            target->profile = trial.profile;
            return probe;
        }
    }
    return first;
}
