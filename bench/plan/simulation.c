#include "bench/plan/simulation.h"

#include "bench/plan/replica.h"

#include <assert.h>

/* The bound of consistent hashing with bounded loads, as routers commonly set it. */
#define AFFINITY_OVERLOAD 1.25

enum {
    UNCAPPED_ANSWER_TOKENS = 256, /* where no answer was seen to end by itself */
    /* A new entry takes the place of an old one, so few of the places should be in use. */
    CACHE_PLACES_PER_START = 8,
    MAX_CACHE_PLACES = 1 << 21,
};

struct cached_start {
    uint64_t key;       /* of the text and the replica */
    double kept_tokens; /* the replica's count when it was last used */
};

struct simulation {
    const struct server_model *model;
    const struct traffic *traffic;
    struct fleet fleet;
    struct simulated_replica *replicas;
    struct simulated_sequence *sequences;
    struct timing *timings;
    struct heap later_turns;
    size_t routed;
    size_t open;

    double *kept_tokens; /* by each replica's cache so far */
    struct cached_start *cache;
    size_t cache_places; /* a power of two; 0 without a cache */
};

const char *routing_name(enum routing routing)
{
    static const char *const names[ROUTING_COUNT] = {"round-robin", "least-busy", "prefix"};
    return names[routing];
}

struct server_model model_slowed(const struct server_model *model, double share)
{
    struct server_model slowed = *model;
    for (int i = 0; i < COST_COUNT; i++) {
        slowed.cost_s[i] *= 1 + share;
    }
    return slowed;
}

static size_t count_cache_places(const struct server_model *model, const struct traffic *traffic)
{
    const struct planned_request *last = &traffic->requests[traffic->count - 1];
    size_t starts = last->first_start + last->start_count - traffic->requests->first_start;
    size_t places = model->cache_tokens > 0 && starts > 0;
    while (places > 0 && places < MIN(starts * CACHE_PLACES_PER_START, MAX_CACHE_PLACES)) {
        places *= 2;
    }
    return places;
}

static int32_t find_cached(const struct simulation *simulation,
                           const struct planned_request *request, size_t replica)
{
    int32_t tokens = 0;
    for (uint32_t i = 0; simulation->cache_places > 0 && i < request->start_count; i++) {
        const struct shared_start *start = &simulation->traffic->starts[request->first_start + i];
        uint64_t key = random_hash(start->key, replica) | 1ULL << 63;
        const struct cached_start *place = &simulation->cache[key & (simulation->cache_places - 1)];
        double age_tokens = simulation->kept_tokens[replica] - place->kept_tokens;
        if (place->key != key || age_tokens > simulation->model->cache_tokens) {
            break;
        }
        tokens = start->tokens;
    }
    return tokens;
}

static void keep_cached(struct simulation *simulation, const struct planned_request *request,
                        size_t replica, double new_tokens)
{
    for (uint32_t i = 0; simulation->cache_places > 0 && i < request->start_count; i++) {
        const struct shared_start *start = &simulation->traffic->starts[request->first_start + i];
        uint64_t key = random_hash(start->key, replica) | 1ULL << 63;
        simulation->cache[key & (simulation->cache_places - 1)] =
            (struct cached_start){key, simulation->kept_tokens[replica]};
    }
    simulation->kept_tokens[replica] += new_tokens;
}

static size_t route(struct simulation *simulation, const struct planned_request *request)
{
    size_t count = simulation->fleet.replicas;
    assert(count > 0);
    size_t first = simulation->routed++ % count;
    size_t best = first;
    size_t best_open = SIZE_MAX;
    int32_t best_cached = 0;
    double too_busy = ceil(AFFINITY_OVERLOAD * (double)(simulation->open + 1) / (double)count);
    for (size_t i = 0; simulation->fleet.routing != ROUTING_ROUND_ROBIN && i < count; i++) {
        size_t replica = (first + i) % count;
        size_t open = simulated_replica_open(&simulation->replicas[replica]);
        bool attracts = simulation->fleet.routing == ROUTING_PREFIX && (double)open < too_busy;
        int32_t cached = attracts ? find_cached(simulation, request, replica) : 0;
        if (cached > best_cached || (cached == best_cached && open < best_open)) {
            best = replica;
            best_open = open;
            best_cached = cached;
        }
    }
    return best;
}

static struct simulated_sequence
size_sequence(struct simulation *simulation, const struct planned_request *request, size_t replica)
{
    const struct server_model *model = simulation->model;
    if (simulation->traffic->is_recorded) {
        return (struct simulated_sequence){request->input_tokens, MAX(request->output_tokens, 1),
                                           MIN(request->cached_tokens, request->input_tokens)};
    }
    uint64_t draw = random_hash((uint64_t)request->item, (uint64_t)request->input_tokens);
    double own_end = model->answer_tokens[draw % ANSWER_QUANTILES];
    double cap = request->output_tokens;
    double output = own_end > 0 && cap > 0 ? fmin(own_end, cap) : fmax(own_end, cap);
    output = output > 0 ? output : UNCAPPED_ANSWER_TOKENS;
    double input = fmin(round(request->input_tokens * model->input_scale), INT32_MAX);
    double cached = find_cached(simulation, request, replica) * model->input_scale;
    cached = fmin(fmax(cached, model->always_cached_tokens), input);
    keep_cached(simulation, request, replica, input - cached + output);
    return (struct simulated_sequence){(int32_t)input, (int32_t)ceil(output), (int32_t)cached};
}

