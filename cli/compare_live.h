/* The half of weir compare that measures: its options, and the steps from them to a result. */
#ifndef WEIR_CLI_COMPARE_LIVE_H
#define WEIR_CLI_COMPARE_LIVE_H

#include "cli/load_options.h"
#include "reports/compare/compare.h"

/* All zero to begin with. Free `load` with load_options_free. */
struct live_options {
    bool live;
    struct load_options load;
    struct slo slo;
    int64_t time_limit_ns;
};

void live_options_add(struct options *options, struct live_options *chosen);

enum status live_options_run(const struct options *options, struct live_options *chosen,
                             struct compare_request *request, struct output_paths *paths);

#endif
