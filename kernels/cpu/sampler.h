/* Picks or scores a token in a row of logits, as kernels/step.h lays down. Each thread has a
 * sampler. */
#ifndef WEIR_CPU_SAMPLER_H
#define WEIR_CPU_SAMPLER_H

#include "kernels/cpu/kernels.h"

struct sampler;

struct sampler *sampler_create(const struct cpu_kernels *kernels, int32_t vocabulary);
void sampler_destroy(struct sampler *sampler);

/* `logits` has room for a multiple of MAX_PANEL_WIDTH, and only that padding is changed. The token
 * lies within the vocabulary, even if the logits are not finite. */
void sampler_pick(struct sampler *sampler, float *logits, const struct head_row *row,
                  struct span_result *result);

#endif
