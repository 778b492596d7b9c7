/* The harness's one memory budget. Whatever grows with a server's replies, a dataset or the length
 * of a run asks here first. The process's real size is measured, so nothing is ever given back. Any
 * thread may ask. */
#ifndef WEIR_CLIENT_BUDGET_H
#define WEIR_CLIENT_BUDGET_H

#include "lib/base/json.h"

/* Whether the process may grow by `bytes`. It is cheap enough to ask for every read. */
bool budget_admit(size_t bytes);

/* How much it may still grow. */
size_t budget_room(void);

/* Says what the budget is and how to raise it, and returns false. */
bool budget_refuse(struct error *error);

/* json_parse, for text of any size: a tree can take forty times the memory of its text. */
cJSON *budget_parse_json(const char *bytes, size_t length, bool *over_budget, struct error *error);

#endif
