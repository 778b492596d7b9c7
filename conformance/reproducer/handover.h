/* What a failure hands to its user: its trigger, its scenario and its reproducers. */
#ifndef WEIR_CONFORMANCE_REPRODUCER_HANDOVER_H
#define WEIR_CONFORMANCE_REPRODUCER_HANDOVER_H

#include "conformance/scenario/scenario.h"
#include "lib/client/target/target.h"
#include "reports/result/check_result.h"

/* Puts them in the entry's evidence, in place of any that it has. The scenario takes the entry's
 * summary, and its id unless it has one. */
void handover_attach(struct check_entry *entry, struct scenario *scenario,
                     const struct target *target);

/* Shows a failure or a warning on the console at once, since the report may be minutes away. */
void handover_announce(const char *id, const struct check_entry *entry);

/* Makes the folder unless it is there, and checks that files can be written in it. */
bool handover_prepare(const char *folder, struct error *error);

/* Writes NAME.json and NAME.py for each entry that fails the result. */
bool handover_write(const char *folder, const struct check_result *result, struct error *error);

#endif
