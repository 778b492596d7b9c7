#include "server/request/grammars.h"

#include "lib/base/json.h"

#include <assert.h>
#include <pthread.h>
#include <xxhash.h>

#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)XXH3_64bits((key), (length)))
#include <uthash.h>

struct held_grammar {
    struct grammars *grammars;
    struct grammar *grammar;
    struct buffer source;
    struct quota quota;
    size_t holders;
    UT_hash_handle hh;
};

struct grammars {
    struct grammar_vocabulary *vocabulary;
    pthread_mutex_t lock; /* for the table and the counts of holders */
    struct held_grammar *table;
};

struct grammars *grammars_create(const struct model_card *card)
{
    struct grammars *grammars = MEMORY_NEW(struct grammars, 1);
    grammars->vocabulary = grammar_vocabulary_create(card->tokenizer, card->vocabulary_size);
    pthread_mutex_init(&grammars->lock, NULL);
    return grammars;
}

void grammars_destroy(struct grammars *grammars)
{
    assert(grammars->table == NULL);
    grammar_vocabulary_destroy(grammars->vocabulary);
    pthread_mutex_destroy(&grammars->lock);
    free(grammars);
}

static void spell_text(struct buffer *out, const char *text)
{
    buffer_printf(out, "%zd:%s", text != NULL ? (ssize_t)strlen(text) : -1,
                  text != NULL ? text : "");
}

/* Everything that the masks depend on. */
static void spell_source(struct buffer *out, const struct grammar_source *source)
{
    buffer_printf(out, "%d;", source->text);
    spell_text(out, source->separator);
    spell_text(out, source->trigger);
    spell_text(out, source->reasoning_start);
    spell_text(out, source->reasoning_end);
    for (size_t i = 0; i < source->choice_count; i++) {
        const struct grammar_choice *choice = &source->choices[i];
        spell_text(out, choice->before);
        spell_text(out, choice->after);
        if (choice->schema != NULL) {
            json_write(out, choice->schema);
        }
        buffer_printf(out, ";%d;", choice->is_call);
    }
}

static void destroy(struct held_grammar *held)
{
    grammar_release(held->grammar);
    buffer_free(&held->source);
    quota_set(&held->quota, 0);
    free(held);
}

/* Holds the one with the source of `wanted`. Failing that, it is `wanted` if that is compiled. */
static struct held_grammar *find_or_add(struct grammars *grammars, struct held_grammar *wanted)
{
    struct held_grammar *held = NULL;
    pthread_mutex_lock(&grammars->lock);
    HASH_FIND(hh, grammars->table, wanted->source.data, wanted->source.length, held);
    if (held == NULL && wanted->grammar != NULL) {
        held = wanted;
        HASH_ADD_KEYPTR(hh, grammars->table, held->source.data, held->source.length, held);
    }
    if (held != NULL) {
        held->holders++;
    }
    pthread_mutex_unlock(&grammars->lock);
    return held;
}

static bool compile(struct held_grammar *wanted, const struct grammar_source *source,
                    struct quota *quota, struct error *error)
{
    wanted->grammar = grammar_compile(wanted->grammars->vocabulary, source, error);
    if (wanted->grammar == NULL) {
        return false;
    }
    if (!quota_take(&wanted->quota, grammar_size(wanted->grammar) + wanted->source.capacity)) {
        quota->refusal = wanted->quota.refusal;
        return error_set(error, "it needs more memory than is allowed");
    }
    return true;
}

struct held_grammar *grammars_hold(struct grammars *grammars, const struct grammar_source *source,
                                   struct quota *quota, struct error *error)
{
    struct held_grammar *wanted = MEMORY_NEW(struct held_grammar, 1);
    wanted->grammars = grammars;
    quota_init(&wanted->quota, quota->pool);
    spell_source(&wanted->source, source);
    struct held_grammar *held = find_or_add(grammars, wanted);
    if (held == NULL && compile(wanted, source, quota, error)) {
        held = find_or_add(grammars, wanted); /* another thread may have been quicker */
    }
    if (held != wanted) {
        destroy(wanted);
    }
    return held;
}

struct grammar *held_grammar_get(const struct held_grammar *held)
{
    return held->grammar;
}

void held_grammar_release(struct held_grammar *held)
{
    if (held == NULL) {
        return;
    }
    struct grammars *grammars = held->grammars;
    pthread_mutex_lock(&grammars->lock);
    bool is_last = --held->holders == 0;
    if (is_last) {
        HASH_DEL(grammars->table, held);
    }
    pthread_mutex_unlock(&grammars->lock);
    if (is_last) {
        destroy(held);
    }
}
