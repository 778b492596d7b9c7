/* What is secret about a target: its key, header values, the login and query of its URL and of its
 * proxy, a key in its URL's path, and credentials in its extra body or in a dataset's row. */
#ifndef WEIR_CLIENT_TARGET_REDACT_H
#define WEIR_CLIENT_TARGET_REDACT_H

#include "lib/client/target/target.h"

/* From now on they are kept off the console and out of every delivered result. Call it for each
 * target before anything is sent. */
void target_hide_secrets(const struct target *target);

/* A copy of the extra body, less its credentials, for a result's settings or a dry run; NULL when
 * there is none. The caller frees it. */
cJSON *target_shown_extra_body(const struct target *target);

/* Moves the credentials among a row's members to `secrets`. Every row may have its own, so they
 * stay with its request. */
void target_take_row_credentials(struct text_list *secrets, cJSON *members,
                                 const struct dialect *dialect);

#endif
