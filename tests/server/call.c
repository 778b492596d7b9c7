#include "tests/server/call.h"

#include "lib/base/clock.h"

#include <arpa/inet.h>
#include <glob.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_NS (60 * NS_PER_S)
#define MOMENT_NS (150 * NS_PER_MS)

static struct call *calls;

struct call *call_connect(int port, int receive_bytes)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    struct call *call = MEMORY_NEW(struct call, 1);
    call->socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(call->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (receive_bytes > 0) {
        setsockopt(call->socket, SOL_SOCKET, SO_RCVBUF, &receive_bytes, sizeof receive_bytes);
    }
    if (connect(call->socket, (struct sockaddr *)&address, sizeof address) != 0) {
        call->state = CALL_RESET;
    }
    return call;
}

struct call *call_open(const struct test_server *server)
{
    struct call *call = call_connect(server->port, 0);
    call->next = calls;
    calls = call;
    assert_int_equal(call->state, CALL_OPEN);
    return call;
}

/* A process that is stopped and continued comes back from a long send early. */
static size_t send_until_failure(const struct call *call, const char *bytes, size_t length)
{
    size_t done = 0;
    ssize_t sent = 0;
    while (done < length &&
           (sent = send(call->socket, bytes + done, length - done, MSG_NOSIGNAL)) > 0) {
        done += (size_t)sent;
    }
    return done;
}

bool call_write(struct call *call, const char *bytes, size_t length)
{
    return send_until_failure(call, bytes, length) == length;
}

/* A failure shows in how the reply ends. */
void call_send(struct call *call, const char *bytes)
{
    if (bytes[0] != '\0' && send_until_failure(call, bytes, strlen(bytes)) == 0) {
        call->state = CALL_RESET;
    }
}

char *request_text(const char *path, const char *body)
{
    return body == NULL
               ? text_format("GET %s HTTP/1.1\r\nHost: test\r\n\r\n", path)
               : text_format("POST %s HTTP/1.1\r\nHost: test\r\nContent-Length: %zu\r\n\r\n%s",
                             path, strlen(body), body);
}

struct call *call_post(struct call *call, const char *path, const char *headers,
                       const char *json_format, ...)
{
    struct buffer body = {0};
    va_list arguments;
    va_start(arguments, json_format);
    buffer_vprintf(&body, json_format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < body.length; i++) {
        body.data[i] = (char)(body.data[i] == '\'' ? '"' : body.data[i]);
    }
    char *request = text_format("POST %s HTTP/1.1\r\nHost: test\r\n%sContent-Length: %zu\r\n\r\n%s",
                                path, headers, body.length, buffer_text(&body));
    call_send(call, request);
    free(request);
    buffer_free(&body);
    return call;
}

void call_drop(struct call *call, bool with_reset)
{
    if (call->socket >= 0) {
        setsockopt(call->socket, SOL_SOCKET, SO_LINGER, &(struct linger){with_reset, 0},
                   sizeof(struct linger));
        close(call->socket);
        call->socket = -1;
    }
}

struct call *call_reuse(struct call *call)
{
    buffer_free(&call->head);
    buffer_free(&call->body);
    buffer_free(&call->text);
    cJSON_Delete(call->json);
    *call = (struct call){call->socket, .unparsed = call->unparsed, .next = call->next};
    return call;
}

void call_free(struct call *call, bool with_reset)
{
    call_drop(call_reuse(call), with_reset);
    buffer_free(&call->unparsed);
    free(call);
}

void calls_close(void)
{
    while (calls != NULL) {
        struct call *call = calls;
        calls = call->next;
        call_free(call, false);
    }
}

void stop_server(struct test_server *server)
{
    calls_close();
    test_server_stop(server);
}

static void parse_chunks(struct call *call)
{
    struct buffer *input = &call->unparsed;
    size_t at = 0;
    while (call->state == CALL_OPEN && strchr(buffer_text(input) + at, '\n') != NULL) {
        char *line_end = NULL;
        size_t size = strtoul(input->data + at, &line_end, 16);
        size_t start = (size_t)(line_end - input->data) + 2;
        bool is_whole = input->length >= start + size + 2;
        if (strncmp(line_end, "\r\n", 2) != 0 ||
            (is_whole && strncmp(input->data + start + size, "\r\n", 2) != 0)) {
            call->state = CALL_MALFORMED;
        }
        if (!is_whole || call->state == CALL_MALFORMED) {
            break;
        }
        buffer_append(&call->body, input->data + start, size);
        call->chunk_count += size > 0;
        call->state = size > 0 ? CALL_OPEN : CALL_COMPLETE;
        at = start + size + 2;
    }
    buffer_consume(input, at);
}

