#include "lib/tokenizer/plain_file.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/tokenizer/spaces.h"

#include <string.h>

#define FILE_SIZE_LIMIT (32 * MIB) /* ten times the largest that is published */

#define WORD_PATTERN(digits)                                             \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* What a tokenizer_class does in its Python. */
static const struct tokenizer_class {
    const char *name;
    const char *pattern; /* for a tiktoken file; NULL for SentencePiece */
    bool normalizes;
    /* The special tokens that follow the file's. A class that has them reads none from the files
     * beside, and one that has none reads them as for a tokenizer.json. */
    const char *tokens[10];
    int extra_count; /* of tokens <|extra_N|> after those */
    const char *frame[2];
    const char *eos_token;
} classes[] = {
    {"LlamaTokenizer", .eos_token = "</s>"},
    {"LlamaTokenizerFast", .eos_token = "</s>"},
    /* Its code calls two of them "sop" and "eop", which would be found inside words. ChatGLM2 lacks
     * the four roles. */
    {"ChatGLMTokenizer",
     .tokens = {"[MASK]", "[gMASK]", "[sMASK]", "<sop>", "<eop>", "<|system|>", "<|user|>",
                "<|assistant|>", "<|observation|>"},
     .frame = {"[gMASK]", "<sop>"}, .eos_token = "</s>"},
    {"ChatGLM4Tokenizer", WORD_PATTERN("\\p{N}{1,3}"), .frame = {"[gMASK]", "<sop>"}},
    {"QWenTokenizer",
     WORD_PATTERN("\\p{N}"),
     true,
     {"<|endoftext|>", "<|im_start|>", "<|im_end|>"},
     205},
};

struct loader {
    struct tokenizer *tokenizer;
    struct error *error;
    const cJSON *settings; /* tokenizer_config.json */
    const struct tokenizer_class *class;
    struct plain_file file;
    cJSON *root; /* the part of a tokenizer.json that is about added tokens */
    cJSON *added;
};

static bool find_class(struct loader *loader, const char *path, bool is_sentencepiece)
{
    const char *name = json_get_text(loader->settings, "tokenizer_class");
    if (name == NULL) {
        name = is_sentencepiece                              ? "LlamaTokenizer"
               : text_equal(basename(path), "qwen.tiktoken") ? "QWenTokenizer"
                                                             : NULL;
    }
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (text_equal(name, classes[i].name) && is_sentencepiece == (classes[i].pattern == NULL)) {
            loader->class = &classes[i];
            return json_get(loader->settings, "extra_vocab_file") == NULL ||
                   error_set(loader->error, "extra_vocab_file is not supported");
        }
    }
    if (name == NULL) {
        return error_set(loader->error, "a tiktoken file does not say how to split words, so it "
                                        "needs a tokenizer_class in tokenizer_config.json");
    }
    return error_set(loader->error, "the tokenizer_class %.80s is not supported for a %s file",
                     name, is_sentencepiece ? "SentencePiece" : "tiktoken");
}

static void add_token(struct loader *loader, size_t id, const char *content, bool special)
{
    cJSON *token = cJSON_CreateObject();
    cJSON_AddNumberToObject(token, "id", (double)id);
    cJSON_AddStringToObject(token, "content", content);
    cJSON_AddBoolToObject(token, "special", special);
    cJSON_AddItemToArray(loader->added, token);
}

static void list_pieces(struct loader *loader)
{
    cJSON *vocab = cJSON_AddObjectToObject(cJSON_AddObjectToObject(loader->root, "model"), "vocab");
    for (size_t id = 0; id < loader->file.pieces.count; id++) {
        const struct plain_piece *piece = &loader->file.pieces.items[id];
        cJSON *text = json_create_bytes(loader->file.bytes.data + piece->offset, piece->length);
        cJSON_AddNumberToObject(vocab, text->valuestring, (double)id);
        if (piece->kind != PIECE_NORMAL && piece->kind != PIECE_BYTE) {
            add_token(loader, id, text->valuestring, piece->kind != PIECE_USER_DEFINED);
        }
        cJSON_Delete(text);
    }
}

