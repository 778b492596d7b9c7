/* The judges of what an answer holds, on histories that are made up. */
#include "tests/conformance/histories.h"

#define WHOLE "one two three four five six"
#define SWAPPED "one three two four five six"
#define CHANGED "one two red green blue pink"

static struct ask question(int32_t topic, bool stream)
{
    return (struct ask){.stream = stream, .topic = topic, .tokens = 6};
}

static void add_round(struct made_up *made_up, enum purpose purpose, const char *const texts[3])
{
    for (int32_t topic = 0; topic < 3; topic++) {
        struct ask ask = question(topic, purpose == PURPOSE_SUBJECT);
        ask.purpose = purpose;
        made_up_add(made_up, (struct sketch){ask, topic > 0, .text = texts[topic]});
    }
}

static struct made_up *with_references(enum rule_id rule)
{
    struct made_up *made_up = made_up_create(rule);
    for (int32_t topic = 0; topic < 3; topic++) {
        made_up_reference(made_up, question(topic, false), WHOLE);
    }
    return made_up;
}

TEST(a_lone_swap_warns_and_one_on_a_second_prompt_fails)
{
    struct made_up *made_up = with_references(RULE_ORDER_ALONE);
    made_up_add(made_up, (struct sketch){question(0, true), .text = WHOLE});
    assert_judged(made_up, judge_order_alone, VERDICT_PASS, "1 stream equalled");
    made_up_add(made_up, (struct sketch){question(1, true), .text = SWAPPED});
    assert_judged(made_up, judge_order_alone, VERDICT_WARN, "1 of 2 streams reordered");
    made_up_add(made_up, (struct sketch){question(2, true), .text = SWAPPED});
    assert_judged(made_up, judge_order_alone, VERDICT_FAIL, "2 of 3 streams reordered");
    made_up_destroy(made_up);
}

TEST(a_reference_that_varies_proves_nothing)
{
    static const char *const answers[] = {WHOLE, CHANGED, WHOLE};
    struct made_up *made_up = made_up_create(RULE_ORDER_ALONE);
    for (size_t index = 0; index < COUNT_OF(answers); index++) {
        made_up_add(made_up,
                    (struct sketch){{PURPOSE_REFERENCE, .tokens = 6}, .text = answers[index]});
        made_up_add(made_up, (struct sketch){question(0, true), .text = SWAPPED});
    }
    assert_judged(made_up, judge_order_alone, VERDICT_INCONCLUSIVE, "differ even when");
    made_up_destroy(made_up);
}

TEST(disorder_under_load_fails_only_if_plain_replies_show_none)
{
    static const struct {
        const char *streams[3];
        const char *plain[3];
        enum verdict verdict;
    } cases[] = {
        {{SWAPPED, SWAPPED, WHOLE}, {WHOLE, WHOLE, WHOLE}, VERDICT_FAIL},
        {{SWAPPED, SWAPPED, WHOLE}, {SWAPPED, WHOLE, WHOLE}, VERDICT_WARN},
        {{SWAPPED, SWAPPED, WHOLE}, {CHANGED, WHOLE, WHOLE}, VERDICT_WARN},
        {{SWAPPED, SWAPPED, SWAPPED}, {CHANGED, WHOLE, WHOLE}, VERDICT_FAIL},
        {{CHANGED, CHANGED, WHOLE}, {CHANGED, WHOLE, WHOLE}, VERDICT_PASS},
        {{CHANGED, CHANGED, WHOLE}, {WHOLE, WHOLE, WHOLE}, VERDICT_WARN},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct made_up *made_up = with_references(RULE_ORDER_UNDER_LOAD);
        add_round(made_up, PURPOSE_SUBJECT, cases[index].streams);
        add_round(made_up, PURPOSE_CONTROL, cases[index].plain);
        assert_judged(made_up, judge_order_under_load, cases[index].verdict, "");
        made_up_destroy(made_up);
    }
}

TEST(a_change_with_the_batch_fails_only_when_that_is_required)
{
    struct made_up *made_up = with_references(RULE_DETERMINISM_GREEDY);
    add_round(made_up, PURPOSE_SUBJECT, (const char *[]){WHOLE, CHANGED, WHOLE});
    assert_judged(made_up, judge_determinism, VERDICT_WARN, "1 of 3 greedy answers (33%)");
    made_up->history.requires_determinism = true;
    assert_judged(made_up, judge_determinism, VERDICT_FAIL, "1 of 3");
    made_up_destroy(made_up);
}

