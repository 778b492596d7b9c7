#include "bench/load/schedule.h"

#include "lib/base/clock.h"

#include <math.h>

/* Thirty years: keeps the arithmetic on a time in range, whatever the rate. */
#define MAX_ARRIVAL_S 1e9

/* The moment by which a ramped load has offered what the full load offers in `full_s`. */
static double ramped_s(const struct load *load, double full_s)
{
    double ramp_s = clock_to_seconds(load->ramp_ns);
    double from = load->ramp_from;
    double offered_s = ramp_s * (1 + from) / 2;
    if (full_s == 0 || full_s >= offered_s) {
        return full_s == 0 ? 0 : full_s - offered_s + ramp_s;
    }
    return 2 * full_s / (from + sqrt(from * from + 2 * (1 - from) * full_s / ramp_s));
}

static int64_t due_ns(const struct schedule *schedule, int64_t now_ns)
{
    const struct load *load = schedule->load;
    if (!load_is_open(load)) {
        return now_ns;
    }
    if (load->script != NULL) {
        return load->script[schedule->position].at_ns;
    }
    double full_s =
        load->speed > 0
            ? clock_to_seconds(workload_arrival_ns(load->workload, schedule->position)) /
                  load->speed
            : schedule->arrivals / load->rate_per_s;
    return clock_from_seconds(MIN(ramped_s(load, full_s), MAX_ARRIVAL_S));
}

static bool warmup_is_over(const struct schedule *schedule, int64_t at_ns)
{
    const struct load *load = schedule->load;
    if (load->warmup.duration_ns == 0) {
        return schedule->requests >= load->warmup.requests;
    }
    /* Closed loops leave a timed warm-up at different entries. Each does so at the start of a
     * round, so that their shares still add up to the number of requests. */
    bool starts_round = load_is_open(load) || schedule->position % load->shard.count == 0;
    return starts_round && at_ns >= load->warmup.duration_ns;
}

/* The next entry of the whole run. */
static bool advance(struct schedule *schedule, int64_t now_ns, struct schedule_entry *entry)
{
    const struct load *load = schedule->load;
    if ((load->speed > 0 && schedule->position == workload_size(load->workload)) ||
        (load->script != NULL && schedule->position == load->script_count)) {
        return false;
    }
    int64_t at_ns = due_ns(schedule, now_ns);
    if (!schedule->measuring && warmup_is_over(schedule, at_ns)) {
        schedule->measuring = true;
        schedule->requests = 0;
        schedule->origin_ns = MIN(schedule->origin_ns, at_ns);
    }
    int64_t item = load->script != NULL ? load->script[schedule->position].item
                                        : load->first_item + schedule->position;
    int64_t limit = schedule->measuring ? load->requests : load->warmup.requests;
    int64_t turns = workload_turns(load->workload, item);
    if (limit > 0) {
        turns = MIN(turns, limit - schedule->requests);
    }
    if (turns == 0 || at_ns >= schedule_deadline_ns(schedule)) {
        return false;
    }
    *entry = (struct schedule_entry){item, at_ns, (int32_t)turns, schedule->measuring};
    schedule->position++;
    schedule->requests += turns;
    if (load->rate_per_s > 0) {
        /* A longer conversation is followed by a longer gap, so that the rate is of requests. */
        schedule->arrivals += (double)turns * load->arrival->gap(&schedule->gaps, load->burstiness);
    }
    return true;
}

struct schedule schedule_begin(const struct load *load)
{
    struct schedule schedule = {
        .load = load,
        .gaps = random_stream(load->seed, "arrivals"),
        .origin_ns = load->warmup.requests > 0 ? SCHEDULE_NOT_YET : load->warmup.duration_ns,
    };
    return schedule;
}

bool schedule_next(struct schedule *schedule, int64_t now_ns, struct schedule_entry *entry)
{
    struct shard shard = schedule->load->shard;
    while (!schedule->ended) {
        bool ours = schedule->position % shard.count == shard.index;
        schedule->ended = !advance(schedule, now_ns, entry);
        if (ours) {
            break;
        }
    }
    return !schedule->ended;
}

int64_t schedule_deadline_ns(const struct schedule *schedule)
{
    int64_t duration_ns = schedule->load->duration_ns;
    bool known = duration_ns > 0 && schedule->origin_ns != SCHEDULE_NOT_YET;
    return known ? schedule->origin_ns + duration_ns : SCHEDULE_NOT_YET;
}

int64_t schedule_item(const struct load *load, int64_t nth)
{
    if (load->script != NULL) {
        return load->script[nth % load->script_count].item; /* the prefetcher may look beyond it */
    }
    return load->first_item + nth * load->shard.count + load->shard.index;
}

size_t schedule_target(const struct load *load, int64_t item)
{
    int64_t position = item - load->first_item;
    return (size_t)(position / load->shard.count + load->shard.index) % load->target_count;
}

int64_t schedule_stream_opens_ns(const struct load *load, int64_t stream)
{
    double share = (double)stream / (double)load->concurrency;
    if (load_is_open(load) || share <= load->ramp_from) {
        return 0;
    }
    return (int64_t)((double)load->ramp_ns * (share - load->ramp_from) / (1 - load->ramp_from));
}
