#include "conformance/judges/difference.h"

#include <limits.h>
#include <string.h>

enum {
    /* Twice may be chance, as in "that that". */
    MIN_REPEATS = 3
};

static bool is_subsequence(const char *part, const char *whole)
{
    for (; *whole != '\0'; whole++) {
        part += *part == *whole;
    }
    return *part == '\0';
}

/* White space is not counted: a swap at either end moves some to where it is trimmed. */
static bool is_rearranged(const char *left, const char *right)
{
    long counts[UCHAR_MAX + 1] = {0};
    for (; *left != '\0'; left++) {
        counts[(unsigned char)*left]++;
    }
    for (; *right != '\0'; right++) {
        counts[(unsigned char)*right]--;
    }
    for (size_t byte = ' ' + 1; byte <= UCHAR_MAX; byte++) {
        if (counts[byte] != 0) {
            return false;
        }
    }
    return true;
}

static const char *next_ascii(const char *text)
{
    while ((unsigned char)*text > SCHAR_MAX) {
        text++;
    }
    return text;
}

static bool has_same_ascii(const char *left, const char *right)
{
    for (;; left++, right++) {
        left = next_ascii(left);
        right = next_ascii(right);
        if (*left != *right || *left == '\0') {
            return *left == *right;
        }
    }
}

static enum difference_kind classify(const char *expected, const char *actual, size_t offset)
{
    size_t expected_length = strlen(expected);
    size_t actual_length = strlen(actual);
    if (offset == expected_length && offset == actual_length) {
        return DIFFERENCE_NONE;
    }
    if (strstr(actual + offset, "\xBF\xBD") != NULL && has_same_ascii(expected, actual)) {
        return DIFFERENCE_CHARACTERS;
    }
    /* A short text is a subsequence of almost any long one. So a gap takes half of the text at
     * most, and extra text is little more than each token twice. */
    if (offset == actual_length ||
        (2 * actual_length >= expected_length && is_subsequence(actual, expected))) {
        return DIFFERENCE_GAP;
    }
    if (strstr(actual, expected) != NULL ||
        (2 * expected_length + expected_length / 2 >= actual_length &&
         is_subsequence(expected, actual))) {
        return DIFFERENCE_EXTRA;
    }
    return is_rearranged(expected, actual) ? DIFFERENCE_SWAP : DIFFERENCE_CHANGED;
}

struct difference difference_between(const char *expected, const char *actual)
{
    size_t offset = 0;
    while (expected[offset] != '\0' && expected[offset] == actual[offset]) {
        offset++;
    }
    return (struct difference){classify(expected, actual, offset), offset};
}

bool difference_is_structural(enum difference_kind kind)
{
    return kind == DIFFERENCE_SWAP || kind == DIFFERENCE_GAP || kind == DIFFERENCE_EXTRA;
}

const char *difference_verb(enum difference_kind kind)
{
    static const char *const verbs[] = {
        [DIFFERENCE_NONE] = "matched",
        [DIFFERENCE_CHANGED] = "gave other text",
        [DIFFERENCE_CHARACTERS] = "spoilt characters",
        [DIFFERENCE_SWAP] = "reordered text",
        [DIFFERENCE_GAP] = "lost text",
        [DIFFERENCE_EXTRA] = "doubled or added text",
    };
    return verbs[kind];
}

size_t text_period(const char *text)
{
    size_t length = strlen(text);
    for (size_t period = 1; period * MIN_REPEATS <= length + 1; period++) {
        if (memcmp(text, text + period, length - period) == 0) {
            return period;
        }
    }
    return 0;
}
