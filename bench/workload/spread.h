/* A length or a time that may vary, as an option gives it: "128", "64:256", "normal:512:100" or
 * "lognormal:512:400". */
#ifndef WEIR_WORKLOAD_SPREAD_H
#define WEIR_WORKLOAD_SPREAD_H

#include "lib/base/error.h"
#include "lib/base/random.h"

enum spread_shape {
    SPREAD_UNIFORM,
    SPREAD_NORMAL,
    SPREAD_LOGNORMAL,
};

/* All zero means not given. */
struct spread {
    int64_t min; /* both included; a draw beyond them is brought back to them */
    int64_t max;
    enum spread_shape shape;
    int64_t mean; /* of the values themselves, also where they are lognormal; 0 if uniform */
    int64_t deviation;
};

bool spread_parse_tokens(const char *text, struct spread *spread, struct error *error);
bool spread_parse_time(const char *text, struct spread *spread_ns, struct error *error);

/* The value for one turn of one item. Each purpose has values of its own. */
int64_t spread_draw(const struct spread *spread, uint64_t seed, const char *purpose, int64_t item,
                    int32_t turn);

int64_t spread_mean(const struct spread *spread);

/* The bounds of a uniform one, or else the mean: what the user expects to be able to send. */
int64_t spread_usual_min(const struct spread *spread);
int64_t spread_usual_max(const struct spread *spread);

/* As it is typed, with each number over `unit`. The caller frees it. */
char *spread_describe(const struct spread *spread, double unit);

#endif
