#include "bench/plan/traffic.h"

#include "lib/base/clock.h"

struct builder {
    const struct load *load;
    ARRAY_OF(struct planned_request) requests;
    ARRAY_OF(struct shared_start) starts;
    struct item_outline outline;
    struct random cancels;
};

static struct builder builder_create(const struct load *load)
{
    return (struct builder){load, .cancels = random_stream(load->seed, "planned cancels")};
}

/* A later turn starts with the prompt of the one before. */
static void add_starts(struct builder *builder, int64_t item, size_t turn)
{
    const struct item_outline *outline = &builder->outline;
    for (size_t i = 0; i < outline->starts.count; i++) {
        *ARRAY_ADD(&builder->starts) = outline->starts.items[i];
    }
    for (size_t i = turn - (turn > 0); outline->turns.count > 1 && i <= turn; i++) {
        *ARRAY_ADD(&builder->starts) = (struct shared_start){random_hash(~(uint64_t)item, i),
                                                             outline->turns.items[i].input_tokens};
    }
}

static size_t add_item(struct builder *builder, int64_t item, double at)
{
    workload_outline(builder->load->workload, item, &builder->outline);
    for (size_t turn = 0; turn < builder->outline.turns.count; turn++) {
        struct planned_request request = {
            .item = item,
            .at = at,
            .input_tokens = builder->outline.turns.items[turn].input_tokens,
            .output_tokens = builder->outline.turns.items[turn].output_tokens,
            .first_start = (uint32_t)builder->starts.count,
            .follows = turn > 0,
            .unjudged = random_unit(&builder->cancels) < builder->load->cancel_share,
        };
        if (request.unjudged) { /* dropped about a third of the way, on average */
            request.output_tokens = 1 + request.output_tokens / 3;
        }
        add_starts(builder, item, turn);
        request.start_count = (uint32_t)builder->starts.count - request.first_start;
        *ARRAY_ADD(&builder->requests) = request;
    }
    return builder->outline.turns.count;
}

static struct traffic finish(struct builder *builder, double scale)
{
    for (size_t i = 0; i < builder->requests.count; i++) {
        builder->requests.items[i].at *= scale;
    }
    free(builder->outline.turns.items);
    free(builder->outline.starts.items);
    return (struct traffic){
        .requests = builder->requests.items,
        .count = builder->requests.count,
        .starts = builder->starts.items,
        .think_s = clock_to_seconds(builder->load->think_ns),
        .streams = builder->load->stream,
    };
}

bool traffic_has_times(const struct workload *workload)
{
    return workload_is_trace(workload) &&
           workload_arrival_ns(workload, workload_size(workload) - 1) > 0;
}

struct traffic traffic_sample(const struct load *load, size_t least)
{
    struct builder builder = builder_create(load);
    struct random gaps = random_stream(load->seed, "arrivals");
    struct random order = random_stream(load->seed, "planned order");
    int64_t rows = workload_size(load->workload);
    int64_t *shuffled = MEMORY_NEW(int64_t, (size_t)rows + 1);
    for (int64_t row = 0; row < rows; row++) {
        shuffled[row] = row;
    }
    double at = 0;
    for (int64_t i = 0; builder.requests.count < least; i++) {
        int64_t item = i;
        if (rows > 0) { /* Fisher and Yates, a row at a time */
            int64_t other = random_between(&order, i % rows, rows - 1);
            int64_t row = shuffled[other];
            shuffled[other] = shuffled[i % rows];
            shuffled[i % rows] = row;
            item = i - i % rows + row;
        }
        size_t turns = add_item(&builder, item, at);
        at += (double)turns * load->arrival->gap(&gaps, load->burstiness);
    }
    free(shuffled);
    return finish(&builder, at > 0 ? (double)builder.requests.count / at : 1);
}

struct traffic traffic_replay(const struct load *load, int64_t from, int64_t to, size_t least)
{
    const struct workload *workload = load->workload;
    int64_t rows = workload_size(workload);
    int64_t origin_ns = workload_arrival_ns(workload, from);
    /* The last row of all is followed by a gap of the mean length. */
    int64_t last_ns = workload_arrival_ns(workload, rows - 1);
    int64_t end_ns = to < rows ? workload_arrival_ns(workload, to) : last_ns + last_ns / (rows - 1);
    double pass_s = clock_to_seconds(MAX(end_ns - origin_ns, 1));
    struct builder builder = builder_create(load);
    size_t pass_count = 0;
    for (int64_t pass = 0; pass == 0 || builder.requests.count < least; pass++) {
        for (int64_t row = from; row < to; row++) {
            double at_s = clock_to_seconds(workload_arrival_ns(workload, row) - origin_ns);
            add_item(&builder, pass * rows + row, (double)pass * pass_s + at_s);
        }
        pass_count = pass == 0 ? builder.requests.count : pass_count;
    }
    struct traffic traffic = finish(&builder, (double)pass_count / pass_s);
    traffic.trace_rate_per_s = (double)pass_count / pass_s;
    traffic.pass_count = pass_count;
    return traffic;
}

void traffic_free(struct traffic *traffic)
{
    free(traffic->requests);
    free(traffic->starts);
    *traffic = (struct traffic){0};
}

struct traffic traffic_stretch(const struct traffic *traffic, size_t from, size_t count)
{
    from = MIN(from, traffic->count - MIN(count, traffic->count));
    size_t to = MIN(from + count, traffic->count);
    while (traffic->requests[from].follows) {
        from--;
    }
    while (to < traffic->count && traffic->requests[to].follows) {
        to++;
    }
    struct traffic stretch = *traffic;
    stretch.requests += from;
    stretch.count = to - from;
    return stretch;
}

struct scripted_item *traffic_script(const struct traffic *traffic, double rate_per_s,
                                     int64_t *count)
{
    struct scripted_item *script = MEMORY_NEW(struct scripted_item, traffic->count);
    *count = 0;
    for (size_t i = 0; i < traffic->count; i++) {
        const struct planned_request *request = &traffic->requests[i];
        double at_s = (request->at - traffic->requests->at) / rate_per_s;
        if (!request->follows) {
            script[(*count)++] = (struct scripted_item){request->item, clock_from_seconds(at_s)};
        }
    }
    return script;
}
