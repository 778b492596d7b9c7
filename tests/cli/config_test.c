#include "lib/base/status.h"
#include "lib/base/utf8.h"
#include "tests/support/program.h"

#include <string.h>

/* What a dry run with that file and those options would send, where rows leave nothing to chance.
 */
static struct program dry_run(const char *config, const char *options)
{
    return program_run("weir bench --dry-run --dataset %s --config %s %s",
                       scratch_file("rows.txt", "one\ntwo\nthree\n"),
                       scratch_file("scenario.conf", config), options);
}

TEST(a_file_means_what_the_command_line_does_however_it_is_written)
{
    static const char *const spellings[] = {
        "127.0.0.1:0\n--requests 2\n--no-stream\n--extra-body {\"user\": \"a #1\"}\n",
        UTF8_BOM
        "# Nightly\r\n\r\nurl = 127.0.0.1:0\r\n  Requests = 2  # few\r\nno_stream = true\r\n"
        "extra-body = '{\"user\": \"a #1\"}'",
        "url: http://127.0.0.1:0\rrequests: 2\rno-stream\rhttp2: false\r"
        "extra-body: \"{\\\"user\\\": \\\"a #1\\\"}\"\r",
        "http://127.0.0.1:0 \\\n\t--requests=2 \\\n\t--no-stream \\\n"
        "\t--extra-body '{\"user\": \"a #1\"}'\n",
    };
    struct program typed =
        dry_run("", "127.0.0.1:0 --requests 2 --no-stream --extra-body '{\"user\": \"a #1\"}'");
    assert_contains(typed.out, "a #1");
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct program read = dry_run(spellings[i], "");
        assert_status(&read, STATUS_PASSED);
        assert_string_equal(read.out, typed.out);
        program_free(&read);
    }
    program_free(&typed);
}

TEST(the_command_line_overrides_the_file)
{
    struct program run =
        dry_run("demo\nrequests 3\nmodel a=1\nmodel b=1\n", "127.0.0.1:0 --requests 2 --model c");
    assert_status(&run, STATUS_PASSED);
    assert_contains(run.out, "\"two\"");
    assert_lacks(run.out, "\"three\"");
    assert_lacks(run.out, "\"model\":\"a\"");
    assert_lacks(run.out, "\"model\":\"b\"");
    program_free(&run);
}

TEST(a_mistake_is_named_with_its_line)
{
    static const char *const cases[][2] = {
        {"\n\nconcurency 4", "line 3: bench has no option concurency; did you mean --concurrency?"},
        {"rate", "line 1: --rate needs a value"},
        {"no-stream 5", "--no-stream takes no value"},
        {"duration 10", "line 1: --duration: "},
        {"rate 1\r\nrate 2", "line 2: --rate is given twice"},
        {"config other.conf", "cannot name another"},
        {"\xFF\xFEr", "not UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program run = dry_run(cases[i][0], "127.0.0.1:0");
        assert_status(&run, STATUS_USAGE);
        assert_contains(run.err, cases[i][1]);
        program_free(&run);
    }
}

TEST(every_command_takes_one)
{
    struct program run = program_run("weir check --config %s", scratch_file("check.conf", "list"));
    assert_status(&run, STATUS_PASSED);
    assert_contains(run.out, "hang/");
    program_free(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_means_what_the_command_line_does_however_it_is_written),
        cmocka_unit_test(the_command_line_overrides_the_file),
        cmocka_unit_test(a_mistake_is_named_with_its_line),
        cmocka_unit_test(every_command_takes_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
