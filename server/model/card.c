/* Reads the text side of a model's folder. */
#include "server/model/card.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "server/model/card_template.h"
#include "server/model/config.h"
#include "server/model/prompt_format.h"

#include <float.h>
#include <math.h>

#define FILE_SIZE_LIMIT (32 * MIB)

enum card_file {
    MODEL_CONFIG,
    GENERATION_CONFIG,
    TOKENIZER_CONFIG,
    TEMPLATE_JSON,
    CARD_FILE_COUNT,
};

static const char *const FILE_NAMES[CARD_FILE_COUNT] = {
    "config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "chat_template.json",
};

/* What transformers lets generation_config.json do to the choice of a token, and Weir does not. */
static const struct {
    const char *key;
    double harmless; /* as are null and an empty list */
} REFUSED_DEFAULTS[] = {
    {"bad_words_ids", NAN},
    {"begin_suppress_tokens", NAN},
    {"dola_layers", NAN},
    {"encoder_no_repeat_ngram_size", 0},
    {"encoder_repetition_penalty", 1},
    {"epsilon_cutoff", 0},
    {"eta_cutoff", 0},
    {"exponential_decay_length_penalty", NAN},
    {"force_words_ids", NAN},
    {"forced_bos_token_id", NAN},
    {"forced_eos_token_id", NAN},
    {"guidance_scale", 1},
    {"min_length", 0},
    {"min_new_tokens", 0},
    {"no_repeat_ngram_size", 0},
    {"num_beams", 1},
    {"penalty_alpha", 0},
    {"sequence_bias", NAN},
    {"stop_strings", NAN},
    {"suppress_tokens", NAN},
    {"top_h", NAN},
    {"typical_p", 1},
    {"watermarking_config", NAN},
};

struct loader {
    const char *folder;
    const char *model_type;
    cJSON *files[CARD_FILE_COUNT]; /* NULL where there is none */
    struct model_card *card;
    struct error *error;
};

static struct model_card *create_card(int32_t vocabulary_size, int32_t max_context)
{
    struct model_card *card = MEMORY_NEW(struct model_card, 1);
    card->vocabulary_size = vocabulary_size;
    card->max_context = max_context;
    card->default_sampling =
        (struct sampling){.temperature = 1, .top_p = 1, .repetition_penalty = 1};
    /* transformers always defines these two. */
    card->template_variables = cJSON_CreateObject();
    cJSON_AddNullToObject(card->template_variables, "tools");
    cJSON_AddNullToObject(card->template_variables, "documents");
    return card;
}

static void add_stop_token(struct model_card *card, int32_t token)
{
    for (size_t i = 0; i < card->stop_tokens.count; i++) {
        if (card->stop_tokens.items[i] == token) {
            return;
        }
    }
    *ARRAY_ADD(&card->stop_tokens) = token;
}

static void use_synthetic_text(struct model_card *card)
{
    card->tokenizer = tokenizer_create_synthetic(card->vocabulary_size);
    add_stop_token(card, tokenizer_find(card->tokenizer, "<|im_end|>"));
    add_stop_token(card, tokenizer_find(card->tokenizer, "<|endoftext|>"));
    cJSON_AddStringToObject(card->template_variables, "eos_token", "<|im_end|>");
    card_use_synthetic_template(card);
}

struct model_card *model_card_create_synthetic(int32_t vocabulary_size, int32_t max_context)
{
    struct model_card *card = create_card(vocabulary_size, max_context);
    use_synthetic_text(card);
    return card;
}

static bool read_files(struct loader *loader)
{
    bool read = true;
    for (size_t i = 0; read && i < CARD_FILE_COUNT; i++) {
        char *path = text_format("%s/%s", loader->folder, FILE_NAMES[i]);
        if (file_exists(path)) {
            loader->files[i] = json_read_file(path, FILE_SIZE_LIMIT, loader->error);
            json_prefer_last(loader->files[i]);
            read = loader->files[i] != NULL &&
                   (cJSON_IsObject(loader->files[i]) ||
                    error_set(loader->error, "%s does not hold a JSON object", path));
        }
        free(path);
    }
    return read;
}

static bool read_default(const struct loader *loader, const char *key, float least, float most,
                         float *value)
{
    const cJSON *item = json_get(loader->files[GENERATION_CONFIG], key);
    if (item == NULL) {
        return true;
    }
    if (!cJSON_IsNumber(item) || item->valuedouble < least || item->valuedouble > most) {
        return error_set(loader->error, "%s/%s: %s is not a number in its valid range",
                         loader->folder, FILE_NAMES[GENERATION_CONFIG], key);
    }
    *value = (float)item->valuedouble;
    return true;
}

static bool check_defaults(const struct loader *loader)
{
    for (size_t i = 0; i < COUNT_OF(REFUSED_DEFAULTS); i++) {
        const cJSON *item = json_get(loader->files[GENERATION_CONFIG], REFUSED_DEFAULTS[i].key);
        if (item != NULL && cJSON_GetNumberValue(item) != REFUSED_DEFAULTS[i].harmless &&
            !(cJSON_IsArray(item) && item->child == NULL)) {
            return error_set(loader->error,
                             "%s/%s: %s is not supported; to do without it, serve a copy of the "
                             "folder that leaves it out",
                             loader->folder, FILE_NAMES[GENERATION_CONFIG],
                             REFUSED_DEFAULTS[i].key);
        }
    }
    return true;
}

