/* Scenarios as data: their file, their placeholders, and all that the generator can draw. */
#include "conformance/explore/session.h"
#include "tests/support/testing.h"

#include <string.h>

static char *text_of(const struct scenario *scenario)
{
    cJSON *json = scenario_to_json(scenario);
    struct buffer text = {0};
    json_write_indented(&text, json);
    cJSON_Delete(json);
    return buffer_take(&text);
}

static void assert_survives_its_file(const struct scenario *scenario)
{
    char *text = text_of(scenario);
    cJSON *json = must_parse(text);
    struct scenario read;
    struct error error;
    if (!scenario_from_json(&read, json, &error)) {
        fail_msg("%s in %s", error.message, text);
    }
    char *again = text_of(&read);
    assert_string_equal(again, text);
    for (size_t index = 0; index < read.steps.count; index++) {
        assert_string_equal(read.steps.items[index].body, scenario->steps.items[index].body);
    }
    scenario_free(&read);
    cJSON_Delete(json);
    free(again);
    free(text);
}

static void assert_sendable(const struct scenario *scenario)
{
    for (size_t index = 0; index < scenario->steps.count; index++) {
        const struct step *step = &scenario->steps.items[index];
        struct buffer body = {0};
        scenario_expand(&body, step->body, &(struct scenario_values){"m", "1"});
        cJSON *tree = dialect_json(buffer_text(&body));
        if (step->validity != INVALID && !cJSON_IsObject(tree)) {
            fail_msg("not JSON: %s", step->body);
        }
        assert_lacks(buffer_text(&body), "{{slice");
        assert_lacks(buffer_text(&body), "http");
        cJSON_Delete(tree);
        buffer_free(&body);
    }
}

struct drawing {
    struct target target;
    struct sizing sizing;
    struct scope scope;
    struct generator *generator;
};

static void start_drawing(struct drawing *drawing, const struct dialect *dialect, uint64_t seed)
{
    *drawing = (struct drawing){.target = {.dialect = dialect, .max_context = 16384}};
    drawing->sizing = (struct sizing){&drawing->target, false, 8, 512, 12, 1};
    drawing->scope = (struct scope){&drawing->sizing,
                                    {dialect},
                                    dialect->generates,
                                    true,
                                    8,
                                    .answers_end = true,
                                    .clients_leave = true,
                                    .most_prompt_tokens = 20000};
    drawing->generator = generator_start(&drawing->scope, seed);
}

static struct outline draw(struct drawing *drawing, int32_t *novel)
{
    struct outline outline = generator_next(drawing->generator, novel);
    generator_learn(drawing->generator, &outline, (enum reception[MAX_CALLERS]){0});
    return outline;
}

TEST(every_value_is_tried_and_all_that_is_drawn_can_be_sent_and_saved)
{
    for (size_t api = 0; dialects[api] != NULL; api++) {
        struct drawing drawing;
        start_drawing(&drawing, dialects[api], api);
        for (int32_t mixes = 0, novel = 0; mixes < 60; mixes += novel < 0) {
            struct outline outline = draw(&drawing, &novel);
            struct scenario scenario = outline_write(&outline, &drawing.sizing).scenario;
            assert_sendable(&scenario);
            assert_survives_its_file(&scenario);
            char *key = outline_key(&outline, dialects[api]);
            assert_null(strpbrk(key, " ,;|#'\""));
            free(key);
            scenario_free(&scenario);
        }
        struct check_result result = {0};
        generator_report(drawing.generator, &result);
        assert_int_equal(result.coverage.items[0].tried, result.coverage.items[0].total);
        assert_true(result.coverage.items[2].tried > 30);
        check_result_free(&result);
        generator_stop(drawing.generator);
    }
}

TEST(values_beside_a_fatal_one_are_tried_again_and_that_one_is_not)
{
    struct drawing drawing;
    start_drawing(&drawing, &chat_dialect, 1);
    struct outline fatal = {0};
    int32_t novel = -1;
    while (novel < 0 || outline_value_count(&fatal) < 3 || !outline_has_company(&fatal)) {
        fatal = generator_next(drawing.generator, &novel);
    }
    struct outline culprit =
        outline_isolate(&fatal, outline_first_caller(&fatal, fatal.question_count - 1));
    struct outline innocent = outline_isolate(&fatal, outline_first_caller(&fatal, novel));
    generator_put_back(drawing.generator, &fatal);
    generator_avoid(drawing.generator, &culprit);
    int again = 0;
    for (int drawn = 0; drawn < 100; drawn++) {
        struct outline outline = draw(&drawing, &novel);
        assert_false(outline_covers(&outline, &culprit));
        again += novel >= 0 &&
                 outline.questions[0].values[0] == outline_question(&innocent, 0)->values[0];
    }
    assert_int_equal(again, 1);
    generator_stop(drawing.generator);
}

TEST(a_default_run_makes_every_two_common_values_meet)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        struct drawing drawing;
        start_drawing(&drawing, &chat_dialect, seed);
        for (int32_t mixes = 0, novel = 0; mixes < 150; mixes += novel < 0) {
            draw(&drawing, &novel);
        }
        struct check_result result = {0};
        generator_report(drawing.generator, &result);
        assert_true(result.coverage.items[1].total > 400);
        assert_int_equal(result.coverage.items[1].tried, result.coverage.items[1].total);
        check_result_free(&result);
        generator_stop(drawing.generator);
    }
}

