/* What a run reads from an answer's text, and from a page's readings. */
#include "bench/load/page_history.h"
#include "bench/load/repetition.h"
#include "lib/base/random.h"
#include "tests/support/testing.h"

#include <math.h>
#include <string.h>

static bool repeats(const char *start, const char *piece, int rounds)
{
    struct text_tail tail = {0};
    text_tail_append(&tail, start, strlen(start));
    for (int i = 0; i < rounds; i++) {
        text_tail_append(&tail, piece, strlen(piece));
    }
    return text_tail_repeats(&tail);
}

TEST(a_loop_is_repetition_and_a_refrain_is_not)
{
    const char *sentence = "I am sorry, but I cannot help with that. ";
    assert_true(repeats("Well. ", sentence, 4));
    assert_false(repeats("Well. ", sentence, 3));
    assert_true(repeats("", "!", 32));
    assert_true(repeats("", "水", 5000));
    assert_false(repeats("", "ha", 4));
    assert_false(repeats("A heading of a table, and then its rule:\n", "-", 80));
    assert_false(repeats("", "", 0));
}

static bool repeats_by_definition(const char *text, size_t length)
{
    for (size_t period = 1; period * 4 <= length; period++) {
        size_t span = MAX(period * 4, MAX(MIN(length, 96), 24));
        if (span <= length &&
            memcmp(text + length - span, text + length - span + period, span - period) == 0) {
            return true;
        }
    }
    return false;
}

TEST(any_text_is_judged_as_the_definition_has_it)
{
    struct random random = random_stream(16, "repetition");
    int loops = 0;
    for (int trial = 0; trial < 2000; trial++) {
        char text[3000];
        size_t length = (size_t)random_between(&random, 1, sizeof text);
        size_t period = (size_t)random_between(&random, 1, trial % 2 == 0 ? 30 : 600);
        size_t loop_start = (size_t)random_between(&random, 0, (int64_t)length);
        for (size_t i = 0; i < length; i++) {
            text[i] = (char)(i >= loop_start + period ? text[i - period]
                                                      : random_between(&random, 'a', 'b'));
        }
        struct text_tail tail = {0};
        text_tail_append(&tail, text, loop_start);
        text_tail_append(&tail, text + loop_start, length - loop_start);
        size_t kept = MIN(length, REPETITION_TAIL_BYTES);
        assert_int_equal(text_tail_repeats(&tail),
                         repeats_by_definition(text + length - kept, kept));
        loops += text_tail_repeats(&tail);
    }
    assert_in_range(loops, 500, 1500);
}

/* Returns the rise of its output tokens. */
static double read_page(struct page_history *history, int started_s, int tokens)
{
    char *page = text_format("process_start_time_seconds %d\nsglang:num_running_reqs{a=\"}\"} 1\n"
                             "sglang_generation_tokens_total{priority=\"1\"} %d\n"
                             "sglang:num_queue_reqs{priority=\"\"} 0\n",
                             started_s, tokens);
    struct page_values values;
    assert_true(page_values_parse(page, &values));
    page_history_take(history, &values);
    free(page);
    return values.of[PAGE_OUTPUT_TOKENS];
}

TEST(a_counter_rises_through_restarts)
{
    struct page_history history = {0};
    assert_true(isnan(read_page(&history, 1, 5000)));
    assert_near(read_page(&history, 1, 5100), 100, 0);
    for (int restart = 1; restart <= 3; restart++) {
        history.missed_last = true;
        read_page(&history, 1 + restart, 10);
        assert_near(read_page(&history, 1 + restart, 50), 100 + 50 * restart, 0);
    }
    assert_false(history.is_balanced);
}

TEST(replicas_are_told_by_their_start_or_by_counters_that_go_back)
{
    struct page_history by_start = {0};
    struct page_history by_counter = {0};
    for (int i = 0; i < 5; i++) {
        read_page(&by_start, i % 2, i);
        read_page(&by_counter, 0, i % 2 == 0 ? 900 + i : i);
        assert_int_equal(by_start.is_balanced, i >= 2);
        assert_int_equal(by_counter.is_balanced, i >= 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_is_repetition_and_a_refrain_is_not),
        cmocka_unit_test(any_text_is_judged_as_the_definition_has_it),
        cmocka_unit_test(a_counter_rises_through_restarts),
        cmocka_unit_test(replicas_are_told_by_their_start_or_by_counters_that_go_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
