/* The times at which a target served nothing, found from a run's records. */
#ifndef WEIR_MEASURE_OUTAGES_H
#define WEIR_MEASURE_OUTAGES_H

#include "lib/measure/bench_result.h"

#define OUTAGE_NEVER INT64_MAX

struct outage {
    int16_t url;          /* among the run's */
    int64_t from_ns;      /* when its first request failed, or stopped advancing */
    int64_t back_ns;      /* the first token after it; or OUTAGE_NEVER */
    int64_t recovered_ns; /* from when first tokens came as quickly as before; or OUTAGE_NEVER */
    int64_t requests_lost;
};

/* A growable array, in order of URL and time; free `items`. */
struct outages {
    struct outage *items;
    size_t count;
    size_t capacity;
};

struct outages outages_find(const struct bench_run *run);

/* From its start until `until_ns`; INFINITY for OUTAGE_NEVER. */
double outage_seconds(const struct outage *outage, int64_t until_ns);

/* Whether the request failed as requests do while a server is away. */
bool request_shows_outage(const struct request_record *record);

#endif
