/* The usual asks, sized from the target's speed. */
#ifndef WEIR_CONFORMANCE_PROBES_ASKS_H
#define WEIR_CONFORMANCE_PROBES_ASKS_H

#include "conformance/probes/probe.h"

/* How many tokens the target makes in `duration_ns`, within bounds. */
int32_t tokens_in(const struct check_context *check, int64_t duration_ns, int32_t least,
                  int32_t most);

/* One token. */
struct ask tiny_answer(bool stream);

/* Long enough to show order, and cheap enough to ask for often. */
struct ask short_answer(const struct check_context *check, int32_t topic, bool stream);

/* That many tokens, as far as the target allows. */
struct ask answer_of(const struct check_context *check, int32_t tokens, bool stream);

/* Lasts about `duration_ns`, if the target can be made to go on for that long. */
struct ask long_answer(const struct check_context *check, int64_t duration_ns, bool stream);

struct ask bad_request(enum flaw flaw, bool stream);

/* Over the target's limit. With no known limit, as long as it could read quickly if it takes it
 * after all; it has no filler when that would be too short to be over any limit. */
struct ask oversize_request(struct check_context *check, bool stream);

struct ask with_purpose(struct ask ask, enum purpose purpose);

/* As `dialect` of an ask: NULL if the target's own API is that route's. */
const struct dialect *embeddings_route(const struct check_context *check);

/* Whether the request may have been refused for its cap. If so, later caps are lower. */
bool lower_refused_cap(struct check_context *check, const struct record *record);

#endif
