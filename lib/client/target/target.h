/* The server under test, and how to reach it. Read-only, and shared by threads, once discovered. */
#ifndef WEIR_CLIENT_TARGET_H
#define WEIR_CLIENT_TARGET_H

#include "lib/base/text.h"
#include "lib/client/dialects/dialect.h"
#include "lib/client/target/profile.h"

struct listed_model {
    char *name;
    int32_t max_context; /* or 0 */
};

/* The strings belong to the target. All zero, then target_set_url, makes one. */
struct target {
    char *url;  /* for people and results: as given, with a scheme, less credentials and query */
    char *root; /* scheme, host and any gateway prefix, less /v1: where /health and /metrics are */
    char *base; /* what a dialect's path is added to: `root` with its /v1 or the like */
    bool base_may_lack_version;          /* it has one further up, so only the server can tell */
    char *query;                         /* kept on every request; or NULL */
    char *login;                         /* user:password from the URL; or NULL */
    const struct dialect *dialect;       /* NULL until set, or inferred from the URL; then chat */
    const struct dialect *named_dialect; /* the one whose endpoint the URL is, or NULL */
    char *model;
    char *api_key;
    struct text_list headers;       /* "Name: value" */
    cJSON *extra_body;              /* merged over every generated request; null removes a member */
    int64_t first_token_timeout_ns; /* 0: the command's own default */
    int64_t stall_timeout_ns;
    bool http2;
    char *proxy;
    char *cacert;

    /* Learnt by target_discover. */
    int32_t max_context; /* 0 when the target does not say */
    int address_family;  /* the one that worked, AF_INET or AF_INET6; else 0 */
    char *server;        /* its Server header or the model's owner, or NULL */
    ARRAY_OF(struct listed_model) models;

    bool wants_bearer; /* it takes the key so, though its API has another header for that */

    struct profile profile; /* learnt by profile_negotiate */
};

bool target_set_url(struct target *target, const char *url, struct error *error);

/* Makes `copy` reach `url` in the way that `target` reaches its own. */
bool target_copy_for(struct target *copy, const struct target *target, const char *url,
                     struct error *error);
void target_free(struct target *target);

enum discovery {
    DISCOVERY_READY,
    DISCOVERY_UNREACHABLE, /* or it refuses the key: no verdict */
    DISCOVERY_USAGE,       /* the user must name a model */
};

/* Reaches the target, trying for `wait_ns`, and takes its first model unless one is set. An error
 * names the cause and the remedy. */
enum discovery target_discover(struct target *target, int64_t wait_ns, struct error *error);

/* Whether a discovered target answers to that model's name. An error says what it does serve. */
bool target_serves(const struct target *target, const char *model, struct error *error);

/* The context that it lists for that model, or else for its own. */
int32_t target_model_context(const struct target *target, const char *model);

/* The caller frees these. */
char *target_locate(const struct target *target, const char *prefix,
                    const char *path); /* with the query */
char *target_endpoint(const struct target *target, const struct dialect *dialect, bool stream);

/* Replaces the key, header values and URL credentials in `text`. Servers echo them in errors. */
void target_redact(const struct target *target, struct buffer *text);

#endif