static bool list_own_tokens(struct loader *loader)
{
    const struct tokenizer_class *class = loader->class;
    size_t id = loader->file.pieces.count;
    for (const char *const *token = class->tokens; *token != NULL; token++) {
        add_token(loader, id++, *token, true);
    }
    for (int i = 0; i < class->extra_count; i++) {
        char *content = text_format("<|extra_%d|>", i);
        add_token(loader, id++, content, true);
        free(content);
    }
    loader->tokenizer->named_tokens = cJSON_CreateObject();
    const cJSON *listed = json_get(loader->settings, "added_tokens_decoder");
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, listed) {
        if (item->string == NULL || strtoull(item->string, NULL, 10) >= id) {
            return error_set(loader->error, "added_tokens_decoder may not add tokens to %s",
                             class->name);
        }
    }
    return true;
}

/* The vocabulary holds what a token writes: a space for its mark, and a byte for <0xHH>. */
static bool add_piece(struct loader *loader, int32_t id, struct buffer *scratch)
{
    struct vocabulary *vocabulary = &loader->tokenizer->vocabulary;
    const struct plain_piece *piece = &loader->file.pieces.items[id];
    const char *bytes = loader->file.bytes.data + piece->offset;
    if (piece->kind == PIECE_BYTE) {
        return tokenizer_add_byte_piece(vocabulary, id, bytes, piece->length) ||
               error_set(loader->error, "piece %d does not name a byte as <0xHH>", id);
    }
    if (piece->kind != PIECE_NORMAL) {
        return true;
    }
    buffer_truncate(scratch, 0);
    if (!vocabulary->by_characters) {
        buffer_append(scratch, bytes, piece->length);
    } else if (!tokenizer_unmark_piece(scratch, bytes, piece->length)) {
        vocabulary_name(vocabulary, id, bytes, piece->length);
        return true;
    }
    if (vocabulary_find(vocabulary, scratch->data, scratch->length) != NO_TOKEN) {
        return error_set(loader->error, "token %d repeats an earlier one", id);
    }
    vocabulary_add(vocabulary, id, scratch->data, scratch->length);
    return true;
}

static bool build_vocabulary(struct loader *loader)
{
    struct vocabulary *vocabulary = &loader->tokenizer->vocabulary;
    size_t count = loader->file.pieces.count;
    int32_t size = (int32_t)count;
    if (!tokenizer_cover_added(loader->added, &size, loader->error)) {
        return false;
    }
    vocabulary_init(vocabulary, size, 0);
    vocabulary->by_characters = loader->class->pattern == NULL;
    vocabulary->ignore_merges = !vocabulary->by_characters;
    double *scores = MEMORY_NEW(double, (size_t)size + 1);
    struct buffer scratch = {0};
    bool built = true;
    for (size_t id = 0; built && id < count; id++) {
        scores[id] = loader->file.pieces.items[id].score;
        built = add_piece(loader, (int32_t)id, &scratch);
    }
    built = built && tokenizer_check_bytes(vocabulary, loader->error) &&
            vocabulary_derive_merges(vocabulary, scores, loader->error);
    buffer_free(&scratch);
    free(scores);
    return built;
}

/* SentencePiece finds its user-defined pieces after it has put a space first. Every other added
 * token is found by the Python around it, which for Qwen has already normalized the text. */
static void place_added_tokens(struct loader *loader)
{
    cJSON *token = NULL;
    cJSON_ArrayForEach (token, loader->added) {
        size_t id = (size_t)json_get_integer(token, "id", 0);
        bool is_user_defined = id < loader->file.pieces.count &&
                               loader->file.pieces.items[id].kind == PIECE_USER_DEFINED;
        json_set(token, "normalized",
                 cJSON_CreateBool(is_user_defined || loader->class->normalizes));
    }
}

static bool set_pipeline(struct loader *loader)
{
    struct tokenizer *tokenizer = loader->tokenizer;
    tokenizer->normalizes = loader->class->normalizes;
    if (loader->class->pattern != NULL) {
        return tokenizer_add_splitter(tokenizer, loader->class->pattern, loader->error);
    }
    bool adds_space =
        loader->file.adds_space && json_get_bool(loader->settings, "add_prefix_space", true);
    bool is_legacy = json_get_bool(loader->settings, "legacy", true);
    tokenizer->spacing = is_legacy ? SPACING_OF_TEXT : SPACING_OF_WORDS;
    tokenizer->leading_space = !adds_space ? LEADING_NEVER
                               : is_legacy ? LEADING_ALWAYS
                                           : LEADING_FIRST;
    return tokenizer_split_at_spaces(tokenizer, false, loader->error);
}

