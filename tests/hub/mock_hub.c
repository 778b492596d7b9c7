#include "tests/hub/mock_hub.h"

#include "tests/support/testing.h"

#include <arpa/inet.h>
#include <openssl/evp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    HUB,
    STORAGE,
    SIDE_COUNT,
    REQUEST_SIZE = 4096,
};

static struct mock_hub *mock;
static char urls[SIDE_COUNT][sizeof "http://127.0.0.1:65535"];

static void send_content(int client, int side, const char *request, const char *content)
{
    const char *range = strstr(request, "Range: bytes=");
    size_t size = strlen(content);
    size_t from = 0;
    if (range != NULL && !mock->ignores_ranges) {
        from = strtoul(strchr(range, '=') + 1, NULL, 10);
        dprintf(client, "HTTP/1.1 206 Part\r\nContent-Range: bytes %zu-%zu/%zu\r\n", from, size - 1,
                size);
    } else {
        dprintf(client, "HTTP/1.1 200 OK\r\n");
    }
    if (side == HUB || !mock->hides_length) {
        dprintf(client, "Content-Length: %zu\r\n", size - from);
    }
    dprintf(client, "Connection: close\r\n\r\n");
    size_t end = text_starts_with(request, "HEAD") ? from : size;
    if (side == STORAGE) {
        end = mock->cut_after > 0 ? MIN(end, from + mock->cut_after) : end;
        end = mock->dead_from > 0 ? MIN(end, MAX(from, mock->dead_from)) : end;
        mock->stored_bytes_sent += end - from;
    }
    if (side == STORAGE && end > from && mock->corruptions_left > 0) {
        mock->corruptions_left--;
        dprintf(client, "%c", content[from++] ^ 1);
    }
    dprintf(client, "%.*s%s", (int)(end - from), content + from,
            side == STORAGE && mock->extra != NULL ? mock->extra : "");
}

static void write_hash(char *etag, const char *content, bool stored)
{
    struct buffer bytes = {0};
    if (!stored) {
        buffer_printf(&bytes, "blob %zu%c", strlen(content), '\0');
    }
    buffer_append_text(&bytes, content);
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    EVP_Digest(bytes.data, bytes.length, sum, &length, stored ? EVP_sha256() : EVP_sha1(), NULL);
    for (size_t i = 0; i < length; i++) {
        snprintf(etag + 2 * i, sizeof "ff", "%02x", sum[i]);
    }
    buffer_free(&bytes);
}

static void send_listing(int client)
{
    dprintf(client, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{\"siblings\": [");
    for (size_t i = 0; i < MOCK_FILE_LIMIT; i++) {
        if (mock->files[i].name != NULL) {
            dprintf(client, "{\"rfilename\": \"%s\"},", mock->files[i].name);
        }
    }
    dprintf(client, "{\"rfilename\": \"README.md\"}]}");
}

static void send_status(int client, const char *status)
{
    dprintf(client, "HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", status);
}

static bool refuse(int client, const char *request)
{
    const char *refusal = mock->refusal;
    if (refusal == NULL ||
        (mock->refused_name != NULL && strstr(request, mock->refused_name) == NULL) ||
        (mock->refused_method != NULL && !text_starts_with(request, mock->refused_method))) {
        return false;
    }
    if (mock->refusals_left > 0 && --mock->refusals_left == 0) {
        mock->refusal = NULL;
    }
    send_status(client, refusal);
    return true;
}

static void send_redirect(int client, const char *name, const char *content)
{
    bool stored = text_ends_with(name, ".safetensors");
    char etag[REQUEST_SIZE];
    write_hash(etag, content, stored);
    dprintf(client, "HTTP/1.1 302 Found\r\nLocation: %s/content/%s\r\n",
            stored ? urls[STORAGE] : "", name);
    dprintf(client, "X-Repo-Commit: %s\r\nX-Linked-ETag: \"%s\"\r\n",
            mock->commit != NULL ? mock->commit : MOCK_COMMIT,
            mock->etag != NULL ? mock->etag : etag);
    if (stored) {
        dprintf(client, "X-Linked-Size: %zu\r\n", strlen(content));
    }
    dprintf(client, "Content-Length: 0\r\nConnection: close\r\n\r\n");
}

static void answer(int client, int side)
{
    char request[REQUEST_SIZE] = "";
    for (ssize_t got = 1, held = 0; got > 0 && strstr(request, "\r\n\r\n") == NULL; held += got) {
        got = read(client, request + held, sizeof request - 1 - (size_t)held);
    }
    mock->requests++;
    mock->through_proxy += strstr(request, " http://") != NULL;
    mock->with_token += strstr(request, "Authorization: Bearer hf_test\r\n") != NULL;
    mock->stored_with_token += side == STORAGE && strstr(request, "hf_test") != NULL;
    if (refuse(client, request)) {
        return;
    }
    if (mock->lists_files && strstr(request, "GET /api/models/owner/model/revision/") != NULL) {
        send_listing(client);
        return;
    }
    for (size_t i = 0; i < MOCK_FILE_LIMIT; i++) {
        const char *name = mock->files[i].name;
        char ending[REQUEST_SIZE];
        snprintf(ending, sizeof ending, "/%s HTTP/1.1\r\n", name != NULL ? name : "");
        if (name == NULL || strstr(request, ending) == NULL) {
            continue;
        }
        if (strstr(request, "/resolve/") != NULL) {
            send_redirect(client, name, mock->files[i].content);
        } else {
            send_content(client, side, request, mock->files[i].content);
        }
        return;
    }
    send_status(client,
                mock->absence != NULL ? mock->absence : "404 No\r\nX-Error-Code: EntryNotFound");
}

static _Noreturn void serve(struct pollfd *listeners)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    while (true) {
        poll(listeners, SIDE_COUNT, -1);
        int side = listeners[HUB].revents != 0 ? HUB : STORAGE;
        int client = accept(listeners[side].fd, NULL, NULL);
        answer(client, side);
        close(client);
    }
}

struct mock_hub *mock_hub_start(void)
{
    if (mock != NULL) {
        return mock;
    }
    mock = mmap(NULL, sizeof *mock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct pollfd listeners[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++) {
        struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        socklen_t length = sizeof address;
        int listener = socket(AF_INET, SOCK_STREAM, 0);
        assert_int_equal(bind(listener, (struct sockaddr *)&address, length), 0);
        assert_int_equal(listen(listener, SOMAXCONN), 0);
        getsockname(listener, (struct sockaddr *)&address, &length);
        snprintf(urls[side], sizeof urls[side], "http://127.0.0.1:%d", ntohs(address.sin_port));
        listeners[side] = (struct pollfd){listener, POLLIN};
    }
    if (fork() == 0) {
        serve(listeners);
    }
    return mock;
}

const char *mock_hub_url(void)
{
    return urls[HUB];
}
