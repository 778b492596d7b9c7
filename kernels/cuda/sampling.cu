/* Sampling without a sort, and with every sum in a fixed order.
 *
 * A token's noise is fixed, so the winner among the tokens above any cut is known without knowing
 * the cut. top_p therefore draws first and asks afterwards whether the likelier tokens already
 * fill the nucleus. If they do, the winner is among them, and it draws again: at top_p 0.9, one
 * time in ten. */
#include "kernels/cuda/sampling.cuh"

#include "kernels/cuda/block.cuh"
#include "kernels/noise.h"

constexpr int SLICE_THREADS = 256;
constexpr int ROW_THREADS = 1024;
constexpr int DIGIT_BITS = 8;
constexpr int DIGIT_VALUES = 1 << DIGIT_BITS;
constexpr uint32_t SIGN_BIT = 0x80000000U;

DEVICE_FUNCTION bool outranks(ranked_token left, ranked_token right)
{
    return left.value > right.value || (left.value == right.value && left.token < right.token);
}

struct best_token {
    typedef ranked_token value;
    DEVICE_FUNCTION ranked_token identity()
    {
        return {-INFINITY, INT32_MAX};
    }
    DEVICE_FUNCTION ranked_token join(ranked_token left, ranked_token right)
    {
        return outranks(right, left) ? right : left;
    }
};

DEVICE_FUNCTION ranked_token exchange(ranked_token ranked, int distance)
{
    return {exchange(ranked.value, distance), __shfl_xor_sync(ALL_LANES, ranked.token, distance)};
}

struct logit_range {
    const float *row;
    int first;
    int end;
};

/* NaN counts as minus infinity, so that even a broken model yields a token that exists. */
DEVICE_FUNCTION float ordered(float logit)
{
    return fmaxf(logit, -INFINITY);
}

/* Calls visit(logit, token) for this thread's part of the range. */
template <typename Visitor> DEVICE_FUNCTION void for_logits(logit_range range, Visitor visit)
{
    constexpr int in_flight = 4;
    int stride = 4 * (int)blockDim.x;
    for (int first = range.first + 4 * (int)threadIdx.x; first < range.end;
         first += in_flight * stride) {
        float4 fours[in_flight];
#pragma unroll
        for (int i = 0; i < in_flight; i++) {
            int token = first + i * stride;
            fours[i] = *(const float4 *)(range.row + (token < range.end ? token : first));
        }
#pragma unroll
        for (int i = 0; i < 4 * in_flight; i++) {
            int token = first + i / 4 * stride + i % 4;
            const float four[] = {fours[i / 4].x, fours[i / 4].y, fours[i / 4].z, fours[i / 4].w};
            if (token < range.end) {
                visit(ordered(four[i % 4]), token);
            }
        }
    }
}

/* This thread's best token among those that `bound` outranks. */
DEVICE_FUNCTION ranked_token own_best_below(logit_range range, ranked_token bound)
{
    ranked_token best = best_token::identity();
    for_logits(range, [&](float logit, int token) {
        if (outranks(bound, {logit, token})) {
            best = best_token::join(best, {logit, token});
        }
    });
    return best;
}

DEVICE_FUNCTION ranked_token own_best(logit_range range)
{
    return own_best_below(range, {INFINITY, -1});
}

/* The winner among logits from `floor` up. Scaling the noise by the temperature, rather than the
 * logits by its inverse, picks the same token and cannot overflow. */
DEVICE_FUNCTION ranked_token draw(logit_range range, const head_row &head, float floor)
{
    ranked_token best = best_token::identity();
    for_logits(range, [&](float logit, int token) {
        if (logit >= floor) {
            float uniform = sampling_uniform(head.sampling.seed, head.position, token);
            float noise = -__logf(-logf(uniform));
            float score = fmaf(noise, head.sampling.temperature, logit);
            best = best_token::join(best, {ordered(score), token});
        }
    });
    return block_reduce<best_token>(best);
}

/* Unsigned numbers that sort as the floats do. */
DEVICE_FUNCTION uint32_t sort_key(float value)
{
    uint32_t bits = __float_as_uint(value);
    return (bits & SIGN_BIT) != 0 ? ~bits : bits | SIGN_BIT;
}

struct digit_search {
    int counts[DIGIT_VALUES];
    uint32_t prefix;
    int rank;
};

