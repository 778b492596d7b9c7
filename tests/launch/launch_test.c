/* Servers that Weir starts: that they are reached, quoted, restarted, and never left behind. */
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/launch/launch.h"
#include "tests/support/program.h"

#include <signal.h>
#include <string.h>

#define SERVE WEIR_PROGRAM " serve --quiet --port {port}"
#define PATIENCE_NS (60 * NS_PER_S)
#define TINY_BENCH "bench --requests 2 --output-tokens 2 --warmup 0"

/* Beside the server: a child that ignores SIGTERM, and an orphan in a session of its own that does
 * too. Each adds its id to the file, and the server waits for that. */
static char *unruly_server(const char *ids_path)
{
    const char *stray = scratch_file("stray", "trap '' TERM; echo $$ >>\"$1\"; exec sleep 300\n");
    return text_format("echo $$ >%2$s; sh %1$s %2$s & (setsid sh %1$s %2$s &); "
                       "until [ $(wc -l <%2$s) = 3 ]; do sleep 0.01; done; exec " SERVE,
                       stray, ids_path);
}

static int count_running(const char *ids_path)
{
    char *text = must_read(ids_path);
    struct text_list ids = {0};
    text_list_split(&ids, text, '\n');
    assert_int_equal(ids.count, 3);
    int running = 0;
    for (size_t i = 0; i < ids.count; i++) {
        running += kill((pid_t)strtol(ids.items[i], NULL, 10), 0) == 0;
    }
    text_list_free(&ids);
    free(text);
    return running;
}

TEST(nothing_is_left_however_weir_ends)
{
    static const int signals[] = {SIGINT, SIGHUP, SIGTERM, SIGKILL};
    struct program runs[COUNT_OF(signals)];
    const char *paths[COUNT_OF(signals)];
    char *commands[COUNT_OF(signals)];
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        paths[i] = scratch_path(sigabbrev_np(signals[i]));
        commands[i] = unruly_server(paths[i]);
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        runs[i] = program_start("exec weir check --only disconnect/soak --soak 5m --launch '%s'",
                                commands[i]);
        free(commands[i]);
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        free(program_await(&runs[i], "Checking"));
        assert_int_equal(count_running(paths[i]), 3);
        kill(runs[i].process, signals[i]);
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        program_wait(&runs[i]);
        assert_status(&runs[i], signals[i] == SIGKILL ? 128 + SIGKILL : 3);
        /* Only when it is killed does Weir go first. */
        int64_t deadline_ns = clock_now_ns() + (signals[i] == SIGKILL ? PATIENCE_NS : 0);
        while (count_running(paths[i]) > 0 && clock_now_ns() < deadline_ns) {
            clock_sleep_until(clock_now_ns() + 10 * NS_PER_MS);
        }
        assert_int_equal(count_running(paths[i]), 0);
        program_free(&runs[i]);
    }
}

struct started {
    struct launch *launch;
    struct target target;
};

static struct started start(const char *command)
{
    struct error error;
    struct started started = {launch_create(command, PATIENCE_NS, &error)};
    assert_non_null(started.launch);
    char *url = launch_expand(started.launch, "127.0.0.1:{port}");
    assert_true(target_set_url(&started.target, url, &error));
    free(url);
    assert_int_equal(launch_start(started.launch, &started.target, &error), STATUS_PASSED);
    return started;
}

static void finish(struct started *started)
{
    launch_destroy(started->launch);
    target_free(&started->target);
}

static int post(const struct started *started, const char *members)
{
    struct program curl = program_run("curl -fs --noproxy '*' %s/completions "
                                      "-d '{\"prompt\":\"a\",\"max_tokens\":1%s}'",
                                      started->target.base, members);
    program_free(&curl);
    return curl.status;
}

TEST(a_crash_is_quoted_and_the_server_starts_again_on_its_port)
{
    struct started started = start("echo before; " SERVE " --fault option-crashes");
    struct started other = start(SERVE " &"); /* whose shell exits with 0 at once */
    assert_int_equal(launch_exit_code(started.launch), -1);
    uint64_t mark = launch_mark(started.launch);
    assert_int_not_equal(post(&started, ",\"top_k\":1"), 0);
    for (int64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
         launch_exit_code(started.launch) < 0 && clock_now_ns() < deadline_ns;) {
        clock_sleep_until(clock_now_ns() + NS_PER_MS);
    }
    char *output = launch_output(started.launch, mark);
    assert_contains(output, "dying on purpose");
    assert_contains(output, "[the server was killed by SIGKILL]");
    assert_lacks(output, "before");
    free(output);

    assert_int_equal(launch_start(started.launch, &started.target, &(struct error){0}),
                     STATUS_PASSED);
    assert_int_equal(post(&started, ""), 0);
    output = launch_output(started.launch, 0);
    assert_true(text_starts_with(output, "before\n"));
    assert_lacks(output, "dying");
    free(output);
    finish(&started);
    assert_int_equal(launch_exit_code(other.launch), -1);
    assert_int_equal(post(&other, ""), 0);
    finish(&other);
}

