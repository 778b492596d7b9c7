/* Constrained output: which tokens keep an answer on its way to a value that a JSON schema accepts.
 *
 * A grammar may be used by any number of threads at once, and a state by one at a time. A mask
 * depends only on the source and on the bytes so far, never on what else has used the grammar. */
#ifndef WEIR_GRAMMAR_GRAMMAR_H
#define WEIR_GRAMMAR_GRAMMAR_H

#include "lib/tokenizer/tokenizer.h"

/* A model's tokens, indexed for masks. Make it once: it takes tens of milliseconds. It is
 * read-only, and must outlive its grammars. `size` is the model's, which may differ from the
 * tokenizer's. */
struct grammar_vocabulary;
struct grammar_vocabulary *grammar_vocabulary_create(const struct tokenizer *tokenizer,
                                                     int32_t size);
void grammar_vocabulary_destroy(struct grammar_vocabulary *vocabulary);

/* One form that the answer may take: literal text around a value. */
struct grammar_choice {
    const char *before;  /* or NULL */
    const cJSON *schema; /* NULL for any object */
    const char *after;   /* or NULL */
    bool is_call;        /* the value must be an object, and `separator` applies */
    const char *label;   /* begins an error about this schema; or NULL */
};

/* Where text of the model's own choosing may stand. */
enum grammar_text {
    GRAMMAR_TEXT_NEVER,
    GRAMMAR_TEXT_BEFORE,  /* up to the first `trigger`, if there is one */
    GRAMMAR_TEXT_INSTEAD, /* unless the answer begins, white space aside, with `trigger` */
};

/* What an answer may be. All zero but for the choices is exactly one of them. */
struct grammar_source {
    const struct grammar_choice *choices;
    size_t choice_count;
    const char *separator; /* with it, a call may be followed by this and another call */
    enum grammar_text text;
    /* With text: how the `before` of every choice begins. Its first byte occurs in it only once. */
    const char *trigger;
    /* With `reasoning_end`, any text up to that tag comes first: always if `reasoning_start` is
     * NULL, and otherwise when the answer begins with that. The same rule holds for first bytes. */
    const char *reasoning_start;
    const char *reasoning_end;
};

/* Keeps nothing of `source`. It refuses, with the name and place, a keyword that it cannot enforce,
 * a schema that no value satisfies, and one past a limit. A usual schema takes well under a
 * millisecond, and the limits stop any at about a tenth of a second. */
struct grammar;
struct grammar *grammar_compile(const struct grammar_vocabulary *vocabulary,
                                const struct grammar_source *source, struct error *error);

/* Each state holds its grammar too, which is freed with the last holder. NULL is ignored. */
void grammar_release(struct grammar *grammar);

/* About the most bytes that it will come to hold, with its caches. */
size_t grammar_size(const struct grammar *grammar);

/* A place in an answer. A copy is one small allocation. */
struct grammar_state;
struct grammar_state *grammar_state_create(struct grammar *grammar);
struct grammar_state *grammar_state_copy(const struct grammar_state *state);
void grammar_state_destroy(struct grammar_state *state);

/* Fills the (size + 31) / 32 words of `mask`: token t may come next if bit t % 32 of word t / 32 is
 * set. Special tokens and those without bytes are never set, so the caller adds its stop tokens
 * when the answer may end. False when no token is set. Then either the answer may end, or the
 * request must fail, because its schema has made masks too costly. */
bool grammar_state_mask(const struct grammar_state *state, uint32_t *mask);

/* Whether the text so far is a whole answer. */
bool grammar_state_may_end(const struct grammar_state *state);

/* False, with the state unchanged, for a token that the mask leaves out. It needs no mask first,
 * so it is also the cheap way to try a drafted token. */
bool grammar_state_advance(struct grammar_state *state, int32_t token);

#endif
