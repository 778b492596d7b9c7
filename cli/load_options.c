#include "cli/load_options.h"

#include "cli/load_settings.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/hub/hub.h"

#define STREAM_SILENCE_NS (60 * NS_PER_S)
/* A plain answer shows nothing until all of it has been generated. */
#define PLAIN_SILENCE_NS (300 * NS_PER_S)
#define DEFAULT_BURSTINESS 0.5
#define MIN_BURSTINESS 0.01
#define MAX_BURSTINESS 1000

enum {
    MAX_THREADS = 256,
    MAX_TURNS = 10000,
    MAX_PREFIX_TOKENS = 10000000,
    MAX_PREFIXES = 1000000,
};

static bool parse_range(const char *text, void *range, struct error *error)
{
    return token_range_parse(text, range, error);
}

static bool parse_arrival(const char *text, void *value, struct error *error)
{
    const struct arrival_process **process = value;
    *process = arrival_process_named(text, error);
    return *process != NULL;
}

bool load_options_parse_slo(const char *text, void *slo, struct error *error)
{
    return slo_parse(text, slo, error);
}

void load_options_add_workload(struct options *options, struct load_options *chosen)
{
    struct workload_settings *settings = &chosen->settings;
    settings->prefix_count = 1;
    options_heading(options, "What to send");
    options_custom_once(options, "input-tokens", "N|MIN:MAX", parse_range, &settings->input_tokens,
                        "Length of synthetic prompts (default 128)");
    options_custom_once(options, "output-tokens", "N|MIN:MAX", parse_range,
                        &settings->output_tokens,
                        "Length of answers (default 128, or a dataset's own)");
    options_int32(options, "prefix-tokens", 0, MAX_PREFIX_TOKENS, &settings->prefix_tokens,
                  "Tokens of a synthetic prompt that are a shared prefix");
    options_int32(options, "prefix-count", 1, MAX_PREFIXES, &settings->prefix_count,
                  "How many different prefixes there are");
    options_text(options, "dataset", "FILE", &settings->dataset,
                 "ShareGPT, JSONL, plain lines, or a Mooncake, Azure or BurstGPT trace");
    options_int32(options, "turns", 1, MAX_TURNS, &settings->turns,
                  "Turns in a synthetic conversation, or the most taken from a dataset's");
    options_duration(options, "think-time", &chosen->load.think_ns,
                     "Pause between an answer and the next turn");
    options_fraction(options, "cancel", &chosen->load.cancel_share,
                     "Drop this share of requests, each at a random moment");
    options_flag(options, "no-stream", &chosen->no_stream, "Ask for plain answers");
    options_text(options, "tokenizer", "MODEL", &chosen->tokenizer_name,
                 "Folder or hub name; sizes prompts, and counts answers that lack usage");
    options_int64(options, "seed", 0, INT64_MAX, &chosen->seed,
                  "Fixes lengths, order and arrivals");
}

void load_options_add_pacing(struct options *options, struct load_options *chosen)
{
    struct load *load = &chosen->load;
    load->arrival = arrival_process_default();
    load->burstiness = DEFAULT_BURSTINESS;
    options_custom_once(options, "arrival", "KIND", parse_arrival, &load->arrival,
                        "Spacing in an open loop: poisson, constant or gamma");
    options_extend_help(options, " (default %s)", load->arrival->name);
    options_number(options, "burstiness", "X", MIN_BURSTINESS, MAX_BURSTINESS, &load->burstiness,
                   "Shape of gamma: 1 is Poisson, less is burstier");
    options_int32(options, "threads", 1, MAX_THREADS, &load->threads,
                  "Threads that send (default: one for 256 streams, as cores allow)");
}

void load_options_add_target(struct options *options, struct load_options *chosen)
{
    target_options_add(options, &chosen->target);
    options_custom_once(
        options, "silence-timeout", "T", target_options_parse_timeout,
        &chosen->load.silence_timeout_ns,
        "Without the timeouts above, call it a hang when no request advances for this long");
    options_extend_help(options, " (default %gs; %gs for plain answers)",
                        clock_to_seconds(STREAM_SILENCE_NS), clock_to_seconds(PLAIN_SILENCE_NS));
}

static struct tokenizer *load_tokenizer(const char *name, struct error *error)
{
    if (file_exists(name) && !file_is_folder(name)) {
        return tokenizer_load(name, error);
    }
    char *folder = hub_fetch(name, HUB_TOKENIZER, error);
    if (folder == NULL) {
        return NULL;
    }
    char *path = text_format("%s/tokenizer.json", folder);
    struct tokenizer *tokenizer = tokenizer_load(path, error);
    free(path);
    free(folder);
    return tokenizer;
}

