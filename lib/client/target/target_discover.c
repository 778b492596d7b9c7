/* The first contact with a target: is it there, does it take the key, and what does it serve? */
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/http_status.h"
#include "lib/base/process.h"
#include "lib/base/units.h"
#include "lib/client/budget.h"
#include "lib/client/transport/client.h"

#include <string.h>

/* Listing models takes no generation, so this is ample even for a busy server. */
#define LIST_TIMEOUT_NS (10 * NS_PER_S)
#define RETRY_NS (250 * NS_PER_MS)

enum {
    MODELS_SHOWN = 5,
};

static int64_t timeout_ns(const struct target *target)
{
    int64_t given_ns = target->first_token_timeout_ns;
    return given_ns > 0 ? MIN(given_ns, LIST_TIMEOUT_NS) : LIST_TIMEOUT_NS;
}

static struct call *fetch(const struct target *target, const char *prefix, const char *path,
                          const char *body)
{
    char *url = target_locate(target, prefix, path);
    struct call_request request = {
        .url = url,
        .body = body,
        .body_length = body != NULL ? strlen(body) : 0,
        .first_token_timeout_ns = timeout_ns(target),
    };
    struct call *call = call_run(target, &request);
    free(url);
    return call;
}

/* /v1beta/openai is a whole base, but /api/v2/team may be a gateway's prefix. */
static struct call *fetch_from_base(struct target *target)
{
    struct call *call = fetch(target, target->base, "/models", NULL);
    if (!target->base_may_lack_version || call_status(call)->http_status != HTTP_STATUS_NOT_FOUND) {
        return call;
    }
    struct call *other = fetch(target, target->base, "/v1/models", NULL);
    if (call_status(other)->outcome != OUTCOME_OK) {
        call_destroy(other);
        return call;
    }
    char *base = text_format("%s/v1", target->base);
    free(target->base);
    target->base = base;
    target->base_may_lack_version = false;
    call_destroy(call);
    return other;
}

static struct call *fetch_models(struct target *target)
{
    const struct dialect *dialect = target->dialect;
    struct call *call = fetch_from_base(target);
    /* A server of several APIs may check the key in one way for all, as vLLM does. */
    if (call_status(call)->http_status == HTTP_STATUS_UNAUTHORIZED && dialect->key_header != NULL &&
        target->api_key != NULL && !target->wants_bearer) {
        call_destroy(call);
        target->wants_bearer = true;
        call = fetch_from_base(target);
    }
    int status = call_status(call)->http_status;
    if (dialect->index_path != NULL && target->model == NULL &&
        (status == HTTP_STATUS_BAD_REQUEST || status == HTTP_STATUS_NOT_FOUND)) {
        call_destroy(call);
        call = fetch(target, target->root, dialect->index_path, dialect->index_body);
    }
    return call;
}

static bool is_starting(const struct call_status *status)
{
    return status->http_status == 0 || (status->http_status >= HTTP_STATUS_BAD_GATEWAY &&
                                        status->http_status <= HTTP_STATUS_GATEWAY_TIMEOUT);
}

static struct call *await_models(struct target *target, int64_t wait_ns)
{
    int64_t started_ns = clock_now_ns();
    struct call *call = fetch_models(target);
    while (is_starting(call_status(call)) && clock_now_ns() - started_ns < wait_ns &&
           !process_interrupted()) {
        console_progress("waiting for %s: %s of %s", target->url,
                         units_duration(clock_now_ns() - started_ns).text,
                         units_duration(wait_ns).text);
        clock_sleep_until(MIN(clock_now_ns() + RETRY_NS, started_ns + wait_ns));
        call_destroy(call);
        call = fetch_models(target);
    }
    console_progress_end();
    return call;
}

static const char *model_name(const cJSON *entry)
{
    const char *id = json_get_text(entry, "id");
    return id != NULL ? id : json_get_text(entry, "name");
}

/* As vLLM and SGLang, gateways, Anthropic and llama.cpp give it. */
static int32_t context_limit(const cJSON *entry)
{
    int64_t limit = json_get_integer(json_get(entry, "meta"), "n_ctx", 0);
    limit = json_get_integer(entry, "max_input_tokens", limit);
    limit = json_get_integer(entry, "context_length", limit);
    limit = json_get_integer(entry, "max_model_len", limit);
    return limit > 0 && limit <= INT32_MAX ? (int32_t)limit : 0;
}

/* Learns what the list says of its models. */
static void take_models(struct target *target, const struct buffer *body)
{
    struct error ignored;
    cJSON *tree = budget_parse_json(buffer_text(body), body->length, &(bool){false}, &ignored);
    const cJSON *entries = cJSON_IsArray(tree) ? tree : json_get(tree, "data");
    bool listed = false;
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, entries) {
        const char *name = model_name(entry);
        if (name == NULL) {
            continue;
        }
        *ARRAY_ADD(&target->models) = (struct listed_model){text_copy(name), context_limit(entry)};
        if (target->model == NULL) {
            target->model = text_copy(name);
        }
        if (!listed && text_equal(name, target->model)) {
            listed = true;
            target->max_context = context_limit(entry);
            if (target->server == NULL) {
                target->server = text_copy(json_get_text(entry, "owned_by"));
            }
        }
    }
    cJSON_Delete(tree);
}

