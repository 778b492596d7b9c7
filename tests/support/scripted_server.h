/* A server whose every answer a test writes, for what no fault of `weir serve` does. It is a child
 * process with a thread for each connection, and closes each after one request. */
#ifndef WEIR_TESTS_SCRIPTED_SERVER_H
#define WEIR_TESTS_SCRIPTED_SERVER_H

#include "tests/support/testing.h"

#include <sys/types.h>

struct exchange {
    int socket;
    int number;       /* among the POSTs, from 1 */
    const char *head; /* the request line and headers */
    const char *text; /* of the body */
    const cJSON *body;
};

/* Answers a POST. A GET of /v1/models lists one model, and any other gets 404. */
typedef void (*server_script)(const struct exchange *exchange);

struct scripted_server {
    pid_t process;
    char url[32]; /* "http://127.0.0.1:PORT" */
};

struct scripted_server scripted_server_start(server_script script);
void scripted_server_stop(struct scripted_server *server);

/* False once the client has gone. */
PRINTF_LIKE(2, 3) bool exchange_send(const struct exchange *exchange, const char *format, ...);
void exchange_refuse(const struct exchange *exchange, int status, const char *message);

/* A sound chat answer, streamed if that was asked for, that repeats `token` up to the cap. A NULL
 * token is a different word each time. */
void exchange_answer(const struct exchange *exchange, const char *token);

#endif
