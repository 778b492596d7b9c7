/* A stand-in for an LLM server whose timing is known, and which costs little more than its socket
 * writes: the yardstick for load tools. It serves every API that Weir speaks, and at /stats says
 * what it has really done since it started.
 *
 * Usage: paced_source TTFT GAP [PEM], such as 50ms 10ms. PEM is a file with a certificate and its
 * key, for TLS. Prints its loopback port. */
#include "lib/base/buffer.h"
#include "lib/base/clock.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <utlist.h>

#define HEAD "{\"id\":\"chatcmpl-8f3a1c5e7b9d4f60\",\"created\":1700000000,\"model\":\"paced\","
#define CHAT HEAD "\"object\":\"chat.completion.chunk\",\"choices\":["
#define TEXT HEAD "\"object\":\"text_completion\",\"choices\":["
#define CHAT_TOKEN "data: " CHAT "{\"index\":0,\"delta\":{\"content\":\" word\"},\"finish_reason\":"
#define TEXT_TOKEN "data: " TEXT "{\"index\":0,\"text\":\" word\",\"finish_reason\":"
#define OPENAI_END(head)                                                                         \
    "\"length\"}]}\n\ndata: " head "],\"usage\":{\"prompt_tokens\":$P,\"completion_tokens\":$O," \
    "\"total_tokens\":$A}}\n\ndata: [DONE]\n\n"
#define EVENT(type, members) "event: " type "\ndata: {\"type\":\"" type "\"" members "}\n\n"
#define NUMBERED(type, members) EVENT("response." type, ",\"sequence_number\":$N," members)
#define RESPONSE(status, members)                                                              \
    "\"response\":{\"id\":\"resp_8f3a1c5e7b9d4f60\",\"object\":\"response\",\"created_at\":1," \
    "\"model\":\"paced\",\"status\":\"" status "\"," members "}"
#define ITEM(status, parts)                                                                    \
    "{\"id\":\"msg_8f3a1c5e7b9d4f60\",\"type\":\"message\",\"role\":\"assistant\",\"status\":" \
    "\"" status "\",\"content\":[" parts "]}"
#define PART(text) "{\"type\":\"output_text\",\"text\":\"" text "\",\"annotations\":[]}"
#define PLACE "\"item_id\":\"msg_8f3a1c5e7b9d4f60\",\"output_index\":0,\"content_index\":0,"
#define RESPONSES_TOKEN NUMBERED("output_text.delta", PLACE "\"delta\":\" word\"")
#define MESSAGES_TOKEN           \
    EVENT("content_block_delta", \
          ",\"index\":0,\"delta\":{\"type\":\"text_delta\",\"text\":\" word\"}")
#define TRITON_TOKEN \
    "data: {\"model_name\":\"paced\",\"model_version\":\"1\",\"text_output\":\" word\"}\n\n"

/* In these $P, $O and $A are the prompt's, the answer's and all tokens, $T is the answer's text, $N
 * is the event's number, and $V is a vector. */
