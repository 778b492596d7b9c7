/* weir compare: the regression gate. */
#include "reports/compare/compare.h"
#include "cli/commands.h"
#include "cli/compare_live.h"
#include "cli/output_options.h"
#include "lib/base/console.h"
#include "reports/result/metric.h"

static const struct command_help help = {
    .name = "compare",
    .arguments = "BASE NEW",
    .example = "weir compare main.json branch.json --tolerance 5% --markdown summary.md",
    .summary = "Tell whether NEW is worse than BASE. Each is a result of bench or check, or a "
               "folder of repeats; with --live, a server. Exits with 1 for a regression, 0 for "
               "none, and 3 when the runs "
               "are too noisy or invalid to tell.",
};

static bool parse_metrics(const char *text, void *value, struct error *error)
{
    struct text_list *names = value;
    text_list_split(names, text, ',');
    bool known = names->count > 0 || error_set(error, "name at least one metric, such as ttft.p99");
    for (size_t i = 0; known && i < names->count; i++) {
        known = metric_parse(names->items[i], &(struct metric){0}, error);
    }
    return known;
}

static bool read_side(struct compare_side *side, const char *path, struct error *error)
{
    side->name = path;
    return result_set_read(&side->set, path, error) && result_set_merge_shards(&side->set, error);
}

static enum status compare(struct compare_request *request, char *const *inputs,
                           struct output_paths *paths)
{
    struct error error;
    bool ready = output_begin(paths, (const char *const *)inputs, 2, &error) &&
                 read_side(&request->base, inputs[0], &error) &&
                 read_side(&request->new, inputs[1], &error);
    struct result *result = ready ? compare_results(request, &error) : NULL;
    if (result == NULL) {
        console_error("%s", error.message);
    }
    enum status status = result != NULL ? output_deliver(paths, result) : STATUS_USAGE;
    result_destroy(result);
    return status;
}

/* Files were measured as they were, so an option that says how to measure would do nothing. */
static bool check_not_live(const struct options *options, struct error *error)
{
    const char *name = options_given_between(options, "live", "json");
    if (name != NULL) {
        return error_set(error, "--%s needs --live and two servers", name);
    }
    return options_arguments(options)->count == 2 ||
           error_set(error,
                     "name two results, BASE and NEW; put the repeats of a side in a folder");
}

enum status command_compare(int argc, char **argv)
{
    struct compare_request request = {.tolerance = COMPARE_DEFAULT_TOLERANCE,
                                      .floor_ns = COMPARE_DEFAULT_FLOOR_NS};
    struct live_options live = {0};
    struct output_paths paths = {0};
    struct options *options = options_create(&help);
    options_heading(options, "Judging");
    options_fraction(options, "tolerance", &request.tolerance, "How much worse a metric may get");
    options_duration(options, "floor", &request.floor_ns,
                     "A latency may always rise by this much; tpot and itl, by a fiftieth of it");
    options_custom(options, "metrics", "NAME,...", parse_metrics, &request.metrics,
                   "What to compare beside the error rate, named as for --require");
    options_extend_help(options, " (default %s)", COMPARE_DEFAULT_METRICS);
    live_options_add(options, &live);
    output_options_add(options, &paths);
    enum status status = STATUS_USAGE;
    if (options_parse(options, argc, argv, &status)) {
        struct error error;
        if (live.live) {
            status = live_options_run(options, &live, &request, &paths);
        } else if (check_not_live(options, &error)) {
            status = compare(&request, options_arguments(options)->items, &paths);
        } else {
            status = options_refuse(options, "%s", error.message);
        }
    }
    result_set_free(&request.base.set);
    result_set_free(&request.new.set);
    text_list_free(&request.metrics);
    load_options_free(&live.load);
    options_destroy(options);
    return status;
}
