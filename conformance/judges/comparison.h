/* Holds answers against their references: the same question, asked alone and not streamed. */
#ifndef WEIR_CONFORMANCE_JUDGES_COMPARISON_H
#define WEIR_CONFORMANCE_JUDGES_COMPARISON_H

#include "conformance/judges/difference.h"
#include "conformance/judges/judgement.h"

enum {
    /* The first answer may differ from those after it, which hit a cache. */
    CONFIRMING_ANSWERS = 3,
    MIN_DISTINCT_BYTES = 20, /* two answers that are shorter may well be the same by chance */
};

struct reference {
    int32_t asked;
    int32_t answers;
    const char *text;             /* the first answer; or NULL */
    const char *later_text;       /* the second, or else the first */
    bool confirmed;               /* the third is the same as the second */
    bool varies;                  /* it is not */
    const struct record *failure; /* the latest that gave no answer; or NULL */
};

struct reference reference_of(const struct history *history, struct ask question);

/* None, unless both have an answer. */
struct difference reference_compare(const struct reference *reference, const struct record *record);

/* The same, with the record's own reference. */
struct difference record_difference(const struct record *record);

/* Adds both texts, where they part, to the latest report. */
void observe_difference(struct judgement *judgement, const struct record *record);

/* Whether a reference repeats one token, as it does when that is forced. */
bool reference_is_forced(const struct reference *reference);

/* Whether a forced answer holds the token that is forced on another topic. */
bool holds_token_of(const struct record *record, int32_t topic);

/* Answers that differ from their references in one way. */
struct mismatches {
    int32_t count;
    unsigned topics; /* a bit each */
    const struct record *first;
};

void mismatches_add(struct mismatches *mismatches, const struct record *record);
int mismatched_topics(const struct mismatches *mismatches);

/* A difference counts only once its reference is confirmed. */
struct comparison {
    int32_t sent;
    int32_t compared;
    int32_t most_together;         /* that were served in one batch */
    double gain;                   /* the highest of a batch */
    struct reference lacking;      /* the latest that could not be compared with */
    const struct record *unserved; /* the latest answer that could not be compared */
    struct mismatches structural;
    struct mismatches changed;
    struct mismatches foreign; /* of the changed, those that are the answer to another prompt */
    struct mismatches characters;
};

struct comparison comparison_of(const struct history *history, enum purpose purpose);

/* Reports why nothing was compared, if so, and returns whether anything was. */
bool judge_compared(struct judgement *judgement, const struct comparison *comparison);

/* How many of them ran at once. Under 2, it reports that there was no batch to judge. */
int32_t judge_batched(struct judgement *judgement, const struct traits *traits,
                      const struct comparison *comparison);

/* "3 of 16 streams under load lost text", with the first of them as evidence. */
void judge_mismatches(struct judgement *judgement, enum verdict verdict,
                      const struct comparison *comparison, const struct mismatches *mismatches,
                      const char *what);

/* Whether enough have been lost, doubled or swapped to hold them against plain replies. */
bool comparison_shows_pattern(const struct comparison *comparison);

/* Whether more of them look so than chance would explain. */
bool comparison_stands_out(const struct comparison *comparison);

#endif
