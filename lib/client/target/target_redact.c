#include "lib/client/target/target_redact.h"

#include "lib/base/base64.h"
#include "lib/base/secrets.h"

#include <ctype.h>
#include <string.h>
#include <xxhash.h>

/* Keys are made at least this long, and the values of options, such as "json_object", are not. */
enum {
    MIN_UNNAMED_KEY_BYTES = 16,
    UUID_BYTES = 36,
};

/* Headers and query parameters whose values any message may rightly hold. */
static const char *const public_names[] = {
    "accept",       "accept-encoding", "api-version", "anthropic-version", "connection", "host",
    "content-type", "http-referer",    "origin",      "referer",           "user-agent",
};

/* In the name of a member of the extra body that holds a credential. */
static const char *const credential_words[] = {
    "auth",       "bearer", "cookie", "credential", "header", "key",
    "passphrase", "passw",  "secret", "signature",  "token",
};

static bool is_public(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(public_names); i++) {
        if (strlen(public_names[i]) == length && strncasecmp(name, public_names[i], length) == 0) {
            return true;
        }
    }
    return false;
}

static void add_login(struct text_list *secrets, const char *login, size_t length)
{
    char *user = text_copy_bytes(login, length);
    secrets_add(secrets, user);
    char *colon = strchr(user, ':');
    if (colon != NULL) {
        *colon = '\0';
        secrets_add(secrets, user);
        secrets_add(secrets, colon + 1);
    }
    free(user);
}

/* Of a query or of cookies. A part without a name is all value. */
static void add_parameters(struct text_list *secrets, const char *text, char separator)
{
    struct text_list parts = {0};
    text_list_split(&parts, text != NULL ? text : "", separator);
    for (size_t i = 0; i < parts.count; i++) {
        const char *part = parts.items[i];
        size_t name_length = strcspn(part, "=");
        const char *value = part + name_length + strspn(part + name_length, "=");
        if (!is_public(part, name_length)) {
            secrets_add(secrets, value[0] != '\0' ? value : part);
        }
    }
    text_list_free(&parts);
}

static void add_header(struct text_list *secrets, const char *header)
{
    size_t name_length = strcspn(header, ":");
    if (is_public(header, name_length)) {
        return;
    }
    const char *value = header + name_length + strspn(header + name_length, ": \t");
    const char *token = value + strcspn(value, " ");
    token += strspn(token, " ");
    bool has_scheme = strncasecmp(value, "Bearer ", strlen("Bearer ")) == 0;
    secrets_add(secrets, has_scheme ? NULL : value);
    secrets_add(secrets, token);
    add_parameters(secrets, has_scheme ? token : value, ';');
    struct buffer login = {0};
    if (strncasecmp(value, "Basic ", strlen("Basic ")) == 0 &&
        base64_decode(&login, token, strcspn(token, " \t"))) {
        add_login(secrets, buffer_text(&login), login.length);
    }
    buffer_free(&login);
}

/* Not by a URL parser: libcurl quotes a proxy that it cannot parse. */
static void add_proxy(struct text_list *secrets, const char *proxy)
{
    const char *host = strrchr(proxy, '@');
    const char *scheme_end = strstr(proxy, "://");
    if (host != NULL) {
        const char *start =
            scheme_end != NULL && scheme_end < host ? scheme_end + strlen("://") : proxy;
        add_login(secrets, start, (size_t)(host - start));
    }
    const char *query = strchr(host != NULL ? host : proxy, '?');
    add_parameters(secrets, query != NULL ? query + 1 : NULL, '&');
}

static bool names_credential(const char *name)
{
    for (size_t i = 0; name != NULL && i < COUNT_OF(credential_words); i++) {
        if (strcasestr(name, credential_words[i]) != NULL) {
            return true;
        }
    }
    return false;
}

static bool looks_like_key(const cJSON *item)
{
    const char *text = item->valuestring;
    return strlen(text) >= MIN_UNNAMED_KEY_BYTES && strchr(text, ' ') == NULL &&
           text[strspn(text, "abcdefghijklmnopqrstuvwxyz_")] != '\0' &&
           !text_equal(item->string, "model");
}

