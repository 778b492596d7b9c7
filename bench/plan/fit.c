#include "bench/plan/fit.h"

#include "bench/plan/intervals.h"
#include "bench/plan/least_squares.h"
#include "lib/measure/statistics.h"

#include <math.h>

/* Errors beyond this count by their size and not its square, so a stall does not bend the fit. */
#define OUTLIER_ERROR 0.05
/* Added to both sides of a ratio, since a timestamp on a busy machine is no more exact. */
#define TIMING_NOISE_S 1e-3
/* Draws a cost towards 0 where the runs cannot tell it from another. Too weak to bias the rest. */
#define PULL_TO_ZERO 0.002
/* A limit is believed when it takes this share off the misfit; chance can do less. */
#define MIN_GAIN 0.03
#define MIN_STEP_S 1e-6
#define QUICK_SHARE 0.1 /* the percentile of a latency that stands for an idle target */
#define SAME_STEP_SHARE 0.4
#define MAX_COST_UNITS 1e4
#define SLOT_STEP 0.04
/* The least margin covers a fit's own error. The most keeps a very unsteady target's answer of use,
 * and leaves the rest to the trials. */
#define MIN_MARGIN 0.02
#define MAX_MARGIN 0.15
#define MARGIN_SPREADS 2.0 /* to cover 19 runs in 20, with a spread that is known from a few */

enum {
    SEQUENCE_POWER = COST_COUNT,
    STEP_WAIT_SHARE,
    UNKNOWNS,
    /* Enough to rank a guess, and enough to settle the best. */
    QUICK_ROUNDS = 4,
    FULL_ROUNDS = 20,
    MAX_SLOT_MOVES = 8,
    LIMIT_PASSES = 2, /* one wrong limit can make another look right */
    /* The fit takes only the start of a long run, but several times what runs at once. */
    MIN_FITTED_REQUESTS = 800,
    FITTED_WAVES = 6,
};

struct fitter {
    const struct observations *observations;
    size_t most_requests; /* of a run */
    size_t requests;      /* of all */
    double most_running;
    double longest_prompt;
    double units_s[COST_COUNT]; /* at which each cost would be all of a quick request's time */
    struct intervals intervals;
    struct server_model limits; /* of the guess at hand */
};

struct guess {
    double values[UNKNOWNS];
    struct server_model limits;
    double misfit;
};

static struct server_model model_of(const struct fitter *fitter, const double *values)
{
    struct server_model model = fitter->limits;
    for (int i = 0; i < COST_COUNT; i++) {
        model.cost_s[i] = values[i] * fitter->units_s[i];
    }
    model.cost_s[COST_STEP] = fmax(model.cost_s[COST_STEP], MIN_STEP_S);
    model.sequence_power = values[SEQUENCE_POWER];
    /* So that a change of the power leaves the cost of a full batch as it is. */
    model.cost_s[COST_SEQUENCE] /= pow(fitter->most_running, model.sequence_power);
    model.step_wait_share = values[STEP_WAIT_SHARE];
    return model;
}

static size_t fitted_count(const struct fitter *fitter, const struct observation *seen)
{
    return MIN(seen->served.count, fitter->most_requests);
}

/* Two for each request: the log ratios of its ttft and its tpot; 0 where it has none. */
static void find_errors(const struct fitter *fitter, const struct server_model *model,
                        const struct observation *seen, double *errors)
{
    struct traffic traffic = traffic_stretch(&seen->served, 0, fitted_count(fitter, seen));
    struct timings predicted = simulation_run(model, &traffic, 1, ONE_REPLICA);
    /* Later requests, which are not simulated, slowed those that were still open. */
    double cut_s =
        traffic.count < seen->served.count ? seen->timings[traffic.count].start_s : INFINITY;
    for (size_t i = 0; i < traffic.count; i++) {
        const struct timing *real = &seen->timings[i];
        const double *model_s = predicted.items[i].latency_s;
        bool counts = !real->unjudged && real->start_s + real->latency_s[LATENCY_E2E] <= cut_s;
        double noise_s = TIMING_NOISE_S / MAX(real->output_tokens - 1, 1);
        double first = (model_s[LATENCY_TTFT] + TIMING_NOISE_S) /
                       (real->latency_s[LATENCY_TTFT] + TIMING_NOISE_S);
        double pace = (model_s[LATENCY_TPOT] + noise_s) / (real->latency_s[LATENCY_TPOT] + noise_s);
        errors[2 * i] = counts ? log(first) : 0;
        errors[2 * i + 1] = counts && !isnan(pace) ? log(pace) : 0;
    }
    free(predicted.items);
}

