#include "conformance/judges/difference.h"
#include "tests/support/testing.h"

#define ANSWER "the cat sat on a café mat"

TEST(each_kind_is_told_apart)
{
    static const struct {
        const char *actual;
        enum difference_kind kind;
    } cases[] = {
        {ANSWER, DIFFERENCE_NONE},
        {"the sat cat on a café mat", DIFFERENCE_SWAP},
        {"catthe sat on a café mat", DIFFERENCE_SWAP},
        {"the cat on a café mat", DIFFERENCE_GAP},
        {"the", DIFFERENCE_GAP},
        {"", DIFFERENCE_GAP},
        {"the cat cat sat on a café mat", DIFFERENCE_EXTRA},
        {"the cat sat on a caf\xEF\xBF\xBD\xEF\xBF\xBD mat", DIFFERENCE_CHARACTERS},
        /* What a near-tie does: another word, or another ending. */
        {"the dog sat on a café mat", DIFFERENCE_CHANGED},
        {"the cat sat by the window", DIFFERENCE_CHANGED},
        {"a mat", DIFFERENCE_CHANGED},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_int_equal(difference_between(ANSWER, cases[index].actual).kind, cases[index].kind);
    }
    assert_int_equal(difference_between(ANSWER, "the cat on").offset, 8);
}

TEST(a_forced_answer_has_a_period)
{
    assert_int_equal(text_period("gggggg"), 1);
    assert_int_equal(text_period("cat cat cat"), 4);
    assert_int_equal(text_period("cat cat"), 0);
    assert_int_equal(text_period(ANSWER), 0);
    assert_int_equal(text_period(""), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_is_told_apart),
        cmocka_unit_test(a_forced_answer_has_a_period),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