/* The logit of the given rank, from 1, found one digit of its key at a time. */
DEVICE_FUNCTION float logit_of_rank(logit_range range, int rank)
{
    digit_search *search = (digit_search *)(shared_memory() + REDUCTION_BYTES);
    int digit = (int)threadIdx.x;
    uint32_t prefix = 0;
    uint32_t known = 0;
#pragma unroll 1
    for (int shift = 32 - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        if (digit < DIGIT_VALUES) {
            search->counts[digit] = 0;
        }
        __syncthreads();
        for_logits(range, [&](float logit, int) {
            if ((sort_key(logit) & known) == prefix) {
                atomicAdd(&search->counts[(sort_key(logit) >> shift) % DIGIT_VALUES], 1);
            }
        });
        __syncthreads();
        int above = 0;
        for (int higher = digit + 1; higher < DIGIT_VALUES; higher++) {
            above += search->counts[higher];
        }
        if (digit < DIGIT_VALUES && above < rank && rank <= above + search->counts[digit]) {
            search->prefix = prefix | (uint32_t)digit << shift;
            search->rank = rank - above;
        }
        __syncthreads();
        prefix = search->prefix;
        rank = search->rank;
        known |= (DIGIT_VALUES - 1U) << shift;
    }
    return __uint_as_float((prefix & SIGN_BIT) != 0 ? prefix & ~SIGN_BIT : ~prefix);
}

struct masses {
    float total;  /* of the logits from `floor` up */
    float higher; /* of those above `pivot` */
};

DEVICE_FUNCTION masses weigh(logit_range range, float peak, float temperature, float floor,
                             float pivot)
{
    masses own = {};
    float scale = LOG2_E / temperature;
    for_logits(range, [&](float logit, int) {
        float mass = power_of_two((logit - peak) * scale);
        own.total += logit >= floor ? mass : 0.0F;
        own.higher += logit > pivot ? mass : 0.0F;
    });
    return {block_reduce<sum_of_floats>(own.total), block_reduce<sum_of_floats>(own.higher)};
}

/* `token` won with nothing cut. */
DEVICE_FUNCTION int draw_within_cuts(logit_range range, const head_row &head, float peak, int token)
{
    const struct sampling &rules = head.sampling;
    bool cuts_by_rank = rules.top_k > 0 && rules.top_k < range.end;
    float rank_floor = cuts_by_rank ? logit_of_rank(range, rules.top_k) : -INFINITY;
    float floor = rank_floor;
    if (rules.min_p > 0.0F) {
        floor = fmaxf(floor, fminf(peak, fmaf(logf(rules.min_p), rules.temperature, peak)));
    }
    while (true) {
        if (ordered(range.row[token]) < floor) {
            token = draw(range, head, floor).token;
        }
        if (rules.top_p >= 1.0F) {
            return token;
        }
        float logit = ordered(range.row[token]);
        masses mass = weigh(range, peak, rules.temperature, rank_floor, logit);
        if (!(logit < peak && mass.higher >= rules.top_p * mass.total)) {
            return token;
        }
        floor = nextafterf(logit, INFINITY);
    }
}

/* Each thread keeps its best token that is not yet listed, and looks again only when it has won. */
DEVICE_FUNCTION void write_logprobs(logit_range range, int top_count, int sampled,
                                    span_result *result)
{
    ranked_token own = own_best(range);
    float peak = block_reduce<best_token>(own).value;
    float log_total = logf(weigh(range, peak, 1.0F, -INFINITY, INFINITY).total);
    if (threadIdx.x == 0) {
        result->sampled.logprob = range.row[sampled] - peak - log_total;
    }
    for (int i = 0; i < min(top_count, range.end); i++) {
        ranked_token best = block_reduce<best_token>(own);
        if (best.token == own.token) {
            result->top[i] = {best.token, best.value - peak - log_total};
            own = own_best_below(range, best);
        }
    }
}

/* The count is exact as a float, since no vocabulary has 2^24 tokens. */
DEVICE_FUNCTION int rank_of(logit_range range, int given)
{
    ranked_token own = {ordered(range.row[given]), given};
    float above = 0.0F;
    for_logits(range, [&](float logit, int token) {
        above += outranks({logit, token}, own) ? 1.0F : 0.0F;
    });
    return 1 + (int)block_reduce<sum_of_floats>(above);
}

/* False for a row that is passed over, or that only fills the batch, as the first never does. */
DEVICE_FUNCTION bool begin_row(const sampling_task &task, staged_output &output)
{
    let_next_kernel_start();
    if ((int)blockIdx.x >= task.step->counts.samples) {
        return false;
    }
    output = task.step->outputs[blockIdx.x];
    wait_for_previous_kernel();
    return !output.passed_over;
}

DEVICE_FUNCTION bool has_rules(const head_row &head)
{
    return head.rules.edit_count > 0 || head.rules.mask != NULL;
}

DEVICE_FUNCTION logit_range whole_row(const sampling_task &task, bool edited)
{
    const float *rows = edited ? task.edited : task.logits;
    return {rows + (size_t)blockIdx.x * task.row_floats, 0, task.vocabulary};
}

