#include "bench/workload/filler.h"

#include "lib/base/random.h"

#include <math.h>
#include <string.h>

enum {
    BITS_PER_WORD = 16,
    WORDS_PER_DRAW = 4,
    WORDS_PER_BLOCK = 256,
};

static const char *const common_words[] = {
    " the",   " of",    " and",     " to",        " in",     " is",      " that",   " it",
    " was",   " for",   " on",      " are",       " as",     " with",    " his",    " they",
    " at",    " be",    " this",    " have",      " from",   " or",      " one",    " had",
    " by",    " word",  " but",     " not",       " what",   " all",     " were",   " we",
    " when",  " your",  " can",     " said",      " there",  " use",     " an",     " each",
    " which", " she",   " do",      " how",       " their",  " will",    " up",     " other",
    " about", " out",   " many",    " then",      " them",   " these",   " so",     " some",
    " her",   " would", " make",    " like",      " him",    " into",    " time",   " has",
    " look",  " two",   " more",    " write",     " go",     " see",     " number", " no",
    " way",   " could", " people",  " my",        " than",   " first",   " water",  " been",
    " call",  " who",   " its",     " now",       " find",   " long",    " down",   " day",
    " did",   " get",   " come",    " made",      " may",    " part",    " over",   " new",
    " sound", " take",  " only",    " little",    " work",   " know",    " place",  " year",
    " live",  " me",    " back",    " give",      " most",   " very",    " after",  " thing",
    " our",   " just",  " name",    " good",      " man",    " think",   " say",    " great",
    " where", " help",  " through", " much",      " before", " line",    " right",  " too",
    " mean",  " old",   " any",     " same",      " tell",   " boy",     " follow", " came",
    " want",  " show",  " also",    " around",    " form",   " three",   " small",  " set",
    " put",   " end",   " does",    " another",   " well",   " large",   " must",   " big",
    " even",  " such",  " because", " turn",      " here",   " why",     " went",   " men",
    " read",  " need",  " land",    " different", " home",   " us",      " move",   " try",
    " kind",  " hand",  " picture", " again",     " change", " off",     " play",   " air",
    " away",  " house", " point",   " page",      " letter", " mother",  " answer", " found",
    " study", " still", " learn",   " should",    " world",  " high",    " every",  " near",
    " add",   " food",  " between", " own",       " below",  " country", " last",   " school",
};

static bool is_one_token(const struct tokenizer *tokenizer, const char *word)
{
    struct token_list tokens = {0};
    struct error ignored;
    bool encoded = tokenizer_encode(tokenizer, word, strlen(word), false, &tokens, &ignored);
    free(tokens.items);
    return encoded && tokens.count == 1;
}

void filler_init(struct filler *filler, const struct tokenizer *tokenizer)
{
    *filler = (struct filler){.tokens_per_word = 1};
    for (size_t i = 0; i < COUNT_OF(common_words); i++) {
        if (tokenizer == NULL || is_one_token(tokenizer, common_words[i])) {
            struct filler_word word = {.length = (uint8_t)strlen(common_words[i])};
            memcpy(word.text, common_words[i], word.length);
            *ARRAY_ADD(&filler->words) = word;
        }
    }
}

void filler_free(struct filler *filler)
{
    free(filler->words.items);
}

static char *put_words(char *at, const struct filler_word *words, uint64_t choices, uint64_t bits,
                       int64_t count)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++, bits >>= BITS_PER_WORD) {
        const struct filler_word *word = &words[((uint16_t)bits * choices) >> BITS_PER_WORD];
        memcpy(at, word, sizeof *word);
        at += word->length;
    }
    return at;
}

int64_t filler_append(const struct filler *filler, struct buffer *out, uint64_t seed,
                      int64_t tokens)
{
    struct random random = {seed};
    int64_t count = MAX(llround((double)tokens / filler->tokens_per_word), 0);
    const struct filler_word *words = filler->words.items;
    uint64_t choices = filler->words.count;
    /* In blocks, so that the room that a word may need is not taken for all of them. */
    for (int64_t left = count; left > 0; left -= WORDS_PER_BLOCK) {
        int64_t block = MIN(left, WORDS_PER_BLOCK);
        char *at = buffer_extend(out, (size_t)block * sizeof *words);
        int64_t i = 0;
        for (; i + WORDS_PER_DRAW <= block; i += WORDS_PER_DRAW) {
            at = put_words(at, words, choices, random_next(&random), WORDS_PER_DRAW);
        }
        if (i < block) {
            at = put_words(at, words, choices, random_next(&random), block - i);
        }
        buffer_truncate(out, (size_t)(at - out->data));
    }
    return count;
}

void filler_append_all(const struct filler *filler, struct buffer *out, uint64_t seed)
{
    for (size_t i = 0; i < filler->words.count; i++) {
        buffer_append_text(
            out, filler->words.items[(seed % filler->words.count + i) % filler->words.count].text);
    }
}
