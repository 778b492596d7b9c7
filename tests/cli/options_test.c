/* What is made from the table of options: --help, and the command that repeats a failure. */
#include "cli/options.h"
#include "lib/client/dialects/dialect.h"
#include "tests/support/program.h"

#include <string.h>

/* The option's help, on one line. The caller frees it. */
static char *help_of(const char *command, const char *option)
{
    struct program program =
        program_run("ARGP_HELP_FMT=rmargin=1000 weir %s --help | grep -e '--%s='", command, option);
    assert_status(&program, 0);
    char *line = text_copy(program.out);
    program_free(&program);
    return line;
}

TEST(help_gives_the_defaults_of_the_table)
{
    static const char *const cases[][3] = {
        {"check", "max-streams", "(default 136)\n"},
        {"check", "silence", "(default 20s)\n"},
        {"check", "upstream-host", "(default 127.0.0.1)\n"},
        {"check", "upstream-port", "on this port\n"},
        {"check", "soak", "for this long\n"},
        {"plan", "attainment", "(default 99%)\n"},
        {"plan", "time-limit", "(default 1h)\n"},
        {"plan", "demand", "GPUs for\n"},
        {"bench", "burstiness", "(default 0.5)\n"},
        {"bench", "seed", "(default 0)\n"},
        {"serve", "ttft", "request (default 20ms)\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *line = help_of(cases[i][0], cases[i][1]);
        assert_contains(line, cases[i][2]);
        free(line);
    }
}

/* These are chosen with the workload, after the options are read. */
TEST(the_defaults_that_help_words_itself_are_true)
{
    static const char *const cases[][2] = {
        {"concurrency", "load.concurrency"},
        {"input-tokens", "tokens.requested_input"},
        {"output-tokens", "tokens.requested_output"},
    };
    struct program bench = program_run("weir bench --demo --requests 1 --json -");
    cJSON *root = must_parse(bench.out);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *line = help_of("bench", cases[i][0]);
        const char *stated = strstr(line, "(default ");
        assert_non_null(stated);
        assert_int_equal(strtol(stated + strlen("(default "), NULL, 10),
                         json_at(root, cases[i][1])->valueint);
        free(line);
    }
    cJSON_Delete(root);
    program_free(&bench);
}

TEST(help_is_compact_and_names_every_dialect)
{
    static const char *const commands[] = {"check", "bench", "plan", "lint"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct program help = program_run("weir %s --help", commands[i]);
        assert_lacks(help.out, "\n\n ");
        assert_lacks(help.out, "\n\n\n");
        program_free(&help);
        char *line = help_of(commands[i], "api");
        for (size_t j = 0; dialects[j] != NULL; j++) {
            assert_contains(line, dialects[j]->name);
        }
        free(line);
    }
}

TEST(a_new_option_is_repeated_without_being_listed_again)
{
    bool flag = false;
    int64_t time_ns = 0;
    const char *unused = NULL;
    struct text_list texts = {0};
    struct options *options = options_create(&(struct command_help){"try"});
    options_flag(options, "flag", &flag, "");
    options_duration(options, "time", &time_ns, "");
    options_text(options, "unused", "X", &unused, "");
    options_texts(options, "text", "X", &texts, "");
    char words[][16] = {"try", "--text=it's", "--time", "90s", "--text=$b", "--flag", "--flag"};
    char *argv[COUNT_OF(words) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        argv[i] = words[i];
    }
    assert_true(options_parse(options, COUNT_OF(words), argv, &(enum status){0}));
    struct buffer line = {0};
    options_append_given(options, &line);
    struct program shell = program_run("printf '%%s|' %s", line.data);
    assert_string_equal(shell.out, "--flag|--time|90s|--text|it's|--text|$b|");
    program_free(&shell);
    buffer_free(&line);
    text_list_free(&texts);
    options_destroy(options);
}

/* Runs `command`, which must fail, and then the repeat command of its first failure. */
static void assert_repeats(const char *command, const char *expected)
{
    const char *path = scratch_path("result.json");
    struct program first = program_run("cd %s; %s --json %s", scratch_path(""), command, path);
    assert_status(&first, STATUS_FAILED);
    cJSON *root = must_read_json(path);
    const cJSON *check = json_at(root, "checks")->child;
    while (json_get(json_get(check, "evidence"), "repeat") == NULL) {
        check = check->next;
        assert_non_null(check);
    }
    const char *repeat = json_at(check, "evidence.repeat")->valuestring;
    assert_string_equal(repeat, expected);
    struct program again = program_run("cd %s; WEIR_API_KEY=any; %s", scratch_path(""), repeat);
    assert_status(&again, STATUS_FAILED);
    program_free(&again);
    cJSON_Delete(root);
    program_free(&first);
}

TEST(the_repeat_command_fails_again_and_holds_no_secret)
{
    assert_repeats("weir check --demo --fault wrong-content-type --only stream/framing --skip api/ "
                   "--wait-ready 1m --max-streams=4 --api-key sk-secret --header 'X-Team: secret' "
                   "--extra-body '{\"user\": \"a b\", \"token\": \"secret\"}'",
                   "weir check --demo --max-streams 4 --fault wrong-content-type --api-key "
                   "\"$WEIR_API_KEY\" --header 'X-Team: ...' --extra-body "
                   "'{\"user\":\"a b\",\"token\":\"[redacted]\"}' --only stream/framing");
    scratch_file("no done.sse", "data: {\"id\":\"a\",\"object\":\"text_completion\",\"choices\":[{"
                                "\"index\":0,\"text\":\"a\",\"finish_reason\":\"stop\"}]}\n\n");
    assert_repeats("weir lint 'no done.sse' --strict --api completions",
                   "weir lint 'no done.sse' --api completions --strict");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(help_gives_the_defaults_of_the_table),
        cmocka_unit_test(the_defaults_that_help_words_itself_are_true),
        cmocka_unit_test(help_is_compact_and_names_every_dialect),
        cmocka_unit_test(a_new_option_is_repeated_without_being_listed_again),
        cmocka_unit_test(the_repeat_command_fails_again_and_holds_no_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
