/* Prompts in natural language, on which a model's choices mean something. Each starts with a random
 * number, so that no cache holds it. The caller frees them. */
#ifndef WEIR_CONFORMANCE_PROBES_QUESTIONS_H
#define WEIR_CONFORMANCE_PROBES_QUESTIONS_H

#include "conformance/probes/probe.h"

/* Neighbouring indices are of unlike kinds. */
char *question_short(struct check_context *check, int32_t index);

/* Made-up notes, of about that many tokens and seldom more. */
char *question_notes(struct check_context *check, int32_t tokens);

/* The notes, and a task that needs them. */
char *question_about(const char *notes, int32_t index);

#endif
