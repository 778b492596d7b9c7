/* Whether a well-formed reply did the work that its request asked for. An answer that the cap, a
 * filter or a refusal ended early is legal, so of such an answer only the start is judged. */
#ifndef WEIR_CLIENT_FULFILMENT_H
#define WEIR_CLIENT_FULFILMENT_H

#include "lib/client/reply/event.h"

struct reply_expectation;
struct reply_facts;

/* All zero demands nothing. */
struct demands {
    bool json_arguments; /* of any tool call */
    bool tool_call;
    bool json_answer;
    const cJSON *schema;      /* of that answer, or NULL. Must outlive the reply */
    bool has_stop_strings;    /* which may end an answer anywhere */
    int32_t min_input_tokens; /* a lower count means that the prompt was cut */
};

struct call_work {
    struct buffer arguments;
    bool has_name;
};

/* What is kept of one choice to judge it. All zero to begin with. */
struct choice_work {
    struct buffer answer;
    ARRAY_OF(struct call_work) calls;
    enum finish finish; /* with other servers' words for an ending of its own as FINISH_STOP */
};

/* For an event that the validator has accepted. */
void fulfilment_observe(struct choice_work *work, const struct demands *demands,
                        const struct reply_event *event);
void choice_work_free(struct choice_work *work);

/* These give what was not done, for the caller to free; or NULL. */
char *fulfilment_judge_prompt(const struct demands *demands, const struct reply_facts *facts);

/* Sets `facts->may_fall_short` where only a cut that cannot be seen would excuse the choice. */
char *fulfilment_judge_choice(const struct choice_work *work,
                              const struct reply_expectation *expectation,
                              struct reply_facts *facts);

#endif
