/* weir report: renders saved results, and merges the shards of a run. */
#include "cli/commands.h"
#include "cli/output_options.h"
#include "lib/base/console.h"

static const struct command_help help = {
    .name = "report",
    .arguments = "RESULT...",
    .example = "weir report run.json --html run.html",
    .summary = "Render results that --json saved, or the --records of a run that was killed. A "
               "RESULT is a file, or a folder of them. The "
               "shards of one run are merged; other results are shown side by side. The exit code "
               "is the result's own.",
};

static bool check_formats(const struct output_paths *paths, const struct result_set *set,
                          struct error *error)
{
    if (set->results.count > 1 && (paths->json != NULL || paths->vllm_json != NULL)) {
        return error_set(error,
                         "%s holds one result, and these are %zu separate ones; show them with "
                         "--html or --markdown",
                         paths->json != NULL ? "--json" : "--vllm-json", set->results.count);
    }
    return paths->vllm_json == NULL || set->results.items->result->kind == RESULT_BENCH ||
           error_set(error, "--vllm-json needs a result of bench");
}

static enum status report(const struct text_list *inputs, struct output_paths *paths)
{
    struct result_set set = {0};
    struct error error;
    bool ready = output_begin(paths, (const char *const *)inputs->items, inputs->count, &error);
    for (size_t i = 0; ready && i < inputs->count; i++) {
        ready = result_set_read(&set, inputs->items[i], &error);
    }
    ready = ready && result_set_merge_shards(&set, &error);
    if (ready && !check_formats(paths, &set, &error)) {
        output_cancel(paths);
        ready = false;
    }
    if (!ready) {
        console_error("%s", error.message);
    }
    enum status status = ready ? output_deliver_set(paths, &set) : STATUS_USAGE;
    result_set_free(&set);
    return status;
}

enum status command_report(int argc, char **argv)
{
    struct output_paths paths = {0};
    struct options *options = options_create(&help);
    output_options_add(options, &paths);
    output_options_add_vllm(options, &paths);
    enum status status = STATUS_USAGE;
    if (options_parse(options, argc, argv, &status)) {
        const struct text_list *inputs = options_arguments(options);
        status = inputs->count > 0 ? report(inputs, &paths)
                                   : options_refuse(options, "name a file that --json wrote");
    }
    options_destroy(options);
    return status;
}
