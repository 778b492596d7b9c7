#include "lib/hub/settings.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"

#include <libgen.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#define TOKEN_FILE_LIMIT (1 * MIB)
#define WHITE_SPACE " \t\r\n"

enum {
    /* A mirror that fetches a file before it answers needs more than huggingface_hub's 10 s. */
    MIN_TIMEOUT_S = 60,
    MAX_TIMEOUT_S = 24 * 60 * 60, /* libcurl refuses more than 24 days */
};

/* An empty variable counts as unset. */
static const char *variable_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : fallback;
}

/* `path`, or else `folder` followed by `rest`. A leading ~ is the home folder. */
static char *path_or(const char *path, const char *folder, const char *rest)
{
    if (path != NULL) {
        folder = path;
        rest = "";
    }
    if (!text_starts_with(folder, "~/")) {
        return text_format("%s%s", folder, rest);
    }
    const struct passwd *user = getpwuid(getuid());
    return text_format("%s%s%s", variable_or("HOME", user != NULL ? user->pw_dir : ""), folder + 1,
                       rest);
}

static bool is_switched_on(const char *value)
{
    return text_equal(value, "1") || strcasecmp(value, "on") == 0 ||
           strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0;
}

/* `hf auth login` keeps each profile as a section of an INI file beside the token file. */
static void find_profile_token(const char *profile, char *token_path, struct buffer *token)
{
    static const char key[] = "\nhf_token = ";
    char *path = text_format("%s/stored_tokens", dirname(token_path));
    char *heading = text_format("[oauth-%s]", profile);
    struct buffer text = {0};
    struct error no_file;
    file_read(path, TOKEN_FILE_LIMIT, &text, &no_file);
    const char *section = strstr(buffer_text(&text), heading);
    const char *line = section != NULL ? strstr(section, key) : NULL;
    if (line != NULL && line < strchrnul(section + 1, '[')) {
        buffer_append(token, line + strlen(key), strcspn(line + strlen(key), "\r\n"));
    }
    buffer_free(&text);
    free(heading);
    free(path);
}

static void find_token(const char *home, struct buffer *token)
{
    const char *profile = variable_or("HF_PROFILE", NULL);
    const char *given = variable_or("HF_TOKEN", variable_or("HUGGING_FACE_HUB_TOKEN", ""));
    char *path = path_or(variable_or("HF_TOKEN_PATH", NULL), home, "/token");
    struct error no_file;
    if (profile != NULL) {
        find_profile_token(profile, path, token);
    } else if (given[strspn(given, WHITE_SPACE)] != '\0') {
        buffer_append_text(token, given);
    } else if (file_read(path, TOKEN_FILE_LIMIT, token, &no_file)) {
        buffer_consume(token, utf8_bom_length(buffer_text(token), token->length));
    }
    free(path);
}

static bool read_token(struct hub_settings *settings, const char *home, struct error *error)
{
    struct buffer text = {0};
    if (!is_switched_on(variable_or("HF_HUB_DISABLE_IMPLICIT_TOKEN", ""))) {
        find_token(home, &text);
    }
    const char *start = buffer_text(&text) + strspn(buffer_text(&text), WHITE_SPACE);
    size_t length = strcspn(start, WHITE_SPACE);
    settings->token = length > 0 ? text_copy_bytes(start, length) : NULL;
    bool is_one_word = start[length + strspn(start + length, WHITE_SPACE)] == '\0';
    buffer_free(&text);
    return is_one_word ||
           error_set(error, "the token in HF_TOKEN or the token file has white space inside it");
}

static bool read_timeout(const char *variable, long *timeout_s, struct error *error)
{
    int64_t given_s = 0;
    bool valid = units_parse_integer(variable_or(variable, "0"), 0, INT64_MAX, &given_s, error) ||
                 error_wrap(error, "%s", variable);
    *timeout_s = MIN(MAX(given_s, MIN_TIMEOUT_S), MAX_TIMEOUT_S);
    return valid;
}

bool hub_settings_read(struct hub_settings *settings, struct error *error)
{
    char *home = path_or(variable_or("HF_HOME", NULL), variable_or("XDG_CACHE_HOME", "~/.cache"),
                         "/huggingface");
    const char *cache = variable_or("HF_HUB_CACHE", variable_or("HUGGINGFACE_HUB_CACHE", NULL));
    *settings = (struct hub_settings){
        .cache_root = path_or(cache, home, "/hub"),
        .endpoint = variable_or("HF_ENDPOINT", "https://huggingface.co"),
        .offline =
            is_switched_on(variable_or("HF_HUB_OFFLINE", variable_or("TRANSFORMERS_OFFLINE", ""))),
    };
    bool read = read_token(settings, home, error) &&
                read_timeout("HF_HUB_ETAG_TIMEOUT", &settings->answer_timeout_s, error) &&
                read_timeout("HF_HUB_DOWNLOAD_TIMEOUT", &settings->stall_timeout_s, error);
    free(home);
    return read && (text_starts_with(settings->endpoint, "https://") ||
                    text_starts_with(settings->endpoint, "http://") ||
                    error_set(error, "HF_ENDPOINT must start with https:// or http://"));
}

void hub_settings_free(struct hub_settings *settings)
{
    free(settings->cache_root);
    free(settings->token);
}
