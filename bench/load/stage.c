#include "bench/load/stage.h"

#include "lib/base/clock.h"

struct stage *stage_create(const struct load *load, int32_t worker_count)
{
    struct stage *stage = MEMORY_NEW(struct stage, 1);
    stage->load = load;
    stage->worker_count = worker_count;
    stage->pulses = MEMORY_NEW(struct pulse, (size_t)worker_count);
    pthread_mutex_init(&stage->lock, NULL);
    stage->schedule = schedule_begin(load);
    stage->supply = supply_create(load);
    stage->dry_ns = SCHEDULE_NOT_YET;
    return stage;
}

void stage_destroy(struct stage *stage)
{
    supply_destroy(stage->supply);
    pthread_mutex_destroy(&stage->lock);
    free(stage->pulses);
    free(stage->halt_cause);
    free(stage);
}

static int64_t on_clock(const struct stage *stage, int64_t offset_ns)
{
    return offset_ns == SCHEDULE_NOT_YET ? SCHEDULE_NOT_YET : stage->began_ns + offset_ns;
}

static void publish_times(struct stage *stage)
{
    stage->origin_ns = on_clock(stage, stage->schedule.origin_ns);
    stage->deadline_ns = on_clock(stage, schedule_deadline_ns(&stage->schedule));
}

void stage_open(struct stage *stage, int64_t began_ns)
{
    stage->began_ns = began_ns;
    publish_times(stage);
}

static bool next_slot(struct stage *stage, int64_t now_ns, struct slot *slot)
{
    if (!schedule_next(&stage->schedule, now_ns - stage->began_ns, slot)) {
        return false;
    }
    publish_times(stage);
    slot->at_ns += stage->began_ns;
    if (stage->load->concurrency > 0 && now_ns >= stage->deadline_ns) {
        stage->backlog_ns = stage->deadline_ns - slot->at_ns;
        return false;
    }
    return true;
}

bool stage_take(struct stage *stage, struct slot *slot, struct script *script)
{
    pthread_mutex_lock(&stage->lock);
    int64_t now_ns = clock_now_ns();
    bool taken = stage->dry_ns == SCHEDULE_NOT_YET && next_slot(stage, now_ns, slot);
    if (taken) {
        *script = supply_take(stage->supply);
    } else {
        stage->dry_ns = MIN(stage->dry_ns, now_ns);
    }
    pthread_mutex_unlock(&stage->lock);
    return taken;
}

void stage_halt(struct stage *stage, enum halt halt, const char *cause)
{
    pthread_mutex_lock(&stage->lock);
    if (stage->halt == HALT_NONE) {
        int64_t now_ns = clock_now_ns();
        /* A run that ends in its warm-up has only that to show. */
        if (stage->origin_ns > now_ns) {
            stage->origin_ns = stage->began_ns;
        }
        stage->dry_ns = MIN(stage->dry_ns, now_ns);
        stage->halt_cause = text_copy(cause);
        stage->halt = halt;
    }
    pthread_mutex_unlock(&stage->lock);
}

struct vitals stage_vitals(const struct stage *stage)
{
    struct vitals vitals = {.finished = true};
    for (int32_t i = 0; i < stage->worker_count; i++) {
        const struct pulse *pulse = &stage->pulses[i];
        vitals.finished &= pulse->finished;
        int64_t progress_ns = pulse->progress_ns;
        int64_t trouble_ns = pulse->trouble_ns;
        vitals.progress_ns = MAX(vitals.progress_ns, progress_ns);
        if (trouble_ns > vitals.trouble_ns) {
            vitals.trouble_ns = trouble_ns;
            vitals.trouble_target = pulse->trouble_target;
        }
        vitals.open += pulse->open;
        vitals.ended += pulse->ended;
        vitals.failed += pulse->failed;
        vitals.refused += pulse->refused;
        vitals.served += pulse->served;
        vitals.hung += pulse->hung;
    }
    return vitals;
}
