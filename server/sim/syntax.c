#include "server/sim/syntax.h"

#include "kernels/noise.h"

#include <stdlib.h>
#include <string.h>

enum {
    BYTE_TOKENS = 256, /* in the synthetic vocabulary, a byte's token is its value */
    NEVER_IN_JSON = 1, /* a control character */
};

/* Between a token that is intended, which is certain, and the likeliest word, which has 2. */
#define END_LOGIT 30.0F
#define CALL_LOGIT 15.0F
#define BANNED_LOGIT (-20.0F)

/* A byte's logit lies up to BYTE_SPREAD below the most for its kind. A quote then ends a string
 * after about four words, and an array or an object goes on half of the time. */
#define BYTE_SPREAD 6.0F
#define CLOSING_LOGIT 3.5F
#define PRINTABLE_LOGIT (-2.0F)
#define OTHER_LOGIT (-12.0F)

static float most_for_byte(int32_t byte, bool in_text)
{
    if (byte == '"' || (!in_text && (byte == '}' || byte == ']' || byte == ','))) {
        return CLOSING_LOGIT;
    }
    /* A '<' could open reasoning, which only the prompt may do. */
    bool is_plain = byte > ' ' && byte <= '~' && byte != '\\' && byte != '<';
    return is_plain ? PRINTABLE_LOGIT : OTHER_LOGIT;
}

void syntax_propose(const uint32_t *mask, uint64_t seed, int32_t end_token, int32_t call_token,
                    struct candidate candidates[CANDIDATE_COUNT])
{
    if (MASK_ALLOWS(mask, NEVER_IN_JSON)) {
        return; /* reasoning, or text before a call */
    }
    struct candidate all[CANDIDATE_COUNT + BYTE_TOKENS + 2];
    size_t count = 0;
    for (; count < CANDIDATE_COUNT; count++) {
        all[count] = candidates[count];
        all[count].logit = MASK_ALLOWS(mask, all[count].token) ? all[count].logit : BANNED_LOGIT;
    }
    /* Only the first can be other than a word. */
    int32_t taken = candidates[0].token;
    bool in_text = MASK_ALLOWS(mask, candidates[1].token);
    if (MASK_ALLOWS(mask, end_token) && taken != end_token) {
        all[count++] = (struct candidate){end_token, END_LOGIT};
    }
    bool must_call = !MASK_ALLOWS(mask, '{') && !in_text;
    if (MASK_ALLOWS(mask, call_token) && taken != call_token && must_call) {
        all[count++] = (struct candidate){call_token, CALL_LOGIT};
    }
    for (int32_t byte = 0; byte < BYTE_TOKENS; byte++) {
        if (MASK_ALLOWS(mask, byte) && taken != byte) {
            float below = BYTE_SPREAD * sampling_uniform(seed, 1, byte);
            all[count++] = (struct candidate){byte, most_for_byte(byte, in_text) - below};
        }
    }
    qsort(all, count, sizeof *all, candidates_likeliest_first);
    memcpy(candidates, all, CANDIDATE_COUNT * sizeof *all);
}
