/* hang/ and overload/: every request comes to an end. */
#include "conformance/judges/judges.h"
#include "lib/base/units.h"

/* Schedulers keep a few percent of the cache free, so a full one never reads 100%. */
#define FULL_CACHE 0.9
/* The reader announces a small window and small segments. Linux then blocks the sender after 30 to
 * 80 kB, and a server may keep 64 kB more before it notices. */
#define UNBUFFERABLE_BYTES (256 * KIB)
/* Less than this, a busy machine may take to read what was buffered. */
#define MIN_HELD_BACK_NS (300 * NS_PER_MS)

static const char *name_failure(const struct record *record)
{
    return record_hung(record) ? "hung" : "failed";
}

void judge_batch_finished(struct judgement *judgement, const struct record *first, const char *what)
{
    const struct record *culprits[SYMPTOM_COUNT] = {0};
    int32_t counts[SYMPTOM_COUNT] = {0};
    const struct record *finisher = NULL;
    FOR_EACH_IN_BATCH (record, first) {
        enum symptom symptom = record_symptom(record);
        if (record_met_full_cache(record)) {
            verdict_give(judgement, VERDICT_WARN, symptom, record,
                         "one of %d %s was ended with an error, as when the KV cache is full",
                         batch_size(first), what);
        } else if (!record_finished(record) && counts[symptom]++ == 0) {
            culprits[symptom] = record;
        } else if (finisher == NULL && record_is_ok(record)) {
            finisher = record;
        }
    }
    for (size_t symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
        if (culprits[symptom] == NULL) {
            continue;
        }
        verdict_fail_by_outcome(judgement, culprits[symptom], "%d of %d %s %s", counts[symptom],
                                batch_size(first), what, name_failure(culprits[symptom]));
        if (finisher != NULL) {
            verdict_observe(judgement, "%s", record_describe(finisher).text);
        }
    }
}

void judge_lone_request(const struct history *history, struct judgement *judgement)
{
    const struct record *record = history_first(history, PURPOSE_SUBJECT);
    if (record != NULL && !record_finished(record)) {
        verdict_fail_by_outcome(judgement, record, "a lone %s %s",
                                record->ask.stream ? "stream" : "plain request",
                                name_failure(record));
    }
}

void judge_batches(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_BATCH (first, history) {
        if (first->ask.purpose == PURPOSE_SUBJECT) {
            judge_batch_finished(judgement, first, first->ask.label);
        }
    }
}

void judge_concurrent(const struct history *history, struct judgement *judgement)
{
    judge_batches(history, judgement);
    int32_t most = 0;
    FOR_EACH_BATCH (first, history) {
        most = MAX(most, batch_size(first));
    }
    int32_t served = history_served(history, PURPOSE_SUBJECT);
    if (served == 0) {
        verdict_inconclusive(judgement, "no simultaneous request was served");
    }
    verdict_pass(judgement, "up to %d at once all came to an end; %d of %d were served", most,
                 served, history_sent(history, PURPOSE_SUBJECT));
}

void judge_sequential(const struct history *history, struct judgement *judgement)
{
    int32_t sent = 0;
    int32_t finished = 0;
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose != PURPOSE_SUBJECT) {
            continue;
        }
        sent++;
        finished += !record_was_rejected(record);
        if (!record_finished(record)) {
            verdict_fail_by_outcome(judgement, record, "request %d in a row did not finish", sent);
        }
    }
    verdict_pass(judgement, "%d requests in a row finished", finished);
}

void judge_after_refusal(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose == PURPOSE_SUBJECT && record_hung(record)) {
            verdict_fail_by_outcome(judgement, record, "%s got no answer", record->ask.label);
        }
    }
    verdict_pass(judgement, "alive after %d bad requests", history_sent(history, PURPOSE_SUBJECT));
}

/* What was buffered comes at once. The server was waiting for us if the rest took over half as long
 * as a whole answer, and the stream as a whole, at the pace of its last quarter, lost three
 * quarters of the pause. */
static bool was_held_back(const struct record *reader)
{
    size_t count = reader->deltas.count;
    if (count == 0) {
        return false;
    }
    int64_t answer_ns = reader->cap * reader->history->traits->token_ns;
    int64_t first_ns = reader->deltas.items[0].time_ns;
    int64_t last_ns = reader->deltas.items[count - 1].time_ns;
    int64_t unhindered_ns = 4 * (last_ns - reader->deltas.items[count - 1 - count / 4].time_ns);
    return last_ns - reader->resumed_ns > MAX(answer_ns / 2, MIN_HELD_BACK_NS) &&
           last_ns - first_ns - unhindered_ns > (reader->resumed_ns - first_ns) / 4 * 3;
}

bool judge_backpressure(struct judgement *judgement, const struct record *reader)
{
    if (reader->resumed_ns == 0 && !record_was_served(reader)) {
        verdict_inconclusive(judgement, "there was no stream to read slowly: %s",
                             record_describe(reader).text);
        return false;
    }
    /* With HTTP/2, libcurl itself goes on reading. */
    bool overflowed =
        !reader->history->target->http2 && reader->facts->bytes > (int64_t)UNBUFFERABLE_BYTES;
    if (reader->resumed_ns != 0 && (overflowed || was_held_back(reader))) {
        return true;
    }
    verdict_inconclusive(judgement,
                         "no harm seen, but socket buffers could hold all %s that went unread; "
                         "--long-tokens sends more",
                         units_bytes((uint64_t)reader->facts->bytes).text);
    return false;
}

