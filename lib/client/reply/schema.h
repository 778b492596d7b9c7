/* Holds a value to the keywords that give a JSON Schema its shape: type, enum, required, properties
 * and items. Any other keyword is taken as met, so a valid value is never refused. */
#ifndef WEIR_CLIENT_SCHEMA_H
#define WEIR_CLIENT_SCHEMA_H

#include "lib/base/json.h"

/* What is wrong, as words that can follow "the answer"; or NULL. `schema` may be NULL. */
const char *schema_find_breach(const cJSON *schema, const cJSON *value);

#endif