static const struct listed_model *find_model(const struct target *target, const char *name)
{
    for (size_t i = 0; i < target->models.count; i++) {
        if (text_equal(target->models.items[i].name, name)) {
            return &target->models.items[i];
        }
    }
    return NULL;
}

int32_t target_model_context(const struct target *target, const char *model)
{
    const struct listed_model *listed = find_model(target, model);
    return listed != NULL && listed->max_context > 0 ? listed->max_context : target->max_context;
}

/* Many servers answer to any name, so one that is not listed is tried before it is refused. */
static bool refuses_model(const struct target *target, const char *model)
{
    struct target trial = *target;
    trial.model = (char *)model;
    trial.first_token_timeout_ns = timeout_ns(target);
    struct probe_result probe =
        profile_negotiate(&trial, &(struct request){.text = "Hi", .max_tokens = 1}, NULL);
    return probe.http_status == HTTP_STATUS_BAD_REQUEST ||
           probe.http_status == HTTP_STATUS_NOT_FOUND;
}

bool target_serves(const struct target *target, const char *model, struct error *error)
{
    if (target->models.count == 0 || find_model(target, model) != NULL ||
        !refuses_model(target, model)) {
        return true;
    }
    struct buffer list = {0};
    for (size_t i = 0; i < MIN(target->models.count, MODELS_SHOWN); i++) {
        buffer_printf(&list, "%s%s", i > 0 ? ", " : "", target->models.items[i].name);
    }
    error_format(error, "%s has no model '%s'. It serves: %s%s. Give one to --model", target->url,
                 model, buffer_text(&list), target->models.count > MODELS_SHOWN ? ", ..." : "");
    buffer_free(&list);
    return false;
}

static enum discovery judge_answer(struct target *target, const struct call_status *status,
                                   struct error *error)
{
    enum discovery discovery = DISCOVERY_READY;
    if (status->outcome == OUTCOME_OK) {
        take_models(target, &status->body);
    }
    if (target->model == NULL) {
        error_format(error,
                     "%s/models lists no model (%s). Check the URL, or name one with --model",
                     target->base, status->cause != NULL ? status->cause : "the list is empty");
        discovery = status->http_status <= HTTP_STATUS_WRONG_METHOD ? DISCOVERY_USAGE
                                                                    : DISCOVERY_UNREACHABLE;
    } else if (!target_serves(target, target->model, error)) {
        struct error cause = *error;
        error_format(error, "%s, or leave that out", cause.message);
        discovery = DISCOVERY_USAGE;
    }
    return discovery;
}

enum discovery target_discover(struct target *target, int64_t wait_ns, struct error *error)
{
    struct call *call = await_models(target, wait_ns);
    const struct call_status *status = call_status(call);
    /* With a model named the list is not needed, and a hang is for the run to judge. */
    bool can_go_on = target->model != NULL && status->outcome == OUTCOME_HANG;
    enum discovery discovery = DISCOVERY_UNREACHABLE;
    if (process_interrupted()) {
        error_format(error, "interrupted while waiting for %s", target->url);
    } else if (status->client_fault) {
        error_format(error, "%s", status->cause);
    } else if (status->lacks_http2) {
        error_format(error, "%s answers in HTTP/1.1, not HTTP/2: leave out --http2", target->url);
        discovery = DISCOVERY_USAGE;
    } else if (is_starting(status) && !can_go_on && wait_ns > 0) {
        error_format(error, "%s was not ready within %s: %s", target->url,
                     units_duration(wait_ns).text, status->cause);
    } else if (is_starting(status) && !can_go_on) {
        bool may_come = status->http_status != 0 || strstr(status->cause, "refused") != NULL;
        error_format(error, "cannot reach %s: %s%s", target->url, status->cause,
                     may_come ? ". Check the host and port; if the server is still starting, add "
                                "--wait-ready 5m"
                              : "");
    } else if (status->http_status == HTTP_STATUS_UNAUTHORIZED ||
               (status->http_status == HTTP_STATUS_FORBIDDEN && target->model == NULL)) {
        error_format(error, "%s refused the request: %s", target->url, status->cause);
    } else if (status->http_status == HTTP_STATUS_BAD_REQUEST &&
               strcasestr(buffer_text(&status->body), "HTTPS") != NULL &&
               text_starts_with(target->url, "http:")) {
        error_format(error, "%s wants TLS: start the URL with https://", target->url);
    } else {
        target->address_family = status->address_family;
        target->server = status->server[0] != '\0' ? text_copy(status->server) : NULL;
        discovery = judge_answer(target, status, error);
    }
    call_destroy(call);
    return discovery;
}
