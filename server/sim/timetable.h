/* When the simulator's steps end, and when its sequences may start. It reads no clock.
 *
 * All of the time to a first token but its last step is lead time, which holds a slot and delays
 * nobody else. So the simulator is a queue with max_running servers and a known service time. */
#ifndef WEIR_SIM_TIMETABLE_H
#define WEIR_SIM_TIMETABLE_H

#include "server/sim/sim.h"

struct timetable {
    struct sim_settings settings;
    int64_t due_ns;        /* of the step in flight */
    int64_t step_ended_ns; /* of the one before */
    int64_t plan_ns;       /* of the plan that is being made; 0 if the engine has been idle */
    int64_t last_plan_ns;
    int64_t next_start_ns; /* the earliest that this plan has passed over, or INT64_MAX */
};

struct timetable timetable_create(const struct sim_settings *settings);

/* As may_start and idle_until_ns in struct executor. */
bool timetable_may_start(struct timetable *timetable, struct start_times *times, int64_t now_ns);
int64_t timetable_idle_until_ns(struct timetable *timetable, int64_t now_ns);

/* The first sets `due_ns`. Call the second once that has come. */
void timetable_begin_step(struct timetable *timetable, const struct step *step, int64_t now_ns);
void timetable_end_step(struct timetable *timetable, int64_t now_ns);

#endif
