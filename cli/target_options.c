#include "cli/target_options.h"

#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/client/target/target_redact.h"

#include <string.h>

static bool parse_api(const char *text, void *value, struct error *error)
{
    const struct dialect **dialect = value;
    *dialect = dialect_named(text, error);
    return *dialect != NULL;
}

static bool parse_owned_text(const char *text, void *value, struct error *error)
{
    char **owned = value;
    free(*owned);
    *owned = text_copy(text);
    return text[0] != '\0' || error_set(error, "it is empty");
}

static bool has_control_character(const char *text)
{
    for (; *text != '\0'; text++) {
        if ((unsigned char)*text < ' ' && *text != '\t') {
            return true;
        }
    }
    return false;
}

/* The value may be a secret, so it is not repeated. */
static bool parse_header(const char *text, void *value, struct error *error)
{
    size_t name_length = strcspn(text, ": \t=");
    if (name_length == 0 || text[name_length] != ':' || has_control_character(text)) {
        return error_set(error, "write it on one line, like 'X-Tenant: blue'");
    }
    text_list_add(value, "%s", text);
    return true;
}

static bool parse_extra_body(const char *text, void *value, struct error *error)
{
    cJSON **body = value;
    cJSON_Delete(*body);
    *body = json_parse(text, strlen(text), error);
    return *body != NULL && (cJSON_IsObject(*body) ||
                             error_set(error, "give an object, like '{\"temperature\": 0}'"));
}

static bool parse_cacert(const char *text, void *value, struct error *error)
{
    return parse_owned_text(text, value, error) &&
           (file_exists(text) || error_set(error, "there is no file %s", text));
}

bool target_options_parse_timeout(const char *text, void *value, struct error *error)
{
    int64_t *timeout_ns = value;
    return units_parse_duration(text, timeout_ns, error) &&
           (*timeout_ns > 0 || error_set(error, "it must be longer than 0"));
}

static void write_key(struct buffer *line, const char *text UNUSED, const void *value UNUSED)
{
    buffer_append_text(line, "\"$WEIR_API_KEY\"");
}

static void write_header(struct buffer *line, const char *header, const void *value UNUSED)
{
    char *placeholder = text_format("%.*s: ...", (int)strcspn(header, ":"), header);
    text_append_shell_word(line, placeholder);
    free(placeholder);
}

static void write_extra_body(struct buffer *line, const char *text UNUSED, const void *body)
{
    cJSON *shown = target_shown_extra_body(&(struct target){.extra_body = *(cJSON *const *)body});
    struct buffer json = {0};
    json_write(&json, shown);
    text_append_shell_word(line, buffer_text(&json));
    buffer_free(&json);
    cJSON_Delete(shown);
}

void target_options_add_api(struct options *options, const struct dialect **dialect)
{
    options_custom_once(options, "api", "API", parse_api, dialect, dialects[0]->name);
    for (size_t i = 1; dialects[i] != NULL; i++) {
        options_extend_help(options, "%s%s", dialects[i + 1] != NULL ? ", " : " or ",
                            dialects[i]->name);
    }
}

void target_options_add(struct options *options, struct target_options *chosen)
{
    struct target *pattern = &chosen->pattern;
    options_heading(options, "Target");
    options_flag(options, "demo", &chosen->demo, "Start a simulated server, in place of a URL");
    options_write_with(options, NULL);
    options_texts(options, "fault", "NAME", &chosen->demo_server.faults,
                  "With --demo: give that server a fault from weir serve --list-faults");
    target_options_add_api(options, &pattern->dialect);
    options_extend_help(options, " (default: by the URL, else %s)", dialects[0]->name);
    options_custom_once(options, "model", "NAME", parse_owned_text, &pattern->model,
                        "The model to ask (default: the first that the target lists)");
    options_text(options, "api-key", "KEY", &chosen->api_key,
                 "The target's key (default: $WEIR_API_KEY)");
    options_write_with(options, write_key);
    options_custom(options, "header", "'NAME: VALUE'", parse_header, &pattern->headers,
                   "Add a header to every request; may be repeated");
    options_write_with(options, write_header);
    options_custom_once(options, "extra-body", "JSON", parse_extra_body, &pattern->extra_body,
                        "Merge this object into every request; null removes a member");
    options_write_with(options, write_extra_body);
    options_duration(options, "wait-ready", &chosen->wait_ready_ns,
                     "Wait this long for the target to start");
    options_write_with(options, NULL);
    options_custom_once(options, "first-token-timeout", "T", target_options_parse_timeout,
                        &pattern->first_token_timeout_ns,
                        "Call it a hang after this long with no token");
    options_custom_once(options, "stall-timeout", "T", target_options_parse_timeout,
                        &pattern->stall_timeout_ns,
                        "Call it a hang after this long between tokens");
    options_flag(options, "http2", &pattern->http2, "Use HTTP/2 instead of HTTP/1.1");
    options_custom_once(options, "proxy", "URL", parse_owned_text, &pattern->proxy,
                        "Go through this proxy; the proxy variables are ignored");
    options_custom_once(options, "cacert", "FILE", parse_cacert, &pattern->cacert,
                        "Trust the certificates in this file");
}

