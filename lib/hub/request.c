/* Redirects are followed here, not by libcurl: a file's identity is in the redirect's own headers,
 * and the token has to be left out as soon as one leads elsewhere. */
#include "lib/hub/request.h"

#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/http_status.h"
#include "lib/base/process.h"
#include "lib/base/units.h"

#include <string.h>

enum {
    REDIRECT_LIMIT = 10,
    RECEIVE_BUFFER_SIZE = 512 * 1024,
    STATUS_REQUEST_TIMEOUT = 408,
    /* As in huggingface_hub: waits of 1, 2, 4, 8 and 8 seconds. */
    RETRY_LIMIT = 5,
    MAX_BACKOFF_S = 8,
    /* Twice the hub's window for rate limits. A longer wait is the user's to choose. */
    MAX_ASKED_WAIT_S = 600,
};

static const char *const HEADER_NAMES[HEADER_COUNT] = {
    "x-repo-commit:",  "x-linked-etag:", "x-linked-size:", "x-error-code:", "etag:",
    "content-length:", "content-range:", "ratelimit:",     "retry-after:",
};

static size_t take_header(char *line, size_t size UNUSED, size_t length, void *context)
{
    struct remote *remote = context;
    for (size_t i = 0; i < HEADER_COUNT; i++) {
        size_t name_length = strlen(HEADER_NAMES[i]);
        if (length > name_length && strncasecmp(line, HEADER_NAMES[i], name_length) == 0) {
            char *copy = text_copy_bytes(line + name_length, length - name_length);
            const char *value = copy + strspn(copy, " \t");
            value += text_starts_with(value, "W/") ? strlen("W/") : 0;
            bool is_etag = i == HEADER_ETAG || i == HEADER_LINKED_ETAG;
            value += is_etag && value[0] == '"';
            snprintf(remote->headers[i], HUB_HASH_SIZE, "%.*s",
                     (int)strcspn(value, is_etag ? "\"\r\n" : "\r\n"), value);
            free(copy);
        }
    }
    return length;
}

static int check_interrupt(void *context UNUSED, curl_off_t expected UNUSED, curl_off_t got UNUSED,
                           curl_off_t to_send UNUSED, curl_off_t sent UNUSED)
{
    return process_interrupted();
}

struct remote *remote_create(const struct hub_settings *settings, const char *model)
{
    const char *endpoint = settings->endpoint;
    struct remote *remote = MEMORY_NEW(struct remote, 1);
    remote->endpoint = text_format("%s%s", endpoint, text_ends_with(endpoint, "/") ? "" : "/");
    remote->settings = settings;
    remote->model = model;
    if (settings->token != NULL) {
        char *header = text_format("Authorization: Bearer %s", settings->token);
        remote->authorization = curl_slist_append(NULL, header);
        free(header);
    }
    CURL *curl = remote->curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "weir/" WEIR_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, remote->cause);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, remote);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_interrupt);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_SIZE);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, settings->stall_timeout_s);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings->stall_timeout_s);
    return remote;
}

void remote_destroy(struct remote *remote)
{
    if (remote != NULL) {
        curl_easy_cleanup(remote->curl);
        curl_slist_free_all(remote->authorization);
        text_list_free(&remote->listing);
        free(remote->endpoint);
        free(remote);
    }
}

static bool is_allowed_url(const struct remote *remote, const char *url)
{
    return text_starts_with(url, "https://") ||
           (text_starts_with(url, "http://") && text_starts_with(remote->endpoint, "http://"));
}

static CURLcode request_once(struct remote *remote, const char *url)
{
    memset(remote->headers[HEADER_ETAG], 0,
           (HEADER_COUNT - HEADER_ETAG) * sizeof remote->headers[0]);
    remote->status = 0;
    if (!is_allowed_url(remote, url)) {
        snprintf(remote->cause, sizeof remote->cause, "it leads to an address that is not https");
        return CURLE_UNSUPPORTED_PROTOCOL;
    }
    curl_easy_setopt(remote->curl, CURLOPT_URL, url);
    curl_easy_setopt(remote->curl, CURLOPT_HTTPHEADER,
                     text_starts_with(url, remote->endpoint) ? remote->authorization : NULL);
    CURLcode code = curl_easy_perform(remote->curl);
    curl_easy_getinfo(remote->curl, CURLINFO_RESPONSE_CODE, &remote->status);
    if (remote->cause[0] == '\0') {
        snprintf(remote->cause, sizeof remote->cause, "%s", curl_easy_strerror(code));
    }
    return code;
}

