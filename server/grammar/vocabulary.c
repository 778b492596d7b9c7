#include "server/grammar/vocabulary.h"

#include "server/grammar/automaton.h"

#include <string.h>
#include <utf8proc.h>

struct token {
    const uint8_t *bytes;
    int32_t length;
    uint32_t id;
    int32_t plain_length; /* in characters; 0 unless it is plain */
    bool in_string_trie;
};

static int compare_tokens(const void *left, const void *right)
{
    const struct token *a = left;
    const struct token *b = right;
    int order = memcmp(a->bytes, b->bytes, (size_t)MIN(a->length, b->length));
    return order != 0 ? order : a->length - b->length;
}

static void classify(struct token *token)
{
    int32_t characters = 0;
    for (int32_t at = 0; at < token->length; characters++) {
        int32_t character = 0;
        utf8proc_ssize_t size = utf8proc_iterate(token->bytes + at, token->length - at, &character);
        if (size <= 0 || !automaton_is_plain(character)) {
            /* No string holds a control character, or the middle of one that has not begun. */
            token->in_string_trie = token->bytes[at] >= ' ' && (token->bytes[at] & 0xC0) != 0x80;
            return;
        }
        at += (int32_t)size;
    }
    token->plain_length = characters;
}

/* Tokens with the same bytes end in nodes side by side. */
static void build_trie(struct trie *trie, enum trie_kind kind, const struct token *tokens,
                       size_t count)
{
    size_t path[TOKEN_LENGTH_LIMIT] = {0};
    int32_t depth = 0;
    for (size_t i = 0; i < count; i++) {
        const struct token *token = &tokens[i];
        if (kind == TRIE_IN_STRING && !token->in_string_trie) {
            continue;
        }
        int32_t shared = 0;
        while (shared < MIN(depth, token->length - 1) &&
               trie->nodes.items[path[shared]].byte == token->bytes[shared]) {
            shared++;
        }
        for (depth = shared; depth < token->length; depth++) {
            path[depth] = trie->nodes.count;
            *ARRAY_ADD(&trie->nodes) = (struct trie_node){
                token->id, 0, token->bytes[depth], (uint8_t)depth, depth == token->length - 1};
        }
        for (int32_t above = 0; above < depth; above++) {
            trie->nodes.items[path[above]].after = (uint32_t)trie->nodes.count;
        }
        trie->longest = MAX(trie->longest, token->length);
    }
}

static void build_plain_masks(struct grammar_vocabulary *vocabulary, const struct token *tokens,
                              size_t count)
{
    size_t words = vocabulary->mask_words;
    size_t total = ((size_t)vocabulary->longest_plain + 1) * words;
    uint32_t *masks = vocabulary->plain_masks = MEMORY_NEW(uint32_t, total);
    for (size_t i = 0; i < count; i++) {
        if (tokens[i].plain_length > 0) {
            masks[(size_t)tokens[i].plain_length * words + tokens[i].id / MASK_WORD_BITS] |=
                1U << tokens[i].id % MASK_WORD_BITS;
        }
    }
    for (size_t i = words; i < total; i++) {
        masks[i] |= masks[i - words];
    }
}

struct grammar_vocabulary *grammar_vocabulary_create(const struct tokenizer *tokenizer,
                                                     int32_t size)
{
    struct grammar_vocabulary *vocabulary = MEMORY_NEW(struct grammar_vocabulary, 1);
    vocabulary->size = size;
    vocabulary->mask_words = howmany((size_t)size, MASK_WORD_BITS);
    vocabulary->offsets = MEMORY_NEW(uint32_t, (size_t)size + 1);
    struct token *tokens = MEMORY_NEW(struct token, (size_t)size);
    size_t count = 0;
    for (int32_t id = 0; id < size; id++) {
        size_t length = 0;
        const uint8_t *bytes = (const uint8_t *)tokenizer_piece(tokenizer, id, &length);
        if (length > 0 && length <= TOKEN_LENGTH_LIMIT && !tokenizer_is_special(tokenizer, id)) {
            struct token *token = &tokens[count++];
            *token = (struct token){bytes, (int32_t)length, (uint32_t)id};
            classify(token);
            buffer_append(&vocabulary->bytes, bytes, length);
            vocabulary->has_byte[bytes[0]] |= length == 1;
            vocabulary->longest_plain = MAX(vocabulary->longest_plain, token->plain_length);
        }
        vocabulary->offsets[id + 1] = (uint32_t)vocabulary->bytes.length;
    }
    build_plain_masks(vocabulary, tokens, count);
    qsort(tokens, count, sizeof *tokens, compare_tokens);
    for (enum trie_kind kind = 0; kind < TRIE_KINDS; kind++) {
        build_trie(&vocabulary->tries[kind], kind, tokens, count);
    }
    free(tokens);
    return vocabulary;
}

void grammar_vocabulary_destroy(struct grammar_vocabulary *vocabulary)
{
    if (vocabulary == NULL) {
        return;
    }
    for (enum trie_kind kind = 0; kind < TRIE_KINDS; kind++) {
        free(vocabulary->tries[kind].nodes.items);
    }
    buffer_free(&vocabulary->bytes);
    free(vocabulary->offsets);
    free(vocabulary->plain_masks);
    free(vocabulary);
}