/* Its square is the pseudo-Huber loss. */
static double tempered(double error)
{
    double size = error / OUTLIER_ERROR;
    return error * sqrt(2 / (1 + sqrt(1 + size * size)));
}

static void pull_to_zero(const double *values, double *residuals)
{
    for (int i = 0; i < COST_COUNT; i++) {
        residuals[i] = i == COST_STEP ? 0 : PULL_TO_ZERO * values[i];
    }
}

static void evaluate_intervals(void *context, const double *values, double *residuals)
{
    const struct fitter *fitter = context;
    for (size_t i = 0; i < fitter->intervals.count; i++) {
        const struct interval *interval = &fitter->intervals.items[i];
        double length_s = 0;
        for (int j = 0; j < COST_COUNT; j++) {
            length_s += values[j] * fitter->units_s[j] * interval->work[j] /
                        (j == COST_SEQUENCE ? fitter->most_running : 1);
        }
        double error = log((length_s + TIMING_NOISE_S) / (interval->length_s + TIMING_NOISE_S));
        residuals[i] = tempered(error) / sqrt((double)fitter->intervals.count);
    }
    pull_to_zero(values, &residuals[fitter->intervals.count]);
}

static void evaluate(void *context, const double *values, double *residuals)
{
    const struct fitter *fitter = context;
    struct server_model model = model_of(fitter, values);
    for (size_t i = 0; i < fitter->observations->count; i++) {
        const struct observation *seen = &fitter->observations->items[i];
        size_t count = fitted_count(fitter, seen);
        find_errors(fitter, &model, seen, residuals);
        /* Requests of one run err together, so a run counts as the root of their number. */
        double weight = 1 / sqrt(sqrt((double)count * (double)fitter->requests));
        for (size_t j = 0; j < 2 * count; j++) {
            residuals[j] = weight * tempered(residuals[j]);
        }
        residuals += 2 * count;
    }
    pull_to_zero(values, residuals);
}

static struct guess refine(struct fitter *fitter, struct guess guess, int rounds)
{
    double least[UNKNOWNS] = {[SEQUENCE_POWER] = 0.5};
    double most[UNKNOWNS] = {[SEQUENCE_POWER] = 2, [STEP_WAIT_SHARE] = 1};
    for (int i = 0; i < COST_COUNT; i++) {
        most[i] = MAX_COST_UNITS;
    }
    fitter->limits = guess.limits;
    struct least_squares problem = {
        UNKNOWNS, 2 * fitter->requests + COST_COUNT, least, most, evaluate, fitter};
    guess.misfit = least_squares_solve(&problem, guess.values, rounds);
    return guess;
}

static double count_limits(const struct server_model *model)
{
    return (model->slots > 0) + 2 * (model->kv_tokens > 0) + (model->step_tokens > 0);
}

/* Replaces `best` if `guess` becomes better. With equal lengths, slots and KV are the same limit,
 * so that of KV must earn more. */
static bool challenge(struct fitter *fitter, struct guess *best, struct guess guess)
{
    guess = refine(fitter, guess, QUICK_ROUNDS);
    double added = count_limits(&guess.limits) - count_limits(&best->limits);
    bool wins = guess.misfit < best->misfit * pow(1 - MIN_GAIN, added);
    *best = wins ? guess : *best;
    return wins;
}

static double quick_latency_s(const struct observations *observations, enum latency latency)
{
    double least_s = INFINITY;
    for (size_t i = 0; i < observations->count; i++) {
        const struct observation *seen = &observations->items[i];
        double *values_s = MEMORY_NEW(double, seen->served.count);
        size_t count = 0;
        for (size_t j = 0; seen->planned.count > 0 && j < seen->served.count; j++) {
            values_s[count] = seen->timings[j].latency_s[latency];
            count += !seen->timings[j].unjudged && !isnan(values_s[count]);
        }
        statistics_sort(values_s, count);
        least_s = fmin(least_s, statistics_percentile(values_s, count, 0, QUICK_SHARE));
        free(values_s);
    }
    return least_s;
}