/* The mask is on the host, so it is fetched in wide reads, a word for each thread. */
DEVICE_FUNCTION void apply_mask(const uint32_t *mask, int vocabulary, float *edited)
{
    constexpr int part_tokens = ROW_THREADS * MASK_WORD_TOKENS;
    uint32_t *part = (uint32_t *)shared_memory();
    for (int first = 0; first < vocabulary; first += part_tokens) {
        int count = min(part_tokens, vocabulary - first);
        __syncthreads();
        if ((int)threadIdx.x * MASK_WORD_TOKENS < count) {
            part[threadIdx.x] = mask[first / MASK_WORD_TOKENS + threadIdx.x];
        }
        __syncthreads();
        for (int i = (int)threadIdx.x; i < count; i += ROW_THREADS) {
            if (!MASK_ALLOWS(part, i)) {
                edited[first + i] = -INFINITY;
            }
        }
    }
}

static __global__ void __launch_bounds__(ROW_THREADS) edit_logits(sampling_task task)
{
    staged_output output;
    if (!begin_row(task, output) || !has_rules(output.head)) {
        return;
    }
    const logit_rules &rules = output.head.rules;
    logit_range range = whole_row(task, false);
    float *edited = task.edited + (size_t)blockIdx.x * task.row_floats;
    for_logits({range.row, 0, task.row_floats},
               [&](float logit, int token) { edited[token] = logit; });
    __syncthreads();
    float penalty = output.head.sampling.repetition_penalty;
    for (int i = (int)threadIdx.x; i < rules.edit_count; i += ROW_THREADS) {
        logit_edit edit = rules.edits[i];
        float logit = range.row[edit.token];
        if (edit.seen) {
            logit = logit > 0.0F ? logit / penalty : logit * penalty;
        }
        edited[edit.token] = logit + edit.add;
    }
    if (rules.mask != NULL) {
        apply_mask(rules.mask, task.vocabulary, edited);
    }
}

static __global__ void __launch_bounds__(SLICE_THREADS) search_slices(sampling_task task)
{
    staged_output output;
    if (!begin_row(task, output) || output.head.given != NO_TOKEN) {
        return;
    }
    const head_row &head = output.head;
    logit_range range = whole_row(task, has_rules(head));
    range.first = (int)blockIdx.y * SLICE_LOGITS;
    range.end = min(range.end, range.first + SLICE_LOGITS);
    ranked_token likeliest = block_reduce<best_token>(own_best(range));
    ranked_token drawn =
        head.sampling.temperature > 0.0F ? draw(range, head, -INFINITY) : likeliest;
    if (threadIdx.x == 0) {
        task.slices[blockIdx.x * gridDim.y + blockIdx.y] = {likeliest, drawn};
    }
}

DEVICE_FUNCTION int pick_token(const sampling_task &task, const head_row &head, int slices)
{
    slice_winners own = {best_token::identity(), best_token::identity()};
    for (int slice = (int)threadIdx.x; slice < slices; slice += ROW_THREADS) {
        slice_winners found = task.slices[blockIdx.x * slices + slice];
        own = {best_token::join(own.likeliest, found.likeliest),
               best_token::join(own.drawn, found.drawn)};
    }
    int token = block_reduce<best_token>(own.drawn).token;
    if (head.sampling.temperature > 0.0F) {
        float peak = block_reduce<best_token>(own.likeliest).value;
        token = draw_within_cuts(whole_row(task, has_rules(head)), head, peak, token);
    }
    return token;
}

static __global__ void __launch_bounds__(ROW_THREADS) choose_tokens(sampling_task task, int slices)
{
    staged_output output;
    if (!begin_row(task, output)) {
        return;
    }
    const head_row &head = output.head;
    bool scores = head.given != NO_TOKEN;
    int token = scores ? head.given : pick_token(task, head, slices);
    int rank = scores ? rank_of(whole_row(task, false), token) : 0;
    span_result *result = task.step->results + output.result;
    if (threadIdx.x == 0) {
        task.sampled[output.result] = token;
        result->sampled.token = token;
        result->rank = rank;
    }
    if (head.sampling.logprobs) {
        write_logprobs(whole_row(task, false), head.sampling.top_logprobs, token, result);
    }
}

void sampling_run(struct gpu *gpu, const sampling_task &task, int rows)
{
    int slices = howmany(task.vocabulary, SLICE_LOGITS);
    gpu_launch(gpu, edit_logits, {dim3(rows), ROW_THREADS, ROW_THREADS * (int)sizeof(uint32_t)},
               task);
    gpu_launch(gpu, search_slices, {dim3(rows, slices), SLICE_THREADS, REDUCTION_BYTES}, task);
    gpu_launch(gpu, choose_tokens,
               {dim3(rows), ROW_THREADS, REDUCTION_BYTES + (int)sizeof(digit_search)}, task,
               slices);
}
