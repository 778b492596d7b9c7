#include "conformance/reproducer/headers.h"

#include <ctype.h>
#include <string.h>

/* The first header of a name stands. */
static void add(struct shown_headers *headers, const char *line, const char *text,
                const char *variable)
{
    char *name = text_copy_bytes(line, strcspn(line, ":"));
    for (size_t i = 0; i < headers->count; i++) {
        if (strcasecmp(headers->items[i].name, name) == 0) {
            free(name);
            return;
        }
    }
    *ARRAY_ADD(headers) = (struct shown_header){name, text_copy(text), text_copy(variable)};
}

static void add_secret(struct shown_headers *headers, const char *line)
{
    char *variable = text_format("WEIR_HEADER_%.*s", (int)strcspn(line, ":"), line);
    for (char *at = variable; *at != '\0'; at++) {
        *at = (char)(isalnum((unsigned char)*at) ? toupper((unsigned char)*at) : '_');
    }
    add(headers, line, "", variable);
    free(variable);
}

struct shown_headers shown_headers_of(const struct target *target)
{
    const struct dialect *dialect = target->dialect;
    struct shown_headers headers = {0};
    for (size_t i = 0; i < target->headers.count; i++) {
        add_secret(&headers, target->headers.items[i]);
    }
    add(&headers, "Content-Type", "application/json", NULL);
    if (dialect->header != NULL) {
        add(&headers, dialect->header, strchr(dialect->header, ' ') + 1, NULL);
    }
    if (target->api_key != NULL && dialect->key_header != NULL && !target->wants_bearer) {
        add(&headers, dialect->key_header, "", "WEIR_API_KEY");
    } else if (target->api_key != NULL) {
        add(&headers, "Authorization", "Bearer ", "WEIR_API_KEY");
    }
    if (target->login != NULL) {
        add_secret(&headers, "Authorization");
    }
    return headers;
}

void shown_headers_free(struct shown_headers *headers)
{
    for (size_t i = 0; i < headers->count; i++) {
        free(headers->items[i].name);
        free(headers->items[i].text);
        free(headers->items[i].variable);
    }
    free(headers->items);
}
