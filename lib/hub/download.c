/* One file's bytes, resumed after breaks. */
#include "lib/base/console.h"
#include "lib/base/http_status.h"
#include "lib/base/units.h"
#include "lib/hub/request.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    SHOWN_SIZE = 1000 * 1000 /* a smaller file comes without a word */
};

struct download {
    struct remote *remote;
    const char *name;
    int descriptor;
    int64_t held;
    int64_t size;
    bool started; /* the body of this attempt */
    bool hopeless;
    struct error *error;
};

static bool start_over(struct download *download)
{
    download->held = 0;
    return ftruncate(download->descriptor, 0) == 0 ||
           error_set(download->error, "cannot write it: %m");
}

/* A server may ignore the range, and send the whole file. */
static bool start_body(struct download *download)
{
    download->started = true;
    if (download->remote->status == HTTP_STATUS_OK) {
        return start_over(download);
    }
    char expected[HUB_HASH_SIZE];
    snprintf(expected, sizeof expected, "bytes %" PRId64 "-", download->held);
    return text_starts_with(download->remote->headers[HEADER_RANGE], expected) ||
           error_set(download->error, "the server sent another part than was asked for");
}

static bool store(struct download *download, const char *bytes, size_t length)
{
    if ((int64_t)length > download->size - download->held) {
        return start_over(download) &&
               error_set(download->error, "the server sent more than it announced");
    }
    while (length > 0) {
        ssize_t written = write(download->descriptor, bytes, length);
        if (written < 0) {
            return error_set(download->error, "cannot write it: %m; HF_HOME moves the cache");
        }
        bytes += written;
        length -= (size_t)written;
        download->held += written;
    }
    if (download->size >= SHOWN_SIZE) {
        console_progress("downloading %s: %s of %s", download->name,
                         units_bytes((uint64_t)download->held).text,
                         units_bytes((uint64_t)download->size).text);
    }
    return true;
}

static size_t take_body(char *bytes, size_t size UNUSED, size_t length, void *context)
{
    struct download *download = context;
    struct remote *remote = download->remote;
    curl_easy_getinfo(remote->curl, CURLINFO_RESPONSE_CODE, &remote->status);
    if (remote->status == HTTP_STATUS_OK || remote->status == HTTP_STATUS_PARTIAL) {
        download->hopeless =
            !(download->started || start_body(download)) || !store(download, bytes, length);
    }
    return download->hopeless ? 0 : length;
}

static void download_once(struct download *download, const char *url)
{
    struct remote *remote = download->remote;
    char range[HUB_HASH_SIZE];
    snprintf(range, sizeof range, "%" PRId64 "-", download->held);
    curl_easy_setopt(remote->curl, CURLOPT_RANGE, download->held > 0 ? range : NULL);
    download->started = false;
    bool answered = request_send(remote, url, true);
    if (download->hopeless) {
        return;
    }
    if (answered && remote->status != HTTP_STATUS_OK && remote->status != HTTP_STATUS_PARTIAL) {
        error_format(download->error, "the server answered HTTP %ld", remote->status);
        /* The file is known to exist, so a 404 is a passing fault too. */
        download->hopeless =
            !request_may_succeed_later(remote) && remote->status != HTTP_STATUS_NOT_FOUND;
    } else {
        error_format(download->error, "it stopped at %s of %s (%s); run again to resume",
                     units_bytes((uint64_t)download->held).text,
                     units_bytes((uint64_t)download->size).text,
                     answered ? "the server sent no more" : remote->cause);
        download->hopeless = !answered && !request_may_succeed_later(remote);
    }
}

bool remote_download(struct remote *remote, const char *name, const struct remote_file *file,
                     int descriptor, struct error *error)
{
    struct download download = {
        remote, name, descriptor, lseek(descriptor, 0, SEEK_END), file->size, .error = error};
    if (download.held > download.size && !start_over(&download)) {
        return false;
    }
    if (download.size >= SHOWN_SIZE) {
        console_line("%s %s of %s (%s)", download.held > 0 ? "resuming" : "downloading", name,
                     remote->model, units_bytes((uint64_t)download.size).text);
    }
    curl_easy_setopt(remote->curl, CURLOPT_TIMEOUT, 0L);
    curl_easy_setopt(remote->curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(remote->curl, CURLOPT_WRITEDATA, &download);
    int64_t furthest = download.held;
    char *url = request_file_url(remote, file->commit, name);
    for (int fruitless = 0; download.held < download.size && !download.hopeless &&
                            (fruitless == 0 || request_wait_to_retry(remote, name, fruitless));) {
        download_once(&download, url);
        fruitless = download.held > furthest ? 0 : fruitless + 1;
        furthest = MAX(furthest, download.held);
    }
    free(url);
    console_progress_end();
    return download.held == download.size;
}
