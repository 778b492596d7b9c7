#include "lib/client/target/addition_trial.h"

#include "lib/base/process.h"
#include "lib/client/transport/client.h"

enum {
    /* Bench's default concurrency, so that a failure that needs company can recur. */
    ROUND_REQUESTS = 8,
    /* With these, a member that breaks a third of the requests is found nine times in ten. */
    MAX_ROUNDS = 4,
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
    struct call_request request =
        call_request_for(&experiment->failed->request, experiment->target);
    request.body = body.data;
    request.body_length = body.length;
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
    for (int i = 0; i < FEATURE_COUNT; i++) {
        if ((suspects & FEATURE_BIT(i)) != 0) {
            cJSON *without = cJSON_Duplicate(tree, true);
            cJSON_DeleteItemFromObjectCaseSensitive(
                without, experiment->failed->request.expect.dialect->members[i]);
            bool cures = count_in_round(experiment, without, OUTCOME_OK) == ROUND_REQUESTS;
            suspects &= cures ? ~0U : ~FEATURE_BIT(i);
            cJSON_Delete(without);
        }
    }
    return suspects;
}

static char *run_rounds(const struct experiment *experiment, const cJSON *tree)
{
    /* Without its cap an answer would have no end. */
    unsigned suspects = experiment->failed->request.chosen & FEATURE_ADDITIONS &
                        ~(FEATURE_BIT(FEATURE_CAP) | FEATURE_BIT(FEATURE_SMALL_CAP));
    /* Without usage there is less to get wrong, which is no cure for a broken stream. */
    if (experiment->failed->outcome != OUTCOME_HTTP_ERROR) {
        suspects &= ~FEATURE_BIT(FEATURE_STREAM_USAGE);
    }
    int failures = 0;
    for (int round = 1; round <= MAX_ROUNDS && suspects != 0; round++) {
        failures += count_in_round(experiment, tree, experiment->failed->outcome);
        suspects = failures > 0 ? keep_cures(experiment, tree, suspects) : 0;
        if (suspects != 0 && failures >= TELLING_FAILURES) {
            const char *member =
                experiment->failed->request.expect.dialect->members[__builtin_ctz(suspects)];
            return text_format("requests fail over %s, which Weir added: sent again, %d of %d "
                               "failed with it and none without. Leave it out with --extra-body "
                               "'{\"%s\": null}'",
                               member, failures, round * ROUND_REQUESTS, member);
        }
    }
    return NULL;
}

char *addition_trial_run(const struct target *target, const struct failed_request *failed,
                         int64_t max_open)
{
    struct error error;
    struct experiment experiment = {target, failed, max_open > 0 ? max_open : ROUND_REQUESTS,
                                    client_loop_create(&error)};
    if (experiment.loop == NULL) {
        return NULL;
    }
    experiment.client = client_create(experiment.loop, target);
    cJSON *tree = dialect_json(failed->request.body.data);
    char *finding = run_rounds(&experiment, tree);
    cJSON_Delete(tree);
    client_destroy(experiment.client);
    event_base_free(experiment.loop);
    return finding;
}
