/* Requests to the hub, and when to repeat one. For remote.c and download.c. */
#ifndef WEIR_HUB_REQUEST_H
#define WEIR_HUB_REQUEST_H

#include "lib/hub/remote.h"

#include <curl/curl.h>

enum header {
    HEADER_COMMIT,
    HEADER_LINKED_ETAG,
    HEADER_LINKED_SIZE,
    HEADER_ERROR_CODE,
    /* These describe one response, and are forgotten at a redirect. */
    HEADER_ETAG,
    HEADER_LENGTH,
    HEADER_RANGE,
    HEADER_RATE_LIMIT,
    HEADER_RETRY_AFTER,
    HEADER_COUNT,
};

struct remote {
    CURL *curl;
    const struct hub_settings *settings;
    char *endpoint; /* ends in a slash */
    const char *model;
    struct curl_slist *authorization;
    /* The names of the commit's files, asked for at the first 404 that is not the hub's own. */
    bool asked_for_listing;
    struct text_list listing;
    /* Of the latest request. */
    CURLcode code;
    long status;
    char headers[HEADER_COUNT][HUB_HASH_SIZE];
    char cause[CURL_ERROR_SIZE];
};

/* The caller frees it. */
char *request_file_url(const struct remote *remote, const char *revision, const char *name);

/* False when no whole response came, with the reason in remote->cause. */
bool request_send(struct remote *remote, const char *url, bool wants_body);

/* Whether the latest request failed in a way that may pass. */
bool request_may_succeed_later(const struct remote *remote);

/* Waits after `failures` requests in a row have failed. False when it is time to give up. */
bool request_wait_to_retry(struct remote *remote, const char *name, int failures);

#endif
