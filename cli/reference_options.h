/* The options of `weir check` that name a trusted server, and the steps to one that is ready. */
#ifndef WEIR_CLI_REFERENCE_OPTIONS_H
#define WEIR_CLI_REFERENCE_OPTIONS_H

#include "cli/options.h"
#include "conformance/settings.h"
#include "lib/client/target/target.h"

/* All zero to begin with. */
struct reference_options {
    struct target target; /* has no URL without --reference */
    const char *model;
};

void reference_options_add(struct options *options, struct reference_options *chosen,
                           struct check_settings *settings);

/* Sends nothing. Any status but STATUS_PASSED has been reported. */
enum status reference_options_resolve(const struct options *options,
                                      struct reference_options *chosen,
                                      struct check_settings *settings);

/* It gets the `pattern`'s certificates, but never its key or headers. */
enum status reference_options_connect(struct reference_options *chosen,
                                      const struct target *pattern, int64_t wait_ns);

#endif
