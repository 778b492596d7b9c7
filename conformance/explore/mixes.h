/* Outlines that put values together, in one request and in neighbours. Each `number` has other
 * topics. */
#ifndef WEIR_CONFORMANCE_EXPLORE_MIXES_H
#define WEIR_CONFORMANCE_EXPLORE_MIXES_H

#include "conformance/explore/stock.h"

/* A few unlike questions with their twins, a witness among them, and a canary. */
struct outline mix_draw(struct stock *stock, int32_t number);

/* A value that changes the answer has no reference, and what a neighbour does to it shows in both
 * twins alike. So it is asked alone first, and then beside others of its row. No callers if every
 * common value that was taken has been. */
struct outline mix_draw_rivals(struct stock *stock);

/* What a cache makes of a prompt that it has in part, it goes on making of it. So that is compared
 * with a request that keeps out of the cache. No callers if every such prompt that was taken has
 * been. */
struct outline mix_draw_uncached(struct stock *stock);

#endif
