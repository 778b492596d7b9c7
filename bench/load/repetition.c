#include "bench/load/repetition.h"

#include "lib/base/macros.h"

#include <stdint.h>
#include <string.h>

enum {
    /* People and healthy models say a thing up to three times. */
    MIN_ROUNDS = 4,
    /* Longer than a rule drawn in dashes or a row of zeros, unless the answer is nothing else. */
    MIN_LOOP_BYTES = 96,
    MIN_WHOLE_ANSWER_BYTES = 24,
};

void text_tail_append(struct text_tail *tail, const char *text, size_t length)
{
    while (length > 0) {
        size_t at = tail->length % REPETITION_TAIL_BYTES;
        size_t step = MIN(length, REPETITION_TAIL_BYTES - at);
        memcpy(tail->ring + at, text, step);
        tail->length += step;
        text += step;
        length -= step;
    }
}

static char from_end(const struct text_tail *tail, size_t back)
{
    return tail->ring[(tail->length - 1 - back) % REPETITION_TAIL_BYTES];
}

/* The prefix function of Knuth, Morris and Pratt, on the text read backwards, gives the shortest
 * period of each of its endings. */
bool text_tail_repeats(const struct text_tail *tail)
{
    size_t length = MIN(tail->length, REPETITION_TAIL_BYTES);
    size_t least = MAX(MIN(length, MIN_LOOP_BYTES), MIN_WHOLE_ANSWER_BYTES);
    uint16_t borders[REPETITION_TAIL_BYTES];
    borders[0] = 0;
    for (size_t seen = 1, border = 0; seen < length; seen++) {
        char next = from_end(tail, seen);
        while (border > 0 && next != from_end(tail, border)) {
            border = borders[border - 1];
        }
        border += next == from_end(tail, border);
        borders[seen] = (uint16_t)border;
        /* A period only grows, so one that is too long for the whole tail ends the search. */
        size_t needed = (seen + 1 - border) * MIN_ROUNDS;
        if (needed > length || seen + 1 >= MAX(least, needed)) {
            return needed <= length;
        }
    }
    return false;
}
