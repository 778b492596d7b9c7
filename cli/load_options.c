#include "cli/load_options.h"

#include "bench/workload/dataset.h"
#include "cli/load_settings.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/client/target/target_redact.h"
#include "lib/hub/hub.h"

#include <string.h>

#define STREAM_SILENCE_NS (60 * NS_PER_S)
/* A plain answer shows nothing until all of it has been generated. */
#define PLAIN_SILENCE_NS (300 * NS_PER_S)
#define DEFAULT_BURSTINESS 0.5
#define MIN_BURSTINESS 0.01
#define MAX_BURSTINESS 1000

enum {
    MAX_THREADS = 256,
    MAX_TURNS = 10000,
    MAX_PAGES = 512,
    MAX_SERVER_METRICS = 16,
    MAX_PREFIX_TOKENS = 10000000,
    MAX_PREFIXES = 1000000,
};

static bool parse_range(const char *text, void *range, struct error *error)
{
    return spread_parse_tokens(text, range, error);
}

static bool parse_think_time(const char *text, void *spread, struct error *error)
{
    return spread_parse_time(text, spread, error);
}

static bool parse_images(const char *text, void *images, struct error *error)
{
    return image_settings_parse(text, images, error);
}

static bool parse_model(const char *text, void *mix, struct error *error)
{
    return model_mix_add(mix, text, error);
}

static bool parse_header_name(const char *text, void *value, struct error *error)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    *(const char **)value = text;
    return (text[0] != '\0' && text[strspn(text, letters)] == '\0') ||
           error_set(error, "give only the header's name, like X-Session-Id");
}

void load_options_want_metric(struct load_options *chosen, const char *name)
{
    if (!text_list_has(&chosen->load.server_metrics, name)) {
        text_list_add(&chosen->load.server_metrics, "%s", name);
    }
}

static bool parse_server_metric(const char *text, void *value, struct error *error)
{
    struct load_options *chosen = value;
    load_options_want_metric(chosen, text);
    if (text[0] == '\0' || strpbrk(text, "{. ") != NULL) {
        return error_set(error, "give a name as the page has it, without labels");
    }
    return chosen->load.server_metrics.count <= MAX_SERVER_METRICS ||
           error_set(error, "the limit is %d", MAX_SERVER_METRICS);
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
    options_custom_once(
        options, "input-tokens", "LENGTH", parse_range, &settings->input_tokens,
        "Of synthetic prompts: N, MIN:MAX, normal:MEAN:SD or lognormal:MEAN:SD (default 128)");
    options_custom_once(options, "output-tokens", "LENGTH", parse_range, &settings->output_tokens,
                        "Of answers, in the same forms (default 128, or a dataset's own)");
    options_int32(options, "prefix-tokens", 0, MAX_PREFIX_TOKENS, &settings->prefix_tokens,
                  "Tokens of a synthetic prompt that are a shared prefix");
    options_int32(options, "prefix-count", 1, MAX_PREFIXES, &settings->prefix_count,
                  "How many different prefixes there are");
    options_text(options, "dataset", "FILE", &settings->dataset,
                 "Prompts, a log of requests or a trace: a file or a folder");
    options_text(options, "prompt-field", "NAME", &settings->prompt_field,
                 "The member or column of a dataset that holds the prompt");
    options_custom_once(options, "images", "N[:WxH]", parse_images, &settings->images,
                        "Made-up images in each prompt, of 512x512 unless given");
    options_int32(options, "turns", 1, MAX_TURNS, &settings->turns,
                  "Turns in a synthetic conversation, or the most taken from a dataset's");
    options_int32(options, "tool-turns", 1, MAX_TURNS, &settings->tool_turns,
                  "Rounds of a tool call and its result, after each turn");
    options_custom_once(options, "tool-result-tokens", "LENGTH", parse_range,
                        &settings->tool_result_tokens, "Of each made-up result (default 128)");
    options_custom_once(options, "think-time", "T", parse_think_time, &chosen->load.think,
                        "Pause between an answer and the next turn; it may vary as lengths do");
    options_custom_once(options, "session-header", "NAME", parse_header_name,
                        &settings->session_header, "Send each conversation's id in this header");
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
    options_redeclare(options, "model", "NAME[=WEIGHT]", parse_model, &chosen->settings.mix,
                      "The model to ask; repeat it for a mix (default: a row's own, or the first "
                      "that the target lists)");
    options_custom_once(
        options, "silence-timeout", "T", target_options_parse_timeout,
        &chosen->load.silence_timeout_ns,
        "Without the timeouts above, call it a hang when no request advances for this long");
    options_extend_help(options, " (default %gs; %gs for plain answers)",
                        clock_to_seconds(STREAM_SILENCE_NS), clock_to_seconds(PLAIN_SILENCE_NS));
    options_texts(options, "metrics-url", "URL", &chosen->metrics_urls,
                  "A Prometheus page to read; may be repeated (default: the target's /metrics)");
    options_write_with(options, NULL); /* it may hold a login */
    options_custom(options, "server-metric", "NAME", parse_server_metric, chosen,
                   "Also read this metric from those pages; may be repeated");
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
    char *path = tokenizer_find_file(folder);
    path = path != NULL ? path : text_format("%s/tokenizer.json", folder);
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
    bool is_by_url = given == NULL && chosen->target.targets.count > 0;
    chosen->settings.dialect = is_by_url ? chosen->target.targets.items->named_dialect : given;
    chosen->workload = workload_create(&chosen->settings, error);
    bool usable = chosen->workload != NULL;
    for (size_t i = 0; usable && i < chosen->target.targets.count; i++) {
        usable = workload_check(chosen->workload, &chosen->target.targets.items[i], error);
    }
    return usable;
}

