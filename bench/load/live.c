#include "bench/load/live.h"

#include "lib/base/clock.h"
#include "lib/base/console.h"

#include <math.h>

#define WINDOW_NS (5 * NS_PER_S)

static void add_latency(struct histogram *histogram, const struct request_record *record,
                        enum latency latency)
{
    double value_ms = request_latency_ms(record, latency);
    if (!isnan(value_ms)) {
        histogram_add(histogram, llround(value_ms * NS_PER_MS));
    }
}

void live_take(struct live *live, const struct bench_run *part)
{
    for (size_t i = 0; i < part->records.count; i++) {
        const struct request_record *record = LARGE_AT(&part->records, i);
        live->outcomes[record->outcome]++;
        if (record->outcome == OUTCOME_OK) {
            live->current.ok++;
            live->current.output_tokens += record->output_tokens;
            add_latency(&live->current.ttft, record, LATENCY_TTFT);
            add_latency(&live->current.tpot, record, LATENCY_TPOT);
        }
    }
}

static void free_window(struct live_window *window)
{
    histogram_free(&window->ttft);
    histogram_free(&window->tpot);
}

void live_free(struct live *live)
{
    free_window(&live->earlier);
    free_window(&live->current);
}

static void append_counts(struct buffer *line, const struct live *live, const struct load *load,
                          int64_t elapsed_ns)
{
    int64_t ended = 0;
    int64_t failed = 0;
    struct buffer causes = {0};
    for (int i = 0; i < OUTCOME_COUNT; i++) {
        ended += live->outcomes[i];
        if (outcome_is_failure(i) && live->outcomes[i] > 0) {
            buffer_printf(&causes, "%s%s %s", failed > 0 ? ", " : " (",
                          units_count(live->outcomes[i]).text, outcome_name(i));
            failed += live->outcomes[i];
        }
    }
    buffer_printf(line, "%.0f s", clock_to_seconds(elapsed_ns));
    if (load->duration_ns > 0) {
        buffer_printf(line, " of %.0f", clock_to_seconds(load->duration_ns));
    }
    buffer_printf(line, ", %s", units_count(ended).text);
    if (load->requests > 0) {
        buffer_printf(line, " of %s", units_count(shard_share(load->shard, load->requests)).text);
    }
    buffer_printf(line, " done, %s failed%s%s", units_count(failed).text, buffer_text(&causes),
                  failed > 0 ? ")" : "");
    buffer_free(&causes);
}

static void append_latency(struct buffer *line, const char *name, const struct histogram *earlier,
                           const struct histogram *current)
{
    struct histogram both = {0};
    histogram_merge(&both, earlier);
    histogram_merge(&both, current);
    if (both.count > 0) {
        buffer_printf(line, "%s%s p50 %s, p99 %s", line->length > 0 ? "; " : "", name,
                      units_duration(llround(histogram_percentile_ns(&both, 0.50))).text,
                      units_duration(llround(histogram_percentile_ns(&both, 0.99))).text);
    }
    histogram_free(&both);
}

static void append_recent(struct buffer *rates, struct buffer *latencies, const struct live *live,
                          int64_t now_ns)
{
    const struct live_window *earlier = &live->earlier;
    const struct live_window *current = &live->current;
    double span_s =
        clock_to_seconds(now_ns - (earlier->from_ns > 0 ? earlier->from_ns : current->from_ns));
    if (span_s >= 1) {
        buffer_printf(
            rates, "last %.0f s: %s req/s, %s output tokens/s", span_s,
            units_number((double)(earlier->ok + current->ok) / span_s).text,
            units_number((double)(earlier->output_tokens + current->output_tokens) / span_s).text);
        append_latency(latencies, "ttft", &earlier->ttft, &current->ttft);
        append_latency(latencies, "tpot", &earlier->tpot, &current->tpot);
    }
}

void live_show(struct live *live, const struct run_state *shared, bool is_down, int64_t now_ns)
{
    int64_t origin_ns = shared->origin_ns;
    if (live->current.from_ns == 0 && now_ns >= origin_ns) {
        live->current.from_ns = origin_ns;
    } else if (live->current.from_ns > 0 && now_ns >= live->current.from_ns + WINDOW_NS) {
        free_window(&live->earlier);
        live->earlier = live->current;
        live->current = (struct live_window){now_ns};
    }
    if (!console_progress_is_due()) {
        return;
    }
    struct run_totals totals = run_state_totals(shared);
    struct buffer lines[3] = {0};
    if (now_ns < origin_ns) {
        buffer_printf(lines, "warming up, %.0f s", clock_to_seconds(now_ns - shared->began_ns));
    } else {
        append_counts(lines, live, shared->load, now_ns - origin_ns);
        append_recent(&lines[1], &lines[2], live, now_ns);
    }
    buffer_printf(lines, ", %s open", units_count(totals.open).text);
    int64_t silence_s = (now_ns - MAX(totals.progress_ns, shared->began_ns)) / NS_PER_S;
    if (is_down || (totals.open > 0 && silence_s > 1)) {
        buffer_printf(lines, ", %s for %s s", is_down ? "down" : "no output",
                      units_count(silence_s).text);
    }
    const char *texts[] = {lines[0].data, lines[1].data, lines[2].data};
    console_progress_lines(texts, 1 + (size_t)(texts[1] != NULL) + (size_t)(texts[2] != NULL));
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        buffer_free(&lines[i]);
    }
}