static const struct api {
    const char *path;
    const char *opening; /* before the first token; NULL for an answer that is not a stream */
    const char *token;
    const char *closing; /* with the last token */
} apis[] = {
    {"POST /v1/chat/", "", CHAT_TOKEN "null}]}\n\n", CHAT_TOKEN OPENAI_END(CHAT)},
    {"POST /v1/completions", "", TEXT_TOKEN "null}]}\n\n", TEXT_TOKEN OPENAI_END(TEXT)},
    {"POST /v2/models/", "", TRITON_TOKEN, TRITON_TOKEN},
    /* clang-format off */
    {"POST /v1/embeddings", NULL, NULL,
     "{\"object\":\"list\",\"data\":[{\"object\":\"embedding\",\"index\":0,\"embedding\":[$V]}],"
     "\"model\":\"paced\",\"usage\":{\"prompt_tokens\":$P,\"total_tokens\":$P}}"},
    {"POST /v1/responses",
     NUMBERED("created", RESPONSE("in_progress", "\"output\":[]"))
     NUMBERED("output_item.added", "\"output_index\":0,\"item\":" ITEM("in_progress", ""))
     NUMBERED("content_part.added", PLACE "\"part\":" PART("")),
     RESPONSES_TOKEN,
     RESPONSES_TOKEN
     NUMBERED("output_text.done", PLACE "\"text\":\"$T\"")
     NUMBERED("content_part.done", PLACE "\"part\":" PART("$T"))
     NUMBERED("output_item.done", "\"output_index\":0,\"item\":" ITEM("incomplete", PART("$T")))
     NUMBERED("incomplete", RESPONSE("incomplete",
         "\"incomplete_details\":{\"reason\":\"max_output_tokens\"},"
         "\"output\":[" ITEM("incomplete", PART("$T")) "],"
         "\"usage\":{\"input_tokens\":$P,\"output_tokens\":$O,\"total_tokens\":$A}"))},
    {"POST /v1/messages",
     EVENT("message_start", ",\"message\":{\"id\":\"msg_8f3a1c5e7b9d4f60\",\"type\":\"message\","
           "\"role\":\"assistant\",\"model\":\"paced\",\"content\":[],"
           "\"usage\":{\"input_tokens\":$P,\"output_tokens\":0}}")
     EVENT("content_block_start", ",\"index\":0,\"content_block\":{\"type\":\"text\",\"text\":\"\"}"),
     MESSAGES_TOKEN,
     MESSAGES_TOKEN
     EVENT("content_block_stop", ",\"index\":0")
     EVENT("message_delta", ",\"delta\":{\"stop_reason\":\"max_tokens\"},\"usage\":{\"output_tokens\":$O}")
     EVENT("message_stop", "")},
    /* clang-format on */
};

enum {
    DEFAULT_TOKENS = 16,
    BATCH = 64,
    DIMENSIONS = 384,
    OPTIONS_BYTES = 512, /* at either end of a body, where clients put the cap */
};

struct stream {
    int socket;
    SSL *tls; /* or NULL */
    struct buffer request;
    const struct api *api;
    int64_t event_number;
    int64_t prompt_tokens;
    int64_t tokens;
    int64_t tokens_sent;
    int64_t due_ns;
    struct stream **queue; /* that it waits in, or NULL */
    struct stream *prev;
    struct stream *next;
};

/* Every wait in a queue is equally long, so each is in order of time without sorting. */
static struct {
    int64_t ttft_ns;
    int64_t gap_ns;
    struct stream *starting;
    struct stream *flowing;
    SSL_CTX *tls; /* or NULL */
    struct buffer text;
    struct buffer chunk;
    int64_t requests;
    int64_t events;
    int64_t first_request_ns;
    int64_t first_token_lateness_ns;
} source;

static void send_all(const struct stream *stream, const struct buffer *bytes)
{
    if (stream->tls != NULL) {
        SSL_write(stream->tls, bytes->data, (int)bytes->length);
    } else {
        send(stream->socket, bytes->data, bytes->length, 0);
    }
}

/* The text lasts until the next call. */
static const char *fill_in(struct stream *stream, const char *pattern)
{
    struct buffer *out = &source.text;
    buffer_truncate(out, 0);
    for (const char *mark = NULL; (mark = strchr(pattern, '$')) != NULL; pattern = mark + 2) {
        buffer_append(out, pattern, (size_t)(mark - pattern));
        if (mark[1] == 'T' || mark[1] == 'V') {
            for (int64_t i = 0; i < (mark[1] == 'T' ? stream->tokens : DIMENSIONS); i++) {
                buffer_append_text(out, mark[1] == 'T' ? " word" : &",-0.012345678"[i == 0]);
            }
        } else {
            buffer_printf(out, "%" PRId64,
                          mark[1] == 'N' ? stream->event_number++
                                         : (mark[1] != 'O') * stream->prompt_tokens +
                                               (mark[1] != 'P') * stream->tokens);
        }
    }
    buffer_append_text(out, pattern);
    return out->data;
}

static void send_chunk(struct stream *stream, const char *before, const char *pattern,
                       const char *after)
{
    buffer_truncate(&source.chunk, 0);
    buffer_append_text(&source.chunk, before);
    if (pattern[0] != '\0') {
        const char *text = fill_in(stream, pattern);
        buffer_printf(&source.chunk, "%zx\r\n%s\r\n%s", source.text.length, text, after);
    }
    send_all(stream, &source.chunk);
}

