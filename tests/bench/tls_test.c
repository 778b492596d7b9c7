/* TLS and HTTP/2, through a real nginx in front of the simulator. */
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "tests/bench/benching.h"

#include <arpa/inet.h>
#include <signal.h>
#include <unistd.h>

#define SBIN "PATH=$PATH:/usr/sbin; "

enum {
    PAUSES = 3
};

static int free_port(void)
{
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    close(listener);
    return ntohs(address.sin_port);
}

static struct program start_nginx(int port, int cleartext_port, int old_port, const char *upstream)
{
    char *configuration = text_format(
        "daemon off; master_process off; pid nginx.pid; error_log stderr notice; events {}\n"
        "http { client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;\n"
        "  uwsgi_temp_path .; scgi_temp_path .;\n"
        "  log_format protocol '$request_method $server_protocol'; access_log requests protocol;\n"
        "  server { listen 127.0.0.1:%d ssl http2; listen 127.0.0.1:%d http2;\n"
        "    listen 127.0.0.1:%d ssl;\n"
        "    ssl_certificate certificate.pem; ssl_certificate_key key.pem;\n"
        "    location / { proxy_pass %s; proxy_http_version 1.1; proxy_buffering off; } } }\n",
        port, cleartext_port, old_port, upstream);
    scratch_file("nginx.conf", configuration);
    free(configuration);
    return program_start(SBIN
                         "cd %s; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
                         "-nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 "
                         "-keyout key.pem -out certificate.pem && echo certified >&2 && "
                         "exec nginx -e stderr -p . -c nginx.conf",
                         scratch_path(""));
}

TEST(streams_survive_tls_and_http2)
{

    struct test_server server = test_server_start(QUICK_SERVER);
    int port = free_port();
    int cleartext_port = free_port();
    int old_port = free_port(); /* has no HTTP/2 */
    const struct {
        const char *scheme;
        int port;
        const char *option;
        const char *logged;
    } routes[] = {
        {"https", port, "", "POST HTTP/1.1"},
        {"https", port, "--http2", "POST HTTP/2.0"},
        {"http", cleartext_port, "--http2", "POST HTTP/2.0"},
    };
    struct program nginx = start_nginx(port, cleartext_port, old_port, server.url);
    free(program_await(&nginx, "certified"));
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        scratch_file("requests", "");
        struct benching run = benching_start(
            "exec weir bench %s://127.0.0.1:%d --wait-ready 30s --cacert %s %s "
            "--concurrency 70 --requests 210 --cancel 20%% --output-tokens 40",
            routes[i].scheme, routes[i].port, scratch_path("certificate.pem"), routes[i].option);
        /* A reader that falls behind must still get the end of every stream. */
        free(program_await(&run.program, "70 streams"));
        for (int pause = 0; pause < PAUSES; pause++) {
            kill(run.program.process, SIGSTOP);
            clock_sleep_until(clock_now_ns() + 100 * NS_PER_MS);
            kill(run.program.process, SIGCONT);
            clock_sleep_until(clock_now_ns() + 20 * NS_PER_MS);
        }
        benching_wait(&run);
        assert_no_failure(&run);
        assert_int_equal(result_number(&run, "requests.sent"), 210);
        assert_true(result_number(&run, "requests.ok") > 140);
        assert_int_equal(result_number(&run, "tokens.output"),
                         40 * result_number(&run, "requests.ok"));
        char *requests = must_read(scratch_path("requests"));
        assert_contains(requests, routes[i].logged);
        free(requests);
        benching_free(&run);
    }
    struct program distrustful = program_run("weir bench https://127.0.0.1:%d", port);
    assert_status(&distrustful, STATUS_NO_VERDICT);
    assert_contains(distrustful.err, "--cacert");
    program_free(&distrustful);
    struct program downgraded = program_run("weir bench https://127.0.0.1:%d --http2 --cacert %s",
                                            old_port, scratch_path("certificate.pem"));
    assert_status(&downgraded, STATUS_USAGE);
    assert_contains(downgraded.err, "answers in HTTP/1.1");
    program_free(&downgraded);
    kill(nginx.process, SIGTERM);
    program_wait(&nginx);
    program_free(&nginx);
    test_server_stop(&server);
}

int main(void)
{
    struct program found = program_run(SBIN "command -v nginx && command -v openssl");
    int missing = found.status;
    program_free(&found);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_survive_tls_and_http2),
    };
    return missing ? TEST_SKIPPED : cmocka_run_group_tests(tests, NULL, NULL);
}
