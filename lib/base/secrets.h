/* Keeps keys and passwords out of whatever is shown or saved. */
#ifndef WEIR_BASE_SECRETS_H
#define WEIR_BASE_SECRETS_H

#include "lib/base/text.h"

#define SECRETS_REDACTED "[redacted]"

/* Adds the forms in which `secret`, which may be NULL, can come back: itself, unescaped, and inside
 * base64. */
void secrets_add(struct text_list *secrets, const char *secret);

/* Replaces each secret in `text`, whole or cut, under any mix of JSON, URL and HTML escapes. */
void secrets_redact(const struct text_list *secrets, struct buffer *text);

/* Those of the whole process. The console and every delivered result are redacted with them. Add
 * to them only before threads start. */
struct text_list *secrets_of_process(void);

#endif
