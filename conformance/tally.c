#include "conformance/tally.h"

#include "conformance/load.h"
#include "conformance/waiting.h"

#include <math.h>

void tally_add(struct check_context *check, struct tally *tally, struct reference *reference,
               const struct probe *probe)
{
    tally->sent++;
    if (reference_compare(reference, probe).kind != DIFFERENCE_NONE) {
        reference_confirm(check, reference);
    }
    if (!reference->steady) {
        tally->lacking = reference;
        return;
    }
    if (!probe_is_ok(probe)) {
        tally->unserved = probe_story(probe);
        return;
    }
    tally->compared++;
    enum difference_kind kind = reference_compare(reference, probe).kind;
    if (kind == DIFFERENCE_NONE) {
        return;
    }
    struct departure *departure = difference_is_structural(kind) ? &tally->structural
                                  : kind == DIFFERENCE_CHANGED   ? &tally->changed
                                                                 : &tally->characters;
    if (departure->count == 0) {
        *departure = (struct departure){.probe = probe, .reference = reference, .kind = kind};
    }
    departure->count++;
    departure->topics |= 1U << probe->ask.topic;
}

void tally_round(struct check_context *check, struct tally *tally, enum sampling sampling,
                 bool stream, int32_t count)
{
    int32_t topics = reference_topics(check);
    int32_t first = tally->sent;
    for (int32_t index = 0; index < count; index++) {
        reference_for(check, sampling, (first + index) % topics);
    }
    int64_t began_ns = clock_now_ns();
    struct batch batch = batch_begin(check);
    for (int32_t index = 0; index < count; index++) {
        batch_add(&batch,
                  reference_ask(reference_for(check, sampling, (first + index) % topics), stream));
    }
    wait_for_all(check);
    tally->most_together = MAX(tally->most_together, batch_served(&batch));
    tally->gain = fmax(tally->gain, load_gain(&batch, clock_now_ns() - began_ns));
    for (size_t index = 0; index < batch.count; index++) {
        const struct probe *probe = batch_at(&batch, index);
        tally_add(check, tally, reference_for(check, sampling, probe->ask.topic), probe);
    }
}

bool tally_expect_evidence(struct check_context *check, const struct tally *tally)
{
    if (tally->compared > 0) {
        return true;
    }
    if (tally->lacking == NULL) {
        check_unsure(check, "no answer came to compare: %s", tally->unserved.text);
    } else if (tally->lacking->varies) {
        check_unsure(check, "plain answers to one prompt differ even when asked for alone, so "
                            "there is nothing to compare with");
    } else {
        check_unsure(check, "no plain answer came to compare with: %s",
                     tally->lacking->failure.text);
    }
    return false;
}

int departure_topics(const struct departure *departure)
{
    return __builtin_popcount(departure->topics);
}

void tally_report(struct check_context *check, enum verdict verdict, const struct tally *tally,
                  const struct departure *departure, const char *what)
{
    check_report(check, verdict, departure->probe, "%d of %d %s %s", departure->count,
                 tally->compared, what, difference_verb(departure->kind));
    reference_observe(check, departure->reference, departure->probe);
}
