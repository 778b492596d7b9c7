#include "bench/workload/spread.h"

#include "bench/workload/dataset.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

#include <math.h>
#include <string.h>

/* One draw in 16,000 lies further out, too few to move the mean. */
#define MAX_DEVIATIONS 4.0
#define MAX_TIME_NS (365 * 24 * 3600 * NS_PER_S)

static const char *const prefixes[] = {
    [SPREAD_UNIFORM] = "",
    [SPREAD_NORMAL] = "normal:",
    [SPREAD_LOGNORMAL] = "lognormal:",
};

struct quantity {
    bool (*parse)(const char *text, int64_t least, int64_t *value, struct error *error);
    int64_t least;
    int64_t most;
    const char *advice;
};

static bool parse_tokens(const char *text, int64_t least, int64_t *value, struct error *error)
{
    return units_parse_integer(text, least, DATASET_MAX_TOKENS, value, error);
}

static bool parse_time(const char *text, int64_t least UNUSED, int64_t *value, struct error *error)
{
    return units_parse_duration(text, value, error);
}

/* The value that lies that many deviations from the middle, of the logarithm if it is lognormal. */
static double value_at(const struct spread *spread, double deviations)
{
    double mean = (double)spread->mean;
    if (spread->shape == SPREAD_NORMAL) {
        return mean + deviations * (double)spread->deviation;
    }
    double variance = log1p(pow((double)spread->deviation / mean, 2));
    return mean * exp(deviations * sqrt(variance) - variance / 2);
}

static bool parse(const char *text, const struct quantity *quantity, struct spread *spread,
                  struct error *error)
{
    *spread = (struct spread){0};
    for (size_t shape = 1; shape < COUNT_OF(prefixes); shape++) {
        if (strncasecmp(text, prefixes[shape], strlen(prefixes[shape])) == 0) {
            spread->shape = (enum spread_shape)shape;
        }
    }
    bool is_uniform = spread->shape == SPREAD_UNIFORM;
    const char *numbers = text + strlen(prefixes[spread->shape]);
    const char *colon = strchr(numbers, ':');
    char *first = text_copy_bytes(numbers, strcspn(numbers, ":"));
    bool parsed =
        (is_uniform || colon != NULL || error_set(error, "'%s' has no deviation", text)) &&
        quantity->parse(first, quantity->least, is_uniform ? &spread->min : &spread->mean, error) &&
        quantity->parse(colon != NULL ? colon + 1 : first, is_uniform ? quantity->least : 0,
                        is_uniform ? &spread->max : &spread->deviation, error);
    free(first);
    if (!parsed) {
        return error_wrap(error, "%s", quantity->advice);
    }
    if (is_uniform) {
        return spread->min <= spread->max ||
               error_set(error, "in %s the smaller length must come first", text);
    }
    if (spread->mean == 0) {
        return error_set(error, "in %s the mean must be above 0", text);
    }
    spread->min = llround(fmax(value_at(spread, -MAX_DEVIATIONS), (double)quantity->least));
    spread->max = llround(fmin(value_at(spread, MAX_DEVIATIONS), (double)quantity->most));
    return true;
}

bool spread_parse_tokens(const char *text, struct spread *spread, struct error *error)
{
    static const struct quantity tokens = {
        parse_tokens, 1, DATASET_MAX_TOKENS,
        "write a length like 128, a range like 64:256, normal:MEAN:SD or lognormal:MEAN:SD"};
    return parse(text, &tokens, spread, error);
}

bool spread_parse_time(const char *text, struct spread *spread_ns, struct error *error)
{
    static const struct quantity time = {
        parse_time, 0, MAX_TIME_NS,
        "write a time like 2s, a range like 1s:5s, normal:MEAN:SD or lognormal:MEAN:SD"};
    return parse(text, &time, spread_ns, error);
}

int64_t spread_draw(const struct spread *spread, uint64_t seed, const char *purpose, int64_t item,
                    int32_t turn)
{
    if (spread->min == spread->max) {
        return spread->min;
    }
    uint64_t stream = random_stream(seed, purpose).state;
    struct random random = {random_hash(random_hash(stream, (uint64_t)item), (uint64_t)turn)};
    if (spread->shape == SPREAD_UNIFORM) {
        return random_between(&random, spread->min, spread->max);
    }
    double value = value_at(spread, random_normal(&random));
    return llround(fmin(fmax(value, (double)spread->min), (double)spread->max));
}

int64_t spread_mean(const struct spread *spread)
{
    return spread->shape == SPREAD_UNIFORM ? (spread->min + spread->max) / 2 : spread->mean;
}

int64_t spread_usual_min(const struct spread *spread)
{
    return spread->shape == SPREAD_UNIFORM ? spread->min : spread->mean;
}

int64_t spread_usual_max(const struct spread *spread)
{
    return spread->shape == SPREAD_UNIFORM ? spread->max : spread->mean;
}

char *spread_describe(const struct spread *spread, double unit)
{
    bool is_uniform = spread->shape == SPREAD_UNIFORM;
    double first = (double)(is_uniform ? spread->min : spread->mean) / unit;
    double second = (double)(is_uniform ? spread->max : spread->deviation) / unit;
    return is_uniform && spread->min == spread->max
               ? text_format("%.10g", first)
               : text_format("%s%.10g:%.10g", prefixes[spread->shape], first, second);
}
