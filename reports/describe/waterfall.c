/* Requests as rows, in which a hang, a stall or buffering stands out. */
#include "lib/base/clock.h"
#include "reports/describe/charts.h"

#include <math.h>

/* A gap is a stall when it is this long, and this many times the usual gap. */
#define STALL_FLOOR_MS 100.0
#define STALL_FACTOR 10.0

enum {
    MAX_ROWS = 120,
    VISIBLE_SHARE = 50, /* a request shorter than this fraction of the run would be a speck */
};

enum phase {
    PHASE_QUEUED,
    PHASE_WAITING,
    PHASE_STREAMING,
    PHASE_STALL,
    PHASE_BUFFERED,
    PHASE_HANG,
    PHASE_FAILED,
    PHASE_CANCELLED,
    PHASE_COUNT,
};

static const struct {
    const char *name;
    enum mark mark;
    enum ink ink;
} phases[PHASE_COUNT] = {
    [PHASE_QUEUED] = {"not yet sent", MARK_SPANS, INK_MUTED},
    [PHASE_WAITING] = {"waiting for the first token", MARK_SPANS, INK_FAINT},
    [PHASE_STREAMING] = {"streaming", MARK_SPANS, INK_FIRST},
    [PHASE_STALL] = {"stalled", MARK_SPANS, INK_WARN},
    [PHASE_BUFFERED] = {"buffered: held back, then sent in lumps", MARK_SPANS, INK_FOURTH},
    [PHASE_HANG] = {"hung", MARK_SPANS, INK_BAD},
    [PHASE_FAILED] = {"failed", MARK_DOTS, INK_BAD},
    [PHASE_CANCELLED] = {"cancelled", MARK_DOTS, INK_MUTED},
};

struct waterfall {
    struct chart_series *series[PHASE_COUNT];
    double stall_ms;
    double row;
    int64_t origin_ns;
};

static bool stalled(const struct request_record *record, double stall_ms)
{
    return clock_to_ms(record->longest_gap_ns) > stall_ms;
}

static bool is_troubled(const struct request_record *record, double stall_ms)
{
    return outcome_is_failure(record->outcome) || (record->flags & REQUEST_BUFFERED) != 0 ||
           stalled(record, stall_ms);
}

static void add_phase(struct waterfall *waterfall, enum phase phase, int64_t from_ns, int64_t to_ns)
{
    chart_add_range(waterfall->series[phase], clock_to_ms(from_ns - waterfall->origin_ns),
                    clock_to_ms(to_ns - waterfall->origin_ns), waterfall->row);
}

/* Later phases are drawn over earlier ones. */
static void add_row(struct waterfall *waterfall, const struct request_record *record)
{
    int64_t sent_ns = record->sent_ns != -1 ? record->sent_ns : record->end_ns;
    bool has_text = record->first_token_ns >= 0;
    if (sent_ns - record->start_ns > (record->end_ns - record->start_ns) / VISIBLE_SHARE) {
        add_phase(waterfall, PHASE_QUEUED, record->start_ns, sent_ns);
    }
    add_phase(waterfall, PHASE_WAITING, sent_ns,
              has_text ? record->first_token_ns : record->end_ns);
    if (has_text) {
        add_phase(waterfall, PHASE_STREAMING, record->first_token_ns, record->end_ns);
    }
    if ((record->flags & REQUEST_BUFFERED) != 0) {
        add_phase(waterfall, PHASE_BUFFERED, sent_ns, record->end_ns);
    } else if (stalled(record, waterfall->stall_ms)) {
        add_phase(waterfall, PHASE_STALL, record->longest_gap_end_ns - record->longest_gap_ns,
                  record->longest_gap_end_ns);
    }
    if (record->outcome == OUTCOME_HANG) {
        add_phase(waterfall, PHASE_HANG, has_text ? record->last_token_ns : sent_ns,
                  record->end_ns);
    } else if (record->outcome != OUTCOME_OK) {
        enum phase end = record->outcome == OUTCOME_CANCELLED ? PHASE_CANCELLED : PHASE_FAILED;
        add_phase(waterfall, end, record->end_ns, record->end_ns);
    }
}

static int earliest_first(const void *left, const void *right)
{
    int64_t first = ((const struct request_record *)left)->start_ns;
    int64_t second = ((const struct request_record *)right)->start_ns;
    return (first > second) - (first < second);
}

/* Picks evenly, but gives troubled requests up to half of the rows even when they are rare. */
static size_t pick_rows(const struct bench_run *run, double stall_ms, struct request_record *rows)
{
    size_t totals[2] = {0};
    for (size_t i = 0; i < run->records.count; i++) {
        totals[is_troubled(LARGE_AT(&run->records, i), stall_ms)]++;
    }
    size_t quotas[2];
    quotas[true] =
        MIN(totals[true], MAX(MAX_ROWS / 2, MAX_ROWS * totals[true] / run->records.count));
    quotas[false] = MIN(totals[false], MAX_ROWS - quotas[true]);
    size_t credits[2] = {0};
    size_t count = 0;
    for (size_t i = 0; i < run->records.count; i++) {
        bool troubled = is_troubled(LARGE_AT(&run->records, i), stall_ms);
        credits[troubled] += quotas[troubled];
        if (credits[troubled] >= totals[troubled]) {
            credits[troubled] -= totals[troubled];
            rows[count++] = *LARGE_AT(&run->records, i);
        }
    }
    qsort(rows, count, sizeof *rows, earliest_first);
    return count;
}

void charts_add_waterfall(struct document *document, const struct measured_run *measured)
{
    const struct bench_run *run = measured->run;
    if (run->records.count == 0) {
        return;
    }
    const struct distribution *latency = measured->figures.latency;
    struct waterfall waterfall = {
        .stall_ms = fmax(STALL_FLOOR_MS, STALL_FACTOR * latency[LATENCY_ITL].p50)};
    struct request_record rows[MAX_ROWS];
    size_t count = pick_rows(run, waterfall.stall_ms, rows);
    bool lined_up = latency[LATENCY_E2E].p50 < clock_to_ms(run->duration_ns) / VISIBLE_SHARE;

    struct chart *chart = document_add_chart(document, "Requests, in the order they started");
    chart->is_wide = true;
    chart->x = (struct chart_axis){lined_up ? "time since the request's start" : "time", AXIS_MS};
    chart->y = (struct chart_axis){.unit = AXIS_ROWS};
    if (count < run->records.count) {
        chart->caption = text_format(
            "%zu of %s requests, picked evenly. Failed, stalled and buffered ones get up to half "
            "of the rows, however rare they were.",
            count, units_count(measured->figures.sent).text);
    }
    for (int i = 0; i < PHASE_COUNT; i++) {
        waterfall.series[i] =
            chart_add_series(chart, phases[i].name, phases[i].mark, phases[i].ink);
    }
    for (size_t i = 0; i < count; i++) {
        waterfall.row = (double)i;
        waterfall.origin_ns = lined_up ? rows[i].start_ns : 0;
        add_row(&waterfall, &rows[i]);
    }
}
