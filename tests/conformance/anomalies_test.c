/* The judges of scenarios, and of pace, on histories that are made up. */
#include "conformance/judges/anomalies.h"
#include "conformance/judges/pace.h"
#include "tests/conformance/histories.h"

#define GREEDY "{\"temperature\":0,\"max_tokens\":8}"
#define STORY "Once upon a time there was"

struct pair {
    struct made_up *made_up;
    struct scenario scenario;
    struct record *records[2];
};

static struct pair make_pair(enum relation relation, const char *body, struct sketch second)
{
    struct pair pair = {made_up_create(RULE_EXPLORE_REPLIES)};
    pair.made_up->traits.speaks_at_once = true;
    struct sketch sketches[] = {{.text = STORY, .finish = FINISH_LENGTH}, second};
    for (size_t index = 0; index < COUNT_OF(sketches); index++) {
        sketches[index].ask = (struct ask){PURPOSE_STEP, .tokens = 8};
        struct record *record = pair.records[index] = made_up_add(pair.made_up, sketches[index]);
        free(record->body);
        record->body = text_copy(index == 0 ? GREEDY : body);
        record->choices_seen = 1;
        record->choices[0].finish = sketches[index].finish;
        scenario_add(&pair.scenario,
                     (struct step){&chat_dialect, .relation = index == 0 ? RELATION_NONE : relation,
                                   .other = 1});
    }
    return pair;
}

/* `detail` is that of the second step's gravest anomaly, or NULL for none. Frees the pair. */
static void assert_anomaly(struct pair *pair, const char *detail, enum strength strength)
{
    struct playback playback = {&pair->scenario, &pair->made_up->history,
                                (const struct record **)pair->records};
    struct anomalies anomalies;
    anomalies_find(&playback, &anomalies);
    const struct anomaly *found = NULL;
    for (size_t index = anomalies.all.count; index-- > 0;) {
        const struct anomaly *anomaly = &anomalies.all.items[index];
        found = anomaly->step == 2 && !text_equal(anomaly->detail, "plain-usage") ? anomaly : found;
    }
    assert_string_equal(found != NULL ? found->detail : "none", detail != NULL ? detail : "none");
    assert_int_equal(found != NULL ? found->strength : STRENGTH_NONE, strength);
    anomalies_free(&anomalies);
    scenario_free(&pair->scenario);
    made_up_destroy(pair->made_up);
}