static void parse(struct call *call)
{
    struct buffer *input = &call->unparsed;
    if (call->status == 0) {
        const char *end = strstr(buffer_text(input), "\r\n\r\n");
        if (end == NULL) {
            return;
        }
        buffer_append(&call->head, input->data, (size_t)(end - input->data) + 4);
        buffer_consume(input, call->head.length);
        call->status = (int)strtol(call->head.data + strlen("HTTP/1.1 "), NULL, 10);
    }
    if (strstr(buffer_text(&call->head), "Transfer-Encoding: chunked") != NULL) {
        parse_chunks(call);
        return;
    }
    const char *header = strstr(buffer_text(&call->head), "Content-Length:");
    size_t length = header != NULL ? strtoul(strchr(header, ' '), NULL, 10) : SIZE_MAX;
    size_t count = MIN(input->length, length - call->body.length);
    buffer_append(&call->body, buffer_text(input), count);
    buffer_consume(input, count);
    call->state = call->body.length == length ? CALL_COMPLETE : call->state;
}

/* False once the reply has ended or the deadline has passed. */
static bool read_more(struct call *call, int64_t deadline_ns)
{
    if (call->state == CALL_OPEN) {
        parse(call);
    }
    int timeout_ms = (int)((deadline_ns - clock_now_ns()) / NS_PER_MS);
    if (call->state != CALL_OPEN || timeout_ms <= 0 ||
        poll(&(struct pollfd){call->socket, POLLIN}, 1, timeout_ms) <= 0) {
        return false;
    }
    char bytes[64 * KIB];
    ssize_t count = recv(call->socket, bytes, sizeof bytes, 0);
    if (count <= 0) {
        call->state = count == 0 ? CALL_CLOSED : CALL_RESET;
        return false;
    }
    buffer_append(&call->unparsed, bytes, (size_t)count);
    parse(call);
    return true;
}

bool call_read_head(struct call *call)
{
    int64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    while (call->status == 0 && read_more(call, deadline_ns)) {
    }
    return call->status != 0;
}

bool call_read_chunk(struct call *call)
{
    int64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    size_t before = call->chunk_count;
    while (call->chunk_count == before && read_more(call, deadline_ns)) {
    }
    return call->chunk_count > before;
}

struct call *call_await(struct call *call, const char *body_part)
{
    int64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    while ((call->status == 0 || strstr(buffer_text(&call->body), body_part) == NULL) &&
           read_more(call, deadline_ns)) {
    }
    assert_int_not_equal(call->status, 0);
    assert_contains(buffer_text(&call->body), body_part);
    return call;
}

bool call_stays_open(struct call *call)
{
    int64_t deadline_ns = clock_now_ns() + MOMENT_NS;
    while (read_more(call, deadline_ns)) {
    }
    return call->state == CALL_OPEN;
}

static const char *find_string(const cJSON *item, const char *path)
{
    struct text_list keys = {0};
    text_list_split(&keys, path, '.');
    for (size_t i = 0; i < keys.count; i++) {
        item = cJSON_IsArray(item) ? cJSON_GetArrayItem(item, (int)strtol(keys.items[i], NULL, 10))
                                   : json_get(item, keys.items[i]);
    }
    text_list_free(&keys);
    return cJSON_GetStringValue(item);
}

char *join_events(const struct call *call, int choice_index, const char *path)
{
    struct buffer joined = {0};
    const cJSON *event = NULL;
    cJSON_ArrayForEach (event, call->json) {
        const cJSON *choice = cJSON_GetArrayItem(json_get(event, "choices"), 0);
        const char *text = find_string(event, path);
        if (text != NULL && json_get_integer(choice, "index", 0) == choice_index) {
            buffer_append_text(&joined, text);
        }
    }
    return buffer_take(&joined);
}

static void append_typed(struct buffer *out, const cJSON *list, const char *type, const char *path)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, list) {
        if (text_equal(json_get_text(item, "type"), type) && find_string(item, path) != NULL) {
            buffer_append_text(out, find_string(item, path));
        }
    }
}

char *join_typed(const struct call *call, const char *type, const char *path)
{
    struct buffer joined = {0};
    append_typed(&joined, call->json, type, path);
    return buffer_take(&joined);
}

static void collect_text(struct call *call)
{
    static const char *const paths[] = {"choices.0.message.content", "choices.0.delta.content",
                                        "choices.0.text", "text_output"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        char *text = cJSON_IsArray(call->json) ? join_events(call, 0, paths[i])
                                               : text_copy(find_string(call->json, paths[i]));
        buffer_append_text(&call->text, text != NULL ? text : "");
        free(text);
    }
    append_typed(&call->text, call->json, "response.output_text.delta", "delta");
    append_typed(&call->text, call->json, "content_block_delta", "delta.text");
    append_typed(&call->text, json_get(call->json, "output"), "message", "content.0.text");
    append_typed(&call->text, json_get(call->json, "content"), "text", "text");
}

