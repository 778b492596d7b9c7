#include "lib/measure/breakdown.h"

/* A part has the whole's duration and lag, by which its rates and verdicts are judged. */
static struct bench_run part_of(const struct bench_run *run)
{
    return (struct bench_run){
        .load = run->load,
        .duration_ns = run->duration_ns,
        .send_lag = run->send_lag,
        .read_lag = run->read_lag,
        .names[BY_URL] = run->names[BY_URL],
        .invalid_reasons = run->invalid_reasons,
    };
}

/* A counting sort, which keeps each part in the order of its starts. */
struct breakdown breakdown_create(const struct bench_run *run, enum grouping grouping)
{
    size_t count = run->names[grouping].count;
    struct breakdown breakdown = {MEMORY_NEW(struct bench_run, count + 1), count};
    if (count <= 1) {
        breakdown.parts[0] = *run;
        return breakdown;
    }
    size_t *sizes = MEMORY_NEW(size_t, count);
    for (size_t i = 0; i < run->records.count; i++) {
        sizes[request_group(LARGE_AT(&run->records, i), grouping)]++;
    }
    struct request_record *room = LARGE_EXTEND(&breakdown.sorted.records, run->records.count + 1);
    for (size_t i = 0; i < count; room += sizes[i++]) {
        breakdown.parts[i] = part_of(run);
        breakdown.parts[i].records.items = room;
        breakdown.parts[i].records.file = breakdown.sorted.records.file;
    }
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        struct bench_run *part = &breakdown.parts[request_group(record, grouping)];
        *LARGE_AT(&part->records, part->records.count++) = *record;
    }
    free(sizes);
    return breakdown;
}

void breakdown_free(struct breakdown *breakdown)
{
    LARGE_FREE(&breakdown->sorted.records);
    free(breakdown->parts);
}
