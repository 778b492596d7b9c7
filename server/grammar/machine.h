/* A deterministic automaton over bytes, built from a graph as it is used. Each of its states is
 * the set of all readings of some text. Readings that begin the same value at the same byte share
 * it, with a set of callers, so an ambiguous recursive schema does not multiply them. */
#ifndef WEIR_GRAMMAR_MACHINE_H
#define WEIR_GRAMMAR_MACHINE_H

#include "server/grammar/reading.h"

#define SET_UNKNOWN UINT32_MAX

enum {
    SET_EMPTY = 0
};

typedef ARRAY_OF(struct reading) reading_list;

struct transitions {
    uint32_t by_byte[UINT8_MAX + 1]; /* SET_UNKNOWN until machine_step has been asked */
};

struct machine {
    const struct graph *graph;
    struct interner sets;
    ARRAY_OF(struct transitions) transitions; /* by set */
    size_t work;                              /* done so far, in units of about 10 ns */
    reading_list pending;
    reading_list calls;
    reading_list settled;
};

void machine_init(struct machine *machine, const struct graph *graph);
void machine_free(struct machine *machine);
size_t machine_size(const struct machine *machine);

uint32_t machine_start(struct machine *machine);
uint32_t machine_step(struct machine *machine, uint32_t set, uint8_t byte);
bool machine_may_end(const struct machine *machine, uint32_t set);

/* The number here of a set from another machine. `moved` maps the sets that have been brought over
 * so far, and starts as zeros. */
uint32_t machine_adopt(struct machine *machine, const struct machine *from, uint32_t set,
                       uint32_t *moved);

/* A set that takes the same texts of up to `horizon` bytes, and that many others lead to: it has
 * forgotten the length of a string whose limit is further off. */
uint32_t machine_generalize(struct machine *machine, uint32_t set, int32_t horizon);

/* N, if the set lies within a string and takes exactly those plain texts of up to `horizon`
 * characters that have at most N. Otherwise -1. */
int32_t machine_plain_length(const struct machine *machine, uint32_t set, int32_t horizon);

#endif
