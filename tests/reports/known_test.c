/* Known failures: the file, the exit code, each report, and compare. */
#include "lib/base/file.h"
#include "reports/result/known.h"
#include "tests/reports/made_up.h"
#include "tests/support/program.h"

#include <string.h>

#define BIAS "explore/survives:logit-bias"
#define TOP_K "explore/survives:top-k"

/* Each of `failures` fails; one with a space is a check and then its finding. */
static struct result *checked(const char *failures, const char *listed)
{
    struct result *result = made_up_result(RESULT_CHECK);
    struct text_list ids = {0};
    text_list_split(&ids, failures, ',');
    check_result_add(&result->check, "hang/plain", VERDICT_PASS, "fine");
    for (size_t i = 0; i < ids.count; i++) {
        char *finding = ids.items[i];
        const char *id = strsep(&finding, " ");
        struct check_entry *entry = check_result_add(&result->check, id, VERDICT_FAIL, "broken");
        entry->finding = text_copy(finding);
    }
    text_list_free(&ids);
    struct known known = {0};
    struct error error;
    assert_true(known_parse_option(scratch_file("known", listed), &known, &error));
    known_apply(&known, result);
    known_free(&known);
    return result;
}

static enum status status_of(struct result *result)
{
    enum status status = result_status(result);
    result_destroy(result);
    return status;
}

TEST(tolerating_one_hides_no_other)
{
    assert_int_equal(status_of(checked(BIAS, "")), STATUS_FAILED);
    assert_int_equal(status_of(checked(BIAS, BIAS)), STATUS_PASSED);
    assert_int_equal(status_of(checked(BIAS "," TOP_K, BIAS)), STATUS_FAILED);
    assert_int_equal(status_of(checked(BIAS, "explore/survives\nexplore/")), STATUS_FAILED);
    assert_int_equal(status_of(checked("a/b a/b:hang", "a/b:hang")), STATUS_PASSED);
    assert_int_equal(status_of(checked("a/b a/b:cut", "a/b:hang")), STATUS_FAILED);
    assert_int_equal(status_of(checked("a/b a/b:cut", "a/b")), STATUS_PASSED);
    assert_int_equal(status_of(checked("a/b a/b:cut,a/b:hang", "a/b")), STATUS_FAILED);
}

TEST(a_known_failure_that_ends_the_run_gives_no_verdict)
{
    struct result *result = checked(BIAS, "");
    result->check.checks.items[1].ended_run = true;
    struct known known = {0};
    text_list_add(&known.ids, BIAS);
    known_apply(&known, result);
    known_free(&known);
    assert_contains(result->invalid_reasons.items[0], "--launch");
    assert_int_equal(status_of(result), STATUS_NO_VERDICT);
}

TEST(the_file_may_be_saved_in_any_usual_way)
{
    static const char *const files[] = {
        "\xEF\xBB\xBF"
        "a/b\r\n\r\n" BIAS "\r\n",
        "a/b\r" BIAS,
        "Known failures\n\n  A/B\t# see c/d\n\"" BIAS "\";;\n;;\n",
        "- `a/b` https://example.com/issues/1\nFAIL  " BIAS "  the target died\na/b\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_int_equal(status_of(checked("a/b," BIAS, files[i])), STATUS_PASSED);
        assert_int_equal(status_of(checked("a/b,c/d," BIAS, files[i])), STATUS_FAILED);
    }
}

static void assert_refused(const char *bytes, size_t length, const char *cause)
{
    struct known known = {0};
    struct error error;
    assert_true(file_replace(scratch_path("bad"), bytes, length, &error));
    assert_false(known_parse_option(scratch_path("bad"), &known, &error));
    assert_contains(error.message, cause);
    known_free(&known);
}

TEST(an_ambiguous_file_is_refused)
{
    static const char two[] = "a/b\r\nc/d as in e/f\r\n";
    static const char stray[] = "a/b\n\nconcurrent\n";
    static const char wide[] = "\xFF\xFE"
                               "a\0/\0b\0";
    assert_refused(two, sizeof two - 1, "line 2: it has both 'c/d' and 'e/f'");
    assert_refused(stray, sizeof stray - 1, "line 3: 'concurrent' is no id");
    assert_refused(wide, sizeof wide - 1, "UTF-16");
}

TEST(every_report_of_a_saved_result_shows_what_is_known_and_what_has_gone)
{
    struct result *result = checked(BIAS, BIAS "\n" TOP_K "\nhang/plain\nhang/typo\n");
    struct evidence *evidence = &result->check.checks.items[1].evidence;
    evidence->trigger = text_copy("one <b>bias");
    evidence->server_output = text_copy("Traceback\n");
    evidence->script = text_copy("import sys\n");
    *ARRAY_ADD(&result->check.coverage) = (struct coverage){text_copy("values"), 3, 4};
    const char *path = save_result(result, "known.json");
    static const struct {
        const char *option;
        const char *mark;
    } formats[] = {
        {"", "KNOWN  " BIAS},
        {"", "3 of 4 tried"},
        {"--markdown -", "known | explore/survives"},
        {"--html -", "one &#60;b&#62;bias"},
        {"--html -", "import sys"},
        {"--junit -", "<skipped message=\"known failure: broken\">"},
        {"--junit -", "Traceback"},
        {"--json -", "\"known\": true"},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct program report = program_run("weir report %s %s", path, formats[i].option);
        assert_status(&report, STATUS_PASSED);
        assert_contains(report.out, formats[i].mark);
        assert_contains(report.out, "gone in this run: " TOP_K ", hang/plain.");
        assert_contains(report.out, "hang/typo");
        program_free(&report);
    }
}

static void assert_compares(struct result *base, struct result *new, enum status status,
                            const char *words)
{
    struct program compare =
        program_run("weir compare %s %s", save_result(base, "base"), save_result(new, "new"));
    assert_status(&compare, (int)status);
    assert_contains(compare.out, words);
    program_free(&compare);
}

TEST(compare_goes_by_findings)
{
    assert_compares(checked(BIAS, ""), checked(BIAS, ""), STATUS_PASSED, "still fails");
    assert_compares(checked(BIAS, ""), checked(BIAS "," TOP_K, BIAS), STATUS_FAILED,
                    "was not seen; now fails");
    assert_compares(checked(BIAS, ""), checked(TOP_K, TOP_K), STATUS_PASSED, "now a known failure");
    assert_compares(checked(BIAS "," TOP_K, ""), checked(BIAS, ""), STATUS_PASSED, "now not seen");
    assert_compares(checked("a/b a/b:hang", ""), checked("a/b a/b:cut", ""), STATUS_FAILED,
                    "in another way");
    assert_compares(checked("a/b", ""), checked("a/b a/b:cut", ""), STATUS_PASSED, "still fails");
    assert_compares(checked("a/b a/b:hang,a/b:cut", ""), checked("a/b a/b:cut", ""), STATUS_PASSED,
                    "still fails");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tolerating_one_hides_no_other),
        cmocka_unit_test(a_known_failure_that_ends_the_run_gives_no_verdict),
        cmocka_unit_test(the_file_may_be_saved_in_any_usual_way),
        cmocka_unit_test(an_ambiguous_file_is_refused),
        cmocka_unit_test(every_report_of_a_saved_result_shows_what_is_known_and_what_has_gone),
        cmocka_unit_test(compare_goes_by_findings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
