/* The shape of an answer is fixed by the prompt: reasoning if the prompt opens it, then tool calls
 * if it offers tools, or else prose. Only the choice of words is left to the sampler. */
#include "server/sim/author.h"

#include "kernels/noise.h"
#include "server/sim/tool_calls.h"

#include <assert.h>
#include <string.h>

enum {
    ANY_WORD = -1,
    MAX_WORDS = 512, /* the commonest */
    /* Prose comes in lines of tokens. The first line has a character that is spelt byte by byte.
     * Few others do, since a part of a character has no event, and so lengthens a gap. */
    LINE_TOKENS = 16,
    LINES_FOR_A_SPELLING = 32,
    SPELLING_OFFSET = 2,
    EARLIEST_END_OFFSET = 10,
    FEWEST_ANSWER_LINES = 3,
    MOST_ANSWER_LINES = 14,
    MOST_REASONING_LINES = 2,
    SCRIPT_SLOTS = 1024,
    /* Scripts outlive their requests. A full default KV pool cannot be using more than this. */
    MAX_KEPT_SCRIPT_TOKENS = 4 << 20,
};

/* No noise outweighs this at any temperature up to 2, so characters, tags and JSON stay whole. */
#define CERTAIN_LOGIT 50.0F
#define LIKELIEST_WORD_LOGIT 2.0F
/* Each word is up to this much less likely than the one before it, in nats. */
#define LARGEST_LOGIT_GAP 1.0F

static const char *const spellings[] = {" é",  " ñ",  " ж",  " λ", " €",
                                        " 水", " 川", " 강", " 🌊", " 🐟"};

/* Reading the tools takes the whole prompt, so the calls are kept from one step to the next. */
struct script {
    uint64_t prompt_hash;
    bool written;
    struct token_list tokens;
};

struct author {
    const struct tokenizer *tokenizer;
    const struct cells *cells;
    int32_t think_token;
    int32_t reasoning_close[4];
    int32_t words[MAX_WORDS];
    size_t word_count;
    struct script scripts[SCRIPT_SLOTS];
    size_t written_tokens; /* since the scripts were last forgotten */
};

struct author *author_create(const struct model_card *card, struct cells *cells)
{
    const struct tokenizer *tokenizer = card->tokenizer;
    struct author *author = MEMORY_NEW(struct author, 1);
    *author = (struct author){
        .tokenizer = tokenizer,
        .cells = cells,
        .think_token = tokenizer_find(tokenizer, "<think>"),
        .reasoning_close = {'\n', tokenizer_find(tokenizer, "</think>"), '\n', '\n'},
    };
    cells->end_token = tokenizer_find(tokenizer, "<|im_end|>");
    for (int32_t token = 0; token < tokenizer_size(tokenizer) && author->word_count < MAX_WORDS;
         token++) {
        size_t length = 0;
        const char *piece = tokenizer_piece(tokenizer, token, &length);
        if (length > 1 && piece[0] == ' ') {
            author->words[author->word_count++] = token;
        }
    }
    assert(author->word_count == MAX_WORDS);
    return author;
}

static void forget_scripts(struct author *author)
{
    for (size_t slot = 0; slot < SCRIPT_SLOTS; slot++) {
        free(author->scripts[slot].tokens.items);
        author->scripts[slot] = (struct script){0};
    }
    author->written_tokens = 0;
}

void author_destroy(struct author *author)
{
    forget_scripts(author);
    free(author);
}

/* Tokens in prose of `fewest` to `most` whole lines and a last one that ends between characters. */
static int32_t prose_length(uint64_t seed, int32_t fewest, int32_t most)
{
    uint64_t bits = counter_hash(seed, 0);
    int32_t lines = fewest + (int32_t)(bits % (uint64_t)(most - fewest + 1));
    return lines * LINE_TOKENS + EARLIEST_END_OFFSET +
           (int32_t)((bits >> 32) % (LINE_TOKENS - EARLIEST_END_OFFSET));
}

/* In the synthetic vocabulary, a byte's token is its value. */
static int32_t prose_token(uint64_t seed, int32_t index, int32_t length)
{
    if (index == length - 1) {
        return '.';
    }
    uint64_t line = (uint64_t)(index / LINE_TOKENS);
    const char *spelling = spellings[counter_hash(seed, 1 + line) % COUNT_OF(spellings)];
    int32_t at = index % LINE_TOKENS - SPELLING_OFFSET;
    bool spells = line % LINES_FOR_A_SPELLING == 0 && at >= 0 && (size_t)at < strlen(spelling);
    return spells ? (uint8_t)spelling[at] : ANY_WORD;
}

