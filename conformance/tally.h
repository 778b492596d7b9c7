/* Counts how answers depart from their references. Only a steady reference counts. */
#ifndef WEIR_CONFORMANCE_TALLY_H
#define WEIR_CONFORMANCE_TALLY_H

#include "conformance/reference.h"

struct departure {
    int32_t count;
    unsigned topics; /* a bit each */
    /* The first. */
    const struct probe *probe;
    const struct reference *reference;
    enum difference_kind kind;
};

/* All zero to begin with. */
struct tally {
    int32_t sent;
    int32_t compared;
    int32_t most_together; /* that were served in one round */
    double gain; /* the most that a round took less time than its requests would in turn */
    const struct reference *lacking; /* the latest that could not be compared with */
    struct probe_story unserved;     /* the latest answer that could not be compared */
    struct departure structural;
    struct departure changed;
    struct departure characters;
};

/* No probe may be open, because a reference that is contradicted is asked for again. */
void tally_add(struct check_context *check, struct tally *tally, struct reference *reference,
               const struct probe *probe);

/* Sends `count` requests at once, on the next topics in turn, and adds them. */
void tally_round(struct check_context *check, struct tally *tally, enum sampling sampling,
                 bool stream, int32_t count);

/* Reports why nothing was compared, if so, and returns whether anything was. */
bool tally_expect_evidence(struct check_context *check, const struct tally *tally);

int departure_topics(const struct departure *departure);

/* "3 of 16 streams under load lost text", with the first of them as evidence. */
void tally_report(struct check_context *check, enum verdict verdict, const struct tally *tally,
                  const struct departure *departure, const char *what);

#endif
