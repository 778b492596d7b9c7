/* One walk over a model's files serves a folder, the cache and a download. It takes the optional
 * files first, so a snapshot that has the required ones is whole, wherever a download stopped. */
#include "lib/hub/hub.h"

#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/hub/cache.h"
#include "lib/hub/settings.h"
#include "lib/tokenizer/tokenizer.h"

#include <string.h>

#define INDEX_SIZE_LIMIT (64 * MIB)
#define WEIGHTS "model.safetensors"
#define WEIGHTS_INDEX "model.safetensors.index.json"

enum {
    SHARD_LIMIT = 4096,
};

static const struct {
    const char *name;
    enum hub_files from;
} OPTIONAL_FILES[] = {
    {"tokenizer_config.json", HUB_TOKENIZER},
    {"special_tokens_map.json", HUB_TOKENIZER},
    {"added_tokens.json", HUB_TOKENIZER},
    {"chat_template.jinja", HUB_TOKENIZER},
    {"chat_template.json", HUB_TOKENIZER},
    {"additional_chat_templates/tool_use.jinja", HUB_TOKENIZER},
    {"generation_config.json", HUB_CONFIG},
};

/* Never run. Its text tells ChatGLM2 from ChatGLM3, which share all their other settings. */
#define CHATGLM_TOKENIZER_CODE "tokenization_chatglm.py"

struct walk {
    const char *model;
    enum hub_files wanted;
    char *folder;
    struct cache *cache;          /* NULL for a plain folder */
    struct remote *remote;        /* NULL to use only what is there */
    bool in_doubt;                /* a file is not in the cache, and may be on the hub */
    struct text_list damaged;     /* in the cache, and not yet replaced */
    struct text_list unconfirmed; /* taken for absent on a bare 404 */
    void (*sleep_until)(int64_t time_ns);
    struct error *error;
};

static bool download(struct walk *walk, const char *name, bool *present)
{
    struct remote_file file;
    enum remote_answer answer =
        remote_describe(walk->remote, walk->cache->commit, name, true, &file, walk->error);
    bool absent = answer == REMOTE_NO_SUCH_FILE || answer == REMOTE_BARE_404;
    if (absent && *present) {
        return error_set(walk->error,
                         "%s of %s is damaged in the cache, and the hub does not give it", name,
                         walk->model);
    }
    if (answer == REMOTE_NO_SUCH_FILE) {
        cache_note_absent(walk->cache, name);
    } else if (absent && !text_list_has(&walk->unconfirmed, name)) {
        text_list_add(&walk->unconfirmed, "%s", name);
    }
    if (absent) {
        return true;
    }
    *present = answer == REMOTE_FOUND &&
               (cache_add(walk->cache, walk->remote, name, &file, walk->error) ||
                error_wrap(walk->error, "cannot download %s of %s", name, walk->model));
    return *present;
}

/* A file that does not exist is no failure. The hub is asked again about one that is required. */
static bool look_for(struct walk *walk, const char *name, bool required, bool *present)
{
    char *path = text_format("%s/%s", walk->folder, name);
    *present = file_exists(path);
    free(path);
    if (walk->cache == NULL) {
        return true;
    }
    bool damaged =
        *present && (text_list_has(&walk->damaged, name) || cache_is_damaged(walk->cache, name));
    if (*present ? !damaged : !required && cache_knows_absent(walk->cache, name)) {
        return true;
    }
    walk->in_doubt = true;
    if (walk->remote != NULL) {
        return download(walk, name, present);
    }
    if (damaged) {
        console_line("%s of %s in the cache does not have the hub's hash", name, walk->model);
        text_list_add(&walk->damaged, "%s", name);
    }
    /* A damaged index must not be read. */
    return !damaged || !text_equal(name, WEIGHTS_INDEX);
}

static bool require(struct walk *walk, const char *name, const char *remedy)
{
    bool present = false;
    return look_for(walk, name, true, &present) &&
           (present || error_set(walk->error, "%s has no %s%s", walk->model, name, remedy));
}

static bool list_shards(const cJSON *index, struct text_list *shards, struct error *error)
{
    const cJSON *map = json_get(index, "weight_map");
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, map) {
        const char *name = cJSON_IsString(item) ? item->valuestring : "";
        if (!hub_name_is_plain(name)) {
            return error_set(error, "'%.200s' is not the name of a file beside it", name);
        }
        if (!text_list_has(shards, name)) {
            text_list_add(shards, "%s", name);
        }
        if (shards->count > SHARD_LIMIT) {
            return error_set(error, "it names more than %d files", SHARD_LIMIT);
        }
    }
    return shards->count > 0 || error_set(error, "its weight_map names no file");
}

