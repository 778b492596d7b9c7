/* The least that a libcurl client can do: keeps some streams open, and throws their bytes away. It
 * spreads them over multi handles as Weir does, so that the comparison is with libcurl at its best.
 *
 * Usage: bare_client URL STREAMS REQUESTS BODY_FILE [CERTIFICATE] */
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/base/units.h"

#include <curl/curl.h>
#include <event2/event.h>

enum {
    STREAMS_PER_MULTI = 64,
    BUFFER_BYTES = 4096,
};

struct group {
    CURLM *multi;
    struct event *timer;
};

static struct {
    struct event_base *loop;
    int64_t unsent;
    int64_t unfinished;
    int64_t failed;
    struct buffer body;
    struct curl_slist *headers;
    const char *certificate; /* or NULL */
} run;

static void advance(struct group *group, curl_socket_t socket, int readiness)
{
    int count = 0;
    curl_multi_socket_action(group->multi, socket, readiness, &count);
    const CURLMsg *message = NULL;
    while ((message = curl_multi_info_read(group->multi, &count)) != NULL) {
        CURL *easy = message->easy_handle;
        run.failed += message->data.result != CURLE_OK;
        curl_multi_remove_handle(group->multi, easy);
        if (run.unsent-- > 0) {
            curl_multi_add_handle(group->multi, easy);
        }
        if (--run.unfinished == 0) {
            event_base_loopbreak(run.loop);
        }
    }
}

static void on_ready(evutil_socket_t socket, short what, void *context)
{
    advance(context, what & EV_TIMEOUT ? CURL_SOCKET_TIMEOUT : socket,
            (what & EV_WRITE ? CURL_CSELECT_OUT : 0) + (what & EV_READ ? CURL_CSELECT_IN : 0));
}

static int on_socket(CURL *easy UNUSED, curl_socket_t socket, int wish, void *context, void *old)
{
    struct group *group = context;
    struct event *event = NULL;
    if (old != NULL) {
        event_free(old);
    }
    if (wish != CURL_POLL_REMOVE) {
        short kinds = wish == CURL_POLL_IN ? EV_READ : EV_READ | EV_WRITE;
        event = event_new(run.loop, socket, (short)(kinds | EV_PERSIST), on_ready, group);
        event_add(event, NULL);
    }
    return (int)curl_multi_assign(group->multi, socket, event);
}

static int on_timeout(CURLM *multi UNUSED, long wait_ms, void *context)
{
    struct event *timer = ((struct group *)context)->timer;
    struct timeval wait = clock_timeval(wait_ms * NS_PER_MS);
    return wait_ms >= 0 ? event_add(timer, &wait) : event_del(timer);
}

static size_t discard(char *bytes UNUSED, size_t size, size_t count, void *context UNUSED)
{
    return size * count;
}

static void open_group(struct group *group)
{
    group->multi = curl_multi_init();
    group->timer = evtimer_new(run.loop, on_ready, group);
    curl_multi_setopt(group->multi, CURLMOPT_TIMERFUNCTION, on_timeout);
    curl_multi_setopt(group->multi, CURLMOPT_TIMERDATA, group);
    curl_multi_setopt(group->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(group->multi, CURLMOPT_SOCKETDATA, group);
}

static void open_stream(const struct group *group, const char *url)
{
    CURL *easy = curl_easy_init();
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, run.body.data);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, (long)run.body.length);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, run.headers);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_CAINFO, run.certificate);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, discard);
    curl_multi_add_handle(group->multi, easy);
}

int main(int argc, char **argv)
{
    struct error error;
    int64_t streams = 0;
    if (argc < 5 || argc > 6 || !units_parse_integer(argv[2], 1, INT32_MAX, &streams, &error) ||
        !units_parse_integer(argv[3], streams, INT32_MAX, &run.unfinished, &error) ||
        !file_read(argv[4], GIB, &run.body, &error)) {
        fputs("Usage: bare_client URL STREAMS REQUESTS BODY_FILE [CERTIFICATE]\n", stderr);
        return EXIT_FAILURE;
    }
    process_raise_file_limit();
    run.loop = event_base_new();
    run.unsent = run.unfinished - streams;
    run.certificate = argv[5];
    run.headers = curl_slist_append(NULL, "Expect:");
    struct group *groups = MEMORY_NEW(struct group, (size_t)howmany(streams, STREAMS_PER_MULTI));
    for (int64_t i = 0; i < streams; i++) {
        if (i % STREAMS_PER_MULTI == 0) {
            open_group(&groups[i / STREAMS_PER_MULTI]);
        }
        open_stream(&groups[i / STREAMS_PER_MULTI], argv[1]);
    }
    event_base_dispatch(run.loop);
    free(groups);
    return run.failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