static const struct token_list *tool_script(struct author *author, const struct span *span,
                                            uint64_t prompt_hash)
{
    struct script *script = &author->scripts[prompt_hash % SCRIPT_SLOTS];
    if (script->written && script->prompt_hash == prompt_hash) {
        return &script->tokens;
    }
    if (author->written_tokens > MAX_KEPT_SCRIPT_TOKENS) {
        forget_scripts(author);
    }
    struct buffer prompt = {0};
    for (int32_t position = 0; position < span->prompt_length; position++) {
        size_t length = 0;
        const char *piece = tokenizer_piece(
            author->tokenizer, (int32_t)cell_at(author->cells, span, position)->token, &length);
        buffer_append(&prompt, piece, length);
    }
    struct buffer calls = {0};
    tool_calls_write(&prompt, prompt_hash, &calls);
    script->written = true;
    script->prompt_hash = prompt_hash;
    script->tokens.count = 0;
    struct error error;
    if (!tokenizer_encode(author->tokenizer, buffer_text(&calls), calls.length, false,
                          &script->tokens, &error)) {
        script->tokens.count = 0;
    }
    author->written_tokens += script->tokens.count;
    buffer_free(&calls);
    buffer_free(&prompt);
    return &script->tokens;
}

/* `index` counts from the end of any reasoning. */
static int32_t content_token(struct author *author, const struct span *span, int32_t index)
{
    struct cell prompt = *cell_at(author->cells, span, span->prompt_length - 1);
    if (prompt.mentions_tools) {
        const struct token_list *calls = tool_script(author, span, prompt.hash);
        if ((size_t)index < calls->count) {
            return calls->items[index];
        }
        if (calls->count > 0 && (size_t)index == calls->count) {
            return author->cells->end_token;
        }
        index -= calls->count > 0 ? (int32_t)calls->count + 1 : 0;
    }
    /* An end that min_tokens banned is offered again on every line. One that was ignored is not,
     * since it has no text and would leave a gap in the stream. */
    int32_t length = prose_length(prompt.hash, FEWEST_ANSWER_LINES, MOST_ANSWER_LINES);
    bool ends = index >= length && (index - length) % LINE_TOKENS == 0 &&
                !cell_at(author->cells, span, span->position + span->length - 1)->has_ended;
    return ends ? author->cells->end_token : prose_token(prompt.hash, index, length);
}

static int32_t intended_token(struct author *author, const struct span *span)
{
    int32_t prompt_length = span->prompt_length;
    int32_t index = span->position + span->length - prompt_length;
    const struct cell *last = cell_at(author->cells, span, prompt_length - 1);
    bool reasons = prompt_length > 1 && last->token == '\n' &&
                   cell_at(author->cells, span, prompt_length - 2)->token == author->think_token;
    if (!reasons) {
        return content_token(author, span, index);
    }
    uint64_t seed = ~(uint64_t)last->hash;
    int32_t length = prose_length(seed, 0, MOST_REASONING_LINES);
    int32_t close_length = (int32_t)COUNT_OF(author->reasoning_close);
    if (index < length) {
        return prose_token(seed, index, length);
    }
    return index < length + close_length
               ? author->reasoning_close[index - length]
               : content_token(author, span, index - length - close_length);
}

void author_propose(struct author *author, const struct span *span,
                    struct candidate candidates[CANDIDATE_COUNT])
{
    size_t count = 0;
    int32_t intended = intended_token(author, span);
    if (intended != ANY_WORD) {
        candidates[count++] = (struct candidate){.token = intended, .logit = CERTAIN_LOGIT};
    }
    const struct cell *last = cell_at(author->cells, span, span->position + span->length - 1);
    uint64_t bits = counter_hash(last->hash, 0);
    size_t word = bits % MAX_WORDS;
    /* An odd stride visits every one of a power of two of words before any repeats. */
    size_t stride = (bits >> 32) | 1;
    float logit = LIKELIEST_WORD_LOGIT;
    for (; count < CANDIDATE_COUNT; word = (word + stride) % MAX_WORDS) {
        /* A word never follows itself, which would look like a doubled chunk. */
        if (author->words[word] != intended && author->words[word] != last->token) {
            candidates[count++] = (struct candidate){.token = author->words[word], .logit = logit};
            logit -= LARGEST_LOGIT_GAP * sampling_uniform(bits, 0, author->words[word]);
        }
    }
}