static bool require_shards(struct walk *walk)
{
    char *path = text_format("%s/" WEIGHTS_INDEX, walk->folder);
    cJSON *index = json_read_file(path, INDEX_SIZE_LIMIT, walk->error);
    struct text_list shards = {0};
    bool whole = index != NULL &&
                 (list_shards(index, &shards, walk->error) || error_wrap(walk->error, "%s", path));
    for (size_t i = 0; whole && i < shards.count; i++) {
        whole = require(walk, shards.items[i], ", which " WEIGHTS_INDEX " names");
    }
    text_list_free(&shards);
    cJSON_Delete(index);
    free(path);
    return whole;
}

static bool require_weights(struct walk *walk)
{
    bool single = false;
    bool sharded = false;
    if (!look_for(walk, WEIGHTS, false, &single) ||
        (!single && !look_for(walk, WEIGHTS_INDEX, false, &sharded))) {
        return false;
    }
    return single || (sharded ? require_shards(walk)
                              : require(walk, WEIGHTS,
                                        "; Weir reads weights only as safetensors, and "
                                        "--random-weights does without them"));
}

static bool look_for_tokenizer(struct walk *walk, bool required, bool *present)
{
    size_t tried = 0;
    for (*present = false; !*present && tokenizer_file_names[tried] != NULL; tried++) {
        if (!look_for(walk, tokenizer_file_names[tried], required, present)) {
            return false;
        }
    }
    bool has_code = false;
    return !*present || !text_equal(tokenizer_file_names[tried - 1], "tokenizer.model") ||
           look_for(walk, CHATGLM_TOKENIZER_CODE, false, &has_code);
}

static bool walk_files(struct walk *walk)
{
    bool present = false;
    for (size_t i = 0; i < COUNT_OF(OPTIONAL_FILES); i++) {
        if (OPTIONAL_FILES[i].from <= walk->wanted &&
            !look_for(walk, OPTIONAL_FILES[i].name, false, &present)) {
            return false;
        }
    }
    if ((walk->wanted != HUB_TOKENIZER &&
         !require(walk, "config.json", "; Weir reads models as transformers saves them")) ||
        !look_for_tokenizer(walk, false, &present)) {
        return false;
    }
    if (!present && walk->wanted != HUB_CONFIG &&
        !(look_for_tokenizer(walk, true, &present) &&
          (present ||
           error_set(walk->error, "%s has no tokenizer.json, tokenizer.model or qwen.tiktoken",
                     walk->model)))) {
        return false;
    }
    return walk->wanted != HUB_WEIGHTS || require_weights(walk);
}

static bool walk_snapshot(struct walk *walk)
{
    free(walk->folder);
    walk->folder = cache_snapshot(walk->cache);
    return walk_files(walk);
}

static const char *main_file(const struct walk *walk)
{
    return walk->wanted == HUB_TOKENIZER ? "tokenizer.json" : "config.json";
}

/* Asks for a file that every such model has, which also tells the revision's commit. */
static enum remote_answer describe_main_file(struct walk *walk, const char *revision, bool patient,
                                             struct remote_file *file)
{
    if (walk->wanted != HUB_TOKENIZER) {
        return remote_describe(walk->remote, revision, main_file(walk), patient, file, walk->error);
    }
    enum remote_answer answer = REMOTE_NO_SUCH_FILE;
    for (size_t i = 0; tokenizer_file_names[i] != NULL &&
                       (answer == REMOTE_NO_SUCH_FILE || answer == REMOTE_BARE_404);
         i++) {
        answer = remote_describe(walk->remote, revision, tokenizer_file_names[i], patient, file,
                                 walk->error);
    }
    return answer;
}

/* Another program filled the cache with all that is required, and left an optional file in doubt.
 * The commit stays the same, so that this never turns into a download of newer weights. */
static bool settle_doubt(struct walk *walk)
{
    struct remote_file file;
    if (describe_main_file(walk, walk->cache->commit, false, &file) == REMOTE_FOUND) {
        return walk_snapshot(walk);
    }
    console_line("cannot ask the hub about %s; using its files in the cache", walk->model);
    return true;
}

