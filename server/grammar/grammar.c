/* Masks and states. A grammar's lock covers its machine, its masks and the sets of its states. */
#include "server/grammar/compile.h"
#include "server/grammar/machine.h"
#include "server/grammar/vocabulary.h"

#include <pthread.h>
#include <string.h>
#include <sys/queue.h>

enum {
    /* What the machine and the masks may grow by before both start afresh. It holds thousands of
     * sets, or 200 masks of a large vocabulary, which is more than most answers come back to. */
    CACHE_LIMIT = 4 * 1024 * 1024,
    /* A shorter walk costs about as much as fresh memory for its mask. */
    VISITS_WORTH_KEEPING = 2000,
    /* Thousands of alternatives that are open at once could make each mask take seconds, which no
     * limit on a schema's size would prevent. So a grammar earns about a millisecond of the
     * machine's work with each mask, and can save up about a tenth of a second. */
    WORK_FOR_EACH_MASK = 100 * 1000,
    WORK_SAVED_LIMIT = 10 * 1000 * 1000,
};

struct grammar_state {
    struct grammar *grammar;
    uint32_t set;
    LIST_ENTRY(grammar_state) link;
};

struct kept_masks {
    struct interner keys; /* a set and a trie */
    ARRAY_OF(uint32_t *) masks;
};

struct grammar {
    const struct grammar_vocabulary *vocabulary;
    struct graph graph;
    pthread_mutex_t lock;
    bool released;
    LIST_HEAD(, grammar_state) states;
    struct machine machine;
    struct kept_masks kept;
    size_t work_allowed; /* the machine's, in all */
    size_t size_in_use;  /* of the machine, when it last started afresh */
};

static void forget_masks(struct kept_masks *kept)
{
    for (size_t i = 0; i < kept->masks.count; i++) {
        free(kept->masks.items[i]);
    }
    free(kept->masks.items);
    interner_free(&kept->keys);
    *kept = (struct kept_masks){0};
}

static void unlock_or_destroy(struct grammar *grammar)
{
    bool unused = grammar->released && LIST_EMPTY(&grammar->states);
    pthread_mutex_unlock(&grammar->lock);
    if (unused) {
        pthread_mutex_destroy(&grammar->lock);
        forget_masks(&grammar->kept);
        machine_free(&grammar->machine);
        graph_free(&grammar->graph);
        free(grammar);
    }
}

struct grammar *grammar_compile(const struct grammar_vocabulary *vocabulary,
                                const struct grammar_source *source, struct error *error)
{
    struct grammar *grammar = MEMORY_NEW(struct grammar, 1);
    grammar->vocabulary = vocabulary;
    grammar->work_allowed = WORK_SAVED_LIMIT;
    pthread_mutex_init(&grammar->lock, NULL);
    machine_init(&grammar->machine, &grammar->graph);
    if (!graph_compile(&grammar->graph, source, vocabulary->has_byte, error)) {
        grammar_release(grammar);
        return NULL;
    }
    return grammar;
}

void grammar_release(struct grammar *grammar)
{
    if (grammar != NULL) {
        pthread_mutex_lock(&grammar->lock);
        grammar->released = true;
        unlock_or_destroy(grammar);
    }
}

size_t grammar_size(const struct grammar *grammar)
{
    return sizeof *grammar + graph_size(&grammar->graph) + CACHE_LIMIT;
}

/* If the cache is full, keeps only the sets of the states and those in `path`, and renumbers them.
 */
static void trim_cache(struct grammar *grammar, uint32_t *path, size_t path_length)
{
    size_t mask_bytes = grammar->vocabulary->mask_words * sizeof(uint32_t);
    if (machine_size(&grammar->machine) + grammar->kept.masks.count * mask_bytes <
        grammar->size_in_use + CACHE_LIMIT) {
        return;
    }
    struct machine old = grammar->machine;
    uint32_t *moved = MEMORY_NEW(uint32_t, old.sets.keys.count);
    machine_init(&grammar->machine, &grammar->graph);
    for (struct grammar_state *state = LIST_FIRST(&grammar->states); state != NULL;
         state = LIST_NEXT(state, link)) {
        state->set = machine_adopt(&grammar->machine, &old, state->set, moved);
    }
    for (size_t i = 0; i < path_length; i++) {
        path[i] = machine_adopt(&grammar->machine, &old, path[i], moved);
    }
    grammar->machine.work += old.work;
    free(moved);
    machine_free(&old);
    forget_masks(&grammar->kept);
    grammar->size_in_use = machine_size(&grammar->machine);
}

static struct grammar_state *add_state(struct grammar *grammar, const struct grammar_state *like)
{
    struct grammar_state *state = MEMORY_NEW(struct grammar_state, 1);
    state->grammar = grammar;
    pthread_mutex_lock(&grammar->lock);
    state->set = like != NULL ? like->set : machine_start(&grammar->machine);
    LIST_INSERT_HEAD(&grammar->states, state, link);
    pthread_mutex_unlock(&grammar->lock);
    return state;
}

struct grammar_state *grammar_state_create(struct grammar *grammar)
{
    return add_state(grammar, NULL);
}

struct grammar_state *grammar_state_copy(const struct grammar_state *state)
{
    return add_state(state->grammar, state);
}

