/* A word starts as a linked list of the tokens of its bytes or characters. A queue gives the pair
 * of lowest rank; an entry whose pair has changed since is skipped when it comes up. */
#include "lib/tokenizer/merger.h"

#include "lib/base/utf8.h"

#include <stdatomic.h>

enum {
    NO_SYMBOL = -1
};

struct symbol {
    int32_t token;
    int32_t previous;
    int32_t next;
    uint32_t rank; /* of the merge with the next symbol, or 0 */
    int32_t result;
};

static void offer_pair(struct merger *merger, const struct vocabulary *vocabulary, int32_t position)
{
    struct symbol *symbol = &merger->symbols.items[position];
    symbol->rank = 0;
    if (symbol->next == NO_SYMBOL) {
        return;
    }
    const struct merge *merge =
        vocabulary_find_merge(vocabulary, symbol->token, merger->symbols.items[symbol->next].token);
    if (merge->rank != 0) {
        symbol->rank = merge->rank;
        symbol->result = merge->result;
        pair_queue_add(&merger->queue, (struct pair){merge->rank, position});
    }
}

/* A byte without a token is left out, as Hugging Face does. Returns the number of symbols. */
static int32_t start_word(struct merger *merger, const struct vocabulary *vocabulary,
                          const char *word, size_t length)
{
    ARRAY_RESERVE(&merger->symbols, length);
    pair_queue_start(&merger->queue, length);
    int32_t count = 0;
    for (size_t i = 0; i < length; i++) {
        int32_t token = vocabulary->byte_tokens[(unsigned char)word[i]];
        size_t size = vocabulary->by_characters ? utf8_character_length(word + i, length - i) : 0;
        int32_t character = size > 0 ? vocabulary_find(vocabulary, word + i, size) : NO_TOKEN;
        if (character != NO_TOKEN) {
            token = character;
            i += size - 1;
        }
        if (token != NO_TOKEN) {
            merger->symbols.items[count] = (struct symbol){token, count - 1, count + 1};
            count++;
        }
    }
    if (count > 0) {
        merger->symbols.items[count - 1].next = NO_SYMBOL;
    }
    for (int32_t position = 0; position < count; position++) {
        offer_pair(merger, vocabulary, position);
    }
    return count;
}

static void merge_all(struct merger *merger, const struct vocabulary *vocabulary)
{
    struct symbol *symbols = merger->symbols.items;
    for (struct pair pair; pair_queue_take(&merger->queue, &pair);) {
        int32_t position = pair.position;
        struct symbol *symbol = &symbols[position];
        if (symbol->rank != pair.rank) {
            continue;
        }
        symbols[symbol->next].rank = 0;
        symbol->token = symbol->result;
        symbol->next = symbols[symbol->next].next;
        if (symbol->next != NO_SYMBOL) {
            symbols[symbol->next].previous = position;
        }
        offer_pair(merger, vocabulary, position);
        if (symbol->previous != NO_SYMBOL) {
            offer_pair(merger, vocabulary, symbol->previous);
        }
    }
}

void merger_encode(struct merger *merger, const struct vocabulary *vocabulary, const char *word,
                   size_t length, struct token_list *tokens)
{
    int32_t whole = vocabulary_find(vocabulary, word, length);
    if (whole != NO_TOKEN &&
        (vocabulary->ignore_merges || vocabulary->pieces[whole].merges_to_itself)) {
        *ARRAY_ADD(tokens) = whole;
        return;
    }
    if (start_word(merger, vocabulary, word, length) == 0) {
        return;
    }
    merge_all(merger, vocabulary);
    const struct symbol *symbols = merger->symbols.items;
    for (int32_t position = 0; position != NO_SYMBOL; position = symbols[position].next) {
        *ARRAY_ADD(tokens) = symbols[position].token;
    }
    if (symbols[0].token == whole) {
        atomic_store_explicit(&vocabulary->pieces[whole].merges_to_itself, true,
                              memory_order_relaxed);
    }
}

void merger_free(struct merger *merger)
{
    free(merger->symbols.items);
    pair_queue_free(&merger->queue);
}
