/* Walks through grammars with a small vocabulary of awkward tokens: the bytes as ids 0 to 255, and
 * then scraps of JSON that cross quotes, brackets, escapes and the middles of characters. */
#ifndef WEIR_TESTS_GRAMMAR_WALKER_H
#define WEIR_TESTS_GRAMMAR_WALKER_H

#include "lib/base/random.h"
#include "server/grammar/grammar.h"

enum {
    WALKER_SPECIAL_TOKEN = 256,
    WALKER_TOKENS = 3001,
    WALKER_MASK_WORDS = (WALKER_TOKENS + 31) / 32,
};

/* Made on first use, which must be on one thread. */
const struct grammar_vocabulary *walker_vocabulary(void);

struct grammar *walker_compile(const cJSON *schema, struct error *error);

/* Whether the text is a whole answer. */
bool walker_accepts(struct grammar *grammar, const char *text);

struct walk {
    struct random random;
    size_t token_limit;
    bool checks_masks; /* against grammar_state_advance, token by token */
    bool may_give_up;  /* on a costly schema, which looks like a dead end */
    struct buffer text;
};

/* Writes a random text, and says whether it ended by itself. It aborts at a dead end. */
bool walker_walk(struct grammar *grammar, struct walk *walk);

#endif
