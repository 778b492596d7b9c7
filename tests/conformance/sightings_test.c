/* Faults that replays do not bring back, on a history that is made up. */
#include "conformance/explore/session.h"
#include "tests/conformance/histories.h"

/* Sees a lone HTTP 500, which then does not recur. */
static void see_error(struct session *session, struct made_up *made_up)
{
    struct outline outline = {.lacks_references = true};
    outline_call(&outline,
                 (struct caller){outline_ask(&outline, (struct question){&chat_dialect})});
    const struct record *record = made_up_add(
        made_up, (struct sketch){.outcome = OUTCOME_HTTP_ERROR, .http_status = 500, .body = "{}"});
    struct trial trial = {outline_write(&outline, &session->sizing)};
    trial.playback = (struct playback){&trial.written.scenario, &made_up->history, &record};
    anomalies_find(&trial.playback, &trial.anomalies);
    assert_int_equal(trial.anomalies.all.count, 1);
    struct suspicion suspicion = suspicion_of(session, trial.anomalies.all.items, &trial);
    sightings_warn(session, &outline, &trial, trial.anomalies.all.items);
    sightings_add(session, &suspicion);
    anomalies_free(&trial.anomalies);
    scenario_free(&trial.written.scenario);
}

TEST(the_third_sighting_warns_and_later_ones_add_nothing)
{
    struct made_up *made_up = made_up_create(RULE_EXPLORE_REPLIES);
    assert_true(target_set_url(&made_up->target, "localhost:1", &(struct error){0}));
    made_up->target.model = text_copy("m");
    struct check_settings settings = {.command = "weir check"};
    struct check_context check = {.target = &made_up->target, .settings = &settings};
    struct findings findings = {0};
    struct session *session = MEMORY_NEW(struct session, 1);
    *session =
        (struct session){&check, .findings = &findings, .sizing = {check.target, .tokens = 8},
                         .scope.routes = {&chat_dialect}};
    for (int seen = 1; seen <= 4; seen++) {
        see_error(session, made_up);
        assert_int_equal(findings.all.count, seen >= 3);
    }
    struct check_entry *entry = &findings.all.items[0].entry;
    assert_string_equal(entry->id, "explore/replies:seldom:error");
    assert_int_equal(entry->verdict, VERDICT_WARN);
    check_entry_free(entry);
    free(findings.all.items);
    free(session->sightings.items);
    free(session);
    target_free(&made_up->target);
    made_up_destroy(made_up);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_third_sighting_warns_and_later_ones_add_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
