/* The files beside a tokenizer.json, which add tokens to it and name some. They are read as
 * transformers 5 reads them, and what they add is put into the tokenizer.json's own list. */
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/tokenizer/load.h"

#include <inttypes.h>
#include <uthash.h>

#define FILE_SIZE_LIMIT (32 * MIB)

enum {
    /* Each becomes a variable of every rendering. Models that take images and audio name a dozen.
     */
    NAMED_TOKEN_LIMIT = 1024
};

struct addition {
    cJSON *token;      /* an item of added_tokens; it has no id until one is found */
    int64_t stated_id; /* by the files beside, or NO_TOKEN */
    UT_hash_handle hh;
};

struct additions {
    cJSON *list;
    struct addition *by_content; /* also in the order in which they were added */
    struct error *error;
};

cJSON *tokenizer_read_beside(const char *folder, const char *name, struct error *error)
{
    char *path = text_format("%s%s", folder, name);
    cJSON *json =
        file_exists(path) ? json_read_file(path, FILE_SIZE_LIMIT, error) : cJSON_CreateObject();
    if (json != NULL && !cJSON_IsObject(json)) {
        error_format(error, "%s does not hold a JSON object", path);
        cJSON_Delete(json);
        json = NULL;
    }
    json_prefer_last(json);
    free(path);
    return json;
}

static bool check_settings(const cJSON *settings, struct error *error)
{
    static const char *const refused[] = {"split_special_tokens", "sanitize_control_tokens",
                                          "fast_tokenizer_files"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        const cJSON *item = json_get(settings, refused[i]);
        if (item != NULL && !cJSON_IsFalse(item)) {
            return error_set(error, "%s is not supported", refused[i]);
        }
    }
    /* The other classes leave this to the pre_tokenizer in tokenizer.json. */
    const char *class = json_get_text(settings, "tokenizer_class");
    bool builds_own =
        class == NULL || text_starts_with(class, "Qwen2") || text_starts_with(class, "GPT2");
    return !builds_own || !json_get_bool(settings, "add_prefix_space", false) ||
           error_set(error, "add_prefix_space is not supported");
}

/* A token is a string, or an object with a content. */
static const char *content_of(const cJSON *token)
{
    return cJSON_IsString(token) ? token->valuestring : json_get_text(token, "content");
}

static struct addition *find(const struct additions *additions, const char *content)
{
    struct addition *addition = NULL;
    HASH_FIND_STR(additions->by_content, content, addition);
    return addition;
}

static struct addition *track(struct additions *additions, cJSON *token)
{
    const char *content = content_of(token);
    struct addition *addition = MEMORY_NEW(struct addition, 1);
    *addition = (struct addition){token, NO_TOKEN};
    HASH_ADD_KEYPTR(hh, additions->by_content, content, strlen(content), addition);
    return addition;
}

/* The token takes the flags of `given`, whether or not it was there before. */
static struct addition *add(struct additions *additions, const char *content, const cJSON *given,
                            bool special)
{
    static const char *const flags[] = {"single_word", "lstrip", "rstrip"};
    struct addition *addition = find(additions, content);
    if (addition == NULL) {
        cJSON *token = cJSON_CreateObject();
        cJSON_AddStringToObject(token, "content", content);
        cJSON_AddItemToArray(additions->list, token);
        addition = track(additions, token);
    }
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        json_set(addition->token, flags[i],
                 cJSON_CreateBool(json_get_bool(given, flags[i], false)));
    }
    json_set(addition->token, "special", cJSON_CreateBool(special));
    json_set(addition->token, "normalized",
             cJSON_CreateBool(json_get_bool(given, "normalized", !special)));
    return addition;
}

static bool add_numbered(struct additions *additions, const cJSON *decoder)
{
    if (!cJSON_IsObject(decoder)) {
        return error_set(additions->error, "added_tokens_decoder must be an object");
    }
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, decoder) {
        const char *content = json_get_text(item, "content");
        int64_t id = 0;
        if (content == NULL ||
            !units_parse_integer(item->string, 0, INT32_MAX, &id, additions->error)) {
            return error_set(additions->error,
                             "added_tokens_decoder must map ids to tokens with a content");
        }
        add(additions, content, item, json_get_bool(item, "special", false))->stated_id = id;
    }
    return true;
}

/* added_tokens.json maps contents to ids, and yields to tokenizer.json. */
static bool add_older_numbered(struct additions *additions, const cJSON *ids)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, ids) {
        int64_t id = 0;
        if (!json_integer(item, &id) || id < 0) {
            return error_set(additions->error, "added_tokens.json must map tokens to ids");
        }
        struct addition *addition = find(additions, item->string);
        addition = addition != NULL ? addition : add(additions, item->string, NULL, false);
        addition->stated_id = json_get(addition->token, "id") == NULL ? id : NO_TOKEN;
    }
    return true;
}

static void add_special(struct additions *additions, const cJSON *token)
{
    const char *content = content_of(token);
    if (content != NULL && content[0] != '\0' && find(additions, content) == NULL) {
        add(additions, content, token, true);
    }
}

static void add_named(struct additions *additions, cJSON *named, const char *name,
                      const cJSON *token)
{
    if (content_of(token) != NULL) {
        add_special(additions, token);
        cJSON_AddStringToObject(named, name, content_of(token));
    }
}

