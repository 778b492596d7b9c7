/* The shape of an answer is fixed by the prompt: reasoning if the prompt opens it, then tool calls
 * if it offers tools, or else prose. Only the choice of words is left to the sampler. */
#include "server/sim/generator.h"

#include "kernels/noise.h"
#include "server/sim/syntax.h"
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
    MIN_ANSWER_LINES = 3,
    MAX_ANSWER_LINES = 14,
    MAX_REASONING_LINES = 2,
    CALL_CACHE_SLOTS = 1024,
    /* Cached calls outlive their requests. A full default KV pool cannot be using more than this.
     */
    MAX_CACHED_CALL_TOKENS = 4 << 20,
};

/* No noise outweighs this at any temperature up to 2, so characters, tags and JSON stay whole. */
#define CERTAIN_LOGIT 50.0F
#define LIKELIEST_WORD_LOGIT 2.0F
/* Each word is up to this much less likely than the one before it, in nats. */
#define LARGEST_LOGIT_GAP 1.0F

static const char *const spellings[] = {" é",  " ñ",  " ж",  " λ", " €",
                                        " 水", " 川", " 강", " 🌊", " 🐟"};

/* Reading the tools takes the whole prompt, so the calls are kept from one step to the next. */
struct cached_calls {
    uint64_t prompt_hash;
    bool written;
    struct token_list tokens;
};

struct generator {
    const struct tokenizer *tokenizer;
    const struct cells *cells;
    int32_t think_token;
    int32_t call_token;
    int32_t reasoning_close[4];
    int32_t words[MAX_WORDS];
    size_t word_count;
    struct cached_calls call_cache[CALL_CACHE_SLOTS];
    size_t written_tokens; /* since the calls were last forgotten */
};

struct generator *generator_create(const struct model_card *card, struct cells *cells)
{
    const struct tokenizer *tokenizer = card->tokenizer;
    struct generator *generator = MEMORY_NEW(struct generator, 1);
    *generator = (struct generator){
        .tokenizer = tokenizer,
        .cells = cells,
        .think_token = tokenizer_find(tokenizer, "<think>"),
        .call_token = tokenizer_find(tokenizer, "<tool_call>"),
        .reasoning_close = {'\n', tokenizer_find(tokenizer, "</think>"), '\n', '\n'},
    };
    cells->end_token = tokenizer_find(tokenizer, "<|im_end|>");
    for (int32_t token = 0; token < tokenizer_size(tokenizer) && generator->word_count < MAX_WORDS;
         token++) {
        size_t length = 0;
        const char *piece = tokenizer_piece(tokenizer, token, &length);
        if (length > 1 && piece[0] == ' ') {
            generator->words[generator->word_count++] = token;
        }
    }
    assert(generator->word_count == MAX_WORDS);
    return generator;
}

static void forget_calls(struct generator *generator)
{
    for (size_t slot = 0; slot < CALL_CACHE_SLOTS; slot++) {
        free(generator->call_cache[slot].tokens.items);
        generator->call_cache[slot] = (struct cached_calls){0};
    }
    generator->written_tokens = 0;
}

