/* Asks whether a target still answers at all, with a one-token request on a new connection. */
#ifndef WEIR_BENCH_LIVENESS_H
#define WEIR_BENCH_LIVENESS_H

#include "bench/load/stage.h"
#include "lib/client/transport/client.h"

/* Writes the request's body to `body`, which must outlive the call. */
struct call_request liveness_request(const struct load *load, size_t target, struct buffer *body);

/* What the ended call shows: HALT_WEDGED, HALT_DEAD, or HALT_NONE after any answer. */
enum halt liveness_verdict(const struct call *call);

/* Asks again and again until the target gives a whole answer, for as long as one request may take.
 */
bool liveness_await(const struct load *load, size_t target);

#endif
