/* Weir's own trouble is never put down to the target. */
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "tests/conformance/trials.h"
#include "tests/support/chunks.h"
#include "tests/support/scripted_server.h"

#include <signal.h>
#include <sys/socket.h>

TEST(few_descriptors_never_fail_the_target)
{
    struct test_server server = test_server_start("--quiet");
    /* The second has had most of what its limit allows taken by its parent. */
    static const struct {
        const char *setting;
        int status;
        const char *message;
    } limits[] = {
        {"ulimit -n 40", 3, "allows only 8 requests together"},
        {"ulimit -n 100; for i in {1..75}; do exec {taken}</dev/null; done", 3, "descriptors"},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct program check = program_run("%s; weir check %s --only hang/concurrent,overload/",
                                           limits[i].setting, server.url);
        assert_status(&check, limits[i].status);
        assert_contains(check.out, limits[i].message);
        program_free(&check);
    }
    struct program lone =
        program_run("ulimit -n 64; weir check %s --only hang/streamed", server.url);
    assert_status(&lone, 0);
    program_free(&lone);
    test_server_stop(&server);
}

/* A hundred megabytes of the start of a reply, which is legal so far. */
static void flood_in_company(const struct exchange *exchange)
{
    if (exchange->number < 10 || json_get_bool(exchange->body, "stream", false)) {
        exchange_answer(exchange, NULL);
        return;
    }
    bool open = exchange_send(exchange, "HTTP/1.1 200 OK\r\n\r\n{");
    for (int i = 0; open && i < 100; i++) {
        open = exchange_send(exchange, "%*s", (int)MIB, "");
    }
}

TEST(a_lack_of_memory_ends_the_run_with_a_result)
{
#ifdef __SANITIZE_ADDRESS__
    skip(); /* its shadow memory does not fit under any limit on addresses */
#endif
    struct scripted_server server = scripted_server_start(flood_in_company);
    struct program check =
        program_run("ulimit -v 300000; weir check %s --only hang/concurrent --json -", server.url);
    assert_true(all_say(&check, "skip", "memory budget"));
    assert_status(&check, 3);
    program_free(&check);
    scripted_server_stop(&server);
}

/* Once, it stops the weir that the test started, and cuts off its stream, as a server may when a
 * client stays away. */
static void cut_off_after_the_pause(const struct exchange *exchange)
{
    if (json_get(exchange->body, "early_stopping") == NULL || remove(getenv("PAUSE_WANTED")) != 0) {
        exchange_answer(exchange, NULL);
        return;
    }
    exchange_send(exchange, "HTTP/1.1 200 OK\r\n\r\n" TEXT(" a"));
    char *client = must_read(getenv("PAUSE_CLIENT"));
    pid_t process = (pid_t)strtol(client, NULL, 10);
    free(client);
    kill(process, SIGSTOP);
    shutdown(exchange->socket, SHUT_RDWR);
    clock_sleep_until(clock_now_ns() + 3500 * NS_PER_MS);
    kill(process, SIGCONT);
}

TEST(a_check_during_which_weir_was_paused_is_run_again)
{
    setenv("PAUSE_WANTED", scratch_file("wanted", ""), 1);
    setenv("PAUSE_CLIENT", scratch_path("client"), 1);
    struct scripted_server server = scripted_server_start(cut_off_after_the_pause);
    struct program check = program_run(
        "echo $$ >$PAUSE_CLIENT; exec weir check %s --only hang/uncapped --json -", server.url);
    assert_false(file_exists(scratch_path("wanted")));
    assert_true(all_say(&check, "pass", "ended after 30 tokens"));
    assert_status(&check, 0);
    program_free(&check);
    scripted_server_stop(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lack_of_memory_ends_the_run_with_a_result),
        cmocka_unit_test(few_descriptors_never_fail_the_target),
        cmocka_unit_test(a_check_during_which_weir_was_paused_is_run_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