static void send_json(const struct stream *stream, const char *status, const char *body)
{
    struct buffer out = {0};
    buffer_printf(&out,
                  "HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                  status, strlen(body), body);
    send_all(stream, &out);
    buffer_free(&out);
}

static void enqueue(struct stream *stream, struct stream **queue, int64_t due_ns)
{
    stream->queue = queue;
    stream->due_ns = due_ns;
    DL_APPEND(*queue, stream);
}

static void dequeue(struct stream *stream)
{
    if (stream->queue != NULL) {
        DL_DELETE(*stream->queue, stream);
        stream->queue = NULL;
    }
}

static void send_token(struct stream *stream)
{
    dequeue(stream);
    source.events++;
    if (stream->tokens_sent++ == 0) {
        source.first_token_lateness_ns += clock_now_ns() - stream->due_ns;
    }
    if (stream->api->opening == NULL) {
        send_json(stream, "200 OK", fill_in(stream, stream->api->closing));
    } else if (stream->tokens_sent >= stream->tokens) {
        send_chunk(stream, "", stream->api->closing, "0\r\n\r\n");
    } else {
        send_chunk(stream, "", stream->api->token, "");
        enqueue(stream, &source.flowing, stream->due_ns + source.gap_ns);
    }
}

static int64_t find_cap(const char *body, size_t length)
{
    static const char *const keys[] = {
        "\"max_completion_tokens\":", "\"max_tokens\":", "\"max_output_tokens\":"};
    size_t reach = MIN(length, OPTIONS_BYTES);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *at = strstr(body + length - reach, keys[i]);
        at = at != NULL ? at : memmem(body, reach, keys[i], strlen(keys[i]));
        if (at != NULL) {
            return strtoll(at + strlen(keys[i]), NULL, 10);
        }
    }
    return DEFAULT_TOKENS;
}

static int64_t count_words(const char *text, size_t length)
{
    int64_t words = 1;
    for (size_t i = 0; i < length; i++) {
        words += text[i] == ' ';
    }
    return words;
}

static void start_stream(struct stream *stream, const struct api *api, const char *body)
{
    static const char headers[] = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
                                  "Transfer-Encoding: chunked\r\n\r\n";
    int64_t now_ns = clock_now_ns();
    size_t length = stream->request.length - (size_t)(body - stream->request.data);
    stream->api = api;
    stream->prompt_tokens = count_words(body, length);
    stream->tokens = find_cap(body, length);
    stream->tokens_sent = 0;
    stream->event_number = 0;
    source.first_request_ns = source.requests++ == 0 ? now_ns : source.first_request_ns;
    if (api->opening != NULL) {
        send_chunk(stream, headers, api->opening, "");
    }
    enqueue(stream, &source.starting, now_ns + source.ttft_ns);
}

static void send_stats(const struct stream *stream)
{
    char *stats =
        text_format("{\"requests\":%" PRId64 ",\"events\":%" PRId64 ",\"first_request_ns\":%" PRId64
                    ",\"ttft_lateness_ms\":%f}",
                    source.requests, source.events, source.first_request_ns,
                    clock_to_ms(source.first_token_lateness_ns / MAX(source.requests, 1)));
    send_json(stream, "200 OK", stats);
    free(stats);
}

static void answer(struct stream *stream, const char *body)
{
    const char *request = stream->request.data;
    const struct api *api = apis;
    while (api < apis + COUNT_OF(apis) && !text_starts_with(request, api->path)) {
        api++;
    }
    if (api < apis + COUNT_OF(apis)) {
        start_stream(stream, api, body);
    } else if (text_starts_with(request, "GET /stats")) {
        send_stats(stream);
    } else if (text_starts_with(request, "GET /v1/models") ||
               text_starts_with(request, "GET /health")) {
        send_json(stream, "200 OK", "{\"object\":\"list\",\"data\":[{\"id\":\"paced\"}]}");
    } else {
        send_json(stream, "404 Not Found", "{}");
    }
    buffer_free(&stream->request);
}

