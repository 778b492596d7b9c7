/* What the hub says of a file. */
#include "lib/base/http_status.h"
#include "lib/base/json.h"
#include "lib/base/units.h"
#include "lib/hub/request.h"

#include <string.h>

/* The entries of the largest models take a few hundred kilobytes. */
#define LISTING_SIZE_LIMIT (8 * MIB)

enum {
    BRIEF_TIMEOUT_S = 3 /* when the cache can do without an answer */
};

bool hub_name_is_plain(const char *name)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return length > 0 && name[length] == '\0' && name[0] != '.';
}

/* Without any user name and password. */
static const char *shown_endpoint(const struct remote *remote)
{
    const char *credentials_end = strrchr(remote->endpoint, '@');
    return credentials_end != NULL ? credentials_end + 1 : remote->endpoint;
}

static enum remote_answer explain_status(const struct remote *remote, const char *revision,
                                         struct error *error)
{
    const char *code = remote->headers[HEADER_ERROR_CODE];
    const char *hub = shown_endpoint(remote);
    bool has_token = remote->authorization != NULL;
    if (text_equal(code, "GatedRepo")) {
        error_format(error, "%s is gated: ask for access at %s%s, and %s", remote->model, hub,
                     remote->model,
                     has_token ? "check that HF_TOKEN belongs to that account" : "set HF_TOKEN");
    } else if (text_equal(code, "RevisionNotFound")) {
        error_format(error, "%s has no revision '%s'", remote->model, revision);
    } else if (text_equal(code, "EntryNotFound")) {
        return REMOTE_NO_SUCH_FILE;
    } else if (remote->status == HTTP_STATUS_NOT_FOUND && !text_equal(code, "RepoNotFound")) {
        return REMOTE_BARE_404;
    } else if (remote->status == HTTP_STATUS_NOT_FOUND ||
               remote->status == HTTP_STATUS_UNAUTHORIZED ||
               remote->status == HTTP_STATUS_FORBIDDEN) {
        error_format(error,
                     "%s is not a folder, nor a model that %s gives out (HTTP %ld); check the "
                     "spelling, and for a private model %s HF_TOKEN",
                     remote->model, hub, remote->status, has_token ? "check" : "set");
    } else {
        error_format(error, "%s answered HTTP %ld for %s; try again later", hub, remote->status,
                     remote->model);
        return REMOTE_UNREACHABLE;
    }
    return REMOTE_REFUSED;
}

static enum remote_answer describe_once(struct remote *remote, const char *revision,
                                        const char *name, struct remote_file *file,
                                        struct error *error)
{
    char *url = request_file_url(remote, revision, name);
    bool answered = request_send(remote, url, false);
    free(url);
    if (!answered) {
        error_format(error, "%s is not a folder or in the cache, and %s cannot be reached: %s",
                     remote->model, shown_endpoint(remote), remote->cause);
        return REMOTE_UNREACHABLE;
    }
    bool linked = remote->headers[HEADER_LINKED_SIZE][0] != '\0';
    if (remote->status != HTTP_STATUS_OK && !(linked && remote->status < HTTP_STATUS_BAD_REQUEST)) {
        return explain_status(remote, revision, error);
    }
    enum header etag =
        remote->headers[HEADER_LINKED_ETAG][0] != '\0' ? HEADER_LINKED_ETAG : HEADER_ETAG;
    memcpy(file->commit, remote->headers[HEADER_COMMIT], HUB_HASH_SIZE);
    memcpy(file->etag, remote->headers[etag], HUB_HASH_SIZE);
    if (!hub_name_is_plain(file->commit) || !hub_name_is_plain(file->etag) ||
        !units_parse_integer(remote->headers[linked ? HEADER_LINKED_SIZE : HEADER_LENGTH], 0,
                             INT64_MAX, &file->size, error)) {
        error_format(error, "%s gave no usable commit, ETag and size for %s; check HF_ENDPOINT",
                     shown_endpoint(remote), name);
        return REMOTE_UNREACHABLE;
    }
    return REMOTE_FOUND;
}

struct remote_body {
    CURL *curl;
    struct buffer text;
};

static size_t take_listing(char *bytes, size_t size UNUSED, size_t length, void *context)
{
    struct remote_body *body = context;
    long status = 0;
    curl_easy_getinfo(body->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status == HTTP_STATUS_OK) {
        buffer_append(&body->text, bytes, length);
    }
    return body->text.length <= LISTING_SIZE_LIMIT ? length : 0;
}

/* The listing stays empty where there is none to be had, as at many mirrors. */
static void fetch_listing(struct remote *remote, const char *revision)
{
    char *escaped = curl_easy_escape(remote->curl, revision, 0);
    char *url =
        text_format("%sapi/models/%s/revision/%s", remote->endpoint, remote->model, escaped);
    struct remote_body body = {remote->curl};
    curl_easy_setopt(remote->curl, CURLOPT_WRITEFUNCTION, take_listing);
    curl_easy_setopt(remote->curl, CURLOPT_WRITEDATA, &body);
    request_send(remote, url, true);
    struct error not_json;
    cJSON *model = json_parse(buffer_text(&body.text), body.text.length, &not_json);
    const cJSON *files = json_get(model, "siblings");
    const cJSON *file = NULL;
    cJSON_ArrayForEach (file, files) {
        const char *name = json_get_text(file, "rfilename");
        if (name != NULL) {
            text_list_add(&remote->listing, "%s", name);
        }
    }
    cJSON_Delete(model);
    buffer_free(&body.text);
    free(url);
    curl_free(escaped);
}

/* Mirrors answer a bare 404 for a file that is absent, and proxies for one that is not. */
static enum remote_answer judge_bare_404(struct remote *remote, const char *revision,
                                         const char *name, struct error *error)
{
    if (!remote->asked_for_listing) {
        remote->asked_for_listing = true;
        fetch_listing(remote, revision);
        remote->code = CURLE_OK;
        remote->status = HTTP_STATUS_NOT_FOUND;
    }
    if (!text_list_has(&remote->listing, name)) {
        return remote->listing.count > 0 ? REMOTE_NO_SUCH_FILE : REMOTE_BARE_404;
    }
    error_format(error, "%s lists %s in %s, but answered HTTP 404 for it; try again later",
                 shown_endpoint(remote), name, remote->model);
    return REMOTE_UNREACHABLE;
}

enum remote_answer remote_describe(struct remote *remote, const char *revision, const char *name,
                                   bool patient, struct remote_file *file, struct error *error)
{
    curl_easy_setopt(remote->curl, CURLOPT_TIMEOUT,
                     patient ? remote->settings->answer_timeout_s : (long)BRIEF_TIMEOUT_S);
    curl_easy_setopt(remote->curl, CURLOPT_RANGE, NULL);
    for (int failures = 1;; failures++) {
        enum remote_answer answer = describe_once(remote, revision, name, file, error);
        bool may_pass = request_may_succeed_later(remote);
        if (answer == REMOTE_BARE_404) {
            answer = judge_bare_404(remote, revision, name, error);
            may_pass = answer == REMOTE_UNREACHABLE;
        }
        if (!patient || !may_pass || !request_wait_to_retry(remote, name, failures)) {
            return answer;
        }
    }
}
