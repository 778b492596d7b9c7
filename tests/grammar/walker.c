#include "tests/grammar/walker.h"

#include "lib/tokenizer/parts.h"

#include <assert.h>
#include <string.h>

static struct tokenizer *tokenizer;
static struct grammar_vocabulary *vocabulary;

static void write_scrap(struct random *random, struct buffer *token)
{
    static const char *const fragments[] = {
        "\"",     "\"",   "\":", "\",",  "\": \"",   "{",      "}",   "[",  "]",
        ",",      " ",    "\n",  "    ", "\\",       "\\n",    "\\u", "00", "d83d",
        "\\ude",  "0",    "1",   "9",    "25",       ".",      "-",   "e",  "a",
        "b",      "foo",  "bar", "name", "true",     "null",   "é",   "水", "🙂",
        "\u2028", "\x7F", "@",   "<",    "</think>", "<call>",
    };
    for (int64_t left = random_between(random, 1, 4); left > 0; left--) {
        buffer_append_text(token, fragments[random_next(random) % COUNT_OF(fragments)]);
    }
    if (token->length > 2 && random_next(random) % 4 == 0) {
        buffer_truncate(token, token->length - 1);
        buffer_consume(token, random_next(random) % 2);
    }
}

const struct grammar_vocabulary *walker_vocabulary(void)
{
    if (vocabulary != NULL) {
        return vocabulary;
    }
    struct random random = random_stream(1, "scraps");
    struct buffer token = {0};
    tokenizer = MEMORY_NEW(struct tokenizer, 1);
    vocabulary_init(&tokenizer->vocabulary, WALKER_TOKENS - 1, 0); /* the last id has no text */
    for (int32_t id = 0; id < WALKER_TOKENS - 1; id++) {
        buffer_truncate(&token, 0);
        if (id <= WALKER_SPECIAL_TOKEN) {
            buffer_append_char(&token, (char)(id < WALKER_SPECIAL_TOKEN ? id : 'a'));
        } else {
            write_scrap(&random, &token);
        }
        vocabulary_name(&tokenizer->vocabulary, id, token.data, token.length);
    }
    tokenizer->vocabulary.pieces[WALKER_SPECIAL_TOKEN].special = true;
    buffer_free(&token);
    return vocabulary = grammar_vocabulary_create(tokenizer, WALKER_TOKENS);
}

struct grammar *walker_compile(const cJSON *schema, struct error *error)
{
    struct grammar_choice choice = {.schema = schema};
    return grammar_compile(walker_vocabulary(), &(struct grammar_source){&choice, 1}, error);
}

bool walker_accepts(struct grammar *grammar, const char *text)
{
    struct grammar_state *state = grammar_state_create(grammar);
    while (*text != '\0' && grammar_state_advance(state, (uint8_t)*text)) {
        text++;
    }
    bool accepted = *text == '\0' && grammar_state_may_end(state);
    grammar_state_destroy(state);
    return accepted;
}

static bool has(const uint32_t *mask, int32_t token)
{
    return (mask[token / 32] >> token % 32 & 1) != 0;
}

static void check_mask(const struct grammar_state *state, const uint32_t *mask)
{
    struct grammar_state *copy = grammar_state_copy(state);
    for (int32_t token = 0; token < 32 * WALKER_MASK_WORDS; token++) {
        bool taken = grammar_state_advance(copy, token);
        assert(taken == has(mask, token));
        if (taken) {
            grammar_state_destroy(copy);
            copy = grammar_state_copy(state);
        }
    }
    grammar_state_destroy(copy);
}

/* Often a byte that shapes JSON, and later on mostly one that closes something. */
static int32_t choose(struct random *random, const uint32_t *mask, size_t step)
{
    enum {
        STEPS_TO_CLOSE = 150,
        TRIES = 12,
    };
    bool closing = random_next(random) % STEPS_TO_CLOSE < MIN(step, STEPS_TO_CLOSE * 9 / 10);
    const char *liked = closing ? "\"}]" : "\"\\{}[],-.0123456789ntf";
    for (int tries = closing ? TRIES : random_next(random) % 3 == 0; tries > 0; tries--) {
        int32_t token = (uint8_t)liked[random_next(random) % strlen(liked)];
        if (has(mask, token)) {
            return token;
        }
    }
    int32_t allowed[WALKER_TOKENS];
    size_t count = 0;
    int32_t end = random_next(random) % 2 == 0 ? WALKER_SPECIAL_TOKEN : WALKER_TOKENS;
    for (int32_t token = 0; token < end; token++) {
        allowed[count] = token;
        count += has(mask, token);
    }
    assert(count > 0); /* the first byte of an allowed token is one too */
    return allowed[random_next(random) % count];
}

bool walker_walk(struct grammar *grammar, struct walk *walk)
{
    struct grammar_state *state = grammar_state_create(grammar);
    bool ended = false;
    buffer_truncate(&walk->text, 0);
    for (size_t step = 0; step < walk->token_limit; step++) {
        uint32_t mask[WALKER_MASK_WORDS];
        bool may_go_on = grammar_state_mask(state, mask);
        if (!may_go_on && !grammar_state_may_end(state) && walk->may_give_up) {
            break;
        }
        if (walk->checks_masks && (may_go_on || !walk->may_give_up)) {
            check_mask(state, mask);
        }
        ended = grammar_state_may_end(state) && (!may_go_on || random_next(&walk->random) % 4 == 0);
        if (ended) {
            break;
        }
        assert(may_go_on);
        int32_t token = choose(&walk->random, mask, step);
        bool taken = grammar_state_advance(state, token);
        assert(taken);
        size_t length = 0;
        const char *bytes = tokenizer_piece(tokenizer, token, &length);
        buffer_append(&walk->text, bytes, length);
    }
    grammar_state_destroy(state);
    return ended;
}
