/* weir check: conformance checks against a live target. */
#include "cli/commands.h"
#include "cli/output_options.h"
#include "cli/target_options.h"
#include "conformance/runner/runner.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/process.h"
#include "lib/client/target/target_redact.h"

#define DEFAULT_SILENCE_NS (20 * NS_PER_S)

enum {
    DEFAULT_MAX_STREAMS = 136,
    MAX_STREAMS = 2048,
    OWN_FILES = 24, /* standard streams, event loops, a resolver and a few lone requests */
    MAX_LONG_TOKENS = 1000000,
};

struct check_command {
    struct target_options target;
    struct output_paths paths;
    struct check_settings settings;
    bool list;
    bool strict;
    int32_t upstream_port;
    const char *upstream_host;
};

static bool parse_prefixes(const char *text, void *value, struct error *error)
{
    struct text_list *prefixes = value;
    size_t before = prefixes->count;
    text_list_split(prefixes, text, ',');
    return prefixes->count > before || error_set(error, "name a group or a check, such as stream/");
}

static void add_options(struct options *options, struct check_command *command)
{
    struct check_settings *settings = &command->settings;
    options_heading(options, "Checks");
    options_flag(options, "list", &command->list, "List the checks, and run none");
    options_custom(options, "only", "PREFIX,...", parse_prefixes, &settings->only,
                   "Run only the checks whose ids start so, such as stream/");
    options_write_with(options, NULL);
    options_custom(options, "skip", "PREFIX,...", parse_prefixes, &settings->skip,
                   "Leave out the checks whose ids start so");
    options_write_with(options, NULL);
    options_flag(options, "strict", &command->strict, "Count a warning as a failure");
    options_flag(options, "require-determinism", &settings->require_determinism,
                 "Fail when an answer changes with the batch that it is in");
    options_duration(options, "soak", &settings->soak_ns,
                     "Afterwards, mix load, drops and bad requests for this long");
    options_int32(options, "max-streams", 2, MAX_STREAMS, &settings->max_streams,
                  "The most requests to send together");
    options_int32(options, "long-tokens", 16, MAX_LONG_TOKENS, &settings->long_tokens,
                  "Length of long answers (default: a few seconds' worth)");
    options_heading(options, "Gateway mode");
    options_int32(options, "upstream-port", 1, UINT16_MAX, &command->upstream_port,
                  "Be the server behind the gateway at URL, on this port");
    options_text(options, "upstream-host", "ADDRESS", &command->upstream_host,
                 "The address to listen on");
    options_duration(options, "silence", &settings->silence_ns,
                     "How long a silence the gateway must sit through");
    target_options_add(options, &command->target);
    output_options_add(options, &command->paths);
}

static void list_checks(const struct check_settings *given)
{
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        if (check_is_named(given, rule)) {
            printf("%-26s %s\n", rules[rule].id, rules[rule].expected);
        }
    }
}

/* compare demands that it be equal. */
static void describe_workload(const struct target *target, cJSON *settings)
{
    if (target->extra_body != NULL && target->extra_body->child != NULL) {
        json_set(cJSON_AddObjectToObject(settings, "workload"), "extra_body",
                 target_shown_extra_body(target));
    }
}

static enum status judge_target(const struct options *options, struct check_command *command,
                                struct upstream *upstream)
{
    const struct target *target = &command->target.targets.items[0];
    console_line("Checking %s at %s. These checks may crash a faulty server: use one that nobody "
                 "depends on.",
                 target->model, target->url);
    struct result *result = result_create(RESULT_CHECK, target);
    char *repeat = target_options_command(options, &command->target, "check");
    command->settings.command = repeat;
    result->check.strict = command->strict;
    json_set(result->settings, "command", cJSON_CreateString(repeat));
    describe_workload(target, result->settings);
    checks_run(target, &command->settings, upstream, result);
    enum status status = output_deliver(&command->paths, result);
    result_destroy(result);
    free(repeat);
    return status;
}

/* Usage mistakes are found before any output is touched. */
static enum status prepare(const struct options *options, struct check_command *command,
                           struct upstream **upstream)
{
    struct error error;
    if (command->settings.gateway && command->target.demo) {
        return options_refuse(options, "--upstream-port needs the URL of a gateway, not --demo");
    }
    enum status status = target_options_resolve(options, &command->target, 1);
    if (status == STATUS_USAGE) {
        return status;
    }
    if (command->settings.gateway &&
        command->target.targets.items[0].dialect->stream_path == NULL) {
        return options_refuse(options, "gateway mode needs an API that streams");
    }
    const char *inputs[] = {command->target.pattern.cacert};
    if (!output_begin(&command->paths, inputs, COUNT_OF(inputs), &error)) {
        return options_refuse(options, "%s", error.message);
    }
    if (command->settings.gateway) {
        *upstream = upstream_start(command->upstream_host, command->upstream_port, &error);
        if (*upstream == NULL) {
            return options_refuse(options, "%s", error.message);
        }
    }
    return status;
}

static enum status run_checks(const struct options *options, struct check_command *command)
{
    /* Some checks hold every slot and queue as many again. */
    int64_t streams = (process_raise_file_limit() - OWN_FILES) / 2;
    command->settings.max_streams_by_files = (int32_t)MIN(MAX(streams, 2), MAX_STREAMS);
    process_catch_interrupts();
    struct upstream *upstream = NULL;
    enum status status = prepare(options, command, &upstream);
    if (status == STATUS_PASSED) {
        status = target_options_connect(&command->target);
    }
    if (status == STATUS_PASSED) {
        status = judge_target(options, command, upstream);
    }
    upstream_stop(upstream);
    return status;
}

static enum status carry_out(const struct options *options, struct check_command *command)
{
    struct error error;
    command->settings.gateway = command->upstream_port != 0;
    if (!check_prefixes_validate(&command->settings, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    if (command->list) {
        list_checks(&command->settings);
        return STATUS_PASSED;
    }
    if (!check_choice_validate(&command->settings, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    return run_checks(options, command);
}

enum status command_check(int argc, char **argv)
{
    static const struct command_help help = {
        .name = "check",
        .arguments = "URL",
        .example = "weir check localhost:8000",
        .summary = "Tests whether a server streams correctly, and keeps doing so when clients pile "
                   "on or walk away. The checks may crash a faulty server.",
    };
    struct check_command command = {
        .settings = {.max_streams = DEFAULT_MAX_STREAMS, .silence_ns = DEFAULT_SILENCE_NS},
        .upstream_host = "127.0.0.1",
        /* Small enough for the checks to fill its slots and its cache. */
        .target.demo_server.options = "--max-running 32 --kv-tokens 16384 --ttft 10ms",
    };
    struct options *options = options_create(&help);
    add_options(options, &command);
    enum status status = STATUS_PASSED;
    if (options_parse(options, argc, argv, &status)) {
        status = carry_out(options, &command);
    }
    target_options_free(&command.target);
    text_list_free(&command.settings.only);
    text_list_free(&command.settings.skip);
    options_destroy(options);
    return status;
}
