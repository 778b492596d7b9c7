#include "reports/result/load_parts.h"

#include "lib/measure/breakdown.h"

struct load_parts load_parts_measure(const struct load_group *group, enum grouping grouping,
                                     const struct slo *slo)
{
    /* The runs of one command have the same names. */
    const struct text_list *names = &group->runs->run->names[grouping];
    struct load_parts parts = {0};
    if (names->count == 1) {
        *ARRAY_ADD(&parts) = (struct load_part){names->items[0], group->figures};
        return parts;
    }
    struct measured_runs *repeats = MEMORY_NEW(struct measured_runs, names->count + 1);
    for (size_t run = 0; names->count > 0 && run < group->count; run++) {
        struct breakdown breakdown = breakdown_create(group->runs[run].run, grouping);
        for (size_t i = 0; i < MIN(breakdown.count, names->count); i++) {
            *ARRAY_ADD(&repeats[i]) =
                (struct measured_run){.figures = bench_run_figures(&breakdown.parts[i], slo)};
        }
        breakdown_free(&breakdown);
    }
    for (size_t i = 0; i < names->count; i++) {
        struct bench_figures figures = figures_combine(repeats[i].items, repeats[i].count);
        if (figures.sent > 0) {
            *ARRAY_ADD(&parts) = (struct load_part){names->items[i], figures};
        }
        free(repeats[i].items);
    }
    free(repeats);
    return parts;
}
