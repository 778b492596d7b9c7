/* From what a user types to the target's URLs. */
#include "lib/client/target/target.h"

#include <curl/curl.h>
#include <string.h>

#define MODEL_PLACE "{model}"

/* The caller frees it. NULL when the URL lacks that part. */
static char *url_part(CURLU *url, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    curl_url_get(url, part, &text, flags);
    char *copy = text_copy(text);
    curl_free(text);
    return copy;
}

static bool cut_suffix(char *text, const char *suffix)
{
    bool has_it = text_ends_with(text, suffix);
    if (has_it) {
        text[strlen(text) - strlen(suffix)] = '\0';
    }
    return has_it;
}

/* For an endpoint that names the model. The path may stop at that name. */
static bool cut_model_endpoint(char *path, const struct dialect *dialect, struct target *target)
{
    size_t before = (size_t)(strstr(dialect->plain_path, MODEL_PLACE) - dialect->plain_path);
    char *start = memmem(path, strlen(path), dialect->plain_path, before);
    if (start == NULL) {
        return false;
    }
    char *name = start + before;
    size_t after = before + strlen(MODEL_PLACE);
    if (!cut_suffix(name, dialect->stream_path + after)) {
        cut_suffix(name, dialect->plain_path + after);
    }
    if (target->model == NULL) {
        char *unescaped = curl_easy_unescape(NULL, name, 0, NULL);
        target->model = text_copy(unescaped);
        curl_free(unescaped);
    }
    *start = '\0';
    return true;
}

/* Cuts an endpoint off `path`, and returns its dialect; NULL when the path names none. */
static const struct dialect *cut_endpoint(char *path, struct target *target)
{
    for (size_t i = 0; dialects[i] != NULL; i++) {
        if (dialects[i]->paths_from_root ? cut_model_endpoint(path, dialects[i], target)
                                         : cut_suffix(path, dialects[i]->plain_path)) {
            return dialects[i];
        }
    }
    return NULL;
}

/* Where a last segment such as /v1, /v4 or /v1beta starts, or NULL. */
static char *find_version(char *path)
{
    char *last = strrchr(path, '/');
    return last != NULL && last[1] == 'v' && last[2] >= '0' && last[2] <= '9' ? last : NULL;
}

/* Whether a version stands before the path's end, as in /v1beta/openai. */
static bool has_inner_version(const char *path)
{
    for (const char *at = strstr(path, "/v"); at != NULL; at = strstr(at + 1, "/v")) {
        size_t digits = strspn(at + 2, "0123456789");
        const char *rest = at + 2 + digits;
        if (digits > 0 &&
            (*rest == '/' || text_starts_with(rest, "beta") || text_starts_with(rest, "alpha"))) {
            return true;
        }
    }
    return false;
}

static void take_path(struct target *target, const char *origin, char *path)
{
    while (cut_suffix(path, "/")) {
    }
    target->url = text_format("%s%s", origin, path);
    const struct dialect *named = cut_endpoint(path, target);
    target->named_dialect = named;
    if (target->dialect == NULL) {
        target->dialect = named != NULL ? named : dialects[0];
    }
    if (named == NULL && text_ends_with(path, "/v1/models")) {
        cut_suffix(path, "/models");
    }
    char *version = find_version(path);
    bool is_base = version != NULL || (named != NULL && !named->paths_from_root);
    target->base_may_lack_version = !is_base && has_inner_version(path);
    target->base =
        text_format("%s%s%s", origin, path, is_base || target->base_may_lack_version ? "" : "/v1");
    if (version != NULL) {
        *version = '\0';
    }
    target->root = text_format("%s%s", origin, path);
}

static void take_parts(struct target *target, CURLU *url, const char *scheme)
{
    char *host = url_part(url, CURLUPART_HOST, 0);
    char *port = url_part(url, CURLUPART_PORT, 0);
    char *path = url_part(url, CURLUPART_PATH, 0);
    char *user = url_part(url, CURLUPART_USER, CURLU_URLDECODE);
    char *password = url_part(url, CURLUPART_PASSWORD, CURLU_URLDECODE);
    char *origin = text_format("%s://%s%s%s", scheme, host, port ? ":" : "", port ? port : "");
    take_path(target, origin, path);
    target->query = url_part(url, CURLUPART_QUERY, 0);
    if (user != NULL) {
        target->login = text_format("%s:%s", user, password != NULL ? password : "");
    }
    free(origin);
    free(password);
    free(user);
    free(path);
    free(port);
    free(host);
}

bool target_set_url(struct target *target, const char *url, struct error *error)
{
    if (url[0] == '\0') {
        return error_set(error, "the URL is empty");
    }
    if (url[strspn(url, ":0123456789")] == '\0') {
        return error_set(error, "'%s' has no host: write it like localhost:8000", url);
    }
    char *full = strstr(url, "://") != NULL ? text_copy(url) : text_format("http://%s", url);
    CURLU *parsed = curl_url();
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, full, CURLU_NON_SUPPORT_SCHEME);
    char *scheme = code == CURLUE_OK ? url_part(parsed, CURLUPART_SCHEME, 0) : NULL;
    bool is_http = text_equal(scheme, "http") || text_equal(scheme, "https");
    /* The URL may hold a password, so it is not repeated. */
    if (is_http) {
        take_parts(target, parsed, scheme);
    } else if (code == CURLUE_OK) {
        error_format(error, "the URL starts with %s://; use http:// or https://", scheme);
    } else {
        error_format(error, "the URL is not valid (%s): write it like localhost:8000",
                     curl_url_strerror(code));
    }
    free(scheme);
    curl_url_cleanup(parsed);
    free(full);
    return is_http;
}

char *target_locate(const struct target *target, const char *prefix, const char *path)
{
    bool has_query = target->query != NULL;
    return text_format("%s%s%s%s", prefix, path, has_query ? "?" : "",
                       has_query ? target->query : "");
}

/* A hub name keeps its slash, as servers that take such names in a path expect. Those of a folder's
 * name are escaped: libcurl and proxies would take "//", "./" and "../" out of the path. */
static void append_model(struct buffer *out, const char *model)
{
    bool is_folder = model[0] == '/' || strstr(model, "./") != NULL ||
                     strstr(model, "//") != NULL || text_ends_with(model, "/");
    char *escaped = curl_easy_escape(NULL, model, 0);
    for (const char *at = escaped; *at != '\0'; at++) {
        bool is_slash = !is_folder && text_starts_with(at, "%2F");
        buffer_append(out, is_slash ? "/" : at, 1);
        at += is_slash ? strlen("2F") : 0;
    }
    curl_free(escaped);
}

char *target_endpoint(const struct target *target, const struct dialect *dialect, bool stream)
{
    const char *pattern =
        stream && dialect->stream_path != NULL ? dialect->stream_path : dialect->plain_path;
    struct buffer path = {0};
    const char *place = strstr(pattern, MODEL_PLACE);
    if (place != NULL) {
        buffer_append(&path, pattern, (size_t)(place - pattern));
        append_model(&path, target->model != NULL ? target->model : "");
        pattern = place + strlen(MODEL_PLACE);
    }
    buffer_append_text(&path, pattern);
    char *url = target_locate(target, dialect->paths_from_root ? target->root : target->base,
                              buffer_text(&path));
    buffer_free(&path);
    return url;
}