TEST(a_token_forced_on_a_neighbour_is_proof)
{
    struct made_up *made_up = made_up_create(RULE_ORDER_ISOLATION);
    struct ask first = {.stream = true, .tokens = 4, .sampling = SAMPLING_FORCED};
    struct ask second = first;
    second.topic = 1;
    made_up_reference(made_up, first, "a a a a");
    made_up_reference(made_up, second, "b b b b");
    made_up_add(made_up, (struct sketch){first, .text = "a a a"});
    assert_judged(made_up, judge_isolation, VERDICT_INCONCLUSIVE, "both served");
    made_up_add(made_up, (struct sketch){second, true, .text = "b b b b"});
    assert_judged(made_up, judge_isolation, VERDICT_PASS, "2 answers");
    made_up_add(made_up, (struct sketch){second, true, .text = "b a b b"});
    assert_judged(made_up, judge_isolation, VERDICT_FAIL, "forced on another");
    made_up_destroy(made_up);
}

TEST(two_prompts_must_not_trade_answers)
{
    static const char *const prompts[] = {"sea", "bread"};
    struct made_up *made_up = made_up_create(RULE_ORDER_INDICES);
    made_up_reference(made_up, (struct ask){.prompt = "sea"}, "wet");
    made_up_reference(made_up, (struct ask){.prompt = "bread"}, "warm");
    struct ask both = {.label = "prompt arrays", .tokens = 6, .prompts = prompts, .choices = 2};
    buffer_append_text(&made_up_add(made_up, (struct sketch){both, .text = "wet"})->choices[1].text,
                       "warm");
    assert_judged(made_up, judge_indices, VERDICT_PASS, "right for prompt arrays");
    buffer_append_text(
        &made_up_add(made_up, (struct sketch){both, .text = "warm"})->choices[1].text, "wet");
    assert_judged(made_up, judge_indices, VERDICT_FAIL, "the other's answer");
    made_up_destroy(made_up);
}

TEST(half_a_character_is_the_servers_fault_only_if_the_plain_answer_is_whole)
{
    static const char *const plain[] = {"a 水 b", "a \xEF\xBF\xBD b"};
    for (size_t index = 0; index < COUNT_OF(plain); index++) {
        struct made_up *made_up = made_up_create(RULE_STREAM_CHARACTERS);
        made_up_add(made_up, (struct sketch){question(0, true), .text = "a \xEF\xBF\xBD b"});
        made_up_reference(made_up, question(0, false), plain[index]);
        assert_judged(made_up, judge_characters, index == 0 ? VERDICT_FAIL : VERDICT_INCONCLUSIVE,
                      "U+FFFD");
        made_up_destroy(made_up);
    }
}

TEST(only_the_first_failure_of_a_reply_is_reported)
{
    struct made_up *made_up = made_up_create(RULE_STREAM_JSON);
    struct record *record = made_up_add(
        made_up, (struct sketch){question(0, true), .outcome = OUTCOME_MALFORMED, .text = WHOLE});
    add_finding(record, FINDING_BAD_JSON);
    add_finding(record, FINDING_BAD_NUMBERING);
    assert_judged(made_up, judge_ordinary_replies, VERDICT_FAIL, "made-up");

    struct judgement numbering = {RULE_ORDER_NUMBERING, &made_up->target};
    judge_ordinary_replies(&made_up->history, &numbering);
    assert_null(judgement_gravest(&numbering));
    assert_int_equal(numbering.replies, 0);

    record->is_ordinary = false;
    assert_judged(made_up, judge_ordinary_replies, VERDICT_PASS, "");
    made_up_destroy(made_up);
}

TEST(a_request_with_an_option_or_a_flaw_is_not_ordinary)
{
    static const struct ask others[] = {
        {.tokens = 0},
        {.tokens = 1000},
        {.tokens = 8, .filler_words = 100},
        {.tokens = 8, .choices = 2},
        {.tokens = 8, .sampling = SAMPLING_FORCED},
        {.tokens = 8, .stop = "."},
        {.tokens = 8, .tools = TOOLS_OFFERED},
        {.tokens = 8, .extra = EXTRA_LOGPROBS},
        {.tokens = 8, .flaw = FLAW_MODEL},
        {.tokens = 8, .dialect = &embeddings_dialect},
        {.tokens = 8, .small_window = true},
        {.tokens = 8, .drop.moment = DROP_AT_THE_END},
    };
    assert_true(ask_is_ordinary(&(struct ask){.stream = true, .tokens = 8}));
    for (size_t index = 0; index < COUNT_OF(others); index++) {
        assert_false(ask_is_ordinary(&others[index]));
    }
}