/* In the order in which transformers gives ids to those that have none. */
static void add_all_special(struct additions *additions, const cJSON *settings, cJSON *named)
{
    static const char *const usual[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                        "pad_token", "cls_token", "mask_token"};
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        add_named(additions, named, usual[i], json_get(settings, usual[i]));
    }
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, settings) {
        bool is_usual = false;
        for (size_t i = 0; i < COUNT_OF(usual); i++) {
            is_usual |= text_equal(item->string, usual[i]);
        }
        if (!is_usual && text_ends_with(item->string, "_token")) {
            add_named(additions, named, item->string, item);
        }
    }
    const cJSON *extra = json_get(settings, "extra_special_tokens");
    extra = extra != NULL && extra->child != NULL ? extra
                                                  : json_get(settings, "additional_special_tokens");
    cJSON_ArrayForEach (item, extra) {
        if (cJSON_IsObject(extra)) {
            add_named(additions, named, item->string, item);
        } else {
            add_special(additions, item);
        }
    }
}

/* Those with a stated id come first. The sort keeps the order of the rest. */
static int by_stated_id(const struct addition *left, const struct addition *right)
{
    uint64_t first = (uint64_t)left->stated_id;
    uint64_t second = (uint64_t)right->stated_id;
    return (first > second) - (first < second);
}

/* transformers pays no heed to a stated id: a token keeps the id that it has, or takes the next.
 * Where the two differ, there is no telling which the model was trained with. */
static bool give_ids(struct additions *additions, const cJSON *vocab, struct id_range new_ids)
{
    int64_t next = 0;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, vocab) {
        struct addition *addition = item->string != NULL ? find(additions, item->string) : NULL;
        if (addition != NULL && json_get(addition->token, "id") == NULL) {
            json_set(addition->token, "id", cJSON_Duplicate(item, false));
        }
        next++;
    }
    next = MAX(next, new_ids.first);
    cJSON_ArrayForEach (item, additions->list) {
        next = MAX(next, MIN(json_get_integer(item, "id", 0), INT32_MAX) + 1);
    }
    HASH_SORT(additions->by_content, by_stated_id);
    for (struct addition *each = additions->by_content; each != NULL; each = each->hh.next) {
        bool is_new = json_get(each->token, "id") == NULL;
        int64_t id = is_new ? next++ : json_get_integer(each->token, "id", 0);
        if (each->stated_id != NO_TOKEN && each->stated_id != id) {
            return error_set(additions->error,
                             "the added token %.80s is listed with the id %" PRId64
                             ", but by tokenizer.json it gets %" PRId64,
                             content_of(each->token), each->stated_id, id);
        }
        if (is_new && each->stated_id == NO_TOKEN && id >= new_ids.limit) {
            cJSON_Delete(cJSON_DetachItemViaPointer(additions->list, each->token));
        } else if (is_new) {
            cJSON_AddNumberToObject(each->token, "id", (double)id);
        }
    }
    return true;
}

/* Only where there is no added_tokens_decoder. Then special_tokens_map.json has the last word. */
static cJSON *read_older_files(const char *folder, cJSON *settings, struct error *error)
{
    cJSON *names = tokenizer_read_beside(folder, "special_tokens_map.json", error);
    if (names == NULL) {
        return NULL;
    }
    json_prefer_last(settings);
    while (names->child != NULL) {
        /* As an array, so that the member keeps its name. */
        cJSON_AddItemToArray(settings, cJSON_DetachItemViaPointer(names, names->child));
    }
    json_prefer_last(settings);
    cJSON_Delete(names);
    return tokenizer_read_beside(folder, "added_tokens.json", error);
}

static bool add_tokens(cJSON *root, const cJSON *settings, const cJSON *older_ids,
                       struct id_range new_ids, cJSON *named, struct error *error)
{
    if (!cJSON_IsArray(json_get(root, "added_tokens"))) {
        json_set(root, "added_tokens", cJSON_CreateArray());
    }
    struct additions additions = {(cJSON *)json_get(root, "added_tokens"), .error = error};
    cJSON *token = NULL;
    cJSON_ArrayForEach (token, additions.list) {
        if (json_get_text(token, "content") != NULL && json_get(token, "id") != NULL) {
            track(&additions, token);
        }
    }
    bool added =
        older_ids != NULL || add_numbered(&additions, json_get(settings, "added_tokens_decoder"));
    add_all_special(&additions, settings, named);
    added = added && (cJSON_GetArraySize(named) <= NAMED_TOKEN_LIMIT ||
                      error_set(error, "it names more than %d tokens", NAMED_TOKEN_LIMIT));
    added = added && add_older_numbered(&additions, older_ids) &&
            give_ids(&additions, json_get(json_get(root, "model"), "vocab"), new_ids);
    struct addition *addition = additions.by_content;
    HASH_CLEAR(hh, additions.by_content);
    while (addition != NULL) {
        struct addition *next = addition->hh.next;
        free(addition);
        addition = next;
    }
    return added;
}

bool tokenizer_read_settings(struct tokenizer *tokenizer, cJSON *root, const char *folder,
                             struct id_range new_ids, struct error *error)
{
    cJSON *settings = tokenizer_read_beside(folder, "tokenizer_config.json", error);
    if (settings == NULL) {
        return false;
    }
    bool is_older = json_get(settings, "added_tokens_decoder") == NULL;
    cJSON *older_ids = is_older ? read_older_files(folder, settings, error) : NULL;
    tokenizer->named_tokens = cJSON_CreateObject();
    bool read = (!is_older || older_ids != NULL) &&
                ((check_settings(settings, error) &&
                  add_tokens(root, settings, older_ids, new_ids, tokenizer->named_tokens, error)) ||
                 error_wrap(error, "%stokenizer_config.json", folder));
    cJSON_Delete(older_ids);
    cJSON_Delete(settings);
    return read;
}