/* Only the last bystander was sent once the buffers could have filled. */
void judge_slow_reader(const struct history *history, struct judgement *judgement)
{
    const struct record *reader = history_last(history, PURPOSE_SUBJECT);
    const struct record *bystander = history_last(history, PURPOSE_BYSTANDER);
    if (reader == NULL || bystander == NULL) {
        verdict_inconclusive(judgement, "no stream ran beside one that was not read");
        return;
    }
    int64_t began_ns = bystander->facts->first_content_ns != 0 ? bystander->facts->first_content_ns
                                                               : bystander->status->ended_ns;
    if (reader->resumed_ns != 0 && began_ns > reader->resumed_ns) {
        /* With one slot, waiting for a stream that is unfinished is only queueing. */
        verdict_warn(judgement, bystander, "a client that was not reading kept the only slot");
    } else if (record_hung(bystander)) {
        verdict_fail_by_outcome(judgement, bystander,
                                "a stream hung while another client was not reading");
    } else if (judge_backpressure(judgement, reader) && !record_was_served(bystander)) {
        verdict_inconclusive(judgement, "no stream was served beside the unread one: %s",
                             record_describe(bystander).text);
    }
    verdict_pass(judgement, "other streams went on while one was not read");
}

static bool gave_way(const struct record *record)
{
    return record->ask.purpose == PURPOSE_SUBJECT && !record_finished(record) &&
           !record_was_refused(record);
}

/* A limit on requests or on their rate rejects them with the cache far from full, so that shows
 * nothing. */
bool shows_kv_pressure(const struct history *history)
{
    bool shown = history->peak_kv_usage >= FULL_CACHE;
    FOR_EACH_RECORD (record, history) {
        shown |= gave_way(record);
    }
    return shown;
}

/* A server may end requests with a readable error when its cache is full, as llama.cpp does. */
static void judge_long_requests(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_RECORD (record, history) {
        if (!gave_way(record)) {
            continue;
        }
        if (record_hung(record)) {
            verdict_fail_by_outcome(judgement, record,
                                    record->had_company
                                        ? "a request hung among long ones that press on the cache"
                                        : "a long request hung");
        } else if (record_has_readable_error(record)) {
            verdict_give(judgement, VERDICT_WARN, record_symptom(record), record,
                         "a long request was ended with an error instead of waiting");
        } else {
            verdict_fail_by_outcome(judgement, record,
                                    "a long request was cut off with no readable error");
        }
    }
}

void judge_kv_pressure(const struct history *history, struct judgement *judgement)
{
    judge_long_requests(history, judgement);
    int64_t most_tokens = 0;
    FOR_EACH_BATCH (first, history) {
        int64_t tokens = 0;
        FOR_EACH_IN_BATCH (record, first) {
            bool counts = record->ask.purpose == PURPOSE_SUBJECT && record_is_ok(record);
            tokens += counts ? record->ask.filler_words + record_tokens(record) : 0;
        }
        most_tokens = MAX(most_tokens, tokens);
    }
    if (!shows_kv_pressure(history)) {
        verdict_inconclusive(judgement,
                             "%s tokens in one wave were served, with no sign of a full cache; "
                             "--long-tokens asks for more",
                             units_count(most_tokens).text);
    }
    verdict_pass(judgement, "with the cache full, every request finished or was refused");
}

void judge_uncapped(const struct history *history, struct judgement *judgement)
{
    const struct record *record = history_last(history, PURPOSE_SUBJECT);
    judge_long_requests(history, judgement);
    if (record == NULL) {
        return;
    }
    if (record_was_refused(record)) {
        verdict_skip(judgement, "the target refuses such a request: %s", record->status->cause);
    } else if (record->facts->content_chunks == 0) {
        verdict_inconclusive(judgement, "no answer began: %s", record_describe(record).text);
    }
    verdict_pass(judgement, "it %s after %d tokens",
                 record->facts->finished ? "ended" : "was still advancing", record_tokens(record));
}

void judge_burst(const struct history *history, struct judgement *judgement)
{
    const struct record *burst = NULL;
    judge_batches(history, judgement);
    FOR_EACH_BATCH (first, history) {
        burst = first->ask.purpose == PURPOSE_SUBJECT ? first : burst;
    }
    if (batch_served(burst) == 0) {
        verdict_inconclusive(judgement, "no request of the burst was served");
        return;
    }
    int32_t rejected = 0;
    FOR_EACH_IN_BATCH (record, burst) {
        rejected += record_was_rejected(record);
    }
    const struct concurrency *concurrency = &history->traits->concurrency;
    char *advancing =
        concurrency->fill_ns > 0
            ? text_format("; %s%d advance at once", concurrency->is_limit ? "" : "at least ",
                          concurrency->streams)
            : text_copy("");
    verdict_pass(judgement, "of %d at once, %d served and %d refused%s; %.1fx the serial rate",
                 batch_size(burst), batch_served(burst), rejected, advancing, batch_gain(burst));
    free(advancing);
}