TEST(an_answer_at_its_cap_must_say_so_and_go_no_further)
{
    struct made_up *made_up = made_up_create(RULE_API_FINISH_REASON);
    struct sketch cut = {{.tokens = 2}, .text = "one two", .finish = FINISH_LENGTH, .usage = 2};
    made_up_add(made_up, (struct sketch){{PURPOSE_CONTROL, .tokens = 6}, .text = WHOLE});
    assert_false(exceeds_cap(made_up_add(made_up, cut)));
    assert_judged(made_up, judge_finish_reason, VERDICT_PASS, "1 answers cut");
    /* It ended by itself, on other words, as it may in a batch. */
    made_up_add(made_up,
                (struct sketch){cut.ask, .text = "no more", .finish = FINISH_STOP, .usage = 2});
    assert_judged(made_up, judge_finish_reason, VERDICT_PASS, "");
    cut.finish = FINISH_STOP;
    made_up_add(made_up, cut);
    assert_judged(made_up, judge_finish_reason, VERDICT_FAIL, "cut at its cap");
    assert_true(
        exceeds_cap(made_up_add(made_up, (struct sketch){cut.ask, .text = "a b c", .usage = 3})));
    made_up_destroy(made_up);
}

TEST(a_stream_that_runs_away_shows_that_the_other_cap_name_is_ignored)
{
    struct made_up *made_up = made_up_create(RULE_API_TOKEN_CAPS);
    struct ask ask = {.stream = true, .tokens = 2, .extra = EXTRA_OTHER_CAP_NAME};
    struct record *record =
        made_up_add(made_up, (struct sketch){ask, .outcome = OUTCOME_MALFORMED, .text = WHOLE});
    assert_judged(made_up, judge_other_cap_name, VERDICT_PASS, "");
    add_finding(record, FINDING_RUNAWAY);
    assert_judged(made_up, judge_other_cap_name, VERDICT_FAIL, "max_completion_tokens was 2");
    made_up_destroy(made_up);
}

TEST(usage_must_not_depend_on_the_mode)
{
    struct made_up *made_up = made_up_create(RULE_API_USAGE);
    made_up_add(made_up, (struct sketch){{PURPOSE_CONTROL}, .text = WHOLE, .usage = 6});
    made_up_add(made_up, (struct sketch){{.stream = true}, .text = CHANGED, .usage = 7});
    assert_judged(made_up, judge_usage, VERDICT_INCONCLUSIVE, "no stream came with the text");
    made_up_add(made_up, (struct sketch){{.stream = true}, .text = WHOLE, .usage = 5});
    assert_judged(made_up, judge_usage, VERDICT_FAIL, "different usage");
    made_up_destroy(made_up);
}

TEST(usage_over_the_cap_is_a_wrong_count_unless_an_answer_is_too_long)
{
    struct made_up *made_up = made_up_create(RULE_API_USAGE);
    made_up_add(made_up,
                (struct sketch){{PURPOSE_CONTROL, .tokens = 6}, .text = WHOLE, .usage = 7});
    for (int32_t topic = 0; topic < TOPIC_COUNT; topic++) {
        made_up_add(made_up, (struct sketch){question(topic, true), .text = WHOLE, .usage = 7});
    }
    assert_judged(made_up, judge_usage, VERDICT_FAIL, "counts 7 tokens");
    made_up_add(made_up, (struct sketch){question(1, true), .text = WHOLE " seven", .usage = 7});
    assert_judged(made_up, judge_usage, VERDICT_PASS, "");
    made_up_destroy(made_up);
}