/* Moves the credentials in `item` to `secrets`. A string that only looks like a key may be an
 * adapter's name, so it leaves a hash by which two workloads can still be told apart. */
static void take_credentials(struct text_list *secrets, cJSON *item, bool is_named)
{
    is_named |= names_credential(item->string);
    if (cJSON_IsString(item) && (is_named || looks_like_key(item))) {
        const char *text = item->valuestring;
        char *stand_in = is_named ? text_copy(SECRETS_REDACTED)
                                  : text_format("[redacted %08x]", XXH32(text, strlen(text), 0));
        secrets_add(secrets, text);
        cJSON_SetValuestring(item, stand_in);
        free(stand_in);
    }
    for (cJSON *child = item->child; child != NULL; child = child->next) {
        take_credentials(secrets, child, is_named);
    }
}

/* Prompts, tools and schemas are the user's words, in which `key` or `token` names no credential.
 */
static bool is_content(const cJSON *member, const struct dialect *dialect)
{
    bool found = text_equal(member->string, dialect->prompt_member) ||
                 text_equal(member->string, "properties");
    for (int i = 0; !found && i < FEATURE_COUNT; i++) {
        found = dialect->members[i] != NULL && text_equal(member->string, dialect->members[i]);
    }
    return found;
}

void target_take_row_credentials(struct text_list *secrets, cJSON *members,
                                 const struct dialect *dialect)
{
    for (cJSON *member = members->child; member != NULL; member = member->next) {
        if (is_content(member, dialect)) {
            continue;
        }
        if (names_credential(member->string)) {
            take_credentials(secrets, member, true);
        } else {
            target_take_row_credentials(secrets, member, dialect);
        }
    }
}

/* A key in a path has no name. Unlike a deployment's name it is a UUID, or has a long run of
 * letters and digits. */
static void add_path(struct text_list *secrets, const char *url)
{
    struct text_list segments = {0};
    text_list_split(&segments, url != NULL ? url : "", '/');
    for (size_t i = 2; i < segments.count; i++) { /* past the scheme and the host */
        const char *segment = segments.items[i];
        bool is_key = strlen(segment) == UUID_BYTES &&
                      strspn(segment, "0123456789abcdefABCDEF-") == UUID_BYTES;
        size_t run = 0;
        bool has_digit = false;
        for (const char *at = segment; !is_key && *at != '\0'; at++) {
            run = isalnum((unsigned char)*at) ? run + 1 : 0;
            has_digit = run > 0 && (has_digit || isdigit((unsigned char)*at));
            is_key = run >= MIN_UNNAMED_KEY_BYTES && has_digit;
        }
        secrets_add(secrets, is_key ? segment : NULL);
    }
    text_list_free(&segments);
}

static cJSON *split_extra_body(struct text_list *secrets, const struct target *target)
{
    cJSON *shown = cJSON_Duplicate(target->extra_body, true);
    if (shown != NULL) {
        take_credentials(secrets, shown, false);
    }
    return shown;
}

static void add_secrets(struct text_list *secrets, const struct target *target)
{
    secrets_add(secrets, target->api_key);
    for (size_t i = 0; i < target->headers.count; i++) {
        add_header(secrets, target->headers.items[i]);
    }
    if (target->login != NULL) {
        add_login(secrets, target->login, strlen(target->login));
    }
    add_path(secrets, target->base);
    add_parameters(secrets, target->query, '&');
    if (target->proxy != NULL) {
        add_proxy(secrets, target->proxy);
    }
    cJSON_Delete(split_extra_body(secrets, target));
}

void target_redact(const struct target *target, struct buffer *text)
{
    struct text_list secrets = {0};
    add_secrets(&secrets, target);
    secrets_redact(&secrets, text);
    text_list_free(&secrets);
}

void target_hide_secrets(const struct target *target)
{
    add_secrets(secrets_of_process(), target);
}

cJSON *target_shown_extra_body(const struct target *target)
{
    struct text_list secrets = {0};
    cJSON *shown = split_extra_body(&secrets, target);
    text_list_free(&secrets);
    return shown;
}
