/* Where a result goes: text to stdout, and the files that were asked for. */
#ifndef WEIR_REPORTS_OUTPUT_H
#define WEIR_REPORTS_OUTPUT_H

#include "reports/output_paths.h"
#include "reports/result/result_set.h"

/* Removes secrets from the result, prints and writes everything that it can, reports what it
 * cannot, and returns the exit code. */
enum status output_deliver(const struct output_paths *paths, struct result *result);

/* The same for results side by side, which have no JSON form, or for a set of one. */
enum status output_deliver_set(const struct output_paths *paths, const struct result_set *set);

#endif
