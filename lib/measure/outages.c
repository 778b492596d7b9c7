#include "lib/measure/outages.h"

#include "lib/base/clock.h"
#include "lib/base/http_status.h"

#include <math.h>

/* The streams that one crash breaks are not all seen to break at the same instant. */
#define SAME_CRASH_NS (100 * NS_PER_MS)
/* A first token is as quick as before within this factor of the earlier mean, plus the margin. Both
 * allow for the spread of a healthy server. */
#define RECOVERED_FACTOR 2.0
#define RECOVERED_MARGIN_MS 50.0

enum {
    /* Unless one could not even connect, fewer failures in a row may be chance. */
    MIN_FAILURES = 3,
    QUICK_REQUESTS_FOR_RECOVERY = 5,
};

/* Requests that started one after another, and all failed. */
struct streak {
    int64_t signs; /* of an outage */
    int64_t from_ns;
    int64_t to_ns;
};

/* The requests to one URL, taken in the order in which they started. */
struct scan {
    struct outages *outages;
    size_t first_outage;
    int16_t url;
    struct streak streak;
    int64_t served_until_ns; /* 0 until a request was ok */
    struct sample ttft_ms;   /* before the first outage */
    int64_t quick_in_a_row;
    int64_t quick_since_ns;
};

bool request_shows_outage(const struct request_record *record)
{
    return (record->flags & (REQUEST_CLIENT_FAULT | REQUEST_OTHERS_ADVANCED)) == 0 &&
           (record->outcome == OUTCOME_CONNECTION_ERROR || record->outcome == OUTCOME_HANG ||
            (record->http_status >= HTTP_STATUS_BAD_GATEWAY &&
             record->http_status <= HTTP_STATUS_GATEWAY_TIMEOUT));
}

static int64_t first_output_ns(const struct request_record *record)
{
    return record->first_token_ns >= 0 ? record->first_token_ns : record->end_ns;
}

static void take_failure(struct scan *scan, const struct request_record *record)
{
    struct streak *streak = &scan->streak;
    int64_t broke_ns = record->outcome != OUTCOME_HANG
                           ? record->end_ns
                           : MAX(record->start_ns, record->last_token_ns);
    streak->from_ns = streak->to_ns > 0 ? MIN(streak->from_ns, broke_ns) : broke_ns;
    streak->to_ns = MAX(streak->to_ns, record->end_ns);
    if (request_shows_outage(record)) {
        streak->signs += record->sent_ns == -1 ? MIN_FAILURES : 1;
    }
}

/* A server that turns requests away while it still serves others is only full. */
static void end_streak(struct scan *scan, int64_t back_ns)
{
    bool was_ever_up = scan->served_until_ns > 0 || back_ns != OUTAGE_NEVER;
    if (scan->streak.signs >= MIN_FAILURES && scan->streak.to_ns > scan->served_until_ns &&
        was_ever_up) {
        *ARRAY_ADD(scan->outages) = (struct outage){
            scan->url, scan->streak.from_ns, MAX(back_ns, scan->streak.from_ns), OUTAGE_NEVER};
        scan->quick_in_a_row = 0;
    }
    scan->streak = (struct streak){0};
}

/* An outage that another follows before it is over ends with that one. */
static void mark_recovered(struct scan *scan)
{
    for (size_t i = scan->outages->count;
         i > scan->first_outage && scan->outages->items[i - 1].recovered_ns == OUTAGE_NEVER; i--) {
        struct outage *outage = &scan->outages->items[i - 1];
        outage->recovered_ns = MAX(scan->quick_since_ns, outage->back_ns);
    }
}

static void take_success(struct scan *scan, const struct request_record *record)
{
    end_streak(scan, first_output_ns(record));
    scan->served_until_ns = MAX(scan->served_until_ns, record->end_ns);
    double ttft_ms = clock_to_ms(first_output_ns(record) - record->start_ns);
    if (scan->outages->count == scan->first_outage) {
        sample_add(&scan->ttft_ms, ttft_ms);
    } else if (scan->ttft_ms.count > 0 &&
               ttft_ms > RECOVERED_FACTOR * scan->ttft_ms.mean + RECOVERED_MARGIN_MS) {
        scan->quick_in_a_row = 0;
    } else if (scan->quick_in_a_row++ == 0) {
        scan->quick_since_ns = first_output_ns(record);
    } else if (scan->quick_in_a_row == QUICK_REQUESTS_FOR_RECOVERY) {
        mark_recovered(scan);
    }
}

/* Also those that were open when it began, between others that ended in time. */
static void count_lost(const struct bench_run *run, const struct scan *scan)
{
    struct outage *items = scan->outages->items;
    size_t next = scan->first_outage;
    for (size_t i = 0; i < run->records.count && next < scan->outages->count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        if (record->url != scan->url || !outcome_is_failure(record->outcome)) {
            continue;
        }
        while (next < scan->outages->count && items[next].back_ns < record->start_ns) {
            next++;
        }
        if (next < scan->outages->count && record->end_ns >= items[next].from_ns - SAME_CRASH_NS) {
            items[next].requests_lost++;
        }
    }
}

static void scan_url(const struct bench_run *run, int16_t url, struct outages *outages)
{
    struct scan scan = {outages, outages->count, url};
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        if (record->url == url && record->outcome == OUTCOME_OK) {
            take_success(&scan, record);
        } else if (record->url == url && outcome_is_failure(record->outcome)) {
            take_failure(&scan, record);
        }
    }
    /* The run may end before enough requests have come. */
    if (scan.quick_in_a_row > 0) {
        mark_recovered(&scan);
    }
    end_streak(&scan, OUTAGE_NEVER);
    count_lost(run, &scan);
}

struct outages outages_find(const struct bench_run *run)
{
    size_t url_count = MAX(run->names[BY_URL].count, 1);
    bool *is_suspect = MEMORY_NEW(bool, url_count);
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        is_suspect[record->url] |= request_shows_outage(record);
    }
    struct outages outages = {0};
    for (size_t url = 0; url < url_count; url++) {
        if (is_suspect[url]) {
            scan_url(run, (int16_t)url, &outages);
        }
    }
    free(is_suspect);
    return outages;
}

double outage_seconds(const struct outage *outage, int64_t until_ns)
{
    return until_ns == OUTAGE_NEVER ? INFINITY : clock_to_seconds(until_ns - outage->from_ns);
}