TEST(an_answer_is_held_to_its_relation_and_its_promises)
{
    static const struct {
        const char *body;
        const char *text;
        const char *detail;
        enum relation relation;
        enum finish finish;
        enum strength strength;
    } cases[] = {
        {GREEDY, STORY "\n", NULL, RELATION_TWIN, FINISH_LENGTH, STRENGTH_NONE},
        {GREEDY, "Once upon a hill stood my", "text", RELATION_TWIN, FINISH_LENGTH, STRENGTH_LATE},
        {GREEDY, "Bread is made of flour", "text", RELATION_REPEAT, FINISH_LENGTH,
         STRENGTH_FIRST_TOKEN},
        {GREEDY, "Once upon time there was", "text", RELATION_TWIN, FINISH_LENGTH,
         STRENGTH_STRUCTURAL},
        {GREEDY, "Once!!!!!!!", "text", RELATION_REPEAT, FINISH_LENGTH, STRENGTH_GROSS},
        {GREEDY, STORY, "finish", RELATION_TWIN, FINISH_STOP, STRENGTH_PLAIN},
        {"{\"temperature\":0.7}", "Bread is made of flour", NULL, RELATION_TWIN, FINISH_LENGTH,
         STRENGTH_NONE},
        {"{\"max_tokens\":0}", STORY, "zero-cap", RELATION_NONE, FINISH_STOP, STRENGTH_PLAIN},
        {"{\"max_tokens\":0}", "Once", NULL, RELATION_NONE, FINISH_STOP, STRENGTH_NONE},
        {"{\"temperature\":0,\"stop\":\"a ti\"}", "Once upon ", NULL, RELATION_PREFIX, FINISH_STOP,
         STRENGTH_NONE},
        {"{\"temperature\":0,\"stop\":\"a ti\"}", "Once upon a", "text", RELATION_PREFIX,
         FINISH_STOP, STRENGTH_STRUCTURAL},
        {"{\"temperature\":0.0001}", STORY, NULL, RELATION_NEUTRAL, FINISH_LENGTH, STRENGTH_NONE},
        {"{\"temperature\":0.0001}", "Bread is made of flour", "cold", RELATION_NEUTRAL,
         FINISH_LENGTH, STRENGTH_LATE},
        {"{\"temperature\":0.0001}", "", "text", RELATION_NEUTRAL, FINISH_LENGTH, STRENGTH_GROSS},
        {"{\"top_p\":0.9}", "!!!!!!!!", "text", RELATION_ALIKE, FINISH_LENGTH, STRENGTH_GROSS},
        {"{\"top_p\":0.9,\"stop\":\"Once\"}", "", NULL, RELATION_ALIKE, FINISH_STOP, STRENGTH_NONE},
        {"{\"top_p\":0.9,\"prompt\":\"a\"}", "", NULL, RELATION_ALIKE, FINISH_STOP, STRENGTH_NONE},
        {GREEDY, "Bread is made of flour", NULL, RELATION_ALIKE, FINISH_LENGTH, STRENGTH_NONE},
        {"{\"stop\":\"a ti\",\"min_tokens\":8}", STORY, NULL, RELATION_NONE, FINISH_LENGTH,
         STRENGTH_NONE},
        {"{\"stop\":[\"x\",\"a ti\"]}", STORY, "stop", RELATION_NONE, FINISH_LENGTH,
         STRENGTH_PLAIN},
        {"{\"response_format\":{\"type\":\"json_object\"}}", "{\"a\": ", NULL, RELATION_NONE,
         FINISH_LENGTH, STRENGTH_NONE},
        {"{\"response_format\":{\"type\":\"json_object\"}}", "{\"a\": ", "json", RELATION_NONE,
         FINISH_STOP, STRENGTH_PLAIN},
        {"{}", "Yes.<|im_end|>", "special-token", RELATION_NONE, FINISH_STOP, STRENGTH_STRUCTURAL},
        {"{}", "Kelmuth bakes", "isolation", RELATION_NONE, FINISH_STOP, STRENGTH_PLAIN},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct pair pair =
            make_pair(cases[index].relation, cases[index].body,
                      (struct sketch){.text = cases[index].text, .finish = cases[index].finish});
        assert_anomaly(&pair, cases[index].detail, cases[index].strength);
    }
}

TEST(one_seed_gives_one_answer_and_two_give_two)
{
    for (int shares_seed = 0; shares_seed <= 1; shares_seed++) {
        for (int is_same = 0; is_same <= 1; is_same++) {
            struct pair pair =
                make_pair(RELATION_TWIN, "{\"temperature\":1,\"seed\":0}",
                          (struct sketch){.text = is_same ? STORY : "Bread is made of flour",
                                          .finish = FINISH_LENGTH});
            free(pair.records[0]->body);
            pair.records[0]->body = text_format("{\"temperature\":1,\"seed\":%d}", !shares_seed);
            const char *broken = shares_seed ? "seed" : "varied";
            assert_anomaly(&pair, is_same != shares_seed ? broken : NULL,
                           is_same != shares_seed ? STRENGTH_LATE : STRENGTH_NONE);
        }
    }
}

TEST(greedy_choices_for_one_prompt_are_alike)
{
    const char *const seconds[] = {STORY, "Bread is made of flour"};
    for (size_t differs = 0; differs <= 1; differs++) {
        struct pair pair = make_pair(RELATION_NONE, "{\"temperature\":0,\"prompt\":[\"a\",\"a\"]}",
                                     (struct sketch){.text = STORY, .finish = FINISH_LENGTH});
        pair.scenario.steps.items[1].dialect = &completions_dialect;
        pair.records[1]->choices_seen = pair.records[1]->choice_count = 2;
        buffer_append_text(&pair.records[1]->choices[1].text, seconds[differs]);
        assert_anomaly(&pair, differs ? "own-choices" : NULL,
                       differs ? STRENGTH_LATE : STRENGTH_NONE);
    }
}