TEST(no_part_of_a_stop_string_may_come_and_all_of_a_near_miss_must)
{
    static const struct {
        const char *stopped;
        const char *missed;
        enum verdict verdict;
        const char *part;
    } cases[] = {
        {"one two ", WHOLE, VERDICT_PASS, "withheld"},
        {"one two three", WHOLE, VERDICT_FAIL, "the start of the stop string"},
        {"one two three four", WHOLE, VERDICT_FAIL, "is in the stream"},
        {"one two ", "one two three four five", VERDICT_FAIL, "never sent"},
        {"red", WHOLE, VERDICT_INCONCLUSIVE, "as far as"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct made_up *made_up = with_references(RULE_API_STOP);
        struct ask ask = question(0, true);
        made_up_add(made_up,
                    (struct sketch){{PURPOSE_CONTROL, .stream = true, .tokens = 6}, .text = WHOLE});
        ask.stop = "three four";
        made_up_add(made_up, (struct sketch){ask, .text = cases[index].stopped});
        ask.stop = " six" NEVER_WRITTEN;
        made_up_add(made_up, (struct sketch){ask, .text = cases[index].missed});
        made_up_add(made_up, (struct sketch){ask, .text = cases[index].missed});
        assert_judged(made_up, judge_stop, cases[index].verdict, cases[index].part);
        made_up_destroy(made_up);
    }
}

static void add_call(struct made_up *made_up, enum purpose purpose, const char *arguments)
{
    struct choice *choice = made_up_add(made_up, (struct sketch){{purpose}})->choices;
    choice->tool_count = 1;
    buffer_append_text(&choice->tools[0].name, "get_time");
    buffer_append_text(&choice->tools[0].arguments, arguments);
}

TEST(broken_arguments_are_the_servers_fault_only_if_the_plain_call_is_whole)
{
    for (int is_whole = 0; is_whole < 2; is_whole++) {
        struct made_up *made_up = made_up_create(RULE_API_TOOL_CALLS);
        add_call(made_up, PURPOSE_CONTROL, is_whole ? "{}" : "{");
        add_call(made_up, PURPOSE_SUBJECT, "{");
        assert_judged(made_up, judge_tool_calls, is_whole ? VERDICT_FAIL : VERDICT_WARN, "JSON");
        made_up_destroy(made_up);
    }
}

TEST(reasoning_must_not_move_into_the_content)
{
    struct made_up *made_up = made_up_create(RULE_API_REASONING);
    struct record *plain = made_up_add(made_up, (struct sketch){{PURPOSE_CONTROL}, .text = "yes"});
    assert_judged(made_up, judge_reasoning, VERDICT_SKIP, "no reasoning");
    buffer_append_text(&plain->choices[0].reasoning, "let me see");
    made_up_add(made_up, (struct sketch){{.stream = true}, .text = "yes"});
    assert_judged(made_up, judge_reasoning, VERDICT_WARN, "has none");
    made_up_add(made_up, (struct sketch){{.stream = true}, .text = "let me see yes"});
    assert_judged(made_up, judge_reasoning, VERDICT_FAIL, "in its content");
    made_up_destroy(made_up);
}

TEST(errors_are_judged_by_status_and_form_whatever_they_say)
{
    static const struct {
        int status;
        const char *body;
        enum verdict for_bad_json;
        enum verdict for_embeddings;
    } cases[] = {
        {400, "{\"error\":\"x\"}", VERDICT_PASS, VERDICT_SKIP},
        {404, "<h1>x</h1>", VERDICT_WARN, VERDICT_SKIP},
        {501, "{\"error\":\"x\"}", VERDICT_WARN, VERDICT_SKIP},
        {500, "{\"error\":\"not supported\"}", VERDICT_WARN, VERDICT_WARN},
        {500, "{\"error\":\"nicht möglich\"}", VERDICT_WARN, VERDICT_WARN},
        {500, "not supported", VERDICT_FAIL, VERDICT_FAIL},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct made_up *made_up = made_up_create(RULE_API_ERRORS);
        made_up_add(made_up, (struct sketch){{.label = "it", .flaw = FLAW_JSON},
                                             .outcome = OUTCOME_HTTP_ERROR,
                                             cases[index].status,
                                             .body = cases[index].body});
        assert_judged(made_up, judge_errors, cases[index].for_bad_json, "");
        assert_judged(made_up, judge_embeddings, cases[index].for_embeddings, "");
        made_up_destroy(made_up);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_swap_warns_and_one_on_a_second_prompt_fails),
        cmocka_unit_test(a_reference_that_varies_proves_nothing),
        cmocka_unit_test(disorder_under_load_fails_only_if_plain_replies_show_none),
        cmocka_unit_test(a_change_with_the_batch_fails_only_when_that_is_required),
        cmocka_unit_test(a_token_forced_on_a_neighbour_is_proof),
        cmocka_unit_test(two_prompts_must_not_trade_answers),
        cmocka_unit_test(half_a_character_is_the_servers_fault_only_if_the_plain_answer_is_whole),
        cmocka_unit_test(only_the_first_failure_of_a_reply_is_reported),
        cmocka_unit_test(a_request_with_an_option_or_a_flaw_is_not_ordinary),
        cmocka_unit_test(an_answer_at_its_cap_must_say_so_and_go_no_further),
        cmocka_unit_test(a_stream_that_runs_away_shows_that_the_other_cap_name_is_ignored),
        cmocka_unit_test(usage_must_not_depend_on_the_mode),
        cmocka_unit_test(usage_over_the_cap_is_a_wrong_count_unless_an_answer_is_too_long),
        cmocka_unit_test(no_part_of_a_stop_string_may_come_and_all_of_a_near_miss_must),
        cmocka_unit_test(broken_arguments_are_the_servers_fault_only_if_the_plain_call_is_whole),
        cmocka_unit_test(reasoning_must_not_move_into_the_content),
        cmocka_unit_test(errors_are_judged_by_status_and_form_whatever_they_say),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
