/* Gateway mode against real nginx: a good configuration passes every check, and each bad one fails
 * the check that names its directive. */
#include "conformance/checks/check.h"
#include "tests/conformance/trials.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#define WITH_SBIN "PATH=$PATH:/usr/sbin; "
#define GOOD "proxy_http_version 1.1; proxy_buffering off; proxy_next_upstream off;"

static const struct {
    const char *fault; /* NULL for a good one */
    const char *directives;
    const char *api;
} configurations[] = {
    {NULL, GOOD, "chat"},
    {NULL, GOOD, "completions"},
    {NULL, GOOD, "responses"},
    {NULL, GOOD, "messages"},
    {NULL, GOOD, "triton --model weir-upstream"},
    {"sub_filter", GOOD "sub_filter_types *; sub_filter_once off; sub_filter 'data:' 'data: ';",
     "chat"},
    {"proxy_buffering", "proxy_buffering on;", "chat"},
    {"proxy_ignore_client_abort", GOOD "proxy_ignore_client_abort on;", "chat"},
    {"proxy_read_timeout", GOOD "proxy_read_timeout 2s;", "chat"},
    {"proxy_intercept_errors", GOOD "proxy_intercept_errors on; error_page 500 502 = /fine;",
     "chat"},
    {"proxy_next_upstream", "proxy_buffering off; proxy_next_upstream error non_idempotent;",
     "chat"},
    {"sub_filter", GOOD "sub_filter_types *; sub_filter_once off; sub_filter 'ends' 'end';",
     "responses"},
    {"sub_filter", GOOD "sub_filter_types *; sub_filter_once off; sub_filter 'ends' 'end';",
     "messages"},
    {"proxy_intercept_errors", GOOD "proxy_intercept_errors on; error_page 500 502 = /fine;",
     "responses"},
    {"proxy_ignore_client_abort", GOOD "proxy_ignore_client_abort on;", "messages"},
};

struct gateway {
    int sockets[2];
    struct program nginx;
    struct program check;
};

/* The socket stays bound, and does not listen, so that the port goes to nobody else meanwhile. */
static int reserve_port(int *held)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int on = 1;
    *held = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(*held, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    assert_int_equal(bind(*held, (struct sockaddr *)&address, length), 0);
    assert_int_equal(getsockname(*held, (struct sockaddr *)&address, &length), 0);
    return ntohs(address.sin_port);
}

static const char *check_that_fails_on(const char *fault)
{
    enum rule_id rule = 0;
    while (rule < RULE_COUNT && !text_equal(rules[rule].fails_on, fault)) {
        rule++;
    }
    assert_true(rule < RULE_COUNT);
    return rules[rule].id;
}

static struct gateway start_gateway(size_t index)
{
    struct gateway gateway;
    int port = reserve_port(&gateway.sockets[0]);
    int upstream_port = reserve_port(&gateway.sockets[1]);
    char *name = text_format("nginx-%zu", index);
    const char *folder = scratch_path(name);
    char *configuration = text_format(
        "daemon off; master_process off; pid pid; events {} http { access_log off;"
        "client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;"
        "scgi_temp_path t;"
        "upstream weir { server 127.0.0.1:%d max_fails=0; server 127.0.0.1:%d max_fails=0; }"
        "server { listen 127.0.0.1:%d; location = /fine { return 200 '{}'; }"
        "location / { proxy_pass http://weir; %s } } }",
        upstream_port, upstream_port, port, configurations[index].directives);
    char *file_name = text_format("%s.conf", name);
    gateway.nginx = program_start(WITH_SBIN "mkdir %s && exec nginx -e stderr -p %s -c %s", folder,
                                  folder, scratch_file(file_name, configuration));
    const char *fault = configurations[index].fault;
    gateway.check =
        program_start("exec weir check 127.0.0.1:%d --upstream-port %d --api %s --only %s "
                      "--silence 4s --explore 3s "
                      "--wait-ready 30s --json -",
                      port, upstream_port, configurations[index].api,
                      fault != NULL ? check_that_fails_on(fault)
                                    : "gateway/,explore/survives,explore/replies,explore/twins");
    free(file_name);
    free(configuration);
    free(name);
    return gateway;
}

TEST(each_configuration_gets_its_verdict)
{
    struct gateway gateways[COUNT_OF(configurations)];
    for (size_t index = 0; index < COUNT_OF(configurations); index++) {
        gateways[index] = start_gateway(index);
    }
    for (size_t index = 0; index < COUNT_OF(configurations); index++) {
        struct gateway *gateway = &gateways[index];
        bool is_good = configurations[index].fault == NULL;
        program_wait(&gateway->check);
        kill(gateway->nginx.process, SIGTERM);
        program_wait(&gateway->nginx);
        assert_status(&gateway->check, is_good ? 0 : 1);
        assert_lacks(gateway->check.out, "\"verdict\": \"inconclusive\"");
        assert_lacks(gateway->check.out, "\"verdict\": \"skip\"");
        assert_lacks(gateway->check.out, "\"verdict\": \"warn\"");
        program_free(&gateway->check);
        program_free(&gateway->nginx);
        close(gateway->sockets[0]);
        close(gateway->sockets[1]);
    }
}

TEST(every_gateway_check_has_a_configuration)
{
    for (const struct check *check = gateway_checks; check->stimulus != NULL; check++) {
        size_t index = 0;
        while (index < COUNT_OF(configurations) &&
               !text_equal(configurations[index].fault, rules[check->rule].fails_on)) {
            index++;
        }
        assert_true(index < COUNT_OF(configurations));
    }
}

TEST(a_target_that_is_no_gateway_to_us_gives_no_verdict)
{
    int held = -1;
    struct test_server server = test_server_start("--quiet");
    struct program program = program_run("weir check %s --upstream-port %d --only gateway/bytes",
                                         server.url, reserve_port(&held));
    assert_status(&program, 3);
    assert_contains(program.out, "never reached");
    program_free(&program);
    program = program_run("weir check %s --upstream-port %d", server.url, server.port);
    assert_status(&program, 2);
    assert_contains(program.err, "cannot listen");
    program_free(&program);
    test_server_stop(&server);
    close(held);
}

int main(void)
{
    struct program found = program_run(WITH_SBIN "command -v nginx");
    bool has_nginx = found.status == 0;
    program_free(&found);
    if (!has_nginx) {
        print_message("nginx is not installed\n");
        return TEST_SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_configuration_gets_its_verdict),
        cmocka_unit_test(every_gateway_check_has_a_configuration),
        cmocka_unit_test(a_target_that_is_no_gateway_to_us_gives_no_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