TEST(tokens_spell_their_text_but_for_special_ones)
{
    const char *const cases[][2] = {{"<|end|>", NULL}, {"\n", "spelling"}};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct pair pair = make_pair(RELATION_NONE, "{\"logprobs\":true}",
                                     (struct sketch){.text = STORY, .finish = FINISH_LENGTH});
        const char *const tokens[] = {"Once upon", cases[index][0], " a time there was"};
        for (size_t at = 0; at < COUNT_OF(tokens); at++) {
            *ARRAY_ADD(&pair.records[1]->choices[0].tokens) =
                (struct recorded_token){text_copy(tokens[at]), -1};
        }
        assert_anomaly(&pair, cases[index][1], index > 0 ? STRENGTH_PLAIN : STRENGTH_NONE);
    }
}

TEST(an_invalid_schema_that_is_accepted_still_demands_json)
{
    static const char *const cases[][2] = {{"[true]", NULL}, {STORY, "schema"}};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct pair pair =
            make_pair(RELATION_NONE, "{\"response_format\":{\"schema\":{\"enum\":[]}}}",
                      (struct sketch){.text = cases[index][0], .finish = FINISH_LENGTH});
        pair.scenario.steps.items[1].validity = INVALID;
        assert_anomaly(&pair, cases[index][1], index > 0 ? STRENGTH_PLAIN : STRENGTH_NONE);
    }
}

TEST(a_cap_may_come_inside_a_stop_string)
{
    struct pair pair = make_pair(RELATION_PREFIX, "{\"temperature\":0,\"stop\":\"on a time\"}",
                                 (struct sketch){.text = "Once upon", .finish = FINISH_LENGTH});
    pair.records[1]->cap = 2;
    assert_anomaly(&pair, NULL, STRENGTH_NONE);
}

TEST(an_error_inside_a_stream_is_a_refusal_only_if_it_blames_the_request)
{
    for (int blames = 0; blames <= 1; blames++) {
        struct pair pair =
            make_pair(RELATION_TWIN, GREEDY, (struct sketch){.outcome = OUTCOME_STREAM_ERROR});
        ((struct reply_facts *)pair.records[1]->facts)->error_blames_request = blames;
        assert_anomaly(&pair, blames ? "refused" : "error", STRENGTH_PLAIN);
    }
}

TEST(a_refusal_only_warns_unless_the_same_request_was_served)
{
    struct sketch refusal = {.outcome = OUTCOME_HTTP_ERROR, .http_status = 400, .body = "{}"};
    struct pair pair = make_pair(RELATION_NEUTRAL, GREEDY, refusal);
    assert_anomaly(&pair, "refused", STRENGTH_PLAIN);
    pair = make_pair(RELATION_TWIN, GREEDY, refusal);
    assert_anomaly(&pair, "refused", STRENGTH_PLAIN);
    pair = make_pair(RELATION_NONE, GREEDY, refusal);
    pair.scenario.steps.items[1].validity = DOUBTFUL;
    assert_anomaly(&pair, NULL, STRENGTH_NONE);
    refusal.body = "{\"error\":\"It is not supported.\"}";
    pair = make_pair(RELATION_NONE, GREEDY, refusal);
    assert_anomaly(&pair, NULL, STRENGTH_NONE);
    refusal.body = "{\"error\":{\"code\":\"unsupported_parameter\"}}";
    pair = make_pair(RELATION_NONE, GREEDY, refusal);
    status_of(pair.records[1])->cause[0] = '\0';
    assert_anomaly(&pair, NULL, STRENGTH_NONE);
    pair = make_pair(RELATION_LESSER, GREEDY, refusal);
    assert_anomaly(&pair, "error", STRENGTH_PLAIN);
    pair = make_pair(RELATION_REPEAT, GREEDY, refusal);
    assert_anomaly(&pair, "error", STRENGTH_PLAIN);
    refusal.http_status = 500;
    pair = make_pair(RELATION_NONE, GREEDY, refusal);
    assert_anomaly(&pair, "error", STRENGTH_PLAIN);
}

