/* No output is stale, lost, or written over an input. */
#include "tests/support/chunks.h"
#include "tests/support/program.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define NOBODY "127.0.0.1:1"

/* Runs `command` in a new folder that holds a.sse, its result r.json, and old.xml. Then `test`, a
 * shell condition, must hold. */
static void assert_leaves(const char *command, int status, const char *test)
{
    const char *stream = scratch_file("a.sse", TEXT("a") END);
    struct program program =
        program_run("cd $(mktemp -dp %s); cp %s .; weir lint a.sse --json r.json >/dev/null; "
                    "echo old >old.xml; %s; status=$?; %s && exit $status; ls -l; exit 99",
                    scratch_path(""), stream, command, test);
    if (program.status != status) {
        print_error("in: %s\n", command);
    }
    assert_status(&program, status);
    program_free(&program);
}

TEST(a_run_without_a_result_leaves_no_old_one)
{
    static const struct {
        const char *command;
        int status;
    } cases[] = {
        {"weir check " NOBODY " --junit old.xml", 3},
        {"weir bench " NOBODY " --records old.xml", 3},
        {"weir plan " NOBODY " --slo ttft:1s --junit old.xml", 3},
        {"weir bench " NOBODY " --dataset missing --junit old.xml", 2},
        {"weir lint missing --junit old.xml", 2},
        {"weir report a.sse --junit old.xml", 2},
        {"weir compare r.json missing --junit old.xml", 2},
        {"ln -s old.xml link; weir lint missing --junit link", 2},
        {"weir check " NOBODY " --wait-ready 1m --junit old.xml 2>log & "
         "until grep -q waiting log; do sleep .02; done; kill -9 $!; wait $!",
         128 + SIGKILL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_leaves(cases[i].command, cases[i].status,
                      "[[ ! -e old.xml ]] && grep -qx old old.xml.weir-old");
    }
}

TEST(a_usage_mistake_touches_nothing)
{
    static const char *const commands[] = {
        "weir check --junit old.xml",
        "weir check " NOBODY " --only nonsense --junit old.xml",
        "weir check --demo --fault nonsense --junit old.xml",
        "weir lint a.sse --junit old.xml --html no/such",
        "weir bench " NOBODY " --speed 2 --junit old.xml",
        "weir plan " NOBODY " --junit old.xml",
        "weir lint a.sse a.sse --junit old.xml",
        "weir report r.json r.json --json old.xml",
        "weir compare r.json r.json --metrics nonsense --junit old.xml",
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        assert_leaves(commands[i], 2, "grep -qx old old.xml && [[ ! -e old.xml.weir-old ]]");
    }
}

TEST(the_next_result_keeps_links_and_modes_and_clears_up)
{
    assert_leaves("chmod 600 old.xml; ln -s old.xml link; weir lint missing --junit link; "
                  "weir lint a.sse --junit link",
                  0,
                  "[[ -L link && $(stat -c %a old.xml) == 600 && ! -e old.xml.weir-old ]] && "
                  "grep -q testcase old.xml");
}

TEST(no_output_falls_on_an_input_or_another_output)
{
    static const char *const commands[] = {
        "weir lint a.sse --json a.sse",
        "weir lint --json a.sse <a.sse",
        "weir lint a.sse >>a.sse",
        "ln -s a.sse link; weir lint a.sse --html link",
        "ln a.sse link; weir lint link --html a.sse",
        "ln -s . here; weir compare r.json r.json --json here/r.json",
        "weir report . --json r.json",
        "cp r.json old.xml.weir-old; weir report old.xml.weir-old --junit old.xml",
        "weir check " NOBODY " --cacert a.sse --json a.sse",
        "weir bench " NOBODY " --dataset a.sse --records a.sse",
        "weir plan " NOBODY " --slo ttft:1s --tokenizer r.json --json r.json",
        "weir bench " NOBODY " --json new --records new",
        "weir lint a.sse --json new --html ./new",
        "ln -s new link; weir lint a.sse --json new --html link",
        "weir lint a.sse --json - --html /dev/stdout",
        "weir lint a.sse --json log >log",
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        assert_leaves(commands[i], 2,
                      "cmp a.sse ../a.sse && weir report r.json >/dev/null && [[ ! -e new ]]");
    }
    assert_leaves("weir lint a.sse --json /dev/null --html /dev/null --junit - >log 2>&1", 0,
                  "grep -q testcase log");
}

/* The terminal is the program's own, so closing it sends SIGHUP and fails every later write. */
static void close_terminal_on(const char *command, const char *begun, int status,
                              const char *summary)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    assert_true(terminal >= 0 && unlockpt(terminal) == 0);
    struct program program =
        program_start("exec setsid -c env --default-signal=HUP %s --json %s <>%s >&0", command,
                      scratch_path("hangup.json"), ptsname(terminal));
    free(program_await(&program, begun));
    close(terminal);
    program_wait(&program);
    assert_status(&program, status);
    char *result = must_read(scratch_path("hangup.json"));
    assert_contains(result, summary);
    free(result);
    program_free(&program);
}

TEST(a_closed_terminal_saves_the_run_and_nohup_lets_it_finish)
{
    close_terminal_on("weir bench --demo --duration 5m", "8 streams", 3, "interrupted");
    close_terminal_on("weir check --demo --soak 5m --only disconnect/soak", "Checking", 3,
                      "interrupted");
    close_terminal_on("env --ignore-signal=HUP weir check --demo --only api/stop", "Checking", 0,
                      "Every check passed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_without_a_result_leaves_no_old_one),
        cmocka_unit_test(a_usage_mistake_touches_nothing),
        cmocka_unit_test(the_next_result_keeps_links_and_modes_and_clears_up),
        cmocka_unit_test(no_output_falls_on_an_input_or_another_output),
        cmocka_unit_test(a_closed_terminal_saves_the_run_and_nohup_lets_it_finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
