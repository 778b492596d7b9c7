/* Guesses a sequence's next tokens from its own text: what followed the longest earlier match of
 * its end. It also learns how often such guesses are right, whether or not they were tried. */
#ifndef WEIR_ENGINE_DRAFTER_H
#define WEIR_ENGINE_DRAFTER_H

#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_DRAFTED = 31,
    /* A longer match says no more about the next token. */
    LONGEST_MATCH = 12,
};

/* All zero is a drafter that has seen nothing. */
struct drafter {
    bool has_searched; /* since a guess was last wrong */
    int32_t source;    /* where the guess for the next token stands */
    int32_t matched;   /* tokens before that which equal the sequence's last; 0 for no guess */
    struct {
        float tried;
        float right;
    } record[LONGEST_MATCH]; /* by `matched`, from 1 */
};

/* What a step can spare for guesses. */
struct draft_terms {
    int32_t most;
    int32_t step_rows;  /* that it has without them */
    int32_t cheap_rows; /* as in struct executor */
};

/* Writes the guesses that pay after the `count` tokens, where there must be room for `terms.most`,
 * and returns their number. */
int32_t drafter_propose(struct drafter *drafter, int32_t *tokens, int32_t count,
                        struct draft_terms terms);

/* `token` is about to be added to `tokens`. */
void drafter_observe(struct drafter *drafter, const int32_t *tokens, int32_t token);

#endif