TEST(a_request_is_held_up_only_if_it_did_not_queue)
{
    static const struct {
        enum milestone start;
        int64_t delay_ns;
        int64_t own_pause_ns;
        bool is_held;
    } cases[] = {{AT_ALL_ENDED, 3 * NS_PER_S, 0, true},
                 {AT_ALL_ENDED, NS_PER_S, 0, false},
                 {AT_ALL_ENDED, 3 * NS_PER_S, 2 * NS_PER_S, false},
                 {AT_SENT, 3 * NS_PER_S, 0, false}};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct pair pair = make_pair(RELATION_REPEAT, GREEDY,
                                     (struct sketch){.text = STORY, .finish = FINISH_LENGTH});
        pair.scenario.steps.items[1].start.at = cases[index].start;
        status_of(pair.records[1])->ended_ns += cases[index].delay_ns;
        pair.records[1]->stalled_ns = cases[index].own_pause_ns;
        assert_anomaly(&pair, cases[index].is_held ? "held-up" : NULL,
                       cases[index].is_held ? STRENGTH_PLAIN : STRENGTH_NONE);
    }
}

TEST(logprobs_tell_a_near_tie_from_corruption)
{
    static const struct {
        double rival;
        enum strength strength;
    } cases[] = {{-1.1, STRENGTH_NONE}, {-3, STRENGTH_FIRST_TOKEN}, {-12, STRENGTH_GROSS}};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct pair pair =
            make_pair(RELATION_REPEAT, GREEDY,
                      (struct sketch){.text = "Bread is made of flour", .finish = FINISH_LENGTH});
        struct choice *lone = pair.records[0]->choices;
        *ARRAY_ADD(&lone->tokens) = (struct recorded_token){text_copy("Once"), -1};
        *ARRAY_ADD(&lone->tokens) =
            (struct recorded_token){text_copy("Bread"), cases[index].rival, .is_alternative = true};
        *ARRAY_ADD(&pair.records[1]->choices->tokens) =
            (struct recorded_token){text_copy("Bread"), -1};
        *ARRAY_ADD(&pair.records[1]->choices->tokens) =
            (struct recorded_token){text_copy(" is made of flour"), -1};
        assert_anomaly(&pair, cases[index].strength != STRENGTH_NONE ? "text" : NULL,
                       cases[index].strength);
    }
}

TEST(twins_leave_a_token_out_of_its_alternatives_alike_but_for_ties)
{
    const char *body = "{\"temperature\":0,\"logprobs\":true,\"top_logprobs\":1,\"stop\":\"~\"}";
    for (int is_tied = 0; is_tied <= 1; is_tied++) {
        struct pair pair =
            make_pair(RELATION_TWIN, body, (struct sketch){.text = STORY, .finish = FINISH_LENGTH});
        for (size_t side = 0; side <= 1; side++) {
            struct choice *choice = pair.records[side]->choices;
            *ARRAY_ADD(&choice->tokens) = (struct recorded_token){text_copy("Once"), -1};
            *ARRAY_ADD(&choice->tokens) =
                (struct recorded_token){text_copy(side == 0 ? "Once" : "The"),
                                        side == 0 || is_tied ? -1 : -2, .is_alternative = true};
        }
        assert_anomaly(&pair, is_tied ? NULL : "logprobs",
                       is_tied ? STRENGTH_NONE : STRENGTH_PLAIN);
    }
}

TEST(a_likely_token_is_among_its_own_alternatives)
{
    static const struct {
        const char *first;
        double logprob;
        const char *detail;
    } cases[] = {{"Once", -0.5, NULL},
                 {" Once", -0.5, "true-logprobs"},
                 {"Bread", -0.5, "true-logprobs"},
                 {"Bread", -4, NULL}};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct pair pair = make_pair(RELATION_NONE, "{\"logprobs\":true,\"top_logprobs\":2}",
                                     (struct sketch){.text = "Once", .finish = FINISH_STOP});
        struct choice *choice = pair.records[1]->choices;
        *ARRAY_ADD(&choice->tokens) =
            (struct recorded_token){text_copy("Once"), cases[index].logprob};
        *ARRAY_ADD(&choice->tokens) =
            (struct recorded_token){text_copy(cases[index].first), -0.5, .is_alternative = true};
        *ARRAY_ADD(&choice->tokens) =
            (struct recorded_token){text_copy("The"), -2, .is_alternative = true};
        assert_anomaly(&pair, cases[index].detail,
                       cases[index].detail != NULL ? STRENGTH_PLAIN : STRENGTH_NONE);
    }
}

