/* Failures and legal oddities that the server can act out. They are the outlets' filter, so the API
 * and the engine know nothing of them. All of it belongs to the HTTP loop. */
#ifndef WEIR_FAULTS_FAULTS_H
#define WEIR_FAULTS_FAULTS_H

#include "server/outlet/filter.h"

#include <stdio.h>

enum fault_family {
    FAMILY_FAULTS,
    FAMILY_ODDITIES,
};

/* One line for each. It starts with the name, and ends with the APIs in which that has a meaning,
 * as in " apis=chat,triton". */
void faults_list(enum fault_family family, FILE *stream);

struct faults;
struct faults *faults_create(void);
void faults_destroy(struct faults *faults); /* every outlet must have ended */

/* `text` is NAME[:key=value,...]. */
bool faults_add(struct faults *faults, enum fault_family family, const char *text,
                struct error *error);

/* Lets a request name one more in its X-Weir-Fault header. */
void faults_allow_header(struct faults *faults);

/* The filter for every outlet, or NULL if there is nothing to act out. */
struct outlet_filter *faults_start(struct faults *faults, struct event_base *base,
                                   const struct engine_gauges *gauges);

#endif