static void schedule_later_turn(struct simulation *simulation, size_t index, double now_s)
{
    const struct traffic *traffic = simulation->traffic;
    if (index + 1 < traffic->count && traffic->requests[index + 1].follows) {
        heap_push(&simulation->later_turns, now_s + traffic->think_s, index + 1);
    }
}

static void arrive(struct simulation *simulation, size_t index, double now_s)
{
    const struct planned_request *request = &simulation->traffic->requests[index];
    size_t chosen = route(simulation, request);
    struct simulated_replica *replica = &simulation->replicas[chosen];
    struct timing *timing = &simulation->timings[index];
    *timing = (struct timing){.start_s = now_s, .unjudged = request->unjudged};
    double max_open = simulation->model->max_open;
    if (max_open > 0 && (double)simulated_replica_open(replica) >= max_open) {
        timing->failed = true;
        schedule_later_turn(simulation, index, now_s);
        return;
    }
    simulation->sequences[index] = size_sequence(simulation, request, chosen);
    timing->cached_tokens = simulation->sequences[index].computed_tokens;
    simulation->open++;
    simulated_replica_arrive(replica, index, now_s);
}

static void end(struct simulation *simulation, size_t index, double now_s)
{
    const struct simulated_sequence *sequence = &simulation->sequences[index];
    struct timing *timing = &simulation->timings[index];
    double transit_s = simulation->model->cost_s[COST_TRANSIT];
    bool streams = simulation->traffic->streams;
    double first_s = streams ? sequence->first_token_s : sequence->last_token_s;
    for (int i = 0; i < LATENCY_COUNT; i++) {
        timing->latency_s[i] = first_s + transit_s - timing->start_s;
    }
    bool has_gaps = streams && sequence->output_tokens > 1;
    timing->latency_s[LATENCY_TPOT] =
        has_gaps ? (sequence->last_token_s - first_s) / (sequence->output_tokens - 1) : NAN;
    timing->latency_s[LATENCY_ITL] = has_gaps ? sequence->longest_gap_s : NAN;
    timing->latency_s[LATENCY_E2E] = sequence->last_token_s + transit_s - timing->start_s;
    timing->input_tokens = sequence->input_tokens;
    timing->output_tokens = sequence->output_tokens;
    simulation->open--;
    schedule_later_turn(simulation, index, now_s + transit_s);
}

/* Takes every event up to `until_s` in the order of time. */
static void run_until(struct simulation *simulation, double until_s)
{
    while (true) {
        struct simulated_replica *next = simulation->replicas;
        for (size_t i = 1; i < simulation->fleet.replicas; i++) {
            next = simulation->replicas[i].next_s < next->next_s ? &simulation->replicas[i] : next;
        }
        double turn_s = heap_least(&simulation->later_turns);
        double now_s = MIN(turn_s, next->next_s);
        if (now_s >= until_s) {
            return;
        }
        if (turn_s <= next->next_s) {
            arrive(simulation, heap_pop(&simulation->later_turns), now_s);
            continue;
        }
        simulated_replica_advance(next);
        for (size_t i = 0; i < next->ended.count; i++) {
            end(simulation, next->ended.items[i], now_s);
        }
    }
}

struct timings simulation_run(const struct server_model *model, const struct traffic *traffic,
                              double rate_per_s, struct fleet fleet)
{
    struct simulation simulation = {
        .model = model,
        .traffic = traffic,
        .fleet = fleet,
        .replicas = MEMORY_NEW(struct simulated_replica, fleet.replicas),
        .sequences = MEMORY_NEW(struct simulated_sequence, traffic->count),
        .timings = MEMORY_NEW(struct timing, traffic->count),
        .kept_tokens = MEMORY_NEW(double, fleet.replicas),
        .cache_places = count_cache_places(model, traffic),
    };
    simulation.cache = MEMORY_NEW(struct cached_start, simulation.cache_places + 1);
    for (size_t i = 0; i < fleet.replicas; i++) {
        simulation.replicas[i] =
            (struct simulated_replica){model, simulation.sequences, .next_s = INFINITY};
    }
    for (size_t i = 0; i < traffic->count; i++) {
        if (!traffic->requests[i].follows) {
            double at_s = (traffic->requests[i].at - traffic->requests->at) / rate_per_s;
            run_until(&simulation, at_s);
            arrive(&simulation, i, at_s);
        }
    }
    run_until(&simulation, INFINITY);
    for (size_t i = 0; i < fleet.replicas; i++) {
        simulated_replica_free(&simulation.replicas[i]);
    }
    free(simulation.replicas);
    free(simulation.sequences);
    free(simulation.later_turns.items);
    free(simulation.kept_tokens);
    free(simulation.cache);
    return (struct timings){simulation.timings, traffic->count};
}