TEST(a_schema_binds_once_a_doubtful_request_is_accepted)
{
    static const char *const cases[][2] = {{"[true]", NULL}, {"[true,true]", "schema"}};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct pair pair =
            make_pair(RELATION_NONE, "{\"response_format\":{\"schema\":{\"maxItems\":1}}}",
                      (struct sketch){.text = cases[index][0], .finish = FINISH_STOP});
        pair.scenario.steps.items[1].validity = DOUBTFUL;
        assert_anomaly(&pair, cases[index][1], index > 0 ? STRENGTH_PLAIN : STRENGTH_NONE);
    }
}

TEST(alternatives_are_too_many_only_for_a_number_that_was_given)
{
    const char *const bodies[] = {"{\"logprobs\":true}", "{\"logprobs\":true,\"top_logprobs\":1}"};
    for (size_t is_given = 0; is_given <= 1; is_given++) {
        struct pair pair = make_pair(RELATION_NONE, bodies[is_given],
                                     (struct sketch){.text = "Once", .finish = FINISH_STOP});
        for (int rank = 0; rank <= 3; rank++) {
            *ARRAY_ADD(&pair.records[1]->choices[0].tokens) =
                (struct recorded_token){text_copy("Once"), -1, .is_alternative = rank > 0};
        }
        assert_anomaly(&pair, is_given ? "true-logprobs" : NULL,
                       is_given ? STRENGTH_PLAIN : STRENGTH_NONE);
    }
}

static void add_call(struct record *record, const char *arguments)
{
    struct recorded_call *call = &record->choices[0].tools[record->choices[0].tool_count++];
    buffer_append_text(&call->id, "c");
    buffer_append_text(&call->name, "f");
    buffer_append_text(&call->arguments, arguments);
}

TEST(a_call_fits_its_tool_and_a_cut_one_ends_as_its_twin_does)
{
    const char *required = "{\"tool_choice\":\"required\",\"tools\":[{\"function\":"
                           "{\"name\":\"f\",\"parameters\":{\"required\":[\"a\"]}}}]}";
    struct sketch called = {.text = STORY, .finish = FINISH_TOOL_CALLS};
    struct pair pair = make_pair(RELATION_NONE, required, called);
    add_call(pair.records[1], "{\"a\":1}");
    assert_anomaly(&pair, NULL, STRENGTH_NONE);
    pair = make_pair(RELATION_NONE, required, called);
    add_call(pair.records[1], "{}");
    assert_anomaly(&pair, "call-schema", STRENGTH_LATE);

    pair =
        make_pair(RELATION_NONE, required, (struct sketch){.text = STORY, .finish = FINISH_STOP});
    assert_anomaly(&pair, "tool-call", STRENGTH_PLAIN);
    pair =
        make_pair(RELATION_NONE, required, (struct sketch){.text = STORY, .finish = FINISH_OTHER});
    assert_anomaly(&pair, NULL, STRENGTH_NONE);

    pair = make_pair(RELATION_TWIN, "{\"temperature\":0,\"tools\":[]}", called);
    add_call(pair.records[0], "{\"a");
    add_call(pair.records[1], "{\"a");
    assert_anomaly(&pair, "finish", STRENGTH_PLAIN);
}

TEST(a_503_warns_only_for_a_lone_request)
{
    for (int had_company = 0; had_company <= 1; had_company++) {
        struct pair pair = make_pair(
            RELATION_NONE, GREEDY,
            (struct sketch){.outcome = OUTCOME_REJECTED, .http_status = 503, .body = "{}"});
        pair.records[1]->had_company = had_company;
        assert_anomaly(&pair, had_company ? NULL : "refused",
                       had_company ? STRENGTH_NONE : STRENGTH_PLAIN);
    }
}

TEST(the_strongest_penalties_change_an_answer_that_repeats_a_word)
{
    const char *const texts[] = {"So the cat saw the dog", STORY};
    for (int repeats = 0; repeats <= 1; repeats++) {
        struct pair pair =
            make_pair(RELATION_ALIKE, "{\"frequency_penalty\":2,\"presence_penalty\":2}",
                      (struct sketch){.text = texts[!repeats], .finish = FINISH_LENGTH});
        free(pair.records[0]->answer);
        pair.records[0]->answer = text_copy(texts[!repeats]);
        assert_anomaly(&pair, repeats ? "penalties" : NULL,
                       repeats ? STRENGTH_LATE : STRENGTH_NONE);
    }
}

