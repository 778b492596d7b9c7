#include "tests/engine/waiting.h"

#include "tests/support/testing.h"

#include <poll.h>

enum {
    PATIENCE_MS = 60000
};

void dispatch_once(struct engine *engine)
{
    struct pollfd wake = {.fd = engine_wake_descriptor(engine), .events = POLLIN};
    assert_int_equal(poll(&wake, 1, PATIENCE_MS), 1);
    engine_dispatch(engine);
}

void ignore_progress(void *context UNUSED)
{
}

bool has_ended(const struct generation *generation)
{
    return generation_progress(generation)->state > GENERATION_RUNNING;
}

const struct generation_progress *await_end(struct engine *engine,
                                            const struct generation *generation)
{
    while (!has_ended(generation)) {
        dispatch_once(engine);
    }
    return generation_progress(generation);
}
