/* What the files behind workload.h share. */
#ifndef WEIR_WORKLOAD_WORKLOAD_STATE_H
#define WEIR_WORKLOAD_WORKLOAD_STATE_H

#include "bench/workload/dataset.h"
#include "bench/workload/filler.h"
#include "bench/workload/workload.h"

struct workload {
    struct workload_settings settings; /* with the defaults filled in */
    struct dataset dataset;            /* has no rows for synthetic prompts */
    struct filler filler;
    int32_t template_tokens; /* what the server adds to a prompt of filler */
    int32_t default_model;   /* for rows that name none */
    int32_t max_context;     /* at which a normal or lognormal length is cut; or 0 */
    bool forbids_calls;      /* the target takes tools only if it need not look for calls */
};

/* NULL for synthetic prompts. */
const struct dataset_row *workload_row(const struct workload *workload, int64_t item);

/* A turn of an item, with the lengths that the settings give it. */
struct dataset_turn workload_turn(const struct workload *workload, int64_t item, int32_t turn);

#endif
