/* The options that make one `weir bench` a shard of a larger run. */
#ifndef WEIR_CLI_SHARD_OPTIONS_H
#define WEIR_CLI_SHARD_OPTIONS_H

#include "bench/load/load.h"
#include "cli/options.h"
#include "lib/measure/bench_result.h"

/* All zero to begin with. */
struct shard_options {
    const char *shard;
    const char *name;
    int64_t start_wall_ns;

    struct shard_choice choice;
    char *run_id; /* NULL when nothing tells this run from another */
    struct text_list paths;
};

void shard_options_add(struct options *options, struct shard_options *chosen);

/* Finds which shard this is, from the options or the launcher. */
bool shard_options_resolve(struct shard_options *chosen, struct error *error);

/* This shard's own form of an output path, which `chosen` keeps. NULL stays NULL. */
const char *shard_options_path(struct shard_options *chosen, const char *path);

void shard_options_apply(const struct shard_options *chosen, struct load *load);

/* Marks `result` as this shard's, just before the run. False when the others have long begun. */
bool shard_options_join(const struct shard_options *chosen, uint64_t seed,
                        struct bench_result *result, struct error *error);

void shard_options_free(struct shard_options *chosen);

#endif