static bool create_workload(struct load_options *chosen, struct error *error)
{
    if (chosen->tokenizer_name != NULL) {
        chosen->tokenizer = load_tokenizer(chosen->tokenizer_name, error);
        if (chosen->tokenizer == NULL) {
            return error_wrap(error, "--tokenizer");
        }
    }
    chosen->settings.stream = !chosen->no_stream;
    chosen->settings.seed = (uint64_t)chosen->seed;
    chosen->settings.tokenizer = chosen->tokenizer;
    const struct dialect *given = chosen->target.pattern.dialect;
    chosen->settings.dialect = given != NULL ? given : chosen->target.targets.items->named_dialect;
    chosen->workload = workload_create(&chosen->settings, error);
    bool usable = chosen->workload != NULL;
    for (size_t i = 0; usable && i < chosen->target.targets.count; i++) {
        usable = workload_check(chosen->workload, &chosen->target.targets.items[i], error);
    }
    return usable;
}

static bool begin_outputs(const struct load_options *chosen, struct output_paths *paths,
                          struct error *error)
{
    const char *name = chosen->tokenizer_name;
    char *in_folder = name != NULL ? text_format("%s/tokenizer.json", name) : NULL;
    const char *inputs[] = {chosen->settings.dataset, chosen->target.pattern.cacert,
                            name != NULL && file_is_folder(name) ? in_folder : name};
    bool begun = chosen->dry_run ? output_check(paths, inputs, COUNT_OF(inputs), error)
                                 : output_begin(paths, inputs, COUNT_OF(inputs), error);
    free(in_folder);
    return begun;
}

enum status load_options_prepare(const struct options *options, struct load_options *chosen,
                                 size_t max_urls, struct output_paths *paths)
{
    struct load *load = &chosen->load;
    if (options_given(options, "burstiness") && !options_given(options, "arrival")) {
        load->arrival = arrival_process_named("gamma", &(struct error){0});
    }
    if (options_given(options, "burstiness") && !load->arrival->uses_burstiness) {
        return options_refuse(options, "--burstiness needs --arrival gamma");
    }
    process_raise_file_limit();
    enum status status = target_options_resolve(options, &chosen->target, max_urls);
    struct error error;
    if (status != STATUS_USAGE && !begin_outputs(chosen, paths, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    if (status != STATUS_PASSED) {
        return status;
    }
    if (!create_workload(chosen, &error)) {
        console_error("%s", error.message);
        return STATUS_USAGE;
    }
    load->workload = chosen->workload;
    load->tokenizer = chosen->tokenizer;
    load->stream = !chosen->no_stream;
    load->targets = chosen->target.targets.items;
    load->target_count = chosen->target.targets.count;
    load->seed = (uint64_t)chosen->seed;
    load->salt = random_entropy();
    load->shard = (struct shard){0, 1};
    if (load->silence_timeout_ns == 0) {
        load->silence_timeout_ns = chosen->no_stream ? PLAIN_SILENCE_NS : STREAM_SILENCE_NS;
    }
    return STATUS_PASSED;
}

static bool fit_workload(struct load_options *chosen, struct text_list *notes, struct error *error)
{
    struct load *load = &chosen->load;
    struct target *targets = chosen->target.targets.items;
    const struct target *narrowest = targets;
    for (size_t i = 0; i < load->target_count; i++) {
        const char *label = load_target_label(load, i);
        struct target lone = load_lone_target(load, i);
        if (!workload_probe(chosen->workload, &lone, i == 0, label != NULL ? label : "The target",
                            notes)) {
            load->suspect = &targets[i];
        }
        targets[i].profile = lone.profile;
        if (!text_equal(lone.model, targets->model)) {
            text_list_add(notes, "%s serves %s, not %s.", lone.url, lone.model, targets->model);
        }
        if (lone.max_context > 0 &&
            (narrowest->max_context == 0 || lone.max_context < narrowest->max_context)) {
            narrowest = &targets[i];
        }
    }
    return workload_fit(chosen->workload, narrowest, notes, error);
}

struct result *load_options_connect(struct load_options *chosen, enum result_kind kind,
                                    enum status *status)
{
    process_catch_interrupts();
    *status = target_options_connect(&chosen->target);
    if (*status != STATUS_PASSED) {
        return NULL;
    }
    chosen->connected_ns = clock_now_ns();
    struct result *result = result_create(kind, &chosen->load.targets[0]);
    struct error error;
    if (!fit_workload(chosen, &result->notes, &error)) {
        console_error("%s", error.message);
        result_destroy(result);
        *status = STATUS_USAGE;
        return NULL;
    }
    load_settings_describe(chosen, result->settings);
    return result;
}

void load_options_free(struct load_options *chosen)
{
    if (chosen->workload != NULL) {
        workload_destroy(chosen->workload);
    }
    if (chosen->tokenizer != NULL) {
        tokenizer_destroy(chosen->tokenizer);
    }
    target_options_free(&chosen->target);
}
