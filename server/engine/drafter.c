#include "server/engine/drafter.h"

#include "lib/base/macros.h"

/* Until a sequence has a record, a match of m tokens is taken to go on m times in m + PRIOR_MATCH,
 * and that belief counts as PRIOR_TRIALS guesses. */
#define PRIOR_MATCH 4.0F
#define PRIOR_TRIALS 4.0F
/* The record fades over some dozens of guesses, since an answer may copy only for a while. */
#define FADING 0.97F
/* Covers what the cost of rows leaves out: sampling each, and on a GPU the wait for the step. */
#define LEAST_CHANCE 0.25F

enum {
    /* Searching this many takes tens of microseconds, against a millisecond or more for a step. */
    SEARCHED_TOKENS = 32768
};

/* Of equal matches, the latest. */
static void search(struct drafter *drafter, const int32_t *tokens, int32_t count)
{
    drafter->has_searched = true;
    drafter->matched = 0;
    int32_t first = MAX(1, count - SEARCHED_TOKENS);
    for (int32_t end = count - 1; end >= first && drafter->matched < LONGEST_MATCH; end--) {
        int32_t length = 0;
        while (length < MIN(end, LONGEST_MATCH) &&
               tokens[end - 1 - length] == tokens[count - 1 - length]) {
            length++;
        }
        if (length > drafter->matched) {
            drafter->matched = length;
            drafter->source = end;
        }
    }
}

static float chance_after(const struct drafter *drafter, int32_t matched)
{
    int32_t length = MIN(matched, LONGEST_MATCH);
    float prior = (float)length / ((float)length + PRIOR_MATCH);
    return (drafter->record[length - 1].right + PRIOR_TRIALS * prior) /
           (drafter->record[length - 1].tried + PRIOR_TRIALS);
}

/* A step takes as long as rows + cheap_rows rows, and gives at most one token for each row. One
 * more row pays if its chance of giving a token is above that rate. */
static bool pays(float chance, int32_t rows, int32_t cheap_rows)
{
    return chance >= LEAST_CHANCE && chance * (float)(rows + cheap_rows) > (float)rows;
}

int32_t drafter_propose(struct drafter *drafter, int32_t *tokens, int32_t count,
                        struct draft_terms terms)
{
    if (!drafter->has_searched) {
        search(drafter, tokens, count);
    }
    float chance = 1;
    int32_t drafted = 0;
    for (; drafter->matched > 0 && drafted < terms.most; drafted++) {
        chance *= chance_after(drafter, drafter->matched + drafted);
        if (!pays(chance, terms.step_rows + drafted, terms.cheap_rows)) {
            break;
        }
        /* A short cycle reads the guesses before it. */
        tokens[count + drafted] = tokens[drafter->source + drafted];
    }
    return drafted;
}

void drafter_observe(struct drafter *drafter, const int32_t *tokens, int32_t token)
{
    bool right = drafter->matched > 0 && tokens[drafter->source] == token;
    if (drafter->matched > 0) {
        int32_t index = drafter->matched - 1;
        drafter->record[index].tried = drafter->record[index].tried * FADING + 1;
        drafter->record[index].right = drafter->record[index].right * FADING + (float)right;
    }
    drafter->has_searched = right;
    drafter->source++;
    drafter->matched = right ? MIN(drafter->matched + 1, LONGEST_MATCH) : 0;
}