TEST(only_the_end_of_a_flood_is_kept)
{
    struct started started =
        start("echo lost error; seq 1999000; echo PANIC; seq 1999001 2000000; printf "
              "'1%%\\r\\033[1;32m100%%\\033[0m\\r\\n\\n\\377%01000d\\n' 7; " SERVE);
    char *output = launch_output(started.launch, 0);
    assert_contains(output, "\n1999999\n2000000\n100%\n\xEF\xBF\xBD"
                            "000");
    assert_true(text_starts_with(output, "PANIC\n...\n1999"));
    assert_contains(output, "000...\n");
    assert_true(strlen(output) < 2000);
    free(output);
    finish(&started);
}

TEST(a_server_that_never_starts_says_why_without_its_secrets)
{
    static const struct {
        const char *options;
        int status;
        const char *message;
    } cases[] = {
        {"--launch 'weir serve'", 2, "write {port}"},
        {"--launch 'no-such-server {port}'", 2, "not found"},
        {"--launch 'weir serve --port {port}' --demo", 2, "not both"},
        {"--launch 'weir serve --port {port}' localhost:1", 2, "each URL and each --launch"},
        {"--launch 'sleep 300 # {port}' --wait-ready 100ms", 3, "not ready on port"},
        {"--launch 'echo out of memory {port}; exit 9'", 3, "exited with 9 before it was ready"},
        {"--launch 'kill -ABRT $$ # {port}'", 3, "was killed by SIGABRT"},
        {"--api-key hidden-one --launch 'A_TOKEN=hidden-two; echo $A_TOKEN $MY_PASSWORD "
         "--max-tokens 123456789 --admin-key \"hidden three\" hidden-one {port}'",
         3, "[redacted] [redacted] --max-tokens 123456789 --admin-key [redacted] [redacted]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program run =
            program_run("ulimit -c 0; MY_PASSWORD=hidden-four weir check %s", cases[i].options);
        assert_status(&run, cases[i].status);
        assert_contains(run.err, cases[i].message);
        assert_lacks(run.err, "hidden");
        program_free(&run);
    }
}

TEST(a_url_with_the_port_says_where_the_server_is_reached)
{
    struct program run =
        program_run("weir check 'localhost:{port}/v1/completions' --only hang/plain "
                    "--json - --launch 'weir serve --port {port}'");
    assert_status(&run, 0);
    cJSON *result = must_parse(run.out);
    assert_string_equal(json_at(result, "target.api")->valuestring, "completions");
    assert_string_equal(json_at(result, "settings.command")->valuestring,
                        "weir check 'localhost:{port}/v1/completions' --launch 'weir serve --port "
                        "{port}'");
    cJSON_Delete(result);
    program_free(&run);
}

TEST(bench_launches_each_server_and_a_dry_run_none)
{
    const char *log = scratch_file("ports", "");
    char *option = text_format("--launch 'echo {port} >>%s; exec " SERVE "'", log);
    struct program dry = program_run("weir " TINY_BENCH " --dry-run %s", option);
    struct program run = program_run("weir " TINY_BENCH " %s %s --json -", option, option);
    assert_status(&dry, 0);
    cJSON *result = must_parse(run.out);
    assert_int_equal(json_at(result, "requests.ok")->valueint, 2);
    char *text = must_read(log);
    struct text_list ports = {0};
    text_list_split(&ports, text, '\n');
    assert_int_equal(ports.count, 2);
    assert_string_not_equal(ports.items[0], ports.items[1]);
    text_list_free(&ports);
    cJSON_Delete(result);
    free(text);
    free(option);
    program_free(&dry);
    program_free(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_left_however_weir_ends),
        cmocka_unit_test(a_crash_is_quoted_and_the_server_starts_again_on_its_port),
        cmocka_unit_test(only_the_end_of_a_flood_is_kept),
        cmocka_unit_test(a_server_that_never_starts_says_why_without_its_secrets),
        cmocka_unit_test(a_url_with_the_port_says_where_the_server_is_reached),
        cmocka_unit_test(bench_launches_each_server_and_a_dry_run_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