TEST(a_call_that_the_cap_cut_does_not_finish_as_a_call)
{
    for (int is_whole = 0; is_whole <= 1; is_whole++) {
        struct pair pair =
            make_pair(RELATION_NONE, "{\"tools\":[]}",
                      (struct sketch){.text = STORY, .finish = FINISH_TOOL_CALLS, .usage = 8});
        add_call(pair.records[1], is_whole ? "{}" : "{\"a");
        assert_anomaly(&pair, is_whole ? NULL : "cut-call",
                       is_whole ? STRENGTH_NONE : STRENGTH_PLAIN);
    }
}

TEST(an_answer_is_cut_before_its_first_token_only_for_lack_of_room)
{
    for (int is_full = 0; is_full <= 1; is_full++) {
        struct pair pair =
            make_pair(RELATION_NONE, GREEDY, (struct sketch){.text = "", .finish = FINISH_LENGTH});
        pair.scenario.steps.items[1].validity = DOUBTFUL;
        struct reply_facts *facts = (struct reply_facts *)pair.records[1]->facts;
        facts->content_chunks = 0;
        facts->usage = (struct usage){.input = is_full ? 1000000 : 10};
        assert_anomaly(&pair, is_full ? NULL : "room", is_full ? STRENGTH_NONE : STRENGTH_PLAIN);
    }
}

TEST(a_leak_slows_in_steps_and_a_busy_neighbour_at_one_stroke)
{
    struct pace leak = {0};
    struct pace neighbour = {0};
    for (int64_t sample = 0; sample < 100; sample++) {
        *ARRAY_ADD(&leak.samples) =
            (struct pace_sample){{100 + 4 * sample + 900 * (sample % 7 == 0)}};
        *ARRAY_ADD(&neighbour.samples) = (struct pace_sample){{sample < 50 ? 100 : 500}};
    }
    assert_true(pace_slowing(&leak, PACE_TOKEN).steps >= 6);
    assert_int_equal(pace_slowing(&neighbour, PACE_TOKEN).steps, 1);
    pace_free(&leak);
    pace_free(&neighbour);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_is_held_to_its_relation_and_its_promises),
        cmocka_unit_test(a_refusal_only_warns_unless_the_same_request_was_served),
        cmocka_unit_test(a_request_is_held_up_only_if_it_did_not_queue),
        cmocka_unit_test(logprobs_tell_a_near_tie_from_corruption),
        cmocka_unit_test(twins_leave_a_token_out_of_its_alternatives_alike_but_for_ties),
        cmocka_unit_test(a_likely_token_is_among_its_own_alternatives),
        cmocka_unit_test(alternatives_are_too_many_only_for_a_number_that_was_given),
        cmocka_unit_test(a_schema_binds_once_a_doubtful_request_is_accepted),
        cmocka_unit_test(a_call_fits_its_tool_and_a_cut_one_ends_as_its_twin_does),
        cmocka_unit_test(a_call_that_the_cap_cut_does_not_finish_as_a_call),
        cmocka_unit_test(a_503_warns_only_for_a_lone_request),
        cmocka_unit_test(the_strongest_penalties_change_an_answer_that_repeats_a_word),
        cmocka_unit_test(one_seed_gives_one_answer_and_two_give_two),
        cmocka_unit_test(greedy_choices_for_one_prompt_are_alike),
        cmocka_unit_test(tokens_spell_their_text_but_for_special_ones),
        cmocka_unit_test(an_invalid_schema_that_is_accepted_still_demands_json),
        cmocka_unit_test(a_cap_may_come_inside_a_stop_string),
        cmocka_unit_test(an_error_inside_a_stream_is_a_refusal_only_if_it_blames_the_request),
        cmocka_unit_test(an_answer_is_cut_before_its_first_token_only_for_lack_of_room),
        cmocka_unit_test(a_leak_slows_in_steps_and_a_busy_neighbour_at_one_stroke),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
