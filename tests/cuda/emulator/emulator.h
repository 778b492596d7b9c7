/* What a test can set and see in the emulated GPU. Change it only while no back end exists. */
#ifndef WEIR_EMULATOR_H
#define WEIR_EMULATOR_H

#include <stdbool.h>
#include <stddef.h>

enum emulated_library {
    LIBRARY_ORDERED,
    LIBRARY_FIRST_CHOICE_SPLITS, /* the algorithm that it suggests first splits its sums */
    LIBRARY_SPLITS_ABOVE_32,     /* every algorithm does, for more than 32 rows */
};

struct emulator {
    int capability;
    int driver_version;
    size_t memory_bytes; /* of each of the two devices */
    enum emulated_library library;
    long failing_call; /* this call into CUDA fails, and all after it; 0 for none */

    long calls;
    long graph_launches;
    long graph_kernels; /* in the graph that was launched last */
    long cluster_launches;
    long library_products;
    long device_allocations;
    long prefetches;
};

extern struct emulator emulator;

/* An H100 with little memory, and the counts at zero. */
void emulator_reset(void);

#endif