/* A key that was read from a file often ends with the line's end. */
static bool take_key(struct target_options *chosen)
{
    const char *key = chosen->api_key != NULL ? chosen->api_key : getenv("WEIR_API_KEY");
    size_t length = key != NULL ? strlen(key) : 0;
    while (length > 0 && strchr(" \r\n", key[length - 1]) != NULL) {
        length--;
    }
    if (length > 0) {
        chosen->pattern.api_key = text_copy_bytes(key, length);
    }
    return length == 0 || !has_control_character(chosen->pattern.api_key);
}

static enum status add_target(const struct options *options, struct target_options *chosen,
                              const char *url)
{
    struct target target;
    struct error error;
    if (!target_copy_for(&target, &chosen->pattern, url, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    *ARRAY_ADD(&chosen->targets) = target;
    target_hide_secrets(&target);
    const struct dialect *first = chosen->targets.items->dialect;
    const struct dialect *named =
        target.named_dialect != NULL ? target.named_dialect : target.dialect;
    if (named != target.dialect) {
        return options_refuse(options, "%s is an endpoint of the %s API, but --api is %s",
                              target.url, named->name, target.dialect->name);
    }
    if (target.dialect != first) {
        return options_refuse(options, "the URLs are of two APIs, %s and %s; give URLs of one",
                              first->name, target.dialect->name);
    }
    return STATUS_PASSED;
}

enum status target_options_resolve(const struct options *options, struct target_options *chosen,
                                   size_t max_urls)
{
    const struct text_list *urls = options_arguments(options);
    if (chosen->demo == (urls->count > 0)) {
        return options_refuse(options, chosen->demo ? "give a URL or --demo, not both"
                                                    : "give the server's URL, such as "
                                                      "localhost:8000, or --demo");
    }
    if (urls->count > max_urls) {
        return options_refuse(options, "there are %zu arguments, but only %zu URL%s may be given",
                              urls->count, max_urls, text_plural(max_urls));
    }
    if (chosen->demo_server.faults.count > 0 && !chosen->demo) {
        return options_refuse(options, "--fault needs --demo; or give it to weir serve");
    }
    if (!take_key(chosen)) {
        return options_refuse(options, "the API key holds a line break or a control character");
    }
    enum status status = STATUS_PASSED;
    if (chosen->demo) {
        char *url = NULL;
        status = demo_start(&chosen->demo_server, &url);
        status = status == STATUS_PASSED ? add_target(options, chosen, url) : status;
        free(url);
    }
    for (size_t i = 0; status == STATUS_PASSED && i < urls->count; i++) {
        status = add_target(options, chosen, urls->items[i]);
    }
    return status;
}

enum status target_options_connect(struct target_options *chosen)
{
    int64_t deadline_ns = clock_now_ns() + chosen->wait_ready_ns;
    for (size_t i = 0; i < chosen->targets.count; i++) {
        struct error error;
        int64_t wait_ns = i == 0 ? chosen->wait_ready_ns : deadline_ns - clock_now_ns();
        enum discovery discovery = target_discover(&chosen->targets.items[i], wait_ns, &error);
        if (discovery != DISCOVERY_READY) {
            console_error("%s", error.message);
            return discovery == DISCOVERY_USAGE ? STATUS_USAGE : STATUS_NO_VERDICT;
        }
    }
    return STATUS_PASSED;
}

char *target_options_command(const struct options *options, const struct target_options *chosen,
                             const char *command)
{
    const struct target *target = &chosen->targets.items[0];
    struct buffer line = {0};
    buffer_printf(&line, "weir %s ", command);
    text_append_shell_word(&line, chosen->demo ? "--demo" : target->url);
    options_append_given(options, &line);
    target_redact(target, &line);
    return buffer_take(&line);
}

void target_options_free(struct target_options *chosen)
{
    demo_free(&chosen->demo_server);
    for (size_t i = 0; i < chosen->targets.count; i++) {
        target_free(&chosen->targets.items[i]);
    }
    free(chosen->targets.items);
    target_free(&chosen->pattern);
}
