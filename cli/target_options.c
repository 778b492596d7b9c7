#include "cli/target_options.h"

#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/base/secrets.h"
#include "lib/base/units.h"
#include "lib/client/target/target_redact.h"

#include <string.h>

/* A large model takes minutes to load, and a server that fails says so by exiting. */
#define LAUNCH_READY_NS (600 * NS_PER_S)
#define LAUNCH_URL "127.0.0.1:" LAUNCH_PORT

enum {
    NOTED_LINES = 6, /* of a dead server's output, in a result's notes */
};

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

static bool parse_launch(const char *text, void *value, struct error *error)
{
    text_list_add(value, "%s", text);
    return strstr(text, LAUNCH_PORT) != NULL ||
           error_set(error, "write " LAUNCH_PORT " where the server's port goes, as in "
                            "'llama-server -m model.gguf --port " LAUNCH_PORT "'");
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
    options_custom(options, "launch", "'COMMAND " LAUNCH_PORT "'", parse_launch, &chosen->commands,
                   "Start the server with this shell command, in place of a URL");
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
                     "Wait this long for the target to start (default: 10m with --launch)");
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
                              const char *url, struct launch *launch)
{
    struct target target;
    struct error error;
    if (!target_copy_for(&target, &chosen->pattern, url, &error)) {
        launch_destroy(launch);
        return options_refuse(options, "%s", error.message);
    }
    *ARRAY_ADD(&chosen->launches) = launch;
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

static enum status add_launch(const struct options *options, struct target_options *chosen,
                              const char *command, const char *url_pattern)
{
    struct error error;
    int64_t ready_ns = chosen->wait_ready_ns > 0 ? chosen->wait_ready_ns : LAUNCH_READY_NS;
    struct launch *launch = launch_create(command, ready_ns, &error);
    if (launch == NULL) {
        console_error("%s", error.message);
        return STATUS_NO_VERDICT;
    }
    char *url = launch_expand(launch, url_pattern);
    enum status status = add_target(options, chosen, url, launch);
    free(url);
    return status;
}

static enum status start_server(const struct target_options *chosen, size_t index)
{
    struct launch *launch = chosen->launches.items[index];
    struct error error;
    enum status status = launch_start(launch, &chosen->targets.items[index], &error);
    if (status != STATUS_PASSED) {
        char *output = process_interrupted() ? NULL : launch_output(launch, 0);
        for (char *rest = output; rest != NULL && *rest != '\0';) {
            console_line("  %s", strsep(&rest, "\n"));
        }
        free(output);
        console_error("%s", error.message);
    }
    return status;
}

/* It starts at once, so that a wrong --fault is found with the other mistakes of usage. The shell's
 * parent is this program. */
static enum status add_demo(const struct options *options, struct target_options *chosen)
{
    const char *serve_options = chosen->demo_server.options;
    struct buffer command = {0};
    buffer_printf(&command, "exec /proc/$PPID/exe serve --port " LAUNCH_PORT " --quiet %s",
                  serve_options != NULL ? serve_options : "");
    for (size_t i = 0; i < chosen->demo_server.faults.count; i++) {
        buffer_append_text(&command, " --fault=");
        text_append_shell_word(&command, chosen->demo_server.faults.items[i]);
    }
    enum status status = add_launch(options, chosen, command.data, LAUNCH_URL);
    buffer_free(&command);
    if (status != STATUS_PASSED) {
        return status;
    }
    status = start_server(chosen, 0);
    if (status == STATUS_PASSED) {
        console_line("Started a simulated server at %s. Its speed is made up, not a model's.",
                     chosen->targets.items->url);
    }
    return launch_exit_code(chosen->launches.items[0]) == STATUS_USAGE ? STATUS_USAGE : status;
}

/* The argument that says where launched servers are reached, as a gateway's prefix does; or NULL.
 */
static const char *launch_url(const struct options *options, const struct target_options *chosen)
{
    const struct text_list *urls = options_arguments(options);
    for (size_t i = 0; chosen->commands.count > 0 && i < urls->count; i++) {
        if (strstr(urls->items[i], LAUNCH_PORT) != NULL) {
            return urls->items[i];
        }
    }
    return NULL;
}

static enum status check_sources(const struct options *options, const struct target_options *chosen,
                                 size_t max_urls)
{
    size_t urls = options_arguments(options)->count - (launch_url(options, chosen) != NULL);
    size_t commands = chosen->commands.count;
    if (chosen->demo && urls + commands > 0) {
        return options_refuse(options, "give %s or --demo, not both",
                              urls > 0 ? "a URL" : "--launch");
    }
    if (!chosen->demo && urls + commands == 0) {
        return options_refuse(
            options, "give the server's URL, such as localhost:8000, or --launch or --demo");
    }
    if (urls > max_urls) {
        return options_refuse(options, "there are %zu arguments, but only %zu URL%s may be given",
                              urls, max_urls, text_plural(max_urls));
    }
    if (urls + commands > max_urls) {
        return options_refuse(options,
                              "each URL and each --launch is a server: there are %zu, but "
                              "only %zu may be given",
                              urls + commands, max_urls);
    }
    if (chosen->demo_server.faults.count > 0 && !chosen->demo) {
        return options_refuse(options, "--fault needs --demo; or give it to weir serve");
    }
    if (commands > 0 && chosen->pattern.proxy != NULL) {
        return options_refuse(options,
                              "--launch starts a server on this machine; leave out --proxy");
    }
    return STATUS_PASSED;
}

enum status target_options_resolve(const struct options *options, struct target_options *chosen,
                                   size_t max_urls)
{
    enum status status = check_sources(options, chosen, max_urls);
    if (status != STATUS_PASSED) {
        return status;
    }
    if (!take_key(chosen)) {
        return options_refuse(options, "the API key holds a line break or a control character");
    }
    if (chosen->demo) {
        return add_demo(options, chosen);
    }
    const struct text_list *urls = options_arguments(options);
    const char *pattern = launch_url(options, chosen);
    for (size_t i = 0; status == STATUS_PASSED && i < urls->count; i++) {
        if (urls->items[i] != pattern) {
            status = add_target(options, chosen, urls->items[i], NULL);
        }
    }
    for (size_t i = 0; status == STATUS_PASSED && i < chosen->commands.count; i++) {
        status = add_launch(options, chosen, chosen->commands.items[i],
                            pattern != NULL ? pattern : LAUNCH_URL);
    }
    return status;
}

enum status target_options_connect(struct target_options *chosen)
{
    for (size_t i = chosen->targets.count - chosen->commands.count; i < chosen->targets.count;
         i++) {
        enum status status = start_server(chosen, i);
        if (status != STATUS_PASSED) {
            return status;
        }
    }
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

struct launch *target_options_launch(const struct target_options *chosen, size_t index)
{
    return chosen->launches.items[index];
}

void target_options_note_endings(const struct target_options *chosen, struct result *result)
{
    for (size_t i = 0; i < chosen->launches.count; i++) {
        const struct launch *launch = chosen->launches.items[i];
        if (launch == NULL || launch_exit_code(launch) < 0) {
            continue;
        }
        char *output = launch_output(launch, 0);
        struct text_list lines = {0};
        text_list_split(&lines, output, '\n');
        size_t shown = MIN(lines.count, NOTED_LINES);
        struct buffer last = {0};
        text_list_join(&last, &(struct text_list){lines.items + lines.count - shown, shown}, " | ");
        text_list_add(&result->notes, "The server at %s ended during the run: %s",
                      chosen->targets.items[i].url, buffer_text(&last));
        buffer_free(&last);
        text_list_free(&lines);
        free(output);
    }
}

char *target_options_command(const struct options *options, const struct target_options *chosen,
                             const char *command)
{
    const struct target *target = &chosen->targets.items[0];
    struct buffer line = {0};
    const char *place = chosen->demo                 ? "--demo"
                        : chosen->commands.count > 0 ? launch_url(options, chosen)
                                                     : target->url;
    buffer_printf(&line, "weir %s", command);
    if (place != NULL) {
        buffer_append_char(&line, ' ');
        text_append_shell_word(&line, place);
    }
    options_append_given(options, &line);
    secrets_redact(secrets_of_process(), &line);
    return buffer_take(&line);
}

void target_options_free(struct target_options *chosen)
{
    for (size_t i = 0; i < chosen->targets.count; i++) {
        launch_destroy(chosen->launches.items[i]);
        target_free(&chosen->targets.items[i]);
    }
    free(chosen->launches.items);
    text_list_free(&chosen->commands);
    text_list_free(&chosen->demo_server.faults);
    free(chosen->targets.items);
    target_free(&chosen->pattern);
}
