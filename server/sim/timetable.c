#include "server/sim/timetable.h"

struct timetable timetable_create(const struct sim_settings *settings)
{
    return (struct timetable){*settings, .next_start_ns = INT64_MAX};
}

static int64_t plan_time_ns(struct timetable *timetable, int64_t now_ns)
{
    if (timetable->plan_ns == 0) {
        timetable->plan_ns = now_ns;
    }
    return timetable->plan_ns;
}

bool timetable_may_start(struct timetable *timetable, struct start_times *times, int64_t now_ns)
{
    int64_t plan_ns = plan_time_ns(timetable, now_ns);
    int64_t lead_ns = timetable->settings.ttft_ns - timetable->settings.itl_ns;
    if (lead_ns <= 0) {
        return true;
    }
    if (times->start_ns == 0) {
        /* One that never had to queue is not charged for arriving in the middle of a step. */
        bool queued = times->arrived_ns <= timetable->last_plan_ns;
        times->start_ns = (queued ? plan_ns : times->arrived_ns) + lead_ns;
    }
    if (times->start_ns > plan_ns) {
        timetable->next_start_ns = MIN(timetable->next_start_ns, times->start_ns);
    }
    return times->start_ns <= plan_ns;
}

static void end_plan(struct timetable *timetable, int64_t now_ns)
{
    timetable->last_plan_ns = plan_time_ns(timetable, now_ns);
    timetable->plan_ns = 0;
    timetable->next_start_ns = INT64_MAX;
}

int64_t timetable_idle_until_ns(struct timetable *timetable, int64_t now_ns)
{
    int64_t until_ns = timetable->next_start_ns;
    end_plan(timetable, now_ns);
    return until_ns;
}

void timetable_begin_step(struct timetable *timetable, const struct step *step, int64_t now_ns)
{
    const struct sim_settings *settings = &timetable->settings;
    int64_t prompt_tokens = 0;
    bool decodes = false;
    for (int32_t index = 0; index < step->span_count; index++) {
        const struct span *span = &step->spans[index];
        prompt_tokens += MAX(0, MIN(span->length, span->prompt_length - span->position));
        decodes |= span->position >= span->prompt_length;
    }
    /* Counting from when the step before was due keeps the host's delays from adding up. */
    int64_t due_ns = decodes ? timetable->step_ended_ns + settings->itl_ns
                             : now_ns + MIN(settings->ttft_ns, settings->itl_ns);
    timetable->due_ns = due_ns + prompt_tokens * settings->prefill_token_ns +
                        (step->span_count - 1) * settings->decode_sequence_ns;
    end_plan(timetable, now_ns);
}

void timetable_end_step(struct timetable *timetable, int64_t now_ns)
{
    /* At most one step of lateness is made up: a burst of tokens would look like buffering. */
    timetable->step_ended_ns = MAX(timetable->due_ns, now_ns - timetable->settings.itl_ns);
    timetable->plan_ns = timetable->step_ended_ns;
}
