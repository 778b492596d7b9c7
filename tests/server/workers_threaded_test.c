/* The order in which workers take tasks. */
#include "server/api/workers.h"
#include "tests/support/testing.h"

#include <semaphore.h>

struct gated_task {
    struct task task;
    sem_t started;
    sem_t may_end;
    bool done;
};

static void run(void *context)
{
    struct gated_task *gated = context;
    sem_post(&gated->started);
    sem_wait(&gated->may_end);
}

static void note_done(void *context)
{
    ((struct gated_task *)context)->done = true;
}

static void submit(struct workers *workers, struct gated_task *gated, bool is_long)
{
    *gated = (struct gated_task){{run, note_done, gated, is_long}};
    sem_init(&gated->started, 0, 0);
    sem_init(&gated->may_end, 0, 0);
    workers_submit(workers, &gated->task);
}

TEST(a_short_task_passes_long_ones_and_a_withdrawn_one_never_runs)
{
    struct error error;
    struct event_base *base = event_base_new();
    struct workers *workers = workers_create(base, &error);
    struct gated_task tasks[5];
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        submit(workers, &tasks[i], i < 4);
    }
    sem_wait(&tasks[4].started);
    assert_false(workers_withdraw(workers, &tasks[1].task));
    assert_true(workers_withdraw(workers, &tasks[2].task));
    sem_post(&tasks[0].may_end);
    sem_wait(&tasks[3].started);
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        sem_post(&tasks[i].may_end);
    }
    workers_destroy(workers);
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        assert_int_equal(tasks[i].done, i != 2);
    }
    assert_int_not_equal(sem_trywait(&tasks[2].started), 0);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_task_passes_long_ones_and_a_withdrawn_one_never_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
