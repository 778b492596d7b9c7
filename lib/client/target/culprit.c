#include "lib/client/target/culprit.h"

#include "lib/base/process.h"
#include "lib/client/transport/client.h"

#include <string.h>

enum {
    ROUND_REQUESTS = 8,
    /* With these, a member that breaks a third of the requests is found nine times in ten. */
    MOST_ROUNDS = 4,
    /* If the member does not matter, this many failures all fall on its side once in 128 times. */
    TELLING_FAILURES = 7,
};

struct experiment {
    const struct target *target;
    const struct failed_request *failed;
    int64_t width;
    struct event_base *loop;
    struct client *client;
};

/* Sends a round, and counts the requests that end in `outcome`. */
static int count_in_round(const struct experiment *experiment, const cJSON *tree,
                          enum outcome outcome)
{
    struct buffer body = {0};
    json_write(&body, tree);
    struct call_request request = {
        .body = body.data,
        .body_length = body.length,
        .expect = reply_expect(experiment->failed->dialect, tree),
        .first_token_timeout_ns = experiment->target->first_token_timeout_ns,
        .stall_timeout_ns = experiment->target->stall_timeout_ns,
    };
    struct call *calls[ROUND_REQUESTS];
    int count = 0;
    for (int started = 0, ended = 0; ended < ROUND_REQUESTS; ended++) {
        while (started < MIN(ended + experiment->width, ROUND_REQUESTS)) {
            calls[started++] = call_start(experiment->client, &request);
        }
        while (call_status(calls[ended])->ended_ns == 0 && !process_interrupted()) {
            event_base_loop(experiment->loop, EVLOOP_ONCE);
        }
        const struct call_status *status = call_status(calls[ended]);
        count += status->ended_ns != 0 && status->outcome == outcome;
        call_destroy(calls[ended]);
    }
    buffer_free(&body);
    return count;
}

/* The additions without which a whole round is ok. */
static unsigned keep_cures(const struct experiment *experiment, const cJSON *tree,
                           unsigned suspects)
{
    for (int i = 0; i < ADDITION_COUNT; i++) {
        if ((suspects & ADDITION_BIT(i)) != 0) {
            cJSON *without = cJSON_Duplicate(tree, true);
            profile_apply(&(struct profile){ADDITION_BIT(i)}, without);
            bool cures = count_in_round(experiment, without, OUTCOME_OK) == ROUND_REQUESTS;
            suspects &= cures ? ~0U : ~ADDITION_BIT(i);
            cJSON_Delete(without);
        }
    }
    return suspects;
}

static char *run_rounds(const struct experiment *experiment, const cJSON *tree)
{
    /* A server that ignores the cap's other name would answer without end. */
    unsigned suspects = experiment->failed->additions & ~ADDITION_BIT(ADDITION_MAX_TOKENS);
    /* Without usage there is less to get wrong, which is no cure for a broken stream. */
    if (experiment->failed->outcome != OUTCOME_HTTP_ERROR) {
        suspects &= ~ADDITION_BIT(ADDITION_STREAM_OPTIONS);
    }
    int failures = 0;
    for (int round = 1; round <= MOST_ROUNDS && suspects != 0; round++) {
        failures += count_in_round(experiment, tree, experiment->failed->outcome);
        suspects = failures > 0 ? keep_cures(experiment, tree, suspects) : 0;
        if (suspects != 0 && failures >= TELLING_FAILURES) {
            const char *member = addition_rules[__builtin_ctz(suspects)].member;
            return text_format("requests fail over %s, which Weir added: sent again, %d of %d "
                               "failed with it and none without. Leave it out with --extra-body "
                               "'{\"%s\": null}'",
                               member, failures, round * ROUND_REQUESTS, member);
        }
    }
    return NULL;
}

char *culprit_find(const struct target *target, const struct failed_request *failed,
                   int64_t most_open)
{
    struct error error;
    struct experiment experiment = {target, failed, most_open > 0 ? most_open : ROUND_REQUESTS,
                                    client_loop_create(&error)};
    if (experiment.loop == NULL) {
        return NULL;
    }
    experiment.client = client_create(experiment.loop, target);
    cJSON *tree = json_parse(failed->body, strlen(failed->body), &error);
    char *finding = run_rounds(&experiment, tree);
    cJSON_Delete(tree);
    client_destroy(experiment.client);
    event_base_free(experiment.loop);
    return finding;
}
