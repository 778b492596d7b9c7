/* The options of every command that talks to a target, and the steps from them to one that is
 * ready: parse the URLs or launch the servers, wait, find the model. */
#ifndef WEIR_CLI_TARGET_OPTIONS_H
#define WEIR_CLI_TARGET_OPTIONS_H

#include "cli/options.h"
#include "lib/client/target/target.h"
#include "lib/launch/launch.h"
#include "reports/result/result.h"

/* All zero to begin with. */
struct target_options {
    struct target pattern; /* what the options set, without a URL */
    const char *api_key;
    int64_t wait_ready_ns;
    bool demo;
    struct {
        const char *options; /* for `serve`, as a shell reads them; or NULL */
        struct text_list faults;
    } demo_server;
    struct text_list commands;          /* of --launch */
    ARRAY_OF(struct target) targets;    /* one for each URL, then one for each command */
    ARRAY_OF(struct launch *) launches; /* one for each target; NULL for a URL's */
};

void target_options_add(struct options *options, struct target_options *chosen);

/* --api alone. */
void target_options_add_api(struct options *options, const struct dialect **dialect);

/* Makes `targets` from the arguments and --launch, at most `max_urls`, or starts the --demo
 * server. Call it before any thread starts. Any status but STATUS_PASSED has been reported. */
enum status target_options_resolve(const struct options *options, struct target_options *chosen,
                                   size_t max_urls);

/* Starts the servers of --launch, and discovers every target. Any status but STATUS_PASSED has
 * been reported. */
enum status target_options_connect(struct target_options *chosen);

/* What started that target, with --launch or --demo; else NULL. */
struct launch *target_options_launch(const struct target_options *chosen, size_t index);

/* Adds to the result's notes how a launched server ended by itself, and its last lines. */
void target_options_note_endings(const struct target_options *chosen, struct result *result);

/* A command line with the same options, for the first target, with placeholders for secrets:
 * "weir check http://localhost:8000 --api completions". The caller frees it. */
char *target_options_command(const struct options *options, const struct target_options *chosen,
                             const char *command);

/* Also ends the launched servers. */
void target_options_free(struct target_options *chosen);

/* For options_custom: a duration, in an int64_t, that may not be 0. */
bool target_options_parse_timeout(const char *text, void *value, struct error *error);

#endif
