/* SentencePiece and tiktoken list no merges: any two neighbours merge if together they are a token.
 * That is the same as a table with a merge for every cut of every token. */
#include "lib/base/utf8.h"
#include "lib/tokenizer/vocabulary.h"

struct scored {
    double score;
    int32_t token;
};

static int by_falling_score(const void *left, const void *right)
{
    double first = ((const struct scored *)left)->score;
    double second = ((const struct scored *)right)->score;
    return (first < second) - (first > second);
}

typedef ARRAY_OF(struct merge) merge_list;

/* False if a character of the token is none itself, as it would then merge with no id to do it by.
 */
static bool list_cuts(const struct vocabulary *vocabulary, int32_t token, uint32_t rank,
                      merge_list *merges)
{
    size_t length = vocabulary->pieces[token].length;
    const char *bytes = buffer_text(&vocabulary->bytes) + vocabulary->pieces[token].offset;
    if (vocabulary_find(vocabulary, bytes, length) != token) {
        return true;
    }
    for (size_t cut = 0; cut < length;) {
        size_t unit = 1;
        if (vocabulary->by_characters) {
            unit = utf8_character_length(bytes + cut, length - cut);
            if (vocabulary_find(vocabulary, bytes + cut, unit) == NO_TOKEN) {
                return false;
            }
        }
        cut += unit;
        int32_t left = cut < length ? vocabulary_find(vocabulary, bytes, cut) : NO_TOKEN;
        int32_t right =
            left != NO_TOKEN ? vocabulary_find(vocabulary, bytes + cut, length - cut) : NO_TOKEN;
        if (right != NO_TOKEN) {
            *ARRAY_ADD(merges) = (struct merge){left, right, token, rank};
        }
    }
    return true;
}

bool vocabulary_derive_merges(struct vocabulary *vocabulary, const double *scores,
                              struct error *error)
{
    size_t count = (size_t)vocabulary->size;
    struct scored *order = MEMORY_NEW(struct scored, count + 1);
    for (int32_t token = 0; token < vocabulary->size; token++) {
        order[token] = (struct scored){scores[token], token};
    }
    qsort(order, count, sizeof *order, by_falling_score);
    merge_list merges = {0};
    bool derived = true;
    uint32_t rank = 0; /* equal scores share one, so that the leftmost pair goes first */
    for (size_t i = 0; derived && i < count; i++) {
        rank += i == 0 || order[i].score != order[i - 1].score;
        derived =
            list_cuts(vocabulary, order[i].token, rank, &merges) ||
            error_set(error, "piece %d has a character that is no piece, which is not supported",
                      order[i].token);
    }
    vocabulary_set_merges(vocabulary, merges.items, merges.count);
    free(merges.items);
    free(order);
    return derived;
}