static void receive(struct stream *stream)
{
    char bytes[16 * KIB];
    ssize_t length = stream->tls != NULL ? SSL_read(stream->tls, bytes, sizeof bytes)
                                         : recv(stream->socket, bytes, sizeof bytes, 0);
    if (length < 0 && stream->tls != NULL &&
        SSL_get_error(stream->tls, (int)length) == SSL_ERROR_WANT_READ) {
        return;
    }
    if (length <= 0) {
        SSL_free(stream->tls);
        dequeue(stream);
        close(stream->socket);
        buffer_free(&stream->request);
        free(stream);
        return;
    }
    buffer_append(&stream->request, bytes, (size_t)length);
    const char *blank = strstr(stream->request.data, "\r\n\r\n");
    if (blank == NULL) {
        return;
    }
    size_t head_length = (size_t)(blank + 4 - stream->request.data);
    char *head = text_copy_bytes(stream->request.data, head_length);
    const char *field = strcasestr(head, "Content-Length:");
    size_t body_length = field != NULL ? strtoull(field + strlen("Content-Length:"), NULL, 10) : 0;
    free(head);
    if (stream->request.length >= head_length + body_length) {
        answer(stream, blank + 4);
    }
}

static void admit(int poller, int listener)
{
    int socket = -1;
    while ((socket = accept4(listener, NULL, NULL, source.tls != NULL ? SOCK_NONBLOCK : 0)) >= 0) {
        struct stream *stream = MEMORY_NEW(struct stream, 1);
        stream->socket = socket;
        if (source.tls != NULL) {
            stream->tls = SSL_new(source.tls);
            SSL_set_fd(stream->tls, socket);
            SSL_set_accept_state(stream->tls);
        }
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        epoll_ctl(poller, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {.ptr = stream}});
    }
}

static struct stream *earliest(void)
{
    if (source.starting == NULL || source.flowing == NULL) {
        return source.starting != NULL ? source.starting : source.flowing;
    }
    return source.starting->due_ns <= source.flowing->due_ns ? source.starting : source.flowing;
}

static void serve(int listener)
{
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, listener, &(struct epoll_event){EPOLLIN});
    while (!process_interrupted()) {
        int64_t now_ns = clock_now_ns();
        for (int i = 0; i < BATCH && earliest() != NULL && earliest()->due_ns <= now_ns; i++) {
            send_token(earliest());
        }
        int64_t wait_ns =
            earliest() != NULL ? MAX(earliest()->due_ns - clock_now_ns(), 0) : NS_PER_S;
        struct timespec wait = {wait_ns / NS_PER_S, wait_ns % NS_PER_S};
        struct epoll_event ready[BATCH];
        int count = epoll_pwait2(poller, ready, BATCH, &wait, NULL);
        for (int i = 0; i < count; i++) {
            if (ready[i].data.ptr != NULL) {
                receive(ready[i].data.ptr);
            } else {
                admit(poller, listener);
            }
        }
    }
}

static bool set_up_tls(const char *pem)
{
    source.tls = SSL_CTX_new(TLS_server_method());
    return SSL_CTX_use_certificate_file(source.tls, pem, SSL_FILETYPE_PEM) == 1 &&
           SSL_CTX_use_PrivateKey_file(source.tls, pem, SSL_FILETYPE_PEM) == 1;
}

int main(int argc, char **argv)
{
    struct error error;
    if (argc < 3 || argc > 4 || (argc == 4 && !set_up_tls(argv[3])) ||
        !units_parse_duration(argv[1], &source.ttft_ns, &error) ||
        !units_parse_duration(argv[2], &source.gap_ns, &error)) {
        fputs("Usage: paced_source TTFT GAP [PEM], such as 50ms 10ms\n", stderr);
        return EXIT_FAILURE;
    }
    process_raise_file_limit();
    process_catch_interrupts();
    signal(SIGPIPE, SIG_IGN);
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    if (bind(listener, (struct sockaddr *)&address, size) != 0 ||
        listen(listener, INT16_MAX) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0) {
        perror("paced_source");
        return EXIT_FAILURE;
    }
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    serve(listener);
    return EXIT_SUCCESS;
}
