/* Where a body is read: on the loop if that proves to be quick, and else on a worker. */
#include "server/api/job.h"

/* Reading this much usually takes well under a millisecond. A template can make far more of it, so
 * on the loop it may also take only so much memory, and as many steps. */
#define MAX_BYTES_ON_LOOP (8 * KIB)
#define MAX_MEMORY_ON_LOOP (256 * KIB)
/* From here on a body takes a worker for tens of milliseconds or more. */
#define LONG_TASK_BYTES (512 * KIB)

static void read_body(void *context)
{
    struct job *job = context;
    job->quota.refusal = QUOTA_GRANTED;
    job->valid = request_read(job->endpoint->read, &job->api->model, &job->body, &job->quota,
                              &job->request, &job->problem);
}

static void after_reading(struct job *job)
{
    if (!job->valid && job->quota.refusal != QUOTA_GRANTED) {
        job_explain_refusal(job);
    }
    job_answer(job);
}

static void on_read_by_worker(void *context)
{
    struct job *job = context;
    job->with_worker = false;
    if (job->outlet != NULL) {
        after_reading(job);
    } else {
        job_destroy(job);
    }
}

/* False, with nothing done, when it is not quick. */
static bool read_on_loop(struct job *job)
{
    size_t held = job->quota.held;
    size_t limit = job->quota.limit;
    job->quota.limit = MIN(limit, MAX_MEMORY_ON_LOOP);
    read_body(job);
    job->quota.limit = limit;
    if (job->quota.refusal != QUOTA_TOO_LARGE) {
        return true;
    }
    request_free(&job->request);
    job->request = (struct request){0};
    quota_set(&job->quota, held);
    return false;
}

void job_read(struct job *job)
{
    bool is_small = job->body.length <= MAX_BYTES_ON_LOOP;
    quota_set(&job->quota, 0);
    if (!quota_take(&job->quota, sizeof *job + job->body.length) ||
        (is_small && read_on_loop(job))) {
        after_reading(job);
        return;
    }
    job->with_worker = true;
    job->reading = (struct task){read_body, on_read_by_worker, job,
                                 .is_long = job->body.length >= LONG_TASK_BYTES};
    workers_submit(job->api->workers, &job->reading);
}

bool job_stop_reading(struct job *job)
{
    if (!job->with_worker || workers_withdraw(job->api->workers, &job->reading)) {
        return true;
    }
    job->quota.limit = 0; /* the worker gives up when it next needs memory */
    return false;
}
