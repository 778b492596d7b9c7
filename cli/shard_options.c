#include "cli/shard_options.h"

#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/units.h"

#include <inttypes.h>

#define MAX_LATENESS_NS (2 * NS_PER_S)

static bool parse_start(const char *text, void *wall_ns, struct error *error)
{
    return shard_parse_start(text, wall_ns, error);
}

void shard_options_add(struct options *options, struct shard_options *chosen)
{
    options_heading(options, "Past one machine");
    options_text(options, "shard", "I/N", &chosen->shard,
                 "Send share I, from 0, of N; or auto, auto/N or off (default: as mpirun or srun "
                 "says). {shard} in a file's name stands for I");
    options_custom_once(options, "start-at", "TIME", parse_start, &chosen->start_wall_ns,
                        "Begin at this time: seconds since 1970, or 2030-01-31T08:30:00Z");
    options_text(options, "run-id", "NAME", &chosen->name,
                 "Shared by the shards of one run only; salts synthetic text");
}

/* Everything that the shards of one run have in common, and the next run does not. */
static char *name_run(const struct shard_options *chosen)
{
    struct text_list parts = {0};
    const char *name = chosen->name != NULL ? chosen->name : chosen->choice.job;
    if (name != NULL) {
        text_list_add(&parts, "%s", name);
    }
    if (chosen->start_wall_ns > 0) {
        text_list_add(&parts, "%" PRId64, chosen->start_wall_ns / NS_PER_MS);
    }
    struct buffer run_id = {0};
    text_list_join(&run_id, &parts, "@");
    text_list_free(&parts);
    return run_id.data;
}

bool shard_options_resolve(struct shard_options *chosen, struct error *error)
{
    if (!shard_choose(chosen->shard, &chosen->choice, error)) {
        return error_wrap(error, "--shard");
    }
    if (chosen->choice.launcher != NULL && chosen->shard == NULL) {
        console_line("Started by %s as shard %d/%d. To send the whole load, give --shard off.",
                     chosen->choice.launcher, chosen->choice.shard.index,
                     chosen->choice.shard.count);
    }
    chosen->run_id = name_run(chosen);
    return true;
}

const char *shard_options_path(struct shard_options *chosen, const char *path)
{
    if (path == NULL) {
        return NULL;
    }
    char *own = shard_path(&chosen->choice, path);
    *ARRAY_ADD(&chosen->paths) = own;
    return own;
}

void shard_options_apply(const struct shard_options *chosen, struct load *load)
{
    load->shard = chosen->choice.shard;
    load->start_wall_ns = chosen->start_wall_ns;
    if (chosen->run_id != NULL) {
        struct random salts = random_stream(load->seed, chosen->run_id);
        load->salt = random_next(&salts);
    }
}

bool shard_options_join(const struct shard_options *chosen, uint64_t seed,
                        struct bench_result *result, struct error *error)
{
    result->shard_index = chosen->choice.shard.index;
    result->shard_count = chosen->choice.shard.count;
    /* Shards with different seeds did not split one schedule. */
    result->run_id =
        result->shard_count > 1
            ? text_format("%s/%" PRIu64, chosen->run_id != NULL ? chosen->run_id : "seed", seed)
            : text_copy(chosen->run_id);
    int64_t late_ns = chosen->start_wall_ns > 0 ? clock_wall_ns() - chosen->start_wall_ns : 0;
    return late_ns <= MAX_LATENESS_NS ||
           error_set(error, "--start-at passed %s ago; choose a later time, and check the clock",
                     units_duration(late_ns).text);
}

void shard_options_free(struct shard_options *chosen)
{
    free(chosen->choice.job);
    free(chosen->run_id);
    text_list_free(&chosen->paths);
}
