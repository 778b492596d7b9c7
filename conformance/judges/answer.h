/* answer/: the target's greedy answers, as a reference with the same model scored them. */
#ifndef WEIR_CONFORMANCE_JUDGES_ANSWER_H
#define WEIR_CONFORMANCE_JUDGES_ANSWER_H

#include "conformance/judges/judges.h"

judge_function judge_template;
judge_function judge_answers;
judge_function judge_loaded_answers;
judge_function judge_cached_answers;
judge_function judge_long_answers;

/* Of the scored answers with that purpose. */
struct agreement history_agreement(const struct history *history, enum purpose purpose);

/* The least by which the target's count of a prompt exceeded the reference's; 0 if it gave none. */
int64_t history_prompt_excess(const struct history *history, enum purpose purpose);

#endif