void grammar_state_destroy(struct grammar_state *state)
{
    if (state != NULL) {
        pthread_mutex_lock(&state->grammar->lock);
        LIST_REMOVE(state, link);
        unlock_or_destroy(state->grammar);
        free(state);
    }
}

static bool is_overworked(const struct grammar *grammar)
{
    return grammar->machine.work > grammar->work_allowed;
}

/* Sets the bits of the tokens that path[0] takes, and returns the number of nodes visited. */
static size_t walk(struct grammar *grammar, const struct trie *trie, uint32_t *path, uint32_t *mask)
{
    const struct trie_node *nodes = trie->nodes.items;
    const struct transitions *transitions = grammar->machine.transitions.items;
    size_t visits = 0;
    for (size_t at = 0, count = trie->nodes.count; at < count; visits++) {
        struct trie_node node = nodes[at];
        uint32_t next = transitions[path[node.depth]].by_byte[node.byte];
        if (next == SET_UNKNOWN) {
            if (is_overworked(grammar)) {
                break;
            }
            trim_cache(grammar, path, (size_t)node.depth + 1);
            next = machine_step(&grammar->machine, path[node.depth], node.byte);
            transitions = grammar->machine.transitions.items;
        }
        if (next == SET_EMPTY) {
            at = node.after;
        } else {
            path[node.depth + 1] = next;
            mask[node.token / MASK_WORD_BITS] |= (uint32_t)node.ends_token
                                                 << node.token % MASK_WORD_BITS;
            at++;
        }
    }
    return visits;
}

static void fill_from_trie(struct grammar *grammar, uint32_t set, enum trie_kind kind,
                           uint32_t *mask)
{
    const struct trie *trie = &grammar->vocabulary->tries[kind];
    size_t words = grammar->vocabulary->mask_words;
    uint32_t path[TOKEN_LENGTH_LIMIT + 1];
    path[0] = machine_generalize(&grammar->machine, set, trie->longest);
    uint32_t key[] = {path[0], kind};
    int64_t kept = interner_find(&grammar->kept.keys, key, sizeof key);
    if (kept >= 0) {
        memcpy(mask, grammar->kept.masks.items[kept], words * sizeof *mask);
        return;
    }
    memset(mask, 0, words * sizeof *mask);
    if (walk(grammar, trie, path, mask) >= VISITS_WORTH_KEEPING && !is_overworked(grammar)) {
        key[0] = path[0];
        interner_add(&grammar->kept.keys, key, sizeof key);
        *ARRAY_ADD(&grammar->kept.masks) = memory_copy(mask, words, sizeof *mask);
    }
}

/* Adds `more` to `mask`, and says whether it then has any token. It goes by blocks, which compilers
 * turn into vector code at -O2. */
static bool add_mask(uint32_t *restrict mask, const uint32_t *restrict more, size_t words)
{
    enum {
        BLOCK = 64
    };
    uint32_t any = 0;
    size_t at = 0;
    for (; at + BLOCK <= words; at += BLOCK) {
        for (size_t i = 0; i < BLOCK; i++) {
            any |= mask[at + i] |= more[at + i];
        }
    }
    for (; at < words; at++) {
        any |= mask[at] |= more[at];
    }
    return any != 0;
}

bool grammar_state_mask(const struct grammar_state *state, uint32_t *mask)
{
    struct grammar *grammar = state->grammar;
    const struct grammar_vocabulary *vocabulary = grammar->vocabulary;
    pthread_mutex_lock(&grammar->lock);
    trim_cache(grammar, NULL, 0);
    grammar->work_allowed =
        MIN(grammar->work_allowed + WORK_FOR_EACH_MASK, grammar->machine.work + WORK_SAVED_LIMIT);
    int32_t plain = machine_plain_length(&grammar->machine, state->set, vocabulary->longest_plain);
    fill_from_trie(grammar, state->set, plain >= 0 ? TRIE_IN_STRING : TRIE_ALL, mask);
    bool gave_up = is_overworked(grammar);
    pthread_mutex_unlock(&grammar->lock);
    size_t words = vocabulary->mask_words;
    if (gave_up) {
        memset(mask, 0, words * sizeof *mask);
        return false;
    }
    return add_mask(mask, vocabulary->plain_masks + (size_t)MAX(plain, 0) * words, words);
}

bool grammar_state_may_end(const struct grammar_state *state)
{
    pthread_mutex_lock(&state->grammar->lock);
    bool may_end = machine_may_end(&state->grammar->machine, state->set);
    pthread_mutex_unlock(&state->grammar->lock);
    return may_end;
}

bool grammar_state_advance(struct grammar_state *state, int32_t token)
{
    struct grammar *grammar = state->grammar;
    const struct grammar_vocabulary *vocabulary = grammar->vocabulary;
    if (token < 0 || token >= vocabulary->size ||
        vocabulary->offsets[token] == vocabulary->offsets[token + 1]) {
        return false;
    }
    pthread_mutex_lock(&grammar->lock);
    trim_cache(grammar, NULL, 0);
    uint32_t set = state->set;
    for (uint32_t at = vocabulary->offsets[token]; at < vocabulary->offsets[token + 1]; at++) {
        set = machine_step(&grammar->machine, set, (uint8_t)vocabulary->bytes.data[at]);
    }
    state->set = set != SET_EMPTY ? set : state->set;
    pthread_mutex_unlock(&grammar->lock);
    return set != SET_EMPTY;
}
