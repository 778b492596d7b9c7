/* One call as libcurl sees it: its options, its socket and its response headers. */
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/client/transport/transport.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

enum {
    STREAM_BUFFER_BYTES = 4096, /* ten thousand streams have one each */
    PLAIN_BUFFER_BYTES = 16384,
    /* libcurl 7.88 reads HTTP/2 in blocks of 32 KiB. What does not fit in this buffer stays unread
     * until more comes, which at the end of a stream would look like a hang. */
    HTTP2_BUFFER_BYTES = 65536,
    UPLOAD_BUFFER_BYTES = 16384,
    /* uvicorn, Node and Apache close a connection that has been idle for 5 s. A request that
     * crossed that close would be lost through no fault of the server. */
    MAX_IDLE_S = 3,
    MAX_RETRY_S = 365 * 24 * 3600, /* keeps the sum of times in range */
    SMALL_SEGMENT_BYTES = 536,
    FIRST_FINAL_STATUS = 200,
    LIBCURL_8 = 0x080000,
};

static curl_socket_t open_socket(void *context, curlsocktype purpose UNUSED,
                                 struct curl_sockaddr *address)
{
    struct call *call = context;
    call->socket = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (call->socket < 0) {
        call->socket_errno = errno;
        return CURL_SOCKET_BAD;
    }
    read_lag_watch_socket(call->client->read_lag, call->socket);
    int size = call->request.receive_buffer_bytes;
    if (size > 0) {
        setsockopt(call->socket, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
        /* Linux sizes the peer's send buffer by the segments that we accept. */
        setsockopt(call->socket, IPPROTO_TCP, TCP_MAXSEG, &(int){SMALL_SEGMENT_BYTES}, sizeof(int));
    }
    return call->socket;
}

static int before_request(void *context, char *server_address, char *own_address UNUSED,
                          int server_port UNUSED, int own_port UNUSED)
{
    struct call *call = context;
    if (call->status.sent_ns != 0) {
        call->status.lost_reused_connection = true;
        return CURL_PREREQFUNC_ABORT;
    }
    call->status.sent_ns = clock_now_ns();
    long connections = 0;
    curl_easy_getinfo(call->transfer.easy, CURLINFO_NUM_CONNECTS, &connections);
    call->status.reused_connection = connections == 0;
    if (connections > 0) {
        call->status.address_family = strchr(server_address, ':') != NULL ? AF_INET6 : AF_INET;
    }
    if (call->request.on_sent != NULL) {
        call->request.on_sent(call->request.context);
    }
    return CURL_PREREQFUNC_OK;
}

/* The value, less spaces and the line's end, if the line is that header. */
static bool header_value(const char *line, size_t length, const char *name, char *value,
                         size_t size)
{
    size_t at = strlen(name);
    if (length < at || strncasecmp(line, name, at) != 0) {
        return false;
    }
    while (at < length && line[at] == ' ') {
        at++;
    }
    while (length > at && strchr(" \r\n", line[length - 1]) != NULL) {
        length--;
    }
    snprintf(value, size, "%.*s", (int)(length - at), line + at);
    return true;
}

/* HTTP has whole seconds and dates, which libcurl reads. OpenAI's and Azure's clients also take
 * fractions and milliseconds, so servers send those. */
static void take_wait(struct call_status *status, const char *value, int64_t unit_ns)
{
    double wait = 0;
    bool is_finest = unit_ns < NS_PER_S || status->retry_after_ns == 0;
    if (is_finest && units_parse_number(value, 0, MAX_RETRY_S, &wait, &(struct error){0})) {
        status->retry_after_ns = (int64_t)(wait * (double)unit_ns);
    }
}

static void end_headers(struct call *call)
{
    long http_status = 0;
    curl_easy_getinfo(call->transfer.easy, CURLINFO_RESPONSE_CODE, &http_status);
    if (http_status >= FIRST_FINAL_STATUS) {
        call->status.http_status = (int)http_status;
        call->status.headers_ns = clock_now_ns();
        long version = 0;
        curl_easy_getinfo(call->transfer.easy, CURLINFO_HTTP_VERSION, &version);
        call->status.lacks_http2 = call->client->target->http2 && version < CURL_HTTP_VERSION_2_0;
        if (call->status.retry_after_ns == 0) {
            curl_off_t wait_s = 0;
            curl_easy_getinfo(call->transfer.easy, CURLINFO_RETRY_AFTER, &wait_s);
            call->status.retry_after_ns = MAX(MIN(wait_s, MAX_RETRY_S), 0) * NS_PER_S;
        }
        /* A body without framing can end only with its connection. */
        call->status.announced_close |= version == CURL_HTTP_VERSION_1_1 && !call->has_framing;
        if (call->request.on_headers != NULL && call->stop == STOP_NOT) {
            call->request.on_headers(call->request.context);
        }
    }
}

static size_t take_header(char *line, size_t size UNUSED, size_t length, void *context)
{
    struct call *call = context;
    struct call_status *status = &call->status;
    char value[256];
    if (status->headers_ns != 0) {
        return length; /* a trailer */
    }
    header_value(line, length, "Content-Type:", status->content_type, sizeof status->content_type);
    header_value(line, length, "Server:", status->server, sizeof status->server);
    if (line[0] == '\r' || line[0] == '\n') {
        end_headers(call);
    } else if (header_value(line, length, "HTTP/1.0", value, sizeof value)) {
        status->announced_close = true;
    } else if (header_value(line, length, "Connection:", value, sizeof value)) {
        status->announced_close = strcasestr(value, "close") != NULL;
    } else if (header_value(line, length, "Content-Length:", value, sizeof value) ||
               header_value(line, length, "Transfer-Encoding:", value, sizeof value)) {
        call->has_framing = true;
    } else if (header_value(line, length, "Retry-After:", value, sizeof value)) {
        take_wait(status, value, NS_PER_S);
    } else if (header_value(line, length, "retry-after-ms:", value, sizeof value) ||
               header_value(line, length, "x-ms-retry-after-ms:", value, sizeof value)) {
        take_wait(status, value, NS_PER_MS);
    } else if (header_value(line, length, "Location:", value, sizeof value)) {
        free(call->location);
        call->location = text_copy_bytes(value, strcspn(value, "?"));
    }
    return length;
}

static bool has_tls(const struct target *target)
{
    return text_starts_with(target->url, "https:");
}

/* libcurl 7.88 fails the second request on an HTTP/2 connection without TLS, which would be put
 * down to the server. */
static bool can_reuse_connections(const struct target *target)
{
    return !target->http2 || has_tls(target) ||
           curl_version_info(CURLVERSION_NOW)->version_num >= LIBCURL_8;
}

static void configure_route(CURL *easy, const struct target *target)
{
    long version = CURL_HTTP_VERSION_1_1;
    if (target->http2) {
        version = has_tls(target) ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE;
    }
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, version);
    /* Empty strings keep libcurl from reading the proxy variables. */
    curl_easy_setopt(easy, CURLOPT_PROXY, target->proxy != NULL ? target->proxy : "");
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (target->address_family != 0) {
        curl_easy_setopt(easy, CURLOPT_IPRESOLVE,
                         target->address_family == AF_INET ? (long)CURL_IPRESOLVE_V4
                                                           : (long)CURL_IPRESOLVE_V6);
    }
    if (target->login != NULL) {
        curl_easy_setopt(easy, CURLOPT_USERPWD, target->login);
    }
    /* Given both a file and a folder of authorities, libcurl parses the whole file for every
     * connection, which stops the loop for tens of ms. A file alone is cached, and a folder alone
     * is read as needed. */
    if (target->cacert != NULL) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, target->cacert);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    } else if (curl_version_info(CURLVERSION_NOW)->capath != NULL) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    }
}

static void configure_request(CURL *easy, struct call *call)
{
    const struct call_request *request = &call->request;
    char *url = request->url != NULL
                    ? text_copy(request->url)
                    : target_endpoint(call->client->target, request->expect.dialect,
                                      request->expect.stream);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    free(url);
    if (request->body != NULL) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_length);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    }
    call->own_header = (struct curl_slist){text_copy(request->header), call->client->headers};
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER,
                     request->header != NULL ? &call->own_header : call->client->headers);
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT,
                     (long)(request->fresh_connection || request->receive_buffer_bytes > 0));
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE,
                     (long)(request->close_connection || request->receive_buffer_bytes > 0 ||
                            !can_reuse_connections(call->client->target)));
    long buffer_bytes = request->expect.stream ? STREAM_BUFFER_BYTES : PLAIN_BUFFER_BYTES;
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE,
                     call->client->target->http2 ? (long)HTTP2_BUFFER_BYTES : buffer_bytes);
}

void transfer_configure(struct call *call)
{
    CURL *easy = call->transfer.easy;
    configure_route(easy, call->client->target);
    configure_request(easy, call);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)MAX_IDLE_S);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, call->message);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, call);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_request);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, call);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, call_take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
}
