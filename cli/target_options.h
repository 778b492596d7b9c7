/* The options of every command that talks to a target, and the steps from them to one that is
 * ready: start the --demo server, parse the URLs, wait, find the model. */
#ifndef WEIR_CLI_TARGET_OPTIONS_H
#define WEIR_CLI_TARGET_OPTIONS_H

#include "cli/demo.h"
#include "cli/options.h"
#include "lib/client/target/target.h"

/* All zero to begin with. */
struct target_options {
    struct target pattern; /* what the options set, without a URL */
    const char *api_key;
    int64_t wait_ready_ns;
    bool demo;
    struct demo demo_server;
    ARRAY_OF(struct target) targets; /* one for each URL */
};

void target_options_add(struct options *options, struct target_options *chosen);

/* --api alone. */
void target_options_add_api(struct options *options, const struct dialect **dialect);

/* Makes `targets` from the arguments, at most `max_urls`, or starts the --demo server. Sends
 * nothing. Any status but STATUS_PASSED has been reported. */
enum status target_options_resolve(const struct options *options, struct target_options *chosen,
                                   size_t max_urls);

/* Discovers every target. Any status but STATUS_PASSED has been reported. */
enum status target_options_connect(struct target_options *chosen);

/* A command line with the same options, for the first target, with placeholders for secrets:
 * "weir check http://localhost:8000 --api completions". The caller frees it. */
char *target_options_command(const struct options *options, const struct target_options *chosen,
                             const char *command);

/* Also stops the --demo server. */
void target_options_free(struct target_options *chosen);

/* For options_custom: a duration, in an int64_t, that may not be 0. */
bool target_options_parse_timeout(const char *text, void *value, struct error *error);

#endif