static struct fitter fitter_create(const struct observations *observations)
{
    struct fitter fitter = {observations};
    double first_s = fmax(quick_latency_s(observations, LATENCY_TTFT), TIMING_NOISE_S);
    double step_s = quick_latency_s(observations, LATENCY_TPOT);
    fitter.most_running =
        observations_occupancy(observations, isinf(step_s) ? first_s : 0, false).most;
    fitter.most_requests = (size_t)fmax(MIN_FITTED_REQUESTS, FITTED_WAVES * fitter.most_running);
    struct sample prompts = {0};
    struct sample answers = {0};
    for (size_t i = 0; i < observations->count; i++) {
        const struct observation *seen = &observations->items[i];
        fitter.requests += fitted_count(&fitter, seen);
        for (size_t j = 0; j < seen->served.count; j++) {
            sample_add(&prompts, fmax(seen->timings[j].input_tokens, 1));
            sample_add(&answers, fmax(seen->timings[j].output_tokens, 1));
            fitter.longest_prompt = fmax(fitter.longest_prompt, seen->timings[j].input_tokens);
        }
    }
    if (isinf(step_s)) { /* nothing was streamed */
        step_s = first_s / (answers.mean + 1);
    }
    double *units_s = fitter.units_s;
    units_s[COST_STEP] = units_s[COST_SEQUENCE] = fmax(step_s, MIN_STEP_S);
    units_s[COST_CONTEXT_TOKEN] = step_s / (fitter.most_running * (prompts.mean + answers.mean));
    units_s[COST_PROMPT] = units_s[COST_DELAY] = units_s[COST_TRANSIT] = first_s;
    units_s[COST_PREFILL_TOKEN] = units_s[COST_DELAY_TOKEN] = first_s / prompts.mean;
    units_s[COST_PREFILL_PAIR] = 2 * first_s / (prompts.mean * prompts.mean);
    return fitter;
}

static struct guess guess_from_intervals(struct fitter *fitter)
{
    for (size_t i = 0; i < fitter->observations->count; i++) {
        const struct observation *seen = &fitter->observations->items[i];
        intervals_add(&fitter->intervals, seen, fitted_count(fitter, seen),
                      SAME_STEP_SHARE * fitter->units_s[COST_STEP]);
    }
    struct guess guess = {{[COST_STEP] = 1, [SEQUENCE_POWER] = 1, [STEP_WAIT_SHARE] = 1}};
    double least[COST_COUNT] = {0};
    double most[COST_COUNT];
    for (int i = 0; i < COST_COUNT; i++) {
        most[i] = MAX_COST_UNITS;
    }
    struct least_squares problem = {
        COST_COUNT, fitter->intervals.count + COST_COUNT, least, most, evaluate_intervals, fitter};
    least_squares_solve(&problem, guess.values, FULL_ROUNDS);
    free(fitter->intervals.items);
    return guess;
}

static struct guess guess_of(const struct fitter *fitter, const struct server_model *model)
{
    struct guess guess = {
        .values =
            {[SEQUENCE_POWER] = model->sequence_power, [STEP_WAIT_SHARE] = model->step_wait_share},
        .limits = {.slots = model->slots,
                   .kv_tokens = model->kv_tokens,
                   .step_tokens = model->step_tokens},
    };
    for (int i = 0; i < COST_COUNT; i++) {
        guess.values[i] = model->cost_s[i] / fitter->units_s[i];
    }
    guess.values[COST_SEQUENCE] *= pow(fitter->most_running, model->sequence_power);
    return guess;
}

/* A slot is held while tokens flow, and for some of the time before. */
static void guess_limits(struct fitter *fitter, struct guess *best)
{
    struct guess start = guess_from_intervals(fitter);
    double lead_s = fitter->units_s[COST_DELAY];
    const double counts[] = {0, observations_occupancy(fitter->observations, 0, false).usual,
                             observations_occupancy(fitter->observations, lead_s / 2, false).usual,
                             observations_occupancy(fitter->observations, lead_s, false).usual,
                             fitter->most_running};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        bool is_new = true;
        for (size_t j = 0; j < i; j++) {
            is_new &= counts[j] != counts[i];
        }
        start.limits.slots = counts[i];
        if (is_new) {
            challenge(fitter, best, start);
        }
    }
    struct occupancy kv = observations_occupancy(fitter->observations, 0, true);
    for (int is_most = 0; is_most <= 1; is_most++) {
        start.limits = (struct server_model){.kv_tokens = is_most ? kv.most : kv.usual};
        challenge(fitter, best, start);
    }
}