char *request_file_url(const struct remote *remote, const char *revision, const char *name)
{
    char *escaped = curl_easy_escape(remote->curl, revision, 0);
    char *url = text_format("%s%s/resolve/%s/%s", remote->endpoint, remote->model, escaped, name);
    curl_free(escaped);
    return url;
}

bool request_send(struct remote *remote, const char *url, bool wants_body)
{
    memset(remote->headers, 0, sizeof remote->headers);
    curl_easy_setopt(remote->curl, wants_body ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    for (int redirects = 0; redirects <= REDIRECT_LIMIT; redirects++) {
        char *copy = text_copy(url); /* libcurl frees a redirect's URL at its next request */
        remote->code = request_once(remote, copy);
        free(copy);
        curl_easy_getinfo(remote->curl, CURLINFO_REDIRECT_URL, &url);
        bool described = !wants_body && remote->headers[HEADER_LINKED_SIZE][0] != '\0';
        if (remote->code != CURLE_OK || url == NULL || described) {
            return remote->code == CURLE_OK;
        }
    }
    snprintf(remote->cause, sizeof remote->cause, "it redirects more than %d times",
             REDIRECT_LIMIT);
    return false;
}

bool request_may_succeed_later(const struct remote *remote)
{
    static const CURLcode network_errors[] = {CURLE_COULDNT_RESOLVE_PROXY,
                                              CURLE_COULDNT_RESOLVE_HOST,
                                              CURLE_COULDNT_CONNECT,
                                              CURLE_SSL_CONNECT_ERROR,
                                              CURLE_OPERATION_TIMEDOUT,
                                              CURLE_SEND_ERROR,
                                              CURLE_RECV_ERROR,
                                              CURLE_GOT_NOTHING,
                                              CURLE_PARTIAL_FILE,
                                              CURLE_HTTP2,
                                              CURLE_HTTP2_STREAM};
    static const long statuses[] = {STATUS_REQUEST_TIMEOUT,     HTTP_STATUS_TOO_MANY,
                                    HTTP_STATUS_INTERNAL_ERROR, HTTP_STATUS_BAD_GATEWAY,
                                    HTTP_STATUS_UNAVAILABLE,    HTTP_STATUS_GATEWAY_TIMEOUT};
    bool may = false;
    for (size_t i = 0; i < COUNT_OF(network_errors); i++) {
        may |= remote->code == network_errors[i];
    }
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        may |= remote->status == statuses[i];
    }
    return may;
}

/* The number after `key` in a header such as: "resolvers";r=0;t=55. Negative when there is none. */
static int64_t rate_limit_value(const struct remote *remote, const char *key)
{
    const char *found = strstr(remote->headers[HEADER_RATE_LIMIT], key);
    return found != NULL ? strtoll(found + strlen(key), NULL, 10) : -1;
}

/* Negative when the server did not say. */
static int64_t asked_wait_s(const struct remote *remote)
{
    if (remote->status == HTTP_STATUS_TOO_MANY && rate_limit_value(remote, "r=") == 0) {
        return rate_limit_value(remote, "t=");
    }
    int64_t wait_s = 0;
    struct error not_seconds;
    return units_parse_integer(remote->headers[HEADER_RETRY_AFTER], 0, INT32_MAX, &wait_s,
                               &not_seconds)
               ? wait_s
               : -1;
}

bool request_wait_to_retry(struct remote *remote, const char *name, int failures)
{
    int64_t asked_s = asked_wait_s(remote);
    if (failures > RETRY_LIMIT || asked_s > MAX_ASKED_WAIT_S) {
        return false;
    }
    /* The server's figure is rounded down. */
    int64_t wait_s = asked_s >= 0 ? asked_s + 1 : MIN(1 << (failures - 1), MAX_BACKOFF_S);
    char *cause = remote->code != CURLE_OK ? text_copy(remote->cause)
                                           : text_format("HTTP %ld", remote->status);
    console_line("%s of %s did not come (%s); retry %d of %d in %d s", name, remote->model, cause,
                 failures, RETRY_LIMIT, (int)wait_s);
    free(cause);
    for (; wait_s > 0 && !process_interrupted(); wait_s--) {
        remote->settings->sleep_until(clock_now_ns() + NS_PER_S);
    }
    return !process_interrupted();
}
