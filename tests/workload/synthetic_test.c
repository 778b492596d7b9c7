#include "bench/workload/workload.h"
#include "tests/support/program.h"

#include <string.h>

static struct workload *create(struct workload_settings settings)
{
    struct error error;
    struct workload *workload = workload_create(&settings, &error);
    assert_non_null(workload);
    return workload;
}

static char *prompt_of(const struct workload *workload, int64_t item, uint64_t salt,
                       struct turn *turn)
{
    static char model[] = "m";
    struct conversation *conversation = conversation_create(workload, item, salt);
    conversation_next(conversation,
                      &(struct target){.dialect = &completions_dialect, .model = model}, NULL,
                      turn);
    cJSON *body = must_parse(turn->request.body.data);
    char *prompt = text_copy(json_get_text(body, "prompt"));
    cJSON_Delete(body);
    buffer_free(&turn->request.body);
    conversation_destroy(conversation);
    return prompt;
}

static size_t shared_words(const struct workload *workload, int64_t one, int64_t other)
{
    struct turn turn = {0};
    char *left = prompt_of(workload, one, 1, &turn);
    char *right = prompt_of(workload, other, 1, &turn);
    size_t words = 0;
    for (size_t i = 0; left[i] != '\0' && left[i] == right[i]; i++) {
        words += left[i] == ' ';
    }
    free(left);
    free(right);
    return words;
}

TEST(the_seed_fixes_exact_lengths_and_the_salt_changes_the_text)
{
    struct tokenizer *tokenizer = tokenizer_create_synthetic(2000);
    struct workload *workload =
        create((struct workload_settings){NULL, {20, 90}, {1, 5}, .seed = 7});
    bool seen[6] = {0};
    for (int64_t item = 0; item < 200; item++) {
        struct turn turn = {0};
        struct turn again = {0};
        char *prompt = prompt_of(workload, item, 1, &turn);
        char *salted = prompt_of(workload, item, 2, &again);
        struct token_list tokens = {0};
        struct error error;
        assert_true(tokenizer_encode(tokenizer, prompt, strlen(prompt), false, &tokens, &error));
        assert_int_equal(tokens.count, turn.input_tokens);
        assert_in_range(turn.input_tokens, 20, 90);
        assert_int_equal(again.input_tokens, turn.input_tokens);
        assert_string_not_equal(prompt, salted);
        assert_in_range(turn.request.expect.max_tokens, 1, 5);
        seen[turn.request.expect.max_tokens] = true;
        free(tokens.items);
        free(prompt);
        free(salted);
    }
    assert_true(seen[1] && seen[5]);
    workload_destroy(workload);
    tokenizer_destroy(tokenizer);
}

TEST(prefixes_and_blocks_are_shared)
{
    struct workload *prefixed = create(
        (struct workload_settings){NULL, {100, 100}, .prefix_tokens = 60, .prefix_count = 2});
    int even_sharers = 0;
    for (int64_t item = 2; item < 82; item += 2) {
        size_t even = shared_words(prefixed, 0, item);
        size_t odd = shared_words(prefixed, 0, item + 1);
        assert_in_range(MAX(even, odd), 60, 62);
        assert_in_range(MIN(even, odd), 1, 3);
        even_sharers += even > odd;
    }
    /* Else two servers that take turns would each see only one prefix. */
    assert_in_range(even_sharers, 10, 30);
    assert_in_range(shared_words(prefixed, 0, 1), 1, 3);
    workload_destroy(prefixed);

    struct workload *trace = create((struct workload_settings){scratch_file(
        "blocks.jsonl", "{\"input_length\":1400,\"output_length\":1,\"hash_ids\":[0,1,2]}\n"
                        "{\"input_length\":1100,\"output_length\":1,\"hash_ids\":[0,1,3]}\n")});
    assert_in_range(shared_words(trace, 0, 1), 1024, 1027);
    assert_in_range(shared_words(trace, 0, 2), 1, 3);
    workload_destroy(trace);
}

TEST(lengths_are_exact_through_a_chat_template)
{
    struct program bench = program_run("weir bench --demo --requests 4 --input-tokens 200 "
                                       "--output-tokens 9 --json %s",
                                       scratch_path("exact.json"));
    cJSON *result = must_read_json(scratch_path("exact.json"));
    assert_near(json_at(result, "tokens.input")->valuedouble, 4 * 200, 0);
    assert_near(json_at(result, "tokens.output")->valuedouble, 4 * 9, 0);
    cJSON_Delete(result);
    program_free(&bench);
}

TEST(rows_too_long_for_the_model_are_counted)
{
    const char *path = scratch_file("long.csv", "input_tokens,output_tokens\n50,4\n250,9\n60,4\n");
    struct test_server server = test_server_start("--max-context 256");
    struct program bench =
        program_run("weir bench %s --dataset %s --requests 2 --json -", server.url, path);
    assert_contains(bench.out, "Left out 1 of 3 rows");
    assert_contains(bench.out, "line 3");
    cJSON *result = must_parse(bench.out);
    assert_near(json_at(result, "tokens.input")->valuedouble, 110, 0);
    cJSON_Delete(result);
    program_free(&bench);
    test_server_stop(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_seed_fixes_exact_lengths_and_the_salt_changes_the_text),
        cmocka_unit_test(prefixes_and_blocks_are_shared),
        cmocka_unit_test(lengths_are_exact_through_a_chat_template),
        cmocka_unit_test(rows_too_long_for_the_model_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