static void adjust_slots(struct fitter *fitter, struct guess *best)
{
    for (int direction = -1; direction <= 1; direction += 2) {
        bool gains = best->limits.slots > 0;
        for (int i = 0; gains && i < MAX_SLOT_MOVES; i++) {
            struct guess guess = *best;
            guess.limits.slots += direction * ceil(guess.limits.slots * SLOT_STEP);
            gains = guess.limits.slots > 0 && challenge(fitter, best, guess);
        }
    }
}

static void adjust_kv(struct fitter *fitter, struct guess *best)
{
    struct occupancy kv = observations_occupancy(fitter->observations, 0, true);
    double slots = best->limits.slots > 0 ? best->limits.slots : fitter->most_running;
    const double limits[][2] = {
        {slots, 0}, {0, kv.most}, {0, kv.usual}, {slots, kv.most}, {slots, kv.usual}};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct guess guess = *best;
        guess.limits.slots = limits[i][0];
        guess.limits.kv_tokens = limits[i][1];
        if (guess.limits.slots != best->limits.slots ||
            guess.limits.kv_tokens != best->limits.kv_tokens) {
            challenge(fitter, best, guess);
        }
    }
}

static void adjust_step_tokens(struct fitter *fitter, struct guess *best)
{
    static const double step_tokens[] = {0, 32768, 8192, 2048, 512, 128}; /* as is common */
    for (size_t i = 0; i < COUNT_OF(step_tokens); i++) {
        struct guess guess = *best;
        guess.limits.step_tokens = step_tokens[i];
        if (step_tokens[i] != best->limits.step_tokens &&
            step_tokens[i] < fitter->longest_prompt * fitter->most_running) {
            challenge(fitter, best, guess);
        }
    }
}

/* Of every `stride`th error that there is; 0 if there is none. */
static double median_error(const double *errors, size_t count, size_t stride)
{
    double *known = MEMORY_NEW(double, count + 1);
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        known[used] = errors[i * stride];
        used += known[used] != 0;
    }
    statistics_sort(known, used);
    double median = used > 0 ? statistics_percentile(known, used, 0, 0.5) : 0;
    free(known);
    return median;
}

/* A target that was quicker in one run than in another will differ again in the next. A run's speed
 * is a median, since a short answer's tpot is far off if it only just met or missed a prefill. */
static void judge_fit(const struct fitter *fitter, struct server_model *model)
{
    double *errors = MEMORY_NEW(double, 2 * fitter->requests);
    double *own = errors;
    double squares = 0;
    for (size_t i = 0; i < fitter->observations->count; i++) {
        const struct observation *seen = &fitter->observations->items[i];
        size_t count = fitted_count(fitter, seen);
        find_errors(fitter, model, seen, own);
        double drift = median_error(&own[seen->served.streams], count, 2);
        squares += drift * drift * (double)count;
        for (size_t j = 0; j < 2 * count; j++) {
            own[j] = fabs(own[j]);
        }
        own += 2 * count;
    }
    model->error = expm1(median_error(errors, 2 * fitter->requests, 1));
    double spread = sqrt(squares / (double)fitter->requests);
    model->margin = fmin(hypot(MIN_MARGIN, MARGIN_SPREADS * spread), MAX_MARGIN);
    free(errors);
}

struct server_model fit_model(const struct observations *observations,
                              const struct server_model *earlier)
{
    struct fitter fitter = fitter_create(observations);
    struct guess best = {.misfit = INFINITY};
    if (earlier != NULL) {
        best = refine(&fitter, guess_of(&fitter, earlier), QUICK_ROUNDS);
    }
    guess_limits(&fitter, &best);
    best = refine(&fitter, best, FULL_ROUNDS);
    for (int pass = 0; pass < LIMIT_PASSES; pass++) {
        adjust_step_tokens(&fitter, &best);
        adjust_slots(&fitter, &best);
        adjust_kv(&fitter, &best);
        best = refine(&fitter, best, FULL_ROUNDS);
    }
    struct server_model model = model_of(&fitter, best.values);
    judge_fit(&fitter, &model);
    model.most_running = fitter.most_running;
    model.correction = 1;
    observations_read_off(observations, &model);
    return model;
}