TEST(a_value_is_implied_by_a_valid_one_of_its_row)
{
    for (size_t table = 0; table < VALUE_TABLE_COUNT; table++) {
        for (const struct value *value = value_tables[table]; value->name != NULL; value++) {
            assert_ptr_equal(value_named(value->name), value);
            if (value->implied_by != NULL) {
                assert_true(values_share_row(value, value_named(value->implied_by)));
                assert_int_equal(value_named(value->implied_by)->validity, VALID);
                assert_int_equal(value->validity, VALID);
            }
        }
    }
}

static char *draw_many(uint64_t seed)
{
    struct drawing drawing;
    struct buffer all = {0};
    start_drawing(&drawing, &embeddings_dialect, seed);
    for (int32_t count = 0, novel = 0; count < 100; count++) {
        struct outline outline = draw(&drawing, &novel);
        char *words = outline_describe(&outline, &embeddings_dialect);
        buffer_append_text(&all, words);
        free(words);
    }
    generator_stop(drawing.generator);
    return buffer_take(&all);
}

TEST(a_seed_fixes_the_order)
{
    char *runs[] = {draw_many(1), draw_many(1), draw_many(2)};
    assert_string_equal(runs[0], runs[1]);
    assert_string_not_equal(runs[0], runs[2]);
    for (size_t index = 0; index < COUNT_OF(runs); index++) {
        free(runs[index]);
    }
}

static bool has_part(void *part, const struct outline *outline)
{
    return outline_covers(outline, part);
}

TEST(a_mix_shrinks_to_the_values_that_its_fault_needs)
{
    struct drawing drawing;
    start_drawing(&drawing, &chat_dialect, 5);
    for (int32_t mixes = 0, novel = 0; mixes < 20; mixes += novel < 0) {
        struct outline outline = draw(&drawing, &novel);
        if (novel >= 0 || outline.questions[1].value_count < 2) {
            continue;
        }
        struct outline needed = outline_isolate(&outline, outline_first_caller(&outline, 1));
        needed.questions[1].value_count = 2;
        outline_shrink(&outline, &chat_dialect, has_part, &needed);
        assert_true(outline_covers(&outline, &needed));
        assert_int_equal(outline_value_count(&outline), 2);
        assert_in_range(outline.caller_count, 1, 2);
        assert_false(outline_has_company(&outline));
    }
    generator_stop(drawing.generator);
}

TEST(placeholders_are_filled_in_and_other_braces_are_left)
{
    const char *texts[] = {"aé\"cd"};
    struct buffer out = {0};
    int32_t words = scenario_expand(
        &out,
        "{{model}} {{fresh}} {{slice 1 20 2}} {{slice 9 0 9}}{{bytes 41}} {{ y }} {{filler 2 0}}{{",
        &(struct scenario_values){"a\"b", "7", texts, 1});
    assert_string_equal(out.data, "a\\\"b 7 é\\\" ~A {{ y }} time side {{");
    assert_int_equal(words, 2);
    buffer_free(&out);
}

TEST(a_bad_file_is_refused_with_its_cause)
{
#define START "{\"format\":1,\"kind\":\"scenario\",\"steps\":[{\"api\":\"chat\",\"body\":{}"
    static const char *const cases[][2] = {
        {"{\"format\":1,\"kind\":\"check\"}", "not a scenario"},
        {"{\"format\":2,\"kind\":\"scenario\"}", "newer Weir"},
        {"{\"format\":1,\"kind\":\"scenario\",\"steps\":[]}", "`steps` must be"},
        {START ",\"start\":{\"at\":\"sent\",\"step\":1}}]}",
         "step 1: `step` must be the number of an earlier"},
        {START ",\"leave\":{\"at\":\"soon\"}}]}", "`at` must be one of"},
        {START ",\"copies\":5000}]}", "`copies` must be"},
        {START ",\"header\":\"A: b\\r\\nC: d\"}]}", "`header` must be one line"},
        {START "}],\"failure\":{\"claim\":\"same\",\"step\":2}}", "failure: `step` must be"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        cJSON *json = must_parse(cases[index][0]);
        struct scenario scenario;
        struct error error;
        assert_false(scenario_from_json(&scenario, json, &error));
        assert_contains(error.message, cases[index][1]);
        scenario_free(&scenario);
        cJSON_Delete(json);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_value_is_tried_and_all_that_is_drawn_can_be_sent_and_saved),
        cmocka_unit_test(values_beside_a_fatal_one_are_tried_again_and_that_one_is_not),
        cmocka_unit_test(a_default_run_makes_every_two_common_values_meet),
        cmocka_unit_test(a_value_is_implied_by_a_valid_one_of_its_row),
        cmocka_unit_test(a_seed_fixes_the_order),
        cmocka_unit_test(a_mix_shrinks_to_the_values_that_its_fault_needs),
        cmocka_unit_test(placeholders_are_filled_in_and_other_braces_are_left),
        cmocka_unit_test(a_bad_file_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