static bool begin_outputs(const struct options *options, const struct load_options *chosen,
                          struct output_paths *paths, struct error *error)
{
    struct text_list inputs = {0};
    struct text_list others = {0};
    if (chosen->settings.dataset != NULL) {
        /* Whoever reads it says what is wrong with it. */
        dataset_list_files(chosen->settings.dataset, &inputs, &others, &(struct error){0});
    }
    const char *name = chosen->tokenizer_name;
    *ARRAY_ADD(&inputs) = name != NULL && file_is_folder(name)
                              ? tokenizer_find_file(name)
                              : text_copy(name);
    *ARRAY_ADD(&inputs) = text_copy(chosen->target.pattern.cacert);
    *ARRAY_ADD(&inputs) = text_copy(options_config_path(options));
    const char *const *items = (const char *const *)inputs.items;
    bool begun = chosen->dry_run ? output_check(paths, items, inputs.count, error)
                                 : output_begin(paths, items, inputs.count, error);
    text_list_free(&others);
    text_list_free(&inputs);
    return begun;
}

/* The length of a URL's scheme, host and port. */
static size_t origin_length(const char *url)
{
    const char *host = strstr(url, "://") + strlen("://");
    return (size_t)(host - url) + strcspn(host, "/");
}

/* The key and the headers go only to the hosts that they were given for. */
static bool add_page(struct load_options *chosen, const char *url, struct error *error)
{
    struct target page;
    struct target stranger = {.cacert = chosen->target.pattern.cacert};
    if (!target_copy_for(&page, &stranger, url, error)) {
        return false;
    }
    size_t length = origin_length(page.url);
    for (size_t i = 0; i < chosen->target.targets.count; i++) {
        const struct target *target = &chosen->target.targets.items[i];
        if (origin_length(target->url) == length && strncmp(target->url, page.url, length) == 0) {
            target_free(&page);
            target_copy_for(&page, target, url, error);
            break;
        }
    }
    if (strlen(page.url) <= length + 1) {
        char *whole = text_format("%.*s/metrics", (int)length, page.url);
        free(page.url);
        page.url = whole;
    }
    *ARRAY_ADD(&chosen->pages) = page;
    target_hide_secrets(&page);
    for (size_t i = 0; i + 1 < chosen->pages.count; i++) {
        if (text_equal(chosen->pages.items[i].url, page.url)) {
            return error_set(error, "%s is given twice", page.url);
        }
    }
    return chosen->pages.count <= MAX_PAGES || error_set(error, "the limit is %d pages", MAX_PAGES);
}

static bool check_partners(const struct options *options, const struct load_options *chosen,
                           struct error *error)
{
    if (options_given(options, "burstiness") && !chosen->load.arrival->uses_burstiness) {
        return error_set(error, "--burstiness needs --arrival gamma");
    }
    return !options_given(options, "tool-result-tokens") || options_given(options, "tool-turns") ||
           error_set(error, "--tool-result-tokens needs --tool-turns");
}

enum status load_options_prepare(const struct options *options, struct load_options *chosen,
                                 size_t max_urls, struct output_paths *paths)
{
    struct load *load = &chosen->load;
    if (options_given(options, "burstiness") && !options_given(options, "arrival")) {
        load->arrival = arrival_process_named("gamma", &(struct error){0});
    }
    struct error error;
    if (!check_partners(options, chosen, &error)) {
        return options_refuse(options, "%s", error.message);
    }
    if (chosen->settings.mix.names.count > 0) {
        chosen->target.pattern.model = text_copy(chosen->settings.mix.names.items[0]);
    }
    process_raise_file_limit();
    enum status status =
        max_urls > 0 ? target_options_resolve(options, &chosen->target, max_urls) : STATUS_PASSED;
    for (size_t i = 0; status == STATUS_PASSED && i < chosen->metrics_urls.count; i++) {
        if (!add_page(chosen, chosen->metrics_urls.items[i], &error)) {
            return options_refuse(options, "--metrics-url: %s", error.message);
        }
    }
    if (status != STATUS_USAGE && !begin_outputs(options, chosen, paths, &error)) {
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
    load->pages = chosen->pages.items;
    load->page_count = chosen->pages.count;
    load->think_ns = spread_mean(&load->think);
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
        if (!workload_choose_models(chosen->workload, &targets[i], i == 0, notes, error)) {
            return false;
        }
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
    free(result->target.model);
    result->target.model = text_copy(chosen->load.targets[0].model);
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
    for (size_t i = 0; i < chosen->pages.count; i++) {
        target_free(&chosen->pages.items[i]);
    }
    free(chosen->pages.items);
    text_list_free(&chosen->metrics_urls);
    text_list_free(&chosen->load.server_metrics);
    model_mix_free(&chosen->settings.mix);
    target_options_free(&chosen->target);
}