void generator_destroy(struct generator *generator)
{
    forget_calls(generator);
    free(generator);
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

static const struct token_list *tool_call_tokens(struct generator *generator,
                                                 const struct place *place, uint64_t prompt_hash)
{
    struct cached_calls *cached = &generator->call_cache[prompt_hash % CALL_CACHE_SLOTS];
    if (cached->written && cached->prompt_hash == prompt_hash) {
        return &cached->tokens;
    }
    if (generator->written_tokens > MAX_CACHED_CALL_TOKENS) {
        forget_calls(generator);
    }
    struct buffer prompt = {0};
    for (int32_t position = 0; position < place->answer_start; position++) {
        size_t length = 0;
        const char *piece = tokenizer_piece(
            generator->tokenizer, (int32_t)cell_at(generator->cells, place->span, position)->token,
            &length);
        buffer_append(&prompt, piece, length);
    }
    struct buffer calls = {0};
    tool_calls_write(&prompt, prompt_hash, &calls);
    cached->written = true;
    cached->prompt_hash = prompt_hash;
    cached->tokens.count = 0;
    struct error error;
    if (!tokenizer_encode(generator->tokenizer, buffer_text(&calls), calls.length, false,
                          &cached->tokens, &error)) {
        cached->tokens.count = 0;
    }
    generator->written_tokens += cached->tokens.count;
    buffer_free(&calls);
    buffer_free(&prompt);
    return &cached->tokens;
}

/* `index` counts from the end of any reasoning. */
static int32_t content_token(struct generator *generator, const struct place *place, int32_t index)
{
    struct cell prompt = *cell_at(generator->cells, place->span, place->answer_start - 1);
    if (place->calls_tools) {
        const struct token_list *calls = tool_call_tokens(generator, place, prompt.hash);
        if ((size_t)index < calls->count) {
            return calls->items[index];
        }
        if (calls->count > 0 && (size_t)index == calls->count) {
            return generator->cells->end_token;
        }
        index -= calls->count > 0 ? (int32_t)calls->count + 1 : 0;
    }
    /* An end that min_tokens banned is offered again on every line. One that was ignored is not,
     * since it has no text and would leave a gap in the stream. */
    int32_t length = prose_length(prompt.hash, MIN_ANSWER_LINES, MAX_ANSWER_LINES);
    bool ends = index >= length && (index - length) % LINE_TOKENS == 0 && !place->has_ended;
    return ends ? generator->cells->end_token : prose_token(prompt.hash, index, length);
}

static int32_t intended_token(struct generator *generator, const struct place *place)
{
    const struct span *span = place->span;
    int32_t prompt_length = place->answer_start;
    int32_t index = place->position + 1 - prompt_length;
    if (prompt_length == 0) {
        return ANY_WORD;
    }
    const struct cell *last = cell_at(generator->cells, span, prompt_length - 1);
    bool reasons =
        prompt_length > 1 && last->token == '\n' &&
        cell_at(generator->cells, span, prompt_length - 2)->token == generator->think_token;
    if (!reasons) {
        return content_token(generator, place, index);
    }
    uint64_t seed = ~(uint64_t)last->hash;
    int32_t length = prose_length(seed, 0, MAX_REASONING_LINES);
    int32_t close_length = (int32_t)COUNT_OF(generator->reasoning_close);
    if (index < length) {
        return prose_token(seed, index, length);
    }
    return index < length + close_length
               ? generator->reasoning_close[index - length]
               : content_token(generator, place, index - length - close_length);
}

struct place generator_place_of_sample(const struct generator *generator, const struct span *span,
                                       int32_t position)
{
    const struct cells *cells = generator->cells;
    return (struct place){
        span, position, span->prompt_length, .has_ended = cell_at(cells, span, position)->has_ended,
        .calls_tools = cell_at(cells, span, span->prompt_length - 1)->mentions_tools};
}

/* An answer is known by the lone space that begins its first spelling, and is followed for as long
 * as the text keeps to its shape. */
static void follow_answer(struct generator *generator, struct place *place, int32_t next)
{
    int32_t intended = intended_token(generator, place);
    if (next == ' ' && intended != ' ') {
        *place = (struct place){place->span, place->position,
                                MAX(0, place->position + 1 - SPELLING_OFFSET)};
    }
}

void generator_find_place(struct generator *generator, struct place *place, int32_t position,
                          int32_t given)
{
    for (; place->position < position; place->position++) {
        int32_t next = (int32_t)cell_at(generator->cells, place->span, place->position + 1)->token;
        follow_answer(generator, place, next);
        int32_t intended = intended_token(generator, place);
        place->has_ended |= next == generator->cells->end_token;
        if (intended != ANY_WORD && intended != next && intended != generator->cells->end_token) {
            place->answer_start = 0;
        }
    }
    follow_answer(generator, place, given);
}

int candidates_likeliest_first(const void *left, const void *right)
{
    const struct candidate *first = left;
    const struct candidate *second = right;
    int order = (first->logit < second->logit) - (first->logit > second->logit);
    return order != 0 ? order : first->token - second->token;
}

void generator_propose(struct generator *generator, const struct place *place, const uint32_t *mask,
                       struct candidate candidates[CANDIDATE_COUNT])
{
    size_t count = 0;
    int32_t intended = intended_token(generator, place);
    if (intended != ANY_WORD) {
        candidates[count++] = (struct candidate){.token = intended, .logit = CERTAIN_LOGIT};
    }
    const struct cell *last = cell_at(generator->cells, place->span, place->position);
    uint64_t bits = counter_hash(last->hash, 0);
    size_t word = bits % MAX_WORDS;
    /* An odd stride visits every one of a power of two of words before any repeats. */
    size_t stride = (bits >> 32) | 1;
    float logit = LIKELIEST_WORD_LOGIT;
    for (; count < CANDIDATE_COUNT; word = (word + stride) % MAX_WORDS) {
        /* A word never follows itself, which would look like a doubled chunk. */
        if (generator->words[word] != intended && generator->words[word] != last->token) {
            candidates[count++] =
                (struct candidate){.token = generator->words[word], .logit = logit};
            logit -= LARGEST_LOGIT_GAP * sampling_uniform(bits, 0, generator->words[word]);
        }
    }
    if (mask != NULL) {
        syntax_propose(mask, bits, generator->cells->end_token, generator->call_token, candidates);
    }
}