static bool download_revision(struct walk *walk, const char *revision)
{
    struct remote_file file;
    enum remote_answer answer = describe_main_file(walk, revision, true, &file);
    if (answer == REMOTE_NO_SUCH_FILE || answer == REMOTE_BARE_404) {
        return error_set(walk->error,
                         "%s is not a folder, nor a model on the hub with a %s; check the "
                         "spelling, and that it is not a GGUF or ONNX copy",
                         walk->model, main_file(walk));
    }
    if (answer != REMOTE_FOUND) {
        return false;
    }
    memcpy(walk->cache->commit, file.commit, sizeof file.commit);
    if (!walk_snapshot(walk)) {
        return false;
    }
    cache_write_revision(walk->cache, revision);
    return true;
}

/* At the same commit, as in settle_doubt. */
static bool replace_damaged(struct walk *walk, const char *name,
                            const struct hub_settings *settings)
{
    if (settings->offline) {
        error_format(walk->error, "HF_HUB_OFFLINE is set");
    } else {
        walk->remote = remote_create(settings, name);
    }
    return (walk->remote != NULL && walk_snapshot(walk)) ||
           error_wrap(walk->error,
                      "cannot replace the damaged %s in %s (name that folder to use it as it is)",
                      walk->damaged.items[0], walk->folder);
}

static void report_unconfirmed(const struct walk *walk)
{
    struct buffer names = {0};
    text_list_join(&names, &walk->unconfirmed, ", ");
    console_line(
        "going without %s: HTTP 404, but not from the hub itself, so the next start asks again",
        buffer_text(&names));
    buffer_free(&names);
}

static bool find_by_name(struct walk *walk, const char *name, const char *revision,
                         const struct hub_settings *settings)
{
    struct cache cache = cache_open(settings->cache_root, name);
    cache_read_revision(&cache, revision);
    walk->cache = &cache;
    bool found = walk_snapshot(walk);
    if (walk->damaged.count > 0) {
        found = replace_damaged(walk, name, settings);
    } else if (!found && settings->offline) {
        error_format(walk->error,
                     "%s is not a folder, nor whole in the cache at %s, and HF_HUB_OFFLINE is set",
                     walk->model, settings->cache_root);
    } else if ((!found || walk->in_doubt) && !settings->offline) {
        walk->remote = remote_create(settings, name);
        found = found ? settle_doubt(walk) : download_revision(walk, revision);
    }
    remote_destroy(walk->remote);
    if (found && walk->unconfirmed.count > 0) {
        report_unconfirmed(walk);
    }
    text_list_free(&walk->damaged);
    text_list_free(&walk->unconfirmed);
    walk->cache = NULL;
    cache_close(&cache);
    return found;
}

/* Whether `path` is at most `max_parts` plain names, with single slashes between them. */
static bool is_plain_path(const char *path, size_t max_parts)
{
    char *copy = text_copy(path);
    bool plain = true;
    size_t parts = 0;
    for (char *rest = copy; plain && rest != NULL; parts++) {
        plain = hub_name_is_plain(strsep(&rest, "/"));
    }
    free(copy);
    return plain && parts <= max_parts;
}

static bool find_on_hub(struct walk *walk)
{
    const char *mark = strchrnul(walk->model, '@');
    const char *revision = *mark == '@' ? mark + 1 : "main";
    char *name = text_copy_bytes(walk->model, (size_t)(mark - walk->model));
    struct hub_settings settings = {0};
    bool found = false;
    if (!is_plain_path(name, 2) || strstr(name, "--") != NULL) {
        error_format(walk->error, "there is no folder '%s', and a hub name looks like OWNER/MODEL",
                     walk->model);
    } else if (!is_plain_path(revision, SIZE_MAX)) {
        error_format(walk->error, "'%s' is not a branch, a tag or a commit", revision);
    } else {
        found = hub_settings_read(&settings, walk->error);
        settings.sleep_until = walk->sleep_until;
        found = found && find_by_name(walk, name, revision, &settings);
    }
    hub_settings_free(&settings);
    free(name);
    return found;
}

char *hub_fetch(const char *model, enum hub_files wanted, struct error *error)
{
    return hub_fetch_with_sleep(model, wanted, clock_sleep_until, error);
}

char *hub_fetch_with_sleep(const char *model, enum hub_files wanted,
                           void (*sleep_until)(int64_t time_ns), struct error *error)
{
    struct walk walk = {model, wanted, .sleep_until = sleep_until, .error = error};
    bool found = false;
    if (file_is_folder(model)) {
        walk.folder = text_copy(model);
        found = walk_files(&walk);
    } else if (file_exists(model)) {
        error_format(error, "%s is a file; name a model's folder, as transformers saves it", model);
    } else {
        found = find_on_hub(&walk);
    }
    if (!found) {
        free(walk.folder);
        return NULL;
    }
    return walk.folder;
}
