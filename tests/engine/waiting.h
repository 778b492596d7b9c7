/* Stands in for the HTTP loop. */
#ifndef WEIR_TESTS_WAITING_H
#define WEIR_TESTS_WAITING_H

#include "server/engine/engine.h"

/* Waits for the engine's wake, and runs the listeners. Fails the test if no wake comes. */
void dispatch_once(struct engine *engine);

void ignore_progress(void *context);
bool has_ended(const struct generation *generation);
const struct generation_progress *await_end(struct engine *engine,
                                            const struct generation *generation);

#endif
