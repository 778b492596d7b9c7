/* weir check: conformance checks against a live target; and weir replay, which runs one scenario.
 */
#include "cli/commands.h"
#include "cli/output_options.h"
#include "cli/reference_options.h"
#include "cli/target_options.h"
#include "conformance/reproducer/handover.h"
#include "conformance/runner/runner.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/process.h"
#include "lib/client/target/target_redact.h"
#include "reports/result/known.h"

#define DEFAULT_SILENCE_NS (20 * NS_PER_S)
/* The default amount takes half of this on a target that makes a token in 5 ms. */
#define DEFAULT_EXPLORE_NS (180 * NS_PER_S)
#define DEMO_EXPLORE_NS (40 * NS_PER_S) /* so that the whole demo takes under two minutes */
#define MAX_SCENARIO_BYTES (16 * MIB)

enum {
    DEFAULT_MAX_STREAMS = 136,
    MAX_STREAMS = 2048,
    OWN_FILES = 24, /* standard streams, event loops, a resolver and a few lone requests */
    MAX_LONG_TOKENS = 1000000,
};

struct check_command {
    struct target_options target;
    struct reference_options reference;
    struct output_paths paths;
    struct check_settings settings;
    struct known known;
    const char *scenarios;
    const char *scenario_path; /* of weir replay */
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

static void add_common_options(struct options *options, struct check_command *command)
{
    options_int64(options, "token-budget", 1, INT64_MAX / 2, &command->settings.token_budget,
                  "Stop before prompts and answers come to more tokens than this");
    options_custom(options, "known", "FILE", known_parse_option, &command->known,
                   "Do not fail for the failures that this file lists, an id to a line");
    options_write_with(options, NULL);
    reference_options_add(options, &command->reference, &command->settings);
    options_heading(options, "Gateway mode");
    options_int32(options, "upstream-port", 1, UINT16_MAX, &command->upstream_port,
                  "Be the server behind the gateway at URL, on this port");
    options_text(options, "upstream-host", "ADDRESS", &command->upstream_host,
                 "The address to listen on");
    options_duration(options, "silence", &command->settings.silence_ns,
                     "How long a silence the gateway must sit through");
    target_options_add(options, &command->target);
    output_options_add(options, &command->paths);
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
    options_duration(options, "explore", &settings->explore_ns,
                     "How long to try generated scenarios; 0 is not at all (default: each value "
                     "and 150 mixes, within 3m)");
    options_int64(options, "seed", 0, INT64_MAX, &settings->seed, "Which scenarios to try");
    options_duration(options, "idle", &settings->idle_ns,
                     "Also leave the target alone for this long, and then ask again");
    options_text(options, "scenarios", "DIR", &command->scenarios,
                 "Write each failure's scenario and Python reproducer in this folder");
    options_write_with(options, NULL);
    add_common_options(options, command);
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
    command->settings.launch = target_options_launch(&command->target, 0);
    result->check.strict = command->strict;
    json_set(result->settings, "command", cJSON_CreateString(repeat));
    describe_workload(target, result->settings);
    checks_run(target, &command->settings, upstream, result);
    known_apply(&command->known, result);
    struct error error;
    bool is_written =
        command->scenarios == NULL || handover_write(command->scenarios, &result->check, &error);
    enum status status = output_deliver(&command->paths, result);
    if (!is_written) {
        console_error("%s", error.message);
    }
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
    const char *inputs[] = {command->target.pattern.cacert, command->scenario_path};
    if ((command->scenarios != NULL && !handover_prepare(command->scenarios, &error)) ||
        !output_begin(&command->paths, inputs, COUNT_OF(inputs), &error)) {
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
        status = reference_options_connect(&command->reference, &command->target.pattern,
                                           command->target.wait_ready_ns);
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
    command->settings.explores_briefly = !options_given(options, "explore");
    if (command->settings.explores_briefly) {
        command->settings.explore_ns = command->target.demo ? DEMO_EXPLORE_NS : DEFAULT_EXPLORE_NS;
    }
    if (!check_prefixes_validate(&command->settings, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    if (command->list) {
        list_checks(&command->settings);
        return STATUS_PASSED;
    }
    if (reference_options_resolve(options, &command->reference, &command->settings) !=
        STATUS_PASSED) {
        return STATUS_USAGE;
    }
    if (!check_choice_validate(&command->settings, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    return run_checks(options, command);
}

static struct check_command default_command(void)
{
    return (struct check_command){
        .settings = {.max_streams = DEFAULT_MAX_STREAMS,
                     .silence_ns = DEFAULT_SILENCE_NS,
                     .seed = 1},
        .upstream_host = "127.0.0.1",
        /* Small enough for the checks to fill its slots and its cache. */
        .target.demo_server.options = "--max-running 32 --kv-tokens 16384 --ttft 10ms",
    };
}

static void free_command(struct check_command *command)
{
    target_options_free(&command->target);
    target_free(&command->reference.target);
    known_free(&command->known);
    text_list_free(&command->settings.only);
    text_list_free(&command->settings.skip);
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
    struct check_command command = default_command();
    struct options *options = options_create(&help);
    add_options(options, &command);
    enum status status = STATUS_PASSED;
    if (options_parse(options, argc, argv, &status)) {
        status = carry_out(options, &command);
    }
    free_command(&command);
    options_destroy(options);
    return status;
}

static bool read_scenario(const char *path, struct scenario *scenario, struct error *error)
{
    cJSON *json = json_read_file(path, MAX_SCENARIO_BYTES, error);
    bool is_read = json != NULL &&
                   (scenario_from_json(scenario, json, error) || error_wrap(error, "%s", path));
    cJSON_Delete(json);
    return is_read;
}

/* The scenario of a fixed check names that check, which also runs unless the scenario fails. */
static enum status replay(struct options *options, struct check_command *command,
                          struct scenario *scenario)
{
    struct error error;
    if (command->scenario_path == NULL) {
        return options_refuse(options,
                              "name a scenario first, as weir check --scenarios DIR writes them");
    }
    if (!read_scenario(command->scenario_path, scenario, &error)) {
        console_error("%s", error.message);
        return STATUS_USAGE;
    }
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        if (text_equal(scenario->id, rules[rule].id)) {
            text_list_add(&command->settings.only, "%s", scenario->id);
        }
    }
    /* Its last step is a canary, or else the one that fails; another route may come before. */
    if (command->target.pattern.dialect == NULL) {
        command->target.pattern.dialect = scenario->steps.items[scenario->steps.count - 1].dialect;
    }
    command->settings.replayed = scenario;
    command->settings.gateway = command->upstream_port != 0;
    enum status status =
        reference_options_resolve(options, &command->reference, &command->settings);
    return status == STATUS_PASSED ? run_checks(options, command) : status;
}

enum status command_replay(int argc, char **argv)
{
    static const struct command_help help = {
        .name = "replay",
        .arguments = "SCENARIO URL",
        .example = "weir replay scenarios/hang-concurrent.json localhost:8000",
        .summary = "Runs a scenario that weir check saved, and tells whether its fault is still "
                   "there. It may crash a faulty server.",
    };
    struct check_command command = default_command();
    struct scenario scenario = {0};
    struct options *options = options_create(&help);
    options_heading(options, "Replay");
    add_common_options(options, &command);
    enum status status = STATUS_PASSED;
    if (argc > 1 && argv[1][0] != '-') {
        command.scenario_path = argv[1];
        argv[1] = argv[0];
        argv++;
        argc--;
    }
    if (options_parse(options, argc, argv, &status)) {
        status = replay(options, &command, &scenario);
    }
    scenario_free(&scenario);
    free_command(&command);
    options_destroy(options);
    return status;
}