static bool read_sampling(const struct loader *loader)
{
    struct sampling *sampling = &loader->card->default_sampling;
    float top_k = 0; /* -1 also means off */
    bool read =
        read_default(loader, "temperature", 0, FLT_MAX, &sampling->temperature) &&
        read_default(loader, "top_k", -1, FLT_MAX, &top_k) &&
        read_default(loader, "top_p", FLT_MIN, 1, &sampling->top_p) &&
        read_default(loader, "min_p", 0, 1, &sampling->min_p) &&
        read_default(loader, "repetition_penalty", FLT_MIN, FLT_MAX, &sampling->repetition_penalty);
    sampling->top_k =
        top_k > 0 && top_k < (float)loader->card->vocabulary_size ? (int32_t)top_k : 0;
    if (!json_get_bool(loader->files[GENERATION_CONFIG], "do_sample", true)) {
        sampling->temperature = 0;
    }
    return read;
}

static void take_named_tokens(struct model_card *card)
{
    const cJSON *named = tokenizer_named_tokens(card->tokenizer);
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, named) {
        if (json_get(card->template_variables, item->string) == NULL) {
            json_set(card->template_variables, item->string, cJSON_Duplicate(item, false));
        }
    }
}

static bool read_stop_tokens(const struct loader *loader, enum card_file file)
{
    const cJSON *ids = json_get(loader->files[file], "eos_token_id");
    bool is_list = ids != NULL && cJSON_IsArray(ids);
    for (const cJSON *item = is_list ? ids->child : ids; item != NULL;
         item = is_list ? item->next : NULL) {
        int64_t id = 0;
        if (!json_integer(item, &id) || id < 0 || id >= loader->card->vocabulary_size) {
            return error_set(loader->error,
                             "%s/%s: eos_token_id must hold ids below vocab_size (%d)",
                             loader->folder, FILE_NAMES[file], loader->card->vocabulary_size);
        }
        add_stop_token(loader->card, (int32_t)id);
    }
    return true;
}

static void stop_at(struct model_card *card, const char *name)
{
    int32_t token = name != NULL ? tokenizer_find(card->tokenizer, name) : -1;
    if (token >= 0) {
        add_stop_token(card, token);
    }
}

static bool read_prompt_format(const struct loader *loader)
{
    struct model_card *card = loader->card;
    const struct prompt_format *built_in = prompt_format_find(loader->model_type, loader->folder);
    if (built_in != NULL && tokenizer_find(card->tokenizer, built_in->telling_token) < 0) {
        built_in = NULL;
    }
    enum card_file holder = loader->files[TEMPLATE_JSON] != NULL ? TEMPLATE_JSON : TOKENIZER_CONFIG;
    if ((built_in == NULL || !built_in->outranks_files) &&
        !card_read_template(card, loader->folder, FILE_NAMES[holder],
                            json_get(loader->files[holder], "chat_template"), loader->error)) {
        return false;
    }
    if (built_in == NULL) {
        return true;
    }
    if (card->chat_template == NULL) {
        card_use_own_template(card, built_in->source);
    }
    for (size_t i = 0; i < COUNT_OF(built_in->stop_tokens); i++) {
        stop_at(card, built_in->stop_tokens[i]);
    }
    return true;
}

static bool read_text_side(const struct loader *loader, const char *tokenizer_path)
{
    struct model_card *card = loader->card;
    card->tokenizer =
        tokenizer_load_for_model(tokenizer_path, card->vocabulary_size, loader->error);
    if (card->tokenizer == NULL) {
        return false;
    }
    if (tokenizer_size(card->tokenizer) > card->vocabulary_size) {
        return error_set(loader->error,
                         "%s has %d tokens, but config.json has a vocab_size of %d; they do not "
                         "belong to one model",
                         tokenizer_path, tokenizer_size(card->tokenizer), card->vocabulary_size);
    }
    if (!read_stop_tokens(loader, GENERATION_CONFIG) || !read_stop_tokens(loader, MODEL_CONFIG)) {
        return false;
    }
    take_named_tokens(card);
    stop_at(card, json_get_text(card->template_variables, "eos_token"));
    return read_prompt_format(loader);
}

static bool choose_text_side(const struct loader *loader, bool random_weights)
{
    char *path = tokenizer_find_file(loader->folder);
    bool chosen = false;
    if (path != NULL) {
        chosen = read_text_side(loader, path);
    } else if (!random_weights) {
        error_format(
            loader->error,
            "%s/tokenizer.json is missing; saving the tokenizer with transformers writes it",
            loader->folder);
    } else if (loader->card->vocabulary_size < TOKENIZER_SMALLEST_SYNTHETIC) {
        error_format(loader->error, "without %s/tokenizer.json, vocab_size must be at least %d",
                     loader->folder, TOKENIZER_SMALLEST_SYNTHETIC);
    } else {
        use_synthetic_text(loader->card);
        chosen = true;
    }
    free(path);
    return chosen;
}

struct model_card *model_card_load(const char *folder, bool random_weights, struct error *error)
{
    struct model_config config;
    if (!model_config_load(folder, &config, error)) {
        return NULL;
    }
    struct loader loader = {
        .folder = folder,
        .model_type = config.family->model_type,
        .card = create_card(config.shape.vocabulary, config.max_context),
        .error = error,
    };
    if (!read_files(&loader) || !check_defaults(&loader) || !read_sampling(&loader) ||
        !choose_text_side(&loader, random_weights)) {
        model_card_destroy(loader.card);
        loader.card = NULL;
    }
    for (size_t i = 0; i < CARD_FILE_COUNT; i++) {
        cJSON_Delete(loader.files[i]);
    }
    return loader.card;
}

void model_card_destroy(struct model_card *card)
{
    if (card == NULL) {
        return;
    }
    tokenizer_destroy(card->tokenizer);
    template_destroy(card->chat_template);
    cJSON_Delete(card->template_variables);
    free(card->stop_tokens.items);
    free(card);
}
