#include "tests/support/scripted_server.h"

#include "lib/base/clock.h"
#include "tests/support/chunks.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define HEAD(type) "HTTP/1.1 %d -\r\nConnection: close\r\nContent-Type: " type "\r\n\r\n"
#define USAGE "\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":%d,\"total_tokens\":%d}"
#define TOKEN_NS (2 * NS_PER_MS)

enum {
    UNCAPPED_TOKENS = 30
};

struct connection {
    int socket;
    server_script script;
};

bool exchange_send(const struct exchange *exchange, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    bool sent = send(exchange->socket, text.data, text.length, MSG_NOSIGNAL) > 0;
    buffer_free(&text);
    return sent;
}

void exchange_refuse(const struct exchange *exchange, int status, const char *message)
{
    struct buffer quoted = {0};
    json_write_string(&quoted, message, strlen(message));
    exchange_send(exchange, HEAD("application/json") "{\"error\":{\"message\":%s}}", status,
                  quoted.data);
    buffer_free(&quoted);
}

static void append_token(struct buffer *text, const char *token, int position)
{
    if (token != NULL) {
        buffer_append_text(text, token);
    } else {
        buffer_printf(text, " w%d", position);
    }
}

void exchange_answer(const struct exchange *exchange, const char *token)
{
    int cap = (int)json_get_integer(exchange->body, "max_completion_tokens", UNCAPPED_TOKENS);
    int tokens = (int)json_get_integer(exchange->body, "max_tokens", cap);
    int prompt = 1;
    for (const char *at = exchange->text; *at != '\0'; at++) {
        prompt += *at == ' ';
    }
    struct buffer text = {0};
    if (json_get_bool(exchange->body, "stream", false)) {
        bool open = exchange_send(exchange, HEAD("text/event-stream"), 200);
        for (int i = 0; open && i < tokens; i++) {
            clock_sleep_until(clock_now_ns() + TOKEN_NS);
            append_token(&text, token, i);
            open = exchange_send(exchange, TEXT("%s"), buffer_text(&text));
            buffer_free(&text);
        }
        exchange_send(exchange, FINISH("length") CHUNK("\"choices\":[]," USAGE) DONE, prompt,
                      tokens, prompt + tokens);
        return;
    }
    for (int i = 0; i < tokens; i++) {
        append_token(&text, token, i);
    }
    clock_sleep_until(clock_now_ns() + tokens * TOKEN_NS);
    exchange_send(exchange,
                  HEAD("application/json") "{\"id\":\"a\",\"object\":\"chat.completion\","
                                           "\"choices\":[{\"index\":0,\"finish_reason\":\"length\","
                                           "\"message\":{\"content\":\"%s\"}}]," USAGE "}",
                  200, buffer_text(&text), prompt, tokens, prompt + tokens);
    buffer_free(&text);
}

static void *converse(void *argument)
{
    static atomic_int posts;
    struct connection *connection = argument;
    FILE *input = fdopen(connection->socket, "r");
    struct buffer head = {0};
    char line[4096];
    while (fgets(line, sizeof line, input) != NULL && line[0] != '\r') {
        buffer_append_text(&head, line);
    }
    const char *framing = strstr(buffer_text(&head), "Content-Length:");
    size_t length = framing != NULL ? strtoul(strchr(framing, ':') + 1, NULL, 10) : 0;
    char *text = MEMORY_NEW(char, length + 1);
    cJSON *body = json_parse(text, fread(text, 1, length, input), &(struct error){0});
    struct exchange exchange = {connection->socket, 0, buffer_text(&head), text, body};
    if (text_starts_with(exchange.head, "POST")) {
        exchange.number = ++posts;
        connection->script(&exchange);
    } else if (strstr(exchange.head, "/v1/models") != NULL) {
        exchange_send(&exchange, HEAD("application/json") "{\"data\":[{\"id\":\"m\"}]}", 200);
    } else {
        exchange_refuse(&exchange, 404, "no such path");
    }
    fclose(input);
    cJSON_Delete(body);
    free(text);
    buffer_free(&head);
    free(connection);
    return NULL;
}

static _Noreturn void serve(int listener, server_script script)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        struct connection *connection = MEMORY_NEW(struct connection, 1);
        *connection = (struct connection){accept(listener, NULL, NULL), script};
        setsockopt(connection->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        pthread_t thread;
        if (connection->socket < 0 || pthread_create(&thread, NULL, converse, connection) != 0) {
            _exit(EXIT_FAILURE);
        }
        pthread_detach(thread);
    }
}

struct scripted_server scripted_server_start(server_script script)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(listener, SOMAXCONN), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    struct scripted_server server = {fork()};
    assert_true(server.process >= 0);
    if (server.process == 0) {
        serve(listener, script);
    }
    close(listener);
    snprintf(server.url, sizeof server.url, "http://127.0.0.1:%d", ntohs(address.sin_port));
    return server;
}

void scripted_server_stop(struct scripted_server *server)
{
    kill(server->process, SIGKILL);
    waitpid(server->process, NULL, 0);
}