static bool add_to_frame(struct loader *loader, struct token_list *frame, const char *content)
{
    int32_t token = tokenizer_find(loader->tokenizer, content);
    *ARRAY_ADD(frame) = token;
    return token != NO_TOKEN ||
           error_set(loader->error, "%s needs the token %.80s", loader->class->name, content);
}

/* The content of a named token, which gets the `usual` one if it has none and that exists. */
static const char *name_token(struct tokenizer *tokenizer, const char *name, const char *usual)
{
    const char *content = json_get_text(tokenizer->named_tokens, name);
    if (content == NULL && usual != NULL && tokenizer_find(tokenizer, usual) != NO_TOKEN) {
        cJSON_AddStringToObject(tokenizer->named_tokens, name, usual);
    }
    return content != NULL ? content : usual;
}

static bool set_frame(struct loader *loader)
{
    struct tokenizer *tokenizer = loader->tokenizer;
    const struct tokenizer_class *class = loader->class;
    const char *eos = name_token(tokenizer, "eos_token", class->eos_token);
    if (class->frame[0] != NULL) {
        return add_to_frame(loader, &tokenizer->frame_before, class->frame[0]) &&
               add_to_frame(loader, &tokenizer->frame_before, class->frame[1]);
    }
    if (class->pattern != NULL) {
        return true;
    }
    const char *bos = name_token(tokenizer, "bos_token", "<s>");
    return (!json_get_bool(loader->settings, "add_bos_token", true) ||
            add_to_frame(loader, &tokenizer->frame_before, bos)) &&
           (!json_get_bool(loader->settings, "add_eos_token", false) ||
            add_to_frame(loader, &tokenizer->frame_after, eos));
}

static bool read_pieces(struct loader *loader, const char *path, const struct buffer *content)
{
    if (text_starts_with(buffer_text(content), "version https://git-lfs")) {
        return error_set(loader->error, "it is a Git LFS pointer; run git lfs pull");
    }
    /* The tag of a model's first piece is a line feed, and that of the piece's text is another. */
    bool is_sentencepiece = content->length > 2 && content->data[0] == '\n' &&
                            memchr(content->data + 2, '\n', 2) != NULL;
    if (!(is_sentencepiece ? sentencepiece_parse : tiktoken_parse)(&loader->file, content,
                                                                   loader->error)) {
        return false;
    }
    if (is_sentencepiece) {
        list_pieces(loader);
    }
    return find_class(loader, path, is_sentencepiece) &&
           (loader->class->tokens[0] == NULL || list_own_tokens(loader));
}

static bool build(struct loader *loader)
{
    place_added_tokens(loader);
    return build_vocabulary(loader) && set_pipeline(loader) &&
           tokenizer_read_added(loader->tokenizer, loader->added, loader->error) &&
           set_frame(loader);
}

bool tokenizer_read_plain_file(struct tokenizer *tokenizer, const char *path, const char *folder,
                               int32_t id_limit, struct error *error)
{
    struct buffer content = {0};
    cJSON *settings = tokenizer_read_beside(folder, "tokenizer_config.json", error);
    struct loader loader = {tokenizer, error, settings, .root = cJSON_CreateObject()};
    loader.added = cJSON_AddArrayToObject(loader.root, "added_tokens");
    bool read = settings != NULL && file_read(path, FILE_SIZE_LIMIT, &content, error) &&
                (read_pieces(&loader, path, &content) || error_wrap(error, "%s", path));
    struct id_range new_ids = {(int32_t)loader.file.pieces.count, id_limit};
    read = read &&
           (loader.class->tokens[0] != NULL ||
            tokenizer_read_settings(tokenizer, loader.root, folder, new_ids, error)) &&
           (build(&loader) || error_wrap(error, "%s", path));
    buffer_free(&content);
    buffer_free(&loader.file.bytes);
    free(loader.file.pieces.items);
    cJSON_Delete(loader.root);
    cJSON_Delete(settings);
    return read;
}
