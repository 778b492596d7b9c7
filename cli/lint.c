/* weir lint */
#include "conformance/lint.h"
#include "cli/commands.h"
#include "cli/output_options.h"
#include "cli/target_options.h"
#include "lib/base/console.h"

#include <unistd.h>

static const struct command_help help = {
    .name = "lint",
    .arguments = "[FILE]",
    .example = "curl -sN localhost:8000/v1/chat/completions --json @request.json | weir lint",
    .summary = "Judge a recorded stream, from FILE or standard input.",
};

struct lint_settings {
    const struct dialect *dialect;
    bool strict;
    struct output_paths paths;
};

/* `path` is NULL for standard input. */
static enum status lint_file(const struct options *options, const struct lint_settings *settings,
                             const char *path)
{
    const char *name = path != NULL ? path : "standard input";
    FILE *input = path != NULL ? fopen(path, "rbe") : stdin;
    if (input == NULL) {
        console_error("cannot read %s: %m", name);
        return STATUS_USAGE;
    }
    struct buffer repeat = {0};
    if (path != NULL) {
        buffer_append_text(&repeat, "weir lint ");
        text_append_shell_word(&repeat, path);
        options_append_given(options, &repeat);
    }
    struct result *result = result_create(RESULT_CHECK, NULL);
    result->target.url = text_copy(name);
    cJSON_AddStringToObject(result->settings, "command", "lint");
    result->check.strict = settings->strict;
    struct error error;
    enum status status = STATUS_USAGE;
    if (lint_judge(input, settings->dialect, repeat.data, result, &error)) {
        status = output_deliver(&settings->paths, result);
    } else {
        console_error("cannot read %s: %s", name, error.message);
    }
    result_destroy(result);
    buffer_free(&repeat);
    fclose(input);
    return status;
}

static enum status run(const struct options *options, struct lint_settings *settings)
{
    const struct text_list *files = options_arguments(options);
    struct error error;
    if (files->count > 1) {
        return options_refuse(options, "give one file at a time");
    }
    if (files->count == 0 && isatty(STDIN_FILENO)) {
        return options_refuse(options, "give a file, or pipe a stream in");
    }
    const char *path = files->count > 0 ? files->items[0] : "-";
    if (!output_begin(&settings->paths, &path, 1, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    return lint_file(options, settings, text_equal(path, "-") ? NULL : path);
}

enum status command_lint(int argc, char **argv)
{
    struct lint_settings settings = {0};
    struct options *options = options_create(&help);
    options_heading(options, "Judging");
    target_options_add_api(options, &settings.dialect);
    options_extend_help(options, " (default: by the stream)");
    options_flag(options, "strict", &settings.strict, "Warnings fail");
    output_options_add(options, &settings.paths);
    enum status status = STATUS_PASSED;
    if (options_parse(options, argc, argv, &status)) {
        status = run(options, &settings);
    }
    options_destroy(options);
    return status;
}
