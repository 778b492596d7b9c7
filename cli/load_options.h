/* The options that bench and plan share, and the steps from them to a load that is ready to run:
 * load the tokenizer, read the dataset, reach the targets, fit the prompts. */
#ifndef WEIR_CLI_LOAD_OPTIONS_H
#define WEIR_CLI_LOAD_OPTIONS_H

#include "bench/load/load.h"
#include "cli/target_options.h"
#include "reports/output_paths.h"
#include "reports/result/result.h"

struct load_options {
    struct target_options target;
    struct workload_settings settings;
    struct load load;
    const char *tokenizer_name;
    bool no_stream;
    bool dry_run;
    int64_t seed;
    struct text_list metrics_urls;
    ARRAY_OF(struct target) pages;

    struct tokenizer *tokenizer;
    struct workload *workload;
    int64_t connected_ns;
};

/* Sets the defaults too. */
void load_options_add_workload(struct options *options, struct load_options *chosen);
void load_options_add_pacing(struct options *options, struct load_options *chosen);
void load_options_add_target(struct options *options, struct load_options *chosen);

/* Has a metric of the servers' pages read, by their own name for it. */
void load_options_want_metric(struct load_options *chosen, const char *name);

/* Everything that needs no server, output_begin included. `max_urls` may be 0. Any status but
 * STATUS_PASSED has been reported. */
enum status load_options_prepare(const struct options *options, struct load_options *chosen,
                                 size_t max_urls, struct output_paths *paths);

/* Reaches the targets, and makes a result that describes all of the above. NULL when that failed,
 * which has been reported and is worth `*status`. */
struct result *load_options_connect(struct load_options *chosen, enum result_kind kind,
                                    enum status *status);

void load_options_free(struct load_options *chosen);

/* An option_parser for a struct slo. */
bool load_options_parse_slo(const char *text, void *slo, struct error *error);

#endif
