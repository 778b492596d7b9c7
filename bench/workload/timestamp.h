/* The time in a trace's cell. */
#ifndef WEIR_WORKLOAD_TIMESTAMP_H
#define WEIR_WORKLOAD_TIMESTAMP_H

#include "lib/base/error.h"

#include <stdint.h>

/* Seconds, or a date and a time of day; UTC unless it has an offset. A date that could be read in
 * two ways is refused. */
bool timestamp_parse(const char *text, int64_t *time_ns, struct error *error);

/* Whether it is large enough to be a time since 1970, whose unit then follows from its size. */
bool timestamp_is_epoch(long double number);

/* `unit_ns` is that of a number that is no time since 1970. */
bool timestamp_from_number(long double number, int64_t unit_ns, int64_t *time_ns,
                           struct error *error);

#endif
