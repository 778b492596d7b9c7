/* Which checks the user's settings come to. */
#ifndef WEIR_CONFORMANCE_RUNNER_SELECTION_H
#define WEIR_CONFORMANCE_RUNNER_SELECTION_H

#include "conformance/catalogue.h"
#include "conformance/settings.h"
#include "lib/base/error.h"

/* Fails on a prefix that matches no check. */
bool check_prefixes_validate(const struct check_settings *settings, struct error *error);

/* Fails when no check is chosen. */
bool check_choice_validate(const struct check_settings *settings, struct error *error);

/* By `skip`; by both lists; and by those and the mode of the run. */
bool check_is_skipped(const struct check_settings *settings, enum rule_id rule);
bool check_is_named(const struct check_settings *settings, enum rule_id rule);
bool check_is_chosen(const struct check_settings *settings, enum rule_id rule);

#endif
