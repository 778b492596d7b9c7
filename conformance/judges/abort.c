/* disconnect/: the work for a client that left stops, and its slot comes back. */
#include "conformance/judges/judges.h"
#include "lib/base/units.h"

enum {
    /* Filling more, a few at a time, takes so long that the first answers end meanwhile. */
    MAX_FILLABLE_SLOTS = 72
};

bool can_fill_slots(const struct traits *traits)
{
    return traits->concurrency.is_limit && traits->concurrency.streams <= MAX_FILLABLE_SLOTS;
}

/* A quick count can fall short by chance, so a loss is proven by a stream that has to wait while
 * fewer than before are running. A rate limit or a starved server keeps streams out too, but
 * neither stops a second count at just the same number. */
static void judge_slot_count(const struct history *history, struct judgement *judgement)
{
    const struct concurrency *before = &history->traits->concurrency;
    const struct slot_count *count = history->slot_counts.items;
    bool recurs = history->slot_counts.count > 1 && count[1].blocked != NULL &&
                  !count[1].got_in_late && count[1].running == count->running &&
                  (count->running > 0 || count->rejected == NULL);
    if (recurs && !before->had_failures) {
        verdict_fail(judgement, count->blocked,
                     "%d streams advanced at once before the drops, and only %d after",
                     before->streams, count->running);
        verdict_observe(judgement, "%d requests were dropped in this check",
                        history_dropped(history));
    } else if (count->blocked != NULL && count->rejected != NULL) {
        verdict_inconclusive(judgement, "slots cannot be counted under a rate limit: %s",
                             count->rejected->status->cause);
    } else if (count->running < before->streams) {
        verdict_inconclusive(judgement,
                             "the target's streams are too short or unsteady to count its slots");
    }
}

void judge_capacity(const struct history *history, struct judgement *judgement)
{
    const struct concurrency *before = &history->traits->concurrency;
    if (history->traits->buffers) {
        verdict_inconclusive(judgement,
                             "the target lived, but streams that are buffered cannot be counted");
    } else if (before->fill_ns == 0) {
        verdict_inconclusive(judgement,
                             "no stream was seen to advance, so slots cannot be counted");
    } else if (history_dropped(history) == 0) {
        verdict_inconclusive(judgement, "every request ended before it could be dropped");
    } else if (history->slot_counts.count > 0) {
        judge_slot_count(history, judgement);
    }
    if (!before->is_limit && !history->gauges_idle) {
        verdict_inconclusive(judgement,
                             "no loss in %d streams at once, but the target may have had more "
                             "slots; --max-streams opens more",
                             before->streams);
    }
    verdict_pass(judgement, "%d streams advance at once, before and after %d drops",
                 before->streams, history_dropped(history));
}

/* Within the grace, and in under half the time that the answers had left, so that it was not their
 * own end. */
bool release_was_prompt(const struct release *release)
{
    return release->rate_limited == NULL && release->waited_ns >= 0 &&
           release->waited_ns <= release->grace_ns && 2 * release->waited_ns < release->left_ns;
}

/* Past the grace, and for over two thirds of the time that the answers had left. That was timed
 * alone, and varies. */
static bool ran_on(const struct release *release)
{
    return release->waited_ns > release->grace_ns && release->left_ns > release->grace_ns &&
           3 * release->waited_ns > 2 * release->left_ns;
}

static void judge_release(struct judgement *judgement, const struct release *release,
                          enum verdict grade, const char *what)
{
    if (release_was_prompt(release)) {
        return;
    }
    if (release->rate_limited != NULL) {
        verdict_inconclusive(judgement,
                             "the return of slots cannot be timed under a rate limit: %s",
                             release->rate_limited->status->cause);
    } else if (release->leaver == NULL) {
        verdict_inconclusive(judgement, "every request ended before it could be dropped");
    } else if (ran_on(release)) {
        verdict_give(judgement, grade, SYMPTOM_OWN, release->leaver,
                     "the work went on for %s after %s", units_duration(release->waited_ns).text,
                     what);
        verdict_observe(judgement, "only then %s; left to run, the answer had about %s to go",
                        release->by_gauges ? "the gauges were back at idle"
                                           : "every slot was free again",
                        units_duration(release->left_ns).text);
    } else if (release->waited_ns < 0) {
        verdict_give(judgement, release->by_gauges ? grade : VERDICT_INCONCLUSIVE, SYMPTOM_OWN,
                     release->leaver, "the target was never seen free again after %s", what);
    } else {
        verdict_inconclusive(judgement, "answers end too soon to tell an abort from their own end");
    }
}

/* Returns how many dropped requests are known to have stopped. */
static int32_t judge_releases(const struct history *history, struct judgement *judgement,
                              enum verdict grade, const char *what)
{
    if (history->traits->long_answer.duration_ns == 0) {
        verdict_inconclusive(judgement,
                             "no long answer finished, to time the dropped ones against");
    } else if (history->releases.count == 0 && history_sent(history, PURPOSE_SUBJECT) == 0) {
        verdict_inconclusive(judgement, "the target has no gauges that follow its load, and could "
                                        "not be filled; --max-streams opens more");
    }
    int32_t stopped = 0;
    for (size_t index = 0; index < history->releases.count; index++) {
        const struct release *release = &history->releases.items[index];
        judge_release(judgement, release, grade, what);
        stopped += release_was_prompt(release) ? release->dropped : 0;
    }
    return stopped;
}

static void judge_running(const struct history *history, struct judgement *judgement,
                          enum verdict grade, const char *what)
{
    int32_t stopped = judge_releases(history, judgement, grade, what);
    int64_t slowest_ns = 0;
    for (size_t index = 0; index < history->releases.count; index++) {
        slowest_ns = MAX(slowest_ns, history->releases.items[index].waited_ns);
    }
    if (stopped == 0) {
        verdict_inconclusive(judgement, "no request could be dropped while it ran");
        return;
    }
    verdict_pass(judgement, "%d dropped requests stopped within %s, by %s", stopped,
                 units_duration(slowest_ns).text,
                 history->releases.items[0].by_gauges ? "the gauges" : "the return of capacity");
}

void judge_abort_streamed(const struct history *history, struct judgement *judgement)
{
    judge_running(history, judgement, VERDICT_FAIL, "a streaming client left");
}

/* Many frameworks cannot see this client leave, so it only warns. */
void judge_abort_plain(const struct history *history, struct judgement *judgement)
{
    judge_running(history, judgement, VERDICT_WARN, "the client of a plain request left");
}

void judge_abort_queued(const struct history *history, struct judgement *judgement)
{
    if (!can_fill_slots(history->traits)) {
        verdict_inconclusive(judgement,
                             "the target could not be made to queue; --max-streams opens more");
        return;
    }
    int32_t queued = judge_releases(history, judgement, VERDICT_WARN, "a queued client left");
    const struct record *leaver = history_last(history, PURPOSE_SUBJECT);
    if (history->releases.count == 0 && leaver != NULL && record_was_rejected(leaver)) {
        verdict_skip(judgement, "the target refuses requests beyond its %d slots, and queues none",
                     history->traits->concurrency.streams);
    } else if (queued == 0) {
        verdict_inconclusive(judgement, "slots came free before any request was seen to queue");
    }
    verdict_pass(judgement, "%d request%s left the queue, and none was served", queued,
                 text_plural((size_t)queued));
}