/* An event that is not JSON becomes a string. */
static cJSON *parse_events(const struct buffer *body)
{
    cJSON *events = cJSON_CreateArray();
    struct text_list lines = {0};
    text_list_split(&lines, buffer_text(body), '\n');
    for (size_t i = 0; i < lines.count; i++) {
        if (text_starts_with(lines.items[i], "data: ")) {
            const char *data = lines.items[i] + strlen("data: ");
            struct error error;
            cJSON *event = json_parse(data, strlen(data), &error);
            cJSON_AddItemToArray(events, event != NULL ? event : cJSON_CreateString(data));
        }
    }
    text_list_free(&lines);
    return events;
}

bool call_read_reply(struct call *call)
{
    int64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    while (read_more(call, deadline_ns)) {
    }
    struct error error;
    call->json = json_parse(buffer_text(&call->body), call->body.length, &error);
    if (call->json == NULL) {
        call->json = parse_events(&call->body);
    }
    collect_text(call);
    return call->state == CALL_COMPLETE;
}

struct call *call_finish(struct call *call)
{
    call_read_reply(call);
    assert_int_not_equal(call->state, CALL_OPEN);
    assert_int_not_equal(call->state, CALL_MALFORMED);
    return call;
}

bool call_succeeded(const struct call *call)
{
    bool is_stream = cJSON_IsArray(call->json);
    bool sound = !is_stream || text_ends_with(buffer_text(&call->body), "\n\ndata: [DONE]\n\n");
    for (const cJSON *event = is_stream ? call->json->child : NULL;
         event != NULL && event->next != NULL; event = event->next) {
        sound &= json_get(event, "choices") != NULL;
    }
    return call->state == CALL_COMPLETE && call->status == 200 && sound;
}

struct call *get(const struct test_server *server, const char *path)
{
    struct call *call = call_open(server);
    char *request = request_text(path, NULL);
    call_send(call, request);
    free(request);
    call_drop(call_finish(call), false);
    return call;
}

const char *text_of(const struct call *call)
{
    return buffer_text(&call->text);
}

const char *string_at(const struct call *call, const char *path)
{
    const char *text = find_string(call->json, path);
    if (text == NULL) {
        fail_msg("no string at %s in %s", path, buffer_text(&call->body));
    }
    return text;
}

int integer_at(const struct call *call, const char *path)
{
    assert_true(cJSON_IsNumber(json_at(call->json, path)));
    return json_at(call->json, path)->valueint;
}

const cJSON *event_from_end(const struct call *call, int distance)
{
    const cJSON *event =
        cJSON_GetArrayItem(call->json, cJSON_GetArraySize(call->json) - 1 - distance);
    assert_non_null(event);
    return event;
}

double metric(const struct test_server *server, const char *name)
{
    char *line_start = text_format("\n%s{", name);
    const char *line = strstr(buffer_text(&get(server, "/metrics")->body), line_start);
    free(line_start);
    assert_non_null(line);
    return strtod(strchr(line, '}') + 1, NULL);
}

void await_metric(const struct test_server *server, const char *name, double value)
{
    int64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    while (metric(server, name) != value) {
        if (clock_now_ns() > deadline_ns) {
            fail_msg("%s is %g, not %g", name, metric(server, name), value);
        }
        clock_sleep_until(clock_now_ns() + 5 * NS_PER_MS);
    }
}

void await_idle(const struct test_server *server)
{
    await_metric(server, WAITING, 0);
    await_metric(server, RUNNING, 0);
    await_metric(server, "weir_kv_pages_held", 0);
}

int server_descriptors(const struct test_server *server)
{
    char *pattern = text_format("/proc/%d/fd/*", server->program.process);
    glob_t found;
    assert_int_equal(glob(pattern, GLOB_NOSORT, NULL, &found), 0);
    int count = (int)found.gl_pathc;
    globfree(&found);
    free(pattern);
    return count;
}

void await_descriptors(const struct test_server *server, int count)
{
    int64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    while (server_descriptors(server) != count && clock_now_ns() < deadline_ns) {
        clock_sleep_until(clock_now_ns() + 5 * NS_PER_MS);
    }
    assert_int_equal(server_descriptors(server), count);
}

size_t server_memory(const struct test_server *server, const char *key)
{
    char *path = text_format("/proc/%d/status", server->program.process);
    char *status = must_read(path);
    const char *line = strstr(status, key);
    assert_non_null(line);
    size_t kib = strtoul(line + strlen(key), NULL, 10);
    free(status);
    free(path);
    return kib * KIB;
}
