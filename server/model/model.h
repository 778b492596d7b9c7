/* The executor that runs real weights. */
#ifndef WEIR_MODEL_MODEL_H
#define WEIR_MODEL_MODEL_H

#include "kernels/backend.h"
#include "server/engine/executor.h"

/* A number left at 0 takes the default for the device. */
struct model_settings {
    const char *folder;
    bool random_weights;
    const struct backend_operations *backend;
    int32_t gpu;
    int32_t replicas_to_come; /* on the same device after this one; each gets as much KV memory */
    bool use_graphs;
    int32_t threads;
    int32_t kv_tokens;
    int32_t max_running;
    int32_t max_step_tokens;
    int32_t max_context;
    int32_t quantise_bits; /* 4 or 8; 0 keeps the weights as they are */
};

struct executor *model_executor_create(const struct model_settings *settings, struct error *error);

/* For reading logits in comparisons. The executor keeps it. */
struct backend *model_executor_backend(struct executor *executor);

#endif
