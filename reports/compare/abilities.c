#include "reports/compare/abilities.h"

#include <math.h>

/* A busy machine makes a few streams look buffered, so an ability counts as had when at most this
 * share of ok requests lacked it, and as lost when most do. */
#define MAX_SHARE_WHEN_HAD 0.1
#define MIN_SHARE_WHEN_LOST 0.5

static bool is_buffered(const struct request_record *record)
{
    return (record->flags & REQUEST_BUFFERED) != 0;
}

static bool lacks_usage(const struct request_record *record)
{
    return record->token_source != TOKENS_FROM_USAGE;
}

static const struct ability {
    const char *id;
    bool (*is_lacking)(const struct request_record *record);
    const char *expected;
    const char *lack;
    bool is_timed; /* a slow harness can feign its loss */
} abilities[] = {
    {"streaming", is_buffered, "tokens arrive as they are made", "were buffered", true},
    {"usage", lacks_usage, "answers have usage", "had no usage", false},
};

/* NAN without records of ok requests. */
static double share_lacking(const struct ability *ability, const struct load_group *group)
{
    struct sample lacking = {0};
    for (size_t i = 0; i < group->count; i++) {
        const struct bench_run *run = group->runs[i].run;
        for (size_t j = 0; j < run->records.count; j++) {
            if (run->records.items[j].outcome == OUTCOME_OK) {
                sample_add(&lacking, ability->is_lacking(&run->records.items[j]));
            }
        }
    }
    return lacking.count > 0 ? lacking.mean : NAN;
}

void abilities_compare(const struct load_group *base, const struct load_group *new,
                       const char *place, struct check_result *checks)
{
    for (size_t i = 0; i < COUNT_OF(abilities); i++) {
        const struct ability *ability = &abilities[i];
        double before = share_lacking(ability, base);
        double after = share_lacking(ability, new);
        if (before <= MAX_SHARE_WHEN_HAD && after > MIN_SHARE_WHEN_LOST) {
            bool in_doubt = ability->is_timed && new->figures.harness_lagged;
            char *id = text_format("%s%s", ability->id, place);
            struct check_entry *entry =
                check_result_add(checks, id, in_doubt ? VERDICT_INCONCLUSIVE : VERDICT_FAIL,
                                 "%s of the new answers %s, against %s of the base's%s",
                                 metric_text(UNIT_SHARE, after).text, ability->lack,
                                 metric_text(UNIT_SHARE, before).text,
                                 in_doubt ? "; but the harness was the bottleneck" : "");
            entry->evidence.expected = text_copy(ability->expected);
            free(id);
        }
    }
}
