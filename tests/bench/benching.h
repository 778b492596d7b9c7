/* Runs weir bench or weir plan as a user would, and reads what it wrote. */
#ifndef WEIR_TESTS_BENCH_BENCHING_H
#define WEIR_TESTS_BENCH_BENCHING_H

#include "tests/support/program.h"
#include "tests/support/scripted_server.h"

/* Options that keep a simulator, and the requests to it, quick. */
#define QUICK_SERVER "--quiet --ttft 4ms --itl 1ms"
#define SHORT_ANSWERS "--output-tokens 8"

#define STREAM_HEAD \
    "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/event-stream\r\n\r\n"

struct benching {
    struct program program;
    cJSON *result;
    cJSON *records; /* an array; NULL for plan */
};

/* `format` is a shell command that ends with weir bench's or weir plan's options. */
PRINTF_LIKE(1, 2) struct benching benching_start(const char *format, ...);
void benching_wait(struct benching *benching);
PRINTF_LIKE(1, 2) struct benching benching_run(const char *format, ...);
void benching_free(struct benching *benching);

/* Exit 0; or 3, when nothing was wrong but that this machine was too busy to time things. The tests
 * that demand 0 are the quiet ones. */
void assert_no_failure(const struct benching *benching);

/* Runs `command`, such as "weir bench", against a server that lives only for it. */
struct benching benching_against(server_script script, const char *command, const char *options);

double result_number(const struct benching *benching, const char *path);

/* For a script: the cap of the request, and the words of its prompt. */
int exchange_cap(const struct exchange *exchange);
int exchange_words(const struct exchange *exchange);

/* Ends a stream with that finish reason and usage. */
void exchange_finish(const struct exchange *exchange, const char *reason, int input, int output);

/* A member of record `index`. */
double record_number(const struct benching *benching, int index, const char *key);

/* The most records whose time from sending to the end overlaps. */
int max_open_at_once(const struct benching *benching);

/* An array with a value for each line of `text`. */
cJSON *parse_lines(const char *text);

/* For a file that a run is writing: how often it holds `part`, and a wait until that is `count`. */
int count_in_file(const char *path, const char *part);
void await_in_file(const char *path, const char *part, int count);

/* A count that a test shares with its scripted servers, by which each waits for another where a
 * sleep would only guess. Open it before they start. An arrival gets its place, from 1. */
void meeting_open(void);
int meeting_arrive(void);
bool meeting_has(int count);
void meeting_await(int count);

/* Waits until the server has that many requests running. */
void await_running(const struct test_server *server, int requests);

#endif
