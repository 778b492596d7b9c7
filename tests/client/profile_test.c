/* What is learnt about a target: which features it takes, and whether it is alive. */
#include "lib/base/clock.h"
#include "lib/base/random.h"
#include "lib/client/target/liveness.h"
#include "tests/support/scripted_server.h"

struct picky_target {
    unsigned refused;
    int trials;
    int failing_trial; /* gets a refusal whatever it holds; or 0 */
};

static struct probe_result refuse_features(void *context, const struct encoded_request *request)
{
    struct picky_target *target = context;
    cJSON *body = must_parse(request->body.data);
    bool objects = ++target->trials == target->failing_trial ||
                   ((target->refused & FEATURE_BIT(FEATURE_SMALL_CAP)) != 0 &&
                    request->expect.max_tokens < PROFILE_USUAL_MIN_CAP);
    for (int i = 0; i < FEATURE_COUNT; i++) {
        objects |= (target->refused & FEATURE_BIT(i)) != 0 &&
                   json_get(body, chat_dialect.members[i]) != NULL;
    }
    cJSON_Delete(body);
    return objects ? (struct probe_result){OUTCOME_HTTP_ERROR, 400}
                   : (struct probe_result){OUTCOME_OK, 200, true};
}

static const struct request request = {
    .stream = true,
    .text = "a",
    .max_tokens = 1,
    .ignore_eos = true,
    .stops = (const char *const[]){"b"},
    .stop_count = 1,
    .has_temperature = true,
    .has_seed = true,
    .choices = 2,
    .logprobs = 1,
    .biases = &(const struct token_bias){7, 100},
    .bias_count = 1,
    .thinking = true,
};

TEST(just_the_refused_features_are_learnt_in_few_trials)
{
    unsigned used = request_features(&request, &chat_dialect) & dialect_features(&chat_dialect);
    struct random random = {1};
    for (int round = 0; round < 500; round++) {
        unsigned refused = used & (unsigned)random_next(&random);
        refused &= round % 2 == 0 ? (unsigned)random_next(&random) : ~0U;
        /* An older server, which has only the cap's first name. */
        bool is_old = (refused & FEATURE_BIT(FEATURE_CAP)) == 0 && round % 3 == 0;
        struct picky_target picky = {refused | (is_old ? FEATURE_BIT(FEATURE_OTHER_CAP) : 0)};
        struct profile_sender sender = {refuse_features, &picky};
        struct target target = {.dialect = &chat_dialect};
        assert_int_equal(profile_negotiate(&target, &request, &sender).outcome, OUTCOME_OK);
        assert_int_equal(target.profile.refused, refused);
        assert_true(picky.trials <= __builtin_popcount(used) + 3);
        assert_int_equal(target_takes(&target, FEATURE_STOPS),
                         (refused & FEATURE_BIT(FEATURE_STOPS)) == 0);
    }
}

TEST(a_refusal_that_no_feature_explains_costs_none)
{
    const struct picky_target cases[] = {{.failing_trial = 1}, {FEATURE_BIT(FEATURE_IMAGES)}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct picky_target picky = cases[i];
        struct target target = {.dialect = &chat_dialect};
        struct probe_result result =
            profile_negotiate(&target, &request, &(struct profile_sender){refuse_features, &picky});
        assert_int_equal(result.outcome, i == 0 ? OUTCOME_OK : OUTCOME_HTTP_ERROR);
        assert_int_equal(target.profile.refused, 0);
    }
}

/* Set before the server, which is a copy of this process, starts. */
static int bad_requests; /* the first ones */
static int bad_status;   /* 0 hangs */

static void fail_at_first(const struct exchange *exchange)
{
    if (exchange->number > bad_requests) {
        exchange_answer(exchange, NULL);
    } else if (bad_status != 0) {
        exchange_refuse(exchange, bad_status, "no");
    } else {
        clock_sleep_until(clock_now_ns() + 600 * NS_PER_S);
    }
}

TEST(a_target_is_down_only_if_every_request_says_so)
{
    static const struct {
        int bad_requests;
        int bad_status;
        enum liveness liveness;
        int64_t busy_patience_s;
    } cases[] = {
        {0, 0, LIVENESS_ALIVE},      {2, 0, LIVENESS_ALIVE},      {99, 0, LIVENESS_WEDGED},
        {2, 500, LIVENESS_ALIVE},    {99, 500, LIVENESS_FAILING}, {99, 401, LIVENESS_REFUSING},
        {99, 404, LIVENESS_FAILING}, {99, 503, LIVENESS_BUSY},    {4, 503, LIVENESS_ALIVE, 60},
        {4, 429, LIVENESS_BUSY, 60},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bad_requests = cases[i].bad_requests;
        bad_status = cases[i].bad_status;
        struct scripted_server server = scripted_server_start(fail_at_first);
        struct target target = {0};
        assert_true(target_set_url(&target, server.url, &(struct error){0}));
        /* Only where it hangs is the timeout waited out. */
        int64_t timeout_s = bad_status == 0 && bad_requests > 0 ? 3 : 60;
        struct liveness_settings settings = {
            true, timeout_s * NS_PER_S, .busy_patience_ns = cases[i].busy_patience_s * NS_PER_S};
        assert_int_equal(liveness_run(&target, &settings), cases[i].liveness);
        scripted_server_stop(&server);
        target_free(&target);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(just_the_refused_features_are_learnt_in_few_trials),
        cmocka_unit_test(a_refusal_that_no_feature_explains_costs_none),
        cmocka_unit_test(a_target_is_down_only_if_every_request_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
